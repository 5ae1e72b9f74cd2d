"""Stands in for a network plugin: NetworkPolicies become nftables rules on the node's bridge.

The node itself is exempt, so probes, DNS and the API server work whatever a policy says.
"""

from tests.connections import naive

# The hook comes after kube-proxy's, so the rules see the pod's address and port, not the Service's.
# kube-proxy has by then refused any call to a port that a Service lacks.
_TABLE = """
table inet policies
delete table inet policies
table inet policies {{
{chains}
}}
"""
# For each direction: the field with the pod's address, the field with its peer's, and a rule's key.
_SIDES = {"Egress": ("saddr", "daddr", "to"), "Ingress": ("daddr", "saddr", "from")}
_REFUSALS = {"reject": "reject with icmpx host-unreachable", "drop": "drop"}
_OTHER_PROTOCOLS = "meta l4proto != { tcp, udp } accept"


class NetworkPlugin:
    WATCHES = {("networking.k8s.io/v1", "NetworkPolicy"), ("v1", "Namespace"), ("v1", "Pod")}

    def __init__(self, machine, api, node_addresses):
        self._machine, self._api, self._node = machine, api, node_addresses
        self._loaded = None
        self.refusal = "reject"

    def reconcile(self):
        ruleset = _TABLE.format(chains="\n".join(self._chains()) if self.refusal else "")
        if ruleset != self._loaded:
            self._machine.run("nft", "-f", "-", stdin=ruleset)
            self._loaded = ruleset

    def _chains(self):
        pods = [each for each in self._api.list("v1", "Pod") if _has_own_address(each)]
        for pod in pods:
            pod["metadata"].setdefault("labels", {})
        objects = self._api.list("networking.k8s.io/v1", "NetworkPolicy")
        objects += self._api.list("v1", "Namespace")
        known = sorted({*self._node, *(address for pod in pods for address in _addresses(pod))})
        # A pod that is too new to be listed loses its packets. TCP sends them again.
        unknown = [
            f"{version} {field} != {{ {', '.join(a for a in known if _ip(a) == version)} }} drop"
            for version in map(_ip, self._node)
            for field in ("saddr", "daddr")
        ]
        for direction, (field, *_) in _SIDES.items():
            jumps = []
            for number, pod in enumerate(pods):
                name = f"{direction}{number}"
                yield _chain(name, *self._rules(direction, pod, pods, objects))
                jumps += [f"{_is(field, address)} jump {name}" for address in _addresses(pod)]
            hook = "type filter hook forward priority 10;"
            yield _chain(direction, hook, _OTHER_PROTOCOLS, *unknown, *jumps)

    def _rules(self, direction, pod, pods, objects):
        """Yield the rules for one pod and one direction, or none if no policy isolates the pod."""
        rules = naive.rules_of(objects, pod, direction)
        if rules is None:
            return
        _, field, side = _SIDES[direction]
        yield "ct state established,related accept"
        yield from (f"{_is(field, address)} accept" for address in self._node)
        for rule in rules:
            for match, other in _peers(rule.get(side), field, pod, pods, objects):
                target = pod if direction == "Ingress" else other or {"spec": {"containers": []}}
                for protocol in ("TCP", "UDP"):
                    for low, high in naive.port_ranges(rule, target, protocol):
                        ports = low if low == high else f"{low}-{high}"
                        yield f"{match} {protocol.lower()} dport {ports} accept"
        yield _REFUSALS[self.refusal]


def _peers(peers, field, pod, pods, objects):
    """Yield a match for each address that a rule lists, with the pod that has it, if any."""
    if not peers:
        yield "", None
    for block in (peer["ipBlock"] for peer in peers or [] if "ipBlock" in peer):
        holes = (_is(field, f"!= {each}") for each in block.get("except", []))
        yield " ".join([_is(field, block["cidr"]), *holes]), None
    selectors = [peer for peer in peers or [] if "ipBlock" not in peer]
    for other in pods if selectors or not peers else ():
        if naive.is_peer(objects, selectors, pod["metadata"]["namespace"], other):
            yield from ((_is(field, address), other) for address in _addresses(other))


def _chain(name, *rules):
    return "\n".join([f"chain {name} {{", *rules, "}"])


def _has_own_address(pod):
    is_running = pod["status"]["phase"] in ("Pending", "Running")
    return is_running and _addresses(pod) and not pod["spec"].get("hostNetwork")


def _addresses(pod):
    return [each["ip"] for each in pod["status"].get("podIPs", [])]


def _is(field, address):
    return f"{_ip(address)} {field} {address}"


def _ip(address):
    return "ip6" if ":" in address else "ip"
