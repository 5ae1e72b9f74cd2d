import pytest

from tests.connections.support import ONLINE, Said
from tests.custom.controllers import kserve_pods
from tests.custom.specs import (
    FEAST_CLIENT,
    OWN,
    RAY_CLIENT,
    container,
    inference_service,
    inference_specs,
    model,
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
from tests.support import config, dump, errors, load, render, run
from tests.trust.support import CORP, LAB, TRUST, only

MODE = "serving.kserve.io/deploymentMode"
JOINED = {"platform": "openshift", "trust": only(CORP, {"openshift": True})}


@pytest.mark.parametrize("shape", inference_specs())
def test_every_container_is_wired_as_a_deployments_is(shape):
    given = inference_service(**inference_specs()[shape])
    # Only its own predictor is in NO_PROXY beyond what a Deployment has.
    [made] = load(dump(wired(given, **PROXY)).replace(",app-predictor.ml,", ","))
    pods = kserve_pods(made)
    assert pods.keys() == kserve_pods(given).keys()
    for pod in pods.values():
        assert pod["spec"]["containers"]
        assert_wired(pod)


@pytest.mark.parametrize("shape", ["all", "canary", "workers"])
def test_it_may_only_verify_what_it_calls(shape):
    for pod in kserve_pods(wired(inference_service(CALLS, **inference_specs()[shape]))).values():
        assert_verifies(pod)


def test_a_canary_keeps_what_it_took_from_the_stable_predictor():
    pods = kserve_pods(wired(inference_service(**inference_specs()["canary"])))
    bare, own = (pods[name]["spec"] for name in ("bare", "own"))
    assert bare["containers"][0]["env"][0] == OWN and "emptyDir" in bare["volumes"][0]
    assert own["containers"][0]["env"][0]["value"] == "new"
    assert own["containers"][0]["volumeMounts"][0]["name"] == "data"


@pytest.mark.parametrize("shape", ["all", "canary", "workers"])
def test_each_pod_joins_bundles_once_and_first(shape):
    made = wired(inference_service({TRUST: "true"}, **inference_specs()[shape]), **JOINED)
    for pod in kserve_pods(made).values():
        names = [each["name"] for each in pod["spec"]["initContainers"]]
        assert names[0] == "join-ca-bundles" and len(names) == len(set(names))


@pytest.mark.parametrize(("mode", "warns"), [("Knative", True), ("Standard", False)])
def test_knative_may_refuse_that_init_container(mode, warns):
    said = render(inference_service({TRUST: "true", MODE: mode}), **JOINED).warnings
    assert ("podspec-init-containers" in said) == warns


def test_rendering_again_changes_nothing():
    first = render(SERVERS, inference_service(**inference_specs()["all"]), **SETTINGS)
    assert render(first.text, **SETTINGS).text == first.text


def test_a_new_ca_restarts_it_and_more_replicas_do_not(tmp_path):
    def written(name, replicas=1, **settings):
        service = inference_service(predictor={"model": model(), "minReplicas": replicas})
        text = dump(SERVERS, service, config(namespace="ml", **SETTINGS | settings))
        (tmp_path / name).write_text(text)
        return tmp_path / name

    old = written("old")
    assert "app restarts" in run("diff", old, written("ca", trust=only(LAB)), code=1).stdout
    assert "app restarts" not in run("diff", old, written("more", 2), code=1).stdout


def test_model_mesh_has_no_predictor_pod_to_wire():
    shared = {FEAST_CLIENT: "demo", MODE: "ModelMesh"}
    assert "ModelMesh runs its predictor" in errors(SERVERS, inference_service(shared))
    spec = wired(inference_service(shared, transformer={"containers": [container("a")]}))["spec"]
    assert spec["predictor"] == {"model": model()} and spec["transformer"]["volumes"]


def test_a_predictor_that_spans_nodes_may_run_a_ray_of_its_own():
    def said(annotation):
        service = inference_service({annotation: "demo"}, **inference_specs()["workers"])
        return render(SERVERS, service).warnings

    assert "Ray cluster of its own" in said(RAY_CLIENT)
    assert "Ray cluster of its own" not in said(FEAST_CLIENT)


@pytest.mark.parametrize(
    ("spec", "field"),
    [
        ({"predictor": {"model": model(storageUri="s3://models/a")}}, "model.storageUri"),
        ({"predictor": {"sklearn": {"storage": {"key": "s3", "path": "a"}}}}, "sklearn.storage"),
        ({"predictor": {"model": {}, "storageUris": [{"uri": "hf://a/b"}]}}, "storageUris[0].uri"),
        (
            {"transformer": {"containers": [container("a", env=env(STORAGE_URI="gs://a"))]}},
            "env[0].value",
        ),
        ({"predictor": {"model": model(storageUri="pvc://a/b")}}, None),
    ],
)
def test_the_storage_initializer_is_out_of_reach(spec, field):
    said = render(inference_service({TRUST: "true"}, **spec), **SETTINGS).warnings
    assert f"{field}: is fetched by KServe's storage initializer" in said if field else not said


@pytest.mark.parametrize("caller", ["transformer", "explainer"])
@pytest.mark.parametrize(
    ("named", "host"), [({}, "app-predictor.ml"), ({"name": "v2"}, "app-v2-predictor.ml")]
)
def test_calls_to_its_own_predictor_go_past_a_proxy(caller, named, host):
    spec = {"predictor": {"model": model()} | named, caller: {"containers": [container("a")]}}
    pod = kserve_pods(wired(inference_service({TRUST: "true"}, **spec), **PROXY))[caller]
    [direct] = (e["value"] for e in pod["spec"]["containers"][0]["env"] if e["name"] == "NO_PROXY")
    assert host in direct.split(",") and "/" not in direct  # no range of Ray's


def test_an_alibi_explainer_of_an_older_kserve():
    made = wired(inference_service(CALLS, explainer={"alibi": {"type": "AnchorText"}}))
    assert_verifies(kserve_pods(made)["explainer"])


@pytest.mark.parametrize(
    ("predictor", "said"),
    [
        ({"model": model(env=env(RAY_USE_TLS="0"))}, "model.env[0]: clashes"),
        ({"model": model(env="A=b")}, "model.env: must be"),
        ({"model": "sklearn"}, "predictor.model: must be"),
        ({"model": model(), "labels": ["a"]}, "predictor.labels: must be"),
        ({"minReplicas": 1}, "has no container"),
        ("sklearn", "spec.predictor: must be"),
        (None, "nothing at spec.predictor"),
        ({"model": model(), "annotations": {RAY_CLIENT: "demo"}}, "Move it to the resource's own"),
    ],
)
def test_a_spec_that_cannot_be_wired(predictor, said):
    assert said in errors(SERVERS, inference_service(predictor=predictor))


def calling(annotations, **variables):
    transformer = {"containers": [container("kserve-container", env=env(**variables))]}
    return inference_service(annotations, transformer=transformer)


def test_its_calls_are_judged():
    address = {"RAY_ADDRESS": "ray://demo-head-svc:10001"}
    said = Said(ray(), calling({}, **address))
    assert said.found == ["error missing-credential"] and f"{RAY_CLIENT}: demo" in said.text
    assert Said(ray(), calling({RAY_CLIENT: "demo"}, **address)).found == []
    assert Said(SERVERS, calling({FEAST_CLIENT: "demo"}, URL=f"https://{ONLINE}")).found == []
    assert "error wrong-port" in Said(SERVERS, calling({}, URL=f"http://{ONLINE}")).found


def test_a_serving_runtime_may_set_variables_and_labels():
    predictor = {"model": model(env=env(RAY_ADDRESS="ray://demo-head-svc:10001"))}
    peers = [{"podSelector": {"matchLabels": {"component": "predictor"}}}]
    said = Said(ray(), inference_service({}, predictor=predictor), ray={"peers": peers})
    assert said.found == ["warning missing-credential"]
