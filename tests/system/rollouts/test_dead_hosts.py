"""--allow-down, --keep-trying, and the advice to retry."""

import signal

import pytest

from harness import ALLOW_ALICE, wait_until
from harness.fake import FakeNode, reply
from harness.fleet import Fleet

DEAD = ["127.0.0.1:1", "127.0.0.1:2"]


@pytest.fixture(scope="module")
def shared(module_lab):
    return Fleet(module_lab, 3)


@pytest.fixture
def fleet(shared):
    yield shared
    shared.reset()


@pytest.mark.parametrize("targets, allowed, status", [
    ([DEAD[0], "@app"], "1", 0), ([DEAD[0], "@app"], "25%", 0), ([DEAD[0], "@app"], "24%", 1),
    ([*DEAD, "@app"], "1", 1), (DEAD, "100%", 1), ([DEAD[0], "@app", "--quorum", "3"], "1", 0)])
def test_so_many_dead_hosts_do_not_spoil_the_exit_status(fleet, targets, allowed, status):
    admin = fleet.lab.admin()
    done = admin.json("do", "bounce", *targets, "--allow-down", allowed).check(status)
    assert done.outcomes[DEAD[0]] == "unreachable"
    admin.run("show", "last").check(status)


def test_a_dead_host_takes_no_canarys_place_but_a_failed_one_does(fleet):
    def counts(*targets):
        return fleet.lab.admin().json("do", "bounce", *targets, "@app", "--canary", "1",
                                      "--allow-down", "1").summary["counts"]

    assert counts(DEAD[0]) == {"ok": 3, "unreachable": 1}
    assert fleet.journal.entries()[:2] == ["+app1", "-app1"]
    assert counts(*DEAD) == {"unreachable": 2, "skipped": 3}
    fleet.mark("broken", "app1")
    assert counts(DEAD[0]) == {"failed": 1, "unreachable": 1, "skipped": 2}


@pytest.mark.parametrize("flags", ["", "--canary 1", "--quorum 2", "--before true"])
def test_a_host_that_comes_back_gets_the_job_and_holds_nobody_up(fleet, flags):
    fleet.nodes["app1"].stop()
    rollout = fleet.lab.admin().spawn("do", "bounce", "@app", "-p", "1", "--keep-trying", "1h",
                                      "--json", *flags.split())
    wait_until(lambda: "still trying 1 unreachable host" in rollout.stderr)
    assert rollout.outcomes == {"app2": "ok", "app3": "ok"}
    fleet.nodes["app1"].start()
    assert rollout.check().summary["counts"] == {"ok": 3}
    assert fleet.journal.began() == ["app2", "app3", "app1"]


def test_a_host_that_comes_back_waits_for_a_slot(fleet):
    fleet.nodes["app1"].stop()
    fleet.mark("slow", "app2")
    rollout = fleet.lab.admin().spawn("do", "bounce", "@app", "-p", "1", "--keep-trying", "1h")
    fleet.gate.wait()
    before = len(fleet.nodes["app1"].audit())
    fleet.nodes["app1"].start()
    wait_until(lambda: len(fleet.nodes["app1"].audit()) > before, "the ping")
    fleet.gate.open()
    rollout.check()
    assert sorted(fleet.journal.began()) == fleet.names and fleet.journal.peak() == 1


def test_trying_ends_with_its_time_a_failure_a_pause_or_a_signal(fleet):
    admin = fleet.lab.admin()
    outcomes = {DEAD[0]: "unreachable", "app1": "ok"}
    assert admin.json("do", "bounce", *outcomes, "--keep-trying", "300ms").outcomes == outcomes
    for stop, status in ((lambda _: admin.run("pause", "last"), 1),
                         (lambda rollout: rollout.signal(signal.SIGINT), 130)):
        rollout = admin.spawn("do", "bounce", *outcomes, "--keep-trying", "1h", "--json")
        wait_until(lambda: "still trying" in rollout.stderr)
        stop(rollout)
        assert rollout.check(status).outcomes == outcomes
    fleet.mark("broken", "app1")
    assert admin.json("do", "bounce", *outcomes, "-p", "1", "--keep-trying", "1h", "--max-fail",
                      "0").outcomes == {DEAD[0]: "unreachable", "app1": "failed"}


def test_a_crl_reaches_a_host_that_comes_back(lab):
    acl = ALLOW_ALICE.replace("= alice", "= alice, bob").replace("= *\n", "= *, crl\n", 1)
    node = lab.node(start=False, acl=acl, tls={"crl": lab.write("crl", lab.ca.crl.read_bytes())})
    alice, bob = lab.admin(), lab.admin("bob")
    push = alice.spawn("push-crl", lab.ca.revoke(bob.identity), "web01", "--keep-trying", "1h")
    wait_until(lambda: "still trying" in push.stderr)
    node.start()
    push.check()
    assert bob.json("ping", "web01").result["outcome"] == "untrusted"
    alice.run("push-crl", lab.ca.crl, "web01", DEAD[0], "--allow-down", "1").check()


@pytest.mark.parametrize("outcomes, offered", [
    ("failed", True), ("timeout", True), ("interrupted", True), ("held", True), ("busy", True),
    ("denied", False), ("invalid", False), ("cancelled", False), ("unknown", False),
    ("denied ok", False), ("failed ok", True), ("ok denied busy", True)])
def test_a_retry_is_offered_only_where_it_could_help(module_lab, outcomes, offered):
    def node(number, outcome):
        return FakeNode(module_lab, f"fake{number}", [lambda _: [reply("result", outcome=outcome)]])

    admin = module_lab.admin(inventory="".join(
        node(number, outcome).line for number, outcome in enumerate(outcomes.split())))
    assert ("To retry:" in admin.run("run", "@all", "--canary", "1").check(1).stderr) == offered
