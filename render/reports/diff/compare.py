"""`diff`: what changes between two renders, as data. Each format prints it in its own way."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from render import annotations
from render.manifests import pods
from render.manifests.index import Index
from render.manifests.resource import Resource
from render.pipeline import Rendered
from render.reports.diff import calls as diff_calls
from render.reports.diff import harms as diff_harms
from render.reports.diff import objects as changes
from render.reports.diff.calls import CallChange, Switch
from render.reports.diff.harms import Harm
from render.words import counted, some
from render.workloads.registry import Workloads
from render.workloads.restarts import Effect

_MAX_FIELDS = 8  # for one object
_FOR_A_HASH = "to load its current certificates, CAs and client config"
_ANOTHER_CA = (
    "caFingerprint changes, but both sides were rendered with one CA. If another\n"
    "signs now, every serving certificate is replaced, and its server restarts."
)
Key = tuple[str, str, str, str, int]


class Change(NamedTuple):
    """An object that is added, removed or edited."""

    resource: str  # the user's, that the object is for
    sign: str  # +, - or ~
    object: str
    summary: str
    details: tuple[str, ...] = ()


class Restart(NamedTuple):
    """What a change does to a workload's running pods."""

    resource: str
    effect: str  # follows its name
    is_automatic: bool
    command: str  # what the user must run, if anything


class Diff(NamedTuple):
    """It holds no Secret's value. Its text quotes the input, so a printer must `mask` it."""

    objects: int  # how many differ
    changes: list[Change]  # sorted by resource
    switches: list[Switch]
    calls: list[CallChange]
    harms: list[Harm]
    restarts: list[Restart]
    notes: list[str]  # of settings that change no object here

    def __bool__(self) -> bool:
        return bool(self.objects or self.calls or self.harms or self.notes)


def compare(old: Rendered, new: Rendered) -> Diff:
    """What syncing `new` does to a cluster that runs `old`. False if the two are the same."""
    # An object that gains an annotation of ours gains its namespace too, and is still the same.
    namespace = new.settings.namespace or ""
    before, after = _keyed(old.resources, namespace), _keyed(new.resources, namespace)
    kept = {before[key]: after[key] for key in after if key in before}
    edited = {each: was for was, each in kept.items() if was.body != each.body}
    added = {each for key, each in after.items() if key not in before}
    removed = [each for each in before.values() if each not in kept]
    count = len(edited) + len(added) + len(removed)
    workloads = Workloads([*old.settings.pod_templates, *new.settings.pod_templates])
    harms = diff_harms.of_behaviour(old, new, workloads)
    if not (count or harms or old.used or new.used):  # an app that it uses can shut it out
        return Diff(0, [], [], [], [], [], list(_notes(old, new)))

    was, now = old.connections(), new.connections()
    old_index, index = was.catalog.index, now.catalog.index
    possible = {each: workloads.of(each).restart(one, each) for each, one in edited.items()}
    effects = {each: effect for each, effect in possible.items() if effect}
    report = _Changes(index, effects, workloads)
    for resource in removed:
        fate = "left behind, as its annotations ask" if diff_harms.is_kept(resource) else "removed"
        report.add(resource, "-", f"{_title(resource)} {fate}")
        harms += diff_harms.of_removal(resource, old_index, workloads)
    for resource in after.values():
        if resource in added:
            report.add(resource, "+", f"{_title(resource)} added")
        elif earlier := edited.get(resource):
            report.edit(earlier, resource)
            harms += diff_harms.of_edit(earlier, resource, workloads)
            if resource in effects and effects[resource].restarts:
                cost = workloads.restart_cost(resource, index)
                earlier_cost = workloads.restart_cost(earlier, old_index)
                harms += diff_harms.of_restart(resource, cost.after(earlier_cost))
    return Diff(
        count,
        sorted(report.found, key=lambda change: change.resource),
        diff_calls.switches(was, now),
        diff_calls.call_changes(was, now, kept.get),
        harms,
        [_restart(each, effect, index.namespace_of(each)) for each, effect in effects.items()],
        list(_notes(old, new)),
    )


def _restart(resource: Resource, effect: Effect, namespace: str) -> Restart:
    kubectl = f"kubectl -n {namespace}" if namespace else "kubectl"
    command = f"{kubectl} delete {effect.to_delete}" if effect.to_delete else ""
    return Restart(str(resource), effect.words, effect.restarts, command)


def _notes(old: Rendered, new: Rendered) -> Iterator[str]:
    if (was := old.settings.secrets) != (now := new.settings.secrets):
        yield f"Secrets go from {was} to {now}."
    elif old.settings.sealing_cert != new.settings.sealing_cert:
        yield "Secrets are sealed again, for another certificate."
    if old.settings.issuer.ca_fingerprint != new.settings.issuer.ca_fingerprint:
        yield _ANOTHER_CA


class _Changes:
    """Puts each object's change into words. A certificate's names the pods that it restarts."""

    def __init__(self, index: Index, effects: dict[Resource, Effect], workloads: Workloads) -> None:
        self._index, self._effects, self._workloads = index, effects, workloads
        self.found: list[Change] = []
        self._told: set[Resource] = set()
        self._readers: dict[tuple[str, str, str], dict[Resource, None]] = defaultdict(dict)
        for resource in index:
            for template in index.pod_templates(resource):
                for volume in template["spec"]["volumes"]:
                    for kind, name, _ in pods.volume_sources(volume):
                        self._readers[kind, index.namespace_of(resource), name][resource] = None

    def add(self, resource: Resource, sign: str, words: str, details: Iterable[str] = ()) -> None:
        """One change, under the resource that this object is for."""
        heading = str(annotations.owner_of(resource) or resource)
        self.found.append(Change(heading, sign, str(resource), words, tuple(details)))

    def edit(self, old: Resource, new: Resource) -> None:
        """The change to an object that both sides have."""
        phrases, explained = changes.certificate_changes(old, new)
        fields = [
            changes.phrase(change)
            for change in changes.field_changes(old, new)
            if not explained.intersection(change[0]) and not _is_stamp(change)
        ]
        if fields[_MAX_FIELDS:]:
            fields[_MAX_FIELDS:] = [f"and {counted(len(fields) - _MAX_FIELDS, 'more field')}"]
        effect = self._effects.get(new)
        if effect and (fields or new not in self._told):
            self.add(new, "~", f"{_title(new)} {effect.words}", fields or [_FOR_A_HASH])
        elif not effect:
            subject = _role(new, self._workloads) if phrases else _title(new)
            words = f"{subject} {', '.join(phrases) or 'changed'}"
            self.add(new, "~", "; ".join([words, *self._consequences(old, new)]), fields)

    def _consequences(self, old: Resource, new: Resource) -> list[str]:
        kind = "Secret" if new.kind == "Certificate" else new.kind
        name = new["spec"]["secretName"].text or new.name
        by_words: dict[str, list[str]] = defaultdict(list)
        for reader in self._readers.get((kind, self._index.namespace_of(new), name), ()):
            if effect := self._effects.get(reader):
                self._told.add(reader)
                by_words[effect.words].append(reader.name)
            elif self._workloads.restart_cost(reader, self._index).reloads:
                by_words["reloads it"].append(reader.name)
            elif old.files().get("tls.crt") != new.files().get("tls.crt"):
                by_words["keeps the old one until its next restart"].append(reader.name)
        return [
            f"{'each of ' if names[1:] else ''}{some(names)} {words}"
            for words, names in by_words.items()
        ]


def _keyed(resources: list[Resource], namespace: str) -> dict[Key, Resource]:
    """Objects with generateName may share everything else."""
    seen: Counter[tuple[str, str, str, str]] = Counter()
    keyed = {}
    for resource in resources:
        name = resource.name_or_prefix
        key = resource.group, resource.kind, resource.namespace or namespace, name
        seen[key] += 1
        keyed[*key, seen[key]] = resource
    return keyed


def _title(resource: Resource) -> str:
    return f"{resource.kind} {resource.name_or_prefix}"


def _role(resource: Resource, workloads: Workloads) -> str:
    """A certificate by its server, as in "online certificate"."""
    owner = made_for.name if (made_for := annotations.owner_of(resource)) else ""
    if resource["data"]["ca.key"]:
        return f"CA {resource.name}"
    if resource.kind == "Certificate" or resource["data"]["tls.crt"]:
        role = workloads.owner_of(resource).certificate_title(resource.name, owner)
        return f"{role.removesuffix('-tls') if owner else resource.name} certificate"
    return f"{_title(resource)}:"


def _is_stamp(change: changes.Change) -> bool:
    """Our hashes change for a reason that has a line of its own."""
    key = str(change[0][-1])
    return key.startswith(annotations.PREFIX) and not annotations.is_request(key)
