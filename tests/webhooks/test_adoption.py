"""adopt: true."""

import pytest
from cryptography import x509

from tests.support import errors, load, placed, render, secret_file
from tests.trust.support import CORP, LAB, workload
from tests.webhooks.support import (
    CALLERS,
    INJECT_FROM,
    ISSUERS,
    SERVICE_CA,
    SERVICE_CA_INJECT,
    WEBHOOK,
    annotations_of,
    caller,
    calling,
    cert_manager,
    certificate,
    config_of,
    encoded,
    hash_of,
    leaf_of,
    names_in,
    own_secret,
    server,
    service,
    trusts_our_leaf,
)

SKIP = {"tls-render.dev/skip": "true"}
ECDSA = {"keyType": "ecdsa"}
FROM_SECRET = "cert-manager.io/inject-ca-from-secret"
SELF_SIGNED = cert_manager("Issuer", "self", selfSigned={})
ACME = cert_manager("Issuer", "acme", acme={"server": "https://acme.example"})
ROOT = certificate("root", isCA=True, commonName="root", dnsNames=None)
CA_ISSUER = cert_manager("Issuer", "ca", ca={"secretName": "root-tls"})
PLAIN = service(annotations={})
ASKS = caller(annotations={INJECT_FROM: "ml/hooks"})
OPERATOR = [PLAIN, server(), SELF_SIGNED, certificate(), ASKS]
ASKS_SERVICE_CA = [
    service(annotations={SERVICE_CA: "hooks-tls"}),
    server(),
    caller(annotations={SERVICE_CA_INJECT: "true"}),
]
CA_MAP = {
    "apiVersion": "v1",
    "kind": "ConfigMap",
    "metadata": {"name": "ca", "annotations": {SERVICE_CA_INJECT: "true"}},
}


def skipped(item, annotations=None):
    annotations = annotations_of(item) | SKIP | (annotations or {})
    return item | {"metadata": item["metadata"] | {"annotations": annotations}}


def is_kept(resource, objects):
    return resource in objects or placed(resource) in objects


def test_nothing_is_adopted_unasked():
    assert all(is_kept(each, render(OPERATOR)) for each in OPERATOR)


@pytest.mark.parametrize(
    ("given", "issuer"), [(OPERATOR, "cert-manager"), (ASKS_SERVICE_CA, "openshift")]
)
def test_a_request_to_the_chosen_issuer_stays(given, issuer):
    assert render(given, adopt=True, **ISSUERS[issuer]).text == render(given).text


@pytest.mark.parametrize("kind", CALLERS)
def test_a_self_signed_certificate(kind):
    stale = caller(calling(caBundle=encoded(LAB)), kind=kind, annotations={INJECT_FROM: "ml/hooks"})
    objects = render(OPERATOR[:-1], stale, adopt=True, issuer=ECDSA)
    assert trusts_our_leaf(objects, kind) and hash_of(objects)
    assert "cert-manager" not in objects.text and not objects.warnings
    assert render(objects.text, adopt=True).text == objects.text


@pytest.mark.parametrize("asking", [{INJECT_FROM: "ml/root"}, {FROM_SECRET: "ml/root-tls"}])
def test_a_ca_and_its_issuers_give_way_to_ours(asking):
    chain = [SELF_SIGNED, ROOT, CA_ISSUER, certificate(issuer="ca")]
    objects = render(chain, caller(annotations=asking), adopt=True, issuer=ECDSA)
    assert trusts_our_leaf(objects) and len(objects) == 2 and not objects.warnings


def test_what_a_certificate_asks_for_is_issued():
    asked = certificate(
        commonName="agent",
        dnsNames=["Hooks.example", "*.hooks.example"],
        ipAddresses=["192.0.2.1"],
        usages=["client auth"],
        secretTemplate={"labels": {"team": "a"}},
    )
    objects = render(SELF_SIGNED, asked, adopt=True)
    leaf = leaf_of(objects)
    assert names_in(leaf) == {"hooks.example", "*.hooks.example", "192.0.2.1"}
    assert leaf.subject.rfc4514_string() == "CN=agent"
    usages = leaf.extensions.get_extension_for_class(x509.ExtendedKeyUsage).value
    assert list(usages) == [x509.OID_CLIENT_AUTH]
    assert objects.one("Secret")["metadata"]["labels"]["team"] == "a"


def test_cert_manager_requests_go_to_service_ca():
    objects = render(OPERATOR, adopt=True, **ISSUERS["openshift"])
    assert annotations_of(objects.one("Service"))[SERVICE_CA] == "hooks-tls"
    assert annotations_of(objects.one(WEBHOOK))[SERVICE_CA_INJECT] == "true"
    assert "cert-manager" not in objects.text and "caBundle" not in objects.text


def test_service_ca_requests_go_to_the_local_issuer():
    objects = render(ASKS_SERVICE_CA, CA_MAP, adopt=True)
    assert trusts_our_leaf(objects) and "openshift" not in objects.text
    root = secret_file(objects.one("Secret"), "ca.crt").decode()
    assert objects.one("ConfigMap")["data"] == {"service-ca.crt": root}


def test_service_ca_requests_go_to_cert_manager():
    objects = render(ASKS_SERVICE_CA, adopt=True, **ISSUERS["cert-manager"])
    assert annotations_of(objects.one(WEBHOOK))[INJECT_FROM] == "ml/hooks-tls"
    assert objects.one("Certificate", "hooks-tls", "ml") and "openshift" not in objects.text


def test_a_ca_from_the_users_secret():
    given = caller(annotations={FROM_SECRET: "ml/cas"})
    objects = render(given, own_secret("cas", ca_crt=CORP), adopt=True)
    assert config_of(objects.one(WEBHOOK))["caBundle"] == encoded(CORP)


def test_a_skipped_certificate_keeps_its_issuer_and_its_injection():
    left = [SELF_SIGNED, certificate(annotations=SKIP), ASKS]
    objects = render(left, certificate("other"), adopt=True)
    assert all(is_kept(each, objects) for each in left) and objects.names("Secret") == ["other-tls"]


@pytest.mark.parametrize("kind", ["Issuer", "ClusterIssuer"])
def test_a_skipped_ingress_or_csi_volume_keeps_its_issuer(kind):
    signer = cert_manager(kind, "self", selfSigned={})
    adopted = certificate(issuerRef={"kind": kind, "name": "self"})
    key = "cert-manager.io/issuer" if kind == "Issuer" else "cert-manager.io/cluster-issuer"
    ingress = {"apiVersion": "networking.k8s.io/v1", "kind": "Ingress", "metadata": {"name": "a"}}
    asked = {"csi.cert-manager.io/issuer-kind": kind, "csi.cert-manager.io/issuer-name": "self"}
    volume = {"name": "tls", "csi": {"driver": "csi.cert-manager.io", "volumeAttributes": asked}}
    pod = workload(annotations=SKIP, spec={"volumes": [volume]})
    for left in (skipped(ingress, {key: "self"}), pod):
        assert is_kept(signer, render(signer, adopted, left, adopt=True))
    assert not render(signer, adopted, skipped(ingress, {key: "other"}), adopt=True).all(kind)


@pytest.mark.parametrize(
    ("ca", "asking"),
    [
        ([own_secret("root-tls", ca_crt=CORP)], {FROM_SECRET: "ml/root-tls"}),
        ([SELF_SIGNED, skipped(ROOT)], {FROM_SECRET: "ml/root-tls"}),
        ([SELF_SIGNED, skipped(ROOT)], {INJECT_FROM: "ml/root"}),
    ],
)
def test_a_ca_that_no_longer_signs_is_not_injected(ca, asking):
    given, leaf = [*ca, CA_ISSUER, PLAIN, caller(annotations=asking)], certificate(issuer="ca")
    objects = render(given, leaf, adopt=True)
    assert trusts_our_leaf(objects) and not annotations_of(objects.one(WEBHOOK)).keys() & asking
    assert render(objects.text, adopt=True).text == objects.text
    left = render(given, skipped(leaf), adopt=True).one(WEBHOOK)
    assert config_of(left).get("caBundle") == encoded(CORP) or INJECT_FROM in annotations_of(left)


def test_a_webhook_is_not_left_to_service_ca_without_its_service():
    served, reader, calls = ASKS_SERVICE_CA
    assert "is left to an injector" in errors(served, reader, skipped(calls), adopt=True)
    assert skipped(calls) in render(skipped(served), reader, skipped(calls), adopt=True)


@pytest.mark.parametrize(
    ("tls", "warned"),
    [
        ({"termination": "reencrypt"}, True),
        ({"termination": "reencrypt", "destinationCACertificate": CORP}, False),
        ({"termination": "passthrough"}, False),
    ],
)
def test_a_route_that_relies_on_service_ca_warns(tls, warned):
    route = {"apiVersion": "route.openshift.io/v1", "kind": "Route", "metadata": {"name": "a"}}
    route["spec"] = {"to": {"kind": "Service", "name": "hooks"}, "tls": tls}
    objects = render(ASKS_SERVICE_CA, route, adopt=True, platform="openshift", **ISSUERS["local"])
    assert ("the router trusts service-ca" in objects.warnings) == warned


@pytest.mark.parametrize(
    ("given", "issuer", "warning"),
    [
        ([certificate(privateKey={"algorithm": "ECDSA"})], "openshift", "is left to service-ca"),
        ([certificate(subject={"countries": ["NL"]})], "openshift", "subject: is left out"),
        ([certificate(subject={"organizations": ["a"]})], "local", "organizations: is left out"),
        ([certificate(isCA=True)], "local", "is issued as a serving certificate"),
        ([certificate(issuer="ca"), CA_ISSUER], "local", "no longer signs"),
        ([certificate(), ACME], "local", "Issuer acme: stays, so the cluster needs cert-manager"),
        ([certificate(dnsNames=["hooks", "hooks.ml.svc"])], "openshift", "leaves out hooks"),
        ([certificate(secretTemplate={"labels": {"a": "b"}})], "openshift", "is left out"),
    ],
)
def test_what_differs_from_the_request_warns(given, issuer, warning):
    assert warning in render(PLAIN, SELF_SIGNED, given, adopt=True, **ISSUERS[issuer]).warnings


INGRESS = """{apiVersion: networking.k8s.io/v1, kind: Ingress,
  metadata: {name: a, annotations: {cert-manager.io/cluster-issuer: acme}}}"""
CSI = {"volumes": [{"name": "tls", "csi": {"driver": "csi.cert-manager.io"}}]}
NAMED_CLIENT = certificate(usages=["client auth"], subject={"organizations": ["admins"]})


@pytest.mark.parametrize(
    ("given", "issuer", "message"),
    [
        ([certificate(issuer="acme"), ACME], "local", "signs with acme"),
        ([certificate(issuer="corp")], "local", "Issuer corp is not in the input"),
        ([certificate(uris=["spiffe://a"])], "local", "uris: can't be honoured"),
        ([certificate(usages=["code signing"])], "local", "is not a known value"),
        ([certificate(ipAddresses=["a"])], "local", "must be an IP address"),
        ([certificate(secretName=None)], "local", "secretName: is missing"),
        ([NAMED_CLIENT], "local", "would be a client's groups"),
        ([ROOT], "local", "asks for a CA"),
        ([ROOT, CA_ISSUER, server(secret="root-tls")], "local", "a CA that a pod mounts"),
        (
            [ROOT, CA_ISSUER, certificate(issuer="ca", annotations=SKIP)],
            "local",
            "an Issuer that is left to cert-manager",
        ),
        ([ROOT, skipped(CA_ISSUER)], "local", "an Issuer that is left to cert-manager"),
        ([certificate(), skipped(ASKS)], "local", "inject-ca-from]: is left to an injector"),
        (
            [certificate(), skipped(caller(annotations={FROM_SECRET: "ml/hooks-tls"}))],
            "openshift",
            "inject-ca-from-secret]: is left to an injector",
        ),
        ([ASKS], "local", "Certificate ml/hooks is not in the input"),
        ([caller(annotations={FROM_SECRET: "ml/a"})], "local", "Secret ml/a is not in the input"),
        ([INGRESS], "local", "can't be met offline"),
        ([workload(annotations={}, spec=CSI)], "local", "csi: is a request that can't be met"),
        ([certificate(dnsNames=["hooks.example"])], "openshift", "one Service's own names"),
        ([certificate(ipAddresses=["192.0.2.1"])], "openshift", "signs no IP addresses"),
        ([CA_MAP], "cert-manager", "fills no ConfigMaps"),
    ],
)
def test_a_request_that_we_cannot_meet_is_an_error(given, issuer, message):
    assert message in errors(PLAIN, SELF_SIGNED, given, adopt=True, **ISSUERS[issuer])


@pytest.mark.parametrize("issuer", ["local", "openshift"])
def test_seldon_loses_cert_manager_and_nothing_else(shared, issuer):
    manifest = shared / "corpus/operators/seldon-core-1.17.1.yaml"
    settings = {"adopt": True, "issuer": {"type": issuer, "keyType": "rsa"}}
    given, objects = load(manifest.read_text()), render(manifest, **settings)
    assert "cert-manager.io" not in objects.text and not objects.warnings
    changed = {each["kind"] for each in given if each not in objects}
    edited = {"CustomResourceDefinition", "Deployment", WEBHOOK}
    assert changed - {"Service"} == edited | {"Certificate", "Issuer"}
    crd = "CustomResourceDefinition"
    assert objects.one(crd)["spec"] == given.one(crd)["spec"]


@pytest.mark.parametrize(
    ("names", "warned"),
    [
        ({"dnsNames": ["hooks.ml.svc"]}, False),
        ({"dnsNames": ["*.ml.svc"]}, False),
        ({"dnsNames": ["hooks.system.svc"]}, True),
        ({"dnsNames": None, "commonName": "hooks.ml.svc"}, True),
    ],
)
def test_a_certificate_that_misses_the_called_service_warns(names, warned):
    objects = render(PLAIN, SELF_SIGNED, certificate(**names), ASKS, adopt=True)
    assert ("no certificate in the input names hooks.ml.svc" in objects.warnings) == warned


def test_a_certificate_must_name_something():
    assert "names nothing" in errors(SELF_SIGNED, certificate(dnsNames=None), adopt=True)
