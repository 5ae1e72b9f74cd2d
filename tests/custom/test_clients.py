import pytest

from tests.custom.specs import (
    EVERYTHING,
    RAY_CLIENT,
    TRAINING,
    custom,
    specs,
    template,
    templates_in,
)
from tests.custom.support import SERVERS, SETTINGS, wired
from tests.ray.specs import ray
from tests.support import config, dump, errors, render, run
from tests.trust.support import CORP, LAB, TRUST, only, variables, workload

IMMUTABLE = ("JobSet", *TRAINING)


def comparable(pod):
    """Without the names that follow from the kind, and the variables that stand for hashes."""
    for container in pod["spec"]["containers"]:
        container["env"] = [each for each in container["env"] if "_HASH" not in each["name"]]
        del container["image"]
    # Knative takes no init container, so its CAs are joined in another way.
    volumes = [e for e in pod["spec"]["volumes"] if not e["name"].startswith("tls-render-")]
    text = dump({"containers": pod["spec"]["containers"], "volumes": volumes})
    return [line for line in text.splitlines() if "secretName: app-" not in line]


@pytest.mark.parametrize("kind", specs())
def test_every_pod_is_wired_as_a_deployments_is(kind):
    plain = workload(annotations=EVERYTHING)
    plain["spec"]["template"] = template()
    [expected] = templates_in(wired(plain))
    pods = templates_in(resource := wired(custom(kind)))

    assert len(pods) == len(templates_in(custom(kind))) > 0
    wanted = comparable(expected)
    for pod in pods:
        assert comparable(pod) == wanted
        labels = (resource if kind == "Notebook" else pod)["metadata"]["labels"]
        assert labels == expected["metadata"]["labels"]


@pytest.mark.parametrize("kind", specs())
def test_a_new_ca_changes_the_template_unless_that_cannot_be_applied(kind):
    old = templates_in(wired(custom(kind)))
    for change in ({"trust": only(LAB)}, {"issuer": {"rekey": {"RayCluster/ml/demo": 1}}}):
        assert (templates_in(wired(custom(kind), **change)) == old) == (kind in IMMUTABLE)


def test_a_notebooks_template_gets_no_metadata():
    [pod] = templates_in(wired(custom("Notebook")))
    assert list(pod) == ["spec"]
    assert "TLS_RENDER_RAY_CLIENT_HASH" in variables(pod["spec"]["containers"][0])


def test_a_knative_revision_with_a_name_gets_no_hash():
    named = custom("Service")
    named["spec"]["template"]["metadata"] = {"name": "app-v1"}
    assert wired(named)["spec"] == wired(named, trust=only(LAB))["spec"]


@pytest.mark.parametrize("kind", ["Service", "Rollout"])
def test_an_init_container_that_knative_would_refuse_is_a_warning(kind):
    joined = {"platform": "openshift", "trust": only(CORP, {"openshift": True})}
    said = render(custom(kind, {TRUST: "true"}), **joined).warnings
    assert ("podspec-init-containers" in said) == (kind == "Service")


@pytest.mark.parametrize(
    ("kind", "version", "remedy"),
    [
        ("Rollout", "argoproj.io/v1alpha1", "workloadRef"),
        ("TrainJob", "trainer.kubeflow.org/v1alpha1", "Annotate a TrainingRuntime"),
        ("JobSet", "jobset.x-k8s.io/v1alpha2", "nothing at spec.replicatedJobs"),
        ("Widget", "example.com/v1", "spec.podTemplates"),
        ("Job", "batch.volcano.sh/v1alpha1", "spec.podTemplates"),
    ],
)
def test_a_client_with_no_known_pod_is_told_what_to_do(kind, version, remedy):
    assert remedy in errors(ray(), custom(kind, {RAY_CLIENT: "demo"}, version, {}))


def listed(*paths, group="example.com", kind="Widget"):
    return {"podTemplates": [{"group": group, "kind": kind, "paths": list(paths)}]}


@pytest.mark.parametrize(
    ("spec", "paths"),
    [
        ({"template": template()}, ["spec.template", "spec.template", "spec.absent"]),
        ({"pools": [template(), template()]}, ["spec.pools"]),
        ({"pools": [{"pod": template()}, {"pod": template()}]}, ["spec.pools.pod"]),
        ({"pools": [{"pod": template()}, {"pod": template()}]}, ["spec.pools[*].pod"]),
        ({"pools": [{"pod": template()}, {"pod": template()}]}, ["spec.pools.*.pod"]),
        ({"roles": {"a": {"pod": template()}, "b": {"pod": template()}}}, ["spec.roles.*.pod"]),
    ],
)
def test_a_listed_kind(spec, paths):
    pods = templates_in(
        wired(custom("Widget", EVERYTHING, "example.com/v1", spec), **listed(*paths))
    )
    assert len(pods) == len(templates_in(spec))
    for pod in pods:
        names = [each["name"] for each in pod["spec"]["containers"][0]["env"]]
        for name in ("RAY_USE_TLS", "FEAST_FS_YAML_FILE_PATH", "SSL_CERT_FILE"):
            assert names.count(name) == 1


def test_a_listed_path_may_be_absent_in_some_objects():
    shapes = {
        "both": {"leader": template(), "pools": [{"pod": template()}, {"size": 0}, None]},
        "leader": {"leader": template(), "pools": None},
        "pools": {"leader": None, "pools": [{"pod": template()}], "spares": [None]},
        "neither": {},
    }
    widgets = [custom("Widget", EVERYTHING, "example.com/v1", spec) for spec in shapes.values()]
    for name, each in zip(shapes, widgets, strict=True):
        each["metadata"] = {"name": name, "annotations": {} if name == "neither" else EVERYTHING}
    settings = SETTINGS | listed("spec.leader", "spec.pools.pod", "spec.spares")
    made = render(SERVERS, widgets, **settings)
    counts = [dump(made.one("Widget", name)).count("RAY_USE_TLS") for name in shapes]
    assert counts == [2, 1, 1, 0]
    assert "podTemplates" not in made.warnings


@pytest.mark.parametrize(("asked", "severity"), [(EVERYTHING, "warning"), ({}, "note")])
def test_a_mistyped_path_leaves_no_pod_unwired_in_silence(asked, severity):
    def said(*paths):
        spec = {"leader": template(), "pools": [{"pod": template()}]}
        widget = custom("Widget", asked, "example.com/v1", spec)
        widget["metadata"]["namespace"] = "ml"
        return render(SERVERS, widget, **SETTINGS | listed("spec.leader", *paths)).warnings

    mistyped = said("spec.pool.pod")
    assert mistyped.startswith(severity) and "Add spec.pools.pod to the paths" in mistyped
    assert said("spec.pools.pod") == said() == ""


def test_a_listed_kind_may_share_its_name_with_one_that_we_know():
    job = custom("Job", EVERYTHING, "batch.volcano.sh/v1alpha1", {"tasks": [{"pod": template()}]})
    own = workload("Job", "own", annotations=EVERYTHING)
    settings = SETTINGS | listed("spec.tasks.pod", group="batch.volcano.sh", kind="Job")
    assert all(
        "RAY_USE_TLS" in dump(each) for each in render(SERVERS, job, own, **settings).all("Job")
    )


@pytest.mark.parametrize(
    ("paths", "said"),
    [
        (["spec.template.spec"], "spec.template.spec.spec: is missing"),
        (["$.spec"], "a path such as spec.template"),
        ([], "is empty"),
    ],
)
def test_a_wrong_path_is_an_error(paths, said):
    widget = custom("Widget", EVERYTHING, "example.com/v1", {"template": template()})
    assert said in errors(SERVERS, widget, **listed(*paths))


def test_they_are_audited_and_diffed(tmp_path):
    widget = custom("Widget", EVERYTHING, "example.com/v1", {"template": template()})
    inputs = [*SERVERS, custom("Notebook"), custom("JobSet"), widget]
    settings = {"namespace": "ml"} | SETTINGS | listed("spec.template")
    for name, issuer in {"old": {}, "new": {"rekey": {"RayCluster/ml/demo": 1}}}.items():
        (tmp_path / name).write_text(dump(inputs, config(issuer=issuer, **settings)))

    assert "Widget ml/app" in run("preview", tmp_path / "old").stdout
    assert "error" not in run("check", "--render", tmp_path / "old").stdout
    said = run("diff", tmp_path / "old", tmp_path / "new", code=1).stdout
    assert "app restarts" in said
    assert "app gets new pod templates, and its controller decides" in said


def test_a_listed_kinds_calls_are_judged(tmp_path):
    pod = template()
    pod["spec"]["containers"][0]["env"] = [{"name": "A", "value": "ray://demo-head-svc:10001"}]
    inputs = ray(), custom("Widget", {}, "example.com/v1", {"template": pod})
    (tmp_path / "in").write_text(dump(*inputs, config(namespace="ml", **listed("spec.template"))))
    said = run("check", "--render", tmp_path / "in", code=1).stdout
    assert "Widget app" in said and "[missing-credential]" in said
