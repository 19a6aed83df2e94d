#!/usr/bin/env python3
"""Shows how a step's time and memory grow at ten times the batch, the length or the depth.

Each figure is a multiple of that at the `example` size. Run it as compare.py is run.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import harness
from harness import Failure, Job, output_of, peer, trainhost

HEADINGS = "model tenfold work time activations memory".split()
STEPS = 20


def measure(model: str, tenfold: str | None) -> list[float]:
    """The figures that HEADINGS names."""
    options = ["--threads", "2", "--set", "device=cpu", *harness.ENDLESS]
    growth = ["--tenfold", tenfold] if tenfold else []
    with tempfile.TemporaryDirectory(prefix="trainhost-bench-") as name:
        folder = Path(name)
        output_of(peer("inputs", model, "example", *growth), folder)
        plan = json.loads(output_of(trainhost("plan", "--json", *options), folder))
        job = Job(trainhost("train", "--output", "run", *options))
        [timing] = harness.measure([job], folder, STEPS if tenfold else 10 * STEPS)
    activations = plan["bytes"]["activations"]
    return [plan["flops_per_step"], timing.step_seconds, activations, timing.peak_bytes]


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("models", nargs="*", metavar="MODEL", help="by default all")
    rows = [HEADINGS]
    try:
        for model in parser.parse_args().models or harness.MODELS:
            base = measure(model, None)
            for tenfold in ("batch", "length", "depth"):
                pairs = zip(measure(model, tenfold), base, strict=True)
                rows.append([model, tenfold, *(f"{grown / first:.1f}" for grown, first in pairs)])
    except Failure as cause:
        print(cause, file=sys.stderr)
        return 1
    harness.print_table(rows)
    return 0


if __name__ == "__main__":
    sys.exit(main())
