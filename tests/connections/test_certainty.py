"""A call "works", and a port is "behind" a policy, only if the input shows all that this needs."""

import pytest

from tests.connections.support import Said, audited, caller, ingress, policy, resource, service
from tests.connections.test_open_ports import DASHBOARD, HEAD, NO_POLICY, OPENED
from tests.ray.specs import NO_TOKEN, client, ray
from tests.support import OTHER_SEED, rendered

DNS = {"ports": [{"port": 53, "protocol": "UDP"}]}


def verdicts(said):
    return {call["verdict"] for each in said.outline["workloads"] for call in each["calls"]}


def test_a_policy_for_the_head_alone_does_not_guard_the_workers_agents():
    said = Said(ray(), policy(selects=HEAD, ingress=[]), **NO_POLICY)
    assert "NetworkPolicy" in said.served(DASHBOARD)["note"]
    assert "NetworkPolicy" not in said.served("dashboard agent")["note"]


def test_a_route_that_our_policy_stops_publishes_nothing():
    given = ray(), ingress("demo-head-svc", 8265)
    assert "no-login" not in Said(*given, **NO_TOKEN).text
    assert "no-login" in Said(*given, ray={"tokenAuth": False, "networkPolicy": False}).text


@pytest.mark.parametrize(("operator", "found"), [("NotIn", OPENED), ("In", [])])
def test_a_peer_that_only_rules_labels_out_admits_strangers(operator, found):
    selector = {"matchExpressions": [{"key": "app", "operator": operator, "values": ["a"]}]}
    theirs = policy(ingress=[{"from": [{"podSelector": selector}]}])
    assert Said(ray(), theirs, **NO_TOKEN).found == found


def test_kuberays_own_policy_leaves_a_call_unknown():
    assert verdicts(Said(ray(), client())) == {"works"}
    assert verdicts(Said(ray(networkPolicy={"mode": "DenyAll"}), client())) == {"unknown"}


def test_an_egress_rule_by_address_leaves_a_call_unknown():
    def out_to(peer):
        rules = [DNS, {"to": [peer]}]
        return policy(selects={"app": "notebook"}, policyTypes=["Egress"], egress=rules)

    by_address = out_to({"ipBlock": {"cidr": "10.0.0.0/8"}})
    assert verdicts(Said(ray(), client(), out_to({"podSelector": {}}))) == {"works"}
    assert verdicts(Said(ray(), client(), by_address)) == {"unknown"}


def test_a_server_must_trust_its_clients_certificate_too():
    ours, theirs = (
        rendered(ray(), client(), **seed).resources for seed in ({}, {"seed": OTHER_SEED})
    )
    own, other = (
        next(each for each in side if each.kind == "Secret" and "ray-client" in each.name)
        for side in (ours, theirs)
    )
    assert audited(ours) == []
    own.body["data"] = other.body["data"] | {"ca.crt": own.body["data"]["ca.crt"]}
    assert any("does not verify Secret ml/notebook" in each.message for each in audited(ours))


def test_a_call_is_unknown_if_only_its_client_is_sure_to_trust_the_other_end():
    def verdict(*, is_issued_later):
        resources = rendered(ray(), client()).resources
        inputs = [each.body for each in resources]
        [pod] = [
            each["spec"]["template"]["spec"] for each in inputs if each["kind"] == "Deployment"
        ]
        if is_issued_later:  # by an issuer that may or may not hold the cluster's CA
            issuer = {"name": "corp", "kind": "ClusterIssuer"}
            spec = {"secretName": "later", "issuerRef": issuer, "dnsNames": ["notebook"]}
            inputs.append(resource("cert-manager.io/v1", "Certificate", "later", spec=spec))
            pod["volumes"].append({"name": "later", "secret": {"secretName": "later"}})
            main = pod["containers"][0]
            main["volumeMounts"].append({"name": "later", "mountPath": "/later"})
            [own] = [each for each in main["env"] if each["name"] == "RAY_TLS_SERVER_CERT"]
            own["value"] = "/later/tls.crt"
        calls = rendered(inputs).connections().calls
        return {each.verdict for each in calls if each.certificate}

    assert verdict(is_issued_later=False) == {"works"}
    assert verdict(is_issued_later=True) == {"unknown"}


@pytest.mark.parametrize(("spec", "is_wrong"), [({}, True), ({"clusterIP": "None"}, False)])
def test_a_headless_service_leads_to_ports_that_it_does_not_list(spec, is_wrong):
    own = service("own", HEAD, 8265, **spec)
    said = Said(ray(), own, caller("http://own:9999"), **NO_POLICY)
    assert ("wrong-port" in said.text) == is_wrong
