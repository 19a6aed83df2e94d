"""`--resume` with a checkpoint that PyTorch saved must go on as PyTorch itself would."""

import json

import pytest
import torch
from program import trainhost
from safetensors.torch import load_file, save_file
from torch import nn


class Mlp(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList([nn.Linear(5, 4), nn.Linear(4, 4), nn.Linear(4, 4)])
        self.head = nn.Linear(4, 3)

    def forward(self, x):
        for layer in self.layers:
            x = nn.functional.gelu(layer(x))
        return self.head(x)


def by_decay(model):
    return [
        {"params": [p for p in model.parameters() if p.dim() == 1], "weight_decay": 0},
        {"params": [p for p in model.parameters() if p.dim() > 1]},
    ]


OPTIMIZERS = {
    "adamw": (torch.optim.AdamW, {"lr": 0.05, "weight_decay": 0.1}),
    "sgd": (torch.optim.SGD, {"lr": 0.1, "momentum": 0.9, "weight_decay": 0.1}),
}


def train_in_pytorch(folder, plugin, make_groups):
    """Saves checkpoint.pt after 4 of 8 steps, and gives the final weights and their mean."""
    torch.manual_seed(0)
    model = Mlp()
    make, settings = OPTIMIZERS[plugin]
    optimizer = make(make_groups(model), **settings)
    (folder / "batches").mkdir()
    snapshots = []

    def mean():
        return {k: torch.stack([s[k] for s in snapshots]).mean(0) for k in snapshots[0]}

    for step in range(1, 9):
        batch = {"x": torch.randn(6, 5), "label": torch.randint(3, (6,))}
        save_file(batch, folder / f"batches/{step}.safetensors")
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(batch["x"]), batch["label"]).backward()
        optimizer.step()
        snapshots.append({k: v.double() for k, v in model.state_dict().items()})
        if step == 4:
            saved = {
                "model": {f"module.{k}": v for k, v in model.state_dict().items()},
                "model_avg": mean(),
                "optimizer": optimizer.state_dict(),
                "grad_scaler": {"scale": 512.0},
                "batch_idx_train": step,
            }
            torch.save(saved, folder / "checkpoint.pt")
    config = {
        "output": "run",
        "model": {"plugin": "mlp", "input": "x", "width": 4, "depth": 3, "classes": 3},
        "dataset": {"plugin": "replay", "path": "batches"},
        "optimizer": {"plugin": plugin, **settings},
        "averaging": [{"plugin": "running_mean", "every": 1}, {"plugin": "ema"}],
        "train": {"steps": 8},
    }
    (folder / "run.json").write_text(json.dumps(config))
    return model.state_dict(), mean()


def resume():
    return trainhost("--config run.json --resume checkpoint.pt")


@pytest.mark.parametrize("plugin", OPTIMIZERS)
def test_training_goes_on_as_in_pytorch(tmp_path, plugin):
    weights, mean = train_in_pytorch(tmp_path, plugin, by_decay)
    said = resume()
    assert "the optimizer's state for 8 parameters; step 4; model_avg" in said
    assert "not taken over: the loss scale 512, which only fp16 uses; ema" in said
    torch.testing.assert_close(load_file(tmp_path / "run/model.safetensors"), dict(weights))
    ours = load_file(tmp_path / "run/model-running_mean.safetensors")
    torch.testing.assert_close(ours, {k: v.float() for k, v in mean.items()})


def test_ranks_take_over_their_parts(tmp_path):
    weights, _ = train_in_pytorch(tmp_path, "adamw", by_decay)
    for batch in list((tmp_path / "batches").iterdir()):  # each rank gets the same one
        (tmp_path / f"batches/{batch.stem}b.safetensors").symlink_to(batch)
    trainhost("--config run.json --resume checkpoint.pt --ranks 2 --set parallel.strategy=zero3")
    torch.testing.assert_close(load_file(tmp_path / "run/model.safetensors"), dict(weights))


def test_fp16_goes_on_with_the_loss_scale(tmp_path):
    train_in_pytorch(tmp_path, "adamw", by_decay)
    trainhost("--config run.json --resume checkpoint.pt --set train.precision=fp16")
    manifest = json.loads((tmp_path / "run/checkpoint-8/manifest.json").read_text())
    assert manifest["scaler"]["scale"] == 512


def last_layer_first(model):
    named = list(model.named_parameters())
    return [
        {"params": [x for x in named if ("layers.2" in x[0]) == is_it]} for is_it in (True, False)
    ]


def test_state_of_uncertain_owner_is_left_out_and_listed(tmp_path):
    def unnamed(model):
        return [{"params": [p for _, p in group["params"]]} for group in last_layer_first(model)]

    train_in_pytorch(tmp_path, "adamw", unnamed)
    said = resume()
    assert "state for 3 parameters" in said
    assert "state for layers.2.weight starts afresh" in said


def test_names_in_the_file_settle_the_owner(tmp_path):
    train_in_pytorch(tmp_path, "adamw", last_layer_first)
    assert "state for 8 parameters" in resume()
