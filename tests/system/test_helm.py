"""A release's life with our post-renderer, on the real API server."""

import base64
import gzip
import os
import subprocess

import pytest

from tests.hosts.charts import CHART, Helm
from tests.hosts.support import build, write
from tests.support import config


@pytest.mark.parametrize("major", [3, 4])
def test_install_upgrade_and_uninstall(api, tmp_path, major):
    helm, namespace = Helm(tmp_path / "home", major), f"helm-{major}"
    release = {"chart": str(CHART), "releaseName": "a", "valuesFiles": ["values.yaml"]}
    files = {"tls-render.yaml": config(namespace=namespace, helm=release)}
    folder = write(tmp_path / "app", files | {"values.yaml": "feast: true"})
    objects = build(folder)
    objects.one("ConfigMap", "a-notes")["metadata"]["namespace"] = namespace  # Helm's doing
    cluster, claim = objects.one("RayCluster"), objects.one("PersistentVolumeClaim")

    def call(*arguments, code=0):
        command = [helm.program, *arguments, "-n", namespace, f"--kubeconfig={api.kubeconfig}"]
        options = {"cwd": folder, "env": os.environ | helm.env, "timeout": 180}
        done = subprocess.run(command, capture_output=True, text=True, **options)
        assert done.returncode == code, done.stderr
        return done.stdout + done.stderr

    def apply(verb, *arguments, code=0):
        return call(verb, "a", CHART, "--values=values.yaml", *arguments, code=code)

    def live():
        return [api.get(each) for each in objects]

    def keys():
        return [api.get(each)["data"] for each in objects.all("Secret")]

    apply("install", "--create-namespace", *helm.flags())
    assert all(live()) and keys() == [each["data"] for each in objects.all("Secret")]
    name = {"name": "sh.helm.release.v1.a.v1", "namespace": namespace}
    record = api.get({"apiVersion": "v1", "kind": "Secret", "metadata": name})["data"]["release"]
    stored = gzip.decompress(base64.b64decode(base64.b64decode(record))).decode()
    assert keys()[0]["ca.crt"] in stored, "docs/helm.md says that keys are there"
    assert all(value in stored for data in keys() for value in data.values())

    before, deployment = keys(), api.get(objects.one("Deployment"))
    apply("upgrade", "--set=workers=3", *helm.flags())
    assert api.get(cluster)["spec"]["workerGroupSpecs"][0]["replicas"] == 3
    assert keys() == before and api.get(deployment)["spec"] == deployment["spec"]

    before = live()
    assert "there is no seed" in apply("upgrade", *helm.flags("--seed-file=none"), code=1)
    assert live() == before

    apply("upgrade")  # with the flag forgotten
    assert "RAY_USE_TLS" not in str(api.get(cluster)["spec"])
    assert not any(map(api.get, objects.all("Secret") + objects.all("NetworkPolicy")))
    apply("upgrade", *helm.flags())
    assert "RAY_USE_TLS" in str(api.get(cluster)["spec"]) and all(live())

    call("uninstall", "a")
    [kept] = filter(None, live())
    assert kept["kind"] == "PersistentVolumeClaim" and "deletionTimestamp" not in kept["metadata"]

    apply("install", *helm.flags())
    assert all(live()) and api.get(claim)["metadata"]["uid"] == kept["metadata"]["uid"]
