"""Which certificate the proxy of `ray.https` presents for which name, and who can verify it."""

import re

import pytest

from tests.apps.support import Repository
from tests.feast.specs import store
from tests.gateway.specs import route
from tests.ray.specs import (
    CERT_MANAGER,
    KINDS,
    OPENSHIFT,
    by_name,
    client,
    containers,
    core,
    env,
    ray,
    variables,
)
from tests.reports import diff_text, outline
from tests.support import TODAY, render, rendered
from tests.system.harness import kuberay
from tests.system.ray_https_support import COMPANY, HTTPS

WAVE = "argocd.argoproj.io/sync-wave"
ASKS = HTTPS | {"httpsCertificate": "issuer"}
NAMESPACED = {"issuer": {"type": "cert-manager", "issuerRef": {"kind": "Issuer", "name": "corp"}}}


def named(objects, kind, part):
    return [each for each in objects.all(kind) if part in each["metadata"]["name"]]


def caller(service, namespace):
    """A workload that names a Service in `calls`, and dials Serve there."""
    made = client(name="scorer", env=env(URL=f"https://{service.split('/')[-1]}.ml.svc:8444"))
    made["metadata"] |= {"namespace": namespace, "annotations": {"tls-render.dev/calls": service}}
    return made


def issued(objects):
    [certificate] = named(objects, "Certificate", "-https-tls-")
    return certificate


def test_the_issuer_is_asked_for_the_names_that_other_namespaces_dial():
    objects = render(ray("RayService"), ray=HTTPS, **COMPANY)
    [api], [own] = named(objects, "Service", "-api-"), named(objects, "Service", "-https-")
    spec = issued(objects)["spec"]
    assert (
        spec["issuerRef"] == COMPANY["issuer"]["issuerRef"] and "client auth" not in spec["usages"]
    )
    assert spec["dnsNames"] == [
        f"{service}.ml{suffix}"
        for service in ("demo-serve-svc", api["metadata"]["name"])
        for suffix in ("", ".svc", ".svc.cluster.local")
    ]
    assert api["spec"] == own["spec"] and objects.warnings == ""


def test_only_the_proxy_gets_the_key_and_no_pod_waits_for_it():
    objects = render(ray("RayService"), ray=HTTPS, **COMPANY)
    spec, resource = issued(objects)["spec"], objects.one("RayService")
    for pod in (kuberay.head_pod(resource), kuberay.worker_pod(resource)):
        [volume] = [v for v in pod["spec"]["volumes"] if spec["secretName"] in str(v)]
        assert volume["secret"]["optional"] is True
        containers = by_name(pod)
        holders = [name for name, each in containers.items() if volume["name"] in str(each)]
        assert holders == ["https-proxy"]
        assert variables(containers["https-proxy"])["ISSUED_NAMES"].split() == spec["dnsNames"]
    stand_in = variables(by_name(kuberay.head_pod(resource))["create-cert"])["DNS_NAMES"]
    assert set(spec["dnsNames"]) < set(stand_in.split())


def test_argo_cd_does_not_hold_the_cluster_back_for_it():
    given = ray()
    given["metadata"]["annotations"] = {WAVE: "3", "ray.io/ft-enabled": "true"}
    objects = render(given, ray=HTTPS, **COMPANY)
    [ca] = named(objects, "Certificate", "-ca-secret-")
    assert [each["metadata"]["annotations"][WAVE] for each in (ca, issued(objects))] == ["2", "3"]


@pytest.mark.parametrize("kind", KINDS)
def test_neither_a_date_nor_another_issuer_restarts_ray(kind):
    first = render(ray(kind), ray=HTTPS, **COMPANY).one(kind)["spec"]
    later = render(ray(kind), ray=HTTPS, now=TODAY.replace(year=2033), **COMPANY)
    short_lived = {"issuer": COMPANY["issuer"] | {"duration": "24h"}}
    others = later, *(render(ray(kind), ray=ASKS, **each) for each in (CERT_MANAGER, short_lived))
    assert [each.one(kind)["spec"] for each in others] == [first] * 3


@pytest.mark.parametrize(
    "settings",
    [
        {"ray": HTTPS},
        {"ray": ASKS},
        CERT_MANAGER,
        OPENSHIFT | {"ray": HTTPS},
        COMPANY | {"ray": HTTPS | {"httpsCertificate": "pod"}},
    ],
)
def test_otherwise_it_presents_only_the_pods_own(settings):
    text = render(ray("RayService"), **settings).text
    assert "-https-tls-" not in text and "demo-api-" not in text


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("issuer", [CERT_MANAGER, COMPANY], ids=["default CA", "issuerRef"])
def test_apps_that_have_only_ray_share_no_object(kind, issuer):
    """Their Applications would take it from each other, and a namespaced Argo CD refuses it."""
    inputs = [ray(kind)]
    if kind == "RayCluster":
        inputs.append(client())
    if kind == "RayService":
        inputs += [caller("demo-serve-svc", "ml"), route("demo-serve-svc", 8444)]
    objects = render(*inputs, gateway={}, verify=True, **issuer)
    assert {each["metadata"].get("namespace") for each in objects} == {"ml"}
    other = render(ray(kind, "other"), gateway={}, verify=True, **issuer)
    assert {e["metadata"]["name"] for e in objects}.isdisjoint(e["metadata"]["name"] for e in other)


def test_the_default_ca_is_declared_for_a_cluster_that_asks_for_it():
    overrides = [{"target": "demo", "ray": {"httpsCertificate": "issuer"}}]
    objects = render(ray(), ray(name="other"), overrides=overrides, **CERT_MANAGER)
    assert issued(objects)["metadata"]["name"].startswith("demo-")
    assert objects.one("ClusterIssuer", issued(objects)["spec"]["issuerRef"]["name"])


def test_a_store_in_the_same_app_restarts_no_cluster():
    alone, beside = (render(ray(), *more, **CERT_MANAGER) for more in ((), (store(),)))
    assert beside.all("ClusterIssuer") and alone.one("RayCluster") == beside.one("RayCluster")


@pytest.mark.parametrize("kind", ["RayService", "RayCluster"])
@pytest.mark.parametrize(
    ("issuer", "certificate"), [(CERT_MANAGER, "auto"), (COMPANY, "pod"), (NAMESPACED, "pod")]
)
def test_a_distant_caller_is_told_every_step_at_once(tmp_path, kind, issuer, certificate):
    repo = Repository(tmp_path)
    [own] = named(render(ray(kind)), "Service", "-https-")
    service = "demo-serve-svc" if kind == "RayService" else own["metadata"]["name"]
    repo.app("ml", ray(kind), ray={"httpsCertificate": certificate}, **issuer)
    repo.app("shop", caller(f"ml/{service}", "shop"), uses=["../ml"], **CERT_MANAGER)
    said = " ".join(repo.run("build", "shop", code=1).stderr.split())
    assert ("declares the default CA" in said) == (issuer is CERT_MANAGER)

    [certificate] = re.findall(r"Set ray.httpsCertificate: (\w+)", said)
    issuer = COMPANY if "a ClusterIssuer in issuer.issuerRef" in said else issuer
    [service] = re.findall(r"Call Service ([\w-]+)", said) or [service]
    repo.app("ml", ray(kind), ray={"httpsCertificate": certificate}, **issuer)
    repo.app("shop", caller(f"ml/{service}", "shop"), uses=["../ml"], **CERT_MANAGER)
    assert {each["metadata"].get("namespace") for each in repo.build("shop")} == {"shop"}
    assert "no faults" in repo.run("check", "--recursive").stdout
    previewed = repo.run("preview", "shop", "-o", "json").stdout
    assert re.findall(r'"verdict": "(.*)"', previewed) == ["works"]


def test_a_distant_caller_of_a_closed_port_is_sent_to_the_issuers_certificate():
    cluster = ray(head=containers(ports=[{"name": "serve", "containerPort": 8000}]))
    plain = client(env=env(URL="http://demo-head-svc.ml:8000"))
    plain["metadata"] |= {"namespace": "shop", "annotations": {}}
    said = render(cluster, plain, ray=HTTPS, **COMPANY).warnings
    [service] = re.findall(r"tls-render.dev/calls: ([\w/-]+)", said)
    assert not render(cluster, caller(service, "shop"), ray=HTTPS, **COMPANY).warnings


@pytest.mark.parametrize(
    ("host", "certificate", "works"),
    [
        ("demo-serve-svc", "issuer", True),
        ("demo-serve-svc.ml.svc", "issuer", False),
        ("demo-serve-svc.ml.svc", "auto", True),
        ("demo-serve-svc.ml.svc", "pod", True),
    ],
)
def test_the_model_knows_who_can_do_with_the_clusters_ca(host, certificate, works):
    caller = client(env=env(URL=f"https://{host}:8444"))
    settings = CERT_MANAGER | {"ray": HTTPS | {"httpsCertificate": certificate}}
    given = ray("RayService", authOptions={"mode": "token", "secretName": "mine"})
    calls = rendered(given, caller, **settings).connections().calls
    verdicts = {call.port: call.verdict for call in calls}
    assert (verdicts[443], verdicts[8444]) == ("works", "works" if works else "untrusted-ca")


def test_preview_shows_both_certificates():
    [workload] = outline(rendered(ray("RayService"), ray=HTTPS, **COMPANY), TODAY)["workloads"]
    ports = {each["port"]: each for each in workload["serves"]}
    assert ports[8444]["certificate"]["issuer"] == "ClusterIssuer corp"
    assert "demo-ca-secret" in ports[443]["certificate"]["issuer"]
    assert "also at Service demo-api-" in ports[443]["note"]


def test_a_gateway_asks_for_the_certificate_that_is_always_there():
    objects = render(
        ray("RayService"), route("demo-serve-svc", 8444), ray=HTTPS, gateway={}, **COMPANY
    )
    validation = objects.one("BackendTLSPolicy")["spec"]["validation"]
    signer = objects.one("Certificate", validation["caCertificateRefs"][0]["name"])["spec"][
        "issuerRef"
    ]
    assert validation["hostname"] == "demo-serve-svc" and "-ca-secret-" in signer["name"]


def test_diff_warns_the_callers_of_serve_of_another_ca():
    def said(kind, *certificates):
        sides = (HTTPS | {"httpsCertificate": each} for each in certificates)
        text = diff_text(*(rendered(ray(kind), ray=each, **COMPANY) for each in sides))
        return " ".join(text.split())

    assert "demo-serve-svc.ml.svc under the issuer's CA" in said("RayService", "pod", "auto")
    assert "demo-serve-svc.ml.svc under the cluster's CA" in said("RayService", "auto", "pod")
    assert "is refused" not in said("RayCluster", "pod", "auto")


@pytest.mark.parametrize(("sni", "secret"), [("off", "-ca-secret-"), ("on", "-https-tls-")])
def test_ingress_nginx_gets_the_issuers_only_if_it_sends_the_name(sni, secret):
    said = {"backend-protocol": "HTTPS", "proxy-ssl-verify": "on", "proxy-ssl-secret": "ml/ca"}
    said |= {"proxy-ssl-name": "demo-serve-svc.ml.svc", "proxy-ssl-server-name": sni}
    backend = {"service": {"name": "demo-serve-svc", "port": {"number": 8444}}}
    ingress = core("Ingress", "edge", spec={"ingressClassName": "nginx", "defaultBackend": backend})
    ingress["apiVersion"] = "networking.k8s.io/v1"
    ingress["metadata"]["annotations"] = {
        f"nginx.ingress.kubernetes.io/{k}": v for k, v in said.items()
    }
    calls = rendered(ray("RayService"), ingress, ray=HTTPS, **COMPANY).connections().calls
    [call] = [each for each in calls if each.port == 8444]
    assert secret in call.served.ref.name
