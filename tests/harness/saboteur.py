"""Faults for chosen processes alone: a stepped clock, slow or failing I/O, no pids, no descriptors.

    saboteur = Saboteur(lab)
    node = lab.node(env=saboteur.env)
    with saboteur.failing(node.acl, errno.EIO):
        ...
"""

import contextlib
import ctypes
import enum
import itertools
import mmap
import os
import resource
from pathlib import Path
from typing import Iterator

from .basics import BUILD, wait_until, write
from .lab import Lab
from .node import Node


class Call(enum.IntFlag):
    OPEN = 1
    READ = 2
    WRITE = 4
    SYNC = 8
    RENAME = 16
    ANY_IO = 31
    FORK = 32  # and new threads
    EXEC_FORK = 64  # vfork, with which programs are started
    ANY_FORK = 96


class Orders(ctypes.Structure):
    """As in saboteur.c."""
    _fields_ = [*((name, ctypes.c_int64) for name in (
        "clock_step_s", "sync_delay_ms", "failing_io", "failing_forks", "error", "failures",
        "syncs")), ("prefix", ctypes.c_char * 4096)]


class Saboteur:
    """Acts at once on every process that was started with `.env`, and on their forks: on a warden
    and its keepers, but not on its front or its actions, which get a clean environment."""

    def __init__(self, lab: Lab) -> None:
        home = lab.directory("saboteur")
        orders = write(home / "orders", bytes(ctypes.sizeof(Orders)), 0o666)
        library = write(home / "saboteur.so", (BUILD / "tests/saboteur.so").read_bytes())
        with orders.open("r+b") as file:
            self._orders = Orders.from_buffer(mmap.mmap(file.fileno(), 0))
        self.env = {"LD_PRELOAD": str(library), "ROUSE_TEST_ORDERS": str(orders)}

    def set_clock(self, ahead_s: int) -> None:
        """Sets the wall clock this far from the true time. Files' times stay true."""
        self._orders.clock_step_s = ahead_s

    def slow_syncs(self, delay_ms: int) -> None:
        self._orders.sync_delay_ms = delay_ms

    @property
    def syncs(self) -> int:
        return int(self._orders.syncs)

    @property
    def failures(self) -> int:
        """How many calls have been made to fail so far."""
        return int(self._orders.failures)

    def wait_for_failure(self, since: int = 0) -> None:
        wait_until(lambda: self.failures > since, "the fault to be met")

    @contextlib.contextmanager
    def failing(self, prefix: Path, error: int, calls: Call = Call.ANY_IO) -> Iterator[None]:
        """Fails these calls on every file whose path begins with `prefix`."""
        self._orders.prefix, self._orders.error = os.fsencode(prefix), error
        self._orders.failing_io = calls
        try:
            yield
        finally:
            self._orders.failing_io = 0

    @contextlib.contextmanager
    def no_pids(self, calls: Call = Call.ANY_FORK) -> Iterator[None]:
        """Gives EAGAIN, as a full cgroup does. RLIMIT_NPROC would not bind root."""
        self._orders.failing_forks = calls
        try:
            yield
        finally:
            self._orders.failing_forks = 0


@contextlib.contextmanager
def no_descriptors(node: Node, spare: int = 0) -> Iterator[None]:
    """Lowers the limit of the warden and its keepers, so that each can open only `spare` more."""
    limits = {}
    for pid in (node.warden, *node.keepers()):
        with contextlib.suppress(ProcessLookupError, FileNotFoundError):
            used = set(map(int, os.listdir(f"/proc/{pid}/fd")))
            free = (fd for fd in itertools.count() if fd not in used)
            _, hard = resource.prlimit(pid, resource.RLIMIT_NOFILE)
            limits[pid] = resource.prlimit(pid, resource.RLIMIT_NOFILE,
                                           (next(itertools.islice(free, spare, None)), hard))
    try:
        yield
    finally:
        for pid in (node.warden, *node.keepers()):  # a new keeper has inherited the warden's limit
            with contextlib.suppress(ProcessLookupError):
                resource.prlimit(pid, resource.RLIMIT_NOFILE, limits.get(pid, limits[node.warden]))
