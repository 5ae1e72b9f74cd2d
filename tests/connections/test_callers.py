"""Workloads that TLS or a policy cuts off, each beside a twin that gets through."""

import pytest

from render.templating import FOLDER, scripts
from tests.connections.support import (
    ONLINE,
    OPERATOR,
    Said,
    audited,
    caller,
    policy,
    resource,
    service,
)
from tests.ray.specs import client, containers, env, ray, selecting_job
from tests.samples import today
from tests.support import dump, render, rendered, run
from tests.system.feast_support import client_pod, demo_store
from tests.system.harness.manifests import pod

JOBS = "http://demo-head-svc:8265"
BLOCKED, LIKELY_BLOCKED = ["error blocked-by-policy"], ["warning blocked-by-policy"]
NO_CA = ["warning untrusted-ca"]
MODES = pytest.mark.parametrize("mode", [{}, OPERATOR], ids=["standalone", "operator"])


def config_map(**data):
    return resource("v1", "ConfigMap", "settings", data=data)


def mounting():
    volumes = [{"name": "v", "configMap": {"name": "settings"}}]
    mounts = [{"name": "v", "mountPath": "/etc/app"}]
    return pod("caller", spec={"volumes": volumes}, volumeMounts=mounts)


@pytest.mark.parametrize(
    ("host", "namespace"),
    [
        ("demo-head-svc", "ml"),
        ("demo-head-svc.ml", "web"),
        ("demo-head-svc.ml.svc", "web"),
        ("DEMO-head-svc.ml.svc.cluster.local.", "ml"),
        ("user:secret@demo-head-svc.ml.svc.corp.local", "web"),
        ("alias", "ml"),
        ("own", "ml"),
    ],
)
def test_any_spelling_of_the_head_is_known(host, namespace):
    alias = {"type": "ExternalName", "externalName": "demo-head-svc.ml.svc.cluster.local"}
    own = service("own", {"ray.io/identifier": "demo-head"}, 8265)
    calling = caller(f"http://{host}:8265/api", namespace=namespace)
    said = Said(ray(), calling, resource("v1", "Service", "alias", spec=alias), own)
    assert said.found == BLOCKED
    assert f"Pod {namespace}/caller" in said.text and "jobs of RayCluster ml/demo" in said.text
    assert ("ray-client: demo" if namespace == "ml" else "ray.peers") in said.text
    assert "secret" not in said.text and "1 call will fail" in said.drawing


@pytest.mark.parametrize(
    "inputs",
    [
        [pod("caller", args=["--jobs", JOBS])],
        [pod("caller", ["sh", "-c", f"ray job submit --address={JOBS} -- true"])],
        [pod("caller", args=["--ray-host", "demo-head-svc", "--ray-port=8265"])],
        [pod("caller", env=env(RAY_HOST="demo-head-svc", RAY_PORT="8265"))],
        [pod("caller", env=env(HEAD="demo-head-svc", URL="http://$(HEAD):8265"))],
        [pod("caller", envFrom=[{"configMapRef": {"name": "settings"}}]), config_map(URL=JOBS)],
        [
            pod(
                "caller",
                env=[
                    {
                        "name": "URL",
                        "valueFrom": {"configMapKeyRef": {"name": "settings", "key": "a"}},
                    }
                ],
            ),
            config_map(a=JOBS),
        ],
        [pod("caller", spec={"initContainers": [{"name": "wait", "args": ["curl", JOBS]}]})],
        [pod("caller", ["sh", "-c", f"{scripts()['ray/create-cert.sh']}curl {JOBS}"])],
    ],
)
def test_an_address_is_found_wherever_a_container_gets_it(inputs):
    assert Said(ray(), *inputs).found == BLOCKED


def test_what_a_template_adds_to_a_container_of_ours_is_searched(tmp_path):
    ours = (FOLDER / "ray/pod-mtls.yaml.j2").read_text()
    waits = "  - {name: WAIT_FOR, value: 'https://demo-head-svc:8265'}\n  - name: ROLE"
    (tmp_path / "own/ray").mkdir(parents=True)
    (tmp_path / "own/ray/pod-mtls.yaml.j2").write_text(ours.replace("  - name: ROLE", waits))
    said = Said(ray(), base=tmp_path, templates="own", ray={"tokenAuth": False})
    assert set(said.found) == {"error wrong-scheme"}


def test_a_mounted_file_may_go_unread():
    assert Said(ray(), mounting(), config_map(ini=f"url = {JOBS}")).found == LIKELY_BLOCKED
    assert Said(ray(), mounting(), config_map(ini=f"# url = {JOBS}")).found == []


@pytest.mark.parametrize(
    "calling",
    [
        caller(JOBS, namespace="web"),
        caller("http://demo-head-svc.example.com:8265"),
        caller("http://my-demo-head-svc:8265"),
        caller("http://demo-head-svc.other.svc:8265"),
        caller("http://demo-head-svc:$(PORT)"),
        caller("http://$(PREFIX)demo-head-svc:8265"),
        caller("demo-head-svc:8265", variable="NO_PROXY"),
        caller(JOBS, variable="CORS_ORIGINS"),
        caller("http://demo-head-svc:8000"),
        caller("http://demo-head-svc:8080/metrics"),
        caller("demo-head-svc:10001", variable="WAIT_FOR"),
    ],
)
def test_what_is_open_or_not_clearly_ours_gets_silence(calling):
    pod = containers(env=env(RAY_AUTH_SKIP_METRICS="1"))
    assert Said(ray(head=pod, worker=pod), calling).found == []


def test_each_remedy_lets_the_caller_in():
    addresses = env(RAY_ADDRESS=JOBS, DRIVER="ray://demo-head-svc.ml:10001")
    said = Said(ray(), client(env=addresses), ray={"tokenAuth": True})
    verdicts = {c["verdict"] for w in said.outline["workloads"] for c in w["calls"]}
    assert said.found == [] and verdicts == {"works"}
    peers = [{"podSelector": {"matchLabels": {"app": "caller"}}}]
    assert Said(ray(), caller(JOBS), ray={"peers": peers, "tokenAuth": False}).found == []


def test_a_client_of_one_cluster_is_a_stranger_to_the_next():
    other = client("other", env=env(URL=JOBS, RAY_ADDRESS="ray://demo-head-svc:10001"))
    assert Said(ray(), ray(name="other"), other).found == [*BLOCKED, "error untrusted-ca"]


def test_ray_asks_for_a_certificate_and_a_token():
    driver = caller("ray://demo-head-svc:10001")
    assert Said(ray(), driver).found == ["error missing-credential"]
    off = dict.fromkeys(("mtls", "networkPolicy", "tokenAuth"), False)
    assert Said(ray(), driver, ray=off).found == []
    driver["spec"]["containers"][0]["envFrom"] = [{"secretRef": {"name": "unseen"}}]
    assert Said(ray(), driver).found == ["warning missing-credential"]

    settings = {"ray": {"tokenAuth": True, "networkPolicy": False}}
    assert "without the token" in Said(ray(), caller(JOBS), **settings).text
    holder = pod("caller", env=env(URL=JOBS, RAY_AUTH_TOKEN_PATH="/token"))
    assert Said(ray(), holder, **settings).found == []


def test_the_token_must_be_that_clusters_unless_the_call_is_a_health_check():
    def found(calling):
        settings = {"tokenAuth": True, "networkPolicy": False}
        return Said(ray(), ray(name="other"), calling, ray=settings).found

    assert found(client("other", env=env(URL=JOBS))) == ["warning missing-credential"]
    assert found(client(env=env(URL=JOBS))) == found(caller(f"{JOBS}/api/gcs_healthz")) == []


def test_the_dashboard_does_not_speak_tls():
    said = Said(ray(), client(env=env(URL="https://demo-head-svc:8265")), ray={"https": False})
    assert said.found == ["error wrong-scheme"]


@MODES
@pytest.mark.parametrize(
    ("address", "found"),
    [
        (f"http://{ONLINE}", ["error wrong-port"]),
        (f"http://{ONLINE}.ml:6566", ["error wrong-port"]),
        ("feast-demo-registry.ml.svc:80", ["error wrong-port"]),
        (f"http://{ONLINE}:443", ["error wrong-scheme"]),
        (f"https://{ONLINE}", NO_CA),
        ("feast-demo-registry:443", []),
    ],
)
def test_a_store_has_moved_to_443(address, found, mode):
    said = Said(demo_store(), caller(address), **mode)
    assert said.found == found
    assert found in ([], NO_CA) or (
        "Pod ml/caller" in said.text and ":443" in said.problems[0].remedy
    )


@MODES
def test_service_ca_signs_for_no_short_name(mode):
    short = Said(demo_store(), caller(f"https://{ONLINE}"), platform="openshift", **mode)
    assert short.found == [*NO_CA, "warning name-not-in-certificate"]
    assert f"Call {ONLINE}.ml.svc.cluster.local" in short.text
    ca = "/var/run/secrets/kubernetes.io/serviceaccount/service-ca.crt"
    full = pod("caller", env=env(URL=f"https://{ONLINE}.ml.svc", SSL_CERT_FILE=ca))
    assert Said(demo_store(), full, platform="openshift", **mode).found == []


@MODES
def test_a_users_service_leads_to_the_port_that_tls_has_closed(mode):
    stale = service("features", {"feast.dev/name": "demo"}, 80, 6566)
    said = Said(demo_store(), stale, caller("http://features"), **mode)
    assert said.found == ["error wrong-port"] * 2 and "6567 (online)" in said.text
    stale["spec"]["ports"][0]["targetPort"] = 6567
    assert Said(demo_store(), stale, caller("http://features"), **mode).found == [
        "error wrong-scheme"
    ]


@MODES
def test_a_store_and_a_cluster_call_each_other(mode):
    store = demo_store(services={"offlineStore": {"server": {"env": env(RAY_ADDRESS=JOBS)}}})
    serve = {"serveConfigV2": f"applications: [{{args: {{features: 'http://{ONLINE}'}}}}]"}
    said = Said(store, ray("RayService", job=serve), **mode)
    assert set(said.found) == {*BLOCKED, "warning wrong-port"}


@MODES
def test_a_config_of_the_users_own_needs_the_stores_login(mode):
    text = f"online_store: {{type: remote, path: 'https://{ONLINE}'}}\n"
    store = demo_store(authz={"oidc": {"secretRef": {"name": "oidc"}}})
    without, with_it = (
        config_map(**{"feature_store.yaml": text + auth}) for auth in ("", "auth: {type: oidc}")
    )
    assert Said(store, mounting(), without, **mode).found == [*NO_CA, "warning missing-credential"]
    assert Said(store, mounting(), with_it, **mode).found == NO_CA


DNS = {"to": [{"namespaceSelector": {}}], "ports": [{"port": 53, "protocol": "UDP"}]}
TO_FEAST = {"to": [{"podSelector": {"matchLabels": {"feast.dev/name": "demo"}}}]}


@MODES
@pytest.mark.parametrize(
    ("egress", "held"),
    [
        ([DNS], "the call"),
        ([DNS, TO_FEAST | {"ports": [{"port": 443}]}], "the call"),  # policies see the pod's port
        ([TO_FEAST], "its DNS lookups"),
        ([DNS, TO_FEAST], None),
        ([{"to": [{"ipBlock": {"cidr": "10.0.0.0/8"}}]}], None),
    ],
)
def test_a_default_deny_egress_policy(egress, held, mode):
    deny = policy(selects={"app": "client"}, policyTypes=["Egress"], egress=egress)
    said = Said(demo_store(), client_pod(), deny, **mode)
    assert said.found == (LIKELY_BLOCKED * 3 if held else [])
    assert not held or f"NetworkPolicy theirs does not let {held} out" in said.text


def test_it_also_holds_back_workers_and_submitters():
    said = Said(ray("RayJob"), policy(policyTypes=["Egress"]))
    assert "each worker calls GCS" in said.text and "its submitter calls dashboard" in said.text


def test_another_projects_policies_make_it_uncertain():
    cilium = resource("cilium.io/v2", "CiliumNetworkPolicy", spec={})
    assert Said(ray(), caller(JOBS), cilium).found == LIKELY_BLOCKED


def operator(component="kuberay-operator", *args):
    made = pod(
        "kuberay", namespace="ray-system", image="quay.io/kuberay/operator:v1.7.0", args=list(args)
    )
    made["metadata"]["labels"]["app.kubernetes.io/component"] = component
    return made


@pytest.mark.parametrize("kind", ["RayJob", "RayService", "RayCronJob"])
def test_kuberays_operator_needs_the_dashboard(kind):
    said = Said(ray(kind), operator("manager"))
    assert said.found == LIKELY_BLOCKED and "Pod ray-system/kuberay" in said.text
    assert "Label its pods app.kubernetes.io/component: kuberay-operator" in said.text
    assert Said(ray(kind), operator()).found == []
    assert Said(ray(kind), operator(), ray={"operatorNamespace": "other"}).found == LIKELY_BLOCKED


def test_an_operator_that_does_not_call_is_left_alone():
    assert Said(ray(), operator("manager")).found == []
    assert Said(ray("RayJob"), operator("manager", "--watch-namespace=a,b")).found == []
    assert Said(ray("RayJob"), operator("manager", "--use-kubernetes-proxy")).found == []
    assert Said(ray(), selecting_job(), operator("manager")).found == LIKELY_BLOCKED


def test_the_users_policy_alone_can_shut_out_an_operator_that_is_not_in_the_input():
    said = Said(ray("RayService"), policy(), ray={"networkPolicy": False})
    assert "KubeRay's operator calls" in said.text and "each worker calls" in said.text


def test_a_clusters_own_pods_call_their_head():
    worker = containers(env=env(RAY_ADDRESS="demo-head-svc:6379", URL=JOBS))
    assert Said(ray(worker=worker), ray={"tokenAuth": True}).found == []


def test_apps_that_were_rendered_apart_are_judged_together():
    apps = [rendered(each).resources for each in (ray(), caller(JOBS), client())]
    assert [audited(each) for each in apps[:2]] == [[], []]
    [fault] = audited([resource for each in apps for resource in each])
    assert (fault.code.name, str(fault.at.resource)) == ("blocked-by-policy", "Pod ml/caller")


@MODES
def test_a_client_config_is_held_against_certificates_with_no_client(mode):
    assert audited(rendered(demo_store(), **mode).resources) == []
    resources = rendered(demo_store(), issuer={"type": "cert-manager"}, **mode).resources
    [request] = [each for each in resources if each.name == f"{ONLINE}-tls"]
    request.body["spec"]["dnsNames"] = [ONLINE]
    [fault] = audited(resources)
    assert (
        fault.severity == "error" and f"calls {ONLINE}.ml.svc.cluster.local, but" in fault.message
    )


def test_so_is_a_config_of_the_users_own():
    text = "registry: {registry_type: remote, path: 'feast-demo-registry:80'}"
    said = Said(demo_store(), config_map(**{"feature_store.yaml": text}))
    assert said.found == ["error wrong-port"] and "ConfigMap ml/settings" in said.text


def test_a_pod_with_a_random_label_is_not_taken_for_any_clusters_own():
    job = ray("RayJob", name="other", head=containers(env=env(URL=JOBS)))
    assert "blocked-by-policy" in Said(ray(), job).text
    assert Said(ray(), job, ray={"peers": [{"podSelector": {}}], "tokenAuth": False}).found == []


def test_check_gives_what_passed_through_the_namespace_of_the_rest():
    calling = caller(f"http://{ONLINE}")
    del calling["metadata"]["namespace"]
    output = dump(render(demo_store(), now=today()).text, calling)
    assert "[wrong-port]" in run("check", "-", stdin=output, code=1).stdout
    run("check", "-", "--namespace=other", stdin=output)
