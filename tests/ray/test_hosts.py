"""Every name by which a node is dialled is in its certificate, or gets a warning."""

import pytest

from tests.ray.specs import KINDS, by_name, containers, core, env, ray, variables
from tests.support import render
from tests.system.harness import kuberay

LACKS = "name-not-in-certificate"
POD_IP = {"name": "IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}}
NAMESPACE = {"name": "NS", "valueFrom": {"fieldRef": {"fieldPath": "metadata.namespace"}}}


def names(*inputs):
    """What the head and a worker are told to name, and the warnings."""
    objects = render(*inputs)
    resource = objects.one(inputs[0]["kind"])
    pods = kuberay.head_pod(resource), kuberay.worker_pod(resource)
    told = (variables(by_name(pod)["create-cert"]).get("DNS_NAMES", "").split() for pod in pods)
    return *told, objects.warnings


def service(name="own", namespace="ml", **spec):
    return core("Service", name, spec=spec) | {"metadata": {"name": name, "namespace": namespace}}


def starting(head=None, worker=None, **container):
    given = ray(head=containers(**container), worker=containers(**container))
    given["spec"]["headGroupSpec"]["rayStartParams"] = head or {}
    given["spec"]["workerGroupSpecs"][0]["rayStartParams"] = worker or {}
    return given


@pytest.mark.parametrize("kind", KINDS)
def test_a_service_that_selects_the_head_by_any_label_that_it_will_have(kind):
    labels = kuberay.head_pod(render(ray(kind)).one(kind))["metadata"]["labels"]
    random = ("ray.io/cluster", "ray.io/identifier") if kind != "RayCluster" else ()
    keys = sorted(labels.keys() - {*random, "ray.io/serve"})
    services = [service(f"s{n}", selector={key: labels[key]}) for n, key in enumerate(keys)]
    head, worker, _ = names(ray(kind), services)
    suffixes = ("", ".ml", ".ml.svc", ".ml.svc.cluster.local")
    assert {f"s{n}{suffix}" for n in range(len(keys)) for suffix in suffixes} <= set(head)
    assert bool(worker) == (kind == "RayService")  # whose workers answer for Serve
    assert names(ray(kind), services[::-1])[0] == head


@pytest.mark.parametrize(
    "other",
    [
        service(selector={"ray.io/cluster": "demo", "ray.io/node-type": "worker"}),
        service(selector={"ray.io/cluster": "other"}),
        service(namespace="other", selector={"ray.io/cluster": "demo"}),
        service(selector={}),
        service(type="ExternalName", externalName="example.com"),
    ],
)
def test_no_other_service_is_named(other):
    assert names(ray(), other) == names(ray())


def test_an_alias_in_another_namespace():
    alias = service("ray", "apps", type="ExternalName", externalName="demo-head-svc.ml.svc.")
    assert "ray.apps.svc" in names(ray(), alias)[0]


def test_a_service_whose_name_is_a_variable():
    head, _, said = names(ray(), service("${NAME}", selector={"ray.io/cluster": "demo"}))
    assert head == names(ray())[0] and "metadata.name: is no DNS name yet" in said


def test_the_name_that_an_older_kuberay_cuts():
    head, _, _ = names(ray(name="team-" + "n" * 40))
    assert {f"team-{'n' * 40}-head-svc", f"r{'n' * 40}-head-svc.ml.svc"} < set(head)


@pytest.mark.parametrize(
    ("value", "name"),
    [
        ("Node.example.com.", "node.example.com"),
        ("$HOST.$(NS).svc", "fixed.ml.svc"),
        ("$(hostname -i | tr . -).mesh.ml.svc.cluster.local", "*.mesh.ml.svc.cluster.local"),
        ("${HOSTNAME}.mesh.$NS.svc", "*.mesh.ml.svc"),
        ("$(echo $IP | tr . -).ml.pod.cluster.local", "*.ml.pod.cluster.local"),
    ],
)
def test_a_node_address_is_in_that_groups_certificates(value, name):
    known, parameters = [*env(HOST="fixed"), NAMESPACE, POD_IP], {"node-ip-address": value}
    head, worker, said = names(starting(worker=parameters, env=known))
    assert worker == [name] and name not in head and LACKS not in said
    head, worker, _ = names(starting(head=parameters, env=known))
    assert worker == [] and name in head
    command = f'ray start --node-ip-address="{value}" --block'
    assert names(starting(args=[command], env=known))[1] == [name]


def test_a_workers_own_address_is_in_the_heads():
    head, worker, said = names(starting(worker={"address": "gcs.example.com:6379"}))
    assert head[-1] == "gcs.example.com" and worker == [] and LACKS not in said


@pytest.mark.parametrize(
    "parameters",
    [
        {"node-ip-address": "$IP"},
        {"node-ip-address": "$MY_POD_IP"},
        {"node-ip-address": "$(hostname -I | awk '{print $1}')"},
        {"address": "$FQ_RAY_IP:6379"},
        {"address": "demo-head-svc.ml:6379"},
    ],
)
def test_what_is_named_anyway_changes_nothing(parameters):
    assert names(starting(worker=parameters, env=[POD_IP])) == names(ray())


@pytest.mark.parametrize(
    ("parameter", "value"),
    [
        ("node-ip-address", "$(hostname -f)"),
        ("node-ip-address", "$NODE.example.com"),
        ("node-ip-address", "192.0.2.1"),
        ("node-ip-address", "a.example.com\nbasicConstraints = CA:TRUE"),
        ("address", "$HEAD:6379"),
        ("address", "[2001:db8::1]:6379"),
        ("address", "other-head-svc:6379"),
        ("address", "demo-head-svc.other.svc:6379"),
    ],
)
def test_what_cannot_be_named_gets_a_warning(parameter, value):
    head, worker, said = names(starting(worker={parameter: value}))
    assert (head, worker) == names(ray())[:2] and LACKS in said
    assert "spec.workerGroupSpecs[0].rayStartParams" in said
