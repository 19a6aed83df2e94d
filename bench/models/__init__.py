"""A file for each benchmark, named as the command line names it. It defines:

SIZES                    a Workload for each of "tiny", "example", "cpu" and "gpu"
GROWTH                   what makes a workload longer or deeper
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


@dataclass
class Growth:
    length_axis: int  # of the main input
    depth_options: tuple[str, ...]
    length_options: tuple[str, ...] = ()

    def tenfold(self, workload: Workload, what: str | None) -> Workload:
        if what is None:
            return workload
        axis = {"batch": 0, "length": self.length_axis}.get(what)
        batch = tuple(10 * n if i == axis else n for i, n in enumerate(workload.batch))
        model = dict(workload.model)
        for key in {"depth": self.depth_options, "length": self.length_options}.get(what, ()):
            old = model[key]
            model[key] = [10 * n for n in old] if isinstance(old, list) else 10 * old
        return Workload(model, batch, workload.clip_grad)
