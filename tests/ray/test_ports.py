"""A port of Ray's that a variable or the user's own `ray start` moves is found, or is an error."""

import json
import os
import subprocess

import pytest

from tests.ray.specs import OPENSHIFT, by_name, containers, core, env, ray, variables
from tests.ray.test_policies import PEER, STRANGER, admits, played, pod
from tests.support import config, dump, errors, render, run

MOVED, OTHER = 9265, 3000
OVERWRITE = {"ray.io/overwrite-container-cmd": "true"}
SCRIPTS = [{"name": "scripts", "configMap": {"name": "scripts"}}]
MOUNT = [{"name": "scripts", "mountPath": "/scripts"}]
SETTINGS = core("ConfigMap", "settings", data={"P": "9265", "FLAGS": "--dashboard-port 9265"})
SECRET = core("Secret", "settings", stringData={"P": "9265"})
FROM_SETTINGS, FROM_ELSEWHERE = ({"configMapRef": {"name": n}} for n in ("settings", "elsewhere"))


def cluster(parameters=None, *, kind="RayCluster", overwrite=False, role="head", **fields):
    """One group's Ray container declares the port under a name that says nothing."""
    ports = [{"name": "ui", "containerPort": MOVED}, {"name": "app", "containerPort": OTHER}]
    spec = containers(**{"ports": ports, "volumeMounts": MOUNT} | fields) | {"volumes": SCRIPTS}
    given = ray(kind, **{role: spec})
    groups = given["spec"].get("rayClusterConfig", given["spec"])
    group = groups["headGroupSpec"] if role == "head" else groups["workerGroupSpecs"][0]
    group["rayStartParams"] = parameters or {}
    if overwrite:
        given["metadata"]["annotations"] = dict(OVERWRITE)
    return given


def shell(script, *arguments):
    return {"command": ["/bin/bash", "-lc", "--"], "args": [script, *arguments]}


def key_of(name, kind="configMapKeyRef"):
    return [{"name": "P", "valueFrom": {kind: {"name": name, "key": "P"}}}]


def scripts(**files):
    return core("ConfigMap", "scripts", data={f"{name}.sh": text for name, text in files.items()})


def assert_the_dashboard_moved(*inputs):
    objects, head, _ = played(*inputs, ray={"peers": [PEER]}, **OPENSHIFT)
    assert [admits(objects, STRANGER, head, port) for port in (MOVED, OTHER)] == [False, True]
    assert not admits(objects, pod({"role": "peer"}), head, MOVED)
    assert {"name": "DASHBOARD", "value": str(MOVED)} in by_name(head)["https-proxy"]["env"]
    assert f"--upstream=http://localhost:{MOVED}" in by_name(head)["oauth-proxy"]["args"]


@pytest.mark.parametrize(
    ("value", "fields"),
    [
        *((each, {"env": env(P="9265")}) for each in ("$P", "${P}", "$(P)", '"$P"', "${P:-1}")),
        ("${P:-9265}", {}),
        ("${P:-${Q:-9265}}", {"env": env(P="")}),
        ("${P}65", {"env": env(A="9", P="$(A)2")}),
        ("$P", {"env": key_of("settings")}),
        ("$P", {"envFrom": [FROM_SETTINGS]}),
        ("$MY_P", {"envFrom": [FROM_SETTINGS | {"prefix": "MY_"}]}),
        ("$P", {"envFrom": [FROM_ELSEWHERE, FROM_SETTINGS]}),
        ("$P", {"envFrom": [FROM_ELSEWHERE], "env": env(P="9265")}),
        ("$P", {"env": env(P="1"), "args": ["export P=9265"]}),
    ],
)
def test_a_variable_in_a_parameter(value, fields):
    assert_the_dashboard_moved(cluster({"dashboard-port": value}, **fields), SETTINGS)


@pytest.mark.parametrize(
    "parameters",
    [{"num-cpus": "1 --dashboard-port=9265"}, {"dashboard-port=9265": "true"}, {"x": "1 $FLAGS"}],
)
def test_a_flag_that_rides_on_another_parameter(parameters):
    assert_the_dashboard_moved(cluster(parameters, envFrom=[FROM_SETTINGS]), SETTINGS)


COMMANDS = [
    "ulimit -n 65536; ray start --head --dashboard-port=9265 --block",
    "ray start --head \\\n  --dashboard-port 9265 2>&1 >/dev/null --block # --dashboard-port=1",
    "ray start --head --dashboard-port=1 '--dashboard-port=9265'",
    'exec env A=b ray --logging-level=debug start --head --dashboard-port "$P" # ray start',
    "ray start --head --num-cpus $(nproc) $FLAGS",
    "Q=92; export R=${Q}65\nray start --head --dashboard-port=$R",
    "Q=1; bash -c 'ray start --head --dashboard-port=${Q:-9265}'",
    "Q=9265 sh -c 'ray start --head --dashboard-port=$Q'",
    "sh -c 'ray start --head \"$@\"' sh --dashboard-port 9265",
    'START="ray start --head"; START+=" --dashboard-port=9265"; $START',
    'eval "ray start --head --dashboard-port=\\$P"',
    "$(command -v ray) start --head --dashboard-port=9265 # ray start",
    ": ${Q:=9265}; ray start --head --dashboard-port=$Q",
    "if true; then ray start --head --dashboard-port=$P; else ray start --address=a:1; fi",
    'echo "ray start --head --dashboard-port=1" >/dev/null; ray start --head --dashboard-port=$P',
    "bash <<EOF\nray start --head --dashboard-port=$P\nEOF",
    'echo "$(ray start --head --dashboard-port=$P)" &>/dev/null',
    "(Q=1; true) && timeout 9 ray start --head < /dev/null --dashboard-port $P",
    "main() { ray start --head --resources='{\"a b\": 1}' --dashboard-port=$P; }; main",
]


@pytest.mark.parametrize("script", COMMANDS)
def test_a_command_of_the_users_own_is_read_as_bash_reads_it(script, tmp_path):
    (tmp_path / "ray").write_text(f'#!/bin/sh\necho "$@" > {tmp_path}/arguments\n')
    (tmp_path / "ray").chmod(0o755)
    given = SETTINGS["data"] | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    subprocess.run(["bash", "-c", script], env=given, check=True)
    words = (tmp_path / "arguments").read_text().replace("=", " ").split()[::-1]
    assert words[words.index("--dashboard-port") - 1] == str(MOVED)

    # KubeRay ignores the parameter, since the command has its own `ray start`.
    given = cluster({"dashboard-port": "1234"}, envFrom=[FROM_SETTINGS], **shell(script))
    assert_the_dashboard_moved(given, SETTINGS)


@pytest.mark.parametrize("overwrite", [False, True])
@pytest.mark.parametrize(
    "fields",
    [
        {"command": ["ray", "start", "--head"], "args": ["--dashboard-port", "$(P)"]},
        {"command": ["/scripts/start.sh", "9265"]},
        {"command": ["tini", "--", "sh", "start.sh", "9265"], "workingDir": "/scripts"},
        {"command": ["bash", "/scripts/outer.sh"]},
        {
            "command": ["/bin/go", "9265"],
            "volumeMounts": [{"name": "scripts", "mountPath": "/bin/go", "subPath": "start.sh"}],
        },
    ],
)
def test_a_mounted_script_or_a_bare_command(fields, overwrite):
    files = scripts(
        start="#!/bin/sh\nset -eu\n# It's Ray.\nray start --head --block --dashboard-port=$1\n",
        outer="cd /scripts\nset -a\n. ./values.sh\nsh -c './start.sh $Q'",
        values="Q=9265",
    )
    assert_the_dashboard_moved(cluster(overwrite=overwrite, env=env(P="9265"), **fields), files)


@pytest.mark.parametrize(
    ("parameters", "script"),
    [
        ({"dashboard-port": "9265"}, "echo hello; $KUBERAY_GEN_RAY_START_CMD"),
        ({"dashboard-port": "9265"}, "$(KUBERAY_GEN_RAY_START_CMD)"),
        ({"dashboard-port": "1234"}, "${KUBERAY_GEN_RAY_START_CMD} --dashboard-port=9265"),
        ({"dashboard-port": "$Q"}, 'Q=9265; eval "$KUBERAY_GEN_RAY_START_CMD"'),
    ],
)
def test_the_command_that_kuberay_offers_under_its_annotation(parameters, script):
    assert_the_dashboard_moved(cluster(parameters, overwrite=True, **shell(script)))


@pytest.mark.parametrize(
    "options",
    ["--logging-level debug", "--logging-level=debug", "--logging-level info --logging-format x"],
)
def test_options_between_ray_and_start(options):
    line = f"ray {options} start --head --block --dashboard-port=9265"
    assert_the_dashboard_moved(cluster(args=[line]))
    assert_the_dashboard_moved(cluster(args=["sh /scripts/a.sh"]), scripts(a=line))
    assert "[unknown-port]" in errors(cluster(args=["cat /scripts/a.sh | sh"]), scripts(a=line))


def test_a_parameter_that_kuberay_ignores_does_not_open_the_default_port():
    ports = [{"name": "ui", "containerPort": 8265}]
    given = cluster({"dashboard-port": "9265"}, ports=ports, **shell("ray start --head"))
    objects, head, _ = played(given)
    assert not admits(objects, STRANGER, head, 8265)


@pytest.mark.parametrize(
    ("value", "fields"),
    [
        ("$P", {}),
        ("$(cat /port)", {}),
        ("0", {}),
        ("${P:-9265}", {"envFrom": [FROM_ELSEWHERE]}),
        ("$P", {"envFrom": [FROM_SETTINGS, FROM_ELSEWHERE]}),
        ("$P", {"env": key_of("elsewhere")}),
        ("$P", {"env": key_of("settings", "secretKeyRef")}),
        ("$P", {"envFrom": [{"secretRef": {"name": "settings"}}]}),
        ("$P", {"env": env(P="8265"), "args": ["[ -f /x ] && export P=9265; true"]}),
        ("$P", {"env": env(P="8265"), "args": ["if x; then P=9265; fi"]}),
        ("$P", {"env": env(P="8265"), "args": ["read P < /port"]}),
        ("$P", {"ports": [{"name": "dashboard", "containerPort": 8265}]}),
    ],
)
def test_a_port_that_cannot_be_read_is_an_error(value, fields):
    said = errors(cluster({"dashboard-port": value}, **fields), SETTINGS, SECRET)
    assert "rayStartParams[dashboard-port]: sets Ray's dashboard-port to a port" in said
    assert "[unknown-port]" in said and "9265" not in said


UNREAD = [
    {"overwrite": True, "command": ["/in-the-image.sh"]},
    {"overwrite": True},
    {"command": ["sh", "/scripts/not-in-the-input.sh"]},
    shell("ray start --head --block $MORE_FLAGS"),
    {"args": ["$START"], "envFrom": [FROM_ELSEWHERE]},
]


@pytest.mark.parametrize("fields", UNREAD)
@pytest.mark.parametrize("role", ["head", "worker"])
def test_a_command_that_cannot_be_read_opens_no_port(fields, role):
    given = cluster(role=role, **fields)
    assert "port 9265, which the policy would open, may be one that runs code" in errors(given)


@pytest.mark.parametrize("fields", UNREAD)
def test_named_ports_stand_in_for_it(fields):
    assert "no container port is named dashboard" in errors(cluster(ports=[], **fields))
    ports = [
        {"name": "dashboard", "containerPort": MOVED},
        {"name": "serve-a", "containerPort": OTHER},
    ]
    assert_the_dashboard_moved(cluster(ports=ports, **fields))
    assert "so its ports go by name" in render(cluster(ports=ports, **fields)).warnings


@pytest.mark.parametrize(
    "line", ["cp /scripts/a.sh /tmp && /tmp/a.sh", "cat /scripts/a.sh | sh", "python /scripts/a.sh"]
)
def test_a_file_that_starts_ray_by_a_detour_is_not_missed(line):
    given = cluster(args=[line])
    assert "[unknown-port]" in errors(given, scripts(a="ray start --head --dashboard-port=9265"))
    assert render(given, scripts(a="pip install torch"))


def test_commands_that_disagree_are_an_error():
    script = "ray start --head --port=1111 || ray start --head --port=2222"
    assert "has commands that differ in Ray's port" in errors(cluster(**shell(script)))


def test_scripts_and_variables_that_multiply_are_an_error():
    given = cluster(overwrite=True, command=["/scripts/a.sh"])
    assert "[unknown-port]" in errors(given, scripts(a="/scripts/a.sh\n" * 50))
    doubling = shell("A=1;" + "A=$A$A;" * 200 + "ray start --head --port=$A")
    assert "[unknown-port]" in errors(cluster(**doubling))


RUN_CODE = [
    *("port", "dashboard-port", "dashboard-agent-listen-port", "dashboard-agent-grpc-port"),
    *("runtime-env-agent-port", "node-manager-port", "object-manager-port", "worker-port-list"),
    *("ray-client-server-port", "min-worker-port"),
]


@pytest.mark.parametrize("role", ["head", "worker"])
@pytest.mark.parametrize("name", RUN_CODE)
def test_every_port_that_runs_code_is_guarded_wherever_it_moves(name, role):
    ways = [{"parameters": {name: value}} for value in ("9265", "$P")]
    target = pod({"ray.io/cluster": "demo", "ray.io/node-type": role})
    for way in [*ways, shell(f"ray start --{name} $P")]:
        objects = render(cluster(role=role, env=env(P="9265"), **way), ray={"mtls": False})
        assert [admits(objects, STRANGER, target, each) for each in (MOVED, OTHER)] == [False, True]
    assert f"sets Ray's {name} to" in errors(cluster({name: "$P"}, role=role))


def test_a_ray_that_a_sidecar_or_a_hook_starts_is_guarded_too():
    command = ["sh", "-c", "ray start --address=localhost:6379 --runtime-env-agent-port=9265"]
    beside = cluster()
    pod_spec = beside["spec"]["headGroupSpec"]["template"]["spec"]
    pod_spec["containers"].append({"name": "second", "image": "any", "command": command})
    for given in (beside, cluster(lifecycle={"postStart": {"exec": {"command": command}}})):
        objects, head, _ = played(given)
        assert not admits(objects, STRANGER, head, MOVED)


def test_the_name_client_does_not_open_the_dashboard():
    ports = [{"name": "client", "containerPort": MOVED}]
    objects, head, _ = played(cluster({"dashboard-port": "9265"}, ports=ports))
    assert not admits(objects, STRANGER, head, MOVED)


def test_the_proxy_and_the_services_lead_to_the_moved_ports():
    parameters = {"dashboard-port": "$P", "ray-client-server-port": "${C:-10500}"}
    given = cluster(parameters, kind="RayService", envFrom=[FROM_SETTINGS])
    settings = {"ray": {"tokenAuth": True, "https": True}, "ingressDomain": "example.com"}
    objects, head, _ = played(given, SETTINGS, **settings)
    assert variables(by_name(head)["https-proxy"])["DASHBOARD"] == "9265"
    targets = {
        p.get("targetPort") for each in objects.all("Service") for p in each["spec"]["ports"]
    }
    assert 10500 in targets and 10001 not in targets


def test_preview_shows_each_port_where_it_is(tmp_path):
    given = cluster({"dashboard-port": "$P"}, envFrom=[FROM_SETTINGS])
    moved = {"dashboard-agent-listen-port": "${A:-7001}", "runtime-env-agent-port": "7002"}
    given["spec"]["workerGroupSpecs"][0]["rayStartParams"] = moved
    (tmp_path / "tls-render.yaml").write_text(dump(config(namespace="ml")))
    (tmp_path / "ray.yaml").write_text(dump(given, SETTINGS))
    [shown] = json.loads(run("preview", tmp_path, "-o", "json").stdout)["workloads"]
    guarded = {(e["title"], e["port"]) for e in shown["serves"] if e["reach"]["limitedBy"]}
    assert guarded >= {
        ("dashboard and jobs", MOVED),
        ("dashboard agent", 52365),
        ("dashboard agent", 7001),
        ("runtime env agent", 7002),
    }
    assert 8265 not in [each["port"] for each in shown["serves"]]


def test_a_variable_that_changes_after_rendering_is_noticed():
    objects = render(cluster({"dashboard-port": "$P"}, envFrom=[FROM_SETTINGS]), SETTINGS)
    assert render(objects).text == objects.text
    objects.one("ConfigMap", "settings")["data"]["P"] = str(OTHER)
    assert "a port that the NetworkPolicies list changed after rendering" in errors(objects)
