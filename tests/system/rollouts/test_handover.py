"""Roll-outs that are left, paused, cut off and continued by someone else, as the nodes see it."""

import os
import random
import re
import signal
import subprocess

import pytest

from harness import ALLOW_ALICE, job_id, wait_until
from harness.fake import FakeNode, reply
from harness.fleet import Fleet
from harness.terminal import Terminal

STANDBYS = ["app1", "app2", "app4", "app5", "app6"]


@pytest.fixture(scope="module")
def shared(module_lab):
    return Fleet(module_lab, 7, primaries=(3, 7))


@pytest.fixture
def fleet(shared):
    yield shared
    shared.reset()


def id_of(process):
    return wait_until(lambda: re.search(r"rouse: job (\S+) on", process.stderr), "the id")[1]


def cut_off(fleet, admin, *flags, at=("app2",)):
    """Kills a roll-out while these hosts are under way, and returns its id."""
    fleet.mark("slow", *at)
    rollout = admin.spawn("do", "bounce", "@app", *flags)
    fleet.gate.wait(len(at))
    rollout.popen.kill()
    return id_of(rollout.wait())


def test_a_second_admin_resumes_with_the_window_and_conditions_of_the_first(fleet):
    alice, bob = fleet.lab.admin(), fleet.lab.admin("bob", trigger={"parallel": 50})
    job = cut_off(fleet, alice, "-p", "2", "--where", "groups=standby", at=("app2", "app4"))
    assert f"app4: {job}  bounce by alice" in bob.run("status", "app4").stdout
    assert "confirm with --yes" in bob.run("resume", job, "@app").check(2).stderr
    looks = len(fleet.nodes["app4"].audit())
    resumed = bob.spawn("resume", job, "@app", "--yes", "--json")
    wait_until(lambda: len(fleet.nodes["app4"].audit()) >= looks + 2, "bob to follow app4")
    assert sorted(fleet.journal.began()) == ["app1", "app2", "app4"]
    fleet.gate.open()
    assert resumed.check().summary == {"type": "summary", "job": job,
                                       "counts": {"ok": 5, "unmatched": 2}}
    assert "as: do bounce --where groups=standby --parallel 2\n" in resumed.stderr
    assert sorted(fleet.journal.began()) == STANDBYS and fleet.journal.peak() == 2

    assert bob.json("show", "last").outcomes == resumed.outcomes
    assert alice.json("show", job).outcomes["app6"] == "ok"
    assert alice.json("retry", job).summary["counts"] == {"unmatched": 1}
    assert sorted(fleet.journal.began()) == STANDBYS


def test_a_second_admins_retry_keeps_the_pace_and_the_first_admins_then_runs_nothing(fleet):
    alice, bob = fleet.lab.admin(), fleet.lab.admin("bob")
    job = cut_off(fleet, alice, "-p", "1", "--max-fail", "0", "--where", "groups=standby")
    again = bob.spawn("retry", job, "@app", "--yes", "--json")
    wait_until(lambda: "still fills its window" in again.stderr)
    fleet.gate.open()
    assert "--where groups=standby --max-fail 0 --parallel 1\n" in again.check().stderr
    assert fleet.journal.began() == STANDBYS and fleet.journal.peak() == 1

    late = alice.json("retry", "last").check()
    assert late.results["app5"]["retried_as"] == again.summary["job"]
    assert "bob has retried it here" in late.results["app5"]["message"]
    assert "nothing to resume" in alice.run("resume", job).check(2).stderr
    assert fleet.journal.began() == STANDBYS


def test_a_second_admins_retry_leaves_a_running_host_its_slot(fleet):
    fleet.mark("broken", "app1")
    bob, job = fleet.lab.admin("bob"), job_id()
    fleet.mark("slow", "app2")
    for name in ("app1", "app2"):
        fleet.nodes[name].client().start("bounce", job=job, pace={"parallel": "2"},
                                         wait=name == "app1")
    fleet.gate.wait()
    assert bob.json("retry", job, "@app", "--yes").summary["counts"] == {"ok": 5, "failed": 1}
    assert fleet.journal.peak() == 2


@pytest.mark.parametrize("seed", range(2))
def test_killed_at_any_moment_and_resumed_in_turn_it_runs_each_host_once(fleet, seed):
    chance, admins = random.Random(seed), [fleet.lab.admin(), fleet.lab.admin("bob")]
    gates = [*fleet.journal.hooks(), "--check", "healthy"] if seed % 2 else []
    rollout = admins[0].spawn("do", "bounce", "@app", "-p", "2", *gates)
    job = id_of(rollout)
    while len(fleet.journal.began()) < len(fleet.names):
        goal = len(fleet.journal.entries()) + chance.randint(1, 4)
        wait_until(lambda: rollout.status is not None or (
            fleet.journal.began() and len(fleet.journal.entries()) >= goal))
        rollout.popen.kill()
        rollout.wait()
        rollout = chance.choice(admins).spawn("resume", job, "@app", "--yes", *gates)
    rollout.wait()
    admins[1].run("resume", job, "@app", "--yes", *gates)
    assert admins[1].json("show", job, "@app").check().summary["counts"] == {"ok": 7}
    assert sorted(fleet.journal.began()) == fleet.names and fleet.journal.peak() <= 2
    assert not gates or {f"after:{name}:ok" for name in fleet.names} <= {*fleet.journal.entries()}


def test_a_host_that_a_killed_resume_only_followed_is_not_taken_for_skipped(fleet):
    alice, bob = fleet.lab.admin(), fleet.lab.admin("bob")
    fleet.nodes["app2"].stop()
    job = alice.json("do", "bounce", "app[1-2]", "--quorum", "2").summary["job"]
    fleet.nodes["app2"].start()
    fleet.mark("slow", "app1")
    fleet.nodes["app1"].client("bob").start("bounce", job=job, pace={"parallel": "1"}, wait=False)
    for admin in (alice, bob):
        resumed = admin.spawn("resume", job, "app1")
        record = admin.state_dir / "jobs" / job
        wait_until(lambda: record.exists() and '"accepted"' in record.read_text())
        resumed.popen.kill()
        resumed.wait()
    fleet.gate.open()
    for admin in (alice, bob):
        assert admin.json("show", job, "app1", "--follow").result["outcome"] == "ok"
        assert "nothing to retry" in admin.run("retry", job, "app1").check(2).stderr


def test_retries_of_one_job_know_of_each_other_however_far_apart(fleet):
    alice, bob = fleet.lab.admin(), fleet.lab.admin("bob")
    fleet.mark("broken", "app1")
    fleet.nodes["app2"].stop()
    job = alice.json("do", "bounce", "app[1-2]").summary["job"]
    bob.run("retry", job, "app1").check(1)
    alice.run("retry", job).check(1)
    assert fleet.journal.began() == ["app1"] * 3

    fleet.mend()
    fleet.mark("slow", "app1")
    fleet.nodes["app2"].start()
    third = alice.spawn("retry", "last")
    fleet.gate.wait()
    assert "alice is retrying it here" in bob.json("retry", "last").result["message"]
    fleet.gate.open()
    third.check()
    assert alice.json("retry", job).check().summary["counts"] == {"ok": 2}
    assert sorted(fleet.journal.began()) == ["app1"] * 4 + ["app2"]


def node_with_other_callers(lab, bounce):
    node = lab.node(
        acl="[allow admins]\nwho = alice, bob\ngroups = all\nactions = bounce\n"
            "[allow others]\nwho = carol\ngroups = all\nactions = run\n",
        actions={"bounce": bounce})
    return node, *map(node.client, ("alice", "bob", "carol"))


@pytest.mark.parametrize("arrived", [True, False], ids=["failed", "never arrived"])
def test_a_retry_of_something_else_hides_no_retry(lab, arrived):
    mended, first = lab.dir / "mended", job_id()
    _, alice, bob, carol = node_with_other_callers(lab, f"test -e {mended}")
    if arrived:
        assert alice.start("bounce", job=first)["outcome"] == "failed"
    else:
        assert alice.request("show", job=first, settle=True)["outcome"] == "skipped"
    mended.touch()
    other = carol.start(job=job_id(), retry_of=[first])
    retry = bob.start("bounce", job=job_id(), retry_of=[first])
    again = carol.start(job=job_id(), retry_of=[first, other["job"]])
    assert again["outcome"] == "ok" and "retried_as" not in again.lines[-1]
    assert alice.start("bounce", retry_of=[first])["retried_as"] == retry["job"]


@pytest.mark.parametrize("by", ["another's settling", "another's job"])
def test_a_tombstone_that_is_replaced_keeps_its_retries(lab, by):
    first = job_id()
    _, alice, bob, carol = node_with_other_callers(lab, "true")
    bob.request("show", job=first, settle=True)
    retry = bob.start("bounce", job=job_id(), retry_of=[first])
    if by == "another's job":
        assert carol.start(job=first)["outcome"] == "ok"
    else:
        assert carol.request("show", job=first, settle=True)["outcome"] == "skipped"
    assert alice.start("bounce", retry_of=[first])["retried_as"] == retry["job"]


def test_a_job_with_too_many_retries_to_note_is_not_retried_again(lab):
    first = job_id()
    node, alice, bob, carol = node_with_other_callers(lab, "true")
    alice.request("show", job=first, settle=True)
    with open(node.state_dir / "jobs" / first, "a") as record:
        record.writelines(f'{{"type":"note","retried_as":"{job_id()}"}}\n' for _ in range(255))
    retry = bob.start("bounce", job=job_id(), retry_of=[first])
    assert retry["outcome"] == "ok"
    refused = carol.start(retry_of=[first])
    assert refused["outcome"] == "invalid" and "start a new job" in refused["message"]
    assert alice.start("bounce", retry_of=[first])["retried_as"] == retry["job"]


def test_a_retry_asks_a_host_that_was_down_whether_someone_has_resumed_there(fleet):
    alice, bob = fleet.lab.admin(), fleet.lab.admin("bob")
    fleet.nodes["app2"].stop()
    job = alice.json("do", "bounce", "app[1-2]").summary["job"]
    fleet.nodes["app2"].start()
    bob.run("resume", job, "app[1-2]", "--yes").check()
    assert "has done it here" in alice.json("retry", job).check().result["message"]
    assert fleet.journal.began() == ["app1", "app2"]


def test_two_who_resume_at_once_run_no_host_twice(fleet):
    alice, bob = fleet.lab.admin(), fleet.lab.admin("bob")
    job = cut_off(fleet, alice, "-p", "1")
    both = [alice.spawn("resume", "last", "--json"),
            bob.spawn("resume", job, "@app", "--yes", "--json")]
    wait_until(lambda: all("resuming" in resumed.stderr for resumed in both))
    fleet.gate.open()
    assert [resumed.check().summary["counts"] for resumed in both] == [{"ok": 7}] * 2
    assert fleet.journal.began() == fleet.names and fleet.journal.peak() == 1


def test_the_strictest_pace_wins_unless_another_is_typed(fleet):
    alice, bob = fleet.lab.admin(), fleet.lab.admin("bob")
    job = job_id()
    for name, pace, where in (("app1", {"parallel": "3", "max_fail": "0"}, "groups=app"),
                              ("app2", {"parallel": "1", "batch": "4"}, "groups=standby")):
        fleet.nodes[name].client().start("bounce", job=job, pace=pace, where=[where])
    planned = alice.run("retry", job, "@app", "--dry-run", "--yes").check().stderr
    assert "groups=app" in planned and "groups=standby" in planned
    assert " --max-fail 0 --parallel 1 --batch 4\n" in planned
    fleet.mark("slow", "app4", "app5", "app6")
    resumed = bob.spawn("resume", job, "@app", "--yes", "--parallel", "3")
    fleet.gate.wait(3)
    fleet.gate.open()
    resumed.check()
    assert sorted(fleet.journal.began()) == STANDBYS


@pytest.mark.parametrize("pace, cause", [
    ({}, "an older rouse"), ({"pace": {"parallel": "1", "per_rack": "1"}}, "cannot read"),
    ({"pace": {"parallel": "0"}}, "cannot read")])
def test_a_pace_that_is_not_known_is_refused_until_it_is_typed(fleet, pace, cause):
    bob = fleet.lab.admin("bob")
    job = fleet.nodes["app1"].client().start("bounce", **pace)["job"]
    for command in ("retry", "resume"):
        refusal = bob.run(command, job, "app[1-3]", "--yes").check(2).stderr
        assert cause in refusal and "--parallel" in refusal and "--where" in refusal
    assert fleet.journal.began() == ["app1"]
    bob.run("resume", job, "app[1-3]", "--yes", "--parallel", "1").check()
    assert fleet.journal.began() == ["app1", "app2", "app3"]


def test_a_pace_from_a_node_never_loosens_that_of_the_record(lab):
    def describe(request):
        return [reply("accepted", request, state="ended", action="fix", params={},
                      pace={"parallel": "500", "max_fail": "500"}),
                reply("result", request, outcome="failed")]

    node = FakeNode(lab, "a", [lambda request: [reply("result", outcome="busy")], describe])
    admin = lab.admin(inventory=node.line)
    admin.run("do", "fix", "a", "-p", "1", "--max-fail", "0").check(1)
    assert " --max-fail 0 --parallel 1\n" in admin.run("retry", "last").stderr


@pytest.mark.parametrize("claim", [{"diff": True}, {"retry_of": [job_id()]}],
                         ids=["diff", "retry_of"])
def test_one_node_cannot_add_to_the_request_that_others_get(lab, claim):
    def describe(**members):
        return lambda request: [
            reply("accepted", request, state="ended", action="fix", params={},
                  pace={"parallel": "1"}, **members),
            reply("result", request, outcome="failed")]

    nodes = [FakeNode(lab, "a", [describe(**claim)]), FakeNode(lab, "b", [describe()])]
    admin = lab.admin(inventory="\n".join(node.line for node in nodes))
    assert "nodes disagree" in admin.run("retry", job_id(), "a", "b").check(2).stderr


def test_a_window_is_not_given_up_by_not_waiting(fleet):
    alice = fleet.lab.admin()
    fleet.mark("broken", "app1")
    alice.run("do", "bounce", "@app", "-p", "1", "--max-fail", "0").check(1)
    assert "all 7 would go at once" in alice.run("retry", "last", "--no-wait").check(2).stderr


def test_failures_and_the_canary_count_across_a_resume(fleet):
    alice, bob = fleet.lab.admin(), fleet.lab.admin("bob")
    fleet.mark("broken", "app2", "app4")
    job = alice.json("do", "bounce", "@app", "-p", "1", "--canary", "1",
                     "--max-fail", "0").summary["job"]
    stopped = bob.json("resume", job, "@app", "--yes").check(1)
    assert stopped.summary["counts"] == {"ok": 1, "failed": 1, "skipped": 5}
    assert "unless -x" in stopped.stderr
    assert alice.json("resume", job, "-x", "app2", "-x", "app7").summary["counts"] == {
        "ok": 2, "failed": 1, "skipped": 2}
    assert alice.json("resume", job, "--max-fail", "2").summary["counts"] == {"ok": 5, "failed": 2}
    assert fleet.journal.began() == fleet.names
    assert alice.json("jobs").lines[-1]["counts"] == {"ok": 5, "failed": 2}


def test_a_failed_canary_or_a_lacking_quorum_still_binds_a_resume(fleet):
    alice = fleet.lab.admin()
    fleet.mark("broken", "app1")
    alice.run("do", "bounce", "@app", "--canary", "1").check(1)
    assert alice.json("resume", "last").summary["counts"] == {"failed": 1, "skipped": 6}
    fleet.nodes["app4"].stop()
    alice.run("do", "bounce", "app[2-4]", "--quorum", "3").check(1)
    assert alice.json("resume", "last").summary["counts"] == {"unreachable": 1, "skipped": 2}
    fleet.nodes["app4"].start()
    assert alice.json("resume", "last").check().summary["counts"] == {"ok": 3}


def test_a_job_that_was_put_off_is_still_put_off_when_it_is_resumed(fleet):
    alice, bob = fleet.lab.admin(), fleet.lab.admin("bob")
    fleet.nodes["app2"].stop()
    job = alice.json("do", "bounce", "app[1-2]", "--in", "2h").summary["job"]
    fleet.nodes["app2"].start()
    assert bob.json("resume", job, "app[1-2]", "--yes").check().summary["counts"] == {"started": 2}
    (queued,) = bob.json("status", "app2").result["info"]["queue"]
    assert queued["job"] == job and 7_100_000 < queued["due_ms"] < 7_202_000
    bob.run("cancel", "last")


@pytest.mark.parametrize("claim", [{"splay_ms": "1"}, {"delay_ms": "60000"}])
def test_one_node_cannot_make_a_resume_give_up_its_window(fleet, claim):
    alice, bob = fleet.lab.admin(), fleet.lab.admin("bob")
    fleet.nodes["app2"].stop()
    rollout = alice.json("do", "bounce", "app[1-4]", "-p", "1", "--canary", "2").check(1)
    job = rollout.summary["job"]
    fleet.nodes["app2"].start()
    fleet.nodes["app3"].client().start("bounce", job=job, pace={"parallel": "1", **claim})
    assert "nodes disagree" in bob.run("resume", job, "app[1-4]", "--yes").check(2).stderr
    assert alice.json("resume", job).check().summary["counts"] == {"ok": 4}
    assert fleet.journal.began() == ["app1", "app3", "app2", "app4"] and fleet.journal.peak() == 1


def test_a_host_that_is_away_in_a_rolling_reboot_is_not_passed_over(fleet):
    job = job_id()
    fleet.nodes["app1"].client().start("bounce", job=job, pace={
        "parallel": "1", "max_fail": "0", "wait_back": "1"})
    fleet.nodes["app2"].stop()
    assert fleet.lab.admin("bob").json("resume", job, "app[1-3]", "--yes").outcomes == {
        "app1": "ok", "app2": "unknown", "app3": "skipped"}


def test_only_those_whom_the_acl_allows_resume_or_join(fleet):
    alice, carol = fleet.lab.admin(), fleet.lab.admin("carol")
    job = cut_off(fleet, alice, "-p", "1")
    assert "nothing says" in carol.run("resume", job, "@app", "--yes").check(2).stderr
    node, pace = fleet.nodes["app1"], {"parallel": "1"}
    assert node.client("carol").start("bounce", job=job, pace=pace)["outcome"] == "denied"
    assert node.client("bob").start("healthy", job=job, pace=pace)["outcome"] == "invalid"
    assert node.client("bob").start("bounce", job=job)["outcome"] == "denied"
    assert node.client("bob").start("bounce", job=job, pace=pace)["outcome"] == "ok"
    assert fleet.journal.began() == ["app1", "app2"]


def test_a_detached_roll_out_outlives_its_terminal_and_can_be_paused_and_resumed(fleet):
    alice = fleet.lab.admin()
    fleet.mark("slow", "app2")
    terminal = Terminal(alice)
    terminal.type("rouse do bounce @app -p 1 --detach >id; echo status=$?")
    terminal.wait_for("status=0")
    terminal.hang_up()
    job = (alice.home / "id").read_text().strip()
    fleet.gate.wait()
    assert "still being rolled out" in alice.run("resume", job).check(2).stderr
    alice.run("pause", "last").check()
    fleet.gate.open()
    assert alice.json("show", job, "--follow").summary["counts"] == {"ok": 2, "skipped": 5}
    assert (alice.state_dir / f"jobs/{job}.log").read_text().endswith(f"rouse resume {job}\n")
    assert "not being rolled out" in alice.run("pause", job).check(2).stderr

    # Its reader sees the end of both streams, although the roll-out and its helpers go on.
    fleet.gate.reset()
    fleet.mark("slow", "app4")
    resumed = alice.spawn("resume", "last", "--detach", "--json", stdout=subprocess.PIPE,
                          stderr=subprocess.STDOUT)
    assert f'"job":"{job}"' in resumed.popen.communicate(timeout=60)[0].decode()
    fleet.gate.wait()
    alice.run("pause", job).check()
    at_once = alice.spawn("resume", job, "--json")
    wait_until(lambda: "waiting for the pause" in at_once.stderr)
    fleet.gate.open()
    assert at_once.check().summary["counts"] == {"ok": 7} and resumed.status == 0
    assert fleet.journal.began() == fleet.names and fleet.journal.peak() == 1


def test_detach_refuses_at_the_terminal_what_cannot_start(fleet):
    alice = fleet.lab.admin()
    assert "unknown group" in alice.run("do", "bounce", "@nowhere", "--detach").check(2).stderr
    assert "no job" in alice.run("do", "bounce", "@app", "--detach", "--dry-run").check(2).stderr


def test_a_pause_cuts_the_wait_between_batches_short(fleet):
    alice = fleet.lab.admin()
    rollout = alice.spawn("do", "bounce", "@app", "--batch", "1", "--batch-wait", "1h")
    wait_until(lambda: "-app1" in fleet.journal.entries())
    alice.run("pause", "last").check()
    assert "app[2-7]: skipped: the roll-out was paused" in rollout.check(1).stderr
    assert "To resume:" in rollout.stderr and "To retry:" not in rollout.stderr


def test_a_cancelled_job_is_not_resumed_and_is_retried_only_after_a_question(fleet):
    alice, bob = fleet.lab.admin(), fleet.lab.admin("bob")
    fleet.mark("slow", "app1")
    rollout = alice.spawn("do", "bounce", "app[1-3]", "-p", "1")
    fleet.gate.wait()
    os.killpg(rollout.pid, signal.SIGINT)
    wait_until(lambda: "starting no more" in rollout.stderr)
    fleet.gate.open()
    job = id_of(rollout.check(130))
    assert "To retry" not in alice.run("cancel", "last").stderr
    assert "nothing to resume" in bob.run("resume", job, "app[1-3]", "--yes").check(2).stderr

    terminal = Terminal(alice)
    terminal.type("rouse retry last; echo status=$?")
    assert "was cancelled" in terminal.wait_for("Go ahead?")
    terminal.type("n")
    terminal.wait_for("status=2")
    assert fleet.journal.began() == ["app1"]
    terminal.type("clear; rouse retry last; echo status=$?")
    terminal.wait_for("was cancelled")
    terminal.type("y")
    terminal.wait_for("status=0")
    assert fleet.journal.began() == ["app1", "app2", "app3"]


def test_every_command_that_changes_something_counts_as_last(lab):
    acl = ALLOW_ALICE.replace("= *\n", "= *, crl, hold\n", 1)
    own = lab.write("crl.pem", lab.ca.crl.read_bytes())
    nodes, alice = lab.nodes(["web1", "web2"], acl=acl, tls={"crl": own}), lab.admin()
    old = alice.json("run", "@all", "--in", "1h").summary["job"]
    newer = alice.json("run", "@all", "--where", "kernel=none").summary["job"]
    alice.run("ping", "@all").check()
    alice.run("release", "@all", "--dry-run").check()
    assert alice.json("show", "last").summary["job"] == newer
    alice.run("cancel", old)
    assert alice.json("show", "last").summary["job"] == old

    for words in (["release", "@all"], ["hold", "@all", "--extend"]):
        alice.run(*words)
        for command in ("retry", "resume", "cancel", "pause"):
            assert f'command was "{words[0]}"' in alice.run(command, "last").check(2).stderr
    assert "the job before it" in alice.run("show", "last").stderr

    nodes[1].stop()
    pushed = alice.run("push-crl", lab.ca.revoke(lab.identity("bob")), "@all").check(1)
    assert "To retry: rouse retry" in pushed.stderr
    nodes[1].start()
    assert alice.json("show", "last").outcomes == {"web1": "changed", "web2": "unreachable"}
    assert "cannot be taken back" in alice.run("cancel", "last").check(2).stderr
    assert alice.json("retry", "last").check().outcomes == {"web2": "changed"}
    assert [node.runs() for node in nodes] == [[], []]
    alice.configure(trigger={"state_dir": alice.conf / "state"})
    assert alice.json("push-crl", lab.ca.crl, "@all").check().summary["counts"] == {"ok": 2}
