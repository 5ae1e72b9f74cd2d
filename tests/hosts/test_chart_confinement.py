"""What a chart can't make the sidecar's Helm do. Where it can, plain Helm shows that it would."""

import json
import os
import subprocess

import pytest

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
from tests.hosts.support import build, builtin, program, write
from tests.support import SEED, config, dump
from tests.system.harness.tools import need

pytestmark = pytest.mark.slow

OUTSIDE = "is outside the repository"
SONG = "sings-when-read"


@pytest.fixture
def outside(tmp_path):
    """A chart that no repository holds."""
    return write(tmp_path / "outside", small(SONG) | {"values.yaml": f"notes: {{a: {SONG}}}"})


def refused(sidecar, repo):
    said = sidecar.generate(repo, code=1)
    assert SONG not in said
    return said


def kustomized(repo, **fields):
    chart(repo / "app/charts/platform")
    return write(repo / "app", {"kustomization.yaml": fields, "tls-render.yaml": config()})


def test_no_field_names_a_file_outside(sidecar, repo, outside):
    values, ours = str(outside / "values.yaml"), {"name": "platform"}
    chart(repo / "chart")
    for helm in ({"chart": str(outside)}, {"chart": "../" * 30 + "no"}, {"valuesFiles": [values]}):
        app(repo, **helm)
        assert OUTSIDE in refused(sidecar, repo), helm

    app(repo)
    write(repo / "chart", small("a", {"name": "b", "repository": f"file://{outside}"}))
    assert OUTSIDE in refused(sidecar, repo)

    for fields in (
        {"helmCharts": [{"name": str(outside)}]},
        {"helmCharts": [{"name": "outside"}], "helmGlobals": {"chartHome": str(outside.parent)}},
        {"helmCharts": [ours | {"valuesFile": values}]},
        {"HelmCharts": [ours | {"ADDITIONALVALUESFILES": [values]}]},
    ):
        kustomized(repo, **fields)
        assert OUTSIDE in refused(sidecar, repo), fields


@pytest.mark.parametrize(
    ("link", "target"),
    [("templates/a.yaml", "templates/it.yaml"), ("charts/a", "."), ("values.yaml", "values.yaml")],
)
def test_a_link_in_a_chart_is_followed_only_within_the_repo(sidecar, repo, outside, link, target):
    file = chart(repo / "chart") / link
    file.parent.mkdir(exist_ok=True)
    file.unlink(missing_ok=True)
    file.symlink_to(outside / target)
    (repo / "chart/templates/ray.yaml").unlink()
    app(repo)
    assert OUTSIDE in refused(sidecar, repo)

    file.unlink()
    file.symlink_to(os.path.relpath(outside.rename(repo / "inside") / target, file.parent))
    assert SONG in sidecar.generate(repo).text


def test_a_link_that_loops_is_an_error(repo):
    (chart(repo) / "templates/again").symlink_to("..")

    assert "links to a folder above it" in build(repo, "-n", "ml", code=1)


def test_an_archive_reaches_nothing_outside(sidecar, repo, outside, tmp_path):
    (chart(repo / "chart") / "templates/a.yaml").symlink_to(outside / "templates/it.yaml")
    archive = pack(repo / "chart", repo / "chart.tgz")
    app(repo, chart="../chart.tgz")
    assert SONG not in sidecar.generate(repo).text

    written = tmp_path / "written"
    for name in (f"a/{written}", "a" + "/.." * 30 + str(written)):
        archive_of(archive, {"a/Chart.yaml": dump(metadata("a")).encode(), name: b"text"})
        assert "outside its chart" in refused(sidecar, repo)
    assert not written.exists()


def test_an_archive_cannot_fill_the_memory(tmp_path):
    archive = archive_of(tmp_path / "a.tgz", {"a/zeros": bytes(101 * 2**20)})

    assert "exceeds 100 MiB" in build(archive, "-n", "ml", code=1)


def test_no_chart_or_values_are_fetched(sidecar, repo, server):
    url, requests = server
    home = url.rpartition("/")[0]
    chart(repo / "chart")
    for helm in ({"chart": url}, {"valuesFiles": [url]}):
        app(repo, **helm)
        assert "the repository" in refused(sidecar, repo), helm

    app(repo)
    write(repo / "chart", small("a", {"name": "b", "repository": home}))
    assert "helm dependency build" in refused(sidecar, repo)

    for fields in (
        {"name": "absent", "repo": home},
        {"name": "absent", "repo": home.replace("http", "oci")},
        {"name": "platform", "valuesFile": url},
        {"name": "platform", "additionalValuesFiles": [url]},
    ):
        kustomized(repo, helmCharts=[fields])
        assert "the repository" in refused(sidecar, repo), fields
    assert requests == []


def schemas(url):
    """Each makes Helm load `url`."""
    return [
        {"properties": {"notes": {"allOf": [{"$ref": url}]}}},
        {"$dynamicRef": url},
        {"$schema": url},
        {"$id": url.replace("it.yaml", "own.json"), "$ref": "it.yaml"},
    ]


def test_no_schema_is_fetched(sidecar, repo, server, tmp_path):
    (url, requests), helm = server, Helm(tmp_path)
    app(repo)
    for schema in schemas(url):
        folder = chart(repo / "chart", {"values.schema.json": json.dumps(schema)})

        assert "the values are not validated" in sidecar.generate(repo).warnings
        assert requests == []

        helm.template(folder, code=1)
        assert requests.pop() == "/it.yaml"


def test_no_schema_is_fetched_for_a_dependency(sidecar, repo, server):
    url, requests = server
    schema = {"values.schema.json": json.dumps({"$ref": url}).replace("$", "\\u0024")}
    folder = chart(repo / "chart", below("charts/a", small("a") | schema))
    pack(write(repo / "c", small("c") | schema), repo / "b/charts/c.tgz")
    pack(write(repo / "b", small("b")), folder / "charts/b.tgz")
    app(repo)

    assert sidecar.generate(repo).warnings.count("the values are not validated") == 2
    assert requests == []


def test_a_schema_reads_no_file(sidecar, repo, tmp_path):
    canary = write(tmp_path, {"it.json": json.dumps({"required": [SONG]})}) / "it.json"
    folder = chart(repo / "chart", {"values.schema.json": json.dumps({"$ref": str(canary)})})
    app(repo)

    assert sidecar.generate(repo).one("RayCluster")
    assert SONG in Helm(tmp_path).template(folder, code=1)


def test_a_schema_that_refers_to_itself_still_validates(sidecar, repo, server):
    url, requests = server
    schema = {"$schema": "http://json-schema.org/draft-07/schema#", "$id": f"{url}?"}
    schema |= {"allOf": [{"$ref": "#/definitions/a"}], "definitions": {"a": {"required": ["b"]}}}
    chart(repo / "chart", {"values.schema.json": json.dumps(schema)})
    app(repo)

    assert "missing property 'b'" in refused(sidecar, repo)
    assert requests == []


def test_a_template_looks_up_no_host_and_no_cluster(sidecar, repo, server, tmp_path):
    url, requests = server
    looks = config_map(
        "looks",
        host='{{ getHostByName "localhost" | quote }}',
        secrets='{{ lookup "v1" "Secret" "" "" | toJson | quote }}',
    )
    folder = chart(repo / "chart", {"templates/notes.yaml": looks})
    app(repo)

    objects = sidecar.generate(repo, env={"HELM_KUBEAPISERVER": url})

    assert objects.one("ConfigMap")["data"] == {"host": "", "secrets": "{}"} and requests == []
    assert Helm(tmp_path).template(folder, "--enable-dns").one("ConfigMap")["data"]["host"]


def test_a_template_reads_no_variable_and_no_file_beside_the_chart(sidecar, repo, outside):
    names = [str(outside / "values.yaml"), "../beside.txt", "own.txt"]
    reads = {f"file{n}": f'{{{{ .Files.Get "{name}" | quote }}}}' for n, name in enumerate(names)}
    files = {"templates/notes.yaml": config_map("reads", **reads), "own.txt": "own"}
    folder = chart(repo / "chart", files | {"../beside.txt": SONG})
    app(repo)
    assert [*sidecar.generate(repo).one("ConfigMap")["data"].values()] == ["", "", "own"]

    write(folder, {"templates/notes.yaml": config_map("reads", home='{{ env "HOME" }}')})
    assert 'function "env" not defined' in refused(sidecar, repo)


def test_a_template_that_never_ends_is_stopped(sidecar, repo):
    loops = "{{ range until 99999 }}{{ range $.Values.many }}{{ end }}{{ end }}"
    many = '{{ $_ := set .Values "many" (until 99999) }}'
    chart(repo / "chart", {"templates/a.yaml": many + loops})
    app(repo)

    said = sidecar.generate(repo, env={"TLS_RENDER_TIMEOUT": "1"}, code=1)

    assert "helm did not finish within 1 seconds" in said


def test_a_name_template_is_not_run(sidecar, repo, tmp_path):
    name = '{{ if getHostByName "localhost" }}resolved{{ end }}'
    folder = kustomized(repo, helmCharts=[{"name": "platform", "nameTemplate": name}])

    assert "nameTemplate: must be a plain name" in refused(sidecar, repo)
    plain = Helm(tmp_path).template(folder / "charts/platform", "--name-template", name)
    assert plain.one("RayCluster", "resolved")


def test_kustomize_is_never_left_to_run_helm(sidecar, repo):
    kustomized(repo, generators=[dump(builtin("HelmChartInflationGenerator", name="platform"))])
    assert "List the chart under helmCharts" in refused(sidecar, repo)

    kustomized(repo, helmChartInflationGenerator=[{"chartName": "platform", "helmBin": "trap"}])
    assert "kustomize edit fix" in refused(sidecar, repo)


def test_helm_sees_a_copy_and_no_seed_or_plugin(sidecar, repo, tmp_path):
    log, helm = tmp_path / "seen", Helm(tmp_path / "home")  # which has a plugin
    spy = f"""
import json, os, subprocess, sys
plugins = subprocess.check_output([{need("helm")!r}, "plugin", "list"], text=True)
print(json.dumps([sys.argv[1:], dict(os.environ), plugins]), file=open({str(log)!r}, "a"))
os.execv({need("helm")!r}, sys.argv)
"""
    env = helm.env | {"HELM_PLUGINS": str(tmp_path / "home/plugins"), "OTHER": "variable"}
    env |= {"PATH": program(tmp_path / "bin", "helm", spy)}
    assert b"tls-render" in subprocess.check_output([helm.program, "plugin", "list"], env=env)
    chart(repo / "chart")
    folder = app(repo, {"values.yaml": "{}"}, valuesFiles=["values.yaml"])

    assert sidecar.generate(repo, env=env).text == build(folder, env=env).text

    confined, free = map(json.loads, log.read_text().splitlines())
    for arguments, variables, plugins in (confined, free):
        assert SEED not in str(variables) and "TLS_RENDER_" not in str(variables)
        assert "tls-render" not in plugins
        assert "_cmp_server" not in str(arguments) and str(repo) not in str(arguments)
    assert "OTHER" in free[1] and not {"OTHER", "PATH"} & confined[1].keys()
