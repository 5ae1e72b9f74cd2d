"""Real curl, Python, Go, Node and Java verify what `calls` names, with no flags of their own."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.ray.specs import ray
from tests.support import OTHER_SEED, render
from tests.system.feast_support import demo_store, today
from tests.system.harness import kuberay
from tests.system.harness.certs import self_signed, signed_by
from tests.system.harness.manifests import pod, service
from tests.system.harness.tools import TOOLS
from tests.system.node import images
from tests.system.ray_https_support import HTTPS, issued_secret
from tests.system.ray_support import issue_certificates
from tests.trust.support import CALLS, TRUST, only, served

SERVER = """
import http.server, ssl, sys, threading
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200); self.send_header("Content-Length", "5"); self.end_headers()
        self.wfile.write(b"hello")
for port in sys.argv[1:]:
    server = http.server.ThreadingHTTPServer(("", int(port)), Handler)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("/tls/tls.crt", "/tls/tls.key")
    server.socket = context.wrap_socket(server.socket, True, False)
    threading.Thread(target=server.serve_forever).start()
"""
JAVA = """
class Get {
  public static void main(String[] urls) throws Exception {
    System.out.write(new java.net.URL(urls[0]).openStream().readAllBytes());
    System.out.println(" " + System.getProperty("mine"));
  }
}
"""
NODE = "require('https').get(process.argv[1], reply => reply.pipe(process.stdout))"
URLLIB = "import sys, urllib.request as r; print(r.urlopen(sys.argv[1]).read())"
REQUESTS = "import sys, requests; print(requests.get(sys.argv[1]).text)"
# Each command before its URL, and what it says of a CA that it lacks. kubectl is the Go program.
RUNTIMES = {
    "curl": (["curl", "-sS"], "SSL certificate problem"),
    "urllib": (["python", "-c", URLLIB], "CERTIFICATE_VERIFY_FAILED"),
    "requests": (["python", "-c", REQUESTS], "CERTIFICATE_VERIFY_FAILED"),
    "go": (["kubectl", "get", "--raw=/", "--token=none", "--server"], "unknown authority"),
    "node": (["node", "-e", NODE], "certificate"),
    "java": (["java", "/program/Get.java"], "PKIX path building failed"),
}
ORDERS, PUBLIC = "https://orders.shop.svc:8443", "https://public.shop.svc:8443"
CERT_MANAGER = {"type": "cert-manager", "issuerRef": {"kind": "ClusterIssuer", "name": "corp"}}


@pytest.fixture(autouse=True)
def runtimes():
    if not (TOOLS / "callers/.installed").exists():
        pytest.skip("Java and Node are in .tools/callers, which scripts/setup makes")


def core(kind, name, namespace, **fields):
    metadata = {"name": name, "namespace": namespace}
    return {"apiVersion": "v1", "kind": kind, "metadata": metadata, **fields}


def server(name, namespace="shop", ports=(8443,)):
    return pod(
        name,
        ["python", "-c", SERVER, *map(str, ports)],
        namespace=namespace,
        spec={"volumes": [{"name": "tls", "secret": {"secretName": f"{name}-tls"}}]},
        volumeMounts=[{"name": "tls", "mountPath": "/tls"}],
        readinessProbe={"tcpSocket": {"port": ports[-1]}, "periodSeconds": 1},
    )


def secret_under(authority, name, namespace="shop"):
    certificate, key = signed_by(authority, f"{name}.{namespace}.svc")
    files = {"tls.crt": certificate, "tls.key": key}
    return core("Secret", f"{name}-tls", namespace, stringData=files)


def server_under(authority, name):
    return [server(name), service(name, 8443, namespace="shop"), secret_under(authority, name)]


def caller(name, annotations, namespace="checkout", **container):
    made = pod(
        name,
        namespace=namespace,
        spec={"volumes": [{"name": "program", "configMap": {"name": "program"}}]},
        image=images.RUNTIMES,
        volumeMounts=[{"name": "program", "mountPath": "/program"}],
        **container,
    )
    made["metadata"]["annotations"] = annotations
    made["spec"]["terminationGracePeriodSeconds"] = 0
    return made


def program(namespace="checkout"):
    return core("ConfigMap", "program", namespace, data={"Get.java": JAVA})


def started(node, name, namespace="checkout"):
    return node.pod({"app": name}, namespace).wait_initialized().wait_ready()


def wait_for_servers(node, client, *urls):
    for url in urls:
        command = ["curl", "-fks", "--max-time", "2", url]
        node.until(lambda c=command: client.exec("main", c).stdout, f"{url} does not answer")


def outcomes(*tries):
    """What comes of each (pod, runtime, URL): "works", "untrusted", or else all that it said."""

    def attempt(client, runtime, url):
        command, refusal = RUNTIMES[runtime]
        done = client.exec("main", [*command, url])
        if done.returncode == 0 and "hello" in done.stdout:
            return "works"
        return "untrusted" if done.returncode and refusal in done.stderr else done.stderr

    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(attempt, *zip(*tries, strict=True)))


def test_each_runtime_trusts_the_called_service_and_public_roots(node):
    asks = {CALLS: "shop/orders"}
    orders = [served("orders", namespace="shop"), server("orders")]
    own = {"name": "JAVA_TOOL_OPTIONS", "valueFrom": {"secretKeyRef": {"name": "own", "key": "a"}}}
    options = {
        "by-env": {"env": [{"name": "JAVA_TOOL_OPTIONS", "value": "-Dmine=by-env"}]},
        "by-value-from": {"env": [own]},
        "by-env-from": {"envFrom": [{"secretRef": {"name": "own"}}]},
        "same-variable": {"env": [{"name": "_JAVA_OPTIONS", "value": "-Dmine=same-variable"}]},
    }
    callers = [caller(name, asks, **fields) for name, fields in {"by-image": {}, **options}.items()]
    hidden = {"a": "-Dmine=by-value-from", "JAVA_TOOL_OPTIONS": "-Dmine=by-env-from"}
    node.apply(
        [
            *render(orders, callers, now=today()),
            *render(caller("twin", asks), seed=OTHER_SEED, now=today()),
            *server_under(images.PUBLIC_CA, "public"),
            core("Secret", "own", "checkout", stringData=hidden),
            program(),
        ]
    )
    client, twin = started(node, "by-image"), started(node, "twin")
    wait_for_servers(node, client, ORDERS, PUBLIC)
    for runtime in RUNTIMES:
        tries = (client, runtime, ORDERS), (client, runtime, PUBLIC), (twin, runtime, ORDERS)
        assert outcomes(*tries) == ["works", "works", "untrusted"], runtime
    for name in ("by-image", *options):
        done = started(node, name).exec("main", [*RUNTIMES["java"][0], ORDERS], check=True)
        assert done.stdout == f"hello {name}\n"


def as_the_cluster_fills(objects, ca):
    """Play cert-manager and OpenShift's two injectors."""
    for each in objects:
        metadata = each["metadata"]
        if each["kind"] == "Certificate":
            files = {"ca.crt": ca, "tls.key": "the key that no caller may see"}
            yield core(
                "Secret", each["spec"]["secretName"], metadata["namespace"], stringData=files
            )
        elif each["kind"] == "ConfigMap" and not each.keys() & {"data", "binaryData"}:
            is_service_ca = "service.beta.openshift.io/inject-cabundle" in metadata["annotations"]
            # OpenShift's bundles have comments, and may lack the last line end.
            yield each | {"data": {"service-ca.crt" if is_service_ca else "ca-bundle.crt": ca}}
        else:
            yield each


def test_java_gets_cas_that_only_the_cluster_knows_and_those_of_trust(node):
    corp, other = self_signed("corp.example"), self_signed("other.example")
    calls, trusts = {CALLS: "shop/orders"}, {TRUST: "true"}
    openshift = {"platform": "openshift"}
    cases = {
        "cert-manager": (calls, {"issuer": CERT_MANAGER}),
        "service-ca": (calls, {"issuer": {"type": "openshift"}, **openshift}),
        "own-root": (trusts, {"issuer": CERT_MANAGER, "trust": only({"ownRoot": True})}),
        "injected": (trusts, {"trust": {"sources": [{"openshift": True}]}, **openshift}),
        "in-config": (trusts, {"trust": {"sources": [{"pem": corp[0]}]}}),
    }
    objects = [*server_under(corp, "orders"), *server_under(other, "public")]
    for name, (annotations, spec) in cases.items():
        given = caller(name, annotations, namespace=name)
        given["spec"]["securityContext"] = {"runAsUser": 1234}  # as OpenShift assigns one
        ca = f"# Corp\r\n{corp[0].strip()}"
        objects += [*as_the_cluster_fills(render(given, now=today(), **spec), ca), program(name)]
    node.apply(objects)
    clients = {name: started(node, name, name) for name in cases}
    wait_for_servers(node, clients["cert-manager"], ORDERS, PUBLIC)
    for name, client in clients.items():
        tries = (client, "java", ORDERS), (client, "java", PUBLIC), (client, "curl", ORDERS)
        assert outcomes(*tries) == ["works", "untrusted", "works"], name
    found = clients["cert-manager"].exec("main", ["grep", "-rl", "no caller", "/etc/tls-render"])
    assert (found.returncode, found.stdout) == (1, "")


IN_PLACE_OF_SERVE = (
    "mkdir /tmp/a && cd /tmp/a && echo hello >index.html && python -m http.server 8000"
)


def test_java_and_go_verify_serve_from_another_namespace(node):
    """The real sidecar and policies stand in front of a light server."""
    corp, urls = self_signed("corp.example"), {}
    for name, spec in (("seed", {}), ("corp", {"issuer": CERT_MANAGER})):
        given = caller(name, {CALLS: f"ml/{name}-serve-svc"})
        objects = render(ray("RayService", name), given, now=today(), ray=HTTPS, **spec)
        head = kuberay.head_pod(resource := objects.one("RayService"))
        [main] = head["spec"]["containers"]
        light = {"name": "ray", "image": main["image"], "command": ["sh", "-c", IN_PLACE_OF_SERVE]}
        head["spec"] |= {"containers": [light], "terminationGracePeriodSeconds": 0}
        serve = kuberay.serve_service(resource)
        head["metadata"]["labels"] |= serve["spec"]["selector"]
        callers = [each for each in objects if each["metadata"].get("namespace") == "checkout"]
        servers = [*objects.all("Secret"), *objects.all("NetworkPolicy"), serve]
        servers += [*issue_certificates(objects), issued_secret(objects, corp)] if spec else []
        node.apply([*servers, *as_the_cluster_fills(callers, corp[0]), program()])
        node.start(head)
        urls[name] = f"https://{name}-serve-svc.ml.svc:8444"
    for name, url in urls.items():
        own, other = started(node, name), started(node, next(iter(urls.keys() - {name})))
        wait_for_servers(node, own, url)
        for runtime in ("java", "go"):
            assert outcomes((own, runtime, url), (other, runtime, url)) == ["works", "untrusted"]


def test_a_caller_of_the_online_server_is_kept_from_the_registry(node):
    """A light server stands behind the store's own Services, policy and certificate."""
    both = {CALLS: "ml/feast-demo-online, ml/feast-demo-registry"}
    store = demo_store()
    objects = render(store, caller("scorer", both), caller("stranger", {}), now=today())
    light = server("feast-demo-online", "ml", (6567, 6571))
    deployment = objects.one("Deployment")
    light["metadata"]["labels"] = deployment["spec"]["template"]["metadata"]["labels"]
    kept = [each for each in objects if each["kind"] not in ("Deployment", "CronJob")]
    node.apply([*kept, light, program()])
    scorer, stranger = started(node, "scorer"), started(node, "stranger")
    online, registry = (f"https://feast-demo-{role}.ml.svc" for role in ("online", "registry"))
    wait_for_servers(node, scorer, online)
    assert outcomes((scorer, "curl", online)) == ["works"]
    for client, url in ((scorer, registry), (stranger, online)):
        assert client.exec("main", ["curl", "-k", url]).returncode == 7  # it can't connect
