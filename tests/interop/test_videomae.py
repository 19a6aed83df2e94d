"""VideoMAE against Hugging Face's Transformers, in both directions."""

import argparse
import json
from pathlib import Path

import pytest
import safetensors.torch
import torch
import transformers
from program import trainhost

SIZES = {
    "plugin": "videomae",
    "img_size": 24,
    "patch_size": 8,
    "num_frames": 6,
    "tubelet_size": 2,
    "encoder_embed_dim": 36,
    "encoder_depth": 11,
    "encoder_num_heads": 3,
    "decoder_embed_dim": 20,
    "decoder_depth": 2,
    "decoder_num_heads": 2,
    "mlp_ratio": 2.5,
}
CLIPS, TOKENS, HIDDEN, CLASSES = 3, 27, 20, 6
VARIANTS = [
    {"normlize_target": True},
    {"normlize_target": False, "qkv_bias": False},
    {"num_classes": CLASSES},
    {"num_classes": CLASSES, "k_bias": True},
]


def write_config(variant):
    config = {
        "model": {**SIZES, **variant},
        "dataset": {"plugin": "shapes", "frames": 6, "height": 24, "width": 24},
        "optimizer": {"plugin": "adamw", "lr": 0.01},
        "train": {"steps": 5, "batch_size": 4},
    }
    Path("run.json").write_text(json.dumps(config))


def model_class(variant):
    if "num_classes" in variant:
        return transformers.VideoMAEForVideoClassification
    return transformers.VideoMAEForPreTraining


def assert_same_pass(model, weights):
    torch.manual_seed(1)
    video = torch.randn(CLIPS, 3, 6, 24, 24)
    mask = torch.rand(CLIPS, TOKENS).argsort(1) < HIDDEN
    labels = torch.tensor([5, 0, 2])
    batch = {"video": video, "random.mask": mask.to(torch.uint8), "label": labels}
    safetensors.torch.save_file(batch, "batch.safetensors")
    trainhost(
        f"grad --config run.json --weights {weights} --batch batch.safetensors --out g.safetensors"
    )
    ours = safetensors.torch.load_file("g.safetensors")
    classifies = "out.head" in ours
    targets = {"labels": labels} if classifies else {"bool_masked_pos": mask}
    theirs = model.eval()(video.transpose(1, 2), **targets)
    # Their last norm has an epsilon of 1e-5 whatever the config says.
    torch.testing.assert_close(ours["loss"][0], theirs.loss, rtol=1e-4, atol=0)
    logits = ours["out.head" if classifies else "out.decoder.head"]
    assert (logits - theirs.logits).norm() < 1e-4 * logits.norm()


@pytest.mark.parametrize("variant", VARIANTS)
def test_transformers_loads_our_export_and_gives_our_loss(variant):
    write_config(variant)
    trainhost("--config run.json --output run")
    trainhost("weights export run hf --format hf")
    model, report = model_class(variant).from_pretrained("hf", output_loading_info=True)
    assert not any(report.values()), report
    assert_same_pass(model, "run")


def random_model(variant):
    config = transformers.VideoMAEConfig(
        image_size=24,
        patch_size=8,
        num_frames=6,
        hidden_size=36,
        num_hidden_layers=11,
        num_attention_heads=3,
        intermediate_size=90,
        decoder_hidden_size=20,
        decoder_num_hidden_layers=2,
        decoder_num_attention_heads=2,
        decoder_intermediate_size=50,
        qkv_bias=variant.get("qkv_bias", True),
        norm_pix_loss=variant.get("normlize_target", True),
        use_mean_pooling="num_classes" in variant,
        num_labels=CLASSES,
    )
    torch.manual_seed(0)
    model = model_class(variant)(config)
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.add_(0.1 * torch.randn_like(parameter))
    return model


@pytest.mark.parametrize("variant", VARIANTS)
def test_we_load_what_transformers_saves_and_give_its_loss(variant):
    write_config(variant)
    model = random_model(variant)
    model.save_pretrained("hf", max_shard_size="200KB")
    assert_same_pass(model, "hf")
    torch.save(model.state_dict(), "pytorch_model.bin")
    assert_same_pass(model, "pytorch_model.bin")


def test_key_biases_change_nothing():
    write_config(VARIANTS[0])
    model = random_model(VARIANTS[0])
    tensors = model.state_dict()
    for name, weight in list(tensors.items()):
        if name.endswith("key.weight"):
            tensors.setdefault(name.replace("weight", "bias"), torch.randn(len(weight)))
    torch.save(tensors, "biased.pt")
    assert_same_pass(model, "biased.pt")


def test_a_bare_encoder_starts_a_classifier():
    write_config(VARIANTS[2])
    encoder = random_model(VARIANTS[0]).videomae
    encoder.save_pretrained("hf")
    trainhost("--config run.json --output run --set train.init=hf --set optimizer.lr=0")
    ours = safetensors.torch.load_file("run/model.safetensors")
    theirs = encoder.state_dict()["encoder.layer.10.attention.attention.value.weight"]
    assert torch.equal(ours["blocks.10.attn.qkv.weight"][72:], theirs)


def test_an_export_comes_with_its_preprocessing():
    write_config(VARIANTS[2])
    trainhost("--config run.json --output run")
    trainhost("weights export run hf --format hf")
    processor = transformers.VideoMAEImageProcessor.from_pretrained("hf")
    frames = [torch.full((3, 30, 40), 255, dtype=torch.uint8)] * 6
    pixels = processor(frames, return_tensors="pt").pixel_values
    assert pixels.shape == (1, 6, 3, 24, 24)
    assert pixels[0, 0, 0, 0, 0].item() == pytest.approx((1 - 0.485) / 0.229)


def test_upstream_finds_the_weights_under_model():
    write_config(VARIANTS[0])
    trainhost("--config run.json --output run")
    trainhost("weights export run out.pth --format upstream")
    torch.testing.assert_close(
        torch.load("out.pth", weights_only=True),
        {"model": safetensors.torch.load_file("run/model.safetensors")},
    )


def test_a_backbone_of_a_deepspeed_run_starts_a_classifier():
    write_config(VARIANTS[0])
    trainhost("--config run.json --output encoder")
    own = safetensors.torch.load_file("encoder/model.safetensors")
    tensors = {name.replace("encoder.", "backbone."): value for name, value in own.items()}
    torch.save({"module": tensors, "args": argparse.Namespace(lr=1.0)}, "states.pt")
    write_config(VARIANTS[2])
    trainhost("--config run.json --output run --set train.init=states.pt --set optimizer.lr=0")
    ours = safetensors.torch.load_file("run/model.safetensors")
    assert torch.equal(ours["blocks.3.attn.q_bias"], own["encoder.blocks.3.attn.q_bias"])
