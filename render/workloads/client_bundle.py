"""What a client pod is given, turned into files and scripts for a machine outside the cluster."""

from collections.abc import Callable
from shlex import join, quote
from typing import NamedTuple

from render.connections.catalog import Catalog, Container
from render.connections.model import Call
from render.connections.survey import Connections
from render.manifests import writer
from render.manifests.containers import Ref
from render.manifests.resource import Json, Resource

HEADER = "# Written by tls-render client.\n"
FOLDER = "TLS_RENDER_CLIENT"  # the variable that holds the bundle's path
FILE_NAMES = ("env.sh", "connect.sh", "certificate.yaml")  # beside those of each workload

# Renders the input with one more pod, which has this namespace and these annotations.
RenderClient = Callable[[str, Json], tuple[Container, Connections]]


class ClientBundle:
    """The files that a laptop gets, and the script that fetches the rest from the cluster."""

    def __init__(self, catalog: Catalog, namespace: str) -> None:
        self._catalog, self._kubectl = catalog, join(["kubectl", "-n", namespace])
        self.files = {".gitignore": b"*\n"}
        self.notes: list[str] = []
        self._variables: dict[str, str] = {}  # as shell words
        self._fetches: list[str] = []
        self._forwards: list[str] = []

    def take(self, name: str, ref: Ref) -> str:
        """Take a file from the render, or else from the cluster, and return its path."""
        holder = self._catalog.holder(ref)
        if data := holder and holder.file(ref.key):
            self.files[name] = data
        else:
            value = f'index .data "{ref.key}"' + (" | base64decode" if ref.kind == "Secret" else "")
            get = join(["get", ref.kind.lower(), ref.name, "-o", f"go-template={{{{{value}}}}}"])
            self._fetches.append(f"{self._kubectl} {get} >{quote(name)}")
        return f"${{{FOLDER}}}/{name}"

    def request(self, certificate: Resource) -> None:
        """Have connect.sh apply a Certificate, and wait for it."""
        self.files["certificate.yaml"] = writer.dump(certificate.body).encode()
        self._fetches += [
            f"{self._kubectl} apply -f certificate.yaml",
            f"{self._kubectl} wait --for=condition=Ready -f certificate.yaml",
        ]

    def forward(self, call: Call, port: int) -> None:
        """Have connect.sh forward a local port to the called Service."""
        target = join([f"service/{call.host.partition('.')[0]}", f"{port}:{call.port}"])
        self._forwards.append(f'{self._kubectl} port-forward {target} & pids="$pids $!"')

    def export(self, name: str, word: str) -> None:
        """Have env.sh set a variable to a shell word, which is not quoted again."""
        self._variables[name] = word

    def finish(self) -> "ClientBundle":
        """Add the scripts to `files`."""
        # With CDPATH set, cd may choose another folder, and prints it.
        folder = '$(CDPATH= cd "$(dirname "${BASH_SOURCE:-$0}")" && pwd)'
        lines = [f"{FOLDER}={folder}", f"export {FOLDER}"]
        lines += [f"export {name}={word}" for name, word in self._variables.items()]
        self.files["env.sh"] = _script("Source it from bash or zsh.", lines)
        if self._fetches or self._forwards:
            lines = ["set -eu", "umask 077", 'CDPATH= cd "$(dirname "$0")"', *self._fetches]
            if self._forwards:
                lines += ["pids=", "trap 'kill $pids' INT TERM", *self._forwards, "wait"]
            self.files["connect.sh"] = _script("It uses kubectl's current context.", lines)
        return self


def _script(purpose: str, lines: list[str]) -> bytes:
    return (HEADER + "\n".join([f"# {purpose}", *lines, ""])).encode()


class ClientExport(NamedTuple):
    """What `client` asks of a workload whose servers a laptop can call."""

    files: tuple[str, ...]  # all that a bundle may hold or fetch
    accepts: Callable[[Resource], object]  # whether `client` may name a resource
    bundle: Callable[[Resource, str, RenderClient], ClientBundle]  # given its namespace too
