"""The real operators take upstream's samples after a render, as they do before it."""

import re

import pytest
import yaml

from tests.feast.specs import CORPUS, OPERATOR
from tests.ray.specs import KINDS, OPENSHIFT, core
from tests.support import Objects, load

from .ray_specs import HEAD

REFUSAL = re.compile("Invalid.*|FailedToCreateHeadPod")


def read(file):
    """Return a sample's objects, fit for any test's namespace and for one node."""
    text = file.read_text(encoding="utf-8").replace("$KSA_NAME", "account")  # as its comment asks
    # The stand-in for a network plugin can't load the rules between dozens of workers.
    objects = load(re.sub(r"numOfHosts: \d{2,}", "numOfHosts: 4", text))
    for each in objects:
        each["metadata"].pop("namespace", None)
    return objects


def starts_at_once(resource):
    """Others wait for a queue, a schedule, another cluster or a Gateway."""
    spec = resource.get("spec", {})
    waits = any(spec.get(field) for field in ("suspend", "clusterSelector", "managedBy"))
    return resource["kind"] in KINDS[:3] and not waits and "gatewayClassName" not in str(spec)


def kuberay_refusals(namespace, objects):
    """Why KubeRay makes no head pod: nothing, if it makes one."""

    def refusals():
        reasons = (each["reason"] for each in namespace.list("v1", "Event"))
        return set(filter(REFUSAL.fullmatch, reasons))

    accounts = re.findall(r"'serviceAccountName': '(.+?)'", str(list(objects)))
    namespace.apply(core("ServiceAccount", name) for name in accounts)  # or no pod is admitted
    namespace.apply(each for each in objects if each["kind"] != "Route")
    namespace.until(lambda: namespace.list("v1", "Pod", HEAD) or refusals())
    return refusals()


@pytest.mark.usefixtures("with_kuberay")
def test_kuberay_makes_a_head_for_each_sample(plane, shared, subtests):
    started = 0
    for file in sorted((shared / "corpus/ray").glob("*.yaml")):
        for resource in filter(starts_at_once, read(file)):
            with subtests.test(file.name), plane.namespace(dry=True) as ours:
                if refusals := kuberay_refusals(ours, ours.render(resource, **OPENSHIFT)):
                    with plane.namespace(dry=True) as plain:  # Such as for a feature gate.
                        assert refusals == kuberay_refusals(plain, [resource])
                else:
                    started += 1
    assert started > 50


def server_summary(container):
    probe = container["readinessProbe"]
    return {
        "command": container["command"] + container.get("args", []),
        "ports": {(port["name"], port["containerPort"]) for port in container["ports"]},
        "probe": probe.get("tcpSocket") or {"path": "/"} | probe["httpGet"],
    }


def store_summary(objects):
    """What a store's clients and its servers' certificates depend on."""
    for service in objects.all("Service"):
        fields = ("name", "port", "targetPort", "appProtocol")
        ports = [[port.get(field) for field in fields] for port in service["spec"]["ports"]]
        yield f"Service {service['metadata']['name']}", ports
    for deployment in objects.all("Deployment"):
        name, spec = deployment["metadata"]["name"], deployment["spec"]
        yield f"Deployment {name}", spec["selector"]
        for container in spec["template"]["spec"]["containers"]:
            yield f"Deployment {name}, {container['name']}", server_summary(container)
    for config_map in objects.all("ConfigMap"):
        if (name := config_map["metadata"]["name"]).endswith("-client"):
            yield f"ConfigMap {name}", yaml.safe_load(config_map["data"]["feature_store.yaml"])


def feast_refusals(namespace, objects):
    """Why the operator gives up on their stores: nothing, if all become ready."""
    namespace.apply(objects)
    refusals = set()
    for each in namespace.list("feast.dev/v1", "FeatureStore"):
        status = namespace.status_when(each, lambda now: now.get("phase") in ("Ready", "Failed"))
        if status["phase"] == "Failed":
            refusals |= {c["message"] for c in status["conditions"] if c["status"] == "False"}
    return refusals


@pytest.mark.usefixtures("with_feast_operator")
@pytest.mark.parametrize("file", CORPUS, ids=lambda file: file.stem)
def test_the_feast_operator_makes_what_standalone_mode_does(plane, dry_namespace, file):
    objects = dry_namespace.render(read(file), feast=OPERATOR)
    if refusals := feast_refusals(dry_namespace, objects):
        assert all(each.endswith("not found") for each in refusals)  # The sample is not whole.
        with plane.namespace(dry=True) as plain:
            assert refusals == feast_refusals(plain, read(file))
        return
    assert dry_namespace.rewritten_by_sync(objects) == []

    if file.parent.name == "feast":  # The others are flat, and get a Deployment for each server.
        kinds = (("v1", "Service"), ("apps/v1", "Deployment"), ("v1", "ConfigMap"))
        real = Objects(each for kind in kinds for each in dry_namespace.list(*kind))
        ours = dry_namespace.render(read(file), feast={"renewal": "restart"})
        assert dict(store_summary(ours)) == dict(store_summary(real))
