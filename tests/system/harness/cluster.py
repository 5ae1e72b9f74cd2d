"""A cluster played with Linux namespaces: pods, Services and names, from plain manifests."""

import copy
import itertools
import os
import shutil
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import pytest

from . import firewall, names
from .network import Network
from .pod import Pod
from .services import Forwarder, Service
from .store import Store
from .tools import WORKLOADS, need

# These need an image or an API server that a played cluster doesn't have.
UNPLAYABLE = ("autoscaler", "oauth-proxy")
# A test can back this Service with a pod of its own that has the label.
KUBERNETES = {
    "kind": "Service",
    "metadata": {"name": "kubernetes", "namespace": "default"},
    "spec": {"selector": {"component": "apiserver"}, "ports": [{"port": 443, "targetPort": 6443}]},
}


class Cluster:
    """A context manager. `family` is "ipv4", "ipv6" or "dual"."""

    def __init__(self, family="ipv4", *, domain="cluster.local", namespace="default"):
        _skip_unless_playable()
        self.domain = domain
        self.namespace = namespace  # For objects that name none.
        self.folder = Path(tempfile.mkdtemp(prefix="played-"))
        self.store = Store()
        self.network = Network(family)
        self.pods = []
        self._nodes = {}
        self._services = {}
        self._extra_names = []
        self._enforced = None
        self._numbers = itertools.count(1)
        self._lock = threading.RLock()
        self._forwarder = Forwarder(self.network.fabric)
        self.add([KUBERNETES])
        self.api_address = self.service_ip("kubernetes", "default")
        self._closing = threading.Event()
        self._watcher = threading.Thread(target=self._watch, daemon=True)
        self._watcher.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._closing.set()
        self._watcher.join()
        for pod in list(self.pods):
            pod.stop()
            # pytest shows this only for a test that failed.
            print(f"=== {pod.namespace}/{pod.name}\n{pod.logs()[-6000:]}")
        for host in [*self._nodes.values(), self.network.fabric]:
            host.close()
        shutil.rmtree(self.folder)

    def add(self, objects):
        """Stores objects and sets up Services. Starts nothing; running pods keep their files."""
        with self._lock:
            for item in map(self._placed, objects):
                self.store.add(item)
                if item["kind"] == "Service":
                    self._add_service(item)
            self._publish_names()

    def start(self, workload, *, uid=None, skip=UNPLAYABLE, node=None):
        """Starts one pod of a Pod, Deployment, StatefulSet, Job or CronJob, without waiting.

        `uid` replaces every container's user, as OpenShift does. Containers in `skip` don't run.
        """
        with self._lock:
            number = next(self._numbers)
            manifest = _pod_of(self._placed(workload), number)
            spec = manifest["spec"]
            node = self._node(node or spec.get("nodeName", "node"))
            hostname = spec.get("hostname") or manifest["metadata"]["name"][:63].rstrip("-.")
            host = node if spec.get("hostNetwork") else self.network.add_host(hostname)
            folder = self.folder / str(number)
            folder.mkdir()
            try:
                pod = Pod(self, manifest, host=host, node=node, folder=folder, uid=uid, skip=skip)
            except BaseException:
                if host is not node:
                    host.close()
                raise
            self.pods.append(pod)
            self._publish_names()
        pod.begin()
        return pod

    def add_host(self, name, address):
        """Makes a name resolve in every pod, present and future."""
        with self._lock:
            self._extra_names.append((address, [name]))
            self._publish_names()

    def enforce_policies(self, objects):
        """From now on, the NetworkPolicies among `objects` hold for all pods, and no others do."""
        with self._lock:
            kinds = ("NetworkPolicy", "Namespace")
            self._enforced = [self._placed(each) for each in objects if each["kind"] in kinds]
            self._publish_rules()

    def service_ip(self, name, namespace=None):
        return self._services[namespace or self.namespace, name].addresses[0]

    def connect(self, address, port, timeout=10):
        """A TCP connection from the test itself to a pod's or Service's IP address."""
        self.sync_services()
        return self.network.fabric.connect(address, port, timeout)

    def sync_services(self):
        with self._lock:
            services = self._services.values()
            self._forwarder.update(dict(r for each in services for r in each.routes(self.pods)))

    def forget(self, pod):
        with self._lock:
            self.pods.remove(pod)
            self._publish_names()
            self.sync_services()

    def _watch(self):
        while not self._closing.wait(0.25):
            self.sync_services()

    def _placed(self, item):
        item = copy.deepcopy(item)
        item["metadata"].setdefault("namespace", self.namespace)
        return item

    def _node(self, name):
        if name not in self._nodes:
            self._nodes[name] = self.network.add_host(name)
        return self._nodes[name]

    def _add_service(self, item):
        key = item["metadata"]["namespace"], item["metadata"]["name"]
        addresses = []
        if item["spec"].get("clusterIP") != "None":
            known = self._services.get(key)
            addresses = (known and known.addresses) or self.network.add_virtual_addresses()
        self._services[key] = Service(item, addresses)

    def _publish_names(self):
        services = self._services.values()
        for pod in self.pods:
            records = names.service_records(services, self.pods, pod.namespace, self.domain)
            names.write_hosts(pod, [*records, *self._extra_names])
        if self._enforced is not None:
            self._publish_rules()

    def _publish_rules(self):
        services, node = self._services.values(), self.network.fabric.addresses
        pods = [pod for pod in self.pods if pod.host is not pod.node]
        for pod in pods:
            pod.host.nft(firewall.ruleset(pod, pods, services, self._enforced, node))


def _pod_of(workload, number):
    owner, spec = workload["metadata"], workload["spec"]
    if workload["kind"] == "Pod":
        owner.setdefault("name", f"{owner.get('generateName')}{number}")
        return workload
    template = spec.get("jobTemplate", {}).get("spec", spec)["template"]
    identity = {"name": f"{owner['name']}-{number}", "namespace": owner["namespace"]}
    return {"metadata": {**(template.get("metadata") or {}), **identity}, "spec": template["spec"]}


def _skip_unless_playable():
    if sys.platform != "linux" or os.geteuid() != 0:
        pytest.skip("playing pods needs root on Linux")
    for program in ("ip", "nsenter", "setpriv"):
        need(program)
    if not (WORKLOADS / ".installed").exists():
        pytest.skip(
            "playing pods needs .tools/workloads, which scripts/setup makes with micromamba"
        )
    trial = [need("unshare"), "--net", "--mount", "--pid", "--fork", "true"]
    if subprocess.run(trial, capture_output=True).returncode:
        pytest.skip("playing pods needs the right to make namespaces")
