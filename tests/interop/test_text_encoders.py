"""The t5 and clip plugins against Transformers, on published weights where the hub has them."""

import json
from pathlib import Path

import pytest
import safetensors.torch
import tokenizers
import torch
import transformers
from huggingface_hub import snapshot_download
from program import trainhost
from prompts import SENTENCES, as_tensor, varied_prompts

PROMPTS = varied_prompts(3000)
TINY_T5 = dict(d_model=4, d_kv=2, d_ff=4, num_layers=1, num_heads=1)
SMALL_CLIP = dict(hidden_size=8, intermediate_size=12, num_hidden_layers=2, num_attention_heads=2)


@pytest.fixture(scope="module")
def flan():
    try:
        return snapshot_download(
            "google/flan-t5-small", allow_patterns=["*.json", "spiece.model", "model.safetensors"]
        )
    except OSError as problem:
        pytest.skip(f"the hub cannot be reached: {problem}")


def predict(plugin, folder, prompts, options=""):
    safetensors.torch.save_file({"text": as_tensor(prompts)}, "in.safetensors")
    trainhost(
        f"predict --plugin {plugin} --set model.pretrained={folder} {options} "
        "--batch in.safetensors --output out"
    )
    return safetensors.torch.load_file("out/prediction.safetensors")


def tokenize(tokenizer, prompts, length):
    return tokenizer(
        prompts, padding="max_length", max_length=length, truncation=True, return_tensors="pt"
    )


def assert_same_tokens(ours, theirs, prompts):
    differ = (ours["input_ids"] != theirs.input_ids).any(1).nonzero().flatten()
    assert [prompts[i] for i in differ] == []


def assert_close(ours, theirs):
    assert ours.shape == theirs.shape
    assert (ours - theirs).norm() < 1e-5 * theirs.norm()


@torch.no_grad()
def test_t5_equals_transformers_on_the_published_weights(flan):
    tokens = tokenize(transformers.AutoTokenizer.from_pretrained(flan), SENTENCES, 128)
    ours = predict("t5", flan, SENTENCES)
    assert_same_tokens(ours, tokens, SENTENCES)
    assert torch.equal(ours["attention_mask"], tokens.attention_mask)
    model = transformers.T5EncoderModel.from_pretrained(flan)
    assert_close(ours["last_hidden_state"], model(**tokens).last_hidden_state)


def test_t5_gives_the_same_tokens_from_either_file(flan):
    transformers.T5EncoderModel(transformers.T5Config(**TINY_T5)).save_pretrained("tiny")
    Path("tiny/tokenizer.json").symlink_to(f"{flan}/tokenizer.json")
    tokens = tokenize(transformers.AutoTokenizer.from_pretrained(flan), PROMPTS, 48)
    for folder in flan, "tiny":
        options = f"--set predict.max_length=48 --set model.tokenizer={folder}"
        assert_same_tokens(predict("t5", "tiny", PROMPTS, options), tokens, PROMPTS)


@torch.no_grad()
def test_t5_reads_an_encoder_in_shards_of_bfloat16(flan):
    torch.manual_seed(0)
    sizes = dict(d_model=12, d_kv=5, d_ff=20, num_layers=2, num_heads=3)
    buckets = dict(relative_attention_num_buckets=12, relative_attention_max_distance=81)
    config = transformers.T5Config(**sizes, **buckets, feed_forward_proj="gated-gelu")
    model = transformers.T5EncoderModel(config).eval().bfloat16()
    model.save_pretrained("shards", max_shard_size="2KB")
    assert Path("shards/model.safetensors.index.json").exists()
    ours = predict("t5", "shards", SENTENCES, f"--set model.tokenizer={flan}")
    theirs = model.float()(ours["input_ids"], ours["attention_mask"])
    assert_close(ours["last_hidden_state"], theirs.last_hidden_state)


def write_clip_vocabulary(folder, merges):
    """Learns merges from the prompts, and lays the pieces out as CLIP's are."""
    peer = transformers.CLIPTokenizer().backend_tokenizer
    alphabet = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=512 + merges, end_of_word_suffix="</w>", show_progress=False
    )
    peer.train_from_iterator(PROMPTS, trainer)
    pairs = json.loads(peer.to_str())["model"]["merges"]
    pieces = [*alphabet, *(c + "</w>" for c in alphabet), *dict.fromkeys(map("".join, pairs))]
    pieces += ["<|startoftext|>", "<|endoftext|>"]
    Path(folder, "vocab.json").write_text(json.dumps({p: i for i, p in enumerate(pieces)}))
    lines = ["#version: 0.2", *map(" ".join, pairs), ""]
    Path(folder, "merges.txt").write_text("\n".join(lines), encoding="utf-8")
    return len(pieces)


@pytest.mark.parametrize("pad, activation", [("<|endoftext|>", "quick_gelu"), ("!", "gelu")])
@torch.no_grad()
def test_clip_equals_transformers_on_random_weights(pad, activation):
    Path("clip").mkdir()
    size = write_clip_vocabulary("clip", 2000)
    Path("clip/tokenizer_config.json").write_text(json.dumps({"pad_token": pad}))
    torch.manual_seed(0)
    config = transformers.CLIPTextConfig(
        **SMALL_CLIP, vocab_size=size, hidden_act=activation, bos_token_id=0, eos_token_id=2
    )
    model = transformers.CLIPTextModelWithProjection(config).eval()
    model.save_pretrained("clip")
    tokens = tokenize(transformers.CLIPTokenizer.from_pretrained("clip"), PROMPTS, 77)
    ours = predict("clip", "clip", PROMPTS)
    assert_same_tokens(ours, tokens, PROMPTS)
    theirs = model(tokens.input_ids[:100])
    for name in "last_hidden_state", "text_embeds":
        assert_close(ours[name][:100], theirs[name])
