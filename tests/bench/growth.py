"""Work that should grow no faster than its size. Each is timed at a size and at a tenth of it."""

import socket
from functools import partial
from typing import Callable

from harness import ROUSED, Lab, wait_until, write
from harness.basics import RELEASED_ROUSED

from .fleet import Rouse, address
from .measure import RELEASE, Bench, Command, processor_time, race, say, span, table

GROWTH_MAX = 12
VARIANTS = 32
INVENTORY_HOSTS = 100_000


def waiting_jobs(fleet: Rouse, count: int) -> float:
    """The warden's processor time to accept them, behind a run that does not end."""
    node = fleet.nodes[0]
    node.kill(runs=True)
    for record in (node.state_dir / "open").iterdir():
        record.unlink()
    client, session = node.start().client(fleet.admin.identity), None
    client.start(params={"n": "first"}, wait=False)
    wait_until(node.keepers, "the first run")
    before = processor_time(node.warden)
    for number in range(count):
        with client.connect(session) as connection:
            result = connection.send({"op": "start", "action": "run", "wait": False, "params": {
                "n": str(number % VARIANTS)}}).read_until("result")
            assert result["outcome"] == "started", result
            session = connection.tls.session
    return processor_time(node.warden) - before


def exclusions(fleet: Rouse, count: int) -> float:
    size = INVENTORY_HOSTS // 1000
    inventory = write(fleet.dir / "groups", "".join(
        f"[g{group}]\nh[{group * size}:{(group + 1) * size - 1}]\n" for group in range(1000)))
    target = "@all" + "".join(f"!@g{group}" for group in range(count))
    command = fleet.command([fleet.admin.program, "list", "-i", inventory, target], fleet.admin.env)
    return command.time()


def acl_rules(fleet: Rouse, count: int) -> float:
    acl = write(fleet.dir / "long-acl", "".join(
        f"[allow r{number}]\nwho = admin{number}\ngroups = g{number}\nactions = run\n"
        for number in range(count)))
    program = RELEASED_ROUSED if fleet.is_released else ROUSED
    return Command([program, "--check-acl", acl], fleet.dir / "output").time()


def black_holes(fleet: Rouse, count: int) -> float:
    """A listening socket whose backlog is full drops each SYN, as a firewall does."""
    with socket.create_server(("0.0.0.0", 0), backlog=0) as hole:
        port = hole.getsockname()[1]
        with socket.create_connection(("127.0.0.1", port)):
            inventory = write(fleet.dir / "holes", "".join(
                f"h{number} address={address(number)} port={port}\n" for number in range(count)))
            command = fleet.rouse("ping", "--json", "--parallel", count, "--connect-timeout", "1s",
                                  inventory=inventory)
            command.status_counts = False
            seconds = command.time()
    command.expect_lines(b"timed out", count)
    return seconds


# What, how to time it, its larger size, and how many times longer that may take.
CASES: list[tuple[str, Callable[[Rouse, int], float], int, float]] = [
    (f"waiting jobs in {VARIANTS} variants", waiting_jobs, 1000, GROWTH_MAX),
    (f"exclusions from {INVENTORY_HOSTS:,} hosts", exclusions, 500, GROWTH_MAX),
    ("rules in an ACL", acl_rules, 5000, GROWTH_MAX),
    ("black-holed hosts at once, with a connect timeout of 1 s", black_holes, 5000, 2),
]


def run(bench: Bench, _parts: list[str]) -> None:
    rows = []
    with Lab(bench.parent) as lab:
        fleets = {name: Rouse(lab, 1, released=name == RELEASE, actions={
            "run": {"command": "/bin/sleep 1000", "param.n": ".+"}}) for name in bench.versions}
        for what, trial, most, limit in CASES:
            say(f"{most // 10} and {most} {what}")
            for name, fleet in fleets.items():
                few, many = race({str(size): partial(trial, fleet, size)
                                  for size in (most // 10, most)},
                                 1 if fleet.is_released else 3).values()
                rows.append([f"{most:,} {what}", name, span(few), span(many), f"{many / few:.1f}"])
                if not fleet.is_released:
                    bench.judge(f"{most:,} {what}", f"at most {limit} times a tenth of them",
                                f"{many / few:.1f} times", many / few <= limit)
    table("Growth", ["", "", "A tenth", "All", "Times"], rows)
