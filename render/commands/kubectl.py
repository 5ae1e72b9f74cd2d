"""The cluster, as `verify` sees it through kubectl. Nothing here reads a Secret."""

import json
import re
from collections.abc import Iterable
from typing import Self

from render import codes, programs
from render.manifests.resource import Json, Node, Resource
from render.problems import Place, failure

# All that this module does. docs/verify.md has the Role.
JOB_RIGHTS = (
    *("create jobs.batch", "list jobs.batch", "delete jobs.batch"),
    *("get pods", "list pods", "get pods --subresource=log"),
)
SERVER_RIGHTS = ("list endpointslices.discovery.k8s.io",)
POLICIES = "networkpolicies.networking.k8s.io"
STRANGER_RIGHTS = (f"list {POLICIES}",)
CONTAINER = "verify"  # the probe's, in a trial's pod
_LOGGED = re.compile(r"[IWE]\d{4} |Warning: ")
_MAX_REASON = 600  # characters of an error


class Kubectl:
    """kubectl, held to one context even if another is chosen meanwhile."""

    def __init__(self, context: str) -> None:
        self.context = context

    @classmethod
    def current(cls) -> Self:
        """Return the kubectl of the current context, or raise if there is none."""
        done = programs.kubectl("config", "current-context")
        if done.returncode or not (context := done.stdout.decode(errors="replace").strip()):
            message = f"kubectl has no current context: {_reason(done.stderr)}"
            remedy = "Choose the app's cluster with `kubectl config use-context`, or KUBECONFIG."
            raise failure(codes.PROGRAM_FAILED, Place(), message, remedy)
        return cls(context)

    def lacking(self, namespace: str, rights: Iterable[str]) -> list[str]:
        """Return the rights that the user does not have in a namespace."""
        return [each for each in rights if not self._may(namespace, each)]

    def items(self, namespace: str, kind: str, labels: Json) -> list[Node]:
        """Return the objects of a kind that have these labels."""
        listed = self._run(namespace, "get", kind, _selector(labels), "--output=json")
        return [Resource(each).root for each in json.loads(listed)["items"]]

    def create(self, namespace: str, objects: list[Json]) -> str:
        """Create these objects. Return why that failed, or nothing."""
        listed = {"apiVersion": "v1", "kind": "List", "items": objects}
        command = *self._flags(namespace), "create", "--filename=-"
        done = programs.kubectl(*command, stdin=json.dumps(listed).encode())
        return (_reason(done.stderr) or "kubectl failed") if done.returncode else ""

    def delete_jobs(self, namespace: str, labels: Json) -> None:
        """Delete the Jobs that have these labels. Kubernetes then deletes their pods."""
        self._run(namespace, "delete", "jobs.batch", _selector(labels), "--wait=false")

    def log(self, namespace: str, pod: str) -> str:
        """Return what a trial's pod has printed."""
        return self._run(namespace, "logs", pod, f"--container={CONTAINER}")

    def last_warning(self, namespace: str, name: str) -> str:
        """Return the last warning about an object, or nothing if the user may not list events."""
        fields = f"--field-selector=type=Warning,involvedObject.name={name}"
        done = programs.kubectl(*self._flags(namespace), "get", "events", fields, "--output=json")
        events = [] if done.returncode else json.loads(done.stdout)["items"]
        return str(events[-1].get("message", "")) if events else ""

    def _may(self, namespace: str, right: str) -> bool:
        done = programs.kubectl(*self._flags(namespace), "auth", "can-i", *right.split())
        if not done.stdout.startswith((b"yes", b"no")):
            message = f"kubectl can't reach context {self.context}: {_reason(done.stderr)}"
            raise failure(codes.PROGRAM_FAILED, Place(), message, "Log in, or check the context.")
        return done.stdout.startswith(b"yes")

    def _flags(self, namespace: str) -> list[str]:
        return [f"--context={self.context}", f"--namespace={namespace}"]

    def _run(self, namespace: str, *arguments: str) -> str:
        done = programs.kubectl(*self._flags(namespace), *arguments)
        if done.returncode:
            # Our Jobs name Secrets and hold none, so the reason is safe to show.
            message = f"kubectl {arguments[0]} failed in {namespace}: {_reason(done.stderr)}"
            raise failure(codes.PROGRAM_FAILED, Place(), message)
        return done.stdout.decode(errors="replace")


def _selector(labels: Json) -> str:
    return "--selector=" + ",".join(f"{key}={value}" for key, value in labels.items())


def _reason(stderr: bytes) -> str:
    """Return kubectl's error on one line, without the lines that its libraries log."""
    lines = stderr.decode(errors="replace").splitlines()
    words = (word for line in lines if not _LOGGED.match(line) for word in line.split())
    return " ".join(words).removeprefix("error: ")[:_MAX_REASON]
