"""Plays a network plugin: NetworkPolicies become nftables rules in each pod's own namespace.

A blocked connection fails at once with "No route to host", where a real plugin lets it time out.
The node, which sends the probes, is always admitted. Names come from a hosts file, so a policy
that blocks DNS blocks nothing here.
"""

from tests.connections import naive

_TABLE = """
table inet played
delete table inet played
table inet played {{
  chain services {{
    type nat hook output priority -100;
    {services}
  }}
  chain Ingress {{
    type filter hook input priority 0;
    iif lo accept
    {Ingress}
  }}
  chain Egress {{
    type filter hook output priority 0;
    oif lo accept
    {Egress}
  }}
}}
"""
REJECT = "reject with icmpx host-unreachable"
_ALWAYS = ("ct state established,related accept", "meta l4proto != { tcp, udp } accept")
_SIDES = {"Ingress": ("from", "saddr"), "Egress": ("to", "daddr")}


def ruleset(pod, pods, services, objects, node_addresses):
    """For `nft -f`. `objects` holds the NetworkPolicies, and the Namespaces that have labels."""
    # What is still addressed to a Service leads nowhere, and is refused as such.
    dead_ends = [address for service in services for address in service.addresses]
    chains = {
        "services": _to_backends(services, pods),
        "Ingress": chain("Ingress", pod, pods, objects, node_addresses),
        "Egress": chain("Egress", pod, pods, objects, dead_ends),
    }
    return _TABLE.format_map({name: "\n    ".join(rules) for name, rules in chains.items()})


def _to_backends(services, pods):
    """As kube-proxy does, so that policies see the caller's address and the pod's port."""
    for service in services:
        for (address, port), (backend, target) in service.routes(pods, must_listen=False):
            to = f"[{backend}]" if ":" in backend else backend
            yield f"{_is('daddr', address)} tcp dport {port} dnat {_ip(address)} to {to}:{target}"


def chain(direction, pod, pods, objects, exempt, refusal=REJECT):
    """Yield the rules for one pod and one direction, or none if no policy isolates the pod."""
    rules = naive.rules_of(objects, _described(pod), direction)
    if rules is None:
        return
    side, field = _SIDES[direction]
    yield from _ALWAYS
    yield from (f"{_is(field, address)} accept" for address in exempt)
    for rule in rules:
        for match, other in _peers(rule.get(side), field, pod, pods, objects):
            target = _described(pod if direction == "Ingress" else other)
            for protocol in ("TCP", "UDP"):
                for low, high in naive.port_ranges(rule, target, protocol):
                    ports = low if low == high else f"{low}-{high}"
                    yield f"{match} {protocol.lower()} dport {ports} accept"
    yield refusal


def _peers(peers, field, pod, pods, objects):
    """A match for each address that a rule lists, with the pod that has it, if any."""
    if not peers:
        yield "", None
    for block in (peer["ipBlock"] for peer in peers or [] if "ipBlock" in peer):
        holes = (_is(field, f"!= {each}") for each in block.get("except", []))
        yield " ".join([_is(field, block["cidr"]), *holes]), None
    selectors = [peer for peer in peers or [] if "ipBlock" not in peer]
    for other in pods if selectors or not peers else ():
        if naive.is_peer(objects, selectors, pod.namespace, _described(other)):
            yield from ((_is(field, address), other) for address in other.ips)


def _described(pod):
    if pod is None:
        return {"spec": {"containers": []}}
    return {"metadata": {"namespace": pod.namespace, "labels": pod.labels}, "spec": pod.spec}


def _is(field, address):
    return f"{_ip(address)} {field} {address}"


def _ip(address):
    return "ip6" if ":" in address else "ip"
