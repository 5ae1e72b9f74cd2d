"""Work grows in step with the input. Calls are counted, since times prove nothing here."""

import cProfile

import pytest

from tests.feast.specs import OPERATOR, SERVED_REGISTRY, store
from tests.ray.specs import CERT_MANAGER, OPENSHIFT, client, ray, selecting_job
from tests.reports import check
from tests.support import TODAY, render, rendered
from tests.trust.support import CORP, only, workload
from tests.webhooks.support import (
    INJECT_FROM,
    SERVING,
    caller,
    calling,
    cert_manager,
    certificate,
    server,
    service,
)

pytestmark = pytest.mark.slow

STEP = 5
WATCH = {"tls-render.dev/watch-namespaces": "a"}
ADOPT = {"adopt": True}


def webhook(name, **options):
    made = caller(calling(name), **options)
    made["metadata"]["name"] = name
    return made


def operator(name, secret=None, annotations=None):
    return [
        server(name, secret=secret or name, annotations=annotations),
        service(name, {SERVING: secret or name}, selector={"app": name}),
        webhook(name),
    ]


def adopted(name):
    return [
        cert_manager("Issuer", f"{name}-self", selfSigned={}),
        certificate(f"{name}-ca", f"{name}-self", isCA=True),
        cert_manager("Issuer", name, ca={"secretName": f"{name}-ca-tls"}),
        certificate(name, name, dnsNames=[f"{name}.ml.svc"]),
        server(name, secret=f"{name}-tls"),
        service(name, {}, selector={"app": name}),
        webhook(name, annotations={INJECT_FROM: f"ml/{name}"}),
    ]


def feast_client(name, target):
    return workload(name=name, annotations={"tls-render.dev/feast-client": target})


def remote(name):
    return store(name, {"registry": {"remote": {"feastRef": {"name": "hub"}}}})


def published(name):
    backend = {"service": {"name": f"{name}-head-svc", "port": {"number": 8265}}}
    rules = [{"http": {"paths": [{"path": "/", "backend": backend}]}}]
    selector = {"matchLabels": {"app": name}}
    specs = {"Ingress": {"rules": rules}, "NetworkPolicy": {"podSelector": selector}}
    return [
        {"apiVersion": "networking.k8s.io/v1", "kind": kind, "metadata": {"name": name}, "spec": s}
        for kind, s in specs.items()
    ]


# What there is one of, what there is one of for each name, and the config.
SHAPES = {
    "watching operators": ([], lambda n: operator(n, annotations=WATCH), {}),
    "services that share a secret": ([], lambda n: operator(n, "shared"), {}),
    "services of one pod": ([server()], lambda n: [service(n), webhook(n)], {}),
    "services of one pod, under cert-manager": ([server()], service, CERT_MANAGER),
    "adopted operators": ([], adopted, ADOPT),
    "consumers of a bundle": ([], lambda n: workload(name=n), {"trust": only(CORP)}),
    "clusters with a client each": ([], lambda n: [ray(name=n), client(n, n)], OPENSHIFT),
    "clients of one cluster": ([ray()], lambda n: client(name=n), {}),
    "jobs on one cluster": ([ray()], selecting_job, {}),
    "published clusters": ([], lambda n: [ray(name=n), *published(n)], {}),
    "stores with a client each": ([], lambda n: [store(n), feast_client(n, n)], {}),
    "operated stores": ([], lambda n: [store(n), feast_client(n, n)], {"feast": OPERATOR}),
    "stores on one registry": ([store("hub", {"registry": SERVED_REGISTRY})], remote, {}),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_each_object_costs_the_same(shape):
    common, make, spec = SHAPES[shape]

    def work(count):
        given = [*common, *(make(f"n{number:03}") for number in range(count))]
        check(rendered(render(given, **spec).text, **spec).resources, TODAY, 30, "ml")

    def calls(count):
        with cProfile.Profile() as profile:
            work(count)
        return sum(entry.callcount for entry in profile.getstats())

    sizes = (STEP, 2 * STEP, 3 * STEP)
    for size in sizes:
        work(size)  # fills the caches; one too small for this many objects fails here too
    few, more, most = map(calls, sizes)
    # One call for each pair of objects would make this 2 * STEP**2.
    assert (most - more) - (more - few) < STEP**2
