"""Limit an operator, and the webhooks that it serves, to some namespaces."""

from collections.abc import Iterator

from render.context import Context
from render.manifests import pods
from render.manifests.callers import WEBHOOK_KINDS, service_of
from render.manifests.injection import inject_env_and_mounts
from render.manifests.pods import Pod
from render.manifests.resource import Node, Resource, clone
from render.problems import failure
from render.shapes import LABEL, MAPPINGS, partial, require

_WEBHOOK = partial({"namespaceSelector": partial({"matchExpressions": MAPPINGS})})


def limit_to_namespaces(workload: Resource, request: Node, ctx: Context) -> None:
    """Set the operator's WATCH_NAMESPACE, and its webhooks' selectors to match."""
    namespaces = _listed(request)
    if not namespaces or not all(map(LABEL.accepts, namespaces)):
        raise failure(request, "must list namespaces, with commas between them")
    owner, [pod] = ctx.managed.take_ownership(workload), ctx.index.editable_pods(workload)
    fragment = ctx.templates.fragment("webhooks/watch", namespaces=namespaces)
    for container in _managers(pod):
        # An empty value is how installers say "all namespaces". Order means nothing.
        for entry in filter(_is_variable, container["env"]):
            is_free = not entry["value"].value or _listed(entry["value"]) == namespaces
            if is_free and not entry["valueFrom"]:
                entry.value.pop("valueFrom", None)
                entry.value["value"] = ",".join(namespaces)
        inject_env_and_mounts([container], fragment, ctx.index, ctx.problems)
    for webhook in _webhooks_served_by(pod, owner.namespace, ctx):
        require(_WEBHOOK, webhook)
        rules = webhook.ensure("namespaceSelector", {}).ensure("matchExpressions", []).value
        rules += [clone(rule) for rule in fragment.get("matchExpressions", ()) if rule not in rules]


def _listed(text: Node) -> list[str]:
    return sorted(set(text.text.replace(",", " ").split()))


def _is_variable(entry: Node) -> bool:
    return entry["name"].text == "WATCH_NAMESPACE"


def _managers(pod: Pod) -> list[Node]:
    """The containers that read the variable, or failing that the one that is the operator."""
    containers = pod.containers
    reading = [each for each in containers if any(map(_is_variable, each["env"]))]
    return reading or [c for c in containers if c["name"].text == "manager"] or containers[:1]


def _webhooks_served_by(pod: Pod, namespace: str, ctx: Context) -> Iterator[Node]:
    configurations = (each for each in ctx.inputs if each.kind in WEBHOOK_KINDS)
    for webhook in (webhook for each in configurations for webhook in each["webhooks"]):
        where, name = service_of(webhook["clientConfig"])
        if where != namespace:
            continue
        if not (service := ctx.index.find("", "Service", namespace, name)):
            message = (
                f"is not limited to namespaces: Service {namespace}/{name} is not in the input"
            )
            ctx.problems.warn(
                webhook, message, "Add it, if the operator is behind it.", code="not-in-input"
            )
        elif pods.selects(service["spec"]["selector"].mapping, pod.labels):
            yield webhook
