"""DreamDiffusion's masked autoencoder for EEG, without the image loss."""

from collections.abc import Callable

import torch
from peers import linear, linear_shapes, vit
from torch import Tensor
from torch.nn import functional as F

from models import Compiler, Growth, Options, Shapes, Tensors, Workload

PATCH, EPSILON = 4, 1e-5
PREFIXES = ("", "decoder_")
FROZEN = ("pos_embed", "decoder_pos_embed")


def size(channels: int, length: int, width: int, depth: int, heads: int) -> Options:
    options: Options = {"plugin": "eeg_mae", "in_chans": channels, "time_len": length}
    options |= {"embed_dim": width, "depth": depth, "num_heads": heads, "mask_ratio": 0.75}
    options |= {"decoder_embed_dim": width // 2, "decoder_depth": depth // 3}
    return options | {"decoder_num_heads": heads}


EXAMPLE = {"mask_ratio": 0.5, "decoder_embed_dim": 96, "decoder_depth": 2, "decoder_num_heads": 6}
SIZES = {
    "tiny": Workload(size(6, 64, 64, 3, 2), (3, 6, 64), clip_grad=0.8),
    "example": Workload(size(19, 128, 64, 1, 4) | EXAMPLE, (16, 19, 128), clip_grad=0.8),
    "cpu": Workload(size(128, 512, 1024, 24, 16), (8, 128, 512), clip_grad=0.8),
    "gpu": Workload(size(128, 512, 1024, 24, 16), (100, 128, 512), clip_grad=0.8),
    "large": Workload(size(128, 512, 1024, 33, 16), (2, 128, 512), clip_grad=0.8),
}
GROWTH = Growth(2, ("depth", "decoder_depth"), ("time_len",))


def shapes(model: Options) -> Shapes:
    wide, narrow, channels = model["embed_dim"], model["decoder_embed_dim"], model["in_chans"]
    found = linear_shapes(
        {"decoder_embed": (wide, narrow), "decoder_pred": (narrow, PATCH * channels)}
    )
    found |= {"patch_embed.proj.weight": (wide, channels, PATCH), "patch_embed.proj.bias": (wide,)}
    found |= {"cls_token": (1, 1, wide), "mask_token": (1, 1, narrow)}
    for prefix, width in zip(PREFIXES, (wide, narrow), strict=True):
        found |= vit.stack_shapes(prefix, model[f"{prefix}depth"], width, width, True)
        found[f"{prefix}pos_embed"] = (1, model["time_len"] // PATCH + 1, width)
    return found


def make_batch(workload: Workload) -> Tensors:
    return {"eeg": torch.randn(workload.batch)}


def make_draws(model: Options, batch: Tensors) -> Tensors:
    eeg = batch["eeg"]
    return {"random.mask_noise": torch.rand(len(eeg), eeg.shape[2] // PATCH, device=eeg.device)}


def make_loss(
    model: Options, w: Tensors, batch: Tensors, compiler: Compiler
) -> Callable[[], Tensor]:
    seen = int(model["time_len"] // PATCH * (1 - model["mask_ratio"]))
    encode, decode = (
        vit.make_stack(w, p, model[f"{p}depth"], model[f"{p}num_heads"], EPSILON, compiler)
        for p in PREFIXES
    )

    def loss() -> Tensor:
        draws = batch if "random.mask_noise" in batch else make_draws(model, batch)
        order = draws["random.mask_noise"].argsort()
        patches = batch["eeg"].unflatten(2, (-1, PATCH)).transpose(1, 2)
        visible, table = vit.pick(patches.flatten(2), order[:, :seen]), w["pos_embed"][0]
        x = F.linear(visible, w["patch_embed.proj.weight"].flatten(1), w["patch_embed.proj.bias"])
        first = (w["cls_token"] + table[0]).expand(len(x), 1, -1)
        x = encode(torch.cat([first, x + table[order[:, :seen] + 1]], 1))
        x = linear(w, "decoder_embed", vit.norm(w, "norm", x, EPSILON))
        blanks = w["mask_token"].expand(len(x), order.shape[1] - seen, -1)
        in_time_order = vit.pick(torch.cat([x[:, 1:], blanks], 1), order.argsort())
        x = decode(torch.cat([x[:, :1], in_time_order], 1) + w["decoder_pos_embed"])
        x = linear(w, "decoder_pred", vit.norm(w, "decoder_norm", x[:, 1:], EPSILON))
        target = patches.transpose(2, 3).flatten(2)
        return F.mse_loss(vit.pick(x, order[:, seen:]), vit.pick(target, order[:, seen:]))

    return loss
