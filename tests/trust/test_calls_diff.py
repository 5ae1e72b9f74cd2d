"""`diff` names each caller with the annotation `calls` that a change cuts off."""

from datetime import timedelta

import pytest

from tests.apps.support import NOW, Repository
from tests.feast.specs import MODES, online, store
from tests.ray.specs import ray
from tests.reports import compare
from tests.support import TODAY, rendered, run
from tests.trust.test_calls import CORPORATE, OIDC, SERVE, caller, orders

OPEN, URL = {"authz": {"noAuth": True}}, "https://feast-demo-online.ml.svc"
PLAIN = store(services=online(tls={"disable": True}), **OPEN)
ROLLOVER = {}, {"alsoTrust": [2]}, {"generation": 2, "alsoTrust": [1]}, {"generation": 2}


def cut_off(old, new):
    return [c.message for c in compare(old, new).calls if c.fails and c.client.name == "scorer"]


def orders_on(port):
    service, deployment = orders()
    service["spec"]["ports"][0] |= {"port": port, "targetPort": 8443}
    return [service, deployment]


@MODES
@pytest.mark.parametrize("url", [None, URL], ids=["annotation", "address"])
def test_a_new_login_cuts_off_the_callers_that_no_config_of_ours_follows(mode, url):
    none, kubernetes, oidc = (
        rendered(store(**auth), caller(url=url), feast=mode) for auth in (OPEN, {}, OIDC)
    )
    [said] = cut_off(none, kubernetes)
    assert "401 unless it sends a ServiceAccount's token" in said
    [said] = cut_off(kubernetes, oidc)
    assert "401 unless it sends an OIDC token" in said
    assert not cut_off(kubernetes, none) and not cut_off(oidc, oidc)


@pytest.mark.parametrize(
    ("name", "old", "new", "words"),
    [
        ("ml/feast-demo-online", [store()], [store("other")], "which is removed"),
        ("ml/feast-demo-online", [store(**OPEN)], [PLAIN], "no longer serves port 443"),
        ("ml/feast-demo-online", [PLAIN], [store(**OPEN)], "no longer serves port 80"),
        ("ml/orders", orders(), orders_on(443), "no longer serves port 8443"),
        ("ml/orders", orders(), orders()[:1], "leads to no pod any more"),
    ],
)
def test_a_program_is_assumed_to_keep_its_address(name, old, new, words):
    [said] = cut_off(rendered(old, caller(name)), rendered(new, caller(name)))
    assert words in said
    # Nothing shows a call once its annotation goes too.
    bare = caller() | {"metadata": {"name": "scorer", "namespace": "shop"}}
    assert not cut_off(rendered(old, caller(name)), rendered(new, bare))


def test_an_address_that_the_input_shows_is_judged_once_and_may_move_with_its_server():
    old = rendered(orders(), caller("ml/orders", url="https://orders.ml.svc:8443"))
    for port, count in ((8443, 1), (443, 0)):
        given = caller("ml/orders", url=f"https://orders.ml.svc:{port}")
        assert len(cut_off(old, rendered(orders_on(443), given))) == count
    assert cut_off(
        old, rendered(given := caller("ml/orders", url="https://orders.ml.svc:8443"))
    ) == ["calls orders.ml.svc, which is removed"]


def test_serve_without_its_sidecar_cuts_off_and_gaining_one_does_not():
    given = ray("RayService", "embed"), caller(SERVE)
    auto, plain = rendered(*given), rendered(*given, ray={"https": False})
    assert cut_off(auto, plain) == [
        "calls embed-serve-svc.ml.svc, which no longer serves port 8444"
    ]
    assert not [each for each in cut_off(plain, auto) if "no longer" in each]


def test_only_a_rollover_that_skips_no_step_keeps_its_callers():
    steps = [rendered(orders(), caller("ml/orders"), issuer=each) for each in ROLLOVER]
    for old, new in ((0, 1), (1, 2), (2, 3)):
        assert not cut_off(steps[old], steps[new])
    for old, new in ((0, 2), (1, 3), (0, 3)):
        [said] = cut_off(steps[old], steps[new])
        assert "gets another CA" in said
    assert cut_off(steps[0], rendered(orders(), caller("ml/orders"), issuer=CORPORATE))


@pytest.mark.parametrize("issuer", [{}, CORPORATE], ids=["local", "cert-manager"])
def test_a_renewal_cuts_nobody_off(issuer):
    given = orders(), ray("RayService", "embed"), caller(f"ml/orders, {SERVE}")
    old, new = (rendered(*given, issuer=issuer, now=TODAY + timedelta(days=n)) for n in (0, 400))
    assert not cut_off(old, new)


def test_a_caller_whose_own_app_does_not_change_is_named(tmp_path):
    for side, auth in (("old", OPEN), ("new", {})):
        repo = Repository(tmp_path / side)
        repo.app("ml", store(**auth), feast={"callers": {"online": ["shop"]}})
        repo.app("shop", caller(), uses=["../ml"])
    done = run("diff", "--recursive", "old", "new", *NOW, "-o", "markdown", cwd=tmp_path, code=1)
    breaks = done.stdout.partition("Breaks")[2]
    assert "`new/shop`: `Deployment shop/scorer` calls online" in breaks and "401" in breaks
