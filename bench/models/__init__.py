"""A file for each benchmark, named as the command line names it. It defines:

SIZES                    a Workload for each of "tiny", "example", "cpu" and "gpu"
shapes(model)            the shape of each parameter, by its name
FROZEN                   if any, the names of those that do not train
make_batch(workload)     random inputs
make_draws(model, batch) every random draw of a pass, as random.<name>
make_loss(model, weights, batch, compiler)
                         the peer's forward pass. It takes the draws that the batch has, makes the
                         others itself, and wraps what is worth compiling in `compiler`
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from torch import Tensor

Options = dict[str, Any]
Tensors = dict[str, Tensor]
Shapes = dict[str, tuple[int, ...]]
Compiler = Callable[[Callable[..., Any]], Callable[..., Any]]


@dataclass
class Workload:
    model: Options  # the config's section
    batch: tuple[int, ...]  # the shape of the main input
    clip_grad: float = 0
