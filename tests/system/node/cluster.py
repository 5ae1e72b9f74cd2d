"""Starts the node, and gives tests their way to use it."""

import os
import socket
import subprocess
import threading
import time
import traceback
from contextlib import ExitStack, closing, contextmanager, suppress
from ipaddress import ip_address

import pytest

from tests.system.harness.apiclient import ApiClient
from tests.system.harness.apiserver import write_credentials
from tests.system.harness.crds import write_stand_ins
from tests.system.harness.tools import TOOLS
from tests.system.harness.waiting import wait_for

from . import images, programs
from .keeper import in_cgroup
from .kuberay import RBAC, KubeRay
from .machine import Machine
from .namespaces import NamespaceRemover
from .pod import Pod, is_ready
from .policies import NetworkPlugin
from .storage import Provisioner
from .watches import Watches

PATIENCE = 400  # seconds
RETRY_PERIOD = 10  # seconds after which the stand-ins run, even if nothing has changed
# What a test leaves of these could change the outcome of a later one.
_CLUSTER_SCOPED = (
    ("v1", "Namespace"),
    (f"{RBAC}/v1", "ClusterRole"),
    (f"{RBAC}/v1", "ClusterRoleBinding"),
)
_CTR = "ctr", "--connect-timeout=120s", "--namespace=k8s.io"


@contextmanager
def running_node(folder, family="ipv4", *, for_operators=False):
    """Yield a Ready node. `folder` gets its kubeconfig, and the logs of its programs.

    `family` may also be "ipv6" or "dual". A node for real operators lacks our stand-ins for their
    CRDs and for KubeRay.
    """
    ranges = programs.FAMILIES[family]
    for name in ("programs", "workloads", "node-programs", "node-image"):
        if not (TOOLS / name / ".installed").exists():
            pytest.skip(f"the node needs .tools/{name}, which scripts/setup makes")
    with ExitStack() as stack:
        machine = stack.enter_context(Machine(folder))
        token = write_credentials(folder, programs.API_PORT, programs.api_names(ranges))
        api = stack.enter_context(closing(_Api(machine, folder, token)))
        node = Node(machine, api, ranges, for_operators)
        node.boot(folder)
        stack.enter_context(node.running_stand_ins())
        yield node


class Node:
    def __init__(self, machine, api, ranges, for_operators):
        self.machine, self.api, self.ranges = machine, api, ranges
        self._for_operators = for_operators
        self.kubeconfig = api.kubeconfig
        self._plugin = NetworkPlugin(machine, api, [each.node for each in ranges])
        self._stand_ins = (
            NamespaceRemover(api),
            Provisioner(machine, api),
            *([] if for_operators else [KubeRay(api)]),
            self._plugin,
        )
        self._reconciling = threading.Lock()
        self._hosts = {}

    def run(self, command, *, env=None, **options):
        """Run a program of this machine to its end, with a KUBECONFIG that reaches the node.

        The program sees this machine's files and the node's network, and ends with the node at the
        latest. `env` adds variables, and other keywords go to `subprocess.run`. The result has the
        output as text.
        """
        options = {"input": "", "timeout": PATIENCE, "text": True} | options
        command = in_cgroup(self.machine.cgroup, *command)
        with self.machine.entered():
            return subprocess.run(command, env=self._variables(env), capture_output=True, **options)

    def popen(self, command, *, env=None, **options):
        """Start a program as `run` does, and return its `subprocess.Popen`."""
        command = in_cgroup(self.machine.cgroup, *command)
        with self.machine.entered():
            return subprocess.Popen(command, env=self._variables(env), **options)

    def kubectl(self, *arguments):
        """Run a kubectl command that must succeed, and return its output."""
        done = self.run(["kubectl", *arguments])
        assert done.returncode == 0, done.stderr
        return done.stdout

    def connect(self, address, port, timeout=10):
        """Open a TCP connection from the node itself, which no NetworkPolicy stops."""
        with self.machine.entered():
            return socket.create_connection((address, port), timeout)

    def apply(self, objects, namespace="ml"):
        """Apply the objects, and make the namespaces that they need. Policies hold on return."""
        objects = list(objects)
        for name in {each["metadata"].get("namespace", namespace) for each in objects}:
            self._make_namespace(name)
        refusals = self.api.apply(objects, dry_run=False, namespace=namespace)
        assert not refusals, refusals
        self._reconcile()

    def start(self, manifest):
        """Create a Pod, and return it without waiting."""
        self._make_namespace(namespace := manifest["metadata"].get("namespace", "ml"))
        code, body = self.api.request("POST", f"/api/v1/namespaces/{namespace}/pods", manifest)
        assert code == 201, body
        return Pod(self, body)

    def pods(self, labels=None, namespace="ml", *, only_ready=False):
        """Return the pods that have these labels now, and are not being deleted."""
        return [
            Pod(self, each)
            for each in self.api.list("v1", "Pod", namespace)
            if (labels or {}).items() <= each["metadata"].get("labels", {}).items()
            and "deletionTimestamp" not in each["metadata"]
            and (is_ready(each) or not only_ready)
        ]

    def pod(self, labels, namespace="ml"):
        """Return a pod that has these labels, as soon as there is one."""
        return self.until(lambda: self.pods(labels, namespace), f"no pod has {labels}")[0]

    def rolled_out(self, name, namespace="ml"):
        """Return a pod of a Deployment, once all its pods are up to date and Ready."""
        identity = _core("Deployment", name, namespace) | {"apiVersion": "apps/v1"}

        def pods():
            stored = self.api.get(identity)
            spec, status = stored["spec"], stored["status"]
            counts = {status.get(key) for key in ("replicas", "updatedReplicas", "readyReplicas")}
            is_seen = status.get("observedGeneration") == stored["metadata"]["generation"]
            if not is_seen or counts != {spec["replicas"]}:
                return []
            ready = self.pods(spec["selector"]["matchLabels"], namespace, only_ready=True)
            own = [each for each in ready if "pod-template-hash" in each.labels]
            return len(own) == spec["replicas"] and own  # The status may count a deleted pod.

        return self.until(pods, f"{name} has not rolled out")[0].wait_ready()

    def alias_image(self, name, image):
        """Let pods run one of `images` under another name. Both names must have a registry."""
        self.machine.run(*_CTR, "images", "tag", "--force", image, name)

    def service_ip(self, name, namespace="ml"):
        return self.api.get(_core("Service", name, namespace))["spec"]["clusterIP"]

    def add_host(self, name, address):
        """Make the cluster's DNS answer for a name."""
        self._set_hosts(self._hosts | {name: address})
        self._wait_for_name(name, address)

    @contextmanager
    def network_plugin(self, refusal):
        """Meanwhile policies "reject" a call at once, "drop" its packets, or with None allow it."""

        def switch(to):
            with self._reconciling:
                self._plugin.refusal = to
                self._plugin.reconcile()

        before = self._plugin.refusal
        switch(refusal)
        try:
            yield
        finally:
            switch(before)

    def until(self, condition, failure, timeout=PATIENCE):
        """Return the condition's first true result. A time-out shows the pods and their logs.

        `failure` says what went wrong then. It is text, or a function that returns text.
        """
        explain = failure if callable(failure) else lambda: failure

        def check():
            self.machine.check_programs()
            return condition()

        return wait_for(check, timeout, lambda: f"{explain()}\n{self.describe()}")

    def describe(self):
        tables = ["get", "pods", "-A"], ["events", "-A", "--types=Warning"]
        parts = [self.run(["kubectl", *each]).stdout for each in tables]
        for pod in self.pods(namespace=None):
            parts.append(f"=== {pod.namespace}/{pod.name}\n{pod.logs()[-3000:]}")
        return "\n".join(parts)

    @contextmanager
    def emptied_after(self):
        """Remove, at the end, the namespaces, cluster-wide RBAC and hosts made meanwhile."""
        before, hosts = self._cluster_scoped(), self._hosts
        try:
            yield self
        finally:
            made = [each for each in self._cluster_scoped() if each not in before]
            self.api.delete(made)
            self._set_hosts(hosts)
            self.until(lambda: not any(map(self.api.get, made)), f"one of {made} is still there")

    def boot(self, folder):
        machine, ranges = self.machine, self.ranges
        programs.prepare(machine, ranges)
        for name in ("tls.crt", "tls.key", "tokens.csv", "kubeconfig"):
            machine.write(name, (folder / name).read_text())
        programs.start_api_server(machine, ranges)
        programs.start_containerd(machine, ranges)
        machine.run(*_CTR, "images", "import", "-", stdin=images.archive())
        self.until(self.api.is_ready, "the API server is not ready")
        if not self._for_operators:
            # Upstream's CRDs take long to load. The fixture `api` holds our output against them.
            (crds := folder / "crds").mkdir()
            self.api.install_crds(write_stand_ins(crds))
        programs.start_the_rest(machine, ranges)
        ready = ["kubectl", "wait", "--for=condition=Ready", "node/node"]
        self.until(lambda: self.run(ready).returncode == 0, "the node is not Ready")
        self._wait_for_name("kubernetes.default.svc.cluster.local", ranges[0].api_service)

    @contextmanager
    def running_stand_ins(self):
        stopping = threading.Event()
        kinds = {kind for each in self._stand_ins for kind in each.WATCHES}

        def loop():
            retried = time.monotonic()
            with closing(Watches(self.api, kinds)) as watches:
                while not stopping.wait(0.1):
                    changed = watches.changed(timeout=1)
                    if time.monotonic() > retried + RETRY_PERIOD:
                        changed, retried = kinds, time.monotonic()
                    try:
                        self._reconcile(changed)
                    except Exception:  # As a controller does, it tries again later.
                        traceback.print_exc()

        thread = threading.Thread(target=loop, daemon=True)
        thread.start()
        try:
            yield
        finally:
            stopping.set()
            thread.join()

    def _reconcile(self, changed=None):
        with self._reconciling:
            for each in self._stand_ins:
                if changed is None or changed & each.WATCHES:
                    each.reconcile()

    def _variables(self, env):
        cache = self.kubeconfig.with_name("kubectl-cache")
        own = {"KUBECONFIG": self.kubeconfig, "KUBECACHEDIR": cache}
        return {**os.environ, **own, **(env or {})}

    def _wait_for_name(self, name, address):
        wanted, server = ip_address(address), self.ranges[0].node
        header = bytes.fromhex("0001 0100 0001 0000 0000 0000")
        labels = b"".join(bytes([len(each)]) + each for each in f"{name}.".encode().split(b"."))
        record_type = bytes.fromhex({4: "0001 0001", 6: "001c 0001"}[wanted.version])
        family = socket.AF_INET6 if ":" in server else socket.AF_INET

        def resolves():
            with self.machine.entered(), socket.socket(family, socket.SOCK_DGRAM) as resolver:
                resolver.settimeout(2)
                resolver.sendto(header + labels + record_type, (server, 53))
                with suppress(TimeoutError):
                    return resolver.recv(512).endswith(wanted.packed)
            return False

        self.until(resolves, f"{name} does not resolve")

    def _set_hosts(self, hosts):
        if hosts != self._hosts:
            self._hosts = hosts
            self.machine.write("hosts", "".join(f"{ip} {host}\n" for host, ip in hosts.items()))

    def _cluster_scoped(self):
        return [
            _core(kind, each["metadata"]["name"]) | {"apiVersion": version}
            for version, kind in _CLUSTER_SCOPED
            for each in self.api.list(version, kind)
        ]

    def _make_namespace(self, name):
        self.api.request("POST", "/api/v1/namespaces", _core("Namespace", name))
        account = _core("ServiceAccount", "default", name)
        self.until(lambda: self.api.get(account), f"{name} has no default ServiceAccount")


class _Api(ApiClient):
    """The API server's client, which dials from the node's network."""

    def __init__(self, machine, folder, token):
        super().__init__(folder, programs.API_PORT, token)
        self._machine = machine

    def kubectl(self, *args, stdin=None):
        with self._machine.entered():
            return super().kubectl(*args, stdin=stdin)

    def watch(self, api_version, kind):
        with self._machine.entered():
            return super().watch(api_version, kind)

    def _send(self, *request):
        with self._machine.entered():
            try:
                return super()._send(*request)
            except TimeoutError:
                self.close()  # Or every later call would fail too.
                raise


def _core(kind, name, namespace=None):
    return {"apiVersion": "v1", "kind": kind, "metadata": {"name": name, "namespace": namespace}}
