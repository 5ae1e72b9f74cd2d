"""Sort the input: what steps may edit, what passes through, and what is almost right."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cache
from itertools import chain

from render import annotations, codes, config
from render.annotations import OUTERMOST
from render.config.per_resource import entries_for
from render.config.settings import Settings
from render.manifests import scopes
from render.manifests.callers import CALLER_KINDS
from render.manifests.index import Index
from render.manifests.reader import RENDER_FIRST
from render.manifests.resource import Node, Resource
from render.manifests.shapes import TEXT, Shape, choice, require
from render.problems import Place, Problem, Problems, failure, nearest, problem, suggest
from render.used import UsedApp
from render.workloads.protocol import Workload
from render.workloads.registry import Workloads

_MAX_SUGGESTIONS = 3  # each one compares a target with every resource
_SWITCH = choice("true false")
_NAMES = TEXT._replace(expects="text with commas between the names")
_HELM = r"\{\{-?\s*(\$?\.(Values|Release|Chart)\b|include\s)"
Kinds = list[tuple[str | None, str]]  # group and kind; the group only where it tells two apart


def take_in(
    resources: Iterable[Resource], index: Index, workloads: Workloads, problems: Problems
) -> Collection[Resource]:
    """Add the resources to the index, and return the ones that steps may edit."""
    spelling, editable = _Spelling(workloads, problems), dict[Resource, None]()
    requests = _requests(workloads)
    for resource in resources:
        twin = index.find(*index.key(resource)) if resource.name else None
        # A Helm hook may have the name of an object that exists at another time.
        if twin and _helm_hook(twin) == _helm_hook(resource):
            first = Place(*twin.place()[:2])
            problems.add(
                codes.CLASH, resource, f"is a duplicate of the one in {first}", "Remove one."
            )
            continue
        index.add(resource)
        with problems.collect():
            if annotations.is_rendered(resource):
                problems.extend(changes_since_render(resource))
            elif not annotations.is_skipped(resource):
                spelling.check(resource)
                _check_annotations(resource, requests, workloads)
                editable[resource] = None
    return editable


def assign_namespaces(
    index: Index, used: Sequence[UsedApp], settings: Settings, problems: Problems
) -> None:
    """Write the app's namespace into each namespaced object that still names none.

    A skipped object gets it too: pods can't read a Secret that kubectl puts somewhere else.
    """
    if not (namespace := settings.namespace):
        return
    declared = scopes.declared_by(chain(*(app.index for app in used), index))
    with_pods = dict.fromkeys((kind for each in Workloads() for kind in each.kinds), True)
    is_namespaced = with_pods | scopes.IS_NAMESPACED | declared
    for resource in (each for each in index if not each.namespace):
        match is_namespaced.get((resource.group, resource.kind)):
            case True if settings.is_helm_release and _holds_data(resource):
                pass  # if the release is in another namespace, Helm would delete the old claim
            case True:
                if settings.destination and settings.destination != namespace:
                    _report_move(resource, settings.destination, namespace, problems)
                resource.body["metadata"]["namespace"] = namespace
            # Argo CD and Helm ask the cluster, and then use the same namespace.
            case None if settings.destination != namespace and not settings.is_helm_release:
                problems.add(
                    codes.UNKNOWN_SCOPE,
                    resource["metadata"]["namespace"],
                    f"is not set to {namespace}, because this kind may be cluster-scoped",
                    "Set it, or add the kind's CRD. If it is cluster-scoped, accept this warning.",
                )


def _holds_data(resource: Resource) -> bool:
    has_claims = bool(resource["spec"]["volumeClaimTemplates"].value)
    return has_claims or resource.is_a("", "PersistentVolumeClaim")


def _report_move(resource: Resource, destination: str, namespace: str, problems: Problems) -> None:
    """Report an object that leaves its destination, where Argo CD will prune the old copy."""
    at = resource["metadata"]["namespace"]
    remedy = f"Set it to {namespace}, or to {destination} to leave the object there."
    move = f"from the Application's destination {destination} to {namespace}"
    if _holds_data(resource):
        message = f"is not set, so this would move {move} without its data"
        problems.add(codes.LEAVES_DESTINATION, at, message, remedy, severity="error")
    else:
        problems.add(codes.LEAVES_DESTINATION, at, f"is not set, so this moves {move}", remedy)


def warn_of_idle_overrides(
    settings: Settings, index: Index, workloads: Workloads, problems: Problems
) -> None:
    """Warn of each override whose target fits nothing, since a typo leaves a resource open."""
    applied, known = set(), set()
    for resource in index if settings.overrides else ():
        name, workload = index.id_of(resource), workloads.of(resource)
        # In our own output, what was made for a resource may stand in its place.
        if owner := annotations.owner_of(resource):
            name, workload = owner, workloads.owner_of(resource, index)
        known.add((workload.name, name.key))
        applied |= {(each.path, workload.name) for each in entries_for(settings, *name)}
    idle = (
        (entry, workload)
        for entry in settings.at["overrides"]
        for workload in workloads
        if entry[workload.name] and (entry.path, workload.name) not in applied
    )
    for number, (entry, workload) in enumerate(idle):
        target, remedy = entry["target"].text, "Correct its target, or remove it."
        if number < _MAX_SUGGESTIONS:
            names = [name for whose, name in known if whose == workload.name]
            remedy = suggest(target, names) if names else "Remove it."
        message = f"does nothing: no {workload.title} of the input is {target}"
        problems.add(codes.NO_EFFECT, entry[workload.name], message, remedy)


def _helm_hook(resource: Resource) -> str:
    return resource.annotation(annotations.HELM_HOOK).text


def changes_since_render(resource: Resource) -> Iterator[Problem]:
    """Yield the edits to our own output that make what we signed stale."""
    if old := annotations.renamed_from(resource):
        message = f"was rendered as {old} and renamed afterwards, so its certificates are stale"
        yield problem(codes.STALE_OUTPUT, resource["metadata"], message, OUTERMOST)
    elif annotations.requests_digest(resource) != resource.annotations.get(annotations.FULFILLED):
        message = f"its {annotations.PREFIX} annotations changed after it was rendered"
        yield problem(codes.STALE_OUTPUT, resource["metadata"]["annotations"], message, OUTERMOST)


class _Spelling:
    """A check for resources that would get no TLS only because of how they are written."""

    def __init__(self, workloads: Workloads, problems: Problems) -> None:
        self._problems, self._meant_kind = problems, cache(self._nearest_kind)
        self._versions = {
            kind: tuple(f"{group}/{version}" for version in versions)
            for workload in workloads
            for (group, kind), versions in workload.kinds.items()
            if versions
        } | dict.fromkeys((config.KIND, config.CHECK_KIND), (config.API_VERSION,))

    def check(self, resource: Resource) -> None:
        """Refuse a kind or version that is almost one of ours."""
        kind = self._meant_kind(resource.kind, resource.group)
        escape = f'If it is something else, annotate it {annotations.SKIP}: "true".'
        if kind and kind != resource.kind:
            message = "is not a kind that tls-render knows, so it would get no TLS"
            raise failure(
                codes.UNKNOWN_KIND, resource["kind"], message, f"Did you mean {kind}? {escape}"
            )
        if kind and (given := resource.body["apiVersion"]) not in self._versions[kind]:
            message = f"{given} is not a known API version of {kind}, so it would get no TLS"
            remedy = f"{suggest(given, self._versions[kind])} {escape}"
            raise failure(codes.UNKNOWN_KIND, resource["apiVersion"], message, remedy)
        if resource.group == annotations.GROUP and not kind and resource.kind != config.MARKER_KIND:
            remedy = suggest(resource.kind, (config.KIND, config.CHECK_KIND))
            raise failure(
                codes.UNKNOWN_KIND,
                resource["kind"],
                f"is not a kind of {annotations.GROUP}",
                remedy,
            )
        if kind and "{{" in repr(resource.body):
            _report_templates(resource.root, self._problems)

    def _nearest_kind(self, kind: str, group: str) -> str | None:
        kind = unicodedata.normalize("NFKC", kind).strip()
        groups = sorted({versions[0].partition("/")[0] for versions in self._versions.values()})
        is_near = bool(group and nearest(group, groups, cutoff=0.8))
        projects = "|".join(each.partition(".")[0] for each in groups)
        if not (is_near or _is_built_in(group) or re.search(f"({projects})\\b", group.lower())):
            return kind if kind in (config.KIND, config.CHECK_KIND) else None  # another project's
        if kind in self._versions:
            return kind
        # Next to a group that we know, a looser match is still a likely typo.
        is_similar = kind[:3].lower() in {known[:3].lower() for known in self._versions}
        cutoff = 0.8 if is_near else 0.95
        return nearest(kind, self._versions, cutoff) if is_near or is_similar else None


def _is_built_in(group: str) -> bool:
    return "." not in group or group.endswith(".k8s.io")


def _children(node: Node) -> list[Node]:
    return [*node, *(value for _, value in node.entries())]


def _report_templates(node: Node, problems: Problems) -> None:
    """Report unrendered templates that parse as text. A script may mean its braces."""
    if "{{" in node.text and node.key == "image":
        problems.add(
            codes.UNRENDERED_TEMPLATE, node, "holds an unrendered template ({{ }})", RENDER_FIRST
        )
    elif re.search(_HELM, node.text):
        problems.add(
            codes.UNRENDERED_TEMPLATE,
            node,
            "looks like an unrendered template ({{ }})",
            RENDER_FIRST,
            severity="warning",
        )
    for child in _children(node):
        _report_templates(child, problems)


def _requests(workloads: Workloads) -> dict[str, tuple[Shape, Kinds]]:
    """Return each annotation that a user may write, with its values and the kinds it goes on."""

    def kinds(chosen: Iterable[Workload]) -> Kinds:
        return [kind for workload in chosen for kind in workload.kinds]

    subscription = "operators.coreos.com", "Subscription"
    found: dict[str, tuple[Shape, Kinds]] = {
        annotations.SKIP: (_SWITCH, []),
        annotations.TRUST: (_SWITCH, [*kinds(workloads), subscription]),
        annotations.CALLS: (_NAMES, kinds(workloads)),
        annotations.SERVING_CERT: (TEXT, [("", "Service")]),
        annotations.INJECT_CA: (TEXT, [(None, kind) for kind in CALLER_KINDS]),
        annotations.WATCH_NAMESPACES: (_NAMES, [("apps", "Deployment"), ("apps", "StatefulSet")]),
    }
    for workload in workloads:
        found |= dict.fromkeys(workload.switches, (_SWITCH, kinds([workload])))
        if workload.client_annotation:
            others = (each for each in workloads if each is not workload)
            clients = (each for each in others if each.has_pods or each.makes_pods)
            found[workload.client_annotation] = TEXT, kinds(clients)
    return found


def _check_annotations(
    resource: Resource, requests: dict[str, tuple[Shape, Kinds]], workloads: Workloads
) -> None:
    problems = Problems()
    for key in filter(_is_meant_for_us, resource.annotations):
        if not (node := resource.annotation(key)):
            continue
        shape, kinds = requests.get(key, (None, []))
        is_client = any(key == each.client_annotation for each in workloads)
        is_client |= key == annotations.CALLS
        if not shape:
            problems.add(codes.WRONG_ANNOTATION, node, "unknown annotation", _meant(key, requests))
        elif kinds and not {(resource.group, resource.kind), (None, resource.kind)} & set(kinds):
            is_for_pods = is_client or key == annotations.TRUST
            problems.add(codes.WRONG_ANNOTATION, node, *_misplaced(resource, kinds, is_for_pods))
        elif is_client and workloads.of(resource).has_pods and not workloads.pods(resource):
            remedy = workloads.of(resource).without_pods(resource)
            problems.add(
                codes.WRONG_ANNOTATION,
                node,
                "does nothing: this resource has no pods of its own",
                remedy,
            )
        else:
            with problems.collect():
                require(shape, node)
    for node, message in _stray_requests(resource, requests, workloads):
        remedy = "Move it to the resource's own metadata.annotations."
        problems.add(codes.WRONG_ANNOTATION, node, message, remedy)
    problems.stop_on_error()


def _meant(key: str, requests: Collection[str]) -> str:
    """Suggest an annotation for an unknown one. A guess at `skip` would turn TLS off for a typo."""
    name = key.partition("/")[2].lower()
    known = {each.removeprefix(annotations.PREFIX) for each in requests if each != annotations.SKIP}
    if match := name if annotations.PREFIX + name in requests else nearest(name, known):
        return f"Did you mean {annotations.PREFIX}{match}?"
    return f"Use one of: {', '.join(sorted(known))}."


def _stray_requests(
    resource: Resource, requests: Collection[str], workloads: Workloads
) -> Iterator[tuple[Node, str]]:
    """Yield each request that is a label or is on a template, and what is wrong with it."""
    own = resource["metadata"]
    holders = [own]
    for pod in workloads.pods(resource):
        path = pod.template.path  # which may lead through other templates, such as a CronJob's Job
        holders += (resource.at((*path[:end], "metadata")) for end in range(1, len(path)))
        holders += pod.metadata
    for path, metadata in {each.path: each for each in holders}.items():
        for key in metadata["annotations"].mapping if path != own.path else ():
            if key in requests:
                yield metadata["annotations"][key], "does nothing on a template"
        for key in metadata["labels"].mapping:
            # Beside its annotation, such a label may be there for a selector.
            if key in requests and key not in resource.annotations:
                yield metadata["labels"][key], "does nothing as a label"


def _misplaced(resource: Resource, kinds: Kinds, is_for_pods: bool) -> tuple[str, str]:
    """Return the message and the remedy for an annotation that goes on other kinds."""
    remedy = f"It goes on: {', '.join(sorted({kind for _, kind in kinds}))}."
    if is_for_pods and not _is_built_in(resource.group):
        remedy += " List other kinds that have pods in the config's spec.podTemplates."
    if any(kind == resource.kind for _, kind in kinds):
        return f"does nothing on the {resource.kind} of {resource.body['apiVersion']}", remedy
    return "does nothing here", remedy


def _is_meant_for_us(key: str) -> bool:
    prefix = key.partition("/")[0].lower()
    return (
        "/" in key and prefix.startswith("tls") and bool(nearest(prefix, [annotations.GROUP], 0.8))
    )
