"""A real API server whose pods are played, all in network namespaces with no route out."""

import itertools
import shutil
from contextlib import ExitStack, closing, contextmanager

import pytest

from tests.ray.specs import env
from tests.system.harness import manifests
from tests.system.harness.apiserver import running_api_server
from tests.system.harness.cluster import Cluster
from tests.system.harness.tools import need, search_path

from .kubelet import Kubelet
from .namespace import Namespace

BUILT_IN_CONTROLLERS = "deployment,replicaset,job,serviceaccount,garbagecollector"


@contextmanager
def running_control_plane(folder):
    """The calling thread stays in the cluster's network until the end, and can reach no other."""
    manager = need("kube-controller-manager")
    with ExitStack() as stack:
        cluster = stack.enter_context(Cluster())
        stack.enter_context(cluster.network.fabric.entered())
        names = [cluster.api_address, "kubernetes.default"]
        api = stack.enter_context(running_api_server(folder, names))
        kubelet = stack.enter_context(Kubelet(api, cluster, (folder / "tls.crt").read_text()))
        plane = ControlPlane(api, cluster, kubelet)
        flags = [f"--controllers={BUILT_IN_CONTROLLERS}", "--leader-elect=false", "--secure-port=0"]
        plane.run_controller(manager, *flags, namespace="kube-system")
        yield plane


def hand_built(program):
    """The program's path. Skips the test if it isn't on PATH."""
    return shutil.which(program, path=search_path()) or pytest.skip(f"needs {program} on PATH")


class ControlPlane:
    def __init__(self, api, cluster, kubelet):
        self.api, self.cluster, self.kubelet = api, cluster, kubelet
        self._numbers = itertools.count(1)

    def namespace(self, *, dry=False):
        """A context manager: a new Namespace, emptied at the end.

        In a dry one, controllers make pods and see them ready, but nothing runs.
        """
        name = f"test-{next(self._numbers)}"
        if dry:
            self.kubelet.dry_namespaces.add(name)
        return closing(Namespace(self, name))

    def run_controller(self, path, *flags, namespace, labels=None):
        """Plays a program of this machine as a cluster-admin's pod.

        Whatever it listens on, it does so in that pod's own network.
        """
        name = path.rpartition("/")[2]
        pod = manifests.pod(
            name,
            [f"/{name}", *flags],
            namespace=namespace,
            spec={
                "serviceAccountName": name,
                "volumes": [{"name": "program", "hostPath": {"path": path}}],
            },
            volumeMounts=[{"name": "program", "mountPath": f"/{name}", "readOnly": True}],
        )
        pod["metadata"]["labels"] |= labels or {}
        home = Namespace(self, namespace)
        home.apply(_administrator(name, namespace))
        controller = Controller(home, pod)
        controller.restart()
        return controller


class Controller:
    def __init__(self, home, pod):
        self._home, self._pod = home, pod

    def restart(self, **variables):
        """In a new pod, which has these variables. It looks for the cluster's APIs anew."""
        self._pod["spec"]["containers"][0]["env"] = env(**variables)
        self._home.api.delete([self._pod])
        self._home.apply([self._pod])
        self._home.ready_pod(self._pod["metadata"]["labels"])


def _administrator(name, namespace):
    account = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name}}
    binding = {
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "ClusterRoleBinding",
        "metadata": {"name": name},
        "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": namespace}],
    }
    return [account, binding]
