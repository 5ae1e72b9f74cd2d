"""Which file of which Secret or ConfigMap a container sees at a path."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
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


class Volume(NamedTuple):
    node: Node  # empty if the pod lacks it
    sources: Sequence[tuple[Ref, Node]] = ()  # each Secret and ConfigMap, with its settings
    files: Sequence[Ref] = ()  # those that the input knows of


@dataclass(eq=False)
class Container:
    node: Node
    template: Node
    catalog: Catalog
    operated_pod: Peer | None = None  # if an operator makes it from `node`

    @cached_property
    def name(self) -> str:
        return self.node.name

    @cached_property
    def words(self) -> list[Node]:
        return [*self.node["command"], *self.node["args"]]

    @cached_property
    def env(self) -> list[Node]:
        return list(self.node["env"])

    def variable(self, name: str) -> Node | None:
        """The field `value` of the entry of `env` that sets this variable."""
        entry = self._entries.get(name)
        return entry["value"] if entry else None

    @cached_property
    def peer(self) -> Peer:
        """Its pod, as policies see it."""
        if self.operated_pod:
            return self.operated_pod
        pods = self.catalog.pods_of[self.template.resource]
        pod = next(each for each in pods if each.template.value is self.template.value)
        return peer_of(pod, self.catalog.index)

    def variables(self) -> dict[str, tuple[Node, str | None]]:
        """Each with the field that sets it, and its value unless a Secret or the cluster has it."""
        index, found = self.catalog.index, dict[str, tuple[Node, str | None]]()
        for source in self.node["envFrom"]:
            for name, data in (index.variables_from(source) or {}).items():
                found[name] = source, None if source["secretRef"] else data.decode(errors="replace")
        for entry in self.env:
            found[entry.name] = entry, self._value(entry)
        return found

    def value_of(self, name: str) -> str:
        """A variable's value. Empty if it is not set, or if the input does not show it."""
        if (plain := self.variable(name)) or not self._may_set(name):
            return "" if plain is None else str(plain.value)
        return self.variables().get(name, (None, None))[1] or ""

    def secret_of(self, name: str) -> Ref | None:
        """The key of a Secret from which an entry of `env` takes this variable."""
        entry = self._entries.get(name)
        if not entry or not (source := entry["valueFrom"]["secretKeyRef"]):
            return None
        namespace = self.catalog.index.namespace_of(source.resource)
        return Ref("Secret", namespace, source.name, source["key"].text)

    def hides(self, name: str) -> bool:
        """Whether a Secret or the cluster gives this variable its value."""
        return self._may_set(name) and self.variables().get(name, (None, ""))[1] is None

    @property
    def shows_all_variables(self) -> bool:
        """Whether the input holds all that its `envFrom` names."""
        return all(self.catalog.index.variables_from(s) is not None for s in self.node["envFrom"])

    @cached_property
    def _entries(self) -> dict[str, Node]:
        """By name. The last one counts, as it does for the kubelet."""
        return {entry.name: entry for entry in self.env}

    def _may_set(self, name: str) -> bool:
        return bool(self.node["envFrom"]) or self.variable(name) is not None

    def _value(self, entry: Node) -> str | None:
        if entry.mapping.get("valueFrom") is None:
            return "" if (value := entry.mapping.get("value")) is None else str(value)
        namespace = self.catalog.index.namespace_of(entry.resource)
        key = entry.at("valueFrom", "configMapKeyRef")
        if entry.at("valueFrom", "fieldRef", "fieldPath").text == "metadata.namespace":
            return namespace or None
        holder = self.catalog.holder(Ref("ConfigMap", namespace, key.name)) if key else None
        return holder["data"][key["key"].text].text if holder else None

    def certificate_paths(self) -> Iterator[tuple[Node, str]]:
        """Each argument or variable that is the path of a certificate or key."""
        for word in (*self.words, *(entry["value"] for entry in self.env)):
            if match := _CERTIFICATE_PATH.fullmatch(word.text):
                yield word, match[1]

    def flagged_certificate(self) -> str | None:
        """The path after a flag such as --cert, if it has one."""
        words = [part for word in self.words for part in word.text.split("=", 1)]
        pairs = pairwise(words)
        return next((b for a, b in pairs if _CERT_FLAG.fullmatch(a) and b.startswith("/")), None)

    @cached_property
    def mounts(self) -> Sequence[tuple[Node, Volume]]:
        """Each entry of volumeMounts, with its volume."""
        volumes = self.catalog.once(_volumes, self.template, self.catalog)
        missing = Volume(Node(self.node.resource, (), None))
        return [(each, volumes.get(each.name, missing)) for each in self.node["volumeMounts"]]

    @cached_property
    def _mounts_by_path(self) -> dict[tuple[str, ...], tuple[Node, Volume]]:
        return {_steps(each[0]["mountPath"].text): each for each in reversed(self.mounts)}

    def files(self, kind: str = "") -> Iterator[tuple[Node, Ref]]:
        """Each mounted file that the input knows of, or only those in one kind of object."""
        for mount, volume in self.mounts:
            yield from ((mount, ref) for ref in volume.files if kind in ("", ref.kind))

    def missing_files(self) -> Iterator[tuple[Node, Ref]]:
        """Certificates and keys that a volume lists, and that its source does not hold."""
        for ref, source in (each for _, volume in self.mounts for each in volume.sources):
            known = None if source["optional"].value else self.catalog.keys(ref)
            for key in (item["key"] for item in source["items"] if known is not None):
                if key.text not in (known or ()) and _CERTIFICATE_PATH.fullmatch(f"/{key.text}"):
                    yield key, ref

    def locate(self, path: str) -> Location:
        """Where the file at this path comes from."""
        return self.catalog.once(Container._locate, self, path)

    def _locate(self, path: str) -> Location:
        wanted = _steps(posixpath.normpath(path))
        above = [each for each in self._mounts_by_path if wanted[: len(each)] == each]
        if not (steps := max(above, key=len, default=())):
            return Location(is_mounted=False)
        mount, (volume, sources, _) = self._mounts_by_path[steps]
        inner = "/".join(_steps(mount["subPath"].text) + wanted[len(steps) :]) or "."
        if not volume:
            # A StatefulSet's claims, and what KubeRay adds, are not among the pod's volumes.
            return Location(is_mounted=self.template.resource.kind != "Deployment")
        for ref, source in sources:
            items = {item["path"].text: item["key"].text for item in source["items"]}
            key = items.get(inner, "") if items else inner
            known = self.catalog.keys(ref)
            if key and (known is None or key in known or source["optional"].value):
                return Location(True, Ref(*ref[:3], key))
        is_opaque = len(sources) < max(1, len(list(volume["projected"]["sources"])))
        return Location(True, lacking="" if is_opaque else str(sources[0][0]))

    def read(self, path: str) -> Material | None:
        """The certificates at this path, if a Secret or ConfigMap provides it."""
        ref = self.locate(path).ref
        return self.catalog.read(ref) if ref else None


def _volumes(template: Node, catalog: Catalog) -> dict[str, Volume]:
    return {each.name: _volume(each, catalog) for each in template.at("spec", "volumes")}


def _volume(node: Node, catalog: Catalog) -> Volume:
    namespace = catalog.index.namespace_of(node.resource)
    sources = [(Ref(kind, namespace, name), at) for kind, name, at in volume_sources(node)]
    files = []
    for ref, source in sources:
        listed = [item["key"].text for item in source["items"]]
        files += [Ref(*ref[:3], key) for key in listed or sorted(catalog.keys(ref) or ())]
    return Volume(node, sources, files)


@lru_cache(maxsize=128)  # pods mount and read the same few paths
def _steps(path: str) -> tuple[str, ...]:
    return PurePosixPath(path).parts


def containers_of(template: Node, catalog: Catalog, *, init: bool = True) -> Sequence[Container]:
    """A pod's containers, its init containers first."""
    first, main = catalog.once(_containers, template, catalog)
    return first + main if init else main


def _containers(template: Node, catalog: Catalog) -> list[list[Container]]:
    lists = (template["spec"][key] for key in ("initContainers", "containers"))
    return [[Container(node, template, catalog) for node in each] for each in lists]


def all_containers(catalog: Catalog) -> Iterator[Container]:
    """Those of every pod in the input."""
    for pod in catalog.pods:
        yield from containers_of(pod.template, catalog)
