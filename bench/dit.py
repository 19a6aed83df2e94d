"""Times a training step of the 40 M DiT in trainhost and in PyTorch, in turns.

python bench/dit.py [--rounds N] [--no-compile]

Needs PyTorch and safetensors, and a built trainhost.
"""

import argparse
import csv
import json
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from typing import Any

import dit_peer
import torch
from safetensors.torch import load_file, save_file

HOST = Path(__file__).parent.parent / "build/bin/trainhost"
THREADS, WARM_STEPS, TIMED_STEPS = 2, 2, 5
CONFIG: dict[str, Any] = {
    "model": {
        "plugin": "dit",
        "num_layers": 4,
        "num_single_layers": 8,
        "num_attention_heads": 6,
        "attention_head_dim": 64,
        "axes_dims_rope": [16, 24, 24],
        "cfg_rate": 0,
    },
    "dataset": {"plugin": "replay", "path": "batches"},
    "optimizer": {"plugin": "adamw", "lr": 1e-4},
    "loggers": [{"plugin": "csv"}],
    "train": {"steps": WARM_STEPS + TIMED_STEPS, "clip_grad": 1.0},
}


def trainhost(folder: Path, *arguments: str) -> str:
    command = [str(HOST), *arguments, "--config", "run.json", "--threads", str(THREADS)]
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout


def write_inputs(folder: Path) -> dict[str, torch.Tensor]:
    batch = {
        "latents": torch.randn(4, 16, 8, 32, 32),
        "units": torch.tensor([5, 5, 5, 4]),
        "prompt_embeds": torch.randn(4, 32, 512),
        "prompt_attention_mask": torch.ones(4, 32, dtype=torch.int64),
        "pooled_prompt_embeds": torch.randn(4, 256),
    }
    (folder / "batches").mkdir()
    save_file(batch, folder / "batches/000.safetensors")
    (folder / "run.json").write_text(json.dumps(CONFIG))
    # The layers that start at zero would hide most of the model from the comparison.
    trainhost(folder, "train", "--output", "start", "--set", "train.steps=0")
    weights = load_file(folder / "start/model.safetensors")
    noisy = {name: value + 0.02 * torch.randn_like(value) for name, value in weights.items()}
    save_file(noisy, folder / "weights.safetensors")
    return batch


def make_peer(folder: Path, compiled: bool) -> dit_peer.Dit:
    weights = {k: v.clone() for k, v in load_file(folder / "weights.safetensors").items()}
    model = dit_peer.Dit(CONFIG["model"], weights)
    if compiled:
        model.compile_blocks()
    return model


def check_agreement(folder: Path, batch: dict[str, torch.Tensor]) -> None:
    """The peer must do the same work: it must give our loss and gradients on our weights."""
    drawn = batch | {f"random.{name}": torch.rand(4) for name in ("timestep", "history_sigma")}
    drawn |= {f"random.{n}": torch.randn_like(batch["latents"]) for n in ("noise", "history_noise")}
    model = make_peer(folder, compiled=False)
    loss = dit_peer.loss(model, dit_peer.make_layout(CONFIG["model"], drawn), drawn)
    gradients = torch.autograd.grad(loss, list(model.weights.values()))
    expected = {f"grad.{n}": g.contiguous() for n, g in zip(model.weights, gradients, strict=True)}
    save_file(drawn, folder / "drawn.safetensors")
    save_file(expected | {"loss": loss.detach()[None]}, folder / "expected.safetensors")
    files = "--weights weights.safetensors --batch drawn.safetensors --expect expected.safetensors"
    print(trainhost(folder, "grad", *files.split()))


def our_timer(folder: Path) -> Callable[[], float]:
    def measure() -> float:
        options = "--output run --overwrite --set train.init=weights.safetensors"
        trainhost(folder, "train", *options.split())
        with (folder / "run/metrics.csv").open() as table:
            ends = [float(row["elapsed"]) for row in csv.DictReader(table)]
        return statistics.median(b - a for a, b in pairwise(ends[WARM_STEPS - 1 :]))

    return measure


def peer_timer(model: dit_peer.Dit, batch: dict[str, torch.Tensor]) -> Callable[[], float]:
    layout = dit_peer.make_layout(CONFIG["model"], batch)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=True)

    def step() -> float:
        began = time.perf_counter()
        optimizer.zero_grad()
        torch.autograd.backward(dit_peer.loss(model, layout, batch))
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        return time.perf_counter() - began

    return lambda: statistics.median([step() for _ in range(WARM_STEPS + TIMED_STEPS)][WARM_STEPS:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--no-compile", action="store_true", help="leave torch.compile out")
    arguments = parser.parse_args()
    torch.set_num_threads(THREADS)
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        batch = write_inputs(folder)
        check_agreement(folder, batch)
        timers = {"trainhost": our_timer(folder)}
        for peer in ["eager"] if arguments.no_compile else ["eager", "compiled"]:
            timers[peer] = peer_timer(make_peer(folder, peer == "compiled"), batch)
        rounds = []
        for _ in range(arguments.rounds):
            rounds.append({who: timer() for who, timer in timers.items()})
            print("  ".join(f"{who} {s:.3f} s" for who, s in rounds[-1].items()), flush=True)
    print(f"\nPyTorch {torch.__version__}, {THREADS} threads; medians over the rounds")
    for who in timers:
        seconds = statistics.median(times[who] for times in rounds)
        ratio = statistics.median(times[who] / times["trainhost"] for times in rounds)
        print(f"{who:10} {seconds:.3f} s a step, {ratio:.2f} times trainhost's")


if __name__ == "__main__":
    main()
