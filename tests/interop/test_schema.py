"""The JSON Schema of the config, as an independent validator reads it."""

import json
import os
import re
import subprocess
from pathlib import Path

import jsonschema
import pytest
from program import trainhost

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(scope="module")
def validator():
    schema = json.loads(subprocess.check_output([os.environ["TRAINHOST_HOST"], "schema"]))
    jsonschema.Draft7Validator.check_schema(schema)
    return jsonschema.Draft7Validator(schema)


def test_every_example_is_valid(validator):
    paths = sorted(EXAMPLES.rglob("*.json"))
    assert len(paths) > 20
    for path in paths:
        validator.validate(json.loads(re.sub(r"(^|\s)//.*", "", path.read_text())))


def test_a_saved_config_is_valid(validator):
    trainhost(f"--config {EXAMPLES}/dit.json --output run --set train.steps=1 --set predict={{}}")
    validator.validate(json.loads(Path("run/config.json").read_text()))


@pytest.mark.parametrize(
    "config",
    [
        {"trian": {}},
        {"train": {"step": 3}},
        {"train": {"steps": 2.5}},
        {"train": {"batch_size": 0}},
        {"train": {"precision": "int8"}},
        {"optimizer": {"momentum": 0.9}},
        {"optimizer": {"betas": [0.9]}},
        {"optimizer": {"betas": [0.9, 1]}},
        {"optimizer": {"lr": "fast"}},
        {"optimizer": {"groups": [{"lr_scal": 2}]}},
        {"model": {"plugin": "mlp", "num_layers": 2}},
        {"model": {"plugin": "dit"}, "predict": {"prompt_list": []}},
        {"loggers": [{"plugin": "csv", "project": "x"}]},
        {"validation": {"dataset": {"plugin": "shapes", "path": "x"}}},
        {"device": "cpu", "backend": {"isa": "neon"}},
    ],
    ids=json.dumps,
)
def test_mistakes_are_found(validator, config):
    assert not validator.is_valid(config)


def test_a_plugin_that_is_not_at_hand_may_have_any_options(validator):
    validator.validate({"model": {"plugin": "mine", "size": 3}, "predict": {"beam": 2}})
