"""Reads the commands that a container would run, as far as the input shows them. Nothing is run.

Whatever can't be worked out stays as it was written, such as `$PORT` or `$(hostname -i)`.
"""

import posixpath
import re
from collections import ChainMap
from collections.abc import Iterator
from itertools import takewhile

from render.workloads.ray.spec.shell_inputs import ShellInputs

_SUBSTITUTION = r"\$\((?:[^()]|\([^()]*+\))*+\)|`[^`]*+`|\$\{(?:[^{}]|\{[^{}]*+\})*+\}"
_QUOTED = r"""'[^']*+'|"(?:[^"\\]|\\.)*+\""""
_WORD = rf"(?:{_SUBSTITUTION}|{_QUOTED}|\\.|[<>]&|&>|[^\s;&|()])++"
_TOKEN = re.compile(rf"#[^\n]*+|(&&|\|\||[\n;&|()])|({_WORD})", re.DOTALL)
_PIECE = re.compile(rf"{_QUOTED}|{_SUBSTITUTION}|\$(?:\w+|[@*])|\\.|[^$`'\"\\]+|.", re.DOTALL)
_IN_QUOTES = re.compile(rf"{_SUBSTITUTION}|\$(?:\w+|[@*])|\\[$`\"\\]")
_FIELD = re.compile(rf"(?:{_SUBSTITUTION}|\S)++")
_VARIABLE = re.compile(r"\$(\w+|[@*])|\$\{(\w+|[@*])(?:(:?)([-=?])(.*))?\}", re.DOTALL)
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)(\+?)=(.*)", re.DOTALL)
_REDIRECTION = re.compile(r"(?:[0-9]?[<>]+&?|&>+)(.*)", re.DOTALL)

_SHELL_OPTION = re.compile(r"-[-\w]*|pipefail|errexit|nounset|xtrace")
_SHELLS = {"sh", "bash", "dash", "ash", "zsh"}
_OPENS, _CLOSES = {"if", "case", "for", "while", "until", "{"}, {"fi", "esac", "done", "}"}
_KEYWORDS = {*_OPENS, *_CLOSES, "then", "elif", "else", "do", "!"} - {"for"}
_WRAPPERS = {"exec", "env", "nohup", "sudo", "time", "command", "tini", "dumb-init"}
_DECLARES = {"export", "declare", "local", "readonly"}
_DEEPEST = 8  # scripts that run each other


def is_known(word: str) -> bool:
    """Whether a word holds nothing that only the running pod can fill in."""
    return "$" not in word and "`" not in word


class Shell:
    """One process of a container. It follows its scripts, and any argument that has `match`."""

    def __init__(self, inputs: ShellInputs, folder: str, match: re.Pattern[str]) -> None:
        self._inputs, self._folder, self._match = inputs, folder, match
        self._exported: ChainMap[str, str] = ChainMap({}, inputs.values)
        self._variables = self._exported.new_child()
        self._depth = self._branches = 0

    def words(self, text: str) -> list[str]:
        """Return the words of a text, with this shell's variables filled in."""
        return self._expanded([word for _, word in _TOKEN.findall(text) if word])

    def run_script(self, text: str) -> Iterator[tuple[list[str], "Shell"]]:
        """Yield each command's words, with the shell that is about to run it."""
        if self._depth >= _DEEPEST or self._inputs.spend(text) != text:
            self._inputs.is_whole = False
            return
        self._depth += 1
        words: list[str] = []
        may_be_skipped = False
        for separator, word in _TOKEN.findall(text.replace("\\\n", "") + "\n"):
            if word:
                words.append(word)
            elif separator:
                yield from self._run_written(words, may_be_skipped)
                is_test = may_be_skipped or words[:1] in (["["], ["[["], ["test"])
                may_be_skipped = separator in ("||", "(") or (separator == "&&" and is_test)
                words = []
        self._depth -= 1

    def run(self, words: list[str]) -> Iterator[tuple[list[str], "Shell"]]:
        """Yield a command whose words are final, or the commands of the script that it runs."""
        before = list(takewhile(_precedes_program, words))
        if not (words := words[len(before) :]) or words[0] in ("echo", "printf"):
            return
        given = {found[1]: found[3] for found in map(_ASSIGNMENT.fullmatch, before) if found}
        shells = (at for at, word in enumerate(words) if posixpath.basename(word) in _SHELLS)
        if words[0] == "cd":
            self._folder = self._path(words[-1])
        elif words[0] == "eval":
            yield from self.run_script(" ".join(words[1:]))
        elif words[0] in (".", "source") and words[1:]:
            yield from self.run_script(self._inputs.script(self._path(words[1])))
        elif (at := next(shells, None)) is not None:
            yield from self._run_shell(words[at + 1 :], given)
        elif "/" in words[0] and (text := self._inputs.script(self._path(words[0]))):
            yield from self._child(given, words[1:]).run_script(text)
        else:
            yield words, self
            for text in filter(self._match.search, words):  # as in `su -c TEXT`
                yield from self._child(given, []).run_script(text)

    def _run_shell(
        self, words: list[str], given: dict[str, str]
    ) -> Iterator[tuple[list[str], "Shell"]]:
        options = list(takewhile(_SHELL_OPTION.fullmatch, words))
        script, *arguments = words[len(options) :] or [""]
        if any(re.fullmatch("-[a-z]*c[a-z]*", option) for option in options):
            return self._child(given, arguments[1:]).run_script(script)
        text = self._inputs.script(self._path(script)) if script else ""
        return self._child(given, arguments).run_script(text)

    def _run_written(
        self, written: list[str], may_be_skipped: bool
    ) -> Iterator[tuple[list[str], "Shell"]]:
        keywords = list(takewhile(_KEYWORDS.__contains__, written))
        words = written[len(keywords) :]
        self._branches += sum((word in _OPENS) - (word in _CLOSES) for word in keywords + words[:1])
        program = words[0] if words else ""
        if program in ("for", "read", "unset", "shift", "set"):
            self._forget(words)
        elif program in _DECLARES or all(map(_ASSIGNMENT.fullmatch, words)):
            for word in words[program in _DECLARES :]:
                self._assign(word, program == "export", may_be_skipped or self._branches > 0)
        else:
            yield from self.run(self._expanded(words))

    def _forget(self, words: list[str]) -> None:
        """Mark as unknown the variables that a builtin sets in a way that we don't follow."""
        program, *names = words
        if program == "shift" or (program == "set" and "--" in names):
            names = ["@", "*", *"123456789"]
        elif program == "set":  # with -a, as for a file of variables, each one is exported
            if any(re.fullmatch("-[a-z]*a[a-z]*|allexport", each) for each in names):
                self._exported = self._variables
            return
        self._variables.update({name: f"${name}" for name in names})

    def _assign(self, word: str, is_exported: bool, is_conditional: bool) -> None:
        name = word
        if found := _ASSIGNMENT.fullmatch(word):
            name, value = found[1], " ".join(self._expanded([found[3]]))
            if found[2]:
                value = self._variables.get(name, "") + value
            if is_conditional and value != self._variables.get(name):
                # Its text stays, so that a `ray start` in it is not missed.
                value = f"${name} {value}" if self._match.search(value) else f"${name}"
            self._variables[name] = self._inputs.spend(value)
        if name in self._variables and (is_exported or name in self._exported):
            self._exported[name] = self._variables[name]

    def _child(self, given: dict[str, str], arguments: list[str]) -> "Shell":
        child = Shell(self._inputs, self._folder, self._match)
        child._exported = self._exported.new_child(dict(given))
        positional = {str(at): word for at, word in enumerate(arguments, 1)}
        everything = dict.fromkeys("@*", " ".join(arguments))
        child._variables = child._exported.new_child(positional | everything)
        child._depth = self._depth
        return child

    def _path(self, path: str) -> str:
        return posixpath.normpath(posixpath.join(self._folder, path))

    def _expanded(self, written: list[str]) -> list[str]:
        """Remove quotes and redirections, fill in variables, and split those not in quotes."""
        words: list[str] = []
        rest = iter(written)
        for word in rest:
            if redirection := _REDIRECTION.fullmatch(word):
                if not redirection[1]:
                    next(rest, None)
                continue
            pieces = _PIECE.findall("$@" if word in ('"$@"', '"${@}"') else word)
            words += filter(None, "".join(map(self._piece, pieces)).split("\0"))
        return words

    def _piece(self, piece: str) -> str:
        """A NUL in the result separates words."""
        if piece[0] == "'" and len(piece) > 1:
            return piece[1:-1]
        if piece[0] == '"' and len(piece) > 1:
            return _IN_QUOTES.sub(lambda found: self._value(found[0]), piece[1:-1])
        if piece[0] != "$":
            return self._value(piece)
        value = self._value(piece)
        first, last = ("\0" * end.isspace() for end in (value[:1], value[-1:]))
        return first + "\0".join(_FIELD.findall(value)) + last

    def _value(self, written: str) -> str:
        if not (found := _VARIABLE.fullmatch(written)):
            return written.removeprefix("\\")
        name, or_empty, operator, default = found[1] or found[2], found[3], found[4], found[5]
        value = self._variables.get(name)
        if value is None and name.startswith(self._inputs.unread_prefixes):
            return written
        if operator in ("-", "=") and (value is None or (or_empty and not value)):
            value = " ".join(self.words(default))
            if operator == "=":
                self._variables[name] = value
        return written if value is None else self._inputs.spend(value)


def _precedes_program(word: str) -> bool:
    is_wrapper = posixpath.basename(word) in _WRAPPERS
    return is_wrapper or word.startswith("-") or bool(_ASSIGNMENT.fullmatch(word))
