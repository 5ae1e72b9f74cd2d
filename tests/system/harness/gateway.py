"""A real Gateway: traefik in a played cluster's network, reading a test API server."""

import socket
from contextlib import ExitStack, closing, contextmanager
from types import SimpleNamespace

from .apiserver import running
from .certs import self_signed
from .services import Forwarder, Service
from .tools import need
from .waiting import wait_for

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

    def __init__(self, cluster, api, host, log):
        self._cluster, self._api, self._host, self.log = cluster, api, host, log
        self.certificate, key = self_signed("*.example.com")
        self._applied = _gateway(self.certificate, key)
        assert api.apply(self._applied, dry_run=False) == []

    def apply(self, objects):
        """Stores what a Gateway reads, and waits until it has taken each route.

        Also plays DNS for the routes' hosts, and the EndpointSlice controller.
        """
        kinds = ("ConfigMap", "Secret", "Service")
        read = [each for each in objects if each["kind"] in kinds or each["apiVersion"] == API]
        read += [self._endpoints(each) for each in read if each["kind"] == "Service"]
        # Routes last, so that they never lead anywhere without their policy.
        read.sort(key=lambda each: each["kind"].endswith("Route"))
        assert self._api.apply(read, dry_run=False, namespace=self._cluster.namespace) == []
        self._applied += read
        for route in (each for each in read if each["kind"].endswith("Route")):
            self._cluster.add_host(route["spec"]["hostnames"][0], self._host.addresses[0])
            self._wait_until_accepted(route)

    def close(self):
        self._api.delete(self._applied)
        print(f"=== traefik\n{self.log.read_text()[-6000:]}")

    def _wait_until_accepted(self, route):
        def conditions():
            parents = self._api.get(route).get("status", {}).get("parents", [])
            return [each for parent in parents for each in parent["conditions"]]

        def is_accepted():
            met = {each["type"] for each in conditions() if each["status"] == "True"}
            return met >= {"Accepted", "ResolvedRefs"}

        wait_for(is_accepted, 120, lambda: f"{conditions()}\n{self.log.read_text()[-3000:]}")

    def _endpoints(self, service):
        name, pods = service["metadata"]["name"], Service(service, []).backends(self._cluster.pods)
        ports = [
            {
                "name": each.get("name", ""),
                "port": pod.port_number(each.get("targetPort", each["port"])),
            }
            for pod in pods[:1]
            for each in service["spec"].get("ports", [])
        ]
        labels = {"kubernetes.io/service-name": name}
        return {
            "apiVersion": "discovery.k8s.io/v1",
            "kind": "EndpointSlice",
            "metadata": {
                "name": name,
                "namespace": service["metadata"]["namespace"],
                "labels": labels,
            },
            "addressType": "IPv4",
            "ports": ports,
            "endpoints": [{"addresses": pod.ips, "conditions": {"ready": True}} for pod in pods],
        }


@contextmanager
def running_gateway(cluster, api, folder):
    """Its only way out of the played network is a relay to `api`."""
    traefik, log, address = need("traefik"), folder / "traefik.log", ("127.0.0.1", api.port)
    with ExitStack() as stack:
        host = stack.enter_context(closing(cluster.network.add_host("gateway")))
        ends = SimpleNamespace(socket=host.socket, connect=lambda *to: socket.create_connection(to))
        relay = Forwarder(ends)
        relay.update({address: address})
        stack.callback(relay.update, {})
        output = stack.enter_context(log.open("ab"))
        gateway = stack.enter_context(closing(Gateway(cluster, api, host, log)))
        with host.entered():
            env = {"KUBECONFIG": str(api.kubeconfig)}
            stack.enter_context(running([traefik, *FLAGS], folder, output, env))
        yield gateway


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
