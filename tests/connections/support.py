"""Small callers, routes and policies, and what `build`, `check` and `preview` say of them."""

from click import unstyle

from tests.reports import check, outline, previewed
from tests.support import TODAY, rendered
from tests.system.harness.manifests import pod

CODES = {
    *("blocked-by-policy", "wrong-port", "wrong-scheme", "missing-credential"),
    *("name-not-in-certificate", "untrusted-ca", "no-login", "opened-by-policy", "nested-spec"),
    "route-refused",
}
OPERATOR = {"feast": {"mode": "operator"}}
ONLINE = "feast-demo-online"


def resource(version, kind, name="it", namespace="ml", annotations=None, **fields):
    metadata = {"name": name, "namespace": namespace}
    metadata |= {"annotations": annotations} if annotations else {}
    return {"apiVersion": version, "kind": kind, "metadata": metadata, **fields}


def caller(address, name="caller", namespace="ml", variable="URL", **container):
    return pod(name, namespace=namespace, env=[{"name": variable, "value": address}], **container)


def policy(name="theirs", namespace="ml", selects=None, **spec):
    spec["podSelector"] = {"matchLabels": selects} if selects else {}
    return resource("networking.k8s.io/v1", "NetworkPolicy", name, namespace, spec=spec)


def service(name, selector, port, target=None, **spec):
    ports = [{"name": "web", "port": port, "targetPort": target or port}]
    return resource("v1", "Service", name, spec={"selector": selector, "ports": ports, **spec})


def ingress(name, port, annotations=None, **spec):
    backend = {"name": name, "port": {"number" if type(port) is int else "name": port}}
    paths = [{"path": "/", "pathType": "Prefix", "backend": {"service": backend}}]
    spec["rules"] = [{"host": "ml.example.com", "http": {"paths": paths}}]
    return resource("networking.k8s.io/v1", "Ingress", annotations=annotations, spec=spec)


def route(name, port=None, **tls):
    spec = {"host": "ml.example.com", "to": {"kind": "Service", "name": name}}
    spec |= ({"port": {"targetPort": port}} if port else {}) | ({"tls": tls} if tls else {})
    return resource("route.openshift.io/v1", "Route", spec=spec)


def gateway_route(name, port, kind="HTTPRoute", namespace="ml", **spec):
    spec["rules"] = [{"backendRefs": [{"name": name, "namespace": "ml", "port": port}]}]
    return resource("gateway.networking.k8s.io/v1", kind, namespace=namespace, spec=spec)


def audited(resources):
    return [p for p in check(resources, TODAY, 30, "ml") if p.severity != "note"]


class Said:
    """Renders the inputs, and checks the result. The two must give the same findings."""

    def __init__(self, *inputs, **settings):
        self.rendered = rendered(*inputs, **settings)
        self.problems = [p for p in audited(self.rendered.resources) if p.code.name in CODES]
        built = [p for p in self.rendered.problems if p.code.name in CODES]
        assert set(self.problems) == set(built)
        self.text = "\n".join(map(str, self.problems))
        self.found = [f"{p.severity} {p.code.name}" for p in self.problems]

    @property
    def outline(self):
        return outline(self.rendered, TODAY)

    @property
    def drawing(self):
        drawn = unstyle(previewed(self.rendered, "text"))
        return " ".join(drawn.replace("│", "").split())

    def served(self, title):
        [found] = [e for w in self.outline["workloads"] for e in w["serves"] if e["title"] == title]
        return found
