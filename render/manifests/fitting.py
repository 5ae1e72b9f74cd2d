"""Fit a container of ours to a pod of the user's: the same QoS class and group."""

import re
from collections.abc import Iterable
from enum import StrEnum
from fractions import Fraction
from functools import cache

from render.manifests.pods import Pod
from render.manifests.resource import Json, Node

_COMPUTE = ("cpu", "memory")
_QUANTITY = re.compile(r"\+?([0-9]{1,30}\.?[0-9]{0,30}|\.[0-9]{1,30})([eE][-+]?[0-9]{1,2})?(\w*)")
_UNITS = {unit: Fraction(1000) ** power for power, unit in enumerate([*"num", "", *"kMGTPE"], -3)}
_UNITS |= {f"{unit}i": Fraction(1024) ** power for power, unit in enumerate("KMGTPE", 1)}


class QoS(StrEnum):
    GUARANTEED = "Guaranteed"
    BURSTABLE = "Burstable"
    BEST_EFFORT = "BestEffort"


def fitted(fragment: Json, pod: Pod) -> Json:
    """Return a fragment whose containers keep the pod's QoS class and share its main group."""
    gid = pod.main_container["securityContext"]["runAsGroup"]  # the pod's is inherited
    group, qos = {"runAsGroup": gid.value} if gid else {}, qos_of(pod)

    def fit(container: Json) -> Json:
        confined = {"securityContext": group | container.get("securityContext", {})}
        return sized(container | confined if group else container, qos)

    keys = [key for key in ("initContainers", "containers") if key in fragment]
    return fragment | {key: list(map(fit, fragment[key])) for key in keys}


def sized(container: Json, qos: QoS) -> Json:
    """Return the container, with resources that leave a pod in this class."""
    resources = container.get("resources", {})
    if qos is QoS.BEST_EFFORT:
        return {key: value for key, value in container.items() if key != "resources"}
    if qos is QoS.GUARANTEED and "limits" in resources:
        return container | {"resources": resources | {"requests": resources["limits"]}}
    return container


def run_as(pod: Pod, field: str) -> Node:
    """Return a field of the main container's securityContext, or else of the pod's."""
    return pod.main_container.at("securityContext", field) or pod.spec.at("securityContext", field)


def qos_of(pod: Pod) -> QoS:
    """Return the QoS class that the user's containers give a pod.

    A pod with resources of its own counts as BestEffort: they alone decide its class, and any of
    ours might exceed them.
    """
    if pod.spec["resources"] and qos_class([pod.spec]) is not QoS.BEST_EFFORT:
        return QoS.BEST_EFFORT
    return qos_class(pod.users_containers)


def qos_class(containers: Iterable[Node]) -> QoS:
    """Work out a QoS class as the API server does, once each request defaults to its limit."""
    found: set[QoS] = set()
    for container in containers:
        resources = container["resources"]
        limits = resources["limits"].mapping
        requests = limits | resources["requests"].mapping
        found |= {_class_of(str(requests.get(n) or 0), str(limits.get(n) or 0)) for n in _COMPUTE}
    is_mixed = len(found) > 1
    return QoS.BURSTABLE if is_mixed else next(iter(found), QoS.BEST_EFFORT)


@cache
def _class_of(request: str, limit: str) -> QoS:
    if _amount(request) != _amount(limit):
        return QoS.BURSTABLE
    return QoS.GUARANTEED if _amount(limit) else QoS.BEST_EFFORT


def _amount(text: str) -> Fraction | str:
    """Parse a quantity. Anything else, such as a variable for Flux to fill in, stays text."""
    match = _QUANTITY.fullmatch(text.strip())
    if not match or match[3] not in _UNITS:
        return text
    return Fraction(match[1] + (match[2] or "")) * _UNITS[match[3]]
