"""What a client pod is given, turned into files and scripts for a machine outside the cluster."""

import json
from collections.abc import Callable
from shlex import join, quote
from typing import NamedTuple

from render import annotations
from render.connections.catalog import Catalog, Container
from render.connections.model import Call
from render.connections.survey import Connections
from render.manifests import writer
from render.manifests.containers import Ref
from render.manifests.resource import Json, Resource

HEADER = "# Written by tls-render client.\n"
FOLDER = "TLS_RENDER_CLIENT"  # the variable that holds the bundle's path
FILE_NAMES = ("env.sh", "connect.sh", "certificate.yaml")  # beside those of each workload
# The field of a CertificateRequest's status from which cert-manager fills each key of a Secret.
_REQUEST_FIELDS = {"ca.crt": "ca", "tls.crt": "certificate"}

# Renders the input with one more pod, which has this namespace and these annotations.
RenderClient = Callable[[str, Json], tuple[Container, Connections]]


class ClientBundle:
    """The files that a laptop gets, and the script that fetches the rest from the cluster."""

    def __init__(self, catalog: Catalog, namespace: str) -> None:
        self._catalog, self._kubectl = catalog, join(["kubectl", "-n", namespace])
        self.files = {".gitignore": b"*\n"}
        self.notes: list[str] = []
        self.supplied: set[str] = set()  # the files that the user has to add
        self._derived: dict[str, Ref] = {}  # the files that the seed decides
        self._variables: dict[str, str | None] = {}  # as shell words
        self._fetches: list[str] = []
        self._forwards: list[str] = []

    def take(self, name: str, ref: Ref) -> str:
        """Take a file from the render, or else from the cluster, and return its path."""
        holder = self._catalog.holder(ref)
        if data := holder and holder.file(ref.key):
            self.files[name] = data
            self._derived |= {name: ref} if holder and annotations.is_ours(holder) else {}
        else:
            self._fetch(name, ref)
        return f"${{{FOLDER}}}/{name}"

    def _fetch(self, name: str, ref: Ref) -> None:
        value = f'index .data "{ref.key}"' + (" | base64decode" if ref.kind == "Secret" else "")
        get = join(["get", ref.kind.lower(), ref.name, "-o", f"go-template={{{{{value}}}}}"])
        self._fetches.append(f"{self._kubectl} {get} >{quote(name)}")

    @property
    def needs_seed(self) -> bool:
        """Whether it holds a key or token that the seed gives, which the cluster does not have."""
        return any(ref.kind == "Secret" for ref in self._derived.values())

    def fetch_derived(self) -> None:
        """Have connect.sh fetch each CA that the render derived, as it did from a stand-in seed."""
        for name, ref in self._derived.items():
            del self.files[name]
            self._fetch(name, ref)
        self.finish()

    def take_ca(self, name: str, ref: Ref) -> str:
        """Take a server's CA as `take` does, but never from its Secret, which holds its key too."""
        found = self._catalog.read(ref)
        if ref.kind != "Secret" or found.data:
            return self.take(name, ref)
        if found.holder and found.source == "cert-manager" and ref.key in _REQUEST_FIELDS:
            self._fetch_issued(name, found.holder.name, _REQUEST_FIELDS[ref.key])
        else:
            self.supplied.add(name)
            self.notes.append(
                f"Ask the server's owner for {ref.key} of {ref}, and save it here as {name}."
            )
        return f"${{{FOLDER}}}/{name}"

    def _fetch_issued(self, name: str, certificate: str, field: str) -> None:
        """Fetch a field of a Certificate's current CertificateRequest, which holds no key."""
        current = join(["get", "certificates.cert-manager.io", certificate])
        keys = (f'(index . "cert-manager.io/certificate-{each}")' for each in ("name", "revision"))
        before = (
            "go-template={{range .items}}{{$status := .status}}{{with .metadata.annotations}}"
            f'{{{{if eq (printf "%v %v" {" ".join(keys)}) (print {json.dumps(certificate)} " '
        )
        after = f'")}}}}{{{{or $status.{field} "" | base64decode}}}}' + "{{end}}" * 3
        requests = (
            f'certificaterequests.cert-manager.io -o {quote(before)}"$revision"{quote(after)}'
        )
        problem = f"cert-manager shows no CA for Certificate {certificate}. Has it been issued?"
        self._fetches += [
            f"revision=$({self._kubectl} {current} -o 'jsonpath={{.status.revision}}')",
            f"{self._kubectl} get {requests} >{quote(name)}",
            f"[ -s {quote(name)} ] || {{ echo {quote(problem)} >&2; exit 1; }}",
        ]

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

    def export(self, name: str, word: str | None) -> None:
        """Have env.sh set a variable to a shell word, which is not quoted again. None unsets it."""
        self._variables[name] = word

    def finish(self) -> "ClientBundle":
        """Add the scripts to `files`."""
        # With CDPATH set, cd may choose another folder, and prints it.
        folder = '$(CDPATH= cd "$(dirname "${BASH_SOURCE:-$0}")" && pwd)'
        lines = [f"{FOLDER}={folder}", f"export {FOLDER}"]
        for name, word in self._variables.items():
            lines.append(f"unset {name}" if word is None else f"export {name}={word}")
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
