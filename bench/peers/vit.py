"""The stack of pre-norm blocks that both masked autoencoders use, with fused attention."""

from collections.abc import Callable

import torch
from models import Compiler, Shapes, Tensors
from torch import Tensor
from torch.nn import functional as F

from peers import linear, linear_shapes, prefixed, under


def norm_shapes(name: str, width: int) -> Shapes:
    return {f"{name}.weight": (width,), f"{name}.bias": (width,)}


def stack_shapes(prefix: str, depth: int, width: int, hidden: int, key_bias: bool) -> Shapes:
    block = norm_shapes("norm1", width) | norm_shapes("norm2", width)
    block |= linear_shapes({"attn.qkv": (width, 3 * width), "attn.proj": (width, width)})
    block |= linear_shapes({"mlp.fc1": (width, hidden), "mlp.fc2": (hidden, width)})
    if not key_bias:
        del block["attn.qkv.bias"]
        block |= {"attn.q_bias": (width,), "attn.v_bias": (width,)}
    shapes = norm_shapes(f"{prefix}norm", width)
    for i in range(depth):
        shapes |= prefixed(f"{prefix}blocks.{i}.", block)
    return shapes


def norm(w: Tensors, name: str, x: Tensor, epsilon: float) -> Tensor:
    return F.layer_norm(x, x.shape[-1:], w[f"{name}.weight"], w[f"{name}.bias"], epsilon)


def block(w: Tensors, x: Tensor, heads: int, epsilon: float) -> Tensor:
    bias = w.get("attn.qkv.bias")
    if bias is None:
        bias = torch.cat([w["attn.q_bias"], torch.zeros_like(w["attn.q_bias"]), w["attn.v_bias"]])
    qkv = F.linear(norm(w, "norm1", x, epsilon), w["attn.qkv.weight"], bias)
    q, k, v = qkv.unflatten(-1, (3, heads, -1)).permute(2, 0, 3, 1, 4).unbind()
    x = x + linear(
        w, "attn.proj", F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2)
    )
    return x + linear(w, "mlp.fc2", F.gelu(linear(w, "mlp.fc1", norm(w, "norm2", x, epsilon))))


def make_stack(
    weights: Tensors, prefix: str, depth: int, heads: int, epsilon: float, compiler: Compiler
) -> Callable[[Tensor], Tensor]:
    """The blocks, without the closing norm."""
    blocks = [under(weights, f"{prefix}blocks.{i}.") for i in range(depth)]
    run_block = compiler(block)

    def run(x: Tensor) -> Tensor:
        for w in blocks:
            x = run_block(w, x, heads, epsilon)
        return x

    return run


def pick(x: Tensor, places: Tensor) -> Tensor:
    """Each sample's tokens at its `places`."""
    return x.gather(1, places[..., None].expand(-1, -1, x.shape[-1]))
