"""Measures what TLS costs a Ray pod, on the real node of the tests, and prints Markdown tables.

Run it from the top of the repository, after scripts/setup: .venv/bin/python -m benchmark.serve
"""

import argparse
import os
import re
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

from tests.ray.specs import by_name, client, containers, ray
from tests.samples import today
from tests.support import render
from tests.system.harness import kuberay
from tests.system.harness.tools import search_path
from tests.system.node.cluster import running_node
from tests.system.node.pod import idle
from tests.system.ray_support import deploy_ray

Json = dict[str, Any]
LOAD = Path(__file__).with_name("load.py").read_text()
SIZED = containers(resources={"requests": {"cpu": "100m"}})  # a BestEffort pod gets no limits
APP = """
import os, ray
from ray import serve
from starlette.responses import Response

@serve.deployment(max_ongoing_requests=100, ray_actor_options={"num_cpus": 0})
async def reply(request):
    return Response(bytes(int(request.query_params["size"])))

ray.init("auto", log_to_driver=False)
serve.start(http_options={"host": "0.0.0.0"}, logging_config={"enable_access_log": False})
serve.run(reply.bind(), logging_config={"enable_access_log": False})
os._exit(0)
"""


class Load(NamedTuple):
    title: str
    size: int  # of each reply, in bytes
    keeps_alive: bool = True


LOADS = (
    Load("100-byte replies", 100),
    Load("100-byte replies, each on a new connection", 100, keeps_alive=False),
    Load("1 MB replies", 10**6),
)


def cpu_limit(container: Json) -> float:
    """Return the cores that a rendered container may use."""
    return int(container["resources"]["limits"]["cpu"].removesuffix("m")) / 1000


def cpu_seconds(pod: Any, container: str) -> float:
    """Return the CPU time that a container's running processes have used."""
    table = pod.exec(container, ["sh", "-c", "cat /proc/[0-9]*/stat"]).stdout
    rows = [line.rpartition(")")[2].split() for line in table.splitlines()]
    return sum(int(row[11]) + int(row[12]) for row in rows) / os.sysconf("SC_CLK_TCK")


def serve_table(node: Any, rounds: int, seconds: float) -> None:
    """Print Serve's throughput on its own port and through the sidecar. The two take turns."""
    objects = render(ray(head=SIZED), client(), now=today(), ray={"https": True})
    head = deploy_ray(node, [each for each in objects if each["kind"] != "NetworkPolicy"]).head
    head.exec("ray", ["python", "-c", APP], check=True)
    caller, limit = (
        node.rolled_out("notebook"),
        cpu_limit(by_name({"spec": head.spec})["https-proxy"]),
    )

    def requests(scheme: str, port: int, load: Load, seconds: float) -> int:
        url = f"{scheme}://{head.ip}:{port}/?size={load.size}"
        options = [f"--seconds={seconds}", *([] if load.keeps_alive else ["--reconnect"])]
        command = ["python", "-c", LOAD, url, str(load.size), *options]
        return int(caller.exec("main", command, check=True).stdout)

    print("| Load | Serve's port | The sidecar | Its CPU per request | Its limit allows | Ratio |")
    print("|---|---|---|---|---|---|")
    for load in LOADS:
        requests("https", 8444, load, seconds / 2)  # warms both up
        plain, proxied, before = [], [], cpu_seconds(head, "https-proxy")
        for _ in range(rounds):
            plain.append(requests("http", 8000, load, seconds))
            proxied.append(requests("https", 8444, load, seconds))
        each = (cpu_seconds(head, "https-proxy") - before) / sum(proxied)
        own, through = (statistics.median(counts) / seconds for counts in (plain, proxied))
        allowed = limit / each  # the node enforces no limit
        rates = f"{own:,.0f}/s | {through:,.0f}/s | {each * 1000:.2f} ms | {allowed:,.0f}/s"
        print(f"| {load.title} | {rates} | {min(through, allowed) / own:.2f} |", flush=True)


def start_seconds(node: Any, manifest: Json) -> float:
    """Return how long a pod takes from its creation until its first container has run."""
    start, pod = time.time(), node.start(manifest)
    pod.wait_exit()
    seconds = float(pod.logs("ray")) - start
    pod.delete()
    return seconds


def script_seconds(node: Any, manifest: Json) -> float:
    """Return the mean CPU time of create-cert's script. The time of an RSA key is luck."""
    pod, runs = node.start(idle(manifest, labels={})).wait_initialized(), 20
    loop = f'for run in $(seq {runs}); do "$@" >&2 || exit; done; times'
    command = by_name(manifest)["create-cert"]["command"]
    printed = pod.exec("create-cert", ["sh", "-c", loop, "sh", *command], check=True).stdout
    pod.delete()
    return sum(60 * int(m) + float(s) for m, s in re.findall(r"(\d+)m([\d.]+)s", printed)) / runs


def start_table(node: Any, rounds: int) -> None:
    """Print the start of a head pod whose Ray container only tells the time."""
    variants: dict[str, Json] = {
        "No TLS": {"ray": {"mtls": False, "https": False}},
        "`create-cert`": {"ray": {"https": False}},
        "`create-cert` with RSA keys": {"ray": {"https": False}, "issuer": {"keyType": "rsa"}},
        "`create-cert` and the sidecar": {"ray": {"https": True}},
    }
    pods = {}
    for title, settings in variants.items():
        objects = render(ray(head=SIZED), now=today(), **settings)
        node.apply(objects.all("Secret"))
        pod = pods[title] = kuberay.head_pod(objects.one("RayCluster"))
        image = pod["spec"]["containers"][0]["image"]
        clock = {"name": "ray", "image": image, "command": ["date", "+%s.%N"]}
        pod["spec"] |= {"containers": [clock], "restartPolicy": "Never"}
    turns = [
        {title: start_seconds(node, pod) for title, pod in pods.items()} for _ in range(rounds)
    ]
    print("| Pod | Until Ray's container runs | CPU of `create-cert` | Which takes, at its limit |")
    print("|---|---|---|---|")
    for title, pod in pods.items():
        cost = " | "
        if signer := by_name(pod).get("create-cert"):
            cpu = script_seconds(node, pod)
            cost = f"{cpu:.3f} s | {cpu / cpu_limit(signer):.2f} s"
        start = statistics.median(turn[title] for turn in turns)
        print(f"| {title} | {start:.1f} s | {cost} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument(
        "--seconds", type=float, default=3, help="of load, for each side of a round"
    )
    given = parser.parse_args()
    os.environ["PATH"] = search_path()
    with tempfile.TemporaryDirectory() as folder, running_node(Path(folder)) as node:
        with node.emptied_after():
            start_table(node, given.rounds)
        print()
        serve_table(node, given.rounds, given.seconds)


if __name__ == "__main__":
    main()
