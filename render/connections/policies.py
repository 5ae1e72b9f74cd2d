"""What the network admits: every NetworkPolicy of the input, added up."""

import json
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from itertools import chain
from typing import NamedTuple, TypeVar

from render import annotations
from render.connections.labels import Answer, Labels, all_of, any_of
from render.manifests.index import Index
from render.manifests.pods import Pod
from render.manifests.resource import Json, Node, Resource

NAMESPACE_LABEL = "kubernetes.io/metadata.name"
OWN_NAMESPACE: Json = {"podSelector": {}}  # the peer that is every pod of a policy's namespace
_Item = TypeVar("_Item")


class Direction(Enum):
    """A direction of traffic, with the fields that hold a policy's rules and a rule's peers."""

    INGRESS = "ingress", "from"
    EGRESS = "egress", "to"


@dataclass(frozen=True, eq=False, slots=True)
class Peer:
    """One end of a connection: a pod, or a machine outside the cluster."""

    namespace: str | None  # None if it may be any
    labels: Labels
    spec: Node | None = None  # the pod's, if the input has it
    is_outside: bool = False
    added_ports: tuple[tuple[str, int], ...] = ()  # by its operator, unless it has such a name

    @property
    def uses_host_network(self) -> bool:
        return self.spec is not None and self.spec["hostNetwork"].value is True

    def port_named(self, name: str) -> object:
        """Return the number of the pod's port of this name, or None if it has none."""
        containers = [*self.spec["containers"], *self.spec["initContainers"]] if self.spec else []
        ports = (port for container in containers for port in container["ports"])
        numbers = (p["containerPort"].value for p in ports if p["name"].value == name)
        return next(numbers, dict(self.added_ports).get(name))


OUTSIDE = Peer(None, Labels({}), is_outside=True)
# The cluster's DNS, and its pods' port, on Kubernetes and on OpenShift.
_DNS = [
    (Peer(namespace, Labels({}, is_partial=True)), port, "UDP")
    for namespace, port in (("kube-system", 53), ("openshift-dns", 5353))
]


def peer_of(pod: Pod, index: Index) -> Peer:
    """Describe a pod of the input as policies see it."""
    resource = pod.template.resource
    stem = resource.name_or_prefix[:30]  # controllers cut long names
    labels = Labels(pod.labels, pod.never_labels is not None, pod.never_labels or (), stem)
    return Peer(index.namespace_of(resource), labels, pod.spec)


def unseen_pod(never: tuple[str, ...] = ()) -> Peer:
    """Describe a pod outside the input, such as a router, that lacks the labels in `never`."""
    return Peer(None, Labels({}, is_partial=True, never=never))


def labels_of_namespace(namespace: str | None, index: Index) -> Labels:
    """Return a namespace's labels. Only its name is known, unless the input has the Namespace."""
    found = index.find("", "Namespace", "", namespace or "")
    labels = (found.labels if found else {}) | {NAMESPACE_LABEL: namespace or None}
    return Labels(labels, is_partial=not found)


class Joined(Collection[_Item]):
    """Several lists as one, with nothing copied: many pods may share one long list."""

    def __init__(self, parts: Iterable[Sequence[_Item]] = ()) -> None:
        self._parts = tuple(parts)

    def __iter__(self) -> Iterator[_Item]:
        return chain.from_iterable(self._parts)

    def __len__(self) -> int:
        return sum(map(len, self._parts))

    def __contains__(self, item: object) -> bool:
        return any(item in part for part in self._parts)


class Admission(NamedTuple):
    """What one end's policies say of a connection."""

    is_admitted: Answer
    policies: Collection[Resource] = ()  # those that isolate this end
    has_ours: bool = False  # whether one of those is


class PolicyGroup:
    """The policies of a namespace that have one podSelector, and limit one direction.

    They add up, so they are judged as one. A namespace may have hundreds that select every pod.
    """

    def __init__(self, policies: list[Resource], direction: Direction, index: Index) -> None:
        self.policies, self.direction, self._index = policies, direction, index
        self.selector = policies[0]["spec"]["podSelector"]
        self.namespace = index.namespace_of(policies[0])
        self.has_ours = any(map(annotations.is_ours, policies))
        self._by_port: dict[object, PortRules] = {}

    @cached_property
    def _rules(self) -> list[Node]:
        return [rule for each in self.policies for rule in each["spec"][self.direction.value[0]]]

    @cached_property
    def _port_names(self) -> set[str]:
        return {each["port"].text for rule in self._rules for each in rule["ports"]} - {""}

    def rules_for(self, target: Peer, port: int, protocol: str = "TCP") -> "PortRules":
        """Return the rules that may cover a port of this pod."""
        names = frozenset(_names_of(port, target) & self._port_names) if self._port_names else ()
        if (key := (port, protocol, names, target.spec is None)) not in self._by_port:
            answers = ((rule, _covers(rule, target, port, protocol)) for rule in self._rules)
            covering = [(rule, answer) for rule, answer in answers if answer is not False]
            self._by_port[key] = PortRules(covering, self.direction, self.namespace, self._index)
        return self._by_port[key]


class _Entry(NamedTuple):
    """One peer of a rule, and whether that rule surely covers the port."""

    peer: Node
    covers: Answer


_Label = tuple[bool, str]  # whether it is a namespace's, and its key


class PortRules:
    """A group's rules for one port. Their peers are filed by label, so a pod meets few of them."""

    def __init__(
        self,
        rules: Sequence[tuple[Node, Answer]],
        direction: Direction,
        namespace: str,
        index: Index,
    ) -> None:
        self._namespace, self._index, side = namespace, index, direction.value[1]
        self.sure = [rule for rule, covers in rules if covers]
        self._admits_anyone = any_of(covers for rule, covers in rules if not rule[side].value)
        # Policies repeat each other's peers.
        entries = {
            (_meaning(peer), covers): _Entry(peer, covers)
            for rule, covers in rules
            for peer in rule[side]
        }.values()
        self._has_peers = bool(entries)
        options = [list(_needed_labels(each.peer)) for each in entries]
        counts = Counter(label for each in options for label in each)
        self._unfiled: list[_Entry] = []
        self._filed: dict[_Label, dict[str, list[_Entry]]] = defaultdict(lambda: defaultdict(list))
        for entry, labels in zip(entries, options, strict=True):
            if not labels:
                self._unfiled.append(entry)
                continue
            label, values = min(labels, key=counts.__getitem__)
            for value in values:
                self._filed[label][value].append(entry)
        self._answers: dict[Peer, Answer] = {}

    def admits(self, other: Peer) -> Answer:
        """Say whether one of the rules lists the other end of a connection."""
        if other not in self._answers:
            self._answers[other] = any_of([self._admits_anyone, self._lists(other)])
        return self._answers[other]

    def _lists(self, other: Peer) -> Answer:
        if other.uses_host_network:
            return None if self._has_peers else False

        def answers(entries: Iterable[_Entry]) -> Iterator[Answer]:
            for peer, covers in entries:
                yield all_of([covers, _is(peer, other, self._namespace, self._index)])

        likely, possible = [self._unfiled], []
        sides = other.labels, labels_of_namespace(other.namespace, self._index)
        for is_namespace, labels in zip((False, True), sides, strict=True):
            for key, value in labels.known.items():
                by_value = self._filed.get((is_namespace, key), {})
                if value is None:
                    possible.append(by_value)
                else:
                    likely.append(by_value.get(str(value), []))
        if (found := any_of(answers(chain(*likely)))) is not False:
            return found
        # A peer that needs a label which only the cluster knows can give no more than a "perhaps".
        unknown = (
            by_value
            for (is_namespace, key), by_value in self._filed.items()
            if sides[is_namespace].may_also_have(key)
        )
        may_have_more = any(each.is_partial for each in sides) and not other.is_outside
        filed = chain(possible, unknown if may_have_more else ())
        entries = (entry for by_value in filed for each in by_value.values() for entry in each)
        return None if any(each is not False for each in answers(entries)) else False


class Network:
    """The NetworkPolicies of an index that no longer changes."""

    def __init__(self, index: Index) -> None:
        self._index = index
        self.policies = index.of_kind("networking.k8s.io", "NetworkPolicy")
        alike: dict[tuple[Direction, str, str], list[Resource]] = defaultdict(list)
        for policy in self.policies:
            selector = json.dumps(policy["spec"]["podSelector"].mapping, sort_keys=True)
            for direction in (each for each in Direction if _limits(policy, each)):
                alike[direction, index.namespace_of(policy), selector].append(policy)
        groups = [PolicyGroup(policies, key[0], index) for key, policies in alike.items()]
        self._limited = {each.direction for each in groups}
        # Each is filed under its rarest label, so that a pod meets few that don't select it.
        options = [list(_required(each.selector)) for each in groups]
        counts = Counter(label for each in options for label in each)
        self._filed: dict[tuple[str | None, ...], list[PolicyGroup]] = defaultdict(list)
        for group, labels in zip(groups, options, strict=True):
            key, values = min(labels, key=counts.__getitem__, default=("", ("",)))
            for value in values:
                self._filed[group.namespace, key, value].append(group)
        self._selecting: dict[Peer, list[tuple[PolicyGroup, Answer]]] = {}

    def ingress(self, source: Peer, target: Peer, port: int, protocol: str = "TCP") -> Admission:
        """Say whether the target's policies let the connection in."""
        return self._admission(Direction.INGRESS, source, target, port, protocol)

    def egress(self, source: Peer, target: Peer, port: int, protocol: str = "TCP") -> Admission:
        """Say whether the source's policies let the connection out."""
        return self._admission(Direction.EGRESS, source, target, port, protocol)

    def may_resolve(self, source: Peer) -> Answer:
        """Say whether the source's policies let its DNS lookups out."""
        return any_of(self.egress(source, *each).is_admitted for each in _DNS)

    def isolating(self, pod: Peer, direction: Direction) -> list[PolicyGroup]:
        """Return the policies that surely select a pod, and limit this direction."""
        return [group for group, answer in self._applying(pod, direction) if answer]

    def is_among(self, pod: Peer, peers: Node, namespace: str) -> Answer:
        """Say whether a policy of this namespace would admit a pod by these peers."""
        return any_of(_is(peer, pod, namespace, self._index) for peer in peers)

    def _applying(self, pod: Peer, direction: Direction) -> list[tuple[PolicyGroup, Answer]]:
        if pod not in self._selecting:
            labels = [("", ""), *((key, str(value)) for key, value in pod.labels.known.items())]
            near = (g for label in labels for g in self._filed.get((pod.namespace, *label), ()))
            answers = ((each, pod.labels.match(each.selector)) for each in near)
            found: list[tuple[PolicyGroup, Answer]] = [e for e in answers if e[1] is not False]
            self._selecting[pod] = [] if pod.uses_host_network else found
        return [each for each in self._selecting[pod] if each[0].direction is direction]

    def _admission(
        self, direction: Direction, source: Peer, target: Peer, port: int, protocol: str
    ) -> Admission:
        pod, other = (target, source) if direction is Direction.INGRESS else (source, target)
        if direction not in self._limited or not (applying := self._applying(pod, direction)):
            return Admission(True)
        is_admitted = any_of(
            all_of([selects, group.rules_for(target, port, protocol).admits(other)])
            for group, selects in applying
        )
        isolating = [group for group, selects in applying if selects]
        return Admission(
            is_admitted if isolating else is_admitted or None,
            Joined(each.policies for each in isolating),
            any(each.has_ours for each in isolating),
        )


def _is(peer: Node, other: Peer, own: str, index: Index) -> Answer:
    """Say whether a peer of a policy in the namespace `own` stands for the other end."""
    # No manifest holds a pod's address, and network plugins differ on the node's network.
    if peer["ipBlock"] or other.uses_host_network:
        return None
    if other.is_outside:
        return False
    # A router's namespace is unknown, and is rarely the one that our own policy lets in.
    is_own_namespace = peer.value == OWN_NAMESPACE and annotations.is_ours(peer.resource)
    if is_own_namespace and other.namespace is None:
        return False
    if namespaces := peer["namespaceSelector"]:
        is_there = labels_of_namespace(other.namespace, index).match(namespaces)
    else:
        is_there = own == other.namespace or (False if own and other.namespace else None)
    return all_of([is_there, other.labels.match(peer["podSelector"])])


def _meaning(peer: Node) -> tuple[str, bool]:
    """Return all that `_is` reads of a peer. No manifest tells one ipBlock from the next."""
    return "" if peer["ipBlock"] else json.dumps(peer.value), annotations.is_ours(peer.resource)


def _required(selector: Node) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Yield each label that a selector requires, with the values that it takes."""
    for key, value in selector["matchLabels"].mapping.items():
        yield key, (str(value),)
    for each in selector["matchExpressions"]:
        if each["operator"].text == "In":
            yield each["key"].text, tuple(dict.fromkeys(str(v.value) for v in each["values"]))


def _needed_labels(peer: Node) -> Iterator[tuple[_Label, tuple[str, ...]]]:
    for is_namespace, field in ((False, "podSelector"), (True, "namespaceSelector")):
        for key, values in () if peer["ipBlock"] else _required(peer[field]):
            yield (is_namespace, key), values


def _names_of(port: int, pod: Peer) -> set[str]:
    containers = [*pod.spec["containers"], *pod.spec["initContainers"]] if pod.spec else []
    declared = (each.name for container in containers for each in container["ports"])
    return {name for name in (*declared, *dict(pod.added_ports)) if pod.port_named(name) == port}


def _limits(policy: Resource, direction: Direction) -> bool:
    spec = policy["spec"]
    if types := [each.text.upper() for each in spec["policyTypes"]]:
        return direction.name in types
    return direction is Direction.INGRESS or bool(spec["egress"].value)


def _covers(rule: Node, target: Peer, port: int, protocol: str) -> Answer:
    def is_listed(entry: Node) -> Answer:
        first, last = entry["port"].value, entry["endPort"].value
        if (entry["protocol"].text or "TCP") != protocol:
            return False
        if type(first) is int:
            return first <= port <= (last if type(last) is int else first)
        return first is None or (target.port_named(first) == port if target.spec else None)

    return not rule["ports"].value or any_of(map(is_listed, rule["ports"]))
