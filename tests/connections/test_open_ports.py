"""Ways to run code that stay open, and a preview that says so."""

import pytest

from render.manifests.resource import Resource
from tests.connections.support import (
    OPERATOR,
    Said,
    audited,
    caller,
    ingress,
    policy,
    resource,
    service,
)
from tests.ray.specs import NO_TOKEN, containers, env, ray
from tests.reports import outline
from tests.support import TODAY, dump, render, rendered
from tests.system.feast_support import demo_store
from tests.system.harness.manifests import pod

DASHBOARD, OPENED = "dashboard and jobs", ["warning opened-by-policy"]
NO_POLICY = {"ray": {"networkPolicy": False}}
HEAD = {"ray.io/cluster": "demo", "ray.io/node-type": "head"}


@pytest.mark.parametrize(
    ("theirs", "whom"),
    [
        (policy(ingress=[{}]), "anyone"),
        (policy(ingress=[{"from": [{"podSelector": {}}]}]), "every pod of the namespace"),
        (
            policy(selects=HEAD, ingress=[{"from": [{"namespaceSelector": {}}]}]),
            "every pod of the cluster",
        ),
        (policy(ingress=[{"ports": [{"port": 8000, "endPort": 9000}]}]), "anyone"),
        (
            policy(
                selects={"ray.io/is-ray-node": "yes"},
                ingress=[{"from": [{"ipBlock": {"cidr": "10.0.0.0/8"}}]}],
            ),
            "10.0.0.0/8",
        ),
    ],
)
def test_another_policy_opens_the_job_port(theirs, whom):
    said = Said(ray(), theirs, **NO_TOKEN)
    assert said.found == OPENED and "NetworkPolicy ml/theirs" in said.text
    assert f"lets {whom} run code" in said.text
    assert f"NetworkPolicy theirs admits {whom}" in said.served(DASHBOARD)["note"]
    assert "behind" not in said.served(DASHBOARD)["note"]
    with_token = Said(ray(), theirs, ray={"tokenAuth": True})
    assert with_token.found == [] and "behind a token;" in with_token.served(DASHBOARD)["note"]


def test_so_does_one_for_the_workers_agent():
    said = Said(ray(), policy(selects={"ray.io/group": "small"}, ingress=[{}]), **NO_TOKEN)
    assert said.found == OPENED and "dashboard agent" in said.text


@pytest.mark.parametrize(("selects", "found"), [("gpu", OPENED), ("cpu", [])])
def test_a_groups_labels_override_those_of_its_template(selects, found):
    cluster = ray()
    [workers] = cluster["spec"]["workerGroupSpecs"]
    workers["labels"] = {"pool": "gpu"}
    workers["template"]["metadata"] = {"labels": {"pool": "cpu"}}
    assert Said(cluster, policy(selects={"pool": selects}, ingress=[{}]), **NO_TOKEN).found == found


@pytest.mark.parametrize(
    "theirs",
    [
        policy(),
        policy(namespace="web", ingress=[{}]),
        policy(selects={"app": "web"}, ingress=[{}]),
        policy(ingress=[{"ports": [{"port": 8080}, {"port": 8265, "protocol": "UDP"}]}]),
        policy(ingress=[{"from": [{"podSelector": {"matchLabels": {"app": "portal"}}}]}]),
        policy(policyTypes=["Egress"], ingress=[{}], egress=[{}]),
    ],
)
def test_a_policy_that_opens_little_gets_silence(theirs):
    said = Said(ray(), theirs)
    assert said.found == [] and "behind a NetworkPolicy" in said.served(DASHBOARD)["note"]


@pytest.mark.parametrize(
    ("cluster", "settings"),
    [
        (ray(), NO_POLICY),
        (ray(head={"hostNetwork": True}), {}),
        (ray(), {"ray": {"peers": [{"namespaceSelector": {}}]}}),
        (
            ray(head=containers(image="rayproject/ray:2.50.0", env=env(RAY_AUTH_MODE="token"))),
            NO_POLICY,
        ),
    ],
)
def test_preview_names_no_guard_that_is_not_there(cluster, settings):
    settings = settings | {"ray": settings.get("ray", {}) | {"tokenAuth": False}}
    assert Said(cluster, **settings).served(DASHBOARD)["note"].startswith("anyone who reaches it")


def test_a_published_port_needs_a_login():
    published = ray()
    published["spec"]["headGroupSpec"]["serviceType"] = "NodePort"
    own = service("jobs", HEAD, 80, 8265, type="LoadBalancer")
    # The head's own Service publishes ray:// too.
    for inputs, more in (([published], ["warning missing-credential"]), ([ray(), own], [])):
        said = Said(*inputs, ray={"networkPolicy": False, "tokenAuth": False})
        assert said.found == [*more, "error no-login"] and "published by Service" in said.drawing
        assert Said(*inputs).found == ["warning blocked-by-policy", *more]
        assert Said(*inputs, ray={"networkPolicy": False, "tokenAuth": True}).found == more
        for cidr, found in (("192.0.2.0/24", []), ("0.0.0.0/0", ["error no-login"])):
            admitting = {"peers": [{"ipBlock": {"cidr": cidr}}], "tokenAuth": False}
            assert Said(*inputs, ray=admitting).found == [*more, *found]


def test_a_router_that_is_a_peer_admits_everyone():
    peers = {"ray": {"peers": [{"namespaceSelector": {"matchLabels": {"role": "edge"}}}]}}
    peers["ray"]["tokenAuth"] = False
    assert Said(ray(), ingress("demo-head-svc", 8265), **peers).found == ["error no-login"]
    login = {"nginx.ingress.kubernetes.io/auth-url": "https://login.example.com"}
    assert Said(ray(), ingress("demo-head-svc", 8265, login), **peers).found == []


def release(**spec):
    return resource("helm.toolkit.fluxcd.io/v2", "HelmRelease", spec=spec)


def chart(name):
    return release(chart={"spec": {"chart": name}})


@pytest.mark.parametrize(
    "inputs",
    [
        [resource("fleet.example/v1", "Fleet", spec={"template": {"spec": ray()["spec"]}})],
        [resource("wrap.example/v1", "Wrapper", spec={"items": [{"object": ray("RayJob")}]})],
        [resource("template.openshift.io/v1", "Template", objects=[demo_store()])],
        [resource("argoproj.io/v1alpha1", "Workflow", spec={"manifest": dump(ray("RayJob"))})],
        [resource("v1", "ConfigMap", data={"job.yaml": dump(ray("RayJob"))})],
        [
            resource(
                "argoproj.io/v1alpha1", "Application", spec={"source": {"chart": "ray-cluster"}}
            )
        ],
        [chart("ray-cluster")],
        [chart("./infra/charts/feast-feature-server")],
        [
            release(chartRef={"kind": "OCIRepository", "name": "it"}),
            resource(
                "source.toolkit.fluxcd.io/v1", "OCIRepository", spec={"url": "oci://a/ray-cluster"}
            ),
        ],
    ],
)
def test_a_nested_spec_or_a_chart_stays_plaintext(inputs):
    said = Said(*inputs)
    assert said.found == ["warning nested-spec"] and "1 plaintext" in said.drawing
    inputs[0]["metadata"]["annotations"] = {"tls-render.dev/skip": "true"}
    skipped = Said(*inputs)
    assert skipped.found == [] and "1 plaintext" in skipped.drawing


@pytest.mark.parametrize(
    "other",
    [
        chart("kuberay-operator"),
        chart("feast-operator"),
        resource("kyverno.io/v1", "Policy", spec={"pattern": ray()}),
        resource(
            "own.example/v1",
            "Backup",
            spec={"of": {"apiVersion": "ray.io/v1", "kind": "RayCluster"}},
        ),
    ],
)
def test_what_only_mentions_one_does_not(other):
    assert Said(other).found == []


@pytest.mark.parametrize(
    ("cluster", "served"),
    [
        (ray(), {}),
        (ray("RayService"), {8000: "plaintext"}),
        (ray(head=containers(ports=[{"name": "web", "containerPort": 8000}])), {8000: "plaintext"}),
        (ray(annotations={"ray.io/enable-serve-service": "true"}), {8000: "plaintext"}),
        (
            ray(
                "RayService",
                job={
                    "serveConfigV2": "http_options: {port: 81, ssl_certfile: c}\ngrpc_options: {}"
                },
            ),
            {81: "TLS", 9000: "plaintext"},
        ),
    ],
)
def test_serve_is_listed_whatever_its_port_is_called(cluster, served):
    [workload] = Said(cluster, ray={"https": False}).outline["workloads"]
    assert {e["port"]: e["security"] for e in workload["serves"] if "Serve" in e["title"]} == served


def server(*args):
    volumes = [{"name": "tls", "secret": {"secretName": "api-tls"}}]
    mounts = [{"name": "tls", "mountPath": "/tls"}]
    return pod("api", spec={"volumes": volumes}, volumeMounts=mounts, args=list(args))


def test_a_nested_spec_is_found_whoever_owns_its_holder():
    owned = {"tls-render.dev/owner": "RayCluster/ml/other"}
    holder = resource("v1", "ConfigMap", annotations=owned, data={"cluster.yaml": dump(ray())})
    assert [each.code.name for each in audited([Resource(holder)])] == ["nested-spec"]


def test_flags_say_more_than_a_ports_number():
    front = service("api", {"app": "api"}, 80, 8080)
    assert "api:80, TLS" in Said(server("--cert", "/tls/tls.crt", "-p", "8080"), front).drawing
    assert "api:80, PLAINTEXT" in Said(server("-p", "8080"), front).drawing


def test_other_services_of_a_server_are_not_taken_to_serve_its_certificate():
    main = service("api", {"app": "api"}, 9200)
    main["metadata"]["annotations"] = {"tls-render.dev/serving-cert": "api-tls"}
    others = service("peers", {"app": "api"}, 9300), service("all", {"app": "api"}, 9200)
    said = Said(server("--tls-cert-file=/tls/tls.crt"), main, *others)
    assert said.found == [] and "peers:9300, perhaps PLAINTEXT" in said.drawing
    assert "none plaintext" not in said.drawing


def test_a_certificate_that_is_issued_beforehand_lacks_the_pods_address():
    variables = env(RAY_USE_TLS="1", RAY_TLS_SERVER_CERT="/tls/tls.crt")

    def codes(volume):
        own = containers(env=variables, volumeMounts=[{"name": "tls", "mountPath": "/tls"}])
        own["volumes"] = [{"name": "tls", **volume}]
        return {p.code.name for p in audited(rendered(ray(head=own, worker=own)).resources)}

    assert codes({"secret": {"secretName": "own"}}) == {"name-not-in-certificate"}
    assert codes({"emptyDir": {}}) == set()


@pytest.mark.parametrize("mode", [{}, OPERATOR], ids=["standalone", "operator"])
@pytest.mark.parametrize(
    ("authz", "note"),
    [
        (None, "its Kubernetes auth does not keep strangers out"),
        ({"kubernetes": {}}, "its Kubernetes auth does not keep strangers out"),
        ({"noAuth": True}, "asks for no login"),
        ({"oidc": {"secretRef": {"name": "oidc"}}}, None),
    ],
)
def test_preview_says_what_a_stores_login_is_worth(authz, note, mode):
    expected = note and f"{note}; NetworkPolicy feast-demo admits every pod of the namespace"
    assert Said(demo_store(authz=authz), **mode).served("online")["note"] == expected


LINEAGE = {
    "enabled": True,
    "consumer": {"enabled": True, "connectionStringSecretRef": {"name": "db"}, "lineageServer": {}},
}
FLAT = {
    "apiVersion": "feast.dev/v1alpha1",
    "spec": {"feastProject": "a", "services": {"offlineStore": {}}},
}


@pytest.mark.parametrize("platform", ["kubernetes", "openshift"])
@pytest.mark.parametrize(
    "store",
    [
        demo_store(services={"ui": {}}, openlineage=LINEAGE),
        demo_store(services={"onlineStore": {"disabled": True, "server": {}}}),
        demo_store(
            services={"onlineStore": {"server": {"metrics": True, "tls": {"disable": True}}}}
        ),
        demo_store(services={"registry": {"local": {"server": {"restAPI": True}}}}),
        demo_store() | FLAT,
    ],
)
def test_both_modes_preview_the_same_servers(store, platform):
    def served(mode):
        workloads = outline(rendered(store, platform=platform, **mode), TODAY)["workloads"]
        fields = ("service", "port", "security", "login")
        return {
            (*(each[key] for key in fields), bool(each["reach"]["publishedBy"]))
            for workload in workloads
            for each in workload["serves"]
        }

    assert served(OPERATOR) == served({})


@pytest.mark.parametrize("mode", [{}, OPERATOR], ids=["standalone", "operator"])
@pytest.mark.parametrize("platform", ["kubernetes", "openshift"])
def test_both_modes_judge_a_remote_registry(mode, platform):
    def edge(**remote):
        return demo_store("edge", {"registry": {"remote": remote}, "offlineStore": None})

    assert (
        Said(demo_store(), edge(feastRef={"name": "demo"}), platform=platform, **mode).found == []
    )
    plain = edge(hostname="feast-demo-registry.ml.svc:443")
    assert set(Said(demo_store(), plain, platform=platform, **mode).found) == {"error wrong-scheme"}


def test_a_store_that_is_not_rendered_may_have_tls_from_its_platform():
    store = demo_store()
    store["metadata"]["annotations"] = {"tls-render.dev/skip": "true"}
    inputs = store, caller("https://feast-demo-online.ml.svc")
    assert audited(rendered(*inputs).resources) == [] and render(*inputs).warnings == ""


def test_another_policy_undoes_a_stores():
    guarded, theirs = {"feast": {"networkPolicy": True}}, policy(ingress=[{}])
    assert "behind a NetworkPolicy" in Said(demo_store(), **guarded).served("online")["note"]
    said = Said(demo_store(), theirs, **guarded)
    assert said.found == OPENED and "does not keep strangers out" in said.text
    assert said.served("online")["note"] == "asks for no login; NetworkPolicy theirs admits anyone"
    assert Said(demo_store(), theirs).found == OPENED
    assert Said(demo_store(), theirs, feast={"networkPolicy": False}).found == []


def test_another_policy_opens_what_https_closes_and_one_for_metrics_is_fine():
    https = {"ray": {"tokenAuth": True, "https": True}}
    said = Said(ray(), policy(ingress=[{}]), **https)
    assert said.found == OPENED and "in the clear" in said.text
    assert Said(ray(), policy(ingress=[{"ports": [{"port": 8080}]}]), **https).found == []
