"""Starts processes with their output in files, finds them in /proc, and ends them by pid."""

import contextlib
import json
import os
import signal
import subprocess
from pathlib import Path
from typing import Any, Iterable, NamedTuple, Sequence

from .basics import PATIENCE, wait_until, write


class Entry(NamedTuple):
    pid: int
    name: str
    state: str
    parent: int


def entry(pid: int) -> Entry | None:
    try:
        with open(f"/proc/{pid}/stat", errors="replace") as file:
            head, _, tail = file.read().rpartition(") ")
    except (FileNotFoundError, ProcessLookupError):
        return None
    state, parent, _ = tail.split(" ", 2)
    return Entry(pid, head.partition("(")[2], state, int(parent))


def alive(pid: int) -> bool:
    """Whether it exists and is no zombie."""
    found = entry(pid)
    return found is not None and found.state not in "ZX"


def descendants(root: int, without: Iterable[int] = ()) -> list[Entry]:
    """The living processes below `root`, parents first, leaving out the subtrees `without`."""
    skipped = set(without)
    children: dict[int, list[Entry]] = {}
    for name in os.listdir("/proc"):
        if name.isdigit() and (found := entry(int(name))) and found.pid not in skipped:
            children.setdefault(found.parent, []).append(found)
    below = list(children.get(root, []))
    for found in below:
        below.extend(children.get(found.pid, []))
    return [found for found in below if found.state not in "ZX"]


def kill(*pids: int) -> None:
    """Sends KILL, and waits until they are gone."""
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    wait_until(lambda: not any(map(alive, pids)), f"the end of {pids}")


class Process:
    """A started program. `.stdout` and `.stderr` are what it has printed so far, and `.status` is
    None until it has ended. Further keywords go to subprocess.Popen, and may redirect output."""

    def __init__(self, argv: Sequence[Any], stem: Path, input: str | bytes | None = None,
                 **popen: Any) -> None:
        self.argv = [str(word) for word in argv]
        self.stdout_path, self.stderr_path = Path(f"{stem}.out"), Path(f"{stem}.err")
        source = Path(os.devnull) if input is None else write(Path(f"{stem}.in"), input)
        with open(source) as stdin, open(self.stdout_path, "ab") as stdout, \
                open(self.stderr_path, "ab") as stderr:
            popen = {"stdin": stdin, "stdout": stdout, "stderr": stderr,
                     "start_new_session": True, **popen}
            self.popen: subprocess.Popen[bytes] = subprocess.Popen(self.argv, **popen)
        self.pid = self.popen.pid

    def __repr__(self) -> str:
        return (f"<{' '.join(self.argv)}: status {self.status}\n"
                f"{self.stdout[-2000:]}{self.stderr[-2000:]}>")

    @property
    def stdout(self) -> str:
        return self.stdout_path.read_bytes().decode(errors="replace")

    @property
    def stderr(self) -> str:
        return self.stderr_path.read_bytes().decode(errors="replace")

    @property
    def status(self) -> int | None:
        return self.popen.poll()

    def signal(self, number: int) -> None:
        self.popen.send_signal(number)

    def wait(self, timeout: float = PATIENCE) -> "Process":
        wait_until(lambda: self.status is not None, f"the end of {self.argv}", timeout)
        return self

    def check(self, status: int = 0) -> "Process":
        """Waits, and asserts the exit status."""
        assert self.wait().status == status, f"expected status {status}: {self!r}"
        return self

    @property
    def lines(self) -> list[dict[str, Any]]:
        """With --json: every complete line so far."""
        return [json.loads(line) for line in self.stdout_path.read_bytes().split(b"\n")[:-1]]

    @property
    def results(self) -> dict[str, dict[str, Any]]:
        """With --json: each host's result. Asserts that no host has two."""
        results = [line for line in self.lines if line["type"] == "result"]
        by_host = {result["host"]: result for result in results}
        assert len(by_host) == len(results), f"a host has two results: {self!r}"
        return by_host

    @property
    def result(self) -> dict[str, Any]:
        """With --json: the result of the only host."""
        assert len(self.results) == 1, f"expected one result: {self!r}"
        return next(iter(self.results.values()))

    @property
    def outcomes(self) -> dict[str, str]:
        return {host: result["outcome"] for host, result in self.results.items()}

    @property
    def summary(self) -> dict[str, Any]:
        assert self.lines and self.lines[-1]["type"] == "summary", f"no summary: {self!r}"
        return self.lines[-1]
