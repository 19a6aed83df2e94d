"""The EEG autoencoder against PyTorch: its exported checkpoint, and features from a ResNet."""

import json
from pathlib import Path

import timm
import torch
from program import assert_same, trainhost
from safetensors.torch import load_file, save_file
from timm.models.vision_transformer import Block

SIZES = {
    "patch_size": 3,
    "embed_dim": 20,
    "depth": 2,
    "num_heads": 2,
    "decoder_embed_dim": 8,
    "decoder_depth": 1,
    "decoder_num_heads": 1,
    "mlp_ratio": 1.5,
}


def train(batch, **options):
    Path("batches").mkdir()
    save_file(batch, "batches/0.safetensors")
    config = {
        "model": {"plugin": "eeg_mae", **SIZES, **options},
        "dataset": {"plugin": "replay", "path": "batches"},
        "optimizer": {"plugin": "adamw", "lr": 0.02},
        "train": {"steps": 3},
    }
    Path("run.json").write_text(json.dumps(config))
    trainhost("--config run.json --output run")


def encode(checkpoint, signal, pooled):
    """From nothing but the checkpoint, as DreamDiffusion's later stage builds its encoder."""
    config, weights = checkpoint["config"], checkpoint["model"]
    width, size = config.embed_dim, config.patch_size
    encoder = torch.nn.ModuleDict(
        {
            "patch_embed": torch.nn.ModuleDict(
                {"proj": torch.nn.Conv1d(signal.shape[1], width, size, size)}
            ),
            "blocks": torch.nn.Sequential(
                *(
                    Block(
                        width,
                        config.num_heads,
                        config.mlp_ratio,
                        qkv_bias=True,
                        norm_layer=torch.nn.LayerNorm,
                    )
                    for _ in range(config.depth)
                )
            ),
            "norm": torch.nn.LayerNorm(width),
        }
    )
    assert not encoder.load_state_dict(weights, strict=False).missing_keys
    x = encoder.blocks(encoder.patch_embed.proj(signal).mT + weights["pos_embed"][:, 1:])
    return encoder.norm(x.mean(1) if pooled else x)


def test_the_export_holds_all_that_is_needed_to_give_our_embeddings():
    torch.manual_seed(0)
    signal = torch.randn(2, 5, 21)
    train({"eeg": signal}, focus_range=[3, 9])
    trainhost("weights export run checkpoint.pth --format upstream")
    checkpoint = torch.load("checkpoint.pth", weights_only=True)
    assert_same(checkpoint["model"], load_file("run/model.safetensors"))
    config = checkpoint["config"]
    assert (config.time_len, config.focus_range, config.use_nature_img_loss) == (21, [3, 9], False)
    for pooled in (False, True):
        trainhost(
            "predict --config run.json --weights checkpoint.pth --batch batches/0.safetensors "
            f"--output out --set predict.global_pool={pooled}"
        )
        ours = load_file("out/prediction.safetensors")["embeddings"]
        torch.testing.assert_close(ours, encode(checkpoint, signal, pooled), rtol=1e-5, atol=1e-5)


def test_images_train_as_their_stored_features_do():
    torch.manual_seed(0)
    resnet = timm.create_model("resnet50", zero_init_last=False).eval()
    torch.save(resnet.state_dict(), "resnet50.pth")
    images = torch.randint(256, (3, 32, 32, 3), dtype=torch.uint8)
    mean, deviation = (torch.tensor(resnet.default_cfg[key]) for key in ("mean", "std"))
    with torch.no_grad():
        pixels = ((images / 255 - mean) / deviation).permute(0, 3, 1, 2)
        (features,) = resnet.forward_intermediates(pixels, indices=[2], intermediates_only=True)
    batch = {"eeg": torch.randn(3, 5, 21), "image_valid": torch.tensor([True, False, True])}
    train(
        {**batch, "image": images},
        use_nature_img_loss=True,
        img_feature_size=4,
        img_encoder_weights="resnet50.pth",
    )
    assert not any("encoder" in name for name in load_file("run/model.safetensors"))
    save_file({**batch, "image_features": features.contiguous()}, "stored.safetensors")
    grad = "grad --config run.json --weights run"
    trainhost(
        f"{grad} --batch stored.safetensors --out g.safetensors "
        "--set model.img_encoder_weights=null"
    )
    trainhost(f"{grad} --batch batches/0.safetensors --expect g.safetensors")
