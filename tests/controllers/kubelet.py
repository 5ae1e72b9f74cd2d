"""Plays the API server's pods in a played cluster, and reports their status back."""

import copy
import threading
from contextlib import suppress
from datetime import UTC, datetime

from tests.system.harness.errors import PodError
from tests.system.harness.services import Forwarder
from tests.system.harness.volumes import SERVICE_ACCOUNT_PATH

from .namespace import is_ready

MIRRORED = ("Secret", "ConfigMap", "PersistentVolumeClaim", "Service")
# These need an image that a played cluster doesn't have.
UNPLAYABLE = ("oauth-proxy",)
AS_LONG_AS_IT_TAKES = 24 * 3600
UNUSED_ADDRESS = "198.18.255.254"


class Kubelet:
    """A context manager. It stands for the scheduler, kube-proxy and EndpointSlice controller too.

    A pod that can't start, or whose first container ends, is played again from the beginning,
    unless its restartPolicy is Never. Readiness is probed until it first passes.
    """

    def __init__(self, api, cluster, api_certificate):
        self.played = {}  # By a pod's UID, as is the next.
        self.errors = {}
        self.dry_namespaces = set()  # Pods there are called ready, and nothing runs.
        self.closed_namespaces = set()  # Pods there are stopped, and no other starts.
        self._api, self._cluster, self._api_certificate = api, cluster, api_certificate
        self._forwarder = Forwarder(cluster.network.fabric)
        self._versions = {}
        self._endpoints = {}
        self._workers = {}
        self._lock = threading.Lock()
        self._closing = threading.Event()
        self._loop = threading.Thread(target=self._sync_until_closed, daemon=True)

    def __enter__(self):
        self._loop.start()
        return self

    def __exit__(self, *_):
        self._closing.set()
        self._loop.join()
        for uid in list(self._workers):
            self._remove(uid)
        self._forwarder.update({})

    def is_running(self):
        return self._loop.is_alive()

    def sync_volumes(self, pod):
        """Delivers the current Secrets. Until a test asks, a pod keeps its first ones."""
        self._cluster.add(self._api.list("v1", "Secret", pod.namespace))
        pod.sync_volumes()

    def _sync_until_closed(self):
        while not self._closing.wait(0.5):
            # Pods come first, so that all that was made before one is there when it starts.
            pods = {
                each["metadata"]["uid"]: each
                for each in self._api.list("v1", "Pod")
                if each["metadata"]["namespace"] not in self.closed_namespaces
            }
            stored = {kind: self._api.list("v1", kind) for kind in MIRRORED}
            for objects in stored.values():
                self._mirror(objects)
            self._forwarder.update(dict(self._routes(stored["Service"])))
            for service in stored["Service"]:
                self._publish_endpoints(service, pods.values())
            for uid in self._workers.keys() - pods.keys():
                self._remove(uid)
            for uid, manifest in pods.items():
                if uid not in self._workers:
                    self._add(uid, manifest)
                elif pod := self.played.get(uid):
                    pod.labels = manifest["metadata"].get("labels", {})

    def _mirror(self, objects):
        versions = {o["metadata"]["uid"]: o["metadata"]["resourceVersion"] for o in objects}
        changed = {uid for uid, _ in versions.items() - self._versions.items()}
        if changed:
            self._cluster.add(each for each in objects if each["metadata"]["uid"] in changed)
        self._versions |= versions

    def _routes(self, services):
        """Pods call the API server, and it calls webhooks at the ClusterIPs that it gave out."""
        yield (self._cluster.api_address, 443), ("127.0.0.1", self._api.port)
        for service in services:
            metadata, spec = service["metadata"], service["spec"]
            if spec.get("selector") and spec["clusterIP"] != "None":
                played = self._cluster.service_ip(metadata["name"], metadata["namespace"])
                for port in spec["ports"]:
                    yield (spec["clusterIP"], port["port"]), (played, port["port"])

    def _publish_endpoints(self, service, pods):
        """KubeRay counts these. The real controller leaves out pods that are on no Node."""
        metadata, selector = service["metadata"], service["spec"].get("selector")
        endpoints = [
            {
                "addresses": [pod["status"]["podIP"]],
                "conditions": {"ready": True},
                "targetRef": {"kind": "Pod", "uid": pod["metadata"]["uid"]},
            }
            for pod in pods
            if selector
            and pod["metadata"]["namespace"] == metadata["namespace"]
            and selector.items() <= pod["metadata"].get("labels", {}).items()
            and is_ready(pod["status"])
        ]
        if endpoints != self._endpoints.get(metadata["uid"], []):
            self._endpoints[metadata["uid"]] = endpoints
            labels = {"kubernetes.io/service-name": metadata["name"]}
            made = {
                "apiVersion": "discovery.k8s.io/v1",
                "kind": "EndpointSlice",
                "metadata": {"name": metadata["name"], "labels": labels},
                "addressType": "IPv4",
                "endpoints": endpoints,
            }
            refusals = self._api.apply([made], dry_run=False, namespace=metadata["namespace"])
            assert not refusals, refusals

    def _add(self, uid, manifest):
        deleted = threading.Event()
        worker = threading.Thread(target=self._keep_playing, args=[manifest, deleted], daemon=True)
        self._workers[uid] = worker, deleted
        worker.start()

    def _remove(self, uid):
        worker, deleted = self._workers.pop(uid)
        with self._lock:
            deleted.set()
        if pod := self.played.get(uid):
            pod.stop()
        worker.join()

    def _keep_playing(self, manifest, deleted):
        uid = manifest["metadata"]["uid"]
        if manifest["metadata"]["namespace"] in self.dry_namespaces:
            self._report(manifest, "Running", UNUSED_ADDRESS, ready=True)
            return
        while True:
            try:
                with self._lock:
                    if deleted.is_set():
                        return
                    playable = self._with_token(manifest)
                    self.played[uid] = self._cluster.start(playable, skip=UNPLAYABLE)
                self._follow(manifest, self.played[uid], deleted)
                return
            except (PodError, OSError) as error:  # The latter if it is stopped during a probe.
                self.errors[uid] = str(error)
            if pod := self.played.get(uid):
                pod.stop()
            deleted.wait(2)

    def _follow(self, manifest, pod, deleted):
        self._report(manifest, "Pending", pod.ip)
        pod.wait_initialized(AS_LONG_AS_IT_TAKES)
        self._report(manifest, "Running", pod.ip)
        may_end = manifest["spec"]["restartPolicy"] == "Never"
        with suppress(*([PodError] if may_end else [])):
            pod.wait_ready(AS_LONG_AS_IT_TAKES)
            self._report(manifest, "Running", pod.ip, ready=True)
        code = pod.wait_exit(timeout=AS_LONG_AS_IT_TAKES)
        if not may_end or deleted.is_set():
            raise PodError(f"{pod.name} exited with {code}:\n{pod.logs()}")
        self._report(manifest, "Failed" if code else "Succeeded", pod.ip)

    def _report(self, manifest, phase, address, ready=False):
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        condition = {"type": "Ready", "status": str(ready), "lastTransitionTime": now}
        addresses = {"podIP": address, "podIPs": [{"ip": address}]}
        self._api.patch_status(manifest, {"phase": phase, "conditions": [condition], **addresses})

    def _with_token(self, manifest):
        """A copy that mounts a real token of its ServiceAccount, so that RBAC applies to it."""
        manifest = copy.deepcopy(manifest)
        metadata, spec = manifest["metadata"], manifest["spec"]
        if not spec.get("automountServiceAccountToken", True):
            return manifest
        namespace, account = metadata["namespace"], spec.get("serviceAccountName", "default")
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token"
        request = {"spec": {"expirationSeconds": AS_LONG_AS_IT_TAKES}}
        status, body = self._api.request("POST", path, request)
        if status != 201:
            raise PodError(body["message"])
        token = body["status"]["token"]
        files = {"token": token, "ca.crt": self._api_certificate, "namespace": namespace}
        identity = {"name": metadata["uid"], "namespace": namespace}
        self._cluster.add([{"kind": "Secret", "metadata": identity, "stringData": files}])
        volume = {"name": "api-access", "secret": {"secretName": metadata["uid"]}}
        spec.setdefault("volumes", []).append(volume)
        for container in [*spec.get("initContainers", []), *spec["containers"]]:
            mount = {"name": volume["name"], "mountPath": SERVICE_ACCOUNT_PATH}
            container.setdefault("volumeMounts", []).append(mount)
        return manifest
