"""Find the containers of ours whose image is not published for the nodes that may get them."""

import re
from collections.abc import Iterator

from render import annotations, codes
from render.manifests.pods import Pod
from render.manifests.resource import Node
from render.problems import Problem, problem

_ARCH_LABELS = ("kubernetes.io/arch", "beta.kubernetes.io/arch")
# The images that are published for amd64 alone, each with its remedy.
_AMD64_ONLY = (
    (
        re.compile(r"quay\.io/openshift/origin-oauth-proxy:.*"),
        "Set images.oauthProxy to what `oc adm release info --image-for=oauth-proxy` prints.",
    ),
    (
        re.compile(r"quay\.io/openshift/origin-cli:.*"),
        "Remove that image from the spec and the config. The default one runs on arm64.",
    ),
    (
        re.compile(r"(docker|quay)\.io/feastdev/feature-server:0\.([0-5]?[0-9]|60)\.[0-9]+"),
        "Use Feast 0.61 or later, or an image that you build.",
    ),
)


def architecture_problems(pod: Pod) -> Iterator[Problem]:
    """Warn of each such image in a pod that asks for arm64. Note it if any node may get the pod."""
    is_ours = annotations.is_ours(pod.template.resource)
    containers = pod.all_containers if is_ours else pod.our_containers
    for image, at in {each["image"].text: each["image"] for each in containers}.items():
        if remedy := next((text for known, text in _AMD64_ONLY if known.fullmatch(image)), ""):
            message = f"{image} is published only for amd64, so it won't start on"
            wanted = _architectures(pod)
            if others := " or ".join(sorted(wanted - {"amd64"})):
                yield problem(
                    codes.MAY_NOT_START, at, f"{message} this pod's {others} nodes", remedy
                )
            elif not wanted:
                yield problem(codes.MAY_NOT_START, at, f"{message} arm64", remedy, severity="note")


def _architectures(pod: Pod) -> set[str]:
    """Return the architectures that a pod's scheduling or its first image names."""
    spec = pod.spec
    if selected := {spec["nodeSelector"][label].text for label in _ARCH_LABELS} - {""}:
        return selected
    affinity = spec["affinity"]["nodeAffinity"]
    terms: list[Node] = [
        *affinity["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"],
        *(
            each["preference"]
            for each in affinity["preferredDuringSchedulingIgnoredDuringExecution"]
        ),
    ]
    found = {
        value.text
        for term in terms
        for rule in term["matchExpressions"]
        if rule["key"].text in _ARCH_LABELS and rule["operator"].text == "In"
        for value in rule["values"]
    }
    # Some clouds taint their arm64 nodes, and Ray's images for them have a tag of their own.
    found |= {
        each["value"].text for each in spec["tolerations"] if each["key"].text in _ARCH_LABELS
    }
    if re.search(r":.*\b(aarch64|arm64)\b", pod.main_container["image"].text):
        found.add("arm64")
    return found - {""}
