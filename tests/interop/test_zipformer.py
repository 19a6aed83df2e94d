"""The Zipformer against its PyTorch peer, in what no reference case has: the random devices with
their schedules, the causal variant and CR-CTC. Both programs are given the same draws."""

import json
from pathlib import Path

import pytest
import torch
from models import zipformer as bench
from peers import zipformer as peer
from program import assert_same, trainhost
from safetensors.torch import load_file, save_file

CAUSAL = {"causal": True, "left_context_frames": [8, 17, -1]}


def make_case(options):
    model = bench.TINY | {"vocab_size": 9} | options
    weights = {
        name: torch.randn(shape) * (0.5 / shape[1] ** 0.5 if len(shape) == 2 else 0.2)
        for name, shape in bench.shapes(model).items()
    }
    for name, value in weights.items():  # so that some limits are broken
        if name.endswith("bypass_scale"):
            value += 0.7
        elif name.endswith("weights.in_proj.weight"):
            value *= 4
        elif name.endswith("log_scale"):
            value *= 2
    batch = {
        "features": torch.randn(6, 85, 20),
        "second_features": torch.randn(6, 85, 20),
        "feature_lens": torch.tensor([60, 85, 9, 84, 31, 72]),
        "tokens": torch.randint(1, 9, (6, 3)),
        "token_lens": torch.tensor([3, 3, 1, 0, 2, 3]),
    }
    Path("batches").mkdir()
    save_file(weights, "weights.safetensors")
    config = {
        "model": model,
        "dataset": {"plugin": "replay", "path": "batches"},
        "optimizer": {"plugin": "sgd", "lr": 1e-3},
        "train": {"init": "weights.safetensors"},
    }
    Path("run.json").write_text(json.dumps(config))
    return model, {name: value.double().requires_grad_() for name, value in weights.items()}, batch


def draws_with_frequent_coins(model, batch):
    draws = bench.make_draws(model, batch)
    return {k: v**3 if k.endswith(("coin", "constant")) else v for k, v in draws.items()}


@pytest.mark.parametrize(
    "options",
    [
        {"batch_count": 0},
        {"batch_count": 2300},
        {"batch_count": 11000},
        {"batch_count": 100000},
        {"batch_count": 3000, "use_cr_ctc": True, "warm_step": 2},
        CAUSAL | {"chunk_size": [4], "left_context_frames": [4]},
        CAUSAL | {"chunk_size": [8, 16]},
        CAUSAL | {"chunk_size": [64]},
        CAUSAL | {"chunk_size": [-1]},
    ],
    ids=str,
)
def test_gradients(options):
    torch.manual_seed(len(str(options)))
    model, weights, batch = make_case(options)
    batch |= draws_with_frequent_coins(model, batch)
    loss = bench.make_loss(model, weights, batch, lambda function: function)()
    loss.backward()
    expected = {f"grad.{name}": value.grad.contiguous() for name, value in weights.items()}
    save_file(expected | {"loss": loss.detach()[None]}, "expected.safetensors")
    save_file(batch, "batch.safetensors")
    trainhost(
        "grad --config run.json --batch batch.safetensors --out g.safetensors "
        "--expect expected.safetensors --set device=reference"
    )


def test_whitening_remembers_and_schedules_follow_the_run():
    """With every coin at 0.1, a site looks until it finds itself within its limit."""
    torch.manual_seed(0)
    model, weights, batch = make_case({"batch_count": 0})
    batch |= bench.make_draws(model, batch)
    batch |= {k: torch.tensor(0.1) for k in batch if "whiten" in k}
    save_file(batch, "batches/0.safetensors")
    trainhost(
        "--config run.json --output run --set model.batch_count=null --set model.ref_duration=0.4 "
        "--set device=reference --set train.steps=4"
    )
    root = peer.Module(model, weights, bench.widened(batch))
    start = load_file("weights.safetensors")
    optimizer = torch.optim.SGD(weights.values(), lr=1e-3)
    for step in range(4):
        model["batch_count"] = 1500 * step
        optimizer.zero_grad()
        peer.loss(root).backward()
        optimizer.step()
    ours = load_file("run/model.safetensors")
    torch.testing.assert_close(
        {name: value - start[name] for name, value in ours.items()},
        {name: value.detach().float() - start[name] for name, value in weights.items()},
        rtol=1e-4,
        atol=3e-7,
    )
    memory = load_file("run/checkpoint-4/memory.safetensors")
    assert {k: bool(v) for k, v in memory.items()} == {
        f"{k}was_white": bool(v) for k, v in root.was_white.items()
    }
    assert {bool(v) for v in memory.values()} == {False, True}


def test_a_checkpoint_of_icefall_goes_in_and_comes_out():
    torch.manual_seed(0)
    _, _, batch = make_case({})
    weights = load_file("weights.safetensors")
    save_file(batch, "batches/0.safetensors")
    averaged = {name: value.double() + 1 for name, value in weights.items()}
    torch.save({"model": weights, "model_avg": averaged, "exp_dir": Path("exp")}, "epoch-3.pt")
    trainhost("--config run.json --output run --set train.init=epoch-3.pt --set train.steps=0")
    trainhost("weights export run/model.safetensors pretrained.pt --format upstream")
    assert_same(torch.load("pretrained.pt", weights_only=True)["model"], weights)
