"""Each measure gets a fresh contestant and yields (row label, value). Lower is better."""

from __future__ import annotations

import math
import re
import time
from collections.abc import Callable, Iterator
from statistics import median

from contestants import PROBE, Contestant, Tmux
from term import Term

Rows = Iterator[tuple[str, float | str]]


def repeat(c: Contestant, once: Callable[[], float]) -> float:
    """The median of --runs runs, in ms, after one that is thrown away."""
    return 1000 * median([once() for _ in range(c.options.runs + 1)][1:])


def version(c: Contestant) -> Rows:
    yield "`--version` (ms)", repeat(c, lambda: c.run("--version")[0])


def size(c: Contestant) -> Rows:
    files = [path for path in (c.installed(), *c.installed().rglob("*")) if path.is_file()]
    yield "installed size (MB)", sum(path.lstat().st_size for path in files) / 1e6


def launch(c: Contestant) -> Rows:
    echoed, sent = [], []
    c.turn(c.open(), "hello")  # gets first-run set-up out of the way
    for _ in range(c.options.runs + 1):
        c.stop()
        term = c.spawn()
        echoed.append(1000 * c.probe(term)[0])
        while not c.mock.turns(term.started) and time.monotonic() < term.started + 40:
            term.press("enter")  # an early composer may not take the first one
            time.sleep(0.05)
        request = c.mock.wait_turn(term.started, 0)
        sent.append(1000 * (request.time - term.started))
        term.wait_for(request.end_marker)
        c.settle()
    yield "cold launch -> typed text echoed (ms)", median(echoed[1:])
    yield "cold launch -> that text reaches the mock (ms)", median(sent[1:])
    save(c, term, "-launch")


def echo(c: Contestant) -> Rows:
    def sample(state: str) -> Rows:
        times: list[float] = []
        for _ in range(4):
            keys = ("abcdefghijklmnopqrstuvwxy" * 2)[:50]
            term.send(PROBE)
            term.wait_for(PROBE)
            time.sleep(0.2)
            term.text()
            sent = []
            for n, key in enumerate(keys):  # the emulator rests until every key is typed
                sent.append(term.send(key))
                time.sleep(0.030 + n * 7 % 20 / 1000)  # uneven, so as not to lock on to a frame rate
            time.sleep(0.1)
            times += [term.wait_for(PROBE + keys[: n + 1], since=at) for n, at in enumerate(sent)]
            c.erase(term, len(PROBE + keys))
        times.sort()
        yield f"key echo p50, {state} (ms)", 1000 * median(times)
        yield f"key echo p99, {state} (ms)", 1000 * times[math.ceil(0.99 * len(times)) - 1]

    term = c.open()
    c.fill(term, 1)
    c.settle()
    term = term if term in c.terms else c.open(*c.reopen_args)
    yield from sample("idle")
    c.start_stream(term)
    yield from sample("streaming")


def turn(c: Contestant) -> Rows:
    term, sent, shown = c.open(), [], []
    for n in range(2 * c.options.runs + 1):
        entered, request = c.submit(term, f"MOCK:stream 20 20 turn {n}.")
        term.wait_quiet(1, or_output=request.begin_marker)
        sent.append(1000 * (request.time - entered))
        shown.append(1000 * term.wait_for(request.begin_marker, since=entered))
        term.wait_for(request.end_marker)
        c.settle()
    yield "Enter -> request at the mock, first turn (ms)", sent[0]
    yield "Enter -> request at the mock (ms)", median(sent[1:])
    yield "Enter -> first token on screen (ms)", median(shown[1:])


def flood(c: Contestant) -> Rows:
    samples = []
    for _ in range(min(c.options.runs, 3)):
        c.stop()
        term = c.open()
        c.turn(term, "hello")
        c.settle()
        cpu, written = c.cpu(), term.bytes_written
        entered, request = c.submit(term, "MOCK:stream 20000")
        term.wait_quiet(5, 120, or_output=request.end_marker)
        c.settle()
        cpu, written = c.cpu() - cpu, term.bytes_written - written
        samples.append((term.wait_for(request.end_marker, 30, since=entered), cpu, written / 1e3))
    for n, label in enumerate(("wall (s)", "CPU (s)", "terminal output (kB)")):
        yield f"20,000-chunk stream: {label}", median(sample[n] for sample in samples)


def memory(c: Contestant) -> Rows:
    for count in range(1, 11):
        c.turn(c.open(), "MOCK:stream 60")
        if count in (1, 10):
            time.sleep(5)
            cpu, sessions = c.cpu(), "1 session" if count == 1 else "10 sessions"
            time.sleep(10)
            yield f"idle CPU over 10 s, {sessions} (ms)", 1000 * max(c.cpu() - cpu, 0)
            yield f"PSS, {sessions} (MB)", c.pss_mb()


def reopen(c: Contestant) -> Rows:
    def once(close: Callable[[], None]) -> float:
        close()
        elapsed = c.spawn(*c.reopen_args).wait_for(last, 60)
        c.settle()  # a program closed while it starts may come back in a safe mode
        return elapsed

    last = c.fill(c.open(), 200)
    c.settle()
    yield "reopen 200 turns, daemon (if any) running (ms)", repeat(c, lambda: once(c.close_terminals))
    if not isinstance(c, Tmux):
        yield "reopen 200 turns, cold (ms)", repeat(c, lambda: once(c.stop))
    save(c, c.terms[-1], "-reopen")


def headless(c: Contestant) -> Rows:
    def once() -> float:
        c.stop()
        elapsed, output = c.run(*c.headless_args, "hello")
        if c.mock.turns()[-1].end_marker not in output:
            raise RuntimeError(f"the reply is missing from the output: {output!r}")
        return elapsed

    yield "headless one-shot, cold (ms)", repeat(c, once)


def shot(c: Contestant) -> Rows:
    term = c.open()
    c.turn(term, "Explain the change. MOCK:stream 75 5")
    time.sleep(1)
    save(c, term, "")
    yield from ()


def save(c: Contestant, term: Term, suffix: str) -> None:
    if c.options.shots:
        c.options.shots.mkdir(parents=True, exist_ok=True)
        term.screenshot(c.options.shots / f"{c.name}{suffix}.png")


def yes(condition: object) -> str:
    return "yes" if condition else "no"


def break_turn(c: Contestant, label: str, fault: Callable[[Term], None]) -> Rows:
    """Breaks a session's second turn 3 s into its 6 s reply, then reopens the session."""
    term, prompt = c.open(), "MOCK:stream 60 100"
    earlier = c.turn(term, "hello")
    c.settle()
    entered, request = c.submit(term, prompt)
    time.sleep(max(request.time + 3 - time.monotonic(), 0))
    fault(term)
    time.sleep(6)
    term = c.open(*c.reopen_args)
    term.wait_for(earlier.end_marker)  # the right session
    time.sleep(2)
    text, turns = term.text(), c.mock.turns(entered)
    save(c, term, "-" + label.split()[0])
    finished = any(r.end_marker in text for r in turns)
    note = " (asked again)" if len(turns) > 1 else ""
    yield f"{label}: turn finishes and shows on reopen", yes(finished) + note
    yield f"{label}: prompt kept", yes(prompt in text)
    yield f"{label}: partial output kept", yes(request.begin_marker in text)
    marked = re.search(r"(?i)\b(interrupted|aborted|cancell?ed)", text)
    yield f"{label}: marked interrupted", "n/a" if finished and not note else yes(marked)
    try:
        works = c.turn(term, "are you there").outcome in ("open", "done")
    except TimeoutError:
        works = False
    yield f"{label}: next turn works", yes(works)


def hangup(c: Contestant) -> Rows:
    return break_turn(c, "hang-up mid-turn", Term.hang_up)


def kill9(c: Contestant) -> Rows:
    return break_turn(c, "kill -9 mid-stream", lambda _: c.kill())


def resends(c: Contestant, label: str, prompt: str) -> Rows:
    term, window = c.open(), c.options.retry_window
    entered, first = c.submit(term, prompt)
    time.sleep(window)
    again = c.mock.turns(entered)[1:]
    save(c, term, "-" + label.split()[-1])
    last = f" (last at {again[-1].time - first.time:.0f} s)" if again else ""
    yield f"re-sends in {window} s after {label}", f"{len(again)}{last}"


def retry500(c: Contestant) -> Rows:
    return resends(c, "a 500", "MOCK:status 500")


def retrycut(c: Contestant) -> Rows:
    return resends(c, "a stream is cut", "MOCK:cut")


MEASURES: dict[str, Callable[[Contestant], Rows]] = {
    f.__name__: f
    for f in (version, launch, echo, turn, flood, memory, reopen, headless, size, shot)
    + (hangup, kill9, retry500, retrycut)
}
