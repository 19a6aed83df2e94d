"""The eeg dataset against MNE, NumPy and PyTorch."""

import json
from pathlib import Path

import mne
import numpy as np
import pytest
import torch
from PIL import Image
from program import trainhost
from safetensors.numpy import load_file
from torchvision.transforms.functional import center_crop, resize

SHARED = Path(__file__).resolve().parents[3] / "shared/data"
NAMES = ["Fp1", "Cz", "O2"]

needs_shared = pytest.mark.skipif(not SHARED.exists(), reason="needs ../shared")


def inspected(path):
    trainhost(f"inspect {path} --plugin eeg --out seen.safetensors")
    seen = load_file("seen.safetensors")
    return {name.removeprefix("channel."): values for name, values in seen.items()}


def assert_reads_as_mne(path, leave_out=()):
    raw = mne.io.read_raw(path, verbose="error").drop_channels(list(leave_out))
    seen = inspected(path)
    assert sorted(seen) == sorted(raw.ch_names)
    ours = np.stack([seen[name] for name in raw.ch_names])
    np.testing.assert_allclose(ours, raw.get_data() * 1e6, rtol=1e-7, atol=1e-9)


def first_batch(size, **options):
    config = {
        "dataset": {"plugin": "eeg", "window_start": "fixed", **options},
        "train": {"steps": 1, "batch_size": size, "shuffle": False},
    }
    Path("run.json").write_text(json.dumps(config))
    trainhost("data --config run.json --output batches --overwrite")
    return load_file("batches/000.safetensors")


def noise(*shape):
    return np.random.default_rng(0).normal(0, 20, shape)


@needs_shared
def test_real_recordings():
    paths = sorted(SHARED.glob("eeg/*/*.edf"))
    assert len(paths) == 17
    for path in paths:
        assert_reads_as_mne(path)


@needs_shared
def test_biosemi():
    assert_reads_as_mne(SHARED / "awkward/eeg/biosemi.bdf", ["Status"])


@pytest.mark.parametrize("path", ["a.edf", "a.bdf", "a.vhdr"])
def test_what_mne_exports(path):
    info = mne.create_info([*NAMES, "ECG"], 250, ["eeg"] * 3 + ["ecg"])
    raw = mne.io.RawArray(noise(4, 1000) * 1e-6, info, verbose="error")
    raw.set_annotations(mne.Annotations([1.0], [0.5], ["blink"]))
    raw.export(path, verbose="error")
    assert_reads_as_mne(path, ["ECG"])


@needs_shared
def test_standardised_windows():
    path = SHARED / "eeg/val/Subject12_1.edf"
    whole = mne.io.read_raw(path, verbose="error").get_data()
    whole = (whole - whole.mean(1, keepdims=True)) / whole.std(1, keepdims=True)
    ours = first_batch(60, path=str(path), length=128)["eeg"]
    np.testing.assert_allclose(np.hstack(ours), whole, atol=2e-6)


@needs_shared
def test_resampled_windows_join_up():
    """The filters differ near the Nyquist frequency, so only what lies well below is compared."""
    path = SHARED / "eeg/original/S003R01.edf"
    raw = mne.io.read_raw(path, preload=True, verbose="error").pick(
        ["Cz..", "T7.."], verbose="error"
    )
    theirs = raw.resample(128, npad=1000, verbose="error").get_data() * 1e6
    ours = first_batch(
        61, path=str(path), length=128, rate=128, channels=["Cz", "T3"], scaling="microvolts"
    )["eeg"]
    difference = mne.filter.filter_data(np.hstack(ours) - theirs, 128, None, 40, verbose="error")
    assert np.abs(difference[:, 256:-256]).max() < 1e-3 * theirs.std()


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["<f2", ">f4", "<f8", ">i2", "i1", "<i4", "<i8"])
def test_arrays(dtype, order):
    values = np.asarray(noise(2, 3, 50).astype(dtype), order=order)
    np.save("a.npy", values)
    ours = first_batch(2, path="a.npy", length=50, scaling="microvolts")["eeg"]
    np.testing.assert_array_equal(ours, values.astype(np.float32))


@pytest.mark.parametrize("zipped", [True, False])
def test_the_dictionary_as_the_original_prepares_it(zipped):
    lengths = [500, 491, 512]
    records = [
        {"eeg": torch.randn(length, 5).T, "label": i, "image": 2 - i, "subject": 4}
        for i, length in enumerate(lengths)
    ]
    content = {"dataset": records, "labels": ["n1", "n2", "n3"], "images": ["n1_7", "n2_8", "n3_9"]}
    torch.save(content, "eeg.pth", _use_new_zipfile_serialization=zipped)
    features = {"n3_9": torch.randn(6, 2, 2).half(), "n1_7": torch.randn(6, 2, 2).half()}
    torch.save(features, "features.pt")
    batch = first_batch(
        3,
        path="eeg.pth",
        channel_count=12,
        windows="one",
        short_recordings="stretch",
        scaling="upstream",
        image_features="features.pt",
    )
    for ours, record, length in zip(batch["eeg"], records, lengths, strict=True):
        places = np.linspace(0, length - 1, 512)
        rows = [np.interp(places, np.arange(length), record["eeg"][c % 5]) for c in range(12)]
        np.testing.assert_allclose(ours, np.stack(rows) / 10, atol=1e-7)
    assert batch["label"].tolist() == [0, 1, 2]
    assert batch["image_valid"].tolist() == [True, False, True]
    np.testing.assert_array_equal(batch["image_features"][2], features["n1_7"].float())


@pytest.mark.parametrize("size", [(500, 375), (333, 500), (160, 120)])
def test_pictures_as_torchvision_prepares_them(size):
    np.save("a.npy", noise(2, 8))
    blotches = np.random.default_rng(0).integers(0, 256, (30, 40, 3), dtype=np.uint8)
    picture = Image.fromarray(blotches).resize(size)
    picture.save("a.png")
    ours = first_batch(1, path="a.npy", length=8, images=".")["image"][0]
    theirs = np.asarray(center_crop(resize(picture, 232), 224))
    assert np.abs(ours.astype(int) - theirs).max() <= 1
