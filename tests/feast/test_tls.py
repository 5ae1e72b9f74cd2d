"""Each server's certificate, and the configs that follow from it."""

from datetime import timedelta

import pytest
import yaml
from cryptography import x509

from tests.feast.specs import (
    ALL_SERVERS,
    RESTART,
    containers,
    feast_config,
    flat_store,
    mounted,
    online,
    pod_of,
    rollout_hashes,
    secret,
    store,
    variables,
)
from tests.support import TODAY, errors, render, secret_file
from tests.system.harness.certs import self_signed

OWN = {"secretRef": {"name": "own"}}
RENAMED = OWN | {"secretKeyNames": {"tlsCrt": "my.crt", "tlsKey": "my.key"}}
WITH_REST = {"registry": {"local": {"server": {"restAPI": True}}}}


def names_in(objects, name):
    leaf = x509.load_pem_x509_certificate(secret_file(objects.one("Secret", name), "tls.crt"))
    names = leaf.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    return names.get_values_for_type(x509.DNSName)


def ports(objects):
    return {
        each["metadata"]["name"].removeprefix("feast-demo-"): (port["port"], port["targetPort"])
        for each in objects.all("Service")
        for port in each["spec"].get("ports", ())
    }


def test_the_proposals_client_config_on_openshift(shared):
    folder = shared / "corpus/feast-tls-proposal"
    objects = render(folder / "remote-registry.yaml", platform="openshift")
    expected = yaml.safe_load((folder / "remote-registry.client.expected").read_text())
    assert feast_config(objects, "feast-example-client") == expected
    assert objects.names("Secret") == []
    assert objects.one("ConfigMap", "feast-example-client-ca").get("data") is None


def test_the_proposals_local_registry(shared):
    objects = render(shared / "corpus/feast-tls-proposal/local-registry.yaml")
    names = [f"feast-example-{role}" for role in ("offline", "online", "registry")]
    assert objects.names("Deployment") == objects.names("Service") == names
    assert objects.names("Secret") == [f"{name}-tls" for name in names]
    assert list(objects.one("ConfigMap", "feast-example-client-ca")["data"]) == ["ca.crt"]
    assert objects.all("FeatureStore") == []
    server = containers(pod_of(objects, "feast-example-online"))["online"]
    for kind in ("startup", "liveness", "readiness"):
        expected = {"path": "/health", "port": 6567, "scheme": "HTTPS"}
        assert server[f"{kind}Probe"]["httpGet"] == expected


def test_each_server_chooses_and_the_others_follow():
    objects = render(
        flat_store(registry={"local": {"tls": {"disable": True}}}, offlineStore={"tls": RENAMED})
    )
    assert ports(objects) == {"registry": (80, 6570), "offline": (443, 8816), "online": (443, 6567)}
    assert objects.names("Secret") == ["feast-demo-online-tls"]
    for name in ("feast-demo-client", "feast-demo-online-config"):
        config = feast_config(objects, name)
        assert config["offline_store"]["cert"] == "/tls/offline/my.crt"
        assert config["registry"]["path"].endswith(":80") and "cert" not in config["registry"]
    pod = pod_of(objects, "feast-demo-online")
    assert "REGISTRY_CA" not in variables(containers(pod)["init-registry"])
    only_certificate = {"secretName": "own", "items": [{"key": "my.crt", "path": "my.crt"}]}
    assert mounted(pod, "online")["/tls/offline"]["secret"] == only_certificate


def test_disable_beats_a_secret_ref():
    objects = render(store(services=online(tls=OWN | {"disable": True})))
    assert ports(objects) == {"online": (80, 6566)}
    assert feast_config(objects)["online_store"]["path"].startswith("http://")
    assert "own" not in str(pod_of(objects)["volumes"])


def test_a_container_mounts_no_key_but_its_own():
    pod = pod_of(render(store(services=ALL_SERVERS)))
    for name in containers(pod):
        secrets = [each["secret"] for each in mounted(pod, name).values() if "secret" in each]
        own = [] if name.startswith("feast-") else [{"secretName": f"feast-demo-{name}-tls"}]
        assert secrets == own


def test_one_registry_certificate_names_both_services():
    objects = render(store(services=WITH_REST), clusterDomain="corp.internal")
    names = names_in(objects, "feast-demo-registry-tls")
    assert {f"feast-demo-{role}.ml.svc.corp.internal" for role in ("registry", "registry-rest")} < {
        *names
    }
    assert feast_config(objects)["registry"]["path"].removesuffix(":443") in names
    assert ports(objects)["registry-rest"] == (443, 6573)


def test_under_service_ca_rest_runs_apart_with_its_own_certificate():
    objects = render(store(services=WITH_REST), platform="openshift")
    pod = pod_of(objects)
    for name in ("registry", "registry-rest"):
        annotations = objects.one("Service", f"feast-demo-{name}")["metadata"]["annotations"]
        issued = annotations["service.beta.openshift.io/serving-cert-secret-name"]
        assert mounted(pod, name)[f"/tls/{name}"]["secret"] == {"secretName": issued}
    assert "--no-grpc" in containers(pod)["registry-rest"]["command"]
    assert "--rest-api" not in containers(pod)["registry"]["command"]
    assert "runAsUser" not in pod["securityContext"]


def test_cert_manager_needs_no_seed_and_pods_take_its_ca_alone():
    objects = render(flat_store(), seed=None, issuer={"type": "cert-manager"})
    assert objects.all("Secret") == []
    volume = mounted(pod_of(objects, "feast-demo-online"), "online")["/tls/registry"]["secret"]
    assert volume["items"] == [{"key": "ca.crt", "path": "tls.crt"}]
    assert volume["secretName"] in [
        each["spec"]["secretName"] for each in objects.all("Certificate")
    ]


@pytest.mark.parametrize(
    ("issuer", "tls", "termination", "has_ca"),
    [
        ("openshift", None, "reencrypt", False),
        ("local", None, "reencrypt", True),
        ("cert-manager", None, "passthrough", False),
        ("openshift", OWN, "passthrough", False),
        ("local", {"disable": True}, None, False),
    ],
)
def test_the_ui_route(issuer, tls, termination, has_ca):
    spec = store(services={"ui": {"tls": tls}})
    options = {"platform": "openshift", "issuer": {"type": issuer}, "feast": {"uiRoute": True}}
    objects = render(spec, ingressDomain="apps.test", **options)
    route = objects.one("Route")["spec"]
    assert route["host"] == "feast-demo-ui-ml.apps.test"
    assert route["port"]["targetPort"] == ports(objects)["ui"][1]
    assert route.get("tls", {}).get("termination") == termination
    assert ("destinationCACertificate" in route.get("tls", {})) == has_ca
    assert render(spec, feast={"uiRoute": True}).all("Route") == []
    assert "[no-login]" in objects.warnings and "[no-login]" not in render(spec).warnings


def test_a_passthrough_route_needs_its_host_in_the_certificate():
    options = {
        "platform": "openshift",
        "issuer": {"type": "cert-manager"},
        "feast": {"uiRoute": True},
    }
    assert "Set ingressDomain" in render(store(services={"ui": {}}), **options).warnings
    objects = render(store(services={"ui": {}}), ingressDomain="apps.test", **options)
    names = objects.one("Certificate", "feast-demo-ui-tls")["spec"]["dnsNames"]
    assert objects.one("Route")["spec"]["host"] in names


def test_a_users_secret_in_the_input_is_checked():
    certificate, key = self_signed("feast-demo-online")
    spec = store(services=online(tls=OWN))
    assert "has no tls.key" in errors(spec, secret("own", **{"tls.crt": certificate}))
    joined = secret("own", **{"tls.crt": certificate + key, "tls.key": key})
    assert "holds a private key, which clients would mount" in errors(spec, joined)
    same = OWN | {"secretKeyNames": {"tlsCrt": "both.pem", "tlsKey": "both.pem"}}
    assert "names one entry for both" in errors(store(services=online(tls=same)))


def test_a_users_online_certificate_should_come_with_its_root():
    chain = secret_file(render(store()).one("Secret"), "tls.crt").decode()
    leaf = chain[: chain.index("-----BEGIN", 1)]
    for text, warned in ((chain, False), (leaf, True)):
        given = secret("own", **{"tls.crt": text, "tls.key": "key"})
        objects = render(store(services=online(tls=OWN)), given)
        assert ("lacks its root CA" in objects.warnings) == warned


def test_a_secret_that_kustomize_renamed_is_an_error():
    found = errors(store(services=online(tls=OWN)), secret("own-5h8k2m4b7c"))
    assert "names own, which kustomize has renamed to own-5h8k2m4b7c" in found


def test_pods_restart_for_a_new_certificate_or_config_and_nothing_else():
    before = rollout_hashes(render(flat_store(), feast=RESTART))
    assert (
        rollout_hashes(render(flat_store(), flat_store("other"), feast=RESTART)).items()
        > before.items()
    )
    renewed = rollout_hashes(render(flat_store(), feast=RESTART, now=TODAY + timedelta(days=180)))
    assert not renewed.items() & before.items()
    moved = flat_store(onlineStore={"persistence": {"file": {"path": "/feast-data/new.db"}}})
    changed = dict(rollout_hashes(render(moved, feast=RESTART)).items() - before.items())
    assert list(changed) == ["feast-demo-online"]


def test_pods_restart_when_a_users_certificate_changes():
    def hashes():
        certificate, key = self_signed("feast-demo-online")
        given = secret("own", **{"tls.crt": certificate, "tls.key": key})
        return rollout_hashes(render(store(services=online(tls=OWN)), given, feast=RESTART))

    assert hashes() != hashes()
