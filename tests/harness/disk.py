"""An ext4 filesystem of a test's own, on a loop device, that can be frozen.

    disk = Disk(sandbox)
    node = lab.node(listener={"state_dir": disk.path / "state"})
    with disk.frozen():
        ...

A process that writes to a frozen filesystem cannot even be killed. So the disk is also thawed
after FROZEN_MAX_S, in case the test itself is stuck on it, and by isolate.py if the test is killed.
"""

import contextlib
import errno
import fcntl
import os
import stat
import struct
import tempfile
import threading
from pathlib import Path
from typing import Iterator

from . import isolate
from .basics import PATIENCE
from .sandbox import Sandbox

FROZEN_MAX_S = 3 * PATIENCE
FIFREEZE = 0xC0045877
LOOP_CONTROL = os.makedev(10, 237)
LOOP_CTL_GET_FREE, LOOP_CONFIGURE, LO_FLAGS_AUTOCLEAR = 0x4C82, 0x4C0A, 4


@contextlib.contextmanager
def loop_device(image: Path) -> Iterator[Path]:
    """A free loop device over `image`. The kernel detaches it when its last user is gone."""
    control = image.with_name("loop-control")
    os.mknod(control, stat.S_IFCHR | 0o600, LOOP_CONTROL)
    with control.open("rb") as controller, image.open("r+b") as backing:
        config = struct.pack("I56xI240x", backing.fileno(), LO_FLAGS_AUTOCLEAR)
        for attempt in range(100):
            number = fcntl.ioctl(controller, LOOP_CTL_GET_FREE)
            device = image.with_name(f"loop-{attempt}")
            major, minor = Path(f"/sys/block/loop{number}/dev").read_text().split(":")
            os.mknod(device, stat.S_IFBLK | 0o600, os.makedev(int(major), int(minor)))
            with device.open("r+b") as opened:
                try:
                    fcntl.ioctl(opened, LOOP_CONFIGURE, config)
                except OSError as error:
                    if error.errno != errno.EBUSY:  # another process took it first
                        raise
                else:
                    yield device
                    return
    raise AssertionError("no loop device stayed free")


class Disk:
    """Mounted at `.path` until the lab closes."""

    def __init__(self, sandbox: Sandbox, megabytes: int = 32) -> None:
        lab = sandbox.lab
        image = lab.directory("disk") / "image"
        lab.run(["mkfs.ext4", "-q", "-b", "4096", "-i", "4096", image, f"{megabytes}M"]).check(0)
        isolate.DISKS.mkdir(exist_ok=True)
        self.path = Path(tempfile.mkdtemp(dir=isolate.DISKS))
        lab.cleanup.callback(self.path.rmdir)
        with loop_device(image) as device:
            isolate.mount(device, self.path, "ext4")
            self._device = device.stat().st_rdev
        lab.cleanup.callback(isolate.unmount, self.path)

    @contextlib.contextmanager
    def frozen(self) -> Iterator[None]:
        """Every write blocks until this ends. Reads go on."""
        root = os.open(self.path, os.O_RDONLY | os.O_DIRECTORY)
        rescue = threading.Timer(FROZEN_MAX_S, isolate.thaw, [self.path])
        rescue.start()
        try:
            assert os.fstat(root).st_dev == self._device, "refusing to freeze another filesystem"
            fcntl.ioctl(root, FIFREEZE)
            yield
            assert rescue.is_alive(), f"the test was stuck for {FROZEN_MAX_S:g} s"
        finally:
            rescue.cancel()
            os.close(root)
            isolate.thaw(self.path)
