"""One played pod. Nothing restarts: a crash is reported, not hidden."""

import subprocess
import threading

from . import probes
from .environment import command_line, declared_variables
from .errors import InitContainerFailed, PodError
from .images import image_for
from .sandbox import Sandbox
from .volumes import Volumes
from .waiting import wait_for


class Pod:
    def __init__(self, cluster, manifest, *, host, node, folder, uid, skip):
        self.manifest = manifest
        self.spec = manifest["spec"]
        self.name = manifest["metadata"]["name"]
        self.namespace = manifest["metadata"]["namespace"]
        self.labels = manifest["metadata"].get("labels") or {}
        self.host, self.node = host, node
        self.hostname = host.name
        self.ips = host.addresses
        self.ip = self.ips[0]
        self.folder = folder
        self.hosts_file = folder / "hosts"
        self._security = self.spec.get("securityContext") or {}
        # OpenShift gives a pod an fsGroup along with its arbitrary user.
        self.fs_group = self._security.get("fsGroup", uid)
        self._cluster = cluster
        self._uid = uid
        self._init = [c for c in self.spec.get("initContainers") or [] if c["name"] not in skip]
        self._main = [c for c in self.spec["containers"] if c["name"] not in skip]
        self._volumes = Volumes(self, cluster.store, cluster.folder / "claims")
        self._sandboxes = {}
        self._processes = {}
        self._lock = threading.RLock()
        self._stopped = False
        self._error = None
        self._starter = threading.Thread(target=self._start_containers, daemon=True)

    def begin(self):
        self._starter.start()

    def wait_initialized(self, timeout=120):
        """Returns when init containers are done and the others have been started."""
        self._starter.join(timeout)
        if self._starter.is_alive():
            raise TimeoutError(f"{self.name} is still in init after {timeout} s:\n{self.logs()}")
        if self._error:
            raise self._error
        return self

    def wait_ready(self, timeout=180):
        """Returns when every startup and readiness probe passes."""
        self.wait_initialized(timeout)
        wait_for(
            lambda: not self._unready(),
            timeout,
            lambda: f"{self.name} is not ready: {self._unready()}\n{self.logs()}",
        )
        self._cluster.sync_services()
        return self

    def wait_exit(self, container=None, timeout=180):
        """The exit code of a container, by default the first."""
        self.wait_initialized(timeout)
        try:
            return self._processes[container or self._main[0]["name"]].wait(timeout)
        except subprocess.TimeoutExpired:
            raise TimeoutError(
                f"{self.name} still runs after {timeout} s:\n{self.logs()}"
            ) from None

    def exec(self, container, argv, *, stdin="", env=None, timeout=120, check=False):
        """Runs argv as the container's user, with its files and variables (None unsets one).

        Also works for a container that has finished or was skipped.
        """
        self._cluster.sync_services()
        data = stdin.encode() if isinstance(stdin, str) else stdin
        with self._lock:
            process = self._sandbox(container).spawn(argv, stdin=data, env=env)
        try:
            code = process.wait(timeout)
        except subprocess.TimeoutExpired:
            process.kill()
            output = process.stdout.text() + process.stderr.text()
            raise TimeoutError(f"{argv} still ran after {timeout} s:\n{output}") from None
        stdout, stderr = process.stdout.text(), process.stderr.text()
        if check and code:
            raise PodError(f"{argv} exited with {code}:\n{stdout}{stderr}")
        return subprocess.CompletedProcess(argv, code, stdout, stderr)

    def sync_volumes(self):
        """Swaps in the Secrets and ConfigMaps that were added since, as the kubelet does."""
        self._volumes.sync()

    def logs(self, container=None):
        if container:
            return self._processes[container].stdout.text()
        return "".join(f"--- {name}\n{self.logs(name)}" for name in list(self._processes))

    def port_number(self, port, containers=None):
        """Resolves a port's name. None if no container declares it."""
        if isinstance(port, int):
            return port
        declared = (p for c in containers or self.spec["containers"] for p in c.get("ports") or [])
        return next((p["containerPort"] for p in declared if p.get("name") == port), None)

    def stop(self):
        with self._lock:
            if self._stopped:
                return
            self._stopped = True
            for sandbox in self._sandboxes.values():
                sandbox.close()
        for process in self._processes.values():
            process.wait()
        self._cluster.forget(self)
        if self.host is not self.node:
            self.host.close()

    def _start_containers(self):
        try:
            for container in self._init:
                process = self._launch(container)
                if container.get("restartPolicy") == "Always":  # A sidecar.
                    continue
                name, code = container["name"], process.wait()
                with self._lock:
                    self._sandboxes.pop(name).close()
                if code:
                    raise InitContainerFailed(self.name, name, code, self.logs(name))
            for container in self._main:
                self._launch(container)
        except BaseException as error:  # Raised again in the thread that waits for the pod.
            self._error = error

    def _launch(self, container):
        name = container["name"]
        self._cluster.sync_services()
        argv = command_line(container, self._variables(container))
        with self._lock:
            self._processes[name] = self._sandbox(name).spawn(argv, merge_output=True)
            return self._processes[name]

    def _unready(self):
        for container in self._main:
            name = container["name"]
            if self._processes[name].poll() is not None:
                code = self._processes[name].wait()
                raise PodError(f"{name} of {self.name} exited with {code}:\n{self.logs()}")
        for container in self._main:
            for kind in ("startupProbe", "readinessProbe"):
                probe, fabric = container.get(kind), self._cluster.network.fabric
                if probe and (reason := probes.failure(probe, self, container, fabric)):
                    return f"{kind} of {container['name']}: {reason}"
        return None

    def _variables(self, container):
        services = {
            "KUBERNETES_SERVICE_HOST": self._cluster.api_address,
            "KUBERNETES_SERVICE_PORT": "443",
        }
        return declared_variables(container, self, self._cluster.store, services)

    def _sandbox(self, name):
        if self._stopped:
            raise PodError(f"{self.name} was stopped")
        if name not in self._sandboxes:
            containers = [*(self.spec.get("initContainers") or []), *self.spec["containers"]]
            container = {each["name"]: each for each in containers}[name]
            image = image_for(self)
            variables = {"HOSTNAME": self.host.name, **image.variables()}
            variables |= self._variables(container)
            self._sandboxes[name] = Sandbox(self.host, self._plan(container, image), variables)
        return self._sandboxes[name]

    def _plan(self, container, image):
        security = {**self._security, **(container.get("securityContext") or {})}
        uid = self._uid or security.get("runAsUser", image.uid)
        if uid == 0:
            raise PodError(f"{container['name']} asks for root, which is not played: pass a uid")
        gid = security.get("runAsGroup", image.gid if uid == image.uid else 0)
        groups = [gid, self.fs_group, *security.get("supplementalGroups", [])]
        return {
            "stage": str(self.folder / "stage"),
            "uid": uid,
            "gid": gid,
            "groups": [group for group in groups if group is not None],
            "home": image.home,
            "home_owner": (image.uid, image.gid) if image.closed_home else (uid, gid),
            "cwd": container.get("workingDir") or image.home,
            "files": image.files(),
            "binds": [(str(self.hosts_file), "/etc/hosts", True), *self._volumes.binds(container)],
            "read_only": security.get("readOnlyRootFilesystem", False),
        }
