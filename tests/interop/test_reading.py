"""trainhost reads what PyTorch, NumPy and safetensors write."""

import argparse
import json
import os
import zipfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from program import assert_same, every_kind, read_by_trainhost, small_model, trainhost

# ---- PyTorch ----


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
@pytest.mark.parametrize("as_zip", [True, False])
def test_every_type_view_and_protocol(protocol: int, as_zip: bool) -> None:
    base = torch.randn(4, 6, 5)
    tensors = every_kind() | {
        "permuted": base.permute(2, 0, 1),
        "sliced": base[1:, ::2, 3],
        "expanded": base[0, 0].expand(3, 5),
        "overlapping": base.flatten().unfold(0, 7, 3),
        "parameter": torch.nn.Parameter(base, requires_grad=False),
    }
    itself: list[object] = []
    itself.append(itself)
    foreign = [argparse.Namespace(a=1), Path("a"), {1}, frozenset({2}), bytearray(3), 2**80, itself]
    torch.save(
        {"foreign": foreign, "long": np.zeros(100_000), **tensors},
        "模型.pt",
        pickle_protocol=protocol,
        _use_new_zipfile_serialization=as_zip,
    )
    assert_same(read_by_trainhost("模型.pt"), tensors)


def test_a_zip_without_checksums() -> None:
    torch.serialization.set_crc32_options(False)
    try:
        torch.save(every_kind(), "in.pt")
    finally:
        torch.serialization.set_crc32_options(True)
    assert_same(read_by_trainhost("in.pt"), every_kind())


def test_a_zip_that_was_packed_again() -> None:
    base = torch.randn(50, 4)
    tensors = every_kind() | {"tail": base[40:], "head": base[:3].T}
    torch.save(tensors, "in.pt")
    with zipfile.ZipFile("in.pt") as old, zipfile.ZipFile("packed.pt", "w") as new:
        for name in reversed(old.namelist()):
            new.writestr(name, old.read(name), zipfile.ZIP_DEFLATED)
    assert_same(read_by_trainhost("packed.pt"), tensors)


def test_the_weights_are_found_in_a_training_checkpoint() -> None:
    model = small_model()
    optimizer = torch.optim.AdamW(model.parameters())
    model(torch.randn(2, 4)).sum().backward()
    optimizer.step()
    wrapped = torch.nn.DataParallel(model).state_dict()
    torch.save({"net": wrapped, "optimizer": optimizer.state_dict(), "epoch": 1}, "in.pt")
    assert_same(read_by_trainhost("in.pt", ""), model.state_dict())


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: torch.eye(2).to_sparse(), "_rebuild_sparse_tensor"),
        (lambda: torch.ones(2, device="meta"), "_rebuild_meta_tensor"),
        (lambda: torch.ones(2, dtype=torch.complex64), "complex64"),
        (lambda: torch.ones(2).to(torch.float8_e5m2), "float8_e5m2"),
        (lambda: torch.ones(2)._neg_view(), "negated"),
        (lambda: torch.ones([1] * 9), "too many axes"),
    ],
)
def test_an_unreadable_tensor_matters_only_among_the_weights(
    make: Callable[[], torch.Tensor], cause: str
) -> None:
    weights = {"w": torch.ones(2)}
    torch.save({"model": weights, "other": {"odd": make(), **weights}}, "in.pt")
    assert_same(read_by_trainhost("in.pt", ""), weights)
    assert cause in trainhost("weights convert in.pt out.pt --key other", status=2)
    assert "other/odd is left out" in trainhost("weights list in.pt")


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_whole_modules_are_refused_by_name() -> None:
    torch.save(small_model(), "module.pt")
    assert "Sequential" in trainhost("weights convert module.pt out.pt", status=2)
    torch.jit.script(small_model()).save("script.pt")
    assert "TorchScript" in trainhost("weights list script.pt", status=2)


def test_a_pickled_call_is_not_made() -> None:
    class MakesFolder:
        def __reduce__(self) -> tuple[object, ...]:
            return os.mkdir, ("made",)

    torch.save({"call": MakesFolder(), "w": torch.ones(2)}, "in.pt")
    assert_same(read_by_trainhost("in.pt"), {"w": torch.ones(2)})
    assert not Path("made").exists()


@pytest.mark.parametrize("save", [torch.save, safetensors.torch.save_file])
def test_shards(save: Callable[[object, str], None]) -> None:
    tensors = every_kind()
    weight_map = {name: f"shard-{i % 3}" for i, name in enumerate(tensors)}
    for shard in set(weight_map.values()):
        save({name: tensors[name] for name in tensors if weight_map[name] == shard}, shard)
    Path("index.json").write_text(json.dumps({"weight_map": weight_map}))
    assert_same(read_by_trainhost("index.json"), tensors)


def test_reading_a_zip_backwards_is_not_quadratic() -> None:
    tensors = {str(i): torch.randn(3) for i in range(20_000)}
    torch.save(tensors, "shard")
    weight_map = dict.fromkeys(reversed(tensors), "shard")
    Path("index.json").write_text(json.dumps({"weight_map": weight_map}))
    assert_same(read_by_trainhost("index.json"), tensors)  # or it times out


# ---- NumPy ----


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("byte_order", ["<", ">"])
@pytest.mark.parametrize("layout", ["C", "F"])
def test_npz(save: Callable[..., None], byte_order: str, layout: str) -> None:
    tensors = {name: t for name, t in every_kind().items() if t.dtype != torch.bfloat16}
    arrays = {name: tensor.numpy() for name, tensor in tensors.items()}
    arrays = {n: a.astype(a.dtype.newbyteorder(byte_order), layout) for n, a in arrays.items()}
    save("in.npz", objects=np.array([{}]), **arrays)
    assert_same(read_by_trainhost("in.npz"), tensors)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_npy(version: tuple[int, int]) -> None:
    tensor = torch.randn(3, 4)
    with open("in.npy", "wb") as file:
        np.lib.format.write_array(file, tensor.numpy(), version)
    assert_same(read_by_trainhost("in.npy"), {"tensor": tensor})


@pytest.mark.parametrize(
    ("dtype", "cause"), [(object, "Python objects"), ("U3", "<U3"), ([("a", "f4")], "records")]
)
def test_other_arrays_are_refused_by_name(dtype: np.dtype, cause: str) -> None:
    np.save("in.npy", np.zeros(2, dtype))
    assert cause in trainhost("weights list in.npy", status=2)
