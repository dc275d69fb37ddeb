"""Where the programs are, free ports, files with safe modes, and waiting on conditions."""

import itertools
import os
import time
from pathlib import Path
from typing import Any, Callable, Mapping, TypeVar

from . import isolate

T = TypeVar("T")
Sections = Mapping[str, Mapping[str, Any]]

TOP = isolate.TOP
BUILD = Path(os.environ.get("ROUSE_BUILD", TOP / "build")).resolve()
# The admin's programs may come from another build, to show that two mbedTLS lines interoperate.
ADMIN_BUILD = Path(os.environ.get("ROUSE_ADMIN_BUILD", BUILD)).resolve()
ROUSED = BUILD / "listener/roused"
ROUSED_FRONT = BUILD / "listener/roused-front"
ROUSE_EVENTS = BUILD / "listener/rouse-events"
ROUSED_UPLINK = BUILD / "listener/roused-uplink"
ROUSE = ADMIN_BUILD / "trigger/rouse"
ROUSE_CA = ADMIN_BUILD / "certs/rouse-ca"
# The last release, which `./dev test --release` builds.
RELEASED_ROUSED, RELEASED_ROUSE, RELEASED_ROUSE_CA = (
    TOP / "build-release/build" / program
    for program in ("listener/roused", "trigger/rouse", "certs/rouse-ca"))

# Long enough for a sanitizer build on a busy machine. Only a failing test waits this long.
PATIENCE = 60.0

# In its own network namespace this process owns 127.0.0.1. Elsewhere it takes a loopback address
# made from its pid. The ports lie below the ephemeral range, so nobody else can be given them.
ADDRESS = ("127.{}.{}.{}".format(*(os.getpid() + (1 << 22)).to_bytes(3, "big"))
           if isolate.obstacle() else "127.0.0.1")
_ports = itertools.cycle(range(20000, 32768))


def free_port() -> int:
    """A port on ADDRESS that nothing listens on, and that nothing else will be given."""
    return next(_ports)


def wait_until(condition: Callable[[], T | None], what: str = "", timeout: float = PATIENCE) -> T:
    """Polls until `condition()` is true, and returns its value."""
    deadline = time.monotonic() + timeout
    pause = 0.002
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {timeout:g} s in vain for {what or condition}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.05)
    return value


def write(path: Path, content: str | bytes, mode: int = 0o644) -> Path:
    """Replaces a file in one step, so that a listener never reloads half of it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.draft")
    draft.write_bytes(content.encode() if isinstance(content, str) else content)
    draft.chmod(mode)
    return draft.replace(path)


def write_script(path: Path, text: str) -> Path:
    """An executable. Without a #! line it is for /bin/sh."""
    return write(path, text if text.startswith("#!") else f"#!/bin/sh\n{text}\n", 0o755)


def copy_roused(directory: Path) -> Path:
    """Installs roused there, with the front that it needs beside it."""
    for program in (ROUSED_FRONT, ROUSED_UPLINK, ROUSED.with_name("roused-log"), ROUSE_EVENTS,
                    ROUSED):
        if program.exists():  # the last release has no separate front
            write(directory / program.name, program.read_bytes(), 0o755)
    return directory / ROUSED.name


def ini(sections: Sections) -> str:
    """Configuration text. A list is joined, a bool is yes or no, and None leaves a key out."""
    def show(value: Any) -> str:
        if isinstance(value, bool):
            return "yes" if value else "no"
        return ", ".join(map(str, value)) if isinstance(value, (list, tuple)) else str(value)

    return "".join(
        f"[{name}]\n" + "".join(f"{key} = {show(value)}\n"
                                for key, value in keys.items() if value is not None)
        for name, keys in sections.items())
