"""Feast clients and feastRefs whose store is in an app that they use."""

import json

import pytest

from render.pki.seed import Seed
from tests.apps.support import admitting, feast_client, from_namespace, is_signed
from tests.feast.specs import (
    ALL_SERVERS,
    SERVED_REGISTRY,
    feast_config,
    mounted,
    online,
    pod_of,
    secret,
    store,
)
from tests.ray.specs import CERT_MANAGER, OPENSHIFT
from tests.support import OTHER_SEED, render, secret_file, unrecorded

USES = {"uses": ["../ml"]}
OPEN = {"feast": admitting("team", "edge")}
CONFIG = "notebook-deployment-feast-client"


def linked(name="edge", namespace="team", to=("ml", "demo")):
    reference = {"feastRef": {"namespace": to[0], "name": to[1]}}
    return store(name, {"registry": {"remote": reference}}, namespace=namespace)


def trusted(objects, role, workload="notebook", container="main"):
    volume = mounted(pod_of(objects, workload), container)[f"/tls/{role}"]
    return objects.one("ConfigMap", volume["configMap"]["name"])["data"]["ca.crt"].encode()


def served(objects, role, name="demo"):
    return secret_file(objects.one("Secret", f"feast-{name}-{role}-tls"), "tls.crt")


def verdicts(repo, name="team"):
    preview = json.loads(repo.run("preview", name, "-o", "json", seed=None).stdout)
    return [call["verdict"] for each in preview["workloads"] for call in each["calls"]]


@pytest.mark.parametrize("mode", ["standalone", "operator"])
@pytest.mark.parametrize("settings", [{}, OPENSHIFT, CERT_MANAGER])
def test_a_client_gets_what_it_would_in_the_stores_app_and_nothing_of_the_store(
    repo, settings, mode
):
    spec = store(services=ALL_SERVERS)
    own = {"feast": {"mode": mode} | admitting("team"), "clusterDomain": "a.test"}
    repo.app("ml", spec, **settings, **own)
    repo.app("team", feast_client(), **USES, **settings)
    objects = repo.build("team", seed=None) if settings else repo.build("team")
    together = render(spec, feast_client(), namespace="team", **settings, **own)
    in_team = [each for each in together if each["metadata"].get("namespace") == "team"]
    assert unrecorded(objects) == unrecorded(in_team)
    assert not objects.all("Secret") and not objects.warnings
    assert verdicts(repo) == ["works"] * 3


def test_a_client_from_another_namespace_is_told_until_the_store_admits_it(repo):
    labelled = from_namespace("team", **{"tls-render.dev/feast-client-of": "ml.demo"})
    repo.app("ml", store(services=ALL_SERVERS))
    repo.app("team", feast_client(), **USES)
    assert "List its namespace in feast.peers" in repo.errors("team")

    repo.app("ml", store(services=ALL_SERVERS), feast={"peers": [labelled]})
    assert verdicts(repo) == ["works"] * 3


def test_the_issuer_is_the_stores_whatever_the_clients_app_has(repo):
    repo.app("ml", store(services=ALL_SERVERS), **OPEN)
    repo.app("team", feast_client(), **USES, **CERT_MANAGER)
    assert is_signed(served(repo.build("ml"), "online"), trusted(repo.build("team"), "online"))


def test_a_client_in_the_stores_namespace_relies_on_no_object_of_the_other_app(repo):
    repo.app("ml", store(services=ALL_SERVERS))
    repo.app("team", feast_client("demo"), namespace="ml", **USES)
    objects = repo.build("team")
    names = {each["configMap"]["name"] for each in pod_of(objects, "notebook")["volumes"]}
    assert names == set(objects.names("ConfigMap")) and not objects.warnings


@pytest.mark.parametrize(
    ("caller", "place"),
    [(feast_client(), ("notebook", "main")), (linked(), ("feast-edge", "online"))],
)
def test_callers_follow_a_rollover_that_their_own_config_knows_nothing_of(repo, caller, place):
    repo.app("team", caller, **USES, feast={"renewal": "restart"})
    leaves, roots, pods = [], [], []
    steps = {}, {"alsoTrust": [2]}, {"generation": 2, "alsoTrust": [1]}, {"generation": 2}
    for issuer in steps:
        repo.app("ml", store(services=ALL_SERVERS), issuer=issuer, **OPEN)
        objects = repo.build("team")
        leaves.append(served(repo.build("ml"), "registry"))
        roots.append(trusted(objects, "registry", *place))
        pods.append(objects.one("Deployment")["spec"]["template"])
    # Either app may sync first.
    for step in range(3):
        assert is_signed(leaves[step], roots[step + 1]) and is_signed(leaves[step + 1], roots[step])
    assert not is_signed(leaves[3], roots[0]) and not is_signed(leaves[0], roots[3])
    assert pods[0] != pods[1] == pods[2] != pods[3]


def test_a_feast_ref_learns_that_the_registry_is_plaintext(repo):
    registry = {"local": {"server": {"tls": {"disable": True}}}}
    repo.app("ml", store(services={"registry": registry}), **OPEN)
    repo.app("team", linked(), **USES)
    assert feast_config(repo.build("team"), "feast-edge-client")["registry"] == {
        "registry_type": "remote",
        "path": "feast-demo-registry.ml.svc.cluster.local:80",
    }


def test_a_client_trusts_the_registry_of_an_app_that_only_its_store_uses(repo):
    repo.app("ml", store(services=ALL_SERVERS), issuer={"generation": 2}, **OPEN)
    repo.app("edge", linked(namespace="edge"), **USES, **OPEN)
    repo.app("team", feast_client("edge/edge"), uses=["../edge"])
    objects, registry = repo.build("team"), served(repo.build("ml"), "registry")
    assert is_signed(registry, trusted(objects, "registry"))
    assert not is_signed(registry, trusted(objects, "online"))
    assert is_signed(served(repo.build("edge"), "online", "edge"), trusted(objects, "online"))


def test_two_apps_may_call_each_other(repo):
    ours, theirs = store(services=ALL_SERVERS), linked()
    settings = {"issuer": {"generation": 2}, "feast": admitting("team")}
    repo.app("ml", ours, feast_client("team/edge"), uses=["../team", "."], **settings)
    repo.app("team", theirs, feast_client(), **USES, feast=admitting("ml"))
    ml, team = repo.build("ml"), repo.build("team")
    assert is_signed(served(ml, "online"), trusted(team, "online"))
    assert is_signed(served(team, "online", "edge"), trusted(ml, "online"))
    assert is_signed(served(ml, "registry"), trusted(ml, "registry"))
    assert set(verdicts(repo, "ml") + verdicts(repo)) == {"works"}


def test_a_stores_own_certificate_is_copied_without_its_key(repo):
    issued = render(store()).one("Secret")
    files = {key: secret_file(issued, key).decode() for key in ("tls.crt", "tls.key")}
    services = online(tls={"secretRef": {"name": "own"}}) | {"registry": SERVED_REGISTRY}
    repo.app("ml", store(services=services), secret("own", **files), **OPEN)
    repo.app("team", feast_client(), **USES)
    objects = repo.build("team")
    assert trusted(objects, "online").decode() == files["tls.crt"]
    assert "PRIVATE KEY" not in objects.text and not objects.all("Secret")


def test_the_stores_policy_admits_its_own_namespace_and_its_peers_and_no_other(repo):
    repo.app("near", feast_client("demo"), namespace="ml", **USES)
    repo.app("team", feast_client(), **USES)
    repo.app("ml", store(services=ALL_SERVERS), feast={"networkPolicy": True})
    assert set(verdicts(repo, "near")) == {"works"}
    assert set(verdicts(repo)) == {"blocked-by-policy"}
    assert "feast.peers" in repo.errors("team")
    assert "blocked-by-policy" in repo.run("check", "--render", "team", code=1).stdout

    feast = {"networkPolicy": True, "peers": [from_namespace("team")]}
    repo.app("ml", store(services=ALL_SERVERS), feast=feast)
    assert set(verdicts(repo)) == {"works"} and not repo.build("team").warnings
    assert repo.run("check", "--render", "team", seed=None).stdout.endswith("no faults\n")


def test_an_address_of_a_used_app_is_judged_and_that_apps_own_callers_are_not(repo):
    def dialling(name):
        address = {"name": "URL", "value": "http://feast-demo-online.ml.svc"}
        workload = feast_client(name=name, env=[address])
        return workload | {"metadata": {"name": name}}

    repo.app("ml", store(), dialling("theirs"))
    repo.app("team", dialling("ours"), **USES)
    errors = repo.errors("team")
    assert "ours" in errors and "[wrong-port]" in errors and "theirs" not in errors


def test_a_namespaced_issuer_cannot_serve_another_namespace(repo):
    issuer = {"type": "cert-manager", "issuerRef": {"name": "own"}}
    repo.app("ml", store(services=ALL_SERVERS), issuer=issuer)
    repo.app("team", feast_client(), **USES, **CERT_MANAGER)
    assert "a namespaced issuerRef does not sign for" in repo.errors("team")


def test_another_seed_than_the_stores_is_an_error(repo):
    issuer = {"seedFingerprint": Seed.read(OTHER_SEED.encode(), "").fingerprint}
    repo.app("ml", store(services=ALL_SERVERS), issuer=issuer, **OPEN)
    repo.app("team", feast_client(), **USES)
    assert "[wrong-seed]" in repo.errors("team")
    assert feast_config(repo.build("team", seed=OTHER_SEED), CONFIG)["project"] == "demo"
