"""A real Gateway: traefik in a pod of the node, which must know Gateway API's CRDs."""

from tests.system.harness.certs import self_signed
from tests.system.harness.manifests import administrator, pod
from tests.system.harness.tools import need

API = "gateway.networking.k8s.io/v1"
PASSTHROUGH_PORT, HTTPS_PORT = 443, 8443
FLAGS = [
    "--global.checknewversion=false",
    "--global.sendanonymoususage=false",
    "--providers.kubernetesgateway=true",
    "--providers.providersthrottleduration=100ms",
    f"--entrypoints.passthrough.address=:{PASSTHROUGH_PORT}",
    f"--entrypoints.https.address=:{HTTPS_PORT}",
    "--log.level=INFO",
]


class Gateway:
    """`infra/edge`. Its HTTPS listener has `certificate`, for *.example.com."""

    def __init__(self, node):
        self._node = node
        self.certificate, key = self_signed("*.example.com")
        node.apply([*administrator("traefik", "infra"), *_gateway(self.certificate, key)], "infra")
        spec = {"serviceAccountName": "traefik", "securityContext": {"runAsUser": 0}}
        command = [need("traefik"), *FLAGS]
        self._pod = node.start(pod("traefik", command, namespace="infra", spec=spec))

    def wait_for_routes(self, objects):
        """Wait until the Gateway has taken each route among these, and give DNS their hosts."""
        for route in (each for each in objects if each["kind"].endswith("Route")):
            self._node.add_host(route["spec"]["hostnames"][0], self._pod.ip)
            self._wait_until_accepted(route)

    def _wait_until_accepted(self, route):
        def is_accepted():
            parents = self._node.api.get(route).get("status", {}).get("parents", [])
            conditions = [each for parent in parents for each in parent["conditions"]]
            met = {each["type"] for each in conditions if each["status"] == "True"}
            return met >= {"Accepted", "ResolvedRefs"}

        self._node.until(is_accepted, f"{route['metadata']['name']} is not accepted")


def _gateway(certificate, key):
    metadata, anywhere = {"name": "edge", "namespace": "infra"}, {"namespaces": {"from": "All"}}
    listeners = [
        {
            "name": "tls",
            "protocol": "TLS",
            "port": PASSTHROUGH_PORT,
            "tls": {"mode": "Passthrough"},
        },
        {
            "name": "https",
            "protocol": "HTTPS",
            "port": HTTPS_PORT,
            "tls": {"certificateRefs": [{"name": "edge"}]},
        },
    ]
    spec = {
        "gatewayClassName": "traefik",
        "listeners": [each | {"allowedRoutes": anywhere} for each in listeners],
    }
    files = {"tls.crt": certificate, "tls.key": key}
    return [
        {
            "apiVersion": API,
            "kind": "GatewayClass",
            "metadata": {"name": "traefik"},
            "spec": {"controllerName": "traefik.io/gateway-controller"},
        },
        {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": files},
        {"apiVersion": API, "kind": "Gateway", "metadata": metadata, "spec": spec},
    ]
