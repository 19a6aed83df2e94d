"""Runs for the tests of loggers and of the report."""

import json
import os
import subprocess
import time
from pathlib import Path

HOST = Path(os.environ["TRAINHOST_HOST"])
MARKUP = '</script><img src=x onerror="document.title=\'run\'"> & <!-- \\ "quoted"'


def hostile_run(folder: str, steps: int, **sections: object) -> str:
    """Writes a config for tests/plugins/hostile.c, and returns the arguments that train it."""
    plugins = HOST.parents[1] / "tests" / "plugins"
    config = {
        "output": folder,
        "optimizer": {"plugin": "sgd", "lr": 0.01},
        "train": {"steps": steps, "batch_size": 1},
        "log": {"samples_every": 10, "watch": "all", "watch_every": 10},
        "loggers": [{"plugin": name} for name in ["csv", "jsonl", "tensorboard"]],
        "metadata": {MARKUP: MARKUP},
        **sections,
    }
    Path(f"{folder}.json").write_text(json.dumps(config))
    return f"--config {folder}.json --plugin {plugins}/hostile.so --plugin {plugins}/numbers.so"


def kill_after(arguments: str, table: Path, rows: int) -> int:
    """Kills a run once its table has so many rows. Returns the last step of that."""
    with subprocess.Popen([HOST, *arguments.split()], stderr=subprocess.DEVNULL) as process:
        deadline = time.monotonic() + 60
        while not table.exists() or table.read_text().count("\n") <= rows + 2:
            assert process.poll() is None and time.monotonic() < deadline
            time.sleep(0.01)
        time.sleep(0.2)  # for the other loggers
        process.kill()
    return int(table.read_text().splitlines()[-2].split(",")[0])
