"""What a Feast pod does before its servers start: merge Secrets, and fetch the repository."""

import json

import pytest
import yaml

from tests.feast.specs import CORPUS, containers, everything, in_database, secret, store
from tests.ray.specs import core
from tests.support import render
from tests.system.harness.certs import self_signed
from tests.system.harness.manifests import pod
from tests.system.node import images
from tests.system.node.pod import InitContainerFailed, as_user, for_pods, idle
from tests.system.test_feast import CURL_UNTRUSTED

LOAD_AS_FEAST_DOES = """
import json, os, yaml
print(json.dumps(yaml.safe_load(os.path.expandvars(open("/feast-config/feature_store.yaml").read()))))
"""
NASTY = "a #b: $HOME ${HOME\n\"c\" 'd' \\ é😀"


def claim(name):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}}
    return core("PersistentVolumeClaim", name, spec=spec)


def initialized(node, objects, step, uid=None):
    """Return the store's pod after this one init container. Only its online server sleeps."""
    manifest = idle(objects.one("Deployment", "feast-demo"), run=[step], only=["online"])
    if uid:
        as_user(manifest["spec"], uid)
    node.apply(for_pods(objects))
    return node.start(manifest).wait_initialized()


def merged(node, *inputs):
    server = initialized(node, render(*inputs), "feast-config")
    return json.loads(
        server.exec("online", ["python", "-c", LOAD_AS_FEAST_DOES], check=True).stdout
    )


def with_postgres(**env):
    server = {"env": [{"name": name, "value": value} for name, value in env.items()]}
    return store(
        services={"onlineStore": {"server": server, "persistence": in_database("postgres")}}
    )


def test_values_reach_feast_as_they_were_written(node):
    settings = {
        "literal": NASTY,
        "password": "${PASSWORD}",
        "bare": "$PASSWORD",
        "unset": "${NOT_SET}",
        "port": "${NUMBER}",
        "user": "${NUMBER}",
        "url": "db://u:${LOGIN}@host:$NUMBER/${LOGIN}",
        "pool": {"size": 5, "ratio": 1e-05, "echo": False, "hosts": ["${NUMBER}x", None]},
    }
    spec = with_postgres(PASSWORD=NASTY, NUMBER="5432", LOGIN="a@b/%20")
    assert merged(node, spec, secret("stores", postgres=yaml.dump(settings)))["online_store"] == {
        "type": "postgres",
        **dict.fromkeys(["literal", "password", "bare"], NASTY),
        "unset": "${NOT_SET}",
        "port": 5432,
        "user": "5432",
        "url": "db://u:a%40b%2F%20@host:5432/a@b/%20",
        "pool": {"size": 5, "ratio": 1e-05, "echo": False, "hosts": ["5432x", None]},
    }


@pytest.mark.parametrize("text", ["", "# all defaults\n"])
def test_an_empty_secret_leaves_the_stores_defaults(node, text):
    config = merged(node, with_postgres(), secret("stores", postgres=text))
    assert config["online_store"] == {"type": "postgres"}


@pytest.mark.parametrize("in_one_key", [False, True])
def test_oidc_settings_stay_text(node, in_one_key):
    settings = {"auth_discovery_url": "https://id.test", "client_id": "0123", "password": "no"}
    lines = "".join(f"{key}: {value}\n" for key, value in settings.items())
    given = secret("oidc", **({"all": lines} if in_one_key else settings | {"unrelated": "a"}))
    oidc = {"secretRef": {"name": "oidc"}, "secretKeyName": "all" if in_one_key else None}
    assert merged(node, store(authz={"oidc": oidc}), given)["auth"] == settings | {"type": "oidc"}


@pytest.mark.parametrize(
    ("text", "message"),
    [("password: hunter2: [", "not a YAML mapping"), ("type: redis", "type differs from")],
)
def test_a_bad_secret_stops_the_pod_and_is_not_printed(node, text, message):
    with pytest.raises(InitContainerFailed, match=message) as failed:
        merged(node, with_postgres(), secret("stores", postgres=text))
    assert "hunter2" not in str(failed.value) and "Traceback" not in str(failed.value)


LOAD_EACH = """
import json, sys, yaml
from feast.repo_config import RepoConfig

for name, text in json.load(sys.stdin).items():
    try:
        RepoConfig(**yaml.safe_load(text.replace("duckdb", "dask")))  # DuckDB is not installed
    except Exception as error:
        print(name, error)
"""


def complete_configs(objects):
    """Those that wait for no Secret. A client's is complete only if the store serves a registry."""
    merging = [
        each["metadata"]["name"] + "-config"
        for each in objects.all("Deployment")
        if "feast-config" in containers(each["spec"]["template"]["spec"])
    ]
    for each in objects.all("ConfigMap"):
        name, text = each["metadata"]["name"], each["data"].get("feature_store.yaml", "")
        if name not in merging and "registry:" in text:
            yield name, text


def test_real_feast_accepts_our_configs(node, shared):
    configs = {
        f"{sample.stem}/{name}": text
        for sample in CORPUS
        for name, text in complete_configs(render(sample))
    }
    assert len(configs) > 30
    database = "{host: h, database: d, user: u, password: p}"
    given = [secret("stores", postgres=database, registry="path: postgresql://h/d")]
    given += [secret("lineage", api_key="k"), secret("login"), secret("database-certs")]
    node.apply([*given, claim("cache")])
    objects = render(everything())
    spec = objects.one("Deployment", "feast-demo")["spec"]["template"]["spec"]
    del spec["nodeSelector"]  # The node has neither these labels nor these images.
    for each in containers(spec).values():
        each.update(image=images.FEAST, imagePullPolicy="Never")
    server = initialized(node, objects, "feast-config")
    full = server.exec("online", ["cat", "/feast-config/feature_store.yaml"], check=True).stdout
    configs |= {"everything": full, "twin": full.replace("kubernetes", "nobody")}
    command = ["python", "-c", LOAD_EACH]
    done = server.exec("online", command, stdin=json.dumps(configs), timeout=300, check=True)
    assert done.stdout.startswith("twin "), done.stdout


MAKE_ORIGIN = """
cd /origin; git init -q work; cd work; mkdir repo
git config user.name test; git config user.email test@example.com
commit() { echo "$1" >repo/version; git add .; git commit -qm "$1"; }
commit old; git tag v1; commit new
git clone -q --bare . /origin/s3cret/features
"""


def from_git(node, services=None, **git):
    """Clones through a `url.insteadOf` that holds a token, as upstream's sample does."""
    node.apply([claim("origin")])
    volume = {"name": "origin", "persistentVolumeClaim": {"claimName": "origin"}}
    maker = pod(
        "maker",
        ["sh", "-ec", MAKE_ORIGIN],
        namespace="ml",
        spec={"volumes": [volume], "restartPolicy": "Never", "securityContext": {"fsGroup": 5}},
        volumeMounts=[{"name": "origin", "mountPath": "/origin"}],
    )
    assert node.start(maker).wait_exit() == 0
    defaults = {
        "url": "https://git.test/features",
        "featureRepoPath": "repo",
        "configs": {'url."/origin/${TOKEN}/".insteadOf': "https://git.test/"},
        "env": [{"name": "TOKEN", "value": "s3cret"}],
    }
    pvc = {"ref": {"name": "origin"}, "mountPath": "/origin"}
    services = {"onlineStore": {"persistence": {"file": {"pvc": pvc}}}} | (services or {})
    objects = render(store(services=services, feastProjectDir={"git": defaults | git}))
    return initialized(node, objects, "feast-init")


@pytest.mark.parametrize(("ref", "version"), [(None, "new"), ("v1", "old")])
def test_a_git_repository_is_cloned(node, ref, version):
    done = from_git(node, ref=ref).exec("online", ["cat", "version", "feature_store.yaml"])
    assert done.stdout.startswith(f"{version}\n") and "project: demo" in done.stdout


def test_a_sample_that_is_left_on_a_claim_never_passes_for_the_git_repository(node):
    pvc = {"create": {}, "mountPath": "/offline"}
    on_claim = {"offlineStore": {"persistence": {"file": {"pvc": pvc}}}}
    initialized(node, render(store(services=on_claim)), "feast-init").delete()

    server = from_git(node, on_claim)
    assert server.exec("online", ["cat", "version"]).stdout == "new\n"
    listing = ["sh", "-c", "ls -d /offline/*/feature_repo"]
    assert server.exec("online", listing).stdout.startswith("/offline/demo.before-git.")


@pytest.mark.parametrize("variable", ["$TOKEN", "$(TOKEN)"])
def test_a_git_url_takes_variables_as_under_the_operator(node, variable):
    server = from_git(node, url=f"/origin/{variable}/features")
    assert server.exec("online", ["cat", "version"]).stdout == "new\n"


@pytest.mark.parametrize(
    ("git", "message"),
    [({"ref": "v1; true"}, "git failed"), ({"featureRepoPath": "typo"}, "has no folder")],
)
def test_a_failed_clone_stops_the_pod(node, git, message):
    with pytest.raises(InitContainerFailed, match=message):
        from_git(node, **git)


def test_a_packaged_repository_is_staged_for_any_user(node):
    def packaged(path):
        return render(store(feastProjectDir={"packaged": {"featureRepoPath": path}}))

    # Any folder of the image will do.
    server = initialized(node, packaged("/etc/skel"), "feast-init", uid=1000680000)
    listing = server.exec("online", ["sh", "-c", "ls -A; cat feature_store.yaml"]).stdout
    assert ".profile" in listing and "project: demo" in listing
    with pytest.raises(InitContainerFailed, match="the image has no folder /absent"):
        initialized(node, packaged("/absent"), "feast-init")


def test_the_lineage_server_serves_a_users_certificate(node):
    certificate, key = self_signed("feast-demo-lineage")
    consumer = {
        "enabled": True,
        "connectionStringSecretRef": {"name": "lineage"},
        "lineageServer": {"server": {"tls": {"secretRef": {"name": "own"}}}},
    }
    given = [
        secret("lineage", connection_string="sqlite:////feast-data/lineage.db\n"),
        secret("own", **{"tls.crt": certificate, "tls.key": key}),
    ]
    objects = render(store(openlineage={"enabled": True, "consumer": consumer}), given)
    node.apply(each for each in objects if each is not objects.one("Deployment", "feast-demo"))
    server = node.rolled_out("feast-demo-lineage")
    curl = ["curl", "-sSf", "https://feast-demo-lineage/openapi.json"]
    with node.network_plugin(None):
        trusting = server.exec("lineage", [*curl, "--cacert", "/tls/lineage/tls.crt"])
        assert "/api/v1/lineage" in trusting.stdout, trusting.stderr
        assert server.exec("lineage", curl).returncode == CURL_UNTRUSTED
