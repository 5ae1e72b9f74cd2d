"""Ordinary input gives what clean input gives, and a near miss is never passed in silence."""

import json
import re
import subprocess

import pytest

from tests.samples import RAY, STORE, app, parsed
from tests.support import config, dump, errors, load, render, run
from tests.system.harness.tools import CHECKOUT, need

BOTH = f"{STORE}---\n{RAY}"
OBJECTS = [parsed(STORE), parsed(RAY)]
AS_LIST = {"apiVersion": "v1", "kind": "List", "items": OBJECTS}
ANCHORED = BOTH.replace(
    "image: rayproject/ray:2.61.0", "<<: &ray {image: rayproject/ray:2.61.0}", 1
)

FORMS = {
    "crlf": BOTH.replace("\n", "\r\n").encode(),
    "bom": BOTH.encode("utf-8-sig"),
    "two files with boms, joined": STORE.encode("utf-8-sig") + f"---\n{RAY}".encode("utf-8-sig"),
    "powershell": BOTH.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 with no mark": BOTH.encode("utf-16-be"),
    "json list": json.dumps(AS_LIST, indent="\t").encode(),
    "json stream": "\n".join(map(json.dumps, OBJECTS)).encode(),
    "yaml list": dump(AS_LIST).encode(),
    "empty documents": f"---\n# only this\n---\n{STORE}...\n---\n---\nnull\n---\n{RAY}---".encode(),
    "merges": ANCHORED.replace("  image: rayproject/ray:2.61.0", "  <<: *ray").encode(),
    "null sections": BOTH.replace("  services:\n", "  authz:\n  services:\n    ui:\n").encode(),
    "other order": f"{RAY}---\n{STORE}".encode(),
}


@pytest.fixture(scope="module")
def clean():
    return run("build", "-", "-n", "ml", stdin=BOTH).stdout


@pytest.mark.parametrize("form", FORMS)
def test_ordinary_forms(clean, form):
    assert run("build", "-", "-n", "ml", stdin=FORMS[form]).stdout == clean


def test_a_folder_with_spaces_and_accents_in_any_locale(clean, tmp_path):
    folder = tmp_path / "données de prod"
    folder.mkdir()
    (folder / "störe.yml").write_text(STORE)
    (folder / "ray cluster.JSON").write_text(json.dumps(parsed(RAY)))
    (folder / "notes.md").write_text("{ not yaml")
    (folder / "tls-render.yaml").write_text(dump(config(namespace="ml")), encoding="utf-16")
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert run("build", folder, env=ascii_only).stdout == clean


def test_helms_output_on_stdin(clean, tmp_path):
    (tmp_path / "templates").mkdir()
    (tmp_path / "Chart.yaml").write_text("{apiVersion: v2, name: app, version: 1.0.0}")
    (tmp_path / "templates/all.yaml").write_text(BOTH.replace("training", "{{ .Release.Name }}"))
    helm = subprocess.check_output([need("helm"), "template", "training", tmp_path])
    assert run("build", "-", "-n", "ml", stdin=helm).stdout == clean


def test_time_zone_folder_and_hash_seed_change_no_byte(tmp_path):
    spec = {"proxy": {"https": "http://proxy:3128"}, "trust": {"sources": [{"ownRoot": True}]}}
    outputs = {
        run(
            "build",
            "--now=2027-01-21",
            cwd=app(tmp_path / zone, **spec),
            env={"TZ": zone, "PYTHONHASHSEED": str(number)},
        ).stdout
        for number, zone in enumerate(["UTC0", "EAST-14", "WEST+12"])
    }
    assert len(outputs) == 1


@pytest.mark.parametrize("issuer", ["local", "openshift", "cert-manager"])
def test_rendering_our_own_output_changes_nothing(issuer):
    first = render(BOTH, issuer={"type": issuer}).text
    assert render(first, issuer={"type": issuer}).text == first


def test_what_a_cluster_wrote_does_not_leak(clean):
    written = {"uid": "u-1", "resourceVersion": "7", "managedFields": [{"manager": "kubectl"}]}
    written["annotations"] = {"kubectl.kubernetes.io/last-applied-configuration": "{}"}
    exported = [
        each | {"metadata": each["metadata"] | written, "status": {"phase": "Ready"}}
        for each in OBJECTS
    ]
    assert run("build", "-", "-n", "ml", stdin=dump(exported)).stdout == clean


def test_other_objects_pass_through_whole(shared):
    source = (shared / "corpus/operators/seldon-core-1.17.1.yaml").read_text(encoding="utf-8")
    before, after = load(source), load(run("build", "-", stdin=source).stdout)
    assert len(before) == len(after) and all(each in after for each in before)


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("  feastProject", "\tfeastProject", "input.yaml:6: this line is indented with a tab"),
        ("name: example", "name: {{ .Values.name }}", ":4: this line holds an unrendered template"),
        ("name: example", 'name: "{{ name }}"', "It holds an unrendered template"),
        ("image: rayproject/ray:2.61.0", "image: ray:{{ tag }}", "image: holds an unrendered temp"),
        ("  services:", "<<<<<<< HEAD\n  services:", "Git conflict marker"),
        ("apiVersion: feast", "```yaml\napiVersion: feast", ":1: this is a Markdown fence"),
        ("apiVersion: feast", "apiVersion:\xa0feast", ":1: this line has a no-break space"),
        ("feast.dev/v1", "feast.dev/v2", "feast.dev/v2 is not a known API version of FeatureStore"),
        ("feast.dev/v1", "faest.dev/v1", "Did you mean feast.dev/v1?"),
        ("ray.io/v1", "v1", "is not a known API version of RayCluster"),
        ("kind: RayCluster", "kind: Raycluster", "Did you mean RayCluster?"),
        ("kind: RayCluster", "kind: \uff32\uff41\uff59Cluster", "Did you mean RayCluster?"),
        ("kind: RayCluster", "Kind: RayCluster", "Is Kind a misspelling of it?"),
        ("name: training", "name: 123", "metadata.name: must be text"),
        ("---\n", f"---\n{STORE}---\n", "is a duplicate of the one in input.yaml:1"),
        ("---\n", "", "Put a line with --- between two objects"),
        ("---\n", "---\n- a list\n---\n", "this is not a Kubernetes object"),
        ("name: training", "name: t\n  annotations: {tlsrender.dev/skip: x}", "Did you mean tls-"),
    ],
)
def test_mistakes_are_named(old, new, said):
    assert said in errors(BOTH.replace(old, new))


def with_pod(own="", in_template=""):
    """A store, and a Deployment with these fields in its metadata and in its pod template's."""
    return f"""{STORE}---
apiVersion: apps/v1
kind: Deployment
metadata: {{name: web, {own}}}
spec:
  template:
    metadata: {{{in_template}}}
    spec: {{containers: [{{name: web, image: web}}]}}
"""


def calling(value):
    return with_pod(f"annotations: {{tls-render.dev/calls: {json.dumps(value)}}}")


@pytest.mark.parametrize("name", ["ssl", "sni", "verify", "spki", "skp"])
def test_skip_is_never_the_guess_for_an_unknown_annotation(name):
    said = errors(with_pod(f"annotations: {{tls-render.dev/{name}: 'true'}}"))
    assert "unknown annotation" in said and "serving-cert" in said and "skip" not in said


@pytest.mark.parametrize("key", ["tls-render.dev/call", "tls-render.io/calls", "TLS-Render/Calls"])
def test_a_misspelt_annotation_gets_its_name(key):
    assert "Did you mean tls-render.dev/calls?" in errors(with_pod(f"annotations: {{{key}: a}}"))


def test_a_request_that_is_written_as_a_label_does_not_pass_in_silence():
    request = "{tls-render.dev/calls: feast-example-online}"
    assert "does nothing as a label" in errors(with_pod(own=f"labels: {request}"))
    assert "does nothing as a label" in errors(with_pod(in_template=f"labels: {request}"))
    both = with_pod(f"labels: {request}, annotations: {request}")
    assert "tls-render.dev/calls.ml.feast-example-online" in render(both).text


def test_a_request_on_the_job_of_a_cron_job_does_not_pass_in_silence():
    job = parsed(with_pod("annotations: {tls-render.dev/trust: 'true'}").partition("---")[2])
    cron = {"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "nightly"}}
    said = errors(cron | {"spec": {"jobTemplate": {key: job[key] for key in ("metadata", "spec")}}})
    assert "jobTemplate.metadata.annotations[tls-render.dev/trust]: does nothing" in said


@pytest.mark.parametrize("between", [" ", "\n", ",\n", " , "])
def test_the_services_of_calls_may_be_apart_by_commas_spaces_or_lines(between):
    text = render(calling(f"feast-example-online{between}shop/orders{between}")).text
    found = set(re.findall(r"tls-render.dev/calls\.(\S+):", text))
    assert found >= {"ml.feast-example-online", "shop.orders"}


@pytest.mark.parametrize(
    ("value", "said"),
    [
        ("orders:443", "as in orders."),
        ("orders.shop", "as in shop/orders."),
        ("orders.shop.svc.cluster.local", "as in shop/orders."),
        ("https://orders.shop.svc:8443/health", "as in shop/orders."),
        ("orders.example.com", "in lower case with no port"),
        ("shop/orders:443", "in lower case with no port"),
        ("Orders", "in lower case with no port"),
        (["orders"], "must be text with commas between the names, not a list"),
    ],
)
def test_an_address_in_calls_is_refused_with_what_to_write(value, said):
    assert said in errors(calling(value))


@pytest.mark.parametrize("kind", ["TlsCheck", "Config"])
def test_an_unknown_kind_of_ours_is_not_passed_on(kind):
    said = errors(STORE, config() | {"kind": kind})
    assert f"{kind} test: kind: is not a kind" in said and "TLSCheck" in said


def test_braces_in_free_text_warn_only_if_they_are_helms():
    def warnings(text):
        return render(RAY.replace('num-cpus: "0"', f'resources: "{text}"')).warnings

    assert "resources: looks like an unrendered template" in warnings("a-{{- .Values.gpus }}")
    assert "template" not in warnings("{{ .Data.password }}")


@pytest.mark.parametrize(
    ("version", "kind"), [("workload.codeflare.dev/v1beta2", "AppWrapper"), ("v1", "Template")]
)
def test_a_cluster_inside_another_object_does_not_pass_in_silence(version, kind):
    wrapper = {"apiVersion": version, "kind": kind}
    wrapper["metadata"] = {"name": "a", "namespace": "ml"}
    wrapper["spec"] = {"components": [{"template": parsed(RAY)}]}
    objects = render(wrapper)
    assert objects == [wrapper]
    assert "components[0].template: this RayCluster is inside another object" in objects.warnings
    wrapper["metadata"]["annotations"] = {"tls-render.dev/skip": "true"}
    assert render(wrapper).warnings == ""


@pytest.mark.parametrize(
    ("version", "kind"),
    [
        ("vertexai.gcp.upbound.io/v1beta1", "Featurestore"),
        ("aiplatform.cnrm.cloud.google.com/v1", "FeatureStore"),
        ("platform.example.com/v1", "RayCluster"),
        ("platform.example.com/v1", "RayClusters"),
    ],
)
def test_another_groups_kind_passes_through(version, kind):
    metadata = {"name": "a", "namespace": "ml"}
    theirs = {"apiVersion": version, "kind": kind, "metadata": metadata, "spec": {"b": 1}}
    objects = render(theirs)
    assert objects == [theirs] and objects.warnings == ""
    for typo in ("v1", "apps/v1", "ray.com/v1", "operator.feast.dev/v1", "kuberay.io/v1"):
        if not kind.endswith("s"):
            assert "would get no TLS" in errors(theirs | {"apiVersion": typo})


def test_all_problems_come_at_once_and_nothing_is_printed(tmp_path):
    folder = app(tmp_path, STORE.replace("onlineStore", "onlinStore"), RAY.replace("v1", "v9"))
    (folder / "third.yaml").write_text("a: [")
    done = run("build", folder, code=1)
    assert done.stdout == ""
    assert "input.yaml:13: FeatureStore ml/example: spec.services.onlinStore" in done.stderr
    assert "Did you mean onlineStore?" in done.stderr
    assert "ray.io/v9" in done.stderr and "third.yaml:2: not valid YAML" in done.stderr


@pytest.mark.parametrize("text", ["", "# nothing\n---\n", dump(config())])
def test_no_objects_is_an_error(text):
    assert "holds no Kubernetes objects" in run("build", "-", stdin=text, code=1).stderr


def test_a_missing_path_is_an_error():
    assert "No such file" in run("build", CHECKOUT / "nowhere.yaml", code=1).stderr


def test_a_file_that_notepad_renamed_is_not_passed_over(tmp_path):
    (app(tmp_path) / "tls-render.yaml").rename(tmp_path / "tls-render.yaml.txt")
    assert "because it ends in .txt" in run("build", tmp_path, "-n", "ml", code=1).stderr


def test_a_file_of_other_data_is_given_up_on():
    assert errors("---\n{}\n" * 1000).count("not a Kubernetes object") == 101


REPEATING = (
    "apiVersion: v1\nkind: Namespace\nmetadata:\n  name: ml\n  labels: {a: b}\n  labels: {c: d}\n"
)


@pytest.mark.parametrize(
    ("text", "line"),
    [
        (REPEATING, 6),
        ("kind: List\nitems:\n- " + REPEATING.replace("\n", "\n  "), 8),
        (
            '{"apiVersion": "v1", "kind": "Namespace",\n'
            '"metadata": {"name": "ml", "labels": {"a": "b"}, "labels": {"c": "d"}}}',
            2,
        ),
    ],
)
def test_a_repeated_key_takes_its_last_value_with_a_warning(text, line):
    done = run("build", "-", "--namespace=ml", stdin=f"{text}\n---\n{STORE}")

    assert load(done.stdout).one("Namespace")["metadata"]["labels"] == {"c": "d"}
    assert f"warning: stdin:{line}: Namespace ml: metadata.labels: is repeated" in done.stderr


@pytest.mark.parametrize(
    "text",
    [
        STORE.replace("  services:", "  feastProject: b\n  services:"),
        f"{STORE}---\n{dump(config())}spec: {{}}\n",
        "kind: List\nitems: [{apiVersion: v1, kind: A, metadata: {name: a}}]\nitems: []\n",
    ],
)
def test_a_repeated_key_is_an_error_in_what_we_edit_or_where_it_drops_objects(text):
    said = run("build", "-", "--namespace=ml", stdin=text, code=1).stderr
    assert re.search("^error: stdin:.* is repeated", said, re.MULTILINE)


def test_a_config_file_may_repeat_no_key(tmp_path):
    (tmp_path / "tls-render.yaml").write_text(dump(config(namespace="ml")) + "spec: {}\n")
    (tmp_path / "store.yaml").write_text(STORE)
    assert "spec: is repeated" in run("build", tmp_path, code=1).stderr


def test_a_key_that_replaces_a_merged_one_is_no_repeat():
    text = REPEATING.replace("labels: {a: b}", "<<: {labels: {a: b}}")
    assert run("build", "-", stdin=text).stderr == ""
