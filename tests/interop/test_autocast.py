"""The error of our 16-bit gradients beside that of autocast, on the benchmarks' models."""

import importlib
import os
from pathlib import Path

import peer
import pytest
import torch
from harness import MODELS
from program import trainhost
from safetensors.torch import load_file

DTYPES = {"bf16": torch.bfloat16, "fp16": torch.float16}
EMULATED_CUDA = Path(os.environ["TRAINHOST_HOST"]).parents[1] / "tests/emulated/cuda.so"
DEVICES = {"cpu": "--set device=cpu", "cuda": f"--plugin {EMULATED_CUDA} --set device=cuda"}


def error_of(gradients, exact):
    gap = sum((gradients[name].double() - exact[name]).square().sum() for name in exact)
    return (gap / sum(value.double().square().sum() for value in exact.values())).sqrt().item()


def autocast_gradients(model, workload, dtype):
    weights = peer.make_weights(model, workload, "cpu")
    batch = load_file("drawn.safetensors")
    with torch.autocast("cpu", dtype):
        loss = model.make_loss(workload.model, weights, batch, lambda function: function)()
    loss.backward()
    return {f"grad.{name}": weight.grad for name, weight in weights.items()}


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("precision", DTYPES)
@pytest.mark.parametrize("name", MODELS)
def test_error_is_within_twice_that_of_autocast(name, precision, device):
    if device == "cuda" and not EMULATED_CUDA.exists():
        pytest.skip("the emulated cuda back end is not built")
    model = importlib.import_module(f"models.{name}")
    workload = model.SIZES["tiny"]
    torch.manual_seed(0)
    peer.write_run(model, workload)
    peer.write_expected(model, workload)
    exact = {k: v for k, v in load_file("expected.safetensors").items() if k.startswith("grad.")}
    trainhost(
        "grad --config run.json --weights weights.safetensors --batch drawn.safetensors "
        f"--out ours.safetensors --set train.precision={precision} {DEVICES[device]}"
    )
    ours = error_of(load_file("ours.safetensors"), exact)
    theirs = error_of(autocast_gradients(model, workload, DTYPES[precision]), exact)
    print(f"{name} {precision} on {device}: {ours:.2e}, autocast {theirs:.2e}")
    assert theirs / 10 < ours < 2 * theirs
