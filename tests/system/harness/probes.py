"""Runs a container's probes as the kubelet does: from outside the pod, to the pod's address."""

import http.client
import ssl

TIMEOUT = 10  # Not the probe's own: test machines are slow and busy.


def failure(probe, pod, container, fabric):
    """Why the probe fails, or None if it passes."""
    if "exec" in probe:
        result = pod.exec(container["name"], probe["exec"]["command"])
        return f"exit {result.returncode}: {result.stderr}" if result.returncode else None
    action = probe.get("httpGet") or probe.get("tcpSocket")
    if action is None:
        raise NotImplementedError(f"this probe is not played: {probe}")
    port = pod.port_number(action["port"], [container])
    if port is None:
        return f"the container has no port named {action['port']}"
    try:
        with fabric.connect(pod.ip, port, TIMEOUT) as connection:
            return _get(connection, action, pod.ip, port) if "httpGet" in probe else None
    except (OSError, http.client.HTTPException) as error:
        return f"port {port}: {error!r}"


def _get(connection, action, address, port):
    if action.get("scheme") == "HTTPS":
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE  # The kubelet verifies nothing either.
        connection = context.wrap_socket(connection)
    with connection:
        client = http.client.HTTPConnection(address, port)
        client.sock = connection
        headers = {header["name"]: header["value"] for header in action.get("httpHeaders", [])}
        client.request("GET", action.get("path", "/"), headers=headers)
        with client.getresponse() as response:
            return None if 200 <= response.status < 400 else f"HTTP {response.status}"
