"""No remedy advises what the input already has, or what would then be refused."""

import json

import pytest

from render.problems import Failure
from tests.connections.support import ONLINE, gateway_route, ingress, route
from tests.samples import app, git, parsed
from tests.support import dump, rendered, run
from tests.trust.support import CORP

NGINX = "nginx.ingress.kubernetes.io/"
ALB = "alb.ingress.kubernetes.io/"
OPEN = {"feast": {"networkPolicy": False}}
FAR_PEER = {
    "peers": [{"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "far"}}}]
}
OPERATOR = {"mode": "operator"}
REDIS = {"persistence": {"store": {"type": "redis", "secretRef": {"name": "db"}}}}
BUCKET = {"local": {"persistence": {"file": {"path": "s3://features/registry.db"}}}}


def resource(api_version, kind, name, annotations=None, **fields):
    metadata = {"name": name, "annotations": annotations or {}}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def store(name="demo", fields=None, **services):
    spec = {"feastProject": "demo", "services": services} | (fields or {})
    return resource("feast.dev/v1", "FeatureStore", name, spec=spec)


def cluster_spec(tag="2.61.0", pod=None, **spec):
    pod = {"containers": [{"name": "head", "image": f"rayproject/ray:{tag}"}]} | (pod or {})
    return {"headGroupSpec": {"template": {"spec": pod}}} | spec


def cluster(tag="2.61.0", api="v1", **spec):
    return resource(f"ray.io/{api}", "RayCluster", "lab", spec=cluster_spec(tag, **spec))


def caller(annotations=None, namespace="ml", **env):
    variables = [{"name": name, "value": value} for name, value in env.items()]
    spec = {"containers": [{"name": "web", "image": "web", "env": variables}]}
    pod = resource("v1", "Pod", "web", annotations, spec=spec)
    pod["metadata"]["namespace"] = namespace
    return pod


def own_ca():
    found = rendered(store()).resources
    return next(each["data"]["ca.crt"].text for each in found if each.name.endswith("client-ca"))


def remedy(code, *inputs, **spec):
    """The remedy of the one problem that has this code."""
    try:
        problems = rendered(*inputs, **spec).problems
    except Failure as failed:
        problems = failed.problems
    found = {each.remedy for each in problems if each.code.name == code}
    assert len(found) == 1, "\n".join(map(str, problems))
    return found.pop()


def audited(code, *inputs, arguments=()):
    """The same for `check`, of manifests as they stand."""
    done = run("check", "-", "-o", "json", *arguments, stdin=dump(*inputs), code=1)
    [found] = {e["remedy"] for e in json.loads(done.stdout)["problems"] if e["code"] == code}
    return found.partition("\n")[0]


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (cluster("2.46.0"), "Use an image with Ray 2.52 or later."),
        (cluster("2.55.0", "v1alpha1"), "Set apiVersion to ray.io/v1."),
        (cluster("2.55.0", rayVersion="2.9"), "Set rayVersion to 2.55.0, as in the head's image."),
        (
            cluster("2.46.0", rayVersion="2.46.0"),
            "Use an image with Ray 2.52 or later, and set rayVersion to that version.",
        ),
    ],
)
def test_a_cluster_with_no_token_is_told_only_what_it_lacks(given, expected):
    assert remedy("token-auth-off", given) == expected
    assert remedy("wrong-version", given, ray={"tokenAuth": True}).startswith(f"{expected} Or ")


def test_an_old_worker_is_not_told_to_upgrade_the_head():
    worker = cluster_spec("2.46.0")["headGroupSpec"] | {"groupName": "old"}
    said = remedy("wrong-version", cluster(workerGroupSpecs=[worker]), ray={"tokenAuth": True})
    assert said.startswith("Use the head's version of Ray here.")


def test_a_token_that_the_spec_turns_off_is_not_blamed_on_the_config():
    def job(**spec):
        spec = {"submissionMode": "SidecarMode", "rayClusterSpec": cluster_spec(**spec)}
        return resource("ray.io/v1", "RayJob", "lab", spec=spec | {"entrypoint": "true"})

    said = remedy("may-not-start", job(authOptions={"mode": "disabled"}))
    assert said.startswith("Remove authOptions")
    assert "tokenAuth: auto" in remedy("may-not-start", job(), ray={"tokenAuth": False})


def test_an_old_kuberay_is_not_told_to_turn_off_a_setting_that_is_off():
    asking, apis = cluster(authOptions={"mode": "token"}), ["ray.io/v1/RayCluster"]
    said = remedy("wrong-version", asking, apis=apis, ray={"tokenAuth": False})
    assert said.endswith("for no login, remove authOptions.")
    said = remedy("wrong-version", asking, apis=apis)
    assert said.endswith("remove authOptions and set ray.tokenAuth: false.")


def test_a_cluster_on_the_hosts_network_is_not_told_to_get_the_token_that_it_has():
    said = remedy("no-network-policy", cluster(pod={"hostNetwork": True}))
    assert said.startswith("Remove hostNetwork")


def test_a_skipped_account_is_not_called_missing():
    given = cluster(pod={"serviceAccountName": "mine"})
    settings = {"platform": "openshift", "ingressDomain": "apps.example.com"}
    assert remedy("not-in-input", given, **settings).startswith("Add it to the input")

    account = resource("v1", "ServiceAccount", "mine", {"tls-render.dev/skip": "true"})
    said = remedy("not-in-input", given, account, **settings)
    assert said.startswith("Remove its tls-render.dev/skip")

    key, value = said.partition("annotate it ")[2].split("=", 1)
    account["metadata"]["annotations"][key] = value.strip("'")
    assert "not-in-input" not in {
        e.code.name for e in rendered(given, account, **settings).problems
    }


@pytest.mark.parametrize(
    ("registry", "expected"),
    [
        ({"local": {}}, "Give it services.registry.local.server"),
        ({"local": {"server": {"grpc": False, "restAPI": True}}}, "Set grpc: true"),
        ({"remote": {"hostname": "hub:443"}}, "Its own registry is remote"),
    ],
)
def test_a_store_with_no_registry_is_told_what_it_lacks(registry, expected):
    user = store("user", registry={"remote": {"feastRef": {"name": "demo"}}})
    assert remedy("no-registry", store(registry=registry), user).startswith(expected)


@pytest.mark.parametrize("feast", [OPERATOR, {"renewal": "restart"}])
def test_an_outage_is_blamed_on_the_field_that_causes_it(feast):
    def outage(strategy, registry=BUCKET):
        given = store(registry=registry, onlineStore=REDIS, deploymentStrategy=strategy)
        return remedy("renewal-outage", given, feast=feast)

    recreate = {"type": "Recreate"}
    assert outage(recreate).startswith("Set services.deploymentStrategy.type to RollingUpdate.")
    rolling = {"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": 1}}
    assert outage(rolling).startswith("Set maxUnavailable to 0")
    claim = {"path": "registry.db", "pvc": {"create": {}, "mountPath": "/data"}}
    assert "from PVCs to databases" in outage(recreate, {"local": {"persistence": {"file": claim}}})


def test_a_standalone_store_is_not_told_to_become_one():
    given = store(onlineStore={"server": {"tls": {"secretRef": {"name": "mine"}}}})
    assert "standalone" in remedy("outlives-certificate", given, feast=OPERATOR)
    assert "standalone" not in remedy("outlives-certificate", given, feast={"renewal": "restart"})


def test_an_engine_whose_config_map_is_there_is_told_what_that_lacks():
    given = store(fields={"batchEngine": {"configMapRef": {"name": "engine"}}})
    assert remedy("not-in-input", given).startswith("Add that ConfigMap")
    holder = resource("v1", "ConfigMap", "engine", data={"config": "workers: 2"})
    assert remedy("not-in-input", given, holder).startswith("Write `type`")


def test_a_store_that_scales_is_not_told_to():
    target = {"scaleTargetRef": {"kind": "FeatureStore", "name": "demo"}}
    scaler = resource("keda.sh/v1alpha1", "ScaledObject", "demo", spec=target)
    lasting = {"registry": BUCKET, "onlineStore": REDIS}
    assert "services.scaling" in remedy("no-effect", store(**lasting), scaler)
    scaled = store(**lasting, scaling={"autoscaling": {"maxReplicas": 3}})
    assert "services.scaling" not in remedy("no-effect", scaled, scaler)


@pytest.mark.parametrize(
    ("feast", "expected"),
    [
        ({"uiRoute": True}, "remove feast.uiRoute"),
        ({"networkPolicy": False}, "remove feast.networkPolicy: false"),
        ({"peers": [{"namespaceSelector": {}}]}, "narrow feast.peers to leave the router out"),
    ],
)
def test_an_open_ui_names_the_setting_that_opens_it(feast, expected):
    said = remedy("no-login", store(ui={}), platform="openshift", feast=OPERATOR | feast)
    assert f"close it: {expected}. " in said


@pytest.mark.parametrize(
    ("kind", "settings", "expected"),
    [
        (
            "redis",
            "connection_string: db:6379,ssl=true",
            "Set ssl_check_hostname=true, and ssl_ca_certs for a private CA.",
        ),
        (
            "redis",
            "connection_string: db:6379,ssl=true,ssl_ca_certs=/ca.crt",
            "Set ssl_check_hostname=true.",
        ),
        (
            "postgres",
            "{host: db, sslmode: verify-ca, sslrootcert_path: /ca.crt}",
            "Set sslmode to verify-full.",
        ),
    ],
)
def test_a_database_is_told_only_the_options_that_it_lacks(kind, settings, expected):
    given = store(
        onlineStore={"persistence": {"store": {"type": kind, "secretRef": {"name": "db"}}}}
    )
    secret = resource("v1", "Secret", "db", stringData={kind: settings})
    assert remedy("database-unverified", given, secret).startswith(expected)


def test_a_webhook_that_asks_for_its_ca_is_not_told_to_ask():
    asking = {"tls-render.dev/serving-cert": "hooks-tls"}
    spec = {"selector": {"app": "hooks"}, "ports": [{"port": 443}]}
    pod = parsed("""
        apiVersion: v1
        kind: Pod
        metadata: {name: hooks, labels: {app: hooks}}
        spec:
          containers: [{name: main, image: hooks, volumeMounts: [{name: tls, mountPath: /tls}]}]
          volumes: [{name: tls, secret: {secretName: hooks-tls}}]
    """)
    served = [
        e.body
        for e in rendered(resource("v1", "Service", "hooks", asking, spec=spec), pod).resources
    ]
    hook = {
        "name": "a.example.com",
        "clientConfig": {"service": {"name": "hooks", "namespace": "ml"}},
    }

    def told(annotations):
        kind = "admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration"
        given = resource(*kind, "hooks", annotations, webhooks=[hook])
        return audited("untrusted-ca", served, given, arguments=["--now", "2026-12-01"])

    assert told({}).startswith("Annotate it")
    assert told({"tls-render.dev/inject-ca": "true"}).endswith("when this object is rendered.")


def test_only_our_certificates_are_renewed_by_a_render():
    [ours] = [each.body for each in rendered(store()).resources if each.kind == "Secret"]
    later = ["--now", "2029-01-01"]
    assert audited("expired", ours, arguments=later).startswith("Render its specs again")
    theirs = ours | {"metadata": {"name": "mine"}}
    assert audited("expired", theirs, arguments=later).startswith("Replace it")


def test_no_setting_is_advised_for_a_users_own_key(tmp_path):
    def told(*inputs, **spec):
        folder = app(tmp_path / "app", *inputs, **spec)
        return run("build", folder, "--out", tmp_path / "out", code=1).stderr

    git(tmp_path, "init")
    assert "Set secrets: sealed or omit" in told(store())
    [secret] = [each.body for each in rendered(store()).resources if each.kind == "Secret"]
    said = told(secret | {"metadata": {"name": "mine"}}, store(), secrets="omit")
    assert "Take that Secret out of the input" in said and "secrets:" not in said


def test_a_route_to_the_wrong_port_is_not_told_to_use_the_tls_that_it_uses():
    def told(annotations):
        given = ingress(ONLINE, 80, annotations, ingressClassName="nginx")
        return remedy("wrong-port", store(), given, **OPEN)

    assert told({}).endswith("backend-protocol: HTTPS")
    assert told({f"{NGINX}backend-protocol": "HTTPS"}) == "Use port 443."


@pytest.mark.parametrize("has_name", [True, False])
def test_nginx_is_told_the_name_or_the_ca_that_it_lacks(has_name):
    asked = {"backend-protocol": "HTTPS", "proxy-ssl-verify": "on", "proxy-ssl-secret": "ml/ca"}
    asked |= {"proxy-ssl-name": f"{ONLINE}.ml.svc"} if has_name else {}
    given = ingress(ONLINE, 443, {NGINX + k: v for k, v in asked.items()}, ingressClassName="nginx")
    secret = resource("v1", "Secret", "ca", stringData={"ca.crt": CORP if has_name else own_ca()})
    code = "untrusted-ca" if has_name else "name-not-in-certificate"

    said = remedy(code, store(), given, secret, **OPEN)

    assert ("proxy-ssl-name" in said, "server's CA" in said) == (not has_name, has_name)


def test_the_load_balancer_is_told_only_the_annotation_that_it_lacks():
    given = store(registry={"local": {"server": {}}})
    https = {f"{ALB}backend-protocol": "HTTPS"}
    entry = ingress("feast-demo-registry", 443, https, ingressClassName="alb")
    said = remedy("wrong-scheme", given, entry, **OPEN)
    assert said == f"Annotate it {ALB}backend-protocol-version: GRPC"


def test_an_openshift_route_is_told_only_the_field_that_it_lacks():
    said = remedy("untrusted-ca", store(), route(ONLINE, termination="reencrypt"), **OPEN)
    assert said == "Put the server's CA in tls.destinationCACertificate."
    edge = route(ONLINE, termination="edge", destinationCACertificate=own_ca())
    assert remedy("wrong-scheme", store(), edge, **OPEN) == "Set tls.termination: reencrypt."


def test_a_scraper_that_has_its_ca_is_told_only_the_scheme():
    def told(**endpoint):
        spec = {"selector": {}, "endpoints": [{"port": "https", **endpoint}]}
        monitor = resource("monitoring.coreos.com/v1", "ServiceMonitor", "demo", spec=spec)
        return remedy("wrong-scheme", store(), monitor, **OPEN)

    assert "tlsConfig" in told()
    tls = {"serverName": f"{ONLINE}.ml.svc", "caFile": "/ca.crt"}
    assert told(tlsConfig=tls) == "Set scheme: https."


def test_a_route_whose_gateway_asks_for_a_login_is_not_told_to_get_one():
    def codes(*more):
        found = rendered(store(), gateway_route(ONLINE, 443), *more, gateway={}, **OPEN).problems
        return {each.code.name for each in found}

    spec = {"targetRefs": [{"kind": "HTTPRoute", "name": "it"}], "oidc": {"clientID": "ml"}}
    policy = resource("gateway.envoyproxy.io/v1alpha1", "SecurityPolicy", "login", spec=spec)
    policy["metadata"]["namespace"] = "ml"
    assert "no-login" in codes() and "no-login" not in codes(policy)


def ray_caller(annotations=None, namespace="ml", address="ray://lab-head-svc.ml:10001"):
    return caller(annotations, namespace, RAY_ADDRESS=address)


def test_a_caller_that_is_among_the_peers_is_not_told_to_be():
    given = cluster(), ray_caller(namespace="far")
    assert remedy("missing-credential", *given).startswith("List it in that cluster's ray.peers")
    said = remedy("missing-credential", *given, ray=FAR_PEER)
    assert said == "Annotate it tls-render.dev/ray-client: ml/lab"
    following = ray_caller({"tls-render.dev/ray-client": "ml/lab"}, "far")
    assert not rendered(cluster(), following, ray=FAR_PEER).problems


def test_a_skipped_caller_is_not_told_to_add_an_annotation_that_would_be_skipped():
    said = remedy("missing-credential", cluster(), ray_caller({"tls-render.dev/skip": "true"}))
    assert said == "Replace its tls-render.dev/skip with tls-render.dev/ray-client: lab"


def test_a_client_of_another_cluster_is_not_told_to_use_the_seed_that_it_uses():
    other = cluster() | {"metadata": {"name": "other"}}
    client = ray_caller({"tls-render.dev/ray-client": "other"})
    assert "a client of another cluster" in remedy("untrusted-ca", cluster(), other, client)


def test_no_annotation_is_advised_that_cert_manager_would_refuse():
    settings = {"issuer": {"type": "cert-manager"}, "ray": FAR_PEER}
    said = remedy("missing-credential", cluster(), ray_caller(namespace="far"), **settings)
    assert said.startswith("ray:// can't cross namespaces") and "nnotate" not in said

    submitter = ray_caller(namespace="far", address="http://lab-head-svc.ml:8265")
    accounts = cluster(authOptions={"mode": "token", "enableK8sTokenAuth": True})
    assert "enableK8sTokenAuth" in remedy("blocked-by-policy", cluster(), submitter, **settings)
    assert "enableK8sTokenAuth" not in remedy("blocked-by-policy", accounts, submitter, **settings)


def test_a_router_is_not_told_to_wait_for_the_token_that_its_cluster_has():
    def told(tag):
        given = cluster(tag), ingress("lab-head-svc", 8265)
        return remedy("blocked-by-policy", *given, ray={"https": False})

    assert told("2.61.0") == "List the router in ray.peers."
    assert told("2.46.0").startswith("Give the cluster a token or the route a login.")


def test_https_with_no_token_is_not_told_to_upgrade_a_new_ray():
    declining = cluster(authOptions={"mode": "disabled"})
    assert remedy("no-login", declining, ray={"https": True}).startswith("Remove what turns")
    assert remedy("no-login", cluster("2.46.0"), ray={"https": True}).startswith("Use an image")


def test_a_pod_that_asks_for_the_bundle_is_not_told_to():
    def told(annotations):
        pod = caller(annotations, JAVA_TOOL_OPTIONS="-Djavax.net.ssl.trustStore=/own.jks")
        return remedy("bundle-ignored", store(), pod, trust={"sources": [{"ownRoot": True}]})

    assert "tls-render.dev/trust" in told({"tls-render.dev/calls": ONLINE})
    assert "tls-render.dev/trust" not in told({"tls-render.dev/trust": "true"})


def test_a_skipped_service_is_not_told_to_ask_for_a_certificate():
    spec = {"ports": [{"port": 443}]}
    skipped = resource("v1", "Service", "api", {"tls-render.dev/skip": "true"}, spec=spec)
    said = remedy("no-effect", skipped, caller({"tls-render.dev/calls": "api"}))
    assert said.startswith("Remove that Service's tls-render.dev/skip")


def test_a_pod_that_is_not_rendered_yet_is_not_told_to_ask_for_its_bundle():
    def told(annotations):
        pod = caller(annotations, SSL_CERT_FILE="/etc/tls-render/trust/ca-bundle.crt")
        return audited("missing-file", pod)

    assert told({}).startswith("Annotate this")
    assert told({"tls-render.dev/calls": ONLINE}).startswith("Its annotation mounts that file")


def test_a_caller_of_serve_is_told_how_to_get_the_ca_unless_it_has_it():
    spec = {"rayClusterConfig": cluster_spec()}
    serving = resource("ray.io/v1", "RayService", "lab", spec=spec)

    def told(annotations):
        pod = caller(annotations, URL="http://lab-serve-svc:8000")
        return remedy("blocked-by-policy", serving, pod, ray={"https": True})

    assert "Annotate it tls-render.dev/calls: lab-serve-svc" in told({})
    assert told({"tls-render.dev/calls": "lab-serve-svc"}).endswith("over TLS.")
