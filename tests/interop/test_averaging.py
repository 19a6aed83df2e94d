"""Averages of checkpoints in icefall's form, against the mean of the weights themselves."""

from pathlib import Path

import pytest
import safetensors.torch
import torch
from program import trainhost

PERIOD = 10
torch.manual_seed(0)
WEIGHTS = torch.randn(121, 6)  # row k: after step k


def save_checkpoint(path: str, step: int) -> None:
    count = {"count": torch.tensor(step)}
    mean = WEIGHTS[PERIOD : step + 1 : PERIOD].double().mean(0)
    checkpoint = {"model": {"w": WEIGHTS[step], **count}, "model_avg": {"w": mean, **count}}
    settings = {"batch_idx_train": step, "average_period": PERIOD, "exp_dir": Path("exp")}
    torch.save(checkpoint | settings, path)


@pytest.mark.parametrize(
    ("inputs", "steps", "newest"),
    [
        ("steps --last 2", [100, 120], 120),
        ("steps --to 100 --from 40", [40, 60, 80, 100], 100),
        ("steps --interval --last 2 --to 110", [70, 80, 90, 100], 100),
        ("epochs --last 2", [110, 120], 120),
        ("epochs/epoch-9.pt epochs/epoch-10.pt --interval", [100, 110], 110),
        ("epochs --interval --from 30 --to 60", [40, 50], 55),
    ],
)
def test_icefall(inputs: str, steps: list[int], newest: int) -> None:
    Path("steps").mkdir()
    Path("epochs").mkdir()
    for step in range(20, 121, 20):
        save_checkpoint(f"steps/checkpoint-{step}.pt", step)
    for epoch in range(1, 12):
        save_checkpoint(f"epochs/epoch-{epoch}.pt", min(11 * epoch, 120))
    trainhost(f"weights average {inputs} --out mean.safetensors --dtype float64")
    mean = safetensors.torch.load_file("mean.safetensors")
    torch.testing.assert_close(mean["w"], WEIGHTS[steps].double().mean(0), rtol=0, atol=1e-13)
    assert mean["count"] == newest
