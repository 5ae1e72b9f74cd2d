"""Split a shell script into its simple commands, and a word into its pieces."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import takewhile

_SUBSTITUTION = r"\$\((?:[^()]|\([^()]*+\))*+\)|`[^`]*+`|\$\{(?:[^{}]|\{[^{}]*+\})*+\}"
_QUOTED = r"""'[^']*+'|"(?:[^"\\]|\\.)*+\""""
_TOKEN = re.compile(
    r"""\#[^\n]*+|<<-?[ \t]*+['"]?(?P<document>[A-Za-z_]\w*+)['"]?"""
    r"|(?P<redirect>&>++|\d?[<>]++&?)|(?P<end>&&|\|\||[;&|()\n])"
    rf"|(?P<word>(?:{_SUBSTITUTION}|{_QUOTED}|\\.|[^\s;&|()<>])++)",
    re.DOTALL,
)
PIECE = re.compile(rf"{_QUOTED}|{_SUBSTITUTION}|\$(?:\w+|[@*])|\\.|[^$`'\"\\]+|.", re.DOTALL)
IN_QUOTES = re.compile(rf"{_SUBSTITUTION}|\$(?:\w+|[@*])|\\[$`\"\\]")  # what double quotes fill in
FIELD = re.compile(rf"(?:{_SUBSTITUTION}|\S)++")  # a word of a variable's value
_TESTS = (["["], ["[["], ["test"])
_LEADING = {"if", "then", "elif", "else", "fi", "case", "esac", "while", "until", "do", "{", "!"}


@dataclass
class Statement:
    """A simple command as it is written."""

    may_be_skipped: bool = False  # whether it follows a test or `||`, or is in a subshell
    is_in_branch: bool = False  # whether an `if`, a `case`, a test or `||` decides that it runs
    is_captured: bool = False  # whether its output goes to a file or to another program
    words: list[str] = field(default_factory=list)
    files: list[str] = field(default_factory=list)  # that its redirections name
    documents: list[str] = field(default_factory=list)  # the here-documents of its line


def statements(script: str) -> Iterator[Statement]:
    """Yield the simple commands of a script, in the order written."""
    script, position = script.replace("\\\n", "") + "\n", 0
    current, delimiters, names_file = Statement(), list[str](), False
    choices: list[bool] = []
    while token := _TOKEN.search(script, position):
        position = token.end()
        if token["word"]:
            (current.files if names_file else current.words).append(token["word"])
        elif token["document"]:
            delimiters.append(token["document"])
        elif token["redirect"]:
            current.is_captured |= not token["redirect"].endswith("&")
        elif end := token["end"]:
            if end == "\n":
                position = _read_documents(script, position, delimiters, current.documents)
                delimiters = []
            current.is_captured |= end == "|"
            _follow_choices(current.words, choices)
            current.is_in_branch |= any(choices[-1:])
            yield current
            current = _following(current, end)
        names_file = token["redirect"] not in (None, "<<<")


def _follow_choices(words: list[str], choices: list[bool]) -> None:
    """Record, for each `if` and `case` that is open, whether the script is now in a branch."""
    for keyword in takewhile(_LEADING.__contains__, words):
        if keyword in ("if", "case"):
            choices.append(keyword == "case" or any(choices[-1:]))
        elif keyword == "then" and choices:
            choices[-1] = True
        elif keyword in ("fi", "esac") and choices:
            choices.pop()


def _following(last: Statement, end: str) -> Statement:
    """Start the statement that comes after another, and after the operator that ends that one."""
    is_test = last.words[:1] in _TESTS
    may_be_skipped = end in ("||", "(") or (end == "&&" and (is_test or last.may_be_skipped))
    goes_on = end in ("&&", "|") or not last.words
    is_in_branch = end == "||" or (end == "&&" and is_test) or (goes_on and last.is_in_branch)
    return Statement(may_be_skipped, is_in_branch)


def _read_documents(script: str, position: int, delimiters: list[str], found: list[str]) -> int:
    """Add the here-documents that start at a position to `found`, and return where they end."""
    for delimiter in delimiters:
        end = re.compile(rf"^[ \t]*+{delimiter}$", re.MULTILINE).search(script, position)
        found.append(script[position : end.start() if end else None])
        position = end.end() if end else len(script)
    return position


def substituted_scripts(word: str) -> Iterator[str]:
    """Yield the script of each `$(...)` and pair of backticks in a word."""
    for piece in PIECE.findall(word) if "$(" in word or "`" in word else ():
        for each in IN_QUOTES.findall(piece) if piece[0] != "'" else ():
            # A single word is more likely a variable that the kubelet could not fill in.
            if each.startswith(("$(", "`")) and len(each.split()) > 1:
                yield each.removeprefix("$")[1:-1]


def is_known(word: str) -> bool:
    """Say whether a word holds nothing that only the running pod can fill in."""
    return "$" not in word and "`" not in word
