"""How the tool's time and memory grow with the fleet, and with what it prints."""

import statistics
from functools import partial
from typing import Callable, Sequence

from harness import Lab

from .fleet import DIRECT, FAR, ROUND_TRIP_S, Rouse, open_slow_way
from .measure import MIB, Bench, race, say, span, table

LISTENERS = 1000
ADDRESSES = 5 * LISTENERS
TARGETS = 50_000
SLOWDOWN_MAX = 1.5
GROWTH_MAX = 12


def median_of(samples: Sequence[tuple[float, int]]) -> tuple[float, int]:
    """The median time, and the most memory."""
    return statistics.median(seconds for seconds, _ in samples), max(size for _, size in samples)


class Scale:
    def __init__(self, bench: Bench, lab: Lab) -> None:
        say(f"starting {LISTENERS} listeners")
        line = "Notice: /Stage[main]/Example/File[/etc/example]/content: content changed\n"
        text = lab.write("text", (line * (MIB // len(line)))[:MIB - 64] + "\n")
        # The number of its own process keeps any two hosts' output from being folded into one.
        self.fleet = Rouse(lab, LISTENERS, aliases=ADDRESSES // LISTENERS - 1, actions={
            "print": {"command": f"/bin/sh -c 'echo $$; cat {text}; echo the end'"}})
        self.bench = bench
        self.rows: list[list[str]] = []

    def mark(self, hosts: int) -> tuple[float, int]:
        found = self.fleet.marking(hosts).watch()
        self.fleet.check_marks(hosts)
        return found

    def ask(self, hosts: int, command: str = "ping", way: int = DIRECT) -> tuple[float, int]:
        asking = self.fleet.rouse(command, "--json", inventory=self.fleet.inventory(hosts, way))
        found = asking.watch()
        asking.expect_lines(b'"outcome":"ok"', hosts)
        return found

    def grow(self, job: str, trial: Callable[[int], tuple[float, int]], most: int, contact: str,
             memory_max: int) -> None:
        say(f"{job} to {most // 10} and {most} hosts, {contact} contact")

        def once(hosts: int) -> tuple[float, int]:
            if contact == "first":
                self.fleet.forget()
            return trial(hosts)

        # The sizes take turns, or a drift in the machine's speed would pass for growth.
        rounds = 1 if contact == "first" else min(self.bench.rounds, 3)
        few, many = map(median_of, zip(*((once(most // 10), once(most)) for _ in range(rounds))))
        self.add_row(f"`{job}`, {contact} contact", most // 10, *few)
        self.add_row(f"`{job}`, {contact} contact", most, *many)
        self.bench.judge(f"`{job}` to {most:,} hosts, {contact} contact",
                         f"at most {GROWTH_MAX} times a tenth of them; under {memory_max} MiB",
                         f"{many[0] / few[0]:.1f} times; {many[1] / MIB:.0f} MiB",
                         many[0] / few[0] <= GROWTH_MAX and many[1] < memory_max * MIB)

    def from_afar(self) -> None:
        trip = f"a round trip of {ROUND_TRIP_S[FAR] * 1000:.0f} ms"
        say(f"{ADDRESSES} hosts at {trip}")
        open_slow_way(self.fleet.lab, FAR)
        self.add_row(f"`ping`, first contact, {trip}", ADDRESSES, *self.ask(ADDRESSES, way=FAR))
        for command in ("ping", "status"):
            def seconds(way: int, command: str = command) -> float:
                return self.ask(ADDRESSES, command, way)[0]

            near, far = race({str(way): partial(seconds, way) for way in (DIRECT, FAR)},
                             min(self.bench.rounds, 3)).values()
            self.bench.judge(f"`{command}` to {ADDRESSES:,} hosts at {trip}",
                             f"within {SLOWDOWN_MAX} times the time with no delay",
                             f"{far / near:.2f} times ({span(far)})", far / near <= SLOWDOWN_MAX)

    def add_row(self, job: str, hosts: int, seconds: float, memory: int) -> None:
        self.rows.append([job, f"{hosts:,}", span(seconds), f"{seconds * 1000 / hosts:.2f} ms",
                          f"{memory / MIB:.1f} MiB"])

    def talk(self) -> None:
        """The dearest case: the connections are in workers, and the report keeps all to fold it."""
        say(f"{LISTENERS} hosts printing 1 MiB each")
        self.fleet.forget()
        command = self.fleet.rouse("do", "print", inventory=self.fleet.inventory(LISTENERS))
        seconds, memory = command.watch()
        command.expect_lines(b"the end", LISTENERS)
        self.add_row("1 MiB from each, first contact", LISTENERS, seconds, memory)
        self.bench.judge(f"{LISTENERS:,} hosts printing 1 MiB each", "under 128 MiB",
                         f"{memory / MIB:.0f} MiB", memory < 128 * MIB)


def run(bench: Bench, parts: list[str]) -> None:
    with Lab(bench.parent) as lab:
        scale = Scale(bench, lab)
        scale.ask(LISTENERS)  # a listener's first handshake ever costs more than the rest
        if "scale" in parts:
            for contact in ("first", "repeat"):
                scale.grow("do", scale.mark, LISTENERS, contact, 64)
            scale.grow("ping", scale.ask, ADDRESSES, "first", 64)
            scale.grow("ping", scale.ask, TARGETS, "repeat", 128)
            scale.from_afar()
        if "output" in parts:
            scale.talk()
        table(f"{LISTENERS:,} listeners, P-256",
              ["Job", "Hosts", "Time", "For each host", "The tool's memory"], scale.rows)
