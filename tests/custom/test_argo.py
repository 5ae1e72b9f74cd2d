import pytest

from tests.connections.support import ONLINE, Said
from tests.custom.controllers import argo_pods
from tests.custom.specs import (
    DATA,
    OWN,
    RAY_CLIENT,
    WORKFLOWS,
    container,
    workflow,
    workflow_specs,
)
from tests.custom.support import (
    CALLS,
    PROXY,
    SERVERS,
    SETTINGS,
    assert_verifies,
    assert_wired,
    wired,
)
from tests.ray.specs import env, ray
from tests.support import config, dump, errors, render, run
from tests.trust.support import CORP, LAB, TRUST, only

CLIENT = {RAY_CLIENT: "demo"}
ADDRESS = "ray://demo-head-svc:10001"


def one(**fields):
    return [{"name": "one", "container": container()} | fields]


def using(name, **step):
    reference = {"name": name, "template": "one"}
    return {"name": "steps", "steps": [[{"name": "a", "templateRef": reference, **step}]]}


@pytest.mark.parametrize("kind", WORKFLOWS)
@pytest.mark.parametrize("shape", workflow_specs())
def test_every_container_is_wired_as_a_deployments_is(kind, shape):
    pods = argo_pods(wired(workflow(kind, **workflow_specs()[shape]), **PROXY))
    assert len(pods) == {"all": 6, "defaults": 2}[shape]
    for pod in pods.values():
        assert_wired(pod)


@pytest.mark.parametrize("shape", workflow_specs())
def test_it_may_only_verify_what_it_calls(shape):
    for pod in argo_pods(wired(workflow(annotations=CALLS, **workflow_specs()[shape]))).values():
        assert_verifies(pod)


def test_a_template_carries_all_that_it_needs_through_a_template_ref():
    defaults = {"container": {"env": env(RAY_USE_TLS="1")}}
    made = wired(workflow(templates=one(), templateDefaults=defaults), **PROXY)
    assert_wired(argo_pods(made, run_by={})["one"])


def test_the_users_own_fields_stay():
    spec = workflow_specs()["defaults"]
    pod = argo_pods(wired(workflow(**spec)))["one"]
    assert OWN in pod["spec"]["containers"][0]["env"]
    assert pod["metadata"]["labels"].items() >= {"a": "b", "team": "a"}.items()
    spec = workflow_specs()["all"]
    assert wired(workflow(**spec))["spec"]["templates"][-2:] == spec["templates"][-2:]


@pytest.mark.parametrize("shape", workflow_specs())
def test_each_pod_joins_bundles_once(shape):
    joined = {"platform": "openshift", "trust": only(CORP, {"openshift": True})}
    made = wired(workflow(annotations={TRUST: "true"}, **workflow_specs()[shape]), **joined)
    for pod in argo_pods(made).values():
        names = [each["name"] for each in pod["spec"]["initContainers"]]
        assert names.index("join-ca-bundles") == 0 and names.count("join-ca-bundles") == 1


def test_a_new_ca_leaves_the_templates_alone_since_each_run_reads_it():
    given = workflow(templates=one())
    for change in ({"trust": only(LAB)}, {"issuer": {"rekey": {"RayCluster/ml/demo": 1}}}):
        assert wired(given, **change)["spec"] == wired(given)["spec"]


def test_rendering_again_changes_nothing():
    first = render(SERVERS, workflow(**workflow_specs()["defaults"]), **SETTINGS)
    assert render(first.text, **SETTINGS).text == first.text


def test_a_workflow_may_have_a_generated_name():
    given = workflow("Workflow", CLIENT, templates=one())
    given["metadata"] = {"generateName": "run-", "annotations": CLIENT}
    objects = render(ray(), given)
    volumes = argo_pods(objects.one("Workflow"))["one"]["spec"]["volumes"]
    [volume] = [each for each in volumes if "secret" in each]
    assert volume["secret"]["secretName"] in objects.names("Secret")


def test_diff_says_that_it_changes_from_its_next_run(tmp_path):
    for name, asked in {"old": {}, "new": CLIENT}.items():
        given = workflow("CronWorkflow", asked, templates=one())
        (tmp_path / name).write_text(dump(ray(), given, config(namespace="ml")))
    said = run("diff", tmp_path / "old", tmp_path / "new", code=1).stdout
    assert "app changes from its next run" in said


TLS = {"name": "mine", "mountPath": "/etc/ray/tls/"}
SET = {"containers": [container("a")], "volumeMounts": [DATA, TLS]}


@pytest.mark.parametrize(
    ("spec", "said"),
    [
        (
            {"templateDefaults": {"container": {"env": [OWN, *env(RAY_USE_TLS="0")]}}},
            "spec.templateDefaults.container.env[1]: clashes",
        ),
        ({"volumes": [{"name": "ray-client-tls", "emptyDir": {}}]}, "spec.volumes[0]: clashes"),
        (
            {"podMetadata": {"labels": {"tls-render.dev/ray-client-of": "other"}}},
            "spec.podMetadata.labels[tls-render.dev/ray-client-of]: clashes",
        ),
        ({"templates": [{"name": "a", "containerSet": SET}]}, "volumeMounts[1]: clashes"),
        ({"templates": one(container="python")}, "container: must be"),
        ({"templates": one(sidecars=[{"env": {}}])}, "sidecars[0].env: must be"),
        ({"templates": one(metadata=[])}, "metadata: must be"),
        ({"templates": one(metadata={"annotations": CLIENT})}, "Move it to the resource's own"),
        ({"templates": [{"name": "a", "suspend": {}}]}, "Only a container, script or"),
        ({"templates": [using("train")]}, "Annotate the WorkflowTemplate train"),
        (
            {"templates": None, "workflowTemplateRef": {"name": "train"}},
            "Annotate the WorkflowTemplate train",
        ),
        (
            {"templates": None, "workflowTemplateRef": {"name": "train", "clusterScope": True}},
            "Make train a WorkflowTemplate",
        ),
    ],
)
def test_a_spec_that_cannot_be_wired(spec, said):
    assert said in errors(ray(), workflow("Workflow", CLIENT, **{"templates": one()} | spec))


def test_a_cluster_workflow_template_has_no_namespace_for_a_secret():
    given = workflow("ClusterWorkflowTemplate", CLIENT, templates=one())
    assert "Use a WorkflowTemplate" in errors(ray(), given)


def test_a_token_in_the_defaults_is_the_users_own():
    defaults = {"container": {"env": env(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN_PATH="/a")}}
    made = wired(workflow(annotations=CLIENT, templates=one(), templateDefaults=defaults))
    assert "RAY_AUTH" not in dump(made["spec"]["templates"])


@pytest.mark.parametrize(("theirs", "is_noted"), [(CLIENT, False), ({}, True), (None, True)])
def test_an_annotation_does_not_follow_a_template_ref(theirs, is_noted):
    other = [] if theirs is None else [workflow(annotations=theirs, name="train", templates=one())]
    given = workflow("Workflow", CLIENT, templates=[*one(), using("train")])
    assert ("runs pods of WorkflowTemplate train" in render(ray(), given, *other).warnings) == (
        is_noted
    )


PARAMETERS = {"parameters": [{"name": "address", "value": ADDRESS}]}
WAYS = {
    "env": ({"templates": one(container=container(env=env(RAY_ADDRESS=ADDRESS)))}, "error"),
    "script": (
        {
            "templates": [
                {
                    "name": "one",
                    "script": container(command=["python"], source=f"ray.init('{ADDRESS}')"),
                }
            ]
        },
        "error",
    ),
    "defaults": (
        {"templates": one(), "templateDefaults": {"container": {"env": env(RAY_ADDRESS=ADDRESS)}}},
        "error",
    ),
    "patched": (
        {"templates": one(container=container(args=[ADDRESS]), podSpecPatch="{}")},
        "warning",
    ),
    "arguments": ({"templates": one(), "arguments": PARAMETERS}, "warning"),
    "inputs": ({"templates": one(inputs=PARAMETERS)}, "warning"),
}


@pytest.mark.parametrize("way", WAYS)
def test_its_calls_are_judged(way):
    spec, severity = WAYS[way]
    said = Said(ray(), workflow(annotations={}, **spec))
    assert said.found == [f"{severity} missing-credential"] and f"{RAY_CLIENT}: demo" in said.text
    assert Said(ray(), workflow(annotations=CLIENT, **spec)).found == []


@pytest.mark.parametrize(
    "spec",
    [
        {"workflowTemplateRef": {"name": "train"}, "arguments": PARAMETERS},
        {"templates": [*one(), using("train", arguments=PARAMETERS)]},
    ],
)
def test_an_argument_is_judged_in_the_pod_that_it_reaches(spec):
    def found(theirs):
        train = workflow(annotations=theirs, name="train", templates=one())
        return Said(ray(), train, workflow("CronWorkflow", {}, **spec)).found

    assert found(CLIENT) == [] and found({}) == ["warning missing-credential"]


def test_what_is_no_pod_of_ours_is_still_read():
    http = {"name": "get", "http": {"url": f"http://{ONLINE}/health"}}
    assert Said(SERVERS, workflow(templates=[*one(), http])).found == ["warning wrong-port"]
    make = {"name": "make", "resource": {"action": "create", "manifest": dump(ray("RayJob"))}}
    assert Said(SERVERS, workflow(templates=[*one(), make])).found == ["warning nested-spec"]
    templates = one(container=container(args=["ray://demo-head-svc.ml:10001"]))
    anywhere = workflow("ClusterWorkflowTemplate", {}, templates=templates)
    assert Said(ray(), anywhere).found == ["warning missing-credential"]


@pytest.mark.parametrize("kind", WORKFLOWS)
def test_an_annotation_for_the_workflows_that_argo_makes_is_refused(kind):
    given = workflow(kind, {}, templates=one())
    given["spec"]["workflowMetadata"] = {"annotations": {"team": "a"}}
    assert render(ray(), given).warnings == ""
    given["spec"]["workflowMetadata"] = {"annotations": CLIENT}
    assert "Move it to the resource's own" in errors(ray(), given)


def test_a_workflows_node_selector_counts_for_each_template():
    windows = {"nodeSelector": {"kubernetes.io/os": "windows"}}
    linux = {"nodeSelector": {"kubernetes.io/os": "linux"}}
    assert "the Linux init container" in errors(
        SERVERS, workflow(annotations=CALLS, templates=one(), **windows)
    )
    assert wired(workflow(annotations=CALLS, templates=one(**linux), **windows))


@pytest.mark.parametrize(
    ("account", "is_bound"), [("trainer", True), ("{{workflow.parameters.account}}", False)]
)
def test_an_account_that_a_parameter_names_is_not_called_admitted(account, is_bound):
    cluster = ray(rayVersion="2.55.0", authOptions={"mode": "token", "enableK8sTokenAuth": True})
    made = render(
        cluster, workflow(annotations=CLIENT, templates=one(), serviceAccountName=account)
    )
    assert (account in dump(made.all("RoleBinding"))) == is_bound
    assert ("which no binding of the input lets run code" in made.warnings) != is_bound


@pytest.mark.parametrize(
    ("asked", "manifest", "is_noted"),
    [
        (CLIENT, "kind: Pod\nspec:\n  containers:\n  - image: {{inputs.parameters.image}}", True),
        (CLIENT, '{"kind": "SparkApplication", "spec": {"image": "spark"}}', True),
        (CLIENT, "kind: ConfigMap", False),
        ({}, "kind: Pod\nspec: {containers: [{image: app}]}", False),
    ],
)
def test_an_annotation_does_not_reach_the_pods_of_a_manifest(asked, manifest, is_noted):
    make = {"name": "make", "resource": {"action": "create", "manifest": manifest}}
    said = render(ray(), workflow(annotations=asked, templates=[*one(), make])).warnings
    assert ("resource.manifest: creates pods at run time" in said) == is_noted
