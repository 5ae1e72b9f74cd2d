"""`spec.uses` gives the same objects in every host."""

import pytest

from tests.apps.support import admitting, feast_client, is_signed
from tests.hosts.charts import CHART, Helm, chart
from tests.hosts.support import build, builtin, by_identity, function, overlay, ray, store, write
from tests.ray.specs import client
from tests.support import config, secret_file

pytestmark = pytest.mark.slow

STORE, CLUSTER = (each["metadata"]["name"] for each in (store(), ray()))
ADMITS = {"ray": admitting("team"), "feast": admitting("team")}
LABELS = builtin("LabelTransformer", labels={"a": "b"}, fieldSpecs=[{"path": "metadata/labels"}])
SPECS = {"specs.yaml": [store(), ray()]}
PLATFORMS = {
    "transformer": {"resources": ["specs.yaml"], "transformers": ["tls-render.yaml"]},
    "edited afterwards": {
        "resources": ["specs.yaml"],
        "transformers": ["tls-render.yaml", "labels.yaml"],
    },
    "generator": {"generators": ["tls-render.yaml"]},
}


def callers(prefix=""):
    return [feast_client(f"ml/{prefix}{STORE}"), client(f"ml/{prefix}{CLUSTER}", "driver")]


def platform(repo, kustomization, *more, **spec):
    spec |= ADMITS | ({"resources": ["specs.yaml"]} if "generators" in kustomization else {})
    files = {"specs.yaml": [store(), ray(), *more], "labels.yaml": LABELS}
    files |= {"kustomization.yaml": {"namespace": "ml"} | kustomization}
    return write(repo / "platform", files | {"tls-render.yaml": function(**spec)})


def assert_fits(callers, servers):
    [ca] = [each for each in servers.all("Secret") if "ca.key" in each["data"]]
    [leaf] = [each for each in callers.all("Secret") if "tls.crt" in each["data"]]
    assert is_signed(secret_file(leaf, "tls.crt"), secret_file(ca, "ca.crt"))
    assert {each["metadata"]["namespace"] for each in callers} == {"team"}


@pytest.mark.parametrize("kind", PLATFORMS)
def test_the_used_app_may_be_any_kustomization_and_use_this_one(sidecar, repo, kind):
    back = feast_client(f"team/{STORE}", "back")
    used = platform(repo, PLATFORMS[kind], back, uses=["../app"], issuer={"generation": 2})
    spec = {"uses": ["../platform"], "feast": admitting("ml")}
    app = overlay(repo, *callers(), store(), namespace="team", spec=spec)
    objects, servers = sidecar.everywhere(app), sidecar.everywhere(used)
    anchor = objects.one("ConfigMap", "notebook-deployment-feast-ca")["data"]
    assert anchor == servers.one("ConfigMap", f"feast-{STORE}-client-ca")["data"]
    assert anchor != objects.one("ConfigMap", f"feast-{STORE}-client-ca")["data"]
    assert "not checked" not in objects.warnings + servers.warnings


def test_callers_write_the_names_that_the_other_overlay_gives(sidecar, repo):
    used = platform(repo, PLATFORMS["transformer"] | {"namePrefix": "prod-"})
    app = overlay(repo, *callers("prod-"), namespace="team", spec={"uses": ["../platform"]})
    assert_fits(sidecar.everywhere(app), build(used))


def test_argo_cd_reads_no_app_outside_the_repository(sidecar, repo):
    outside = platform(repo.parent, PLATFORMS["transformer"])
    for entry in ("../../platform", str(outside), "../link"):
        overlay(repo, *callers(), namespace="team", spec={"uses": [entry]})
        if entry == "../link":
            (repo / "link").symlink_to(outside)
        said = sidecar.generate(repo, code=1)
        assert "spec.uses[0]" in said and "is outside the repository [confined]" in said
        assert build(repo / "app").all("Secret")


def test_argo_cd_follows_a_link_before_it_goes_up(sidecar, repo):
    used = platform(repo, PLATFORMS["transformer"])
    (repo / "a/b/c").mkdir(parents=True)
    (repo / "link").symlink_to("a/b/c")
    overlay(repo, *callers(), namespace="team", spec={"uses": ["../link/../../../platform"]})
    assert_fits(sidecar.generate(repo), build(used))


def test_argo_cds_trust_domain_holds_for_both_but_its_destination_does_not(sidecar, repo):
    parameters = {"trustDomain": "prod"}
    write(repo / "app", {"tls-render.yaml": config(uses=["../platform"]), "a.yaml": callers()})

    def generate(path, destination, **options):
        env = {"ARGOCD_APP_NAMESPACE": destination}
        return sidecar.generate(repo, path, parameters=parameters, env=env, **options)

    write(repo / "platform", SPECS | {"tls-render.yaml": config(namespace="ml", **ADMITS)})
    assert_fits(generate("app", "team"), generate("platform", "ml"))
    write(repo / "platform", {"tls-render.yaml": config(**ADMITS)})
    assert "in spec.namespace of tls-render.yaml" in generate("app", "team", code=1)
    write(repo / "platform", {"tls-render.yaml": config(issuer={"trustDomain": "dev"})})
    assert "is of trust domain dev, and this one of prod" in generate("app", "team", code=1)


def test_a_helm_release_may_use_another_chart(repo, tmp_path):
    helm = Helm(tmp_path / "home", 4)
    release = {"chart": str(CHART), "releaseName": "training"}
    used = write(repo / "ml", {"tls-render.yaml": config(namespace="ml", helm=release, **ADMITS)})
    servers = build(used)
    caller = client(f"ml/{servers.one('RayCluster')['metadata']['name']}")
    own = chart(repo / "team", {"templates/ray.yaml": caller, "templates/notes.yaml": ""})
    write(own, {"tls-render.yaml": config(namespace="team", uses=["../ml"])})
    objects = helm.template("team", own, *helm.flags(f"--config={own}/tls-render.yaml"))
    assert_fits(objects, servers)
    assert by_identity(objects) == by_identity(build(own))
