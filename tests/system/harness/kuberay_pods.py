"""The pods of a RayCluster and of a RayJob's submitter. Tests use these through `kuberay`."""

import copy

SHELL = ("/bin/bash", "-c", "--")
# Ray would otherwise size itself for the whole machine.
SMALL = {"num-cpus": "1", "object-store-memory": "80000000"}
AGENT_PORT = "dashboard-agent-listen-port"
TAKES_BOOLEAN = ("include-dashboard", "include-log-monitor", "log-color")
TOKEN_PATH = "/var/run/secrets/ray.io/serviceaccount"
WAIT_FOR_GCS = 'until ray health-check --address {}; do echo "no GCS yet"; sleep 1; done'


def labels(cluster, group, role):
    name = cluster["metadata"]["name"]
    result = {
        "app.kubernetes.io/created-by": "kuberay-operator",
        "app.kubernetes.io/name": "kuberay",
        "ray.io/identifier": f"{name}-{role}",
        "ray.io/is-ray-node": "yes",
        **((group["template"].get("metadata") or {}).get("labels") or {}),
        **(group.get("labels") or {}),
        # The user can replace any label but these.
        "ray.io/cluster": name,
        "ray.io/group": group.get("groupName", "headgroup"),
        "ray.io/node-type": role,
    }
    if role == "worker":
        result["ray.io/worker-group-replica-index"] = "0"
    if (cluster["metadata"].get("labels") or {}).get("ray.io/originated-from-crd") == "RayService":
        result["ray.io/serve"] = "false" if role == "head" else "true"
    return result


def token_secret_name(cluster):
    own = cluster["spec"]["authOptions"].get("secretName")
    return own or _shortened(cluster["metadata"]["name"])


def guaranteed(cpu, memory):
    return {bound: {"cpu": cpu, "memory": memory} for bound in ("requests", "limits")}


def head(cluster, head_host):
    group = cluster["spec"]["headGroupSpec"]
    pod = _bare_pod(cluster, group, "head")
    params = {"dashboard-host": "0.0.0.0", **(group.get("rayStartParams") or {})}
    if cluster["spec"].get("enableInTreeAutoscaling"):
        params["no-monitor"] = "true"
        account = pod["spec"].get("serviceAccountName") or cluster["metadata"]["name"]
        pod["spec"]["serviceAccountName"] = _shortened(account)
        containers = pod["spec"]["containers"]
        containers.append(_autoscaler(cluster, containers[0].get("image")))
        if version := (cluster["spec"].get("autoscalerOptions") or {}).get("version"):
            is_v2 = _variable("RAY_enable_autoscaler_v2", str(version == "v2").lower())
            _extend(containers[0], "env", [is_v2])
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
    wait["resources"] = guaranteed("200m", "256Mi")
    _add_token(wait, cluster)
    _extend(pod["spec"], "initContainers", [wait])
    _extend(ray, "env", _head_variables(head_host))
    params = {"address": address, **(group.get("rayStartParams") or {})}
    return _finish(pod, cluster, params, head_host, head_host)


def submitter(job, cluster, head_host):
    head = cluster["spec"]["headGroupSpec"]["template"]["spec"]["containers"][0]
    resources = guaranteed("1", "1Gi") | {"requests": {"cpu": "500m", "memory": "200Mi"}}
    own = {"name": "ray-job-submitter", "image": head.get("image"), "resources": resources}
    default = {"containers": [own]}
    template = copy.deepcopy(job["spec"].get("submitterPodTemplate") or {"spec": default})
    container, name = template["spec"]["containers"][0], job["metadata"]["name"]
    ports = {port.get("name"): port["containerPort"] for port in head.get("ports") or []}
    address = f"{head_host}:{ports.get('dashboard', 8265)}"
    if not container.get("command"):
        script = f"ray job submit --address http://{address} -- {job['spec'].get('entrypoint')}"
        container.update(command=list(SHELL), args=[script])
    _extend(container, "env", [_variable("RAY_DASHBOARD_ADDRESS", address)])
    _add_token(container, cluster)
    _add_token_volume(template, cluster)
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
    _add_token_volume(pod, cluster)
    if all(port.get("name") != "metrics" for port in ray.get("ports") or []):
        _extend(ray, "ports", [{"name": "metrics", "containerPort": 8080}])
    node = [
        _field("RAY_CLOUD_INSTANCE_ID", "metadata.name"),
        _field("RAY_NODE_TYPE_NAME", "metadata.labels['ray.io/group']"),
    ]
    _extend(ray, "env", [*_identity(), *node, _variable("KUBERAY_GEN_RAY_START_CMD", start)])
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
    container["resources"] = guaranteed("500m", "512Mi")
    own_pod = _field("RAY_HEAD_POD_NAME", "metadata.name")
    container["env"] = [*_identity(), own_pod, _variable("KUBERAY_CRD_VER", "v1")]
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
        mount = {"name": "ray-token", "mountPath": TOKEN_PATH, "readOnly": True}
        _extend(container, "volumeMounts", [mount])
    else:
        key = {"name": token_secret_name(cluster), "key": "auth_token"}
        proof = {"name": "RAY_AUTH_TOKEN", "valueFrom": {"secretKeyRef": key}}
    _add_missing(container, _variable("RAY_AUTH_MODE", "token"), proof)


def _add_token_volume(pod, cluster):
    if (cluster["spec"].get("authOptions") or {}).get("enableK8sTokenAuth"):
        sources = [{"serviceAccountToken": {"path": "token"}}]
        _extend(pod["spec"], "volumes", [{"name": "ray-token", "projected": {"sources": sources}}])


def _shortened(name):
    """Its last 50 characters, made to start with a letter."""
    name = name[-50:]
    return name if name[0].isalpha() else f"r{name[1:]}"


def _mount_scratch(pod, container, name, path, empty_dir):
    if any(mount["mountPath"] == path for mount in container.get("volumeMounts") or []):
        return
    _extend(container, "volumeMounts", [{"name": name, "mountPath": path}])
    if all(volume["name"] != name for volume in pod["spec"].get("volumes") or []):
        _extend(pod["spec"], "volumes", [{"name": name, "emptyDir": empty_dir}])


def _gcs_port(cluster):
    return (cluster["spec"]["headGroupSpec"].get("rayStartParams") or {}).get("port", "6379")


def _identity():
    return [
        _field("RAY_CLUSTER_NAME", "metadata.labels['ray.io/cluster']"),
        _field("RAY_CLUSTER_NAMESPACE", "metadata.namespace"),
    ]


def _head_variables(head_host):
    return [_variable("FQ_RAY_IP", head_host), _variable("RAY_IP", head_host.split(".")[0])]


def _variable(name, value):
    return {"name": name, "value": value}


def _field(name, path):
    return {"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}}


def _add_missing(container, *variables):
    present = {variable["name"] for variable in container.get("env") or []}
    _extend(container, "env", [each for each in variables if each["name"] not in present])


def _extend(owner, field, items):
    owner[field] = [*(owner.get(field) or []), *items]
