"""Runs a command where it can do the machine no harm: python3 isolate.py COMMAND...

As root, the command gets private mount, PID, network, IPC and UTS namespaces with only loopback,
throwaway /etc and /var, and an empty /run and /dev, so no syslog, systemd or D-Bus socket is in
reach. Facter's cloud probes are blocked. Where that cannot be had the command still runs, and
ROUSE_TEST_UNISOLATED says why. Either way this process adopts and reaps orphans, as init would.

This file is started by path, so it imports nothing from the package.
"""

import contextlib
import ctypes
import fcntl
import os
import signal
import socket
import stat
import struct
import sys
from pathlib import Path

REAPER = "ROUSE_TEST_REAPER"
UNISOLATED = "ROUSE_TEST_UNISOLATED"

TOP = Path(__file__).resolve().parents[2]
PRIVATE = Path("/run/harness")
DISKS = PRIVATE / "disks"
THROWAWAY = ("/etc", "/var")

MS_RDONLY, MS_REMOUNT, MS_BIND, MS_REC, MS_PRIVATE = 0x1, 0x20, 0x1000, 0x4000, 0x40000
MNT_DETACH = 2
NAMESPACES = 0x20000 | 0x4000000 | 0x8000000 | 0x20000000 | 0x40000000  # NS UTS IPC PID NET
NEW_PIDS = 0x20000000
FITHAW = 0xC0045878
PR_SET_PDEATHSIG, PR_SET_CHILD_SUBREAPER = 1, 36
SIOCSIFFLAGS, IFF_UP = 0x8914, 0x1
DEVICES = {"null": (1, 3), "zero": (1, 5), "full": (1, 7), "random": (1, 8), "urandom": (1, 9),
           "tty": (5, 0)}
DEVICE_LINKS = {"ptmx": "pts/ptmx", "fd": "/proc/self/fd", "stdin": "fd/0", "stdout": "fd/1",
                "stderr": "fd/2"}

# Laid over the machine's own files.
SEED = {
    "etc/facter/facter.conf":
        'facts : { blocklist : [ "EC2", "gce", "az_metadata", "cloud" ] }\n',
    "etc/hosts":
        "127.0.0.1 localhost puppet\n::1 localhost\n127.0.1.1 sandbox.example.test sandbox\n",
    "etc/resolv.conf": "nameserver 127.0.0.1\n",
}

libc = ctypes.CDLL(None, use_errno=True)


def check(result: int, what: str) -> None:
    if result != 0:
        raise OSError(ctypes.get_errno(), f"{what}: {os.strerror(ctypes.get_errno())}")


def mount(source: str | Path, target: str | Path, kind: str = "", flags: int = 0,
          options: str = "") -> None:
    check(libc.mount(os.fsencode(source), os.fsencode(target), kind.encode(),
                     ctypes.c_ulong(flags), options.encode()), f"mount {target}")


def unmount(target: str | Path) -> None:
    check(libc.umount2(os.fsencode(target), MNT_DETACH), f"unmount {target}")


def overlay(target: str | Path, lower: str, scratch: Path) -> None:
    """Shows `lower` at `target`. Changes land under `scratch`."""
    for part in ("upper", "work"):
        (scratch / part).mkdir(parents=True)
    mount("overlay", target, "overlay", 0,
          f"lowerdir={lower},upperdir={scratch}/upper,workdir={scratch}/work")


def throw_away(path: str, scratch: Path) -> None:
    """Covers one of THROWAWAY with a fresh copy. Overlays stack only two deep, so every copy
    starts from the machine's directory and not from the copy below it."""
    overlay(path, f"{PRIVATE}/seed{path}:{PRIVATE}/machine{path}", scratch)
    if TOP.is_relative_to(path):
        mount(PRIVATE / "top", TOP, flags=MS_BIND | MS_REC)


def make_dev(dev: Path) -> None:
    mount("tmpfs", dev, "tmpfs", 0, "mode=755")
    for name, number in DEVICES.items():
        os.mknod(dev / name, stat.S_IFCHR, os.makedev(*number))
        os.chmod(dev / name, 0o666)
    for name, target in DEVICE_LINKS.items():
        os.symlink(target, dev / name)
    for name, kind, options in (("shm", "tmpfs", "size=256m"),
                                ("pts", "devpts", "newinstance,ptmxmode=666")):
        (dev / name).mkdir()
        mount(kind, dev / name, kind, 0, options)


def furnish() -> None:
    """Fills the new namespaces. Runs as their process 1."""
    mount("none", "/", flags=MS_REC | MS_PRIVATE)
    mount("proc", "/proc", "proc")
    mount("sysfs", "/sys", "sysfs", MS_RDONLY)
    mount("tmpfs", "/run", "tmpfs", 0, "mode=755,size=4g")
    make_dev(Path("/dev"))
    os.mkdir("/run/lock")
    os.chmod("/run/lock", 0o1777)
    (PRIVATE / "top").mkdir(parents=True)
    mount(TOP, PRIVATE / "top", flags=MS_BIND | MS_REC)
    for name, text in SEED.items():
        (PRIVATE / "seed" / name).parent.mkdir(parents=True, exist_ok=True)
        (PRIVATE / "seed" / name).write_text(text)
    for path in THROWAWAY:
        os.makedirs(f"{PRIVATE}/seed{path}", exist_ok=True)
        os.makedirs(f"{PRIVATE}/machine{path}")
        mount(path, f"{PRIVATE}/machine{path}", flags=MS_BIND)
        mount("none", f"{PRIVATE}/machine{path}", flags=MS_BIND | MS_REMOUNT | MS_RDONLY)
        throw_away(path, Path(f"{PRIVATE}/changes{path}"))
    socket.sethostname("sandbox")
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))


def thaw(disk: Path) -> None:
    with contextlib.suppress(OSError):  # not frozen, or no longer there
        root = os.open(disk, os.O_RDONLY | os.O_DIRECTORY)
        try:
            fcntl.ioctl(root, FITHAW)
        finally:
            os.close(root)


def start_thawer() -> int:
    """Leaves a process that thaws DISKS once the descriptor returned is closed everywhere. It must
    be outside the PID namespace, all of which is killed when its process 1 ends."""
    reader, writer = os.pipe()
    if os.fork():
        os.close(reader)
        return writer
    os.setsid()
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    os.dup2(reader, 0)
    os.closerange(1, writer + 1)
    os.read(0, 1)
    for disk in DISKS.glob("*"):
        thaw(disk)
    os._exit(0)


def reap_until(child: int) -> int:
    """Reaps every child until this one ends, and gives its status as a shell would."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the terminal sends it to the command too
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, _: os.kill(child, number))
    while True:
        pid, status = os.wait()
        if pid == child:
            code = os.waitstatus_to_exitcode(status)
            return code if code >= 0 else 128 - code


def supervise(command: list[str]) -> int:
    check(libc.prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0), "become a subreaper")
    os.environ[REAPER] = str(os.getpid())
    # Under nohup or `&`, some signals are ignored, and every program under test would inherit that.
    return reap_until(os.posix_spawnp(command[0], command, os.environ, setsigmask=(),
                                      setsigdef=signal.valid_signals()))


def can_isolate() -> str:
    """Tries it in a child, since half-made namespaces cannot be left. Gives the obstacle."""
    if os.geteuid() != 0:
        return "not root"
    reader, writer = os.pipe()
    if os.fork() == 0:
        try:
            check(libc.unshare(NAMESPACES), "unshare")
            if os.fork() == 0:
                furnish()
            else:
                os.wait()
        except OSError as error:
            os.write(writer, str(error).encode())
        os._exit(0)
    os.close(writer)
    os.wait()
    with open(reader) as answer:
        return answer.read()


def main(command: list[str]) -> int:
    os.umask(0o022)
    os.environ[UNISOLATED] = can_isolate()
    if os.environ[UNISOLATED]:
        return supervise(command)
    check(libc.unshare(NAMESPACES & ~NEW_PIDS), "unshare")
    lifeline = start_thawer()
    check(libc.unshare(NEW_PIDS), "unshare")
    init = os.fork()
    if init:
        os.close(lifeline)
        return reap_until(init)
    check(libc.prctl(PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0), "follow the parent")
    furnish()
    return supervise(command)


def enter() -> None:
    """For a Python program: starts it again in isolation, unless that has been done."""
    if REAPER not in os.environ:
        os.execv(sys.executable, [sys.executable, __file__, sys.executable, *sys.orig_argv[1:]])


def obstacle() -> str:
    """Why this process is not isolated, or "" if it is."""
    return os.environ.get(UNISOLATED, "not started through isolate.py")


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
