"""The processor time and the memory that it takes to start training on a very large dataset."""

import argparse
import json
import os
import resource
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness import ENDLESS, Job, failure_of, output_of, print_table, started, step_ends, trainhost
from large_sets import CASES, FOLDER_FILES, WINDOW, Case, make

DIT = {"plugin": "dit", "num_layers": 1, "num_single_layers": 1, "num_attention_heads": 1}
PIXELS = DIT | {"pixel_patch": 2}
PICTURES = {"height": 16, "width": 16, "cache_mb": 0}
ZIPFORMER = {"plugin": "zipformer", "use_ctc": True, "use_transducer": False}
ZIPFORMER |= {"downsampling_factor": [1], "num_encoder_layers": 1, "cnn_module_kernel": 7}
ZIPFORMER |= {"encoder_dim": 64, "encoder_unmasked_dim": 48, "feedforward_dim": 64, "num_heads": 1}
EEG_MAE = {"plugin": "eeg_mae", "embed_dim": 64, "depth": 1, "num_heads": 4}
EEG_MAE |= {"decoder_embed_dim": 64, "decoder_depth": 1, "decoder_num_heads": 4}
# For each dataset: a small model, the dataset's options and the batches.
RUNS: dict[str, tuple[dict[str, Any], ...]] = {
    "video": (PIXELS, PICTURES | {"frames": 2}, {"batch_size": 4}),
    "images": (PIXELS, PICTURES, {"batch_size": 4}),
    "latents": (DIT, {}, {"batch_size": 4}),
    "speech": (ZIPFORMER, {"trust_durations": True, "cache_mb": 0}, {"max_duration": 13}),
    "eeg": (EEG_MAE, {"length": WINDOW}, {"batch_size": 4}),
}


@dataclass
class Cost:
    plan_seconds: float
    train_seconds: float  # up to the end of step 1
    kept_bytes: float  # by then, beyond paths and texts
    peak_bytes: float


def children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def process_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().split()[13:15]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def process_bytes(pid: int, name: str) -> int:
    return 1024 * int(Path(f"/proc/{pid}/status").read_text().split(f"{name}:")[1].split()[0])


def measure(case: Case, folder: Path, count: int, settings: list[str]) -> Cost:
    made = make(case, folder, count)
    model, options, batches = RUNS[case.dataset]
    dataset = {"plugin": case.dataset, "path": made.path, **options}
    config = {"model": model, "dataset": dataset, "train": batches}
    (folder / "run.json").write_text(json.dumps(config))
    before = children_seconds()
    output_of(trainhost("plan", *ENDLESS, *settings), folder)
    plan_seconds, own = children_seconds() - before, made.own_bytes * count
    job = Job(trainhost(*ENDLESS, *settings, "--output", "run"))
    with started(job, folder) as process:
        while not step_ends(job, folder):
            if process.poll() is not None:
                raise failure_of(job, folder)
            time.sleep(0.05)
        kept, peak = (process_bytes(process.pid, name) - own for name in ("VmRSS", "VmHWM"))
        return Cost(plan_seconds, process_seconds(process.pid), kept, peak)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"some of: {', '.join(CASES)}")
    parser.add_argument("--samples", type=int, default=10_000_000, help="in whole thousands")
    parser.add_argument("--set", action="append", default=[], help="as for trainhost")
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - set(CASES):
        parser.error(f"there is no case {unknown.pop()}")
    if arguments.samples <= FOLDER_FILES or arguments.samples % FOLDER_FILES:
        parser.error(f"--samples must be a multiple of {FOLDER_FILES}, and more than that")
    settings = [word for setting in arguments.set for word in ("--set", setting)]
    rows = [["dataset", "plan", "first-step", "bytes", "at-peak"]]
    for name in arguments.cases or CASES:
        with tempfile.TemporaryDirectory() as scratch:
            small, large = (
                measure(CASES[name], Path(scratch) / "data", count, settings)
                for count in (FOLDER_FILES, arguments.samples)
            )
        added = arguments.samples - FOLDER_FILES
        times = [f"{seconds:.1f} s" for seconds in (large.plan_seconds, large.train_seconds)]
        sizes = [large.kept_bytes - small.kept_bytes, large.peak_bytes - small.peak_bytes]
        rows.append([name, *times, *(f"{size / added:.0f}" for size in sizes)])
    print_table(rows)


if __name__ == "__main__":
    main()
