"""tls-render.dev/serving-cert."""

from datetime import date

import pytest

from tests.support import OTHER_SEED, errors, placed, render
from tests.system.harness.certs import self_signed
from tests.trust.support import template_of, workload
from tests.webhooks.support import (
    HASH,
    ISSUERS,
    SERVICE_CA,
    SERVING,
    annotations_of,
    caller,
    certificate,
    hash_of,
    leaf_of,
    names_in,
    own_secret,
    server,
    service,
)

NAMES = {"hooks", "hooks.ml", "hooks.ml.svc", "hooks.ml.svc.cluster.local"}
WAVE = "argocd.argoproj.io/sync-wave"


def test_each_issuer_answers_in_its_own_way():
    local, openshift, declared = (render(service(), **options) for options in ISSUERS.values())
    assert names_in(leaf_of(local)) == NAMES
    assert annotations_of(openshift.one("Service"))[SERVICE_CA] == "hooks-tls"
    spec = declared.one("Certificate", "hooks-tls")["spec"]
    assert (spec["secretName"], set(spec["dnsNames"])) == ("hooks-tls", NAMES)
    assert openshift.all("Secret") == declared.all("Secret") == []


@pytest.mark.parametrize("issuer", ISSUERS)
def test_rendering_again_changes_nothing(issuer):
    once = render(service(), server(), caller(), **ISSUERS[issuer])
    assert render(once.text, **ISSUERS[issuer]).text == once.text


def test_a_headless_service_covers_its_pods():
    names = names_in(leaf_of(render(service(clusterIP="None"))))
    assert names - NAMES == {"*.hooks.ml.svc", "*.hooks.ml.svc.cluster.local"}


def test_services_can_share_a_secret_except_under_service_ca():
    both = [service(), service("metrics")]
    assert {"hooks.ml.svc", "metrics.ml.svc"} <= names_in(leaf_of(render(both)))
    assert render(both).text == render(both[::-1]).text
    assert "service-ca signs for one Service" in errors(both, **ISSUERS["openshift"])


@pytest.mark.parametrize("issuer", ISSUERS)
def test_a_server_restarts_for_a_renewal_and_not_between(issuer):
    days = [date(2027, month, 1) for month in range(1, 13)]
    hashes = {hash_of(render(service(), server(), now=day, **ISSUERS[issuer])) for day in days}
    assert len(hashes) in (2, 3) and None not in hashes


def test_only_workloads_that_read_the_secret_restart():
    by_variable = workload(
        name="env", annotations={}, envFrom=[{"secretRef": {"name": "hooks-tls"}}]
    )
    untouched = [
        server("other", secret="other"),
        server("elsewhere", namespace="b"),
        server("skipped", annotations={"tls-render.dev/skip": "true"}),
    ]
    given = [service(), server(), by_variable, *untouched, server("once", "Job")]
    first, second = render(given), render(given, seed=OTHER_SEED)
    restarted = [n for n in first.names("Deployment") if hash_of(first, n) != hash_of(second, n)]
    assert restarted == ["env", "hooks"]
    assert HASH not in annotations_of(template_of(first.one("Job")))


def test_a_server_lands_in_its_secrets_namespace():
    assert render(service(), server()).one("Deployment")["metadata"]["namespace"] == "ml"


def test_a_users_secret_is_known_under_its_kustomize_hash():
    crt, key = self_signed("hooks.ml.svc")
    own = own_secret("hooks-tls-5h2kt4m99b", tls_crt=crt, tls_key=key)
    objects = render(service(), server(secret="hooks-tls-5h2kt4m99b"), own)
    assert objects.all("Secret") == [placed(own)] and hash_of(objects)


def test_the_secret_comes_no_later_than_its_pod():
    objects = render(service(), server(annotations={WAVE: "-3"}))
    assert annotations_of(objects.one("Secret"))[WAVE] == "-3"


@pytest.mark.parametrize("issuer", ISSUERS)
def test_a_users_own_secret_is_kept_and_restarts_its_server(issuer):
    hashes = set()
    for crt, key in (self_signed("hooks.ml.svc"), self_signed("hooks.ml.svc")):
        own = own_secret(tls_crt=crt, tls_key=key)
        objects = render(service(), server(), own, seed=None, **ISSUERS[issuer])
        assert objects.all("Secret") == [placed(own)] and len(objects) == 3
        assert SERVICE_CA not in annotations_of(objects.one("Service"))
        hashes.add(hash_of(objects))
    assert len(hashes) == 2


@pytest.mark.parametrize(
    "maker",
    [
        certificate("mine", secretName="hooks-tls"),
        "{apiVersion: bitnami.com/v1alpha1, kind: SealedSecret, metadata: {name: hooks-tls}}",
        "{apiVersion: external-secrets.io/v1, kind: ExternalSecret, metadata: {name: hooks-tls}}",
    ],
)
def test_a_secret_that_a_controller_makes_gets_no_rival(maker):
    objects = render(service(), server(), maker)
    assert objects.all("Secret") == [] and hash_of(objects)


@pytest.mark.parametrize(
    ("given", "issuer", "message"),
    [
        ([service(annotations={SERVING: "Not A Name"})], "local", "must be lower-case"),
        ([service(), own_secret(tls_crt="", tls_key="")], "local", "but has no tls.crt"),
        ([service(annotations={SERVING: "a", SERVICE_CA: "a"})], "local", "for the same Secret"),
        ([service(annotations={SERVING: "a", SERVICE_CA: "b"})], "openshift", "clashes"),
        ([service() | {"apiVersion": "serving.knative.dev/v1"}], "local", "does nothing"),
        (
            [service(), server(secret={"secretName": "hooks-tls", "items": [{"key": "ca.crt"}]})],
            "openshift",
            "names ca.crt, which service-ca leaves out",
        ),
    ],
)
def test_requests_that_cannot_work(given, issuer, message):
    assert message in errors(given, **ISSUERS[issuer])
