"""What the create-cert container makes, in pods as KubeRay would start them."""

from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.x509.oid import ExtendedKeyUsageOID

from tests.ray.specs import CERT_MANAGER, KINDS, OPENSHIFT, by_name, containers, ray
from tests.samples import today
from tests.support import render
from tests.system.harness import kuberay
from tests.system.node import images
from tests.system.node.pod import InitContainerFailed, as_user, for_pods, idle
from tests.system.ray_support import before_renewal, issue_certificates


def tokens(resource):
    """The Secret that KubeRay makes where there is no seed to derive a token from."""
    return [each for each in kuberay.supporting_objects(resource) if each["kind"] == "Secret"]


def rendered(node, resource, **settings):
    objects = render(resource, **{"now": today()} | settings)
    wired = objects.one(resource["kind"])
    node.apply([*for_pods(objects), *issue_certificates(objects), *tokens(wired)])
    return wired, objects


def start(node, manifest, only=("ray",)):
    """Start a pod in which create-cert runs, and the Ray container sleeps."""
    return node.start(idle(manifest, run=["create-cert"], only=only))


def initialize(node, manifest):
    return start(node, manifest).wait_initialized()


def shell(pod, script):
    return pod.exec("ray", ["sh", "-c", script])


def certificate(pod):
    return x509.load_pem_x509_certificate(shell(pod, 'cat "$RAY_TLS_SERVER_CERT"').stdout.encode())


def names(pod, kind=x509.DNSName):
    extension = certificate(pod).extensions.get_extension_for_class(x509.SubjectAlternativeName)
    return set(map(str, extension.value.get_values_for_type(kind)))


def verify(pod, options="", *, strict=True):
    options += " -x509_strict" if strict else ""
    files = '-CAfile "$RAY_TLS_CA_CERT" "$RAY_TLS_SERVER_CERT"'
    return shell(pod, f"openssl verify {options} {files}").returncode == 0


@pytest.mark.parametrize("name", ["demo", "demo-"])
@pytest.mark.parametrize("kind", KINDS)
def test_the_head_names_every_service_and_a_worker_only_serves(node, kind, name):
    settings = {"clusterDomain": "corp.test", "ingressDomain": "apps.example.com"}
    resource, objects = rendered(node, ray(kind, name), **settings)
    head = start(node, kuberay.head_pod(resource, "corp.test"))
    worker = initialize(node, kuberay.worker_pod(resource, 0, "corp.test"))
    head.wait_initialized()
    services = [each["metadata"]["name"] for each in kuberay.services(resource)]
    services += [each for each in objects.names("Service") if "-https-" in each]
    if (kind, name) == ("RayService", "demo"):  # A generated name has no stable Serve Service.
        services.append("demo-serve-svc")
    spellings = {
        service + suffix
        for service in services
        for suffix in ("", ".ml", ".ml.svc", ".ml.svc.corp.test")
    }
    host = objects.one("Ingress")["spec"]["rules"][0]["host"]
    assert names(head) == spellings | {host, "localhost"}
    serve = {each for each in spellings if each.startswith("demo-serve-svc")}
    assert names(worker) == serve | {"localhost"}


@pytest.mark.parametrize("kind", ["RayCluster", "RayJob", "RayCronJob"])
def test_the_head_names_the_users_own_service(node, kind):
    given = ray(kind)
    spec = given["spec"].get("jobTemplate", given["spec"])
    spec.get("rayClusterSpec", spec)["headGroupSpec"]["headService"] = {"metadata": {"name": "own"}}
    resource, _ = rendered(node, given)
    head = initialize(node, kuberay.head_pod(resource))
    assert kuberay.head_address(resource) == "own.ml.svc.cluster.local"
    for service in kuberay.services(resource):
        assert verify(head, f"-verify_hostname {service['metadata']['name']}.ml.svc")
    assert not verify(head, "-verify_hostname other.ml.svc")


@pytest.mark.parametrize("host_network", [False, True])
def test_a_certificate_names_every_pod_address_and_no_alias(node, host_network):
    aliases = [{"ip": "198.18.200.1", "hostnames": ["db"]}]
    resource, _ = rendered(node, ray(worker={"hostNetwork": host_network, "hostAliases": aliases}))
    worker = initialize(node, kuberay.worker_pod(resource))
    assert names(worker, x509.IPAddress) == {*worker.ips, "127.0.0.1", "::1"}


@pytest.mark.parametrize(
    ("settings", "uid"), [({}, None), (OPENSHIFT, 1000680000), (CERT_MANAGER, None)]
)
def test_a_certificate_is_strict_and_outlasts_a_pod(node, settings, uid):
    resource, _ = rendered(node, ray(), **settings)
    manifest = kuberay.worker_pod(resource)
    if uid:
        as_user(manifest["spec"], uid)
    worker = initialize(node, manifest)
    now, has_key_ids = datetime.now(UTC), settings is not CERT_MANAGER
    for days, is_valid in [(-0.5, True), (4 * 365, True), (11 * 365, False)]:
        moment = int((now + timedelta(days=days)).timestamp())
        # cert-manager does not backdate its CA.
        if days > 0 or settings is not CERT_MANAGER:
            assert verify(worker, f"-attime {moment}", strict=has_key_ids) == is_valid
    usages = certificate(worker).extensions.get_extension_for_class(x509.ExtendedKeyUsage).value
    assert set(usages) == {ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH}
    files = shell(worker, 'cd "$(dirname "$RAY_TLS_CA_CERT")" && cat ./* >/dev/null && ls -A')
    for_https = [] if has_key_ids else ["https.crt"]
    assert files.stdout.split() == ["ca.crt", *for_https, "server.crt", "server.key"]


def test_pods_from_before_and_after_a_reissue_of_the_ca_trust_each_other(node):
    workers = []
    for day in (today() - timedelta(days=6 * 365), today()):
        resource, _ = rendered(node, ray(), now=day)
        workers.append(initialize(node, kuberay.worker_pod(resource)))
    old_ca, new_ca = (shell(each, 'cat "$RAY_TLS_CA_CERT"').stdout for each in workers)
    assert old_ca != new_ca
    for worker, ca in zip(workers, (new_ca, old_ca), strict=True):
        script = 'openssl verify -no_check_time -CAfile /dev/stdin "$RAY_TLS_SERVER_CERT"'
        assert worker.exec("ray", ["sh", "-c", f"cat | {script}"], stdin=ca).returncode == 0


@pytest.mark.parametrize("ignores_ids", [True, False])
def test_they_do_when_cert_manager_gives_the_ca_another_key_identifier(node, ignores_ids):
    objects = render(ray(), now=today(), **CERT_MANAGER)
    secrets, workers = issue_certificates(objects), []
    node.apply([*for_pods(objects), *tokens(objects.one("RayCluster"))])
    for version in ([before_renewal(secrets)], secrets):
        node.apply(version)
        manifest = kuberay.worker_pod(objects.one("RayCluster"))
        if not ignores_ids:
            by_name(manifest)["create-cert"]["env"].remove({"name": "CA_ID_CHANGES", "value": "1"})
        workers.append(initialize(node, manifest))
    for worker, other in (workers, reversed(workers)):
        ca = shell(other, 'cat "$RAY_TLS_CA_CERT"').stdout
        script = 'cat | openssl verify -CAfile /dev/stdin "$RAY_TLS_SERVER_CERT"'
        assert (worker.exec("ray", ["sh", "-c", script], stdin=ca).returncode == 0) == ignores_ids


def test_a_pods_key_follows_the_key_type(node):
    resource, _ = rendered(node, ray(), issuer={"keyType": "rsa"})
    worker = initialize(node, kuberay.worker_pod(resource))
    assert certificate(worker).public_key().key_size == 2048 and verify(worker)


def test_the_redis_cleanup_pod_has_its_certificate(node):
    resource, _ = rendered(node, ray(gcsFaultToleranceOptions={"redisAddress": "redis:6379"}))
    assert verify(initialize(node, kuberay.redis_cleanup_pod(resource)))


@pytest.mark.parametrize(
    ("kind", "missing"),
    [("RayCluster", "POD_IPS"), ("RayCluster", "DNS_NAMES"), ("RayJob", "FQ_RAY_IP")],
)
def test_a_missing_value_stops_the_pod(node, kind, missing):
    resource, _ = rendered(node, ray(kind))
    manifest = kuberay.head_pod(resource)
    container = by_name(manifest)["create-cert"]
    container["env"] = [entry for entry in container["env"] if entry["name"] != missing]
    with pytest.raises(InitContainerFailed, match=missing):
        initialize(node, manifest)


@pytest.mark.parametrize(("group", "enters"), [({"runAsGroup": 100}, True), ({}, False)])
def test_create_cert_needs_no_way_into_the_home_folder(node, group, enters):
    identity = {"runAsUser": 1001} | group
    given = containers(image=images.RAY_WITH_CLOSED_HOME, securityContext=identity)
    resource, _ = rendered(node, ray(head=given))
    manifest = kuberay.head_pod(resource)
    # An init container ends, so a sleeping copy of it shows what it can enter.
    manifest["spec"]["containers"].append(by_name(manifest)["create-cert"] | {"name": "copy"})
    head = start(node, manifest, only=["ray", "copy"]).wait_initialized()
    for container in ("ray", "copy"):
        assert (head.exec(container, ["ls", "/home/ray/"]).returncode == 0) == enters
    assert verify(head) == enters


@pytest.mark.parametrize(
    ("kind", "name", "cluster_name", "stable"),
    [
        ("RayCluster", "demo", "demo", "demo-head-svc"),
        ("RayJob", "demo-", "demo-b4n9q-raycluster-x7k2p", "demo-b4n9q-head-svc"),
    ],
)
def test_the_head_names_whatever_kuberay_tells_workers(node, kind, name, cluster_name, stable):
    resource, _ = rendered(node, ray(kind, name))
    manifest = kuberay.head_pod(resource)
    manifest["metadata"]["labels"]["ray.io/cluster"] = cluster_name
    told = {"name": "FQ_RAY_IP", "value": "cut.ml.svc.corp.test"}
    by_name(manifest)["create-cert"]["env"].append(told)
    assert {told["value"], "cut", f"{stable}.ml.svc"} < names(initialize(node, manifest))
