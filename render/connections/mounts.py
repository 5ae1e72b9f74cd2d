"""Which file of which Secret or ConfigMap a container sees at a path."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from pathlib import PurePosixPath
from typing import NamedTuple

from render.connections.catalog import Catalog, Material, Ref
from render.connections.policies import Peer, peer_of
from render.manifests.pods import volume_sources
from render.manifests.resource import Node

_CERTIFICATE_PATH = re.compile(r"(?:--?[\w.-]+=)?(/[^\s$:]+\.(?:crt|cert|cer|pem|key))")
_CERT_FLAG = re.compile(r"--?(?:tls[-_.])?cert(?:[-_]?(?:file|path))?", re.IGNORECASE)


class Location(NamedTuple):
    is_mounted: bool
    ref: Ref | None = None  # unless the volume is of another kind, or lacks the file
    lacking: str = ""  # the volume that should hold the file, and does not


class Container(NamedTuple):
    node: Node
    template: Node
    catalog: Catalog
    operated_pod: Peer | None = None  # if an operator makes it from `node`

    @property
    def name(self) -> str:
        return self.node["name"].text

    @property
    def words(self) -> list[Node]:
        return [*self.node["command"], *self.node["args"]]

    def variable(self, name: str) -> Node | None:
        """The last one counts, as it does for the kubelet."""
        found = [entry for entry in self.node["env"] if entry.mapping.get("name") == name]
        return found[-1]["value"] if found else None

    @property
    def peer(self) -> Peer:
        """Its pod, as policies see it."""
        if self.operated_pod:
            return self.operated_pod
        index = self.catalog.index
        pods = index.pods(self.template.resource)
        return peer_of(next(p for p in pods if p.template.value is self.template.value), index)

    def variables(self) -> dict[str, tuple[Node, str | None]]:
        """Each with the field that sets it, and its value unless a Secret or the cluster has it."""
        index, found = self.catalog.index, dict[str, tuple[Node, str | None]]()
        for source in self.node["envFrom"]:
            for name, data in (index.variables_from(source) or {}).items():
                found[name] = source, None if source["secretRef"] else data.decode(errors="replace")
        for entry in self.node["env"]:
            found[entry["name"].text] = entry, self._value(entry)
        return found

    def value_of(self, name: str) -> str:
        """A variable's value. Empty if it is not set, or if the input does not show it."""
        if (plain := self.variable(name)) or not self._may_set(name):
            return "" if plain is None else str(plain.value)
        return self.variables().get(name, (None, None))[1] or ""

    def secret_of(self, name: str) -> Ref | None:
        """The key of a Secret from which an entry of `env` takes this variable."""
        entries = [entry for entry in self.node["env"] if entry["name"].value == name]
        if not entries or not (source := entries[-1]["valueFrom"]["secretKeyRef"]):
            return None
        namespace = self.catalog.index.namespace_of(source.resource)
        return Ref("Secret", namespace, source["name"].text, source["key"].text)

    def hides(self, name: str) -> bool:
        """Whether a Secret or the cluster gives this variable its value."""
        return self._may_set(name) and self.variables().get(name, (None, ""))[1] is None

    @property
    def shows_all_variables(self) -> bool:
        """Whether the input holds all that its `envFrom` names."""
        return all(self.catalog.index.variables_from(s) is not None for s in self.node["envFrom"])

    def _may_set(self, name: str) -> bool:
        return bool(self.node["envFrom"]) or self.variable(name) is not None

    def _value(self, entry: Node) -> str | None:
        if not (source := entry["valueFrom"]):
            return str(entry["value"].value) if entry["value"] else ""
        namespace, key = self.catalog.index.namespace_of(entry.resource), source["configMapKeyRef"]
        if source["fieldRef"]["fieldPath"].text == "metadata.namespace":
            return namespace or None
        holder = self.catalog.holder(Ref("ConfigMap", namespace, key["name"].text)) if key else None
        return holder["data"][key["key"].text].text if holder else None

    def certificate_paths(self) -> Iterator[tuple[Node, str]]:
        """Each argument or variable that is the path of a certificate or key."""
        for word in (*self.words, *(entry["value"] for entry in self.node["env"])):
            if match := _CERTIFICATE_PATH.fullmatch(word.text):
                yield word, match[1]

    def flagged_certificate(self) -> str | None:
        """The path after a flag such as --cert, if it has one."""
        words = [part for word in self.words for part in word.text.split("=", 1)]
        pairs = pairwise(words)
        return next((b for a, b in pairs if _CERT_FLAG.fullmatch(a) and b.startswith("/")), None)

    def volumes(self) -> Sequence[tuple[Node, Node]]:
        """Each mount with its volume."""
        return _volumes(self)

    def files(self) -> Sequence[tuple[Node, Ref]]:
        """Each mounted file that the input knows of."""
        return _files(self)

    def missing_files(self) -> Iterator[tuple[Node, Ref]]:
        """Certificates and keys that a volume lists, and that its source does not hold."""
        for _, volume in self.volumes():
            for ref, source in self._sources(volume):
                known = None if source["optional"].value else self.catalog.keys(ref)
                for key in (item["key"] for item in source["items"] if known is not None):
                    if key.text not in (known or ()) and _CERTIFICATE_PATH.fullmatch(
                        f"/{key.text}"
                    ):
                        yield key, ref

    def locate(self, path: str) -> Location:
        """Where the file at this path comes from."""
        wanted = _steps(posixpath.normpath(path))
        above = [
            (steps, mount, volume)
            for mount, volume in self.volumes()
            if (steps := _steps(mount["mountPath"].text)) and wanted[: len(steps)] == steps
        ]
        if not above:
            return Location(is_mounted=False)
        steps, mount, volume = max(above, key=lambda each: len(each[0]))
        inner = "/".join(_steps(mount["subPath"].text) + wanted[len(steps) :]) or "."
        if not volume:
            # A StatefulSet's claims, and what KubeRay adds, are not among the pod's volumes.
            return Location(is_mounted=self.template.resource.kind != "Deployment")
        sources = list(self._sources(volume))
        for ref, source in sources:
            items = {item["path"].text: item["key"].text for item in source["items"]}
            key = items.get(inner, "") if items else inner
            known = self.catalog.keys(ref)
            if key and (known is None or key in known or source["optional"].value):
                return Location(True, ref._replace(key=key))
        is_opaque = len(sources) < max(1, len(list(volume["projected"]["sources"])))
        return Location(True, lacking="" if is_opaque else str(sources[0][0]))

    def read(self, path: str) -> Material | None:
        """The certificates at this path, if a Secret or ConfigMap provides it."""
        ref = self.locate(path).ref
        return self.catalog.read(ref) if ref else None

    def _sources(self, volume: Node) -> Iterator[tuple[Ref, Node]]:
        namespace = self.catalog.index.namespace_of(self.template.resource)
        for kind, name, source in volume_sources(volume):
            yield Ref(kind, namespace, name), source


# Each check asks these again, and the answers hold for as long as the catalog does.
_remembered = lru_cache(maxsize=128)


@_remembered
def _volumes(container: Container) -> Sequence[tuple[Node, Node]]:
    by_name = {each["name"].text: each for each in container.template["spec"]["volumes"]}
    mounts = container.node["volumeMounts"]
    return [(mount, by_name.get(mount["name"].text, mount["volume"])) for mount in mounts]


@_remembered
def _files(container: Container) -> Sequence[tuple[Node, Ref]]:
    return [
        (mount, Ref(ref.kind, ref.namespace, ref.name, key))
        for mount, volume in container.volumes()
        for ref, source in container._sources(volume)
        for key in [item["key"].text for item in source["items"]]
        or sorted(container.catalog.keys(ref) or ())
    ]


@_remembered
def _steps(path: str) -> tuple[str, ...]:
    return PurePosixPath(path).parts


@_remembered
def containers_of(template: Node, catalog: Catalog, *, init: bool = True) -> Sequence[Container]:
    """A pod's containers, its init containers first."""
    keys = ("initContainers", "containers") if init else ("containers",)
    return [Container(node, template, catalog) for key in keys for node in template["spec"][key]]


def all_containers(catalog: Catalog) -> Iterator[Container]:
    """Those of every pod in the input."""
    for pod in catalog.pods:
        yield from containers_of(pod.template, catalog)
