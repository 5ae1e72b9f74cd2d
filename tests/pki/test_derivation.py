"""Known answers. If one of these fails, the change would re-key every user's clusters."""

import hashlib
import hmac
from datetime import date

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519

from render.pki import rsa
from render.pki.seed import Label, Seed
from render.pki.validity import period_start
from tests.samples import RAY, STORE, certificate, client_ca, online_secret, ray_ca
from tests.support import SEED, render, secret_file
from tests.webhooks import support as webhooks

DER = serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo
ORDER = 0xFFFFFFFF00000000FFFFFFFFFFFFFFFFBCE6FAADA7179E84F3B9CAC2FC632551


def as_documented(length, *fields):
    """docs/derivation.md, with nothing but HMAC."""
    info = b"".join(len(field).to_bytes(4) + field.encode() for field in fields)
    key = hmac.digest(b"tls-render/v1", SEED.encode(), "sha256")
    blocks = [b""]
    for counter in (b"\1", b"\2", b"\3"):
        blocks.append(hmac.digest(key, blocks[-1] + info + counter, "sha256"))
    return b"".join(blocks)[:length]


def documented_key(*fields):
    scalar = int.from_bytes(as_documented(48, *fields)) % (ORDER - 1) + 1
    return ec.derive_private_key(scalar, ec.SECP256R1()).public_key()


def sha(data):
    return hashlib.sha256(data).hexdigest()


@pytest.fixture(scope="module")
def objects():
    return render(STORE, RAY, ray={"tokenAuth": True})


def test_keys_are_derived_as_documented(objects):
    root = documented_key("default", "root", "", "", "", "1", "")
    assert certificate(online_secret(objects), "ca.crt").public_key() == root

    cluster = documented_key("default", "cluster-ca", "RayCluster", "ml", "training", "0", "")
    assert certificate(ray_ca(objects), "ca.crt").public_key() == cluster

    purpose = f"leaf feast-example-online-tls {sha(root.public_bytes(*DER))}"
    leaf = documented_key("default", purpose, "FeatureStore", "ml", "example", "0", "2026-07-25")
    assert certificate(online_secret(objects)).public_key() == leaf


def test_passwords_are_derived_as_documented(objects):
    [secret] = [each for each in objects.all("Secret") if "auth_token" in each["data"]]
    label = "default", "password auth_token", "RayCluster", "ml", "training", "0", ""
    assert secret_file(secret, "auth_token").decode() == as_documented(16, *label).hex()


def test_the_fingerprint():
    documented = "fp-" + as_documented(8, "", "fingerprint", "", "", "", "", "").hex()
    assert Seed.read(f" {SEED}\r\n".encode(), "").fingerprint == documented == "fp-b22a2d7e03d6576f"


def test_certificates_keep_their_bytes(objects):
    files = {
        "root": client_ca(objects),
        "leaf": secret_file(online_secret(objects), "tls.crt"),
        "leaf key": secret_file(online_secret(objects), "tls.key"),
        "cluster CA": secret_file(ray_ca(objects), "ca.crt"),
    }
    assert {name: sha(data)[:32] for name, data in files.items()} == {
        "root": "1847db603239467d4127cfae18315ee8",
        "leaf": "7b590a73fd4c21d6a2189143b009c6cb",
        "leaf key": "a4af37e13daefedc2bbbaa09e419db75",
        "cluster CA": "8334fd6cc46b6bc6ca36207a1baad785",
    }


@pytest.mark.parametrize(
    ("owner", "start"),
    [
        ("FeatureStore/ml/example", "2026-07-25"),
        ("RayCluster/ml/training", "2026-06-29"),
        ("Service/ops/webhook", "2026-10-23"),
    ],
)
def test_renewal_days(owner, start):
    assert period_start(owner, date(2026, 12, 1)).isoformat() == start


def test_no_field_of_a_label_can_spill_into_the_next():
    seed = Seed(SEED.encode())
    labels = [Label("a", "bc"), Label("ab", "c"), Label("a", "b", "c"), Label("", "abc")]
    assert len({seed.secret(label, 16) for label in labels}) == len(labels)


@pytest.mark.parametrize(
    ("asked", "name", "known"),
    [
        ({"algorithm": "RSA"}, "RSA-2048", "425ffb21bd48aacbb098eddddd134145"),
        ({"algorithm": "ECDSA", "size": 384}, "ECDSA-384", "44f57efef75ed6a312f2d32d9413683a"),
        ({"algorithm": "ECDSA", "size": 521}, "ECDSA-521", "31b8fb694300a858a61c67482563cbd9"),
        ({"algorithm": "Ed25519"}, "Ed25519-256", "d26389784745d47c816fadfa03e2647e"),
    ],
)
def test_other_key_types_are_derived_as_documented_and_keep_their_bytes(asked, name, known):
    subject = {"commonName": "hooks.ml.svc", "subject": {"countries": ["NL"]}}
    request = webhooks.certificate(privateKey=asked, **subject)
    issuer = {"keyType": "ecdsa", "issuedAt": "2026-12-01"}
    signer = webhooks.cert_manager("Issuer", "self", selfSigned={})
    secret = render(signer, request, adopt=True, issuer=issuer).one("Secret")

    root = documented_key("default", "root", "", "", "", "1", "")
    purpose = f"leaf hooks-tls {sha(root.public_bytes(*DER))} {name}"
    label = "default", purpose, "Certificate", "ml", "hooks", "0", "2026-12-01"
    if name == "RSA-2048":
        key = rsa.derive(as_documented(32, *label), 2048)
    elif name == "Ed25519-256":
        key = ed25519.Ed25519PrivateKey.from_private_bytes(as_documented(32, *label))
    else:
        curve, length = {384: (ec.SECP384R1(), 64), 521: (ec.SECP521R1(), 82)}[asked["size"]]
        scalar = int.from_bytes(as_documented(length, *label)) % (curve.group_order - 1) + 1
        key = ec.derive_private_key(scalar, curve)
    assert certificate(secret).public_key() == key.public_key()
    assert sha(secret_file(secret, "tls.crt") + secret_file(secret, "tls.key"))[:32] == known


def test_rsa_changes_every_leaf_and_no_ca(objects):
    changed = render(STORE, RAY, ray={"tokenAuth": True}, issuer={"keyType": "rsa"})
    assert client_ca(changed) == client_ca(objects) and ray_ca(changed) == ray_ca(objects)
    leaves = [each for each in changed.all("Secret") if "tls.key" in each["data"]]
    assert {certificate(each).public_key().key_size for each in leaves} == {2048}
    files = (secret_file(online_secret(changed), key) for key in ("tls.crt", "tls.key"))
    assert sha(b"".join(files))[:32] == "a4fd068309ede12efef447d2f0fd3525"
