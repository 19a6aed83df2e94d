"""The alignment losses and the searches: against PyTorch's CTC, against a list of every alignment,
and against plain loops over the whole lattice."""

import functools
import itertools
import json
import math
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from models import zipformer as bench
from peers import linear_shapes
from peers import zipformer as peer
from program import trainhost
from safetensors.torch import load_file, save_file

MODEL = bench.TINY | {
    "downsampling_factor": [1],
    "num_encoder_layers": [1],
    "encoder_dim": [16],
    "num_heads": [2],
    "cnn_module_kernel": [3],
    "vocab_size": 7,
    "use_transducer": True,
    "decoder_dim": 12,
    "joiner_dim": 10,
    "context_size": 2,
    "prune_range": 3,
    "lm_scale": 0.25,
    "am_scale": 0,
    "simple_loss_scale": 0.5,
    "warm_step": 4,
}


def spread(name, shape):
    """Every layer keeps the size of its input, so that the frames differ and no bias rules."""
    if name.endswith("embedding.weight"):
        return 1
    # With one certain alignment, rounding would choose between windows that both hold it.
    gain = 0.7 if name.startswith(("encoder.", "simple")) else 2
    return gain / math.prod(shape[1:]) ** 0.5 if len(shape) > 1 else 0.1


def make_case(frames, token_lens, **options):
    """`frames` counts those of the encoder's output."""
    torch.manual_seed(len(str(options)))
    model, longest = MODEL | options, max(*token_lens, 1)
    size, width, joined = model["vocab_size"], model["decoder_dim"], model["joiner_dim"]
    shapes = bench.shapes(model) | {"decoder.embedding.weight": (size, width)}
    if model["context_size"] > 1:
        shapes["decoder.conv.weight"] = (width, 4, model["context_size"])
    shapes |= linear_shapes(
        {
            "joiner.encoder_proj": (16, joined),
            "joiner.decoder_proj": (width, joined),
            "joiner.output_linear": (joined, size),
            "simple_am_proj": (16, size),
            "simple_lm_proj": (width, size),
        }
    )
    weights = {name: torch.randn(shape) * spread(name, shape) for name, shape in shapes.items()}
    tokens = torch.randint(1, size, (len(frames), longest))
    batch = {
        "features": torch.randn(len(frames), 4 * max(frames) + 7, 20),
        "feature_lens": 4 * torch.tensor(frames) + 7,
        "tokens": tokens * (torch.arange(longest) < torch.tensor(token_lens)[:, None]),
        "token_lens": torch.tensor(token_lens),
    }
    save_file(weights, "weights.safetensors")
    Path("run.json").write_text(
        json.dumps({"model": model, "train": {"init": "weights.safetensors"}})
    )
    weights = {name: value.double().requires_grad_() for name, value in weights.items()}
    return peer.Module(model, weights, batch | {"features": batch["features"].double()}, {})


def run(m, command, options=""):
    batch = m.batch | m.drawn | {"features": m.batch["features"].float()}
    save_file(batch, "batch.safetensors")
    trainhost(f"{command} --config run.json --batch batch.safetensors {options}")


def encode(m):
    lengths = (m.batch["feature_lens"] - 7) // 2
    x = peer.encode(m / "encoder", peer.embed(m / "encoder_embed", m.batch["features"]), lengths)
    return x, (lengths + 1) // 2


def decode(m, tokens, trains):
    def balance(name, x):
        return (m / name).balance(x, 0, 1, 0.5, 1, chance=0.05) if trains else x

    x = balance("balancer", m["embedding.weight"][tokens])
    if m.model["context_size"] == 1:
        return x
    x = F.pad(x.mT, (m.model["context_size"] - 1, 0))
    return balance("balancer2", F.conv1d(x, m["conv.weight"], groups=x.shape[1] // 4).mT.relu())


def join(m, frames, decoded):
    return (m / "output_linear").linear(torch.tanh(frames + (m / "decoder_proj").linear(decoded)))


# ---- One utterance's lattice: log-probabilities [frames, tokens + 1, vocabulary] ----


def by_listing(scores, tokens):
    steps, totals = len(scores) + len(tokens), []
    for emitting in itertools.combinations(range(steps - 1), len(tokens)):
        total, s = 0, 0
        for step in range(steps):
            total = total + scores[step - s, s, tokens[s] if step in emitting else 0]
            s += step in emitting
        totals.append(total)
    return -torch.stack(totals).logsumexp(0)


def by_recursion(scores, tokens, is_open=lambda t, s: True):
    reached = {(0, 0): [scores.new_zeros(())]}
    for t, s in itertools.product(range(len(scores)), range(len(tokens) + 1)):
        if (t, s) in reached and is_open(t, s):
            here = torch.stack(reached[t, s]).logsumexp(0)
            reached.setdefault((t + 1, s), []).append(here + scores[t, s, 0])
            if s < len(tokens):
                reached.setdefault((t, s + 1), []).append(here + scores[t, s, tokens[s]])
    return -reached[len(scores), len(tokens)][0]


def window_starts(scores, tokens, width):
    scores = scores.detach().requires_grad_()
    (uses,) = torch.autograd.grad(-by_recursion(scores, tokens), scores)
    entering = F.pad(uses[..., 1:].sum(-1), (1, 0))
    kept = uses[..., 0].unfold(1, width, 1).sum(-1)
    starts = (kept - entering[:, : kept.shape[1]]).argmax(1).tolist()
    starts[-1] = max(len(tokens) + 1 - width, 0)
    for t in reversed(range(len(starts) - 1)):
        starts[t] = max(min(starts[t:]), 0)
    for t in reversed(range(len(starts) - 1)):
        starts[t] = max(starts[t], starts[t + 1] - (width - 1))
    return [min(start, t * (width - 1)) for t, start in enumerate(starts)]


def by_pruning(simple, joined, tokens, width):
    starts = window_starts(simple, tokens, width)
    return by_recursion(joined, tokens, lambda t, s: 0 <= s - starts[t] < width)


def expected_losses(m, lists_everything):
    x, frames = encode(m)
    tokens, token_lens, model = m.batch["tokens"], m.batch["token_lens"], m.model
    decoded = decode(m / "decoder", F.pad(tokens, (1, 0)), trains=True)
    am = (m / "simple_am_proj").linear(x)[:, :, None]
    lm = (m / "simple_lm_proj").linear(decoded)[:, None]
    simple = (
        (1 - model["lm_scale"] - model["am_scale"]) * (am + lm).log_softmax(-1)
        + model["lm_scale"] * lm.log_softmax(-1)
        + model["am_scale"] * (am + lm.softmax(-1).mean((0, 2)).log()).log_softmax(-1)
    )
    projected = (m / "joiner" / "encoder_proj").linear(x)
    joined = join(m / "joiner", projected[:, :, None], decoded[:, None]).log_softmax(-1)
    needed = 1 + int((token_lens / frames).ceil().max())
    width = min(max(model["prune_range"], needed), tokens.shape[1] + 1)
    losses = {"simple_loss": 0, "pruned_loss": 0}
    for i, (count, length) in enumerate(zip(frames, token_lens, strict=True)):
        said, first, second = tokens[i, :length], simple[i, :count], joined[i, :count]
        losses["simple_loss"] += (by_listing if lists_everything else by_recursion)(first, said)
        losses["pruned_loss"] += (
            by_listing(second, said) if lists_everything else by_pruning(first, second, said, width)
        )
    if not model["use_ctc"]:
        return losses
    head = m / "ctc_output"
    y = (head / 1).linear((head / 0).dropout(x, 0.1, *x.shape)).log_softmax(-1).transpose(0, 1)
    return losses | {"ctc_loss": F.ctc_loss(y, tokens, frames, token_lens, reduction="sum")}


def check_gradients(m, devices, lists_everything=False):
    m.batch.update({f"random.decoder.balancer{i}.coin": torch.tensor(0.0) for i in ("", 2)})
    losses = expected_losses(m, lists_everything)
    warm = min(1 / m.model["warm_step"], 1)
    loss = (
        (1 - warm * (1 - m.model["simple_loss_scale"])) * losses["simple_loss"]
        + (0.1 + 0.9 * warm) * losses["pruned_loss"]
        + 0.2 * losses.get("ctc_loss", 0)
    )
    gradients = torch.autograd.grad(loss, list(m.weights.values()), materialize_grads=True)
    frames = (m.batch["feature_lens"] // 4).sum()
    expected = {f"grad.{k}": v.contiguous() for k, v in zip(m.weights, gradients, strict=True)}
    expected |= {
        f"metric.{name}": (value / frames).detach()[None] for name, value in losses.items()
    }
    save_file(expected | {"loss": loss.detach()[None]}, "expected.safetensors")
    for device in devices:
        run(m, "grad", f"--out g.safetensors --expect expected.safetensors --set device={device}")


@pytest.mark.parametrize("prune_range", [4, 100])
def test_a_window_that_covers_everything_gives_the_sum_of_all_alignments(prune_range):
    m = make_case([6, 1, 4, 5], [3, 1, 0, 2], prune_range=prune_range, lm_scale=0)
    check_gradients(m, ["reference", "cpu"], lists_everything=True)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"prune_range": 2, "warm_step": 1},
        {"prune_range": 5, "context_size": 1, "simple_loss_scale": 0.3},
        {"am_scale": 0.2, "lm_scale": 0.1, "context_size": 3},
    ],
    ids=str,
)
def test_pruned_gradients(options):
    check_gradients(make_case([21, 13, 2, 9, 17], [9, 7, 1, 0, 3], **options), ["reference", "cpu"])


def test_windows_widen_for_more_tokens_than_they_could_pass():
    m = make_case([9, 2], [3, 7], prune_range=2, use_ctc=False)
    m.weights = {name: value for name, value in m.weights.items() if "ctc" not in name}
    check_gradients(m, ["cpu"])


def test_ctc_over_a_long_utterance_with_repeats():
    m = make_case([400, 333], [150, 90], vocab_size=4, use_transducer=False)
    m.weights = {name: m.weights[name] for name in bench.shapes(m.model)}
    loss = peer.loss(m)
    names = ["ctc_output.1.weight", "ctc_output.1.bias", "encoder_embed.out.weight"]
    gradients = torch.autograd.grad(loss, [m.weights[name] for name in names])
    run(m, "grad", "--out g.safetensors --set device=cpu")
    ours = load_file("g.safetensors")
    assert ours["loss"].item() == pytest.approx(loss.item(), rel=1e-5)
    for name, gradient in zip(names, gradients, strict=True):
        assert (ours[f"grad.{name}"] - gradient).norm() < 2e-4 * gradient.norm()


# ---- Searches ----


def predict(m, **options):
    settings = " ".join(f"--set predict.{key}={value}" for key, value in options.items())
    run(m, "predict", f"--output heard {settings}")
    out = load_file("heard/prediction.safetensors")
    return out, [
        tuple(row[:n].tolist()) for row, n in zip(out["tokens"], out["token_lens"], strict=True)
    ]


def test_ctc_greedy_search():
    out, heard = predict(make_case([30, 1, 12], [1, 1, 1]), head="ctc")
    for scores, count, tokens in zip(out["ctc_log_probs"], out["encoded_lens"], heard, strict=True):
        labels = scores[:count].argmax(-1).unique_consecutive()
        assert tokens == tuple(labels[labels > 0].tolist())
    assert heard[0]


def test_a_wide_ctc_beam_finds_the_likeliest_string():
    m = make_case([7, 6, 1, 7, 5, 7, 7, 7], [1] * 8, vocab_size=3)
    flatter = {k: v / 8 if "ctc" in k else v for k, v in load_file("weights.safetensors").items()}
    save_file(flatter, "weights.safetensors")
    out, heard = predict(m, head="ctc", search="beam", beam=255)
    for scores, count, tokens in zip(out["ctc_log_probs"], out["encoded_lens"], heard, strict=True):
        chances = {}
        for path in itertools.product(range(3), repeat=count):
            spelt = tuple(label for label, _ in itertools.groupby(path) if label)
            chances[spelt] = chances.get(spelt, 0) + math.exp(scores[range(count), path].sum())
        assert chances[tokens] == pytest.approx(max(chances.values()), rel=1e-5)
    assert heard != predict(m, head="ctc")[1]


def search_transducer(m, frames, width, blank_penalty):
    @functools.cache
    def decoded(tokens):
        return decode(m / "decoder", torch.tensor([[0, *tokens]]), trains=False)[0, -1]

    beam = {(): 0.0}
    for frame in frames.double():
        offers = []
        for tokens, score in beam.items():
            logits = join(m / "joiner", frame, decoded(tokens))
            logits[0] -= blank_penalty
            for token, step in enumerate(logits.log_softmax(0).tolist()):
                offers.append((score + step, (*tokens, token) if token else tokens))
        beam = {}
        for score, tokens in sorted(offers, reverse=True)[:width]:
            beam[tokens] = math.log(math.exp(beam.get(tokens, -math.inf)) + math.exp(score))
    return max(beam, key=lambda tokens: beam[tokens] / (len(tokens) + m.model["context_size"]))


@pytest.mark.parametrize("context_size", [1, 2, 3])
def test_transducer_searches(context_size):
    m, found = make_case([25, 1, 14, 20], [1] * 4, context_size=context_size), set()
    for search, width, penalty in [
        ("greedy", 1, 0),
        ("greedy", 1, -1.5),
        ("beam", 4, -1.5),
        ("beam", 9, 0),
    ]:
        out, heard = predict(m, search=search, beam=max(width, 2), blank_penalty=penalty)
        frames = [row[:n] for row, n in zip(out["joiner_frames"], out["encoded_lens"], strict=True)]
        with torch.no_grad():
            assert heard == [search_transducer(m, x, width, penalty) for x in frames]
        found.add(tuple(heard))
    assert len(found) == 4
