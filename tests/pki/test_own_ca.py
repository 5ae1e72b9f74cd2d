"""TLS_RENDER_CA_FILE, with company CAs that openssl makes."""

from datetime import timedelta

import pytest
from cryptography import x509

from render.analysis.objects import check
from render.manifests.parse import parse
from render.problems import Problems
from tests.samples import (
    RAY,
    STORE,
    app,
    certificate,
    client_ca,
    handshake,
    online_secret,
    openssl,
    ray_ca,
    today,
)
from tests.support import errors, load, render, run, secret_file
from tests.trust.support import template_of, workload
from tests.webhooks import support as webhooks

KEYS = {"rsa": ["rsa:2048"], "ecdsa": ["ec", "-pkeyopt", "ec_paramgen_curve:P-384"]}
KEYS["ed25519"] = ["ed25519"]


class Company:
    def __init__(self, folder, kind="ecdsa", days=900, *extensions):
        self.folder = folder
        self.root = self._make("root", "rsa", 2000)
        signer = "-CA", "root.crt", "-CAkey", "root.key"
        more = [word for each in extensions for word in ("-addext", each)]
        self.own = self._make("own", kind, days, *signer, *more)
        self.key = (folder / "own.key").read_bytes()

    def _make(self, name, kind, days, *more):
        files = "-keyout", f"{name}.key", "-out", f"{name}.crt", "-subj", f"/CN=Corp {name}"
        usage = "-addext", "keyUsage=critical,keyCertSign"
        options = "-x509", "-nodes", "-days", days, "-newkey", *KEYS[kind]
        openssl("req", *options, *files, *usage, *more, cwd=self.folder)
        return (self.folder / f"{name}.crt").read_bytes()

    def file(self, *parts):
        path = self.folder / "ca.pem"
        path.write_bytes(b"".join(parts or (self.key, self.own, self.root)))
        return path


@pytest.mark.parametrize("kind", ["rsa", "ecdsa"])
def test_leaves_chain_to_the_companys_root_and_are_stable(tmp_path, kind):
    company = Company(tmp_path, kind)
    folder, env = app(tmp_path / "app"), {"TLS_RENDER_CA_FILE": str(company.file())}
    objects = load(run("build", folder, env=env).stdout)
    company.file(company.root, company.own, company.key)
    assert run("build", folder, env=env).stdout == objects.text

    assert client_ca(objects) == company.root
    assert handshake(online_secret(objects), company.root) == "ok"
    assert handshake(online_secret(objects), client_ca(render(STORE))) != "ok"
    assert ray_ca(objects) == ray_ca(render(RAY, now=today()))
    files = (secret_file(each, key) for each in objects.all("Secret") for key in each["data"])
    assert not any(company.key.splitlines()[1] in data for data in files)


def test_no_leaf_outlives_the_ca(tmp_path):
    company = Company(tmp_path, "ecdsa", 40)
    objects = render(STORE, now=today(), ca_file=company.file())
    own, leaf = x509.load_pem_x509_certificate(company.own), certificate(online_secret(objects))
    assert leaf.not_valid_after_utc <= own.not_valid_after_utc
    assert "the CA and its certificates expire on" in objects.warnings
    assert "expired on" in errors(STORE, now=today() + timedelta(days=41), ca_file=company.file())


def test_names_that_the_ca_may_not_sign_are_left_out(tmp_path):
    company = Company(tmp_path, "ecdsa", 900, "nameConstraints=permitted;DNS:.cluster.local")
    objects = render(STORE, now=today(), ca_file=company.file())
    assert "name constraints leave out feast-example-online," in objects.warnings
    assert handshake(online_secret(objects), company.root) == "ok"


@pytest.mark.parametrize(
    ("parts", "said"),
    [
        ("own root", "holds no readable private key"),
        ("key root", "matches none of the certificates"),
        ("key own", "Append the certificate of CN=Corp root"),
        ("key", "holds no certificate"),
    ],
)
def test_an_incomplete_file_is_explained(tmp_path, parts, said):
    company = Company(tmp_path)
    file = company.file(*(getattr(company, part) for part in parts.split()))
    assert said in errors(STORE, now=today(), ca_file=file)


def test_a_key_that_grpc_refuses_is_refused(tmp_path):
    file = Company(tmp_path, "ed25519").file()
    assert "neither RSA nor ECDSA" in errors(STORE, now=today(), ca_file=file)


def test_a_certificate_that_is_no_ca_is_refused(tmp_path):
    file = Company(tmp_path, "ecdsa", 900, "basicConstraints=critical,CA:FALSE").file()
    assert "not allowed to sign" in errors(STORE, now=today(), ca_file=file)


def test_a_renewed_certificate_counts_wherever_it_stands(tmp_path):
    company = Company(tmp_path, "ecdsa", 30)
    signer = "-CA", "root.crt", "-CAkey", "root.key"
    again = "req", "-x509", "-key", "own.key", "-subj", "/CN=Corp own", "-days", 900
    renewed = openssl(*again, *signer, cwd=tmp_path).stdout.encode()
    outputs = [
        render(STORE, now=today(), ca_file=company.file(company.key, *own, company.root))
        for own in ([renewed], [company.own, renewed], [renewed, company.own])
    ]
    assert len({each.text for each in outputs}) == 1 and not outputs[1].warnings


def test_the_fingerprint_refuses_another_ca_or_none(tmp_path):
    file = Company(tmp_path).file()
    printed = openssl("x509", "-in", "root.crt", "-noout", "-fingerprint", "-sha256", cwd=tmp_path)
    issuer = {"caFingerprint": printed.stdout.strip().partition("=")[2]}
    assert render(STORE, now=today(), ca_file=file, issuer=issuer).all("Secret")
    assert "is set, but there is no CA file" in errors(STORE, issuer=issuer)
    assert "TLS" in run("preview", app(tmp_path / "app", issuer=issuer), seed=None).stdout
    other = Company(tmp_path).file()
    assert "does not fit the root in" in errors(STORE, now=today(), ca_file=other, issuer=issuer)


@pytest.mark.parametrize(
    ("usages", "may_sign"),
    [("serverAuth,clientAuth", True), ("clientAuth", False), ("anyExtendedKeyUsage", False)],
)
def test_a_ca_must_be_allowed_to_sign_for_servers(tmp_path, monkeypatch, usages, may_sign):
    company = Company(tmp_path, "ecdsa", 900, f"extendedKeyUsage={usages}")
    options = {"now": today(), "ca_file": company.file()}
    if not may_sign:
        assert "CN=Corp own may not sign server certificates" in errors(STORE, **options)
    with monkeypatch.context() as patch:  # OpenSSL's verdict on what we would have made
        patch.setattr("render.pki.own_ca._restriction", lambda *_: None)
        objects = render(STORE, **options)
    assert (handshake(online_secret(objects), company.root) == "ok") == may_sign
    found = check(parse(objects.text.encode(), "", Problems()), today(), 30, None)
    assert any("usages leave out servers" in each.message for each in found) != may_sign


@pytest.mark.parametrize(
    ("extension", "said"),
    [
        ("extendedKeyUsage=codeSigning", "CN=Corp own may not sign server certificates"),
        ("basicConstraints=critical,CA:TRUE,pathlen:0", "CN=Corp own allows 0 CAs below it"),
    ],
)
def test_so_must_those_above_it(tmp_path, extension, said):
    company = Company(tmp_path, "ecdsa", 900, extension)
    team = company._make("team", "ecdsa", 800, "-CA", "own.crt", "-CAkey", "own.key")
    file = company.file((tmp_path / "team.key").read_bytes(), team, company.own, company.root)
    assert said in errors(STORE, now=today(), ca_file=file)


def test_clients_restart_for_a_reissued_root_only_if_its_key_has_another_identifier(tmp_path):
    Company(tmp_path)

    def client_hash(days, key_id):
        options = "-x509", "-key", "root.key", "-subj", "/CN=Corp", "-days", days
        added = "-addext", f"subjectKeyIdentifier={key_id}"
        root = openssl("req", *options, *added, cwd=tmp_path).stdout
        (tmp_path / "ca.pem").write_text((tmp_path / "root.key").read_text() + root)
        client = workload(annotations={"tls-render.dev/feast-client": "example"})
        objects = render(STORE, client, now=today(), ca_file=tmp_path / "ca.pem")
        template = template_of(objects.one("Deployment", client["metadata"]["name"]))
        return template["metadata"]["annotations"]["tls-render.dev/feast-client-hash"]

    assert client_hash(900, "hash") == client_hash(2000, "hash") != client_hash(2000, "ab" * 20)


@pytest.mark.parametrize("trusts_both", [False, True])
def test_a_root_that_names_its_key_otherwise_than_the_chain_does(tmp_path, trusts_both):
    company = Company(tmp_path)
    options = "-x509", "-key", "root.key", "-subj", "/CN=Corp root", "-days", 2000
    added = "-addext", f"subjectKeyIdentifier={'ab' * 20}", "-addext", "keyUsage=keyCertSign"
    renewed = openssl("req", *options, *added, cwd=tmp_path).stdout.encode()
    objects = render(
        STORE,
        workload(annotations={"tls-render.dev/feast-client": "example"}),
        webhooks.service(),
        webhooks.server(),
        webhooks.caller(webhooks.calling()),
        issuer={"alsoTrust": [company.root.decode()] * trusts_both},
        now=today(),
        ca_file=company.file(company.key, company.own, renewed),
    )
    assert (handshake(online_secret(objects), client_ca(objects)) == "ok") == trusts_both
    assert ("by another identifier" in objects.warnings) != trusts_both
    checked = run("check", "-", stdin=objects.text, code=int(not trusts_both))
    said = checked.stdout + checked.stderr
    assert ("by another identifier" in said) != trusts_both
    assert webhooks.WEBHOOK not in said


@pytest.mark.parametrize("issuer", ["local", "openshift", "cert-manager"])
def test_also_trust_warns_where_it_changes_nothing(issuer):
    plain, more = (render(STORE, issuer={"type": issuer, "alsoTrust": x}) for x in ([], [2]))
    assert ("alsoTrust: has no effect" in more.warnings) == (plain.text == more.text)
