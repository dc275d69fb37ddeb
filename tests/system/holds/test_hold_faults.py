"""rouse hold and release when the tool is killed or stuck, hosts are dead, or much time passes."""

import os
import signal
import socket
import time

import pytest

from harness import ADDRESS, alive, descendants, free_port, job_id, kill, wait_until
from harness.disk import Disk
from harness.fake import FakeNode, reply
from harness.processes import entry
from harness.wires import black_hole

ACL = "[allow admins]\nwho = alice, bob\ngroups = all\nactions = run, hold\n"


def hold(admin, *words, **options):
    return admin.spawn("hold", "--reason", "deploy", *words, **options)


def hold_on(node):
    return node.client().request("status")["info"].get("hold")


def stubborn_tree(lab, gate):
    """A command of three processes that ignore TERM; one of them is an orphan in a new session."""
    member = lab.script("member", f"trap '' TERM HUP; {gate.command}")
    return lab.script("tree", f"(setsid {member} &); {member} & exec {member}")


def assert_gone_before_the_lapse(node, pids):
    wait_until(lambda: not hold_on(node), "the hold to lapse")
    assert not any(map(alive, pids))


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGSTOP])
def test_the_whole_tree_ends_before_the_hold_whatever_happens_to_rouse(lab, blow):
    node, gate = lab.node(acl=ACL), lab.gate()
    held = hold(lab.admin(), "web01", "--for", "4s", "--", stubborn_tree(lab, gate))
    pids = gate.wait(3)
    os.killpg(held.pid, blow)
    assert_gone_before_the_lapse(node, pids)
    if blow == signal.SIGSTOP:
        held.signal(signal.SIGCONT)
        assert "stopping the command" in held.check(125).stderr


def test_the_whole_tree_ends_before_the_hold_while_rouse_is_stuck_on_its_disk(lab, sandbox):
    node, other = lab.nodes(["web01", "web02"], acl=ACL)
    gate, disk = lab.gate(), Disk(sandbox)
    admin = lab.admin(trigger={"state_dir": disk.path / "state"})
    with (disk.path / "log").open("w") as log:
        held = hold(admin, "@all", "--for", "4s", "--", stubborn_tree(lab, gate), stderr=log)
    pids = gate.wait(3)
    with disk.frozen():
        other.stop()  # rouse blocks as it logs that
        assert_gone_before_the_lapse(node, pids)
        assert entry(held.pid).state == "D"
    held.check(125)


def test_a_killed_commands_hold_is_not_released_from_under_it(lab):
    node, admin, gate = lab.node(acl=ACL), lab.admin(), lab.gate()
    held = hold(admin, "web01", "--for", "16s", "--", stubborn_tree(lab, gate))
    pids = gate.wait(3)
    held.popen.kill()
    wait_until(lambda: admin.run("release", "web01").status == 0)
    assert not any(map(alive, pids)) and not hold_on(node)


def test_the_command_does_not_outlive_its_watchdog(lab):
    node, gate = lab.node(acl=ACL), lab.gate()
    held = hold(lab.admin(), "web01", "--", "sh", "-c", f"sh -c '{gate.command}' & wait")
    (pid,) = gate.wait()
    kill(*(found.pid for found in descendants(held.pid) if found.name == "hold-watchdog"))
    assert "watchdog" in held.check(125).stderr and not hold_on(node)
    wait_until(lambda: not alive(pid))


def test_what_a_finished_command_leaves_behind_is_spared(lab):
    lab.node(acl=ACL)
    gate = lab.gate()
    hold(lab.admin(), "web01", "--", "sh", "-c", f"sh -c '{gate.command}' &").check()
    assert alive(*gate.wait())


@pytest.mark.parametrize("dead", ["black hole", "mute"])
def test_renewals_do_not_queue_behind_dead_hosts(lab, dead):
    nodes, port = lab.nodes(["web1", "web2", "web3"], acl=ACL), free_port()
    if dead == "mute":
        lab.cleanup.enter_context(socket.create_server((ADDRESS, port), backlog=2048))
    else:
        black_hole(lab, ADDRESS, port)
    admin = lab.admin(inventory=lab.inventory() + f"dead[1-1500] address={ADDRESS} port={port}\n")
    held = hold(admin, "web[1-3]", "dead[1-1500]", "--quorum", "3", "--for", "3s")
    wait_until(lambda: all(map(hold_on, nodes)))
    until = time.monotonic() + 3.5
    wait_until(lambda: not all(map(hold_on, nodes)) or time.monotonic() > until)
    assert all(map(hold_on, nodes)) and held.status is None


def test_renewals_do_not_queue_behind_held_hosts_that_fall_silent(lab):
    node, gate = lab.node(acl=ACL), lab.gate()
    fading = FakeNode(lab, "fading", [
        lambda asked: [None if asked.get("renew") else reply("result", asked, outcome="ok")]])
    admin = lab.admin(inventory=lab.inventory() + "fading[1-8] certname=fading "
                      f"address={ADDRESS} port={fading.port}\n")
    held = hold(admin, "@all", "--quorum", "1", "--for", "4s", "-p", "2", "--", "sh", "-c",
                gate.command)
    (pid,) = gate.wait()
    until = time.monotonic() + 4.5
    wait_until(lambda: not alive(pid) or time.monotonic() > until)
    assert alive(pid) and hold_on(node) and held.status is None


def test_a_hold_that_lapsed_while_rouse_was_stopped_is_no_success(lab):
    node, admin, gate = lab.node(acl=ACL), lab.admin(), lab.gate()
    lab.node("busy", acl=ACL, actions={"run": gate.command})
    admin.run("run", "busy", "--no-wait").check()
    gate.wait()
    held = hold(admin, "@all", "--for", "3s", "--quorum", "1", "--timeout", "3", "--json")
    wait_until(lambda: "waiting for the run" in held.stderr)
    held.signal(signal.SIGSTOP)
    wait_until(lambda: not hold_on(node), "the hold to lapse")
    held.signal(signal.SIGCONT)
    assert held.check(1).outcomes["web01"] != "ok"


@pytest.mark.parametrize("later", ["start", "hold"])
def test_release_finds_its_hold_behind_any_number_of_later_jobs(lab, later):
    node, admin = lab.node(acl=ACL), lab.admin()
    job = hold(admin, "web01", "--json").check().summary["job"]
    record = (admin.state_dir / "jobs" / job).read_text().replace('"op":"hold"', f'"op":"{later}"')
    record = record.replace('"created_at":1', '"created_at":3')
    for number in range(2100):
        other = f"20991231-000000-{number:012x}"
        (admin.state_dir / "jobs" / other).write_text(record.replace(job, other))
    assert lab.admin().json("release", "web01").result["outcome"] == "held"
    assert admin.json("release", "web01", env={"ROUSE_HOLD": job_id()}).result["outcome"] == "held"
    admin.run("release", "web01", "--dry-run").check()
    assert hold_on(node)
    admin.run("release", "web01").check()
    assert not hold_on(node)


def test_the_record_of_a_hold_outlasts_keep_for(lab):
    node, admin = lab.node(acl=ACL), lab.admin(trigger={"keep_for": "1h"})
    jobs = admin.state_dir / "jobs"
    run = admin.json("run", "web01").summary["job"]
    job = hold(admin, "web01", "--json").check().summary["job"]

    def prune_after(days):
        for path in jobs.iterdir():
            os.utime(path, (path.stat().st_mtime - days * 86400,) * 2)
        admin.run("run", "web01")

    prune_after(5)
    assert not (jobs / run).exists() and run not in (jobs / ".order").read_text()
    admin.run("hold", "web01", "--extend", "--for", "7d").check()
    prune_after(5)
    admin.run("release", "web01").check()
    assert not hold_on(node)
    prune_after(5)
    assert not (jobs / job).exists()


def test_a_rival_is_not_called_a_run(lab):
    def refuse(_):
        return [reply("result", outcome="held", message="by bob",
                      hold={"job": "29991231-000000-000000000000", "caller": "bob"})]

    def accept(request):
        yield reply("accepted", request, state="running")
        time.sleep(0.2)
        yield reply("result", request, outcome="ok")

    node = FakeNode(lab, "web01", [refuse])
    held = hold(lab.admin(inventory=node.line), "web01")
    wait_until(lambda: len(node.requests) > 7)
    node.scripts = [accept]
    assert "another hold is in the way on 1 host" in held.check().stderr
    assert "run under way" not in held.stderr


def test_keep_on_failure_keeps_the_hold_only_after_a_command_that_ran_and_failed(lab):
    node, admin, gate = lab.node(acl=ACL), lab.admin(), lab.gate()

    def deploy(*command):
        return hold(admin, "web01", "--keep-on-failure", "--", *command)

    assert "needs a command" in hold(admin, "web01", "--keep-on-failure").check(2).stderr
    for command, status in (("true", 0), ("/no/such/program", 125)):
        deploy(command).check(status)
        assert not hold_on(node)

    failed = deploy("sh", "-c", "exit 7").check(7)
    job = hold_on(node)["job"]
    assert f"ROUSE_HOLD={job} rouse run" in failed.stderr and f"rouse cancel {job}" in failed.stderr
    assert admin.json("run", "web01").result["outcome"] == "held"
    admin.run("run", "web01", env={"ROUSE_HOLD": job}).check()
    admin.run("cancel", job).check()
    assert not hold_on(node)

    interrupted = deploy("sh", "-c", gate.command)
    gate.wait()
    interrupted.signal(signal.SIGTERM)  # sh can lose an INT while it starts a child
    assert interrupted.wait().status and hold_on(node)
    admin.run("release", "web01").check()
    assert not hold_on(node)
