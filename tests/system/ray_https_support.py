"""Real Ray behind real nginx, from objects rendered with `ray=HTTPS`.

objects = render(with_a_worker(ray("RayService")), client(), now=today(), ray=HTTPS)
running = deploy_ray(node, objects)
notebook = node.rolled_out("notebook")
assert GREETING in submit_job(notebook).stdout
start_serve(running)
assert call_serve(notebook, "https://demo-serve-svc:8444/").json
"""

import json

from tests.system.harness import certs
from tests.system.ray_support import PATIENCE

HTTPS = {"https": True, "tokenAuth": True}
COMPANY = {
    "issuer": {"type": "cert-manager", "issuerRef": {"kind": "ClusterIssuer", "name": "corp"}}
}
GREETING = "the job ran"
# The comment is in no output, so only the upload itself can carry it.
SECRET_CODE = "# the recipe that only this job knows"
JOB = f"print({GREETING!r})  {SECRET_CODE}"

# /stream sends one line, and the next only once the client has called /go.
APP = """
import asyncio, os, socket
import ray
from ray import serve
from starlette.responses import JSONResponse, RedirectResponse, StreamingResponse

ray.init("auto", log_to_driver=False)
[worker] = [n for n in ray.nodes() if "node:__internal_head__" not in n["Resources"]]
there = {"node:" + worker["NodeManagerAddress"]: 0.01}

# Only the head and the nodes with a replica get a proxy.
@serve.deployment(ray_actor_options={"num_cpus": 0, "resources": there})
class App:
    def __init__(self):
        self.go = asyncio.Event()

    async def lines(self):
        yield "first\\n"
        await self.go.wait()
        self.go.clear()
        yield "second\\n"

    async def __call__(self, request):
        if request.url.path == "/stream":
            return StreamingResponse(self.lines())
        if request.url.path == "/moved":
            return RedirectResponse(request.url.replace(path="/here"))
        if request.url.path == "/go":
            self.go.set()
        seen = {"url": str(request.url), "headers": dict(request.headers)}
        return JSONResponse(seen, headers={"X-Accel-Buffering": "no"})

serve.start(proxy_location="EveryNode", http_options={"host": "0.0.0.0"})
serve.run(App.bind())
os._exit(0)
"""


def issued_secret(objects, authority):
    """The Secret of the proxy's Certificate, signed by a pair from `certs.self_signed`."""
    [request] = [c for c in objects.all("Certificate") if "-https-tls-" in c["metadata"]["name"]]
    certificate, key = certs.signed_by(authority, *request["spec"]["dnsNames"])
    metadata = {
        "name": request["spec"]["secretName"],
        "namespace": request["metadata"]["namespace"],
    }
    files = {"tls.crt": certificate, "tls.key": key, "ca.crt": authority[0]}
    return {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": files}


def submit_job(pod, code=JOB, *, ca='"$RAY_TLS_CA_CERT"', env=None):
    """`ray job submit` in the container `main`: uploads `code`, runs it and follows its log."""
    script = (
        'cd "$(mktemp -d)" && cat >job.py && '
        f"ray job submit --verify {ca} --working-dir . -- python job.py"
    )
    pod.wait_initialized()
    return pod.exec("main", ["sh", "-c", script], stdin=code, env=env, timeout=PATIENCE)


def start_serve(running):
    """Runs APP, with a Serve proxy on each node."""
    running.head.exec("ray", ["python", "-c", APP], check=True, timeout=PATIENCE)


def call_serve(pod, url, *options, ca="/etc/ray/tls/ca.crt"):
    """curl in the container `main`. The finished process has APP's answer, parsed, in `json`."""
    done = pod.wait_initialized().exec("main", ["curl", "-fsS", "--cacert", ca, *options, url])
    done.json = None if done.returncode else json.loads(done.stdout)
    return done
