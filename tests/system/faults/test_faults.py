"""Triggers a node while its parts are killed at random, then counts from the runs' own traces.

The seed fixes the order of faults and requests. Where each lands depends on timing as well.
"""

import collections
import contextlib
import os
import random
import signal
import socket
import time

from harness import wait_until
from harness.wires import Tap

SEED = int(os.environ.get("ROUSE_FAULT_SEED", 8139))
TRIGGERS = 500
TOOLS_AT_ONCE = 6
FAULTS = ["tool", "front", "warden", "keeper", "keeper and warden", "wire"]
FINAL = {"ok", "failed", "interrupted"}

# The lock is inherited by all that a run starts, so it also catches a run's orphans.
ENGINE = """\
echo "begin $1" >> {trace}
exec 9>> {trace}.lock
flock -n 9 || echo "overlap $1" >> {trace}
sleep 0.01
case $1 in *7) echo "end $1 failed" >> {trace}; exit 1;; esac
echo "end $1 ok" >> {trace}
"""


class Wire(Tap):
    def __init__(self, lab, node):
        self.sockets = []
        super().__init__(lab, (node.address, node.port))

    def connect(self, client):
        self.sockets.append(client)
        return super().connect(client)

    def cut(self):
        cut = 0
        while self.sockets:
            with contextlib.suppress(OSError):
                self.sockets.pop().shutdown(socket.SHUT_RDWR)
                cut += 1
        return cut


def strike(pids):
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    return len(pids)


def inflict(fault, node, wire, tools, chance):
    """How many processes or connections it hit."""
    if fault == "tool":
        return strike([tool.pid for tool in chance.sample(tools, min(1, len(tools)))])
    if fault == "wire":
        return wire.cut()
    if fault == "front":
        return strike(node.fronts())
    hits = strike(node.keepers()) if "keeper" in fault else 1
    if "warden" in fault:
        strike([node.warden])
        node.process.wait()
        node.start()
    return hits


def storm(node, wire, admin):
    chance, hits, tools, flying = random.Random(SEED), collections.Counter(), [], []
    while len(tools) < TRIGGERS:
        wait_until(lambda: sum(tool.status is None for tool in flying) < TOOLS_AT_ONCE, "a slot")
        tools.append(admin.spawn("run", "--json", "web01", "--tag", f"t{len(tools)}"))
        flying = [tool for tool in [*flying, tools[-1]] if tool.status is None]
        if chance.random() < 0.3:
            fault = chance.choice(FAULTS)
            time.sleep(chance.random() * 0.02)
            hits[fault] += inflict(fault, node, wire, [t for t in flying if t.status is None],
                                   random.Random(chance.random()))
    return [tool.wait() for tool in tools], hits


def test_no_job_is_doubled_overlapped_lost_or_falsely_successful(lab):
    trace = lab.write("trace", "")
    node = lab.node(actions={"run": {
        "command": f"{lab.script('engine', ENGINE.format(trace=trace))} {{tag}}",
        "param.tag": "t[0-9]+", "queue": 1000}})
    wire = Wire(lab, node)
    admin = lab.admin(inventory=f"web01 address={wire.address} port={wire.port}\n")
    tools, hits = storm(node, wire, admin)
    assert all(hits[fault] for fault in FAULTS), hits

    client = node.client()
    wait_until(lambda: (info := client.request("status")["info"])["state"] == "idle"
               and not info["waiting"], "the queue to empty")
    # Accepted: on record, or told to a tool as begun. Every such job is asked for again.
    told = {f"t{number}": tool.results["web01"] for number, tool in enumerate(tools)
            if "web01" in tool.results}
    jobs = {path.name for shelf in ("open", "jobs") for path in (node.state_dir / shelf).iterdir()}
    jobs |= {result["job"] for result in told.values() if result["outcome"] in FINAL}
    shown = [client.request("show", job=job) for job in jobs]
    final = {reply.lines[0]["params"]["tag"]: reply["outcome"] for reply in shown
             if reply["outcome"] in FINAL}

    events = [line.split() for line in trace.read_text().splitlines()]
    begun = collections.Counter(event[1] for event in events if event[0] == "begin")
    ended = {event[1]: event[2] for event in events if event[0] == "end"}
    claims = [*final.items(), *((tag, result["outcome"]) for tag, result in told.items())]
    faults = {
        "doubled": [tag for tag, count in begun.items() if count > 1],
        "overlapped": [event[1] for event in events if event[0] == "overlap"],
        "accepted without a final result": [reply for reply in shown
                                            if reply["outcome"] not in FINAL],
        "ran without a record": sorted(set(begun) - set(final)),
        "false successes": [tag for tag, outcome in claims
                            if outcome == "ok" and ended.get(tag) != "ok"],
        "falsely not run": [tag for tag, result in told.items() if tag in begun
                            and result["outcome"] not in {*FINAL, "unknown", "running"}],
    }
    print(f"seed {SEED}: {len(tools)} triggers, hits {dict(hits)}, "
          f"outcomes {dict(collections.Counter(final.values()))}, "
          f"told {dict(collections.Counter(result['outcome'] for result in told.values()))}")
    assert faults == {kind: [] for kind in faults}
    assert set(final.values()) == FINAL
