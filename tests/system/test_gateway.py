"""Real clients call real Feast and Ray through a real Gateway, with Gateway API's own CRDs."""

import json

import pytest

from tests.feast.specs import OPERATOR, feast_config
from tests.gateway.specs import ATTACHED, EDGE, HTTPS, route
from tests.ray.specs import CERT_MANAGER, KINDS, ray
from tests.samples import app
from tests.support import OTHER_SEED, SEED, load, render, run
from tests.system.feast_support import (
    VIEW,
    client_pod,
    demo_store,
    deploy_servers,
    materialize,
    read_features,
    today,
)
from tests.system.harness.waiting import wait_for
from tests.system.laptops import laptop
from tests.system.node.gateway import HTTPS_PORT, Gateway
from tests.system.ray_https_support import GREETING, start_serve, submit_job
from tests.system.ray_support import PATIENCE, deploy_ray, run_client, with_a_worker
from tests.webhooks.support import server, service

UNVERIFIED = 60  # curl's exit code
REQUEST = """
import json, os, sys, requests
open("/tmp/gateway.crt", "w").write(os.environ["CA"])
reply = requests.post(sys.argv[1], json=json.loads(sys.argv[2]), verify="/tmp/gateway.crt")
print(reply.status_code, reply.text)
"""


@pytest.fixture(scope="module", autouse=True)
def _gateway_api(shared, shared_node):
    shared_node.api.install_crds(crds := shared / "crds/gateway-api")
    yield
    shared_node.kubectl("delete", "--filename", crds)


@pytest.fixture
def gateway(node):
    """No policy is enforced, so that only TLS can refuse a call."""
    with node.network_plugin(None):
        yield Gateway(node)


def in_ml(*routes):
    return [each | {"metadata": each["metadata"] | {"namespace": "ml"}} for each in routes]


def wait_for_status(status, client, gateway, url, body="{}"):
    """The reply to a POST to the HTTPS listener, once a change has reached the Gateway."""
    replies = []

    def has_status():
        command = ["python", "-c", REQUEST, url, body]
        done = client.exec("main", command, env={"CA": gateway.certificate})
        replies.append(done.stdout + done.stderr)
        return done.stdout.startswith(f"{status} ")

    wait_for(has_status, PATIENCE, lambda: replies[-1])
    return replies[-1].partition(" ")[2]


@pytest.mark.parametrize("options", [{}, CERT_MANAGER, {"feast": OPERATOR}])
def test_the_api_server_stores_each_spec_as_we_wrote_it(node, options):
    parents = [EDGE | {"sectionName": "tls", "port": 443}, {"name": "inner"}]
    objects = render(
        [*map(ray, KINDS), route("demo-serve-svc", 8444)],
        [demo_store(), route("feast-demo-online"), route("feast-demo-registry", kind="GRPCRoute")],
        [service(), server(), route("hooks")],
        **ATTACHED | {"gateway": {"parentRefs": parents}, "ray": HTTPS} | options,
    )
    ours = objects.all("TLSRoute") + objects.all("BackendTLSPolicy")
    assert len(ours) == 12
    node.apply(ours)
    assert [node.api.get(each)["spec"] for each in ours] == [each["spec"] for each in ours]
    assert node.api.apply([ours[0] | {"spec": ours[0]["spec"] | {"hostnames": []}}])


def test_feast(node, gateway):
    hosts = {"online": "online.example.com", "registry": "registry.example.com"}
    routes = in_ml(
        route("feast-demo-online", host="features.example.com"),
        *(route(f"feast-demo-{role}", 443, "TLSRoute", host=host) for role, host in hosts.items()),
    )
    inputs = demo_store(), client_pod(), routes
    objects = render(*inputs, now=today(), **ATTACHED)
    materialize(deploy_servers(node, objects)["feast-demo"])
    client = node.pod({"app": "client"}).wait_ready()
    gateway.wait_for_routes(objects)

    # By the HTTPRoute, where the Gateway verifies the server.
    url = f"https://features.example.com:{HTTPS_PORT}/get-online-features"
    body = json.dumps({"features": [f"{VIEW}:conv_rate"], "entities": {"driver_id": [1001]}})
    reply = json.loads(wait_for_status(200, client, gateway, url, body))
    assert 0 <= reply["results"][1]["values"][0] <= 1
    theirs = render(*inputs, now=today(), seed=OTHER_SEED, **ATTACHED)
    node.apply([theirs.one("ConfigMap", "feast-demo-online-443-ca")])
    wait_for_status(500, client, gateway, url, body)

    # By the TLSRoutes, where the client does.
    def read_through(hosts):
        config = json.dumps(feast_config(objects))
        for role, host in hosts.items():
            config = config.replace(f"feast-demo-{role}.ml.svc.cluster.local", host)
        client.exec("main", ["tee", "/tmp/feature_store.yaml"], stdin=config, check=True)
        env = {"FEAST_FS_YAML_FILE_PATH": "/tmp/feature_store.yaml"}
        return read_features(client, "registry", "online", env=env)

    assert read_through(hosts) == {"registry": "ok", "online": "ok"}
    unknown = "not-in-the-input.example.com"
    later = in_ml(route("feast-demo-online", 443, "TLSRoute", host=unknown, name="later"))
    node.apply(later)
    gateway.wait_for_routes(later)
    assert "Hostname mismatch" in read_through({"online": unknown})["online"]


def test_ray(node, gateway, tmp_path):
    to_serve = in_ml(route("demo-serve-svc", 8444, host="serve.example.com"))
    resource = with_a_worker(ray("RayService"))
    folder = app(tmp_path / "app", resource, to_serve, **ATTACHED, ray=HTTPS)
    objects = load(run("build", folder).stdout)
    running = deploy_ray(node, objects)
    gateway.wait_for_routes(objects)
    ours, env = laptop(node, "ours", folder, SEED)
    theirs, their_env = laptop(node, "theirs", folder, OTHER_SEED)

    assert env["RAY_ADDRESS"] == "ray://rayservice-client-demo-ml.apps.example.com:443"
    done = run_client(ours, env["RAY_ADDRESS"], env=env)
    assert done.stdout.splitlines()[-1:] == [running.worker.hostname], done.stderr
    # Ray's own client would retry for a minute.
    dial = ["curl", "--cacert", their_env["RAY_TLS_CA_CERT"], "https" + env["RAY_ADDRESS"][3:]]
    assert theirs.exec("main", dial).returncode == UNVERIFIED

    done = submit_job(ours, env=env)
    assert done.returncode == 0 and GREETING in done.stdout, done.stdout + done.stderr
    assert "https://rayservice-dashboard-demo-ml.apps.example.com:443" in done.stdout
    no_token = env | {"RAY_AUTH_MODE": "disabled", "RAY_AUTH_TOKEN": None}
    refused = submit_job(ours, env=no_token)
    assert refused.returncode and "has no token" in refused.stderr, refused.stderr
    assert "CERTIFICATE_VERIFY_FAILED" in submit_job(theirs, env=their_env).stderr

    start_serve(running)
    url = f"https://serve.example.com:{HTTPS_PORT}/hello"
    assert json.loads(wait_for_status(200, ours, gateway, url))["url"].endswith("/hello")
    other = load(run("build", folder, seed=OTHER_SEED).stdout)
    node.apply([other.one("ConfigMap", "demo-serve-svc-8444-ca")])
    wait_for_status(500, ours, gateway, url)
