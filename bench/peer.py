"""PyTorch's side of the benchmarks, which the other scripts start as processes of its own."""

import argparse
import importlib
import itertools
import json
import time
from pathlib import Path
from types import ModuleType

import torch
from harness import MODELS
from models import Tensors, Workload
from safetensors.torch import load_file, save_file

BATCH = "batches/000.safetensors"
LEARNING_RATE = 1e-4
DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16}


def make_weights(model: ModuleType, workload: Workload, device: str) -> Tensors:
    """The same for every call. None starts at zero, which would hide what lies behind it."""
    torch.manual_seed(1)
    weights = {}
    for name, shape in model.shapes(workload.model).items():
        is_norm_scale = len(shape) == 1 and name.endswith(".weight")
        value = 0.02 * torch.randn(shape, device=device) + is_norm_scale
        weights[name] = value.requires_grad_(name not in getattr(model, "FROZEN", ()))
    return weights


def write_run(model: ModuleType, workload: Workload) -> None:
    Path(BATCH).parent.mkdir(exist_ok=True)
    save_file(model.make_batch(workload), BATCH)
    config = {
        "model": workload.model,
        "dataset": {"plugin": "replay", "path": "batches"},
        "optimizer": {"plugin": "adamw", "lr": LEARNING_RATE},
        "loggers": [{"plugin": "csv"}],
        "train": {"clip_grad": workload.clip_grad},
        "checkpoint": {"every": 0},
    }
    Path("run.json").write_text(json.dumps(config))


def write_expected(model: ModuleType, workload: Workload) -> None:
    """What `trainhost grad --expect` needs to show that both programs do the same work."""
    weights, batch = make_weights(model, workload, "cpu"), load_file(BATCH)
    batch |= model.make_draws(workload.model, batch)
    loss = model.make_loss(workload.model, weights, batch, lambda function: function)()
    loss.backward()
    expected = {f"grad.{k}": v.grad.contiguous() for k, v in weights.items() if v.grad is not None}
    save_file(expected | {"loss": loss.detach()[None]}, "expected.safetensors")
    save_file(weights, "weights.safetensors")
    save_file(batch, "drawn.safetensors")


def train(model: ModuleType, workload: Workload, arguments: argparse.Namespace) -> None:
    """Until it is killed, with a row for each step as in trainhost's metrics.csv."""
    device, dtype = arguments.device, DTYPES[arguments.precision]
    weights = make_weights(model, workload, device)
    batch = {name: value.to(device, copy=True) for name, value in load_file(BATCH).items()}
    compiler = (lambda f: torch.compile(f, dynamic=False)) if arguments.compile else (lambda f: f)
    compute_loss = model.make_loss(workload.model, weights, batch, compiler)
    trained = [weight for weight in weights.values() if weight.requires_grad]
    optimizer = torch.optim.AdamW(trained, lr=LEARNING_RATE, fused=True)
    Path("run").mkdir()
    with open("run/metrics.csv", "w") as table:
        print("step,loss,skipped,elapsed", file=table)
        for step in itertools.count(1):
            optimizer.zero_grad()
            with torch.autocast(device, dtype, enabled=dtype != torch.float32):
                loss = compute_loss()
            loss.backward()
            if workload.clip_grad:
                torch.nn.utils.clip_grad_norm_(trained, workload.clip_grad)
            optimizer.step()
            print(f"{step},{loss.item()},0,{time.perf_counter()}", file=table, flush=True)


def describe_machine(device: str, precision: str) -> None:
    """With the best rate of a large matrix product, as the most that a step could reach."""
    side = 8192 if device == "cuda" else 1536
    a, b = torch.randn(2, side, side, device=device, dtype=DTYPES[precision])
    seconds = []
    for _ in range(8):
        began = time.perf_counter()
        (a @ b)[0, 0].item()
        seconds.append(time.perf_counter() - began)
    name = torch.cuda.get_device_name() if device == "cuda" else "the CPU"
    rate = 2 * side**3 / min(seconds)
    print(json.dumps({"torch": torch.__version__, "name": name, "flops_per_second": rate}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=["inputs", "expected", "train", "machine"])
    parser.add_argument("model", choices=MODELS)
    parser.add_argument("size")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--precision", choices=DTYPES, default="fp32")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--compile", action="store_true")
    parser.add_argument("--tenfold", choices=["batch", "length", "depth"])
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    torch.manual_seed(0)
    model = importlib.import_module(f"models.{arguments.model}")
    if arguments.size not in model.SIZES:
        parser.error(f"{arguments.model} has only the sizes {', '.join(model.SIZES)}")
    workload = model.GROWTH.tenfold(model.SIZES[arguments.size], arguments.tenfold)
    if arguments.job == "machine":
        describe_machine(arguments.device, arguments.precision)
    elif arguments.job == "train":
        train(model, workload, arguments)
    else:
        write_run(model, workload)
        if arguments.job == "expected":
            write_expected(model, workload)


if __name__ == "__main__":
    main()
