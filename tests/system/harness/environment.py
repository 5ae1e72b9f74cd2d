"""Builds a container's environment and command line by the kubelet's rules."""

import re

from .errors import PodError

KEY_SOURCES = {"secretKeyRef": "Secret", "configMapKeyRef": "ConfigMap"}
WHOLE_SOURCES = {"secretRef": "Secret", "configMapRef": "ConfigMap"}


def expand(text, variables):
    """Replaces $(NAME) where NAME is known, and $$ with $."""
    return re.sub(
        r"\$\$|\$\(([^)]*)\)",
        lambda match: "$" if match[0] == "$$" else variables.get(match[1], match[0]),
        text,
    )


def command_line(container, variables):
    if not container.get("command"):
        raise PodError(f"{container['name']} has no command, and images are not played: skip it")
    return [expand(word, variables) for word in container["command"] + container.get("args", [])]


def declared_variables(container, pod, store, service_variables):
    variables = dict(service_variables)
    for source in container.get("envFrom") or []:
        for field, kind in WHOLE_SOURCES.items():
            if ref := source.get(field):
                data = store.data(kind, pod.namespace, ref["name"], ref.get("optional"))
                prefix = source.get("prefix", "")
                variables |= {prefix + key: value.decode() for key, value in data.items()}
    for entry in container.get("env") or []:
        if source := entry.get("valueFrom"):
            value = _referenced_value(source, pod, store)
        else:
            value = expand(entry.get("value", ""), variables)
        if value is not None:
            variables[entry["name"]] = value
    return variables


def field_value(path, pod):
    if match := re.fullmatch(r"metadata\.(labels|annotations)\['(.+)'\]", path):
        return (pod.manifest["metadata"].get(match[1]) or {}).get(match[2], "")
    fields = {
        "metadata.name": pod.name,
        "metadata.namespace": pod.namespace,
        "spec.nodeName": pod.node.name,
        "spec.serviceAccountName": pod.spec.get("serviceAccountName", "default"),
        "status.hostIP": pod.node.addresses[0],
        "status.hostIPs": ",".join(pod.node.addresses),
        "status.podIP": pod.ip,
        "status.podIPs": ",".join(pod.ips),
    }
    if path not in fields:
        raise PodError(f"fieldRef {path} is not played")
    return fields[path]


def _referenced_value(source, pod, store):
    if "fieldRef" in source:
        return field_value(source["fieldRef"]["fieldPath"], pod)
    for field, kind in KEY_SOURCES.items():
        if ref := source.get(field):
            data = store.data(kind, pod.namespace, ref["name"], ref.get("optional"))
            if ref["key"] in data:
                return data[ref["key"]].decode()
            if ref.get("optional"):
                return None
            raise PodError(f"{kind} {ref['name']} has no key {ref['key']}")
    raise PodError(f"valueFrom {sorted(source)} is not played")
