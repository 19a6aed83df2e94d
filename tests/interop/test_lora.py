"""LoRA against Hugging Face's PEFT, in both directions."""

import json
from pathlib import Path

import peer
import peft
import pytest
import torch
from models import dit, videomae
from program import trainhost
from safetensors.torch import load_file, save_file
from torch import nn
from torch.nn import functional as F

WIDTH, HEADS, CLASSES, CLIPS, DROPOUT = 12, 2, 6, 3, 0.25
CUBE = (2, 4, 4)
CONFIG = {
    "model": {
        "plugin": "videomae",
        "img_size": 8,
        "patch_size": 4,
        "num_frames": 4,
        "encoder_embed_dim": WIDTH,
        "encoder_depth": 2,
        "encoder_num_heads": HEADS,
        "qkv_bias": False,
        "num_classes": CLASSES,
    },
    "dataset": {"plugin": "shapes", "frames": 4, "height": 8, "width": 8},
    "lora": {
        "rank": 3,
        "alpha": 5,
        "dropout": DROPOUT,
        "targets": ["*.qkv", "*.proj", "blocks.1.mlp"],
        "train_in_full": ["head", "*.fc1.bias"],
    },
    "optimizer": {"plugin": "adamw", "lr": 0.03},
    "train": {"steps": 4, "batch_size": 4, "init": "base.safetensors"},
}


def holding(**modules):
    return nn.ModuleDict(modules)


class Classifier(nn.Module):
    """VideoMAE's, under upstream's names."""

    def __init__(self):
        super().__init__()
        self.patch_embed = holding(proj=nn.Conv3d(3, WIDTH, CUBE, CUBE))
        self.blocks = nn.ModuleList(
            holding(
                norm1=nn.LayerNorm(WIDTH, 1e-6),
                attn=holding(qkv=nn.Linear(WIDTH, 3 * WIDTH, False), proj=nn.Linear(WIDTH, WIDTH)),
                norm2=nn.LayerNorm(WIDTH, 1e-6),
                mlp=holding(fc1=nn.Linear(WIDTH, 4 * WIDTH), fc2=nn.Linear(4 * WIDTH, WIDTH)),
            )
            for _ in range(2)
        )
        self.fc_norm = nn.LayerNorm(WIDTH, 1e-6)
        self.head = nn.Linear(WIDTH, CLASSES)

    def forward(self, video):
        x = self.patch_embed.proj(video).flatten(2).transpose(1, 2)
        x = x + videomae.positions(x.shape[1], WIDTH)
        for block in self.blocks:
            qkv = block.attn.qkv(block.norm1(x)).unflatten(2, (3, HEADS, -1))
            mixed = F.scaled_dot_product_attention(*qkv.permute(2, 0, 3, 1, 4))
            x = x + block.attn.proj(mixed.transpose(1, 2).flatten(2))
            x = x + block.mlp.fc2(F.gelu(block.mlp.fc1(block.norm2(x))))
        return self.head(self.fc_norm(x.mean(1)))


class NotedDropout(nn.Module):
    """Keeps its draw in the batch, under our name for it and in our layout."""

    def __init__(self, batch, layer):
        super().__init__()
        self.batch, self.name = batch, f"random.{layer}.lora_dropout.mask"

    def forward(self, x):
        draw = noted = torch.rand_like(x)
        if x.dim() == 5:
            for axis, size in enumerate(CUBE, 2):
                noted = noted.unfold(axis, size, size)
            noted = noted.movedim(1, 4).flatten(4).flatten(1, 3)
        self.batch[self.name] = noted.contiguous()
        return x * (draw >= DROPOUT) / (1 - DROPOUT)


@pytest.fixture
def base():
    """Its weights are whole bf16 numbers, so that holding them in that type changes nothing."""
    torch.manual_seed(0)
    model = Classifier().bfloat16().float()
    save_file(model.state_dict(), "base.safetensors")
    Path("run.json").write_text(json.dumps(CONFIG))
    return model


def assert_near(ours, theirs):
    assert (ours - theirs).norm() < 2e-5 * theirs.norm()


def assert_same_pass(model, weights):
    """With dropout. Gives the names of the gradients."""
    batch = {"video": torch.randn(CLIPS, 3, 4, 8, 8), "label": torch.tensor([5, 0, 2])}
    for name, module in model.base_model.model.named_modules():
        if isinstance(module, peft.tuners.lora.LoraLayer):
            module.lora_dropout["default"] = NotedDropout(batch, name)
    logits = model.requires_grad_()(batch["video"])
    F.cross_entropy(logits, batch["label"]).backward()
    save_file(batch, "batch.safetensors")
    trainhost(
        f"grad --config run.json --weights {weights} --batch batch.safetensors --out g.safetensors"
    )
    ours = load_file("g.safetensors")
    assert_near(ours["out.head"], logits)
    theirs = {}
    for name, parameter in model.base_model.model.named_parameters():
        for part in (".modules_to_save", ".default", ".base_layer"):
            name = name.replace(part, "")
        theirs[f"grad.{name}"] = parameter.grad
    names = [name for name in ours if name.startswith("grad.")]
    for name in names:
        assert_near(ours[name], theirs[name])
    return names


def assert_same_merge(model, weights, options=""):
    trainhost(f"weights export {weights} merged.safetensors --format upstream {options}")
    theirs = model.merge_and_unload().state_dict()
    torch.testing.assert_close(load_file("merged.safetensors"), dict(theirs), rtol=1e-6, atol=1e-6)


@pytest.mark.filterwarnings("error::UserWarning:peft")  # such as of missing keys
def test_peft_loads_our_adapters_and_gives_our_output_gradients_and_merge(base):
    trainhost("--config run.json --output run")
    trainhost("weights export run adapter --format peft")
    model = peft.PeftModel.from_pretrained(base, "adapter")
    config = model.peft_config["default"]
    assert (config.lora_dropout, config.modules_to_save) == (DROPOUT, ["head"])
    assert len(assert_same_pass(model, "run")) == 2 * 7 + 2 + 2
    assert_same_merge(model, "run")


@pytest.mark.parametrize("use_rslora", [False, True])
def test_we_load_what_peft_saves(base, use_rslora):
    config = peft.LoraConfig(
        r=4,
        lora_alpha=6,
        use_rslora=use_rslora,
        target_modules=["qkv", "fc2"],
        modules_to_save=["head"],
        init_lora_weights=False,
    )
    model = peft.get_peft_model(base, config)
    nn.init.normal_(model.head.modules_to_save["default"].weight)
    model.save_pretrained("adapter")
    ours = {"rank": 4, "alpha": 12 if use_rslora else 6, "dropout": DROPOUT}
    ours |= {"targets": ["*.qkv", "*.fc2"], "train_in_full": "head"}
    Path("run.json").write_text(json.dumps(CONFIG | {"lora": ours}))
    assert len(assert_same_pass(model, "adapter")) == 2 * 4 + 2
    assert_same_merge(model, "adapter", "--config run.json")


def skeleton(weights):
    """Modules that hold the weights under their names, and compute nothing."""
    root = nn.Module()
    for name, value in weights.items():
        *path, last = name.split(".")
        module = root
        for depth, part in enumerate(path, 1):
            if not hasattr(module, part):
                weight = weights.get(".".join([*path[:depth], "weight"]), torch.zeros(()))
                is_linear = weight.dim() == 2
                module.add_module(part, nn.Linear(*weight.T.shape) if is_linear else nn.Module())
            module = getattr(module, part)
        module.register_parameter(last, nn.Parameter(value.clone()))
    return root


@pytest.mark.filterwarnings("error::UserWarning:peft")
def test_peft_adapts_no_other_layer_whose_name_ends_alike():
    workload = dit.SIZES["tiny"]
    peer.write_run(dit, workload)
    save_file(peer.make_weights(dit, workload, "cpu"), "weights.safetensors")
    options = '--set lora.targets=["proj_out","*.to_q"] --set train.init=weights.safetensors'
    trainhost(
        f"--config run.json --output run --set train.steps=2 --set optimizer.lr=0.1 {options}"
    )
    trainhost("weights export run adapter --format peft")
    model = peft.PeftModel.from_pretrained(skeleton(load_file("weights.safetensors")), "adapter")
    assert len(model.base_model.targeted_module_names) == 3
    assert_same_merge(model, "run")
