"""`build --out`: a file for each object, and a kustomization. A stored format.

A file is ours if its first line says so and names it. There is no index to fall out of step,
so a run that is killed leaves nothing that the next one can't finish.
"""

import re
from collections import Counter
from contextlib import nullcontext
from pathlib import Path
from typing import NamedTuple

from render import annotations, codes, programs
from render.manifests import writer
from render.manifests.parse import parse
from render.manifests.resource import Resource
from render.outputs import files, secrets
from render.pipeline import Rendered
from render.problems import Place, Problems, failure

_INDEX = "kustomization.yaml"


class Changes(NamedTuple):
    """The writes and removals that would bring a folder up to date."""

    changed: dict[str, bytes]  # the kustomization last, so that it never names a missing file
    stale: list[str]
    private: set[str]

    def differences(self) -> list[str]:
        """Return a line for each file that would be written or removed."""
        outdated = [f"{name} is out of date" for name in self.changed]
        return outdated + [f"{name} is no longer rendered" for name in self.stale]


def write(folder: Path, rendered: Rendered) -> Changes:
    """Bring `folder` up to date. Fails as `compare` does, and then makes no folder."""
    planned = None if folder.is_dir() else _changes(folder, rendered)
    folder.mkdir(parents=True, exist_ok=True)
    with files.locked(folder):
        changes = planned if planned and not any(folder.iterdir()) else _changes(folder, rendered)
        files.update_folder(folder, changes.changed, changes.private, changes.stale)
    return changes


def compare(folder: Path, rendered: Rendered) -> Changes:
    """Return what `write` would change. Fails on a file in the way, or a key that Git tracks."""
    with files.locked(folder) if folder.is_dir() else nullcontext():
        return _changes(folder, rendered)


def _changes(folder: Path, rendered: Rendered) -> Changes:
    if folder.exists() and not folder.is_dir():
        raise failure(codes.WRONG_PATH, Place(str(folder)), "is not a folder")
    present = {path.name: path for path in folder.iterdir()} if folder.exists() else {}
    ours = {name: data for name, path in present.items() if (data := _read_if_ours(path))}

    def stored(resource: Resource) -> Resource | None:
        data = ours.get(_file_name(resource), b"")
        return next(iter(parse(data, "", Problems())), None)

    problems, resources = Problems(), secrets.written(rendered, stored)
    uses = Counter(map(_file_name, resources))
    named = {_file_name(r, with_group=uses[_file_name(r)] > 1): r for r in resources}
    for resource in resources:
        if not resource.name:
            message = "can't be listed in a kustomization"
            problems.add(
                codes.WRONG_KUSTOMIZATION,
                resource["metadata"]["generateName"],
                message,
                "Give it a name.",
            )
    index = {"apiVersion": "kustomize.config.k8s.io/v1beta1", "kind": "Kustomization"}
    bodies = {name: resource.body for name, resource in named.items()}
    bodies[_INDEX] = index | {"resources": list(named)}
    reserved = {*bodies, "kustomization.yml", "Kustomization"}
    for name in sorted((present.keys() - ours.keys()) & reserved):
        message = "is in the way, and tls-render did not write it"
        problems.add(
            codes.WRONG_PATH,
            Place(str(folder / name)),
            message,
            "Move it, or choose another folder.",
        )
    private = [name for name, resource in named.items() if secrets.holds_key(resource)]
    if tracked := programs.would_track(folder, private):
        remedy = "Set secrets: sealed or omit, use the cert-manager issuer, or have Git ignore it."
        if not annotations.is_ours(named[tracked[0]]):  # no setting changes a user's own Secret
            remedy = "Take that Secret out of the input, or have Git ignore the file."
        problems.add(
            codes.KEY_EXPOSED,
            Place(str(folder / tracked[0])),
            "would hold a plaintext key where Git tracks it",
            remedy,
        )
    problems.stop_on_error()

    wanted = {name: _header(name) + writer.dump(body).encode() for name, body in bodies.items()}
    changed = {name: data for name, data in wanted.items() if ours.get(name) != data}
    hidden = {name for name, resource in named.items() if resource.is_a("", "Secret")}
    return Changes(changed, sorted(ours.keys() - wanted.keys()), hidden)


def _header(name: str) -> bytes:
    return f"# Written by tls-render as {name}. Edits are overwritten.\n".encode()


def _read_if_ours(path: Path) -> bytes | None:
    if path.suffix != ".yaml" or not path.name.isascii() or path.is_symlink() or not path.is_file():
        return None
    data = path.read_bytes().replace(b"\r\n", b"\n")  # Git on Windows
    return data if data.startswith(_header(path.name)) else None


def _file_name(resource: Resource, *, with_group: bool = False) -> str:
    kind = f"{resource.kind}.{resource.group}" if with_group else resource.kind
    parts = list(filter(None, (resource.namespace, kind.lower(), resource.name)))
    safe = "_".join(re.sub(r"[^-.a-z0-9]|^[-.]", "x", part.lower()) for part in parts)[:200]
    # A name that had to change gets a digest, so that no two objects share a file.
    suffix = "" if safe == "_".join(parts) else f"_{annotations.digest(*parts)}"
    return f"{safe}{suffix}.yaml"
