"""The pods of a RayCluster and of a RayJob's submitter. Tests use these through `kuberay`."""

import copy

SHELL = ("/bin/bash", "-c", "--")
# Ray would otherwise size itself for the whole machine.
SMALL = {"num-cpus": "1", "object-store-memory": "80000000"}
AGENT_PORT = "dashboard-agent-listen-port"
TAKES_BOOLEAN = ("include-dashboard", "include-log-monitor", "log-color")
WAIT_FOR_GCS = 'until ray health-check --address {}; do echo "no GCS yet"; sleep 1; done'


def labels(cluster, group, role):
    name = cluster["metadata"]["name"]
    result = {
        "app.kubernetes.io/created-by": "kuberay-operator",
        "app.kubernetes.io/name": "kuberay",
        "ray.io/identifier": f"{name}-{role}"[-63:],
        "ray.io/is-ray-node": "yes",
        **((group["template"].get("metadata") or {}).get("labels") or {}),
        **(group.get("labels") or {}),
        # The user can replace any label but these.
        "ray.io/cluster": name,
        "ray.io/group": group.get("groupName", "headgroup"),
        "ray.io/node-type": role,
    }
    if (cluster["metadata"].get("labels") or {}).get("ray.io/originated-from-crd") == "RayService":
        result["ray.io/serve"] = "false" if role == "head" else "true"
    return result


def token_secret_name(cluster):
    return cluster["spec"]["authOptions"].get("secretName") or cluster["metadata"]["name"][-50:]


def head(cluster, head_host):
    group = cluster["spec"]["headGroupSpec"]
    pod = _bare_pod(cluster, group, "head")
    params = {"dashboard-host": "0.0.0.0", **(group.get("rayStartParams") or {})}
    if cluster["spec"].get("enableInTreeAutoscaling"):
        params["no-monitor"] = "true"
        containers = pod["spec"]["containers"]
        containers.append(_autoscaler(cluster, containers[0].get("image")))
        for container in (containers[0], containers[-1]):
            _mount_scratch(pod, container, "ray-logs", "/tmp/ray", {})
    return _finish(pod, cluster, params, head_host, "127.0.0.1")


def worker(cluster, group, head_host):
    pod = _bare_pod(cluster, group, "worker")
    ray = pod["spec"]["containers"][0]
    address = f"{head_host}:{_gcs_port(cluster)}"
    # Neither envFrom nor workingDir is among the copied fields.
    copied = ("image", "env", "volumeMounts", "securityContext")
    wait = {field: copy.deepcopy(ray[field]) for field in copied if ray.get(field)}
    wait.update(name="wait-gcs-ready", command=list(SHELL), args=[WAIT_FOR_GCS.format(address)])
    _add_token(wait, cluster)
    _extend(pod["spec"], "initContainers", [wait])
    _extend(ray, "env", _head_variables(head_host))
    params = {"address": address, **(group.get("rayStartParams") or {})}
    return _finish(pod, cluster, params, head_host, head_host)


def submitter(job, cluster, head_host):
    head = cluster["spec"]["headGroupSpec"]["template"]["spec"]["containers"][0]
    default = {"containers": [{"name": "ray-job-submitter", "image": head.get("image")}]}
    template = copy.deepcopy(job["spec"].get("submitterPodTemplate") or {"spec": default})
    container, name = template["spec"]["containers"][0], job["metadata"]["name"]
    if not container.get("command"):
        ports = {port.get("name"): port["containerPort"] for port in head.get("ports") or []}
        address = f"http://{head_host}:{ports.get('dashboard', 8265)}"
        script = f"ray job submit --address {address} -- {job['spec'].get('entrypoint')}"
        container.update(command=list(SHELL), args=[script])
    _add_token(container, cluster)
    labels = {
        **((template.get("metadata") or {}).get("labels") or {}),
        # KubeRay adds these three from 1.7 on, and the Job controller the last two.
        "app.kubernetes.io/created-by": "kuberay-operator",
        "ray.io/originated-from-crd": "RayJob",
        "ray.io/originated-from-cr-name": name,
        "batch.kubernetes.io/job-name": name,
        "job-name": name,
    }
    namespace = job["metadata"]["namespace"]
    metadata = {"generateName": f"{name}-", "namespace": namespace, "labels": labels}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]}


def _bare_pod(cluster, group, role):
    template = copy.deepcopy(group["template"])
    parts = [cluster["metadata"]["name"], group.get("groupName")]
    metadata = {
        "generateName": f"{'-'.join(filter(None, parts))[:50]}-{role}-".lower(),
        "namespace": cluster["metadata"]["namespace"],
        "labels": labels(cluster, group, role),
        "annotations": (template.get("metadata") or {}).get("annotations") or {},
    }
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]}


def _finish(pod, cluster, params, head_host, gcs_host):
    ray = pod["spec"]["containers"][0]
    params = {**SMALL, "metrics-export-port": "8080", AGENT_PORT: "52365", **params}
    role = pod["metadata"]["labels"]["ray.io/node-type"]
    start = _start_command(role, {**params, "block": "true"})
    own = " ".join([*(ray.get("command") or []), *(ray.get("args") or [])])
    annotations = {
        **pod["metadata"]["annotations"],
        **(cluster["metadata"].get("annotations") or {}),
    }
    keeps_own = annotations.get("ray.io/overwrite-container-cmd", "").lower() == "true"
    if not keeps_own and "ray start" not in own:
        script = f"ulimit -n hard; {start}"
        ray.update(command=list(SHELL), args=[f"{own} && {script}" if own else script])
    if "plasma-directory" not in params:
        _mount_scratch(pod, ray, "shared-mem", "/dev/shm", {"medium": "Memory"})
    for container in pod["spec"].get("initContainers") or []:
        _extend(container, "env", _head_variables(head_host))
    _add_token(ray, cluster)
    _extend(ray, "env", [*_identity(cluster), _variable("KUBERAY_GEN_RAY_START_CMD", start)])
    port = _gcs_port(cluster)
    _add_missing(ray, _variable("RAY_PORT", port), _variable("RAY_ADDRESS", f"{gcs_host}:{port}"))
    health = {"path": "/api/healthz", "port": int(params[AGENT_PORT])}
    ray.setdefault("readinessProbe", {"httpGet": health})
    return pod


def _start_command(role, params):
    words = ["ray", "start", "--head"] if role == "head" else ["ray", "start"]
    for name, value in sorted(params.items()):
        if name in TAKES_BOOLEAN or value.lower() not in ("true", "false"):
            words.append(f"--{name}={value}")
        elif value.lower() == "true":
            words.append(f"--{name}")
    return " ".join(words)


def _autoscaler(cluster, image):
    """It inherits only the image from the Ray container."""
    options = copy.deepcopy(cluster["spec"].get("autoscalerOptions") or {})
    run = (
        "ray kuberay-autoscaler"
        " --cluster-name $(RAY_CLUSTER_NAME) --cluster-namespace $(RAY_CLUSTER_NAMESPACE)"
    )
    container = {"name": "autoscaler", "image": image, "command": list(SHELL), "args": [run]}
    container["env"] = _identity(cluster)
    _add_token(container, cluster)
    for field in ("env", "envFrom", "volumeMounts"):
        _extend(container, field, options.get(field) or [])
    replaced = ("image", "imagePullPolicy", "resources", "securityContext", "command", "args")
    return container | {field: options[field] for field in replaced if options.get(field)}


def _add_token(container, cluster):
    auth = cluster["spec"].get("authOptions") or {}
    if auth.get("mode") != "token":
        return
    if auth.get("enableK8sTokenAuth"):
        proof = _variable("RAY_ENABLE_K8S_TOKEN_AUTH", "true")
    else:
        key = {"name": token_secret_name(cluster), "key": "auth_token"}
        proof = {"name": "RAY_AUTH_TOKEN", "valueFrom": {"secretKeyRef": key}}
    _add_missing(container, _variable("RAY_AUTH_MODE", "token"), proof)


def _mount_scratch(pod, container, name, path, empty_dir):
    if any(mount["mountPath"] == path for mount in container.get("volumeMounts") or []):
        return
    _extend(container, "volumeMounts", [{"name": name, "mountPath": path}])
    if all(volume["name"] != name for volume in pod["spec"].get("volumes") or []):
        _extend(pod["spec"], "volumes", [{"name": name, "emptyDir": empty_dir}])


def _gcs_port(cluster):
    return (cluster["spec"]["headGroupSpec"].get("rayStartParams") or {}).get("port", "6379")


def _identity(cluster):
    return [
        _variable("RAY_CLUSTER_NAME", cluster["metadata"]["name"]),
        _variable("RAY_CLUSTER_NAMESPACE", cluster["metadata"]["namespace"]),
    ]


def _head_variables(head_host):
    return [_variable("FQ_RAY_IP", head_host), _variable("RAY_IP", head_host.split(".")[0])]


def _variable(name, value):
    return {"name": name, "value": value}


def _add_missing(container, *variables):
    present = {variable["name"] for variable in container.get("env") or []}
    _extend(container, "env", [each for each in variables if each["name"] not in present])


def _extend(owner, field, items):
    owner[field] = [*(owner.get(field) or []), *items]
