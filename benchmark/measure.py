"""The time and memory of whole processes, side by side."""

import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple


class Job(NamedTuple):
    command: list[str]
    marker: bytes  # how this many `times` lines of the output end, so that no work is skipped
    times: int
    folder: Path | None = None
    code: int = 0
    runs: int = 1  # in each round. The quicker side runs more often, so noise hits both alike.


class Cost(NamedTuple):
    seconds: float
    mebibytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.3g} s, {self.mebibytes:.0f} MiB"


def run(job: Job) -> Cost:
    """Its memory is the peak of its largest process, or on Linux of all of them together."""
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        start, ended, samples = time.perf_counter(), threading.Event(), list[float]()
        process = subprocess.Popen(job.command, cwd=job.folder, stdout=output, stderr=errors)

        def sample() -> None:
            while not ended.wait(0.1):
                samples.append(_resident(str(process.pid)))

        threading.Thread(target=sample).start()
        try:
            _, status, usage = os.wait4(process.pid, 0)
        finally:
            ended.set()
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        errors.seek(0)
        times = sum(line.rstrip().endswith(job.marker) for line in output)
        if (process.returncode, times) != (job.code, job.times):
            sys.exit(f"{job.command} gave the wrong output:\n{errors.read().decode()}")
    largest = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return Cost(seconds, max([largest, *samples]))


def _resident(pid: str) -> float:
    """Of a process and all below it. Pages that they share count for each."""
    with suppress(OSError):
        pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        return pages * os.sysconf("SC_PAGE_SIZE") / 2**20 + sum(map(_resident, children))
    return 0


def _mean(job: Job) -> Cost:
    return Cost(*map(statistics.mean, zip(*(run(job) for _ in range(job.runs)), strict=True)))


def compare(ours: Job, peer: Job, rounds: int) -> tuple[Cost, Cost]:
    """The median of each. The two take turns."""
    pairs = [(_mean(ours), _mean(peer)) for _ in range(rounds)]
    own, other = (
        Cost(*map(statistics.median, zip(*side, strict=True))) for side in zip(*pairs, strict=True)
    )
    return own, other
