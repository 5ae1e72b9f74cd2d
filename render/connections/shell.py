"""The commands that a container runs, with shell scripts split into words as a shell would."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from itertools import count
from typing import NamedTuple

from render import annotations
from render.connections.catalog import Container
from render.manifests.containers import Ref
from render.manifests.resource import Node
from render.templating import scripts

_QUOTED = r"""\\.|'[^']*+'|"(?:\\.|[^"\\])*+\""""
_TOKEN = re.compile(
    r"""\\\n|\#[^\n]*+|<<-?[ \t]*+['"]?(?P<document>[A-Za-z_]\w*+)['"]?"""
    r"|(?P<redirect>\d?[<>]++&?)|(?P<end>\|\||[;&|()`\n])"
    rf"""|(?P<word>(?:{_QUOTED}|\$\([^()]*+\)|\$\{{[^{{}}]*+\}}|[^\s;&|()<>`'"\\])++)""",
    re.DOTALL,
)
_QUOTE = re.compile(_QUOTED, re.DOTALL)
_SUBSTITUTION = re.compile(r"\$\(([^()\s]*+\s[^()]*+)\)")
_REFERENCE = re.compile(r"\$(?:(\w++)|\((\w++)\)|\{(\w++)(?::?[-=]|:(?![?+])|(?=\}))([^{}]*+)\})")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*+)=(.*)", re.DOTALL)
_SHELL = re.compile("(?:ba|da|a|k|z)?sh")
_SHELL_SCRIPT_FLAG = re.compile("-[a-z]*c[a-z]*")
# What may stand before a command's program: keywords, and programs that start another.
_PREFIXES = re.compile(
    r"[!{]|if|then|else|elif|do|while|until|time|exec|eval|env|export|sudo|nohup|timeout|nice"
    r"|tini|dumb-init|uv|poetry|pipenv|-.*|\d+[smh]?"
)
_CONTAINER_HOOKS = (
    *((probe,) for probe in ("startupProbe", "readinessProbe", "livenessProbe")),
    *(("lifecycle", hook) for hook in ("postStart", "preStop")),
)
_LONGEST = 4096  # a longer value is a file or a certificate, and is not put in for its name
_DEEPEST = 4  # of scripts inside scripts


class Word(NamedTuple):
    """One argument, or one variable's value, with the field that gives it."""

    text: str
    at: Node


class Command(NamedTuple):
    """A program with its arguments."""

    program: str  # without its folder; empty if the image chooses it, or if nothing is run
    arguments: Sequence[Word]
    exported: Sequence[tuple[str, Word]] = ()  # the variables that the script sets for it
    is_captured: bool = False  # whether its output goes to a file or to another program
    documents: Sequence[Word] = ()  # its here-documents, or its script in another language

    def option(self, *names: str) -> str | None:
        """Return the last value of an option: nothing for a bare flag, and None if it is absent."""
        found = None
        texts = [word.text for word in self.arguments]
        for text, following in zip(texts, [*texts[1:], "-"], strict=False):
            name, equals, value = text.partition("=")
            if name in names:
                found = value if equals else "" if following.startswith("-") else following
        return found


class Shell:
    """A reader of one container's commands, which keeps the variables that its scripts set."""

    def __init__(self, container: Container) -> None:
        self._container, self._texts = container, count()
        self.values: dict[str, str] = {}  # the container's variables that the input shows
        self.scripts_run: set[Ref] = set()  # the mounted files that were read as scripts
        self._assigned: dict[str, str] = {}
        for name, variable in container.variables.items():
            if variable.value is not None:
                self.values[name] = self.filled(variable.value, variable.at)

    def filled(self, text: str, at: Node) -> str:
        """Return a text with `$NAME`, `${NAME}` and `${NAME:-default}` filled in, where known."""

        def value_of(match: re.Match[str]) -> str:
            name = match[1] or match[2] or match[3]
            value = self._assigned.get(name, self.values.get(name))
            if not value and match[4] and not self._container.hides(name):
                return match[4]
            return match[0] if value is None or len(value) > _LONGEST else value

        if "$" not in text:
            return text
        expansions = self._container.expansions
        return expansions.substitute(_REFERENCE, value_of, text, at, next(self._texts))

    def main_commands(self) -> Iterator[Command]:
        """Yield what `command` and `args` run, or the `script` of a Tekton or Argo step."""
        node = self._container.node
        words = [Word(text, at) for at, text in self._container.command_line]
        words += [Word(str(each.value), each) for each in node["arguments"]]
        script = node["script"] if node["script"].text else node["source"]
        if script.text and (node["image"] or script.key == "script"):
            first_line = script.text.partition("\n")[0]
            runner = [w.text for w in words] if node["command"] else first_line.split()
            is_named = node["command"] or first_line.startswith("#!")
            if is_named and not any(_SHELL.fullmatch(posixpath.basename(w)) for w in runner):
                yield Command("", words, documents=[Word(script.text, script)])
                return
            yield from self.script(Word(script.text, script))
        yield from self._started(words, has_program=bool(node["command"].value))

    def hook_commands(self) -> Iterator[Command]:
        """Yield what the container's probes and lifecycle hooks run."""
        for path in _CONTAINER_HOOKS:
            if fields := self._container.node.at(*path, "exec", "command"):
                words = [Word(str(each.value), each) for each in fields]
                yield from self._started(words, has_program=True)

    def script(self, script: Word, depth: int = 0) -> Iterator[Command]:
        """Yield the commands of a shell script. Our own get each address from a variable."""
        if depth > _DEEPEST or script.text in scripts().values():
            return
        for written, documents, is_captured in _simple_commands(script.text):
            for inner in (found for word in written for found in _SUBSTITUTION.findall(word)):
                yield from self.script(script._replace(text=inner), depth + 1)
            texts = (_QUOTE.sub(_unquoted, word) for word in written)
            words = [Word(self.filled(text, script.at), script.at) for text in texts]
            given = [Word(self.filled(text, script.at), script.at) for text in documents]
            for command in self._run(words, depth):
                yield command._replace(is_captured=command.is_captured or is_captured)
            if given:
                yield Command("", (), documents=given)

    def _started(self, words: list[Word], *, has_program: bool) -> Iterator[Command]:
        """Yield what a command line starts. KubeRay and many images hand theirs to a shell."""
        if not words:
            return
        first = words[0].text
        if " " in first.strip() and not first.startswith("-"):
            yield from self.script(words[0])
            words, has_program = words[1:], False
        elif _SHELL_SCRIPT_FLAG.fullmatch(first) and words[1:] and " " in words[1].text:
            yield from self.script(words[1])
            return
        if has_program or (words and words[0].text[:1] != "-" and ":" not in words[0].text):
            yield from self._run(words, 0)
        elif words:
            yield Command("", words)

    def _run(self, words: list[Word], depth: int) -> Iterator[Command]:
        assigned, start = [], 0
        for before, word in zip([None, *words], words, strict=False):
            is_runner = word.text == "run" and before and before.text in ("uv", "poetry", "pipenv")
            if match := _ASSIGNMENT.fullmatch(word.text):
                assigned.append((match[1], Word(match[2], word.at)))
            elif not is_runner and not _PREFIXES.fullmatch(word.text.removeprefix("/usr/bin/")):
                break
            start += 1
        if start == len(words):
            self._assigned.update((name, value.text) for name, value in assigned)
            if assigned and words[0].text == "export":
                yield Command("", (), assigned)
            return
        program, arguments = posixpath.basename(words[start].text), words[start + 1 :]
        if program.startswith("python") and arguments[1:] and arguments[0].text == "-m":
            program, arguments = arguments[1].text.partition(".")[0], arguments[2:]
        path = words[start]
        if _SHELL.fullmatch(program) or program in (".", "source"):
            if operands := [each for each in arguments if not _is_shell_option(each.text)]:
                path = operands[0]
                if any(_SHELL_SCRIPT_FLAG.fullmatch(each.text) for each in arguments):
                    yield Command("", operands[1:], assigned)
                    yield from self.script(path, depth + 1)
                    return
            yield from self._mounted_script(path, depth)
        elif program.endswith(".sh"):
            yield from self._mounted_script(path, depth)
        yield Command(program, arguments, assigned)

    def _mounted_script(self, path: Word, depth: int) -> Iterator[Command]:
        ref = self._container.locate(path.text).ref if path.text.startswith("/") else None
        if not ref or ref.kind != "ConfigMap" or ref in self.scripts_run:
            return
        holder = self._container.catalog.holder(ref)
        if holder and not annotations.is_ours(holder):
            self.scripts_run.add(ref)
            yield from self.script(Word(holder["data"][ref.key].text, path.at), depth + 1)


def _is_shell_option(word: str) -> bool:
    return word.startswith("-") or word in ("pipefail", "errexit", "nounset")


def _unquoted(match: re.Match[str]) -> str:
    text = match[0]
    return text[1:].strip("\n") if text[0] == "\\" else text[1:-1].replace('\\"', '"')


def _simple_commands(script: str) -> Iterator[tuple[list[str], list[str], bool]]:
    """Yield each command's words as written, its here-documents, and if its output is captured."""
    words, awaited, is_captured, position = list[str](), list[str](), False, 0
    while token := _TOKEN.search(script, position):
        position = token.end()
        if token["word"]:
            words.append(token["word"])
        elif token["document"]:
            awaited.append(token["document"])
        elif token["redirect"]:
            is_captured |= not token["redirect"].endswith("&")
        elif token["end"]:
            documents = []
            for delimiter in awaited if token["end"] == "\n" else ():
                end = re.compile(rf"^[ \t]*+{delimiter}$", re.MULTILINE).search(script, position)
                documents.append(script[position : end.start() if end else None])
                position = end.end() if end else len(script)
            yield words, documents, is_captured or token["end"] == "|"
            words, awaited, is_captured = [], [] if documents else awaited, False
    yield words, [], is_captured
