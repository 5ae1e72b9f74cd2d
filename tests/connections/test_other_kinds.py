"""Callers in kinds that nobody listed, and servers in pods that no operator makes."""

import base64

import pytest

from tests.connections.support import ONLINE, OPERATOR, Said, audited, ingress, resource, service
from tests.ray.specs import containers, env, ray
from tests.support import dump, render, rendered
from tests.system.feast_support import demo_store
from tests.system.harness.manifests import pod

JOBS = "http://demo-head-svc:8265"
KINDS = {
    "InferenceService": lambda url: {"predictor": {"model": {"env": env(URL=url)}}},
    "Workflow": lambda url: {"templates": [{"container": {"image": "a", "args": ["-u", url]}}]},
    "CronWorkflow": lambda url: {
        "workflowSpec": {
            "templates": [
                {"script": {"image": "a", "command": ["python"], "source": f"urlopen('{url}')"}}
            ]
        }
    },
    "Task": lambda url: {"steps": [{"image": "a", "script": f"#!/bin/sh\ncurl {url}"}]},
    "SparkApplication": lambda url: {"driver": {"envVars": {"URL": url}}},
    "ScheduledSparkApplication": lambda url: {"template": {"arguments": ["--url", url]}},
    "Teapot": lambda url: {"a": [{"b": {"containers": [{"command": ["curl", url]}]}}]},
}


def custom(kind, spec):
    return resource("other.example/v1", kind, spec=spec)


@pytest.mark.parametrize("kind", KINDS)
def test_a_container_is_known_by_its_shape(kind):
    said = Said(demo_store(), custom(kind, KINDS[kind](f"http://{ONLINE}")))
    assert said.found == ["error wrong-port"] and f"{kind} ml/it" in said.text
    assert "podTemplates" in said.text and "peers" in said.text
    assert Said(demo_store(), custom(kind, KINDS[kind]("http://elsewhere"))).found == []


@pytest.mark.parametrize(
    ("group", "found"),
    [
        ("sparkoperator.k8s.io", ["error wrong-port"]),
        ("flinkoperator.k8s.io", ["error wrong-port"]),
        ("jobset.x-k8s.io", ["error wrong-port"]),
        ("resource.k8s.io", []),
        ("gateway.networking.k8s.io", []),
    ],
)
def test_a_group_under_k8s_io_may_be_an_operators(group, found):
    spec = {"driver": {"env": env(URL=f"http://{ONLINE}")}}
    assert Said(demo_store(), resource(f"{group}/v1", "Thing", spec=spec)).found == found


def test_a_train_job_is_read_though_its_pods_come_from_a_runtime():
    runtime = {"name": "it", "kind": "TrainingRuntime"}
    spec = {"runtimeRef": runtime, "trainer": {"env": env(URL=JOBS)}}
    job = resource("trainer.kubeflow.org/v1alpha1", "TrainJob", spec=spec)
    assert Said(ray(), job).found == ["warning blocked-by-policy"]
    its_runtime = resource("trainer.kubeflow.org/v1alpha1", "TrainingRuntime", spec={})
    assert Said(ray(), job, its_runtime).found == []


def test_its_pods_lack_our_label_but_may_be_peers():
    calling = custom("Workflow", KINDS["Workflow"](JOBS))
    assert "error blocked-by-policy" in Said(ray(), calling).found
    peers = [{"podSelector": {"matchLabels": {"workflows.example/run": "yes"}}}]
    assert (
        "blocked-by-policy" not in Said(ray(), calling, ray={"peers": peers, "https": False}).text
    )


def test_a_parameter_may_never_reach_a_container():
    spec = {"params": [{"name": "url", "default": f"http://{ONLINE}"}]}
    assert Said(demo_store(), custom("Pipeline", spec)).found == ["warning wrong-port"]


@pytest.mark.parametrize(("host", "found"), [(ONLINE, ["warning wrong-port"]), ("elsewhere", [])])
def test_a_workflows_http_step_calls_with_no_container(host, found):
    spec = {"templates": [{"name": "a", "http": {"url": f"http://{host}/health"}}]}
    assert Said(demo_store(), custom("Workflow", spec)).found == found


def test_a_step_may_get_its_tls_from_a_template():
    step = {"image": "a", "env": env(RAY_ADDRESS="ray://demo-head-svc:10001")}
    assert Said(ray(), custom("Task", {"steps": [step]})).found == ["error missing-credential"]
    spec = {"steps": [step], "stepTemplate": {"env": env(RAY_USE_TLS="1")}}
    assert Said(ray(), custom("Task", spec)).found == ["warning missing-credential"]


def test_a_pattern_of_a_policy_engine_is_no_container():
    rule = resource("kyverno.io/v1", "Policy", spec=KINDS["Teapot"](f"http://{ONLINE}"))
    assert Said(demo_store(), rule).found == []


def by_hand(**more):
    volumes = [{"name": "repo", "configMap": {"name": "feast-demo-client"}}]
    volumes += [{"name": name, "configMap": source} for name, source in more.items()]
    mounts = [{"name": each["name"], "mountPath": f"/{each['name']}"} for each in volumes]
    return {"volumes": volumes, "containers": [{"name": "a", "image": "a", "volumeMounts": mounts}]}


@pytest.mark.parametrize("mode", [{}, OPERATOR], ids=["standalone", "operator"])
@pytest.mark.parametrize(
    "holder",
    [
        lambda spec: resource("v1", "Pod", spec=spec),
        lambda spec: custom("InferenceService", {"predictor": spec}),
    ],
    ids=["Pod", "InferenceService"],
)
def test_a_client_config_that_is_mounted_by_hand_lacks_its_files(holder, mode):
    result = rendered(demo_store(), holder(by_hand()), **mode)
    built = [each for each in result.problems if each.code.name == "missing-file"]
    assert built and all("tls-render.dev/feast-client: demo" in each.remedy for each in built)
    assert "reads /tls/online/tls.crt" in str(list(map(str, built)))
    checked = [each for each in audited(result.resources) if each.code.name == "missing-file"]
    assert [each.severity for each in checked] == ["error"] * len(built)


def test_a_key_that_our_config_map_lacks_keeps_the_pod_from_starting():
    def warnings(key):
        roots = {"name": "feast-demo-client-ca", "items": [{"key": key, "path": "a.pem"}]}
        return render(demo_store(), resource("v1", "Pod", spec=by_hand(roots=roots))).warnings

    assert "has no service-ca.crt" in warnings("service-ca.crt")
    assert "can't start" not in warnings("ca.crt")


def said_of(*inputs):
    """The codes of `check`, which `build` must give too."""
    result = rendered(*inputs)
    checked = sorted(each.code.name for each in audited(result.resources))
    assert checked == sorted(each.code.name for each in result.problems)
    return checked


def published(port):
    return service("it", {"app": "it"}, 80, port, type="LoadBalancer")


@pytest.mark.parametrize(
    ("container", "port"),
    [
        ({"command": ["feast", "--log-level", "INFO", "serve_offline", "-h", "0.0.0.0"]}, 8815),
        ({"command": ["feast", "-c", "ui", "serve_registry"]}, 6570),
        ({"command": ["sh", "-c", "feast apply && exec feast serve -h 0.0.0.0 -p 81"]}, 81),
        ({"command": ["python", "-m", "feast", "ui", "--port=$(P)"], "env": env(P="82")}, 82),
        ({"command": [], "image": "feastdev/feature-server", "args": ["serve"]}, 6566),
        (
            {
                "command": [],
                "image": "feastdev/feature-server-java",
                "ports": [{"containerPort": 83}],
            },
            83,
        ),
        ({"command": [], "image": "corp/feast:3", "ports": [{"containerPort": 85}]}, 85),
        ({"command": ["ray", "start", "--head", "--dashboard-host=0.0.0.0"]}, 8265),
        ({"command": ["bash", "-c", "ulimit -n 9; ray start --head --port 84 --block"]}, 84),
    ],
)
def test_a_server_in_a_plain_pod_is_plaintext_and_has_no_login(container, port):
    server = pod("it", **container)
    assert said_of(server) == ["plaintext"]
    assert said_of(server, published(port)) == ["no-login", "plaintext"]
    assert said_of(server, published(port + 1)) == ["plaintext"]
    inside = service("it", {"app": "it"}, 80, port)
    assert said_of(server, inside, ingress("it", 80)) == ["no-login", "plaintext"]
    server["metadata"]["annotations"] = {"tls-render.dev/skip": "true"}
    assert said_of(server, published(port)) == ["no-login"]


@pytest.mark.parametrize(
    "command",
    [
        ["feast", "materialize-incremental", "now"],
        ["feast", "serve", "--host", "127.0.0.1"],
        ["sh", "-c", "echo feast serve; echo ray start --head"],
        ["ray", "start", "--address=elsewhere:6379"],
        ["feast", "serve", "-h", "0.0.0.0", "--key", "/usr/a.key", "--cert", "/usr/a.crt"],
    ],
)
def test_other_commands_serve_no_plaintext(command):
    assert said_of(pod("it", command, image="feastdev/feature-server")) == []


def test_a_ray_cluster_that_runs_an_image_of_feast_is_no_feast_server():
    head = containers(image="corp/feast:3", ports=[{"containerPort": 6379}])
    assert "Feast" not in render(ray(head=head)).warnings


def test_a_plain_server_may_have_a_login_of_its_own():
    config = base64.b64encode(b"auth: {type: oidc}").decode()
    feast = pod("it", ["feast", "serve", "-h", "::"], env=env(FEATURE_STORE_YAML_BASE64=config))
    assert said_of(feast, published(6566)) == ["plaintext"]
    start = ["ray", "start", "--head", "--dashboard-host", "0.0.0.0"]
    assert said_of(pod("it", start, env=env(RAY_AUTH_MODE="token")), published(8265)) == [
        "plaintext"
    ]
    assert said_of(pod("it", start[:3]), published(8265)) == ["plaintext"]  # on loopback


@pytest.mark.parametrize(
    "wrap",
    [
        lambda spec: custom("AppWrapper", {"components": [{"template": spec}]}),
        lambda spec: custom("Fleet", {"cluster": spec["spec"]}),
        lambda spec: resource("v1", "ConfigMap", data={"cluster.yaml": dump(spec)}),
    ],
)
def test_a_nested_spec_that_we_rendered_is_not_plaintext(wrap):
    assert Said(wrap(render(ray()).one("RayCluster"))).found == []
    assert Said(wrap(ray())).found == ["warning nested-spec"]


def test_a_text_with_one_wired_spec_may_hold_another():
    text = dump(render(ray()).one("RayCluster"), ray(name="other"))
    assert Said(resource("v1", "ConfigMap", data={"a": text})).found == ["warning nested-spec"]
