"""A mock of kubectl for a cluster in which every Job ends at once.

The folder $KUBE_MOCK has its `settings`, and gets each call in `calls` and each Job in `jobs`.
"""

import json
import os
import sys
from pathlib import Path

folder = Path(os.environ["KUBE_MOCK"])
settings = json.loads((folder / "settings").read_text())
flags = dict(each[2:].partition("=")[::2] for each in sys.argv[1:] if each.startswith("--"))
words, namespace = [each for each in sys.argv[1:] if each[:2] != "--"], flags.get("namespace")
with (folder / "calls").open("a") as calls:
    print(*sys.argv[1:], file=calls)
made = map(json.loads, (folder / "jobs").read_text().splitlines())
jobs = {e["metadata"]["name"]: e for e in made if e["metadata"]["namespace"] == namespace}


def listed(items):
    print(json.dumps({"items": list(items)}))


errors = settings.get("errors", {})
for call in (words[0], " ".join(words), f"{words[0]} in {namespace}"):
    if call in errors:
        sys.exit(errors[call])
if words[0] == "logs" and (folder / "calls").read_text().count(" logs ") <= settings.get("late", 0):
    sys.exit("remote error: tls: internal error")
match words:
    case ["config", "current-context"]:
        print("mock")
    case ["auth", "can-i", _, kind]:
        print("no" if {namespace, kind} & set(settings.get("closed", ())) else "yes")
    case ["create"]:
        with (folder / "jobs").open("a") as file:
            file.writelines(f"{json.dumps(each)}\n" for each in json.load(sys.stdin)["items"])
    case ["get", "endpointslices.discovery.k8s.io"]:
        is_replaced = settings.get("replaced") and (folder / "jobs").read_text()
        pod = {"addresses": ["192.0.2.1"], "targetRef": {"name": "new" if is_replaced else "old"}}
        labels = ({"kubernetes.io/service-name": name} for name in settings["services"])
        if settings.get("dies") and "tls-verify-stranger" in (folder / "jobs").read_text():
            labels = ()
        listed({"metadata": {"labels": each}, "endpoints": [pod]} for each in labels)
    case ["get", "networkpolicies.networking.k8s.io"]:
        listed(settings.get("policies", {}).get(namespace, ()))
    case ["get", "pods"] if flags["selector"].startswith("ray.io/"):
        listed(settings.get("pods", ()))
    case ["get", "pods"]:
        injected = {"name": "agent", "state": {"running": {}}}
        own = {"name": "verify", "state": settings.get("state", {"terminated": {}})}
        status = {"containerStatuses": [injected, own]}
        listed({"metadata": {"name": n, "labels": {"job-name": n}}, "status": status} for n in jobs)
    case ["logs", name] if "log" not in settings:
        plan = json.loads(
            jobs[name]["spec"]["template"]["spec"]["containers"][0]["env"][0]["value"]
        )
        failing = settings.get("failing", {}).items()
        causes = (next((v for k, v in failing if k in json.dumps(e)), "") for e in plan["trials"])
        print("outcomes:", json.dumps([[cause, "so it went"] for cause in causes]))
        print(settings.get("afterword", ""), end="")
    case ["logs", _]:
        print(settings["log"])
