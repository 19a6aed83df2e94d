"""Running trainhost, and comparing what it writes with PyTorch's tensors."""

import os
import subprocess
from collections.abc import Mapping

import safetensors.torch
import torch

Tensors = Mapping[str, torch.Tensor]

FLOATS = [torch.float64, torch.float32, torch.float16, torch.bfloat16]
INTEGERS = [torch.int64, torch.int32, torch.int16, torch.int8]
UNSIGNED = [torch.uint64, torch.uint32, torch.uint16, torch.uint8, torch.bool]


def trainhost(line: str, status: int = 0) -> str:
    """Returns its messages. The C locale is the hardest on names that are not ASCII."""
    result = subprocess.run(
        [os.environ["TRAINHOST_HOST"], *line.split()],
        env={**os.environ, "LC_ALL": "C"},
        capture_output=True,
        encoding="utf-8",
        timeout=120,
    )
    assert result.returncode == status, result.stderr
    return result.stderr


def read_by_trainhost(path: str, options: str = "--all") -> Tensors:
    trainhost(f"weights convert {path} read.safetensors --overwrite {options}")
    return safetensors.torch.load_file("read.safetensors")


def assert_same(actual: Tensors, expected: Tensors) -> None:
    torch.testing.assert_close(dict(actual), dict(expected), rtol=0, atol=0, equal_nan=True)


def every_kind() -> dict[str, torch.Tensor]:
    torch.manual_seed(0)
    values = torch.randn(3, 5, 7, dtype=torch.float64) * 30
    return {
        **{str(dtype): values.to(dtype).clone() for dtype in FLOATS + INTEGERS},
        **{str(dtype): values.abs().long().to(dtype) for dtype in UNSIGNED},
        "beyond_double": torch.tensor([2**63 - 1, -(2**63)]),
        "not_finite": torch.tensor([torch.inf, -torch.inf, torch.nan]),
        "scalar": torch.tensor(2.5),
        "empty": torch.zeros(2, 0, 3),
        "eight_axes": torch.randn(2, 1, 2, 1, 2, 1, 2, 3),
        "several_blocks": torch.randn(300, 1001),
        "größe.重み": torch.ones(2),
    }


def small_model() -> torch.nn.Module:
    return torch.nn.Sequential(torch.nn.Linear(4, 3), torch.nn.BatchNorm1d(3))
