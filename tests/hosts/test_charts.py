"""A chart as the input: `spec.helm`, a chart as PATH, and a kustomization's helmCharts."""

import json
import re
import shlex
import subprocess

import pytest

from render.apps import Renderer
from render.config.reading import Overrides
from render.sources.files import Disk
from render.sources.inputs import read_paths
from render.sources.keys import Keys
from tests.hosts.charts import (
    Helm,
    app,
    archive_of,
    below,
    chart,
    config_map,
    metadata,
    pack,
    small,
)
from tests.hosts.support import EXEC, NOW, build, by_identity, function, kustomize, write
from tests.samples import git
from tests.support import TODAY, config, dump, run
from tests.system.harness.tools import CHECKOUT, need

pytestmark = pytest.mark.slow

WITH_HELM = (*EXEC, "--enable-helm")


def workers(objects):
    return objects.one("RayCluster")["spec"]["workerGroupSpecs"][0]["replicas"]


def notes(objects):
    return json.loads(objects.one("ConfigMap")["data"]["notes"])


def test_every_way_to_name_a_chart_gives_the_same_bytes(sidecar, repo, tmp_path):
    folder = chart(repo / "chart")
    plain = Helm(tmp_path).template("platform", folder, "--namespace=ml").text
    expected = build("-", "-n", "ml", stdin=plain)
    assert expected.all("Secret")

    assert build(folder, "-n", "ml").text == expected.text
    assert build(folder / "Chart.yaml", "-n", "ml").text == expected.text
    assert build(app(repo)).text == expected.text
    assert build(repo / "app/tls-render.yaml").text == expected.text
    assert sidecar.generate(repo).text == expected.text

    write(folder, {"tls-render.yaml": config()})
    in_ml = {"ARGOCD_APP_NAMESPACE": "ml"}
    assert sidecar.generate(repo, "chart", env=in_ml).text == expected.text

    archive = pack(folder, repo / "platform-1.2.0.tgz")
    assert build(archive, "-n", "ml").text == expected.text
    app(repo, chart=f"../{archive.name}")
    assert sidecar.generate(repo).text == expected.text


def test_the_example_of_the_docs(sidecar, repo):
    page = (CHECKOUT / "docs/helm.md").read_text()
    pack(chart(repo / "chart"), repo / "charts/ray-cluster-1.7.0.tgz")
    files = {"tls-render.yaml": re.search("```yaml\n(.*?)```", page, re.DOTALL)[1]}
    folder = write(repo / "apps/training", files | {"values.yaml": "workers: 3"})

    objects = sidecar.generate(repo, "apps/training")

    assert objects.one("RayCluster", "training", "ml") and workers(objects) == 3
    assert build(folder).text == objects.text


def test_later_values_win_however_they_were_saved(repo):
    chart(repo / "chart")
    folder = app(
        repo, {"a.yaml": "workers: 2\nnotes: {a: 1}"}, valuesFiles=["a.yaml", "b, #1%.yaml"]
    )
    (folder / "b, #1%.yaml").write_text("workers: 3\r\nnotes: {b: é}\r\n", encoding="utf-16")

    objects = build(folder)

    assert workers(objects) == 3 and notes(objects) == {"a": 1, "b": "é"}


def test_manifests_beside_the_config_are_read_and_other_values_are_not(repo):
    files = {"helm-values.yaml": config_map("beside"), "values-prod.yaml": "workers: 5"}
    folder = app(repo, files | {"env/a.yaml": "{}"}, chart="vendored", valuesFiles=["env/a.yaml"])
    chart(folder / "vendored")

    objects = build(folder)

    assert objects.names("ConfigMap") == ["beside", "platform-notes"]
    assert workers(objects) == 1 and "file-not-read" not in objects.warnings

    write(folder, {"helm-values.yaml": config_map("beside", a="[")})
    assert "helm-values.yaml:" in build(folder, code=1)


def test_every_file_of_an_app_is_read_through_its_disk(repo):
    seen = set()

    class Watched(Disk):
        def read(self, path, at=None):
            seen.add(path.resolve())
            return super().read(path, at)

    wanted = {"name": "common", "version": "1.0.0", "repository": "file://../common"}
    chart(repo / "chart", {"Chart.yaml": metadata("platform", wanted), ".helmignore": "*.md"})
    write(repo / "common", small("common"))
    folder = app(repo, {"../values.yaml": "{}"}, valuesFiles=["../values.yaml"])
    files = {each.resolve() for each in repo.rglob("*") if each.is_file()}
    write(repo / "chart", {"README.md": "Ignored."})

    read_paths([folder], None, Renderer(Overrides(), Keys(None), TODAY, Watched()))

    assert seen == files


def test_a_chosen_config_gives_a_chart_its_release(repo):
    folder = app(repo, {"values.yaml": "workers: 4"}, releaseName="a", valuesFiles=["values.yaml"])

    objects = build(chart(repo / "other"), "--config", folder / "tls-render.yaml")

    assert objects.one("RayCluster", "a", "ml") and workers(objects) == 4


def test_a_config_that_lists_its_resources_keeps_a_chart_out(repo):
    files = {"tls-render.yaml": config(resources=["it.yaml"]), "it.yaml": config_map("only")}

    assert [each["kind"] for each in build(chart(repo, files))] == ["ConfigMap"]


def test_preview_check_and_diff_read_charts(repo):
    chart(repo / "chart")
    folder = app(repo, {"values.yaml": "{}"}, valuesFiles=["values.yaml"])
    git(repo, "init")
    git(repo, "add", ".")
    git(repo, "commit", "--message=first")
    assert "RayCluster ml/platform" in run("preview", folder, seed=None, env=NOW).stdout
    assert "7 objects" in run("check", "--render", folder, seed=None, env=NOW).stdout
    assert not run("diff", "HEAD", "app", cwd=repo, env=NOW).stdout

    write(folder, {"values.yaml": "feast: true"})

    assert "feast-platform" in run("diff", "HEAD", "app", cwd=repo, env=NOW, code=1).stdout


def test_a_chart_gets_what_argo_cd_would_give_it(sidecar, repo):
    facts = config_map(
        "facts",
        version="{{ .Capabilities.KubeVersion.Minor | quote }}",
        ray='{{ .Capabilities.APIVersions.Has "ray.io/v1" | quote }}',
    )
    hook = config_map("{0}").replace("\ndata:", "\n  annotations: {{helm.sh/hook: {0}}}\ndata:")
    files = {f"templates/{name}.yaml": hook.format(name) for name in ("test", "post-install")}
    chart(repo / "chart", files | {"templates/facts.yaml": facts, "crds/a.yaml": config_map("crd")})
    app(repo)

    objects = sidecar.generate(repo, env={"KUBE_VERSION": "1.29.3"})

    assert objects.one("ConfigMap", "facts")["data"] == {"version": "29", "ray": "true"}
    assert objects.names("ConfigMap") == ["crd", "facts", "platform-notes", "post-install"]


def test_what_helm_allows_a_chart_is_no_error(repo):
    twice = config_map("twice", a="first") + "  a: last\n"
    hook = config_map("twice").replace(
        "\ndata:", "\n  annotations: {helm.sh/hook: pre-install}\ndata:"
    )
    chart(repo / "chart", {"templates/a.yaml": twice, "templates/b.yaml": hook})

    data = [each["data"] for each in build(app(repo)).all("ConfigMap")]

    assert {"a": "last"} in data and None in data


def test_a_client_that_is_an_early_hook_is_warned_of(repo):
    asked = {"helm.sh/hook": "pre-install,pre-upgrade", "tls-render.dev/ray-client": "platform"}
    job = {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "a", "annotations": asked}}
    job["spec"] = {"template": {"spec": {"containers": [{"name": "a", "image": "a"}]}}}
    chart(repo / "chart", {"templates/job.yaml": job})

    assert "Make it a post-install hook" in build(app(repo)).warnings


@pytest.mark.parametrize(("value", "varies"), [("randAlphaNum 30", True), ('"randAlpha"', False)])
def test_a_chart_that_varies_is_warned_of(repo, value, varies):
    chart(repo / "chart", {"templates/a.yaml": config_map("a", key=f"{{{{ {value} | quote }}}}")})

    assert ("other objects at each run" in build(app(repo)).warnings) == varies


def test_dependencies_come_from_folders_archives_and_paths(sidecar, repo):
    wanted = [{"name": name, "version": "1.0.0"} for name in ("unpacked", "packed", "sibling")]
    wanted[1] |= {"repository": "https://charts.example.com"}
    wanted[2] |= {"repository": "file://../sibling"}
    wanted += [{"name": "off", "version": "1.0.0", "condition": "feast"}]
    files = below("charts/unpacked", small("unpacked")) | below("charts/off", small("off"))
    folder = chart(repo / "chart", files | {"Chart.yaml": metadata("platform", *wanted)})
    write(repo / "sibling", small("sibling"))
    pack(write(repo / "b", small("inner")), repo / "a/charts/inner-1.0.0.tgz")
    pack(write(repo / "a", small("packed")), folder / "charts/packed-1.0.0.tgz")
    app(repo)

    names = sidecar.generate(repo).names("ConfigMap")

    assert names == ["inner", "packed", "platform-notes", "sibling", "unpacked"]


@pytest.mark.parametrize(
    "rules",
    [
        "# a\n\n*.txt\n",
        "docs/\n/b.md\r\n",
        "docs/*.md\nb.md/\n.*",
        "[^a].md\n\\a.txt",
        "!*[a-su-z]",
    ],
)
def test_helmignore_means_what_it_means_to_helm(repo, tmp_path, rules):
    listing = '"{{ range $name, $_ := .Files.Glob "**.{md,txt}" }}{{ $name }} {{ end }}"'
    names = ["a.txt", "b.md", ".c.md", "docs/a.md", "docs/b.md", "docs/deep/c.md", "x/docs/d.md"]
    files = {"templates/notes.yaml": config_map("files", names=listing), ".helmignore": rules}
    folder = chart(repo, dict.fromkeys(names, "") | files)

    seen = build(folder, "-n", "ml").one("ConfigMap")

    assert seen["data"] == Helm(tmp_path).template(folder).one("ConfigMap")["data"]
    assert 0 < len(seen["data"]["names"].split()) < len(names)


def test_all_that_is_missing_is_named_with_how_to_vendor_it(repo):
    folder = app(repo, chart="oci://registry.example.com/ray", valuesFiles=["no.yaml"])

    said = build(folder, code=1)

    assert "spec.helm.chart: oci://registry.example.com/ray is not in the repository" in said
    assert "helm pull oci://registry.example.com/ray" in said
    assert "spec.helm.valuesFiles[0]: can't read" in said


@pytest.mark.parametrize("holder", ["chart", "chart/charts/inner"])
def test_a_missing_dependency_says_how_to_vendor_it(repo, holder):
    chart(repo / "chart")
    write(repo / holder, small("a", {"name": "redis", "repository": "https://example.com"}))

    said = build(app(repo), code=1)

    assert "depends on redis" in said and f"helm dependency build {repo / holder}`" in said


@pytest.mark.parametrize(
    ("files", "helm", "message"),
    [
        ({}, {"releaseName": "--help"}, "spec.helm.releaseName: must be a lower-case"),
        ({}, {"valueFiles": []}, "Did you mean valuesFiles?"),
        ({}, {"valuesFiles": "a.yaml"}, "must be a list"),
        ({}, {"chart": "../chart/templates"}, "has no Chart.yaml"),
        ({}, {"chart": "../chart/values.yaml"}, "is not a whole chart archive"),
        ({"bad.yaml": "a: ["}, {"valuesFiles": ["../chart/bad.yaml"]}, "chart/bad.yaml"),
        ({"Chart.yaml": "name: ["}, {}, "chart/Chart.yaml:"),
        ({"Chart.yaml": "[]"}, {}, "helm failed"),
        ({"values.schema.json": "{"}, {}, "values.schema.json: is not valid JSON"),
        ({"values.schema.json": '{"required": ["owner"]}'}, {}, "missing property 'owner'"),
        ({"templates/a.yaml": '{{ fail "set the owner" }}'}, {}, "a.yaml:1:3): set the owner"),
        (
            {"templates/a.yaml": "{apiVersion: v1, kind: Secret}"},
            {},
            "a.yaml: metadata: is missing",
        ),
        (small("a", {"name": "b", "repository": "file://."}), {}, "depend on itself"),
    ],
)
def test_bad_input(repo, files, helm, message):
    chart(repo / "chart", files)

    said = build(app(repo, **helm), code=1)

    assert message in said and "/tls-render-" not in said


def test_an_archive_that_was_cut_short(repo):
    archive = pack(chart(repo / "chart"), repo / "chart.tgz")
    whole = archive.read_bytes()
    for size in (0, 5, len(whole) // 2, len(whole) - 9):
        archive.write_bytes(whole[:size])
        assert "is not a whole chart archive" in build(archive, "-n", "ml", code=1), size


def test_an_archive_from_windows(tmp_path):
    need("helm")
    members = {"a\\Chart.yaml": json.dumps(metadata("a")), "a\\templates\\a.yaml": config_map("a")}
    archive = archive_of(
        tmp_path / "a.tgz", {name: text.encode() for name, text in members.items()}
    )

    assert build(archive, "-n", "ml").one("ConfigMap", "a")


def test_odd_names_in_an_archive(tmp_path):
    need("helm")
    members = {"a/Chart.yaml": dump(metadata("a")).encode()}
    members["a/templates/a.yaml"] = config_map("a").encode()
    archive = archive_of(tmp_path / "a.tgz", members | {"a/..data": b""})
    assert build(archive, "-n", "ml").one("ConfigMap", "a")

    archive_of(archive, members | {"a/b": b"", "a/b/c": b""})
    assert "a.tgz: can't unpack b/c" in build(archive, "-n", "ml", code=1)


def test_a_temporary_folder_may_have_a_comma(repo, tmp_path):
    chart(repo / "chart")
    folder = app(repo, {"values.yaml": "workers: 2"}, valuesFiles=["values.yaml"])
    (temporary := tmp_path / "Doe, J").mkdir()

    assert workers(build(folder, env={"TMPDIR": str(temporary)})) == 2


def test_out_may_be_inside_a_chart_only_if_helm_ignores_it(repo):
    arguments = (chart(repo), "-n", "ml", "--issuer=cert-manager", "--out", repo / "out/prod")
    assert "is inside the chart" in build(*arguments, code=1) and not (repo / "out").exists()

    write(repo, {".helmignore": "out/"})

    build(*arguments)
    build(*arguments, "--check")


def test_a_chart_needs_a_namespace_and_helm(repo):
    assert "a chart needs a namespace" in build(chart(repo), code=1)
    assert "needs helm on PATH" in build(repo, "-n", "ml", env={"PATH": ""}, code=1)


def inflating(folder, *charts, files=None, **fields):
    """A kustomization that has our chart where kustomize looks for it."""
    chart(folder / "charts/platform")
    listing = {"namespace": "ml", "transformers": ["tls-render.yaml"], "helmCharts": [*charts]}
    own = {"kustomization.yaml": listing | fields, "tls-render.yaml": function(namespace="ml")}
    return write(folder, own | (files or {}))


INLINE = {"valuesInline": {"workers": None, "notes": {"b": [2], "c": {"d": None}}}}


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"releaseName": "a", "namespace": "other", "includeCRDs": True, "skipTests": True},
        {"NameTemplate": "a", "skipHooks": True, "valuesFile": "a.yaml"},
        INLINE | {"additionalValuesFiles": ["a.yaml"]},
        INLINE | {"valuesFile": "a.yaml"},
        INLINE | {"valuesFile": "a.yaml", "valuesMerge": "replace"},
        {"valuesInline": {"workers": 7, "notes": {"e": 1}}, "valuesMerge": "merge"},
    ],
)
def test_helm_charts_give_what_kustomize_gives(repo, fields):
    test = config_map("test").replace("\ndata:", "\n  annotations: {helm.sh/hook: test}\ndata:")
    files = {"crds/a.yaml": config_map("crd", a="b"), "templates/test.yaml": test + "  a: b"}
    files = below("charts/platform", files) | {"a.yaml": "workers: 2\nnotes: {a: yes, b: [1]}"}
    folder = inflating(repo, {"name": "platform"} | fields, files=files, namePrefix="dev-")

    assert by_identity(build(folder)) == by_identity(kustomize(folder, WITH_HELM))


def test_a_base_with_a_chart_serves_two_namespaces(sidecar, repo):
    inflating(repo / "base", {"name": "platform"}, namespace=None, transformers=None)
    for name in ("a", "b"):
        listing = {"namespace": name, "namePrefix": f"{name}-", "resources": ["../base"]}
        write(repo / name, {"kustomization.yaml": listing})
    folder = inflating(repo / "app", namespace=None, resources=["../a", "../b"])

    objects = sidecar.generate(repo)

    assert [each["metadata"]["namespace"] for each in objects.all("RayCluster")] == ["a", "b"]
    assert by_identity(objects) == by_identity(kustomize(folder, WITH_HELM))


def test_an_older_kustomize_leaves_no_mark_on_a_charts_objects(repo, tmp_path):
    folder = inflating(repo, {"name": "platform"})
    (programs := tmp_path / "bin").mkdir()
    for name in ("helm", "kubectl"):
        (programs / name).symlink_to(need(name))

    objects = build(folder, env={"PATH": str(programs)})

    assert objects.all("Secret") and "helm-generated" not in objects.text


def test_a_chart_with_a_repo_is_vendored_as_the_error_says(repo):
    entry = {"name": "platform", "repo": "https://charts.example.com", "version": "2.0.0"}
    folder = inflating(repo, entry)  # which holds 1.2.0

    said = build(folder, code=1)

    command = shlex.split(re.search("`(.*)`", said)[1])
    assert "kustomization.yaml: helmCharts[0]: " in said
    assert command[:4] == ["helm", "pull", "--untar", "--untardir"]
    assert command[5:] == ["platform", "--repo", entry["repo"], "--version", "2.0.0"]
    newer = chart(repo / command[4] / "platform", {"values.yaml": "image: a\nworkers: 2"})
    assert workers(build(folder)) == workers(kustomize(folder, WITH_HELM)) == 2

    package = [need("helm"), "package", newer, "--version=2.0.0", "--destination", repo / "charts"]
    subprocess.run(package, check=True, capture_output=True)
    newer.rename(repo / "gone")
    assert workers(build(folder)) == 2


def test_chart_home_may_be_elsewhere_in_the_repo(sidecar, repo):
    chart(repo / "vendor/other", {"values.yaml": "image: a\nworkers: 6"})
    inflating(repo / "app", {"name": "other"}, helmGlobals={"chartHome": "../vendor"})

    assert workers(sidecar.generate(repo)) == 6


def test_a_remote_base_that_cannot_be_fetched_says_how_to_vendor_it(repo):
    folder = inflating(repo, resources=[f"file://{repo}/absent.git//base"])

    assert "`kustomize localize`" in build(folder, code=1)


def test_helm_charts_with_no_namespace_are_warned_of(repo):
    folder = inflating(repo, {"name": "platform"}, namespace=None)

    assert "Helm puts its objects in default" in build(folder).warnings


def test_a_misspelt_field_of_helm_charts(repo):
    said = build(inflating(repo, {"name": "platform", "valueFile": "a.yaml"}), code=1)

    assert (
        "helmCharts[0].valueFile: unknown field [invalid-field]\n  Did you mean valuesFile?" in said
    )


def test_a_generator_reads_its_chart_and_a_transformer_says_that_it_does_not(sidecar, repo):
    chart(repo / "chart")
    files = {"tls-render.yaml": function(helm={"chart": "../chart"}), "it.yaml": config_map("it")}
    listing = {"namespace": "ml", "generators": ["tls-render.yaml"]}
    folder = write(repo / "app", files | {"kustomization.yaml": listing})
    assert sidecar.everywhere(folder).one("RayCluster", "platform", "ml")

    for listing in ({"transformers": ["tls-render.yaml"]}, {}):
        write(folder, {"kustomization.yaml": listing | {"resources": ["it.yaml"]}})
        assert "spec.helm: is not read" in build(folder).warnings


def test_under_argo_cd_a_release_name_that_decides_names_must_be_given(sidecar, repo):
    write(repo / "chart", small("db") | {"templates/it.yaml": config_map("{{ .Release.Name }}")})
    app(repo)

    said = sidecar.generate(repo, env={"ARGOCD_APP_NAME": "team_shop"}, code=1)

    assert "spec.helm.releaseName: is not set" in said
    assert "set it to shop" in said and "set it to db" in said
    assert sidecar.generate(repo, env={"ARGOCD_APP_NAME": "db"}).names("ConfigMap") == ["db"]
    app(repo, releaseName="shop")
    assert sidecar.generate(repo).names("ConfigMap") == ["shop"]


def test_so_it_must_for_a_folder_that_is_a_chart(sidecar, repo):
    files = small("db") | {"templates/it.yaml": config_map("{{ .Release.Name }}")}
    write(repo / "app", files | {"tls-render.yaml": config()})
    assert 'set spec.helm.chart to "."' in sidecar.generate(repo, code=1)

    write(repo / "app", {"tls-render.yaml": config(helm={"chart": ".", "releaseName": "db"})})
    assert sidecar.generate(repo).names("ConfigMap") == ["db"]
