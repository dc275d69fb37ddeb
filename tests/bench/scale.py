"""How the tool's time and memory grow with the fleet, and with what it prints."""

import statistics
from typing import Callable, Sequence

from harness import Lab

from .fleet import Rouse
from .measure import MIB, Bench, Command, say, span, table

LISTENERS = 1000
TARGETS = 10 * LISTENERS
GROWTH_MAX = 12


def median_of(samples: Sequence[tuple[float, int]]) -> tuple[float, int]:
    """The median time, and the most memory."""
    return statistics.median(seconds for seconds, _ in samples), max(size for _, size in samples)


def count_lines(command: Command, part: bytes, expected: int) -> None:
    with open(command.log, "rb") as log:
        found = sum(part in line for line in log)
    if found != expected:
        raise RuntimeError(f"{found} lines with {part!r}, not {expected}")


class Scale:
    def __init__(self, bench: Bench, lab: Lab) -> None:
        say(f"starting {LISTENERS} listeners")
        line = "Notice: /Stage[main]/Example/File[/etc/example]/content: content changed\n"
        text = lab.write("text", (line * (MIB // len(line)))[:MIB - 64] + "\n")
        # The number of its own process keeps any two hosts' output from being folded into one.
        self.fleet = Rouse(lab, LISTENERS, aliases=TARGETS // LISTENERS - 1, actions={
            "print": {"command": f"/bin/sh -c 'echo $$; cat {text}; echo the end'"}})
        self.bench = bench
        self.rows: list[list[str]] = []

    def mark(self, hosts: int) -> tuple[float, int]:
        found = self.fleet.marking(hosts).watch()
        self.fleet.check_marks(hosts)
        return found

    def ping(self, hosts: int) -> tuple[float, int]:
        command = self.fleet.rouse("ping", "--json", inventory=self.fleet.inventory(hosts))
        found = command.watch()
        count_lines(command, b'"outcome":"ok"', hosts)
        return found

    def grow(self, job: str, trial: Callable[[int], tuple[float, int]], most: int) -> None:
        say(f"{job} to {most // 10} and {most} hosts")
        times: dict[tuple[str, int], tuple[float, int]] = {}
        for hosts in (most // 10, most):
            self.fleet.forget()
            times["first", hosts] = trial(hosts)
        # The sizes take turns, or a drift in the machine's speed would pass for growth.
        few_hosts, many_hosts = zip(*((trial(most // 10), trial(most))
                                      for _ in range(self.bench.rounds)))
        times["repeat", most // 10] = median_of(few_hosts)
        times["repeat", most] = median_of(many_hosts)
        for contact in ("repeat", "first"):
            (few, _), (many, memory) = times[contact, most // 10], times[contact, most]
            for hosts in (most // 10, most):
                seconds, size = times[contact, hosts]
                self.add_row(f"`{job}`, {contact} contact", hosts, seconds, size)
            self.bench.judge(f"`{job}` to {most:,} hosts, {contact} contact",
                             f"at most {GROWTH_MAX} times a tenth of them; under 64 MiB",
                             f"{many / few:.1f} times; {memory / MIB:.0f} MiB",
                             many / few <= GROWTH_MAX and memory < 64 * MIB)

    def add_row(self, job: str, hosts: int, seconds: float, memory: int) -> None:
        self.rows.append([job, f"{hosts:,}", span(seconds), f"{seconds * 1000 / hosts:.2f} ms",
                          f"{memory / MIB:.1f} MiB"])

    def talk(self) -> None:
        """The dearest case: the connections are in workers, and the report keeps all to fold it."""
        say(f"{LISTENERS} hosts printing 1 MiB each")
        self.fleet.forget()
        command = self.fleet.rouse("do", "print", inventory=self.fleet.inventory(LISTENERS))
        seconds, memory = command.watch()
        count_lines(command, b"the end", LISTENERS)
        self.add_row("1 MiB from each, first contact", LISTENERS, seconds, memory)
        self.bench.judge(f"{LISTENERS:,} hosts printing 1 MiB each", "under 128 MiB",
                         f"{memory / MIB:.0f} MiB", memory < 128 * MIB)


def run(bench: Bench, parts: list[str]) -> None:
    with Lab(bench.parent) as lab:
        scale = Scale(bench, lab)
        scale.ping(LISTENERS)  # a listener's first handshake ever costs more than the rest
        if "scale" in parts:
            scale.grow("do", scale.mark, LISTENERS)
            scale.grow("ping", scale.ping, TARGETS)
        if "output" in parts:
            scale.talk()
        table(f"{LISTENERS:,} listeners, P-256",
              ["Job", "Hosts", "Time", "For each host", "The tool's memory"], scale.rows)
