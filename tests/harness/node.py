"""A real roused, with its own directory, port and certificate."""

import json
import os
import pwd
import signal
from pathlib import Path
from typing import TYPE_CHECKING, Any, Mapping, Sequence

from . import processes
from .basics import (ADDRESS, BUILD, ROUSED, TOP, Sections, copy_roused, free_port, ini,
                     wait_until, write, write_script)
from .client import Client
from .pki import Identity
from .processes import Process

if TYPE_CHECKING:
    from .lab import Lab

ALLOW_ALICE = """\
[allow alice]
who               = alice
groups            = all
actions           = *
param.environment = *
"""
MARK = "ROUSE_TEST_NODE"


class Node:
    """Made by Lab.node(). Its files are in `.dir`, and relative paths in settings mean that.

    acl       the text of acl.conf
    actions   {"name": {"command": ..., "param.x": ...}}; a string is instead the text of a script
              to run. Unless `run` is given, it is a script that only adds a line to .runs().
              {"run": None} leaves the section out.
    listener  keys of [listener], over the harness's own; None leaves a key out. Likewise `tls`.
    sections  further sections, such as {"puppet": {...}}
    identity  by default a server certificate for `name` from the lab's CA
    as_user   start roused as this user and not as root
    wrapper   words to put before roused's command line, which must exec it
    env       further variables for roused
    """

    def __init__(self, lab: "Lab", name: str, *, groups: Sequence[str] = (),
                 acl: str = ALLOW_ALICE, actions: Mapping[str, Any] = {},
                 listener: Mapping[str, Any] = {}, tls: Mapping[str, Any] = {},
                 sections: Sections = {}, identity: Identity | None = None,
                 address: str = ADDRESS, port: int | None = None, as_user: str | None = None,
                 wrapper: Sequence[Any] = (), env: Mapping[str, str] = {}) -> None:
        self.lab, self.name, self.groups = lab, name, list(groups)
        self.address, self.port = address, port or free_port()
        self.endpoint = f"[{address}]:{self.port}" if ":" in address else f"{address}:{self.port}"
        self.dir = lab.directory(name)
        self.conf, self.acl = self.dir / "roused.conf", self.dir / "acl.conf"
        # Outside .dir, so that a listener that watches its configuration is not woken by them.
        self.var = lab.directory(f"{name}.var")
        self.state_dir, self.runtime_dir = self.var / "state", self.var / "run"
        self.log_path = self.var / "roused.err"
        self.identity = identity or lab.ca.issue(name, "node")
        self.program, self.wrapper = ROUSED, list(wrapper)
        self.env = {**env, MARK: str(self.dir)}
        self.process: Process | None = None
        self.sections: dict[str, dict[str, Any]] = {
            "listener": {"listen": self.endpoint, "groups": self.groups or None,
                         "state_dir": self.state_dir, "runtime_dir": self.runtime_dir,
                         "syslog": "none", "stock_dir": self._stock_dir()},
            "tls": self.identity.tls(),
        }
        self._user: dict[str, Any] = {}
        self.log_path.touch()
        self.set_acl(acl)
        self.configure(listener=listener, tls=tls, sections=sections,
                       actions={"run": f'echo "$ROUSE_JOB" >> {self.var}/runs', **actions})
        if as_user:
            self._hand_to(pwd.getpwnam(as_user))

    def _stock_dir(self) -> Path:
        """A copy, because roused refuses files that the owner of the checkout could change."""
        copy = self.lab.dir / "stock"
        if not copy.exists():
            copy.mkdir()
            for path in (TOP / "conf/actions").rglob("*"):
                if path.is_file():
                    write(copy / path.relative_to(TOP / "conf/actions"), path.read_bytes(),
                          path.stat().st_mode & 0o755)
            for helper in ("tail-file", "probe-port"):
                (copy / helper).symlink_to(BUILD / "conf" / helper)
        return copy

    def _hand_to(self, user: pwd.struct_passwd) -> None:
        self._user = {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}
        self.program = copy_roused(self.dir)  # the checkout may be private
        for path in (self.var, self.identity.key):
            os.chown(path, user.pw_uid, user.pw_gid)

    def script(self, name: str, text: str) -> Path:
        return write_script(self.dir / name, text)

    def set_acl(self, text: str) -> None:
        write(self.acl, text)

    def configure(self, *, listener: Mapping[str, Any] = {}, tls: Mapping[str, Any] = {},
                  actions: Mapping[str, Any] = {}, sections: Sections = {}) -> None:
        """Rewrites roused.conf with these changes. An action is replaced whole, or removed by
        None. This does not wait for the reload."""
        for section, keys in {"listener": listener, "tls": tls, **sections}.items():
            self.sections.setdefault(section, {}).update(keys)
        for name, action in actions.items():
            self.sections.pop(f"action {name}", None)
            if isinstance(action, str):
                action = {"command": self.script(f"{name}.sh", action)}
            if action is not None:
                self.sections[f"action {name}"] = dict(action)
        write(self.conf, ini(self.sections))

    def launch(self, **popen: Any) -> None:
        """Starts roused without waiting for it."""
        assert not self.running, f"{self.name} is running already"
        self._log_start = len(self.log())
        self.process = self.lab.spawn(
            [*self.wrapper, self.program, "-c", self.conf], stem=self.var / "roused",
            env={**self.env, **self.lab.sanitizer_env(to_stderr=True)}, **self._user, **popen)

    def wait_ready(self) -> "Node":
        def ready() -> bool:
            assert self.running, f"{self.name} did not start:\n{self.log()}"
            return "listening on " in self.log()[self._log_start:]

        wait_until(ready, f"{self.name} to listen")
        return self

    def start(self, **popen: Any) -> "Node":
        self.launch(**popen)
        return self.wait_ready()

    @property
    def running(self) -> bool:
        return self.process is not None and self.process.status is None

    def stop(self) -> None:
        """Sends TERM, and asserts a clean exit. Runs go on."""
        assert self.process
        self.process.signal(signal.SIGTERM)
        self.process.check(0)

    def kill(self, runs: bool = False) -> None:
        """KILLs warden and front. With `runs`, the keepers and their children too: a power cut."""
        assert self.process
        doomed = [self.warden, *self.fronts()]
        for keeper in self.keepers() if runs else []:
            doomed += [keeper, *(child.pid for child in processes.descendants(keeper))]
        processes.kill(*doomed)
        self.process.wait()

    def restart(self) -> "Node":
        if self.running:
            self.stop()
        return self.start()

    def roused(self, *arguments: Any) -> Process:
        """Runs `roused -c FILE ARGUMENTS...` to its end, as for --check or --request."""
        return self.lab.run([self.program, "-c", self.conf, *arguments], **self._user)

    @property
    def warden(self) -> int:
        assert self.process
        return self.process.pid

    def fronts(self) -> list[int]:
        return [child.pid for child in processes.descendants(self.warden)
                if child.name == "roused-front"]

    @property
    def front(self) -> int:
        """The pid of the front, once there is exactly one."""
        return wait_until(lambda: pids[0] if len(pids := self.fronts()) == 1 else None, "a front")

    def keepers(self) -> list[int]:
        """The pids of this node's keepers, including those that an earlier warden left."""
        def is_ours(pid: int) -> bool:
            try:
                return f"{MARK}={self.dir}\0".encode() in Path(f"/proc/{pid}/environ").read_bytes()
            except OSError:
                return False

        return [found.pid for found in self.lab.processes()
                if found.name in ("rouse-keeper", "rouse-puppet", "rouse-hold")
                and is_ours(found.pid)]

    def client(self, identity: Identity | str = "alice") -> Client:
        if isinstance(identity, str):
            identity = self.lab.identity(identity)
        return Client(self.address, self.port, self.identity.name, identity)

    def log(self) -> str:
        """All that roused has written to stderr, over every start."""
        return self.log_path.read_text(errors="replace")

    def wait_log(self, text: str, count: int = 1) -> None:
        wait_until(lambda: self.log().count(text) >= count, f"{text!r} in {self.name}'s log")

    def audit(self, path: Path | None = None) -> list[dict[str, Any]]:
        path = path or self.state_dir / "audit.log"
        lines = path.read_bytes().split(b"\n")[:-1] if path.exists() else []
        return [json.loads(line) for line in lines]

    def runs(self) -> list[str]:
        """The job ids for which the default `run` action has run."""
        path = self.var / "runs"
        return path.read_text().splitlines() if path.exists() else []
