"""Workloads annotated with tls-render.dev/ray-client."""

from datetime import timedelta

import pytest
from cryptography import x509
from cryptography.exceptions import InvalidSignature

from tests.ray.specs import (
    CERT_MANAGER,
    KINDS,
    NO_TOKEN,
    OPENSHIFT,
    ca_secret,
    client,
    containers,
    core,
    env,
    ray,
    variables,
)
from tests.support import TODAY, errors, render, secret_file

TOKENS = {"ray": {"tokenAuth": True}}


def template(objects, kind="Deployment"):
    return objects.one(kind)["spec"]["template"]


def client_env(objects):
    return variables(template(objects)["spec"]["containers"][0])


def client_secret(objects):
    [volume] = [each for each in template(objects)["spec"]["volumes"] if "secret" in each]
    return volume["secret"]["secretName"]


def certificate(secret, key):
    return x509.load_pem_x509_certificate(secret_file(secret, key))


@pytest.mark.parametrize("settings", [{}, OPENSHIFT])
@pytest.mark.parametrize("kind", KINDS)
def test_a_client_gets_a_certificate_of_its_clusters_ca_and_no_ca_key(kind, settings):
    objects = render([ray(each) for each in KINDS], client(f"{kind}/demo"), **settings)
    secret = objects.one("Secret", client_secret(objects))
    assert set(secret["data"]) == {"tls.crt", "tls.key", "ca.crt"}
    mount = template(objects)["spec"]["containers"][0]["volumeMounts"][0]
    paths = {value for name, value in client_env(objects).items() if name.startswith("RAY_TLS_")}
    assert paths == {f"{mount['mountPath']}/{key}" for key in secret["data"]}

    leaf = certificate(secret, "tls.crt")
    usages = leaf.extensions.get_extension_for_class(x509.ExtendedKeyUsage).value
    assert list(usages) == [x509.ExtendedKeyUsageOID.CLIENT_AUTH]
    authorities = [each for each in objects.all("Secret") if "ca.key" in each["data"]]
    assert len(authorities) == len(KINDS)
    for ca in authorities:
        assert ca["data"]["ca.key"] not in secret["data"].values()
        if ca["metadata"]["annotations"]["tls-render.dev/owner"] == f"{kind}/ml/demo":
            leaf.verify_directly_issued_by(certificate(ca, "ca.crt"))
        else:
            with pytest.raises((InvalidSignature, ValueError)):
                leaf.verify_directly_issued_by(certificate(ca, "ca.crt"))


def test_under_cert_manager_the_clusters_issuer_signs():
    objects = render(ray(), client(), seed=None, **CERT_MANAGER)
    spec = objects.one("Certificate", client_secret(objects))["spec"]
    ca_secret = objects.one("Issuer", spec["issuerRef"]["name"])["spec"]["ca"]["secretName"]
    assert objects.one("Certificate", ca_secret)["spec"]["isCA"]
    assert "client auth" in spec["usages"] and "server auth" not in spec["usages"]


@pytest.mark.parametrize("settings", [{}, CERT_MANAGER])
@pytest.mark.parametrize("choice", [TOKENS, NO_TOKEN])
def test_a_client_rendered_apart_is_the_same(choice, settings):
    settings = settings | choice
    apart, together = render(client(), **settings), render(ray(), client(), **settings)
    assert "RayCluster ml/demo is not in the input" in apart.warnings
    assert len(apart) == 2 and all(each in together for each in apart)


@pytest.mark.parametrize("settings", [{}, CERT_MANAGER])
def test_a_client_rendered_apart_takes_the_token_if_its_cluster_has_one(settings):
    apart, together = (client_env(render(i, **settings)) for i in ([client()], [ray(), client()]))
    assert apart["RAY_AUTH_TOKEN"]["secretKeyRef"].pop("optional") is True
    assert apart == together and apart["RAY_AUTH_MODE"] == "token"


def test_a_client_of_an_old_ray_gets_no_auth_variable():
    old = containers(image="rayproject/ray:2.46.0")
    objects = render(ray(head=old, worker=old, rayVersion="2.46.0"), client())
    assert "RAY_AUTH" not in objects.text and "RAY_USE_TLS" in client_env(objects)


def test_a_client_that_is_too_old_to_send_the_token_is_named():
    old = client(image="rayproject/ray:2.46.0")
    assert (
        "notebook: spec.template.spec.containers[0].image: is older" in render(ray(), old).warnings
    )
    assert "is older" not in render(ray(), old, **NO_TOKEN).warnings


def test_adding_a_client_leaves_the_cluster_alone():
    alone, together = render(ray()), render(ray(), client())
    for objects in (alone, together):  # a client makes more of the cluster's fields decisive
        del objects.one("RayCluster")["metadata"]["annotations"]["tls-render.dev/plan"]
    assert all(each in together for each in alone)


@pytest.mark.parametrize("settings", [{}, CERT_MANAGER])
@pytest.mark.parametrize(("kind", "restarts"), [("Deployment", True), ("Job", False)])
def test_a_renewal_restarts_a_client_whose_template_may_change(kind, restarts, settings):
    days = (TODAY, TODAY + timedelta(days=180))
    old, new = (render(ray(), client(kind=kind), now=day, **settings) for day in days)
    assert (template(old, kind) != template(new, kind)) == restarts


def test_a_client_authenticates_as_the_cluster_does():
    assert client_env(render(ray(), client(), **NO_TOKEN))["RAY_AUTH_MODE"] == "disabled"
    found = client_env(render(ray(authOptions={"mode": "token", "secretName": "own"}), client()))
    assert found["RAY_AUTH_MODE"] == "token"
    assert found["RAY_AUTH_TOKEN"] == {"secretKeyRef": {"name": "own", "key": "auth_token"}}


def test_a_clients_own_token_is_kept():
    found = client_env(render(ray(), client(env=env(RAY_AUTH_TOKEN_PATH="/token")), **TOKENS))
    assert [name for name in found if "AUTH" in name] == ["RAY_AUTH_TOKEN_PATH"]


def test_a_token_in_a_secret_with_a_random_name_gets_advice():
    objects = render(ray("RayService"), client(), **TOKENS, **CERT_MANAGER)
    assert "RAY_AUTH_TOKEN" not in client_env(objects)
    assert "can't tell where clients find the token" in objects.warnings


@pytest.mark.parametrize(
    ("cluster", "warns"),
    [
        ({"head": containers(env=env(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN="t"))}, False),
        ({"head": containers(env=env(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN_PATH="/t"))}, True),
        ({"head": containers(envFrom=[{"secretRef": {"name": "auth"}}])}, True),
    ],
)
def test_a_client_gets_the_token_or_a_warning(cluster, warns):
    secret = core("Secret", "auth", stringData={"RAY_AUTH_TOKEN": "t"})
    objects = render(ray(**cluster), secret, client())
    assert ("RAY_AUTH_TOKEN" in client_env(objects)) != warns
    assert ("Set the RAY_AUTH_ variables here" in objects.warnings) == warns


def test_a_client_of_a_cluster_with_its_own_tls_gets_no_certificate():
    objects = render(ray(tlsOptions={"enabled": True}), client(), **NO_TOKEN)
    assert "adds no TLS to that cluster" in objects.warnings
    assert "RAY_USE_TLS" not in client_env(objects) and objects.all("Secret") == []


@pytest.mark.parametrize(
    ("inputs", "said"),
    [
        ([ray(), ray("RayJob"), client()], "Write RayCluster/demo or RayJob/demo."),
        ([client("Raycluster/demo")], "Did you mean RayCluster?"),
        ([client("other/demo")], "list the folder of its app in spec.uses"),
        ([client("Demo")], "must be the name of a Ray resource"),
        ([ray(annotations={"tls-render.dev/skip": "true"}), client()], "has opted out"),
        ([ray(), client(env=env(RAY_USE_TLS="0"))], "containers[0].env[0]: clashes"),
    ],
)
def test_a_request_that_cannot_be_met_is_an_error(inputs, said):
    assert said in errors(inputs)


def test_a_client_may_not_take_the_ca_key():
    name = ca_secret(render(ray()))["metadata"]["name"]
    assert "CA key" in errors(ray(), client(envFrom=[{"secretRef": {"name": name}}]))
