"""Which trials an app gets, and what their Jobs are given."""

import json

import pytest

from render.steps.verify.planner import plan_trials
from render.workloads.registry import Workloads
from tests.ray.specs import ray
from tests.support import OTHER_SEED, render, rendered, secret_file
from tests.system.feast_support import demo_store
from tests.system.ray_support import ray_cluster
from tests.verify.specs import (
    VERIFY,
    client,
    deployment,
    hooks,
    plan_of,
    pod_of,
    policy,
    web,
    with_rbac,
)

APP = [demo_store(), ray_cluster(), client(), *web()]
ISSUERS = [{"type": name} for name in ("local", "cert-manager", "openshift")]
ONLINE = "feast-demo-online.ml:443"


def plan(*inputs, elsewhere="default", **spec):
    """Each trial by its caller, target and expectation, and each reason why one is not made."""
    found = plan_trials(rendered(*inputs, **spec).connections(), Workloads(), elsewhere)
    trials = {(e.caller, str(e.target), e.expects.value): e for e in found.trials}
    return trials, {(e.caller, e.target): e.reason for e in found.untried}


def mounted(job):
    volumes = pod_of(job)["spec"].get("volumes", [])
    sources = [source for each in volumes for source in each["projected"]["sources"]]
    return [
        (kind, each["name"], item["key"])
        for source in sources
        for kind, each in source.items()
        for item in each.get("items", ())
    ]


@pytest.mark.parametrize("mode", ["standalone", "operator"])
@pytest.mark.parametrize("issuer", ISSUERS, ids=str)
def test_every_server_and_client_is_tried_under_each_issuer(issuer, mode):
    trials, untried = plan(APP, issuer=issuer, feast={"mode": mode})
    for target in (ONLINE, "demo-head-svc.ml:10001"):
        assert trials["Deployment ml/app", target, "connect"].cas
        assert trials["any client", target, "connect"].current
    assert trials["any client", "web.ml:443", "connect"].current[2:] == ("web", "tls.crt")
    assert ("a stranger in default", ONLINE, "policy") in trials
    assert ("a stranger", "demo-head-svc.ml:10001", "certificate") in trials
    assert [each for each in trials if each[2] == "token"]
    assert not [each for each in untried if each[0] in ("Deployment ml/app", "any client")]


@pytest.mark.parametrize("issuer", ISSUERS, ids=str)
def test_a_job_mounts_no_key_but_its_clients(issuer):
    objects = render(APP, issuer=issuer, verify=True)
    keys = {each for job in hooks(objects) for each in mounted(job) if each[2].endswith(".key")}
    assert [name.startswith("app-ray-client-") for _, name, _ in keys] == [True]
    assert [mounted(job) for job in hooks(objects, "stranger")] in ([[]], [[], []])


def test_a_job_holds_no_secret():
    objects = render(APP, verify=True)
    [token] = [each for each in objects.all("Secret") if "auth_token" in each["data"]]
    assert secret_file(token, "auth_token").decode() not in json.dumps(hooks(objects))
    assert "secretKeyRef" not in json.dumps(hooks(objects))


def test_a_token_that_is_written_in_the_manifest_is_not_copied():
    own = [
        {"name": "RAY_AUTH_MODE", "value": "token"},
        {"name": "RAY_AUTH_TOKEN", "value": "xyzzy"},
    ]
    inputs = ray_cluster(), client(feast=None, env=own)
    assert "xyzzy" not in json.dumps(hooks(render(*inputs, verify=True, ray={"https": True})))
    untried = plan(*inputs, ray={"https": True})[1]
    assert "Deployment ml/app, with its token" in {caller for caller, _ in untried}


def test_a_job_has_no_label_of_an_app_or_of_a_server():
    serving = ray("RayService")  # Its pods have a label of ours, which its HTTPS Service selects.
    serving["metadata"]["annotations"] = {"tls-render.dev/feast-client": "demo"}
    objects = render(demo_store(), serving, client(ray=None), verify=True, ray={"https": True})
    keys = {key for job in hooks(objects) for key in pod_of(job)["metadata"]["labels"]}
    of_clients = {"tls-render.dev/feast-client-of", "tls-render.dev/ray-client-of"}
    assert keys == {VERIFY, "istio.io/dataplane-mode", *of_clients}
    assert "RayService ml/demo -> feast-demo-online" in json.dumps(hooks(objects))


@pytest.mark.parametrize(
    ("setting", "elsewhere", "strangers"),
    [
        ("auto", "default", ["a stranger in default"]),
        ("auto", "ml", []),
        ("auto", "", []),
        (True, "default", ["a stranger"]),
        (False, "default", []),
    ],
)
def test_where_a_stranger_calls_from(setting, elsewhere, strangers):
    trials, untried = plan(demo_store(), elsewhere=elsewhere, feast={"networkPolicy": setting})
    assert [caller for caller, *rest in trials if rest == [ONLINE, "policy"]] == strangers
    assert bool(untried) is not bool(strangers)


def test_a_stranger_that_its_own_policy_keeps_in_proves_nothing():
    closed = policy("closed", {}, policyTypes=["Egress"])
    trials, untried = plan(demo_store(), closed, feast={"networkPolicy": True})
    assert not trials and ("a stranger", ONLINE) in untried


@pytest.mark.parametrize(
    "rules",
    [
        {"ingress": [{"from": [{"namespaceSelector": {"matchLabels": {"name": "routers"}}}]}]},
        {"ingress": [{"from": [{"ipBlock": {"cidr": "192.0.2.0/24"}}]}]},
        {"policyTypes": ["Egress"], "egress": [{"to": [{"podSelector": {}}]}]},  # and so no DNS
    ],
)
def test_any_client_is_not_tried_where_a_policy_may_stop_it(rules):
    trials, untried = plan(web(), policy("own", {}, **rules))
    assert not trials and "a policy may stop" in untried["any client", "web.ml:443"]
    opened = {key: [*value, {}] if key.endswith("gress") else value for key, value in rules.items()}
    assert ("any client", "web.ml:443", "connect") in plan(web(), policy("own", {}, **opened))[0]


@pytest.mark.parametrize(("selector", "is_dialled"), [({}, True), ({"app": "app"}, False)])
def test_a_call_that_a_new_policy_cuts_off_has_a_trial_unless_accepted(selector, is_dialled):
    inputs = demo_store(), client(ray=None), policy("closed", selector, policyTypes=["Egress"])
    other, own = ([{"code": "blocked-by-policy", "target": name}] for name in ("other", "app"))
    trial = plan(*inputs, accept=other)[0]["Deployment ml/app", ONLINE, "connect"]
    assert (bool(trial.cas), bool(trial.warning)) == (is_dialled, not is_dialled)
    trials, untried = plan(*inputs, accept=own)
    assert "Deployment ml/app" in {key[0] for key in untried} - {key[0] for key in trials}


def calling(address):
    return deployment("cron", env=[{"name": "RAY_ADDRESS", "value": address}])


@pytest.mark.parametrize(
    ("inputs", "code"),
    [
        ([*web(), calling("https://web.ml.svc")], "untrusted-ca"),
        ([ray_cluster(), calling("http://demo-head-svc:8265")], "missing-credential"),
        (
            [
                ray_cluster(workerGroupSpecs=ray("RayCluster")["spec"]["workerGroupSpecs"]),
                policy("closed", {}, policyTypes=["Egress"]),
            ],
            "blocked-by-policy",
        ),
    ],
)
def test_a_warning_that_no_job_can_clear_fails_the_hook_unless_accepted(inputs, code):
    def warned(**spec):
        ray = {"https": False, "peers": [{"podSelector": {}}]}
        jobs = hooks(render(inputs, verify=True, ray=ray, **spec))
        return [each for job in jobs for each in plan_of(job)["trials"] if "warning" in each]

    assert f"list {code} for " in warned()[0]["words"]["mend"]
    assert not warned(accept=[{"code": code}])


def test_a_ca_that_looks_wrong_is_tried_since_the_seed_may_be_a_stand_in():
    secret = render(web(), seed=OTHER_SEED).one("Secret")
    ca, key = (secret_file(secret, name).decode() for name in ("ca.crt", "tls.key"))
    own = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "own"}}
    own["stringData"] = {"ca.crt": ca, "with-key.pem": ca + key}
    caller = deployment(
        "cron",
        env=[{"name": "URL", "value": "https://web.ml.svc"}],
        spec={"volumes": [{"name": "own", "secret": {"secretName": "own"}}]},
        volumeMounts=[{"name": "own", "mountPath": "/own"}],
    )
    [call] = rendered(web(), own, caller).connections().calls
    trial = plan(web(), own, caller)[0]["Deployment ml/cron", "web.ml:443", "connect"]
    assert call.verdict == "untrusted-ca" and not trial.warning
    assert [each[2:] for each in trial.cas] == [("own", "ca.crt")]


def test_a_warning_of_a_caller_outside_the_input_is_only_listed():
    service, server = web()
    service["spec"]["type"] = "LoadBalancer"
    trials, untried = plan(
        service, server, policy("own", {}, ingress=[{"from": [{"podSelector": {}}]}])
    )
    assert "it may fail" in untried["Service ml/web", "web:443"]
    assert not any(each.warning for each in trials.values())


@pytest.mark.parametrize(("to", "is_listed"), [("ipBlock", True), ("podSelector", False)])
def test_a_policy_that_only_the_real_client_meets_is_listed(to, is_listed):
    peer = {to: {"cidr": "192.0.2.0/24"} if to == "ipBlock" else {}}
    rules = [{"to": [peer]}, {"ports": [{"port": 53, "protocol": "UDP"}]}]
    own = policy("own", {"app": "app"}, egress=rules)
    trials, untried = plan(demo_store(), client(ray=None), own)
    assert trials["Deployment ml/app", ONLINE, "connect"].cas
    assert (("Deployment ml/app, with its own labels", ONLINE) in untried) is is_listed


@pytest.mark.parametrize("is_shown", [True, False])
def test_a_cluster_that_surely_has_no_token_must_ask_for_none(is_shown):
    cluster = ray_cluster()
    [head] = cluster["spec"]["headGroupSpec"]["template"]["spec"]["containers"]
    head["envFrom"] = [] if is_shown else [{"secretRef": {"name": "unseen"}}]
    trials, _ = plan(cluster, ray={"tokenAuth": False, "https": False})
    assert bool(trials["any client", "demo-head-svc.ml:8265", "connect"].request) is is_shown


def test_a_stranger_copies_the_label_to_reach_a_login():
    trials, _ = plan(ray_cluster(), ray={"https": False})
    assert not trials["a stranger", "demo-head-svc.ml:8265", "policy"].labels
    assert trials["a stranger with a client's label", "demo-head-svc.ml:8265", "token"].labels


def test_no_token_goes_to_the_plain_port_behind_the_proxy():
    trials, _ = plan(ray_cluster(), ray={"https": True})
    assert [each[2] for each in trials if each[1].endswith(":8265")] == ["policy"]


@pytest.mark.parametrize("issuer", ISSUERS, ids=str)
def test_a_caller_in_another_namespace_has_its_own_ca_and_label(issuer):
    service = {"tls-render.dev/calls": "ml/feast-demo-online, ml/web, ml/demo-serve-svc"}
    caller = deployment("caller", service, namespace="team")
    serving = ray("RayService")
    settings = {"https": True, "httpsCertificate": "issuer"}
    trials, _ = plan(demo_store(), web(), serving, caller, issuer=issuer, ray=settings)
    for target in (ONLINE, "web.ml:443", "demo-serve-svc.ml:8444"):
        trial = trials["Deployment team/caller", target, "connect"]
        assert trial.labels and trial.credentials == (None, None)
        assert {each.namespace for each in trial.cas} == {"team"}


@pytest.mark.parametrize("namespace", ["ml", "team"])
@pytest.mark.parametrize("issuer", ISSUERS, ids=str)
def test_only_the_job_that_shows_a_clients_account_runs_as_it(issuer, namespace):
    settings = {"peers": [{"namespaceSelector": {}}], "httpsCertificate": "issuer"}
    objects = render(with_rbac(namespace), issuer=issuer, ray=settings, verify=True)
    [job] = [each for each in hooks(objects) if "serviceAccountName" in pod_of(each)["spec"]]
    [trial], spec = plan_of(job)["trials"], pod_of(job)["spec"]
    assert (job["metadata"]["namespace"], spec["serviceAccountName"]) == (namespace, "member")
    token = {"serviceAccountToken": {"path": trial["token"], "expirationSeconds": 600}}
    assert token in spec["volumes"][0]["projected"]["sources"] and trial["cas"]


def test_oidc():
    store = demo_store(authz={"oidc": {"secretRef": {"name": "oidc"}}})
    trials, untried = plan(store, client(ray=None))
    assert trials["a stranger", ONLINE, "token"].request == ("POST", "/get-online-features")
    assert ("Deployment ml/app, with its token", ONLINE) in untried
    assert ("a stranger", "feast-demo-registry.ml:443") in untried


def test_a_client_that_only_its_own_labels_admit_is_not_tried():
    address = [{"name": "RAY_ADDRESS", "value": "http://demo-head-svc:8265"}]
    peers = [{"podSelector": {"matchLabels": {"app": "cron"}}}]
    spec = {"tokenAuth": False, "https": False, "peers": peers}
    trials, untried = plan(ray_cluster(), deployment("cron", env=address), ray=spec)
    assert "the app's own labels" in untried["Deployment ml/cron", "demo-head-svc:8265"]
    assert "Deployment ml/cron" not in {caller for caller, *_ in trials}


@pytest.mark.parametrize(
    ("kind", "field"), [("RayJob", "shutdownAfterJobFinishes"), ("RayCluster", "suspend")]
)
def test_a_cluster_that_may_not_run_is_not_tried(kind, field):
    resource = ray(kind)
    assert plan(resource)[0]
    resource["spec"][field] = True
    trials, untried = plan(resource)
    assert not trials and "its cluster " in untried["any client", "demo-head-svc.ml:10001"]


def test_only_services_of_the_input_are_dialled():
    remote = {"remote": {"hostname": "registry.example.com:443"}}
    trials, untried = plan(demo_store(services={"registry": remote}))
    assert all(each.target.host.endswith(".ml.svc") for each in trials.values())
    assert "registry.example.com:443" in {target for _, target in untried}


def test_a_job_is_pulled_and_placed_as_the_pod_whose_image_it_has():
    terms = {"nodeSelectorTerms": [{"matchExpressions": [{"key": "gpu", "operator": "Exists"}]}]}
    own = {
        "imagePullSecrets": [{"name": "pull"}],
        "nodeSelector": {"pool": "ray"},
        "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}},
        "tolerations": [{"key": "pool", "operator": "Exists"}],
    }
    cluster = ray_cluster(
        head=own | {"securityContext": (user := {"runAsUser": 4242, "fsGroup": 100})}
    )
    for job in hooks(render(cluster, verify=True)):
        spec = pod_of(job)["spec"]
        assert own.items() <= spec.items() and user.items() <= spec["securityContext"].items()
        assert spec["containers"][0]["image"] == "rayproject/ray:2.61.0"
    for job in hooks(render(cluster, verify=True, platform="openshift")):
        assert "runAsUser" not in pod_of(job)["spec"]["securityContext"]


def test_a_job_in_another_namespace_has_the_pull_secrets_of_that_one():
    cluster = ray_cluster(head={"imagePullSecrets": [{"name": "of-ml"}]})
    own = {"imagePullSecrets": [{"name": "of-team"}]}
    caller = client(feast=None, ray="ml/demo", namespace="team", spec=own)
    jobs = hooks(render(cluster, caller, ray={"peers": [{"namespaceSelector": {}}]}, verify=True))
    assert {
        (job["metadata"]["namespace"], each["name"])
        for job in jobs
        for each in pod_of(job)["spec"]["imagePullSecrets"]
    } == {("ml", "of-ml"), ("team", "of-team")}


def test_an_app_with_no_python_needs_an_image():
    server = web(image="example.com/web:1")
    objects = render(server, verify=True)
    assert not hooks(objects) and "no image of the input surely has Python" in objects.warnings
    [job] = hooks(render(server, verify={"image": "example.com/tools:1"}))
    assert pod_of(job)["spec"]["containers"][0]["image"] == "example.com/tools:1"


def test_many_clients_share_jobs_whose_plans_fit_a_variable():
    clients = [client(f"app-{number}", ray=None) for number in range(30)]
    jobs = hooks(render(demo_store(), clients, verify=True))
    assert len(jobs) == 3 and sum(len(plan_of(job)["trials"]) for job in jobs) == 93
    assert all(len(json.dumps(plan_of(job))) < 2**16 for job in jobs)
