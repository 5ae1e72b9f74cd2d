"""Tells whether Services have caught up with their pods, which takes two programs a moment."""

import re

# kube-proxy names each endpoint's chain endpoint-HASH-NAMESPACE/SERVICE/PROTOCOL/PORT__IP/NUMBER.
_ENDPOINT = r"goto endpoint-\w+-{namespace}/{name}/\w+/[\w-]*__([\w.]+)/"


def have_caught_up(node, pod):
    """Whether each Service that selects the pod leads to its Ready pods, and to no former one."""
    return all(
        _has_caught_up(node, each)
        for each in node.api.list("v1", "Service", pod.namespace)
        if (selector := each["spec"].get("selector")) and selector.items() <= pod.labels.items()
    )


def _has_caught_up(node, service):
    metadata, spec = service["metadata"], service["spec"]
    slices = [
        each
        for each in node.api.list("discovery.k8s.io/v1", "EndpointSlice", metadata["namespace"])
        if each["metadata"]["labels"].get("kubernetes.io/service-name") == metadata["name"]
    ]
    listed = {
        endpoint["targetRef"]["name"]
        for endpoint in _endpoints(slices)
        if endpoint["conditions"]["serving"] and not endpoint["conditions"]["terminating"]
    }
    ready = node.pods(spec["selector"], metadata["namespace"], only_ready=True)
    if listed != {each.name for each in ready}:
        return False
    if spec["clusterIP"] == "None":  # kube-proxy has no part in a headless Service.
        return True
    wanted = {
        endpoint["addresses"][0].replace(":", ".")
        for endpoint in _endpoints(each for each in slices if each["ports"])
        if endpoint["conditions"]["ready"]
    }
    rules = node.machine.run("nft", "list", "ruleset")
    return wanted == set(re.findall(_ENDPOINT.format_map(metadata), rules))


def _endpoints(slices):
    return [endpoint for each in slices for endpoint in each["endpoints"] or []]
