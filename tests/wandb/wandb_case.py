"""What the tests of the wandb logger share: a server, a folder, and a small run."""

import json
import os
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

from wandb_server import CREDENTIALS, KEY, Server

HOST = Path(os.environ["TRAINHOST_HOST"])
STEPS = 12
ALL_STEPS = list(range(1, STEPS + 1))
CONFIG = {
    "output": "run",
    "model": {"plugin": "exhibit"},
    "dataset": {"plugin": "numbers"},
    "optimizer": {"plugin": "sgd", "lr": 0.1},
    "train": {"batch_size": 1, "steps": STEPS},
    "log": {"samples_every": 4, "watch": "all", "watch_every": 6, "wait_seconds": 120},
    "loggers": [
        {"plugin": "wandb", "send_seconds": 0.0001, "retry_seconds": 0.002},
        {"plugin": "csv"},
    ],
}
TRAIN = "--config run.json --threads 1"
ENDLESS = f"{TRAIN} --set train.steps=100000000 --set checkpoint.every=100000000"
PLAIN = "--set log.samples_every=0 --set log.watch=off"


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.005)


class WandbCase(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        (self.folder / "run.json").write_text(json.dumps(CONFIG))
        self.serve()

    def serve(self, certificate=None):
        server = self.server = Server(certificate)
        self.addCleanup(server.close)
        self.addCleanup(lambda: self.assertEqual(server.violations, []))

    def start(self, line=TRAIN, **variables):
        environment = {
            **self.server.environment(self.folder),
            "TRAINHOST_PLUGIN_PATH": str(HOST.parents[1] / "tests/plugins"),
            "ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", ""),
            "TSAN_OPTIONS": os.environ.get("TSAN_OPTIONS", ""),
            **variables,
        }
        assert self.server.machine in environment["WANDB_BASE_URL"]
        process = subprocess.Popen(
            [HOST, *line.split()],
            cwd=self.folder,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
        )
        self.addCleanup(process.kill)
        return process

    def finish(self, process, status=0):
        """Returns the lines about wandb, having made sure that the key shows nowhere."""
        output = process.communicate(timeout=120)[0]
        self.assertEqual(process.returncode, status, output)
        files = [path for path in self.folder.glob("run/**/*") if path.is_file()]
        written = output.encode() + b"".join(path.read_bytes() for path in files)
        sent = b"".join(request.path.encode() + request.body for request in self.server.requests)
        for secret in KEY, CREDENTIALS:
            self.assertFalse(secret.encode() in written + sent, "the key got out")
        return [line for line in output.splitlines() if "wandb" in line.lower()]

    def trainhost(self, line=TRAIN, status=0, **variables):
        return self.finish(self.start(line, **variables), status)

    def has_trained(self):
        return (self.folder / "run/model.safetensors").exists()

    def assert_one(self, messages, *parts):
        self.assertEqual(len(messages), 1, messages)
        for part in parts:
            self.assertIn(part, messages[0])

    def assert_whole(self):
        run = self.server.run
        self.assertEqual(run.steps, ALL_STEPS)
        paths = [v["path"] for row in run.rows for v in row.values() if "'path'" in str(v)]
        self.assertEqual(len(paths), 6)
        self.assertEqual(set(run.files), set(paths))
        self.assertEqual(set(run.uploaded), set(paths))
        self.assertEqual(run.summary["_step"], STEPS)
        self.assertEqual(run.exit_codes[-1], 0)
