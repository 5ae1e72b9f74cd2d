"""The hosts that a group's `ray start` names, and what a certificate can hold for each."""

import re
from collections.abc import Iterator

from render.manifests.resource import Node
from render.manifests.shapes import DOMAIN
from render.workloads.ray.spec.start import Start

# What create-cert names unasked: the pod's own addresses, and the head's Service by KubeRay's word.
_OWN_ADDRESS = re.compile(
    r"|localhost|127\.0\.0\.1|0\.0\.0\.0|::1?|\$\{status\.podIP\}|\$[({]?\w*POD_?IP[)}]?"
    r"|(\$\(|`)hostname +(-[iI]|--ip-address)\b[^()`]*[)`]"
)
_HOST_IP = "${status.hostIP}"
_HEAD_ADDRESS = re.compile(r"auto|\$[({]?(FQ_RAY_IP|RAY_IP|RAY_ADDRESS)[)}]?")
# Below a Service, or a namespace's `pod` zone, cluster DNS has one label for each pod.
_POD_RECORD = re.compile(r".+?\.((?:[-\w]+\.[-\w]+\.svc|[-\w]+\.pod)(?:\.[-.\w]+)?)")
_NAMESPACE = re.compile(r"\$\{metadata\.namespace\}|\$[({]?RAY_CLUSTER_NAMESPACE\b[)}]?")


def written_hosts(group: Node, start: Start, namespace: str) -> Iterator[tuple[str, str, Node]]:
    """Yield the parameter, host and field of each address that create-cert must be told."""
    on_host = group.at("template", "spec", "hostNetwork").value is True
    for parameter, value, field in start.parameters:
        host = _NAMESPACE.sub(namespace, value)
        if parameter == "address" and group.key != "headGroupSpec":
            host = re.sub(r":[^:]+\Z", "", host).strip("\"'")
            is_named = bool(_HEAD_ADDRESS.fullmatch(host))
        elif parameter == "node-ip-address":
            is_named = bool(_OWN_ADDRESS.fullmatch(host)) or (on_host and host == _HOST_IP)
        else:
            continue
        if not is_named:
            yield parameter, host, field


def dns_name(host: str, parameter: str) -> str:
    """Return the name to certify for a host, or nothing for an IP address or a variable."""
    name = host.lower().removesuffix(".")
    if DOMAIN.accepts(name):
        return "" if re.fullmatch("[0-9.]+", name) else name
    record = _POD_RECORD.fullmatch(name) if parameter == "node-ip-address" else None
    return f"*.{record[1]}" if record and DOMAIN.accepts(record[1]) else ""
