"""Ray clients in another namespace than their cluster's."""

import json

import pytest

from tests.apps.support import from_namespace, is_signed
from tests.ray import specs
from tests.ray.specs import CERT_MANAGER, KINDS, OPENSHIFT, client, containers, core, env
from tests.ray.test_clients import client_env, client_secret, template
from tests.support import errors, render, secret_file

USES = {"uses": ["../ml"]}
ADMITS = {"peers": [from_namespace("team")]}
BY_LABEL = {"peers": [{"namespaceSelector": {"matchLabels": {"ray": "yes"}}}]}


def ray(*arguments, namespace="ml", **options):
    resource = specs.ray(*arguments, **options)
    resource["metadata"]["namespace"] = namespace
    return resource


def certificate(objects):
    return secret_file(objects.one("Secret", client_secret(objects)), "tls.crt")


def authority(objects):
    [secret] = [each for each in objects.all("Secret") if "ca.key" in each["data"]]
    return secret_file(secret, "ca.crt")


def token(objects, name):
    return secret_file(objects.one("Secret", name), "auth_token")


def verdicts(repo):
    preview = json.loads(repo.run("preview", "team", "-o", "json", seed=None).stdout)
    return [call["verdict"] for each in preview["workloads"] for call in each["calls"]]


@pytest.mark.parametrize("settings", [{}, OPENSHIFT])
@pytest.mark.parametrize("kind", KINDS)
def test_an_admitted_client_gets_a_certificate_and_no_key_of_the_cluster(repo, kind, settings):
    repo.app("ml", ray(kind), ray=ADMITS, **settings)
    caller = client(f"{kind}/ml/demo")
    repo.app("team", caller, **USES, **settings)
    objects = repo.build("team")
    assert [each["kind"] for each in objects] == ["Secret", "Secret", "Deployment"]
    keys = sorted(sorted(each["data"]) for each in objects.all("Secret"))
    assert keys == [["auth_token"], ["ca.crt", "tls.crt", "tls.key"]] and not objects.warnings
    assert is_signed(certificate(objects), authority(repo.build("ml")))
    assert verdicts(repo) == ["works", "works"]
    together = render(ray(kind), caller, namespace="team", ray=ADMITS, **settings)
    assert objects == [each for each in together if each["metadata"].get("namespace") == "team"]


@pytest.mark.parametrize(
    "peers",
    [
        [],
        [from_namespace("other")],
        [from_namespace("team", app="another")],
        [{"podSelector": {}}],  # those of the cluster's namespace
        [{"ipBlock": {"cidr": "0.0.0.0/0"}}],
        BY_LABEL["peers"],
    ],
)
def test_the_clients_own_settings_admit_nobody(repo, peers):
    repo.app("ml", ray(), ray={"peers": peers})
    repo.app("team", client("ml/demo"), ray=ADMITS, **USES)
    said = repo.errors("team")
    assert "RayCluster/ml/demo does not admit this workload" in said
    assert "In ml/tls-render.yaml, add to its ray.peers" in said


def test_a_namespace_is_admitted_by_labels_that_an_input_shows(repo):
    def namespace(**labels):
        return core("Namespace", "team") | {"metadata": {"name": "team", "labels": labels}}

    repo.app("ml", ray(), ray=BY_LABEL)
    repo.app("team", client("ml/demo"), namespace(ray="yes"), **USES)
    assert verdicts(repo) == ["works", "works"]
    repo.app("ml", ray(), namespace(ray="no"), ray=BY_LABEL)
    assert "does not admit" in repo.errors("team")


def test_a_client_submits_jobs_over_the_clusters_https(repo):
    repo.app("ml", ray(), ray=ADMITS | {"https": True, "tokenAuth": True})
    repo.app("team", client("ml/demo"), **USES)
    assert client_env(repo.build("team"))["RAY_API_SERVER_ADDRESS"].endswith(".ml.svc")
    assert verdicts(repo) == ["works", "works"]


@pytest.mark.parametrize("name", ["name", "generateName"])
def test_a_job_for_a_used_apps_cluster_is_told_of_its_policy(repo, name):
    repo.app("ml", ray())
    repo.app("team", specs.selecting_job() | {"metadata": {name: "guest"}}, namespace="ml", **USES)
    warnings = repo.build("team").warnings
    assert warnings.count("[blocked-by-policy]") == 2 and "that cluster's ray.peers" in warnings
    assert "KubeRay's operator calls" in warnings and "submitter" in warnings


def test_the_check_of_a_repository_gives_that_remedy_too(repo):
    repo.app("ml", ray())
    repo.app("team", specs.selecting_job(), namespace="ml")
    checked = repo.run("check", "--recursive")
    assert "Render the two together, or list it in" in checked.stdout + checked.stderr


def test_an_override_admits_to_one_cluster_alone():
    spec = {"namespace": "team", "overrides": [{"target": "open", "ray": ADMITS}]}
    clusters = [ray(name="open"), ray(name="closed")]
    assert client_secret(render(clusters, client("ml/open"), **spec))
    assert "does not admit" in errors(clusters, client("ml/closed"), **spec)


def test_a_cluster_of_the_same_name_in_the_clients_namespace_does_not_admit_it():
    twin = ray(namespace="team")
    dials = client("ml/demo", env=env(JOBS="http://demo-head-svc:8265"))
    spec = {"namespace": "team", "overrides": [{"target": "ml/demo", "ray": ADMITS}]}
    assert "blocked-by-policy" in render(ray(), twin, dials, **spec).warnings


def test_the_label_of_the_longest_names_is_valid():
    name, namespace = "a" * 53, "b" * 63
    cluster = ray(name=name, namespace=namespace)
    objects = render(cluster, client(f"{namespace}/{name}"), namespace="team", ray=ADMITS)
    assert len(template(objects)["metadata"]["labels"]["tls-render.dev/ray-client-of"]) == 63


@pytest.mark.parametrize("kind", ["RayCluster", "RayService"])
def test_a_client_follows_the_clusters_re_key_and_not_its_own_copy_of_it(repo, kind):
    seen = []
    repo.app("team", client("ml/demo"), issuer={"rekey": {f"{kind}/ml/demo": 7}}, **USES)
    for rekey in ({}, {f"{kind}/ml/demo": 1}):
        repo.app("ml", ray(kind), ray=ADMITS | {"tokenAuth": True}, issuer={"rekey": rekey})
        cluster, objects = repo.build("ml"), repo.build("team")
        spec = cluster.one(kind)["spec"]
        theirs = spec.get("rayClusterConfig", spec)["authOptions"]["secretName"]
        ours = token(objects, client_env(objects)["RAY_AUTH_TOKEN"]["secretKeyRef"]["name"])
        assert ours == token(cluster, theirs)
        assert is_signed(certificate(objects), authority(cluster))
        seen.append((certificate(objects), ours, template(objects)))
    assert all(old != new for old, new in zip(*seen, strict=True))
    assert not is_signed(seen[0][0], authority(cluster))


def test_a_clients_own_re_key_and_pinned_date_are_its_apps(repo):
    repo.app("ml", ray(), ray=ADMITS)
    seen = set()
    for issuer in ({}, {"rekey": {"Deployment/team/notebook": 1}}, {"issuedAt": "2026-11-30"}):
        repo.app("team", client("ml/demo"), issuer=issuer, **USES)
        seen.add(certificate(repo.build("team")))
    ca = authority(repo.build("ml"))
    assert len(seen) == 3 and all(is_signed(each, ca) for each in seen)


@pytest.mark.parametrize(
    "cluster",
    [
        {"authOptions": {"mode": "token", "secretName": "own"}},
        {"head": containers(env=env(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN="by-hand"))},
    ],
)
def test_a_token_that_is_not_ours_stays_where_it_is(repo, cluster):
    repo.app("ml", ray(**cluster), ray=ADMITS)
    repo.app("team", client("ml/demo"), **USES)
    objects = repo.build("team")
    assert "RAY_AUTH_TOKEN" not in objects.text and "stays in its namespace" in objects.warnings


def test_cert_manager_serves_another_app_in_the_clusters_namespace_only(repo):
    repo.app("ml", ray(), ray=ADMITS, **CERT_MANAGER)
    repo.app("near", client(), namespace="ml", **USES)
    issuer = repo.build("near", seed=None).one("Certificate")["spec"]["issuerRef"]
    assert issuer["name"] in repo.build("ml").names("Issuer")
    repo.app("team", client("ml/demo"), **USES)
    assert "ray:// can't cross namespaces under cert-manager" in repo.errors("team")


@pytest.mark.parametrize("https", [False, "auto", True])
def test_peers_admit_kuberay_for_another_apps_job_unless_https_closes_the_port(repo, https):
    labels = {"app.kubernetes.io/component": "kuberay-operator"}
    peers = [{"podSelector": {"matchLabels": labels}, "namespaceSelector": {}}]
    repo.app("ml", ray(), ray={"tokenAuth": True, "https": https, "peers": peers})
    job = specs.selecting_job(submissionMode="HTTPMode")
    repo.app("team", job, **USES | {"namespace": "ml"})
    assert ("KubeRay's operator calls" in repo.build("team").warnings) == (https is True)
