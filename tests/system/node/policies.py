"""Stands in for a network plugin: NetworkPolicies become nftables rules on the node's bridge.

The node itself is exempt, so probes, DNS and the API server work whatever a policy says.
"""

from dataclasses import dataclass

from tests.system.harness import firewall

from .programs import ADDRESS

# The hook comes after kube-proxy's, so the rules see the pod's address and port, not the Service's.
_TABLE = """
table inet policies
delete table inet policies
table inet policies {{
{chains}
}}
"""
_SIDES = {"Egress": "saddr", "Ingress": "daddr"}


@dataclass
class _Endpoint:
    namespace: str
    labels: dict
    spec: dict
    ips: list


class NetworkPlugin:
    WATCHES = {("networking.k8s.io/v1", "NetworkPolicy"), ("v1", "Namespace"), ("v1", "Pod")}

    def __init__(self, machine, api):
        self._machine, self._api = machine, api
        self._loaded = None
        self.refusal = "reject"

    def reconcile(self):
        ruleset = _TABLE.format(chains="\n".join(self._chains()) if self.refusal else "")
        if ruleset != self._loaded:
            self._machine.run("nft", "-f", "-", stdin=ruleset)
            self._loaded = ruleset

    def _chains(self):
        pods = [_endpoint(each) for each in self._api.list("v1", "Pod") if _has_address(each)]
        objects = self._api.list("networking.k8s.io/v1", "NetworkPolicy")
        objects += self._api.list("v1", "Namespace")
        refusal = {"reject": firewall.REJECT, "drop": "drop"}[self.refusal]
        known = ", ".join([ADDRESS, *(pod.ips[0] for pod in pods)])
        for direction, field in _SIDES.items():
            jumps = []
            for number, pod in enumerate(pods):
                rules = firewall.chain(direction, pod, pods, objects, [ADDRESS], refusal)
                yield _chain(f"{direction}{number}", *rules)
                jumps.append(f"ip {field} {pod.ips[0]} jump {direction}{number}")
            yield _chain(
                direction,
                "type filter hook forward priority 0;",
                # A pod that is too new to be listed loses its packets. TCP sends them again.
                f"ip saddr != {{ {known} }} drop",
                f"ip daddr != {{ {known} }} drop",
                *jumps,
            )


def _chain(name, *rules):
    return "\n".join([f"chain {name} {{", *rules, "}"])


def _has_address(pod):
    status = pod["status"]
    return status.get("podIP", ADDRESS) != ADDRESS and status["phase"] in ("Pending", "Running")


def _endpoint(pod):
    metadata = pod["metadata"]
    labels = metadata.get("labels", {})
    return _Endpoint(metadata["namespace"], labels, pod["spec"], [pod["status"]["podIP"]])
