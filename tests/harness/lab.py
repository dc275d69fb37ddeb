"""Owns everything that one test makes, and ends it all."""

import contextlib
import fcntl
import itertools
import os
import re
import resource
import shutil
import signal
import tempfile
from pathlib import Path
from typing import Any, Iterable, Mapping, Sequence

from . import isolate, processes
from .admin import Admin
from .basics import PATIENCE, wait_until, write, write_script
from .node import Node
from .pki import CA, Identity
from .processes import Process

PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
SANITIZER_REPORT = re.compile(
    r"(ERROR|WARNING|SUMMARY): \w+Sanitizer|Sanitizer: ?(DEADLYSIGNAL|CHECK)"
    r"|Sanitizer has encountered|:\d+:\d+: runtime error: ")
CRASHES = (-signal.SIGSEGV, -signal.SIGABRT, -signal.SIGBUS, -signal.SIGILL, -signal.SIGFPE)


def is_free(lock_file: Path) -> bool:
    """Whether cron's flock would get this lock now."""
    with lock_file.open() as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
    return True


class Gate:
    """Holds scripts still. One that runs `.command` stays there until .open()."""

    def __init__(self, directory: Path) -> None:
        self._arrivals = write(directory / "arrivals", "", 0o666)
        self._lock = write(directory / "lock", "").open()
        self.command = f"echo $$ >> {self._arrivals}; flock -s {self._lock.name} true"
        self.close()

    def open(self) -> None:
        fcntl.flock(self._lock, fcntl.LOCK_UN)

    def close(self) -> None:
        fcntl.flock(self._lock, fcntl.LOCK_EX)

    def reset(self) -> None:
        """Closes it, and forgets who has come."""
        self.close()
        self._arrivals.write_text("")

    def arrivals(self) -> list[int]:
        """The pids of the scripts that have come to the gate."""
        return [int(pid) for pid in self._arrivals.read_text().split()]

    def wait(self, count: int = 1) -> list[int]:
        wait_until(lambda: len(self.arrivals()) >= count, f"{count} at the gate")
        return self.arrivals()


class Lab:
    """A directory that anyone may enter, a CA, and the processes started there. Closing it ends
    them and their orphans, and raises on a crash or a sanitizer's report.

    It lives in memory when isolated. Give `parent` to put it on a real disk.
    """

    _open: list["Lab"] = []

    def __init__(self, parent: Path | None = None, key: str = "p256") -> None:
        os.umask(0o022)
        _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 65536), most_files))
        parent = parent or Path("/tmp" if isolate.obstacle() else "/run")
        self.dir = Path(tempfile.mkdtemp(prefix="lab-", dir=parent))
        self.dir.chmod(0o755)
        self.ca = CA(self.directory("ca"), key=key)
        self.all_nodes: list[Node] = []
        self.cleanup = contextlib.ExitStack()  # runs once every process has ended
        self._output = self.directory("output")
        self._output.chmod(0o1777)
        self._numbers = itertools.count(1)
        self._identities: dict[str, Identity] = {}
        self._started: list[Process] = []
        self._reaper = int(os.environ.get(isolate.REAPER, os.getpid()))
        self._older = {found.pid for found in processes.descendants(self._reaper)} - {os.getpid()}
        Lab._open.append(self)

    def __enter__(self) -> "Lab":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def directory(self, name: str) -> Path:
        """A new directory. A name that is taken gets a number."""
        path = self.dir / name
        if path.exists():
            path = self.dir / f"{name}-{next(self._numbers)}"
        path.mkdir()
        return path

    def write(self, name: str, content: str | bytes, mode: int = 0o644) -> Path:
        return write(self.dir / name, content, mode)

    def script(self, name: str, text: str) -> Path:
        return write_script(self.dir / name, text)

    def gate(self) -> Gate:
        return Gate(self.directory("gate"))

    def other_ca(self, name: str = "Other CA", **options: Any) -> CA:
        return CA(self.directory("ca"), name, **options)

    def identity(self, name: str) -> Identity:
        """The client certificate of this name, issued when first asked for."""
        if name not in self._identities:
            self._identities[name] = self.ca.issue(name)
        return self._identities[name]

    def node(self, name: str = "web01", *, start: bool = True, **options: Any) -> Node:
        """A listener, ready for requests. See Node for the options."""
        self.all_nodes.append(node := Node(self, name, **options))
        return node.start() if start else node

    def nodes(self, names: Iterable[str], **options: Any) -> list[Node]:
        """Many alike, started side by side."""
        nodes = [self.node(name, start=False, **options) for name in names]
        for node in nodes:
            node.launch()
        return [node.wait_ready() for node in nodes]

    def admin(self, name: str = "alice", **options: Any) -> Admin:
        return Admin(self, name, **options)

    def inventory(self) -> str:
        groups: dict[str, str] = {}
        for node in self.all_nodes:
            for group in node.groups:
                groups[group] = groups.get(group, f"[{group}]\n") + f"{node.name}\n"
        return "".join([*(f"{node.name} address={node.address} port={node.port}\n"
                          for node in self.all_nodes), *groups.values()])

    def sanitizer_env(self, to_stderr: bool = False) -> dict[str, str]:
        """Reports go to files, in case a test redirects stderr. The front cannot open any."""
        where = "stderr" if to_stderr else self._output / "sanitizer"
        return {"ASAN_OPTIONS": f"log_path={where}:exitcode=99:verify_asan_link_order=0",
                "UBSAN_OPTIONS": f"log_path={where}:exitcode=99:halt_on_error=1:print_stacktrace=1"}

    def spawn(self, argv: Sequence[Any], *, env: Mapping[str, str] = {}, stem: Path | None = None,
              **options: Any) -> Process:
        """Starts any program, in a small clean environment with `env` added."""
        stem = stem or self._output / f"{next(self._numbers)}-{Path(argv[0]).name}"
        env = {"PATH": PATH, "LANG": "C.UTF-8", "HOME": str(self.dir), **self.sanitizer_env(),
               **env}
        options.setdefault("cwd", self.dir)
        self._started.append(Process(argv, stem, env=env, **options))
        return self._started[-1]

    def run(self, argv: Sequence[Any], *, timeout: float = PATIENCE, **options: Any) -> Process:
        return self.spawn(argv, **options).wait(timeout)

    def processes(self) -> list[processes.Entry]:
        """What has been started since this lab opened, orphans included, but for other labs'."""
        others = {process.pid for lab in Lab._open if lab is not self for process in lab._started
                  if process.status is None}
        return [found for found in processes.descendants(self._reaper, self._older | others)
                if found.pid != os.getpid()]

    def transcript(self) -> str:
        """The end of the last few processes' output, for a failed test's report."""
        return "\n".join(repr(process) for process in self._started[-8:])

    def _faults(self) -> list[str]:
        faults = [f"crashed: {process!r}" for process in self._started if process.status in CRASHES]
        for path in {*self._output.glob("sanitizer.*"),
                     *(process.stderr_path for process in self._started)}:
            text = path.read_text(errors="replace") if path.exists() else ""
            if report := SANITIZER_REPORT.search(text):
                faults.append(f"{path}:\n{text[max(0, report.start() - 200):][:8000]}")
        return faults

    def close(self) -> None:
        try:
            # Listeners get to exit by themselves, which is when leaks are looked for.
            running = [node.process for node in self.all_nodes if node.process and node.running]
            for process in running:
                process.signal(signal.SIGCONT)  # first, or it could undo LeakSanitizer's stop
                process.signal(signal.SIGTERM)
            for process in running:
                process.wait()
        finally:
            while left := self.processes():
                processes.kill(*(found.pid for found in left))
            faults = self._faults()
            Lab._open.remove(self)
            self.cleanup.close()
            shutil.rmtree(self.dir, ignore_errors=True)
        assert not faults, "\n".join(faults)
