"""Fields that name another object, and what became of that name in a kustomization.

kustomize updates such fields last of all, so a function sees them stale, while `tls-render build`
sees them final. Both must find the same objects.
"""

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache
from typing import NamedTuple

from render import annotations, codes, config
from render.manifests.callers import client_configs
from render.manifests.kinds import HASH_SUFFIX
from render.manifests.references import CONFIG_MAP, SECRET, Fields
from render.manifests.resource import Json, Node, Resource
from render.manifests.scopes import is_cluster_scoped
from render.problems import Problems
from render.workloads.protocol import Workload
from render.workloads.registry import Workloads

_HISTORY = "internal.config.kubernetes.io/"
_words = cache(re.compile(r"\w+").findall)  # every app asks for those of every path
_HASH_SUFFIX = re.compile(f"{HASH_SUFFIX}$")
# Go's JSON escapes these, and kustomize swaps the digits that could spell a word.
_ESCAPES = str.maketrans({each: f"\\u{ord(each):04x}" for each in "<>&\u2028\u2029"})
_DIGITS = str.maketrans("013ae", "ghkmt")

_TABLES: list[Mapping[str, Fields]] = [
    {"": {"clientConfig/service/name": ("Service",)}},
    {"Certificate": {"spec/issuerRef/name": ("Issuer", "ClusterIssuer")}},
    {config.KIND: {"spec/trust/sources/configMap": CONFIG_MAP}},
    *(workload.references for workload in Workloads()),
]


def _ending(path: str) -> tuple[str, ...]:
    steps = re.split(r"(?<!\\)/", f"{path}/name" if path.endswith("Ref") else path)
    return tuple(step.replace("\\", "") for step in steps[-2:])


# A field is known by its last two steps, so it is also found where no table lists it.
_FIELDS = {
    _ending(path): kinds
    for table in _TABLES
    for fields in table.values()
    for path, kinds in fields.items()
}
_TARGETS = {kind for kinds in _FIELDS.values() for kind in kinds}
_REFERRERS = {kind for table in _TABLES for kind in table}


class _Reference(NamedTuple):
    holder: Node
    key: str
    kinds: tuple[str, ...]

    @property
    def name(self) -> Node:
        return self.holder[self.key]


class _Renames:
    def __init__(self, resources: list[Resource], former: Callable[[Resource], set[str]]) -> None:
        self._named: dict[tuple[str, str], list[Resource]] = defaultdict(list)
        self.any = False
        for resource in resources:
            if resource.kind in _TARGETS:
                names = former(resource)
                self.any |= bool(names)
                for name in names | {resource.name}:
                    self._named[resource.kind, name].append(resource)

    def candidates(self, reference: _Reference) -> list[Resource]:
        """Return the objects within the referrer's reach that have or had this name."""
        referrer, name = reference.holder.resource, reference.name.text
        anywhere = is_cluster_scoped(referrer) or referrer.kind == config.KIND
        return [
            each
            for kind in reference.kinds
            for each in self._named.get((kind, name), ())
            if anywhere or is_cluster_scoped(each) or each.namespace == referrer.namespace
        ]


def follow_renames(resources: list[Resource], given: Resource | None) -> None:
    """Update references inside a function, from the history that kustomize keeps on each item."""
    renames = _Renames(resources, lambda each: set(_history(each, "previousNames")))
    for reference in _references([*resources, *filter(None, [given])] if renames.any else []):
        holder, found = reference.holder, renames.candidates(reference)
        if namespace := holder["namespace"].text:
            found = [
                each
                for each in found
                if namespace in (each.namespace, *_history(each, "previousNamespaces"))
            ]
        if len(found) > 1:  # two bases, each with its own prefix
            found = [each for each in found if _affixes(each) == _affixes(holder.resource)]
        if len(found) == 1:
            holder.value[reference.key] = found[0].name
            if namespace and found[0].namespace:
                holder.value["namespace"] = found[0].namespace


def follow_hashes(resources: list[Resource]) -> None:
    """Give custom resources, inside a function, the hash suffixes that kustomize adds last.

    It also learns each such name as a former one. So where it knows the field, it still corrects
    the suffix if an outer layer changes the data.
    """
    waiting = {
        (each.kind, each.namespace, each.name): each
        for each in resources
        if each.kind in (*CONFIG_MAP, *SECRET) and _history(each, "needsHashSuffix")
    }
    custom = [each for each in resources if "." in each.group] if waiting else []
    named: dict[Resource, list[_Reference]] = defaultdict(list)
    for reference in _references(custom):
        key = reference.kinds[0], reference.holder.resource.namespace, reference.name.text
        if key in waiting:
            named[waiting[key]].append(reference)
    for target, references in named.items():
        name = _hashed_name(target)
        for reference in references:
            reference.holder.value[reference.key] = name
        _add_former_id(target, name, target.namespace)


def without_namespace(resources: Iterable[Resource]) -> set[tuple[str, str, str]]:
    """Return the group, kind and name of each resource that names no namespace."""
    return {(each.group, each.kind, each.name) for each in resources if not each.namespace}


def keep_patchable(resources: list[Resource], had_none: set[tuple[str, str, str]]) -> None:
    """Let later patches and generators find an object that a render only gave a namespace."""
    for each in resources:
        is_placed = each.namespace and (each.group, each.kind, each.name) in had_none
        if is_placed and each.name and not annotations.is_rendered(each):
            _add_former_id(each, each.name, "")


def _add_former_id(resource: Resource, name: str, namespace: str) -> None:
    former = {"Names": name, "Kinds": resource.kind, "Namespaces": namespace or "default"}
    for what, value in former.items():
        values = [*_history(resource, f"previous{what}"), value]
        resource.annotate({f"{_HISTORY}previous{what}": ",".join(values)})


def name_references(
    workloads: Iterable[Workload], is_written: Callable[[str], bool] = lambda word: True
) -> list[Json]:
    """Return the `nameReference` that teaches kustomize where custom resources name other objects.

    It leaves out each field whose kind or path has a word that is written nowhere.
    """
    groups: dict[str, str] = {}
    specs: dict[str, list[Json]] = defaultdict(list)
    for workload in workloads:
        own = {kind: group for group, kind in workload.kinds if "." in group}
        groups |= own
        for holder in [*filter(is_written, sorted(own)), ""]:
            for path, kinds in sorted(workload.references.get(holder, {}).items()):
                if all(map(is_written, _words(path))):
                    for kind in kinds:
                        specs[kind].append(({"kind": holder} if holder else {}) | {"path": path})
    return [
        {"kind": kind, **({"group": groups[kind]} if kind in groups else {"version": "v1"})}
        | {"fieldSpecs": fields}
        for kind, fields in sorted(specs.items())
    ]


def settle_references(
    resources: list[Resource], configs: list[Resource], affixes: set[str], problems: Problems
) -> None:
    """Update our configs after a build, which never saw them, and warn of references it missed.

    `affixes` are the build's name prefixes and suffixes.
    """
    for reference, name in _left_behind(resources, configs, affixes):
        if reference.holder.resource.kind == config.KIND:
            reference.holder.value[reference.key] = name
        else:
            message = f"names {reference.name.text}, which kustomize renamed to {name}"
            remedy = "Teach kustomize that field with a nameReference, under `configurations`."
            problems.add(codes.STALE_REFERENCE, reference.name, message, remedy)


def follow_added(before: list[Resource], after: list[Resource], affixes: set[str]) -> None:
    """Update what transformers after ours added. Their run of kustomize knew no former name."""
    earlier = {_identity(each) for each in _references(before)}
    for reference, name in _left_behind(after, [], affixes):
        if _identity(reference) not in earlier:
            reference.holder.value[reference.key] = name


def _identity(reference: _Reference) -> tuple[object, ...]:
    return str(reference.holder.resource), reference.kinds, reference.name.text


def _left_behind(
    resources: list[Resource], configs: list[Resource], affixes: set[str]
) -> Iterator[tuple[_Reference, str]]:
    """Yield each reference to a former name, with the final name."""
    renames = _Renames(resources, lambda each: _stripped(each.name, affixes))
    for reference in _references([*resources, *configs] if renames.any else []):
        names = {each.name for each in renames.candidates(reference)}
        if len(names) == 1 and reference.name.text not in names:
            yield reference, names.pop()


def _references(resources: Iterable[Resource]) -> Iterator[_Reference]:
    for resource in resources:
        if resource.kind in _REFERRERS:
            yield from _below(resource.root, "")
        else:  # any kind may be a client
            yield from _below(resource["metadata"]["annotations"], "annotations")
        for client_config in client_configs(resource):
            yield from _below(client_config["service"], "service")


def _below(node: Node, parent: str) -> Iterator[_Reference]:
    for item in node:
        yield from _below(item, parent)
    for key, value in node.mapping.items():
        if type(value) in (dict, list):
            yield from _below(node[key], key)
        elif type(value) is str and (kinds := _FIELDS.get((parent, key))):
            yield _Reference(node, key, kinds)


def _hashed_name(resource: Resource) -> str:
    """Return a generated object's final name, unless its data changes before the build ends."""
    body = resource.body
    hashed = {"kind": resource.kind, "name": "", "data": body.get("data", "")}
    if resource.kind == "Secret":
        hashed["type"] = body.get("type", "")
    more = "stringData" if resource.kind == "Secret" else "binaryData"
    if type(body.get(more)) is dict:
        hashed[more] = body[more]
    text = json.dumps(hashed, ensure_ascii=False, separators=(",", ":"), sort_keys=True)
    digest = hashlib.sha256(text.translate(_ESCAPES).encode()).hexdigest()
    return f"{resource.name}-{digest[:10].translate(_DIGITS)}"


def _history(resource: Resource, what: str) -> list[str]:
    return list(filter(None, resource.annotation(_HISTORY + what).text.split(",")))


def _affixes(resource: Resource) -> tuple[list[str], list[str]]:
    return _history(resource, "prefixes"), _history(resource, "suffixes")


def _stripped(name: str, affixes: set[str]) -> set[str]:
    """Return the names that a final name may have had before."""
    found: set[str] = set()
    latest = {name, _HASH_SUFFIX.sub("", name)}
    while latest := latest - found:
        found |= latest
        latest = {
            shorter
            for each in latest
            for affix in affixes
            for shorter in (each.removeprefix(affix), each.removesuffix(affix))
        }
    return found - {name}
