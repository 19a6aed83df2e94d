"""PyTorch opens what trainhost writes."""

import os
import zipfile
from pathlib import Path

import pytest
import safetensors.torch
import torch
from program import FLOATS, assert_same, every_kind, read_by_trainhost, small_model, trainhost


@pytest.mark.parametrize("mmap", [False, True])
def test_pytorch_opens_every_type(mmap: bool) -> None:
    tensors = every_kind()
    safetensors.torch.save_file(tensors, "in.safetensors", {"trainhost.facts": "{}"})
    trainhost("weights convert in.safetensors out.pt")
    loaded = torch.load("out.pt", weights_only=True, mmap=mmap)
    assert_same(loaded, tensors)
    assert all(tensor.data_ptr() % 64 == 0 for tensor in loaded.values())
    assert zipfile.ZipFile("out.pt").testzip() is None  # torch itself checks no checksum


@pytest.mark.parametrize("dtype", FLOATS)
def test_an_export_rounds_as_pytorch_does_and_fits_the_model(dtype: torch.dtype) -> None:
    model = small_model()
    torch.save({"model": model.state_dict(), "epoch": 3}, "in.pt")
    name = str(dtype).removeprefix("torch.")
    trainhost(f"weights export in.pt out.pt --format upstream --dtype {name}")
    loaded = torch.load("out.pt", weights_only=True)
    assert list(loaded) == list(model.state_dict())
    assert_same(loaded, model.to(dtype).state_dict())
    small_model().load_state_dict(loaded, strict=True)


def test_more_members_than_a_plain_zip_can_count() -> None:
    row = torch.arange(66_000)
    torch.save({str(i): value for i, value in enumerate(row)}, "in.pt")
    trainhost("weights convert in.pt out.pt")
    assert torch.equal(torch.stack(list(torch.load("out.pt", weights_only=True).values())), row)
    trainhost("weights convert out.pt again.pt")
    assert Path("again.pt").read_bytes() == Path("out.pt").read_bytes()


@pytest.mark.skipif(os.environ.get("TRAINHOST_LARGE") != "1", reason="needs TRAINHOST_LARGE=1")
def test_past_4_gib_both_ways() -> None:
    large = torch.zeros(2**32 + 100, dtype=torch.uint8)
    large[[0, 2**31, -1]] = torch.tensor([1, 2, 3], dtype=torch.uint8)
    tensors = {"large": large, "beyond": torch.arange(5.0)}
    torch.save(tensors, "in.pt")
    trainhost("weights convert in.pt out.pt")
    os.remove("in.pt")
    for loaded in (torch.load("out.pt", weights_only=True, mmap=True), read_by_trainhost("out.pt")):
        assert all(torch.equal(loaded[name], tensors[name]) for name in tensors)
    os.remove("out.pt")
    os.remove("read.safetensors")
