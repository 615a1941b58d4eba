"""How each program is configured, started and stopped."""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mock_llm import MockLLM, Request
from term import Term

KEY = "dummy"
PROBE = "zqx"


class Contestant:
    """One program with its own temporary HOME, project folder and mock."""

    name: str
    binary: str  # a glob under --peers
    reopen_args: tuple[str, ...] = ("--continue",)
    headless_args: tuple[str, ...]
    measures: tuple[str, ...] | None = None  # None: all of them

    def __init__(self, options: argparse.Namespace, root: Path, mock: MockLLM) -> None:
        self.options, self.mock = options, mock
        self.home, self.cwd, tmp = root / "home", root / "project", root / "tmp"
        for folder in (self.home, self.cwd, tmp):
            folder.mkdir(mode=0o700)
        self.env = {"HOME": str(self.home), "TMPDIR": str(tmp), "PATH": "/usr/bin:/bin"}
        self.env |= {"LANG": "C.UTF-8", "SHELL": "/bin/bash"}
        self.terms: list[Term] = []
        self.argv = self.command()
        (self.cwd / "README.md").write_text("A small project.\n")
        git = "git init -q && git add . && git -c user.name=x -c user.email=x commit -qm first"
        subprocess.run(git, shell=True, env=self.env, cwd=self.cwd, check=True)
        self.configure()

    # What an adapter overrides.

    def command(self) -> list[str]:
        found = sorted((self.options.peers / self.name / "node_modules").glob(self.binary))
        if not found:
            raise FileNotFoundError(f"{self.name} is not installed under --peers")
        return [str(found[0])]

    def configure(self) -> None:
        pass

    def installed(self) -> Path:
        """The file or folder that counts as the installed size."""
        return Path(self.argv[0])

    @staticmethod
    def is_side(request: Request) -> bool:
        return not request.body.get("tools")

    def start_stream(self, term: Term) -> None:
        """Leaves a reply streaming at 100 chunks a second."""
        _, request = self.submit(term, "MOCK:stream 6000 10")
        term.wait_for(request.begin_marker)

    def fill(self, term: Term, turns: int) -> str:
        """Builds a long session; returns text that its last reply shows."""
        return [self.turn(term, f"MOCK:stream 60 0 turn {n}.") for n in range(turns)][-1].end_marker

    def stop(self) -> None:
        """Ends everything, politely first."""
        self.close_terminals()
        self.signal_all(signal.SIGTERM)
        self.kill()

    # Shared machinery.

    def write(self, name: str, content: str | dict[str, Any]) -> None:
        (self.home / name).parent.mkdir(parents=True, exist_ok=True)
        (self.home / name).write_text(content if isinstance(content, str) else json.dumps(content))

    def run(self, *args: str) -> tuple[float, str]:
        """Runs without a terminal; returns the wall time and the standard output."""
        start = time.monotonic()
        done = subprocess.run(
            [*self.argv, *args], env=self.env, cwd=self.cwd, timeout=60, check=True,
            stdin=subprocess.DEVNULL, capture_output=True, text=True,
        )  # fmt: skip
        return time.monotonic() - start, done.stdout

    def spawn(self, *args: str) -> Term:
        self.terms.append(Term([*self.argv, *args], self.env, self.cwd))
        return self.terms[-1]

    def probe(self, term: Term) -> tuple[float, int]:
        """Types PROBE until the composer shows it; returns the time since launch, and keys sent."""
        sent = 0
        while time.monotonic() < term.started + 40 and term.process.poll() is None:
            if not term.raw_mode:  # the tty would echo it, not the program
                time.sleep(0.0005)
                continue
            term.send(PROBE)
            sent += len(PROBE)
            with contextlib.suppress(TimeoutError):
                return term.wait_for(PROBE, 0.05 + sent / 3000, since=term.started), sent
        raise TimeoutError(f"typed text never showed. The screen:\n{term.text()}")

    def erase(self, term: Term, count: int) -> None:
        for _ in range(count):
            term.press("backspace")
            time.sleep(0.005)
        term.wait_for(lambda text: PROBE not in text, 20)

    def open(self, *args: str) -> Term:
        """Launches, and returns once the composer works, is empty and start-up has died down."""
        term = self.spawn(*args)
        self.erase(term, self.probe(term)[1])
        self.settle()
        return term

    def settle(self, timeout: float = 8.0) -> None:
        """Waits for 0.4 s in which the program uses under 15% of a core."""
        deadline = time.monotonic() + timeout
        while time.monotonic() < deadline:
            before = self.cpu()
            time.sleep(0.4)
            if self.cpu() - before < 0.06:
                return

    def submit(self, term: Term, prompt: str, pause: float = 0.3) -> tuple[float, Request]:
        """Pastes a prompt and presses Enter; returns the time of Enter, and the request."""
        term.text()
        term.paste(prompt)
        term.wait_for(prompt)
        time.sleep(pause)
        entered = term.press("enter")
        return entered, self.mock.wait_turn(entered, 40)

    def turn(self, term: Term, prompt: str) -> Request:
        _, request = self.submit(term, prompt, pause=0.05)
        term.wait_for(request.end_marker, 30)
        return request

    def pids(self) -> list[int]:
        """Every process whose HOME is ours, daemons included."""
        found = []
        for entry in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if f"HOME={self.home}".encode() in (entry / "environ").read_bytes().split(b"\0"):
                    found.append(int(entry.name))
        return found

    def cpu(self) -> float:
        """CPU seconds so far: live processes to the nanosecond, their dead children to the tick."""
        total = 0.0
        for pid in self.pids():
            with contextlib.suppress(OSError):
                stat = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
                total += time.clock_gettime(~pid << 3 | 2)  # clock_getcpuclockid(pid)
                total += (int(stat[13]) + int(stat[14])) / os.sysconf("SC_CLK_TCK")
        return total

    def pss_mb(self) -> float:
        total = 0
        for pid in self.pids():
            with contextlib.suppress(OSError):
                rollup = Path(f"/proc/{pid}/smaps_rollup").read_text()
                total += sum(map(int, re.findall(r"^Pss: +(\d+)", rollup, re.MULTILINE)))
        return total * 1024 / 1e6

    def close_terminals(self) -> None:
        for term in self.terms:
            term.hang_up()
        for term in self.terms:
            with contextlib.suppress(subprocess.TimeoutExpired):
                term.process.wait(3)
            term.kill()
        self.terms.clear()

    def signal_all(self, number: int) -> None:
        for pid in self.pids():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)
        deadline = time.monotonic() + 1
        while self.pids() and time.monotonic() < deadline:
            time.sleep(0.02)

    def kill(self) -> None:
        for _ in range(2):  # the second pass is for anything forked during the first
            self.signal_all(signal.SIGKILL)
        self.close_terminals()


class Codex(Contestant):
    name = "codex"
    binary = "@openai/codex-linux-*/vendor/*/bin/codex"
    reopen_args = ("resume", "--last")
    headless_args = ("exec",)

    def configure(self) -> None:
        self.env["MOCK_API_KEY"] = KEY
        config = f"""
            model = "mock-model"
            model_provider = "mock"
            check_for_update_on_startup = false
            [analytics]
            enabled = false
            [model_providers.mock]
            name = "mock"
            base_url = "{self.mock.url}/v1"
            env_key = "MOCK_API_KEY"
            wire_api = "responses"
            [projects."{self.cwd}"]
            trust_level = "trusted"
        """
        self.write(".codex/config.toml", config)

    def installed(self) -> Path:
        return Path(self.argv[0]).parents[1]


class OpenCode(Contestant):
    name = "opencode"
    binary = "opencode-linux-*64/bin/opencode"
    headless_args = ("run",)

    def configure(self) -> None:
        self.env |= {"OPENCODE_DISABLE_MODELS_FETCH": "1", "OPENCODE_DISABLE_AUTOUPDATE": "1"}
        provider = {"anthropic": {"options": {"baseURL": f"{self.mock.url}/v1", "apiKey": KEY}}}
        config = {"model": "anthropic/claude-opus-5-5", "provider": provider}
        self.write(".config/opencode/opencode.json", config)


class Pi(Contestant):
    name = "pi"
    binary = ".bin/pi"
    headless_args = ("--print",)

    def command(self) -> list[str]:
        return [str(self.options.node), *super().command()]

    def configure(self) -> None:
        self.env |= {"ANTHROPIC_API_KEY": KEY, "PI_OFFLINE": "1"}
        self.write(".pi/agent/models.json", {"providers": {"anthropic": {"baseUrl": self.mock.url}}})

    def installed(self) -> Path:
        return Path(self.argv[1]).parents[1]


class ClaudeCode(Contestant):
    name = "claude-code"
    binary = "@anthropic-ai/claude-code-linux-*64/claude"
    headless_args = ("--print",)

    def configure(self) -> None:
        self.env |= {"ANTHROPIC_API_KEY": KEY, "ANTHROPIC_BASE_URL": self.mock.url}
        self.env["CLAUDE_CODE_TMPDIR"] = self.env["TMPDIR"]
        self.env["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC"] = "1"
        state = {
            "hasCompletedOnboarding": True,
            "customApiKeyResponses": {"approved": [KEY], "rejected": []},
            "projects": {str(self.cwd): {"hasTrustDialogAccepted": True}},
        }
        self.write(".claude.json", state)


class Tmux(Contestant):
    """The yardstick for echo and attach. Its "composer" is `cat` in a pane."""

    name = "tmux"
    reopen_args = ("attach",)
    measures = ("echo", "reopen")

    def command(self) -> list[str]:
        return ["/usr/bin/tmux", "-S", f"{self.env['TMPDIR']}/tmux"]

    def configure(self) -> None:
        self.write(".tmux.conf", "set -g default-command cat\n")

    def start_stream(self, term: Term) -> None:
        words = "import time\nfor _ in range(6000): print('word', end=' ', flush=True); time.sleep(.01)"
        self.run("split-window", "-d", sys.executable, "-c", words)
        term.wait_for("word word")

    def fill(self, term: Term, turns: int) -> str:
        self.run("respawn-pane", "-k", f"seq -f 'line %g.' {turns * 15}; cat")
        term.wait_for(last := f"line {turns * 15}.")
        return last


class Salaam(Contestant):
    name = "salaam"
    headless_args = ("run",)

    def command(self) -> list[str]:
        return [str(self.options.salaam)]

    def configure(self) -> None:
        self.env |= {"ANTHROPIC_API_KEY": KEY, "ANTHROPIC_BASE_URL": self.mock.url}

    @staticmethod
    def is_side(request: Request) -> bool:
        return False  # Salaam names a session without a model

    def open(self, *args: str) -> Term:
        term = super().open(*args)
        if json.loads(self.run("service", "status")[1]).get("pid") not in self.pids():
            raise RuntimeError("the service is not among the processes being measured")
        return term

    def fill(self, term: Term, turns: int) -> str:
        self.turn(term, "MOCK:stream 60 0 turn 0.")
        self.close_terminals()
        for n in range(1, turns):
            self.run("run", "--continue", f"MOCK:stream 60 0 turn {n}.")
        return self.mock.turns()[-1].end_marker

    def stop(self) -> None:
        self.close_terminals()
        with contextlib.suppress(subprocess.SubprocessError):
            self.run("service", "stop")
        super().stop()


CONTESTANTS = {c.name: c for c in (Salaam, Codex, OpenCode, Pi, ClaudeCode, Tmux)}


@contextlib.contextmanager
def arena(name: str, options: argparse.Namespace) -> Iterator[Contestant]:
    kind = CONTESTANTS[name]
    with (
        tempfile.TemporaryDirectory(prefix="", dir=os.environ["RACE_DIR"]) as root,
        MockLLM(is_side=kind.is_side) as mock,
    ):
        contestant = kind(options, Path(root), mock)
        try:
            yield contestant
        finally:
            contestant.kill()
