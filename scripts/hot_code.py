#!/usr/bin/env python3
"""Prints scripts/hot-code.ld: the functions that a short session runs. Usage: hot_code.py UNSTRIPPED_SALAAM

It puts a breakpoint on every function of a copy, and uses that copy against the mock. x86-64 Linux only.
"""

import argparse
import contextlib
import ctypes
import itertools
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "benches/race"))

from contestants import arena

BREAKPOINT = b"\xcc"
PEEK_USER, POKE_USER, CONTINUE, SEIZE = 3, 6, 7, 0x4206
FOLLOW_CHILDREN, ALL_THREADS, INSTRUCTION_POINTER = 0xE, 0x40000000, 128

ptrace = ctypes.CDLL(None).ptrace
ptrace.argtypes, ptrace.restype = [ctypes.c_long] * 4, ctypes.c_long


@dataclass(frozen=True, order=True)
class Function:
    name: str  # without the hash, which differs between builds
    address: int


def output(*command: str | Path) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def functions(binary: Path) -> list[Function]:
    rows = re.findall(r"(?m)^(\w+) \w+ [tT] (\S+)$", output("nm", "--print-size", binary))
    unhashed = re.compile(r"(?<=17h)[0-9a-f]{16}E.*|\.llvm\.\d+")
    return sorted(Function(unhashed.sub("", name), int(address, 16)) for address, name in rows)


def use(binary: Path) -> None:
    with arena("salaam", argparse.Namespace(salaam=binary)) as salaam:
        salaam.run("--version")
        terminal = salaam.open()
        for prompt in ("hello", "MOCK:stream 60 10", "MOCK:stream 2000"):
            salaam.turn(terminal, prompt)
        time.sleep(16)  # leases are renewed, and the worker leaves
        salaam.stop()
        salaam.turn(salaam.open("--continue"), "hello")
        salaam.stop()
        salaam.run("run", "hello")


def trace(binary: Path, entries: set[int]) -> tuple[set[int], set[int]]:
    """The entries that `use` reaches: in the processes that stay (the screen and the service), and in the others."""
    text = re.search(r"\.text +PROGBITS +(\w+) (\w+)", output("readelf", "--wide", "--sections", binary))
    assert text, "the executable has no .text"
    base, original = int(text[1], 16) - int(text[2], 16), binary.read_bytes()
    staying, passing = set[int](), set[int]()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["RACE_DIR"] = folder
        copy, patched = Path(folder, "salaam"), bytearray(original)
        for entry in entries:
            patched[entry - base] = BREAKPOINT[0]
        copy.write_bytes(patched)
        copy.chmod(0o700)
        if (user := os.fork()) == 0:
            time.sleep(0.5)  # until it is traced
            use(copy)
            os._exit(0)
        ptrace(SEIZE, user, 0, FOLLOW_CHILDREN)
        while True:
            thread, status = os.waitpid(-1, ALL_THREADS)
            if not os.WIFSTOPPED(status):
                if thread == user:
                    return (staying, passing) if status == 0 else sys.exit("The session did not run to its end.")
                continue
            passed_on = 0 if status >> 16 else os.WSTOPSIG(status)
            entry = ptrace(PEEK_USER, thread, INSTRUCTION_POINTER, 0) - 1
            if passed_on == signal.SIGTRAP and entry in entries:
                with contextlib.suppress(OSError, IndexError):  # it may have been killed meanwhile
                    command = Path(f"/proc/{thread}/cmdline").read_bytes().split(b"\0")[1]
                    (staying if command in (b"", b"--continue", b"__service") else passing).add(entry)
                    with open(f"/proc/{thread}/mem", "r+b", buffering=0) as memory:
                        os.pwrite(memory.fileno(), original[entry - base : entry - base + 1], entry)
                ptrace(POKE_USER, thread, INSTRUCTION_POINTER, entry)
                passed_on = 0
            ptrace(CONTINUE, thread, 0, passed_on)


def patterns(group: list[Function], reached: set[int], length: int = 0) -> Iterator[str]:
    """Covers what was reached in a sorted group whose names agree in their first `length` characters."""
    if not any(function.address in reached for function in group):
        return
    if group[0].name == group[-1].name or all(function.address in reached for function in group):
        yield group[0].name[:length] + "*"
        return
    for _, part in itertools.groupby(group, lambda function: function.name[: length + 1]):
        alike = list(part)
        if len(alike[0].name) > length:
            yield from patterns(alike, reached, length + 1)
        elif any(function.address in reached for function in alike):
            yield alike[0].name


def main(binary: Path) -> None:
    known = functions(binary)
    staying, passing = trace(binary, {function.address for function in known})
    placed = {function.name for function in known if function.address in staying}
    rest = [function for function in known if function.name not in placed]
    print("/* Made by scripts/hot_code.py. build.rs says what it is for. */\nSECTIONS { .text.hot : {")
    for names in (patterns(known, staying), patterns(rest, passing), ["unlikely.*", "startup*"]):
        print("*(", *(f".text.{name}" for name in names), ")", sep="\n")
    print("} } INSERT BEFORE .text;")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
