"""tls-render.dev/watch-namespaces."""

import pytest

from tests.support import errors, render
from tests.trust.support import containers_of, main_variables, template_of, variables
from tests.webhooks.support import WEBHOOK, caller, calling, own_secret, server, service

WATCH = "tls-render.dev/watch-namespaces"
LIMIT = {"key": "kubernetes.io/metadata.name", "operator": "In", "values": ["a", "b"]}


def operator(namespaces="b, a,b", **fields):
    return server(annotations={WATCH: namespaces}, **fields)


def setting(**entry):
    return [{"name": "WATCH_NAMESPACE", **entry}]


@pytest.mark.parametrize("env", [[], setting(), *(setting(value=v) for v in ("", "a,b", "b,a"))])
def test_the_variable_is_set(env):
    objects = render(operator(env=env))
    assert main_variables(objects) == {"WATCH_NAMESPACE": "a,b"}
    assert render(objects.text).text == objects.text


def test_only_the_manager_gets_it():
    given = operator()
    template_of(given)["spec"]["containers"].append({"name": "manager", "image": "operator"})
    containers = containers_of(template_of(render(given).one("Deployment")))
    assert [name for name, each in containers.items() if variables(each)] == ["manager"]


def test_only_the_operators_webhooks_are_limited_and_their_selectors_stay():
    given = caller(calling(), calling("other"), calling(namespace="b"), annotations={})
    theirs = {"key": "team", "operator": "Exists"}
    given["webhooks"][0]["namespaceSelector"] = {"matchExpressions": [theirs]}
    objects = render(operator(), service(), service("other", {}, selector={"app": "other"}), given)
    selectors = [each.get("namespaceSelector") for each in objects.one(WEBHOOK)["webhooks"]]
    assert selectors == [{"matchExpressions": [theirs, LIMIT]}, None, None]


def test_a_webhook_whose_service_is_unknown_warns():
    assert "is not limited to namespaces" in render(operator(), caller(annotations={})).warnings


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (operator(""), "must list namespaces"),
        (operator("a;b"), "must list namespaces"),
        (operator(env=setting(value="c")), "own variable WATCH_NAMESPACE"),
        (operator(env=setting(valueFrom={"fieldRef": {}})), "own variable WATCH_NAMESPACE"),
        (operator(kind="StatefulSet") | {"apiVersion": "apps.kruise.io/v1beta1"}, "does nothing"),
        (own_secret() | {"metadata": {"name": "a", "annotations": {WATCH: "a"}}}, "does nothing"),
    ],
)
def test_requests_that_cannot_work(given, message):
    assert message in errors(given)
