"""Stands in for the namespace controller, which would cost each test ten seconds or more."""

import functools


class NamespaceRemover:
    WATCHES = {("v1", "Namespace")}

    def __init__(self, api):
        self._api = api

    def reconcile(self):
        for namespace in self._api.list("v1", "Namespace"):
            if namespace["status"]["phase"] == "Terminating":
                self._remove(namespace)

    def _remove(self, namespace):
        name, kinds = namespace["metadata"]["name"], self._kinds()
        for _ in range(3):  # If a finalizer holds an object longer, a later try finds it gone.
            kinds = [kind for kind in kinds if self._delete_all(name, *kind)]
        if not kinds:
            namespace["spec"]["finalizers"] = []
            self._api.request("PUT", f"/api/v1/namespaces/{name}/finalize", namespace)

    def _delete_all(self, namespace, prefix, plural):
        """Return the objects that were still there. Pods get no time to stop."""
        path = f"{prefix}/namespaces/{namespace}/{plural}?gracePeriodSeconds=0"
        code, body = self._api.request("DELETE", f"{path}&propagationPolicy=Background")
        return code == 200 and body.get("items")

    def _kinds(self):
        groups = self._api.request("GET", "/apis")[1]["groups"]
        prefixes = [f"/apis/{each['preferredVersion']['groupVersion']}" for each in groups]
        return [kind for each in [*prefixes, "/api/v1"] for kind in _kinds_under(self._api, each)]


@functools.cache
def _kinds_under(api, prefix):
    return [
        (prefix, kind["name"])
        for kind in api.request("GET", prefix)[1]["resources"]
        if kind["namespaced"] and "deletecollection" in kind["verbs"]
    ]
