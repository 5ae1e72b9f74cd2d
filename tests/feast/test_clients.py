"""The feast-client annotation."""

import pytest
import yaml

from tests.feast.specs import (
    ALL_SERVERS,
    containers,
    feast_config,
    mounted,
    online,
    secret,
    store,
    variables,
)
from tests.support import errors, render
from tests.system.feast_support import client_pod
from tests.system.harness.certs import self_signed

RENAMED = {"secretRef": {"name": "own"}, "secretKeyNames": {"tlsCrt": "my.crt"}}
ISSUERS = [{"platform": "openshift", "issuer": {"type": each}} for each in ("local", "openshift")]
ISSUERS.append({"issuer": {"type": "cert-manager"}})


def files_of(pod, container="main"):
    """The name and key behind each file that is listed in a volume."""
    sources = {
        folder: volume.get("secret") or volume.get("configMap") or {}
        for folder, volume in mounted(pod, container).items()
    }
    return {
        f"{folder}/{item['path']}": (source.get("name") or source["secretName"], item["key"])
        for folder, source in sources.items()
        for item in source.get("items", [])
    }


def config_of(objects, pod, namespace, container="main"):
    folder = variables(containers(pod)[container])["FEAST_FS_YAML_FILE_PATH"].rpartition("/")[0]
    return feast_config(objects, mounted(pod, container)[folder]["configMap"]["name"], namespace)


def certificate_paths(config):
    return {config[key]["cert"] for key in ("registry", "online_store", "offline_store")}


@pytest.mark.parametrize("options", ISSUERS)
@pytest.mark.parametrize("namespace", ["ml", "apps"])
def test_a_client_has_a_ca_at_each_path_and_no_key(options, namespace):
    objects = render(
        store(services=ALL_SERVERS), client_pod("ml/demo", namespace=namespace), **options
    )
    pod = objects.one("Pod")["spec"]
    files = files_of(pod)
    assert files.keys() == certificate_paths(config_of(objects, pod, namespace))
    assert all("items" in each["secret"] for each in pod["volumes"] if "secret" in each)
    for name, key in files.values():
        assert key in ("ca.crt", "service-ca.crt")
        assert objects.one(
            "Certificate" if objects.all("Certificate") else "ConfigMap", name, namespace
        )


def test_a_users_secret_gives_its_certificate_alone():
    spec = store(services=ALL_SERVERS | online(tls=RENAMED))
    pod = render(spec, client_pod()).one("Pod")["spec"]
    assert files_of(pod)["/tls/online/my.crt"] == ("own", "my.crt")
    certificate, key = self_signed("feast-demo-online")
    given = secret("own", **{"my.crt": certificate, "tls.key": key})
    objects = render(spec, given, client_pod("ml/demo", namespace="apps"))
    name, file = files_of(objects.one("Pod")["spec"])["/tls/online/my.crt"]
    assert objects.one("ConfigMap", name, "apps")["data"] == {file: certificate}


def test_in_operator_mode_the_config_names_our_mounts_and_our_domain():
    options = {"feast": {"mode": "operator"}, "clusterDomain": "corp.example"}
    objects = render(store(services=ALL_SERVERS), client_pod(), **options)
    pod = objects.one("Pod")["spec"]
    config = config_of(objects, pod, "ml")
    assert "feast-demo-client" not in objects.names("ConfigMap")  # the operator's
    assert files_of(pod).keys() == certificate_paths(config)
    assert config["offline_store"]["host"] == "feast-demo-offline.ml.svc.corp.example"
    assert set(files_of(pod).values()) == {("feast-demo-tls-ca", "ca.crt")}


@pytest.mark.parametrize("options", ISSUERS)
@pytest.mark.parametrize(
    "registry", [{"local": {"server": {}}}, {"remote": {"feastRef": {"name": "a"}}}]
)
def test_a_client_rendered_apart_has_every_path(options, registry):
    config = feast_config(render(store(services=ALL_SERVERS | {"registry": registry}), **options))
    apart = render(client_pod(), **options)
    assert certificate_paths(config) <= files_of(apart.one("Pod")["spec"]).keys()
    assert "not in the input" in apart.warnings


RAY = """
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: train
  annotations: {tls-render.dev/feast-client: demo}
spec:
  headGroupSpec: &group
    template:
      spec:
        initContainers: [{name: fetch, image: tools}]
        containers: [{name: ray, image: ray}]
  workerGroupSpecs: [{<<: *group, groupName: small}]
"""


def test_every_ray_pod_is_a_client():
    objects = render(store(services=ALL_SERVERS), yaml.safe_load(RAY))
    spec = objects.one("RayCluster")["spec"]
    for group in (spec["headGroupSpec"], *spec["workerGroupSpecs"]):
        pod = group["template"]["spec"]
        for name in ("ray", "fetch"):
            assert files_of(pod, name).keys() >= certificate_paths(
                config_of(objects, pod, "ml", name)
            )
        assert "/etc/feast" not in mounted(pod, "create-cert")


def test_clients_restart_for_a_new_config_or_ca_but_not_for_a_renewal():
    def annotations(services=ALL_SERVERS, **options):
        pod = render(store(services=services), client_pod(), **options).one("Pod")
        return pod["metadata"]["annotations"]

    assert annotations() == annotations(issuer={"rekey": {"FeatureStore/ml/demo": 1}})
    assert annotations() != annotations(issuer={"generation": 2})
    assert annotations() != annotations(ALL_SERVERS | online(tls={"disable": True}))


@pytest.mark.parametrize(
    ("client", "message"),
    [
        (client_pod("a/b/c"), "must be a FeatureStore's name, or namespace/name"),
        (client_pod("ml/demoo", namespace="apps"), "Did you mean ml/demo?"),
        (client_pod("far/away"), "List the folder of its app"),
        (client_pod(env=[{"name": "FEAST_FS_YAML_FILE_PATH", "value": "/a"}]), "clashes with"),
    ],
)
def test_a_bad_request_is_refused(client, message):
    assert message in errors(store(services=ALL_SERVERS), client)


def test_a_jobs_immutable_template_outlasts_a_new_ca():
    client = client_pod()
    job = client | {"apiVersion": "batch/v1", "kind": "Job"}
    job["spec"] = {"template": {"spec": client["spec"]}}
    first, second = (
        render(store(services=ALL_SERVERS), job, issuer={"generation": each}).one("Job")["spec"]
        for each in (1, 2)
    )
    assert first == second and files_of(first["template"]["spec"])


def test_likely_mistakes_are_named():
    assert "Did you mean demo?" in render(store(), client_pod("demoo")).warnings
    assert "serves no registry" in render(store(), client_pod()).warnings


def test_a_variable_from_env_from_is_not_overridden():
    settings = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}}
    settings["data"] = {"FEAST_FS_YAML_FILE_PATH": "/mine.yaml"}
    client = client_pod(envFrom=[{"configMapRef": {"name": "settings"}}])
    said = errors(store(), client, settings)
    assert "envFrom[0]: sets FEAST_FS_YAML_FILE_PATH, which clashes" in said
