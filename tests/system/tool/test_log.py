"""rouse log: the nodes' audit logs, read by a confined program and merged by the tool."""

import gzip
import json
import lzma
import os
import random
import signal
import time
from datetime import datetime, timedelta, timezone
from pathlib import Path

import pytest

from harness import ADDRESS, descendants, job_id, wait_until, write
from harness.fake import FakeNode, reply

ACL = """\
[allow admins]
who     = alice, bob
groups  = all
actions = *, disable
[allow auditors]
who     = carol
groups  = all
actions = audit
"""
ACTIONS = {"bounce": {"command": "test {name} = nginx", "param.name": r"\w+"}}


def ago(**span):
    then = datetime.now(timezone.utc) - timedelta(**span)
    return then.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def line(time, **members):
    return json.dumps({"format": 1, "time": time, "event": "decision", "caller": "alice",
                       "op": "start", "action": "run", "job": job_id(), **members}) + "\n"


def rotated(node, name, content, days):
    path = write(node.state_dir / name, content)
    os.utime(path, (time.time() - days * 86400,) * 2)
    return path


def entries(process, *members):
    return [tuple(found[member] for member in members)
            for found in process.lines if found["type"] == "log"]


def test_it_tells_who_did_what_where_why_and_how_it_ended(lab):
    lab.nodes(["web1", "web2", "web3"], acl=ACL, actions=ACTIONS)
    alice, bob, carol = map(lab.admin, ("alice", "bob", "carol"))
    alice.run("disable", "web3", "--reason", "bad disk").check()
    run = alice.json("run", "@all", "--reason", "deploy", "--where", "cpus=*").summary["job"]
    for words in (["ping"], ["status"], ["run", "--dry-run"], ["show", run]):
        alice.run(*words, "@all")
    bounce = bob.json("do", "bounce", "name=typo", "web[1-2]").summary["job"]
    for _ in range(2):
        bob.run("enable", "@all").check()

    logged = carol.json("log", "@all").check()
    assert sorted(entries(logged, "job", "host", "caller", "action", "params", "reason",
                          "outcome")[1:6], key=lambda entry: (entry[2], entry[1])) == [
        *((run, host, "alice", "run", {}, "deploy", outcome)
          for host, outcome in (("web1", "ok"), ("web2", "ok"), ("web3", "held"))),
        *((bounce, host, "bob", "bounce", {"name": "typo"}, None, "failed")
          for host in ("web1", "web2"))]
    shown = [text.split("UTC  ")[-1] for text in carol.run("log", "@all").stdout.splitlines()]
    assert shown[0] == "alice: disable (bad disk)" and shown[2:] == [
        "    web3: ok: bob ended the disable by alice",
        "alice: run --where 'cpus=*' (deploy)", f"    job {run}",
        "    web[1-2]: ok", "    web3: held: disabled by alice: bad disk",
        "bob: do bounce name=typo", f"    job {bounce}", "    web[1-2]: failed: exited 1",
        "bob: enable", "    web[1-2]: ok: not disabled", "    web3: ok",
        "bob: enable", "    web[1-3]: ok: not disabled"]
    for words, expected in ((["--by", "BOB"], {"bounce", "enable"}), (["--action", "run"], {"run"}),
                            (["--action", "disable"], {"disable"}),
                            (["--by", "bob", "--action", "run"], set())):
        narrowed = carol.json("log", "@all", *words)
        assert {action for action, in entries(narrowed, "action")} == expected


@pytest.mark.parametrize("member, flag", [("diff", "--diff"), ("enforce", "--no-noop")])
def test_it_tells_of_diff_and_no_noop(lab, member, flag):
    node, job = lab.node(acl=ACL), job_id()
    rotated(node, "audit.log.1", "".join([
        line(ago(minutes=3), job=job, **{member: True}),
        line(ago(minutes=2), job=job, event="result", outcome="changed"),
        line(ago(minutes=1))]), 0)
    carol = lab.admin("carol")
    flagged, plain = (found for found in carol.json("log", "@all").check().lines
                      if found["type"] == "log")
    assert flagged.keys() - plain.keys() == {member}
    assert (flagged[member], flagged["outcome"]) == (True, "changed")
    assert [text.split("UTC  ")[1] for text in carol.run("log", "@all").stdout.splitlines()
            if "UTC" in text] == [f"alice: run {flag}", "alice: run"]


def test_a_hold_is_one_entry_however_often_it_was_renewed(lab):
    client, job = lab.node(acl=ACL).client(), job_id()
    for renew in (False, False, True, True):
        client.request("hold", job=job, reason="deploy", for_ms=60000, renew=renew)
    carol = lab.admin("carol")
    assert entries(carol.json("log", "web01"), "action", "outcome") == [("hold", "started")]
    client.request("cancel", job=job)
    assert entries(carol.json("log", "web01"), "action", "job", "outcome") == [
        ("hold", job, "ok"), ("cancel", job, "ok")]


def test_an_auditor_reads_everything_and_can_start_or_stop_nothing(lab):
    gate = lab.gate()
    node = lab.node(acl=ACL, actions={"run": f"echo secret; {gate.command}"})
    alice, carol = lab.admin(), lab.admin("carol")
    job = alice.json("run", "web01", "--no-wait").summary["job"]
    gate.wait()
    for words in (["run"], ["do", "audit"], ["cancel", job], ["cancel", "--by", "alice"],
                  ["hold", "--reason", "x"], ["disable", "--reason", "x"], ["enable"], ["facts"]):
        assert carol.json(*words, "web01").result["outcome"] in ("denied", "invalid"), words
    later = job_id()
    node.client("carol").request("show", job=later, settle=True)
    node.client("carol").request("cancel", job=later)
    gate.open()
    assert carol.json("show", job, "web01", "--follow").check().result["stdout"] == "secret\n"
    assert len(gate.arrivals()) == 1 and node.client().start(job=later)["outcome"] == "ok"
    assert ("carol", "denied") in entries(carol.json("log", "web01"), "caller", "outcome")
    assert "it must be named" in alice.json("log", "web01").check(1).result["message"]


def test_rotated_logs_are_read_and_gaps_are_named(lab):
    old, young, _ = lab.nodes(["web1", "web2", "web3"], acl=ACL)
    rotated(old, "audit.log.1", line(ago(days=2), reason="plain") + '{"torn', 2)
    rotated(old, "audit.log.1.gz", gzip.compress(b"being made")[:12], 0)
    rotated(old, "audit.log.2.gz", gzip.compress(line(ago(days=9), reason="before").encode())
            + gzip.compress(line(ago(days=5), reason="joined").encode()), 5)
    rotated(old, "audit.log-20200101.gz",
            gzip.compress(line(ago(days=40), reason="dated").encode()), 40)
    rotated(old, "audit.log.bak", line(ago(days=1), reason="a stray copy"), 1)
    rotated(young, "audit.log.1", line(ago(days=3), reason="young") + "\0\0\n", 3)
    write(young.runtime_dir / "audit.log", line(ago(days=1), reason="spare"))
    carol = lab.admin("carol", inventory=lab.inventory() + f"dead address={ADDRESS} port=1\n")

    week = carol.json("log", "@all", "--since", "7d").check(1)
    assert entries(week, "reason") == [("joined",), ("young",), ("plain",), ("spare",)]
    assert {host for host, result in week.results.items() if "log_begins_at" in result} == {
        "web2", "web3"}
    notes = carol.run("log", "@all", "--since", "7d").stderr
    assert "web2: ok: its log does not reach back that far; 1 damaged line" in notes
    assert "web3: ok: its log does not reach back" in notes and "dead: unreachable" in notes
    assert carol.json("log", "web1", "--since", "20d").check().result["message"] == ""
    assert entries(carol.json("log", "web1").check(), "reason")[:2] == [("dated",), ("before",)]


@pytest.mark.parametrize("name, content", [
    ("audit.log.2.gz", gzip.compress(line(ago(days=1)).encode())[:-9]),
    ("audit.log.2.xz", lzma.compress(b"{}")), ("audit.log.2", None)], ids=["cut", "xz", "fifo"])
def test_a_file_that_cannot_be_read_is_no_success(lab, name, content):
    node = lab.node(acl=ACL)
    rotated(node, "audit.log.1", line(ago(days=1), reason="sound"), 1)
    if content:
        rotated(node, name, content, 1)
    else:
        os.mkfifo(node.state_dir / name)
    logged = lab.admin("carol").json("log", "web01").check(1)
    assert name in logged.result["message"] and ("sound",) in entries(logged, "reason")


def test_no_line_is_lost_wherever_the_pieces_are_cut(lab):
    node, chance = lab.node(acl=ACL), random.Random(7)
    reasons = [chance.randbytes(chance.randrange(1, 400)).hex() for _ in range(1500)]
    lines = [line(ago(seconds=9000 - number), reason=text) for number, text in enumerate(reasons)]
    rotated(node, "audit.log.2.gz", gzip.compress("".join(lines[:1000]).encode()), 0)
    rotated(node, "audit.log.1", "".join(lines[1000:]), 0)
    logged = lab.admin("carol").json("log", "web01").check()
    assert [reason for reason, in entries(logged, "reason")] == reasons


def test_too_long_an_answer_is_cut_and_says_so(lab):
    node = lab.node(acl=ACL)
    rotated(node, "audit.log.1", line(ago(days=1), reason="newer"), 1)
    bulky = line(ago(days=2), reason="older", params={"text": "x" * 60000})
    rotated(node, "audit.log.2.gz", gzip.compress(bulky.encode() * 100) * 7, 2)
    logged = lab.admin("carol").json("log", "web01").check(1)
    assert "narrow it" in logged.result["message"]
    assert entries(logged, "reason") == [("older",), ("newer",)]


@pytest.mark.isolated
def test_stuck_readers_are_confined_and_bounded_and_stall_nothing(lab):
    node, carol = lab.node(acl=ACL), lab.admin("carol")
    year = gzip.compress(line(ago(days=1), op="ping").encode() * 10000) * 2000
    rotated(node, "audit.log.1.gz", year, 1)

    def readers():
        return [found.pid for found in descendants(node.warden) if found.name == "roused-log"
                and "Seccomp:\t2" in Path(f"/proc/{found.pid}/status").read_text()]

    asking = [carol.spawn("log", "web01", "--json") for _ in range(4)]
    wait_until(lambda: len(readers()) == 4)
    for pid in readers():
        os.kill(pid, signal.SIGSTOP)
        assert "Uid:\t0" not in Path(f"/proc/{pid}/status").read_text()
        assert not os.listdir(f"/proc/{pid}/root")
    assert carol.json("log", "web01").result["outcome"] == "busy"
    lab.admin().run("run", "web01").check()
    (node.state_dir / "audit.log.1.gz").unlink()
    for pid in readers():
        os.kill(pid, signal.SIGKILL)
    assert {entries(process.check(), "action")[0] for process in asking} == {("run",)}


def test_a_nodes_entries_stay_text_and_speak_only_for_that_node(lab):
    job, when = job_id(), ago(hours=1)

    def node(name, *changes):
        told = [reply("log", **{"time": when, "caller": "alice", "op": "start", "job": job,
                                "action": "run", **change}) for change in changes]
        return FakeNode(lab, name, [lambda _: told,  # cut off, so that it tells all twice
                                    lambda _: [*told, reply("result", outcome="ok")]])

    evil = "\x1b[2J\nforged"
    texts = ("caller", "action", "reason", "message", "outcome", "job")
    carol = lab.admin(inventory="".join(fake.line for fake in (
        node("honest", {"event": "result", "outcome": "changed"}, {}, {"outcome": "denied"}),
        node("liar", dict.fromkeys(texts, evil)
             | {"params": {evil: evil}, "where": [evil]}, {"op": evil}),
        node("broken", {"time": "yesterday"}))))
    shown = carol.run("log", "@all").check(1)
    assert "\x1b" not in shown.stdout and "\nforged" not in shown.stdout
    assert f"alice: run\n    job {job}\n    honest: changed\n" in shown.stdout
    assert shown.stdout.count("honest") == 1 and "malformed log entry" in shown.stderr
