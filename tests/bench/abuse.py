"""An admin's first contact with a listener that is under siege. Run as a program, with the
listener's address and port, this is the siege."""

import contextlib
import selectors
import socket
import ssl
import statistics
import sys
import time

from harness import TOP, Lab, kill, wait_until

from .fleet import Rouse
from .measure import Bench, proc_number, say, span, table

IDLE = 5000
# Handshakes that the flood keeps under way.
FLOODING = 64
SOURCES = [f"127.9.0.{number}" for number in range(1, 5)]
SIEGE_MAX_S = 60
SAMPLES = 31
SLOWDOWN_MAX = 10


def client_hello() -> bytes:
    out = ssl.MemoryBIO()
    tls = ssl.create_default_context().wrap_bio(ssl.MemoryBIO(), out, server_hostname="n0")
    with contextlib.suppress(ssl.SSLWantReadError):
        tls.do_handshake()
    return out.read()


class Siege:
    """Idle connections say nothing. The flood replays a hello, which costs it nothing and the node
    a signature, and starts again at the first byte of an answer. Of the idle ones that the node
    closes, each is opened again within a second."""

    def __init__(self, target: tuple[str, int]) -> None:
        self.target, self.hello = target, client_hello()
        self.selector = selectors.DefaultSelector()
        self.opened = self.idle = 0

    def connect(self, flooding: bool) -> None:
        self.opened += 1
        self.idle += not flooding
        connection = socket.create_connection(self.target, 10, (SOURCES[self.opened % 4], 0))
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, b"\1\0\0\0\0\0\0\0")
        with contextlib.suppress(ConnectionError):
            connection.send(self.hello if flooding else b"")
        self.selector.register(connection, selectors.EVENT_READ, flooding)

    def run(self) -> None:
        began = time.monotonic()
        for flooding in [False] * IDLE + [True] * FLOODING:
            self.connect(flooding)
        print("ready", flush=True)
        topped_up = time.monotonic()
        while (now := time.monotonic()) < began + SIEGE_MAX_S:
            for key, _ in self.selector.select(0.01):
                assert isinstance(key.fileobj, socket.socket)
                self.selector.unregister(key.fileobj)
                key.fileobj.close()
                if key.data:
                    self.connect(True)
                else:
                    self.idle -= 1
            for _ in range(min(IDLE - self.idle, int((now - topped_up) * IDLE))):
                self.connect(False)
            topped_up = now


def sample(fleet: Rouse) -> tuple[float, float, int]:
    """The median and the slowest first contact, and the listener's most anonymous memory."""
    node, times, memory = fleet.nodes[0], [], 0
    for _ in range(SAMPLES):
        times.append(fleet.first(1))
        memory = max(memory, sum(proc_number(pid, "status", "RssAnon")
                                 for pid in (node.warden, *node.fronts())))
    return statistics.median(times), max(times), memory


def run(bench: Bench, _parts: list[str]) -> None:
    with Lab(bench.parent) as lab:
        say("besieging a listener")
        fleet = Rouse(lab, 1)
        node = fleet.nodes[0]
        quiet = sample(fleet)
        node.restart()  # so that it has never seen the admin's address
        siege = lab.spawn([sys.executable, "-B", "-m", "bench.abuse", node.address, node.port],
                          cwd=TOP / "tests")
        wait_until(lambda: "ready" in siege.stdout or siege.status is not None, "the siege")
        besieged = sample(fleet)
        assert siege.status is None, f"the siege ended too soon: {siege}"
        kill(siege.pid)
    table("First contact under abuse, P-256",
          ["", "Median", f"Slowest of {SAMPLES}", "The listener's anonymous memory"],
          [[name, span(median), span(slowest), f"{memory:,} KiB"]
           for name, (median, slowest, memory) in (
               ("Quiet", quiet),
               (f"{IDLE:,} idle connections and a handshake flood, from 4 addresses", besieged))])
    ratio = besieged[0] / quiet[0]
    bench.judge("First contact under abuse", f"within {SLOWDOWN_MAX} times the quiet time",
                f"{ratio:.1f} times", ratio <= SLOWDOWN_MAX)


if __name__ == "__main__":
    Siege((sys.argv[1], int(sys.argv[2]))).run()
