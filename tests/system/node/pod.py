"""A pod on the node, seen as its user would see it: through the API server and kubectl."""

from . import services

# What a pod needs in place before it can start.
_NEEDED_BY_PODS = "ConfigMap", "PersistentVolumeClaim", "Secret", "ServiceAccount"


class PodError(Exception):
    """The pod is gone, or a command in it has failed."""


class InitContainerFailed(PodError):
    def __init__(self, pod, container, code, log):
        super().__init__(f"init container {container} of {pod} exited with {code}:\n{log}")


def is_ready(manifest):
    conditions = manifest["status"].get("conditions", [])
    return any(each["type"] == "Ready" and each["status"] == "True" for each in conditions)


class Pod:
    def __init__(self, node, manifest):
        self._node, self._manifest = node, manifest
        self.spec, metadata = manifest["spec"], manifest["metadata"]
        self.name, self.namespace = metadata["name"], metadata["namespace"]
        self.hostname = self.spec.get("hostname", self.name)
        self.labels = metadata.get("labels", {})

    @property
    def status(self):
        return self._stored()["status"]

    @property
    def ip(self):
        return self._node.until(lambda: self.status.get("podIP"), f"{self.name} has no address")

    @property
    def ips(self):
        return [each["ip"] for each in self.ip and self.status["podIPs"]]

    def wait_initialized(self):
        """Return the pod once its init containers are done, and the others have been started."""

        def has_started():
            for name, code in self._exits("initContainerStatuses", "state", "lastState").items():
                if code:
                    raise InitContainerFailed(self.name, name, code, self.logs(name))
            containers = self.status.get("containerStatuses")
            return containers and all("containerID" in each for each in containers)

        self._node.until(has_started, f"{self.name} has not started")
        return self

    def wait_ready(self):
        """Return the pod once it is Ready, and its Services lead to it.

        As in any cluster, a container may restart first.
        """
        self._node.until(
            lambda: is_ready(self._stored()) and services.have_caught_up(self._node, self),
            f"{self.name} is not Ready, or a Service does not lead to it",
        )
        return self

    def wait_exit(self, container=None):
        """Return the exit code of a container, by default the first."""
        name = container or self.spec["containers"][0]["name"]

        def exits():
            found = self._exits("containerStatuses", "lastState", "state")
            return name in found and found

        return self._node.until(exits, f"{name} of {self.name} has not ended")[name]

    def restarts(self):
        return {each["name"]: each["restartCount"] for each in self.status["containerStatuses"]}

    def exec(self, container, argv, *, stdin="", env=None, timeout=300, check=False):
        """Run `kubectl exec`. `env` changes the container's variables, and None unsets one."""
        if env:
            unset = [f"--unset={name}" for name, value in env.items() if value is None]
            given = [f"{name}={value}" for name, value in env.items() if value is not None]
            argv = ["env", *unset, *given, *argv]
        stdin = stdin.decode() if isinstance(stdin, bytes) else stdin
        options = [f"--container={container}", *(["--stdin"] if stdin else [])]
        command = ["kubectl", "exec", f"--namespace={self.namespace}", self.name, *options]
        done = self._node.run([*command, "--", *argv], input=stdin, timeout=timeout)
        if check and done.returncode:
            raise PodError(f"{argv} exited with {done.returncode}:\n{done.stdout}{done.stderr}")
        return done

    def logs(self, container=None):
        """Return what one container has printed since its last start, or what each one has."""
        if not container:
            containers = [*self.spec.get("initContainers", []), *self.spec["containers"]]
            logs = {each["name"]: self.logs(each["name"]) for each in containers}
            return "".join(f"--- {name}\n{log}" for name, log in logs.items() if log)
        path = f"/api/v1/namespaces/{self.namespace}/pods/{self.name}/log?container={container}"
        code, body = self._node.api.request("GET", path)
        return body["message"] if code == 200 else ""

    def listening_ports(self):
        tables = self.exec(self.spec["containers"][0]["name"], ["sh", "-c", "cat /proc/net/tcp*"])
        rows = map(str.split, tables.stdout.splitlines())
        return {int(row[1].split(":")[1], 16) for row in rows if row[3] == "0A"}

    def delete(self):
        """Delete the pod with one second's grace, and wait until it is gone."""
        self._node.kubectl("delete", "pod", "-n", self.namespace, self.name, "--grace-period=1")

    def _stored(self):
        stored = self._node.api.get(self._manifest)
        if not stored:
            raise PodError(f"{self.name} is gone")
        return stored

    def _exits(self, statuses, *states):
        return {
            each["name"]: each[state]["terminated"]["exitCode"]
            for each in self.status.get(statuses, [])
            for state in states
            if "terminated" in each[state]
        }


def idle(workload, *, run=(), only=None, labels=None):
    """Return a Pod of a Pod or Deployment, in which only the containers named in `run` work.

    The others, init containers too, sleep side by side with their own variables and mounts.
    `only` names the ones to keep of those. `labels` replace the pod's own, by which Services
    would select it.
    """
    template = workload["spec"].get("template", workload)
    spec = template["spec"]
    inits = spec.get("initContainers", [])
    containers = [*spec["containers"], *(each for each in inits if each["name"] not in run)]
    if only is not None:
        containers = [each for each in containers if each["name"] in (*run, *only)]
    spec = spec | {
        "restartPolicy": "Never",  # A failed init container stays, and so does its log.
        "initContainers": [each for each in inits if each["name"] in run],
        "containers": [each if each["name"] in run else _asleep(each) for each in containers],
    }
    labels = template["metadata"].get("labels") if labels is None else labels
    metadata = {
        "generateName": "idle-",
        "namespace": workload["metadata"]["namespace"],
        "labels": labels,
    }
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def for_pods(objects):
    """Return the objects that pods mount or run as, and none that would make a pod."""
    return [each for each in objects if each["kind"] in _NEEDED_BY_PODS]


def as_user(spec, uid):
    """Give a pod's spec another user, as OpenShift does. Return the spec."""
    spec["securityContext"] = spec.get("securityContext", {}) | {"runAsUser": uid, "fsGroup": uid}
    for each in [*spec.get("initContainers", []), *spec.get("containers", [])]:
        each.get("securityContext", {}).pop("runAsUser", None)
    return spec


def _asleep(container):
    dropped = "Probe", "lifecycle", "restartPolicy"
    kept = {key: value for key, value in container.items() if not key.endswith(dropped)}
    return kept | {"command": ["sleep", "infinity"], "args": []}
