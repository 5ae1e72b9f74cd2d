"""The real cert-manager issues what we ask for, and what we issue in its place."""

import base64
import re
from datetime import datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from tests.ray.specs import OPENSHIFT, client
from tests.support import config, dump, run, secret_file
from tests.system.feast_support import client_pod, demo_store
from tests.system.ray_support import issue_certificates
from tests.webhooks.support import (
    CALLERS,
    caller,
    calling,
    cert_manager,
    certificate,
    config_of,
    service,
)

from .cert_manager import (
    API_VERSION,
    RSA_FOR_A_MONTH,
    certificate_in,
    extension,
    issued,
    render,
    renew,
)
from .namespace import is_ready
from .ray_specs import small_ray

pytestmark = pytest.mark.usefixtures("with_cert_manager")


def requests_in(objects):
    return [each for each in objects if each["apiVersion"] == API_VERSION]


def files_of(secret):
    return {key: secret_file(secret, key) for key in secret["data"]}


@pytest.mark.parametrize("name", ["demo", "a" * 40], ids=["short name", "long name"])
@pytest.mark.parametrize(
    ("issuer", "key_type", "days", "days_between_restarts"),
    [
        pytest.param({}, ec.EllipticCurvePublicKey, 365, 180, id="defaults"),
        pytest.param(RSA_FOR_A_MONTH, rsa.RSAPublicKey, 32, 15, id="RSA for a month"),
    ],
)
def test_every_certificate_is_issued_as_asked(
    namespace, other_namespace, name, issuer, key_type, days, days_between_restarts
):
    store = demo_store(name, {"registry": {"local": {"server": {"restAPI": True}}}, "ui": {}})
    far_client = client_pod(f"{namespace.name}/{name}", namespace=other_namespace.name)
    inputs = [store, far_client, small_ray(name=name), client(name, name), service(name)]
    objects = render(
        namespace, inputs, issuer=issuer, ray={"httpsCertificate": "issuer"}, **OPENSHIFT
    )
    namespace.apply(requests_in(objects))

    leaves = []
    for request in objects.all("Certificate"):
        spec, secret = request["spec"], issued(namespace, request)
        made = certificate_in(secret)
        made.verify_directly_issued_by(certificate_in(secret, "ca.crt"))
        names = [str(each.value) for each in extension(made, x509.SubjectAlternativeName) or []]
        assert names == [*spec.get("dnsNames", []), *spec.get("ipAddresses", [])]
        assert extension(made, x509.BasicConstraints).ca == spec.get("isCA", False)
        stored = namespace.api.get(request)
        assert stored["spec"] == spec  # Or Argo CD would show the app as out of sync for ever.
        if made.issuer != made.subject:
            leaves.append((made, datetime.fromisoformat(stored["status"]["renewalTime"])))

    assert len(leaves) == 8  # Four servers of the store, two clients, a Service and Ray's proxy.
    for leaf, renewal in leaves:
        assert isinstance(leaf.public_key(), key_type)
        assert leaf.not_valid_after_utc - leaf.not_valid_before_utc == timedelta(days)
        assert leaf.not_valid_after_utc - renewal > timedelta(days_between_restarts)
        assert leaf.subject.get_attributes_for_oid(x509.NameOID.COMMON_NAME) or not issuer


def test_its_webhook_refuses_a_certificate_that_we_spoil(namespace):
    request = render(namespace, service()).one("Certificate", "hooks-tls")
    assert namespace.api.apply([request]) == []
    request["spec"]["renewBefore"] = request["spec"]["duration"]
    [refusal] = namespace.api.apply([request])
    assert "must be greater than renewBefore" in refusal


def test_a_missing_issuer_issues_nothing(namespace):
    reference = {"kind": "Issuer", "name": "missing"}
    namespace.apply(render(namespace, service(), issuer={"issuerRef": reference}))
    [request] = namespace.until(lambda: namespace.list(API_VERSION, "CertificateRequest"))
    status = namespace.status_when(request, lambda now: "not found" in str(now))
    assert not is_ready(status)
    assert namespace.get("v1", "Secret", "hooks-tls") is None


@pytest.mark.parametrize("issuer", [{}, RSA_FOR_A_MONTH], ids=["defaults", "RSA for a month"])
def test_the_stand_in_issues_what_cert_manager_does(namespace, issuer):
    objects = render(namespace, small_ray(), client(), issuer=issuer, platform="openshift")
    namespace.apply(requests_in(objects))

    def summary(files):
        made = x509.load_pem_x509_certificate(files["tls.crt"])
        key_ids = (x509.SubjectKeyIdentifier, x509.AuthorityKeyIdentifier)
        own_id = extension(made, x509.SubjectKeyIdentifier)
        return {
            "blocks": {name: text.splitlines()[0] for name, text in files.items()},
            "chain": files["tls.crt"].count(b"BEGIN"),
            "names": (made.subject, made.issuer),
            "key": made.public_key().key_size,
            "SHA-1 identifier": own_id == key_ids[0].from_public_key(made.public_key()),
            "lifetime": made.not_valid_after_utc - made.not_valid_before_utc,
            "extensions": {
                each.oid: (each.critical, isinstance(each.value, key_ids) or each.value)
                for each in made.extensions
            },
        }

    played = {each["metadata"]["name"]: each["stringData"] for each in issue_certificates(objects)}
    assert len(played) == 3  # The cluster's CA, its client, and oauth-proxy's cookie secret.
    for name, files in played.items():
        real = files_of(issued(namespace, objects.one("Certificate", name)))
        assert summary({key: text.encode() for key, text in files.items()}) == summary(real)


@pytest.mark.parametrize(
    "spec",
    [
        {},
        {"privateKey": {"encoding": "PKCS8", "size": 3072}},
        {"privateKey": {"algorithm": "ECDSA"}},
        {"privateKey": {"algorithm": "ECDSA", "size": 384, "encoding": "PKCS8"}},
        {"privateKey": {"algorithm": "Ed25519"}},
        {"subject": {"organizationalUnits": ["a"]}, "renewal": {"policy": "RenewBefore"}},
        {"commonName": "hooks", "subject": {"organizationalUnits": ["a"], "countries": ["DE"]}},
        {
            "commonName": "hooks",
            "usages": ["server auth"],  # Or we leave the organizations out, and say so.
            "subject": {
                "organizations": ["b", "a"],
                "organizationalUnits": ["d", "c"],
                "localities": ["e"],
                "provinces": ["f"],
                "streetAddresses": ["g"],
                "postalCodes": ["h"],
                "serialNumber": "1",
            },
        },
    ],
    ids=str,
)
def test_an_adopted_certificate_is_like_the_one_that_cert_manager_issues(namespace, spec):
    def summary(secret):
        made = certificate_in(secret)
        return {
            "type": secret["type"],
            "blocks": {name: text.splitlines()[0] for name, text in files_of(secret).items()},
            "key": (type(made.public_key()), getattr(made.public_key(), "key_size", None)),
            "subject": made.subject,
            "names": extension(made, x509.SubjectAlternativeName),
        }

    given = [cert_manager("Issuer", "self", selfSigned={}), certificate(**spec)]
    adopted = namespace.render(given, adopt=True).one("Secret")
    namespace.apply(given)
    given[1]["metadata"]["namespace"] = namespace.name
    assert summary(adopted) == summary(issued(namespace, given[1]))


@pytest.mark.parametrize("kind", CALLERS)
def test_cainjector_fills_each_kind_and_a_sync_leaves_that_alone(namespace, kind):
    objects = render(namespace, service(), caller(calling(namespace=namespace.name), kind=kind))
    namespace.apply(objects)
    item, secret = objects.one(kind), issued(namespace, objects.one("Certificate", "hooks-tls"))
    bundle = namespace.until(lambda: config_of(namespace.api.get(item)).get("caBundle"))
    assert base64.b64decode(bundle) == secret_file(secret, "ca.crt")
    assert namespace.rewritten_by_sync([item]) == []


def test_the_steps_of_rekey_replace_a_ray_cas_key_which_a_renewal_keeps(namespace, tmp_path):
    def keys():
        return {name: secret_file(issued(namespace, each), "tls.key") for name, each in own.items()}

    settings = {"platform": "openshift"}
    (tmp_path / "ray.yaml").write_text(dump(small_ray()))
    (tmp_path / "tls-render.yaml").write_text(
        dump(config(**settings, namespace=namespace.name, issuer={"type": "cert-manager"}))
    )
    # The client and the other cluster are not in that app.
    objects = render(namespace, small_ray(), small_ray(name="other"), client(), **settings)
    namespace.apply(requests_in(objects))
    here = (c for c in objects.all("Certificate") if c["metadata"]["namespace"] == namespace.name)
    own = {each["metadata"]["name"]: each for each in here}
    [ca] = (name for name in own if name.startswith("demo-ca-"))
    [caller] = (name for name in own if "ray-client" in name)
    leaked = keys()
    assert secret_file(renew(namespace, own[ca]), "tls.key") == leaked[ca]

    said = run("rotate", tmp_path, "--rekey", "demo", code=1).stderr
    script = "\n".join(re.findall("(?m)^ +(kubectl .*)", said))
    done = namespace.node.run(["bash", "-eo", "pipefail", "-c", script])
    assert done.returncode == 0, done.stderr

    namespace.until(lambda: all(namespace.get("v1", "Secret", name) for name in own))
    replaced = {name for name, key in keys().items() if key != leaked[name]}
    assert replaced == {name for name in own if not name.startswith("other-")}
    new_ca, new_client = (issued(namespace, own[name]) for name in (ca, caller))
    certificate_in(new_client).verify_directly_issued_by(certificate_in(new_ca))
    assert certificate_in(new_client, "ca.crt") == certificate_in(new_ca)
