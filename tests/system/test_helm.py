"""A release's life with our post-renderer, on the real API server."""

import base64
import gzip
import os
import subprocess

import pytest

from tests.hosts.charts import CHART, Helm, small
from tests.hosts.support import build, ray, store, write
from tests.support import config


def calling(helm, api, namespace, folder):
    def call(*arguments, code=0):
        command = [helm.program, *arguments, "-n", namespace, f"--kubeconfig={api.kubeconfig}"]
        options = {"cwd": folder, "env": os.environ | helm.env, "timeout": 180}
        done = subprocess.run(command, capture_output=True, text=True, **options)
        assert done.returncode == code, done.stderr
        return done.stdout + done.stderr

    return call


@pytest.mark.parametrize("major", [3, 4])
def test_install_upgrade_and_uninstall(api, tmp_path, major):
    helm, namespace = Helm(tmp_path / "home", major), f"helm-{major}"
    release = {"chart": str(CHART), "releaseName": "a", "valuesFiles": ["values.yaml"]}
    files = {"tls-render.yaml": config(namespace=namespace, helm=release)}
    folder = write(tmp_path / "app", files | {"values.yaml": "feast: true"})
    objects = build(folder)
    objects.one("ConfigMap", "a-notes")["metadata"]["namespace"] = namespace  # Helm's doing
    cluster, claim = objects.one("RayCluster"), objects.one("PersistentVolumeClaim")
    call = calling(helm, api, namespace, folder)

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
    assert any("ca.key" in data for data in keys()), "docs/helm.md says that keys are there"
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


def test_what_is_kept_keeps_its_keys_and_policies(api, tmp_path):
    kept, plain = [ray(), store()], ray()
    plain["metadata"]["name"] = "plain"
    for each in kept:
        each["metadata"]["annotations"] = {"helm.sh/resource-policy": "keep"}
    spec = {"namespace": "helm-kept", "feast": {"mode": "operator"}}
    files = {"templates/it.yaml": [*kept, plain], "tls-render.yaml": config(**spec)}
    folder, helm = write(tmp_path / "chart", small("a") | files), Helm(tmp_path / "home")
    call, objects = calling(helm, api, "helm-kept", folder), build(folder)
    needed = [each for each in objects if not each["metadata"]["name"].startswith("plain")]
    assert {"Secret", "NetworkPolicy"} < {each["kind"] for each in needed} and needed != objects
    call("install", "a", ".", "--create-namespace", *helm.flags())
    assert all(map(api.get, objects))

    call("uninstall", "a")

    assert list(filter(api.get, objects)) == needed


def test_the_cert_manager_ca_outlives_the_release_that_declared_it(api, tmp_path):
    issuer = {"type": "cert-manager", "trustDomain": "helm", "caNamespace": "helm-ca"}
    files = {"tls-render.yaml": config(namespace="helm-ca", issuer=issuer)}
    folder, helm = write(tmp_path / "app", files), Helm(tmp_path / "home")
    call = calling(helm, api, "helm-ca", folder)
    install = ("install", "a", CHART, "--set=feast=true", "--create-namespace", *helm.flags())
    call(*install)
    assert "kind: Secret" not in call("get", "manifest", "a"), "docs/helm.md advises this issuer"

    def certificates():
        return api.list("cert-manager.io/v1", "Certificate", "helm-ca")

    before = certificates()
    call("uninstall", "a")

    [ca] = certificates()
    assert ca["metadata"]["name"] == "tls-render-helm" and len(before) > 1
    call(*install)
    assert ca["metadata"]["uid"] in [each["metadata"]["uid"] for each in certificates()]


@pytest.mark.parametrize("major", [3, 4])
def test_a_chart_that_carries_its_config_refuses_an_upgrade_without_us(api, tmp_path, major):
    helm, namespace = Helm(tmp_path / "home", major), f"helm-guarded-{major}"
    files = {"templates/it.yaml": [ray(), config(namespace=namespace)]}
    folder = write(tmp_path / "chart", small("a") | files)
    call, objects = calling(helm, api, namespace, folder), build(folder, "-n", namespace)
    call("install", "a", folder, "--create-namespace", *helm.flags())
    before = [api.get(each) for each in objects]

    assert "TLSRender" in call("upgrade", "a", folder, code=1)

    assert all(before) and [api.get(each) for each in objects] == before
