"""The images dataset against Pillow, torchvision and timm."""

import json
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import torch
from PIL import Image, ImageOps
from program import trainhost
from timm.data.auto_augment import AugmentOp
from torchvision import datasets, transforms

BILINEAR = Image.Resampling.BILINEAR


def noise(height=61, width=83):
    levels = np.random.default_rng(0).normal((90, 130, 150), 22, (height, width, 3))
    return Image.fromarray(levels.clip(0, 255).astype(np.uint8))


def smooth(height=96, width=128):
    return noise(4, 5).resize((width, height), Image.Resampling.BICUBIC)


def batch(count=1, **options):
    config = {
        "dataset": {"plugin": "images", **options},
        "train": {"batch_size": count, "shuffle": False},
    }
    Path("run.json").write_text(json.dumps(config))
    trainhost("data --config run.json --output out --overwrite")
    return safetensors.numpy.load_file("out/000.safetensors")


def samples(count=1, **options):
    return batch(count, **options)["video"][:, 0]


def inspected(path):
    trainhost(f"inspect {path} --out seen.safetensors")
    return safetensors.numpy.load_file("seen.safetensors")["video"][0]


def distance(ours, theirs):
    assert ours.shape == np.asarray(theirs).shape
    return np.abs(ours.astype(int) - np.asarray(theirs)).max()


@pytest.mark.parametrize("size", [(61, 83), (90, 47), (333, 500)])
@pytest.mark.parametrize(("short_side", "side"), [(32, 32), (29, 24), (232, 224)])
def test_resize_and_centre_crop_are_torchvisions(size, short_side, side):
    image = noise(*size)
    image.save("a.png")
    theirs = transforms.CenterCrop(side)(transforms.Resize(short_side)(image))
    ours = samples(path="a.png", short_side=short_side, height=side, width=side)[0]
    assert distance(ours, theirs) == 0


def test_multi_scale_crops_are_the_130_of_videomae():
    image = noise()
    image.save("a.png")
    sides = [int(61 * scale) for scale in (1, 0.875, 0.75, 0.66)]
    sides = [44 if abs(side - 44) < 3 else side for side in sides]
    places = [(i, j) for i in range(5) for j in range(5) if i % 2 == j % 2]
    theirs = set()
    for a, width in enumerate(sides):
        for height in sides[max(a - 1, 0) : a + 2]:
            for i, j in places:
                left, top = i * ((83 - width) // 4), j * ((61 - height) // 4)
                part = image.crop((left, top, left + width, top + height))
                theirs.add(part.resize((44, 44), BILINEAR).tobytes())
    ours = samples(2000, path="a.png", crop="multi_scale", height=44, width=44)
    assert {sample.tobytes() for sample in ours} == theirs


def test_without_antialiasing_it_is_torchs_interpolation():
    image = noise(80, 80)
    image.save("a.png")
    whole = {"crop": "random_resized", "crop_area": [1, 1], "crop_aspect": [1, 1]}
    ours = samples(path="a.png", antialias=False, height=23, width=31, **whole)[0]
    planes = torch.tensor(np.asarray(image)).permute(2, 0, 1)[None].float()
    theirs = torch.nn.functional.interpolate(planes, (23, 31), mode="bilinear")
    assert distance(ours, theirs[0].permute(1, 2, 0).numpy()) <= 1  # each pass rounds to bytes


@pytest.mark.parametrize(
    ("ours", "theirs"),
    {
        "auto_contrast": "AutoContrast",
        "equalize": "Equalize",
        "invert": "Invert",
        "posterize": "PosterizeIncreasing",
        "solarize": "SolarizeIncreasing",
        "solarize_add": "SolarizeAdd",
        "color": "ColorIncreasing",
        "contrast": "ContrastIncreasing",
        "brightness": "BrightnessIncreasing",
        "sharpness": "SharpnessIncreasing",
        "rotate": "Rotate",
        "shear_x": "ShearX",
        "shear_y": "ShearY",
        "translate_x": "TranslateXRel",
        "translate_y": "TranslateYRel",
    }.items(),
)
def test_rand_augment_is_timms(ours, theirs):
    image = noise()
    image.save("a.png")
    settings = {"interpolation": Image.Resampling.BICUBIC, "img_mean": (128, 128, 128)}
    operation = AugmentOp(theirs, prob=0.5, magnitude=7, hparams=settings)
    expected = [operation(image) for _ in range(100)]
    options = {"rand_augment": 1, "augment_ops": ours, "augment_deviation": 0}
    seen = np.unique(samples(60, path="a.png", height=61, width=83, **options), axis=0)
    distances = np.array([[distance(one, other) for other in expected] for one in seen])
    assert distances.min(axis=0).max() == distances.min(axis=1).max() == 0


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGB", "RGBA"])
def test_every_kind_of_png_is_read_as_pillow_does(mode):
    noise().convert(mode).save("a.png")
    assert distance(inspected("a.png"), Image.open("a.png").convert("RGB")) == 0


@pytest.mark.parametrize(
    ("name", "mode", "options"),
    [
        ("a.jpg", "RGB", {}),
        ("a.jpg", "RGB", {"subsampling": 0}),
        ("a.jpg", "RGB", {"progressive": True}),
        ("a.jpg", "L", {}),
        ("a.jpg", "CMYK", {}),
        ("a.webp", "RGB", {}),
        ("a.webp", "RGBA", {"lossless": True}),
        ("a.bmp", "RGB", {}),
    ],
)
def test_other_formats_are_near_pillows(name, mode, options):
    smooth().convert(mode).save(name, **options)
    theirs = Image.open(name).convert("RGB")
    assert distance(inspected(name), theirs) <= 4
    small = samples(path=name, height=24, width=32)[0]
    assert distance(small, theirs.resize((32, 24), BILINEAR)) <= 4


def test_cmyk_with_black_ink():
    inks = np.dstack([np.asarray(smooth()), np.tile(np.arange(128, dtype=np.uint8), (96, 1))])
    Image.frombytes("CMYK", (128, 96), inks.tobytes()).save("a.jpg")
    assert distance(inspected("a.jpg"), Image.open("a.jpg").convert("RGB")) <= 4


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientations(name, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    smooth().save(name, exif=exif)
    assert distance(inspected(name), ImageOps.exif_transpose(Image.open(name))) <= 4


def test_folders_are_labelled_as_by_torchvision():
    for number, name in enumerate(["b/x", "10/x", "2/deep/x", "B/x", "b/y", "é/x"]):
        Path("set", name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (4, 4), (number, 0, 0)).save(f"set/{name}.png")
    ours = batch(6, path="set", height=4, width=4)
    theirs = {image.getpixel((0, 0))[0]: label for image, label in datasets.ImageFolder("set")}
    assert dict(zip(ours["video"][:, 0, 0, 0, 0], ours["label"], strict=True)) == theirs
