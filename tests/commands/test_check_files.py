"""`check` on one object at a time: keys out of place, CA files and injected fields."""

import base64
import json
from pathlib import Path

import certifi
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import serialization as s
from cryptography.hazmat.primitives.asymmetric import ed25519, rsa
from cryptography.hazmat.primitives.serialization import pkcs12

from tests.commands.test_check import audit
from tests.commands.test_hiding import b64, container, thing
from tests.samples import RAY, ray_ca
from tests.support import render, secret_file

CRT, KEY = (secret_file(ray_ca(render(RAY)), name).decode() for name in ("ca.crt", "ca.key"))
EC, RSA = s.load_pem_private_key(KEY.encode(), None), rsa.generate_private_key(65537, 2048)
CERTIFICATE = x509.load_pem_x509_certificate(CRT.encode())
PLAIN, LOCKED = s.NoEncryption(), s.BestAvailableEncryption(b"word")
PKCS8, TRADITIONAL = s.PrivateFormat.PKCS8, s.PrivateFormat.TraditionalOpenSSL

KEYS = {
    "PEM": KEY,
    "JSON": json.dumps({"private_key": KEY}),
    "JSON in JSON": json.dumps(json.dumps({"k": KEY.replace("\n", "\r\n")})),
    "escaped slashes": json.dumps(KEY).replace("/", "\\/"),
    "one line": KEY.replace("\n", " "),
    "headers": RSA.private_bytes(s.Encoding.PEM, TRADITIONAL, LOCKED).decode(),
    "OpenSSH": EC.private_bytes(s.Encoding.PEM, s.PrivateFormat.OpenSSH, PLAIN).decode(),
    "base64": b64(KEY),
    "base64 after a certificate": b64(CRT + KEY),
    "wrapped base64": base64.encodebytes(KEY.encode()).decode(),
    "base64 after a long word": f"somelongwordhere12\n{b64(KEY)}",
    "base64 twice": b64(b64(KEY)),
    "a kubeconfig": f"users:\n- user:\n    client-key-data: {b64(KEY)}\n    more: text\n",
    "PKCS#8": b64(RSA.private_bytes(s.Encoding.DER, PKCS8, PLAIN)),
    "PKCS#1": b64(RSA.private_bytes(s.Encoding.DER, TRADITIONAL, PLAIN)),
    "SEC 1": b64(EC.private_bytes(s.Encoding.DER, TRADITIONAL, PLAIN)),
    "Ed25519": b64(
        ed25519.Ed25519PrivateKey.generate().private_bytes(s.Encoding.DER, PKCS8, PLAIN)
    ),
    "PKCS#12": b64(pkcs12.serialize_key_and_certificates(b"a", EC, CERTIFICATE, None, LOCKED)),
    "JWK": json.dumps({"kty": "EC", "d": "a-" * 22}),
}
NO_KEYS = {
    "roots": Path(certifi.where()).read_text(),
    "a certificate in base64": b64(CRT),
    "a public key": RSA.public_key()
    .public_bytes(s.Encoding.PEM, s.PublicFormat.SubjectPublicKeyInfo)
    .decode(),
    "an example": f"-----BEGIN PRIVATE KEY-----\n...\n-----END PRIVATE KEY-----\n{CRT}",
    "a script": "grep -q -- '-----BEGIN PRIVATE KEY-----' /tls/tls.key || echo no key was mounted",
    "a trust store": b64(
        pkcs12.serialize_key_and_certificates(None, None, None, [CERTIFICATE], PLAIN)
    ),
    "a public JWK": json.dumps({"kty": "EC", "x": "a-" * 22}),
}


def config_map(**fields):
    return thing("ConfigMap", "v1", **fields)


@pytest.mark.parametrize("form", KEYS)
def test_a_key_in_a_config_map(form):
    assert "data.a: holds a private key" in audit(config_map(data={"a": KEYS[form]}))
    assert "binaryData.a: holds a private" in audit(config_map(binaryData={"a": b64(KEYS[form])}))


@pytest.mark.parametrize("form", NO_KEYS)
def test_what_is_no_key(form):
    assert audit(config_map(data={"a": NO_KEYS[form]})) == ""


def test_a_key_in_another_kind_is_a_warning():
    pod = container(env=[{"name": "A", "value": KEY}])
    assert "env[0].value: holds a private key" in audit(pod, "warning") and audit(pod) == ""
    secret = thing("Secret", "v1", stringData={"a": KEY})
    route = thing("Route", "route.openshift.io/v1", spec={"tls": {"key": KEY}})
    assert "private key" not in audit([secret, route, thing(objects=[secret])], "warning")


@pytest.mark.parametrize("garbage", ["garbage", CRT[:200], CRT + CRT[:200], b64(CRT)], ids=len)
def test_a_ca_file_that_is_no_certificate(garbage):
    pair = {"tls.crt": CRT, "tls.key": KEY}
    for holder in (
        thing("Secret", "v1", stringData=pair | {"ca.crt": garbage}),
        thing("Secret", "v1", data={"ca.crt": b64(garbage)}),
        config_map(data={"ca.crt": garbage}),
    ):
        assert "[ca.crt]: holds" in audit(holder)


def test_a_ca_file_that_is_no_base64():
    assert "holds no certificate" in audit(thing("Secret", "v1", data={"ca.crt": "!"}))


@pytest.mark.parametrize("text", [CRT, "", "${CA}", "ENC[AES256_GCM,data:abc]"], ids=len)
def test_a_ca_file_that_is_whole_or_filled_in_later(text):
    assert audit(config_map(data={"ca.crt": text})) == ""


def test_a_ca_file_that_cert_manager_fills():
    request = thing("Certificate", "cert-manager.io/v1", spec={"secretName": "a"})
    assert audit([thing("Secret", "v1", stringData={"ca.crt": "soon"}), request]) == ""


def callers(annotations, **bundle):
    config = {"service": {"name": "hook", "namespace": "op"}} | bundle
    hooks = [{"name": "a", "clientConfig": config}]
    conversion = {"conversion": {"webhook": {"clientConfig": config}}}
    return [
        thing("ValidatingWebhookConfiguration", "a.k8s.io/v1", annotations, webhooks=hooks),
        thing("CustomResourceDefinition", "a.k8s.io/v1", annotations, spec=conversion),
        thing("APIService", "a.k8s.io/v1", annotations, spec=config),
    ]


@pytest.mark.parametrize("bundle", ["Cg==", "", b64(CRT)], ids=len)
@pytest.mark.parametrize(
    "injector",
    [
        {"cert-manager.io/inject-ca-from": "op/hook"},
        {"service.beta.openshift.io/inject-cabundle": "true"},
    ],
)
def test_a_ca_bundle_beside_an_injector(injector, bundle):
    said = "caBundle: is also written by the injector"
    objects = callers(injector, caBundle=bundle)
    assert audit(objects, "warning").count(said) == 3 and audit(objects) == ""
    assert said not in audit(callers(injector) + callers(None, caBundle=bundle), "warning")
    for each in objects:
        each["metadata"]["resourceVersion"] = "1"
    assert said not in audit(objects, "warning")


def test_a_placeholder_in_an_injected_config_map():
    injector = {"service.beta.openshift.io/inject-cabundle": "true"}
    filled = config_map(annotations=injector, data={"service-ca.crt": "soon"})
    assert "also written by the injector" in audit(filled, "warning") and audit(filled) == ""


@pytest.mark.parametrize(("data", "is_fault"), [({}, False), ({"other": "a"}, True)])
def test_an_empty_secret_is_taken_to_be_filled_in_the_cluster(data, is_fault):
    secret = thing("Secret", "v1", stringData=data)
    mounts = [{"name": "certs", "mountPath": "/certs"}]
    reader = {"name": "a", "image": "a", "args": ["--ca=/certs/ca.crt"], "volumeMounts": mounts}
    volumes = [{"name": "certs", "secret": {"secretName": secret["metadata"]["name"]}}]
    pod = thing("Pod", "v1", spec={"containers": [reader], "volumes": volumes})
    assert ("does not provide" in audit([secret, pod])) == is_fault
