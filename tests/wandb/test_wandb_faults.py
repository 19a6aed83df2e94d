"""A server that is slow, failing, away, or not one at all."""

import threading
from collections import Counter

from wandb_case import ALL_STEPS, ENDLESS, PLAIN, TRAIN, WandbCase, wait_until
from wandb_server import CREDENTIALS, KEY, Reply

KINDS = "viewer", "model", "upsertBucket", "createRunFiles", "put", "stream"


class Faults(WandbCase):
    def script(self, **replies):
        """The first requests of each kind get these replies; None is the right one."""
        left = {kind: iter(items) for kind, items in replies.items()}
        self.server.fault = lambda request: next(left.get(request.kind, iter([])), None)

    def sync_afresh(self, status=0, options=""):
        if not self.has_trained():
            self.trainhost(WANDB_MODE="offline")
        self.server.runs.clear()
        self.server.requests.clear()
        return self.trainhost(f"sync run {options}", status)

    def gaps(self, kind):
        times = [request.time for request in self.server.asked(kind)]
        return [later - earlier for earlier, later in zip(times, times[1:], strict=False)]

    def test_every_request_fails_first(self):
        faults = [Reply(429), Reply(500), Reply(0), Reply(503, is_stored=True), None]
        self.script(**dict.fromkeys(KINDS, faults * 40))
        self.trainhost()
        self.assert_whole()
        self.assertEqual(len({request.body for request in self.server.asked("stream")[:5]}), 1)

    def test_a_lost_reply_repeats_no_row(self):
        self.script(stream=[Reply(0, is_stored=True), None] * 40)
        self.trainhost()
        self.assert_whole()

    def test_training_ends_while_the_server_hangs(self):
        for kind in "viewer", "put", "stream":
            self.serve()
            release = threading.Event()
            self.addCleanup(release.set)

            def hang(request, kind=kind, release=release):
                if request.kind == kind:
                    release.wait()

            self.server.fault = hang
            (self.folder / "run/model.safetensors").unlink(missing_ok=True)
            process = self.start(f"{TRAIN} --overwrite")
            wait_until(lambda k=kind: self.server.asked(k) and self.has_trained())
            self.assertEqual(len(self.server.asked(kind)), 1)
            release.set()
            self.finish(process)
            self.assert_whole()

    def test_a_request_that_hangs_is_repeated(self):
        release = threading.Event()
        self.addCleanup(release.set)

        def hang(request):
            if self.server.asked("stream") == [request]:
                release.wait()
                return Reply(0)

        self.server.fault = hang
        self.trainhost(f"{TRAIN} --set loggers.0.timeout_seconds=0.1")
        self.assert_whole()

    def test_a_server_that_is_gone_for_a_while(self):
        for kind in "put", "stream":
            self.serve()
            back = threading.Timer(0.3, self.server.come_back)  # outlasts an upload's 20 retries

            def leave(request, kind=kind, back=back):
                if self.server.asked(kind)[1:] == [request]:
                    self.server.go_away()
                    back.start()
                    return Reply(0)

            self.server.fault = leave
            messages = self.trainhost(f"{TRAIN} --overwrite --set loggers.0.retry_seconds=0.0001")
            self.assert_one(messages[1:], "cannot reach")
            self.assert_whole()

    def test_an_outage_that_outlasts_the_run(self):
        self.script(stream=[None, *[Reply(500)] * 10000])
        messages = self.trainhost(f"{TRAIN} --set log.wait_seconds=1")
        self.assertIn("trainhost sync", messages[-1])
        self.assertNotEqual(self.server.run.steps, ALL_STEPS)
        self.script()
        self.trainhost("sync run")
        self.assert_whole()

    def test_what_is_retried(self):
        for kind, status, is_retried in [
            *[("upsertBucket", status, True) for status in (408, 409, 502)],
            *[("upsertBucket", status, False) for status in (400, 403, 404, 410, 413, 422, 501)],
            ("stream", 408, True),
            ("stream", 409, False),
        ]:
            with self.subTest(kind=kind, status=status):
                self.script(**{kind: [Reply(status)]})
                messages = self.sync_afresh(0 if is_retried else 1)
                if not is_retried:
                    self.assertIn(f"HTTP {status}", messages[-1])
                    self.assertEqual(len(self.server.asked(kind)), 1)

    def test_waits_double_and_end_after_twenty_retries(self):
        self.script(model=[Reply(500)] * 100)
        self.sync_afresh(1, "--set loggers.0.retry_seconds=0.001")
        self.assertEqual(len(self.gaps("model")), 20)
        for retries, gap in enumerate(self.gaps("model")):
            self.assertGreaterEqual(gap, 0.001 * min(2**retries, 30))

    def test_the_server_can_ask_for_patience(self):
        limit = {"RateLimit-Remaining": "2", "RateLimit-Reset": "0.6"}
        self.script(
            model=[Reply(429, headers={"Retry-After": "1"})],
            stream=[Reply(headers=limit, is_stored=True)],
        )
        self.sync_afresh()
        self.assertGreaterEqual(self.gaps("model")[0], 1)
        self.assertGreaterEqual(self.gaps("stream")[0], 0.3)

    def test_an_idle_run_gives_signs_of_life(self):
        values = ",".join("1" * 20000)  # an epoch's end would give a row
        process = self.start(
            f"{ENDLESS} {PLAIN} --set loggers.0.every=100000000 --set dataset.values=[{values}]"
        )
        wait_until(lambda: any(request.json == {} for request in self.server.asked("stream")))
        process.kill()
        process.communicate()

    def test_a_refusing_file_store_costs_only_pictures(self):
        self.script(put=[Reply(403)] * 100)
        self.assert_one(self.trainhost()[1:], "cannot upload a picture of step 4", "HTTP 403")
        self.assertEqual(self.server.run.steps, ALL_STEPS)
        self.assertNotIn("samples/image", self.server.run.rows[3])
        self.assertEqual(set(Counter(r.path for r in self.server.asked("put")).values()), {2})


class BadStarts(WandbCase):
    def assert_start_fails(self, *parts, line="", **variables):
        messages = self.trainhost(f"{TRAIN} --overwrite {line}", **variables)
        self.assert_one(messages, "trainhost sync", *parts)
        self.assertTrue(self.has_trained())

    def test_bad_keys(self):
        self.assert_start_fails("no key for", ".netrc", WANDB_API_KEY="")
        self.assert_start_fails("WANDB_API_KEY holds is no key", WANDB_API_KEY=f"{KEY}\n{KEY}")
        self.assertEqual(self.server.requests, [])
        self.assert_start_fails("does not accept the key in WANDB_API_KEY", WANDB_API_KEY=KEY + "0")
        self.assertEqual(len(self.server.requests), 1)
        self.trainhost("sync run")
        self.assert_whole()

    def test_wrong_answers(self):
        echo = {"errors": [{"message": f"no {KEY}\nor Basic {CREDENTIALS}"}]}
        for reply, cause in [
            (Reply(body={"data": {"viewer": None}}), "does not accept the key"),
            (Reply(body=echo), '"no *** or Basic ***"'),
            (Reply(403, {"error": "not yours"}), '"not yours" (HTTP 403)'),
            (Reply(body="<html>"), "does not answer like a W&B server"),
            (Reply(404, ""), "check WANDB_BASE_URL"),
            (Reply(302, headers={"Location": f"{self.server.address}/moved"}), "HTTP 302"),
        ]:
            self.server.requests.clear()
            self.server.fault = lambda request, reply=reply: reply
            self.assert_start_fails(cause)
            self.assertEqual(len(self.server.requests), 1)

    def test_bad_addresses(self):
        for address in self.server.machine, f"http://api:{KEY}@{self.server.machine}":
            self.assert_start_fails("WANDB_BASE_URL must look like", WANDB_BASE_URL=address)
        self.assertEqual(self.server.requests, [])

    def test_no_server(self):
        self.server.go_away()
        causes = f"cannot reach {self.server.address}", "check WANDB_BASE_URL"
        self.assert_start_fails(
            *causes, line="--set log.wait_seconds=0.5 --set loggers.0.retry_seconds=2"
        )
        self.assert_one(self.trainhost("sync run --set loggers.0.retry_seconds=0.001", 1), *causes)
