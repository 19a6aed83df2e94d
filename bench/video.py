"""Clips a second of processor time: the `video` dataset without its cache, PyAV and decord."""

import argparse
import importlib.util
import json
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any

from harness import BENCH, HOST, output_of, print_table

READ_SAMPLES = str(Path(HOST).parent.parent / "bench/read_samples")
PEERS = {"pyav": "av", "decord": "decord"}  # and their modules

Options = dict[str, Any]
VIDEOMAE = {"frames": 16, "stride": 4, "height": 224, "width": 224, "crop": "multi_scale"}
DIT = {"frames": 33, "stride": 1, "crop": "centre"}
# For each size of video, the options of each kind of clip.
WORK: dict[str, dict[str, Options]] = {
    "340x256": {"videomae": VIDEOMAE, "dit": DIT | {"height": 192, "width": 256}},
    "1280x720": {
        "videomae": VIDEOMAE | {"short_side": 256},
        "dit": DIT | {"height": 384, "width": 640},
    },
}
OWN_WORK: dict[str, Options] = {
    "videomae": VIDEOMAE | {"stride": 2, "height": 112, "width": 112},
    "dit": DIT | {"frames": 17, "height": 64, "width": 64},
}


def make_video(folder: Path, size: str, key_interval: int) -> None:
    """Ten seconds of a moving, grainy picture, with x264's default settings."""
    path = folder / "video.mp4"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        source = f"testsrc2=size={size}:rate=30:duration=10,noise=alls=6:allf=t"
        encoding = ["-c:v", "libx264", "-pix_fmt", "yuv420p", "-g", str(key_interval)]
        output_of(["ffmpeg", "-f", "lavfi", "-i", source, *encoding, path.name], folder)


def compare(folder: Path, work: Options, peers: list[str], clips: int, rounds: int) -> list[str]:
    """Each video's clips start in equal shares of it, so all programs decode as much."""
    videos = len(list(folder.glob("*.mp4")))
    each = -(-clips // videos)
    options = json.dumps(work | {"path": str(folder), "clips_per_video": each, "cache_mb": 0})
    programs = [[READ_SAMPLES, "video"]]
    programs += [[sys.executable, "-B", str(BENCH / "video_peer.py"), peer] for peer in peers]
    times = [
        [float(output_of([*p, options, str(each * videos)], folder).split()[-3]) for p in programs]
        for _ in range(rounds)
    ]
    cells = [f"{1000 / statistics.median(column):.1f}" for column in zip(*times, strict=True)]
    return [*cells, f"{statistics.median(min(row[1:]) / row[0] for row in times):.2f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--videos", type=Path, help="also a folder of small MP4s, 32 frames or more"
    )
    parser.add_argument("--keep", type=Path, help="where to keep the made videos for the next time")
    parser.add_argument("--key-interval", type=int, default=60, help="in frames")
    parser.add_argument("--clips", type=int, default=10, help="that each program reads in a round")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    if arguments.videos and not any(arguments.videos.glob("*.mp4")):
        parser.error(f"{arguments.videos} has no .mp4 file")
    peers = [peer for peer, module in PEERS.items() if importlib.util.find_spec(module)]
    if not peers or not importlib.util.find_spec("cv2"):
        sys.exit("this needs: pip install av decord opencv-python-headless")
    rows = [["videos", "clips", "trainhost", *peers, "ratio"]]
    with tempfile.TemporaryDirectory() as scratch:
        cases = []
        for size, work in WORK.items():
            folder = (arguments.keep or Path(scratch)) / f"{size}-{arguments.key_interval}"
            make_video(folder, size, arguments.key_interval)
            cases.append((size, folder, work))
        if arguments.videos:
            cases.append((arguments.videos.name, arguments.videos, OWN_WORK))
        for name, folder, work in cases:
            for kind, options in work.items():
                cells = compare(folder.resolve(), options, peers, arguments.clips, arguments.rounds)
                rows.append([name, kind, *cells])
    print_table(rows)


if __name__ == "__main__":
    main()
