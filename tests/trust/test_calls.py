"""The annotation `calls`: which CAs a caller gets, and whom a policy then admits."""

from itertools import product

import certifi
import pytest

from render.pki import chains, pem
from tests.apps.support import Repository, is_signed
from tests.connections.support import Said
from tests.feast.specs import ALL_SERVERS, MODES, OPERATOR, online, secret, store
from tests.ray.specs import KINDS as RAY_KINDS
from tests.ray.specs import ray
from tests.reports import compare
from tests.samples import handshake
from tests.support import OTHER_SEED, dump, errors, load, render, rendered, run, secret_file
from tests.system.harness.certs import self_signed, signed_by
from tests.system.harness.manifests import service
from tests.trust.support import (
    BUNDLE,
    CALLS,
    CORP,
    HASH,
    KINDS,
    TRUST,
    containers_of,
    only,
    served,
    template_of,
    variables,
    workload,
)

PATH = "/etc/tls-render/trust/ca-bundle.crt"
ONLINE, REGISTRY, SERVE = "ml/feast-demo-online", "ml/feast-demo-registry", "ml/embed-serve-svc"
CORPORATE = {"type": "cert-manager", "issuerRef": {"kind": "ClusterIssuer", "name": "corp"}}
ISSUERS = {
    "local": {},
    "cert-manager": {"issuer": CORPORATE},
    "own ClusterIssuer": {"issuer": {"type": "cert-manager"}},
    "openshift": {"issuer": {"type": "openshift"}, "platform": "openshift"},
}
SERVES_ANYONE = {"https": True, "httpsCertificate": "issuer"}  # under the default CA too
EACH_ISSUER = pytest.mark.parametrize("spec", ISSUERS.values(), ids=ISSUERS)
OIDC = {"authz": {"oidc": {"secretRef": {"name": "oidc"}}}}


@pytest.fixture
def repo(tmp_path):
    return Repository(tmp_path)


def caller(calls=ONLINE, kind="Deployment", namespace="shop", url=None, more=None, **fields):
    fields |= {"env": [{"name": "URL", "value": url}]} if url else {}
    annotations = {CALLS: calls} | (more or {})
    return workload(kind, "scorer", namespace=namespace, annotations=annotations, **fields)


def orders():
    """A Service with a serving-cert, and the pod that serves it."""
    volumes = [{"name": "tls", "secret": {"secretName": "orders-tls"}}]
    mounts = [{"name": "tls", "mountPath": "/tls"}]
    command = ["serve", "--cert", "/tls/tls.crt"]
    fields = {"command": command, "spec": {"volumes": volumes}, "volumeMounts": mounts}
    return [served("orders"), workload(name="orders", annotations={}, **fields)]


def scorer(objects, kind="Deployment"):
    return template_of(objects.one(kind, "scorer"))


def parts(template):
    """The kind, name and key of each file that the pod joins."""
    [volume] = [each for each in template["spec"]["volumes"] if "projected" in each]
    sources = (each.popitem() for each in map(dict, volume["projected"]["sources"]))
    return [(kind, each["name"], item["key"]) for kind, each in sources for item in each["items"]]


def trusted(objects):
    """The CAs that the caller joins, where they are all in ConfigMaps."""
    files = (objects.one("ConfigMap", name)["data"][key] for _, name, key in parts(scorer(objects)))
    return "".join(files).encode()


def verdicts(*inputs, **spec):
    calls = rendered(*inputs, **spec).connections().calls
    return [
        (c.host.partition(".")[0], c.port, c.verdict) for c in calls if c.client.name == "scorer"
    ]


@EACH_ISSUER
@pytest.mark.parametrize(
    ("servers", "name", "port"),
    [
        ([store()], ONLINE, 443),
        (orders(), "ml/orders", 8443),
        ([ray("RayService", "embed")], SERVE, 8444),
    ],
    ids=["feast", "serving-cert", "serve"],
)
def test_a_caller_in_another_app_and_namespace_verifies_and_holds_no_secret(
    repo, spec, servers, name, port
):
    url = f"https://{name[3:]}.ml.svc:{port}"
    admits = {"feast": {"callers": {"online": ["shop"]}}} if name == ONLINE else {}
    repo.app("ml", servers, ray=SERVES_ANYONE, **admits, **spec)
    repo.app("shop", caller(name, url=url), uses=["../ml"], **spec)
    objects = repo.build("shop")
    assert "warning" not in objects.warnings and not objects.all("Secret")
    assert {each["metadata"]["namespace"] for each in objects} == {"shop"}
    assert [key for _, _, key in parts(scorer(objects))] in (["ca.crt"], ["service-ca.crt"])
    main = containers_of(scorer(objects))["main"]
    assert {each["name"] for each in main["volumeMounts"]} == {
        "tls-render-trust",
        "tls-render-java",
    }
    assert not [each for each in main["env"] if "valueFrom" in each or "RAY" in each["name"]]
    assert '"verdict": "works"' in repo.run("preview", "shop", "-o", "json", seed=None).stdout
    assert "no faults" in repo.run("check", "--recursive", seed=None).stdout

    repo.app("shop", caller(url=url) | {"metadata": {"name": "scorer"}}, uses=["../ml"], **spec)
    code = 1 if name == ONLINE else 0  # only Feast's policy keeps it out too
    assert f"{CALLS}: {name}" in repo.run("build", "shop", code=code).stderr


@EACH_ISSUER
def test_the_output_renders_again_unchanged(spec):
    own = secret(
        "mine", **dict(zip(("tls.crt", "tls.key"), self_signed("mine.ml.svc"), strict=True))
    )
    mine = served("mine") | {
        "metadata": {"name": "mine", "annotations": {"tls-render.dev/serving-cert": "mine"}}
    }
    given = store(), ray("RayService", "embed"), own, mine, caller(f"{ONLINE},{SERVE},ml/mine")
    first = render(*given, ray=SERVES_ANYONE, **spec)
    again = render(first.text, ray=SERVES_ANYONE, **spec)
    assert again.text == first.text and "stale-output" not in again.warnings


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_gets_the_label_and_the_variables_in_each_container(kind):
    given = caller(kind=kind, spec={"initContainers": [{"name": "first", "image": "busybox"}]})
    template = scorer(render(store(), given), kind)
    assert template["metadata"]["labels"]["tls-render.dev/calls.ml.feast-demo-online"] == "true"
    found = containers_of(template)
    assert list(found) == ["join-ca-bundles", "make-java-trust-store", "first", "main"]
    for name in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"):
        assert variables(found["first"])[name] == variables(found["main"])[name] == PATH
    assert (HASH in template["metadata"].get("annotations", {})) == (kind != "Job")


@pytest.mark.parametrize("kind", RAY_KINDS)
def test_a_ray_resource_can_call(kind):
    given = ray(kind)
    given["metadata"]["annotations"] = {CALLS: ONLINE}
    first = render(store(), given)
    assert dump(first.one(kind)).count("name: join-ca-bundles") >= 2  # the head, and a worker
    assert "stale-output" not in render(first.text).warnings


def test_a_caller_costs_kilobytes_and_one_ca_for_all_services_of_an_app():
    objects = render(store(services=ALL_SERVERS), orders(), caller(f"{ONLINE}, ml/orders,{ONLINE}"))
    own = [each for each in objects if each["metadata"].get("namespace") == "shop"]
    assert len(parts(scorer(objects))) == 1 and len(dump(own)) < 10_000


def test_the_bundle_of_trust_takes_the_place_of_the_images_roots_if_asked_for():
    image_roots = "/etc/ssl/certs/ca-certificates.crt"
    for choice, has_bundle in (("true", True), ("false", False), (None, False)):
        given = caller(more={TRUST: choice} if choice else None)
        template = scorer(render(store(), given, trust=only(CORP)))
        assert (("configMap", BUNDLE, "ca-bundle.crt") in parts(template)) == has_bundle
        assert (image_roots in containers_of(template)["join-ca-bundles"]["command"]) != has_bundle


def test_a_caller_follows_a_rollover_that_its_own_config_knows_nothing_of(repo):
    repo.app("shop", caller("ml/orders"), uses=["../ml"])
    secrets, roots, pods = [], [], []
    for issuer in {}, {"alsoTrust": [2]}, {"generation": 2, "alsoTrust": [1]}, {"generation": 2}:
        repo.app("ml", orders(), issuer=issuer)
        server, objects = (load(run("build", app, cwd=repo.root).stdout) for app in ("ml", "shop"))
        secrets.append(server.one("Secret"))
        roots.append(trusted(objects))
        pods.append(scorer(objects))
    # Either app may sync first, so each step must work with the steps beside it.
    for server, client in product(range(4), repeat=2):
        is_trusted = client != (3 if server < 2 else 0)
        assert is_trusted or abs(server - client) > 1
        outcome = handshake(secrets[server], roots[client], "orders.ml.svc")
        assert outcome == ("ok" if is_trusted else "self-signed certificate in certificate chain")
    assert pods[0] != pods[1] == pods[2] != pods[3]


def test_a_caller_of_serve_gets_the_clusters_ca_and_follows_a_rekey(repo):
    repo.app("shop", caller(SERVE), uses=["../ml"])
    seen = []
    for rekey in ({}, {"RayService/ml/embed": 1}):
        repo.app("ml", ray("RayService", "embed"), ray={"https": True}, issuer={"rekey": rekey})
        [ca] = [each for each in repo.build("ml").all("Secret") if "ca.key" in each["data"]]
        objects = repo.build("shop")
        assert is_signed(secret_file(ca, "ca.crt"), trusted(objects))
        seen.append(scorer(objects))
    assert seen[0] != seen[1]


def test_a_caller_leaves_the_cluster_issuer_to_the_servers_app(repo):
    issuer = {"type": "cert-manager"}
    repo.app("ml", orders(), issuer=issuer)
    for uses in (["../ml"], []):
        repo.app("shop", caller("ml/orders"), uses=uses, issuer=issuer)
        objects = repo.build("shop")
        assert [each["kind"] for each in objects] == ["Certificate", "Deployment"]
        asked = objects.one("Certificate")["spec"]["issuerRef"]
        assert repo.build("ml").one(asked["kind"], asked["name"])
        assert "shared-object" not in repo.run("check", "--recursive").stdout


def test_an_app_that_has_the_service_declares_the_issuer_that_its_caller_waits_for():
    objects = render(service("plain", 80), caller("ml/plain"), issuer={"type": "cert-manager"})
    asked = [each for each in objects.all("Certificate") if "scorer" in each["metadata"]["name"]]
    assert objects.one("ClusterIssuer", asked[0]["spec"]["issuerRef"]["name"])


def test_a_caller_that_mounts_no_token_is_warned_if_its_store_asks_for_one():
    spec = {"automountServiceAccountToken": False}
    assert Said(store(), caller(spec=spec)).found == ["warning missing-credential"]
    assert not Said(store(authz={"noAuth": True}), caller(spec=spec)).found
    own = {"name": "token", "projected": {"sources": [{"serviceAccountToken": {"path": "token"}}]}}
    assert not Said(store(), caller(spec=spec | {"volumes": [own]})).found


def test_an_operators_store_is_not_told_to_add_what_its_annotation_has():
    services = online(env=[{"name": "URL", "value": "http://orders:8443"}])
    said = Said(orders(), store(services=services, annotations={CALLS: "orders"}), feast=OPERATOR)
    assert said.found == ["error wrong-scheme"] and CALLS not in said.text


def test_a_caller_needs_the_real_seed_for_a_used_apps_root(repo):
    repo.app("ml", orders())
    repo.app("shop", caller("ml/orders"), uses=["../ml"])
    assert "seed" in repo.errors("shop", seed=None)


@MODES
def test_the_label_admits_to_the_named_service_alone(mode):
    given = store(services=ALL_SERVERS)
    for role, verdict in (("online", "works"), ("offline", "blocked-by-policy")):
        found = verdicts(given, caller(url=f"https://feast-demo-{role}.ml.svc"), feast=mode)
        assert (f"feast-demo-{role}", 443, verdict) in found


def test_the_label_counts_only_from_namespaces_that_the_stores_app_names(repo):
    repo.app("ml", store(), feast={"callers": {"online": ["other"]}})
    repo.app("shop", caller(), uses=["../ml"])
    assert "feast.callers.online" in (said := repo.errors("shop")) and "blocked-by-policy" in said


def test_a_strict_policy_admits_callers_of_its_own_namespace_from_any_app(repo):
    repo.app("ml", store(), feast={"networkPolicy": True})
    repo.app("team", caller(namespace="ml"), namespace="ml", uses=["../ml"])
    assert "blocked" not in repo.build("team").warnings


def test_the_label_admits_to_the_registry_only_behind_a_login():
    feast = {"networkPolicy": True, "callers": {"registry": ["shop"]}}
    said = Said(store(services=ALL_SERVERS), caller(REGISTRY), feast=feast)
    assert said.found == ["error blocked-by-policy"] and "runs code" in said.text
    assert "no-effect" in [each.code.name for each in said.rendered.problems]
    found = verdicts(store(services=ALL_SERVERS, **OIDC), caller(REGISTRY), feast=feast)
    assert found == [("feast-demo-registry", 443, "works")]


def test_the_label_opens_no_port_of_ray():
    given = ray("RayService", "embed"), caller(SERVE, url="http://embed-head-svc.ml.svc:8265")
    assert ("embed-head-svc", 8265, "blocked-by-policy") in verdicts(*given, ray={"https": True})
    said = errors(given[0], caller("ml/embed-head-svc"), ray={"https": True})
    assert "Name Service embed-serve-svc instead" in said
    assert "[plaintext]" in render(given[0], caller(SERVE), ray={"https": False}).warnings


@pytest.mark.parametrize(
    ("url", "name"),
    [
        ("http://feast-demo-online.ml.svc", ONLINE),
        ("http://feast-demo-online.ml.svc:443", ONLINE),
        ("http://embed-serve-svc.ml.svc:8000", SERVE),
        ("https://embed-serve-svc.ml.svc:8444", SERVE),
    ],
)
def test_a_message_names_the_annotation_unless_the_caller_has_it(url, name):
    def said(given):
        return Said(store(), ray("RayService", "embed"), given, ray={"https": True}).text

    bare = caller(url=url) | {"metadata": {"name": "scorer", "namespace": "shop"}}
    assert f"Annotate it {CALLS}: {name}" in said(bare)
    other = SERVE if name == ONLINE else ONLINE
    assert f"Add {name} to its {CALLS}" in said(caller(other, url=url))
    assert CALLS not in said(caller(name, url=url))


def test_a_ca_of_another_seed_is_found_out():
    theirs = render(caller("ml/orders"), seed=OTHER_SEED)
    calls = rendered(orders(), theirs.text).connections().calls
    [finding] = [finding for each in calls for finding in each.findings]
    assert finding.code.name == "untrusted-ca" and "spec.uses" in finding.remedy


def test_diff_says_that_a_caller_without_its_annotation_is_cut_off():
    url = "https://feast-demo-online.ml.svc"
    bare = caller(url=url) | {"metadata": {"name": "scorer", "namespace": "shop"}}
    found = compare(rendered(store(), caller(url=url)), rendered(store(), bare))
    assert "blocked-by-policy" in str(found)


@EACH_ISSUER
@MODES
def test_a_store_finds_the_ca_of_its_database_at_the_one_path(spec, mode):
    given = store(annotations={CALLS: "orders"})
    objects = render(given, orders(), feast=mode, **spec)
    text = dump(objects.one("FeatureStore") if mode else objects.one("Deployment", "feast-demo"))
    assert "mountPath: /etc/tls-render/trust\n" in text
    # Only the init container, or the render, can add public roots.
    assert ("SSL_CERT_FILE" in text) == (not mode or not spec)
    if mode and not spec:
        bundle = objects.one("ConfigMap", "demo-featurestore-trust")["data"]["ca-bundle.crt"]
        leaf = secret_file(objects.one("Secret", "orders-tls"), "tls.crt")
        assert chains.verifies(pem.certificates_in(leaf), pem.certificates_in(bundle.encode()))
        assert bundle.count("BEGIN") == certifi.contents().count("BEGIN") + 1


def test_an_operators_pods_cant_join_a_ca_that_only_the_cluster_knows():
    given = store(annotations={CALLS: "orders"}), orders()
    said = errors(*given, feast=OPERATOR, issuer=CORPORATE, trust=only(CORP))
    assert "standalone mode" in said


def test_a_certificate_of_the_users_own_is_copied_without_its_key():
    authority = self_signed("corp.example")
    leaf, key = signed_by(authority, "feast-demo-online.ml.svc")
    given = store(services=online(tls={"secretRef": {"name": "own"}}))
    own = secret("own", **{"tls.crt": leaf, "tls.key": key, "ca.crt": authority[0]})
    assert trusted(render(given, own, caller())) == authority[0].encode()
    assert "which the input does not show" in errors(given, caller())
    assert parts(scorer(render(given, caller(namespace="ml")))) == [("secret", "own", "tls.crt")]


def test_a_namespaced_issuer_signs_only_for_callers_beside_it():
    issuer = {"type": "cert-manager", "issuerRef": {"kind": "Issuer", "name": "corp"}}
    assert "Use a ClusterIssuer" in errors(store(), caller(), issuer=issuer)
    assert parts(scorer(render(store(), caller(namespace="ml"), issuer=issuer)))


@pytest.mark.parametrize(
    "value",
    ["", " , ", "a/b/c", "orders:443", "orders.ml.svc", "ml/", "Orders", "a;b", True, ["a"]],
)
def test_a_value_that_names_no_service_is_refused(value):
    assert f"{CALLS}" in errors(caller(value))


def test_a_name_that_the_input_does_not_show_is_reported():
    assert f"Did you mean {ONLINE}?" in render(store(), caller("ml/feast-demo-onlin")).warnings
    assert "serving-cert" in render(service("plain", 80), caller("ml/plain")).warnings
    alias = service("alias", 80, type="ExternalName", externalName="orders.ml.svc.cluster.local")
    assert "Service that it leads to" in render(alias, caller("ml/alias")).warnings
    misplaced = service("plain", 80) | {"metadata": {"name": "a", "annotations": {CALLS: "b"}}}
    assert "does nothing on the Service" in errors(misplaced)


def test_a_used_apps_errors_stop_only_the_callers_of_what_is_broken(repo):
    repo.app("ml", store(services={"nonsense": {}}), orders())
    repo.app("shop", caller(), uses=["../ml"])
    assert "used-app-fails" in repo.errors("shop")
    repo.app("shop", caller("ml/orders"), uses=["../ml"])
    assert trusted(repo.build("shop"))


def test_long_names_give_labels_that_fit_and_differ():
    names = [f"{'n' * 63}/{'s' * 62}{each}" for each in "ab"]
    labels = scorer(render(caller(",".join(names))))["metadata"]["labels"]
    assert [len(key.partition("/")[2]) for key in labels if "calls" in key] == [63, 63]


def test_a_users_own_variable_is_a_clash_and_is_not_replaced():
    said = errors(store(), caller(env=[{"name": "SSL_CERT_FILE", "value": "/mine.pem"}]))
    assert "SSL_CERT_FILE" in said and f"since {CALLS} sets it" in said


def own_certificate(issuer):
    """A store whose online server has a Certificate of the user's, and that Certificate."""
    names = ["feast-demo-online.ml.svc", "feast-demo-online.ml.svc.cluster.local"]
    certificate = {
        "apiVersion": "cert-manager.io/v1",
        "kind": "Certificate",
        "metadata": {"name": "own", "namespace": "ml"},
        "spec": {"secretName": "own", "dnsNames": names, "issuerRef": issuer},
    }
    return store(services=online(tls={"secretRef": {"name": "own"}})), certificate


def test_a_users_certificate_from_the_apps_issuer_can_be_called_from_anywhere():
    given = own_certificate(CORPORATE["issuerRef"] | {"group": "cert-manager.io"})
    [(_, name, key)] = parts(scorer(objects := render(*given, caller(), issuer=CORPORATE)))
    assert key == "ca.crt"
    assert objects.one("Certificate", name)["spec"]["issuerRef"] == CORPORATE["issuerRef"]


@pytest.mark.parametrize("other", [{"name": "lab"}, {"group": "awspca.cert-manager.io"}])
def test_a_users_certificate_from_another_issuer_gives_its_ca_and_not_the_leaf(other):
    given = own_certificate(CORPORATE["issuerRef"] | other)
    near = render(*given, caller(namespace="ml"), issuer=CORPORATE)
    assert parts(scorer(near)) == [("secret", "own", "ca.crt")]
    assert "which the input does not show" in errors(*given, caller(), issuer=CORPORATE)


def test_a_users_certificate_without_its_root_is_warned_of():
    authority = self_signed("corp.example")
    leaf, key = signed_by(authority, "orders.ml.svc")
    for chain, is_warned in ((leaf, True), (leaf + authority[0], False)):
        own = secret("orders-tls", **{"tls.crt": chain, "tls.key": key})
        said = render(orders(), own, caller("ml/orders")).warnings
        assert ("which Python and Node need" in said) == is_warned


def serve_alias(target):
    """A Service of the user's in front of the head of the RayCluster demo."""
    made = service("api", 443)
    made["spec"]["ports"][0]["targetPort"] = target
    made["spec"]["selector"] = {"ray.io/cluster": "demo", "ray.io/node-type": "head"}
    return made


def test_a_users_service_in_front_of_serve_gives_the_clusters_ca():
    given = ray(), serve_alias(8444), caller("ml/api", url="https://api.ml.svc")
    assert verdicts(*given) == [("api", 443, "works")] and not render(*given).warnings
    assert "Call Service demo-api-" in errors(*given, issuer=CORPORATE)
    for target, is_plain in ((8000, True), ("serve-https", False)):
        said = render(ray(), serve_alias(target), caller("ml/api")).warnings
        assert ("no-effect" in said) == is_plain


def test_the_name_of_a_resource_leads_to_its_services():
    assert f"Did you mean {ONLINE}?" in render(store(), caller("ml/demo")).warnings
    said = render(ray("RayService", "embed"), caller("ml/embed")).warnings
    assert SERVE in said and "head-svc" not in said


def test_an_http_step_of_argo_is_not_told_to_add_what_its_workflow_has():
    step = {"name": "ask", "http": {"url": "https://feast-demo-online.ml.svc/health"}}
    workflow = {
        "apiVersion": "argoproj.io/v1alpha1",
        "kind": "Workflow",
        "metadata": {"name": "train", "annotations": {CALLS: ONLINE}},
        "spec": {"templates": [step, {"name": "fit", "container": {"image": "fit"}}]},
    }
    assert "Make that step a container" in render(store(), workflow).warnings


@pytest.mark.parametrize("kind", ["Deployment", "Job"])
def test_a_caller_of_a_plaintext_server_gets_the_label_that_admits_it(kind):
    given = store(services=online(tls={"disable": True})), caller(kind=kind)
    assert verdicts(*given) == [("feast-demo-online", 80, "works")]
    assert list(containers_of(scorer(render(*given), kind))) == ["main"]


@pytest.mark.parametrize(
    "spec", [{"os": {"name": "windows"}}, {"nodeSelector": {"kubernetes.io/os": "windows"}}]
)
def test_a_windows_pod_gets_no_linux_init_container(spec):
    assert "Linux init container" in errors(store(), caller(spec=spec))
    assert "join-ca-bundles" not in render(workload(spec=spec), trust=only(CORP)).text
