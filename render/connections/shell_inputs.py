"""The variables and scripts that a container's shell starts with. A Secret's value is not read."""

import re
from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import count

from render import annotations
from render.manifests.containers import Environment, Mounts, Ref, Variable
from render.manifests.resource import Node, Resource

_KUBELET_REFERENCE = re.compile(r"\$\((\w+)\)")
_REFERENCE = re.compile(r"\$(?:(\w++)|\((\w++)\)|\{(\w++)(?::?[-=]|:(?![?+])|(?=\}))([^{}]*+)\})")
LONGEST_SETTING = 4096  # a longer value is a file or a certificate
# Variables that repeat each other, and scripts that run each other, grow exponentially.
_LONGEST, _MOST_TEXT = 2**17, 2**20


class ShellInputs:
    """What one container gives its shells, with a count of how much text they have read."""

    def __init__(self, environment: Environment, mounts: Mounts, added: Mapping[str, str]) -> None:
        """`added` holds the variables that a controller gives the container."""
        self.environment, self._mounts = environment, mounts
        self.scripts_run: set[Ref] = set()  # the mounted files that were read as scripts
        self.is_whole = True  # False once a script could not be read
        self._room, self._added, self._texts = _MOST_TEXT, 0, count()
        self._stand_ins = {
            name: _stand_in(name, each)
            for name, each in environment.variables.items()
            if each.value is None
        } | dict(added)

    @cached_property
    def settings(self) -> dict[str, str]:
        """The variables that the input shows, with references filled in as a program may do."""
        found: dict[str, str] = {}
        for name, variable in self.environment.variables.items():
            if variable.value is not None:
                found[name] = self._filled(self._marked(variable.value), variable.at, found)
        return found

    def likely_variables(self) -> dict[str, str]:
        """Return every variable, taking a source that the input lacks to set none."""
        return self.settings | self._stand_ins

    def sure_variables(self) -> dict[str, str]:
        """Return every variable. One that a source which the input lacks may replace is hidden."""
        found, unread = dict[str, str](), self.environment.unread_sources
        for name, variable in self.environment.variables.items():
            if variable.value is not None:
                is_doubtful = any(_may_replace(each, variable.at, name) for each in unread)
                found[name] = f"${name}" if is_doubtful else self._marked(variable.value)
        return found | self._stand_ins

    def argument(self, field: Node) -> str:
        """Return a field's text as the kubelet passes it to the container."""
        return self._marked(self.environment.expand(field))

    def filled(self, text: str, at: Node) -> str:
        """Return a text with `$NAME`, `${NAME}` and `${NAME:-default}` filled in, where known."""
        return self._filled(text, at, self.settings)

    def spend(self, text: str) -> str:
        """Return the text, or a word that is not known once too much has been read."""
        self._room -= min(len(text), _LONGEST)
        return text if self._room >= 0 and len(text) <= _LONGEST else "$TOO_LONG"

    def counted(self, value: str) -> str:
        """Return a variable's value, which counts towards the limit for the whole input."""
        self._added += len(value)
        self.environment.expansions.count(self._added, self.environment.node, "shell")
        return value

    def script(self, path: str, *, again: bool) -> str:
        """Return the text that a user's ConfigMap mounts at this path, if any does."""
        for ref, holder in self._sources_of(path):
            if not holder or (holder.has_file(ref.key) and ref.kind == "Secret"):
                self.is_whole = False
            elif holder.has_file(ref.key) and not annotations.is_ours(holder):
                is_wanted = again or ref not in self.scripts_run
                self.scripts_run.add(ref)
                return holder.file(ref.key).decode(errors="replace") if is_wanted else ""
        return ""

    def skipped_files(self, command: str) -> Iterator[str]:
        """Yield the text of each mounted file that a command names, and that no shell has run."""
        for path in dict.fromkeys(re.findall(r"/[-\w./]+", command)):
            for ref, holder in self._sources_of(path):
                if holder and ref.kind == "ConfigMap" and ref not in self.scripts_run:
                    yield holder.file(ref.key).decode(errors="replace")

    def _sources_of(self, path: str) -> Iterator[tuple[Ref, Resource | None]]:
        found, find = self._mounts.holding(path), self.environment.index.find_generated
        for ref, _ in found[0].volume.keys_at(found[1]) if found else ():
            # An object with no namespace may land in any.
            yield ref, find(ref.kind, ref.namespace, ref.name) or find(ref.kind, "", ref.name)

    def _filled(self, text: str, at: Node, known: dict[str, str]) -> str:
        def value_of(match: re.Match[str]) -> str:
            name = match[1] or match[2] or match[3]
            value = known.get(name, self._stand_ins.get(name))
            if not value and match[4]:
                return match[4]
            return match[0] if value is None or len(value) > LONGEST_SETTING else value

        if "$" not in text:
            return text
        expansions = self.environment.expansions
        return expansions.substitute(_REFERENCE, value_of, text, at, next(self._texts))

    def _marked(self, text: str) -> str:
        """Fill in the references that `Environment` leaves, since it does not know their values."""
        if "$(" not in text:
            return text
        return _KUBELET_REFERENCE.sub(lambda at: self._stand_ins.get(at[1], at[0]), text)


def _stand_in(name: str, hidden: Variable) -> str:
    """Return `$NAME` for a hidden variable, or `${its field}` if the downward API gives it."""
    field = hidden.at.at("valueFrom", "fieldRef", "fieldPath").text[:80]
    return f"${{{field}}}" if field else f"${name}"


def _may_replace(unread: Node, setter: Node, name: str) -> bool:
    """Say whether a source of `envFrom` follows the one that sets a variable, and may set it."""
    is_later = setter.path[-2] == "envFrom" and int(setter.key) < int(unread.key)
    return is_later and name.startswith(unread["prefix"].text)
