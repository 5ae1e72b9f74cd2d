"""Compare the analyses of an app's two sides."""

from collections import Counter
from collections.abc import Iterator

from render import codes, config
from render.analysis import AppAnalysis
from render.analysis.app import App
from render.config.settings import Settings
from render.connections.model import Call
from render.identity import ResourceId
from render.manifests.resource import Resource, is_same
from render.problems import Problem, merged
from render.reports import accept, build, check
from render.reports.diff import calls, harms
from render.reports.diff.objects import ObjectChanges
from render.reports.diff.result import (
    NO_CHANGES,
    AppDiff,
    CallChange,
    Changes,
    Harm,
    Restart,
    Status,
)
from render.workloads.changes import Effect
from render.workloads.registry import Workloads

_ANOTHER_CA = (
    "caFingerprint changes, but both sides were rendered with one CA. If another\n"
    "signs now, every serving certificate is replaced, and its server restarts."
)
Key = tuple[str, str, str, str, int]


def compare(old: AppAnalysis, new: AppAnalysis) -> AppDiff:
    """Say what syncing `new` does to a cluster that runs `old`, and what `check` finds anew."""
    app = new.app
    found, broken = _changes(old, new) if app.has_config else _call_changes(old, new)
    status: Status = "changed" if found else "unchanged"
    if app.has_config and old.app is not app and not (old.app.resources and app.resources):
        status = "added" if app.resources else "removed"
    before, after = (check.report(e, config.EXPIRES_WITHIN, strict=False) for e in (old, new))
    known = {_identity(each, app) for each in before.problems}
    news = [p for p in after.problems if p.severity != "note" and _identity(p, app) not in known]
    # An app that is only near the change is not synced, so nothing that it had before is news.
    built = build.report(new if app.resources else old).problems if old.app is not app else ()
    if not app.has_config:
        built = tuple(each for each in after.problems if each.code == codes.FOLDER_NOT_READ)
    warnings = [each for each in built if each.severity == "warning" and not each.code.is_dated]
    strict = warnings if accept.is_strict(app) and app.resources else []
    told = {(call.findings[0].code, call.at.place()) for call in broken}
    return AppDiff(
        app.name,
        status,
        found,
        problems=tuple(merged(built, news)),
        strict_errors=tuple(accept.made_strict(strict)),
        new_warnings=tuple(p for p in news if p.severity == "warning" and p not in strict),
        broken_calls=tuple(each for each in news if (each.code, each.at) in told),
        new_faults=tuple(each for each in news if each.severity == "error"),
        earlier_faults=tuple(
            p for p in built if p.severity == "error" and p not in news and app.resources
        ),
        coverage=after.coverage,
        has_config=app.has_config,
    )


def _identity(found: Problem, app: App) -> object:
    """Return what stays the same of a finding when its lines move, or a day passes."""
    kind, namespace, name = found.at.resource or ResourceId("", "", "")
    what = found.at.field if found.code.is_dated else found.message
    return found.code, found.severity, kind, namespace or app.namespace, name, what


def _call_changes(old: AppAnalysis, new: AppAnalysis) -> tuple[Changes, list[Call]]:
    """Return the verdicts that differ for a folder with no config. Its objects are not ours."""
    if new.is_left_out:
        return NO_CHANGES, []
    before, after = (_keyed(side.app.resources, "") for side in (old, new))
    kept = {before[key]: after[key] for key in after if key in before}
    changes, broken = calls.call_changes(old, new, kept.get)
    return NO_CHANGES._replace(calls=changes), broken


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
    old_index, index = old.app.catalog.index, new.app.catalog.index
    possible = {each: workloads.of(each).changes.restart(one, each) for each, one in edited.items()}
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
