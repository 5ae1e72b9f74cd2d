"""Repositories to render, and the three hosts that render them."""

import json
import os
import shutil
import subprocess
import sys
import uuid
from pathlib import Path

import pytest
import yaml

from tests.hosts import unprivileged
from tests.support import SEED, checked, config, dump, load, run
from tests.system.harness.tools import CHECKOUT, need

NOW = {"TLS_RENDER_NOW": "2026-12-01"}
EXEC = ("--enable-alpha-plugins", "--enable-exec")
OVERLAYS = CHECKOUT / "overlays"
PLUGIN = yaml.safe_load((CHECKOUT / "plugin.yaml").read_text())
SIDECAR_PATCH = yaml.safe_load((CHECKOUT / "argocd/sidecar/repo-server.yaml").read_text())
[SIDECAR] = SIDECAR_PATCH["spec"]["template"]["spec"]["containers"]
UID = SIDECAR["securityContext"]["runAsUser"]
KUBERNETES = ("v1", "v1/Secret", "apps/v1", "apps/v1/Deployment", "ray.io/v1")
OPENSHIFT = (*KUBERNETES, "route.openshift.io/v1", "route.openshift.io/v1/Route")
CERT_MANAGER = (*KUBERNETES, "cert-manager.io/v1", "cert-manager.io/v1/Certificate")
CANARY = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "sings-when-read"}}


def example(name):
    return yaml.safe_load((OVERLAYS / name).read_text())


def store():
    return example("base/featurestore.yaml")


def ray():
    return example("base/raycluster.yaml")


def function(kind="TLSRender", **spec):
    """A config that kustomize runs, as the overlays write it."""
    metadata = example("dev/tls-render.yaml")["metadata"]
    return config(**spec) | {"kind": kind, "metadata": metadata}


def builtin(kind, **fields):
    return {"apiVersion": "builtin", "kind": kind, "metadata": {"name": "it"}} | fields


def write(folder, files):
    """Each value is text, or anything that `dump` takes."""
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content if isinstance(content, str) else dump(content))
    return folder


def overlay(repo, *resources, spec=None, files=None, **kustomization):
    """`repo`/app: a kustomization with us as its transformer, unless it says otherwise."""
    defaults = {"namespace": "ml", "resources": ["specs.yaml"], "transformers": ["tls-render.yaml"]}
    own = {
        "kustomization.yaml": defaults | kustomization,
        "specs.yaml": list(resources),
        "tls-render.yaml": function(**spec or {}),
    }
    return write(repo / "app", own | (files or {}))


def finished(command, code=0, **options):
    """The objects that a command printed. If it must fail, what it said."""
    done = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, timeout=180, **options
    )
    assert done.returncode == code, done.stderr
    return outcome(done, code)


def outcome(done, code):
    assert "Traceback" not in done.stderr and "This is a bug" not in done.stderr, done.stderr
    if code:
        assert done.stdout == ""
        return done.stderr
    return load(done.stdout, done.stderr)


def kustomize(folder, flags=EXEC, code=0, env=None):
    need("tls-render")
    variables = os.environ | NOW | {"TLS_RENDER_SEED": SEED} | (env or {})
    return finished([need("kustomize"), "build", *flags, folder], code, env=variables)


def build(*arguments, code=0, env=None, **options):
    done = run("build", *arguments, env=NOW | (env or {}), code=code, **options)
    assert not (code and done.stdout)
    return done.stderr if code else load(done.stdout, done.stderr)


def by_identity(objects):
    found = {
        (each["kind"], each["metadata"].get("namespace"), each["metadata"]["name"]): each
        for each in objects
    }
    assert len(found) == len(objects)
    return found


class Sidecar:
    """Runs plugin.yaml's command as the CMP server does, in a folder that stands for the pod."""

    def __init__(self, root):
        self.root = root
        self.env = {
            each["name"]: str(root) + each["value"] if each["value"][0] == "/" else each["value"]
            for each in SIDECAR["env"]
        }
        self.env |= NOW | {"HOME": str(root / "home"), "TMPDIR": str(root / "tmp")}
        self.env["PATH"] = os.environ["PATH"]
        for name in ("home", "tmp"):
            (root / name).mkdir(parents=True)
        self.mount("TLS_RENDER_SEED_DIR", {"ml": SEED})
        self.mount("TLS_RENDER_CA_DIR", {})

    def mount(self, variable, files):
        """Lay out a Secret as the kubelet does under an fsGroup: links to group-readable files."""
        folder = Path(self.env[variable])
        shutil.rmtree(folder, ignore_errors=True)
        (data := folder / "..2026_12_01").mkdir(parents=True)
        (folder / "..data").symlink_to(data.name)
        for name, text in files.items():
            (data / name).write_text(text)
            (data / name).chmod(0o440)
            (folder / name).symlink_to(f"..data/{name}")
        return folder

    def generate(self, repo, path="app", *, apis=KUBERNETES, parameters=None, env=None, code=0):
        copy = self.root / "tmp/_cmp_server" / str(uuid.uuid4())
        # Like the server's own unpacking, this drops file modes.
        shutil.copytree(repo, copy, symlinks=True, copy_function=shutil.copyfile)
        assert list((copy / path).glob(PLUGIN["spec"]["discover"]["fileName"])), "not discovered"
        sent = parameters and [{"name": key, "string": text} for key, text in parameters.items()]
        request = {
            "ARGOCD_APP_NAME": "platform",  # as our chart is called
            "ARGOCD_APP_NAMESPACE": "destination",
            "ARGOCD_APP_PROJECT_NAME": "ml",
            "ARGOCD_APP_SOURCE_PATH": path,
            "ARGOCD_APP_PARAMETERS": json.dumps(sent),
            "KUBE_API_VERSIONS": ",".join(apis),
        }
        variables = self.env | request | (env or {})
        need(PLUGIN["spec"]["generate"]["command"][0])
        try:
            return self._run(
                PLUGIN["spec"]["generate"]["command"],
                code,
                cwd=copy / path,
                env={name: value for name, value in variables.items() if value is not None},
            )
        finally:
            shutil.rmtree(copy)
            assert list((self.root / "tmp").iterdir()) == [copy.parent], "temporary files are left"

    def _run(self, command, code, **options):
        return outcome(checked(command[1:], code, **options), code)

    def everywhere(self, folder, apis=KUBERNETES):
        """The objects of `folder`, which all three hosts must agree on."""
        expected = kustomize(folder)
        built, generated = build(folder), self.generate(folder.parent, folder.name, apis=apis)
        assert by_identity(built) == by_identity(expected)
        assert generated.text == built.text
        return built

    def refused_everywhere(self, folder, apis=KUBERNETES):
        """What each of the three hosts says."""
        return [
            kustomize(folder, code=1),
            build(folder, code=1),
            self.generate(folder.parent, folder.name, apis=apis, code=1),
        ]


class Unprivileged(Sidecar):
    """With the sidecar's user, no network, and nothing writable but its /tmp."""

    def __init__(self, root):
        probe = [need("unshare"), "--mount", "--net", "true"]
        if os.geteuid() or subprocess.run(probe, capture_output=True).returncode:
            pytest.skip("needs root, with the right to make namespaces")
        super().__init__(root)

    def wrap(self, command):
        for each in (self.root / "tmp", *(self.root / "tmp").rglob("*")):
            os.lchown(each, UID, UID)
        tools = Path(need("kustomize")).parent
        shown = [self.root, CHECKOUT, tools, sys.prefix, sys.base_prefix]
        folders = map(os.path.realpath, [self.root / "tmp", *shown])
        enter = [need("unshare"), "--mount", "--net", "--propagation=private"]
        return [*enter, sys.executable, "-I", unprivileged.__file__, UID, *folders, "--", *command]

    def _run(self, command, code, **options):
        return finished(self.wrap(command), code, stdin=subprocess.DEVNULL, **options)

    def give_seeds_to_group(self, group):
        for file in Path(self.env["TLS_RENDER_SEED_DIR"]).glob("..data/*"):
            os.chown(file, 0, group)


def program(folder, name, code):
    """A stand-in written in Python. Returns a PATH that finds it first."""
    write(folder, {name: f"#!{sys.executable}\n{code}\n"})
    (folder / name).chmod(0o755)
    return f"{folder}{os.pathsep}{os.environ['PATH']}"
