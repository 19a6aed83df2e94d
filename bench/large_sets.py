"""Makes large datasets out of few files: folders that link to one folder give all the paths."""

import gzip
import io
import math
import os
import random
import shutil
import struct
import tarfile
import wave
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path

from harness import output_of

FOLDER_FILES = 1000
ANY_PART = "@@@@@"
WORDS = "the a of and to in he was that it his her with as had for morning river nothing window"
CHOOSER = random.Random(0)
TEXTS = [" ".join(CHOOSER.choices(WORDS.split(), k=14)) for _ in range(FOLDER_FILES)]
TEXT_BYTES = sum(map(len, TEXTS)) / len(TEXTS)
SECONDS = 6
WINDOW = 128


@dataclass
class Made:
    path: str
    own_bytes: float  # of a sample's absolute path, id and text


@dataclass
class Case:
    dataset: str
    make: Callable[[Path, int], Made]


def write_array(path: Path, shape: tuple[int, ...]) -> None:
    """Zeros in NumPy's format, which take no room on the disk."""
    header = f"{{'descr': '<f4', 'fortran_order': False, 'shape': {shape}}}".ljust(117) + "\n"
    path.write_bytes(b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header.encode())
    os.truncate(path, path.stat().st_size + 4 * math.prod(shape))


def write_sample(path: Path) -> None:
    if path.suffix == ".npy":
        write_array(path, (16, 1, 8, 8))
    elif path.suffix == ".wav":
        with wave.open(str(path), "wb") as sound:
            sound.setparams((1, 2, 8000, 0, "NONE", ""))
            sound.writeframes(CHOOSER.randbytes(2 * 8000 * SECONDS))
    else:
        frames = "1" if path.suffix == ".jpg" else "30"
        source = ["-f", "lavfi", "-i", "testsrc2=size=64x64", "-frames:v", frames]
        output_of(["ffmpeg", *source, path.name], path.parent)


def link_files(folder: Path, count: int, ending: str) -> list[str]:
    """Makes set/PART/FILE for `count` files, and returns the parts."""
    write_sample(folder / f"sample{ending}")
    (folder / "files").mkdir()
    (folder / "set").mkdir()
    for i in range(FOLDER_FILES):
        os.link(folder / f"sample{ending}", folder / f"files/{i:08}{ending}")
    parts = [f"{i:05}" for i in range(count // FOLDER_FILES)]
    for part in parts:
        (folder / "set" / part).symlink_to("../files")
    return parts


def fields_of(number: int, ending: str) -> dict[str, str]:
    return {
        "path": f"set/{ANY_PART}/{number:08}{ending}",
        "id": f"u{ANY_PART}{number:03}",
        "text": TEXTS[number],
        "label": str(number % 400),
        "seconds": f"{SECONDS + number * 7919 % 4000 / 10000:.4f}",
    }


def make_folder(ending: str, folder: Path, count: int) -> Made:
    link_files(folder, count, ending)
    return Made("set", len(str(folder / fields_of(0, ending)["path"])))


def make_lists(ending: str, forms: dict[str, str], folder: Path, count: int) -> Made:
    """A form is any header, and after it a line with some of the fields."""
    parts = link_files(folder, count, ending)
    for name, form in forms.items():
        header, _, line = form.rpartition("\n")
        lines = "".join(line % fields_of(i, ending) + "\n" for i in range(FOLDER_FILES))
        with (folder / name).open("wb") as file:
            for text in chain([header + "\n"], (lines.replace(ANY_PART, part) for part in parts)):
                file.write(gzip.compress(text.encode(), 1) if ".gz" in name else text.encode())
    used, first = "".join(forms.values()), fields_of(0, ending)
    texts = TEXT_BYTES * ("%(text)" in used) + len(first["id"]) * ("%(id)" in used)
    return Made(next(iter(forms)), len(str(folder / first["path"])) + texts)


def make_tars(ending: str, folder: Path, count: int) -> Made:
    write_sample(folder / f"sample{ending}")
    with tarfile.open(folder / "shard.tar", "w", format=tarfile.USTAR_FORMAT) as tar:
        for i in range(FOLDER_FILES):
            for kind, data in (
                (ending, (folder / f"sample{ending}").read_bytes()),
                (".txt", TEXTS[i].encode()),
            ):
                member = tarfile.TarInfo(f"{i:08}{kind}")
                member.size = len(data)
                tar.addfile(member, io.BytesIO(data))
    (folder / "set").mkdir()
    for i in range(count // FOLDER_FILES):
        (folder / f"set/{i:05}.tar").symlink_to("../shard.tar")
    return Made("set", len(f"{0:08}{ending}") + TEXT_BYTES)


def make_recordings(shape: tuple[int, ...], folder: Path, count: int) -> Made:
    write_array(folder / "sample.npy", shape)
    (folder / "set").mkdir()
    for i in range(count // FOLDER_FILES):
        (folder / f"set/{i:05}.npy").symlink_to("../sample.npy")
    return Made("set", 0)


def listed(ending: str, name: str, form: str) -> Callable[[Path, int], Made]:
    return partial(make_lists, ending, {name: form})


def make(case: Case, folder: Path, count: int) -> Made:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    return case.make(folder, count)


CUT = (
    '{"id": "%(id)s", "start": 0, "duration": %(seconds)s, "channel": 0, "supervisions": [{"id": '
    '"%(id)s", "start": 0, "duration": %(seconds)s, "text": "%(text)s"}], "recording": {"id": '
    '"%(id)s", "sources": [{"type": "file", "channels": [0], "source": "%(path)s"}], '
    '"sampling_rate": 8000, "duration": %(seconds)s}, "type": "MonoCut"}'
)
KALDI = {"wav.scp": "%(id)s %(path)s", "text": "%(id)s %(text)s", "reco2dur": "%(id)s %(seconds)s"}
LATENT = '{"latent": "%(path)s", "text": "%(text)s", "shape": [16, 1, 8, 8]}'
UTTERANCE = '{"audio": "%(path)s", "text": "%(text)s", "duration": %(seconds)s}'

CASES = {
    "video-csv": Case("video", listed(".mp4", "a.csv", 'video,text\n%(path)s,"%(text)s"')),
    "video-jsonl": Case(
        "video", listed(".mp4", "a.jsonl", '{"video": "%(path)s", "text": "%(text)s"}')
    ),
    "video-classes": Case("video", listed(".mp4", "a.csv", "path,label\n%(path)s,c%(label)s")),
    "images-folder": Case("images", partial(make_folder, ".jpg")),
    "images-tars": Case("images", partial(make_tars, ".jpg")),
    "latents": Case("latents", listed(".npy", "a.jsonl", LATENT)),
    "speech-jsonl": Case("speech", listed(".wav", "a.jsonl", UTTERANCE)),
    "speech-lhotse": Case("speech", listed(".wav", "a.jsonl.gz", CUT)),
    "speech-kaldi": Case("speech", partial(make_lists, ".wav", KALDI)),
    "eeg-windows": Case("eeg", partial(make_recordings, (8, FOLDER_FILES * WINDOW))),
    "eeg-trials": Case("eeg", partial(make_recordings, (FOLDER_FILES, 8, WINDOW))),
}
