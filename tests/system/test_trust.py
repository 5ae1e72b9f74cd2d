"""What the real API server makes of bundles and their consumers."""

import pytest

from tests.support import dump, render
from tests.system.feast_support import demo_store
from tests.system.node.pod import as_user
from tests.system.ray_support import ray_cluster
from tests.trust.support import (
    BUNDLE,
    CORP,
    KINDS,
    LAB,
    bulky,
    only,
    subscription,
    template_of,
    workload,
)

PROXY = {"http": "http://proxy:3128", "https": {"secretKeyRef": {"name": "proxy", "key": "url"}}}
JOINED = {"trust": only(CORP, {"openshift": True}), "platform": "openshift"}


@pytest.mark.parametrize("mode", ["standalone", "operator"])
@pytest.mark.parametrize("source", [{"pem": CORP}, {"openshift": True}], ids=["own", "injected"])
def test_every_kind_of_consumer_is_valid(api, mode, source):
    store = demo_store(feastProjectDir={"git": {"url": "https://git.example/features.git"}})
    given = [*map(workload, KINDS), subscription(), store, ray_cluster()]
    options = {"platform": "openshift", "feast": {"mode": mode}, "proxy": PROXY}
    assert api.apply(render(given, trust={"sources": [source]}, **options)) == []


def test_a_job_can_be_applied_again_with_a_new_bundle(api):
    first, second = (render(workload("Job"), trust=only(ca)) for ca in (CORP, LAB))
    try:
        assert api.apply(first, dry_run=False) == []
        assert api.apply(second) == []
        template_of(second.one("Job"))["metadata"]["annotations"] = {"hash": "new"}
        assert "field is immutable" in str(api.apply(second))
    finally:
        api.kubectl("delete", "--cascade=background", "-f", "-", stdin=first.text)


@pytest.mark.parametrize(("count", "is_large"), [(8, False), (10, True), (34, True)])
def test_server_side_apply_is_asked_for_when_client_side_fails(api, count, is_large):
    bundle = render(workload(), trust=only(bulky(count))).one("ConfigMap", BUNDLE)
    assert api.apply([bundle]) == []
    done = api.kubectl("apply", "--dry-run=server", "-f", "-", stdin=dump(bundle))
    assert ("Too long" in done.stderr) == bool(done.returncode) == is_large
    assert ("ServerSideApply=true" in bundle["metadata"]["annotations"].values()) == is_large


def test_the_container_that_joins_bundles_is_restricted(api):
    spec = template_of(render(workload(), **JOINED).one("Deployment"))["spec"]
    alone = {"containers": spec["initContainers"], "volumes": spec["volumes"]}
    assert api.restricted_violations({"spec": alone}) == []


def test_openshifts_bundle_is_joined_to_ours_in_the_pod(node):
    objects = render(workload("Pod"), **JOINED)
    [injected] = [each for each in objects.all("ConfigMap") if "data" not in each]
    injected["data"] = {"ca-bundle.crt": LAB}  # as OpenShift's injector does
    as_user(objects.one("Pod")["spec"], 1000680000)
    node.apply(objects)
    consumer = node.pod({"app": "app"}).wait_initialized()
    assert consumer.exec("main", ["sh", "-c", 'cat "$SSL_CERT_FILE"']).stdout == CORP + LAB
