"""What a standalone store's fields become."""

import pytest

from tests.feast.specs import (
    ALL_SERVERS,
    config_map,
    containers,
    everything,
    feast_config,
    flat_store,
    in_database,
    mounted,
    online,
    pod_of,
    secret,
    store,
    variables,
)
from tests.support import errors, placed, render

LINEAGE = "feast-demo-lineage"
IN_REDIS = {"onlineStore": {"persistence": in_database("redis")}}
SCALABLE = IN_REDIS | {"registry": {"local": {"persistence": {"file": {"path": "s3://b/r.db"}}}}}


@pytest.fixture(scope="module")
def objects():
    return render(everything(), apis=["monitoring.coreos.com/v1"])


def on_claim(path, **claim):
    return {"persistence": {"file": {"pvc": {"mountPath": path, **(claim or {"create": {}})}}}}


def test_a_servers_fields_reach_its_container_alone(objects):
    found = containers(pod_of(objects))
    server, command = found["online"], " ".join(found["online"]["command"])
    assert (server["image"], server["imagePullPolicy"]) == ("online.example/feast", "Always")
    assert server["resources"] == {"limits": {"memory": "6Gi"}}
    assert "--metrics" in command and "--workers -1 --registry_ttl_sec 0" in command
    assert {k: v for k, v in variables(server).items() if not k.startswith("RELOAD_")} == {
        "REGION": "north",
        "MLFLOW_TRACKING_URI": "https://mlflow.example",
        "MLFLOW_TRACKING_AUTH": "kubernetes-namespaced",
        "FEAST_PROTECTED_PROJECT": "true",
    }
    assert server["workingDir"] == "/feast-data/demo/repo"
    assert found["offline"]["command"][4:7] == ["feast", "--log-level", "DEBUG"]
    assert "REGION" not in variables(found["offline"]) and "envFrom" not in found["offline"]


def test_apply_gets_what_the_servers_get(objects):
    pod = pod_of(objects)
    assert [each["image"] for each in pod["initContainers"]] == ["init.example/feast"] * 3
    apply = containers(pod)["feast-apply"]
    assert apply["envFrom"] == [{"secretRef": {"name": "login"}}]
    assert apply["resources"] == {"limits": {"memory": "6Gi"}}
    assert variables(apply) == {"REGION": "north"}
    assert "/certs" in mounted(pod, "feast-apply")


def test_scheduling_and_security(objects):
    pod = pod_of(objects)
    assert pod["nodeSelector"] == {"pool": "fast", "disk": "ssd"}
    assert pod["tolerations"] == [{"key": "feast", "operator": "Exists"}]
    assert pod["securityContext"]["runAsUser"] == 2000
    assert pod["securityContext"]["supplementalGroups"] == [7]
    assert pod["affinity"]["podAntiAffinity"] and pod["topologySpreadConstraints"]


def test_labels_and_annotations_of_the_store_pass_to_its_objects(objects):
    deployment = objects.one("Deployment", "feast-demo")
    assert deployment["metadata"]["labels"]["team"] == "risk"
    assert deployment["metadata"]["annotations"]["example.com/contact"] == "risk"
    assert deployment["spec"]["template"]["metadata"]["annotations"]["example.com/scrape"] == "true"
    assert deployment["spec"]["selector"] == {"matchLabels": {"feast.dev/name": "demo"}}


def test_optional_sections_of_the_config(objects):
    config = feast_config(objects, "feast-demo-config")
    assert config["feature_server"] == {
        "type": "mcp",
        "mcp_enabled": True,
        "mcp_server_name": "features",
        "metrics": {"enabled": True, "request": False},
        "offline_push_batching_enabled": True,
        "offline_push_batching_batch_size": 10,
    }
    expected = {"online_write_batch_size": 500, "pull_latest_features": True}
    assert config["materialization"] == expected
    assert config["openlineage"]["namespace"] == "123"
    assert config["registry"] == {"registry_type": "sql", "mcp": {"enabled": True}}
    assert config["data_quality_monitoring"] == {"auto_baseline": False}
    assert feast_config(objects)["mlflow"] == config["mlflow"]
    assert "openlineage" not in feast_config(objects)


def test_autoscaling_owns_the_replicas(objects):
    spec = objects.one("Deployment", "feast-demo")["spec"]
    assert "replicas" not in spec and spec["strategy"] == {"type": "RollingUpdate"}
    scaler = objects.one("HorizontalPodAutoscaler")["spec"]
    assert (scaler["minReplicas"], scaler["maxReplicas"]) == (2, 5)
    budget = objects.one("PodDisruptionBudget")["spec"]
    assert budget == {"maxUnavailable": "25%", "selector": spec["selector"]}


def test_static_replicas():
    one, three = (render(store(services=SCALABLE, replicas=count)) for count in (1, 3))
    assert one.one("Deployment")["spec"]["strategy"] == {"type": "Recreate"}
    assert three.one("Deployment")["spec"]["replicas"] == 3
    assert "affinity" in pod_of(three) and "affinity" not in pod_of(one)
    assert three.all("HorizontalPodAutoscaler") == []


def test_metrics_are_monitored_where_the_cluster_can(objects):
    monitor, service = objects.one("ServiceMonitor"), objects.one("Service", "feast-demo-online")
    labels = service["metadata"]["labels"]
    assert monitor["spec"]["selector"]["matchLabels"].items() <= labels.items()
    assert monitor["spec"]["endpoints"][0]["port"] == service["spec"]["ports"][1]["name"]
    assert render(everything()).all("ServiceMonitor") == []


def test_the_cron_job(objects):
    cron = objects.one("CronJob")["spec"]
    assert (cron["schedule"], cron["timeZone"]) == ("0 3 * * *", "Europe/Oslo")
    assert "suspend" not in cron
    job = cron["jobTemplate"]["spec"]
    assert job["backoffLimit"] == 1
    assert job["template"]["metadata"] == {"annotations": {"example.com/mesh": "off"}}
    commands = [each["command"][-1] for each in containers(job["template"]["spec"]).values()]
    assert commands == ["feast apply", "feast version", "feast plan"]
    assert len(job["template"]["spec"]["containers"]) == 1
    assert render(store(cronJob={})).one("CronJob")["spec"]["suspend"] is True
    assert render(flat_store()).all("CronJob") == []


def test_the_cron_job_keeps_a_wave_of_its_own():
    wave = "argocd.argoproj.io/sync-wave"
    for given, expected in (({wave: "3"}, "3"), (None, "1")):
        objects = render(store(annotations={wave: "1"}, cronJob={"annotations": given}))
        assert objects.one("CronJob")["metadata"]["annotations"][wave] == expected


def test_the_lineage_server_stands_apart(objects):
    deployment, pod = objects.one("Deployment", LINEAGE), pod_of(objects, LINEAGE)
    labels = deployment["spec"]["template"]["metadata"]["labels"]
    selected = [
        each["metadata"]["name"]
        for each in objects.all("Service")
        if each["spec"]["selector"].items() <= labels.items()
    ]
    assert selected == [LINEAGE, f"{LINEAGE}-pods"] and deployment["spec"]["replicas"] == 2
    assert "/certs" in mounted(pod, "lineage") and "cache" not in str(pod["volumes"])
    assert containers(pod)["feast-config"]["envFrom"] == [{"secretRef": {"name": "login"}}]
    assert feast_config(objects, f"{LINEAGE}-config")["auth"] == {"type": "no_auth"}
    url = feast_config(objects, "feast-demo-config")["openlineage"]["transport_url"]
    assert url == f"http://{LINEAGE}.ml.svc.cluster.local:80"


def lineage_store(enabled=True, database="lineage", **server):
    consumer = {"enabled": enabled, "lineageServer": {"server": server}}
    consumer["connectionStringSecretRef"] = database and {"name": database}
    return store(openlineage={"enabled": True, "consumer": consumer})


def test_the_lineage_server_has_tls_only_from_its_own_secret():
    assert "lineageServer.server: stays plaintext" in render(lineage_store()).warnings
    objects = render(lineage_store(tls={"secretRef": {"name": "own"}}))
    url = feast_config(objects, "feast-demo-config")["openlineage"]["transport_url"]
    assert url.startswith("https://") and "[plaintext]" not in objects.warnings
    assert "--cert" in containers(pod_of(objects, LINEAGE))["lineage"]["command"]


def test_spark_gets_a_driver_account(objects):
    driver = feast_config(objects, "feast-demo-config")["batch_engine"]["service_account"]
    assert driver in objects.names("ServiceAccount")
    assert objects.one("RoleBinding", "feast-demo-batch-driver")["subjects"][0]["name"] == driver
    spec = store(batchEngine={"configMapRef": {"name": "engine"}})
    named = render(
        spec, config_map("engine", config="{type: spark_application, service_account: a}")
    )
    assert named.one("RoleBinding", "feast-demo-batch-driver")["subjects"][0]["name"] == "a"
    assert "batch-driver" not in render(spec, config_map("engine", config="type: ray")).text


def test_cluster_scoped_names_never_collide():
    stores = [store("a-b", namespace="c"), store("a", namespace="b-c"), store("a", namespace="c")]
    objects = render(stores)
    assert len({*objects.names("ClusterRole")}) == len({*objects.names("ClusterRoleBinding")}) == 3


def test_roles_are_made_once_and_a_users_own_is_kept():
    authz = {"kubernetes": {"roles": ["reader", "mine"]}}
    mine = {
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "Role",
        "metadata": {"name": "mine", "namespace": "ml"},
        "rules": [],
    }
    objects = render(store("a", authz=authz), store("b", authz=authz), mine)
    assert objects.one("Role", "mine") == mine and "rules" not in objects.one("Role", "reader")
    assert render(store(authz={"noAuth": True})).all("ClusterRole") == []


def test_oidc_settings():
    oidc = {"issuerUrl": "https://id.test/", "tokenEnvVar": "TOKEN", "verifySSL": False}
    objects = render(store(authz={"oidc": oidc | {"caCertConfigMap": {"name": "idp"}}}))
    assert feast_config(objects)["auth"] == {"type": "oidc", "token_env_var": "TOKEN"}
    auth = feast_config(objects, "feast-demo-config")["auth"]
    assert auth["auth_discovery_url"] == "https://id.test/.well-known/openid-configuration"
    folder, _, file = auth["ca_cert_path"].rpartition("/")
    source = mounted(pod_of(objects), "online")[folder]["configMap"]
    assert source == {"name": "idp", "items": [{"key": "ca-bundle.crt", "path": file}]}
    assert auth["verify_ssl"] is False
    assert [rule["resources"] for rule in objects.one("ClusterRole")["rules"]] == [["tokenreviews"]]


def test_secret_settings_stay_in_their_secrets():
    spec = store(services=IN_REDIS, authz={"oidc": {"secretRef": {"name": "oidc"}}})
    given = [
        secret("stores", redis="connection_string: host,password=hunter2"),
        secret("oidc", auth_discovery_url="https://id.test", client_secret="hunter3"),
    ]
    objects = render(spec, given)
    made = [each for each in objects if each not in given]
    assert made == render(spec), "the Secrets' contents changed the output"
    assert "hunter" not in str(made)
    pod = pod_of(objects)
    assert mounted(pod, "online")["/feast-config"]["emptyDir"]["medium"] == "Memory"


def test_claims_survive_a_prune_and_hold_the_files():
    services = {
        "offlineStore": on_claim("/data/offline"),
        "onlineStore": on_claim("/data/online", ref={"name": "mine"}),
        "registry": {"local": on_claim("/data/registry", create={"storageClassName": "fast"})},
    }
    objects = render(store(services=services))
    offline, registry = objects.all("PersistentVolumeClaim")
    options = offline["metadata"]["annotations"]["argocd.argoproj.io/sync-options"]
    assert options == "Prune=false,Delete=false"
    assert offline["spec"]["resources"] == {"requests": {"storage": "20Gi"}}
    assert registry["spec"]["storageClassName"] == "fast"
    config, pod = feast_config(objects, "feast-demo-config"), pod_of(objects)
    assert config["online_store"]["path"] == "/data/online/online_store.db"
    assert config["registry"]["path"] == "/data/registry/registry.db"
    for name in containers(pod):
        assert mounted(pod, name)["/data/online"]["persistentVolumeClaim"] == {"claimName": "mine"}
    assert containers(pod)["online"]["workingDir"] == "/data/offline/demo/feature_repo"


def test_a_flat_pod_mounts_only_its_own_claim():
    objects = render(
        flat_store(onlineStore=on_claim("/data"), registry={"local": on_claim("/data")})
    )
    for role, claims in (("online", 1), ("registry", 1), ("offline", 0)):
        volumes = pod_of(objects, f"feast-demo-{role}")["volumes"]
        found = [
            each["persistentVolumeClaim"] for each in volumes if "persistentVolumeClaim" in each
        ]
        assert found == [{"claimName": f"feast-demo-{role}"}] * claims


def test_stores_may_share_a_claim_but_not_a_path():
    def services(**claim):
        holder = on_claim("/data", **claim)
        return {"onlineStore": holder, "registry": {"local": holder}}

    pod = pod_of(render(store(services=services(ref={"name": "both"}))))
    assert sum("persistentVolumeClaim" in each for each in pod["volumes"]) == 1
    assert "is also the mountPath of another" in errors(store(services=services()))


@pytest.mark.parametrize(
    ("path", "server", "added"),
    [
        ("/data/online.db", {}, {"/data"}),
        ("/feast-data/more/online.db", {}, set()),
        ("/opt/app-root/online.db", {}, set()),
        ("/online.db", {}, set()),
        ("/data/online.db", {"image": "with-data"}, set()),
    ],
)
def test_a_file_outside_any_volume_gets_one_unless_that_hides_something(path, server, added):
    services = {"onlineStore": {"server": server, "persistence": {"file": {"path": path}}}}
    paths = mounted(pod_of(render(store(services=services))), "feast-apply").keys()
    assert paths - {"/feast-data", "/feast-config"} == added


def test_without_init_containers():
    services = ALL_SERVERS | {"disableInitContainers": True}
    pod = pod_of(render(store(services=services)))
    assert "initContainers" not in pod
    folder = variables(containers(pod)["ui"])["FEAST_FS_YAML_FILE_PATH"].rpartition("/")[0]
    assert mounted(pod, "ui")[folder]["configMap"] == {"name": "feast-demo-config"}
    packaged = {"packaged": {"image": "baked", "featureRepoPath": "/opt/repo"}}
    objects = render(store(services=services | IN_REDIS, feastProjectDir=packaged))
    server = containers(pod_of(objects))["online"]
    assert (server["image"], server["workingDir"]) == ("baked", "/opt/repo")
    assert "FEAST_FS_YAML_FILE_PATH" not in variables(server)
    assert "packaged feature_store.yaml is used as it is" in objects.warnings


def test_a_variable_with_two_values_is_named_when_secrets_are_merged():
    services = {"ui": {"env": [{"name": "USER", "value": "a"}]}}
    server = {"server": {"env": [{"name": "USER", "value": "b"}]}}
    assert render(store(services=services | {"onlineStore": server})).warnings == ""
    merging = services | {"onlineStore": server | IN_REDIS["onlineStore"]}
    assert "ui.env[0]: differs between servers" in render(store(services=merging)).warnings


@pytest.mark.parametrize(
    "spec",
    [
        store(mlflow={"enabled": True}),
        store(authz={"oidc": {}}),
        store(batchEngine={"configMapRef": {"name": "elsewhere"}}),
    ],
)
def test_what_needs_the_cluster_points_to_operator_mode(spec):
    assert "feast.mode: operator" in errors(spec)
    assert render(spec, feast={"mode": "operator"}).one("FeatureStore")


OUR_PATH = {"volumes": [{"name": "v"}]} | online(
    volumeMounts=[{"name": "v", "mountPath": "/tls/online/"}]
)
OVERLAPPING = {"packaged": {"featureRepoPath": "/feast-data/demo"}}


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        (store(services={"volumes": [{"name": "online-tls"}]}), "volumes[0]: clashes with"),
        (store(services=OUR_PATH), "server.volumeMounts[0]: clashes with"),
        (store(services=online(volumeMounts=[{"name": "v", "mountPath": "/v"}])), "no volume"),
        ([store(), config_map("feast-demo-client")], "clashes with the one in input.yaml"),
        (
            [store(services=IN_REDIS), secret("stores", Redis="")],
            "has no key redis [missing-key]\n  It has: Redis",
        ),
        (store(feastProjectDir=OVERLAPPING), "overlaps /feast-data/demo/feature_repo"),
        (lineage_store(database=None), "needs a SQL database"),
        (lineage_store(enabled=False), "Set consumer.enabled: true"),
        (
            [store(authz={"oidc": {"secretRef": {"name": "oidc"}}}), secret("oidc", client_id="a")],
            "has no auth_discovery_url",
        ),
    ],
)
def test_what_could_not_run_is_refused(inputs, message):
    assert message in errors(inputs)


@pytest.mark.parametrize("name", ["feast-demo", "feast-demo-cronjob"])
def test_a_users_service_account_takes_the_place_of_ours(name):
    metadata = {
        "name": name,
        "annotations": {"eks.amazonaws.com/role-arn": "arn:aws:iam::1:role/a"},
    }
    account = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}
    objects = render(store(cronJob={}), account)
    assert objects.one("ServiceAccount", name) == placed(account)
    assert sorted(objects.names("ServiceAccount")) == ["feast-demo", "feast-demo-cronjob"]


def test_two_stores_never_share_a_service_account():
    assert "needs a ServiceAccount ml/feast-a-cronjob" in errors(
        store("a", cronJob={}), store("a-cronjob")
    )


def test_an_empty_image_means_the_default():
    blank = store(services=online(image=""), cronJob={"containerConfigs": {"image": ""}})
    assert render(blank).text == render(store(cronJob={})).text


def test_autoscaling_needs_a_range():
    def spec(least):
        scaling = {"autoscaling": {"minReplicas": least, "maxReplicas": 2}}
        return store(services=SCALABLE | {"scaling": scaling})

    assert render(spec(2)).one("HorizontalPodAutoscaler")["spec"]["minReplicas"] == 2
    assert "minReplicas must not exceed maxReplicas" in errors(spec(3))


@pytest.mark.parametrize(("path", "own"), [("/feast-config",) * 2, ("/tls/online", "/tls")])
def test_what_clashes_with_our_pod_is_an_error(path, own):
    pvc = {"create": {}, "mountPath": path}
    services = {
        "onlineStore": {"persistence": {"file": {"pvc": pvc}}},
        "podAnnotations": {"tls-render.dev/tls-hash": "mine"},
    }
    found = errors(store(services=services))
    assert f"own mount at {own}" in found and "is set by tls-render" in found


@pytest.mark.parametrize("key", ["argocd.argoproj.io/hook", "helm.sh/hook"])
def test_a_hook_is_not_passed_on_to_what_holds_data(key):
    hook = store(annotations={key: "PostSync"})
    assert "get them deleted" in errors(hook)
    assert render(hook, feast={"mode": "operator"}).one("FeatureStore")
