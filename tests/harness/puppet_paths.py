"""Where rouse thinks that the Puppet agent's files are, as root or as a user."""

import os
import shutil
from pathlib import Path

from .basics import BUILD
from .lab import Lab
from .processes import Process

NOBODY = 65534


def as_nobody(home: Path | None) -> list[str]:
    """Words to put before a command so that a user with this home runs it."""
    if not home:
        return []
    for path in (home, *home.rglob("*")):
        os.chown(path, NOBODY, NOBODY)
    return ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups", "env",
            f"HOME={home}"]


def probe(lab: Lab, *confdir: Path, hostname: str = "web01", home: Path | None = None) -> Process:
    """Runs tests/harness/puppet_paths.c on a machine of that name: as root, or with `home` not."""
    program = shutil.copy(BUILD / "tests/puppet_paths", lab.directory("probe"))
    return lab.run(["unshare", "--uts", "sh", "-c", 'hostname "$0" && exec "$@"', hostname,
                    *as_nobody(home), program, *confdir])


def settings(process: Process) -> dict[str, str]:
    return dict(line.split(" = ", 1) for line in process.check().stdout.splitlines())
