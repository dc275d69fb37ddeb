"""Plays a front that has been taken over, and a stranger on the port. The first needs root."""

import contextlib
import ctypes
import os
import socket
import ssl
import struct
from pathlib import Path
from typing import Iterator

from .basics import PATIENCE, wait_until
from .node import Node

_libc = ctypes.CDLL(None, use_errno=True)
_libc.ptrace.argtypes = [ctypes.c_long, ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p]
PTRACE_SINGLESTEP, PTRACE_GETREGS, PTRACE_SETREGS, PTRACE_DETACH = 9, 12, 13, 17
PTRACE_SEIZE, PTRACE_INTERRUPT = 0x4206, 0x4207
# Places in x86_64's struct user_regs_struct.
RAX, ORIG_RAX, RIP, RSP, ARGUMENTS = 10, 15, 16, 19, (14, 13, 12, 7, 9, 8)
SYS_PIDFD_GETFD = 438
# From listener/ipc/setup.h and message.h, and enum op.
FD_IPC, FD_FIRST_SOCKET = 3, 12
READY, DROPPED, CALLER, REQUEST, DATA, CREDIT, STANDING = 0, 4, 7, 8, 10, 12, 15
PROCEED, REPLY, END, LOOK_UP = 20, 22, 24, 28
PING, ACTIONS, START, CRL = 0, 2, 4, 9


def status(pid: int) -> dict[str, str]:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return {key: value.strip() for key, _, value in (line.partition(":") for line in lines)}


def anonymous_kib(pid: int) -> int:
    rollup = Path(f"/proc/{pid}/smaps_rollup").read_text()
    return int(rollup.partition("Anonymous:")[2].split()[0])


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def descriptors(pid: int) -> dict[int, str]:
    found = {}
    for path in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            found[int(path.name)] = os.readlink(path)
    return found


def is_sanitized(pid: int) -> bool:
    return b"__asan_init" in Path(f"/proc/{pid}/exe").read_bytes()


def memory_holds(pid: int, *needles: bytes) -> bool:
    """Whether any of them is in the process's writable memory. ASan's shadow is left out."""
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
            span, permissions = line.split()[:2]
            start, end = (int(address, 16) for address in span.split("-"))
            if permissions.startswith("rw") and end - start <= 16 << 20:
                contents = os.pread(memory.fileno(), end - start, start)
                if any(needle in contents for needle in needles):
                    return True
    return False


def _ptrace(request: int, pid: int, data: "ctypes.Array[ctypes.c_int64] | None" = None) -> None:
    assert _libc.ptrace(request, pid, None, data) == 0, os.strerror(ctypes.get_errno())


def inject(pid: int, number: int, *arguments: int | bytes) -> int:
    """Has a process that waits in epoll make one system call, on x86_64. Returns its result, or
    minus the errno. Bytes are passed by address."""
    wait_until(lambda: status(pid)["State"].startswith("S"), "the process to wait")
    saved = (ctypes.c_int64 * 27)()
    _ptrace(PTRACE_SEIZE, pid)
    _ptrace(PTRACE_INTERRUPT, pid)
    os.waitpid(pid, 0)
    _ptrace(PTRACE_GETREGS, pid, saved)
    if saved[ORIG_RAX] < 0:  # it woke meanwhile
        _ptrace(PTRACE_DETACH, pid)
        return inject(pid, number, *arguments)
    registers = (ctypes.c_int64 * 27)(*saved)
    registers[RAX], registers[ORIG_RAX], registers[RIP] = number, -1, saved[RIP] - 2
    with open(f"/proc/{pid}/mem", "r+b", buffering=0) as memory:
        for index, argument in enumerate([*arguments, 0, 0, 0, 0, 0, 0][:6]):
            address = saved[RSP] - 512 - 256 * index
            if isinstance(argument, bytes):
                os.pwrite(memory.fileno(), argument + b"\0", address)
            registers[ARGUMENTS[index]] = address if isinstance(argument, bytes) else argument
    _ptrace(PTRACE_SETREGS, pid, registers)
    _ptrace(PTRACE_SINGLESTEP, pid)
    os.waitpid(pid, 0)
    _ptrace(PTRACE_GETREGS, pid, registers)
    _ptrace(PTRACE_SETREGS, pid, saved)
    _ptrace(PTRACE_DETACH, pid)
    return int(registers[RAX])


@contextlib.contextmanager
def ipc_of(front: int) -> Iterator[socket.socket]:
    """The front's end of its socketpair with the warden."""
    handle = os.pidfd_open(front)
    fd = _libc.syscall(SYS_PIDFD_GETFD, handle, FD_IPC, 0)
    os.close(handle)
    assert fd >= 0, os.strerror(ctypes.get_errno())
    with socket.socket(fileno=fd) as ipc:
        ipc.settimeout(PATIENCE)
        yield ipc


def pack(**members: bytes | int | dict[bytes, bytes]) -> bytes:
    """A caller or a request. Give the members in the order of their table."""
    def value(member: bytes | int | dict[bytes, bytes]) -> bytes:
        if isinstance(member, dict):
            return value(len(member)) + b"".join(value(k) + value(v) for k, v in member.items())
        return member + b"\0" if isinstance(member, bytes) else struct.pack("=q", member)

    return b"".join(name.encode() + b"\0" + value(each) for name, each in members.items()) + b"\0"


def message(kind: int, identifier: int = 0, body: bytes = b"", number: int = 0,
            caller: bytes | None = None, address: bytes = b"192.0.2.7") -> bytes:
    if caller is not None:
        body = pack(name=caller, serial=b"01", address=address) + body
    return struct.pack("=IIQqq", kind, identifier, len(body) + 1, number, 0) + body + b"\0"


def call(caller: bytes, request: bytes, client: int = 1) -> bytes:
    """The two messages with which a front brings a request."""
    return (message(CALLER, client, number=1 << 53, caller=caller)
            + message(REQUEST, client, request))


def client_hello() -> bytes:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    outgoing = ssl.MemoryBIO()
    with contextlib.suppress(ssl.SSLWantReadError):
        context.wrap_bio(ssl.MemoryBIO(), outgoing).do_handshake()
    return outgoing.read()


def knock(node: Node, source: str | None = None, say: bytes = b"") -> socket.socket:
    """A plain connection, which the node may have closed already."""
    plain = socket.create_connection((node.address, node.port), PATIENCE,
                                     (source, 0) if source else None)
    with contextlib.suppress(ConnectionError):
        plain.sendall(say)
    return plain


def answers(plain: socket.socket) -> bool:
    """Waits until the node either says something or closes."""
    try:
        return bool(plain.recv(1))
    except ConnectionError:
        return False
