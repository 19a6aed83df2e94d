"""Reads the clips that `read_samples video` reads, with PyAV or decord, and prints the same line.

    python bench/video_peer.py pyav|decord OPTIONS_AS_JSON COUNT

Both seek to the key frame, convert only the wanted frames, and scale them as they convert.
"""

import json
import random
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np

Options = dict[str, Any]
Size = tuple[int, int]  # height and width
Chooser = Callable[[int], range]  # the frames of a clip, from the length of its video

SCALES = [1, 0.875, 0.75, 0.66]
SCALE_PAIRS = [(a, b) for i, a in enumerate(SCALES) for b in SCALES[max(i - 1, 0) : i + 2]]


def scaled_size(stored: Size, options: Options) -> Size:
    scale = options.get("short_side", 0) / min(stored)
    if options["crop"] == "centre":
        scale = max(options["height"] / stored[0], options["width"] / stored[1])
    height, width = (int(side * (scale or 1) + 1e-6) for side in stored)
    return height, width


def read_with_pyav(path: Path, size: Size, choose: Chooser) -> list[np.ndarray]:
    import av

    pictures: list[np.ndarray] = []
    reformatter = av.video.reformatter.VideoReformatter()
    with av.open(path) as container:
        stream = container.streams.video[0]
        stream.thread_count = 1
        step = 1 / (stream.average_rate * stream.time_base)
        stamps = [stream.start_time + int(n * step - step / 2) for n in choose(stream.frames)]
        container.seek(int(stamps[0] + step - 1), stream=stream)
        for frame in container.decode(stream):
            if frame.pts >= stamps[len(pictures)]:
                scaled = reformatter.reformat(
                    frame, size[1], size[0], "rgb24", interpolation="BICUBIC", threads=1
                )
                pictures.append(scaled.to_ndarray())
            if len(pictures) == len(stamps):
                break
    return pictures


def read_with_decord(path: Path, size: Size, choose: Chooser) -> list[np.ndarray]:
    import decord

    reader = decord.VideoReader(str(path), height=size[0], width=size[1], num_threads=1)
    return list(reader.get_batch(list(choose(len(reader)))).asnumpy())


def cut(pictures: list[np.ndarray], options: Options) -> np.ndarray:
    whole, wanted = pictures[0].shape[:2], (options["height"], options["width"])
    part: tuple[int, ...] = wanted
    if options["crop"] == "multi_scale":
        part = tuple(int(min(whole) * scale) for scale in random.choice(SCALE_PAIRS))
    top, left = ((side - kept) // 2 for side, kept in zip(whole, part, strict=True))
    clip = np.empty((options["frames"], *wanted, 3), np.uint8)
    for picture, frame in zip(pictures, clip, strict=True):
        cv2.resize(picture[top : top + part[0], left : left + part[1]], wanted[::-1], frame)
    return clip


def chooser(options: Options, share: int) -> Chooser:
    def choose(length: int) -> range:
        span = (options["frames"] - 1) * options["stride"] + 1
        start = int((share + random.random()) * (length - span + 1) / options["clips_per_video"])
        return range(start, start + span, options["stride"])

    return choose


def stored_size(path: Path) -> Size:
    video = cv2.VideoCapture(str(path))
    return int(video.get(cv2.CAP_PROP_FRAME_HEIGHT)), int(video.get(cv2.CAP_PROP_FRAME_WIDTH))


def main() -> None:
    read = {"pyav": read_with_pyav, "decord": read_with_decord}[sys.argv[1]]
    options, count = json.loads(sys.argv[2]), int(sys.argv[3])
    cv2.setNumThreads(1)
    random.seed(0)
    paths = sorted(Path(options["path"]).glob("*.mp4"))
    videos = [(path, scaled_size(stored_size(path), options)) for path in paths]
    read(*videos[0], chooser(options, 0))  # so that the import is not timed
    start = time.process_time()
    for index in range(count):
        video, share = divmod(index, options["clips_per_video"])
        path, size = videos[video % len(videos)]
        cut(read(path, size, chooser(options, share)), options)
    print(f"samples 1 to {count}: {1000 * (time.process_time() - start) / count:.3g} ms each")


if __name__ == "__main__":
    main()
