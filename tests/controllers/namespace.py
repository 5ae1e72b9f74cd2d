"""One test's namespace: what it applies, and what it waits for."""

import yaml

from tests.samples import today
from tests.support import render
from tests.system.node.pod import Pod


class Namespace:
    def __init__(self, node, name):
        self.node, self.api, self.name = node, node.api, name
        self._applied = []

    def render(self, *inputs, **options):
        return render(*inputs, **{"namespace": self.name, "now": today()} | options)

    def apply(self, objects):
        objects = list(objects)
        self._applied += map(self._placed, objects)
        self.node.apply(objects, self.name)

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
        return self.node.until(condition, explain)

    def status_when(self, item, condition):
        """The first status of the object that meets the condition."""

        def status():
            return (self.api.get(item) or {}).get("status", {})

        return self.until(
            lambda: (now := status()) and condition(now) and now, lambda: yaml.safe_dump(status())
        )

    def pod(self, labels, condition=lambda status: True):
        """The first pod with these labels whose status meets the condition."""

        def find():
            for each in self.list("v1", "Pod", labels):
                if condition(each["status"]) and "deletionTimestamp" not in each["metadata"]:
                    return Pod(self.node, each)
            return None

        return self.until(find, lambda: f"no such pod has {labels}")

    def ready_pod(self, labels):
        return self.pod(labels, is_ready)

    def replace(self, pod):
        """Deletes a pod, and returns the ready one that its controller makes in its place."""
        pod.delete()
        kept = ("app", "feast.dev/name", "ray.io/cluster", "ray.io/node-type")
        return self.ready_pod({key: pod.labels[key] for key in kept if key in pod.labels})

    def close(self):
        """Delete the namespace, and what was applied outside it."""
        itself = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": self.name}}
        self.api.delete([*reversed(self._applied), itself])

    def _placed(self, item):
        return item | {"metadata": {"namespace": self.name} | item["metadata"]}


def is_true(status, kind):
    conditions = status.get("conditions", [])
    return any(each["type"] == kind and each["status"] == "True" for each in conditions)


def is_ready(status):
    return is_true(status, "Ready")
