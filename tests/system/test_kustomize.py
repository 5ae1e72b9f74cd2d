"""The real kustomize and kubectl run us, and the other two hosts give the same objects."""

import json
import os
import shutil
import subprocess
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest
import yaml

from render.problems import Failure
from tests.custom.specs import custom
from tests.hosts.support import (
    CERT_MANAGER,
    EXEC,
    NOW,
    OVERLAYS,
    Sidecar,
    build,
    builtin,
    by_identity,
    example,
    finished,
    function,
    kustomize,
    overlay,
    ray,
    store,
    write,
)
from tests.support import SEED, config, dump, render, run, secret_file
from tests.system.harness.tools import need

GENERATOR = {"resources": None, "transformers": None, "generators": ["tls-render.yaml"]}
LISTED = {"resources": ["specs.yaml"]}


@pytest.fixture
def hosts(tmp_path):
    return Sidecar(tmp_path / "pod")


@pytest.fixture
def repo(tmp_path):
    return tmp_path / "repo"


def own_files(name):
    """Somebody's own TLS files, for the online server of the store with this name."""
    named = store()
    named["metadata"]["name"] = name
    secret = render(named).one("Secret", f"feast-{name}-online-tls")
    return {key: secret_file(secret, key).decode() for key in secret["data"]}


def deployment(name, annotations=None, **pod):
    labels = {"app": name}
    pod = {"containers": [{"name": "manager", "image": "example"}]} | pod
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name, "namespace": "system", "annotations": annotations or {"a": "b"}},
        "spec": {
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": pod},
        },
    }


def volumes_of(workload):
    return dump(workload["spec"]["template"]["spec"]["volumes"])


def patch(kind, path, value):
    operation = {"op": "add", "path": path, "value": value}
    return {"target": {"kind": kind}, "patch": json.dumps([operation])}


@pytest.mark.parametrize("mode", ["standalone", "operator"])
@pytest.mark.parametrize("prefix", ["", "prod-"])
def test_generated_names_resolve_alike(hosts, repo, mode, prefix):
    feast, cluster, certificate = store(), ray(), own_files(f"{prefix}example")
    services = feast["spec"]["services"]
    services["onlineStore"]["server"]["tls"] = {"secretRef": {"name": "own"}}
    services["onlineStore"]["persistence"] = {
        "store": {"type": "redis", "secretRef": {"name": "stores"}}
    }
    head = cluster["spec"]["headGroupSpec"]["template"]["spec"]["containers"][0]
    head["envFrom"] = [{"secretRef": {"name": "token"}}]
    folder = overlay(
        repo,
        feast,
        cluster,
        spec={
            "feast": {"mode": mode},
            "trust": {"sources": [{"configMap": "cas"}, {"publicRoots": False}]},
            "proxy": {"https": {"secretKeyRef": {"name": "proxy", "key": "url"}}},
        },
        files=certificate,
        namePrefix=prefix,
        configMapGenerator=[{"name": "cas", "files": ["ca.crt"]}],
        secretGenerator=[
            {"name": "own", "files": list(certificate)},
            {"name": "stores", "literals": ["redis=connection_string: redis:6379"]},
            {"name": "proxy", "literals": ["url=http://proxy:3128"]},
            {"name": "token", "literals": ["RAY_AUTH_MODE=token", "RAY_AUTH_TOKEN=example"]},
        ],
    )

    objects = hosts.everywhere(folder)

    for name in ("own", "stores", "proxy", "token"):
        [final] = [each for each in objects.names("Secret") if each.startswith(f"{prefix}{name}-")]
        assert objects.text.count(final) > 1, f"nothing refers to {final}"
    assert "which kustomize renamed" not in objects.warnings


def reads(*names):
    cluster = ray()
    head = cluster["spec"]["headGroupSpec"]["template"]["spec"]["containers"][0]
    head["envFrom"] = [{"configMapRef": {"name": name}} for name in names]
    return cluster


def read_by_the_head(objects):
    head = objects.one("RayCluster")["spec"]["headGroupSpec"]["template"]["spec"]["containers"][0]
    return sorted(each["configMapRef"]["name"] for each in head["envFrom"])


def test_any_data_gives_the_hash_suffix_that_kustomize_does(hosts, repo):
    files = {"text": '<a> & \u2028 é \U0001f600 \x01 \b \f \t \\ "\r\n', "odd": "0644"}
    generator = [
        {"name": "empty"},
        {"name": "text", "files": list(files), "literals": ["n=1", "on=yes", "d=2026-01-01"]},
        {"name": "binary", "files": ["binary"]},
        {"name": "fixed", "literals": ["a=b"], "options": {"disableNameSuffixHash": True}},
    ]
    cluster = reads(*(each["name"] for each in generator))
    folder = overlay(repo, cluster, files=files, configMapGenerator=generator)
    (folder / "binary").write_bytes(b"\xff\x00")

    objects = hosts.everywhere(folder)

    assert read_by_the_head(objects) == sorted(objects.names("ConfigMap"))


def test_the_component_carries_a_suffix_that_an_outer_layer_changes(repo):
    generator = [{"name": "bucket", "literals": ["A=b"]}]
    shutil.copytree(OVERLAYS / "references", repo / "references")
    overlay(repo, reads("bucket"), configMapGenerator=generator, components=["../references"])
    merged = [{"name": "bucket", "behavior": "merge", "literals": ["A=c"]}]
    outer = {"resources": ["../app"], "configMapGenerator": merged}

    objects = kustomize(write(repo / "outer", {"kustomization.yaml": outer}))

    assert read_by_the_head(objects) == objects.names("ConfigMap")
    assert read_by_the_head(objects) != read_by_the_head(kustomize(repo / "app"))


HEADS_ENV = "/spec/headGroupSpec/template/spec/containers/0/envFrom"


@pytest.mark.parametrize("where", ["inline", "escaped", "file", "component", "outer"])
def test_a_reference_that_only_a_patch_sets_follows(hosts, repo, where):
    adds = patch("RayCluster", HEADS_ENV, [{"configMapRef": {"name": "bucket"}}])
    component = {"apiVersion": "kustomize.config.k8s.io/v1alpha1", "kind": "Component"}
    write(repo / "part", {"kustomization.yaml": component | {"patches": [adds]}})
    write(repo / "base", {"kustomization.yaml": LISTED, "specs.yaml": ray()})
    fields = {
        "inline": {"patches": [adds]},
        "escaped": {"patches": [adds | {"patch": adds["patch"].replace("Ref", r"\u0052ef")}]},
        "file": {"patches": [{"target": adds["target"], "path": "patch.json"}]},
        "component": {"components": ["../part"]},
        "outer": {"patches": [adds], "resources": ["../base"]},
    }[where]
    files = {"patch.json": adds["patch"]} if where == "file" else {}
    generator = [{"name": "bucket", "literals": ["A=b"]}]
    specs = [] if where == "outer" else [ray()]
    folder = overlay(repo, *specs, files=files, configMapGenerator=generator, **fields)

    objects = hosts.everywhere(folder)

    assert read_by_the_head(objects) == objects.names("ConfigMap") != ["bucket"]


def test_a_reference_that_a_fetched_patch_sets_follows(repo, tmp_path):
    adds = patch("RayCluster", HEADS_ENV, [{"configMapRef": {"name": "bucket"}}])
    served = write(tmp_path / "served", {"patch.json": adds["patch"]})
    handler = partial(SimpleHTTPRequestHandler, directory=served)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/patch.json"
        patches = [{"target": adds["target"], "path": url}]
        generator = [{"name": "bucket", "literals": ["A=b"]}]
        objects = build(overlay(repo, ray(), patches=patches, configMapGenerator=generator))
        server.shutdown()

    assert read_by_the_head(objects) == objects.names("ConfigMap") != ["bucket"]


def test_a_name_from_outside_the_build_is_left_alone(hosts, repo):
    generator = [{"name": "bucket", "literals": ["A=b"]}]
    fields = {"configMapGenerator": generator, "namePrefix": "prod-"}
    objects = hosts.everywhere(overlay(repo, reads("elsewhere"), **fields))
    assert read_by_the_head(objects) == ["elsewhere"]


def test_what_a_notebook_names_follows_too(hosts, repo):
    notebook = custom("Notebook", {"tls-render.dev/trust": "true"})
    proxy = {"proxy": {"https": {"secretKeyRef": {"name": "proxy", "key": "url"}}}}
    generator = [{"name": "proxy", "literals": ["url=http://proxy:3128"]}]
    fields = {"secretGenerator": generator, "namePrefix": "prod-"}

    objects = hosts.everywhere(overlay(repo, notebook, spec=proxy, **fields))

    assert objects.names("Secret")[0] in dump(objects.one("Notebook"))


def test_a_token_a_pull_secret_and_a_claim_follow(hosts, repo):
    cluster = ray()
    cluster["spec"]["authOptions"] = {"mode": "token", "secretName": "token"}
    cluster["spec"]["headGroupSpec"]["template"]["spec"] |= {
        "imagePullSecrets": [{"name": "pull"}],
        "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}],
    }
    claim = {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"}}
    generator = [{"name": name, "literals": ["auth_token=x"]} for name in ("token", "pull")]
    fields = {"secretGenerator": generator, "namePrefix": "prod-"}

    objects = hosts.everywhere(overlay(repo, cluster, claim, **fields))

    written = dump(objects.one("RayCluster"))
    for name in ("token-", "pull-", "data"):
        [final] = [
            n for each in objects if (n := each["metadata"]["name"]).startswith(f"prod-{name}")
        ]
        assert final in written
    assert objects.warnings == ""


def test_stores_and_clients_follow_a_prefix(hosts, repo):
    remote = store() | {"metadata": {"name": "edge"}}
    remote["spec"]["services"] = {"registry": {"remote": {"feastRef": {"name": "example"}}}}
    asks = {"tls-render.dev/feast-client": "example", "tls-render.dev/ray-client": "training"}
    model = deployment("model", asks)
    job = model | {"apiVersion": "kubeflow.org/v1", "kind": "PyTorchJob"}
    job["spec"] = {"pytorchReplicaSpecs": {"Master": {"template": model["spec"]["template"]}}}
    folder = overlay(repo, store(), remote, ray(), model, job, namePrefix="prod-")

    objects = hosts.everywhere(folder)

    edge = objects.one("ConfigMap", "feast-prod-edge-client")
    assert "feast-prod-example-registry.ml.svc" in edge["data"]["feature_store.yaml"]
    assert "feast-prod-example-client" in volumes_of(objects.one("Deployment", "prod-model"))
    assert "feast-prod-example-client" in str(objects.one("PyTorchJob"))
    assert "not in the input" not in objects.warnings


def test_a_webhook_follows_its_service(hosts, repo):
    asks = {"tls-render.dev/serving-cert": "hook-tls"}
    service = {
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"name": "hook", "namespace": "system", "annotations": asks},
        "spec": {"selector": {"app": "operator"}, "ports": [{"port": 443}]},
    }
    webhook = {
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": "hook", "annotations": {"tls-render.dev/inject-ca": "true"}},
        "webhooks": [
            {"name": "a.example.com", "clientConfig": {"service": service["metadata"].copy()}}
        ],
    }
    del webhook["webhooks"][0]["clientConfig"]["service"]["annotations"]
    operator = deployment("operator", {"tls-render.dev/watch-namespaces": "a"})
    spec = {"issuer": {"type": "cert-manager", "issuerRef": {"name": "corp"}}}
    folder = overlay(repo, service, webhook, operator, spec=spec, namePrefix="prod-")

    objects = hosts.everywhere(folder, apis=["cert-manager.io/v1"])

    hook = objects.one("ValidatingWebhookConfiguration")
    assert hook["metadata"]["annotations"]["cert-manager.io/inject-ca-from"].startswith("ml/")
    assert hook["webhooks"][0]["namespaceSelector"]


def test_two_copies_of_a_base_keep_their_own_references(hosts, repo):
    feast = store()
    feast["spec"]["services"]["onlineStore"]["server"]["tls"] = {"secretRef": {"name": "own"}}
    for team in "ab":
        certificate = own_files(f"{team}-example")
        generator = [{"name": "own", "files": list(certificate)}]
        layer = LISTED | {"namePrefix": f"{team}-", "secretGenerator": generator}
        write(repo / team, certificate | {"specs.yaml": feast, "kustomization.yaml": layer})

    objects = hosts.everywhere(overlay(repo, resources=["../a", "../b"]))

    for team in "ab":
        assert f"{team}-own-" in volumes_of(objects.one("Deployment", f"feast-{team}-example"))


def test_a_transformer_after_ours_edits_what_we_made(hosts, repo):
    history = patch("Deployment", "/spec/revisionHistoryLimit", 2)
    files = {
        "after.yaml": builtin("PatchTransformer", target=history["target"], path="patch.json"),
        "patch.json": history["patch"],
        "guard.yaml": example("dev/guard.yaml"),
    }
    order = ["tls-render.yaml", "guard.yaml", "after.yaml"]

    objects = hosts.everywhere(overlay(repo, store(), files=files, transformers=order))

    assert objects.one("Deployment")["spec"]["revisionHistoryLimit"] == 2
    assert b"PRIVATE KEY" in secret_file(objects.all("Secret")[0], "tls.key")


def test_plugins_may_be_inline_or_in_a_folder(hosts, repo):
    local = function()
    local["metadata"]["annotations"]["config.kubernetes.io/local-config"] = "true"
    plugins = {"resources": ["us.yaml", "guard.yaml"]}
    files = {"kustomization.yaml": plugins, "us.yaml": local}
    write(repo / "tls", files | {"guard.yaml": example("dev/guard.yaml")})
    fields = [{"path": "metadata/annotations", "create": True}]
    inline = dump(builtin("AnnotationsTransformer", annotations={"a": "b"}, fieldSpecs=fields))

    objects = hosts.everywhere(overlay(repo, ray(), transformers=[inline, "../tls"]))

    assert objects.one("RayCluster")["metadata"]["annotations"]["a"] == "b"
    assert objects.all("Secret")


def test_inline_plugins_run_before_those_in_files(hosts, repo):
    fields = [{"path": "metadata/annotations", "create": True}]
    inline = dump(builtin("AnnotationsTransformer", annotations={"a": "b"}, fieldSpecs=fields))

    objects = hosts.everywhere(overlay(repo, ray(), transformers=["tls-render.yaml", inline]))

    marked = [each["kind"] for each in objects if "a" in each["metadata"]["annotations"]]
    assert marked == ["RayCluster"]


def test_a_transformer_after_ours_may_refer_to_a_generated_secret(hosts, repo):
    pull = patch("Deployment", "/spec/template/spec/imagePullSecrets", [{"name": "pull"}])
    folder = overlay(
        repo,
        store(),
        files={"after.yaml": builtin("PatchTransformer", **pull)},
        transformers=["tls-render.yaml", "after.yaml"],
        secretGenerator=[{"name": "pull", "literals": ["a=b"]}],
        namePrefix="prod-",
    )

    objects = hosts.everywhere(folder)

    [used] = objects.one("Deployment")["spec"]["template"]["spec"]["imagePullSecrets"]
    assert used["name"] in objects.names("Secret")


def as_kubectl_reads(*build_command):
    text = subprocess.check_output(build_command, env=os.environ | NOW | {"TLS_RENDER_SEED": SEED})
    # Removing a label that is not there makes kubectl print each object, with no cluster.
    command = [need("kubectl"), "label", "--local", "-f-", "x-", "-o", "jsonpath={@}{'\\n'}"]
    lines = subprocess.check_output(command, input=text).splitlines()
    return by_identity([json.loads(line) for line in lines if line.startswith(b"{")])


def test_scalars_mean_the_same_in_every_host(hosts, repo, shared_cases):
    text = (shared_cases / "scalars.yaml").read_text()
    folder = overlay(repo, ray(), text, spec={"issuer": {"issuedAt": "2026-11-01"}})
    listing = (folder / "kustomization.yaml").read_text()
    listing += "configMapGenerator: [{name: plain, options: {disableNameSuffixHash: yes}}]\n"
    bare = (folder / "tls-render.yaml").read_text().replace('"2026-11-01"', "2026-11-01")
    write(folder, {"kustomization.yaml": listing, "tls-render.yaml": bare})
    without_us = as_kubectl_reads(need("kustomize"), "build", "--enable-alpha-plugins", folder)

    with_us, built = as_kubectl_reads("kustomize", "build", *EXEC, folder), build(folder)

    assert with_us == as_kubectl_reads("tls-render", "build", folder)
    assert with_us["Scalars", "ml", "scalars"] == without_us["Scalars", "ml", "scalars"]
    assert built.one("ConfigMap", "plain")
    assert hosts.generate(repo).text == built.text


def test_local_objects_are_not_rendered(hosts, repo):
    feast = store()
    feast["metadata"]["annotations"] = {"config.kubernetes.io/local-config": "true"}

    assert not hosts.everywhere(overlay(repo, feast, ray())).all("Deployment")


def test_resources_on_a_transformer_is_a_warning(repo):
    folder = overlay(repo, ray(), spec={"resources": ["other.yaml"]})

    for objects in (kustomize(folder), build(folder)):
        assert "spec.resources: is not read, because this is a transformer" in objects.warnings


def test_a_generator_takes_the_namespace_that_lists_it(hosts, repo):
    feast = store()
    feast["metadata"]["namespace"] = "elsewhere"
    base = overlay(repo, feast, spec=LISTED, **GENERATOR).rename(repo / "inner")
    outer = {"kustomization.yaml": {"resources": ["../inner"]}, "tls-render.yaml": function()}

    objects = hosts.everywhere(write(repo / "app", outer))

    assert {each["metadata"].get("namespace", "ml") for each in objects} == {"ml"}
    assert "elsewhere" not in objects.text
    assert objects.text == build(base).text


@pytest.mark.parametrize(
    ("spec", "fields", "message"),
    [
        (LISTED, {"namePrefix": "a-"}, "namePrefix would rename"),
        (LISTED, {"nameSuffix": "-a"}, "nameSuffix would rename"),
        ({}, {}, "spec.resources: is needed in a generator"),
        (LISTED | {"issuer": {"type": "cert-manager"}}, {}, "would move Certificate cert-manager/"),
    ],
)
def test_a_generator_points_to_the_transformer(hosts, repo, spec, fields, message):
    folder = overlay(repo, store(), spec=spec, **GENERATOR, **fields)

    for said in hosts.refused_everywhere(folder, CERT_MANAGER):
        assert message in said
        assert "under transformers" in said


def test_renaming_a_generators_output_is_noticed(hosts, repo):
    overlay(repo, store(), spec=LISTED, **GENERATOR).rename(repo / "inner")
    outer = {"resources": ["../inner"], "namePrefix": "prod-"}
    write(repo / "app", {"kustomization.yaml": outer, "tls-render.yaml": function()})

    assert "renamed afterwards" in hosts.generate(repo, code=1)


def test_a_generator_does_not_drop_another_that_it_lists(hosts, repo):
    overlay(repo, store(), spec=LISTED, **GENERATOR).rename(repo / "inner")
    folder = overlay(repo, ray(), spec={"resources": ["specs.yaml", "../inner"]}, **GENERATOR)

    for said in hosts.refused_everywhere(folder):
        assert "inner/kustomization.yaml, which has a render of its own" in said


def test_a_listed_config_is_read_as_kustomize_reads_it(hosts, repo):
    folder = overlay(repo, ray(), spec={"issuer": {"trustDomain": "placeholder"}})
    text = (folder / "tls-render.yaml").read_text().replace("placeholder", "no")

    assert hosts.everywhere(write(folder, {"tls-render.yaml": text})).all("Secret")


def copying(key):
    source = {"name": "feast-example-online-tls", "fieldPath": f"data.[{key}]"}
    target = {"select": {"kind": "Deployment"}, "fieldPaths": ["metadata.annotations.copy"]}
    return [{"source": source, "targets": [target | {"options": {"create": True}}]}]


def test_a_replacement_may_copy_a_certificate_but_no_key(hosts, repo):
    folder = overlay(repo, store(), spec=LISTED, replacements=copying("ca.crt"), **GENERATOR)
    objects = hosts.everywhere(folder)
    copied = objects.one("Deployment")["metadata"]["annotations"]["copy"]
    assert copied == objects.one("Secret", "feast-example-online-tls")["data"]["ca.crt"]

    overlay(repo, store(), spec=LISTED, replacements=copying("tls.key"), **GENERATOR)
    assert "moves a private key out of its Secret" in hosts.generate(repo, code=1)


def test_config_flag_reaches_a_generator(repo):
    folder = overlay(repo, store(), spec=LISTED, **GENERATOR)
    write(repo, {"other.yaml": config(issuer={"trustDomain": "other"})})

    chosen = build(folder, "--config", repo / "other.yaml")

    assert chosen.names("Secret") == build(folder).names("Secret")
    assert chosen.all("Secret") != build(folder).all("Secret")


def layered(repo, **outer):
    """A base that lists us, and an overlay of it."""
    overlay(repo, store(), ray(), components=None).rename(repo / "base")
    return overlay(repo, resources=["../base"], **outer)


def test_being_listed_in_base_and_overlay_changes_nothing(hosts, repo):
    files = {"guard.yaml": example("dev/guard.yaml")}
    folder = layered(repo, files=files, transformers=["tls-render.yaml", "guard.yaml"])

    objects = hosts.everywhere(folder)

    assert objects.text == build(repo / "base").text
    assert "may give other objects" not in objects.warnings


def test_base_and_overlay_must_agree(hosts, repo):
    for said in hosts.refused_everywhere(layered(repo, spec={"issuer": {"trustDomain": "b"}})):
        assert "One build has one configuration" in said


def test_a_folders_unlisted_config_is_not_ignored(repo):
    folder = layered(repo, spec={"issuer": {"trustDomain": "b"}}, transformers=None)

    assert "One build has one configuration" in build(folder, code=1)


@pytest.mark.parametrize("rename", [{"namePrefix": "prod-"}, {"namespace": "prod"}])
def test_a_rename_after_rendering_is_noticed(repo, rename):
    folder = layered(repo, **rename)
    said = kustomize(folder, code=1)
    assert "renamed afterwards" in said
    assert "is not in the input" not in said, "the CA is there, under its old name"

    # The command line renders last, so its certificates have the final names.
    objects = build(folder)
    assert f"ahead of an overlay's {next(iter(rename)).lower()}" in objects.warnings
    run("check", "-", stdin=objects.text, env=NOW)


def test_the_validator_fails_a_renamed_build(repo):
    fields = {"files": {"check.yaml": function("TLSCheck")}, "transformers": None}
    folder = layered(repo, validators=["check.yaml"], **fields)
    assert by_identity(kustomize(folder)) == by_identity(kustomize(repo / "base"))

    overlay(repo, resources=["../base"], validators=["check.yaml"], namePrefix="prod-", **fields)
    assert "renamed afterwards" in kustomize(folder, code=1)


def test_the_validator_runs_in_every_host(hosts, repo):
    files = {"check.yaml": function("TLSCheck", expiresWithin=400)}

    for said in hosts.refused_everywhere(
        overlay(repo, store(), files=files, validators=["check.yaml"])
    ):
        assert "expire" in said


def test_a_validator_under_transformers_does_not_empty_the_build(hosts, repo):
    files = {"check.yaml": function("TLSCheck")}
    folder = overlay(repo, ray(), files=files, transformers=["tls-render.yaml", "check.yaml"])

    for said in hosts.refused_everywhere(folder):
        assert "can't be listed under transformers" in said


def test_every_problem_reaches_the_user_through_kustomize(repo):
    cluster, feast = ray(), store()
    cluster["spec"]["headGroupSpec"]["enableIngress"] = True
    feast["apiVersion"] = "feast.dev/v9"

    said = kustomize(overlay(repo, cluster, feast), code=1)

    assert "RayCluster ml/training: spec.headGroupSpec.enableIngress" in said
    assert "feast.dev/v9 is not a known API version" in said


def kubectl_kustomize(folder, code=0):
    command = [need("kubectl"), "kustomize", "--enable-alpha-plugins", folder]
    return finished(command, code, env=os.environ | NOW | {"TLS_RENDER_SEED": SEED})


@pytest.mark.parametrize("role", ["transformer", "generator"])
def test_kubectl_runs_the_installed_plugin(repo, tmp_path, monkeypatch, role):
    monkeypatch.setenv("KUSTOMIZE_PLUGIN_HOME", str(tmp_path / "plug ins"))
    check = config() | {"kind": "TLSCheck"}
    files = {"tls-render.yaml": config(**LISTED if role == "generator" else {}), "c.yaml": check}
    # A package in the kustomization's folder must not be taken for ours.
    files["render/__init__.py"] = "raise SystemExit('imported from the repository')"
    fields = GENERATOR if role == "generator" else {"namePrefix": "prod-"}
    folder = overlay(repo, store(), ray(), files=files, validators=["c.yaml"], **fields)
    assert "plugin" in kubectl_kustomize(folder, code=1)

    run("install-plugin")

    assert by_identity(kubectl_kustomize(folder)) == by_identity(build(folder))
    write(folder, {"c.yaml": check | {"spec": {"expiresWithin": 400}}})
    assert "expire" in kubectl_kustomize(folder, code=1)


def test_kubectl_does_when_there_is_no_kustomize(repo, tmp_path):
    (tmp_path / "bin").mkdir()
    folder, path = overlay(repo, ray()), {"PATH": str(tmp_path / "bin")}
    assert "needs kustomize or kubectl on PATH" in build(folder, env=path, code=1)

    (tmp_path / "bin/kubectl").symlink_to(need("kubectl"))

    assert build(folder, env=path).text == build(folder).text


def test_a_remote_base_is_fetched_on_the_command_line_only(hosts, repo, tmp_path):
    remote = write(tmp_path / "remote", {"kustomization.yaml": LISTED, "specs.yaml": ray()})
    git = [need("git"), "-C", remote, "-c", "user.name=t", "-c", "user.email=t@example.com"]
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "Add"]):
        subprocess.run([*git, *arguments], check=True)
    folder = overlay(repo, resources=[remote.as_uri()])

    assert build(folder).one("RayCluster", "training", "ml")
    assert "`kustomize localize` copies it" in hosts.generate(repo, code=1)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"resources": ["gone.yaml"]}, "app/kustomization.yaml: gone.yaml does not exist"),
        ({"resources": ["."]}, "cycle detected"),
        ({"resources": ["../beside.yaml"]}, "not in or below this folder"),
        ({"patches": [{"path": "gone.yaml"}]}, "repo/app/gone.yaml"),
        ({"resource": ["specs.yaml"]}, 'unknown field "resource"'),
        ({"validators": ["tls-render.yaml"]}, "can't be listed under validators"),
        ({"files": {"kustomization.yml": "{}"}}, "holds both"),
        ({"files": {"kustomization.yaml": "- a"}}, "must be one mapping"),
    ],
)
def test_a_broken_kustomization_names_the_cause(repo, fields, message):
    need("kustomize")  # kubectl would stand in for it, with other words
    write(repo, {"beside.yaml": store()})

    said = build(overlay(repo, ray(), **fields), code=1)

    assert message in said
    assert "tls-render-" not in said, "it names the temporary copy"


CANARY = "c2VjcmV0"
LOGIN = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"}}


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"secretGenerator": [{"name": "a", "literals": [f"A={CANARY}", CANARY]}]}, "key=value"),
        ({"patches": [{"patch": f"kind: Secret\nstringData: {{a: {CANARY}}}"}]}, "unable to parse"),
        (GENERATOR | {"resources": ["specs.yaml"]}, "login"),
    ],
)
def test_kustomizes_error_quotes_no_secret(repo, fields, cause):
    login = LOGIN | {"stringData": {"a": "}", "b": CANARY}, "data": {"c": CANARY}}
    folder = overlay(repo, login, spec=LISTED, **fields)

    said = build(folder, code=1)

    assert cause in said
    assert CANARY not in said


def test_the_corpus_renders_alike(hosts, repo, shared):
    """Every sample that renders alone, with a prefix and namespace of its own."""
    layers = []
    for number, file in enumerate(sorted((shared / "corpus").glob("feast*/*.yaml"))):
        objects = list(filter(None, yaml.safe_load_all(file.read_text())))
        for each in objects:
            each["metadata"].pop("namespace", None)
        try:
            render(objects)
        except Failure:
            continue
        layer = LISTED | {"namespace": f"n{number}", "namePrefix": "p-"}
        layers.append(
            write(repo / f"n{number}", {"kustomization.yaml": layer, "specs.yaml": objects})
        )
    assert len(layers) > 20

    hosts.everywhere(overlay(repo, resources=[f"../{each.name}" for each in layers], namespace=""))
