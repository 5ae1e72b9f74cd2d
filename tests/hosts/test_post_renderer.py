"""The real Helm 3 and Helm 4 start us as their post-renderer."""

import os
import subprocess

import pytest

from tests.hosts.charts import CHART, Helm, app, below, chart, config_map, metadata, small
from tests.hosts.support import build, by_identity, ray, write
from tests.support import config, dump
from tests.system.harness.waiting import wait_for

pytestmark = pytest.mark.slow

RELEASE = ("training", CHART, "--namespace=ml")


@pytest.fixture(scope="module", params=[3, 4])
def helm(request, tmp_path_factory):
    return Helm(tmp_path_factory.mktemp("helm") / "a home", request.param)


def test_the_objects_are_those_of_build(helm, repo):
    release = {"chart": str(CHART), "releaseName": "training", "valuesFiles": ["values.yaml"]}
    files = {"tls-render.yaml": config(namespace="ml", helm=release), "values.yaml": "feast: true"}
    expected = by_identity(build(write(repo, files)))
    arguments = (*RELEASE, "--values", repo / "values.yaml")

    named = helm.template(*arguments, *helm.flags(f"--config={repo}/tls-render.yaml"))
    found = helm.template(*arguments, *helm.flags(), cwd=repo)

    assert by_identity(named) == by_identity(found) == expected
    assert named.all("Secret") and named.all("Deployment")


def test_so_are_those_of_a_chart_with_aliases_lists_and_loose_yaml(helm, sidecar, repo):
    wanted = [{"name": "part", "version": "1.0.0", "alias": name} for name in ("left", "right")]
    part = config_map("{{ .Chart.Name }}", team="{{ .Values.global.team }}")
    loose = "apiVersion: a.io/v1\r\nkind: A\r\nmetadata: {name: a}\r\nspec: [yes, 0777, '1e3']"
    files = {
        "Chart.yaml": metadata("a", *wanted),
        "values.yaml": "global: {team: ml}",
        "templates/loose.yaml": loose,
        "templates/empty.yaml": "# nothing\n---\n---\n",
        "templates/list.yaml": {"apiVersion": "v1", "kind": "List", "items": [ray()]},
    }
    write(repo / "chart", files | below("charts/part", small("part") | {"templates/it.yaml": part}))
    expected = build(app(repo))

    objects = helm.template("a", repo / "chart", "-n", "ml", *helm.flags(), cwd=repo / "app")

    assert by_identity(objects) == by_identity(expected) == by_identity(sidecar.generate(repo))
    assert objects.one("A")["spec"] == [True, 511, "1e3"] and objects.all("Secret")
    assert [each["data"] for each in objects.all("ConfigMap")] == [{"team": "ml"}] * 2


def test_only_helm_4_lets_a_hook_have_tls(helm, repo):
    asked = {"helm.sh/hook": "post-install", "tls-render.dev/ray-client": "a"}
    job = {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "a", "annotations": asked}}
    job["spec"] = {"template": {"spec": {"containers": [{"name": "a", "image": "a"}]}}}
    folder = chart(repo, {"templates/job.yaml": job})

    objects = helm.template("a", folder, "-n", "ml", *helm.flags("--namespace=ml"))

    assert ("RAY_USE_TLS" in str(objects.one("Job"))) == (helm.major == 4)
    assert [each["kind"] for each in objects if "helm.sh/hook" in str(each)] == ["Job"]


def test_a_chart_may_carry_its_config(helm, repo):
    own = dump(config(namespace="NAMESPACE")).replace("NAMESPACE", "{{ .Release.Namespace }}")
    folder = chart(repo, {"templates/tls-render.yaml": own})

    objects = helm.template("a", folder, "-n", "team", "--set=feast=true", *helm.flags())

    assert objects.one("Deployment", namespace="team") and not objects.all("TLSRender")


def test_an_error_fails_helm_and_reaches_the_user(helm, repo):
    write(repo, {"tls-render.yaml": config(**{"odd\n--- `é\u2028`": 1, "isuer": {}})})

    said = helm.template(*RELEASE, *helm.flags(), cwd=repo, code=1)

    assert (
        "tls-render.yaml:" in said
        and "unknown field [invalid-field]\n  Did you mean issuer?\n" in said
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [((), "metadata.namespace: is not set"), (("--isuer=local",), "No such option")],
)
def test_other_errors_reach_the_user_too(helm, arguments, message):
    assert message in helm.template(*RELEASE, "--set=feast=true", *helm.flags(*arguments), code=1)


def test_an_error_reaches_a_log_file(helm, tmp_path):
    command = [helm.program, "template", *RELEASE, *helm.flags("--seed-file=none")]
    with (tmp_path / "log").open("w") as log:
        done = subprocess.run(command, stdout=log, stderr=log, env=os.environ | helm.env)

    assert done.returncode and "there is no seed at none" in (tmp_path / "log").read_text()


def test_a_warning_reaches_the_user(helm, repo):
    wrapped = {"apiVersion": "ray.io/v1", "kind": "RayCluster", "spec": {}}
    wrapper = {"apiVersion": "a.io/v1", "kind": "A", "metadata": {"name": "a"}, "spec": wrapped}
    folder = chart(repo, {"templates/a.yaml": wrapper})

    objects = helm.template("a", folder, *helm.flags())

    assert objects.warnings.count("where it gets no TLS") == 1 and objects.all("Secret")


@pytest.mark.parametrize(
    "line", ['"$@" >log 2>&1', '"$@" >>log 2>&1', '"$@" 2>log >out', '("$@"; seq 999) >log 2>&1']
)
def test_a_warning_reaches_a_log_file_once_and_overwrites_nothing(helm, repo, line):
    wrapped = {"apiVersion": "ray.io/v1", "kind": "RayCluster", "spec": {}}
    wrapper = {"apiVersion": "a.io/v1", "kind": "A", "metadata": {"name": "a"}, "spec": wrapped}
    arguments = ["a", chart(repo, {"templates/a.yaml": wrapper}), *helm.flags()]
    expected = helm.template(*arguments)
    (folder := repo.parent / "logs").mkdir()

    command = ["sh", "-c", line, "sh", helm.program, "template", *arguments]
    subprocess.run(command, cwd=folder, env=os.environ | helm.env, check=True, timeout=120)

    def written():
        return "".join(file.read_text() for file in folder.iterdir())

    wait_for(lambda: expected.warnings in written(), 30, written)
    assert written().count("where it gets no TLS") == 1 and expected.text in written()


def test_a_repeated_key_is_no_error_and_show_only_works(tmp_path, repo):
    helm = Helm(tmp_path)
    folder = chart(repo, {"templates/a.yaml": config_map("a", a="first") + "  a: last\n"})

    [shown] = helm.template("a", folder, "--show-only=templates/a.yaml", *helm.flags())

    assert shown["data"] == {"a": "last"}


def test_installing_leaves_helm_sound(helm):
    done = subprocess.run([helm.program, "plugin", "list"], env=helm.env, capture_output=True)

    assert done.returncode == 0 and not done.stderr
