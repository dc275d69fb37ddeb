"""A fleet on one nats-server: what the detour costs, at work, at rest and after a restart."""

import functools
import os
import statistics
import time

from harness import Lab, Node, free_port
from harness.basics import copy_roused
from harness.broker import CONNECTED, Broker, wait_connected

from .fleet import FAN_OUT, address, service_environment
from .idle import CALM_S, family, switches
from .measure import MIB, Bench, Command, proc_number, race, say, span, table
from .peers import Nrpe
from .scale import GROWTH_MAX, TARGETS

SLOWDOWN_MAX = 1.5
# The server pings each node once a minute.
WATCH_S = 120
WATCHED = 20
RETURN_PATIENCE_S = 600
# A user gets few inotify instances, and a listener without one would poll its files.
LISTENERS_PER_USER, FIRST_UID = 100, 60000


def anonymous_kib(pid: int) -> int:
    return sum(proc_number(member, "smaps_rollup", "Anonymous") for member in family(pid))


class BrokeredFleet:
    """Listeners that also have a port, so that both ways lead to the same ones. The first hundred
    run as root, as shipped, and each further hundred as a user of its own."""

    def __init__(self, lab: Lab, size: int) -> None:
        say(f"starting {size} listeners on one broker")
        self.lab, self.broker, port = lab, Broker(lab), free_port()
        self.nodes = [lab.node(
            f"n{number}", start=False, address=address(number), port=port,
            identity=self.broker.admit(lab.ca.issue(f"n{number}", "both")),
            env=service_environment(), sections={"broker": {"url": self.broker.urls}})
            for number in range(size)]
        program = copy_roused(lab.directory("bin"))
        for number, node in list(enumerate(self.nodes))[LISTENERS_PER_USER:]:
            uid = FIRST_UID + number // LISTENERS_PER_USER
            node.program = program
            node.wrapper = ["setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups"]
            for path in (node.var, node.identity.key):
                os.chown(path, uid, uid)
        self.broker.apply()
        self.empty_bytes = self.server_bytes()
        for at in range(0, size, FAN_OUT):
            for node in self.nodes[at:at + FAN_OUT]:
                node.launch()
            for node in self.nodes[at:at + FAN_OUT]:
                wait_connected(node)
        self.admin = self.broker.admin(inventory=lab.inventory())

    def server_bytes(self) -> int:
        assert (server := self.broker.servers[0].process)
        return proc_number(server.pid, "status", "VmRSS") * 1024

    def rouse(self, *words: object, expected: bytes, count: int) -> float:
        command = Command([self.admin.program, *words], self.lab.dir / "printed", self.admin.env)
        seconds = command.time()
        command.expect_lines(expected, count)
        return seconds

    def ping(self, via: str, target: str = "@all") -> float:
        return self.rouse("ping", "--json", "--via", via, target, expected=b'"outcome":"ok"',
                          count=len(self.nodes) if target == "@all" else 1)

    def ping_many(self, count: int) -> tuple[float, int]:
        """Each listener stands behind several names."""
        inventory = self.lab.write("many", "".join(
            f"h{number} certname=n{number % len(self.nodes)}\n" for number in range(count)))
        command = Command([self.admin.program, "ping", "--json", "--via", "broker", "-i", inventory,
                           "@all"], self.lab.dir / "printed", self.admin.env)
        found = command.watch()
        command.expect_lines(b'"outcome":"ok"', count)
        return found

    def restart_server(self) -> list[float]:
        """The seconds from the server's death until each node is back."""
        def is_back(node: Node) -> bool:
            return node.log().count(CONNECTED) > before[node]

        before = {node: node.log().count(CONNECTED) for node in self.nodes}
        began = time.monotonic()
        self.broker.servers[0].kill()
        self.broker.servers[0].start()
        away, times = self.nodes, list[float]()
        while away:
            if time.monotonic() - began > RETURN_PATIENCE_S:
                raise RuntimeError(f"{len(away)} nodes have not come back")
            time.sleep(0.5)
            away = [node for node in away if not is_back(node)]
            times += [time.monotonic() - began] * (len(self.nodes) - len(away) - len(times))
        return times


def at_work(bench: Bench, fleet: BrokeredFleet) -> list[list[str]]:
    say("ping, both ways")
    size, ways = len(fleet.nodes), ("direct", "broker")
    fleet.ping("direct")  # a listener's first handshake ever costs more than the rest
    first = fleet.ping("broker")
    times = race({via: functools.partial(fleet.ping, via) for via in ways}, bench.rounds)
    single = race({via: functools.partial(fleet.ping, via, "n0") for via in ways}, bench.rounds)
    ratio = times["broker"] / times["direct"]
    bench.judge(f"`ping` to {size:,} hosts through a broker, repeat contact",
                f"at most {SLOWDOWN_MAX} times the direct one", f"{ratio:.2f} times",
                ratio <= SLOWDOWN_MAX)
    return [["`ping` to all, repeat contact, direct", span(times["direct"])],
            ["The same through the broker", span(times["broker"])],
            ["The same, first contact", span(first)],
            ["`ping` to one, repeat contact, direct", span(single["direct"])],
            ["The same through the broker", span(single["broker"])],
            ["`list @online`", span(fleet.rouse("list", "@online", expected=b"n", count=size))]]


def at_scale(bench: Bench, fleet: BrokeredFleet) -> list[list[str]]:
    most = TARGETS * len(fleet.nodes) // 2000
    say(f"ping to {most // 10} and {most} names")
    (before, _), (many, memory), (after, _) = map(fleet.ping_many, (most // 10, most, most // 10))
    growth = many / statistics.mean((before, after))
    bench.judge(f"`ping` to {most:,} hosts through a broker, repeat contact",
                f"at most {GROWTH_MAX} times a tenth of them; under 128 MiB",
                f"{growth:.1f} times; {memory / MIB:.0f} MiB",
                growth <= GROWTH_MAX and memory < 128 * MIB)
    return [[f"`ping` to {most:,} names for them, through the broker", span(many)]]


def at_rest(bench: Bench, fleet: BrokeredFleet, nrpe_kib: int) -> list[list[str]]:
    say(f"watching idle listeners for {WATCH_S} s")
    wardens = [node.warden for node in fleet.nodes[:WATCHED]]
    time.sleep(CALM_S)
    before = sum(map(switches, wardens))
    time.sleep(WATCH_S)
    wakeups = (sum(map(switches, wardens)) - before) / len(wardens) * 60 / WATCH_S
    kib = max(map(anonymous_kib, wardens))
    bench.judge("Idle listener with its uplink", "under NRPE's anonymous memory",
                f"{kib / nrpe_kib:.2f} of it", kib < nrpe_kib)
    return [["An idle listener with its uplink: anonymous memory",
             f"{kib:,} KiB (NRPE: {nrpe_kib:,} KiB)"],
            ["Its wake-ups in a minute", f"{wakeups:.1f}"]]


def run(bench: Bench, _parts: list[str]) -> None:
    with Lab(bench.parent) as lab:
        nrpe = Nrpe(lab, 1)
        nrpe.run(1)
        fleet = BrokeredFleet(lab, bench.listeners)
        connected = fleet.server_bytes()
        rows = at_work(bench, fleet)
        worked = fleet.server_bytes()
        rows += at_scale(bench, fleet)
        rows += at_rest(bench, fleet, anonymous_kib(nrpe.daemons[0].pid))
        say("restarting the broker")
        times = fleet.restart_server()
        fleet.ping("broker")
    each_kib = (connected - fleet.empty_bytes) / 1024 / bench.listeners
    table(f"{bench.listeners:,} listeners on one broker, P-256", ["", ""], [
        *rows,
        ["The broker's resident memory", f"{connected / MIB:.0f} MiB, or {each_kib:.0f} KiB more "
                                         f"for each node; {worked / MIB:.0f} MiB after the pings"],
        ["Back after the broker is killed and started",
         f"half in {statistics.median(times):.1f} s, all in {times[-1]:.1f} s"]])
