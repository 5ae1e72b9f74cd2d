"""A renewal that will erase data or cause an outage is announced."""

import json

import pytest

from tests.feast.specs import OPERATOR, RESTART, flat_store, in_database, online, secret, store
from tests.samples import app
from tests.support import rendered, run

BOTH = "erases the data of its registry and online store, and causes an outage"
OUTAGE = "causes an outage"
LATER = "--old-now=2026-12-25", "--now=2027-08-01"


def on_claim(path):
    return {"persistence": {"file": {"pvc": {"create": {}, "mountPath": path}}}}


def in_volume(**source):
    server = {"volumeMounts": [{"name": "mine", "mountPath": "/mine"}]}
    return {
        "volumes": [{"name": "mine", **source}],
        "onlineStore": {"server": server, "persistence": {"file": {"path": "/mine/online.db"}}},
        "registry": {"remote": {"hostname": "registry.example:443"}},
    }


ON_CLAIMS = {"onlineStore": on_claim("/online"), "registry": {"local": on_claim("/registry")}}
ELSEWHERE = {
    "onlineStore": {"persistence": in_database("redis")},
    "registry": {"local": {"persistence": {"file": {"path": "s3://bucket/registry.db"}}}},
}


def rolling(**limits):
    return {"deploymentStrategy": {"type": "RollingUpdate", "rollingUpdate": limits}}


def harms(*inputs, feast=RESTART, **options):
    found = [
        p
        for p in rendered(*inputs, feast=feast, **options).problems
        if p.code.name.startswith("renewal-")
    ]
    assert all(("erases" in each.code.name) == ("erases" in each.message) for each in found)
    return [each.message.partition(", which ")[2] for each in found]


@pytest.mark.parametrize("feast", [RESTART, OPERATOR], ids=["standalone", "operator"])
@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        (store(), BOTH),
        (store(services=rolling()), "erases the data of its registry and online store"),
        (store(services={"onlineStore": on_claim("/a")}), BOTH.replace(" and online store", "")),
        (store(services={"offlineStore": on_claim("/feast-data")}), OUTAGE),
        (store(services=ON_CLAIMS), OUTAGE),
        (store(services=in_volume(emptyDir={})), BOTH.replace("registry and ", "")),
        (store(services=in_volume(nfs={"server": "a", "path": "/"})), OUTAGE),
        (store(services=ELSEWHERE), OUTAGE),
        (store(services=ELSEWHERE | rolling()), None),
        (store(services=ELSEWHERE | rolling(maxUnavailable=1)), OUTAGE),
        (store(services=ELSEWHERE | rolling(maxUnavailable=1), replicas=2), None),
        (store(services=ELSEWHERE | {"scaling": {"autoscaling": {"maxReplicas": 3}}}), None),
        (store(services=online(tls={"disable": True})), None),
    ],
)
def test_a_build_says_what_a_renewal_costs(spec, expected, feast):
    assert harms(spec, feast=feast) == ([expected] if expected else [])


@pytest.mark.parametrize("issuer", ["local", "openshift", "cert-manager"])
def test_under_every_issuer_unless_it_reloads(issuer):
    assert harms(store(), issuer={"type": issuer}) == [BOTH]
    assert harms(store(), issuer={"type": issuer, "issuedAt": "2026-11-01"}) == [BOTH]
    assert harms(store(), issuer={"type": issuer}, feast={}) == []


def test_a_users_certificate_restarts_the_pod_only_from_the_input():
    spec = store(services=online(tls={"secretRef": {"name": "own"}}))
    assert harms(spec, secret("own", **{"tls.crt": "a", "tls.key": "b"})) == [BOTH]
    assert harms(spec) == []


def test_each_pod_of_a_flat_store_loses_what_it_holds():
    assert sorted(harms(flat_store())) == [
        OUTAGE,
        BOTH.replace("registry and ", ""),
        BOTH.replace(" and online store", ""),
    ]


@pytest.mark.parametrize("feast", [RESTART, OPERATOR], ids=["standalone", "operator"])
def test_preview_and_diff_say_it_too(tmp_path, shared, feast):
    folder = app(tmp_path, shared / "cases/faults/renewal-wipes-store.yaml", feast=feast)
    built, diff = run("build", folder).stderr, run("diff", folder, folder, *LATER, code=1).stdout
    [shown] = json.loads(run("preview", folder, "-o", "json").stdout)["workloads"]

    for text in (built, diff, " ".join(shown["renewal"].values())):
        assert BOTH in text and "PVC or a database" in text
        assert ("feast.renewal: reload" in text) == (feast == RESTART)


def test_the_move_to_a_claim_loses_the_data_once(tmp_path):
    old, new = app(tmp_path / "old", store()), app(tmp_path / "new", store(services=ON_CLAIMS))

    assert f"{BOTH}.\n  Back that data up first." in run("diff", old, new, code=1).stdout
    assert "erases" not in run("diff", new, old, code=1).stdout


def test_a_store_with_only_a_name_gets_no_warning(tmp_path):
    folder = app(tmp_path, store(namespace=None))

    assert run("build", folder).stderr == ""
    run("check", folder, "--render", "--strict", code=0)


def test_by_default_no_restart_is_announced(tmp_path):
    folder = app(tmp_path, store(), issuer={"type": "cert-manager"})

    text = run("preview", folder).stdout
    assert "reloads in the running pod" in text and "restart" not in text
    run("diff", folder, folder, *LATER, code=0)
