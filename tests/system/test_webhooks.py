"""The real API server calls a webhook that serves our certificate."""

from contextlib import contextmanager
from datetime import UTC, datetime

import pytest

from tests.support import OTHER_SEED, render, secret_file
from tests.system.harness.certs import self_signed, signed_by
from tests.system.harness.waiting import wait_for
from tests.system.harness.webhook import REFUSAL, refusing_webhook
from tests.webhooks.support import (
    CALLERS,
    ISSUERS,
    WEBHOOK,
    caller,
    calling,
    config_of,
    own_secret,
    server,
    service,
)

NOW = datetime.now(UTC).date()
CRD = "CustomResourceDefinition"
SELDON = "corpus/operators/seldon-core-1.17.1.yaml"
UNKNOWN_CA = "certificate signed by unknown authority"


def pair_in(objects):
    return [secret_file(objects.one("Secret"), key).decode() for key in ("tls.crt", "tls.key")]


def checked(namespace="ml"):
    metadata = {"name": "probe", "namespace": namespace, "labels": {"checked": "yes"}}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}


@contextmanager
def installed(api, objects):
    try:
        assert api.apply(objects, dry_run=False) == []
        yield
    finally:
        # With no controllers, a deleted Namespace would stay in Terminating for ever.
        doomed = [each for each in objects if each["kind"] != "Namespace"]
        api.delete(doomed)
        wait_for(lambda: not any(map(api.get, doomed)), 60, lambda: "objects remain")


@contextmanager
def called(api, configuration, pair):
    with refusing_webhook(*pair) as port:
        alias = api.route_to_loopback(config_of(configuration)["service"], port)
        with installed(api, [configuration, alias]):
            yield


def answers(api, probe, expected):
    """The API server takes a moment to notice a new webhook."""
    return wait_for(lambda: expected in str(api.apply([probe])), 60, lambda: api.apply([probe]))


@pytest.mark.parametrize("kind", [WEBHOOK, "MutatingWebhookConfiguration"])
def test_our_bundle_admits_our_certificate_and_no_other(api, kind):
    objects = render(service(), caller(kind=kind), now=NOW)
    for served, outcome in (
        (objects, REFUSAL),
        (render(service(), seed=OTHER_SEED, now=NOW), UNKNOWN_CA),
        (render(service("other"), now=NOW), "not hooks.ml.svc"),
    ):
        with called(api, objects.one(kind), pair_in(served)):
            assert answers(api, checked(), outcome)


@pytest.mark.parametrize(
    ("options", "outcome"), [({}, REFUSAL), ({"seed": OTHER_SEED}, UNKNOWN_CA)]
)
def test_a_conversion_webhook(api, options, outcome):
    definition = render(service(), caller(kind=CRD), now=NOW).one(CRD)
    thing = {"apiVersion": "example.com/v2", "kind": "Thing", "metadata": {"name": "a"}}
    with called(api, definition, pair_in(render(service(), now=NOW, **options))):
        assert answers(api, thing, outcome)


@pytest.mark.parametrize("with_ca", [True, False])
def test_a_users_own_certificate(api, with_ca):
    authority = self_signed("corp")
    crt, key = signed_by(authority, "hooks.ml.svc")
    own = own_secret(tls_crt=crt, tls_key=key, **({"ca_crt": authority[0]} if with_ca else {}))
    configuration = render(service(), caller(), own).one(WEBHOOK)
    with called(api, configuration, (crt, key)):
        assert answers(api, checked(), REFUSAL)
    with called(api, configuration, pair_in(render(service(), now=NOW))):
        assert answers(api, checked(), UNKNOWN_CA)


def test_a_namespaced_operator_is_called_for_its_namespaces_only(api):
    operator = server(annotations={"tls-render.dev/watch-namespaces": "team-a,team-b"})
    objects = render(service(), operator, caller(), now=NOW)
    with called(api, objects.one(WEBHOOK), pair_in(objects)):
        assert answers(api, checked("team-a"), REFUSAL) and answers(api, checked("team-b"), REFUSAL)
        assert api.apply([checked("team-c")]) == []


@pytest.mark.parametrize("issuer", ISSUERS)
def test_the_output_is_valid(api, issuer):
    callers = [caller(calling(caBundle="Cg=="), kind=kind) for kind in CALLERS]
    assert api.apply(render(service(), server(), callers, **ISSUERS[issuer])) == []


def test_seldon_installs_without_cert_manager_and_its_webhook_answers(api, shared):
    objects = render(shared / SELDON, adopt=True, now=NOW)
    assert not [each for each in objects if "cert-manager" in each["apiVersion"]]
    [volume] = objects.one("Deployment")["spec"]["template"]["spec"]["volumes"]
    assert objects.names("Secret") == [volume["secret"]["secretName"]]
    model = {
        "apiVersion": "machinelearning.seldon.io/v1",
        "kind": "SeldonDeployment",
        "metadata": {"name": "model"},
        "spec": {"predictors": []},
    }
    stranger = render(shared / SELDON, adopt=True, now=NOW, seed=OTHER_SEED)
    with installed(api, [each for each in objects if each["kind"] != WEBHOOK]):
        for served, outcome in ((objects, REFUSAL), (stranger, UNKNOWN_CA)):
            with called(api, objects.one(WEBHOOK), pair_in(served)):
                assert answers(api, model, outcome)


def test_seldon_is_valid_for_openshift(api, shared):
    assert api.apply(render(shared / SELDON, adopt=True, platform="openshift")) == []
