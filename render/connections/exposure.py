"""Who can reach an endpoint."""

from collections.abc import Iterator

from render import annotations
from render.connections.model import Call, Endpoint, Exposure, Opening
from render.connections.policies import NAMESPACE_LABEL, OWN_NAMESPACE, Direction, Network
from render.manifests.resource import Node


def exposure_of(endpoint: Endpoint, public: list[Call], network: Network) -> Exposure:
    """Work out who can reach an endpoint. `public` holds the routes and Services to it."""
    published = tuple(call for call in public if not call.findings)
    if not endpoint.target_port:
        return Exposure(published=published)
    isolating = [network.isolating(pod, Direction.INGRESS) for pod in endpoint.pods]
    policies = tuple(dict.fromkeys(policy for each in isolating for policy in each))
    rules = {
        (rule.resource, rule.path): rule
        for pod in endpoint.pods
        for rule in network.rules_for(pod, endpoint.target_port)
    }.values()
    ours = [
        each for rule in rules if annotations.is_ours(rule.resource) for each in _openings(rule)
    ]
    admits_namespace = any(each.at.value == OWN_NAMESPACE for each in ours)
    # Whom our own rules admit is no news, unless `peers` makes it everyone somewhere, or a
    # replacement template opens a port that we mean to close.
    openings = tuple(
        opening
        for rule in rules
        for opening in _openings(rule)
        if (
            opening.is_wide and (rule["from"].value or endpoint.meant_for)
            if annotations.is_ours(rule.resource)
            else not (admits_namespace and opening.at.value == OWN_NAMESPACE)
        )
    )
    is_limited = all(isolating) and all(rule["from"].value for rule in rules)
    has_own_policy = endpoint.has_unseen_policy or any(map(annotations.is_ours, policies))
    is_meant_closed = has_own_policy and not any(
        each.is_wide and each.at.value != OWN_NAMESPACE for each in ours
    )
    limiting = policies if is_limited else ()
    return Exposure(limiting, openings, published, has_own_policy, is_meant_closed)


def _openings(rule: Node) -> Iterator[Opening]:
    if not rule["from"].value:
        yield Opening(rule, "anyone", is_wide=True)
    for peer in rule["from"]:
        if block := peer["ipBlock"]:
            yield Opening(peer, block["cidr"].text, is_wide=True)
            continue
        pods, namespaces = _in_words(peer["podSelector"]), _in_words(peer["namespaceSelector"])
        if not peer["namespaceSelector"]:
            where = "the namespace"
        elif namespaces.startswith(f"{NAMESPACE_LABEL}=") and "," not in namespaces:
            where = f"namespace {namespaces.partition('=')[2]}"
        else:
            where = f"namespaces with {namespaces}" if namespaces else "the cluster"
        callers = f"pods with {pods}" if pods else "every pod"
        yield Opening(peer, f"{callers} of {where}", not _chooses(peer["podSelector"]))


def _chooses(selector: Node) -> bool:
    """Say whether a pod needs some label in order to be selected."""
    operators = {each["operator"].text for each in selector["matchExpressions"]}
    return bool(selector["matchLabels"].mapping or operators & {"In", "Exists"})


def _in_words(selector: Node) -> str:
    words = [f"{key}={value}" for key, value in selector["matchLabels"].mapping.items()]
    for each in selector["matchExpressions"]:
        values = "|".join(str(value.value) for value in each["values"])
        words.append(f"{each['key'].text} {each['operator'].text} {values}".strip())
    return ", ".join(words)
