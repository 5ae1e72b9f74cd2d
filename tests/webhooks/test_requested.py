"""The key and subject of an adopted Certificate."""

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from tests.samples import handshake, today
from tests.support import errors, render, run, secret_file
from tests.webhooks.support import cert_manager, certificate, leaf_of

SELF_SIGNED = cert_manager("Issuer", "self", selfSigned={})
BOTH_ENDS = ["server auth", "client auth"]
UNIT = {"organizationalUnits": ["widgets"]}


def adopted(key_type=None, **spec):
    issuer = {"keyType": key_type}
    return render(SELF_SIGNED, certificate(**spec), adopt=True, issuer=issuer, now=today())


def key_in(objects):
    """Its PEM label and its size."""
    text = secret_file(objects.one("Secret"), "tls.key")
    key = load_pem_private_key(text, None)
    return text.decode().split("-----")[1].removeprefix("BEGIN "), getattr(key, "key_size", None)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("key_type", "asked", "expected"),
    [
        ("rsa", None, ("RSA PRIVATE KEY", 2048)),
        (None, {"encoding": "PKCS8"}, ("PRIVATE KEY", 2048)),
        (None, {"algorithm": "ECDSA"}, ("EC PRIVATE KEY", 256)),
        (None, {"algorithm": "ECDSA", "size": 384, "encoding": "PKCS8"}, ("PRIVATE KEY", 384)),
        (None, {"algorithm": "ECDSA", "size": 521}, ("EC PRIVATE KEY", 521)),
        (None, {"algorithm": "Ed25519", "encoding": "PKCS1"}, ("PRIVATE KEY", None)),
        ("ecdsa", {"rotationPolicy": "Always"}, ("PRIVATE KEY", 256)),
        ("ecdsa", {"algorithm": "RSA"}, ("RSA PRIVATE KEY", 2048)),
        ("ecdsa", {"size": 3072}, ("RSA PRIVATE KEY", 3072)),
    ],
)
def test_the_key_is_what_cert_manager_would_give(key_type, asked, expected):
    objects = adopted(key_type, privateKey=asked)
    assert key_in(objects) == expected and not objects.warnings
    secret = objects.one("Secret")
    assert handshake(secret, secret_file(secret, "ca.crt"), "hooks.ml.svc") == "ok"


def test_with_no_setting_the_key_and_subject_are_cert_managers_defaults():
    objects = adopted()
    secret, leaf = objects.one("Secret"), leaf_of(objects)
    assert key_in(objects) == ("RSA PRIVATE KEY", 2048) and not objects.warnings
    assert leaf.subject.rfc4514_string() == ""
    assert leaf.extensions.get_extension_for_class(x509.SubjectAlternativeName).critical
    assert handshake(secret, secret_file(secret, "ca.crt"), "hooks.ml.svc") == "ok"
    assert handshake(secret, secret_file(secret, "ca.crt"), "other.ml.svc") != "ok"
    assert run("check", "-", stdin=objects.text).stderr == ""


def test_a_servers_subject_needs_no_setting():
    objects = adopted(subject=UNIT | {"organizations": ["Corp"]}, usages=["server auth"])
    assert leaf_of(objects).subject.rfc4514_string() == "OU=widgets,O=Corp"
    assert not objects.warnings


@pytest.mark.parametrize("policy", ["RenewBefore", "Disabled"])
def test_renewal_is_left_to_the_issuer(policy):
    objects = adopted("ecdsa", renewal={"policy": policy, "windows": [{"cron": "0 2 * * *"}]})
    assert objects.text == adopted("ecdsa").text and not objects.warnings


def test_every_field_of_a_subject_is_kept():
    subject = {
        "serialNumber": "7",
        "organizationalUnits": ["b", "a", "a"],
        "organizations": ["Müller, Inc."],
        "postalCodes": ["1000"],
        "streetAddresses": ["1 Main"],
        "localities": ["Town"],
        "provinces": ["North"],
        "countries": ["NL"],
    }
    leaf = leaf_of(adopted("ecdsa", subject=subject, commonName="hooks", usages=["server auth"]))
    assert [sorted(each.value for each in part) for part in leaf.subject.rdns] == [
        *(["NL"], ["North"], ["Town"], ["1 Main"], ["1000"], ["Müller, Inc."], ["a", "b"]),
        *(["hooks"], ["7"]),
    ]
    assert leaf.serial_number != leaf_of(adopted("ecdsa", usages=["server auth"])).serial_number


def test_a_client_with_a_unit_needs_no_setting():
    """As the Spark operator's chart asks."""
    objects = adopted(subject=UNIT, usages=BOTH_ENDS, commonName="hooks.ml.svc")
    assert leaf_of(objects).subject.rfc4514_string() == "CN=hooks.ml.svc,OU=widgets"
    assert key_in(objects) == ("RSA PRIVATE KEY", 2048) and not objects.warnings


def test_no_usages_means_a_client_too_so_it_gets_no_groups():
    objects = adopted("ecdsa", subject=UNIT | {"organizations": ["system:masters"]})
    assert leaf_of(objects).subject.rfc4514_string() == "OU=widgets"
    assert "organizations: is left out" in objects.warnings


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"subject": {"organizations": ["a"]}, "usages": BOTH_ENDS}, "a client's groups"),
        ({"subject": UNIT, "usages": BOTH_ENDS, "commonName": "system:node:a"}, "own users"),
        ({"usages": ["client auth"], "commonName": "system:kube-proxy"}, "own users"),
        ({"commonName": "system:kube-proxy"}, "own users"),
        ({"subject": {"countries": ["Holland"]}}, "two letters"),
        ({"subject": {"organisations": ["a"]}}, "Did you mean organizations?"),
        ({"privateKey": {"algorithm": "rsa"}}, "Did you mean RSA?"),
        ({"privateKey": {"size": 1024}}, "must be one of 2048, 3072, 4096 for RSA"),
    ],
)
def test_what_cannot_be_given_is_an_error(spec, message):
    given = SELF_SIGNED, certificate(**spec)
    assert message in errors(*given, adopt=True, issuer={"keyType": "ecdsa"})


def test_a_second_certificate_cannot_make_a_servers_subject_a_clients():
    serves = certificate(
        "a", secretName="s", subject={"organizations": ["x"]}, usages=["server auth"]
    )
    calls = certificate("b", secretName="s", usages=["client auth"])
    said = errors(SELF_SIGNED, serves, calls, adopt=True, issuer={"keyType": "ecdsa"})
    assert "asks for another key or subject" in said
