"""One test's namespace: what it applies, and what it waits for."""

import yaml

from tests.samples import today
from tests.support import render
from tests.system.harness.waiting import wait_for

PATIENCE = 200  # seconds


class Namespace:
    def __init__(self, plane, name):
        self.name, self.api = name, plane.api
        self._kubelet = plane.kubelet
        self._applied = []

    def render(self, *inputs, **options):
        return render(*inputs, **{"namespace": self.name, "now": today()} | options)

    def apply(self, objects):
        objects = list(objects)
        self._applied += map(self._placed, objects)
        refusals = self.api.apply(objects, dry_run=False, namespace=self.name)
        assert not refusals, refusals

    def delete(self, item):
        self.api.delete([self._placed(item)])

    def rewritten_by_sync(self, objects):
        """Those that a controller has edited, so that applying them again would edit them back."""

        def content(item):
            stored = self.api.get(self._placed(item))
            metadata = {key: stored["metadata"].get(key) for key in ("labels", "annotations")}
            return stored | {"metadata": metadata, "status": None}

        before = list(map(content, objects))
        self.apply(objects)
        changed = (item for item, old in zip(objects, before, strict=True) if content(item) != old)
        return [f"{item['kind']} {item['metadata']['name']}" for item in changed]

    def get(self, api_version, kind, name):
        metadata = {"name": name, "namespace": self.name}
        return self.api.get({"apiVersion": api_version, "kind": kind, "metadata": metadata})

    def list(self, api_version, kind, labels=None):
        return [
            each
            for each in self.api.list(api_version, kind, self.name)
            if (labels or {}).items() <= each["metadata"].get("labels", {}).items()
        ]

    def until(self, condition, explain=lambda: ""):
        """The condition's first true result."""

        def check():
            assert self._kubelet.is_running()
            return condition()

        return wait_for(check, PATIENCE, explain)

    def status_when(self, item, condition):
        """The first status of the object that meets the condition."""

        def status():
            return (self.api.get(item) or {}).get("status", {})

        return self.until(
            lambda: (now := status()) and condition(now) and now, lambda: yaml.safe_dump(status())
        )

    def pod(self, labels, condition=lambda status: True):
        """The first played pod with these labels whose status meets the condition."""

        def find():
            pods = (each for each in self.list("v1", "Pod", labels) if condition(each["status"]))
            played = (self._kubelet.played.get(each["metadata"]["uid"]) for each in pods)
            return next(filter(None, played), None)

        return self.until(find, lambda: f"no such pod has {labels}")

    def ready_pod(self, labels):
        return self.pod(labels, is_ready)

    def errors(self, labels):
        """Why the pods with these labels last failed to start, or ended."""
        uids = (each["metadata"]["uid"] for each in self.list("v1", "Pod", labels))
        return "".join(self._kubelet.errors.get(uid, "") for uid in uids)

    def replace(self, pod):
        """Deletes a pod, and returns the ready one that its controller makes in its place."""
        self.api.delete([pod.manifest])
        kept = ("app", "feast.dev/name", "ray.io/cluster", "ray.io/node-type")
        return self.ready_pod({key: pod.labels[key] for key in kept if key in pod.labels})

    def close(self):
        """Deletes what was applied, and prints what pytest shows if the test failed."""
        for uid, pod in list(self._kubelet.played.items()):
            if pod.namespace == self.name or pod.name.endswith(("-operator", "manager-controller")):
                print(f"=== {pod.name}\n{pod.logs()[-5000:]}")
                print(self._kubelet.errors.get(uid, "")[-3000:])
        self._kubelet.closed_namespaces.add(self.name)
        self.api.delete(reversed(self._applied))

    def _placed(self, item):
        return item | {"metadata": {"namespace": self.name} | item["metadata"]}


def is_true(status, kind):
    conditions = status.get("conditions", [])
    return any(each["type"] == kind and each["status"] == "True" for each in conditions)


def is_ready(status):
    return is_true(status, "Ready")
