"""The DiT's training step in PyTorch, as the peer that trainhost is timed against.

It has upstream's parameter names and is written for speed: samples are packed without padding,
attention and AdamW are the fused ones, and all that depends only on the batch's layout is worked
out once, outside the timed step. It covers the default stages, with one frame in a unit.
"""

import math
from dataclasses import dataclass
from itertools import accumulate

import torch
from models import Compiler, Options, Shapes, Tensors
from torch import Tensor
from torch.nn import functional as F

from peers import linear, linear_shapes, prefixed, under

STAGE_OF_COLUMN = (0, 1, 1, 2)
Heads = tuple[Tensor, Tensor, Tensor]


@dataclass
class Layout:
    """Where each sample's tokens lie. Joint order is each sample's text, then its video."""

    stages: list[list[int]]
    text: list[int]
    video: list[int]
    target: list[int]
    masks: list[Tensor]
    turns: Tensor  # complex, [joint tokens, 1, head / 2]

    @property
    def joint(self) -> list[int]:
        return [t + v for t, v in zip(self.text, self.video, strict=True)]

    def join(self, text: Tensor, video: Tensor) -> Tensor:
        pairs = zip(text.split(self.text), video.split(self.video), strict=True)
        return torch.cat([part for pair in pairs for part in pair])

    def part(self, joint: Tensor) -> tuple[Tensor, Tensor]:
        parts = joint.split([n for pair in zip(self.text, self.video, strict=True) for n in pair])
        return torch.cat(parts[0::2]), torch.cat(parts[1::2])


def modulate(x: Tensor, sizes: list[int], shift: Tensor, scale: Tensor) -> Tensor:
    parts = F.layer_norm(x, x.shape[-1:], eps=1e-6).split(sizes)
    return torch.cat([torch.addcmul(shift[i], part, 1 + scale[i]) for i, part in enumerate(parts)])


def gated_add(x: Tensor, sizes: list[int], gate: Tensor, h: Tensor) -> Tensor:
    pairs = enumerate(zip(x.split(sizes), h.split(sizes), strict=True))
    return torch.cat([torch.addcmul(old, new, gate[i]) for i, (old, new) in pairs])


def attend(layout: Layout, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    def turn(x: Tensor) -> Tensor:
        pairs = torch.view_as_complex(x.float().unflatten(-1, (-1, 2)))
        return torch.view_as_real(pairs * layout.turns).flatten(-2).to(v.dtype)

    qs, ks, vs = (x.transpose(0, 1)[None].split(layout.joint, 2) for x in (turn(q), turn(k), v))
    mixed = [F.scaled_dot_product_attention(*x) for x in zip(qs, ks, vs, layout.masks, strict=True)]
    return torch.cat([x[0].transpose(0, 1).flatten(1) for x in mixed])


def shapes(config: Options) -> Shapes:
    head = config["attention_head_dim"]
    d, patch = head * config["num_attention_heads"], config["in_channels"]

    def attention(names: list[str]) -> Shapes:
        scales: Shapes = {f"attn.{name}.weight": (head,) for name in names[3:]}
        return scales | linear_shapes({f"attn.{name}": (d, d) for name in names[:3]})

    dual = attention(Dit.VIDEO) | attention(Dit.TEXT)
    dual |= linear_shapes({"attn.to_out.0": (d, d), "attn.to_add_out": (d, d)})
    for side in ("", "_context"):
        layers = {f"ff{side}.net.0.proj": (d, 4 * d), f"ff{side}.net.2": (4 * d, d)}
        dual |= linear_shapes(layers | {f"norm1{side}.linear": (d, 6 * d)})
    layers = {"norm.linear": (d, 3 * d), "proj_mlp": (d, 4 * d), "proj_out": (5 * d, d)}
    single = attention(Dit.VIDEO) | linear_shapes(layers)
    layers = {"x_embedder": (patch, d), "context_embedder": (config["joint_attention_dim"], d)}
    layers |= {"norm_out.linear": (d, 2 * d), "proj_out": (d, patch)}
    for name, width in (("timestep", 256), ("text", config["pooled_projection_dim"])):
        layers[f"time_text_embed.{name}_embedder.linear_1"] = (width, d)
        layers[f"time_text_embed.{name}_embedder.linear_2"] = (d, d)
    found = linear_shapes(layers)
    for i in range(config["num_layers"]):
        found |= prefixed(f"transformer_blocks.{i}.", dual)
    for i in range(config["num_single_layers"]):
        found |= prefixed(f"single_transformer_blocks.{i}.", single)
    return found


class Dit:
    VIDEO = "to_q to_k to_v norm_q norm_k".split()
    TEXT = "add_q_proj add_k_proj add_v_proj norm_added_q norm_added_k".split()

    def __init__(self, config: Options, weights: Tensors, compiler: Compiler) -> None:
        self.config, self.weights = config, weights
        self.dual_block, self.single_block = compiler(self.dual), compiler(self.single)
        self.duals = [
            under(weights, f"transformer_blocks.{i}.") for i in range(config["num_layers"])
        ]
        self.singles = [
            under(weights, f"single_transformer_blocks.{i}.")
            for i in range(config["num_single_layers"])
        ]

    def heads(self, w: Tensors, names: list[str], x: Tensor) -> Heads:
        size = self.config["attention_head_dim"]
        q, k, v = (linear(w, f"attn.{n}", x).unflatten(1, (-1, size)) for n in names[:3])
        q_scale, k_scale = (w[f"attn.{n}.weight"].to(q.dtype) for n in names[3:])
        return F.rms_norm(q, [size], q_scale, 1e-6), F.rms_norm(k, [size], k_scale, 1e-6), v

    def dual(
        self, w: Tensors, layout: Layout, y: Tensor, c: Tensor, x: Tensor
    ) -> tuple[Tensor, Tensor]:
        def finish(
            z: Tensor, sizes: list[int], m: tuple[Tensor, ...], h: Tensor, ff: str
        ) -> Tensor:
            z = gated_add(z, sizes, m[2], h)
            h = linear(w, f"{ff}.net.0.proj", modulate(z, sizes, m[3], m[4]))
            h = linear(w, f"{ff}.net.2", F.gelu(h, approximate="tanh"))
            return gated_add(z, sizes, m[5], h)

        mc = linear(w, "norm1_context.linear", y).chunk(6, 1)
        mx = linear(w, "norm1.linear", y).chunk(6, 1)
        text = self.heads(w, self.TEXT, modulate(c, layout.text, mc[0], mc[1]))
        video = self.heads(w, self.VIDEO, modulate(x, layout.video, mx[0], mx[1]))
        oc, ox = layout.part(attend(layout, *map(layout.join, text, video)))
        return (
            finish(c, layout.text, mc, linear(w, "attn.to_add_out", oc), "ff_context"),
            finish(x, layout.video, mx, linear(w, "attn.to_out.0", ox), "ff"),
        )

    def single(self, w: Tensors, layout: Layout, y: Tensor, z: Tensor) -> Tensor:
        shift, scale, gate = linear(w, "norm.linear", y).chunk(3, 1)
        u = modulate(z, layout.joint, shift, scale)
        mixed = attend(layout, *self.heads(w, self.VIDEO, u))
        hidden = F.gelu(linear(w, "proj_mlp", u), approximate="tanh")
        h = linear(w, "proj_out", torch.cat([mixed, hidden], 1))
        return gated_add(z, layout.joint, gate, h)

    def __call__(
        self, layout: Layout, patches: Tensor, times: Tensor, text: Tensor, pooled: Tensor
    ) -> list[Tensor]:
        def embed(name: str, x: Tensor) -> Tensor:
            hidden = F.silu(linear(w, f"time_text_embed.{name}.linear_1", x))
            return linear(w, f"time_text_embed.{name}.linear_2", hidden)

        w = self.weights
        angles = times[:, None] * torch.exp(-math.log(10000) * torch.arange(128) / 128)
        clock = torch.cat([angles.cos(), angles.sin()], 1).to(patches.device)
        y = F.silu(embed("timestep_embedder", clock) + embed("text_embedder", pooled))
        c, x = linear(w, "context_embedder", text), linear(w, "x_embedder", patches)
        for block in self.duals:
            c, x = self.dual_block(block, layout, y, c, x)
        z = layout.join(c, x)
        for block in self.singles:
            z = self.single_block(block, layout, y, z)
        ends = zip(z.split(layout.joint), layout.target, strict=True)
        scale, shift = linear(w, "norm_out.linear", y).chunk(2, 1)
        x = modulate(torch.cat([part[-n:] for part, n in ends]), layout.target, shift, scale)
        return list(linear(w, "proj_out", x).split(layout.target))


def stage_table() -> list[tuple[float, float, float, float]]:
    """Each stage's first and last noise level, and its first and last time."""
    levels = [1.0, 0.667, 0.334, 0.0]
    starts = [1.0] + [1 - (1 - level) / (1 + level) for level in levels[1:3]]
    covered = list(accumulate((a - e for a, e in zip(starts, levels[1:], strict=True)), initial=0))
    times = [1000.0 - min(math.floor(1000 * (c / covered[-1])), 999) for c in covered]
    return [(starts[s], levels[s + 1], times[s], times[s + 1]) for s in range(3)]


def shrink(frame: Tensor, stage: int) -> Tensor:
    return frame if stage == 2 else F.avg_pool2d(frame, 4 >> stage)


def to_patches(frame: Tensor) -> Tensor:
    split = frame.unflatten(2, (-1, 2)).unflatten(1, (-1, 2))
    return split.permute(1, 3, 2, 4, 0).flatten(2).flatten(0, 1)


def frame_stages(batch: Tensors, sample: int) -> list[int]:
    """The stage whose size each frame has, the target last."""
    stage, units = STAGE_OF_COLUMN[sample % 4], int(batch["units"][sample])
    return [max(stage - age + 1, 0) for age in range(units - 1, 0, -1)] + [stage]


def make_layout(config: Options, batch: Tensors) -> Layout:
    count, _, _, height, width = batch["latents"].shape
    text = [int(n) for n in batch["prompt_attention_mask"].sum(1)]
    device, all_stages = batch["latents"].device, [frame_stages(batch, i) for i in range(count)]
    video, target, masks, places = [], [], [], []
    for sample, stages in enumerate(all_stages):
        parts = [torch.zeros(text[sample], 3)]
        for time, stage in enumerate(stages):
            ratio = 2 ** (stages[-1] - stage)
            axes = [(torch.arange(n >> (3 - stage)) + 0.5) * ratio - 0.5 for n in (height, width)]
            parts.append(torch.cartesian_prod(torch.tensor([float(time)]), *axes))
        places.append(torch.cat(parts))
        video.append(len(places[-1]) - text[sample])
        target.append(len(parts[-1]))
        hidden = places[-1][:, :1] < places[-1][:, 0]
        masks.append(torch.zeros(hidden.shape).masked_fill(hidden, -math.inf).to(device))
    rates = [10000 ** (-torch.arange(0, n, 2) / n) for n in config["axes_dims_rope"]]
    angles = torch.cat([torch.cat(places)[:, i, None] * rates[i] for i in range(3)], 1)
    turns = torch.polar(torch.ones_like(angles), angles)[:, None].to(device)
    return Layout(all_stages, text, video, target, masks, turns)


def loss(model: Dit, layout: Layout, batch: Tensors) -> Tensor:
    """Draws come from the batch where it has them, as in trainhost."""

    def draw(name: str, like: Tensor) -> Tensor:
        make = torch.rand_like if like.dim() == 1 else torch.randn_like
        return batch[f"random.{name}"] if f"random.{name}" in batch else make(like)

    raw, each = batch["latents"], torch.empty(len(batch["latents"]))
    clips = torch.cat([(raw[:, :, :1] + 0.04) / 1.8726, (raw[:, :, 1:] + 0.2343) / 3.0986], 2)
    noises, history_noises = draw("noise", raw), draw("history_noise", raw)
    progresses = ((1000 * draw("timestep", each).double()).floor() / 1000).tolist()
    levels = (draw("history_sigma", each) / 3).tolist()
    patches, targets, times = [], [], []
    for i, (clip, progress) in enumerate(zip(clips, progresses, strict=True)):
        *history, stage = layout.stages[i]
        for time, size in enumerate(history):
            frame = shrink(clip[:, time], size)
            corner = history_noises[i, :, time, : frame.shape[1], : frame.shape[2]]
            patches.append(to_patches(frame.lerp(corner, levels[i])))
        start_level, end_level, start_time, end_time = stage_table()[stage]
        clean = shrink(clip[:, len(history)], stage)
        noise = shrink(noises[i, :, len(history)], stage) * (4 >> stage)
        blocky = F.interpolate(F.avg_pool2d(clean, 2)[None], scale_factor=2.0)[0]
        start, end = blocky.lerp(noise, start_level), clean.lerp(noise, end_level)
        patches.append(to_patches(start.lerp(end, progress)))
        targets.append(to_patches(start - end))
        times.append(start_time + progress * (end_time - start_time))
    text = torch.cat([row[:n] for row, n in zip(batch["prompt_embeds"], layout.text, strict=True)])
    pooled = batch["pooled_prompt_embeds"]
    predicted = model(layout, torch.cat(patches), torch.tensor(times), text, pooled)
    return torch.stack([F.mse_loss(p, t) for p, t in zip(predicted, targets, strict=True)]).mean()
