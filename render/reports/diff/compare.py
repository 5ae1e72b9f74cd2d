"""Compare the analyses of an app's two sides."""

from collections import Counter
from collections.abc import Iterator

from render import codes
from render.analysis import AppAnalysis
from render.config.settings import Settings
from render.connections.model import Call
from render.manifests.resource import Resource, is_same
from render.reports import accept, build
from render.reports.diff import calls, harms
from render.reports.diff.objects import ObjectChanges
from render.reports.diff.result import AppDiff, CallChange, Changes, Harm, Restart, Status
from render.workloads.registry import Workloads
from render.workloads.restarts import Effect

_ANOTHER_CA = (
    "caFingerprint changes, but both sides were rendered with one CA. If another\n"
    "signs now, every serving certificate is replaced, and its server restarts."
)
Key = tuple[str, str, str, str, int]


def compare(old: AppAnalysis, new: AppAnalysis) -> AppDiff:
    """Say what syncing `new` does to a cluster that runs `old`. Raise if either can't be built."""
    problems, earlier = (build.report(side).stop_on_error() for side in (new, old))
    found, broken = _changes(old, new)
    status: Status = "changed" if found else "unchanged"
    if not (old.app.resources and new.app.resources):
        status = "added" if new.app.resources else "removed"
    reported = accept.made_strict(problems) if accept.is_strict(new.app) else problems
    known = {(each.code, each.at.resource, each.message) for each in earlier}
    warnings = (each for each in reported if each.severity == "warning")
    news = tuple(p for p in warnings if (p.code, p.at.resource, p.message) not in known)
    told = {(call.findings[0].code, call.at.place()) for call in broken}
    return AppDiff(
        new.app.name,
        status,
        found,
        problems if new.app.resources else earlier,
        tuple(each for each in reported if each.severity == "error"),
        news,
        tuple(each for each in news if (each.code, each.at) in told),
    )


def _changes(old: AppAnalysis, new: AppAnalysis) -> tuple[Changes, list[Call]]:
    """Return what differs, and the calls that fail only on the new side."""
    # An object that gains an annotation of ours gains its namespace too, and is still the same.
    before, after = (_keyed(side.app.resources, new.app.namespace or "") for side in (old, new))
    kept = {before[key]: after[key] for key in after if key in before}
    edited = {each: was for was, each in kept.items() if not is_same(was.body, each.body)}
    added = {each for key, each in after.items() if key not in before}
    removed = [each for each in before.values() if each not in kept]
    count = len(edited) + len(added) + len(removed)

    workloads = Workloads([*old.app.pod_templates, *new.app.pod_templates])
    old_index, index = old.group.catalog.index, new.group.catalog.index
    possible = {each: workloads.of(each).restart(one, each) for each, one in edited.items()}
    effects = {each: effect for each, effect in possible.items() if effect}
    objects = ObjectChanges(index, effects, workloads)
    foreseen = harms.consequences(old, new, workloads)
    harmed = [
        Harm(c.resource, c.erases, False, c.message, c.remedy) for c in foreseen if not c.cuts_off
    ]
    for resource in removed:
        objects.remove(resource, is_left=harms.is_kept(resource))
        harmed += harms.of_removal(resource, old_index, workloads)
    for resource in after.values():
        if resource in added:
            objects.add(resource)
        elif earlier := edited.get(resource):
            objects.edit(earlier, resource)
            harmed += harms.of_edit(earlier, resource, workloads)
            if resource in effects and effects[resource].restarts:
                cost = workloads.restart_cost(resource, index)
                earlier_cost = workloads.restart_cost(earlier, old_index)
                harmed += harms.of_restart(resource, cost.after(earlier_cost))
    # Another app can shut this one out, so calls are compared even if no object differs.
    call_changes, broken = calls.call_changes(old, new, kept.get)
    blocked = codes.BLOCKED_BY_POLICY.name
    cut_off = [
        CallChange(c.resource, True, blocked, c.message, c.remedy) for c in foreseen if c.cuts_off
    ]
    found = Changes(
        count,
        sorted(objects.found, key=lambda change: str(change.resource)),
        calls.switches(old, new),
        cut_off + call_changes,
        harmed,
        [_restart(each, effect, index.namespace_of(each)) for each, effect in effects.items()],
        list(_notes(old.app.settings, new.app.settings)),
    )
    return found, broken


def _restart(resource: Resource, effect: Effect, namespace: str) -> Restart:
    kubectl = f"kubectl -n {namespace}" if namespace else "kubectl"
    command = f"{kubectl} delete {effect.to_delete}" if effect.to_delete else ""
    return Restart(resource.id, effect.words, effect.restarts, command)


def _notes(old: Settings | None, new: Settings | None) -> Iterator[str]:
    if not old or not new:
        return
    if (was := old.secrets) != (now := new.secrets):
        yield f"Secrets go from {was} to {now}."
    elif old.sealing_cert != new.sealing_cert:
        yield "Secrets are sealed again, for another certificate."
    if old.issuer.ca_fingerprint != new.issuer.ca_fingerprint:
        yield _ANOTHER_CA


def _keyed(resources: list[Resource], namespace: str) -> dict[Key, Resource]:
    """Key each object by its identity and a count, since those with generateName may be alike."""
    seen: Counter[tuple[str, str, str, str]] = Counter()
    keyed = {}
    for resource in resources:
        name = resource.name_or_prefix
        key = resource.group, resource.kind, resource.namespace or namespace, name
        seen[key] += 1
        keyed[*key, seen[key]] = resource
    return keyed
