from datetime import UTC, date, datetime, time, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from render.pki.seed import Seed
from render.pki.validity import period_start
from tests.samples import (
    ONLINE,
    RAY,
    STORE,
    certificate,
    client_ca,
    handshake,
    online_secret,
    openssl,
    ray_ca,
    today,
)
from tests.support import OTHER_SEED, SEED, TODAY, errors, render, secret_file

OWNER, DAY = "FeatureStore/ml/example", timedelta(days=1)


def next_renewal(day):
    return period_start(OWNER, day) + timedelta(days=180)


def verify(folder, secret, ca, day, name=ONLINE):
    (folder / "leaf.pem").write_bytes(secret_file(secret, "tls.crt"))
    (folder / "ca.pem").write_bytes(ca)
    moment = int(datetime.combine(day, time(), UTC).timestamp())
    options = ["-x509_strict", "-check_ss_sig", "-purpose", "sslserver", "-attime", moment]
    trust = ["-trusted", "ca.pem", "-verify_hostname", name]
    done = openssl("verify", *options, *trust, "leaf.pem", cwd=folder, check=False)
    return (done.stdout + done.stderr).strip()


@pytest.mark.parametrize("boundary", [next_renewal(TODAY), next_renewal(date(2029, 12, 31))])
def test_either_side_of_a_renewal_verifies_the_other(tmp_path, boundary):
    before, after = render(STORE, now=boundary - DAY), render(STORE, now=boundary)
    old, new = certificate(online_secret(before)), certificate(online_secret(after))
    assert old.public_key() != new.public_key() and old.serial_number != new.serial_number
    assert (client_ca(before) != client_ca(after)) == (boundary.year == 2030)
    for server in (before, after):
        for client in (before, after):
            for day in (boundary - DAY, boundary):
                assert (
                    verify(tmp_path, online_secret(server), client_ca(client), day)
                    == "leaf.pem: OK"
                )


def test_openssl_refuses_another_seed_name_or_year(tmp_path):
    objects, strangers = render(STORE), render(STORE, seed=OTHER_SEED)
    secret, ca = online_secret(objects), client_ca(objects)
    assert "unable to get local issuer" in verify(tmp_path, secret, client_ca(strangers), TODAY)
    assert "hostname mismatch" in verify(tmp_path, secret, ca, TODAY, "feast-example-online.dev")
    assert "has expired" in verify(tmp_path, secret, ca, TODAY + 366 * DAY)


def test_a_ray_ca_is_strictly_valid_and_stands_alone(tmp_path):
    objects = render(STORE, RAY, now=today())
    (tmp_path / "ray.pem").write_bytes(secret_file(ray_ca(objects), "ca.crt"))
    (tmp_path / "root.pem").write_bytes(client_ca(objects))
    strict = "verify", "-x509_strict", "-check_ss_sig", "-trusted"
    assert openssl(*strict, "ray.pem", "ray.pem", cwd=tmp_path).stdout == "ray.pem: OK\n"
    assert openssl(*strict, "root.pem", "ray.pem", cwd=tmp_path, check=False).returncode


def test_trust_domains_do_not_trust_each_other():
    dev, prod = (render(STORE, now=today(), issuer={"trustDomain": d}) for d in ("dev", "prod"))
    assert handshake(online_secret(dev), client_ca(dev)) == "ok"
    assert handshake(online_secret(dev), client_ca(prod)) != "ok"


@pytest.mark.slow
@given(st.dates(date(2000, 1, 1), date(2200, 1, 1)))
def test_at_any_date_every_certificate_has_150_days_left(day):
    secrets = render(STORE, RAY, now=day).all("Secret")
    found = [certificate(s, key) for s in secrets for key in s["data"] if key.endswith(".crt")]
    assert len(found) == 7
    for each in found:
        assert each.not_valid_before_utc.date() < day
        assert each.not_valid_after_utc.date() >= day + 150 * DAY


def test_the_date_changes_nothing_between_renewals():
    days = period_start(OWNER, TODAY), TODAY, next_renewal(TODAY) - DAY
    assert len({render(STORE, RAY, now=day).text for day in days}) == 1


def test_a_fleet_renews_on_different_days():
    days = [period_start(f"FeatureStore/ml/store-{n}", TODAY) for n in range(100)]
    assert max(map(days.count, days)) <= 4


def test_other_resources_leave_a_key_alone():
    alone = online_secret(render(STORE))
    assert online_secret(render(RAY, STORE.replace("name: example", "name: b"), STORE)) == alone


def test_a_changed_certificate_never_repeats_a_serial():
    a, b = (render(STORE, clusterDomain=domain) for domain in ("a.local", "b.local"))
    a, b = certificate(online_secret(a)), certificate(online_secret(b))
    assert a.public_key() == b.public_key() and a.serial_number != b.serial_number


def test_issued_at_pins_the_output_until_it_warns_and_then_fails():
    pinned = {"issuer": {"issuedAt": "2026-12-01"}}
    first = render(STORE, **pinned)
    assert certificate(online_secret(first)).not_valid_after_utc.date() == date(2027, 12, 1)
    middle, late = (render(STORE, now=TODAY + days * DAY, **pinned) for days in (200, 340))
    assert first.text == middle.text == late.text
    assert "expire" not in middle.warnings and "expire on 2027-12-01" in late.warnings
    said = errors(STORE, now=TODAY + 365 * DAY, **pinned)
    assert "expired on 2027-12-01" in said and "rotate --renew" in said


def test_issued_at_in_the_future_is_refused():
    assert "not valid until 2027-05-31" in errors(STORE, issuer={"issuedAt": "2027-06-01"})


def test_the_fingerprint_refuses_another_seed():
    issuer = {"seedFingerprint": Seed(SEED.encode()).fingerprint}
    assert render(STORE, issuer=issuer).text == render(STORE).text
    said = errors(STORE, seed=OTHER_SEED, issuer=issuer)
    assert "spec.issuer.seedFingerprint" in said and OTHER_SEED not in said


@pytest.mark.parametrize(("seed", "said"), [("", "there is no seed"), ("short", "32 or more")])
def test_there_is_no_built_in_seed(seed, said):
    assert said in errors(STORE, seed=seed)


def test_cert_manager_needs_no_seed_and_gives_no_key():
    objects = render(STORE, RAY, seed="", issuer={"type": "cert-manager"})
    assert objects.all("Certificate") and not objects.all("Secret")


def test_openshift_is_chosen_from_the_clusters_apis():
    objects = render(STORE, seed="", apis=["route.openshift.io/v1"])
    asked = objects.one("Service", "feast-example-online")["metadata"]["annotations"]
    assert asked["service.beta.openshift.io/serving-cert-secret-name"] == "feast-example-online-tls"
    assert not objects.all("Secret")
    assert render(STORE, apis=["apps/v1"]).all("Secret")


def test_empty_text_is_no_root_to_trust():
    assert "alsoTrust[0]: holds no certificate" in errors(STORE, issuer={"alsoTrust": [""]})
