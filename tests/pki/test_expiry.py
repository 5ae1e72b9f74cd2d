"""No pod ends up serving an expired certificate without a word from the render."""

from datetime import UTC, date, datetime, time, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from hypothesis import given, settings
from hypothesis import strategies as st

from render.problems import Failure
from tests.feast.specs import RESTART
from tests.ray import specs as ray
from tests.reports import outline
from tests.samples import certificate
from tests.support import CHECKOUT, TODAY, errors, render, rendered, unrecorded
from tests.trust.support import workload
from tests.webhooks import support as webhooks

DAY, HOUR = timedelta(days=1), timedelta(hours=1)
TELLING = {"expired", "expires-soon", "not-yet-valid", "outlives-certificate"}
VAULT = {"kind": "ClusterIssuer", "name": "vault"}
VAULT_LIMIT = 768 * HOUR


def store(secret=None):
    server = {"tls": {"secretRef": {"name": secret}}} if secret else {}
    spec = {"feastProject": "shop", "services": {"onlineStore": {"server": server}}}
    metadata = {"name": "shop"}
    return {
        "apiVersion": "feast.dev/v1",
        "kind": "FeatureStore",
        "metadata": metadata,
        "spec": spec,
    }


def own_secret(start, days, name="hooks-tls"):
    key = ec.derive_private_key(1, ec.SECP256R1())
    subject = x509.Name.from_rfc4514_string("CN=own")
    builder = x509.CertificateBuilder(subject, subject, key.public_key(), 1)
    builder = builder.not_valid_before(midnight(start)).not_valid_after(
        midnight(start + days * DAY)
    )
    pem = builder.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM).decode()
    return webhooks.own_secret(name, tls_crt=pem, tls_key="unread")


def midnight(day):
    return datetime.combine(day, time(), UTC)


def hours(text):
    whole, _, rest = text.rpartition("h")
    return int(whole or 0) * HOUR + timedelta(minutes=int(rest.partition("m")[0]))


class App:
    """One server under some settings, and a model of the cluster that shares no code with ours."""

    def __init__(self, server, source, issuer, reloads, start):
        self.source, self.reloads = source, reloads and server == "standalone"
        own = "hooks-tls" if source != "issued" else None
        self.inputs = {
            "standalone": [store(own)],
            "operator": [store(own)],
            "webhook": [webhooks.service(), webhooks.server()],
            "ray client": [ray.ray(), ray.client()],
        }[server]
        if source == "own Secret":
            self.inputs.append(own_secret(start - 10 * DAY, 400))
        elif source == "own Certificate":
            self.inputs.append(webhooks.certificate(issuer="corp"))
        feast = {"mode": "operator"} if server == "operator" else RESTART
        self.spec = {"issuer": issuer, "feast": {} if self.reloads else feast}

    def on(self, day):
        """The objects of that day's render, or None if it says that a certificate may end."""
        try:
            result = rendered(*self.inputs, now=day, **self.spec)
        except Failure as failed:
            assert {
                each.code.name for each in failed.problems if each.severity == "error"
            } <= TELLING
            return None
        if any(each.code.name in TELLING for each in result.problems):
            return None
        return [each.body for each in result.resources]

    def version(self, objects):
        """Changes when the server next loads its certificate."""
        kinds = ("Secret",) if self.reloads else ("Deployment", "FeatureStore")
        return [each for each in objects if each["kind"] in kinds]

    def end_of_loaded(self, objects, day):
        """The earliest end of a certificate that the server can have loaded on that day."""
        if self.source == "own Secret":
            pem = self.inputs[-1]["stringData"]["tls.crt"]
            return x509.load_pem_x509_certificate(pem.encode()).not_valid_after_utc
        for each in objects:
            if each["kind"] == "Secret" and "tls.crt" in each["data"]:
                return certificate(each).not_valid_after_utc
        if self.reloads:
            return midnight(date.max)  # whoever renews it in the cluster, the server follows
        if self.source != "issued":
            return midnight(day + 30 * DAY)  # cert-manager's defaults
        leaves = [
            e["spec"] for e in objects if e["kind"] == "Certificate" and "isCA" not in e["spec"]
        ]
        # Ray's HTTPS proxy reloads its own, and is not the server of any case.
        leaves = [each for each in leaves if "-https-" not in each["secretName"]]
        if not leaves:
            return midnight(day + 334 * DAY)  # service-ca's two years, less 13 months
        granted, left = hours(leaves[0]["duration"]), hours(leaves[0]["renewBefore"])
        # Whoever names a duration answers for it. Otherwise Vault has its default limit.
        if leaves[0]["issuerRef"] == VAULT and not self.spec["issuer"]["duration"]:
            granted = min(granted, VAULT_LIMIT)
        return midnight(day) + (left if left < granted else granted / 3)


@st.composite
def apps(draw):
    start = draw(st.dates(date(2026, 1, 1), date(2036, 1, 1)))
    server = draw(st.sampled_from(["standalone", "operator", "webhook", "ray client"]))
    sources = ["issued"] * 4 + ["own Secret", "own Certificate"] * (server != "ray client")
    kind = draw(st.sampled_from(["local", "openshift", *["cert-manager"] * 3]))
    duration = draw(st.none() | st.integers(1, 48) | st.integers(48, 400) | st.integers(400, 43800))
    pin = draw(st.just(0) | st.integers(-800, 800)) if draw(st.booleans()) else None
    issuer = {
        "type": kind,
        "duration": duration and f"{duration}h",
        "issuedAt": None if pin is None else str(start + pin * DAY),
        "issuerRef": draw(st.sampled_from([None, VAULT])),
    }
    return App(server, draw(st.sampled_from(sources)), issuer, draw(st.booleans()), start), start


@pytest.mark.slow
@given(apps())
@settings(max_examples=250)
def test_before_a_loaded_certificate_ends_its_pod_restarts_or_the_render_says_so(case):
    app, start = case
    if (first := app.on(start)) is None:
        return
    end = app.end_of_loaded(first, start)
    if end.date() == date.max:
        return
    # Argo CD may serve a render for a day, so this is the last one that is sure to come in time.
    deadline = (end - DAY).date()
    assert deadline > start
    last = app.on(deadline)
    assert last is None or app.version(last) != app.version(first)


def said(*inputs, **options):
    return {each.code.name for each in rendered(*inputs, **options).problems} & TELLING


@pytest.mark.parametrize(
    ("duration", "period"),
    [(None, 180), ("8760h", 180), ("768h", 15), ("168h", 3), ("17520h", 360)],
)
def test_restarts_follow_the_lifetime_and_preview_gives_the_day(duration, period):
    spec = {"issuer": {"type": "cert-manager", "duration": duration}}
    server = webhooks.service(), webhooks.server()

    def on(day):
        objects = render(*server, now=day, **spec)
        assert not objects.warnings
        return webhooks.hash_of(objects)

    shown = outline(rendered(*server, **spec), TODAY)
    [[endpoint]] = [each["serves"] for each in shown["workloads"]]
    due = date.fromisoformat(endpoint["certificate"]["nextRenewal"])
    assert on(TODAY) == on(due - DAY) != on(due)
    assert on(due) == on(due + (period - 1) * DAY) != on(due + period * DAY)


@pytest.mark.parametrize(
    ("issuer", "days", "expected"),
    [
        ("cert-manager", 179, set()),
        ("cert-manager", 180, {"expires-soon"}),
        ("cert-manager", 364, {"expires-soon"}),
        ("openshift", 269, set()),
        ("openshift", 729, {"expires-soon"}),
    ],
)
def test_a_pin_warns_from_when_a_certificate_could_end(issuer, days, expected):
    pinned = {"type": issuer, "issuedAt": str(TODAY)}
    assert said(store(), feast=RESTART, issuer=pinned, now=TODAY + days * DAY) == expected


def test_a_pin_fails_once_it_has_ended():
    pinned = {"type": "cert-manager", "issuedAt": "2026-12-01"}
    failed = errors(store(), feast=RESTART, issuer=pinned, now=date(2031, 1, 1))
    assert "expired by 2027-12-01" in failed and "rotate --renew" in failed


@pytest.mark.parametrize(
    ("inputs", "spec"),
    [
        ([store()], {}),
        ([webhooks.service(), webhooks.server(kind="CronJob")], {}),
        ([ray.ray(), workload("Job", annotations={"tls-render.dev/ray-client": "demo"})], {}),
    ],
)
def test_nothing_is_said_where_no_restart_is_needed(inputs, spec):
    issuer = {"type": "cert-manager", "issuedAt": "2020-01-01", "issuerRef": VAULT}
    assert not said(*inputs, issuer=issuer, **spec)
    assert not said(*inputs, issuer=issuer | {"duration": "1h"}, **spec)


@pytest.mark.parametrize(
    ("signs", "duration", "expected"),
    [
        (None, None, "warning"),
        ("vault", None, "warning"),
        ("vault", "769h", "note"),
        ("vault", "768h", ""),
        ("ca", None, ""),
        (None, "8760h", ""),
    ],
)
def test_an_issuer_that_may_grant_less(signs, duration, expected):
    signer = [webhooks.cert_manager("ClusterIssuer", "vault", **{signs: {}})] if signs else []
    issuer = {"type": "cert-manager", "issuerRef": VAULT, "duration": duration}
    found = rendered(store(), *signer, feast=RESTART, issuer=issuer).problems
    assert "".join(each.severity for each in found if each.code.name in TELLING) == expected


@pytest.mark.parametrize(("duration", "warns"), [("1h", True), ("72h", True), ("168h", False)])
def test_a_duration_too_short_for_daily_restarts(duration, warns):
    issuer = {"type": "cert-manager", "duration": duration}
    assert bool(said(store(), feast=RESTART, issuer=issuer)) == warns


def test_a_template_that_asks_for_less_than_the_calendar_needs(tmp_path):
    text = (CHECKOUT / "templates/tls/certificate.yaml.j2").read_text()
    (tmp_path / "own/tls").mkdir(parents=True)
    (tmp_path / "own/tls/certificate.yaml.j2").write_text(text.replace("{{ duration }}", "720h"))
    spec = {"issuer": {"type": "cert-manager"}, "templates": "own", "base": tmp_path}
    assert "renew with 240h0m0s left" in render(store(), feast=RESTART, **spec).warnings


@pytest.mark.parametrize("server", [[store("hooks-tls")], [webhooks.service(), webhooks.server()]])
@pytest.mark.parametrize(
    ("lasts", "left", "expected"),
    [(365, 61, ""), (365, 60, "expires-soon"), (90, 31, ""), (90, 0, "expired")],
)
def test_the_end_of_your_own_certificate(server, lasts, left, expected):
    assert "".join(said(*server, own_secret(TODAY - (lasts - left) * DAY, lasts))) == expected


@pytest.mark.parametrize("kind", ["Pod", "ReplicaSet"])
def test_a_reader_that_nothing_restarts(kind):
    assert said(webhooks.service(), webhooks.server(kind=kind)) == {"outlives-certificate"}


@pytest.mark.parametrize(
    ("args", "restarts"),
    [
        (["--webhook-secret-name=hooks-tls"], True),
        (["-tlsSecret", "hooks-tls"], True),
        (["--webhook-secret-name=hooks-tls-2", "--name=hooks-tls"], False),
    ],
)
def test_a_server_that_fetches_its_secret_by_name_restarts(args, restarts):
    objects = render(webhooks.service(), workload(name="hooks", annotations={}, args=args))
    assert bool(webhooks.hash_of(objects)) == restarts


@pytest.mark.parametrize("duration", ["90d", "59m", "43801h", "", "h", "-1h"])
def test_a_duration_that_cannot_be_asked_for(duration):
    assert "from 1h to 43800h" in errors(store(), issuer={"duration": duration})


def test_only_cert_manager_takes_a_duration():
    objects = render(store(), issuer={"duration": "768h"})
    assert "duration: has no effect" in objects.warnings
    assert unrecorded(objects) == unrecorded(render(store()))


@pytest.mark.parametrize("length", [4, 30, 44])
def test_a_common_name_fits_and_comes_only_with_a_new_key(length):
    given = store() | {"metadata": {"name": "s" * length}}
    for keys in ({}, {"duration": "768h"}, {"keyType": "rsa"}):
        issuer = {"type": "cert-manager", "issuerRef": VAULT} | keys
        for spec in (e["spec"] for e in render(given, issuer=issuer).all("Certificate")):
            assert (0 < len(spec.get("commonName", "")) <= 64) == bool(keys)
