"""TLS_RENDER_CA_FILE, with company CAs that openssl makes."""

import re
from datetime import timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.hashes import SHA256

from render.manifests.parse import parse
from render.problems import Problems
from tests import support
from tests.reports import check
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
from tests.support import load, run, secret_file
from tests.trust.support import template_of, workload
from tests.webhooks import support as webhooks

KEYS = {"rsa": ["rsa:2048"], "ecdsa": ["ec", "-pkeyopt", "ec_paramgen_curve:P-384"]}
KEYS["ed25519"] = ["ed25519"]


def fingerprint_of(ca_file):
    """The fingerprint of the file's root, or None if it has no root."""
    blocks = re.findall("(?s)-----BEGIN CERT.*?END CERTIFICATE-----", ca_file.read_text())
    found = map(x509.load_pem_x509_certificate, map(str.encode, blocks))
    roots = (each.fingerprint(SHA256()) for each in found if each.subject == each.issuer)
    return next((each.hex(":").upper() for each in roots), None)


def pinned(options):
    """The options of a render, with the fingerprint of their CA file unless they give one."""
    pin = {"caFingerprint": fingerprint_of(options["ca_file"])} if "ca_file" in options else {}
    return options | {"issuer": pin | options.get("issuer", {})}


def render(*inputs, **options):
    return support.render(*inputs, **pinned(options))


def errors(*inputs, **options):
    return support.errors(*inputs, **pinned(options))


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
    folder = app(tmp_path / "app", issuer={"caFingerprint": fingerprint_of(company.file())})
    env = {"TLS_RENDER_CA_FILE": str(company.file())}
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


def test_a_render_needs_the_fingerprint_and_the_error_gives_its_line(tmp_path):
    company = Company(tmp_path)
    folder, env = app(tmp_path / "app", issuer={}), {"TLS_RENDER_CA_FILE": str(company.file())}
    done = run("build", folder, env=env, code=1)
    assert done.stdout == "" and done.stderr.count("error: ") == 1
    assert re.search(r"tls-render.yaml:\d+: .*caFingerprint: is needed", done.stderr)
    # A laptop needs only the store's CAs, so it gets the cluster's and none that is unconfirmed.
    exported = run("client", "example", "--out", tmp_path / "out", folder, env=env)
    assert "gets the CAs from the cluster" in exported.stdout
    assert not list((tmp_path / "out").rglob("*.crt"))
    [line] = load(re.search(r"(?m)^ +(caFingerprint: .*)", done.stderr)[1])

    app(folder, issuer=line)

    assert client_ca(load(run("build", folder, env=env).stdout)) == company.root
    assert "there is no CA file [wrong-ca]" in run("build", folder, code=1).stderr


def test_what_does_not_sign_with_the_ca_needs_no_fingerprint(tmp_path):
    env = {"TLS_RENDER_CA_FILE": str(Company(tmp_path).file())}
    folder = app(tmp_path / "app", STORE, RAY)
    for command in (["preview"], ["check", "--render"], ["diff", folder]):
        run(*command, folder, env=env)
    run("rotate", folder, "--rekey=training", env=env)
    run("build", app(tmp_path / "ray", RAY), env=env)
    for issuer in ("openshift", "cert-manager"):
        other = app(tmp_path / issuer, STORE, RAY, issuer={"type": issuer})
        text = run("build", other, env=env).stdout
        run("build", "-", "--config", other / "tls-render.yaml", stdin=text, env=env)


def test_a_move_to_the_ca_needs_the_fingerprint_only_once_it_signs(tmp_path):
    company = Company(tmp_path)
    trusting = {"alsoTrust": [company.root.decode()]}
    first = support.render(STORE, now=today(), issuer=trusting)
    options = {"now": today(), "ca_file": company.file()}
    assert "caFingerprint: is needed" in support.errors(STORE, issuer=trusting, **options)
    second = render(STORE, issuer={"alsoTrust": [1]}, **options)
    for server, client in ((first, second), (second, first)):
        assert handshake(online_secret(server), client_ca(client)) == "ok"
    assert handshake(online_secret(first), company.root) != "ok"


def test_a_used_app_needs_the_fingerprint_in_its_own_config(tmp_path):
    company = Company(tmp_path)
    env = {"TLS_RENDER_CA_FILE": str(company.file())}
    issuer = {"caFingerprint": fingerprint_of(company.file())}
    client = workload(annotations={"tls-render.dev/feast-client": "example"})
    app(tmp_path / "store", STORE)
    folder = app(tmp_path / "caller", client, issuer=issuer, uses=["../store"])
    said = run("build", folder, env=env, code=1).stderr
    assert re.search(r"store/tls-render.yaml:\d+: .*caFingerprint: is needed", said)
    app(tmp_path / "store", STORE, issuer=issuer)
    assert company.root.decode() in [
        each["data"].get("ca.crt")
        for each in load(run("build", folder, env=env).stdout).all("ConfigMap")
    ]


def test_init_writes_the_fingerprint_or_says_which_to_add(tmp_path):
    company = Company(tmp_path)
    env = {"TLS_RENDER_CA_FILE": str(company.file())}
    run("init", tmp_path / "new", "-n", "ml", env=env)
    (tmp_path / "new/store.yaml").write_text(STORE)
    assert client_ca(load(run("build", tmp_path / "new", env=env).stdout)) == company.root
    said = run("init", app(tmp_path / "old"), env=env).stdout
    assert f"spec.issuer.caFingerprint: {fingerprint_of(company.file())}" in said
