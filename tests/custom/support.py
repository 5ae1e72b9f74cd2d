"""What an annotated Deployment gets, to hold other kinds' pods against."""

from functools import cache

from tests.custom.specs import EVERYTHING, template
from tests.feast.specs import store
from tests.ray.specs import ray
from tests.support import render
from tests.trust.support import CORP, only, workload

SERVERS = [ray(), store(services={"registry": {"local": {"server": {}}}})]
SETTINGS = {"trust": only(CORP), "ray": {"tokenAuth": True}}
PROXY = {"proxy": {"https": "http://proxy.example:3128"}}
CALLS = {"tls-render.dev/calls": "feast-demo-online"}


def wired(resource, **settings):
    objects = render(SERVERS, resource, **SETTINGS | settings)
    return objects.one(resource["kind"], "app")


@cache
def _deployments_pod():
    plain = workload(annotations=EVERYTHING)
    plain["spec"]["template"] = template()
    return wired(plain, **PROXY)["spec"]["template"]


def assert_verifies(pod):
    """Each container of a pod that was rendered with CALLS has the CAs, and no secret."""
    assert any("calls" in key for key in pod["metadata"]["labels"])
    assert not any("secret" in each for each in pod["spec"]["volumes"])
    for each in pod["spec"]["containers"]:
        names = [entry["name"] for entry in each["env"]]
        assert names.count("SSL_CERT_FILE") == names.count("_JAVA_OPTIONS") == 1
        assert "JDK_JAVA_OPTIONS" not in names


def assert_wired(pod):
    """Each container of a pod that was rendered with PROXY has what a Deployment's has."""
    expected = _deployments_pod()
    assert pod["metadata"]["labels"].items() >= expected["metadata"]["labels"].items()
    [wanted] = expected["spec"]["containers"]
    ours = {each["name"] for each in expected["spec"]["initContainers"]}
    inits = [each for each in pod["spec"]["initContainers"] if each["name"] not in ours]
    for each in (*inits, *pod["spec"]["containers"]):
        for key in ("env", "volumeMounts"):
            assert [item for item in wanted[key] if each[key].count(item) != 1] == [], each["name"]
