"""Real NATS servers under the configuration that rouse writes, and ways to look into them."""

import contextlib
import functools
import json
import random
import re
import select
import signal
import socket
import ssl
import struct
from collections import Counter
from pathlib import Path
from typing import Any, Callable, Iterable, Iterator, Sequence

from . import processes
from .admin import Admin
from .basics import ADDRESS, PATIENCE, ROUSE, free_port, wait_until, write
from .lab import Lab
from .node import Node
from .pki import Identity
from .processes import Process
from .wires import serve

CONNECTED = "connected to the broker"
DATA, LAST, KEEPALIVE, RESET, BUSY = range(5)


def frame(kind: int, data: bytes = b"", sequence: int = 0, delivered: int = 0,
          instance: int = 0) -> bytes:
    """As docs/protocol.md describes it."""
    rest = struct.pack(">BBIIQ", 1, kind, sequence, delivered, instance) + data
    checksum = 0x84222325
    for byte in rest:
        checksum = (checksum ^ byte) * 0x1b3 & 0xffffffff
    return struct.pack(">I", checksum) + rest


def uplinks(node: Node) -> list[int]:
    return [child.pid for child in processes.descendants(node.warden)
            if child.name == "roused-uplink"]


def wait_connected(node: Node) -> Node:
    def connected() -> bool:
        states = re.findall(f"listening on |{CONNECTED}|no connection to the broker", node.log())
        return states[-1:] == [CONNECTED]

    wait_until(connected, f"{node.name} to connect to the broker")
    return node


class Server:
    """One nats-server. `flags` are for its command line, such as -V to trace every message."""

    def __init__(self, lab: Lab, address: str, flags: Sequence[str]) -> None:
        self.lab, self.address, self.flags = lab, address, flags
        self.port, self.cluster_port = free_port(), free_port()
        self.url = f"nats://{address}:{self.port}"
        self.conf = lab.directory("nats") / "nats-server.conf"
        self.log_path = write(self.conf.with_name("nats.err"), "")
        self.process: Process | None = None

    def log(self) -> str:
        return self.log_path.read_text(errors="replace")

    def _await(self, text: str, action: Callable[[], None]) -> None:
        def done() -> bool:
            assert self.process and self.process.status is None, self.log()
            assert "Failed to reload" not in self.log(), self.log()
            return self.log().count(text) > before

        before = self.log().count(text)
        action()
        wait_until(done, f"{text!r} from nats-server")

    def start(self) -> None:
        def launch() -> None:
            self.process = self.lab.spawn(["nats-server", "-c", self.conf, *self.flags],
                                          stem=self.conf.with_name("nats"))

        self._await("Server is ready", launch)

    def reload(self) -> None:
        assert self.process
        self._await("Reloaded server configuration",
                    functools.partial(self.process.signal, signal.SIGHUP))

    def kill(self) -> None:
        assert self.process
        self.process.signal(signal.SIGKILL)
        self.process.wait()
        self.process = None


class Broker:
    """One server or a cluster, which lets in what the lab's CA has issued through this object.

    It starts with its first node or admin. `.urls` is what those are given; `names` are further
    names of its certificate.
    """

    def __init__(self, lab: Lab, servers: int = 1, *, flags: Sequence[str] = (),
                 address: str = ADDRESS, names: Sequence[str] = (), ca_dir: Path | None = None,
                 identity: Identity | None = None) -> None:
        self.lab, self.ca_dir = lab, ca_dir or lab.ca.dir
        self.identity = identity or lab.ca.issue("broker", "node", sans=[address, *names])
        self.servers = [Server(lab, address, flags) for _ in range(servers)]
        self.urls = [server.url for server in self.servers]
        self.members: dict[str, Identity] = {}
        self.admins: list[str] = []  # those whose certificate does not say so
        self.tls_dir = lab.directory("nats-tls")
        files = {"server.pem": self.identity.cert, "server.key": self.identity.key,
                 "ca.pem": self.identity.ca}
        if servers > 1:
            peer = lab.other_ca("Cluster CA").issue("peer", "both", sans=[address])
            files |= {"cluster.pem": peer.cert, "cluster.key": peer.key, "cluster-ca.pem": peer.ca}
        for name, path in files.items():
            (self.tls_dir / name).symlink_to(path)
        if not ca_dir:
            self.admit(lab.identity("alice"))

    def admit(self, identity: Identity) -> Identity:
        """Files it among the CA's signed certificates. It counts from the next .apply() on."""
        self.members[identity.name] = identity
        write(self.ca_dir / f"signed/{identity.serial}.pem", identity.cert.read_bytes())
        return identity

    def apply(self) -> Process:
        """Writes the configuration, and starts or reloads each server. Returns the last rouse."""
        for server in self.servers:
            cluster = [f"--cluster-listen={server.address}:{server.cluster_port}",
                       *(f"--route={peer.address}:{peer.cluster_port}" for peer in self.servers)]
            written = self.lab.run([
                ROUSE, "broker-config", self.ca_dir, f"--listen={server.address}:{server.port}",
                f"--tls-dir={self.tls_dir}", *(f"--admin={name}" for name in self.admins),
                *(cluster if len(self.servers) > 1 else [])]).check(0)
            if not server.process or server.conf.read_text() != written.stdout:
                write(server.conf, written.stdout)
                server.reload() if server.process else server.start()
        return written

    def nodes(self, names: Iterable[str], *, start: bool = True, broker: dict[str, Any] = {},
              listener: dict[str, Any] = {}, **options: Any) -> list[Node]:
        """Listeners with no open port. `broker` has keys of [broker]; see Node for the rest."""
        nodes = [self.lab.node(
            name, start=False, listener={"listen": "none", **listener},
            **{**options,
               "identity": self.admit(options.get("identity") or self.lab.ca.issue(name, "both")),
               "sections": {"broker": {"url": self.urls, **broker}, **options.get("sections", {})}})
            for name in names]
        self.apply()
        for node in nodes if start else []:
            node.launch()
        return [wait_connected(node.wait_ready()) if start else node for node in nodes]

    def node(self, name: str = "web01", **options: Any) -> Node:
        return self.nodes([name], **options)[0]

    def admin(self, name: str = "alice", *, broker: dict[str, Any] = {},
              trigger: dict[str, Any] = {}, **options: Any) -> Admin:
        """One who goes through the broker, unless `trigger` has {"via": None}."""
        admin = self.lab.admin(name, trigger={"via": "broker", **trigger}, **options)
        admin.sections["broker"] = {"url": self.urls, **broker}
        admin.configure()
        if self.ca_dir == self.lab.ca.dir and name not in self.members:
            self.admit(admin.identity)
            self.apply()
        return admin

    def client(self, identity: Identity, server: int = 0) -> "Nats":
        return self.lab.cleanup.enter_context(contextlib.closing(
            Nats(secure((self.servers[server].address, self.servers[server].port), identity)[1])))


def secure(place: tuple[str, int], identity: Identity,
           greets: bool = True) -> tuple[bytes, ssl.SSLSocket]:
    """Connects to a server. Returns its greeting, and the socket after the handshake."""
    context = ssl.create_default_context(cafile=identity.ca)
    context.load_cert_chain(identity.cert, identity.key)
    with socket.create_connection(place, PATIENCE) as plain, plain.makefile("rb") as reader:
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        greeting = reader.readline() if greets else b""  # a cluster's port does not
        return greeting, context.wrap_socket(plain, server_hostname=place[0])


def split_operation(pending: bytearray) -> tuple[bytes, bytes | None] | None:
    """Takes the first line off `pending`, with its payload if it has one; None if incomplete."""
    if (end := pending.find(b"\r\n")) < 0:
        return None
    line = bytes(pending[:end])
    size = int(line.split()[-1]) if line.startswith((b"MSG ", b"HMSG ", b"PUB ")) else -2
    if len(pending) < end + size + 4:
        return None
    payload = bytes(pending[end + 2:end + 2 + size]) if size >= 0 else None
    del pending[:end + size + 4]
    return line, payload


class Nats:
    """Either end of a NATS connection, spoken by hand."""

    def __init__(self, tls: ssl.SSLSocket, logs_in: bool = True) -> None:
        self.tls, self._pending = tls, bytearray()
        if logs_in:
            self.send('CONNECT {"verbose":false,"headers":true,"no_responders":true}')

    def close(self) -> None:
        self.tls.close()

    def send(self, line: str, payload: bytes | None = None) -> None:
        tail = b"" if payload is None else b" %d\r\n%s" % (len(payload), payload)
        self.tls.sendall(line.encode() + tail + b"\r\n")

    def operations(self) -> Iterator[tuple[str, bytes | None]]:
        """What comes, until the other end hangs up."""
        while True:
            while found := split_operation(self._pending):
                yield found[0].decode(), found[1]
            if not (more := self.tls.recv(65536)):
                return
            self._pending += more

    def until(self, start: str) -> list[tuple[str, bytes | None]]:
        """All that comes, up to and with the first line that starts so."""
        seen = []
        for operation in self.operations():
            seen.append(operation)
            if operation[0].startswith(start):
                return seen
        raise ConnectionError(f"it hung up after {seen}")

    def flush(self) -> list[str]:
        """The errors and messages that have come by the time the server has seen all we sent."""
        self.send("PING")
        return [line for line, _ in self.until("PONG") if line.startswith(("-ERR", "MSG", "HMSG"))]


def accept_tls(client: socket.socket, identity: Identity, greeting: bytes) -> ssl.SSLSocket:
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=identity.ca)
    context.verify_mode = ssl.CERT_REQUIRED
    context.load_cert_chain(identity.cert, identity.key)
    client.settimeout(PATIENCE)
    client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    client.sendall(greeting)
    return context.wrap_socket(client, server_side=True)


def fake_server(lab: Lab, script: Callable[[Nats], None]) -> str:
    """A server that lets anyone in, and then leaves each connection to `script`. Gives its URL."""
    identity = lab.ca.issue("broker", "node", sans=[ADDRESS])

    def handle(client: socket.socket) -> None:
        greeting = f"INFO {json.dumps({'tls_required': True})}\r\n".encode()
        with accept_tls(client, identity, greeting) as tls:
            peer = Nats(tls, logs_in=False)
            peer.until("PING")
            peer.send("PONG")
            script(peer)

    return f"nats://{ADDRESS}:{serve(lab, handle)}"


Meddling = Callable[[str, bytes, bytes], bytes]


def deliver(line: bytes, payload: bytes) -> bytes:
    return b"%s\r\n%s\r\n" % (line, payload)


def meddle(broker: Broker, meddling: Meddling) -> None:
    """Puts a stand-in before each server, for the nodes and admins that are made from now on.
    `meddling(receiver, line, payload)` gives what to pass on in place of each message."""
    def relay(server: Server, client: socket.socket) -> None:
        with socket.create_connection((server.address, server.port), PATIENCE) as probe:
            greeting = probe.makefile("rb").readline()
        with accept_tls(client, broker.identity, greeting) as near:
            certificate: Any = near.getpeercert()
            name = certificate["subject"][0][0][1]
            with secure((server.address, server.port), broker.members[name])[1] as far:
                pump(name, near, far)

    def pump(name: str, near: ssl.SSLSocket, far: ssl.SSLSocket) -> None:
        pending = bytearray()
        while ready := select.select([near, far], [], [], PATIENCE)[0]:
            for source in ready:
                source.setblocking(False)  # what made it readable may be only a session ticket
                try:
                    if not (data := source.recv(65536)):
                        return
                except ssl.SSLWantReadError:
                    continue
                finally:
                    source.settimeout(PATIENCE)
                if source is near:
                    far.sendall(data)
                    continue
                pending += data
                while found := split_operation(pending):
                    line, payload = found
                    near.sendall(line + b"\r\n" if payload is None
                                 else meddling(name, line, payload))

    broker.urls = [
        f"nats://{ADDRESS}:{serve(broker.lab, functools.partial(relay, server))}"
        for server in broker.servers]


def mishaps(share: float, seed: int, tally: Counter[str]) -> Meddling:
    """Drops that share of the messages, doubles as many, and flips a bit in as many. Half of those
    get a right checksum again, so that only the TLS inside can tell."""
    dice = random.Random(seed)

    def meddling(_receiver: str, line: bytes, payload: bytes) -> bytes:
        roll = dice.random() / share
        if roll >= 3 or not line.startswith(b"MSG") or not payload:
            return deliver(line, payload)
        fate = ("dropped", "doubled", "corrupted")[int(roll)]
        tally[fate] += 1
        if fate != "corrupted":
            return deliver(line, payload) * (0 if fate == "dropped" else 2)
        damaged = bytearray(payload)
        _, kind, sequence, delivered, instance = struct.unpack_from(">BBIIQ", payload, 4)
        # A forged first frame is a forged certificate, which is rightly `untrusted`.
        if roll < 2.5 and sequence > 1 and len(payload) > 22:
            damaged[dice.randrange(22, len(payload))] ^= 1
            return deliver(line, frame(kind, bytes(damaged[22:]), sequence, delivered, instance))
        damaged[dice.randrange(len(payload))] ^= 1
        return deliver(line, bytes(damaged))

    return meddling
