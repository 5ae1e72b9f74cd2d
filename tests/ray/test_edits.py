"""An overlay's edit of rendered output is an error if, and only if, it would have changed ours.

The right answer comes from making the same edit before the render, and comparing the two results.
"""

import copy
import subprocess

import pytest

from render.problems import Failure
from render.templating import FOLDER
from tests.commands.test_check import audit
from tests.ray.specs import (
    CERT_MANAGER,
    NO_TOKEN,
    OPENSHIFT,
    ca_secret,
    client,
    containers,
    core,
    env,
    ray,
)
from tests.support import dump, errors, load, render
from tests.system.harness.tools import need

OLD, SIZE = "rayproject/ray:2.52.0", {"cpu": "1", "memory": "1Gi"}
TRUST = {"trust": {"sources": [{"ownRoot": True}]}, "proxy": {"https": "http://proxy:3128"}}
TLS = "/home/ray/workspace/tls"
JOINED = {"sources": [{"ownRoot": True}, {"openshift": True}]}
SOURCES = [
    core("ConfigMap", "plain", data={"BUCKET": "b"}),
    core("ConfigMap", "tls", data={"RAY_USE_TLS": "0"}),
    core("Secret", "token", stringData={"RAY_AUTH_TOKEN": "t"}),
]
for source in SOURCES:
    source["metadata"]["namespace"] = "ml"


def base(kind, image="rayproject/ray:2.61.0", ports=None, **spec):
    def pod(**fields):
        return containers(image=image, resources={"requests": dict(SIZE)}, **fields)

    head = pod(ports=ports) if ports else pod()
    return ray(kind, head=head, worker=pod(), rayVersion="2.52.0", **spec)


BASES = {
    "cluster": ([base("RayCluster", OLD)], {}),
    "job": ([base("RayJob")], TRUST),
    "no token": ([base("RayJob")], NO_TOKEN),
    "too old": ([base("RayCluster", "rayproject/ray:2.46.0")], {}),
    "service": ([base("RayService"), client()], {"ray": {"tokenAuth": True}}),
    "https": (
        [base("RayService", ports=[{"name": "serve", "containerPort": 8000}])],
        {"ray": {"tokenAuth": True, "https": True}},
    ),
    "openshift": (
        [base("RayCluster", enableInTreeAutoscaling=True)],
        OPENSHIFT | {"issuer": {"type": "local"}, "trust": JOINED},
    ),
    "no mtls": ([base("RayCronJob", OLD)], {"ray": {"mtls": False}} | CERT_MANAGER),
    "nothing": ([base("RayCluster", OLD)], {"ray": {"mtls": False, "networkPolicy": False}}),
}


class Parts:
    """Ways into a Ray resource, before or after its render."""

    def __init__(self, objects):
        [self.resource] = [each for each in objects if each["apiVersion"] == "ray.io/v1"]
        self.job = self.resource["spec"].get("jobTemplate", self.resource["spec"])
        self.spec = self.job.get("rayClusterSpec") or self.job.get("rayClusterConfig") or self.job
        self.head, [self.worker] = self.spec["headGroupSpec"], self.spec["workerGroupSpecs"]
        self.pod, self.worker_pod = (g["template"]["spec"] for g in (self.head, self.worker))
        self.ray, self.worker_ray = self.pod["containers"][0], self.worker_pod["containers"][0]

    def swap_images(self, image):
        """As kustomize's `images` does: wherever the Ray container's stands."""
        pods = [self.pod, self.worker_pod, self.job.get("submitterPodTemplate", {}).get("spec", {})]
        old = self.ray["image"]
        for pod in pods:
            for each in pod.get("initContainers", []) + pod.get("containers", []):
                each["image"] = image if each["image"] == old else each["image"]

    def annotate(self, key, value):
        self.resource["metadata"].setdefault("annotations", {})[key] = value


def append(holder, key, *items):
    holder.setdefault(key, []).extend(items)


def start(group, name, value):
    group["rayStartParams"] = {name: value}


EDITS = {
    "replicas": lambda p: p.worker.update(replicas=3, maxReplicas=9),
    "group name": lambda p: p.worker.update(groupName="large"),
    "tolerations": lambda p: append(p.pod, "tolerations", {"operator": "Exists"}),
    "annotation": lambda p: p.annotate("team", "ml"),
    "variable": lambda p: p.ray.setdefault("env", []).insert(0, *env(MINE="1")),
    "size": lambda p: p.ray.update(resources={"requests": {"cpu": "8"}}),
    "guaranteed": lambda p: p.ray.update(resources={"limits": SIZE}),
    "num-cpus": lambda p: start(p.head, "num-cpus", "0"),
    "default port": lambda p: append(p.ray, "ports", {"name": "gcs", "containerPort": 6379}),
    "enableIngress": lambda p: p.head.update(enableIngress=True),
    "no ingress": lambda p: p.head.update(enableIngress=False),
    "autoscaling on": lambda p: p.spec.update(enableInTreeAutoscaling=True),
    "mirror": lambda p: p.swap_images("mirror.example.com/" + p.ray["image"]),
    "version 2.61": lambda p: p.swap_images("rayproject/ray:2.61.1"),
    "version 2.55": lambda p: p.swap_images("rayproject/ray:2.55.0"),
    "version 2.46": lambda p: p.swap_images("rayproject/ray:2.46.0"),
    "rayVersion": lambda p: p.spec.update(rayVersion="2.61.0"),
    "one image": lambda p: p.ray.update(image=p.ray["image"] + "-gpu"),
    "headService": lambda p: p.head.update(headService={"metadata": {"name": "own"}}),
    "its labels": lambda p: p.head.update(headService={"metadata": {"labels": {"a": "b"}}}),
    "dashboard port": lambda p: start(p.head, "dashboard-port", "9265"),
    "proxy's port": lambda p: start(p.head, "node-manager-port", "8443"),
    "client port": lambda p: start(p.head, "ray-client-server-port", "10009"),
    "worker port": lambda p: append(p.worker_ray, "ports", {"containerPort": 3000}),
    "serve port": lambda p: p.resource["spec"].update(serveConfigV2="grpc_options: {}"),
    "hostNetwork": lambda p: p.worker_pod.update(hostNetwork=True),
    "DenyAll": lambda p: p.spec.update(networkPolicy={"mode": "DenyAll"}),
    "DenyAllEgress": lambda p: p.spec.update(networkPolicy={"mode": "DenyAllEgress"}),
    "RAY_USE_TLS": lambda p: append(p.worker_ray, "env", *env(RAY_USE_TLS="0")),
    "tlsOptions": lambda p: p.spec.update(tlsOptions={"enabled": True}),
    "plain source": lambda p: append(p.ray, "envFrom", {"configMapRef": {"name": "plain"}}),
    "TLS source": lambda p: append(p.ray, "envFrom", {"configMapRef": {"name": "tls"}}),
    "token source": lambda p: append(p.ray, "envFrom", {"secretRef": {"name": "token"}}),
    "unseen source": lambda p: append(p.ray, "envFrom", {"secretRef": {"name": "unseen"}}),
    "authOptions": lambda p: p.spec.update(authOptions={"mode": "token", "secretName": "own"}),
    "token": lambda p: append(p.ray, "env", *env(RAY_AUTH_TOKEN_PATH="/token")),
    "mount over": lambda p: append(p.ray, "volumeMounts", {"name": "mine", "mountPath": TLS}),
    "ca-vol": lambda p: append(p.ray, "volumeMounts", {"name": "ca-vol", "mountPath": "/ca"}),
    "sidecar": lambda p: p.pod["containers"].insert(1, {"name": "log", "image": "log"}),
    "autoscaler": lambda p: p.pod["containers"].insert(1, {"name": "autoscaler", "image": "a"}),
    "own proxy": lambda p: append(p.ray, "env", *env(HTTPS_PROXY="http://other:3128")),
    "user": lambda p: p.pod.update(securityContext={"runAsUser": 1001}),
    "same user": lambda p: p.worker_ray.update(securityContext={"runAsUser": 1000}),
    "group": lambda p: p.worker_ray.update(securityContext={"runAsGroup": 100}),
    "hardening": lambda p: p.worker_pod.update(securityContext={"runAsNonRoot": True}),
    "account": lambda p: p.pod.update(serviceAccountName="own"),
    "no token mount": lambda p: p.pod.update(automountServiceAccountToken=False),
    "node address": lambda p: start(p.worker, "node-ip-address", "node.example.com"),
    "own address": lambda p: start(p.worker, "address", "gcs.example.com:6379"),
    "known address": lambda p: start(p.worker, "address", "$FQ_RAY_IP:6379"),
    "submissionMode": lambda p: p.job.update(submissionMode="HTTPMode"),
    "fault tolerance": lambda p: p.spec.update(gcsFaultToleranceOptions={"redisAddress": "r:1"}),
    "wave": lambda p: p.annotate("argocd.argoproj.io/sync-wave", "-5"),
}


def edited(objects, edit):
    objects = copy.deepcopy(list(objects))
    edit(Parts(objects))
    return objects


def comparable(objects):
    """Neither the recorded plan nor the order of variables is part of the result."""
    parts = Parts(objects := copy.deepcopy(list(objects)))
    del parts.resource["metadata"]["annotations"]["tls-render.dev/plan"]
    for container in (parts.ray, parts.worker_ray):
        container.get("env", []).sort(key=lambda entry: entry["name"])
    return objects


def attempt(objects, settings):
    try:
        return render(objects, **settings)
    except Failure:
        return None


@pytest.mark.slow
@pytest.mark.parametrize("name", BASES)
def test_an_edit_is_an_error_just_where_it_would_have_changed_the_result(name):
    given, settings = BASES[name]
    given = load(dump(given, SOURCES))
    output, wrong = render(list(given), **settings), {}
    for title, edit in EDITS.items():
        fresh, stale = attempt(edited(given, edit), settings), edited(output, edit)
        is_fine = fresh is not None and comparable(fresh) == comparable(stale)
        faults = audit(stale)
        if (attempt(stale, settings) is not None, not faults) != (is_fine, is_fine):
            wrong[title] = faults or "no fault"
    assert not wrong, "\n".join(map(str, wrong.items()))


@pytest.mark.parametrize(
    ("edit", "said"),
    [
        ("enableIngress", "spec.headGroupSpec.enableIngress: would expose the dashboard"),
        ("autoscaling on", "spec.enableInTreeAutoscaling: autoscaling changed after rendering"),
        ("hostNetwork", "template.spec.hostNetwork: whether NetworkPolicies can apply changed"),
        ("headService", "spec.headGroupSpec.headService: the name of the head's Service changed"),
        ("ca-vol", "volumeMounts[1].name: would give this pod's own code the cluster's CA key"),
    ],
)
def test_the_error_names_the_field(edit, said):
    stale = edited(render(ray()), EDITS[edit])
    assert said in errors(stale) and said in audit(stale)


@pytest.mark.parametrize(("mode", "is_fine"), [("token", True), ("disabled", False)])
def test_a_mode_from_a_config_map_counts_as_it_does_in_preview(mode, is_fine):
    source = {"configMapKeyRef": {"name": "auth", "key": "mode"}}
    pod = containers(image=OLD, env=[{"name": "RAY_AUTH_MODE", "valueFrom": source}])
    given = [ray(head=pod), core("ConfigMap", "auth", data={"mode": mode})]
    assert (attempt(given, {"ray": {"https": True}}) is not None) == is_fine


def test_the_cas_secret_under_another_volumes_name():
    output = render(ray())
    volume = {"name": "mine", "secret": {"secretName": ca_secret(output)["metadata"]["name"]}}
    assert "CA key" in errors(edited(output, lambda p: append(p.pod, "volumes", volume)))


@pytest.mark.parametrize(
    ("aside", "undo"),
    [
        ({"head": containers(env=env(RAY_USE_TLS="1"))}, lambda p: p.ray["env"].pop(0)),
        ({"head": {"hostNetwork": True}}, lambda p: p.pod.pop("hostNetwork")),
        ({"authOptions": {"mode": "token"}}, lambda p: p.spec.pop("authOptions")),
    ],
)
def test_so_is_removing_what_made_us_stand_aside(aside, undo):
    assert "changed after rendering" in errors(edited(render(ray(**aside)), undo))


def test_sizing_a_pod_is_allowed_unless_our_containers_cost_it_its_class():
    output = render(ray())
    assert render(edited(output, EDITS["size"]))
    assert "the QoS class" in errors(edited(output, EDITS["guaranteed"]))


def test_a_worker_group_may_be_copied_or_removed():
    output = render(ray())
    assert render(edited(output, lambda p: append(p.spec, "workerGroupSpecs", dict(p.worker))))
    assert render(edited(output, lambda p: p.spec.pop("workerGroupSpecs")))


def test_a_service_that_is_added_later_gets_a_warning():
    output = list(render(ray()))
    late = core("Service", "late", spec={"selector": {"ray.io/cluster": "demo"}})
    assert "certificate lacks the name late" in render(output, late).warnings
    assert "certificate lacks" not in render(output).warnings


def test_what_kuberay_copies_from_a_rayjob_is_no_edit():
    output = render(ray("RayJob"))
    job = output.one("RayJob")
    metadata = job["metadata"] | {"ownerReferences": [{"kind": "RayJob", "controller": True}]}
    made = job | {"kind": "RayCluster", "metadata": metadata, "spec": job["spec"]["rayClusterSpec"]}
    assert "changed after" not in audit([*output, made])


def test_a_hash_suffix_that_kustomize_adds_afterwards_is_no_edit():
    pod = containers(envFrom=[{"secretRef": {"name": "generated"}}])
    given = ray(head=pod, authOptions={"secretName": "generated"})
    proxy = {"https": {"secretKeyRef": {"name": "generated", "key": "url"}}}
    text = render(given, proxy=proxy, ray={"tokenAuth": True}).text
    assert text.count(": generated\n") > 3
    assert audit(load(text.replace(": generated\n", ": generated-bcdfghkmt2\n"))) == ""


@pytest.mark.parametrize(("tag", "is_fine"), [("2.61.0", True), ("2.46.0", False)])
def test_a_real_overlay(tmp_path, tag, is_fine):
    (tmp_path / "rendered.yaml").write_text(render(base("RayJob", OLD)).text)
    overlay = {
        "resources": ["rendered.yaml"],
        "images": [{"name": "rayproject/ray", "newTag": tag}],
        "commonAnnotations": {"argocd.argoproj.io/sync-wave": "3"},
        "labels": [{"pairs": {"team": "ml"}}],
    }
    (tmp_path / "kustomization.yaml").write_text(dump(overlay))
    built = subprocess.check_output([need("kustomize"), "build", tmp_path], text=True)
    assert (attempt(built, {}) is not None) == (audit(load(built)) == "") == is_fine


@pytest.mark.parametrize(
    ("edit", "value"),
    [
        (lambda p: p.pod.update(serviceAccountName="${X}"), "own"),
        (lambda p: (p.spec.pop("rayVersion"), p.swap_images("rayproject/ray:${X}")), "2.61.0"),
        (lambda p: p.spec.update(rayVersion="${X}"), "2.61.0"),
    ],
)
def test_a_variable_that_flux_fills_in_is_no_edit(edit, value):
    output = render(edited([ray("RayJob")], edit), **OPENSHIFT)
    assert "after rendering" not in audit(output)
    assert "after rendering" not in audit(load(output.text.replace("${X}", value)))


def test_but_a_version_that_ignores_the_token_is_noticed_and_so_are_other_edits():
    output = render(base("RayJob", "rayproject/ray:${X}"))
    assert "authentication changed" in audit(load(output.text.replace("${X}", "2.46.0")))
    assert "after rendering" in audit(edited(output, EDITS["dashboard port"]))
    assert "was edited" in audit(edited(output, lambda p: p.pod["initContainers"][0].pop("env")))


ODD = {
    "no names": lambda p: (p.ray.pop("name"), append(p.pod, "containers", {"image": "log"})),
    "a variable twice": lambda p: append(p.ray, "env", *env(A="1"), *env(A="2")),
    "our variable": lambda p: append(p.ray, "env", *env(GRPC_ENABLE_FORK_SUPPORT="0")),
    "groups one level up": lambda p: p.job.update(workerGroupSpecs=[copy.deepcopy(p.worker)] * 2),
    "a head one level up": lambda p: p.job.update(headGroupSpec={"rayStartParams": {}}),
    "nulls": lambda p: (p.ray.update(env=None), p.pod.update(volumes=None, initContainers=[])),
}


@pytest.mark.parametrize("shape", ODD)
def test_an_odd_spec_is_not_stale_and_an_edit_of_ours_in_it_is_noticed(shape):
    output = render(edited([ray("RayJob")], ODD[shape]))
    assert audit(output) == "" and render(output).text == output.text

    def turn_tls_off(parts):
        next(e for e in parts.ray["env"] if e["name"] == "RAY_USE_TLS")["value"] = "0"

    assert "what tls-render added here was edited" in audit(edited(output, turn_tls_off))


def test_a_variable_that_the_user_gave_twice_is_still_theirs():
    output = render(edited([ray()], ODD["a variable twice"]))
    assert audit(edited(output, lambda p: p.ray["env"][0].update(value="3"))) == ""


def test_what_the_api_server_and_kuberay_fill_in_is_no_edit():
    def fill_in(parts):
        for group in (parts.head, parts.worker):
            group.setdefault("rayStartParams", {})
            group["template"]["metadata"]["creationTimestamp"] = None
            pod = group["template"]["spec"]
            for container in pod["initContainers"] + pod["containers"]:
                container.setdefault("resources", {})
                for port in container.get("ports", []):
                    port.setdefault("protocol", "TCP")
        parts.worker.update(numOfHosts=1, minReplicas=0, replicas=0, scaleStrategy={})

    given, settings = BASES["https"]
    assert audit(edited(render(given, **settings), fill_in)) == ""


def test_what_a_replacement_template_adds_is_ours_too(tmp_path):
    text = (FOLDER / "ray/pod-mtls.yaml.j2").read_text()
    more = "\nenv:\n- {name: CORP_CA, value: /ca}\n"
    (tmp_path / "own/ray").mkdir(parents=True)
    (tmp_path / "own/ray/pod-mtls.yaml.j2").write_text(text.replace("\nenv:\n", more))
    settings = {"base": tmp_path, "templates": "own"}
    output = render(ray(), **settings)
    assert "CORP_CA" in output.text and not render(output, **settings).warnings
    assert "was edited" in audit(load(output.text.replace("value: /ca\n", "value: /other\n")))


@pytest.mark.parametrize(
    ("script", "clashes"),
    [
        ("export RAY_AUTH_MODE=disabled", True),
        ("RAY_USE_TLS=0", True),
        ("unset RAY_AUTH_MODE", True),
        ("RAY_AUTH_MODE=disabled ray start --head", True),
        ("export RAY_AUTH_MODE=${RAY_AUTH_MODE:-disabled} RAY_USE_TLS=true", False),
        ("RAY_USE_TLS=0 python prepare.py", False),
    ],
)
def test_a_command_that_turns_our_tls_or_token_off_is_an_error(script, clashes):
    def edit(parts):
        parts.ray.update(command=["bash", "-c"] if "ray start" in script else [], args=[script])

    assert (attempt(edited([ray()], edit), {}) is None) == clashes
    assert ("overrides tls-render's own" in audit(edited(render(ray()), edit))) == clashes


def test_a_head_that_declines_what_auth_options_ask_for_is_said_to_have_no_login():
    head = containers(env=env(RAY_AUTH_MODE="disabled"))
    assert "beats authOptions" in render(ray(head=head, authOptions={"mode": "token"})).warnings


@pytest.mark.parametrize(
    "source",
    [
        core("Secret", "own", stringData={"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": "t"}),
        core("ConfigMap", "own", data={"GRPC_ENABLE_FORK_SUPPORT": "1"}),
    ],
)
def test_output_without_a_source_that_the_render_read_is_not_stale(source):
    field = {"Secret": "secretRef", "ConfigMap": "configMapRef"}[source["kind"]]
    pod = containers(envFrom=[{field: {"name": "own"}}])
    output = render(ray(head=pod, worker=pod), source)
    partial = [each for each in output if each["metadata"]["name"] != "own"]
    assert audit(partial) == "" and "own is not in the input, so later" in render(partial).warnings
    assert "CA key" in audit(edited(partial, EDITS["ca-vol"]))
    assert "after rendering" in audit(edited(output, EDITS["hostNetwork"]))


def test_a_missing_source_that_decided_nothing_hides_no_edit():
    given = ray(head=containers(envFrom=[{"configMapRef": {"name": "plain"}}]))
    partial = [each for each in render(given, SOURCES[0]) if each["kind"] != "ConfigMap"]
    assert "after rendering" in audit(edited(partial, EDITS["hostNetwork"]))
