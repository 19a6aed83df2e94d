"""SpecAugment's time warp against PyTorch's bicubic interpolation, which lhotse uses."""

import json
import wave
from pathlib import Path

import safetensors.torch
import torch
from program import trainhost

REACH = 8


def features(augmentation):
    dataset = {"plugin": "speech", "path": "a.wav", "time_warp": REACH, "time_masks": 0}
    dataset |= {"frequency_masks": 0, "spec_augment": augmentation, "spec_augment_probability": 1}
    Path("run.json").write_text(json.dumps({"dataset": dataset, "train": {"batch_size": 4}}))
    trainhost("data --config run.json --output out --overwrite")
    return safetensors.torch.load_file("out/000.safetensors")["features"]


def resized(frames, count):
    size = (count, frames.shape[1])
    return torch.nn.functional.interpolate(frames[None, None], size, mode="bicubic")[0, 0]


def test_the_warp_resizes_both_sides_of_a_frame():
    torch.manual_seed(0)
    with wave.open("a.wav", "wb") as file:
        file.setparams((1, 2, 16000, 0, "NONE", ""))
        file.writeframes((3000 * torch.randn(6400)).short().numpy().tobytes())
    Path("a.txt").write_text("a")
    plain = features("none")[0]
    length = len(plain)
    warps = torch.stack(
        [
            torch.cat([resized(plain[:old], new), resized(plain[old:], length - new)])
            for old in range(REACH + 1, length - REACH)
            for new in range(old - REACH, old + REACH + 1)
        ]
    )
    warped = features("standard")
    assert (warped - plain).abs().max() > 1
    for utterance in warped:
        assert (warps - utterance).abs().amax((1, 2)).min() < 1e-4
