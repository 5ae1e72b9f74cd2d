"""The commands that a container would run, as far as the input shows them. Nothing is run.

Whatever can't be worked out stays as it was written, such as `$PORT` or `$(hostname -i)`.
"""

import copy
import posixpath
import re
from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from itertools import takewhile
from typing import NamedTuple

from render.connections import shell_syntax as syntax
from render.connections.shell_inputs import LONGEST_SETTING, ShellInputs
from render.manifests.containers import Environment, Mounts
from render.manifests.resource import Node
from render.templating import scripts

PRINTERS = ("echo", "printf")
PROBES = ("startupProbe", "readinessProbe", "livenessProbe")
_HOOKS = (*((each,) for each in PROBES), ("lifecycle", "postStart"), ("lifecycle", "preStop"))
_VARIABLE = re.compile(r"\$(\w+|[@*])|\$\{(\w+|[@*])(?:(:?)([-=?])(.*))?\}", re.DOTALL)
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*+)(\+?)=(.*)", re.DOTALL)
_SHELL = re.compile("(?:.*/)?(?:ba|da|a|k|z)?sh")
_SHELL_OPTION = re.compile(r"-[-\w]*|pipefail|errexit|nounset|xtrace")
_SCRIPT_FLAG = re.compile("-[a-z]*c[a-z]*")
_OPENS, _CLOSES = {"if", "case", "for", "while", "until", "{"}, {"fi", "esac", "done", "}"}
_KEYWORDS = {*_OPENS, *_CLOSES, "then", "elif", "else", "do", "!"} - {"for"}
_DECLARES = {"export", "declare", "local", "readonly"}
_RUNNERS = ("uv", "poetry", "pipenv")  # each starts a program by `run`
_WRAPPERS = {
    *("exec", "env", "nohup", "sudo", "time", "timeout", "nice", "command", "tini", "dumb-init"),
    *_RUNNERS,
}
_WRAPPERS_ARGUMENT = re.compile(r"-.*|\d+[smh]?", re.DOTALL)
_DEEPEST = 8  # scripts that run each other


class Word(NamedTuple):
    """One argument, or one variable's value, with the field that gives it."""

    text: str
    at: Node


Assigned = Sequence[tuple[str, Word]]


class Command(NamedTuple):
    """A program with its arguments."""

    shell: "Shell"  # that is about to run it. Its variables change as the reading goes on.
    program: str = ""  # without its folder; empty if the image chooses it, or if nothing is run
    arguments: Sequence[Word] = ()
    exported: Assigned = ()  # the variables that its own line sets
    is_captured: bool = False  # whether its output goes to a file or to another program
    documents: Sequence[Word] = ()  # its here-documents, or its script in another language
    files: Sequence[str] = ()  # that its redirections name
    is_in_branch: bool = False  # whether its script runs it only in some cases

    def variable(self, name: str) -> str | None:
        """Return the value that the program gets for a variable. Ask before reading on."""
        own = dict(self.exported).get(name)
        return own.text if own else self.shell.exported(name)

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
    """One process of a container. It takes the likeliest reading of what the input leaves open.

    With `sought`, it takes the safe reading instead: a doubtful variable stays unknown, and
    whatever may be a script that holds the sought command is read as one. `added` holds the
    variables that a controller gives the container.
    """

    def __init__(
        self,
        environment: Environment,
        mounts: Mounts,
        sought: re.Pattern[str] | None = None,
        added: Mapping[str, str] = {},
    ) -> None:
        self.inputs, self._sought = ShellInputs(environment, mounts, added), sought
        self._node, self._folder = environment.node, environment.node["workingDir"].text
        given = self.inputs.sure_variables() if sought else self.inputs.likely_variables()
        self._exported = ChainMap({}, given)
        self._variables = self._exported.new_child()
        unread = environment.unread_sources if sought else []
        self._unread_prefixes = tuple(source["prefix"].text for source in unread)
        self._depth = self._branches = 0

    def main_commands(self) -> Iterator[Command]:
        """Yield what `command` and `args` run, or the `script` of a Tekton or Argo step."""
        node = self._node
        words = [Word(self.inputs.argument(at), at) for at in (*node["command"], *node["args"])]
        words += [Word(str(each.value), each) for each in node["arguments"]]
        script = node["script"] if node["script"].text else node["source"]
        if script.text and (node["image"] or script.key == "script"):
            first_line = script.text.partition("\n")[0]
            runner = [w.text for w in words] if node["command"] else first_line.split()
            is_named = node["command"] or first_line.startswith("#!")
            if is_named and not any(map(_SHELL.fullmatch, runner)):
                yield Command(self, "", words, documents=[Word(script.text, script)])
                return
            yield from self.script(Word(script.text, script))
        yield from self._started(words, has_program=bool(node["command"].value))

    def hook_commands(self) -> Iterator[Command]:
        """Yield what the container's probes and lifecycle hooks run."""
        for path in _HOOKS:
            yield from self.commands_of(self._node.at(*path))

    def commands_of(self, hook: Node) -> Iterator[Command]:
        """Yield what one probe or lifecycle hook runs."""
        if words := [Word(str(each.value), each) for each in hook["exec"]["command"]]:
            yield from self._started(words, has_program=True)

    def script(self, script: Word) -> Iterator[Command]:
        """Yield the commands of a script that a new shell runs."""
        return self._child()._source(script)

    def run(self, words: Sequence[Word]) -> Iterator[Command]:
        """Yield a command whose words are final, and the commands of the script that it runs."""
        assigned, words = _without_prefixes(words)
        if not words:
            return
        first, arguments = words[0], words[1:]
        command = _command(self, first.text, arguments, assigned)
        # A wrapper that we don't know, such as `gosu ray bash`, may start a shell too.
        is_searched = self._sought and command.program not in PRINTERS
        candidates = enumerate(words if is_searched else words[:1])
        shell = next((at for at, word in candidates if _SHELL.fullmatch(word.text)), None)
        if first.text == "cd":
            self._folder = self._path(words[-1].text)
        elif first.text == "eval":
            yield from self._source(first._replace(text=" ".join(w.text for w in arguments)))
        elif first.text in (".", "source") and arguments:
            yield from self._source(self._mounted(arguments[0]))
            yield command
        elif shell is not None:
            yield from self._run_shell(words[shell + 1 :], command)
        else:
            is_script = "/" in first.text if self._sought else first.text.endswith(".sh")
            if is_script and (script := self._mounted(first)).text:
                yield from self._child(assigned, arguments)._source(script)
            yield command
            for word in words if is_searched else ():
                if self._is_sought(word.text):  # as in `su -c TEXT`
                    yield from self._child(assigned)._source(word)

    def words(self, text: str) -> list[str]:
        """Return the words of a text, with this shell's variables filled in."""
        return self._expanded([word for each in syntax.statements(text) for word in each.words])

    def exported(self, name: str) -> str | None:
        """Return the value that the programs which this shell starts get for a variable."""
        return self._exported.get(name)

    def _started(self, words: list[Word], *, has_program: bool) -> Iterator[Command]:
        """Yield what a command line starts. KubeRay and many images hand theirs to a shell."""
        first = words[0].text if words else ""
        if " " in first.strip() and not first.startswith("-"):
            yield from self.script(words[0])
            words, has_program = words[1:], False
        elif _SCRIPT_FLAG.fullmatch(first) and words[1:] and " " in words[1].text:
            yield from self.script(words[1])
            return
        if has_program or (words and words[0].text[:1] != "-" and ":" not in words[0].text):
            yield from self._child().run(words)
        elif words:
            yield Command(self, "", words)

    def _run_shell(self, words: Sequence[Word], command: Command) -> Iterator[Command]:
        options = list(takewhile(_SHELL_OPTION.fullmatch, (word.text for word in words)))
        if operands := words[len(options) :]:
            script, arguments = operands[0], operands[1:]
            if any(map(_SCRIPT_FLAG.fullmatch, options)):
                yield command._replace(program="", arguments=arguments)
                yield from self._child(command.exported, arguments[1:])._source(script)
                return
            yield from self._child(command.exported, arguments)._source(self._mounted(script))
        yield command

    def _source(self, script: Word) -> Iterator[Command]:
        """Run a script in this shell. Our own scripts get each address from a variable."""
        if not script.text or script.text in scripts().values():
            return
        if self._depth >= _DEEPEST or self.inputs.spend(script.text) != script.text:
            self.inputs.is_whole = False
            return
        self._depth += 1
        for statement in syntax.statements(script.text):
            for command in self._commands_in(statement, script.at):
                yield command._replace(is_in_branch=True) if statement.is_in_branch else command
        self._depth -= 1

    def _commands_in(self, statement: syntax.Statement, at: Node) -> Iterator[Command]:
        for inner in (s for word in statement.words for s in syntax.substituted_scripts(word)):
            yield from self._subshell()._source(Word(inner, at))
        files = self._expanded(statement.files)
        for command in self._run_statement(statement, at):
            is_captured = command.is_captured or statement.is_captured
            yield command._replace(is_captured=is_captured, files=command.files or files)
        yield from self._redirected(files, statement.documents, at)

    def _run_statement(self, statement: syntax.Statement, at: Node) -> Iterator[Command]:
        keywords = list(takewhile(_KEYWORDS.__contains__, statement.words))
        words = statement.words[len(keywords) :]
        self._branches += sum((word in _OPENS) - (word in _CLOSES) for word in keywords + words[:1])
        program = words[0] if words else ""
        is_conditional = statement.may_be_skipped or self._branches > 0
        if program in _DECLARES or all(map(_ASSIGNMENT.fullmatch, words)):
            is_export, written = program == "export", words[program in _DECLARES :]
            values = [self._assign(word, is_export, is_conditional) for word in written]
            if is_export:
                yield Command(self, exported=[(k, Word(v, at)) for k, v in filter(None, values)])
            return
        yield from self.run([Word(text, at) for text in self._expanded(words)])
        if program in ("for", "read", "unset", "shift", "set"):
            self._forget(program, words[1:], is_conditional)

    def _redirected(self, files: list[str], documents: list[str], at: Node) -> Iterator[Command]:
        """Yield the sockets that a statement opens, and its here-documents."""
        if sockets := [Word(each, at) for each in files if each.startswith("/dev/tcp/")]:
            yield Command(self, "", sockets)
        for text in documents:
            if self._sought:
                yield from self._source(Word(text, at))
            else:
                yield Command(self, documents=[Word(self._in_quotes(text), at)])

    def _forget(self, builtin: str, names: list[str], is_conditional: bool) -> None:
        """Mark as unknown the variables that a builtin sets in a way that we don't follow."""
        if builtin == "shift" or (builtin == "set" and "--" in names):
            names = ["@", "*", *"123456789"]
        elif builtin == "set":  # with -a, as for a file of variables, each one is exported
            if any(re.fullmatch("-[a-z]*a[a-z]*|allexport", each) for each in names):
                self._exported = self._variables
            return
        is_unset = builtin == "unset" and not is_conditional
        for name in names:
            self._variables[name] = "" if is_unset else f"${name}"
            if name in self._exported:
                self._exported[name] = self._variables[name]

    def _assign(self, word: str, is_export: bool, is_conditional: bool) -> tuple[str, str] | None:
        """Set or export a variable. Return its name and value if the word gives it one."""
        name = word
        if found := _ASSIGNMENT.fullmatch(word):
            name, value = found[1], " ".join(self._expanded([found[3]]))
            if found[2]:
                value = self._variables.get(name, "") + value
            if self._sought and is_conditional and value != self._variables.get(name):
                # Its text stays, so that a sought command in it is not missed.
                value = f"${name} {value}" if self._is_sought(value) else f"${name}"
            self._variables[name] = self.inputs.spend(value)
        if name in self._variables and (is_export or name in self._exported):
            self._exported[name] = self._variables[name]
        return (name, self._variables[name]) if found else None

    def _is_sought(self, text: str) -> bool:
        return bool(self._sought and self._sought.search(text))

    def _subshell(self) -> "Shell":
        child = copy.copy(self)
        child._exported, child._variables = self._exported.new_child(), self._variables.new_child()
        return child

    def _child(self, assigned: Assigned = (), arguments: Sequence[Word] = ()) -> "Shell":
        child, texts = copy.copy(self), [word.text for word in arguments]
        child._exported = self._exported.new_child({name: word.text for name, word in assigned})
        positional = {str(at): text for at, text in enumerate(texts, 1)}
        positional |= dict.fromkeys("@*", " ".join(texts))
        child._variables, child._branches = child._exported.new_child(positional), 0
        return child

    def _path(self, path: str) -> str:
        return posixpath.normpath(posixpath.join(self._folder, path))

    def _mounted(self, path: Word) -> Word:
        text = self.inputs.script(self._path(path.text), again=bool(self._sought))
        return path._replace(text=text)

    def _expanded(self, written: list[str]) -> list[str]:
        """Remove quotes, fill in variables, and split those that are not in quotes."""
        words: list[str] = []
        for word in written:
            pieces = syntax.PIECE.findall("$@" if word in ('"$@"', '"${@}"') else word)
            words += filter(None, "".join(map(self._piece, pieces)).split("\0"))
        return words

    def _piece(self, piece: str) -> str:
        """Expand one piece of a word. A NUL in the result separates words."""
        if piece[0] == "'" and len(piece) > 1:
            return piece[1:-1]
        if piece[0] == '"' and len(piece) > 1:
            return self._in_quotes(piece[1:-1])
        value = self._value(piece)
        if piece[0] != "$":
            return value
        first, last = ("\0" * end.isspace() for end in (value[:1], value[-1:]))
        return first + "\0".join(syntax.FIELD.findall(value)) + last

    def _in_quotes(self, text: str) -> str:
        return syntax.IN_QUOTES.sub(lambda found: self._value(found[0]), text)

    def _value(self, written: str) -> str:
        if not (found := _VARIABLE.fullmatch(written)):
            return written.removeprefix("\\")
        name, or_empty, operator, default = found[1] or found[2], found[3], found[4], found[5]
        value = self._variables.get(name)
        if value is None and name.startswith(self._unread_prefixes):
            return written
        if operator in ("-", "=") and (value is None or (or_empty and not value)):
            value = " ".join(self._expanded([default]))
            if operator == "=":
                self._variables[name] = value
        if value is None:
            return written
        if self._sought:
            return self.inputs.spend(value)
        return written if len(value) > LONGEST_SETTING else self.inputs.counted(value)


def _without_prefixes(words: Sequence[Word]) -> tuple[Assigned, Sequence[Word]]:
    """Return the variables that precede a command's program, and the words from that program on."""
    assigned = []
    for at, word in enumerate(words):
        is_run = (
            word.text == "run" and at > 0 and posixpath.basename(words[at - 1].text) in _RUNNERS
        )
        is_wrapper = is_run or posixpath.basename(word.text) in _WRAPPERS
        if found := _ASSIGNMENT.fullmatch(word.text):
            assigned.append((found[1], word._replace(text=found[3])))
        elif not is_wrapper and not _WRAPPERS_ARGUMENT.fullmatch(word.text):
            return assigned, words[at:]
    return assigned, ()


def _command(shell: Shell, path: str, arguments: Sequence[Word], assigned: Assigned) -> Command:
    name = posixpath.basename(path)
    program = name if re.fullmatch(r"[\w.+-]+", name) else path
    if program.startswith("python") and arguments[1:] and arguments[0].text == "-m":
        program, arguments = arguments[1].text.partition(".")[0], arguments[2:]
    return Command(shell, program, arguments, assigned)
