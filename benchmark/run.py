"""Runs tls-render beside Helm and kustomize, as whole processes, and prints a Markdown table."""

import argparse
import os
import secrets
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).parent
TLS_RENDER = str(Path(sys.executable).with_name("tls-render"))


class Job(NamedTuple):
    command: list[str]
    marker: bytes  # a line that the output must hold this many `times`, so that no work is skipped
    times: int


class Cost(NamedTuple):
    seconds: float
    mebibytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.3g} s, {self.mebibytes:.0f} MiB"


def write_input(folder: Path, count: int, *specs: str) -> Path:
    folder.mkdir()
    with (folder / "input.yaml").open("w") as stream:
        for text in ((HERE / spec).read_text() for spec in specs):
            stream.writelines(f"---\n{text.replace('NAME', f'app-{n}')}" for n in range(count))
    (folder / "kustomization.yaml").write_text("resources: [input.yaml]\n")
    return folder / "input.yaml"


def run(job: Job) -> Cost:
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        start = time.perf_counter()
        process = subprocess.Popen(job.command, stdout=output, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        errors.seek(0)
        if process.returncode or sum(line == job.marker for line in output) != job.times:
            sys.exit(f"{job.command} gave the wrong output:\n{errors.read().decode()}")
    return Cost(seconds, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10))


def mean(job: Job, runs: int) -> Cost:
    return Cost(*map(statistics.mean, zip(*(run(job) for _ in range(runs)), strict=True)))


def compare(title: str, ours: Job, peer: Job, rounds: int, runs: tuple[int, int] = (1, 1)) -> None:
    """Medians. The two take turns, and the quicker runs more often, so noise hits both alike."""
    pairs = [(mean(ours, runs[0]), mean(peer, runs[1])) for _ in range(rounds)]
    own, other = (
        Cost(*map(statistics.median, zip(*side, strict=True))) for side in zip(*pairs, strict=True)
    )
    print(f"| {title} | {own} | {other} | {own.seconds / other.seconds:.3g} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="one app gets 33 times as many")
    rounds = parser.parse_args().rounds
    os.environ["TLS_RENDER_SEED"] = secrets.token_hex(32)

    with tempfile.TemporaryDirectory() as temporary:
        work = Path(temporary)

        def render(file: Path, secrets: int) -> Job:
            return Job([TLS_RENDER, "build", str(file)], b"kind: Secret\n", secrets)

        def apps(count: int) -> tuple[Job, Job]:
            file = write_input(
                work / f"apps-{count}", count, "featurestore.yaml", "raycluster.yaml"
            )
            ours = render(file, 4 * count)
            helm = ["helm", "template", str(HERE / "chart"), "--set", f"apps={count}"]
            return ours, ours._replace(command=helm)

        small, large = (write_input(work / str(n), n, "raycluster.yaml") for n in (1_000, 10_000))
        kustomize = Job(["kustomize", "build", str(small.parent)], b"kind: RayCluster\n", 1_000)
        one, fleet = apps(1), render(small, 1_000)
        for job in one:
            run(job)  # fills the page cache, and Python's and Jinja's bytecode caches

        print("| Work | tls-render | Peer | Ratio of times |\n|---|---|---|---|")
        compare("1 app, against Helm", *one, 33 * rounds)  # the time of an RSA key is luck
        compare("50 apps, against Helm", *apps(50), rounds, (5, 1))
        compare("1,000 RayClusters, against kustomize", fleet, kustomize, rounds)
        huge = render(large, 10_000)
        compare("10,000 RayClusters, against our 1,000", huge, fleet, rounds, (1, 8))


if __name__ == "__main__":
    main()
