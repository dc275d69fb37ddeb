"""A node that says whatever a test wants, for what a real one never would."""

import json
import socket
import ssl
import threading
from typing import Any, Callable, Iterable, Sequence

from .basics import ADDRESS
from .lab import Lab
from .wires import serve

Request = dict[str, Any]
Script = Callable[[Request], Iterable[dict[str, Any] | bytes | None]]


def reply(kind: str, request: Request | None = None, **members: Any) -> dict[str, Any]:
    """With `request`, the line is about its job."""
    return {"v": 1, "type": kind, **({"job": request["job"]} if request else {}), **members}


class FakeNode:
    """Answers connection number N with `scripts[N]`, and all further ones with the last. A script
    takes the request and yields replies or raw bytes; None keeps the connection open and silent.
    `.requests` has what was asked, and `.line` is for an inventory."""

    def __init__(self, lab: Lab, name: str, scripts: Sequence[Script]) -> None:
        self.scripts = scripts
        self.requests: list[Request] = []
        identity = lab.ca.issue(name, "node")
        self._context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._context.load_cert_chain(identity.cert, identity.key)
        self._counting = threading.Lock()
        self.port = serve(lab, self._answer)
        self.line = f"{name} address={ADDRESS} port={self.port}\n"

    def _answer(self, client: socket.socket) -> None:
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with self._context.wrap_socket(client, server_side=True) as peer, \
                peer.makefile("rb") as incoming:
            if not (line := incoming.readline()):
                return
            request = json.loads(line)
            with self._counting:
                script = self.scripts[min(len(self.requests), len(self.scripts) - 1)]
                self.requests.append(request)
            for item in script(request):
                if item is None:
                    incoming.read()
                else:
                    peer.sendall(item if isinstance(item, bytes)
                                 else json.dumps(item).encode() + b"\n")
