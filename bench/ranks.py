#!/usr/bin/env python3
"""What ranks cost on the CPU: in speed against independent runs, and in memory against one rank.

Run it with an interpreter that has PyTorch and safetensors, which only make the inputs:

    $(scripts/interop --install) bench/ranks.py speed dit
"""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path
from statistics import harmonic_mean, median

import harness
from harness import Failure, Job, output_of, peer, trainhost

STRATEGIES = ["ddp", "zero2", "zero3"]


def training(output: str, ranks: int, strategy: str, *options: str) -> Job:
    layout = ["--ranks", str(ranks), "--set", f"parallel.strategy={strategy}"] if ranks > 1 else []
    words = ["--output", output, "--threads", "1", "--set", "device=cpu", *layout, *options]
    return Job(trainhost("train", *words), output, has_ranks=ranks > 1)


def speed(folder: Path, arguments: argparse.Namespace) -> list[list[str]]:
    """Each rank has the batch of an independent run, so equal step times are equal throughput."""

    def step_seconds(jobs: list[Job]) -> float:
        return harmonic_mean(t.step_seconds for t in harness.measure(jobs, folder, arguments.steps))

    apart = [training(f"alone-{i}", 1, "", *harness.ENDLESS) for i in range(arguments.ranks)]
    turns = {"independent": apart}
    for strategy in arguments.strategy:
        turns[strategy] = [training("run", arguments.ranks, strategy, *harness.ENDLESS)]
    rounds = [{k: step_seconds(v) for k, v in turns.items()} for _ in range(arguments.rounds)]
    rows = []
    for name in turns:
        shares = [seconds["independent"] / seconds[name] for seconds in rounds]
        milliseconds = 1000 * median(seconds[name] for seconds in rounds)
        spread = f"{min(shares):.0%}-{max(shares):.0%}"
        rows.append([name, f"{milliseconds:.1f}", f"{median(shares):.0%}", spread])
    return rows


def largest_peak(job: Job, folder: Path) -> int:
    """Of any one process of a whole run, its checkpoint and final weights included."""
    with harness.started(job, folder) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise harness.failure_of(job, folder)
    return 1024 * usage.ru_maxrss


def memory(folder: Path, arguments: argparse.Namespace) -> list[list[str]]:
    short = ["--set", "train.steps=2"]
    parameters = json.loads(output_of(trainhost("plan", "--json"), folder))["parameters"]
    peaks = {"one rank": largest_peak(training("run", 1, "", *short), folder)}
    for strategy in arguments.strategy:
        peaks[strategy] = largest_peak(training("run", arguments.ranks, strategy, *short), folder)
    return [
        [
            name,
            f"{parameters / 1e6:.1f} M",
            f"{peak / 1e9:.2f} GB",
            f"{peak / peaks['one rank']:.0%}",
        ]
        for name, peak in peaks.items()
    ]


def read_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    commands = parser.add_subparsers(required=True)
    fast = commands.add_parser("speed", help="throughput, as a share of independent runs'")
    fast.set_defaults(measure=speed, size="cpu", ranks=2, strategy=["ddp"], usual=harness.MODELS)
    fast.set_defaults(headings=["ms/step", "throughput", "range"])
    fast.add_argument("--rounds", type=int, default=3)
    fast.add_argument("--steps", type=int, default=4, help="timed in each round")
    lean = commands.add_parser("memory", help="the largest rank's peak, as a share of one rank's")
    lean.set_defaults(measure=memory, size="large", ranks=4, strategy=["zero3"], usual=["eeg"])
    lean.set_defaults(headings=["parameters", "peak", "share"])
    for command in (fast, lean):
        command.add_argument("models", nargs="*", metavar="MODEL", help=" ".join(harness.MODELS))
        command.add_argument("--size", choices=["tiny", "cpu", "large"], help="only eeg has large")
        command.add_argument("--ranks", type=int)
        command.add_argument("--strategy", nargs="+", choices=STRATEGIES)
    return parser.parse_args()


def main() -> None:
    arguments = read_arguments()
    rows = [["model", "layout", *arguments.headings]]
    for model in arguments.models or arguments.usual:
        with tempfile.TemporaryDirectory(prefix="trainhost-bench-") as name:
            output_of(peer("inputs", model, arguments.size), Path(name))
            rows += [[model, *row] for row in arguments.measure(Path(name), arguments)]
    harness.print_table(rows)
    print(f"{arguments.size} size, {arguments.ranks} ranks of one thread")


if __name__ == "__main__":
    try:
        main()
    except Failure as cause:
        sys.exit(str(cause))
