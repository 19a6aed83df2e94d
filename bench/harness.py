"""Starts the programs that are measured, and reads their clocks and memory.

It imports no PyTorch: a child's peak memory would start from that of this process.
"""

import csv
import math
import os
import shutil
import signal
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

BENCH = Path(__file__).resolve().parent
HOST = str(Path(os.environ.get("TRAINHOST_HOST", BENCH.parent / "build/bin/trainhost")).resolve())
MODELS = sorted(path.stem for path in (BENCH / "models").glob("[a-z]*.py"))
WARM_STEPS = 3
ENDLESS = ["--set", "train.steps=1000000000"]


class Failure(Exception):
    """A program did not give its figures."""


class OutOfTime(Failure):
    pass


@dataclass
class Timing:
    step_seconds: float
    first_step_seconds: float  # from the launch
    peak_bytes: int


@dataclass
class Job:
    """A command that trains without end, and logs to `output` within its folder."""

    command: list[str]
    output: str = "run"
    has_ranks: bool = False


def peer(*arguments: str) -> list[str]:
    return [sys.executable, "-B", str(BENCH / "peer.py"), *arguments]


def trainhost(*arguments: str) -> list[str]:
    return [HOST, *arguments, "--config", "run.json"]


def failure(command: list[str], output: str) -> Failure:
    ending = "\n".join(output.splitlines()[-12:])
    return Failure(f"{' '.join(command)} failed:\n{ending}")


def output_of(command: list[str], folder: Path, deadline: float = math.inf) -> str:
    limit = None if math.isinf(deadline) else max(deadline - time.monotonic(), 0)
    try:
        result = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=limit)
    except subprocess.TimeoutExpired:
        raise OutOfTime("out of time") from None
    if result.returncode:
        raise failure(command, result.stdout + result.stderr)
    return result.stdout


@contextmanager
def started(job: Job, folder: Path) -> Iterator[subprocess.Popen[bytes]]:
    """On leaving, it is killed with all that it started, so that no time goes into saving."""
    shutil.rmtree(folder / job.output, ignore_errors=True)
    environment = {"TORCHINDUCTOR_CACHE_DIR": str(folder / "compiled"), **os.environ}
    with (folder / f"{job.output}.log").open("w") as log:
        process = subprocess.Popen(
            job.command, cwd=folder, env=environment, stdout=log, stderr=log, start_new_session=True
        )
    try:
        yield process
    finally:
        if job.has_ranks:  # they would outlive their launcher to save, and slow the next job
            process.terminate()
            process.wait()
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def failure_of(job: Job, folder: Path) -> Failure:
    return failure(job.command, (folder / f"{job.output}.log").read_text())


def step_ends(job: Job, folder: Path) -> list[float]:
    table = folder / job.output / "metrics.csv"
    whole_lines = table.read_text().split("\n")[:-1] if table.exists() else []
    rows = list(csv.DictReader(whole_lines))
    if any(float(row["skipped"]) or not math.isfinite(float(row["loss"])) for row in rows):
        raise Failure(f"{' '.join(job.command)} skipped a step, or its loss is not finite")
    return [float(row["elapsed"]) for row in rows]


def resident_peak(process: subprocess.Popen[bytes]) -> int:
    lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
    return next((1024 * int(line.split()[1]) for line in lines if line.startswith("VmHWM")), 0)


def gpu_bytes_in_use() -> int:
    """Over all GPUs. Neither program hands any back while it runs."""
    query = ["nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
    return sum(map(int, output_of(query, BENCH).split())) << 20


def measure(
    jobs: list[Job], folder: Path, steps: int, on_gpu: bool = False, deadline: float = math.inf
) -> list[Timing]:
    """Runs the jobs side by side, until each has taken `steps` after warming up."""
    idle_bytes = gpu_bytes_in_use() if on_gpu else 0
    launch, first_steps = time.monotonic(), [math.inf] * len(jobs)
    with ExitStack() as stack:
        processes = [stack.enter_context(started(job, folder)) for job in jobs]
        ends: list[list[float]] = [[]]
        while min(map(len, ends)) < WARM_STEPS + steps:
            time.sleep(0.05)
            if time.monotonic() > deadline:
                raise OutOfTime("out of time")
            ends = [step_ends(job, folder) for job in jobs]
            for i, process in enumerate(processes):
                if process.poll() is not None:
                    raise failure_of(jobs[i], folder)
                if ends[i]:
                    first_steps[i] = min(first_steps[i], time.monotonic() - launch)
        peaks = [gpu_bytes_in_use() - idle_bytes if on_gpu else resident_peak(p) for p in processes]
    for line in (folder / f"{jobs[0].output}.log").read_text().splitlines():
        if line.startswith("warning:"):  # such as of a slow fallback
            print(line, file=sys.stderr)
    medians = [statistics.median(b - a for a, b in pairwise(e[WARM_STEPS - 1 :])) for e in ends]
    return [Timing(*figures) for figures in zip(medians, first_steps, peaks, strict=True)]


def print_table(rows: list[list[str]]) -> None:
    """The columns are wide enough that the tables of separate runs mostly line up."""
    widths = [max(9, *(len(row[i]) for row in rows if i < len(row))) for i in range(len(rows[0]))]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())
