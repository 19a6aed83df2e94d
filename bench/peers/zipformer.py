"""Zipformer2 with CTC and every training-only device. Tensors are [batch, time, channels]."""

import math
import random
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from models import Compiler, Options, Tensors
from torch import Tensor
from torch.nn import functional as F

Change = Callable[[Tensor, Tensor], Tensor]


def of_stack(model: Options, key: str, stack: int) -> int:
    return int(model[key][stack % len(model[key])])


class Hook(torch.autograd.Function):
    """Hands x on, and change(x, gradient) back."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, change: Change) -> Tensor:
        ctx.save_for_backward(x)
        ctx.change = change
        return x.view_as(x)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        (x,) = ctx.saved_tensors
        x = x.to(torch.promote_types(x.dtype, torch.float32))
        return ctx.change(x, gradient).to(gradient.dtype), None


def hook(x: Tensor, change: Change) -> Tensor:
    hooked: Tensor = Hook.apply(x, change)
    return hooked


def swoosh_l(x: Tensor) -> Tensor:
    return F.softplus(x - 4) - 0.08 * x - 0.035


def swoosh_r(x: Tensor) -> Tensor:
    return F.softplus(x - 1) - 0.08 * x - 0.313261687


def side(x: Tensor, low: float, high: float) -> Tensor:
    return (x > high).to(x.dtype) - (x < low).to(x.dtype)


@dataclass
class Module:
    """A place in the model. The draws that the batch lacks are made, and noted in `drawn`."""

    model: Options
    weights: Tensors
    batch: Tensors
    drawn: Tensors | None = None
    compiler: Compiler = lambda function: function
    path: str = ""
    was_white: dict[str, Tensor] = field(default_factory=dict)
    compiled: dict[Callable[..., Tensor], Callable[..., Tensor]] = field(default_factory=dict)

    def __truediv__(self, name: str | int) -> "Module":
        return replace(self, path=f"{self.path}{name}.")

    def __getitem__(self, name: str) -> Tensor:
        return self.weights[self.path + name]

    def fused(self, function: Callable[..., Tensor], *arguments: Tensor) -> Tensor:
        if function not in self.compiled:
            self.compiled[function] = self.compiler(function)
        return self.compiled[function](*arguments)

    def at(self, *points: tuple[float, float]) -> float:
        count, value = self.model["batch_count"], points[0][1]
        for (start, first), (end, last) in zip(points, points[1:], strict=False):
            if count > start:
                value = first + (last - first) * min((count - start) / (end - start), 1)
        return value

    def draw(self, name: str, *shape: int) -> Tensor:
        key = f"random.{self.path}{name}"
        if key in self.batch:
            return self.batch[key]
        value = torch.rand(shape, device=self.batch["features"].device if shape else "cpu")
        if self.drawn is not None:
            self.drawn[key] = value
        return value

    def chance(self, name: str = "coin") -> float:
        is_noted = self.drawn is not None or f"random.{self.path}{name}" in self.batch
        return float(self.draw(name)) if is_noted else random.random()

    def kept(self, name: str, x: Tensor, rate: float) -> Tensor:
        return (self.draw(name, len(x)) >= rate).to(x.dtype).view(-1, *[1] * (x.dim() - 1))

    def dropout(self, x: Tensor, rate: float, *shape: int) -> Tensor:
        return x * ((self.draw("mask", *shape) >= rate).to(x.dtype) / (1 - rate))

    def drop_channels(self, x: Tensor) -> Tensor:
        return self.dropout(x, self.at((0, 0.3), (20000, 0.1)), len(x), 1, x.shape[-1])

    def linear(self, x: Tensor) -> Tensor:
        return F.linear(x, self["weight"].flatten(1), self["bias"])

    def conv2d(self, x: Tensor, **window: Any) -> Tensor:
        y = F.conv2d(x.permute(0, 3, 1, 2), self["weight"], self["bias"], **window)
        return y.permute(0, 2, 3, 1)

    def filter(self, x: Tensor, before: int, after: int) -> Tensor:
        padded = F.pad(x.transpose(1, 2), (before, after))
        return F.conv1d(padded, self["weight"], self["bias"], groups=x.shape[-1]).transpose(1, 2)

    def balance(self, x: Tensor, *limits: float, chance: float = 0) -> Tensor:
        if self.chance() >= (chance or self.at((0, 0.5), (8000, 0.125))):
            return x
        ratios = [0.40697675715 * math.log((p + 5e-11) / (1 - p + 5e-11)) for p in limits[:2]]
        sizes = [1.25331413732 * size for size in limits[2:]]

        def change(x: Tensor, gradient: Tensor) -> Tensor:
            axes = tuple(range(x.dim() - 1))
            mean, power = x.mean(axes), x.square().mean(axes).clamp(min=1e-20)
            deviation = (power - mean.square()).clamp(min=1e-20).sqrt()
            of_ratio = side(mean / deviation, *ratios) / deviation**3
            slope = of_ratio * power + (side(power.sqrt(), *sizes) / power - of_ratio * mean) * x
            rms = slope.square().mean(axes).sqrt().clamp(min=1e-20)
            return gradient + gradient.abs() * slope * (0.04 / rms)

        return hook(x, change)

    def whiten(
        self, x: Tensor, first: float, last: float, strength: float = 0.01, groups: int = 1
    ) -> Tensor:
        chance = self.chance()
        if chance >= 0.25 or (chance >= 0.025 and self.was_white.get(self.path, False)):
            return x

        def change(x: Tensor, gradient: Tensor) -> Tensor:
            rows = x.reshape(-1, groups, x.shape[-1] // groups).transpose(0, 1)
            rows = rows - rows.mean(1, keepdim=True)
            covariance = rows.mT @ rows
            a, b = rows.square().sum() / x.shape[-1], covariance.square().sum() / x.shape[-1]
            self.was_white[self.path] = b / (a * a + 1e-20) < self.at((0, first), (20000, last))
            if self.was_white[self.path]:
                return gradient
            slope = (rows @ covariance - b / a * rows).transpose(0, 1).reshape(x.shape)
            size = slope.norm() + 1e-20
            pushed: Tensor = gradient + slope * (strength * gradient.norm() / size)
            return pushed

        return hook(x, change)

    def limited(self, name: str, low: float, high: float) -> Tensor:
        def change(x: Tensor, gradient: Tensor) -> Tensor:
            sign = side(x, low, high)
            return torch.where(sign == 0, gradient, sign * gradient.abs())

        return hook(self[name], change) if self.chance() < 0.6 else self[name]

    def bias_norm(self, x: Tensor) -> Tensor:
        size = (x - self["bias"]).square().mean(-1, keepdim=True)
        return x * (size.rsqrt() * self.limited("log_scale", -1.5, 1.5).exp())

    def bypass(self, before: Tensor, after: Tensor, kept: Tensor | float = 1) -> Tensor:
        scale = self.limited("bypass_scale", self.at((0, 0.9), (20000, 0.2)), 1)
        return torch.addcmul(before, after - before, scale * kept)

    def downsample(self, x: Tensor) -> Tensor:
        factor = len(self["bias"])
        x = torch.cat([x, x[:, -1:].expand(-1, -x.shape[1] % factor, -1)], 1)
        return (x.unflatten(1, (-1, factor)) * self["bias"].softmax(0)[:, None]).sum(2)


def embed(m: Module, features: Tensor) -> Tensor:
    conv, block = m / "conv", m / "convnext"
    x = hook((conv / 0).conv2d(features[..., None], padding=(0, 1)), lambda _, g: 0.2 * g)
    x = m.fused(swoosh_r, (conv / 2).balance(x, 0.05, 0.95, 0.2, 1))
    for place, stride in ((4, 2), (7, (1, 2))):
        x = (conv / place).conv2d(x, stride=stride)
        x = m.fused(swoosh_r, (conv / (place + 1)).balance(x, 0.05, 0.95, 0.2, 4))
    y = (block / "depthwise_conv").conv2d(x, padding=3, groups=x.shape[-1])
    y = (block / "hidden_balancer").balance((block / "pointwise_conv1").linear(y), 0.3, 1, 0.75, 5)
    y = (block / "pointwise_conv2").linear(m.fused(swoosh_l, y))
    x = torch.addcmul(x, y, block.kept("skip", x, m.at((0, 0.2), (20000, 0.015))))
    x = (block / "out_whiten").whiten((block / "out_balancer").balance(x, 0.4, 0.6, 1, 6), 5, 5)
    x = (m / "out_whiten").whiten((m / "out").linear(x.mT.flatten(2)), 4, 8, 0.02)
    return (m / "dropout").drop_channels((m / "out_norm").bias_norm(x))


@dataclass
class Frames:
    heads: int
    chunk: int
    is_real: Tensor
    is_hidden: Tensor
    offsets: Tensor


def offset_codes(count: int, width: int, like: Tensor) -> Tensor:
    offsets = torch.arange(1 - count, count).to(like)
    squeezed = width**0.5 * offsets.sign() * (offsets.abs() / width**0.5).log1p()
    multiples = torch.arange(1, width // 2 + 1).to(like)
    angles = (2 * math.pi * squeezed / width).atan()[:, None] * multiples
    return F.pad(torch.stack([angles.cos(), angles.sin()], 2).flatten(1)[:, :-1], (0, 1), value=1)


def by_head(x: Tensor, heads: int) -> Tensor:
    return x.reshape(*x.shape[:-1], heads, -1).transpose(-3, -2)


def attention_weights(m: Module, frames: Frames, x: Tensor) -> Tensor:
    table, count = F.linear(frames.offsets, m["linear_pos.weight"]), x.shape[1]
    x = (m / "in_proj").linear(x)
    width = (x.shape[-1] - table.shape[-1]) // 2
    q, k, p = x.split_with_sizes([width, width, table.shape[-1]], -1)
    k = (m / "balance_keys").balance(k, 0.4, 0.6, 0, 100, chance=0.025)
    k = (m / "whiten_keys").whiten(k, 3, 6, 0.025, frames.heads)
    scores = by_head(q, frames.heads) @ by_head(k, frames.heads).mT
    if m.chance("position_skip") >= m.at((0, 0.5), (4000, 0)):
        every = by_head(p, frames.heads) @ by_head(table, frames.heads).mT
        strides = (*every.stride()[:2], 2 * count - 2, 1)
        scores = scores + every.as_strided(scores.shape, strides, count - 1)
    if (m / "penalty").chance() < 0.1:
        scores = hook(scores, lambda x, gradient: gradient + 1e-4 * side(x, -25, 25))
    return scores.masked_fill(frames.is_hidden, -1000).softmax(-1)


def self_attention(m: Module, x: Tensor, weights: Tensor) -> Tensor:
    mixed = weights @ by_head((m / "in_proj").linear(x), weights.shape[1])
    x = (m / "out_proj").linear(mixed.transpose(1, 2).flatten(2))
    return (m / "whiten").whiten(x, 7.5, 22.5)


def nonlinear_attention(m: Module, x: Tensor, weights: Tensor) -> Tensor:
    if m.chance("constant") < m.at((0, 0.25), (4000, 0.025)):
        weights = F.normalize((weights > 0).to(weights.dtype), 1, -1)
    gate, values, factor = (m / "in_proj").linear(x).chunk(3, -1)
    least = m.at((0, 0.25), (20000, 0.05))
    gate = (m / "balancer").balance(gate, least, 1 - least, 0.5, 5).tanh()
    mixed = weights @ ((m / "whiten1").whiten(values, 5, 10) * gate)
    return (m / "whiten2").whiten((m / "out_proj").linear(mixed * factor), 5, 15)


def causal_filter(m: Module, x: Tensor, chunk: int) -> Tensor:
    first, last = m["chunkwise_conv_scale"]
    (batch, count, width), kernel = x.shape, first.shape[1]
    gains = 1 + F.pad(first, (0, chunk - kernel)) + F.pad(last, (chunk - kernel, 0))
    chunks = F.pad(x, (0, 0, 0, -count % chunk)).reshape(-1, chunk, width)
    chunks = (m / "chunkwise_conv").filter(chunks, kernel // 2, kernel // 2) * gains.T
    past = (m / "causal_conv").filter(x, kernel // 2, 0)
    return past + chunks.reshape(batch, -1, width)[:, :count]


def convolution(m: Module, frames: Frames, x: Tensor) -> Tensor:
    x, gate = (m / "in_proj").linear(x).chunk(2, -1)
    limits = m.at((0, 0.05), (8000, 0.025)), 1, 1.5, m.at((0, 5), (8000, 10))
    x = x * (m / "balancer1").balance(gate, *limits).sigmoid() * frames.is_real
    if m.model.get("causal"):
        x = causal_filter(m / "depthwise_conv", x, frames.chunk)
    else:
        reach = m["depthwise_conv.weight"].shape[-1] // 2
        x = (m / "depthwise_conv").filter(x, reach, reach)
    limits = m.at((0, 0.1), (8000, 0.05)), 1, m.at((0, 0.2), (20000, 0.5)), 10
    x = (m / "whiten").whiten((m / "balancer2").balance(x, *limits), 7.5, 15)
    return (m / "out_proj").linear(m.fused(swoosh_r, x))


def feed_forward(m: Module, x: Tensor) -> Tensor:
    x = (m / "hidden_balancer").balance((m / "in_proj").linear(x), 0.3, 1, 0.75, 5)
    x = (m / "out_proj").linear((m / "dropout").drop_channels(m.fused(swoosh_l, x)))
    return (m / "out_whiten").whiten(x, 7.5, 15)


def layer(m: Module, frames: Frames, first: Tensor, skip_rate: float) -> Tensor:
    mixing = m.at((0, 0.2), (4000, 0.05), (16000, 0))
    feeding = m.at((0, 0.1), (4000, 0.01), (50000, 0))
    attends = m.kept("attention_skip", first, mixing)
    weights = attention_weights(m / "self_attn_weights", frames, first)
    x = first + feed_forward(m / "feed_forward1", first)
    y = nonlinear_attention(m / "nonlin_attention", x, weights[:, 0])
    y = (m / "balancer_na").balance(y, 0.3, 0.7, m.at((0, 0.004), (4000, 0.02)), 100, chance=0.05)
    x = x.addcmul(y, attends)
    for i in (1, 2):
        x = x.addcmul(self_attention(m / f"self_attn{i}", x, weights), attends)
        y = convolution(m / f"conv_module{i}", frames, x)
        x = x.addcmul(y, m.kept(f"conv{i}_skip", x, mixing))
        y, least = feed_forward(m / f"feed_forward{i + 1}", x), m.at((0, 0), (4000, 0.1 * i))
        y = (m / f"balancer_ff{i + 1}").balance(y, 0.3, 0.7, least, 2 * i, chance=0.05)
        x = x.addcmul(y, m.kept(f"ff{i + 1}_skip", x, feeding))
        x = (m / "bypass_mid").bypass(first, x) if i == 1 else x
    x = (m / "norm").bias_norm((m / "balancer1").balance(x, 0.45, 0.55, 0.2, 4))
    x = (m / "bypass").bypass(first, x, m.kept("layer_skip", x, skip_rate))
    return (m / "whiten").whiten((m / "balancer2").balance(x, 0.45, 0.55, 0.1, 4), 4, 12)


@dataclass
class Utterances:
    lengths: Tensor
    chunk: int
    context: int
    keeps_middle: Tensor
    keeps_top: Tensor


def layers(m: Module, u: Utterances, stack: int, x: Tensor) -> Tensor:
    factor, depth, heads, unmasked = (
        of_stack(m.model, key, stack)
        for key in (
            "downsampling_factor",
            "num_encoder_layers",
            "num_heads",
            "encoder_unmasked_dim",
        )
    )
    (_, count, width), chunk = x.shape, x.shape[1]
    times = torch.arange(count, device=x.device) * factor
    is_real = times < u.lengths[:, None]
    is_hidden = ~is_real[:, None, None]
    if u.chunk > 0:
        chunk, back = min(u.chunk // factor, count), times[:, None] // u.chunk - times // u.chunk
        most = count if u.context < 0 else max(u.context // u.chunk, 1)
        is_hidden = is_hidden | (back < 0) | (back > most)
    codes = offset_codes(count, m.model["pos_dim"], m.batch["features"])
    codes = (m / "encoder_pos").dropout(codes, 0.15, *codes.shape)
    frames = Frames(heads, chunk, is_real[..., None], is_hidden, codes)
    channels, top = torch.arange(width, device=x.device), unmasked + (width - unmasked) // 2
    mask = torch.where(channels < top, u.keeps_middle, u.keeps_top).masked_fill(
        channels < unmasked, 1
    )
    x, span = x * mask, 4000 / (len(m.model["downsampling_factor"]) + 1)
    for i in range(depth):
        start = span * (stack + 1 + i / depth)
        skip_rate = m.at((start, 0.5), (start + span / depth, 0.035 * factor**0.5))
        x = layer(m / "layers" / i, frames, x, skip_rate) * mask
    return x


def encode(m: Module, x: Tensor, lengths: Tensor) -> Tensor:
    chunk, context = (
        m.model[key][int(m.chance(name) * len(m.model[key]))] if m.model.get("causal") else -1
        for key, name in (("chunk_size", "chunk_size"), ("left_context_frames", "left_context"))
    )
    middle = m.kept("feature_mask1", x, 0.125)
    u = Utterances(lengths, chunk, context, middle, middle * m.kept("feature_mask2", x, 0.125))
    widest = x[..., :0]
    for i, factor in enumerate(m.model["downsampling_factor"]):
        stack, width = m / "encoders" / i, of_stack(m.model, "encoder_dim", i)
        x = F.pad(x, (0, width - x.shape[-1]))
        if factor == 1:
            x = layers(stack, u, i, x)
        else:
            y = layers(stack / "encoder", u, i, (stack / "downsample").downsample(x))
            y = y[:, :, None].expand(-1, -1, factor, -1).flatten(1, 2)
            x = (stack / "out_combiner").bypass(x, y[:, : x.shape[1]])
        widest = torch.cat([x, widest[..., width:]], -1)
    return (m / "downsample_output").downsample(widest)


def loss(m: Module) -> Tensor:
    """Of the first step, as far as the weight of the consistency loss goes."""
    views = [m.batch["features"]]
    if m.model.get("use_cr_ctc"):
        views.append(m.batch["second_features"])
    lengths, tokens, token_lens = (
        torch.cat([m.batch[name]] * len(views)) for name in ("feature_lens", "tokens", "token_lens")
    )
    x = encode(m / "encoder", embed(m / "encoder_embed", torch.cat(views)), (lengths - 7) // 2)
    lengths, head = ((lengths - 7) // 2 + 1) // 2, m / "ctc_output"
    y = (head / 1).linear((head / 0).dropout(x, 0.1, *x.shape)).log_softmax(-1)
    total = F.ctc_loss(y.transpose(0, 1), tokens, lengths, token_lens, reduction="sum")
    if len(views) == 2:
        other = y.detach().roll(len(y) // 2, 0)
        divergence = F.kl_div(y, other, reduction="none", log_target=True).sum(-1)
        is_real = torch.arange(y.shape[1], device=y.device) < lengths[:, None]
        total = total + 0.2 / m.model["warm_step"] * divergence[is_real].sum()
    return total / len(views)
