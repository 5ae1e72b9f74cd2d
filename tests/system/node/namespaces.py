"""Stands in for the namespace controller, which would cost each test ten seconds or more."""


class NamespaceRemover:
    WATCHES = {("v1", "Namespace")}

    def __init__(self, api):
        self._api = api

    def reconcile(self):
        for namespace in self._api.list("v1", "Namespace"):
            if namespace["status"]["phase"] == "Terminating":
                self._remove(namespace, list(self._kinds()))

    def _remove(self, namespace, kinds):
        name = namespace["metadata"]["name"]
        # A round that finds nothing proves it empty. A finalizer may hold it until a later try.
        if any(not self._delete_contents(name, kinds) for _ in range(4)):
            namespace["spec"]["finalizers"] = []
            self._api.request("PUT", f"/api/v1/namespaces/{name}/finalize", namespace)

    def _delete_contents(self, name, kinds):
        """Return the objects that were still there. Pods get no time to stop."""
        found = []
        for prefix, plural in kinds:
            path = f"{prefix}/namespaces/{name}/{plural}?gracePeriodSeconds=0"
            code, body = self._api.request("DELETE", f"{path}&propagationPolicy=Background")
            found += (body.get("items") or []) if code == 200 else []
        return found

    def _kinds(self):
        groups = self._api.request("GET", "/apis")[1]["groups"]
        prefixes = [f"/apis/{each['preferredVersion']['groupVersion']}" for each in groups]
        for prefix in [*prefixes, "/api/v1"]:
            for kind in self._api.request("GET", prefix)[1]["resources"]:
                if kind["namespaced"] and "deletecollection" in kind["verbs"]:
                    yield prefix, kind["name"]
