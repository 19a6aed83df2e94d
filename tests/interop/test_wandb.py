"""The official W&B client and trainhost, against the same server on loopback."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from wandb_case import CONFIG, STEPS, TRAIN
from wandb_server import HISTORY, SUMMARY, Server

PREAMBLE = """
import json, wandb
quiet = wandb.Settings(
    x_disable_stats=True, x_disable_meta=True, x_disable_machine_info=True, console="off"
)
"""
# Logs the very run that trainhost has made, through the client's own types.
REPLAY = """
run = wandb.init(config=json.load(open("config.json")), settings=quiet)
for row in json.load(open("rows.json")):
    for key, value in row.items():
        kind = value.get("_type") if isinstance(value, dict) else None
        if kind == "histogram":
            row[key] = wandb.Histogram(np_histogram=(value["values"], value["bins"]))
        elif kind == "image-file":
            row[key] = wandb.Image(value["path"], caption=value["caption"])
        elif kind == "video-file":
            row[key] = wandb.Video(value["path"], format="gif")
    run.log({key: value for key, value in row.items() if key[0] != "_"}, step=row["_step"])
run.finish()
"""
VARIABLES = {
    "WANDB_PROJECT": "project",
    "WANDB_ENTITY": "team",
    "WANDB_RUN_ID": "abcd1234",
    "WANDB_NAME": "größe",
    "WANDB_RUN_GROUP": "group",
    "WANDB_JOB_TYPE": "train",
    "WANDB_NOTES": 'a "note"',
    "WANDB_TAGS": "a,b",
}


@pytest.fixture
def serve():
    servers = []

    def start():
        servers.append(Server())
        return servers[-1]

    yield start
    for server in servers:
        server.close()
        assert server.violations == []


def run_against(server, command):
    plugins = Path(os.environ["TRAINHOST_HOST"]).parents[1] / "tests/plugins"
    environment = {
        **server.environment(Path.cwd()),
        **VARIABLES,
        "PATH": os.environ["PATH"],
        "TRAINHOST_PLUGIN_PATH": str(plugins),
    }
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=180)
    assert result.returncode == 0, result.stderr


def ours(server, options=""):
    Path("run.json").write_text(json.dumps(CONFIG))
    run_against(server, [os.environ["TRAINHOST_HOST"], *f"{TRAIN} {options}".split()])


def theirs(server, script):
    run_against(server, [sys.executable, "-c", PREAMBLE + script])


def comparable(row):
    """Without clocks and paths; as text, in which NaN equals NaN."""
    result = {}
    for key, value in row.items():
        if isinstance(value, dict):
            is_clip = value.get("_type") == "video-file"  # the client does not measure a GIF file
            unshared = ["path", "width", "height"] if is_clip else ["path"]
            value = {name: item for name, item in value.items() if name not in unshared}
        if key not in ("_timestamp", "_runtime", "_wandb"):
            result[key] = json.loads(json.dumps(value), parse_constant=str)
    return result


def test_our_requests_agree_with_the_clients(serve):
    a, b = serve(), serve()
    ours(a)
    Path("rows.json").write_text(json.dumps(a.run.rows))
    config = {**json.loads(Path("run/config.json").read_text()), "output": str(Path.cwd() / "run")}
    Path("config.json").write_text(json.dumps(config))
    for name, data in a.run.files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(data)
    theirs(b, REPLAY)

    assert list(a.runs) == list(b.runs) == ["team/project/abcd1234"]
    for key in "displayName", "groupName", "jobType", "notes", "tags":
        assert a.run.fields[key] == b.run.fields[key]
    assert {**a.run.config, "_wandb": 0} == {**b.run.config, "_wandb": 0}
    assert len(a.run.rows) == STEPS
    for our_row, their_row in zip(a.run.rows, b.run.rows, strict=True):
        assert our_row.keys() == their_row.keys()
        assert comparable(our_row) == comparable(their_row)
    assert a.run.summary.keys() == b.run.summary.keys()
    assert comparable(a.run.summary) == comparable(b.run.summary)
    assert a.run.exit_codes == b.run.exit_codes == [0]
    our_image = a.run.rows[-1]["samples/image"]
    for server in a, b:
        image = server.run.rows[-1]["samples/image"]
        pattern = rf"media/images/samples/image_\d+_{image['sha256'][:20]}\.png"
        assert re.fullmatch(pattern, image["path"])
        assert image["path"] in server.run.uploaded
        assert server.run.files[image["path"]] == Path(our_image["path"]).read_bytes()

    for kind in "upsertBucket", "createRunFiles":
        assert a.asked(kind)[0].types.items() <= b.asked(kind)[0].types.items()
    for kind in "upsertBucket", "createRunFiles", "stream", "put":
        for header in "Authorization", "Content-Type", "X-Signed":
            assert a.asked(kind)[0].headers[header] == b.asked(kind)[0].headers[header]
    members = [{key for request in s.asked("stream") for key in request.json} for s in (a, b)]
    assert members[0] == members[1]
    assert set(a.run.streams) == {HISTORY, SUMMARY} <= set(b.run.streams)


def test_each_resumes_the_others_run(serve):
    server = serve()
    ours(server, "--set train.steps=4")
    theirs(
        server,
        """
run = wandb.init(resume="must", settings=quiet)
assert run.resumed and run.step == 5 and run.config["optimizer"]["lr"] == 0.1
run.config["theirs"] = 1
run.log({"best": float("nan")})
run.finish()
""",
    )
    their_query = server.asked("model")[-1]
    ours(server)
    assert server.run.steps == list(range(1, STEPS + 1))
    assert "best" in server.run.rows[4] and "best" in server.run.summary
    assert server.run.config["theirs"] == 1
    assert server.asked("model")[-1].types.items() <= their_query.types.items()
