"""Short ways to write FeatureStores, and to look into what they become."""

import pytest
import yaml

from tests.system.harness.tools import CHECKOUT, SHARED

CORPUS = sorted(SHARED.glob("corpus/feast*/*.yaml"))
SERVED_REGISTRY = {"local": {"server": {}}}
ALL_SERVERS = {"registry": SERVED_REGISTRY, "offlineStore": {"server": {}}, "ui": {}}
OPERATOR = {"mode": "operator"}
RESTART = {"renewal": "restart"}
MODES = pytest.mark.parametrize("mode", [{}, OPERATOR], ids=["standalone", "operator"])


def store(name="demo", services=None, *, version="v1", namespace="ml", annotations=None, **spec):
    metadata = {"name": name, "namespace": namespace, "annotations": annotations or {}}
    spec = {"feastProject": "demo"} | ({} if services is None else {"services": services}) | spec
    return {
        "apiVersion": f"feast.dev/{version}",
        "kind": "FeatureStore",
        "metadata": metadata,
        "spec": spec,
    }


def flat_store(name="demo", **services):
    defaults = {"offlineStore": {}, "onlineStore": {}}
    return store(name, defaults | services, version="v1alpha1")


def online(**server):
    """Services with nothing but this online server."""
    return {"onlineStore": {"server": server}}


def secret(name, namespace="ml", **files):
    metadata = {"name": name, "namespace": namespace}
    return {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": files}


def config_map(name, namespace="ml", **files):
    metadata = {"name": name, "namespace": namespace}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": files}


def in_database(kind, name="stores"):
    return {"store": {"type": kind, "secretRef": {"name": name}}}


def pod_of(objects, name="feast-demo"):
    return objects.one("Deployment", name)["spec"]["template"]["spec"]


def containers(pod):
    return {each["name"]: each for each in [*pod.get("initContainers", []), *pod["containers"]]}


def variables(container):
    return {entry["name"]: entry.get("value") for entry in container.get("env", [])}


def mounted(pod, container):
    """The container's volumes, by mount path."""
    volumes = {volume["name"]: volume for volume in pod["volumes"]}
    mounts = containers(pod)[container].get("volumeMounts", [])
    return {mount["mountPath"]: volumes[mount["name"]] for mount in mounts}


def feast_config(objects, name="feast-demo-client", namespace=None):
    return yaml.safe_load(objects.one("ConfigMap", name, namespace)["data"]["feature_store.yaml"])


def rollout_hashes(objects):
    return {
        each["metadata"]["name"]: each["spec"]["template"]["metadata"]["annotations"][
            "tls-render.dev/tls-hash"
        ]
        for each in objects.all("Deployment")
    }


def everything():
    """A store that sets most fields, with the objects that it needs in the input."""
    return list(yaml.safe_load_all((CHECKOUT / "tests/feast/everything.yaml").read_text()))


def recipe():
    """The Secret with which the docs verify each database."""
    page = (CHECKOUT / "docs/databases.md").read_text()
    return yaml.safe_load(page.split("```")[1].removeprefix("yaml"))
