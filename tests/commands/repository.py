"""Small repositories of several apps."""

import json

from tests.samples import RAY, STORE
from tests.support import config, dump, run
from tests.system.harness.tools import need

FINGERPRINTS = "fp-" + "a" * 16, "fp-" + "b" * 16


def files(top, contents):
    for name, content in contents.items():
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_text(dump(content), encoding="utf-8")
    return top


def caller(address, name="web", **annotations):
    """A Deployment that dials `address`."""
    labels = {"app": name}
    container = {"name": "web", "image": "web", "env": [{"name": "URL", "value": address}]}
    pod = {"metadata": {"labels": labels}, "spec": {"containers": [container]}}
    asks = {f"tls-render.dev/{key.replace('_', '-')}": to for key, to in annotations.items()}
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name, "annotations": asks},
        "spec": {"selector": {"matchLabels": labels}, "template": pod},
    }


def base(top):
    need("kustomize")
    listed = {"resources": ["store.yaml", "ray.yaml"]}
    return files(top / "base", {"kustomization.yaml": listed, "store.yaml": STORE, "ray.yaml": RAY})


def overlay(folder, kustomization=None, **spec):
    """On ../base, in the namespace that its folder is named after."""
    listed = {"namespace": folder.name, "resources": ["../base"]} | (kustomization or {})
    return files(folder, {"kustomization.yaml": listed, "tls-render.yaml": config(**spec)})


def findings(top, *options, code=0):
    """Of `check --recursive`, with no seed."""
    done = run("check", "--recursive", "-o", "json", *options, cwd=top, seed=None, code=code)
    return json.loads(done.stdout)["problems"]


def faults(top, *options):
    found = findings(top, *options, code=1)
    return [(each["app"], each["code"]) for each in found if each["severity"] == "error"]
