"""Timing, memory and Markdown tables."""

import os
import resource
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Callable, Mapping, Sequence

from harness.lab import PATH

ROUNDS = 5
# A quick contender is run again within a round until it has had this long.
ROUND_S = 0.15
COMMAND_TIMEOUT_S = 600
MIB = 1 << 20
ROUSE, RELEASE = "rouse", "last release"

Trial = Callable[[], float]


def say(text: str) -> None:
    print(f"... {text}", file=sys.stderr, flush=True)


@dataclass
class Command:
    argv: Sequence[Any]
    log: Path
    env: Mapping[str, str] = field(default_factory=dict)
    status_counts: bool = True

    def _start(self) -> "subprocess.Popen[bytes]":
        with open(self.log, "wb") as log:
            return subprocess.Popen([str(word) for word in self.argv], stdin=subprocess.DEVNULL,
                                    stdout=log, stderr=log, env={"PATH": PATH, **self.env})

    def _check(self, status: int) -> None:
        if status != 0 and self.status_counts:
            with open(self.log, "rb") as log:
                log.seek(max(0, self.log.stat().st_size - 2000))
                raise RuntimeError(f"{self.argv[0]} exited {status}:\n"
                                   f"{log.read().decode(errors='replace')}")

    def expect_lines(self, part: bytes, expected: int) -> None:
        with open(self.log, "rb") as log:
            found = sum(part in line for line in log)
        if found != expected:
            raise RuntimeError(f"{found} lines with {part!r}, not {expected}")

    def time(self) -> float:
        """Seconds from start to exit."""
        settle()
        began = time.perf_counter()
        status = self._start().wait()  # with a timeout, Python would poll
        seconds = time.perf_counter() - began
        self._check(status)
        return seconds

    def cost(self) -> tuple[float, float]:
        """The processor time of all its processes, and of the first alone."""
        settle()
        before = commands_processor_time()
        process = self._start()
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        alone = processor_time(process.pid)
        self._check(process.wait())
        return commands_processor_time() - before, alone

    def watch(self) -> tuple[float, int]:
        """Seconds, and the sum of the peak resident bytes of the process and its children. Pages
        that they share count once for each."""
        settle()
        began = time.perf_counter()
        process = self._start()
        peaks: dict[int, int] = {}
        while process.poll() is None and time.perf_counter() < began + COMMAND_TIMEOUT_S:
            for pid in (process.pid, *children(process.pid)):
                peaks[pid] = proc_number(pid, "status", "VmHWM") * 1024 or peaks.get(pid, 0)
            time.sleep(0.004)
        seconds = time.perf_counter() - began
        process.kill()
        self._check(process.wait())
        return seconds, sum(peaks.values())


def read_proc(path: str) -> str:
    try:
        return Path("/proc", path).read_text()
    except (FileNotFoundError, ProcessLookupError):
        return ""


def children(pid: int) -> list[int]:
    return [int(child) for child in read_proc(f"{pid}/task/{pid}/children").split()]


def proc_number(pid: int | str, file: str, key: str) -> int:
    """A line such as "VmHWM: 12 kB", or 0 if the process has gone."""
    for line in read_proc(f"{pid}/{file}").splitlines():
        if line.startswith(f"{key}:"):
            return int(line.split()[1])
    return 0


def processor_time(pid: int) -> float:
    """The seconds that a process has had, in all its threads."""
    return sum(int(read_proc(f"{pid}/task/{task}/schedstat").split()[0])
               for task in os.listdir(f"/proc/{pid}/task")) / 1e9


def commands_processor_time() -> float:
    """The same for all commands that have ended, with the children that they waited for."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def settle() -> None:
    """Waits a moment for what the last trial left running, so that the next does not pay for it."""
    for _ in range(25):
        if read_proc("loadavg").split()[3].startswith("1/"):
            return
        time.sleep(0.002)


def race(trials: Mapping[str, Trial], rounds: int = ROUNDS) -> dict[str, float]:
    """Each trial's median. They take turns, so that a slow spell of the machine falls on all."""
    samples: dict[str, list[float]] = {name: [] for name in trials}
    for _ in range(rounds):
        for name, trial in trials.items():
            began = time.perf_counter()
            while time.perf_counter() < began + ROUND_S:
                samples[name].append(trial())
    return {name: statistics.median(seconds) for name, seconds in samples.items()}


def span(seconds: float) -> str:
    if seconds >= 1:
        return f"{seconds:.2f} s" if seconds < 10 else f"{seconds:.1f} s"
    return f"{seconds * 1000:.1f} ms" if seconds < 0.1 else f"{seconds * 1000:.0f} ms"


def table(title: str, head: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    print(f"\n### {title}\n")
    for row in (head, ["---"] * len(head), *rows):
        print(f"| {' | '.join(row)} |")
    sys.stdout.flush()


@dataclass
class Bench:
    """What the parts share. Each adds its verdicts to `targets`."""
    parent: Path
    rounds: int
    with_release: bool
    listeners: int
    targets: list[list[str]] = field(default_factory=list)

    @property
    def versions(self) -> list[str]:
        return [ROUSE, RELEASE] if self.with_release else [ROUSE]

    def judge(self, measure: str, target: str, found: str, met: bool) -> None:
        self.targets.append([measure, target, found, "met" if met else "**missed**"])


def cores() -> int:
    return len(os.sched_getaffinity(0))
