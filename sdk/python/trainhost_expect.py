"""Writes the files with which `trainhost grad --expect` checks a port of a PyTorch model."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor, nn

Tensors = Mapping[str, Tensor]

CHANNELS_FIRST = (
    nn.modules.conv._ConvNd,
    nn.modules.batchnorm._NormBase,
    nn.GroupNorm,
)


def write_case(
    folder: str | Path,
    model: nn.Module,
    batch: Tensors,
    loss: Callable[[], Tensor] | None = None,
) -> None:
    """Runs one pass, and writes weights, batch and expected as .safetensors files.

    `batch` has the fields that the plugin reads, and its random draws as "random.<name>".
    `loss` runs the model on them; by default that is `model(**batch)`.
    """
    weights = copied(model.state_dict())  # before the pass changes any running statistics
    expected: dict[str, Tensor] = {}
    hooks = [
        module.register_forward_hook(partial(keep_output, expected, f"out.{name}"))
        for name, module in model.named_modules()
        if name
    ]
    model.zero_grad()
    try:
        value = loss() if loss else model(**batch)
    finally:
        for hook in hooks:
            hook.remove()
    value.backward()
    expected["loss"] = value.reshape(1)
    for name, parameter in model.named_parameters():
        if parameter.grad is not None:
            expected[f"grad.{name}"] = parameter.grad

    Path(folder).mkdir(parents=True, exist_ok=True)
    for name, tensors in {"weights": weights, "batch": batch, "expected": expected}.items():
        save_file(copied(tensors), Path(folder, f"{name}.safetensors"))


def keep_output(
    kept: dict[str, Tensor], name: str, module: nn.Module, inputs: object, output: object
) -> None:
    """A module that runs several times is known by its first output, with the channels last."""
    if isinstance(output, Tensor) and name not in kept:
        moved = output.movedim(1, -1) if isinstance(module, CHANNELS_FIRST) else output
        kept[name] = moved.detach().clone()


def copied(tensors: Tensors) -> dict[str, Tensor]:
    return {
        name: tensor.detach().cpu().clone(memory_format=torch.contiguous_format)
        for name, tensor in tensors.items()
    }
