"""Models in PyTorch, written for speed, as functions of weights that have upstream's names."""

from models import Shapes, Tensors
from torch import Tensor
from torch.nn import functional as F


def under(weights: Tensors, prefix: str) -> Tensors:
    return {k.removeprefix(prefix): v for k, v in weights.items() if k.startswith(prefix)}


def prefixed(prefix: str, shapes: Shapes) -> Shapes:
    return {prefix + name: shape for name, shape in shapes.items()}


def linear(w: Tensors, name: str, x: Tensor) -> Tensor:
    return F.linear(x, w[f"{name}.weight"], w.get(f"{name}.bias"))


def linear_shapes(layers: dict[str, tuple[int, int]]) -> Shapes:
    """From each layer's widths, in and out."""
    weights: Shapes = {f"{name}.weight": widths[::-1] for name, widths in layers.items()}
    return weights | {f"{name}.bias": widths[1:] for name, widths in layers.items()}
