#!/usr/bin/env python3
"""Times training steps in trainhost and in PyTorch, in turns, once both give the same gradients.

Run it with an interpreter that has PyTorch and safetensors:

    $(scripts/interop --install) bench/compare.py dit eeg
"""

import argparse
import json
import math
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import harness
from harness import Failure, Job, OutOfTime, Timing, output_of, peer, trainhost

HEADINGS = "model program ms/step ratio range of-peak memory first-step".split()
SIZES = ["tiny", "example", "cpu", "gpu"]


def read_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("models", nargs="*", metavar="MODEL", help=f"by default all: {' '.join(harness.MODELS)}")
    add("--size", choices=SIZES, default="cpu", help="gpu implies cuda and bf16")
    add("--device", choices=["cpu", "cuda"])
    add("--peer-device", choices=["cpu", "cuda"], help="cpu, where cuda is only emulated")
    add("--precision", choices=["fp32", "bf16"])
    add("--threads", type=int, help="by default 2, or 8 beside a GPU")
    add("--rounds", type=int, default=5)
    add("--steps", type=int, help="timed in each round; by default 5, or 20 on a GPU")
    add("--no-compile", action="store_true", help="leave torch.compile out")
    add("--time-limit", type=float, default=math.inf, help="seconds for each model")
    arguments = parser.parse_args()
    for unknown in set(arguments.models) - set(harness.MODELS):
        parser.error(f"there is no benchmark {unknown}; choose from {', '.join(harness.MODELS)}")
    arguments.device = arguments.device or ("cuda" if arguments.size == "gpu" else "cpu")
    arguments.peer_device = arguments.peer_device or arguments.device
    arguments.on_gpu = arguments.peer_device == "cuda"
    arguments.precision = arguments.precision or ("bf16" if arguments.size == "gpu" else "fp32")
    arguments.threads = arguments.threads or (8 if arguments.on_gpu else 2)
    arguments.steps = arguments.steps or (20 if arguments.on_gpu else 5)
    if min(arguments.threads, arguments.rounds, arguments.steps) < 1:
        parser.error("--threads, --rounds and --steps must be at least 1")
    return arguments


class Comparison:
    def __init__(self, model: str, folder: Path, arguments: argparse.Namespace) -> None:
        self.model, self.folder, self.arguments = model, folder, arguments
        self.deadline = time.monotonic() + arguments.time_limit
        self.threads = ["--threads", str(arguments.threads)]
        self.timings: dict[str, list[Timing]] = {}
        self.products: list[float] = []
        self.machine = ""

    def run(self, command: list[str]) -> str:
        return output_of(command, self.folder, self.deadline)

    def ours(self, *words: str) -> list[str]:
        return trainhost(*words, *self.threads, "--set", f"device={self.arguments.device}")

    def theirs(self, job: str, size: str) -> list[str]:
        device, precision = self.arguments.peer_device, self.arguments.precision
        return peer(
            job, self.model, size, "--device", device, "--precision", precision, *self.threads
        )

    def check_agreement(self, size: str) -> None:
        self.run(self.theirs("expected", size))
        files = (
            "--weights weights.safetensors --batch drawn.safetensors --expect expected.safetensors"
        )
        verdict = self.run(self.ours("grad", *files.split())).splitlines()[-1]
        print(f"{self.model}, {size} size: loss and gradients {verdict}", file=sys.stderr)

    def prepare(self) -> dict[str, Job]:
        size = self.arguments.size
        options = [*harness.ENDLESS, "--set", f"train.precision={self.arguments.precision}"]
        if size == "gpu":  # its weights and gradients would be files of many gigabytes
            self.check_agreement("tiny")
            self.run(self.theirs("inputs", size))
        else:
            self.check_agreement(size)
            options += ["--set", "train.init=weights.safetensors"]
        self.flops = json.loads(self.run(self.ours("plan", "--json", *options)))["flops_per_step"]
        jobs = {"trainhost": Job(self.ours("train", "--output", "run", *options))}
        jobs["eager"] = Job(self.theirs("train", size))
        if not self.arguments.no_compile:
            jobs["compiled"] = Job([*self.theirs("train", size), "--compile"])
        return jobs

    def own_product_rate(self) -> float:
        """On some processors, PyTorch's library stays far below the peak."""
        config = str(harness.BENCH.parent / "examples/mlp.json")
        words = f"--profile --overwrite --output peak --set device={self.arguments.device}".split()
        words += ["--set", f"train.precision={self.arguments.precision}", "--set", "train.steps=2"]
        report = self.run([harness.HOST, "--config", config, *words, *self.threads])
        return 1e9 * float(report.split("measured peaks of ")[1].split()[0])

    def take_round(self, jobs: dict[str, Job]) -> None:
        arguments = self.arguments
        machine = json.loads(self.run(self.theirs("machine", arguments.size)))
        self.machine = f"PyTorch {machine['torch']} on {machine['name']}"
        self.products.append(max(machine["flops_per_second"], self.own_product_rate()))
        for name, job in jobs.items():
            [timing] = harness.measure(
                [job], self.folder, arguments.steps, arguments.on_gpu, self.deadline
            )
            self.timings[name].append(timing)
            print(f"{self.model} {name}: {timing.step_seconds:.4g} s a step", file=sys.stderr)

    def carry_out(self) -> None:
        jobs = self.prepare()
        self.timings = {name: [] for name in jobs}
        for _ in range(self.arguments.rounds):
            self.take_round(jobs)

    def row(self, name: str) -> list[str]:
        timings = self.timings[name]
        if not timings:
            return [self.model, name, "not measured"]
        seconds = [timing.step_seconds for timing in timings]
        ratios = [
            s / t.step_seconds for s, t in zip(seconds, self.timings["trainhost"], strict=False)
        ]
        shares = [self.flops / s / rate for s, rate in zip(seconds, self.products, strict=False)]
        return [
            self.model,
            name,
            f"{1000 * median(seconds):.1f}",
            f"{median(ratios):.2f}",
            f"{min(ratios):.2f}-{max(ratios):.2f}",
            f"{median(shares):.0%}",
            f"{max(timing.peak_bytes for timing in timings) / 1e9:.2f} GB",
            f"{timings[0].first_step_seconds:.1f} s",  # later rounds find compiled code cached
        ]


def main() -> int:
    """The status is 1 after a failure, and otherwise 124, as from `timeout`, if time ran out."""
    arguments = read_arguments()
    rows, products, machine, statuses = [HEADINGS], [], "", []
    for model in arguments.models or harness.MODELS:
        with tempfile.TemporaryDirectory(prefix="trainhost-bench-") as folder:
            comparison = Comparison(model, Path(folder), arguments)
            try:
                comparison.carry_out()
            except Failure as cause:
                print(f"{model}: {cause}", file=sys.stderr)
                statuses.append(124 if isinstance(cause, OutOfTime) else 1)
        rows += [comparison.row(name) for name in comparison.timings]
        products += comparison.products
        machine = comparison.machine or machine
    if products:
        harness.print_table(rows)
        print(
            f"{arguments.size} size, {arguments.precision}, {arguments.threads} threads; "
            f"{machine}; peak {median(products) / 1e9:.0f} GFLOP/s (a large matrix product)"
        )
    return min(statuses, default=0)


if __name__ == "__main__":
    sys.exit(main())
