"""`diff`: what changes between two renders, in words, grouped by the resource that it is for."""

from collections import Counter, defaultdict

from click import style

from render import annotations
from render.audit import changes
from render.manifests import pods
from render.manifests.index import Index
from render.manifests.resource import Resource
from render.pipeline import Rendered
from render.problems import mask
from render.words import counted, some
from render.workloads.registry import Workloads
from render.workloads.restarts import Effect, RestartCost

_MAX_FIELDS = 8  # for one object
_FOR_A_HASH = "to load its current certificates, CAs and client config"
_ANOTHER_CA = (
    "caFingerprint changes, but both sides were rendered with one CA. If another",
    "signs now, every serving certificate is replaced, and its server restarts.",
)
Key = tuple[str, str, str, str, int]


def describe(old: Rendered, new: Rendered) -> list[str]:
    """Nothing if the two are the same."""
    # An object that gains an annotation of ours gains its namespace too, and is still the same.
    namespace = new.settings.namespace or ""
    before, after = _keyed(old.resources, namespace), _keyed(new.resources, namespace)
    edited = {
        after[key]: before[key]
        for key in after
        if key in before and before[key].body != after[key].body
    }
    workloads = Workloads()
    effects = {each: workloads.of(each).restart(was, each) for each, was in edited.items()}
    old_index, index = old.indexed(), new.indexed()
    costs = {
        each: workloads.restart_cost(each, index).after(workloads.restart_cost(was, old_index))
        for each, was in edited.items()
        if (effect := effects[each]) and effect.restarts
    }
    report = DiffReport(index, {each: effect for each, effect in effects.items() if effect}, costs)
    for key, resource in before.items():
        if key not in after:
            loss = ", with its data" if resource.kind == "PersistentVolumeClaim" else ""
            report.add(resource, "-", f"{_title(resource)} removed{loss}")
    for key, resource in after.items():
        if key not in before:
            report.add(resource, "+", f"{_title(resource)} added")
        elif resource in edited:
            report.edit(edited[resource], resource)
    lines = report.lines()
    if (was := old.settings.secrets) != (now := new.settings.secrets):
        lines.append(f"Secrets go from {was} to {now}.")
    elif old.settings.sealing_cert != new.settings.sealing_cert:
        lines.append("Secrets are sealed again, for another certificate.")
    if old.settings.issuer.ca_fingerprint != new.settings.issuer.ca_fingerprint:
        lines += _ANOTHER_CA
    count = len(edited) + len(before.keys() ^ after.keys())
    return lines + report.ending(count) if count else lines


class DiffReport:
    """The lines of a diff, in a section for each resource of the user's."""

    def __init__(
        self, index: Index, effects: dict[Resource, Effect], costs: dict[Resource, RestartCost]
    ) -> None:
        self._index, self._effects, self._costs = index, effects, costs
        self._sections: dict[str, list[str]] = defaultdict(list)
        self._told: set[Resource] = set()
        self._readers: dict[tuple[str, str, str], dict[Resource, None]] = defaultdict(dict)
        for resource in index:
            for template in index.pod_templates(resource):
                for volume in template["spec"]["volumes"]:
                    for kind, name, _ in pods.volume_sources(volume):
                        self._readers[kind, index.namespace_of(resource), name][resource] = None

    def add(
        self, resource: Resource, sign: str, words: str, details: list[str] | None = None
    ) -> None:
        """One line, in the section of the resource that this object is for."""
        owner = resource.annotation(annotations.OWNER).text.replace("/", " ", 1)
        colour = {"+": "green", "-": "red", "~": "yellow"}[sign]
        section = self._sections[owner if " " in owner else str(resource)]
        section.append(f"  {style(sign, colour)} {mask(words)}")
        section += (f"      {mask(detail)}" for detail in details or ())

    def edit(self, old: Resource, new: Resource) -> None:
        """The lines for an object that both sides have."""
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
            subject = _role(new) if phrases else _title(new)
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
            elif Workloads().restart_cost(reader, self._index).reloads:
                by_words["reloads it"].append(reader.name)
            elif old.files().get("tls.crt") != new.files().get("tls.crt"):
                by_words["keeps the old one until its next restart"].append(reader.name)
        return [
            f"{'each of ' if names[1:] else ''}{some(names)} {words}"
            for words, names in by_words.items()
        ]

    def lines(self) -> list[str]:
        """Every section, by heading."""
        return [
            line
            for heading, section in sorted(self._sections.items())
            for line in (style(mask(heading), bold=True), *section, "")
        ]

    def ending(self, objects: int) -> list[str]:
        """What restarts cost, the totals, and the commands that the user must run."""
        restarts = sum(effect.restarts for effect in self._effects.values())
        manual = {each: effect.command for each, effect in self._effects.items() if effect.command}
        lines = []
        for resource, cost in self._costs.items():
            if cost.words:
                words = mask(f"{resource} restarts, which {cost.words}.")
                lines += [style(words, "red" if cost.erases else "yellow"), f"  {cost.remedy}", ""]
        lines += [
            f"{counted(objects, 'object')} changed, {counted(restarts, 'automatic restart')}."
        ]
        for resource, command in manual.items():
            words = f"{resource} {self._effects[resource].words}:"
            lines += [style(mask(words), "yellow"), f"  {mask(command)}"]
        return lines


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


def _role(resource: Resource) -> str:
    """A certificate by its server, as in "online certificate"."""
    owner = annotations.owner_name(resource)
    if resource["data"]["ca.key"]:
        return f"CA {resource.name}"
    if resource.kind == "Certificate" or resource["data"]["tls.crt"]:
        role = (
            Workloads()
            .owner_of(resource)
            .certificate_title(resource.name, owner)
            .removesuffix("-tls")
        )
        return f"{role if owner else resource.name} certificate"
    return f"{_title(resource)}:"


def _is_stamp(change: changes.Change) -> bool:
    """Our hashes change for a reason that has a line of its own."""
    key = str(change[0][-1])
    return key.startswith(annotations.PREFIX) and not annotations.is_request(key)
