"""The variables, such as `WEB_SERVICE_HOST`, that the kubelet sets for each Service."""

import re

from render.connections.catalog import Container
from render.connections.servers import Servers

SUFFIX = ".svc.cluster-ip"  # ends the name that stands for a Service's IP address
_HOST_VARIABLE = re.compile(r"\$[({]?([A-Z][A-Z0-9_]{0,62})_SERVICE_HOST\b")


def variables_of(container: Container, servers: Servers) -> dict[str, str]:
    """Return the variables of each Service whose host the container's own fields refer to."""
    if container.pod_spec["enableServiceLinks"].value is False:
        return {}
    namespace, found = container.index.namespace_of(container.node.resource), {}
    for prefix in _HOST_VARIABLE.findall(str(container.node.value)):
        service = servers.services.get((namespace, prefix.lower().replace("_", "-")))
        if not service or service.is_headless or not service.ports:
            continue
        found[f"{prefix}_SERVICE_HOST"] = f"{service.name}.{namespace}{SUFFIX}"
        found[f"{prefix}_SERVICE_PORT"] = str(service.ports[0].number)
        for port in service.ports:
            found[f"{prefix}_SERVICE_PORT_{port.name.upper().replace('-', '_')}"] = str(port.number)
    return {name: value for name, value in found.items() if name not in container.variables}
