"""VideoMAE's pre-training, with tube masks and normalised targets, on uint8 frames."""

from collections.abc import Callable

import torch
from peers import linear, linear_shapes, vit
from torch import Tensor
from torch.nn import functional as F

from models import Compiler, Growth, Options, Shapes, Tensors, Workload

TUBELET, EPSILON = 2, 1e-6
PARTS = ("encoder", "decoder")


def size(width: int, depth: int, decoder_depth: int) -> Options:
    options: Options = {"plugin": "videomae", "mask_ratio": 0.9, "patch_size": 16, "mlp_ratio": 4}
    for part, wide, deep in zip(PARTS, (width, width // 2), (depth, decoder_depth), strict=True):
        options |= {f"{part}_embed_dim": wide, f"{part}_depth": deep}
        options[f"{part}_num_heads"] = wide // 64
    return options


EXAMPLE: Options = {"mask_ratio": 0.75, "patch_size": 8, "mlp_ratio": 2}
EXAMPLE |= {"encoder_num_heads": 3, "decoder_embed_dim": 64, "decoder_num_heads": 4}
SIZES = {
    "tiny": Workload(size(128, 1, 1), (2, 4, 64, 64, 3)),
    "example": Workload(size(96, 2, 2) | EXAMPLE, (16, 4, 48, 48, 3), clip_grad=1),
    "cpu": Workload(size(384, 12, 4), (4, 16, 224, 224, 3)),
    "gpu": Workload(size(768, 12, 4), (64, 16, 224, 224, 3)),
}
GROWTH = Growth(1, ("encoder_depth", "decoder_depth"))


def shapes(model: Options) -> Shapes:
    wide, narrow = model["encoder_embed_dim"], model["decoder_embed_dim"]
    patch = model["patch_size"]
    found = linear_shapes({"decoder.head": (narrow, 3 * TUBELET * patch * patch)}) | {
        "encoder.patch_embed.proj.weight": (wide, 3, TUBELET, patch, patch),
        "encoder.patch_embed.proj.bias": (wide,),
        "encoder_to_decoder.weight": (narrow, wide),
        "mask_token": (1, 1, narrow),
    }
    for part, width in zip(PARTS, (wide, narrow), strict=True):
        hidden = model["mlp_ratio"] * width
        found |= vit.stack_shapes(f"{part}.", model[f"{part}_depth"], width, hidden, False)
    return found


def make_batch(workload: Workload) -> Tensors:
    return {"video": torch.randint(256, workload.batch, dtype=torch.uint8)}


def make_draws(model: Options, batch: Tensors) -> Tensors:
    count, frames, side = batch["video"].shape[:3]
    places = (side // model["patch_size"]) ** 2
    ranks = torch.rand(count, places, device=batch["video"].device).argsort()
    hidden = ranks < int(model["mask_ratio"] * places)
    return {"random.mask": hidden.to(torch.uint8).repeat(1, frames // TUBELET)}


def positions(tokens: int, width: int) -> Tensor:
    angles = torch.arange(tokens).double()[:, None] / 1e4 ** (torch.arange(0, width, 2) / width)
    return torch.stack([angles.sin(), angles.cos()], -1).flatten(1).float()


def cut(
    video: Tensor, patch: int, order: Tensor, seen: int, mean: Tensor, spread: Tensor
) -> list[Tensor]:
    """The visible cubes as the encoder takes them, and the hidden ones as the target."""
    split = video.unflatten(3, (-1, patch)).unflatten(2, (-1, patch)).unflatten(1, (-1, TUBELET))
    cubes = split.permute(0, 1, 3, 5, 2, 4, 6, 7).flatten(4).flatten(1, 3)
    pixels = vit.pick(cubes, order).unflatten(2, (-1, 3)) / 255
    hidden = pixels[:, seen:]
    deviation, centre = torch.std_mean(hidden, 2, keepdim=True)
    visible = ((pixels[:, :seen] - mean) / spread).transpose(2, 3)
    return [visible.flatten(2), ((hidden - centre) / (deviation + 1e-6)).flatten(2)]


def make_loss(
    model: Options, w: Tensors, batch: Tensors, compiler: Compiler
) -> Callable[[], Tensor]:
    video, patch = batch["video"], model["patch_size"]
    slices, places = video.shape[1] // TUBELET, (video.shape[2] // patch) ** 2
    seen = slices * (places - int(model["mask_ratio"] * places))
    encode, decode = (
        vit.make_stack(w, f"{p}.", model[f"{p}_depth"], model[f"{p}_num_heads"], EPSILON, compiler)
        for p in PARTS
    )
    tables = [positions(slices * places, model[f"{p}_embed_dim"]).to(video.device) for p in PARTS]
    imagenet = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], device=video.device)
    cut_cubes = compiler(cut)

    def loss() -> Tensor:
        mask = (batch if "random.mask" in batch else make_draws(model, batch))["random.mask"]
        order = mask.argsort(stable=True)
        visible, target = cut_cubes(video, patch, order, seen, *imagenet)
        embed = "encoder.patch_embed.proj"
        x = F.linear(visible, w[f"{embed}.weight"].flatten(1), w[f"{embed}.bias"])
        x = vit.norm(w, "encoder.norm", encode(x + tables[0][order[:, :seen]]), EPSILON)
        blanks = w["mask_token"].expand(*target.shape[:2], -1)
        x = decode(torch.cat([linear(w, "encoder_to_decoder", x), blanks], 1) + tables[1][order])
        x = linear(w, "decoder.head", vit.norm(w, "decoder.norm", x[:, seen:], EPSILON))
        return F.mse_loss(x, target)

    return loss
