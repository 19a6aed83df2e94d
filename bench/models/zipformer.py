"""Zipformer2 with a CTC head, and all of its training-only devices as they are late in a run."""

from collections.abc import Callable

import torch
from peers import linear_shapes, prefixed, zipformer
from peers.zipformer import of_stack
from torch import Tensor

from models import Compiler, Growth, Options, Shapes, Tensors, Workload

MEDIUM: Options = {
    "plugin": "zipformer",
    "feature_dim": 80,
    "vocab_size": 500,
    "layer1_channels": 8,
    "layer2_channels": 32,
    "layer3_channels": 128,
    "downsampling_factor": [1, 2, 4, 8, 4, 2],
    "num_encoder_layers": [2, 2, 3, 4, 3, 2],
    "encoder_dim": [192, 256, 384, 512, 384, 256],
    "encoder_unmasked_dim": [192, 192, 256, 256, 256, 192],
    "feedforward_dim": [512, 768, 1024, 1536, 1024, 768],
    "num_heads": [4, 4, 4, 8, 4, 4],
    "cnn_module_kernel": [31, 31, 15, 15, 15, 31],
    "query_head_dim": [32],
    "value_head_dim": [12],
    "pos_head_dim": [4],
    "pos_dim": 48,
    "use_ctc": True,
    "use_transducer": False,
    "batch_count": 20000,
}
SMALL = MEDIUM | {
    "num_encoder_layers": [2],
    "encoder_dim": [192, 256, 256, 256, 256, 256],
    "encoder_unmasked_dim": [192],
    "feedforward_dim": [512, 768, 768, 768, 768, 768],
}
TINY = MEDIUM | {
    "feature_dim": 20,
    "layer2_channels": 6,
    "layer3_channels": 10,
    "downsampling_factor": [1, 4, 2],
    "num_encoder_layers": [1, 2, 1],
    "encoder_dim": [16, 27, 20],
    "encoder_unmasked_dim": [12],
    "feedforward_dim": [22],
    "num_heads": [2, 3, 1],
    "cnn_module_kernel": [7, 3, 5],
    "query_head_dim": [6],
    "pos_dim": 12,
}
EXAMPLE = MEDIUM | {
    "feature_dim": 40,
    "vocab_size": 12,
    "layer2_channels": 16,
    "layer3_channels": 32,
    "downsampling_factor": [1, 2, 4],
    "num_encoder_layers": [1],
    "encoder_dim": [64],
    "encoder_unmasked_dim": [48],
    "feedforward_dim": [128],
    "num_heads": [2],
    "cnn_module_kernel": [15, 15, 7],
    "query_head_dim": [16],
    "pos_dim": 24,
}
SIZES = {
    "tiny": Workload(TINY, (4, 77, 20)),
    "example": Workload(EXAMPLE, (24, 70, 40)),
    "cpu": Workload(SMALL, (4, 1000, 80)),
    "gpu": Workload(MEDIUM, (64, 1500, 80)),
}
GROWTH = Growth(1, ("num_encoder_layers",))


def filter_shapes(filters: Shapes) -> Shapes:
    weights = {f"{name}.weight": shape for name, shape in filters.items()}
    return weights | {f"{name}.bias": shape[:1] for name, shape in filters.items()}


def front_end_shapes(model: Options) -> Shapes:
    first, second, third = (model[f"layer{i}_channels"] for i in (1, 2, 3))
    bins, width = ((model["feature_dim"] - 1) // 2 - 1) // 2, model["encoder_dim"][0]
    filters: Shapes = {
        "conv.0": (first, 1, 3, 3),
        "conv.4": (second, first, 3, 3),
        "conv.7": (third, second, 3, 3),
        "convnext.depthwise_conv": (third, 1, 7, 7),
        "convnext.pointwise_conv1": (3 * third, third, 1, 1),
        "convnext.pointwise_conv2": (third, 3 * third, 1, 1),
        "out": (width, third * bins),
    }
    return filter_shapes(filters) | {"out_norm.bias": (width,), "out_norm.log_scale": ()}


def depthwise_shapes(model: Options, width: int, kernel: int) -> Shapes:
    if not model.get("causal"):
        return {"weight": (width, 1, kernel), "bias": (width,)}
    filters: Shapes = {
        "causal_conv": (width, 1, kernel // 2 + 1),
        "chunkwise_conv": (width, 1, kernel),
    }
    return filter_shapes(filters) | {"chunkwise_conv_scale": (2, width, kernel)}


def layer_shapes(model: Options, stack: int) -> Shapes:
    width, hidden, heads, kernel = (
        of_stack(model, key, stack)
        for key in ("encoder_dim", "feedforward_dim", "num_heads", "cnn_module_kernel")
    )
    query, value, position = (
        heads * of_stack(model, f"{part}_head_dim", stack) for part in ("query", "value", "pos")
    )
    found = linear_shapes({"self_attn_weights.in_proj": (width, 2 * query + position)})
    found["self_attn_weights.linear_pos.weight"] = (position, model["pos_dim"])
    inner = {f"feed_forward{i}": (hidden * (i + 2) // 4, 1) for i in (1, 2, 3)}
    inner["nonlin_attention"] = (3 * width // 4, 3)
    for i in (1, 2):
        inner |= {f"self_attn{i}": (value, 1), f"conv_module{i}": (width, 2)}
        found |= prefixed(f"conv_module{i}.depthwise_conv.", depthwise_shapes(model, width, kernel))
    for name, (size, parts) in inner.items():
        sides = {"in_proj": (width, parts * size), "out_proj": (size, width)}
        found |= prefixed(f"{name}.", linear_shapes(sides))
    found |= {f"{owner}bypass_scale": (width,) for owner in ("", "bypass.", "bypass_mid.")}
    return found | {"norm.bias": (width,), "norm.log_scale": ()}


def shapes(model: Options) -> Shapes:
    found = prefixed("encoder_embed.", front_end_shapes(model))
    for i, factor in enumerate(model["downsampling_factor"]):
        stack = f"encoder.encoders.{i}."
        if factor > 1:
            found[f"{stack}downsample.bias"] = (factor,)
            found[f"{stack}out_combiner.bypass_scale"] = (of_stack(model, "encoder_dim", i),)
            stack += "encoder."
        for j in range(of_stack(model, "num_encoder_layers", i)):
            found |= prefixed(f"{stack}layers.{j}.", layer_shapes(model, i))
    found["encoder.downsample_output.bias"] = (2,)
    return found | linear_shapes({"ctc_output.1": (max(model["encoder_dim"]), model["vocab_size"])})


def make_batch(workload: Workload) -> Tensors:
    """The lengths differ by a tenth, as they do within a bucket."""
    count, frames, _ = workload.batch
    lengths = torch.linspace(frames, 0.9 * frames, count).long()
    tokens = torch.randint(1, workload.model["vocab_size"], (count, frames // 25))
    features = torch.randn(workload.batch)
    return {
        "features": features,
        "feature_lens": lengths,
        "tokens": tokens,
        "token_lens": lengths // 25,
    }


def make_draws(model: Options, batch: Tensors) -> Tensors:
    drawn: Tensors = {}
    weights = {name: torch.zeros(shape) for name, shape in shapes(model).items()}
    zipformer.loss(zipformer.Module(model, weights, batch, drawn))
    return drawn


def make_loss(
    model: Options, w: Tensors, batch: Tensors, compiler: Compiler
) -> Callable[[], Tensor]:
    """The coins would split a compiled block at every module, so only the Swooshes are compiled."""
    if any(name.startswith("random.") for name in batch) and not torch.is_autocast_enabled("cpu"):
        # To be compared, not timed: in float32, PyTorch's CTC is too coarse over 250 frames.
        w, batch = widened(w), widened(batch)
    root = zipformer.Module(model, w, batch, compiler=compiler)

    def loss() -> Tensor:
        unused = torch.cat([value.flatten() for name, value in w.items() if may_rest(name)])
        return zipformer.loss(root) + 0 * unused.sum()

    return loss


def widened(tensors: Tensors) -> Tensors:
    return {k: v.double() if v.is_floating_point() else v for k, v in tensors.items()}


def may_rest(name: str) -> bool:
    """Whether a pass may give the parameter no gradient, where trainhost gives zeros."""
    return name.endswith(("bypass_scale", "linear_pos.weight"))
