"""The layers of nn.h against PyTorch's, through the helper that users port their models with."""

import json
import os
from pathlib import Path

import pytest
import torch
from program import trainhost
from safetensors.torch import load_file
from torch import nn
from torch.nn import functional
from trainhost_expect import write_case

PLUGINS = Path(os.environ["TRAINHOST_HOST"]).parents[1] / "tests/plugins"
LINE, PICTURE, CLIP = [2, 11, 6], [3, 9, 8, 6], [2, 4, 5, 7, 6]
MODES = [("nearest", None), ("nearest-exact", None), ("linear", False), ("linear", True)]


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.forward = function


class Model(nn.Module):
    def __init__(self, layer, shape):
        super().__init__()
        self.x, self.layer = nn.Parameter(torch.randn(shape) + 0.5), layer
        for parameter in layer.parameters():
            parameter.data += 0.3 * torch.randn_like(parameter)

    def forward(self):
        return self.layer(self.x.movedim(-1, 1)).movedim(1, -1)


def binary_loss(x):
    logits = functional.leaky_relu(x, 0.2)
    return functional.binary_cross_entropy_with_logits(
        logits, 0 * x.detach() + 0.3, reduction="none"
    )


def windowed(shape, size, **window):
    space = f"{len(size)}d"
    transposed = getattr(nn, "ConvTranspose" + space)(6, 4, size, **window)
    yield transposed, shape, dict(layer="transposed", size=size, **window)
    window.pop("output_padding", None)
    yield (
        getattr(nn, "Conv" + space)(6, 4, size, bias=False, **window),
        shape,
        dict(size=size, **window),
    )
    window.pop("groups", None)
    for ceil in (False, True):
        ours = dict(size=size, ceil_mode=ceil, **window)
        yield (
            getattr(nn, "MaxPool" + space)(size, ceil_mode=ceil, **window),
            shape,
            dict(layer="max", **ours),
        )
        for excludes in () if "dilation" in window else (False, True):
            pool = getattr(nn, "AvgPool" + space)(
                size, ceil_mode=ceil, count_include_pad=not excludes, **window
            )
            yield pool, shape, dict(layer="average", excludes_padding=excludes, **ours)


def resized(shape, size):
    yield (
        getattr(nn, f"AdaptiveAvgPool{len(size)}d")(size),
        shape,
        dict(layer="adaptive", size=size),
    )
    for number, (mode, aligned) in enumerate(MODES):
        mode = ["", "bi", "tri"][len(size) - 1] + mode if mode == "linear" else mode
        layer = nn.Upsample(tuple(size), mode=mode, align_corners=aligned)
        yield layer, shape, dict(layer="interpolate", size=size, mode=number)


def cases():
    yield from windowed(LINE, [4], stride=[3], padding=[2], output_padding=[2], groups=2)
    yield from windowed(LINE, [3], stride=[1], dilation=[3], output_padding=[2])
    yield from windowed(PICTURE, [2, 2])
    yield from windowed(PICTURE, [3, 3], stride=[2, 2], padding=[1, 1], output_padding=[1, 0])
    yield from windowed(CLIP, [2, 3, 2], stride=[1, 2, 3], padding=[1, 0, 1], dilation=[2, 1, 2])
    for shape, size in [(LINE, [1]), (LINE, [30]), (PICTURE, [18, 5]), (CLIP, [8, 3, 9])]:
        yield from resized(shape, size)
    yield nn.BatchNorm1d(6), [5, 6], dict(layer="batch")
    yield nn.BatchNorm2d(6), PICTURE, dict(layer="batch")
    yield nn.GroupNorm(2, 6), CLIP, dict(layer="group", groups=2)
    yield nn.InstanceNorm2d(6), PICTURE, dict(layer="instance")
    for number, kind in enumerate([nn.ReplicationPad1d, nn.ReflectionPad1d, nn.CircularPad1d]):
        yield kind((3, 10)), LINE, dict(layer="pad", size=[3, 10], mode=number)
    yield Function(binary_loss), LINE, dict(layer="binary")


def write_files(model, options):
    model.eval()
    batch = {"random.weighting": torch.rand(model().shape)}
    model.train()
    write_case("case", model, batch, lambda: (model() + batch["random.weighting"]).square().mean())
    config = {"model": {"plugin": "layers", "shape": list(model.x.shape), **options}}
    Path("run.json").write_text(json.dumps(config))


def compare(device="cpu", status=0):
    return trainhost(
        f"grad --config run.json --plugin {PLUGINS}/layers.so --set device={device} "
        "--weights case/weights.safetensors --batch case/batch.safetensors "
        "--expect case/expected.safetensors",
        status,
    )


@pytest.mark.parametrize(("layer", "shape", "options"), list(cases()), ids=str)
def test_a_layer_gives_the_loss_and_gradients_of_pytorch(layer, shape, options):
    torch.manual_seed(0)
    write_files(Model(layer, shape), options)
    compare("cpu")
    compare("reference")


def test_a_wrong_port_is_traced_to_its_module():
    write_files(Model(nn.GroupNorm(2, 6), CLIP), dict(layer="group", groups=3))
    assert "the first module that differs is layer" in compare(status=1)


def test_batch_norm_keeps_the_running_statistics_of_pytorch():
    model = Model(nn.BatchNorm2d(6), PICTURE)
    write_files(model, dict(layer="batch"))
    model()
    model()
    trainhost(
        f"--config run.json --plugin {PLUGINS}/layers.so --plugin {PLUGINS}/numbers.so "
        "--output run --set train.init=case/weights.safetensors "
        "--set train.steps=3 --set optimizer.lr=0"
    )
    torch.testing.assert_close(load_file("run/model.safetensors"), dict(model.state_dict()))
