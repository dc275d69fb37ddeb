"""Things to put between the tool and a node: a tap, proxies and a dead address."""

import base64
import contextlib
import itertools
import re
import select
import socket
import subprocess
import threading
from typing import Callable

from .basics import ADDRESS, PATIENCE, ROUSE, ROUSED, free_port
from .lab import Lab


def programs_resume() -> bool:
    """Not if they agree on TLS 1.3 and the node's mbedTLS cannot safely give tickets."""
    tool, node = (
        tuple(map(int, re.findall(r"mbedTLS (\d+)\.(\d+)\.(\d+)",
                                  subprocess.check_output([program, "--version"], text=True))[0]))
        for program in (ROUSE, ROUSED))
    return tool < (3,) or not (3,) <= node < (3, 6, 6)


def serve(lab: Lab, handler: Callable[[socket.socket], None],
          given: socket.socket | None = None) -> int:
    """Listens on a free port, or on the `given` socket, until the lab closes, and returns the port.
    `handler` gets each connection in a thread of its own, and may let an OSError end it."""
    listener = lab.cleanup.enter_context(
        given or socket.create_server((ADDRESS, free_port()), backlog=1024))
    port: int = listener.getsockname()[1]
    lab.cleanup.callback(listener.shutdown, socket.SHUT_RDWR)

    def handle(client: socket.socket) -> None:
        with client, contextlib.suppress(OSError):
            handler(client)

    def accept() -> None:
        with contextlib.suppress(OSError):
            while True:
                client, _ = listener.accept()
                threading.Thread(target=handle, args=(client,), daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()
    return port


class Tap:
    """Passes connections on to `target`, but closes the first `drop` of them. `.downloads` has,
    for each connection, how many bytes the target has sent."""

    def __init__(self, lab: Lab, target: tuple[str, int], drop: int = 0,
                 listener: socket.socket | None = None) -> None:
        self.target, self.drop = target, drop
        self.downloads: list[int] = []
        self._counting = threading.Lock()
        self.address, self.port = ADDRESS, serve(lab, self._pass_on, listener)

    def connect(self, client: socket.socket) -> socket.socket:
        return socket.create_connection(self.target, PATIENCE)

    def _pass_on(self, client: socket.socket) -> None:
        with self._counting:
            number = len(self.downloads)
            self.downloads.append(0)
        if number < self.drop:
            return
        with self.connect(client) as node:
            while ready := select.select([client, node], [], [], PATIENCE)[0]:
                if not (data := ready[0].recv(65536)):
                    return
                self.downloads[number] += len(data) if ready[0] is node else 0
                (client if ready[0] is node else node).sendall(data)


class Socks(Tap):
    """A proxy that knows one name, which leads to `target`. `.asked` has the names asked for."""

    def __init__(self, lab: Lab, name: str, target: tuple[str, int], login: str = "") -> None:
        self.name, self.login = name, login
        self.asked: list[str] = []
        super().__init__(lab, target)
        self.url = f"socks5://{self.address}:{self.port}"

    def connect(self, client: socket.socket) -> socket.socket:
        def read(size: int) -> bytes:
            if len(data := client.recv(size, socket.MSG_WAITALL)) < size:
                raise ConnectionError
            return data

        def counted() -> str:
            return read(read(1)[0]).decode()

        def answer(good: bool, yes: bytes, no: bytes) -> None:
            client.sendall(yes if good else no)
            if not good:
                raise ConnectionError

        method = b"\2" if self.login else b"\0"
        answer(read(1) == b"\5" and method.decode() in counted(), b"\5" + method, b"\5\xff")
        if self.login:
            answer(read(1) == b"\1" and f"{counted()}:{counted()}" == self.login, b"\1\0", b"\1\1")
        by_name = read(4) == b"\5\1\0\3"
        self.asked.append(counted())
        answer(by_name and (self.asked[-1], int.from_bytes(read(2), "big")) ==
               (self.name, self.target[1]), b"\5\0\0\1" + bytes(6), b"\5\4\0\1" + bytes(6))
        return super().connect(client)


class HttpProxy(Socks):
    """The same, by HTTP's CONNECT."""

    def __init__(self, lab: Lab, name: str, target: tuple[str, int], login: str = "") -> None:
        super().__init__(lab, name, target, login)
        self.url = f"http://{self.address}:{self.port}"

    def connect(self, client: socket.socket) -> socket.socket:
        with client.makefile("rb", buffering=0) as reader:
            lines = list(itertools.takewhile(bytes.strip, reader))
        name, _, port = lines[0].split()[1].decode().rpartition(":")
        login = b"Proxy-Authorization: Basic %s\r\n" % base64.b64encode(self.login.encode())
        status = (407 if self.login and login not in lines
                  else 200 if (name, int(port)) == (self.name, self.target[1]) else 403)
        client.sendall(b"HTTP/1.1 %d So\r\nVia: test\r\n\r\n" % status)
        if status != 200:
            raise ConnectionError
        self.asked.append(name)
        return Tap.connect(self, client)


def black_hole(lab: Lab, address: str, port: int) -> None:
    """Connections to this address get no answer at all, because its backlog is full."""
    lab.cleanup.enter_context(socket.create_server((address, port), backlog=0))
    lab.cleanup.enter_context(socket.create_connection((address, port)))
