"""tls-render.dev/inject-ca."""

import pytest

from tests.support import errors, render
from tests.system.harness.certs import self_signed, signed_by
from tests.trust.support import CORP, CORP_KEY, LAB
from tests.webhooks.support import (
    CALLERS,
    INJECT,
    INJECT_FROM,
    ISSUERS,
    SERVICE_CA,
    SERVICE_CA_INJECT,
    SERVING,
    WEBHOOK,
    annotations_of,
    caller,
    calling,
    certificate,
    config_of,
    encoded,
    own_secret,
    service,
    trusts_our_leaf,
)

LEAF, KEY = signed_by((CORP, CORP_KEY), "hooks.ml.svc")
BY_URL = {"url": "https://hooks.example/"}
INJECTORS = {
    "openshift": {SERVICE_CA_INJECT: "true"},
    "cert-manager": {INJECT_FROM: "ml/hooks-tls"},
}


def injectors_on(item):
    return {key: value for key, value in annotations_of(item).items() if "tls-render" not in key}


@pytest.mark.parametrize("kind", CALLERS)
@pytest.mark.parametrize("placeholder", [{}, {"caBundle": "Cg=="}, {"caBundle": "${CA_BUNDLE}"}])
def test_the_local_issuer_writes_the_bundle(kind, placeholder):
    objects = render(service(), caller(calling(**placeholder), kind=kind))
    assert trusts_our_leaf(objects, kind)
    assert injectors_on(objects.one(kind)) == {} and not objects.warnings


@pytest.mark.parametrize("kind", CALLERS)
@pytest.mark.parametrize("issuer", INJECTORS)
def test_the_others_ask_their_injector_and_write_none(kind, issuer):
    objects = render(service(), caller(calling(caBundle="Cg=="), kind=kind), **ISSUERS[issuer])
    assert injectors_on(objects.one(kind)) == INJECTORS[issuer]
    assert "caBundle" not in config_of(objects.one(kind))


@pytest.mark.parametrize("issuer", ISSUERS)
@pytest.mark.parametrize(
    ("files", "anchor"),
    [
        ({"tls_crt": LEAF, "ca_crt": CORP}, CORP),
        ({"tls_crt": LEAF + CORP}, CORP),
        ({"tls_crt": LEAF}, LEAF),
    ],
    ids=["ca.crt", "chain", "leaf"],
)
def test_a_users_own_certificate(issuer, files, anchor):
    given = [service(), caller(), own_secret(tls_key=KEY, **files)]
    configuration = render(given, **ISSUERS[issuer]).one(WEBHOOK)
    assert config_of(configuration)["caBundle"] == encoded(anchor)
    assert injectors_on(configuration) == {}


def test_a_users_own_certificate_object_is_injected_by_cert_manager():
    objects = render(service(), caller(), certificate("mine", secretName="hooks-tls"))
    assert injectors_on(objects.one(WEBHOOK)) == {INJECT_FROM: "ml/mine"}


def test_a_service_that_asks_service_ca_itself():
    objects = render(service(annotations={SERVICE_CA: "a"}), caller(), **ISSUERS["openshift"])
    assert injectors_on(objects.one(WEBHOOK)) == INJECTORS["openshift"] and not objects.warnings


def test_a_url_gets_the_ca_of_a_named_secret_and_a_key_never_follows():
    given = caller(BY_URL, annotations={INJECT: "ml/cas"})
    objects = render(given, own_secret("cas", ca_crt=CORP + CORP_KEY))
    assert config_of(objects.one(WEBHOOK))["caBundle"] == encoded(CORP)


def test_a_url_beside_a_service_keeps_its_bundle():
    theirs = BY_URL | {"caBundle": encoded(LAB)}
    given = [service(), caller(calling(), theirs)]
    assert render(given).one(WEBHOOK)["webhooks"][1]["clientConfig"] == theirs
    assert "An injector gives all of them one CA" in errors(given, **ISSUERS["openshift"])


def test_the_same_ca_in_another_spelling_is_no_clash():
    given = caller(calling(caBundle=encoded(CORP.replace("\n", "\r\n"))))
    objects = render(service(), given, own_secret(tls_crt=LEAF + CORP, tls_key=KEY))
    assert config_of(objects.one(WEBHOOK))["caBundle"] == encoded(CORP)


@pytest.mark.parametrize(
    ("source", "warning"),
    [("true", "Service ml/hooks is not in the input"), ("ml/a", "nothing in the input makes ml/a")],
)
def test_a_server_that_is_rendered_apart_warns(source, warning):
    apart = render(caller(annotations={INJECT: source}))
    assert warning in apart.warnings
    assert trusts_our_leaf(type(apart)(apart + render(service())))


def test_false_leaves_the_object_alone():
    given = caller(calling(caBundle="Cg=="), annotations={INJECT: "false"})
    assert render(given) == [given]


SEALED = "{apiVersion: bitnami.com/v1alpha1, kind: SealedSecret, metadata: {name: hooks-tls}}"
STRANGER = own_secret(tls_crt=self_signed("hooks.other.svc")[0], tls_key=KEY)
UNVERIFIED = caller(calling(insecureSkipTLSVerify=True), kind="APIService")


@pytest.mark.parametrize(
    ("given", "issuer", "message"),
    [
        ([caller(calling(caBundle=encoded(LAB)))], "local", "caBundle: holds a CA"),
        ([caller(calling(caBundle=LAB))], "openshift", "caBundle: holds a CA"),
        ([caller(annotations={INJECT: "true", INJECT_FROM: "a/b"})], "local", "competes with"),
        ([caller(annotations={INJECT: "yes"})], "local", 'must be "true", or a Secret'),
        ([caller(BY_URL)], "local", "this calls no Service"),
        ([UNVERIFIED], "local", "can't be combined with a caBundle"),
        ([caller(calling("b")), service("b", {})], "local", "ml/b gets no certificate"),
        ([caller(calling("b"))], "cert-manager", "Service ml/b is not in the input"),
        ([caller(), SEALED], "local", "needs the CA of SealedSecret hooks-tls"),
        ([caller(), STRANGER], "local", "does not name hooks.ml.svc"),
        ([caller(), own_secret(tls_crt="a", tls_key="b")], "local", "holds no certificate"),
        (
            [caller(calling(), calling("b")), service("b", {SERVING: "b"})],
            "cert-manager",
            "from different sources",
        ),
    ],
)
def test_requests_that_cannot_work(given, issuer, message):
    assert message in errors(service(), given, **ISSUERS[issuer])


@pytest.mark.parametrize(
    ("size", "given", "expected"),
    [
        (1_000, None, None),
        (300_000, None, "ServerSideApply=true"),
        (300_000, "Prune=false", "Prune=false,ServerSideApply=true"),
        (300_000, "Replace=true", "Replace=true"),
    ],
)
def test_a_large_crd_is_applied_server_side_unless_the_user_chose(size, given, expected):
    options = "argocd.argoproj.io/sync-options"
    crd = caller(kind="CustomResourceDefinition", annotations={INJECT: "true", options: given})
    crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["description"] = "a" * size
    rendered = render(service(), crd).one(crd["kind"])
    assert rendered["metadata"]["annotations"].get(options) == expected
    del crd["metadata"]["annotations"]
    assert render(crd) == [crd]
