"""miniFLUX on latents and text features."""

from collections.abc import Callable

import torch
from peers import dit
from torch import Tensor

from models import Compiler, Growth, Options, Tensors, Workload

shapes = dit.shapes


def size(dual: int, single: int, heads: int, text: int, pooled: int) -> Options:
    return {
        "plugin": "dit",
        "in_channels": 64,
        "num_layers": dual,
        "num_single_layers": single,
        "num_attention_heads": heads,
        "attention_head_dim": 64,
        "axes_dims_rope": [16, 24, 24],
        "joint_attention_dim": text,
        "pooled_projection_dim": pooled,
        "cfg_rate": 0,
    }


NARROW_HEADS = {"attention_head_dim": 32, "axes_dims_rope": [8, 12, 12]}
SIZES = {
    "tiny": Workload(size(1, 1, 1, 16, 8), (4, 16, 3, 8, 8), clip_grad=1),
    "example": Workload(size(1, 3, 3, 96, 96) | NARROW_HEADS, (16, 16, 4, 16, 16), clip_grad=1),
    "cpu": Workload(size(4, 8, 6, 512, 256), (4, 16, 8, 32, 32), clip_grad=1),
    "gpu": Workload(size(8, 16, 30, 4096, 768), (4, 16, 16, 48, 80), clip_grad=1),
}
GROWTH = Growth(4, ("num_layers", "num_single_layers"))
# By the number of latent frames: how many of them each sample uses, and the length of its text.
UNITS = {3: [3, 2, 3, 1], 4: [4, 3, 2, 1], 8: [5, 5, 5, 4], 16: [16, 16, 16, 16]}
TEXT_TOKENS = {3: 4, 4: 5, 8: 32, 16: 128}


def make_batch(workload: Workload) -> Tensors:
    count, frames = workload.batch[0], workload.batch[2]
    tokens = TEXT_TOKENS[frames]
    return {
        "latents": torch.randn(workload.batch),
        "units": torch.tensor(UNITS[frames] * (count // 4)),
        "prompt_embeds": torch.randn(count, tokens, workload.model["joint_attention_dim"]),
        "prompt_attention_mask": torch.ones(count, tokens, dtype=torch.int64),
        "pooled_prompt_embeds": torch.randn(count, workload.model["pooled_projection_dim"]),
    }


def make_draws(model: Options, batch: Tensors) -> Tensors:
    latents = batch["latents"]
    draws = {f"random.{name}": torch.rand(len(latents)) for name in ("timestep", "history_sigma")}
    return draws | {f"random.{n}": torch.randn_like(latents) for n in ("noise", "history_noise")}


def make_loss(
    model: Options, weights: Tensors, batch: Tensors, compiler: Compiler
) -> Callable[[], Tensor]:
    network, layout = dit.Dit(model, weights, compiler), dit.make_layout(model, batch)
    return lambda: dit.loss(network, layout, batch)
