#!/usr/bin/env python3
"""What others may rely on, as facts that can be held against a later release's.

Usage: surface.py layout INCLUDE_FOLDER | surface.py interface HOST
"""

import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

Facts = dict[str, str]

# These, and whatever they lead to, cross the boundary. Other structs are only the headers' own.
ROOTS = """ThPlugin ThTableHead ThModel ThDataset ThOptimizer ThScheduler ThAverager ThLogger
    ThBackend ThCommunicator ThMedia""".split()


def output_of(*command: str | Path, given: str = "") -> str:
    return subprocess.run(
        command, input=given, stdout=subprocess.PIPE, text=True, check=True
    ).stdout


# ---- The headers, as GCC describes them in DWARF ----


@dataclass
class Entry:
    tag: str
    attributes: dict[str, str] = field(default_factory=dict)
    children: list["Entry"] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.attributes.get("name", "")


def read_entries(dump: str) -> dict[str, Entry]:
    entries: dict[str, Entry] = {}
    path: list[Entry] = []
    for line in dump.splitlines():
        if start := re.match(r" *<(\d+)><(\w+)>: .*\(DW_TAG_(\w+)\)", line):
            entries[f"<0x{start[2]}>"] = entry = Entry(start[3])
            path[int(start[1]) :] = [entry]
            if len(path) > 1:
                path[-2].children.append(entry)
        elif attribute := re.match(r" *<\w+> +DW_AT_(\w+) *: (?:\(.*\): )?(\S.*)", line):
            path[-1].attributes[attribute[1]] = attribute[2].strip()
    return entries


class Headers:
    def __init__(self, include: Path) -> None:
        names = sorted(path.name for path in include.glob("trainhost/*.h"))
        source = "".join(f"#include <trainhost/{name}>\n" for name in names)
        gcc: list[str | Path] = ["gcc", "-std=c11", "-I", include, "-xc", "-"]
        keep_all = ["-g", "-fkeep-inline-functions", "-fno-eliminate-unused-debug-types"]
        with tempfile.NamedTemporaryFile(suffix=".o") as built:
            output_of(*gcc, *keep_all, "-c", "-o", built.name, given=source)
            self.entries = read_entries(output_of("readelf", "--debug-dump=info", built.name))
        macros = output_of(*gcc, "-E", "-dM", given=source)
        self.macros = dict(re.findall(r"#define ((?:TH|th)_\w+)(.*)", macros))
        self.files = names
        [unit] = [entry for entry in self.entries.values() if entry.tag == "compile_unit"]
        self.top = unit.children

    def spell(self, entry: Entry) -> str:
        """A type, read from left to right: `char const*` is a pointer to constant characters."""
        inner = self.entries.get(entry.attributes.get("type", ""))
        text = (inner.name or self.spell(inner)) if inner else "void"
        if entry.tag in ("subprogram", "subroutine_type"):
            parameters = [self.spell(p) for p in entry.children if p.tag == "formal_parameter"]
            return f"{text}({', '.join(parameters)})"
        if entry.tag == "array_type":
            return f"{text}[{int(entry.children[0].attributes['upper_bound'], 0) + 1}]"
        return text + {"pointer_type": "*", "const_type": " const"}.get(entry.tag, "")

    def declarations(self) -> Iterator[tuple[str, str]]:
        for entry in self.top:
            if entry.tag == "structure_type" and entry.name.startswith("Th"):
                yield entry.name, f"{entry.attributes['byte_size']} bytes"
                for member in entry.children:
                    offset = member.attributes["data_member_location"]
                    yield f"{entry.name}.{member.name}", f"at {offset}, {self.spell(member)}"
            elif entry.name.startswith(("Th", "th_")) and self.spell(entry) != entry.name:
                yield entry.name, self.spell(entry)
            elif entry.tag == "enumeration_type":
                for constant in entry.children:
                    if re.match(r"TH_(?!LAST_)", constant.name):
                        yield constant.name, f"= {constant.attributes['const_value']}"

    def source_facts(self) -> Facts:
        facts = dict.fromkeys(self.files, "a header") | dict(self.declarations())
        for name, text in self.macros.items():
            is_number = text.strip().isdigit() and name != "TH_ABI_MINOR"
            facts[name] = f"= {text.strip()}" if is_number else "a macro"
        return facts

    def layout(self) -> Facts:
        facts, shared = self.source_facts(), list(ROOTS)
        for owner in shared:
            for name, fact in facts.items():
                if name.split(".")[0] == owner:
                    shared += sorted(set(re.findall(r"\bTh\w+", fact)) - set(shared))
        kept = [n for n, fact in facts.items() if n.split(".")[0] in shared or fact.startswith("=")]
        return {name: facts[name] for name in sorted(kept, key=lambda n: n.split(".")[0])}


# ---- The command line and the config ----


def option_facts(owner: str, listing: str) -> Iterator[tuple[str, str]]:
    """Ranges are left out, as they may widen."""
    own, _, predict = listing.partition('"predict"')
    for section, text in ((owner, own), (f"{owner} predict", predict)):
        for key, takes, need in re.findall(
            r"^  (\w+): (.*?), (default .*|optional|required)$", text, re.M
        ):
            kind, _, choices = re.sub(r" in [\[(].*", "", takes).partition("one of ")
            yield f"{section} {key}", f"{kind or 'a choice'}, {need}"
            yield from ((f"{section} {key}={c}", "a choice") for c in choices.split("|") if c)


def interface(host: Path) -> Facts:
    facts: Facts = {}
    for command in re.findall(r"^  ([a-z-]+(?: [a-z]+)?) +[A-Z]", output_of(host, "--help"), re.M):
        facts[f"trainhost {command}"] = "a command"
        for flag in re.findall(
            r"^  (--[a-z-]+)", output_of(host, *command.split(), "--help"), re.M
        ):
            facts[f"trainhost {command} {flag}"] = "a flag"
    for name in re.findall(r"^.{12} (\w+)", output_of(host, "plugins"), re.M):
        facts[name] = "a plugin or section"
        facts.update(option_facts(name, output_of(host, "plugins", name)))
    return facts


def read_record(path: Path) -> Facts:
    return dict(line.split(": ", 1) for line in path.read_text().splitlines())


if __name__ == "__main__":
    if len(sys.argv) != 3 or sys.argv[1] not in ("layout", "interface"):
        sys.exit(__doc__)
    place = Path(sys.argv[2])
    record = Headers(place).layout() if sys.argv[1] == "layout" else interface(place)
    print("\n".join(f"{name}: {fact}" for name, fact in record.items()))
