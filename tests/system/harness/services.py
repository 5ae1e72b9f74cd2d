"""Plays kube-proxy: forwards each Service port to a selected pod's target port."""

import socket
import threading
from contextlib import suppress
from dataclasses import dataclass


@dataclass
class Service:
    manifest: dict
    addresses: list  # Empty if headless.

    @property
    def spec(self):
        return self.manifest.get("spec", {})

    def in_its_families(self, addresses):
        """As in Kubernetes, a Service is single-stack unless it asks for more."""
        single = self.spec.get("ipFamilyPolicy", "SingleStack") == "SingleStack"
        return addresses[:1] if single else addresses

    def backends(self, pods):
        selector = self.spec.get("selector")
        return [
            pod
            for pod in pods
            if selector
            and pod.namespace == self.manifest["metadata"]["namespace"]
            and selector.items() <= pod.labels.items()
        ]

    def routes(self, pods, *, must_listen=True):
        """((address, port), (pod address, port)) for every port that has a listening backend."""
        for pod in self.backends(pods):
            listening = pod.host.listening_ports()
            for port in self.spec.get("ports", []):
                target = pod.port_number(port.get("targetPort", port["port"]))
                is_served = target in listening if must_listen else target is not None
                if is_served and port.get("protocol", "TCP") == "TCP":
                    for address, pod_address in zip(
                        self.in_its_families(self.addresses), pod.ips, strict=False
                    ):
                        yield (address, port["port"]), (pod_address, target)


class Forwarder:
    """Listens only where there is a route, so that clients of an empty Service are refused."""

    def __init__(self, fabric):
        self._fabric = fabric
        self._listeners = {}
        self._routes = {}

    def update(self, routes):
        self._routes = routes
        for front in self._listeners.keys() - routes.keys():
            listener = self._listeners.pop(front)
            listener.shutdown(socket.SHUT_RDWR)  # Wakes the accepting thread.
            listener.close()
        for front in routes.keys() - self._listeners.keys():
            listener = self._listeners[front] = self._fabric.socket(front[0])
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            listener.bind(front)
            listener.listen()
            _in_background(self._accept, listener, front)

    def _accept(self, listener, front):
        with suppress(OSError):
            while True:
                _in_background(self._relay, listener.accept()[0], front)

    def _relay(self, client, front):
        with suppress(OSError, KeyError), client, self._fabric.connect(*self._routes[front]) as pod:
            pod.settimeout(None)
            upstream = _in_background(_copy, client, pod)
            _copy(pod, client)
            upstream.join()


def _copy(source, sink):
    with suppress(OSError):
        while data := source.recv(65536):
            sink.sendall(data)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_WR)


def _in_background(function, *args):
    thread = threading.Thread(target=function, args=args, daemon=True)
    thread.start()
    return thread
