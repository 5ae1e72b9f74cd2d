"""Two CAs, and the workloads that consume them."""

from datetime import date

from tests.system.harness.certs import self_signed
from tests.system.harness.manifests import pod, service

TRUST, HASH = "tls-render.dev/trust", "tls-render.dev/trust-hash"
CALLS = "tls-render.dev/calls"
BUNDLE = "tls-render-trust-test"
CORP, CORP_KEY = self_signed("corp.example", expires=date(2060, 1, 1))
LAB, _ = self_signed("lab.example", expires=date(2060, 1, 1))
KINDS = ("Deployment", "StatefulSet", "DaemonSet", "Job", "CronJob", "Pod")


def only(*sources):
    """A `trust` setting with no public roots. Text is inline PEM."""
    given = [{"pem": each} if isinstance(each, str) else each for each in sources]
    return {"sources": [*given, {"publicRoots": False}]}


def bulky(count):
    """Certificates of about 30 kB each."""
    names = [f"{number}.{'a' * 50}.example" for number in range(340)]
    return "".join(self_signed(*names, expires=date(2060, 1, 1))[0] for _ in range(count))


def workload(kind="Deployment", name="app", *, namespace=None, annotations=None, **fields):
    """A consumer, unless given other annotations. `fields` are as for `pod`."""
    made = pod(name, namespace=namespace, **fields)
    labels = made["metadata"]["labels"]
    made["metadata"]["annotations"] = {TRUST: "true"} if annotations is None else annotations
    if kind == "Pod":
        return made
    spec = {"template": {"metadata": {"labels": dict(labels)}, "spec": made["spec"]}}
    if kind in ("Job", "CronJob"):
        made["spec"]["restartPolicy"] = "Never"
        spec = spec if kind == "Job" else {"schedule": "@daily", "jobTemplate": {"spec": spec}}
        return made | {"apiVersion": "batch/v1", "kind": kind, "spec": spec}
    spec["selector"] = {"matchLabels": dict(labels)}
    return made | {"apiVersion": "apps/v1", "kind": kind, "spec": spec}


def served(name, *, namespace=None):
    """A Service that asks for a certificate in NAME-tls."""
    made = service(name, 8443, namespace=namespace)
    made["metadata"]["annotations"] = {"tls-render.dev/serving-cert": f"{name}-tls"}
    return made


def subscription(**spec):
    return {
        "apiVersion": "operators.coreos.com/v1alpha1",
        "kind": "Subscription",
        "metadata": {"name": "operator", "annotations": {TRUST: "true"}},
        "spec": {"name": "operator", "source": "catalog", "sourceNamespace": "olm", **spec},
    }


def template_of(item):
    spec = item["spec"].get("jobTemplate", item)["spec"]
    return spec.get("template", item)


def containers_of(template):
    spec = template["spec"]
    return {each["name"]: each for each in spec.get("initContainers", []) + spec["containers"]}


def variables(container):
    return {each["name"]: each.get("value", each) for each in container.get("env", [])}


def main_variables(objects, kind="Deployment"):
    return variables(containers_of(template_of(objects.one(kind)))["main"])


def bundle_of(objects):
    return objects.one("ConfigMap", BUNDLE)["data"]["ca-bundle.crt"]


def hash_of(objects):
    return template_of(objects.one("Deployment"))["metadata"]["annotations"][HASH]
