"""The harness must be able to fail, or the tests that rest on it prove nothing."""

import base64
import socket
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support import load
from tests.system.harness import kuberay
from tests.system.harness.apiserver import reserved_port
from tests.system.harness.certs import self_signed
from tests.system.harness.crds import write_stand_ins
from tests.system.harness.errors import InitContainerFailed, PodError
from tests.system.harness.manifests import pod, service
from tests.system.harness.tools import SHARED
from tests.system.harness.waiting import wait_for
from tests.system.harness.webhook import REFUSAL, refusing_webhook

CONNECTION_REFUSED, UNKNOWN_HOST = 7, 6  # curl's exit codes.


def web_pod(**fields):
    return pod(
        "web",
        ["python", "-m", "http.server", "--bind", "::", "8000"],
        ports=[{"name": "http", "containerPort": 8000}],
        **{"readinessProbe": {"httpGet": {"port": "http"}}, **fields},
    )


def curl(client, address):
    return client.exec("main", ["curl", "-sS", "-m", "10", f"http://{address}/"]).returncode


def shell(played, script):
    return played.exec("main", ["sh", "-c", script])


def config_map(name, namespace="default", **fields):
    metadata = {"name": name, "namespace": namespace}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, **fields}


@pytest.mark.parametrize("cluster", ["dual"], indirect=True)
@pytest.mark.parametrize("host_network", [False, True])
def test_there_is_no_route_out(cluster, host_network):
    played = cluster.start(pod("idle", spec={"hostNetwork": host_network}))
    routes = shell(played, "ip -4 route; ip -6 route").stdout.splitlines()
    destinations = {route.split()[0] for route in routes} - {"fe80::/64"}
    assert destinations == {"198.18.0.0/16", "2001:db8::/64"}


@pytest.mark.parametrize("cluster", ["ipv4", "ipv6", "dual"], indirect=True)
def test_services_follow_their_ports_and_selectors(cluster):
    cluster.add(
        [
            service("web", 80, "http"),
            service("wrong-port", 80, 8001, selector={"app": "web"}),
            service("wrong-selector", 80, 8000),
            service("headless", 8000, selector={"app": "web"}, clusterIP="None"),
        ]
    )
    client = cluster.start(pod("client"))
    stranger = cluster.start(pod("stranger", namespace="other"))
    assert curl(client, "web") == CONNECTION_REFUSED
    server = cluster.start(web_pod()).wait_ready()
    for name in ("web", "web.default", "web.default.svc", "web.default.svc.cluster.local"):
        assert curl(client, name) == 0
    assert curl(client, "headless:8000") == 0
    for address in ("web:8000", "wrong-port", "wrong-selector", "headless:80"):
        assert curl(client, address) == CONNECTION_REFUSED
    assert curl(stranger, "web") == UNKNOWN_HOST
    assert curl(stranger, "web.default") == 0
    server.stop()
    assert curl(client, "web") == CONNECTION_REFUSED


def test_a_probe_with_the_wrong_scheme_never_passes(cluster):
    cluster.add([service("web", 80, "http")])
    server = cluster.start(web_pod(readinessProbe={"httpGet": {"port": 8000, "scheme": "HTTPS"}}))
    wait_for(lambda: curl(server, "web") == 0, 30, server.logs)
    with pytest.raises(TimeoutError, match="SSL"):
        server.wait_ready(timeout=0.2)


@pytest.mark.parametrize("read_only_root", [False, True])
def test_mounts_keep_their_permissions_and_stay_off_the_host(cluster, read_only_root):
    cluster.add([config_map("files", data={"a": "A"})])
    volumes = [
        {"name": "files", "configMap": {"name": "files"}},
        {"name": "private", "configMap": {"name": "files", "defaultMode": 0o400}},
        {"name": "scratch", "emptyDir": {}},
    ]
    mounts = [
        {"name": "files", "mountPath": "/etc/played/a", "subPath": "a"},
        {"name": "private", "mountPath": "/played/private"},
        {"name": "scratch", "mountPath": "/played/rw"},
        {"name": "scratch", "mountPath": "/played/ro", "readOnly": True},
    ]
    security = {"readOnlyRootFilesystem": read_only_root}
    played = cluster.start(
        pod("idle", spec={"volumes": volumes}, volumeMounts=mounts, securityContext=security)
    )
    assert shell(played, "echo B >/played/rw/b; cat /etc/played/a /played/ro/b").stdout == "AB\n"
    assert "Read-only" in shell(played, "touch /played/ro/c").stderr
    assert "Permission denied" in shell(played, "cat /played/private/a").stderr
    for path in ("/tmp/a", "$HOME/a"):
        assert bool(shell(played, f"touch {path}").returncode) == read_only_root
    assert not Path("/played").exists()
    assert not Path("/etc/played").exists()


def test_variables_expand_as_the_kubelet_does(cluster, monkeypatch):
    monkeypatch.setenv("FROM_THE_HOST", "leaked")
    env = [
        {"name": "EARLY", "value": "$(IP)"},
        {"name": "IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}},
    ]
    played = cluster.start(pod("echo", ["echo", "$(EARLY) $(IP) $$(IP) $$ $(NONE)"], env=env))
    assert played.wait_exit() == 0
    assert played.logs("main") == f"$(IP) {played.ip} $(IP) $ $(NONE)\n"
    assert "leaked" not in shell(played, "env").stdout


def test_containers_are_not_root(cluster):
    assert shell(cluster.start(pod("usual")), "id -u; whoami").stdout == "1001\ndefault\n"
    arbitrary = cluster.start(pod("arbitrary"), uid=1000680000)
    assert shell(arbitrary, "id -u; whoami").stdout == "1000680000\n"


def test_a_failing_init_container_stops_the_pod(cluster):
    init = {"name": "prepare", "command": ["sh", "-c", "echo no luck >/dev/stderr; exit 3"]}
    played = cluster.start(pod("stuck", spec={"initContainers": [init]}))
    with pytest.raises(InitContainerFailed, match="exited with 3:\nno luck"):
        played.wait_ready()


def test_a_missing_secret_stops_the_pod(cluster):
    volumes = [{"name": "tls", "secret": {"secretName": "absent"}}]
    with pytest.raises(PodError, match="Secret default/absent"):
        cluster.start(pod("stuck", spec={"volumes": volumes}))


def test_stopping_a_pod_ends_its_daemons(cluster):
    played = cluster.start(pod("parent"))
    shell(played, "setsid -f python -m http.server 8000 >/dev/null 2>&1")
    wait_for(lambda: 8000 in played.host.listening_ports(), 30, played.logs)
    with cluster.connect(played.ip, 8000) as connection:
        played.stop()
        with suppress(ConnectionResetError):
            assert connection.recv(1) == b""


def test_strict_validation_rejects_unknown_fields(api, crds):
    template = {"spec": {"containers": [{"name": "ray", "image": "ray"}]}}
    ray = {
        "apiVersion": "ray.io/v1",
        "kind": "RayCluster",
        "metadata": {"generateName": "ray-", "namespace": "new"},
        "spec": {"headGroupSpec": {"template": template}},
    }
    assert api.apply([config_map("good"), ray]) == []
    assert api.get(config_map("good")) is None
    errors = api.apply([config_map("bad", surprise={}), ray | {"surprise": {}}])
    assert ["surprise" in error for error in errors] == [True, True]
    # Only upstream's CRD knows what a spec holds.
    ray["spec"]["surprise"] = True
    assert ("surprise" in str(api.apply([ray]))) == crds.is_relative_to(SHARED)


def test_the_stand_in_crds_serve_what_upstreams_do(shared, tmp_path):
    def outline(file):
        spec = load(file.read_text("utf-8"))[0]["spec"]
        versions = {each["name"]: each["storage"] for each in spec["versions"] if each["served"]}
        return spec["group"], spec["names"]["kind"], spec["scope"], versions

    ours, theirs = (
        {file.name: outline(file) for file in folder.glob("*.yaml")}
        for folder in (write_stand_ins(tmp_path), shared / "crds")
    )

    assert ours == theirs


def test_pod_security_tells_restricted_from_not(api):
    assert "runAsNonRoot" in api.restricted_violations(pod("lax"))[0]
    security = {
        "allowPrivilegeEscalation": False,
        "capabilities": {"drop": ["ALL"]},
        "runAsNonRoot": True,
        "seccompProfile": {"type": "RuntimeDefault"},
    }
    assert api.restricted_violations(pod("strict", securityContext=security)) == []


@pytest.mark.parametrize(
    ("name", "served_name", "outcome"),
    [("right", "right.hooks.svc", REFUSAL), ("wrong", "localhost", "not wrong.hooks.svc")],
)
def test_the_api_server_verifies_a_webhook_by_its_service_name(api, name, served_name, outcome):
    certificate, key = self_signed(served_name)
    reference = {"name": name, "namespace": "hooks"}
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"]}
    webhook = {
        "name": "test.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": name}},
        "rules": [{**rule, "operations": ["CREATE"]}],
        "clientConfig": {
            "service": reference,
            "caBundle": base64.b64encode(certificate.encode()).decode(),
        },
    }
    configuration = {
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": name},
        "webhooks": [webhook],
    }
    with refusing_webhook(certificate, key) as port:
        api.route_to_loopback(reference, port)
        assert api.apply([configuration], dry_run=False) == []
        try:
            # The API server takes a moment to notice a new webhook.
            wait_for(
                lambda: outcome in "".join(api.apply([config_map("probe", name)])),
                20,
                lambda: api.apply([config_map("probe", name)]),
            )
        finally:
            api.delete([configuration])


def test_the_kuberay_stand_in_makes_valid_objects(api):
    ray = {"name": "ray", "image": "ray", "env": [{"name": "MINE", "value": "1"}]}
    group = {"template": {"spec": {"containers": [ray]}}}
    spec = {
        "authOptions": {"mode": "token"},
        "enableInTreeAutoscaling": True,
        "headGroupSpec": group,
        "workerGroupSpecs": [{"groupName": "small", **group}],
    }
    job = {"kind": "RayJob", "metadata": {"name": "train"}, "spec": {"rayClusterSpec": spec}}
    head, worker = kuberay.head_pod(job), kuberay.worker_pod(job)
    objects = kuberay.supporting_objects(job)
    assert api.apply([head, worker, kuberay.redis_cleanup_pod(job), *objects]) == []
    names = [item["metadata"]["name"] for item in objects]
    assert names == ["train-x7k2p-head-svc", "train-head-svc", "train-x7k2p"]
    wait_variables = [entry["name"] for entry in worker["spec"]["initContainers"][-1]["env"]]
    assert wait_variables == ["MINE", "RAY_AUTH_MODE", "RAY_AUTH_TOKEN", "FQ_RAY_IP", "RAY_IP"]
    assert "MINE" not in str(head["spec"]["containers"][-1])


def test_a_reserved_port_serves_its_server_and_nobody_else():
    with reserved_port() as port:
        with socket.socket() as stranger, pytest.raises(OSError, match="in use"):
            stranger.bind(("127.0.0.1", port))
        with socket.create_server(("127.0.0.1", port)):
            socket.create_connection(("127.0.0.1", port), timeout=30).close()
