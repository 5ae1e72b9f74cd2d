"""The objects that pods refer to."""

import base64

from .certs import self_signed
from .errors import PodError


class Store:
    def __init__(self):
        self._objects = {}
        self._root_ca = {"data": {"ca.crt": self_signed("kubernetes")[0]}}

    def add(self, item):
        metadata = item["metadata"]
        self._objects[item["kind"], metadata["namespace"], metadata.get("name")] = item

    def find(self, kind, namespace, name, optional=False):
        item = self._objects.get((kind, namespace, name))
        if item is None and (kind, name) == ("ConfigMap", "kube-root-ca.crt"):
            return self._root_ca  # Kubernetes publishes it in every namespace.
        if item is None and not optional:
            raise PodError(f"{kind} {namespace}/{name} was not added to the cluster")
        return item

    def data(self, kind, namespace, name, optional=False):
        """A Secret's or ConfigMap's keys and bytes."""
        item = self.find(kind, namespace, name, optional) or {}
        encoded, plain = ("data", "stringData") if kind == "Secret" else ("binaryData", "data")
        return {
            **{key: base64.b64decode(text) for key, text in (item.get(encoded) or {}).items()},
            **{key: text.encode() for key, text in (item.get(plain) or {}).items()},
        }
