"""Limit an operator, and the webhooks that it serves, to some namespaces."""

from collections import defaultdict

from render import annotations, codes
from render.connections.labels import LabelIndex, as_label_selector
from render.context import Context
from render.manifests.callers import WEBHOOK_KINDS, service_of
from render.manifests.injection import inject_env_and_mounts
from render.manifests.pods import Pod
from render.manifests.resource import Node, Resource, clone
from render.manifests.shapes import LABEL, MAPPINGS, partial, require
from render.problems import failure

_WEBHOOK = partial({"namespaceSelector": partial({"matchExpressions": MAPPINGS})})


def limit_to_namespaces(ctx: Context) -> None:
    """Set WATCH_NAMESPACE in each operator that asks, and its webhooks' selectors to match."""
    requests = list(ctx.requests(annotations.WATCH_NAMESPACES))
    served = _webhooks_of([workload for workload, _ in requests], ctx) if requests else {}
    for workload, request in requests:
        with ctx.problems.collect():
            _limit(workload, request, served[workload], ctx)


def _limit(workload: Resource, request: Node, webhooks: list[Node], ctx: Context) -> None:
    namespaces = _listed(request)
    if not namespaces or not all(map(LABEL.accepts, namespaces)):
        raise failure(
            codes.INVALID_FIELD, request, "must list namespaces, with commas between them"
        )
    ctx.managed.take_ownership(workload)
    [pod] = ctx.index.editable_pods(workload)
    fragment = ctx.templates.fragment("webhooks/watch", namespaces=namespaces)
    for container in _managers(pod):
        # An empty value is how installers say "all namespaces". Order means nothing.
        for entry in filter(_is_variable, container["env"]):
            is_free = not entry["value"].value or _listed(entry["value"]) == namespaces
            if is_free and not entry["valueFrom"]:
                entry.value.pop("valueFrom", None)
                entry.value["value"] = ",".join(namespaces)
        inject_env_and_mounts([container], fragment, ctx.index, ctx.problems)
    for webhook in webhooks:
        require(_WEBHOOK, webhook)
        rules = webhook.ensure("namespaceSelector", {}).ensure("matchExpressions", []).value
        rules += [clone(rule) for rule in fragment.get("matchExpressions", ()) if rule not in rules]


def _listed(text: Node) -> list[str]:
    return sorted(set(text.text.replace(",", " ").split()))


def _is_variable(entry: Node) -> bool:
    return entry.name == "WATCH_NAMESPACE"


def _managers(pod: Pod) -> list[Node]:
    """Return the containers that read the variable, or else the operator's own container."""
    containers = pod.containers
    reading = [each for each in containers if any(map(_is_variable, each["env"]))]
    return reading or [c for c in containers if c.name == "manager"] or containers[:1]


def _webhooks_of(operators: list[Resource], ctx: Context) -> dict[Resource, list[Node]]:
    index, served = ctx.index, defaultdict(list)
    namespaces = set(map(index.namespace_of, operators))
    by_labels = LabelIndex(
        (index.namespace_of(each), pod.labels, each)
        for each in operators
        for pod in index.pods(each)
    )
    configurations = (each for each in ctx.inputs if each.kind in WEBHOOK_KINDS)
    for webhook in (webhook for each in configurations for webhook in each["webhooks"]):
        namespace, name = service_of(webhook["clientConfig"])
        if namespace not in namespaces:
            continue
        if not (service := index.find("", "Service", namespace, name)):
            message = (
                f"is not limited to namespaces: Service {namespace}/{name} is not in the input"
            )
            ctx.problems.add(
                codes.NOT_IN_INPUT, webhook, message, "Add it, if the operator is behind it."
            )
        elif (selector := service["spec"]["selector"]).mapping:
            for operator in by_labels.selected(namespace, as_label_selector(selector)):
                served[operator].append(webhook)
    return served
