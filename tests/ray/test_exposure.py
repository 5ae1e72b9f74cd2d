"""The dashboard's proxy, and the ways in for ray://."""

import hashlib
import json
from datetime import date

import pytest

from tests.ray.specs import CERT_MANAGER, KINDS, OPENSHIFT, by_name, core, ray, variables
from tests.support import OTHER_SEED, errors, render, secret_file
from tests.system.harness import kuberay

REDIRECT = "serviceaccounts.openshift.io/oauth-redirectreference."


def flags(head):
    return dict(word[2:].split("=", 1) for word in by_name(head)["oauth-proxy"]["args"])


def secret_behind(head, path):
    folder, _, file = path.rpartition("/")
    mounts = by_name(head)["oauth-proxy"]["volumeMounts"]
    [name] = [mount["name"] for mount in mounts if mount["mountPath"] == folder]
    [source] = [each["secret"] for each in head["spec"]["volumes"] if each["name"] == name]
    keys = {item["path"]: item["key"] for item in source.get("items", [])}
    return source["secretName"], keys.get(file, file)


def backend(objects, route, head, worker):
    """The Service behind a Route, and the port of the head to which it leads."""
    service = objects.one("Service", route["spec"]["to"]["name"])
    selector = service["spec"]["selector"].items()
    assert [selector <= pod["metadata"]["labels"].items() for pod in (head, worker)] == [
        True,
        False,
    ]
    [port] = service["spec"]["ports"]
    assert port["name"] == route["spec"]["port"]["targetPort"]
    return service, port["targetPort"]


def redirects(account):
    annotations = account["metadata"]["annotations"].items()
    return {
        json.loads(v)["reference"]["name"] for key, v in annotations if key.startswith(REDIRECT)
    }


@pytest.mark.parametrize("name", ["demo", "demo-"])
@pytest.mark.parametrize("kind", KINDS)
def test_the_routes_lead_to_the_proxy_and_the_client_port(kind, name):
    objects = render(ray(kind, name), **OPENSHIFT)
    head, worker = kuberay.head_pod(objects.one(kind)), kuberay.worker_pod(objects.one(kind))
    routes = {each["spec"]["tls"]["termination"]: each for each in objects.all("Route")}
    assert routes.keys() == {"reencrypt", "passthrough"}
    given = flags(head)

    service, port = backend(objects, routes["reencrypt"], head, worker)
    assert (given["https-address"], given["http-address"]) == (f":{port}", "")
    serving = service["metadata"]["annotations"][
        "service.beta.openshift.io/serving-cert-secret-name"
    ]
    assert secret_behind(head, given["tls-cert"]) == (serving, "tls.crt")
    assert secret_behind(head, given["tls-key"]) == (serving, "tls.key")
    assert "oauth-proxy" not in by_name(worker)

    account = objects.one("ServiceAccount", head["spec"]["serviceAccountName"])
    assert given["openshift-service-account"] == account["metadata"]["name"]
    assert redirects(account) == {routes["reencrypt"]["metadata"]["name"]}
    binding = objects.one("ClusterRoleBinding")
    assert binding["roleRef"]["name"] == "system:auth-delegator"
    assert binding["subjects"] == [
        {"kind": "ServiceAccount", "name": account["metadata"]["name"], "namespace": "ml"}
    ]

    assert backend(objects, routes["passthrough"], head, worker)[1] == 10001
    named = variables(by_name(head)["create-cert"])["DNS_NAMES"].split()
    assert routes["passthrough"]["spec"]["host"] in named


def test_browsers_and_tokens_meet_the_same_check_and_ray_sees_no_header_of_the_proxys():
    given = flags(kuberay.head_pod(render(ray(), **OPENSHIFT).one("RayCluster")))
    access = {"resource": "pods", "namespace": "ml", "verb": "get"}
    assert json.loads(given["openshift-sar"]) == access
    assert json.loads(given["openshift-delegate-urls"]) == {"/": access}
    assert given["pass-basic-auth"] == "false"


def test_a_clusters_objects_have_codeflares_names():
    def hashed(*purposes):
        texts = [f"demo-{purpose}" for purpose in purposes]
        salted = (hashlib.sha256(f"codeflare-raycluster-controller{t}".encode()) for t in texts)
        return {f"{t}-{digest.hexdigest()[:8]}" for t, digest in zip(texts, salted, strict=True)}

    objects = render(ray(), **OPENSHIFT)
    for kind, purposes in {
        "Secret": ("ca-secret", "oauth-config", "auth-token"),
        "NetworkPolicy": ("head", "workers"),
        "ServiceAccount": ("oauth-proxy",),
        "Service": ("oauth", "client", "https"),
        "ClusterRoleBinding": ("ml-auth",),
    }.items():
        assert set(objects.names(kind)) == hashed(*purposes)
    assert {each["metadata"]["name"]: each["spec"]["host"] for each in objects.all("Route")} == {
        "ray-dashboard-demo": "ray-dashboard-demo-ml.apps.example.com",
        "rayclient-demo": "rayclient-demo-ml.apps.example.com",
    }


def test_the_cookie_secret_is_stable_and_each_clusters_own():
    def cookie(name="demo", **options):
        objects = render(ray(name=name), **OPENSHIFT, **options)
        head = kuberay.head_pod(objects.one("RayCluster"))
        secret, key = secret_behind(head, flags(head)["cookie-secret-file"])
        return secret_file(objects.one("Secret", secret), key)

    assert cookie() == cookie(now=date(2040, 1, 1))
    assert len({cookie(), cookie("other"), cookie(seed=OTHER_SEED)}) == 3
    assert len(cookie()) == 32


def test_under_cert_manager_the_cookie_secret_is_a_certificates_key():
    objects = render(ray(), **OPENSHIFT, **CERT_MANAGER)
    head = kuberay.head_pod(objects.one("RayCluster"))
    secret, key = secret_behind(head, flags(head)["cookie-secret-file"])
    assert (objects.one("Certificate", secret)["spec"]["secretName"], key) == (secret, "tls.key")


@pytest.mark.parametrize("field", ["serviceAccountName", "serviceAccount"])
def test_a_users_account_is_kept_and_can_serve_two_clusters(field):
    clusters = [ray(name=name, head={field: "own"}) for name in ("a", "b")]
    objects = render(clusters, core("ServiceAccount", "own"), **OPENSHIFT)
    assert redirects(objects.one("ServiceAccount")) == {"ray-dashboard-a", "ray-dashboard-b"}
    head = kuberay.head_pod(objects.one("RayCluster", "a"))
    assert head["spec"]["serviceAccountName"] == flags(head)["openshift-service-account"] == "own"
    assert [each["subjects"][0]["name"] for each in objects.all("ClusterRoleBinding")] == [
        "own"
    ] * 2


def test_an_account_outside_the_input_gets_advice():
    objects = render(ray(head={"serviceAccountName": "own"}), **OPENSHIFT)
    assert objects.all("ServiceAccount") == []
    assert "ServiceAccount own is not in the input" in objects.warnings
    assert REDIRECT in objects.warnings and "ray-dashboard-demo" in objects.warnings


def test_the_autoscalers_account_has_a_name_that_kuberay_does_not_cut():
    objects = render(ray(name="n" * 40, enableInTreeAutoscaling=True), **OPENSHIFT)
    name = kuberay.head_pod(objects.one("RayCluster"))["spec"]["serviceAccountName"]
    assert objects.names("ServiceAccount") == [name] and len(name) <= 50


def test_without_oauth_the_dashboard_has_no_route():
    objects = render(ray(), ray={"oauth": False}, **OPENSHIFT)
    assert objects.names("Route") == ["rayclient-demo"] and "oauth" not in objects.text


def test_without_mtls_the_client_port_has_no_route():
    assert render(ray(), ray={"mtls": False}, **OPENSHIFT).names("Route") == ["ray-dashboard-demo"]


def test_without_a_domain_openshift_picks_the_hosts():
    objects = render(ray(), platform="openshift")
    assert ["host" in each["spec"] for each in objects.all("Route")] == [False, False]
    assert "ingressDomain: is not set" in objects.warnings


def test_oauth_needs_openshift():
    assert "spec.ray.oauth: oauth-proxy needs OpenShift" in errors(ray(), ray={"oauth": True})


def test_kubernetes_gets_an_ingress_for_the_client_port_alone():
    assert render(ray()).all("Ingress") == []
    objects = render(ray(), ingressDomain="apps.example.com")
    annotations = objects.one("Ingress")["metadata"]["annotations"]
    assert annotations["nginx.ingress.kubernetes.io/ssl-passthrough"] == "true"
    [path] = objects.one("Ingress")["spec"]["rules"][0]["http"]["paths"]
    service = objects.one("Service", path["backend"]["service"]["name"])
    assert [port["targetPort"] for port in service["spec"]["ports"]] == [10001]
    assert objects.all("Route") == [] and "oauth" not in objects.text


@pytest.mark.parametrize(
    ("given", "is_bound"),
    [
        (ray(enableInTreeAutoscaling=True), True),
        (ray(enableInTreeAutoscaling=True, head={"serviceAccount": "ignored-by-kuberay"}), True),
        (ray(enableInTreeAutoscaling=True, head={"serviceAccountName": "own"}), False),
        (ray("RayService", enableInTreeAutoscaling=True), False),
        (ray(), False),
    ],
)
def test_the_autoscaler_is_bound_where_a_running_head_changes_its_account(given, is_bound):
    assert len(render(given, **OPENSHIFT).all("RoleBinding")) == is_bound
