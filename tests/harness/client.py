"""A client written from docs/protocol.md alone, on Python's ssl module."""

import base64
import json
import secrets
import socket
import ssl
import time
from typing import Any

from .basics import PATIENCE
from .pki import Identity

Message = dict[str, Any]
REPLY_LINE_MAX = 256 * 1024


def job_id(age_s: float = 0) -> str:
    return time.strftime("%Y%m%d-%H%M%S-", time.gmtime(time.time() - age_s)) + secrets.token_hex(6)


class Reply(dict[str, Any]):
    """The last line of an answer, with every line in `.lines` and the job's output joined."""

    def __init__(self, lines: list[Message]) -> None:
        super().__init__(lines[-1])
        self.lines = lines

    def output(self, stream: str = "stdout") -> bytes:
        return b"".join(
            line["data"].encode() if "data" in line else base64.b64decode(line["base64"])
            for line in self.lines if line["type"] == "output" and line["stream"] == stream)

    @property
    def stdout(self) -> str:
        return self.output("stdout").decode(errors="replace")

    @property
    def stderr(self) -> str:
        return self.output("stderr").decode(errors="replace")


class Connection:
    """One TLS connection, in `.tls`. What has been read so far is in `.lines`."""

    def __init__(self, tls: ssl.SSLSocket) -> None:
        self.tls = tls
        self.lines: list[Message] = []
        self._reader = tls.makefile("rb")

    def __enter__(self) -> "Connection":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._reader.close()
        self.tls.close()

    def send(self, message: Message | bytes) -> "Connection":
        """Sends an object as a line with "v":1, or bytes as they are."""
        self.tls.sendall(message if isinstance(message, bytes)
                         else json.dumps({"v": 1, **message}).encode() + b"\n")
        return self

    def read(self) -> Message | None:
        """The next line, or None once the node has closed."""
        line = self._reader.readline(REPLY_LINE_MAX + 1)
        if not line:
            return None
        assert line.endswith(b"\n"), f"an unfinished or overlong line: {line[:200]!r}"
        message: Message = json.loads(line.decode())
        assert message["v"] == 1, message
        self.lines.append(message)
        return message

    def read_until(self, *types: str) -> Message:
        while message := self.read():
            if message["type"] in types:
                return message
        raise ConnectionError(f"closed before {' or '.join(types)}, after {self.lines}")

    def finish(self) -> Reply:
        """Reads to the end of the answer, and closes."""
        with self:
            self.read_until("result", "pace")
        return Reply(self.lines)


class Client:
    """Calls one node as one identity. A refused certificate raises ssl.SSLError.
    `.context` may be adjusted before connecting."""

    def __init__(self, address: str, port: int, name: str, identity: Identity) -> None:
        self.endpoint, self.name = (address, port), name
        self.context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self.context.load_verify_locations(identity.ca)
        self.context.load_cert_chain(identity.cert, identity.key)

    def connect(self, session: ssl.SSLSession | None = None,
                source: str | None = None) -> Connection:
        plain = socket.create_connection(self.endpoint, PATIENCE, (source, 0) if source else None)
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return Connection(
            self.context.wrap_socket(plain, server_hostname=self.name, session=session))

    def send(self, op: str, **members: Any) -> Connection:
        """Sends a request, and leaves the answer to be read."""
        return self.connect().send({"op": op, **members})

    def request(self, op: str, **members: Any) -> Reply:
        return self.send(op, **members).finish()

    def start(self, action: str = "run", **members: Any) -> Reply:
        return self.request("start", action=action, **members)
