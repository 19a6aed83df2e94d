"""Small files in the place of those that the manual expects its reader to have."""

import json
import math
import shutil
import struct
import subprocess
import tarfile
from pathlib import Path

SOURCE = Path(__file__).parents[2]
REFERENCE = SOURCE / "tests/reference"


def ffmpeg(source, path, *options):
    subprocess.run(
        ["ffmpeg", "-v", "error", "-f", "lavfi", "-i", source, *options, path], check=True
    )


def copy(source, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(source, path)


def write_videos(home):
    ffmpeg("testsrc=size=96x64:rate=12:duration=3", home / "a.mp4", "-pix_fmt", "yuv420p")
    for name in ["bird.mp4", "clips/a.mp4", "my-classes/x/a.mp4", "my-classes/y/a.mp4"]:
        copy(home / "a.mp4", home / name)
    for name in ["bird_1", "car_1"]:
        copy(home / "a.mp4", home / f"my-clips/{name}.mp4")
        (home / f"my-clips/{name}.txt").write_text(f"a {name}")
    (home / "test.csv").write_text("a.mp4 1\n")
    copy(REFERENCE / "pyramid_flow/picture.png", home / "wall.jpg")


def write_recordings(home):
    def padded(width, *values):
        return "".join(str(value).ljust(width) for value in values)

    seconds, rate = 8, 128
    head = padded(8, 0) + padded(80, "", "") + padded(8, "01.01.20", "00.00.00", 768)
    head += padded(44, "") + padded(8, seconds, 1) + padded(4, 2)
    head += padded(16, "Fz", "Cz") + padded(80, "", "") + padded(8, "uV", "uV")
    head += padded(8, -99, -99, 99, 99) * 2 + padded(80, "", "")
    head += padded(8, rate, rate) + padded(32, "", "")
    samples = [round(90 * math.sin(i / 5)) for i in range(2 * seconds * rate)]
    (home / "a.edf").write_bytes(head.encode() + struct.pack(f"<{len(samples)}h", *samples))
    for name in ["a.edf", "train/Subject00.edf", "val/Subject12.edf"]:
        copy(home / "a.edf", home / "recordings" / name)


def write_speech(home):
    for name in ["a.wav", "b.mp3", "a.flac"]:
        ffmpeg("sine=duration=0.8:sample_rate=8000", home / name)
    copy(home / "a.wav", home / "recording.wav")
    for word in ["one", "two"]:
        copy(home / "a.wav", home / f"data/train/{word}.wav")
        (home / f"data/train/{word}.txt").write_text(word)
    for name in ["train", "test"]:
        with tarfile.open(home / f"{name}.tar", "w") as tar:
            tar.add(home / "data/train", ".")
    for name in ["train", "held"]:
        (home / f"{name}.jsonl").write_text(json.dumps({"audio": "a.wav", "text": "one"}))


def write_models(home):
    parts = {
        "diffusion_transformer_384p": "pyramid_flow/flux",
        "causal_video_vae": "pyramid_flow/causal_video_vae",
        **dict.fromkeys(["text_encoder", "tokenizer"], "text/clip-legacy"),
        **dict.fromkeys(["text_encoder_2", "tokenizer_2"], "text/t5-relu"),
    }
    for name, case in parts.items():
        shutil.copytree(REFERENCE / case, home / "pyramid-flow-miniflux" / name)
    shutil.copytree(REFERENCE / "text/t5-gated", home / "flan-t5-small")
    copy(REFERENCE / "pyramid_flow/flux-sampled.safetensors", home / "in.safetensors")


def write_all(home):
    for write in [write_videos, write_recordings, write_speech, write_models]:
        write(home)
    copy(SOURCE / "LICENSE", home / "book.txt")
    (home / "book.txt").write_text((home / "book.txt").read_text() * 4)
    copy(SOURCE / "examples/mlp.json", home / "run.json")
    shutil.copytree(SOURCE / "examples", home / "examples")
