"""The variables and scripts that a container's shell starts with. A Secret's value is not read."""

import re
from collections.abc import Iterator

from render.manifests.containers import Environment, Mounts, Ref, volumes_of
from render.manifests.index import Index
from render.manifests.resource import Node, Resource

_KUBELET_REFERENCE = re.compile(r"\$\((\w+)\)")
# Variables that repeat each other, and scripts that run each other, grow exponentially.
_LONGEST, _MOST_TEXT = 2**17, 2**20


class ShellInputs:
    """A hidden variable has the value `$NAME`, or `${its field}` if the downward API gives it."""

    def __init__(self, container: Node, pod: Node, index: Index, added: dict[str, str]) -> None:
        self._environment, self._index = Environment(container, index), index
        self._mounts = Mounts(container, volumes_of(pod, index))
        self._room = _MOST_TEXT
        self._scripts: set[Ref] = set()  # those that were run
        self.is_whole = True  # False once a script could not be read
        unread = self._environment.unread_sources
        self.unread_prefixes = tuple(source["prefix"].text for source in unread)
        self.values: dict[str, str] = {}
        for name, variable in self._environment.variables.items():
            at = variable.at
            if field := at.at("valueFrom", "fieldRef", "fieldPath").text:
                self.values[name] = f"${{{field}}}"
            elif variable.value is None or any(_may_replace(each, at, name) for each in unread):
                self.values[name] = f"${name}"
            else:
                self.values[name] = self._marked(variable.value)
        self.values |= added

    def argument(self, field: Node) -> str:
        """Return a field's text as the kubelet passes it to the container."""
        return self._marked(self._environment.expand(field))

    def spend(self, text: str) -> str:
        """Return the text, or a word that is not known once too much has been read."""
        self._room -= min(len(text), _LONGEST)
        return text if self._room >= 0 and len(text) <= _LONGEST else "$TOO_LONG"

    def script(self, path: str) -> str:
        """Return the text that a ConfigMap mounts at this path, if any does."""
        for ref, holder in self._sources_of(path):
            if not holder or (holder.has_file(ref.key) and ref.kind == "Secret"):
                self.is_whole = False
            elif holder.has_file(ref.key):
                self._scripts.add(ref)
                return holder.file(ref.key).decode(errors="replace")
        return ""

    def skipped_files(self, command: str) -> Iterator[str]:
        """Yield the text of each mounted file that a command names, and that no shell has run."""
        for path in dict.fromkeys(re.findall(r"/[-\w./]+", command)):
            for ref, holder in self._sources_of(path):
                if holder and ref.kind == "ConfigMap" and ref not in self._scripts:
                    yield holder.file(ref.key).decode(errors="replace")

    def _sources_of(self, path: str) -> Iterator[tuple[Ref, Resource | None]]:
        found = self._mounts.holding(path)
        for ref, _ in found[0].volume.keys_at(found[1]) if found else ():
            yield ref, self._index.find_generated(ref.kind, ref.namespace, ref.name)

    def _marked(self, text: str) -> str:
        """Fill in the references that `Environment` leaves, since it does not know their values."""
        return _KUBELET_REFERENCE.sub(lambda at: self.spend(self.values.get(at[1], at[0])), text)


def _may_replace(unread: Node, setter: Node, name: str) -> bool:
    """Whether a source of `envFrom` follows the one that sets a variable, and may set it too."""
    is_later = setter.path[-2] == "envFrom" and int(setter.key) < int(unread.key)
    return is_later and name.startswith(unread["prefix"].text)
