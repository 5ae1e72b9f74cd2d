"""feastRef and hostname."""

import pytest

from tests.feast.specs import (
    OPERATOR,
    RESTART,
    config_map,
    containers,
    feast_config,
    mounted,
    pod_of,
    rollout_hashes,
    secret,
    store,
    variables,
)
from tests.support import errors, render
from tests.system.harness.certs import self_signed

CENTRAL = {"feastRef": {"name": "central", "namespace": "hub"}}
HOST = "feast-central-registry.hub.svc.cluster.local"
USERS_CA = {"tls": {"configMapRef": {"name": "corp"}, "certName": "corp.pem"}}
OWN = {"secretRef": {"name": "own"}}


def edge(remote=CENTRAL, stated=None, namespace="ml"):
    annotations = stated and {"tls-render.dev/registry-tls": stated}
    services = {"registry": {"remote": remote}, "ui": {}}
    return store(services=services, namespace=namespace, annotations=annotations)


def central(annotations=None, **server):
    services = {"registry": {"local": {"server": server}}}
    return store("central", services, namespace="hub", annotations=annotations)


def registry_ca(objects):
    """The volume that holds the registry's CA, once every reader of its path is seen to have it."""
    folder, _, file = feast_config(objects, "feast-demo-config")["registry"]["cert"].rpartition("/")
    pod = pod_of(objects)
    assert variables(containers(pod)["init-registry"])["REGISTRY_CA"] == f"{folder}/{file}"
    first, *others = (mounted(pod, name)[folder] for name in containers(pod))
    assert others == [first] * 3
    source = first.get("configMap") or first["secret"]
    [item] = source["items"]
    assert item["path"] == file
    return source.get("name") or source["secretName"], item["key"]


@pytest.mark.parametrize(
    ("inputs", "path", "ca"),
    [
        ([edge()], f"{HOST}:443", ("feast-demo-client-ca", "ca.crt")),
        ([edge(), central()], f"{HOST}:443", ("feast-demo-client-ca", "ca.crt")),
        ([edge(), central(tls={"disable": True})], f"{HOST}:80", None),
        ([edge(stated="false")], f"{HOST}:80", None),
        ([edge(CENTRAL | USERS_CA)], f"{HOST}:443", ("corp", "corp.pem")),
        ([edge(namespace="hub"), central(tls=OWN)], f"{HOST}:443", ("own", "tls.crt")),
        ([edge({"hostname": "r.test:8443"} | USERS_CA)], "r.test:8443", ("corp", "corp.pem")),
        ([edge({"hostname": "r.test"}, "true")], "r.test:443", ("feast-demo-client-ca", "ca.crt")),
        ([edge({"hostname": "[::1]:80"}, "false")], "[::1]:80", None),
    ],
)
def test_how_the_registry_is_reached(inputs, path, ca):
    objects = render(inputs)
    registry = feast_config(objects)["registry"]
    assert registry["path"] == path and "warning: " not in objects.warnings
    assert variables(containers(pod_of(objects))["init-registry"])["REGISTRY"] == path
    assert (registry_ca(objects) if "cert" in registry else None) == ca


@pytest.mark.parametrize("mode", ["standalone", "operator"])
@pytest.mark.parametrize(("tls", "port"), [({"disable": True}, 80), (None, 443)])
def test_a_target_that_is_already_rendered_is_still_read(mode, tls, port):
    target = render(central(tls=tls), feast={"mode": mode})
    assert feast_config(render(edge(), target.text))["registry"]["path"] == f"{HOST}:{port}"


def test_an_empty_namespace_is_the_stores_own():
    reference = {"feastRef": {"name": "central", "namespace": ""}}
    objects = render(edge(reference, namespace="hub"))
    assert feast_config(objects)["registry"]["path"] == f"{HOST}:443"


def test_a_hostname_in_plaintext_is_named():
    assert "is reached in plaintext" in render(edge({"hostname": "r.test:80"})).warnings


@pytest.mark.parametrize("issuer", ["local", "cert-manager"])
def test_rendering_apart_or_together_gives_the_same(issuer):
    options = {"issuer": {"type": issuer}}
    together = render(edge(), central(), **options)
    assert all(each in together for each in render(edge(), **options))


def test_a_users_certificate_is_copied_across_namespaces_without_its_key():
    certificate, key = self_signed(HOST)
    given = secret("own", "hub", **{"tls.crt": certificate, "tls.key": key})
    objects = render(edge(), central(tls=OWN), given)
    name, file = registry_ca(objects)
    assert objects.one("ConfigMap", name, "ml")["data"] == {file: certificate}
    assert "Secret hub/own, which the input lacks" in errors(edge(), central(tls=OWN))


def test_pods_restart_when_the_users_ca_changes():
    spec = edge(CENTRAL | USERS_CA)
    first, second = (
        rollout_hashes(render(spec, config_map("corp", **{"corp.pem": text}), feast=RESTART))
        for text in ("one", "two")
    )
    assert first != second


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ([edge(), store("central", namespace="hub")], "hub/central serves no registry"),
        ([edge(), central(grpc=False, restAPI=True)], "Set grpc: true"),
        ([edge({"feastRef": {"name": "demo"}})], "names this FeatureStore itself"),
        ([edge(CENTRAL | USERS_CA), central(tls={"disable": True})], "serves plaintext"),
        ([edge(CENTRAL | USERS_CA, "false")], "says plaintext, but remote.tls is set"),
        ([edge(stated="false"), central()], "contradicts FeatureStore hub/central"),
        ([edge(), central({"tls-render.dev/skip": "true"})], "is skipped, so its TLS is unknown"),
        ([edge(CENTRAL | USERS_CA), config_map("corp", other="")], "has no key corp.pem"),
        ([central({"tls-render.dev/registry-tls": "true"})], "the registry is not remote"),
    ],
)
def test_a_link_that_could_not_work_is_refused(inputs, message):
    assert message in errors(inputs)


def test_a_namespaced_issuer_does_not_reach_another_namespace():
    issuer = {"type": "cert-manager", "issuerRef": {"kind": "Issuer", "name": "ours"}}
    assert "Use a ClusterIssuer" in errors(edge(), issuer=issuer)
    assert render(edge(namespace="hub"), issuer=issuer).all("Deployment")


@pytest.mark.parametrize(
    ("platform", "file"), [("kubernetes", "ca.crt"), ("openshift", "service-ca.crt")]
)
def test_the_operator_is_told_the_ca(platform, file):
    objects = render(edge(), feast=OPERATOR, platform=platform)
    tls = objects.one("FeatureStore")["spec"]["services"]["registry"]["remote"]["tls"]
    assert tls == {"configMapRef": {"name": objects.names("ConfigMap")[0]}, "certName": file}


def test_the_operator_cannot_read_cert_managers_ca():
    options = {"feast": OPERATOR, "issuer": {"type": "cert-manager"}}
    assert "remote.tls: is needed" in errors(edge(), **options)
    assert render(edge(CENTRAL | USERS_CA), **options).one("FeatureStore")
