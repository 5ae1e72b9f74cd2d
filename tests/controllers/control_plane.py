"""The real node, with controllers that were built by hand running in its pods."""

import itertools
import shutil
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.ray.specs import env
from tests.system.harness import manifests
from tests.system.harness.tools import search_path
from tests.system.node.cluster import running_node
from tests.system.node.pod import is_ready

from .namespace import Namespace

# No node has this label, so the pods of a namespace that asks for it never run.
NOWHERE = {"tests.invalid/dry": "true"}
DRY = {"scheduler.alpha.kubernetes.io/node-selector": "tests.invalid/dry=true"}
UNUSED_ADDRESS = "198.18.255.254"


@contextmanager
def running_control_plane(folder):
    with running_node(folder, for_operators=True) as node:
        stopping = threading.Event()
        reporter = threading.Thread(target=_report_dry_pods, args=[node.api, stopping], daemon=True)
        reporter.start()
        try:
            yield ControlPlane(node)
        finally:
            stopping.set()
            reporter.join()


def hand_built(program):
    """The program's path. Skips the test if it isn't on PATH."""
    return shutil.which(program, path=search_path()) or pytest.skip(f"needs {program} on PATH")


class ControlPlane:
    def __init__(self, node):
        self.node, self.api = node, node.api
        self._numbers = itertools.count(1)

    @contextmanager
    def namespace(self, *, dry=False):
        """Yield a new Namespace. In a dry one, controllers see pods Ready, but nothing runs."""
        metadata = {"name": f"test-{next(self._numbers)}", "annotations": DRY if dry else {}}
        self.node.apply(
            [{"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}], "default"
        )
        made = Namespace(self.node, metadata["name"])
        try:
            yield made
        finally:
            made.close()

    def run_controller(self, path, *flags, namespace, labels=None):
        """Run a program of this machine as a cluster-admin's pod."""
        name = Path(path).name
        copy = f"/var/lib/{name}"  # The node may have no right to read the original.
        script = 'cat >"$0" && chmod 755 "$0"'
        self.node.machine.run("sh", "-c", script, copy, stdin=Path(path).read_bytes())
        pod = manifests.pod(
            name,
            [f"/{name}", *flags],
            namespace=namespace,
            spec={
                "serviceAccountName": name,
                "volumes": [{"name": "program", "hostPath": {"path": copy}}],
            },
            volumeMounts=[{"name": "program", "mountPath": f"/{name}", "readOnly": True}],
        )
        pod["metadata"]["labels"] |= labels or {}
        self.node.apply(manifests.administrator(name, namespace), namespace)
        return Controller(self.node, pod)


class Controller:
    def __init__(self, node, manifest):
        self._node, self._manifest = node, manifest
        self._pod = node.start(manifest).wait_ready()

    def restart(self, **variables):
        """Start a new pod, which has these variables. It looks for the cluster's APIs anew."""
        self._manifest["spec"]["containers"][0]["env"] = env(**variables)
        self._pod.delete()
        self._pod = self._node.start(self._manifest).wait_ready()


def _report_dry_pods(api, stopping):
    ready = {"type": "Ready", "status": "True"}
    status = {"phase": "Running", "conditions": [ready], "podIP": UNUSED_ADDRESS}
    while not stopping.wait(0.5):
        for pod in api.list("v1", "Pod"):
            if NOWHERE.items() <= pod["spec"].get("nodeSelector", {}).items() and not is_ready(pod):
                api.patch_status(pod, status)
