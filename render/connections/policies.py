"""What the network admits: every NetworkPolicy of the input, added up."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

from render import annotations
from render.connections.labels import Answer, Labels, all_of, any_of
from render.manifests.index import Index
from render.manifests.pods import Pod
from render.manifests.resource import Json, Node, Path, Resource

NAMESPACE_LABEL = "kubernetes.io/metadata.name"
OWN_NAMESPACE: Json = {"podSelector": {}}  # the peer that is every pod of a policy's namespace
_Filed = dict[tuple[str, str | None], list[Node]]  # a rule's peers, by a label that they select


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

    @property
    def uses_host_network(self) -> bool:
        return self.spec is not None and self.spec["hostNetwork"].value is True

    def port_named(self, name: str) -> object:
        """Return the number of the pod's port of this name, or None if it has none."""
        containers = [*self.spec["containers"], *self.spec["initContainers"]] if self.spec else []
        ports = (port for container in containers for port in container["ports"])
        return next((p["containerPort"].value for p in ports if p["name"].value == name), None)


OUTSIDE = Peer(None, Labels({}), is_outside=True)


def peer_of(pod: Pod, index: Index) -> Peer:
    """Describe a pod of the input as policies see it."""
    resource = pod.template.resource
    labels = Labels(pod.labels, stem=resource.name_or_prefix[:30])  # controllers cut long names
    return Peer(index.namespace_of(resource), labels, pod.spec)


def unseen_pod(never: tuple[str, ...] = ()) -> Peer:
    """Describe a pod outside the input, such as a router, that lacks the labels in `never`."""
    return Peer(None, Labels({}, is_partial=True, never=never))


class Admission(NamedTuple):
    """What one end's policies say of a connection."""

    is_admitted: Answer
    policies: tuple[Resource, ...] = ()  # those that isolate this end


class Network:
    """The NetworkPolicies of an index that no longer changes."""

    def __init__(self, index: Index) -> None:
        self._index = index
        self.policies = policies = index.of_kind("networking.k8s.io", "NetworkPolicy")
        # Each is filed under its rarest label, so that a pod meets few that don't select it.
        filings = {policy: list(self._filings(policy)) for policy in policies}
        counts = Counter(filing for each in filings.values() for filing in each)
        self._filed: dict[tuple[str | None, ...], list[Resource]] = defaultdict(list)
        for policy, options in filings.items():
            anywhere = (index.namespace_of(policy),)
            self._filed[min(options, key=counts.__getitem__, default=anywhere)].append(policy)
        self._limited = {each for each in Direction if any(_limits(p, each) for p in policies)}
        self._selecting: dict[Peer, list[tuple[Resource, Answer]]] = {}
        self._peers: dict[tuple[Resource, Path], _Filed] = {}

    def ingress(self, source: Peer, target: Peer, port: int, protocol: str = "TCP") -> Admission:
        """Say whether the target's policies let the connection in."""
        return self._admission(Direction.INGRESS, source, target, port, protocol)

    def egress(self, source: Peer, target: Peer, port: int, protocol: str = "TCP") -> Admission:
        """Say whether the source's policies let the connection out."""
        return self._admission(Direction.EGRESS, source, target, port, protocol)

    def isolating(self, pod: Peer, direction: Direction) -> list[Resource]:
        """Return the policies that surely select a pod, and limit this direction."""
        return [policy for policy, answer in self._applying(pod, direction) if answer]

    def rules_for(self, target: Peer, port: int) -> Iterator[Node]:
        """Yield the ingress rules that surely admit someone to a TCP port of this pod."""
        for policy in self.isolating(target, Direction.INGRESS):
            rules = policy["spec"]["ingress"]
            yield from (rule for rule in rules if _covers(rule, target, port, "TCP"))

    def is_among(self, pod: Peer, peers: Node, namespace: str) -> Answer:
        """Say whether a policy of this namespace would admit a pod by these peers."""
        return any_of(self._is(peer, pod, namespace) for peer in peers)

    def _filings(self, policy: Resource) -> Iterator[tuple[str, ...]]:
        for key, value in policy["spec"]["podSelector"]["matchLabels"].mapping.items():
            yield self._index.namespace_of(policy), key, str(value)

    def _applying(self, pod: Peer, direction: Direction) -> list[tuple[Resource, Answer]]:
        if pod not in self._selecting:
            labels = [(), *((key, str(value)) for key, value in pod.labels.known.items())]
            near = (p for label in labels for p in self._filed.get((pod.namespace, *label), ()))
            answers = ((each, pod.labels.match(each["spec"]["podSelector"])) for each in near)
            found: list[tuple[Resource, Answer]] = [
                (policy, answer) for policy, answer in answers if answer is not False
            ]
            self._selecting[pod] = [] if pod.uses_host_network else found
        return [each for each in self._selecting[pod] if _limits(each[0], direction)]

    def _admission(
        self, direction: Direction, source: Peer, target: Peer, port: int, protocol: str
    ) -> Admission:
        pod, other = (target, source) if direction is Direction.INGRESS else (source, target)
        if direction not in self._limited or not (applying := self._applying(pod, direction)):
            return Admission(True)
        rules, peers = direction.value
        is_admitted = any_of(
            all_of([selects, covers, self._lists(rule[peers], other)])
            for policy, selects in applying
            for rule in policy["spec"][rules]
            if (covers := _covers(rule, target, port, protocol)) is not False
        )
        isolating = tuple(policy for policy, selects in applying if selects)
        return Admission(is_admitted if isolating else is_admitted or None, isolating)

    def _lists(self, peers: Node, other: Peer) -> Answer:
        return not peers.value or any_of(self._is(each, other) for each in self._near(peers, other))

    def _near(self, peers: Node, other: Peer) -> Iterable[Node]:
        """Return the peers that may be `other`. A cluster's policy has one for each of its jobs."""
        if other.labels.is_partial or other.uses_host_network:
            return peers
        if (filed := self._peers.get((peers.resource, peers.path))) is None:
            filed = self._peers[peers.resource, peers.path] = _by_rarest_label(peers)
        known = [("", ""), *other.labels.known.items()]
        return (p for k, v in known for p in filed.get((k, None if v is None else str(v)), ()))

    def _is(self, peer: Node, other: Peer, namespace: str = "") -> Answer:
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
            is_there = self._labels_of(other.namespace).match(namespaces)
        else:
            own = namespace or self._index.namespace_of(peer.resource)
            is_there = own == other.namespace or (False if own and other.namespace else None)
        return all_of([is_there, other.labels.match(peer["podSelector"])])

    def _labels_of(self, namespace: str | None) -> Labels:
        found = self._index.find("", "Namespace", "", namespace or "")
        labels = (found.labels if found else {}) | {NAMESPACE_LABEL: namespace or None}
        return Labels(labels, is_partial=not found)


def _by_rarest_label(peers: Node) -> _Filed:
    """File each peer by its rarest label, and by its key alone for values not yet known."""

    def labels(peer: Node) -> list[tuple[str, str]]:
        given = {} if peer["ipBlock"] else peer["podSelector"]["matchLabels"].mapping
        return [(key, str(value)) for key, value in given.items()]

    counts = Counter(label for peer in peers for label in labels(peer))
    filed: _Filed = defaultdict(list)
    for peer in peers:
        key, value = min(labels(peer), key=counts.__getitem__, default=("", ""))
        filed[key, value].append(peer)
        filed[key, None].append(peer)
    return filed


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
