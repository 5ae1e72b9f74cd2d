"""Work grows in step with addresses and with policies. Calls are counted, and nothing is timed."""

import cProfile

import pytest

from tests.connections.support import audited, caller, policy
from tests.ray.specs import env, ray
from tests.support import rendered
from tests.system.harness.manifests import pod

STEP = 8


def extra_work(inputs, **settings):
    """Return how many more calls the third step takes than the second, and the last findings."""
    counts = []
    for size in (3 * STEP, STEP, 2 * STEP, 3 * STEP):  # the first run fills the caches
        given = inputs([f"n{number:03}" for number in range(size)])
        with cProfile.Profile() as profile:
            found = audited(rendered(*given, **settings).resources)
        counts.append(sum(entry.callcount for entry in profile.getstats()))
    _, few, more, most = counts
    return (most - more) - (more - few), found


def curl(name):
    return f"curl http://demo-head-svc.ml.svc.{name}:8265"


def urls(names):
    return {f"URL_{each}": f"http://demo-head-svc:8265/{each}" for each in names}


@pytest.mark.parametrize(
    "container",
    [
        lambda names: {"env": env(**urls(names))},
        lambda names: {"env": env(**dict.fromkeys(names, "ray://demo-head-svc:10001"))},
        lambda names: {"args": list(urls(names).values())},
        lambda names: {"args": [f"--{each}=demo-head-svc:10001" for each in names]},
        lambda names: {"command": ["sh", "-c", "; ".join(map(curl, names))]},
    ],
    ids=["variables", "ray://", "arguments", "options", "script"],
)
def test_each_address_of_a_container_costs_the_same(container):
    extra, found = extra_work(lambda names: [ray(), pod("it", **container(names))])
    # One call for each pair of addresses would make this 2 * STEP**2.
    assert extra < STEP**2
    # A script is one field, where the same finding is given once.
    assert len(found) >= (1 if "command" in container([]) else 3 * STEP)


@pytest.mark.parametrize(
    "rule",
    [
        lambda name: {"from": [{"podSelector": {"matchLabels": {"app": name}}}]},
        lambda name: {"from": [{"podSelector": {"matchLabels": {"other": name}}}]},
        lambda name: {"from": [{"namespaceSelector": {"matchLabels": {"team": name}}}]},
        lambda name: {"ports": [{"port": 100 + int(name[1:])}]},
        lambda name: {"from": [{"ipBlock": {"cidr": f"10.0.{int(name[1:])}.0/24"}}]},
    ],
    ids=["its caller", "other pods", "a namespace", "a port", "addresses"],
)
def test_each_policy_that_selects_every_pod_costs_the_same(rule):
    def inputs(names):
        for name in names:
            yield ray(name=name)
            yield caller(f"http://{name}-head-svc:8265", name)
            yield policy(name, ingress=[rule(name)], egress=[{}])

    assert extra_work(inputs)[0] < STEP**2


def test_policies_that_each_open_every_cluster_are_all_named_but_not_in_pairs():
    def inputs(names):
        for name in names:
            yield from (ray(name=name), policy(name, ingress=[{"from": [{"podSelector": {}}]}]))

    extra, found = extra_work(inputs, ray={"tokenAuth": False})
    opened = [each for each in found if each.code.name == "opened-by-policy"]
    assert extra < STEP**2 and len({each.at.resource for each in opened}) == 3 * STEP
    assert all(f"RayCluster ml/n{n:03}" in str(opened) for n in range(3 * STEP))
