"""The manual is true: its commands run, and what it links to or names exists."""

import os
import re
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

import stand_ins
from pages import NOT_RUN, PAGES, SHORT, Page

SOURCE = stand_ins.SOURCE
BUILD = Path(os.environ["BUILD_DIR"])
MANUAL = [SOURCE / "README.md", *sorted(SOURCE.glob("docs/*.md"))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```\n", re.M | re.S)
USES_HOST = re.compile(r"^(\w+=\S+ )*(build/bin/)?trainhost ", re.M)


def commands_of(text):
    """Those of each block that uses the host."""
    blocks = [body for language, body in FENCE.findall(text) if language == "sh"]
    blocks += re.findall(r"\n\n((?:    .*\n)+)", FENCE.sub("", text))
    for block in blocks:
        block = re.sub(r"(?:\\|(?<=\|))\n", " ", re.sub(r"(?m)^ +", "", block))
        if USES_HOST.search(block):
            yield from block.splitlines()


def script_of(path):
    text, page = path.read_text(), PAGES.get(path.stem, Page())
    commands = [c for c in commands_of(text) if not any(part in c for part in NOT_RUN)]
    if not (BUILD / "tests/emulated/cuda.so").exists():
        commands = [command for command in commands if "emulated/cuda.so" not in command]
    if not commands:
        return None
    # Apart, as `set -e` overlooks a failure before &&.
    before, body = page.before, "\n".join(commands).replace(" && ", "\n")
    for language, block in reversed(FENCE.findall(text)[:1]):
        before = before.replace(f"{language.upper()}_BLOCK", block)
    for old, new in page.replaced.items():
        body = body.replace(old, new)
    added = {"train": SHORT} | page.added
    cases = [
        f'{"--*" if name == "train" else name}) set -- "$@" {words};;'
        for name, words in added.items()
    ]
    wrapper = f'trainhost() {{ case $1 in {" ".join(cases)} esac; command trainhost "$@"; }}'
    return "\n".join([wrapper, before, body])


def anchors_of(path):
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", path.read_text()), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


class Manual(unittest.TestCase):
    def test_its_commands_run(self):
        for plugin in ["video", "speech", "eeg", "t5"]:
            if not (BUILD / f"lib/trainhost/{plugin}.so").exists():
                self.skipTest(f"the {plugin} plugin is not built")
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        (folder / "home").mkdir()
        stand_ins.write_all(folder / "home")
        variables = os.environ | {
            "PATH": f"{BUILD}/bin:{os.environ['PATH']}",
            "PKG_CONFIG_PATH": f"{BUILD}/lib/pkgconfig",
            "TRAINHOST_COMMUNICATOR": "tcp",
        }
        for path in MANUAL:
            if script := script_of(path):
                with self.subTest(path.name):
                    home = shutil.copytree(folder / "home", folder / path.stem)
                    (home / "build").symlink_to(BUILD)
                    result = subprocess.run(
                        ["bash", "-eux", "-c", script],
                        cwd=home,
                        env=variables,
                        capture_output=True,
                        errors="replace",
                    )
                    self.assertEqual(result.returncode, 0, result.stderr[-1500:])

    def test_its_links_lead_somewhere(self):
        for path in MANUAL:
            for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", path.read_text()):
                with self.subTest(f"{path.name}: {name}#{anchor}"):
                    target = path.parent / name if name else path
                    self.assertTrue(target.exists())
                    self.assertTrue(not anchor or anchor in anchors_of(target))

    def test_the_readme_lists_every_page(self):
        readme = MANUAL[0].read_text()
        self.assertEqual(
            [path.name for path in MANUAL[1:] if f"docs/{path.name}" not in readme], []
        )

    def test_the_keys_and_functions_that_it_names_exist(self):
        known = (SOURCE / "docs/config.md").read_text() + "`plugin` `groups` `dataset`"
        sections = "model|dataset|optimizer|scheduler|train|lora|validation|checkpoint"
        sections += "|parallel|log|predict"
        headers = "".join(path.read_text() for path in SOURCE.glob("sdk/include/trainhost/*.h"))
        functions = set(re.findall(r"\b(?:th_|TH_|Th)\w+", headers))
        for path in MANUAL:
            text = path.read_text()
            keys = set(re.findall(rf"(?:`|--set '?)(?:{sections})\.(\w+)[`=]", text))
            keys -= {"safetensors", "pt", "pth", "json", "h", "KEY"}
            with self.subTest(path.name):
                self.assertEqual([key for key in keys if f"`{key}`" not in known], [])
                self.assertEqual(set(re.findall(r"\b(?:th_|TH_)\w+", text)) - functions, set())

    def test_the_config_reference_is_current(self):
        """A build may lack some plugins."""
        made = subprocess.check_output([SOURCE / "scripts/config-reference"], text=True)
        kept = re.split(r"\n#+ ", (SOURCE / "docs/config.md").read_text())
        for part in re.split(r"\n#+ ", made):
            self.assertIn(part, kept, "run scripts/config-reference > docs/config.md")
