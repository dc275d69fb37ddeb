"""Mounts that last for one test, inside the namespaces that isolate.py made."""

import uuid
from pathlib import Path

from . import isolate
from .basics import write
from .isolate import MS_BIND, MS_RDONLY, MS_REC, MS_REMOUNT
from .lab import Lab

BOOT_ID = Path("/proc/sys/kernel/random/boot_id")


class Sandbox:
    """Gives the test its own /etc and /var to change at will. Every mount made here is undone when
    the lab closes. Processes see a mount at once, whenever they were started."""

    def __init__(self, lab: Lab) -> None:
        assert not isolate.obstacle(), "refusing to change the machine's own mounts"
        self.lab = lab
        for path in isolate.THROWAWAY:
            isolate.throw_away(path, self._scratch())
            self._undo_later(path)

    def _scratch(self) -> Path:
        return self.lab.directory("overlay")

    def _undo_later(self, target: str | Path) -> Path:
        self.lab.cleanup.callback(isolate.unmount, target)
        return Path(target)

    def tmpfs(self, path: str | Path, size: str = "1m") -> Path:
        """An empty filesystem of this size at `path`, which is made if need be."""
        Path(path).mkdir(parents=True, exist_ok=True)
        isolate.mount("tmpfs", path, "tmpfs", 0, f"mode=755,size={size}")
        return self._undo_later(path)

    def fill(self, path: Path) -> Path:
        """Fills the tmpfs() at `path`. Deleting the file returned makes room again."""
        assert path.is_mount(), f"{path} is not a filesystem of its own"
        with open(path / "ballast", "wb", buffering=0) as ballast:
            try:
                while ballast.write(bytes(4096)):
                    pass
            except OSError:
                pass
        return path / "ballast"

    def read_only(self, path: Path) -> None:
        """Covers a directory with a read-only view. What is open already stays writable."""
        self.bind(path, path)
        isolate.mount("none", path, flags=MS_BIND | MS_REMOUNT | MS_RDONLY)

    def bind(self, source: str | Path, target: str | Path) -> Path:
        """Shows a file or directory in place of another, such as a stand-in for a program."""
        isolate.mount(source, target, flags=MS_BIND | MS_REC)
        return self._undo_later(target)

    def overlay(self, path: str | Path) -> Path:
        """Makes another directory throwaway too, such as /usr or /opt."""
        isolate.overlay(path, str(path), self._scratch())
        return self._undo_later(path)

    def new_boot_id(self) -> str:
        """Fakes a reboot, for processes that read the boot id from now on."""
        boot_id = str(uuid.uuid4())
        self.bind(write(self.lab.directory("boot") / "id", boot_id + "\n"), BOOT_ID)
        return boot_id

    def scratch_root(self, lower: str | Path = "/") -> Path:
        """A throwaway copy of a whole root, to `chroot` into and run dpkg in. It has /proc, /dev,
        an empty /run, and the lab's directory and the checkout at their usual paths."""
        root = self.lab.directory("root")
        isolate.overlay(root, f"{isolate.PRIVATE}/seed:{lower}", self._scratch())
        self._undo_later(root)  # takes the mounts below along
        isolate.mount("proc", root / "proc", "proc")
        isolate.mount("tmpfs", root / "run", "tmpfs", 0, "mode=755")
        (root / "run/lock").mkdir()
        isolate.make_dev(root / "dev")
        for path in (self.lab.dir, isolate.TOP):
            inside = root / path.relative_to("/")
            inside.mkdir(parents=True, exist_ok=True)
            isolate.mount(path, inside, flags=MS_BIND)
        return root
