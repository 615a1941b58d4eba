#!/usr/bin/env python3
"""Prints docs/credits.md. With --texts, prints the licence files of the same crates, for a release archive."""

import json
import subprocess
import sys
import textwrap
from collections import defaultdict
from pathlib import Path
from typing import Any

HEADING = """# Credits

Salaam is built from these crates, on Linux and macOS. Release archives hold their licence texts in
`THIRD-PARTY-LICENSES.txt`. [NOTICE](../NOTICE) credits the model catalog.

`libsqlite3-sys` bundles SQLite (public domain), `onig_sys` bundles Oniguruma (BSD-2-Clause), and `two-face` bundles the
syntax definitions that the bat project collects, each under its author's licence, which `two_face::acknowledgement`
lists.
"""
TARGETS = ("x86_64-unknown-linux-gnu", "aarch64-apple-darwin")


def cargo(*arguments: str) -> str:
    return subprocess.check_output(["cargo", *arguments, "--locked"], cwd=Path(__file__).parent, text=True)


def linked() -> list[dict[str, Any]]:
    targets = (f"--target={target}" for target in TARGETS)
    tree = cargo("tree", "--edges=normal,no-proc-macro", "--prefix=none", *targets)
    used = {tuple(line.split()[:2]) for line in tree.splitlines()}
    packages = json.loads(cargo("metadata", "--format-version=1"))["packages"]
    return [it for it in packages if it["source"] and (it["name"], f"v{it['version']}") in used]


def print_summary(crates: list[dict[str, Any]]) -> None:
    by_licence: dict[str, set[str]] = defaultdict(set)
    for crate in crates:
        terms = (crate["license"] or "See its licence file").replace("/", " OR ")
        choices = terms if "(" in terms else " OR ".join(sorted(map(str.strip, terms.split(" OR "))))
        by_licence[choices].add(crate["name"])
    print(HEADING, end="")
    for licence, names in sorted(by_licence.items()):
        print(f"\n## {licence}\n\n{textwrap.fill(', '.join(sorted(names)), 120, break_on_hyphens=False)}")


def print_texts(crates: list[dict[str, Any]]) -> None:
    for crate in crates:
        print(f"\n===== {crate['name']} {crate['version']} ({crate['license']})")
        for file in sorted(Path(crate["manifest_path"]).parent.rglob("*")):
            if file.is_file() and file.name.upper().startswith(("LICENSE", "LICENCE", "COPYING", "NOTICE")):
                print(file.read_text(errors="replace"))


if __name__ == "__main__":
    (print_texts if "--texts" in sys.argv else print_summary)(linked())
