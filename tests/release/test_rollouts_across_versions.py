"""Roll-outs in which the tool or some listeners are the last release's, which keeps no pace."""

import pytest

from harness import ROUSED, wait_until
from harness.basics import RELEASED_ROUSE, RELEASED_ROUSED
from harness.fleet import Fleet


@pytest.fixture
def released(lab):
    return Fleet(lab, 4, primaries=(3,), program=RELEASED_ROUSED)


def cut_off(fleet, admin, *flags):
    fleet.mark("slow", "app2")
    rollout = admin.spawn("do", "bounce", "@app", "-p", "1", *flags)
    fleet.gate.wait()
    rollout.popen.kill()
    rollout.wait()
    return admin.json("jobs").lines[-1]["job"]


def test_a_released_node_gets_one_request_and_refuses_none(released):
    released.lab.admin().run("do", "bounce", "@app", "-p", "1", "--max-fail", "0").check()
    for node in released.nodes.values():
        assert [line.get("outcome") for line in node.audit()] == [None, "ok"]


def test_one_upgraded_node_tells_a_second_admin_the_pace(released):
    released.nodes["app1"].program = ROUSED
    released.nodes["app1"].restart()
    job = cut_off(released, released.lab.admin(), "--where", "groups=standby")
    released.gate.open()
    released.lab.admin("bob").run("resume", job, "@app", "--yes").check()
    assert released.journal.began() == ["app1", "app2", "app4"] and released.journal.peak() == 1


@pytest.mark.parametrize("old", ["tool", "listeners"])
@pytest.mark.parametrize("command", ["resume", "retry"])
def test_an_unknown_pace_must_be_typed(lab, old, command):
    fleet = Fleet(lab, 4, program=RELEASED_ROUSED if old == "listeners" else None)
    alice, bob = lab.admin(), lab.admin("bob")
    if old == "tool":
        alice.program = RELEASED_ROUSE
    job = cut_off(fleet, alice)
    fleet.gate.open()
    bob.run("show", job, "app2", "--follow").check()
    assert "type the pace" in bob.run(command, job, "@app", "--yes").check(2).stderr
    assert "confirm with --yes" in bob.run(command, job, "@app", "-p", "1").check(2).stderr
    bob.run(command, job, "@app", "--yes", "-p", "1").check()
    assert fleet.journal.began() == fleet.names and fleet.journal.peak() == 1


def test_one_host_that_had_the_job_is_retried_without_a_pace(released):
    released.mark("broken", "app1")
    job = released.lab.admin().json("do", "bounce", "app1").check(1).summary["job"]
    released.mend()
    released.lab.admin("bob").run("retry", job, "app1").check()


def test_two_who_resume_at_once_follow_each_other_on_released_nodes(released):
    alice, bob = released.lab.admin(), released.lab.admin("bob")
    job = cut_off(released, alice)
    both = [admin.spawn("resume", job, "@app", "-p", "1", "--yes", "--json")
            for admin in (alice, bob)]
    wait_until(lambda: all("resuming" in resumed.stderr for resumed in both))
    released.gate.open()
    assert [resumed.check().summary["counts"] for resumed in both] == [{"ok": 4}] * 2
    assert released.journal.began() == released.names and released.journal.peak() == 1


def test_gates_work_on_released_nodes_and_the_released_tool_does_not_drop_them(released):
    alice = released.lab.admin()
    job = cut_off(released, alice, *released.journal.hooks(), "--check", "healthy")
    alice.program, current = RELEASED_ROUSE, alice.program
    assert "a newer rouse" in alice.run("retry", job).check(2).stderr
    alice.program = current
    released.gate.open()
    alice.run("resume", job).check()
    assert released.journal.entries() == [
        word for name in released.names
        for word in (f"before:{name}", f"+{name}", f"-{name}", f"after:{name}:ok")]
    assert released.checks() == released.names


def test_the_released_tool_reads_the_record_of_a_resumed_job(released):
    alice = released.lab.admin()
    job = cut_off(released, alice)
    released.gate.open()
    alice.run("resume", job, "-x", "app4").check()
    alice.program = RELEASED_ROUSE
    assert alice.json("retry", "last").check().outcomes == {"app4": "ok"}
    assert released.journal.began() == released.names
