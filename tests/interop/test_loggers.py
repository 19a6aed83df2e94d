"""What the loggers write, read by TensorBoard and pandas."""

import json
import re
import shutil
import subprocess
import sys
import time
import urllib.parse
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from logged import MARKUP, hostile_run, kill_after
from program import trainhost
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

STEPS = 60


@pytest.fixture
def resumed_run():
    """Killed well past its checkpoint of step 20, then resumed at another rate."""
    run = hostile_run("run", 20, checkpoint={"every": 0})
    trainhost(run)
    endless = f"{run} --set train.steps=100000000"
    assert kill_after(endless, Path("run/metrics.csv"), STEPS + 20) > STEPS
    trainhost(f"{run} --set train.steps={STEPS} --set optimizer.lr=0.5 --set model.late=true")
    return pd.read_csv("run/metrics.csv", index_col="step")


@contextmanager
def tensorboard(fast):
    command = [sys.executable, "-m", "tensorboard.main", "--logdir", "run", "--port", "0"]
    command += ["--host", "127.0.0.1", "--load_fast", fast, "--reload_interval", "1"]
    command += [
        "--samples_per_plugin",
        "scalars=100000,images=100000,text=100000,histograms=100000",
    ]
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            addresses = (re.search(r"http://127\.0\.0\.1:\d+", line) for line in server.stderr)
            address = next(found for found in addresses if found)[0]

            def get(route, **query):
                query = urllib.parse.urlencode({"run": "tensorboard", **query})
                with opener.open(f"{address}/data/plugin/{route}?{query}", timeout=60) as reply:
                    return reply.read()

            yield get
        finally:
            server.kill()  # it now and then misses a SIGTERM


def await_tag(get, tag, step):
    deadline = time.monotonic() + 60
    while (
        tag not in json.loads(get("scalars/tags")).get("tensorboard", {})
        or json.loads(get("scalars/scalars", tag=tag))[-1][1] != step
    ):
        assert time.monotonic() < deadline
        time.sleep(0.2)


@pytest.mark.parametrize("fast", ["true", "false"])
def test_the_server_shows_each_step_once(resumed_run, fast):
    every_tenth = list(range(10, STEPS + 1, 10))
    with tensorboard(fast) as get:
        await_tag(get, "train/late", STEPS)
        for column in ["loss", "lr", "=1+2"]:
            points = np.array(json.loads(get("scalars/scalars", tag=f"train/{column}")))
            assert list(points[:, 1]) == list(range(1, STEPS + 1))
            expected = resumed_run["'=1+2" if column == "=1+2" else column]
            np.testing.assert_allclose(points[:, 2], expected, rtol=1e-6)

        # The fast reader lists an image with quotes in its tag, but does not serve it.
        assert len(json.loads(get("images/images", tag=f"../{MARKUP}"))) == len(every_tenth)
        for tag, file in [("clip", "clip.gif"), ("image", "image.png")]:
            images = json.loads(get("images/images", tag=tag))
            assert [image["step"] for image in images] == every_tenth
            shown = get(
                "images/individualImage", **dict(urllib.parse.parse_qsl(images[-1]["query"]))
            )
            assert shown == Path(f"run/media/step-{STEPS:07}", file).read_bytes()

        histograms = json.loads(get("histograms/histograms", tag="parameters/<b>weight"))
        assert [step for _, step, _ in histograms] == every_tenth
        lines = Path("run/metrics.jsonl").read_text().splitlines()
        ours = json.loads(lines[-1])["_attachments"][0]
        bins = np.array(histograms[-1][2])
        assert list(bins[:, 2]) == ours["bins"]
        assert [bins[0, 0], bins[-1, 1]] == pytest.approx([ours["min"], ours["max"]])

        texts = json.loads(get("text/text", tag="text"))
        assert [text["step"] for text in texts] == every_tenth
        assert "# größe\n&lt;/script&gt;&lt;img" in texts[0]["text"]
        assert "optimizer.lr" in get("hparams/experiment", request="{}").decode()


def test_sync_makes_the_same_events(resumed_run):
    def points():
        events = EventAccumulator("run/tensorboard", size_guidance={"scalars": 0}).Reload()
        tags = ["train/loss", "epoch/loss"]
        return [[(point.step, point.value) for point in events.Scalars(tag)] for tag in tags]

    logged = points()
    assert [step for step, _ in logged[0]] == list(range(1, STEPS + 1))
    shutil.rmtree("run/tensorboard")
    for _ in range(2):
        trainhost("sync run --to tensorboard")
        assert points() == logged

    (file,) = Path("run/tensorboard").iterdir()
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    trainhost("sync run --to tensorboard")
    assert points() == logged

    trainhost(f"{hostile_run('run', 5)} --overwrite")
    assert [step for step, _ in points()[0]] == [1, 2, 3, 4, 5]


def test_pandas_reads_the_tables(resumed_run):
    table = resumed_run
    assert list(table.index) == list(range(1, STEPS + 1))
    assert list(table.columns[:4]) == ["loss", "lr", "grad_norm", "skipped"]
    assert list(table.columns[-4:]) == ["'=1+2", 'two\nlines, "quoted"', MARKUP, "late"]
    assert list(table["lr"]) == [0.01] * 20 + [0.5] * (STEPS - 20)
    assert table["late"].first_valid_index() == 21
    assert list(pd.read_csv("run/epochs.csv")["step"]) == list(range(4, STEPS + 1, 4))

    lines = pd.read_json("run/metrics.jsonl", lines=True).set_index("step")
    for column in ["loss", "lr", "late", 'two\nlines, "quoted"']:
        np.testing.assert_allclose(lines[column], table[column])
