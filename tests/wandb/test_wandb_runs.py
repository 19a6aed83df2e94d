"""What a healthy server gets: of a whole run, a resumed one, and one sent later."""

import csv
import hashlib
import json
import math
import signal
import subprocess

from wandb_case import ALL_STEPS, ENDLESS, PLAIN, STEPS, TRAIN, WandbCase, wait_until
from wandb_server import HISTORY, KEY, SUMMARY, Reply, Run


class Contents(WandbCase):
    def test_a_whole_run(self):
        messages = self.trainhost(f"{TRAIN} --set validation.fraction=0.25")
        (path,), run = self.server.runs, self.server.run
        self.assertRegex(path, "^someone/uncategorized/[a-z0-9]{8}$")
        self.assert_one(messages, f"{self.server.address}/someone/uncategorized/runs/{path[-8:]}")
        self.assert_whole()
        self.assertEqual(run.fields["displayName"], "run")
        config = json.loads((self.folder / "run/config.json").read_text())
        config = {key: value for key, value in config.items() if value != {}}
        config["output"] = str(self.folder.resolve() / "run")
        self.assertEqual(run.config, {**config, "_wandb": {"t": {}}})
        self.assertTrue((self.folder / "run/report.html").exists())  # searched for the key

        with open(self.folder / "run/metrics.csv") as file:
            losses = [float(row["loss"]) for row in csv.DictReader(file)]
        for row, loss in zip(run.rows, losses, strict=True):
            self.assertAlmostEqual(row["train/loss"], loss, delta=1e-6)
            self.assertTrue(math.isnan(row["train/nan"]))
            self.assertEqual(row["train/low"], -math.inf)
            self.assertEqual(row["_runtime"], row["train/elapsed"])
        self.assertAlmostEqual(run.rows[2]["epoch/loss"], sum(losses[:3]) / 3, delta=1e-6)
        self.assertNotIn("epoch/loss", run.rows[3])
        self.assertEqual(run.summary["val/loss"], run.rows[-1]["val/loss"])

    def test_pictures_text_and_histograms(self):
        self.trainhost()
        run = self.server.run
        row = run.rows[-1]
        image, clip = row["samples/image"], row["samples/../a clip?"]
        for value, magic in (image, b"\x89PNG"), (clip, b"GIF8"):
            data = run.files[value["path"]]
            self.assertEqual(data[:4], magic)
            self.assertEqual(value["sha256"], hashlib.sha256(data).hexdigest())
            self.assertEqual((value["size"], value["width"], value["height"]), (len(data), 6, 4))
        self.assertEqual(image["caption"], 'a "<b>"\n=caption, größe')
        self.assertRegex(clip["path"], r"^media/videos/samples/__/a_clip__12_[0-9a-f]{20}\.gif$")
        self.assertEqual(row["samples/text"], 'NaN \\u0000NaN "Infinity"')
        weights = row["parameters/weight"]
        self.assertEqual(weights["values"], [1] + [0] * 62 + [1])
        self.assertEqual(len(weights["bins"]), 65)

    def test_options_win_over_variables(self):
        self.trainhost(
            f"{TRAIN} --set loggers.0.project=größe --set loggers.0.name=first",
            WANDB_PROJECT="other",
            WANDB_ENTITY="team",
            WANDB_RUN_ID="my run",
            WANDB_RUN_GROUP="g",
            WANDB_JOB_TYPE="j",
            WANDB_NOTES="n",
            WANDB_TAGS="a, b c ,,",
            WANDB_MODE="offline",
        )
        self.trainhost("sync run")  # without the variables: the run has recorded them
        fields = self.server.runs["team/größe/my run"].fields
        keys = "displayName", "groupName", "jobType", "notes", "tags"
        self.assertEqual([fields[key] for key in keys], ["first", "g", "j", "n", ["a", "b c"]])

    def test_bad_names_are_refused(self):
        for name, value in [
            ("WANDB_PROJECT", "a/b"),
            ("WANDB_RUN_ID", ".."),
            ("WANDB_TAGS", "x" * 65),
            ("WANDB_MODE", "ofline"),
            ("WANDB_RESUME", "sure"),
        ]:
            self.assert_one(self.trainhost(status=2, **{name: value}), name, "must")
        self.assertEqual(self.server.requests, [])

    def test_every_thins_plain_rows_only(self):
        self.trainhost(f"{TRAIN} --set loggers.0.every=5 --set train.steps=13")
        self.assertEqual(self.server.run.steps, [4, 5, 6, 8, 10, 12, 13])

    def test_a_long_history_comes_in_bounded_batches(self):
        self.trainhost(f"{TRAIN} {PLAIN} --set train.steps=12000", WANDB_MODE="disabled")
        self.trainhost("sync run --to wandb")
        self.assertEqual(self.server.run.steps, list(range(1, 12001)))
        batches = [r for r in self.server.asked("stream") if HISTORY in r.json.get("files", {})]
        self.assertIn(len(batches), [2, 3])


class Resuming(WandbCase):
    def test_offline_then_sync(self):
        self.assert_one(self.trainhost(WANDB_MODE="offline", WANDB_API_KEY=""), "trainhost sync")
        self.assertEqual(self.server.requests, [])
        for _ in range(2):
            self.trainhost("sync run", WANDB_MODE="offline")
            self.assert_whole()
        self.assertEqual(len(self.server.asked("put")), 6)

    def test_a_resume_keeps_what_the_server_has(self):
        self.trainhost(f"{TRAIN} --set train.steps=8")
        run = self.server.run
        run.fields["displayName"] = "renamed"
        run.fields["config"] = '{"theirs": {"value": 1}}'
        run.streams[SUMMARY] = ['{"best": NaN, "big": 100000000000000000000}']
        self.trainhost()
        self.assert_whole()
        self.assertEqual(run.fields["displayName"], "renamed")
        self.assertEqual((run.config["theirs"], run.config["train"]["steps"]), (1, STEPS))
        self.assertTrue(math.isnan(run.summary["best"]))
        self.assertEqual(run.summary["big"], 1e20)

    def test_a_large_summary_travels_alone_and_within_the_limit(self):
        self.trainhost(f"{TRAIN} --set train.steps=11")
        run, text = self.server.run, "x" * (6 << 20)
        run.streams[SUMMARY] = [json.dumps({"text": text, "histogram": {"bins": [text]}})]
        self.server.requests.clear()
        self.assert_one(self.trainhost()[1:], "histograms are left out")
        self.assertEqual(run.steps, ALL_STEPS)
        self.assertEqual((run.summary["_step"], len(run.summary["text"])), (STEPS, len(text)))
        files = [list(r.json["files"]) for r in self.server.asked("stream") if "files" in r.json]
        self.assertEqual(files, [[HISTORY], [SUMMARY]])

    def test_each_step_once_after_a_kill(self):
        self.trainhost()
        process = self.start(f"{ENDLESS} {PLAIN}")
        wait_until(lambda: len(self.server.run.lines) > STEPS)
        process.kill()
        self.finish(process, -signal.SIGKILL)
        with open(self.folder / "run/metrics.csv") as file:
            steps = max(len(file.readlines()), len(self.server.run.lines)) + 50
        messages = self.trainhost(f"{ENDLESS} {PLAIN} --set train.steps={steps}")
        self.assertIn("already has steps up to", messages[-1])
        self.assertEqual(self.server.run.steps, list(range(1, steps + 1)))

    def test_rows_that_arrive_during_the_start_are_not_repeated(self):
        self.trainhost(f"{TRAIN} --set train.steps=8")
        late = self.server.run.lines.pop()
        self.server.fault = lambda request: (
            self.server.run.lines.append(late) if request.kind == "upsertBucket" else None
        )
        self.trainhost()
        self.assert_whole()

    def test_the_outcome_reaches_the_server(self):
        process = self.start(f"{ENDLESS} {PLAIN}")
        wait_until(lambda: self.server.asked("stream"))
        process.terminate()
        process.communicate()
        self.assertEqual(self.server.run.exit_codes, [255])
        self.trainhost(f"{TRAIN} --overwrite --set optimizer.lr=1e38 --set train.steps=500", 1)
        self.assertEqual([run.exit_codes for run in self.server.runs.values()], [[255], [1]])

    def test_must_and_never(self):
        self.assert_one(self.trainhost(WANDB_RESUME="must", WANDB_RUN_ID="a"), "has no run a")
        self.server.runs["someone/uncategorized/a"] = Run()
        self.assert_one(self.trainhost("sync run", 2, WANDB_RESUME="never"), "has a run a")
        self.trainhost("sync run", WANDB_RESUME="must")
        self.assert_whole()

    def test_stop_is_told_once(self):
        stop = Reply(body={"stopped": True}, is_stored=True)
        self.server.fault = lambda request: stop if request.kind == "stream" else None
        self.assert_one(self.trainhost()[1:], "Stop was pressed")
        self.assertEqual(self.server.run.steps, ALL_STEPS)


class Access(WandbCase):
    def certify(self, name):
        path = self.folder / "server.pem"
        subprocess.run(
            "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
            f" -addext subjectAltName={name} -keyout {path} -out {path}".split(),
            check=True,
            capture_output=True,
        )
        self.serve(path)
        return str(path)

    def test_the_key_from_netrc(self):
        entry = f"machine {self.server.machine}\n  login user\n  password {KEY}\n"
        (self.folder / ".netrc").write_text(entry)
        self.trainhost(WANDB_API_KEY="")
        self.assert_whole()

    def test_tls_needs_a_trusted_certificate(self):
        certificate = self.certify("IP:127.0.0.1")
        self.assert_one(self.trainhost(), "cannot trust", "SSL_CERT_FILE")
        self.assertEqual(self.server.requests, [])
        self.trainhost("sync run", SSL_CERT_FILE=certificate)
        self.assert_whole()

    def test_tls_needs_the_right_name(self):
        certificate = self.certify("DNS:other.invalid")
        self.assert_one(self.trainhost(SSL_CERT_FILE=certificate), "cannot trust", "name")
        self.assertEqual(self.server.requests, [])
