"""A workload that tls-render has never heard of works everywhere after one registration."""

import ast
import re

import pytest

from render import annotations
from render.connections.model import Call, Endpoint, Security
from render.issuers.base import Request, service_names
from render.manifests.containers import Ref
from render.manifests.pods import Pod
from render.workloads import registry
from render.workloads.changes import RESTARTS, Changes, Effect
from render.workloads.plain import Plain
from render.workloads.protocol import TrustConsumer, Workload
from tests.reports import check, diff_text, outline
from tests.samples import app
from tests.support import TODAY, errors, render, rendered, run
from tests.system.harness.tools import CHECKOUT

KETTLE = """
apiVersion: toys.example/v1
kind: Kettle
metadata: {name: tea}
spec:
  pod:
    spec:
      containers: [{name: kettle, image: "kettle:1"}]
"""
CUP = """
apiVersion: apps/v1
kind: Deployment
metadata:
  name: cup
  annotations: {tls-render.dev/kettle-client: tea}
spec:
  template:
    spec:
      containers: [{name: cup, image: "cup:1"}]
"""


def mounting(volume, path):
    return {
        "volumes": [{"name": "kettle"} | volume],
        "volumeMounts": [{"name": "kettle", "mountPath": path}],
    }


class KettleChanges(Changes):
    def restart(self, old, new):
        return RESTARTS if old["spec"].value != new["spec"].value else None


class Kettles(Workload):
    name, title = "kettle", "Kettle"
    kinds = {("toys.example", "Kettle"): ("v1",)}
    has_pods, changes = True, KettleChanges()
    client_annotation = annotations.PREFIX + "kettle-client"

    def pods(self, resource):
        return [Pod(resource["spec"]["pod"])]

    def render(self, ctx):
        for kettle in (each for each in ctx.inputs if each.kind == "Kettle"):
            owner, [pod] = ctx.managed.take_ownership(kettle), ctx.index.editable_pods(kettle)
            names = service_names(owner.name, owner.namespace, ctx.settings.cluster_domain)
            served = ctx.issuer.serve(owner, Request(f"{owner.name}-tls", names))
            fragment = mounting({"secret": {"secretName": f"{owner.name}-tls"}}, "/tls")
            fragment["annotations"] = {annotations.TLS_HASH: served.revision}
            pod.add(fragment, pod.containers, ctx.problems)
            yield TrustConsumer(kettle, owner)
        for client, request in ctx.requests(self.client_annotation):
            owner, [pod] = ctx.managed.take_ownership(client), ctx.index.editable_pods(client)
            ca = ctx.issuer.anchor(owner, f"{owner.name}-ca")
            fragment = mounting({"configMap": {"name": ca.name}}, "/ca")
            fragment["env"] = [{"name": "KETTLE", "value": request.text}]
            pod.add(fragment, pod.containers, ctx.problems)

    def endpoints(self, catalog):
        for kettle in filter(self.selects, catalog.index):
            served = catalog.read(Ref("Secret", kettle.namespace, f"{kettle.name}-tls", "tls.crt"))
            yield Endpoint(kettle, "spout", 418, Security.TLS, served, kettle.name)

    def calls(self, catalog, servers):
        for container in catalog.containers:
            if host := container.variable("KETTLE"):
                server = servers.at(host.text, 418, host.resource.namespace)
                yield Call(host, host.text, 418, True, server, container.read("/ca/ca.crt"))


@pytest.fixture
def _registered(monkeypatch):
    monkeypatch.setattr(registry, "REGISTRY", [*registry.REGISTRY, Kettles()])


def test_it_is_unknown_before_it_is_registered():
    assert not render(KETTLE).all("Secret")
    assert "unknown annotation" in errors(CUP)


@pytest.mark.usefixtures("_registered")
class TestOnceRegistered:
    def test_it_renders_and_its_output_renders_to_itself(self):
        objects = render(KETTLE, CUP)
        assert objects.names("Secret") == ["tea-tls"]
        assert render(objects.text).text == objects.text

    def test_it_gets_the_proxy_and_can_be_a_client_of_feast(self):
        client = "{name: tea, annotations: {tls-render.dev/feast-client: example}}"
        objects = render(KETTLE.replace("{name: tea}", client), proxy={"http": "http://proxy:1"})
        [container] = objects.one("Kettle")["spec"]["pod"]["spec"]["containers"]
        assert {"HTTP_PROXY", "FEAST_FS_YAML_FILE_PATH"} <= {e["name"] for e in container["env"]}

    def test_its_misspellings_are_caught(self):
        assert "Did you mean Kettle?" in errors(KETTLE.replace("Kettle", "Ketle"))
        assert "Did you mean tls-render.dev/kettle-client?" in errors(
            CUP.replace("kettle", "ketle")
        )

    def test_it_previews(self):
        cup, kettle = outline(rendered(KETTLE, CUP), TODAY)["workloads"]
        assert kettle["serves"][0]["certificate"]["names"][0] == "tea"
        assert (cup["calls"][0]["workload"], cup["calls"][0]["verifies"]) == ("Kettle ml/tea", True)

    def test_it_diffs(self):
        rekeyed = rendered(KETTLE, issuer={"rekey": {"Kettle/ml/tea": 1}})
        assert "tea certificate re-keyed; tea restarts" in diff_text(rendered(KETTLE), rekeyed)

    def test_it_checks(self):
        kettle = rendered(KETTLE).resources
        assert check(kettle + rendered(CUP).resources, TODAY, 30, None) == []
        stranger = rendered(CUP, issuer={"trustDomain": "other"}).resources
        [fault] = check(kettle + stranger, TODAY, 30, None)
        assert "does not verify Secret ml/tea-tls" in fault.message


URN = """
apiVersion: apps/v1
kind: Deployment
metadata: {name: urn}
spec:
  template:
    spec:
      containers: [{name: urn, image: "urn:1", command: [boil]}]
"""


class UrnChanges(Changes):
    def restart(self, old, new):
        return Effect("boils again", restarts=True)

    def certificate_title(self, secret, owner):
        return "boiler"


class Urns(Plain):
    """A workload that is no CRD: any Deployment that runs `boil`."""

    name, changes = "urn", UrnChanges()

    def selects(self, resource):
        command = resource.at(("spec", "template", "spec", "containers", 0, "command", 0))
        return resource.kind == "Deployment" and command.text == "boil"

    def render(self, ctx):
        for urn in filter(self.selects, ctx.inputs):
            owner, [pod] = ctx.managed.take_ownership(urn), ctx.index.editable_pods(urn)
            ctx.issuer.serve(owner, Request(f"{owner.name}-tls", (owner.name,)))
            fragment = mounting({"secret": {"secretName": f"{owner.name}-tls"}}, "/tls")
            pod.add(fragment, pod.containers, ctx.problems)
        return ()


def test_a_workload_that_is_no_crd_runs_beside_plain_pods(monkeypatch):
    plain = URN.replace("urn", "mug").replace("boil", "hold")
    assert not render(URN, plain).all("Secret")
    monkeypatch.setattr(registry, "REGISTRY", [*registry.REGISTRY, Urns()])

    objects = render(URN, plain)

    assert objects.names("Secret") == ["urn-tls"]
    assert "volumes" not in objects.one("Deployment", "mug")["spec"]["template"]["spec"]
    assert render(objects.text).text == objects.text


def test_diff_asks_the_workload_that_selects_a_resource(monkeypatch, tmp_path):
    monkeypatch.setattr(registry, "REGISTRY", [*registry.REGISTRY, Urns()])
    old = URN + "---" + URN.replace("urn", "mug").replace("boil", "hold")
    new = app(tmp_path / "new", old.replace(":1", ":2"), issuer={"rekey": {"Deployment/ml/urn": 1}})

    said = run("diff", app(tmp_path / "old", old), new, code=1).stdout

    assert "boiler certificate re-keyed" in said
    assert "urn boils again" in said and "mug restarts" in said


def test_no_code_outside_a_workload_names_its_kinds_or_objects():
    """Prose may mention them, so strings with spaces are left out."""
    particular = re.compile(
        r"Ray(Cluster|Job|Service|CronJob)|FeatureStore|ray\.io|feast\.dev|^feast-"
    )
    own = [CHECKOUT / "render" / each for each in ("workloads/ray", "workloads/feast", "config")]
    found = [
        f"{file.name}: {node.value}"
        for file in (CHECKOUT / "render").rglob("*.py")
        if not any(map(file.is_relative_to, own))
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8")))
        if isinstance(node, ast.Constant) and particular.search(text := str(node.value))
        if " " not in text and annotations.PREFIX + text != annotations.FEAST_CLIENT
    ]
    assert found == []
