"""Our own output passes through, with a warning where its specs would now give another."""

from datetime import timedelta

import pytest

from render.pki.seed import Seed
from tests.commands.test_check import INPUTS, WEBHOOK
from tests.samples import RAY, STORE, app
from tests.support import OTHER_SEED, SEED, TODAY, errors, render, run

KEYS = "seed, CA, trustDomain, generation, alsoTrust or rekey"
OPENSHIFT = {"platform": "openshift"}
CERT_MANAGER = {"issuer": {"type": "cert-manager"}}
TRUST = {"trust": {"sources": [{"ownRoot": True}, {"publicRoots": False}]}}
PEERS = [{"podSelector": {"matchLabels": {"app": "airflow"}}}]
EGRESS = "  networkPolicy: {mode: DenyAllEgress}\n"
REKEYED = {"rekey": {"RayCluster/ml/training": 2, "FeatureStore/ml/example": 2}}


def stale(objects):
    codes = ("[stale-output]", "[expired]", "[expires-soon]")
    return "\n".join(line for line in objects.warnings.splitlines() if line.endswith(codes))


@pytest.mark.parametrize(
    "spec",
    [
        {},
        OPENSHIFT,
        CERT_MANAGER,
        OPENSHIFT | CERT_MANAGER | {"ray": {"tokenAuth": True}},
        OPENSHIFT | {"issuer": {"type": "local"}, "feast": {"mode": "operator"}},
        {"issuer": REKEYED | {"issuedAt": "2026-11-01", "generation": 2, "alsoTrust": [1]}},
        TRUST | {"proxy": {"https": "http://proxy:3128"}, "clusterDomain": "corp.local"},
        *({"feast": {"mode": mode, "networkPolicy": True}} for mode in ("standalone", "operator")),
        {"ray": {"mtls": False, "networkPolicy": False, "tokenAuth": True}},
    ],
)
def test_the_same_config_is_silent_with_or_without_the_seed(spec):
    first = render(*INPUTS, **spec)
    for seed in [SEED] if "trust" in spec else [SEED, ""]:  # ownRoot is read from the seed
        again = render(first.text, seed=seed, now=TODAY + timedelta(days=100), **spec)
        assert again.text == first.text and stale(again) == ""


@pytest.mark.parametrize(
    ("specs", "before", "after", "what"),
    [
        (STORE, {}, {"seed": OTHER_SEED}, KEYS),
        (RAY, {}, {"seed": OTHER_SEED}, KEYS),
        (RAY, {}, {"issuer": {"seedFingerprint": Seed(OTHER_SEED.encode()).fingerprint}}, KEYS),
        (STORE, {}, {"issuer": {"trustDomain": "prod"}}, KEYS),
        (STORE, {}, {"issuer": {"alsoTrust": [2]}}, KEYS),
        (
            STORE,
            {"issuer": {"alsoTrust": [2]}},
            {"issuer": {"generation": 2, "alsoTrust": [1]}},
            KEYS,
        ),
        (STORE, {}, {"issuer": REKEYED}, KEYS),
        (RAY, {}, {"issuer": REKEYED}, KEYS),
        (STORE, {}, {"issuer": {"issuedAt": "2026-11-30"}}, "issuedAt"),
        (STORE, {}, CERT_MANAGER, "issuer.type"),
        (STORE, {}, OPENSHIFT, "issuer.type"),
        (STORE, OPENSHIFT, {}, "issuer.type"),
        (WEBHOOK, OPENSHIFT, CERT_MANAGER, "issuer.type"),
        (RAY, CERT_MANAGER, {}, "issuer.type"),
        (
            STORE,
            CERT_MANAGER,
            {"issuer": {"type": "cert-manager", "issuerRef": {"name": "vault"}}},
            "issuer.issuerRef",
        ),
        (STORE, {}, {"clusterDomain": "corp.local"}, "clusterDomain"),
        (STORE, CERT_MANAGER, CERT_MANAGER | {"clusterDomain": "corp.local"}, "clusterDomain"),
        (STORE, TRUST, {}, "trust.sources"),
        (RAY, {}, TRUST, "trust.sources"),
        (RAY, {}, {"proxy": {"http": "http://a"}}, "proxy.http"),
        (STORE, {"proxy": {"http": "http://a"}}, {"proxy": {"http": "http://b"}}, "proxy.http"),
        (STORE, {}, {"proxy": {"http": "http://a"}}, "proxy.http"),
        (STORE, {}, TRUST, "trust.sources"),
        (STORE, {}, {"issuer": {"keyType": "rsa"}}, "issuer.keyType"),
        (RAY, {}, {"issuer": {"keyType": "rsa"}}, "issuer.keyType"),
        (RAY, {}, {"ray": {"peers": PEERS}}, "ray.peers"),
        (RAY, {}, {"overrides": [{"target": "training", "ray": {"peers": PEERS}}]}, "ray.peers"),
        (STORE, {"feast": {"peers": PEERS}}, {}, "feast.peers"),
        (STORE, {}, {"feast": {"version": "0.68.0"}}, "feast.version"),
        (RAY, {}, {"images": {"createCert": "openssl"}}, "images.createCert"),
        (RAY + EGRESS, {"ray": {"networkPolicy": False}}, {}, "ray.networkPolicy"),
    ],
    ids=lambda value: value if len(str(value)) < 30 else "",
)
def test_a_contradiction(specs, before, after, what):
    first = render(specs, **before)
    again = render(first.text, **after)
    assert again.text == first.text
    assert f"does not fit this render's {what} [stale-output]" in again.warnings


@pytest.mark.parametrize(
    ("section", "key", "values"),
    [
        *(("ray", key, (True, False)) for key in ("mtls", "networkPolicy", "tokenAuth", "oauth")),
        ("feast", "networkPolicy", (True, False)),
        ("feast", "mode", ("operator", "standalone")),
    ],
)
def test_a_switch_either_way(section, key, values):
    for before, after in (values, values[::-1]):
        first = render(STORE, RAY, **OPENSHIFT, **{section: {key: before}})
        again = render(first.text, **OPENSHIFT, **{section: {key: after}})
        assert f"this render's {section}.{key} [" in stale(again)


def test_a_setting_of_another_workload_changes_nothing():
    assert render(RAY, feast={"peers": PEERS, "version": "0.68.0"}).text == render(RAY).text
    assert render(STORE, ray={"peers": PEERS}).text == render(STORE).text


def test_a_rotation_leaves_the_record_alone():
    assert render(RAY, issuer={"alsoTrust": [2]}).text == render(RAY).text


def test_output_with_no_record_or_a_later_one_passes_through():
    output = render(RAY)
    cluster = output.one("RayCluster")
    cluster["spec"]["enableInTreeAutoscaling"] = False
    assert "autoscaling changed" in errors(list(output))
    written = cluster["metadata"]["annotations"]
    written["tls-render.dev/plan"] = written["tls-render.dev/plan"].replace("format/1", "format/2")
    del written["tls-render.dev/settings"]
    assert render(list(output), ray={"peers": PEERS}) == output


def test_a_token_from_another_seed():
    ray = {"mtls": False, "tokenAuth": True}
    assert KEYS in stale(render(render(RAY, ray=ray).text, seed=OTHER_SEED, ray=ray))


def test_dates_warn_and_never_fail():
    first = render(STORE, WEBHOOK, issuer={"issuedAt": "2026-12-01"})

    def after(days):
        return stale(render(first.text, now=TODAY + timedelta(days=days)))

    assert after(300) == ""
    assert "online-tls: data[tls.crt]: expires on 2027-12-01 [expires-soon]" in after(310)
    assert "online-tls: data[tls.crt]: expired on 2027-12-01 [expired]" in after(365)
    assert "caBundle: expired on 2035-01-01" in after(3000)


def test_the_commands(tmp_path):
    output = run("build", app(tmp_path, STORE), "--now=2026-12-01").stdout
    folder = app(tmp_path, output, strict=True)
    assert "[expired]" in run("build", folder, "--now=2028-12-01").stderr
    assert KEYS in run("build", folder, "--now=2026-12-01", seed=OTHER_SEED, code=1).stderr
    assert "stale" not in run("preview", folder, "--now=2026-12-01", seed=None).stderr


def test_saved_output_is_compared_with_no_word_on_its_settings(tmp_path):
    old, new = tmp_path / "old.yaml", tmp_path / "new.yaml"
    old.write_text(run("build", app(tmp_path / "a", STORE)).stdout)
    new.write_text(run("build", app(tmp_path / "b", STORE, **OPENSHIFT)).stdout)
    done = run("diff", old, new, code=1)
    assert "restarts" in done.stdout and "earlier output" not in done.stdout + done.stderr

    sides = (app(tmp_path / each.stem, each.read_text()) for each in (old, new))
    assert "does not fit this render's platform" in run("diff", *sides, code=1).stderr
