"""Runs tls-render beside Helm and kustomize, as whole processes, and prints a Markdown table."""

import argparse
import os
import secrets
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from measure import Job, compare, run

HERE = Path(__file__).resolve().parent
TLS_RENDER = str(Path(sys.executable).with_name("tls-render"))
SPECS = ("featurestore.yaml", "raycluster.yaml")
CONFIG = "{apiVersion: tls-render.dev/v1alpha1, kind: TLSRender, metadata: {name: a}, spec: {SPEC}}"


class Row(NamedTuple):
    title: str
    ours: Job
    peer: Job
    rounds: int = 5


def config(spec: str = "") -> str:
    return CONFIG.replace("SPEC", spec)


def write_input(folder: Path, count: int, *specs: str) -> Path:
    folder.mkdir()
    with (folder / "input.yaml").open("w") as stream:
        for text in ((HERE / spec).read_text() for spec in specs):
            stream.writelines(f"---\n{text.replace('NAME', f'app-{n}')}" for n in range(count))
    (folder / "kustomization.yaml").write_text("resources: [input.yaml]\n")
    return folder / "input.yaml"


def write_repository(top: Path, apps: int) -> Job:
    """Overlays on one base, each in its own namespace, all in one trust domain. Gives `check`."""
    top.mkdir()
    write_input(top / "base", 1, *SPECS)
    for number in range(apps):
        (folder := top / f"team-{number}").mkdir()
        listed = f"namespace: {folder.name}\nresources: [../base]\n"
        (folder / "kustomization.yaml").write_text(listed)
        (folder / "tls-render.yaml").write_text(config())
    marker = f"of {apps:,} apps checked: no faults, {apps:,} warnings".encode()
    return Job([TLS_RENDER, "check", "--recursive"], marker, 1, top)


def build(file: Path, secrets: int, spec: str = "") -> Job:
    (given := file.with_name("config.yaml")).write_text(config(spec))
    return Job([TLS_RENDER, "build", str(file), f"--config={given}"], b"kind: Secret", secrets)


def check(work: Path, apps: int) -> Row:
    ours = write_repository(work / "repository", apps)
    loop = ["sh", "-ec", 'for app in team-*; do kustomize build "$app"; done']
    peer = Job(loop, b"kind: RayCluster", apps, ours.folder)
    return Row(
        f"`check --recursive` on {apps:,} apps, against `kustomize build` of each", ours, peer
    )


def diff(work: Path, apps: int) -> Row:
    peer = write_repository(top := work / "repository", apps)
    git = ["git", "-C", str(top), "-c", "user.name=benchmark", "-c", "user.email=b@example.com"]
    for arguments in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message=apps"]):
        subprocess.run([*git, *arguments], check=True, capture_output=True)
    changed = config("issuer: {rekey: {RayCluster/team-0/app-0: 1}}")
    (top / "team-0/tls-render.yaml").write_text(changed)
    marker = f"1 of {apps:,} apps changes.".encode()
    ours = Job([TLS_RENDER, "diff", "--recursive", "HEAD", "."], marker, 1, top, code=1, runs=3)
    return Row("`diff --recursive` with one of them changed, against that `check`", ours, peer, 2)


def scale(work: Path, apps: int) -> Row:
    large, small = (write_repository(work / str(count), count) for count in (10 * apps, apps))
    title = f"`check --recursive` on {10 * apps:,} apps, against our {apps:,}"
    return Row(title, large, small._replace(runs=3), 1)


def against_helm(work: Path, apps: int, rounds: int) -> Row:
    ours = build(write_input(work / "app", apps, *SPECS), 5 * apps)  # four keys and a token
    command = ["helm", "template", str(HERE / "chart"), f"--set=apps={apps}"]
    peer = Job(command, b"kind: Secret", 4 * apps)
    return Row(f"{apps} app{'s' if apps > 1 else ''}, against Helm", ours, peer, rounds)


def clusters(work: Path, count: int) -> Row:
    file = write_input(work / "clusters", count, "raycluster.yaml")
    peer = Job(["kustomize", "build", str(file.parent)], b"kind: RayCluster", count)
    ours = build(file, 2 * count, "ray: {https: true}")
    return Row(f"{count:,} RayClusters with tokens and HTTPS, against kustomize", ours, peer, 11)


def cluster_scale(work: Path, count: int) -> Row:
    large, small = (
        build(write_input(work / str(each), each, "raycluster.yaml"), 2 * each)
        for each in (10 * count, count)
    )
    title = f"{10 * count:,} RayClusters, against our {count:,}"
    return Row(title, large, small._replace(runs=3), 1)


def caller_scale(work: Path, count: int) -> Row:
    """Each caller is cut off, so that each gets a verdict and a fault, which is accepted."""
    specs, accept = ("raycluster.yaml", "caller.yaml"), "accept: [{code: blocked-by-policy}]"
    large, small = (
        build(write_input(work / str(each), each, *specs), 2 * each, accept)
        for each in (10 * count, count)
    )
    title = f"{10 * count:,} RayClusters with as many callers, against our {count:,}"
    return Row(title, large, small._replace(runs=3))


ROWS: dict[str, Callable[[Path, int], Row]] = {
    "check": check,
    "diff": diff,
    "scale": scale,
    "one": lambda work, _: against_helm(work, 1, 51),  # the time of an RSA key is luck
    "clusters": lambda work, apps: clusters(work, 5 * apps),
    "callers": lambda work, apps: caller_scale(work, apps // 2),
    "fifty": lambda work, _: against_helm(work, 50, 1),
    "cluster-scale": lambda work, apps: cluster_scale(work, 5 * apps),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", help=f"{', '.join(ROWS)}. Default: the first six.")
    parser.add_argument("--apps", type=int, default=200, help="the sizes follow from this")
    parser.add_argument("--rounds", type=int, help="default: each row's own")
    given = parser.parse_args()
    if unknown := set(given.rows) - ROWS.keys():
        parser.error(f"no such row: {', '.join(unknown)}")
    os.environ["TLS_RENDER_SEED"] = secrets.token_hex(32)

    print("| Work | tls-render | Peer | Ratio of times |\n|---|---|---|---|")
    for name in given.rows or list(ROWS)[:6]:
        with tempfile.TemporaryDirectory() as work:
            run(write_repository(Path(work, "warm"), 2))  # fills the page and bytecode caches
            row = ROWS[name](Path(work), given.apps)
            own, peer = compare(row.ours, row.peer, given.rounds or row.rounds)
        print(f"| {row.title} | {own} | {peer} | {own.seconds / peer.seconds:.3g} |", flush=True)


if __name__ == "__main__":
    main()
