"""Users' routes, and the settings that turn Gateway API on."""

import yaml

from tests.system.harness.tools import CHECKOUT

API = "gateway.networking.k8s.io/v1"
EDGE = {"name": "edge", "namespace": "infra"}
_PAGE = (CHECKOUT / "docs/gateway.md").read_text(encoding="utf-8")
HTTPS = {"https": True, "tokenAuth": True}
ON = {"gateway": {}}
ATTACHED = yaml.safe_load(_PAGE.split("```")[1].removeprefix("yaml"))["spec"]  # the docs' example


def route(service, port=443, kind="HTTPRoute", *, host="a.example.com", name=None, **backend):
    """From the Gateway `EDGE` to one Service."""
    rule = {"backendRefs": [{"name": service, "port": port, **backend}]}
    return {
        "apiVersion": API,
        "kind": kind,
        "metadata": {"name": name or service},
        "spec": {"parentRefs": [EDGE], "hostnames": [host], "rules": [rule]},
    }
