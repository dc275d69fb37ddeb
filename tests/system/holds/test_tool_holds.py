"""rouse hold and release over several real listeners, with rival admins."""

import signal

import pytest

from harness import ROUSE, alive, job_id, wait_until
from harness.terminal import Terminal

ACL = """\
[allow admins]
who     = alice, bob
groups  = all
actions = run, hold
[allow chief]
who     = alice
groups  = all
actions = release-any
"""
DEAD = "127.0.0.1:1"


@pytest.fixture
def nodes(lab):
    return lab.nodes(["web1", "web2", "web3"], groups=["web"], acl=ACL)


def holders(admin, targets="@web"):
    results = admin.json("status", targets).results
    return [results[name]["info"].get("hold", {}).get("caller") for name in sorted(results)]


def hold(admin, *words):
    return admin.spawn("hold", "--reason", "deploy", *words)


def test_a_hold_keeps_runs_out_until_its_owner_releases_it(lab, nodes):
    alice, bob = lab.admin(), lab.admin("bob")
    assert hold(bob, "@web", "--dry-run").check() and holders(bob) == [None] * 3
    job = hold(bob, "@web", "--json").check().summary["job"]
    refused = alice.json("run", "web1").result
    assert refused["outcome"] == "held" and "bob" in refused["message"]
    assert "web[1-3]: held by bob" in alice.run("status", "@web").stdout
    assert bob.json("run", "web1", env={"ROUSE_HOLD": job}).result["outcome"] == "ok"
    assert alice.json("release", "web1").result["outcome"] == "held"
    assert lab.admin("bob").json("release", "web1").result["outcome"] == "held"
    alice.run("release", "web1", "--force").check()
    bob.run("release", "web2").check()
    assert holders(bob) == [None, None, "bob"]
    bob.run("cancel", job).wait()
    assert holders(bob) == [None] * 3


def test_only_its_holder_extends_a_hold_and_it_stays_the_same_hold(lab, nodes):
    alice, bob = lab.admin(), lab.admin("bob")

    def holds():
        found = [node.client().request("status")["info"].get("hold") for node in nodes]
        return [each and (each["job"], each["left_ms"] // 3_600_000) for each in found]

    first, second = (hold(alice, name, "--json").check().summary["job"]
                     for name in ("web1", "web2"))
    assert "--extend" in hold(alice, "web1", "--json").check(1).result["message"]
    assert "--extend" not in hold(bob, "web1", "--json").check(1).result["message"]
    assert bob.json("hold", "web1", "--extend", "--for", "9h").check(1).outcomes == {"web1": "held"}
    alice.run("hold", "web1", "--extend", "--for", "9h", "--dry-run").check()
    assert holds() == [(first, 0), (second, 0), None]

    assert alice.json("hold", "@web", DEAD, "--extend", "--for", "150m").check(1).outcomes == {
        "web1": "ok", "web2": "ok", "web3": "failed", DEAD: "unreachable"}
    assert "already held for more" in alice.run("hold", "web1", "--extend").check().stdout
    assert holds() == [(first, 2), (second, 2), None]
    alice.run("release", "@web").check()
    assert holds() == [None] * 3


def test_cancel_ends_a_hold_that_was_not_waited_for(lab):
    admin, gate = lab.admin(), lab.gate()
    lab.node("busy", acl=ACL, actions={"run": gate.command})
    admin.run("run", "busy", "--no-wait").check()
    gate.wait()
    assert hold(admin, "busy", "--no-wait", "--json").check().result["outcome"] == "started"
    assert admin.json("cancel", "last").result["outcome"] != "unknown"
    assert holders(admin, "busy") == [None]


def test_all_or_nothing_unless_there_is_a_quorum(lab, nodes):
    admin, ran = lab.admin(), lab.dir / "ran"
    assert hold(admin, "@web", DEAD, "--json").check(1).summary["counts"] == {
        "unreachable": 1, "skipped": 3}
    hold(admin, "@web", DEAD, "--", "touch", ran).check(125)
    assert holders(admin) == [None] * 3 and not ran.exists()
    hold(admin, "@web", DEAD, "--quorum", "75%", "--", "touch", ran).check()
    assert holders(admin) == [None] * 3 and ran.exists()


def test_the_command_waits_for_quiet_passes_the_hold_and_gives_its_status(lab, nodes):
    admin, gate = lab.admin(), lab.gate()
    lab.node("busy", acl=ACL, actions={"run": gate.command})
    admin.run("run", "busy", "--no-wait").check()
    gate.wait()
    assert hold(admin, "web1", "busy", "--timeout", "2", "--json").check(1).outcomes == {
        "web1": "skipped", "busy": "busy"}
    held = hold(admin, "web1", "busy", "--", "sh", "-c", f"{ROUSE} run web1; exit 7")
    wait_until(lambda: "waiting for the run" in held.stderr)
    assert nodes[0].runs() == []
    gate.open()
    assert held.check(7).stdout == "web1: ok\n" and len(nodes[0].runs()) == 1
    assert "cannot run absent" in hold(admin, "web1", "--", "absent").check(125).stderr
    assert holders(admin) == [None] * 3


def test_rivals_neither_both_win_nor_deadlock(lab, nodes):
    alice, bob = lab.admin(), lab.admin("bob")
    for _ in range(3):
        rivals = [hold(alice, "web1", "web2", "web3", "-p", "1", "--quorum", "1"),
                  hold(bob, "web3", "web2", "web1", "-p", "1", "--quorum", "1")]
        wait_until(lambda: 0 in [rival.status for rival in rivals])
        winner, loser = sorted(rivals, key=lambda rival: rival.status != 0)
        loser.signal(signal.SIGINT)  # the older of the two would keep asking for a while
        assert loser.wait().status in (1, 130)
        owner = alice if winner is rivals[0] else bob
        assert holders(alice) == [owner.name] * 3
        owner.run("release", "@web").check()


def test_with_a_timeout_rivals_take_turns(lab, nodes):
    inside = lab.dir / "inside"
    section = ["--timeout", "50", "--", "sh", "-c", f"mkdir {inside} && sleep .2 && rmdir {inside}"]
    rivals = [hold(lab.admin(name), *targets, *section) for name, targets in [
        ("alice", ["web1", "web2"]), ("bob", ["web2", "web3"]), ("alice", ["web3", "web2"])]]
    for rival in rivals:
        rival.check()


def test_an_attempt_that_gave_way_has_its_outcomes_on_record(lab, nodes):
    alice, bob = lab.admin(), lab.admin("bob")
    first = hold(bob, "web1", "--json").check().summary["job"]
    wait_until(lambda: job_id()[:15] > first[:15], "a younger id")
    patient = hold(alice, "web1", "--timeout", "50")
    wait_until(lambda: "waiting for another hold" in patient.stderr)
    bob.run("release", "web1").check()
    patient.check()
    assert [job["counts"] for job in alice.json("jobs").lines] == [{"held": 1}, {"ok": 1}]


def test_the_hold_is_renewed_and_a_lapse_stops_the_whole_group(lab, nodes):
    admin, gate = lab.admin(), lab.gate()
    stubborn = lab.script("stubborn", f"trap '' TERM; {gate.command}")
    held = hold(admin, "@web", "--for", "4s", "--", "sh", "-c", f"{stubborn} & wait")
    (pid,) = gate.wait()
    assert admin.json("release", "web1").result["outcome"] == "held"  # it is the command's

    def left_ms():
        return nodes[0].client().request("status")["info"]["hold"]["left_ms"]

    wait_until(lambda: left_ms() < left_ms(), "a renewal")
    nodes[2].stop()
    assert "web3 could not be renewed" in held.check(125).stderr
    assert not alive(pid) and holders(admin, "web[1-2]") == [None] * 2


def test_a_forced_release_is_never_passed_off_as_success(lab, nodes):
    alice, bob, gate = lab.admin(), lab.admin("bob"), lab.gate()
    held = hold(bob, "@web", "--", "sh", "-c", gate.command)
    gate.wait()
    alice.run("release", "web2", "--force").check()
    gate.open()
    assert "web2 has ended" in held.check(125).stderr


def test_signals_reach_the_command_and_the_hold_is_released(lab, nodes):
    admin, gate = lab.admin(), lab.gate()
    held = hold(admin, "@web", "--", "sh", "-c", gate.command)
    gate.wait()
    held.signal(signal.SIGTERM)
    assert held.check(143) and holders(admin) == [None] * 3
    held = hold(admin, "@web", "--", "sh", "-c", gate.command)
    pid = gate.wait(2)[1]
    held.popen.kill()
    wait_until(lambda: not alive(pid))
    wait_until(lambda: admin.run("release", "@web").status == 0)


def test_the_command_has_the_terminal_and_job_control(lab, nodes):
    admin = lab.admin()
    ask = lab.script("ask", 'echo asking; while read -r line; do echo "got $line"; done')
    terminal = Terminal(admin)
    terminal.type(f"rouse hold @web --reason edit -- {ask}")
    terminal.wait_for("asking")
    terminal.type("one")
    terminal.wait_for("got one")
    terminal.press("C-z")
    terminal.wait_for("Stopped")
    terminal.type("fg; echo status=$?")
    terminal.type("two")
    terminal.wait_for("got two")
    terminal.press("C-d")
    terminal.wait_for("status=0")
    assert holders(admin) == [None] * 3
