"""Who can reach an endpoint."""

from collections.abc import Iterator
from typing import NamedTuple
from weakref import WeakKeyDictionary

from render import annotations
from render.connections.model import Call, Endpoint, Exposure, Opening
from render.connections.policies import (
    NAMESPACE_LABEL,
    OWN_NAMESPACE,
    Direction,
    Joined,
    Network,
    PortRules,
)
from render.manifests.resource import Node


class _Summary(NamedTuple):
    """Whom some rules admit to a port. Every pod that shares the rules shares this too."""

    openings: tuple[Opening, ...]
    ours_to_anyone: tuple[Opening, ...]
    wide_by_others: tuple[Opening, ...]
    is_limited: bool  # whether every rule names its peers
    is_wide_by_ours: bool
    admits_any_address: bool
    ours_admit_namespace: bool


_SUMMARIES: WeakKeyDictionary[PortRules, dict[bool, _Summary]] = WeakKeyDictionary()


def exposure_of(endpoint: Endpoint, public: list[Call], network: Network) -> Exposure:
    """Work out who can reach an endpoint. `public` holds the routes and Services to it."""
    published = tuple(call for call in public if not call.is_stopped)
    if not endpoint.target_port:
        return Exposure(published=published)
    isolating = [network.isolating(pod, Direction.INGRESS) for pod in endpoint.pods]
    groups = dict.fromkeys(group for each in isolating for group in each)
    rules = dict.fromkeys(
        group.rules_for(pod, endpoint.target_port)
        for pod, its_groups in zip(endpoint.pods, isolating, strict=True)
        for group in its_groups
    )
    found = [_summary(each, is_namespace_in=False) for each in rules]
    if any(each.ours_admit_namespace for each in found):
        found = [_summary(each, is_namespace_in=True) for each in rules]
    is_limited = all(isolating) and all(each.is_limited for each in found)
    has_own_policy = endpoint.has_unseen_policy or any(each.has_ours for each in groups)
    # Only a replacement template has our own rule open a port that we mean to close.
    unmeant = [each.ours_to_anyone for each in found if endpoint.meant_for]
    return Exposure(
        Joined(each.policies for each in groups if is_limited),
        Joined([*(each.openings for each in found), *unmeant]),
        published,
        has_own_policy,
        is_meant_closed=has_own_policy and not any(each.is_wide_by_ours for each in found),
        wide_by_others=tuple(each.wide_by_others for each in found),
        admits_any_address=any(each.admits_any_address for each in found),
    )


def _summary(rules: PortRules, *, is_namespace_in: bool) -> _Summary:
    """Sum up some rules. If ours let the namespace in, another that does so opens nothing."""
    known = _SUMMARIES.setdefault(rules, {})
    if is_namespace_in not in known:
        ours: list[Opening] = []
        theirs: list[Opening] = []
        for rule in rules.sure:
            (ours if annotations.is_ours(rule.resource) else theirs).extend(_openings(rule))
        theirs = [e for e in theirs if not (is_namespace_in and e.at.value == OWN_NAMESPACE)]
        # Whom our own rules admit is no news, unless `peers` makes it everyone somewhere.
        wide = [each for each in ours if each.is_wide]
        known[is_namespace_in] = _Summary(
            openings=(*(each for each in wide if not _is_rule(each)), *theirs),
            ours_to_anyone=tuple(filter(_is_rule, wide)),
            wide_by_others=tuple(each for each in theirs if each.is_wide),
            is_limited=all(rule["from"].value for rule in rules.sure),
            is_wide_by_ours=any(each.at.value != OWN_NAMESPACE for each in wide),
            admits_any_address=any(
                each.at["ipBlock"]["cidr"].text.endswith("/0") for each in (*ours, *theirs)
            ),
            ours_admit_namespace=any(each.at.value == OWN_NAMESPACE for each in ours),
        )
    return known[is_namespace_in]


def _is_rule(opening: Opening) -> bool:
    """Say whether an opening is a whole rule that names no peers, and so admits anyone."""
    return opening.at.path[-2] == "ingress"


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
