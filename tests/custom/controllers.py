"""The pods that KServe 0.20 and Argo Workflows 4.1 make, in the fields that tls-render edits.

Written from their source, and apart from the code under test.
"""

import copy
from itertools import chain

KEYS = {"volumeMounts": "mountPath"} | dict.fromkeys(
    ("env", "volumes", "sidecars", "initContainers"), "name"
)


def merged(base, patch):
    """A strategic merge."""
    result = copy.deepcopy(base)
    for key, value in patch.items():
        if key in KEYS and key in result:
            items = {each[KEYS[key]]: each for each in result[key]}
            for each in value:
                items[each[KEYS[key]]] = merged(items.get(each[KEYS[key]], {}), each)
            result[key] = list(items.values())
        elif isinstance(value, dict):
            result[key] = merged(result.get(key, {}), value)
        else:
            result[key] = copy.deepcopy(value)
    return result


def overridden(base, patch):
    """A merge in which a list that is not empty replaces the other."""
    return base | {
        key: overridden(base.get(key, {}), value) if isinstance(value, dict) else value
        for key, value in patch.items()
        if value
    }


def as_pod(name, resource, metadata, spec):
    """Raises where the API server would refuse the pod."""
    volumes = [each["name"] for each in spec["volumes"]]
    assert len(volumes) == len(set(volumes))
    for container in (*spec["initContainers"], *spec["containers"]):
        mounts = container.get("volumeMounts", [])
        assert len(mounts) == len({each["mountPath"] for each in mounts}), container
        assert {each["name"] for each in mounts} <= set(volumes), container
    metadata = metadata | {"name": name, "namespace": resource["metadata"].get("namespace")}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def kserve_pods(resource):
    spec = resource["spec"]
    components = {
        key: spec[key] for key in ("predictor", "transformer", "explainer") if key in spec
    }
    for each in spec.get("canary", []):
        components[each["predictor"]["name"]] = overridden(spec["predictor"], each["predictor"])
    if "workerSpec" in spec["predictor"]:
        shared = {key: spec["predictor"].get(key, {}) for key in ("labels", "annotations")}
        components["worker"] = spec["predictor"]["workerSpec"] | shared
    pods = {}
    for name, component in components.items():
        servers = [
            value | {"name": "kserve-container"}
            for key, value in component.items()
            if isinstance(value, dict) and key not in ("labels", "annotations", "workerSpec")
        ]
        metadata = {
            key: resource["metadata"].get(key, {}) | component.get(key, {})
            for key in ("labels", "annotations")
        }
        fields = {key: component.get(key, []) for key in ("initContainers", "volumes")}
        fields["containers"] = servers + component.get("containers", [])
        pods[name] = as_pod(name, resource, metadata, fields)
    return pods


def argo_pods(resource, run_by=None):
    """`run_by` is the spec of another workflow, which names these templates in a templateRef."""
    own = resource["spec"].get("workflowSpec", resource["spec"])
    workflow, templates = own if run_by is None else run_by, list(own["templates"])
    for each in templates:
        steps = [*chain(*each.get("steps", [])), *each.get("dag", {}).get("tasks", [])]
        templates += [step["inline"] | {"name": step["name"]} for step in steps if "inline" in step]
    return {
        each["name"]: _argo_pod(each, kind, workflow, resource)
        for each in templates
        for kind in ("container", "script", "containerSet")
        if kind in each
    }


def _argo_pod(template, kind, workflow, resource):
    template = merged(workflow.get("templateDefaults", {}), template)
    if kind == "containerSet":
        shared = template[kind].get("volumeMounts", [])
        mains = [
            each | {"volumeMounts": each.get("volumeMounts", []) + shared}
            for each in template[kind]["containers"]
        ]
    else:
        mains = [template[kind] | {"name": "main"}]
    mirrored = next((each.get("volumeMounts", []) for each in mains if each["name"] == "main"), [])
    init, sidecars = (template.get(key, []) for key in ("initContainers", "sidecars"))
    for each in (*init, *sidecars):
        if each.pop("mirrorVolumeMounts", False):
            each["volumeMounts"] = each.get("volumeMounts", []) + mirrored
    used = {m["name"] for each in (*mains, *init, *sidecars) for m in each.get("volumeMounts", [])}
    volumes = template.get("volumes", [])
    used -= {each["name"] for each in volumes}
    volumes += [each for each in workflow.get("volumes", []) if each["name"] in used]
    spec = {"initContainers": init, "containers": mains + sidecars, "volumes": volumes}
    spec["restartPolicy"] = "Never"
    if account := template.get("serviceAccountName", workflow.get("serviceAccountName")):
        spec["serviceAccountName"] = account
    metadata = merged(workflow.get("podMetadata", {}), template.get("metadata", {}))
    return as_pod(template["name"], resource, metadata, spec)
