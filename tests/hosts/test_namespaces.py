"""The app's namespace reaches every namespaced object that names none, in every host."""

import pytest

from tests.hosts.charts import Helm, small
from tests.hosts.support import build, builtin, kustomize, overlay, ray, write
from tests.support import config, dump, load, render, run


def named(api_version, kind, name="it", **fields):
    metadata = {"name": name} | fields.pop("metadata", {})
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata} | fields


def crd(kind, scope, group="example.com"):
    spec = {"group": group, "scope": scope, "names": {"kind": kind}}
    name = f"{kind.lower()}s.{group}"
    return named("apiextensions.k8s.io/v1", "CustomResourceDefinition", name, spec=spec)


def namespaces(objects):
    return {each["kind"]: each["metadata"].get("namespace") for each in objects}


SECRET = named("v1", "Secret", "stores", stringData={"redis": "connection_string: db:6379"})
ROLE = named("rbac.authorization.k8s.io/v1", "ClusterRole")
WIDGET = named("example.com/v1", "Widget")
CLAIM = named("v1", "PersistentVolumeClaim")
DATABASE = named("apps/v1", "StatefulSet", spec={"volumeClaimTemplates": [{"spec": {}}]})


@pytest.fixture
def argocd(sidecar, repo):
    """Renders objects as an Application whose destination is the namespace `destination`."""

    def generate(*objects, code=0, parameters=None, **spec):
        files = {"tls-render.yaml": config(**spec), "input.yaml": list(objects)}
        write(repo / "app", files)
        return sidecar.generate(repo, code=code, parameters=parameters)

    return generate


def test_a_stores_secret_goes_where_its_pod_does():
    persistence = {"store": {"type": "redis", "secretRef": {"name": "stores"}}}
    spec = {"feastProject": "shop", "services": {"onlineStore": {"persistence": persistence}}}
    objects = render(named("feast.dev/v1", "FeatureStore", spec=spec), SECRET)
    assert objects.one("Secret", "stores")["metadata"] == {"name": "stores", "namespace": "ml"}
    assert objects.one("Deployment")["metadata"]["namespace"] == "ml"


@pytest.mark.parametrize(
    ("metadata", "expected"),
    [
        ({}, "ml"),
        ({"namespace": ""}, "ml"),
        ({"namespace": None}, "ml"),
        ({"name": None, "generateName": "it-"}, "ml"),
        ({"annotations": {"tls-render.dev/skip": "true"}}, "ml"),
        ({"namespace": "other"}, "other"),
    ],
)
def test_only_the_namespace_is_added(metadata, expected):
    given = named("v1", "ConfigMap", metadata=metadata, data={"a": "b"})
    [result] = objects = render(given)
    assert result == given | {"metadata": given["metadata"] | {"namespace": expected}}
    assert objects.warnings == "" and render(objects.text).text == objects.text


def test_the_flag_beats_the_config_and_with_neither_nothing_is_added():
    given = dump(config(namespace="ml"), SECRET, ROLE)
    assert namespaces(build("-", "-n", "dev", stdin=given)) == {
        "Secret": "dev",
        "ClusterRole": None,
    }
    objects = build("-", stdin=dump(SECRET, WIDGET))
    assert objects == [SECRET, WIDGET] and objects.warnings == ""


@pytest.mark.parametrize(("scope", "expected"), [("Namespaced", "ml"), ("Cluster", None)])
@pytest.mark.parametrize("kind", ["Widget", "Node", "Secret", "ClusterRole"])
def test_a_crd_of_the_input_gives_the_scope_whatever_the_kind_is_called(kind, scope, expected):
    objects = render(named("example.com/v1", kind), crd(kind, scope))
    assert namespaces(objects) == {kind: expected, "CustomResourceDefinition": None}
    assert objects.warnings == ""


def test_a_crd_of_a_used_app_gives_the_scope(tmp_path):
    files = {
        "operator/tls-render.yaml": config(namespace="operator"),
        "operator/crd.yaml": crd("Widget", "Namespaced"),
        "app/tls-render.yaml": config(namespace="ml", uses=["../operator"]),
        "app/widget.yaml": WIDGET,
    }
    objects = build(write(tmp_path, files) / "app")
    assert namespaces(objects) == {"Widget": "ml"} and objects.warnings == ""


@pytest.mark.parametrize(
    "others", [[], [crd("Widget", "Namespaced", "example.org")], [crd("Widget", ["Namespaced"])]]
)
def test_a_kind_of_unknown_scope_gets_a_warning_and_no_namespace(others):
    objects = render(WIDGET, others)
    assert objects.one("Widget") == WIDGET
    assert "Widget it: metadata.namespace: " in objects.warnings
    assert "[unknown-scope]" in objects.warnings
    assert render(named("example.com/v1", "Widget", metadata={"namespace": "ml"})).warnings == ""


def test_a_cluster_scoped_kind_that_is_unknown_can_be_accepted():
    build("-", stdin=dump(config(namespace="ml", strict=True), WIDGET), code=1)
    accept = [{"code": "unknown-scope", "target": "Widget/it"}]
    assert build("-", stdin=dump(config(namespace="ml", strict=True, accept=accept), WIDGET))


@pytest.mark.parametrize("spec", [{}, {"namespace": "destination"}])
def test_argocd_needs_no_warning_for_its_own_destination(argocd, spec):
    objects = argocd(SECRET, WIDGET, ROLE, CLAIM, **spec)
    placed = dict.fromkeys(["Secret", "PersistentVolumeClaim"], "destination")
    assert namespaces(objects) == placed | {"Widget": None, "ClusterRole": None}
    assert objects.warnings == ""


@pytest.mark.parametrize("options", [{"namespace": "ml"}, {"parameters": {"namespace": "ml"}}])
def test_an_object_that_leaves_the_destination_gets_a_warning(argocd, options):
    objects = argocd(SECRET, WIDGET, ROLE, **options)
    assert namespaces(objects) == {"Secret": "ml", "Widget": None, "ClusterRole": None}
    moved, unknown = (line for line in objects.warnings.split("\n") if line.startswith("warning"))
    assert "Secret stores" in moved and "[leaves-destination]" in moved
    assert "Widget it" in unknown and "[unknown-scope]" in unknown


@pytest.mark.parametrize("holder", [CLAIM, DATABASE], ids=lambda each: each["kind"])
def test_data_does_not_leave_the_destination_unless_its_object_says_so(argocd, holder):
    assert "[leaves-destination]" in argocd(holder, namespace="ml", code=1)
    for chosen in ("ml", "destination"):
        said = holder | {"metadata": {"name": "it", "namespace": chosen}}
        objects = argocd(said, namespace="ml")
        assert objects == [said] and objects.warnings == ""


def test_kustomize_follows_the_hash_of_a_generated_object_into_the_namespace(tmp_path):
    container = {"name": "a", "image": "a", "envFrom": [{"configMapRef": {"name": "settings"}}]}
    pod, cluster = named("v1", "Pod", spec={"containers": [container]}), ray()
    head = cluster["spec"]["headGroupSpec"]["template"]["spec"]["containers"][0]
    head["envFrom"] = container["envFrom"]
    generator = [{"name": "settings", "literals": ["A=b"]}]
    options = {"namespace": "", "spec": {"namespace": "ml"}, "configMapGenerator": generator}
    folder = overlay(tmp_path, pod, cluster, ROLE, **options)

    for objects in (kustomize(folder), build(folder)):
        [name] = (each for each in objects.names("ConfigMap") if each.startswith("settings-"))
        assert objects.one("ConfigMap", name)["metadata"]["namespace"] == "ml"
        assert name in str(objects.one("Pod", "it", "ml"))
        assert name in str(objects.one("RayCluster"))
        assert objects.one("ClusterRole") == ROLE


PATCH = dump(named("v1", "Secret", "stores", type="patched"))


@pytest.mark.parametrize(
    "layout",
    [
        {"transformers": ["tls-render.yaml", "patch.yaml"]},
        {"transformers": [], "resources": [], "generators": ["tls-render.yaml"]}
        | {"patches": [{"patch": PATCH}]},
    ],
    ids=["transformer", "generator"],
)
def test_a_later_patch_that_names_no_namespace_still_finds_its_object(tmp_path, layout):
    files = {"patch.yaml": builtin("PatchTransformer", patch=PATCH)}
    spec = {"namespace": "ml"} | ({"resources": ["specs.yaml"]} if "generators" in layout else {})
    folder = overlay(tmp_path, SECRET, namespace="", spec=spec, files=files, **layout)
    expected = SECRET | {"metadata": {"name": "stores", "namespace": "ml"}, "type": "patched"}
    assert kustomize(folder) == build(folder) == [expected]


def test_an_overlay_still_merges_into_what_its_base_generates(tmp_path):
    generator = {"name": "settings", "literals": ["A=b"]}
    overlay(tmp_path, ROLE, namespace="", spec={"namespace": "ml"}, configMapGenerator=[generator])
    merged = generator | {"behavior": "merge", "literals": ["C=d"]}
    body = {"resources": ["../app"], "configMapGenerator": [merged]}
    folder = write(tmp_path / "outer", {"kustomization.yaml": body})
    for objects in (kustomize(folder), build(folder)):
        assert objects.one("ConfigMap", namespace="ml")["data"] == {"A": "b", "C": "d"}


@pytest.mark.slow
def test_helm_places_claims_and_kinds_of_unknown_scope_itself(tmp_path):
    folder = write(tmp_path / "app", {"tls-render.yaml": config(namespace="ml", strict=True)})
    release = write(
        tmp_path / "chart", small("it") | {"templates/all.yaml": [SECRET, WIDGET, CLAIM]}
    )
    helm = Helm(tmp_path / "home")
    objects = helm.template("it", release, "-n", "ml", *helm.flags(), cwd=folder)
    assert objects.one("Secret", "stores", "ml") and objects.one("Widget") == WIDGET
    assert objects.one("PersistentVolumeClaim") == CLAIM


def test_a_folder_keeps_no_file_under_an_objects_former_name(tmp_path):
    out, given = tmp_path / "out", dump(SECRET, ROLE)
    run("build", "-", "--out", out, stdin=given)
    placed = "build", "-", "--out", out, "-n", "ml"
    said = run(*placed, "--check", stdin=given, code=1).stderr
    assert "secret_stores.yaml is no longer rendered" in said

    run(*placed, stdin=given)

    [listed] = load((out / "kustomization.yaml").read_text())
    assert listed["resources"] == ["clusterrole_it.yaml", "ml_secret_stores.yaml"]
    assert {file.name for file in out.iterdir()} == {*listed["resources"], "kustomization.yaml"}


def test_each_kind_has_the_scope_that_the_api_server_gives_it(api):
    """The server has the built-in kinds, and the CRDs of the projects that we deal with."""
    groups = api.request("GET", "/apis")[1]["groups"]
    versions = [each["groupVersion"] for group in groups for each in group["versions"]]
    served = {
        (version, resource["kind"]): resource["namespaced"]
        for version, path in [("v1", "/api/v1"), *((each, f"/apis/{each}") for each in versions)]
        for resource in api.request("GET", path)[1].get("resources", [])
        if "/" not in resource["name"] and "example." not in version  # other tests' own
    }
    assert served["ray.io/v1", "RayCluster"] and not served["v1", "Node"]
    skip = {"annotations": {"tls-render.dev/skip": "true"}}
    objects = render([named(*kind, f"n{n}", metadata=skip) for n, kind in enumerate(served)])
    placed = {(e["apiVersion"], e["kind"]): "namespace" in e["metadata"] for e in objects}
    assert placed == served and "[unknown-scope]" not in objects.warnings
