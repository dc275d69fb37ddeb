"""What a daemon costs while nothing happens."""

import os
import time

from harness import Lab, descendants, write

from .fleet import FAN_OUT, Rouse, address
from .measure import RELEASE, Bench, proc_number, say, table
from .peers import Cfengine, Nrpe, Ssh

PINGS, RUNS = 95_000, 5_000
TARGETS = 1000
REVOKED = 20
# A daemon gets this long to tidy up after its last request, and is then watched for this long.
CALM_S, WATCH_S = 3, 10
# "As after one" allows for a few pages of a heap that is laid out differently.
SAME = 1.1


def family(pid: int) -> list[int]:
    return [pid, *(found.pid for found in descendants(pid))]


def switches(pid: int) -> int:
    return sum(proc_number(f"{member}/task/{task}", "status", f"{kind}voluntary_ctxt_switches")
               for member in family(pid) for task in os.listdir(f"/proc/{member}/task")
               for kind in ("", "non"))


def observe(daemons: dict[str, int]) -> dict[str, tuple[int, int, int, int]]:
    """For each: processes, anonymous and resident KiB, and wake-ups."""
    time.sleep(CALM_S)
    before = {name: switches(pid) for name, pid in daemons.items()}
    time.sleep(WATCH_S)
    return {name: (len(family(pid)),
                   sum(proc_number(member, "smaps_rollup", "Anonymous") for member in family(pid)),
                   sum(proc_number(member, "smaps_rollup", "Rss") for member in family(pid)),
                   switches(pid) - before[name]) for name, pid in daemons.items()}


def wear(fleet: Rouse) -> None:
    say(f"{PINGS + RUNS} requests to one listener")
    inventory = write(fleet.dir / "same-node", "".join(
        f"h{number} certname=n0 address={address(0)} port={fleet.port}\n"
        for number in range(TARGETS)))
    for _ in range(PINGS // TARGETS):
        fleet.rouse("ping", "--parallel", FAN_OUT, inventory=inventory).time()
    # A job runs once on a node, whatever names it has, so each run needs a job of its own.
    client = fleet.nodes[0].client(fleet.admin.identity)
    session = None
    for _ in range(RUNS):
        with client.connect(session) as connection:
            result = connection.send({"op": "start", "action": "nothing"}).read_until("result")
            assert result["outcome"] == "ok", result
            session = connection.tls.session


def run(bench: Bench, _parts: list[str]) -> None:
    after = f" after {PINGS + RUNS:,} requests"
    fresh, worn = "roused", f"roused{after}"
    with Lab(bench.parent) as lab:
        say("watching idle daemons")
        fleets = {name: Rouse(lab, 1, revoked=REVOKED, released=name != fresh,
                              actions={"nothing": {"command": "/bin/true"}})
                  for name in ([fresh, RELEASE] if bench.with_release else [fresh])}
        wardens = {name: fleet.nodes[0].warden for name, fleet in fleets.items()}
        nrpe, ssh, cfengine = Nrpe(lab, 1), Ssh(lab, 1), Cfengine(lab, 1)
        for serve_one in (*(fleet.first for fleet in fleets.values()), nrpe.run, cfengine.run):
            serve_one(1)
        ssh.pdsh(ssh.cold, 1)
        found = observe({**wardens, "nrpe": nrpe.daemons[0].pid,
                         "sshd": ssh.daemons[0].pid, "cf-serverd": cfengine.daemons[0].pid})
        for fleet in fleets.values():
            wear(fleet)
        found |= observe({name + after: pid for name, pid in wardens.items()})
    table("Idle, after one request",
          ["", "Processes", "Anonymous memory", "Resident", f"Wake-ups in {WATCH_S} s"],
          [[name, str(count), f"{anonymous:,} KiB", f"{resident:,} KiB", str(wakeups)]
           for name, (count, anonymous, resident, wakeups) in sorted(
               found.items(), key=lambda item: item[1][1])])
    share, growth = found[fresh][1] / found["nrpe"][1], found[worn][1] / found[fresh][1]
    bench.judge("Idle listener", "at most half of NRPE's anonymous memory; no wake-ups",
                f"{share:.2f} of it; {found[fresh][3]}", share <= 0.5 and not found[fresh][3])
    if bench.with_release:
        bench.judge("The same", "no more than the release's",
                    f"{found[fresh][1] / found[RELEASE][1]:.2f} of it",
                    found[fresh][1] <= found[RELEASE][1])
    bench.judge(f"Idle after {PINGS + RUNS:,} requests", "as after one",
                f"{growth:.2f} times the memory; {found[worn][3]}",
                growth <= SAME and not found[worn][3])
