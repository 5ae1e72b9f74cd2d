"""What a group passes to `ray start`, by rayStartParams or by a command of the user's own."""

import posixpath
import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from render.connections.shell import PRINTERS, Command, Shell, Word
from render.connections.shell_syntax import is_known
from render.manifests.containers import Environment, Mounts, volumes_of
from render.manifests.index import Index
from render.manifests.resource import Node
from render.workloads.ray.spec.kinds import RayPod, main_container

_OVERWRITE = "ray.io/overwrite-container-cmd"
_RAY_START = re.compile(r"\bray\s+(?:start\b|--logging-)")
_PROGRAMS = ("ray", "ray.scripts.scripts")
_LOGGING = ("--logging-level", "--logging-format")  # with a value, they may stand before `start`
_STARTS_RAY = re.compile(r"\bray\W{1,6}(?:start\b|logging-)|\bdashboard_port\b")  # in any language
_VARIABLE = re.compile(r"\$[({]?\w+[)}]?")
_PARAMS = "--rayStartParams"  # stands for them in the command that KubeRay generates
_GENERATED = {"KUBERAY_GEN_RAY_START_CMD": f"ray start {_PARAMS}"}
_PLAIN = re.compile(r"[-\w.,:/]*")
_SWITCHES = {  # the flags that take no value
    *("head", "block", "no-monitor", "no-redirect-output", "disable-usage-stats", "verbose"),
    *("enable-object-reconstruction", "enable-resource-isolation", "ray-debugger-external"),
}


class Parameter(NamedTuple):
    name: str
    value: str  # with the variables filled in that the input shows
    field: Node


class Start(NamedTuple):
    """How a group's pods start Ray."""

    commands: list[dict[str, Parameter]]  # each `ray start` of the Ray container, by parameter
    others: list[dict[str, Parameter]]  # those for another role, of sidecars and of hooks
    unread: Node | None  # a field that may give parameters which the input does not show
    overrides: list[Parameter]  # the variables for TLS and tokens that its command changes

    @property
    def parameters(self) -> list[Parameter]:
        """Return the parameters of every command."""
        return [each for command in self.commands + self.others for each in command.values()]


def start_of(group: Node, index: Index) -> Start:
    """Read every `ray start` that a group's pods would run."""
    ray, reader = main_container(group), _Reader(group, index)
    written, field = _argv(ray), ray["args"] or ray["command"]
    # KubeRay joins the words with two spaces, so `[ray, start]` does not count as the user's own.
    line = "  ".join(str(word.value) for word in written)
    if _is_overwritten(group) or "ray start" in line:
        commands = reader.read(ray, field, written)
    elif line or not _is_plain(group["rayStartParams"]):
        commands = reader.read(ray, field, written, is_prelude=True)
    else:
        given = group["rayStartParams"].entries()
        commands = [{name: Parameter(name, str(at.value), at) for name, at in given if at}]
    unread = reader.unread if commands else field if field else ray
    overrides = list(reader.overrides)

    others = []
    for container in RayPod(group).users_containers:
        hook = container.at("lifecycle", "postStart", "exec")
        for each in (hook,) if container.value is ray.value else (hook, container):
            if words := _argv(each):
                others += reader.read(container, each["args"] or each["command"], words)
    # One script may serve the head and the workers.
    is_head = group.key == "headGroupSpec"
    fitting: list[dict[str, Parameter]] = []
    unfit: list[dict[str, Parameter]] = []
    for command in commands:
        (fitting if _PARAMS in command or ("head" in command) == is_head else unfit).append(command)
    commands, others = (fitting, others + unfit) if fitting else (unfit, others)
    return Start(commands, others, unread, overrides)


class _Reader:
    """Finds the `ray start` commands of a group's containers."""

    def __init__(self, group: Node, index: Index) -> None:
        self._group, self._index = group, index
        self.unread: Node | None = None
        self.overrides: list[Parameter] = []

    def read(
        self, container: Node, field: Node, argv: list[Node], *, is_prelude: bool = False
    ) -> list[dict[str, Parameter]]:
        """Return the parameters of each `ray start` that `argv` leads to. The last flag counts.

        KubeRay gives a prelude to bash as one line, and its own `ray start` after that.
        """
        mounts = Mounts(container, volumes_of(self._group.at("template", "spec"), self._index))
        shell = Shell(Environment(container, self._index), mounts, _RAY_START, _GENERATED)
        texts = list(map(shell.inputs.argument, argv))
        if is_prelude:
            texts = ["bash", "-c", "--", f"{' '.join(texts)}\nray start {_PARAMS}"]
        found = []
        for command in shell.run([Word(text, field) for text in texts]):
            if (words := start_arguments(command)) is not None:
                given = self._parameters(words, field, command.shell)
                found.append({each.name: each for each in given})
                self.overrides += _overrides(command, field)
            elif _VARIABLE.fullmatch(command.program):
                self.unread = field
        # A file that is copied, piped or given to Python may start Ray too.
        skipped = shell.inputs.skipped_files(" ".join(texts))
        if not shell.inputs.is_whole or any(map(_STARTS_RAY.search, skipped)):
            self.unread = field
        return found

    def _parameters(self, words: list[str], field: Node, shell: Shell) -> Iterator[Parameter]:
        for name, value in flags(words):
            if name == _PARAMS:
                yield Parameter(_PARAMS, "", field)
                yield from self._generated(shell)
            elif is_known(name):
                yield Parameter(name, value, field)
            else:
                self.unread = field

    def _generated(self, shell: Shell) -> Iterator[Parameter]:
        """Yield rayStartParams. KubeRay quotes nothing, so a key or value can bring more flags."""
        given = self._group["rayStartParams"]
        for key in sorted(given.mapping):
            at, text = given[key], str(given[key].value)
            if "\n" in text.strip():  # the command ends there, and another begins
                self.unread = at
                yield Parameter(key, text, at)
            elif at and text.lower() != "false":
                value = "" if text.lower() == "true" else f"={shell.inputs.argument(at)}"
                words = [word for word in shell.words(f"--{key}{value}") if word != _PARAMS]
                yield from self._parameters(words, at, shell)


def _overrides(command: Command, field: Node) -> Iterator[Parameter]:
    for name in ("RAY_USE_TLS", "RAY_AUTH_MODE"):
        value, given = command.variable(name), command.shell.inputs.environment.value_of(name)
        if value is not None and is_known(value) and value != given:
            yield Parameter(name, value, field)


def start_arguments(command: Command) -> list[str] | None:
    """Return the words after `ray start`, or None for another command."""
    words = [command.program, *(word.text for word in command.arguments)]
    program = [
        (at, word)
        for at, (before, word) in enumerate(pairwise(["", *words]))
        if not word.startswith("--log") and before not in _LOGGING
    ]
    for (_, first), (at, second) in pairwise(program):
        may_be_ray = posixpath.basename(first) in _PROGRAMS or not is_known(first)
        if second == "start" and may_be_ray and command.program not in PRINTERS:
            return words[at + 1 :]
    return None


def flags(words: list[str]) -> Iterator[tuple[str, str]]:
    """Yield the name and value of each flag of `ray start`, and each word that may hide one."""
    rest = words[::-1]
    while rest:
        word = rest.pop()
        name, has_value, value = word.removeprefix("--").partition("=")
        if word == _PARAMS or not is_known(name):
            yield word, ""
        elif word.startswith("--"):
            if not has_value and name not in _SWITCHES and rest and rest[-1][:2] != "--":
                value = rest.pop()
            yield name, value


def _argv(container: Node) -> list[Node]:
    return [*container["command"], *container["args"]]


def _is_plain(parameters: Node) -> bool:
    return all(_PLAIN.fullmatch(f"{key}{value}") for key, value in parameters.mapping.items())


def _is_overwritten(group: Node) -> bool:
    """Say whether KubeRay leaves the command alone. A RayCronJob's annotations reach no pod."""
    fields = [group.at("template", "metadata", "annotations", _OVERWRITE)]
    if group.resource.kind != "RayCronJob":
        fields.append(group.resource.annotation(_OVERWRITE))
    return any(each.text.lower() == "true" for each in fields)
