"""The logins that routers put in front of a port that runs code."""

import pytest

from tests.connections.support import Said, gateway_route, ingress, resource
from tests.ray.specs import ray

HEAD = "demo-head-svc", 8265
MIDDLEWARES = {"traefik.ingress.kubernetes.io/router.middlewares": "ml-it@kubernetescrd"}
PLUGINS = {"konghq.com/plugins": "it"}


def middleware(kind):
    return resource("traefik.io/v1alpha1", "Middleware", spec={kind: {}})


def plugin(kind):
    return resource("configuration.konghq.com/v1", "KongPlugin", plugin=kind)


def ingress_route():
    rule = {"middlewares": [{"name": "it"}], "services": [{"name": HEAD[0], "port": HEAD[1]}]}
    return resource("traefik.io/v1alpha1", "IngressRoute", spec={"routes": [rule]})


def http_route(*filters):
    route = gateway_route(*HEAD, parentRefs=[{"name": "edge"}])
    route["spec"]["rules"][0]["filters"] = [{"type": each} for each in filters]
    return route


def security_policy(kind, name):
    spec = {"targetRefs": [{"kind": kind, "name": name}], "oidc": {"clientID": "ray"}}
    return resource("gateway.envoyproxy.io/v1alpha1", "SecurityPolicy", spec=spec)


@pytest.mark.parametrize(
    ("inputs", "has_login"),
    [
        ([ingress(*HEAD, {"alb.ingress.kubernetes.io/jwt-validation": "{}"})], True),
        ([ingress(*HEAD, {"alb.ingress.kubernetes.io/auth-type": "none"})], False),
        ([ingress(*HEAD, MIDDLEWARES), middleware("forwardAuth")], True),
        ([ingress(*HEAD, MIDDLEWARES), middleware("stripPrefix")], False),
        ([ingress_route(), middleware("basicAuth")], True),
        ([ingress_route(), middleware("headers")], False),
        ([ingress(*HEAD, PLUGINS), plugin("openid-connect")], True),
        ([ingress(*HEAD, PLUGINS), plugin("cors")], False),
        ([http_route("ExternalAuth")], True),
        ([http_route("URLRewrite")], False),
        ([http_route(), security_policy("HTTPRoute", "it")], True),
        ([http_route(), security_policy("Gateway", "edge")], True),
        ([http_route(), security_policy("Gateway", "other")], False),
    ],
)
def test_a_router_may_ask_for_the_login(inputs, has_login):
    said = Said(ray(), *inputs, ray={"networkPolicy": False, "tokenAuth": False})
    assert ("[no-login]" not in said.text) == has_login


@pytest.mark.parametrize(
    ("inputs", "severity"),
    [
        ([ingress(*HEAD)], "error"),
        ([ingress(*HEAD, MIDDLEWARES)], "warning"),
        ([ingress(*HEAD, {"alb.ingress.kubernetes.io/inbound-cidrs": "10.0.0.0/8"})], "warning"),
        ([ingress_route(), middleware("ipAllowList")], "warning"),
        ([http_route("ExtensionRef")], "warning"),
    ],
)
def test_an_open_port_is_no_fault_if_the_router_may_keep_strangers_out(inputs, severity):
    said = Said(ray(), *inputs, ray={"networkPolicy": False, "tokenAuth": False})
    assert said.found == [f"{severity} no-login"]
