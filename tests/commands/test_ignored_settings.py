"""A replacement template that ignores a setting is an error, and is free in all else."""

import json
import re
from functools import partial

import pytest

from render.problems import Problems
from render.templating import FOLDER, Templates, template_names
from render.templating.decisions import DECISIONS
from tests.ray.specs import CERT_MANAGER, OPENSHIFT, client, containers, ray
from tests.samples import STORE, app
from tests.support import errors, render, rendered, run, unrecorded

CERTIFICATE, POLICIES = "tls/certificate.yaml.j2", "ray/network-policies.yaml.j2"
HTTPS = {"tokenAuth": True, "https": True}
OLD = containers(image="rayproject/ray:2.46.0")
NO_TOKEN = ray("RayJob", head=OLD, worker=OLD, rayVersion="2.46.0")
BOTH = [ray("RayService"), client("RayService/demo"), STORE]


def edited(name, *pairs):
    text = (FOLDER / name).read_text()
    for old, new in pairs:
        assert old in text
        text = text.replace(old, new)
    return text


def ignored(said):
    return set(
        re.findall(r"template (\S+): ignores the setting (\S+): .*\[setting-ignored\]", said)
    )


FIXED = edited(
    CERTIFICATE,
    ("{{ duration }}", "8760h0m0s"),
    ("{{ renew_before }}", "5760h0m0s"),
    ("{{ key.algorithm }}, size: {{ key.size }}", "ECDSA, size: 256"),
)


def test_each_ignored_setting_is_named_with_its_template(override):
    issuer = {"type": "cert-manager", "keyType": "rsa", "duration": "2160h"}
    said = errors(STORE, issuer=issuer, **override(FIXED, CERTIFICATE))
    assert ignored(said) == {(CERTIFICATE, "issuer.keyType"), (CERTIFICATE, "issuer.duration")}
    assert "its output lacks 2160h0m0s in Certificate.spec.duration" in said


def test_a_template_may_write_out_what_the_setting_says(override):
    issuer = {"type": "cert-manager", "duration": "8760h"}
    replaced = render(STORE, issuer=issuer, **override(FIXED, CERTIFICATE))
    assert unrecorded(replaced) == unrecorded(render(STORE, issuer=issuer))


def test_a_template_may_have_its_own_default_for_a_setting_that_is_not_set(override):
    text = edited(CERTIFICATE, ("{{ key.algorithm }}, size: {{ key.size }}", "RSA, size: 4096"))
    objects = render(STORE, **CERT_MANAGER, **override(text, CERTIFICATE))
    assert "size: 4096" in objects.text


def test_reading_a_value_is_not_enough(override):
    text = FIXED.replace("spec:", "  annotations: {asked: {{ duration }}}\nspec:")
    said = errors(
        STORE, issuer={"type": "cert-manager", "duration": "2160h"}, **override(text, CERTIFICATE)
    )
    assert ignored(said) == {(CERTIFICATE, "issuer.duration")}


@pytest.mark.parametrize(
    ("name", "edit", "given", "spec", "setting"),
    [
        (
            POLICIES,
            ("in client_ports", "in job_ports + driver_ports"),
            ray(),
            {"ray": HTTPS},
            "ray.https",
        ),
        (
            POLICIES,
            ("elif operator_namespaces", "elif false"),
            NO_TOKEN,
            {},
            "ray.operatorNamespace",
        ),
        (POLICIES, ("node-type: worker", "node-type: none"), ray(), {}, "ray.networkPolicy"),
        (
            "ray/pod-client.yaml.j2",
            ("if job_address", "if false"),
            BOTH,
            {"ray": HTTPS},
            "ray.https",
        ),
        ("ray/pod-mtls.yaml.j2", ('TLS, value: "1"', 'TLS, value: "0"'), ray(), {}, "ray.mtls"),
        (
            "ray/pod-https.yaml.j2",
            ("{{ dashboard.plain }}", "80"),
            ray(),
            {"ray": HTTPS},
            "ray.https",
        ),
        ("feast/server.yaml.j2", ("- [--key,", "# [--key,"), STORE, {}, "issuer"),
        (
            "feast/deployment.yaml.j2",
            ("if not openshift", "if true"),
            STORE,
            OPENSHIFT,
            "platform",
        ),
        (
            "feast/server.yaml.j2",
            ("{{ image }}", "own/feast"),
            STORE,
            {"overrides": [{"target": "example", "feast": {"version": "0.62.0"}}]},
            "feast.version",
        ),
    ],
)
def test_an_edit_that_defeats_a_setting(override, name, edit, given, spec, setting):
    assert (name, setting) in ignored(errors(given, **spec, **override(edited(name, edit), name)))
    assert render(given, **spec, **override(edited(name), name))


@pytest.mark.parametrize(
    ("name", "setting"),
    [
        ("ray/pod-https.yaml.j2", "ray.https"),
        ("ray/https-service.yaml.j2", "ray.https"),
        ("ray/pod-oauth.yaml.j2", "ray.oauth"),
        (POLICIES, "ray.networkPolicy"),
        ("feast/network-policy.yaml.j2", "feast.networkPolicy"),
        ("feast/replicas-service.yaml.j2", "feast.renewal"),
    ],
)
def test_an_empty_template_does_not_turn_a_setting_off(override, name, setting):
    spec = {"ray": HTTPS, "feast": {"networkPolicy": True, "renewal": "reload"}, **OPENSHIFT}
    assert (name, setting) in ignored(errors(BOTH, **spec, **override("", name)))


def test_other_edits_are_the_users_business(override):
    scraper = "  - {from: [{podSelector: {matchLabels: {app: scraper}}}], ports: [{port: 8080}]}\n"
    override(edited(POLICIES) + scraper, POLICIES)
    name = "ray/pod-mtls.yaml.j2"
    override(
        edited(name, ("cpu: 200m", "cpu: 1"), ('join(" ") }}', 'join(" ") }} a.example')), name
    )
    name = "ray/pod-https.yaml.j2"
    override(edited(name, ("{{ images.https_proxy }}", "own/nginx")), name)
    route = (
        "{apiVersion: traefik.io/v1alpha1, kind: IngressRouteTCP, metadata: {name: {{ name }}},"
        ' spec: {routes: [{match: "HostSNI(`{{ host }}`)"}]}}'
    )
    options = override(route, "ray/client-route.yaml.j2")
    text = render(ray(), ray=HTTPS, ingressDomain="example.com", **options).text
    assert all(each in text for each in ("app: scraper", "a.example", "own/nginx", "HostSNI"))


def test_preview_describes_what_came_out(override, tmp_path):
    override(
        edited(POLICIES, ("  - ports: {{ open_head", "  - {}\n  - ports: {{ open_head")), POLICIES
    )
    folder = app(tmp_path / "app", ray(), ray=HTTPS, templates="../own")
    [shown] = json.loads(run("preview", folder, "-o", "json").stdout)["workloads"]
    [dashboard] = [each for each in shown["serves"] if each["port"] == 8265]
    assert not dashboard["reach"]["limitedBy"] and "only to" not in dashboard["note"]


def test_every_decision_is_for_a_template_of_ours():
    assert {f"{name}.yaml.j2" for name in DECISIONS} <= set(template_names())


PEERS = [{"podSelector": {"matchLabels": {"team": "a"}}}]
GATEWAY = {"gateway": {"parentRefs": [{"name": "one"}]}, "ingressDomain": "example.com"}
PROXY = {"proxy": {"https": "http://one.example:3128"}}
TRUST = {
    "trust": {"sources": [{"ownRoot": True}, {"openshift": True}]},
    "issuer": {"type": "local"},
}
ASKS_ISSUER = CERT_MANAGER | {"ray": {"httpsCertificate": "issuer"}}
# Each setting, with the rest of a config and a value that changes what a template gives.
CHANGES = [
    (CERT_MANAGER, "issuer.keyType", "rsa"),
    (CERT_MANAGER, "issuer.duration", "2160h"),
    (ASKS_ISSUER, "issuer.issuerRef", {"name": "vault", "kind": "ClusterIssuer"}),
    (CERT_MANAGER, "issuer.caNamespace", "certs"),
    (CERT_MANAGER, "issuer.trustDomain", "prod"),
    (ASKS_ISSUER | PROXY, "clusterDomain", "corp.internal"),
    (CERT_MANAGER | OPENSHIFT, "ingressDomain", "apps.other.example"),
    ({}, "ray.operatorNamespace", "ops"),
    ({}, "ray.peers", PEERS),
    ({"feast": {"networkPolicy": True}}, "feast.peers", PEERS),
    ({}, "feast.callers", {"online": ["shop"]}),
    ({}, "feast.clusterRbac", False),
    ({}, "feast.version", "0.67.0"),
    (GATEWAY, "gateway.parentRefs", [{"name": "two"}]),
    (PROXY, "proxy.https", "http://two.example:3128"),
    (PROXY, "proxy.noProxy", ["direct.example"]),
    (PROXY, "proxy.podNetworks", ["10.9.0.0/16"]),
    ({}, "images.feast", "own/image"),
    ({}, "images.createCert", "own/image"),
    ({"ray": HTTPS}, "images.httpsProxy", "own/image"),
    (OPENSHIFT, "images.oauthProxy", "own/image"),
    (OPENSHIFT | TRUST, "images.shell", "own/image"),
]


@pytest.mark.parametrize(("spec", "setting", "value"), CHANGES)
def test_no_template_can_keep_what_it_gave_without_a_setting(spec, setting, value, monkeypatch):
    """This finds a value that a setting decides and that `DECISIONS` lacks."""
    calls, documents = [], Templates.documents

    def watch(self, name, context):
        given = documents(self, name, context)
        calls.append((self, name, self._common | context, json.dumps(given)))
        return given

    def settled(text):  # digests, and what the issuer signs, follow from all the rest
        return re.sub(r'"[0-9a-f]{16}"|"[\w+/=]{200,}"', "", text)

    monkeypatch.setattr(Templates, "documents", watch)
    rendered(BOTH, **spec)
    before, calls[:] = list(calls), []
    section, _, key = setting.partition(".")
    rendered(BOTH, **spec | {section: spec.get(section, {}) | {key: value} if key else value})

    changed = 0
    for name in {each[1] for each in calls}:
        old, new = ([each for each in side if each[1] == name] for side in (before, calls))
        for (*_, stale), (templates, _, context, fresh) in zip(old, new, strict=False):
            if settled(stale) != settled(fresh):
                problems = templates._ignored._problems = Problems()
                ours = partial(templates._engine.documents, f"{name}.yaml.j2")
                templates._ignored.report(name, context, json.loads(stale), ours)
                assert problems.failed, name
                changed += 1
    assert changed
