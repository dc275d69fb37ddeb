"""Triggers a node while its parts are killed at random and one lasting fault follows another, then
counts from the runs' own traces.

The seed fixes the order of faults and requests. Where each lands depends on timing as well.
"""

import collections
import contextlib
import errno
import math
import os
import random
import signal
import socket
import ssl
import time

import pytest

from harness import ALLOW_ALICE, wait_until
from harness.disk import Disk
from harness.saboteur import Call, Saboteur, no_descriptors
from harness.wires import Tap

# Each round has its own seed and node, and meets every fault.
TRIGGERS = 500
ROUNDS = math.ceil(int(os.environ.get("ROUSE_FAULT_TRIGGERS", TRIGGERS)) / TRIGGERS)
FIRST_SEED = int(os.environ.get("ROUSE_FAULT_SEED", 8139))
TOOLS_AT_ONCE = 6
TRIGGERS_IN_A_FAULT = 20
KILLS = ["tool", "front", "warden", "keeper", "keeper and warden", "wire"]
# The seed picks one. Most kills cost every tool a full handshake, so long runs are mostly calmer.
TRIGGERS_TO_A_KILL = [10, 10, 10, 3]
# For faults in which a warden could not end, or a new one could not start.
SPARING_THE_WARDEN = [kill for kill in KILLS if "warden" not in kill]
FINAL = {"ok", "failed", "interrupted"}
# It could not be recorded, or not before its caller left. Such a job must not have begun.
NOT_ACCEPTED = {"busy", "skipped"}
REVOKED = {"denied", "untrusted"}
ACL = ALLOW_ALICE.replace("= alice", "= alice, bob")

# The lock is inherited by all that a run starts, so it also catches a run's orphans.
ENGINE = """\
echo "begin $1 $ROUSE_JOB" >> {trace}
exec 9>> {trace}.lock
flock -n 9 || echo "overlap $1" >> {trace}
sleep 0.003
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


class Storm:
    """Tool number N asks for a run with the tag tN. Those of the revoked bob have the tags bN."""

    def __init__(self, lab, sandbox, seed):
        self.lab, self.chance, self.trace = lab, random.Random(seed), lab.write("trace", "")
        self.saboteur, self.disk, self.log_disk = Saboteur(lab), Disk(sandbox), Disk(sandbox, 16)
        self.state_dir = self.disk.path / "state"
        self.node = lab.node(
            acl=ACL, env=self.saboteur.env,
            listener={"state_dir": self.state_dir, "audit_log": self.log_disk.path / "audit.log"},
            actions={"mend": {"command": "true"}, "run": {
                "command": f"{lab.script('engine', ENGINE.format(trace=self.trace))} {{tag}}",
                "param.tag": "[tb][0-9]+", "queue": 1000}})
        self.client, self.wire = self.node.client(), Wire(lab, self.node)
        self.admin = lab.admin(
            inventory=f"web01 address={self.wire.address} port={self.wire.port}\n")
        self.tools, self.hits = [], collections.Counter()
        self._flying, self._deck = [], []
        self._kill_every = TRIGGERS_TO_A_KILL[seed % len(TRIGGERS_TO_A_KILL)]

    def flying(self):
        self._flying = [tool for tool in self._flying if tool.status is None]
        return self._flying

    def ask(self, op, **members):
        """Again and again, until the node answers."""
        def answer():
            with contextlib.suppress(OSError):
                return self.client.request(op, **members)

        return wait_until(answer, f"an answer to {op}")

    def kill(self, what):
        """How many processes or connections it hit."""
        if what == "tool":
            return strike([tool.pid for tool in self.flying()[-1:]])
        if what == "wire":
            return self.wire.cut()
        if what == "front":
            return strike(self.node.fronts())
        hits = strike(self.node.keepers()) if "keeper" in what else 1
        if "warden" in what:
            strike([self.node.warden])
            self.node.process.wait()
            self.node.start()
        return hits

    def draw_kill(self):
        self._deck = self._deck or self.chance.sample(KILLS, len(KILLS))
        return self._deck.pop()

    def trigger(self, count, kills=KILLS, until=math.inf):
        plan = [(self.draw_kill() if number % self._kill_every == 1 else None, self.chance.random())
                for number in range(count)]
        for what, pause in plan:
            wait_until(lambda: len(self.flying()) < TOOLS_AT_ONCE or time.monotonic() > until,
                       "a slot")
            if time.monotonic() > until:
                return
            self.tools.append(
                self.admin.spawn("run", "--json", "web01", "--tag", f"t{len(self.tools)}"))
            self._flying.append(self.tools[-1])
            if what in kills:
                time.sleep(pause * 0.01)
                self.hits[what] += self.kill(what)

    def endure(self, fault, seconds, kills=SPARING_THE_WARDEN):
        with fault:
            until = time.monotonic() + seconds * self.chance.uniform(0.5, 1.5)
            self.trigger(TRIGGERS_IN_A_FAULT, kills, until)
            time.sleep(max(0, until - time.monotonic()))

    @contextlib.contextmanager
    def slow_syncs(self):
        self.saboteur.slow_syncs(25)
        yield
        self.saboteur.slow_syncs(0)

    @contextlib.contextmanager
    def stepped_clock(self):
        self.saboteur.set_clock(self.chance.choice([-30 * 24, -12, -1, 1, 12]) * 3600)
        yield
        self.saboteur.set_clock(0)

    @contextlib.contextmanager
    def unreadable_acl(self):
        with self.saboteur.failing(self.node.acl, self.chance.choice([errno.EIO, errno.EMFILE])):
            self.node.set_acl(ACL)
            yield

    def revoke_bob(self):
        """He has jobs in the queue, and others that are soon due."""
        bob = self.node.client("bob")

        def is_refused():
            try:
                bob.request("ping")
            except OSError as error:
                return isinstance(error, ssl.SSLError) and "ALERT" in str(error.reason)

        self.ask("ping")
        for number, delay_ms in enumerate([1, 1, 1, 100, 300, 1000]):
            bob.start(params={"tag": f"b{number}"}, wait=False, delay_ms=delay_ms)
        if while_down := self.chance.random() < 0.5:
            self.node.kill()
        self.lab.ca.revoke(self.lab.identity("bob"))
        if while_down:
            self.node.start()
        wait_until(is_refused, "bob to be refused")
        under_way = [job["job"] for job in self.ask("status")["info"]["running"]]
        with self.trace.open("a") as trace:
            trace.write(f"revoked {' '.join(under_way)}\n")

    def lasting_faults(self):
        failing, choice = self.saboteur.failing, self.chance.choice
        return {
            "stalled state_dir": lambda: self.endure(self.disk.frozen(), 1.2),
            "stalled audit log": lambda: self.endure(self.log_disk.frozen(), 0.8),
            "slow syncs": lambda: self.endure(self.slow_syncs(), 0.4, KILLS),
            "failing writes": lambda: self.endure(failing(self.state_dir, errno.EIO, choice(
                [Call.SYNC, Call.WRITE, Call.RENAME, Call.WRITE | Call.SYNC])), 0.3, KILLS),
            "failing disk": lambda: self.endure(failing(self.state_dir, errno.EIO), 0.3),
            "unreadable ACL": lambda: self.endure(self.unreadable_acl(), 0.4),
            "no pids": lambda: self.endure(
                self.saboteur.no_pids(choice([Call.ANY_FORK, Call.EXEC_FORK])), 0.3),
            "no descriptors": lambda: self.endure(no_descriptors(self.node, choice(range(4))), 0.3),
            "stepped clock": lambda: self.endure(self.stepped_clock(), 0.3, KILLS),
            "revocation": self.revoke_bob,
        }

    def has_recovered(self):
        reply = self.ask("start", action="mend")
        return reply["outcome"] == "ok" and "volatile" not in reply

    def blow(self):
        faults = list(self.lasting_faults().items())
        self.chance.shuffle(faults)
        for name, inflict in faults:
            self.trigger(TRIGGERS // len(faults) - TRIGGERS_IN_A_FAULT)
            inflict()
            self.hits[name] += 1
            wait_until(self.has_recovered, f"the node to recover from {name}")
        self.trigger(TRIGGERS - len(self.tools))
        for tool in self.tools:
            tool.wait()
        wait_until(lambda: (info := self.ask("status")["info"])["state"] == "idle"
                   and not info["waiting"], "the queue to empty")

    def jobs_on_record(self):
        return {path.name for place in (self.state_dir, self.node.runtime_dir)
                for folder in ("open", "jobs") for path in (place / folder).glob("2*")}


def started_after_revocation(events):
    at = next(at for at, event in enumerate(events) if event[0] == "revoked")
    return [event[1] for event in events[at:]
            if event[0] == "begin" and event[1].startswith("b") and event[2] not in events[at]]


@pytest.mark.parametrize("seed", range(FIRST_SEED, FIRST_SEED + ROUNDS))
def test_no_job_is_doubled_overlapped_lost_or_falsely_successful(lab, sandbox, seed,
                                                                 record_property):
    storm = Storm(lab, sandbox, seed)
    storm.blow()
    assert all(storm.hits[what] for what in KILLS) and storm.saboteur.failures, storm.hits

    # Accepted: on record, or told to a tool as begun. Every such job is asked for again.
    told = {f"t{number}": tool.results["web01"] for number, tool in enumerate(storm.tools)
            if "web01" in tool.results}
    jobs = storm.jobs_on_record()
    jobs |= {result["job"] for result in told.values() if result["outcome"] in FINAL}
    shown = [storm.ask("show", job=job) for job in jobs]
    tagged = [(reply.lines[0].get("params", {}).get("tag", ""), reply) for reply in shown]
    final = {tag: reply["outcome"] for tag, reply in tagged if tag and reply["outcome"] in FINAL}

    events = [line.split() for line in storm.trace.read_text().splitlines()]
    begun = collections.Counter(event[1] for event in events if event[0] == "begin")
    ended = {event[1]: event[2] for event in events if event[0] == "end"}
    claims = [*final.items(), *((tag, result["outcome"]) for tag, result in told.items())]
    faults = {
        "doubled": [tag for tag, count in begun.items() if count > 1],
        "overlapped": [event[1] for event in events if event[0] == "overlap"],
        "accepted without a final result": [
            reply for tag, reply in tagged
            if reply["outcome"] not in {*FINAL, *NOT_ACCEPTED,
                                        *(REVOKED if tag[:1] == "b" else ())}],
        "ran without a record": sorted(set(begun) - set(final)),
        "false successes": [tag for tag, outcome in claims
                            if outcome == "ok" and ended.get(tag) != "ok"],
        "falsely not run": [tag for tag, result in told.items() if tag in begun
                            and result["outcome"] not in {*FINAL, "unknown", "running"}],
        "started after revocation": started_after_revocation(events),
    }
    figures = {"triggers": len(storm.tools), "runs": len(begun),
               **{f"fault {name}": count for name, count in storm.hits.items()},
               **collections.Counter(f"told {result['outcome']}" for result in told.values()),
               **{kind: len(found) for kind, found in faults.items()}}
    for name, number in figures.items():
        record_property(name, number)
    assert faults == {kind: [] for kind in faults}
    assert set(final.values()) == FINAL
