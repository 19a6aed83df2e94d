"""This build against what each release promised: see docs/releases.md."""

import csv
import os
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

from surface import Headers, interface, read_record

HERE = Path(__file__).parent
SOURCE = HERE.parents[1]
INCLUDE = SOURCE / "sdk/include"
BUILD = Path(os.environ["BUILD_DIR"])
HOST = BUILD / "bin/trainhost"
RELEASES = sorted(path.parent for path in HERE.glob("*/layout.txt"))
STRICT = ["-Wall", "-Wextra", "-Wno-missing-field-initializers", "-Werror"]


def breaches(old, new, shared):
    """`shared` has the names that cross the boundary."""
    found = []
    for name, fact in old.items():
        may_grow = (
            old.get(f"{name}.size") == "at 0, size_t" or name == "ThOption" or name not in shared
        )
        if name not in new or (new[name] != fact and not (fact.endswith(" bytes") and may_grow)):
            found.append(f"{name} was {fact}, and is {new.get(name, 'gone')}")
    for name in new.keys() - old.keys():
        owner = name.split(".")[0]
        if owner in shared and int(new[name].split()[1].rstrip(",")) < int(old[owner].split()[0]):
            found.append(f"{name} lies within the old size")
    return found


def losses(path):
    return [float(row["loss"]) for row in csv.DictReader(path.read_text().splitlines())]


class Releases(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.assertTrue(RELEASES)

    def run_here(self, *command, status=0, **variables):
        result = subprocess.run(
            command, cwd=self.folder, env=os.environ | variables, capture_output=True, text=True
        )
        self.assertEqual(result.returncode, status, result.stderr)
        return result.stdout + result.stderr

    def build_plugin(self, source, include, compiler=("cc",)):
        plugin = self.folder / f"{source.stem}.so"
        self.run_here(*compiler, "-shared", "-fPIC", "-I", include, source, "-lm", "-o", plugin)
        return plugin

    def edited_headers(self, header, old, new):
        include = Path(tempfile.mkdtemp(dir=self.folder))
        path = shutil.copytree(INCLUDE / "trainhost", include / "trainhost") / header
        self.assertIn(old, path.read_text())
        path.write_text(path.read_text().replace(old, new))
        return include

    def test_the_headers_keep_all_that_was_released(self):
        now = Headers(INCLUDE)
        for release in RELEASES:
            then, record = Headers(release / "include"), read_record(release / "layout.txt")
            self.assertEqual(then.layout(), record)
            self.assertEqual(breaches(then.source_facts(), now.source_facts(), record), [])
            if now.macros["TH_ABI_MINOR"] == then.macros["TH_ABI_MINOR"]:
                self.assertEqual(now.layout(), record, "raise TH_ABI_MINOR")

    def test_a_breach_would_show(self):
        now = Headers(INCLUDE)
        for header, old, new, expected in [
            ("averager.h", "} ThAverager;", "int64_t more; } ThAverager;", None),
            ("averager.h", "} ThAverager;", "bool more; } ThAverager;", "within the old size"),
            ("opcodes.h", "} ThAttributes;", "int64_t more; } ThAttributes;", "ThAttributes was"),
            ("scheduler.h", "double lr;", "int64_t lr;", "ThRates.lr was"),
            ("plugin.h", "TH_WARNING = 2", "TH_WARNING = 4", "TH_WARNING was"),
            ("nn.h", "th_coin(", "th_toss(", "is gone"),
        ]:
            edited = Headers(self.edited_headers(header, old, new))
            found = breaches(now.source_facts(), edited.source_facts(), now.layout())
            self.assertIn(expected, found[0]) if expected else self.assertEqual(found, [])

    def test_commands_flags_and_keys_still_hold(self):
        now = interface(HOST)
        for release in RELEASES:
            for name, fact in read_record(release / "interface.txt").items():
                owner = name.split()[0]
                is_left_out = owner not in now and any(SOURCE.glob(f"plugins/**/{owner}*"))
                if owner == "trainhost" or not is_left_out:
                    self.assertEqual(now.get(name), fact, name)

    def test_each_header_is_c11_and_cpp(self):
        headers = sorted(INCLUDE.glob("trainhost/*.h"))
        self.run_here("cc", "-std=c11", "-pedantic", *STRICT, "-fsyntax-only", "-xc", *headers)
        self.run_here("c++", "-std=c++20", *STRICT, "-fsyntax-only", "-xc++", *headers)

    def test_a_model_in_cpp_passes_its_check(self):
        plugin = self.build_plugin(HERE / "model.cpp", INCLUDE, ("c++", "-std=c++20", *STRICT))
        self.assertIn("ok      gradients", self.run_here(HOST, "check-plugin", plugin))

    def test_released_plugins_of_every_kind_run(self):
        for release in RELEASES:
            for include in (release / "include", INCLUDE):
                plugins = [self.build_plugin(c, include) for c in release.glob("plugins/*.c")]
                self.use_plugins(release / "plugins/run.json", plugins)

    def use_plugins(self, config, plugins):
        given = ["--config", config, *(word for plugin in plugins for word in ("--plugin", plugin))]
        training = ["--ranks", "2", "--output", "run", "--overwrite"]
        messages = self.run_here(HOST, *given, *training, TRAINHOST_COMMUNICATOR="old_communicator")
        self.assertIn("on old_backend", messages)
        self.assertIn(
            "linked by old_communicator", (self.folder / "run/log/rank-1.log").read_text()
        )
        logged = (self.folder / "run/old_logger.tsv").read_text().split()
        self.assertLess(float(logged[-1]), float(logged[1]) - 1)
        weights = "run/model-old_averager.safetensors"
        self.run_here(HOST, "predict", *given, "--weights", weights, "--output", "out", "a")
        self.assertEqual(len((self.folder / "out/sample.txt").read_bytes()), 12)
        self.run_here(HOST, "check-plugin", self.folder / "old_media.so")

    def test_a_plugin_for_a_newer_host_is_refused(self):
        minor = int(Headers(INCLUDE).macros["TH_ABI_MINOR"])
        include = self.edited_headers(
            "base.h", f"TH_ABI_MINOR {minor}", f"TH_ABI_MINOR {minor + 1}"
        )
        plugin = self.build_plugin(SOURCE / "sdk/templates/scheduler/starter.c", include)
        message = self.run_here(HOST, "plugins", plugin, status=2)
        self.assertIn(
            f"starter.so: built for plugin ABI version 1.{minor + 1}, but this host has 1.{minor}",
            message,
        )

    def test_a_stored_run_resumes_with_its_history(self):
        for release in RELEASES:
            run = shutil.copytree(release / "run", self.folder / release.name)
            expected = losses(run / "metrics.csv")
            (run / "metrics.csv").unlink()
            command = [HOST, "--config", run / "config.json", "--ranks", "2"]
            self.assertIn("checkpoint-4", self.run_here(*command, TRAINHOST_COMMUNICATOR="tcp"))
            self.assertEqual(losses(run / "metrics.csv")[:4], expected[:4])
            for ours, theirs in zip(losses(run / "metrics.csv"), expected, strict=True):
                self.assertAlmostEqual(ours, theirs, places=5)
