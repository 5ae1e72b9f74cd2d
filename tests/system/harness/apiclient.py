"""Talks to the test API server. Plain HTTP calls, since kubectl takes 0.1 s just to start."""

import copy
import http.client
import json
import socket
import ssl
import subprocess
import threading
from urllib.parse import quote

from .tools import need
from .waiting import wait_for


class ApiClient:
    def __init__(self, folder, port, token):
        self._folder = folder
        self.port = port
        self.kubeconfig = folder / "kubeconfig"
        self._token = token
        self._trust = trust = ssl.create_default_context(cafile=folder / "tls.crt")
        trust.verify_flags &= ~ssl.VERIFY_X509_STRICT
        self._connection = http.client.HTTPSConnection("127.0.0.1", port, context=trust, timeout=60)
        self._lock = threading.Lock()  # Threads take turns on the one connection.
        self._kinds = {}
        self._namespaces = set()

    def close(self):
        self._connection.close()

    def request(self, method, path, body=None, content_type="application/json"):
        """(status, decoded body)."""
        headers = {"Authorization": f"Bearer {self._token}", "Content-Type": content_type}
        payload = None if body is None else json.dumps(body).encode()
        with self._lock:
            try:
                response = self._send(method, path, payload, headers)
            except (ConnectionError, ssl.SSLEOFError):  # The server drops idle connections.
                self.close()
                response = self._send(method, path, payload, headers)
            text = response.read().decode()
        is_json = "json" in response.getheader("Content-Type", "")
        return response.status, json.loads(text) if is_json else {"message": text}

    def kubectl(self, *args, stdin=None):
        """Runs the real kubectl, for when its reading of YAML text is what matters."""
        command = [need("kubectl"), f"--kubeconfig={self.kubeconfig}", *map(str, args)]
        return subprocess.run(
            command,
            input=stdin or "",
            capture_output=True,
            text=True,
            env={"HOME": str(self._folder)},
            timeout=300,
        )

    def is_ready(self):
        try:
            return self.request("GET", "/readyz")[0] == 200
        except OSError:
            self.close()
            return False

    def install_crds(self, folder):
        result = self.kubectl("apply", "--server-side", "-f", folder)
        assert result.returncode == 0, result.stderr
        for crd in self.list("apiextensions.k8s.io/v1", "CustomResourceDefinition"):
            self._wait_until_served(crd["spec"])

    def apply(self, objects, *, dry_run=True, namespace="default"):
        """Server-side apply with strict validation. Returns a message per refused object."""
        errors = []
        for item in objects:
            if message := self._apply(item, dry_run, namespace):
                metadata = item.get("metadata", {})
                name = metadata.get("name") or metadata.get("generateName")
                errors.append(f"{item['kind']} {name}: {message}")
        return errors

    def get(self, item):
        """The stored object with this one's identity, or None."""
        status, body = self.request("GET", self._path(item))
        return body if status == 200 else None

    def list(self, api_version, kind, namespace=None):
        """Every stored object of a kind, in one namespace or in all."""
        identity = {"apiVersion": api_version, "kind": kind}
        scope = f"/namespaces/{namespace}" if namespace else ""
        path = f"{_prefix(api_version)}{scope}/{self._resource(identity)['name']}"
        status, body = self.request("GET", path)
        assert status == 200, body
        return [identity | item for item in body["items"]]

    def watch(self, api_version, kind):
        """Return a socket on which bytes arrive whenever an object of this kind changes."""
        plural = self._resource({"apiVersion": api_version, "kind": kind})["name"]
        plain = socket.create_connection(("127.0.0.1", self.port), 60)
        stream = self._trust.wrap_socket(plain, server_hostname="127.0.0.1")
        request = f"GET {_prefix(api_version)}/{plural}?watch=true HTTP/1.0"
        stream.sendall(f"{request}\r\nAuthorization: Bearer {self._token}\r\n\r\n".encode())
        return stream

    def patch_status(self, item, status):
        """Merges fields into the object's status. False if the object is gone."""
        path, merge = f"{self._path(item)}/status", "application/merge-patch+json"
        code, body = self.request("PATCH", path, {"status": status}, merge)
        assert code in (200, 404), body
        return code == 200

    def patch(self, item, change):
        """A JSON patch if `change` is a list, else a merge patch."""
        kind = "json" if isinstance(change, list) else "merge"
        status, body = self.request(
            "PATCH", self._path(item), change, f"application/{kind}-patch+json"
        )
        assert status == 200, body

    def delete(self, objects):
        for item in objects:
            status, body = self.request("DELETE", self._path(item))
            assert status in (200, 202, 404), body

    def allows(self, user, verb, resource, group="", *, namespace):
        """Whether RBAC lets a user do this. It learns of a new binding only after a moment."""
        attributes = {"verb": verb, "resource": resource, "group": group, "namespace": namespace}
        review = {"spec": {"user": user, "resourceAttributes": attributes}}
        path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        return self.request("POST", path, review)[1]["status"]["allowed"]

    def restricted_violations(self, template):
        """What the `restricted` Pod Security level holds against a pod template: [] if nothing."""
        name = "restricted"
        self._ensure_namespace(name, {"pod-security.kubernetes.io/enforce": "restricted"})
        spec = copy.deepcopy(template["spec"])
        for field in ("priorityClassName", "runtimeClassName"):  # Other plugins would look them up.
            spec.pop(field, None)
        annotations = (template.get("metadata") or {}).get("annotations")
        metadata = {"generateName": "pod-", "namespace": name, "annotations": annotations}
        return self.apply([{"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}])

    def route_to_loopback(self, service, port):
        """Sends calls for a webhook's `clientConfig.service` to a test server on 127.0.0.1.

        Sets the port in `service`: apply the webhook afterwards. The API server still verifies
        the certificate against name.namespace.svc and the caBundle. Returns the Service made.
        """
        service["port"] = port
        alias = {
            "apiVersion": "v1",
            "kind": "Service",
            "metadata": {"name": service["name"], "namespace": service["namespace"]},
            "spec": {"type": "ExternalName", "externalName": "localhost"},
        }
        self.delete([alias])
        assert self.apply([alias], dry_run=False) == []
        return alias

    def _send(self, method, path, payload, headers):
        self._connection.request(method, path, payload, headers)
        return self._connection.getresponse()

    def _apply(self, item, dry_run, default_namespace):
        resource = self._resource(item)
        if not resource:
            return f"the server has no such kind in {item['apiVersion']}"
        metadata = item.get("metadata", {})
        namespace = metadata.get("namespace") or default_namespace
        if resource["namespaced"]:
            self._ensure_namespace(namespace)
        url = self._path(item, namespace) + "?fieldValidation=Strict&fieldManager=tests"
        url += "&dryRun=All" if dry_run else ""
        if metadata.get("name"):
            patch_type = "application/apply-patch+yaml"
            status, body = self.request("PATCH", url + "&force=true", item, patch_type)
        else:
            status, body = self.request("POST", url, item)
        if status >= 300:
            return body.get("message") or f"HTTP {status}"
        if item["kind"] == "CustomResourceDefinition" and not dry_run:
            self._wait_until_served(item["spec"])
        return None

    def _wait_until_served(self, crd):
        """Discovery lists a CRD's versions one by one, a moment after it is established."""
        kind = crd["names"]["kind"]
        versions = [f"{crd['group']}/{each['name']}" for each in crd["versions"] if each["served"]]
        samples = [{"apiVersion": version, "kind": kind} for version in versions]
        wait_for(lambda: all(map(self._resource, samples)), 300, lambda: f"{kind} is not served")

    def _ensure_namespace(self, name, labels=None):
        if name not in self._namespaces:
            # If this is refused, so is the object that needs the namespace.
            self.request(
                "POST", "/api/v1/namespaces", {"metadata": {"name": name, "labels": labels}}
            )
            self._namespaces.add(name)

    def _resource(self, item):
        version = item["apiVersion"]
        if (version, item["kind"]) not in self._kinds:
            for resource in self.request("GET", _prefix(version))[1].get("resources", []):
                if "/" not in resource["name"]:
                    self._kinds[version, resource["kind"]] = resource
        return self._kinds.get((version, item["kind"]))

    def _path(self, item, default_namespace="default"):
        resource, metadata = self._resource(item), item.get("metadata", {})
        parts = [resource["name"], metadata.get("name")]
        if resource["namespaced"]:
            parts = ["namespaces", metadata.get("namespace") or default_namespace, *parts]
        return "/".join([_prefix(item["apiVersion"]), *(quote(p, safe="") for p in parts if p)])


def _prefix(api_version):
    return f"/apis/{api_version}" if "/" in api_version else f"/api/{api_version}"
