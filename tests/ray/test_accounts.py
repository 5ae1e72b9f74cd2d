"""`enableK8sTokenAuth`: the RBAC that we write, and the callers that it admits."""

import pytest

from tests.commands.test_check import audit
from tests.ray.specs import (
    CERT_MANAGER,
    OPENSHIFT,
    by_name,
    client,
    core,
    env,
    ray,
    selecting_job,
    variables,
)
from tests.reports import compare, outline
from tests.support import config, dump, errors, load, render, rendered, run
from tests.system.harness import kuberay

RBAC = "rbac.authorization.k8s.io"
ACCOUNTS = {"mode": "token", "enableK8sTokenAuth": True}
AIRFLOW = {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "airflow"}}}
ADMITS = {"ray": {"peers": [AIRFLOW]}}
CORP = {"issuer": {"type": "cert-manager", "issuerRef": {"kind": "ClusterIssuer", "name": "corp"}}}
DEFAULT_CA = CERT_MANAGER | {
    "overrides": [{"target": "demo", "ray": {"httpsCertificate": "issuer"}}]
}
RUN = {"apiGroups": ["ray.io"], "resources": ["rayclusters"], "verbs": ["ray:write"]}


def cluster(**fields):
    return ray(authOptions=dict(ACCOUNTS), **fields)


def caller(account="trainer", namespace="ml", name="notebook", **container):
    made = client("ml/demo", name, **container)
    made["metadata"]["namespace"] = namespace
    if account:
        made["spec"]["template"]["spec"]["serviceAccountName"] = account
    return made


def rbac(kind, name, **fields):
    return core(kind, name, **fields) | {"apiVersion": f"{RBAC}/v1"}


def binding(subject, role="mine", kind="RoleBinding", role_kind="Role"):
    return rbac(kind, role, roleRef={"kind": role_kind, "name": role}, subjects=[subject])


def account(name, namespace="ml"):
    return {"kind": "ServiceAccount", "name": name, "namespace": namespace}


def bound(objects, kind="RoleBinding"):
    subjects = (subject for each in objects.all(kind) for subject in each["subjects"])
    return sorted(f"{each['namespace']}/{each['name']}" for each in subjects)


def runs_as(objects):
    pods = (
        kuberay.head_pod(objects.one("RayCluster")),
        kuberay.worker_pod(objects.one("RayCluster")),
    )
    return [each["spec"]["serviceAccountName"] for each in pods]


def main_variables(objects):
    return variables(by_name(objects.one("Deployment")["spec"]["template"])["main"])


def verdicts(*inputs, **settings):
    calls = rendered(*inputs, **settings).connections().calls
    return {call.port: call.verdict for call in calls if call.client.kind == "Deployment"}


@pytest.mark.parametrize("settings", [{}, CERT_MANAGER, OPENSHIFT])
def test_the_output_is_quiet_sound_and_final(settings):
    objects = render(cluster(), caller(), **settings)
    assert not objects.warnings and not audit(objects) + audit(objects, "warning")
    assert render(objects.text, **settings).text == objects.text
    assert "auth_token" not in objects.text
    assert verdicts(cluster(), caller(), **settings) == {443: "works", 10001: "works"}


def test_the_nodes_get_an_account_that_may_review_tokens_and_call_this_cluster_alone():
    objects = render(cluster())
    [own] = objects.names("ServiceAccount")
    assert runs_as(objects) == [own, own]
    assert bound(objects) == bound(objects, "ClusterRoleBinding") == [f"ml/{own}"]
    assert objects.one("Role")["rules"] == [RUN | {"resourceNames": ["demo"]}]
    assert objects.one("ClusterRoleBinding")["roleRef"]["name"] == "system:auth-delegator"
    assert not render(ray()).all("Role")


@pytest.mark.parametrize(
    ("fields", "settings"),
    [
        ({"head": {"serviceAccountName": "a"}, "worker": {"serviceAccountName": "b"}}, {}),
        ({"enableInTreeAutoscaling": True}, {}),
        ({"enableInTreeAutoscaling": True}, OPENSHIFT),
        ({}, OPENSHIFT),
    ],
)
def test_each_account_that_a_node_runs_as_is_bound(fields, settings):
    objects = render(cluster(**fields), **settings)
    accounts = {f"ml/{each}" for each in runs_as(objects)}
    assert len(accounts) == 2 and "ml/default" not in accounts
    assert accounts <= set(bound(objects)) & set(bound(objects, "ClusterRoleBinding"))


def test_two_namespaces_never_share_a_cluster_role_binding():
    first, second = cluster(name="a-b"), cluster(name="a")
    first["metadata"]["namespace"], second["metadata"]["namespace"] = "c", "b-c"
    assert len(set(render(first, second).names("ClusterRoleBinding"))) == 2


def test_an_admin_may_keep_the_cluster_role_binding():
    objects = render(cluster(), caller(), ray={"clusterRbac": False})
    assert not objects.all("ClusterRoleBinding") and not objects.warnings


def test_nodes_that_insist_on_the_default_account_get_nothing_and_a_warning():
    default = {"serviceAccountName": "default"}
    objects = render(cluster(head=default, worker=dict(default)), caller())
    assert bound(objects) == ["ml/trainer"] and not objects.all("ClusterRoleBinding")
    assert "so it gets no RBAC" in objects.warnings and "check a token" in objects.warnings


def test_a_node_with_no_token_of_its_own_is_named():
    off = {"automountServiceAccountToken": False}
    assert "[may-not-start]" in render(cluster(worker=off)).warnings
    inputs = core("ServiceAccount", "a", **off), cluster(head={"serviceAccountName": "a"})
    assert "[may-not-start]" in render(*inputs).warnings


def test_a_cluster_with_a_random_name_gets_no_role_for_every_cluster():
    objects = render(cluster(name="demo-"))
    assert not objects.all("Role") and "[token-unmanaged]" in objects.warnings


def test_a_client_sends_its_own_accounts_token():
    objects = render(cluster(), caller())
    found, pod = main_variables(objects), objects.one("Deployment")["spec"]["template"]["spec"]
    assert (found["RAY_AUTH_MODE"], found["RAY_ENABLE_K8S_TOKEN_AUTH"]) == ("token", "true")
    [volume] = [each for each in pod["volumes"] if each["name"] == "ray-token"]
    assert volume["projected"]["sources"] == [{"serviceAccountToken": {"path": "token"}}]
    assert "ml/trainer" in bound(objects)


@pytest.mark.parametrize("name", [None, "default"])
def test_a_client_on_the_default_account_is_granted_nothing_and_told_so(name):
    objects = render(cluster(), caller(name))
    assert "ml/default" not in bound(objects)
    assert "Give these pods a ServiceAccount of their own" in objects.warnings
    assert set(verdicts(cluster(), caller(name)).values()) == {"missing-credential"}


@pytest.mark.parametrize(
    ("subject", "rule", "admits"),
    [
        (account("default"), RUN, True),
        ({"kind": "ServiceAccount", "name": "default"}, RUN | {"verbs": ["*"]}, True),
        ({"kind": "Group", "name": "system:serviceaccounts:ml"}, RUN, True),
        ({"kind": "User", "name": "system:serviceaccount:ml:default"}, RUN, True),
        (account("default"), RUN | {"resourceNames": ["demo"]}, True),
        (account("default"), RUN | {"resourceNames": ["other"]}, False),
        (account("default"), RUN | {"verbs": ["get", "create"]}, False),
        (account("default", "lab"), RUN, False),
    ],
)
def test_the_users_own_rbac_is_read(subject, rule, admits):
    found = verdicts(cluster(), caller(None), rbac("Role", "mine", rules=[rule]), binding(subject))
    assert (found[443] == "works") == admits


def test_what_the_users_rbac_gives_is_not_given_again():
    own = {"serviceAccountName": "trainer"}
    given = [
        rbac("Role", "mine", rules=[RUN]),
        binding(account("trainer")),
        binding(account("trainer"), "system:auth-delegator", "ClusterRoleBinding", "ClusterRole"),
    ]
    objects = render(cluster(head=own, worker=dict(own)), caller(), given)
    assert objects.names("RoleBinding") == ["mine"] and not objects.warnings
    assert objects.names("ClusterRoleBinding") == ["system:auth-delegator"]


def test_a_client_with_a_token_of_its_own_is_left_alone():
    objects = render(cluster(), caller(env=env(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN_PATH="/t")))
    assert "ml/trainer" not in bound(objects) and not objects.warnings
    assert "RAY_ENABLE_K8S_TOKEN_AUTH" not in main_variables(objects)


def test_a_client_that_holds_the_shared_token_is_refused():
    assert "without the token" in render(cluster(), render(client()).text).warnings


def test_the_default_ca_signs_for_a_distant_client_only_if_it_is_asked():
    said = errors(cluster(), caller(namespace="airflow"), **ADMITS, **CERT_MANAGER)
    assert "Set ray.httpsCertificate: issuer for RayCluster ml/demo" in said


@pytest.mark.parametrize("settings", [{}, DEFAULT_CA, CORP], ids=["local", "own CA", "corp"])
def test_a_client_in_an_admitted_namespace_submits_jobs(settings):
    inputs = cluster(), caller(namespace="airflow")
    objects = render(*inputs, **ADMITS, **settings)
    assert (
        "airflow/trainer" in bound(objects)
        and not objects.warnings
        and not audit(objects) + audit(objects, "warning")
    )
    assert {each["metadata"]["namespace"] for each in objects.all("RoleBinding")} == {"ml"}
    ports = (443,) if settings else (443, 10001)
    assert verdicts(*inputs, **ADMITS, **settings) == dict.fromkeys(ports, "works")
    assert ("RAY_USE_TLS" in main_variables(objects)) == (not settings)
    assert "does not admit this workload" in errors(*inputs, **settings)


def test_under_cert_manager_ray_scheme_from_afar_is_a_fault_that_points_to_jobs():
    far = caller(namespace="airflow", env=env(RAY_ADDRESS="ray://demo-head-svc.ml.svc:10001"))
    said = render(cluster(), far, **ADMITS, **CORP).warnings
    assert "without the client certificate" in said and "Submit a job" in said


@pytest.mark.parametrize(
    ("kind", "remedy"),
    [
        ("RayCluster", "set authOptions: {mode: token, enableK8s"),
        ("RayService", "Only a RayCluster"),
    ],
)
def test_without_it_the_error_for_a_distant_client_points_to_it(kind, remedy):
    said = errors(ray(kind), caller(namespace="airflow"), **ADMITS, **CORP)
    assert "ray:// can't cross namespaces" in said and remedy in said and "enableK8s" in said


def test_an_accounts_token_does_not_cross_namespaces_in_the_clear_unremarked():
    settings = {"ray": {"peers": [AIRFLOW], "https": False}}
    objects = render(cluster(), caller(namespace="airflow"), **settings, **CORP)
    assert "sends its ServiceAccount's token in the clear" in objects.warnings


def test_preview_says_that_rbac_decides():
    [served] = [w["serves"] for w in outline(rendered(cluster()))["workloads"] if w["serves"]]
    [note] = [each["note"] for each in served if each["port"] == 443]
    assert "ServiceAccount" in note and "RBAC" in note


def test_diff_names_the_client_that_loses_its_rights():
    found = compare(rendered(cluster(), caller()), rendered(cluster(), caller(None))).calls
    assert found and all(each.fails and each.client.name == "notebook" for each in found)


def test_diff_says_that_running_pods_refuse_the_other_kind_of_token():
    shared, own = rendered(ray(), caller()), rendered(cluster(), caller())
    for old, new in ((shared, own), (own, shared)):
        [found] = compare(old, new).calls
        assert found.fails and "refuses it until the cluster's pods are replaced" in found.message
    assert not compare(own, rendered(cluster(), caller(), caller(name="second"))).calls


def test_kuberay_cannot_run_a_job_that_selects_the_cluster():
    assert "so it can't run this job" in render(cluster(), selecting_job()).warnings
    assert not render(cluster(), selecting_job(), core("Secret", "demo")).warnings


def test_check_notices_a_binding_that_an_overlay_removed():
    objects = render(cluster(), caller())
    kept = [e for e in objects if not e["metadata"]["name"].startswith("notebook-ray-user")]
    assert "ServiceAccount ml/trainer, which no binding" in audit(kept, "warning")


def write_apps(folder, *beside_the_cluster):
    apps = {
        "ray": (config(namespace="ml", **ADMITS, **CORP), cluster(), *beside_the_cluster),
        "dags": (config(namespace="airflow", uses=["../ray"], **CORP), caller(namespace="airflow")),
    }
    for name, (settings, *inputs) in apps.items():
        (folder / name).mkdir()
        settings["metadata"]["name"] = name
        (folder / name / "tls-render.yaml").write_text(dump(settings))
        (folder / name / "app.yaml").write_text(dump(*inputs))


def test_the_clients_app_holds_its_binding_and_says_so(tmp_path):
    write_apps(tmp_path)
    own, dags = (load(run("build", tmp_path / e, seed=None).stdout) for e in ("ray", "dags"))
    assert bound(dags) == ["airflow/trainer"] and "airflow/trainer" not in bound(own)
    assert [each["kind"] for each in dags if each["metadata"]["namespace"] == "ml"] == [
        "RoleBinding"
    ]
    assert dags.one("RoleBinding")["roleRef"]["name"] == own.one("Role")["metadata"]["name"]
    done = run("check", "--recursive", "--strict", tmp_path, seed=None)
    assert "must be allowed to create one there" in " ".join((done.stdout + done.stderr).split())


def test_the_clusters_app_may_hold_that_binding_instead(tmp_path):
    [role] = render(cluster()).names("Role")
    write_apps(tmp_path, binding(account("trainer", "airflow"), role))
    dags = load(run("build", tmp_path / "dags", "--strict", seed=None).stdout)
    assert {each["metadata"]["namespace"] for each in dags} == {"airflow"}
