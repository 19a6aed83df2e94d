"""The report, as a browser draws it."""

import re
import shutil
import subprocess
from html.parser import HTMLParser
from pathlib import Path

import pytest
from logged import MARKUP, hostile_run
from program import trainhost

BROWSERS = ["chromium-headless-shell", "chromium", "chromium-browser", "google-chrome"]


class Page(HTMLParser):
    """The elements and the visible texts, once the script has run."""

    def __init__(self, path):
        super().__init__()
        self.elements, self.texts, self.is_hidden = [], [], False
        browser = next(filter(None, map(shutil.which, BROWSERS)), None)
        if not browser:
            pytest.skip("there is no Chromium")
        # Its sandbox does not start as root or in most containers. No name resolves.
        options = ["--headless", "--no-sandbox", "--disable-gpu", "--enable-logging=stderr"]
        options += [
            "--host-resolver-rules=MAP * ~NOTFOUND",
            f"--user-data-dir={Path.cwd()}/profile",
        ]
        result = subprocess.run(
            [browser, *options, "--dump-dom", Path(path).resolve().as_uri()],
            capture_output=True,
            encoding="utf-8",
            timeout=120,
            check=True,
        )
        # An exception, a bad attribute or an attempt to fetch something would each show here.
        assert "CONSOLE" not in result.stderr
        self.feed(result.stdout)

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))
        self.is_hidden = tag in ["script", "style"]

    def handle_data(self, data):
        if not self.is_hidden:
            self.texts.append(data)

    def all(self, name):
        return [attributes for tag, attributes in self.elements if tag == name]


def test_hostile_names_stay_text():
    trainhost(hostile_run("run", 30, validation={"fraction": 0.25}))
    Path("run/report.html").rename("alone.html")
    shutil.rmtree("run")
    page = Page("alone.html")
    for text in [MARKUP, f"val_{MARKUP}", f"=SUM(A1)\n{MARKUP}", f"# größe\n{MARKUP}", "=1+2"]:
        assert text in page.texts
    assert "finished, at step 30 of 30" in page.texts
    assert {"loss", MARKUP, "val_loss", "samples_per_second", "memory"} <= {
        chart["aria-label"] for chart in page.all("svg")
    }
    assert [image["src"].split(";")[0] for image in page.all("img")] == [
        f"data:image/{kind}" for kind in ["png", "gif", "png"]
    ]
    assert not page.all("b") and len(page.all("script")) == 2
    assert len(page.all("polyline")[0]["points"].split()) == 30


def test_runs_are_compared():
    trainhost(hostile_run("a", 8))
    trainhost(f"{hostile_run('b', 12)} --set model.late=true")
    trainhost("report a b")
    page = Page("report.html")
    texts = page.texts
    differences = texts[texts.index("Differences in the config") + 1 : texts.index("Config")]
    rows = {tuple(differences[at : at + 3]) for at in range(2, len(differences), 3)}
    assert rows == {("train.steps", "8", "12"), ("model.late", "false", "true")}
    assert [len(line["points"].split()) for line in page.all("polyline")[:2]] == [8, 12]


def test_a_long_run_makes_a_small_page():
    trainhost(hostile_run("run", 20_000, loggers=[], log={}, checkpoint={"every": 0}))
    page = Page("run/report.html")
    assert all(300 <= len(line["points"].split()) <= 600 for line in page.all("polyline")[:3])
    steps = [
        int(step)
        for step in re.findall(r'"step":(\d+),"name":"clip"', Path("run/report.html").read_text())
    ]
    assert steps == [20_000, *range(18_500, 0, -2000)]
