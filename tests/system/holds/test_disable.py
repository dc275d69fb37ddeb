"""rouse disable and enable, with an engine that shares a lock file with cron."""

import fcntl
import os
import signal

import pytest

from harness import ALLOW_ALICE, is_free, job_id, wait_until
from harness.fake import FakeNode, reply

ACL = "[allow admins]\nwho = alice, bob\ngroups = all\nactions = run, patch, hold, disable, facts\n"


class Parked:
    def __init__(self, lab, name="web01"):
        self.lock, self.journal = lab.write(f"{name}.lock", ""), lab.write(f"{name}.journal", "")
        note = lab.script(f"{name}.sh", f'echo "$ROUSE_ACTION$ROUSE_PARAM_NOOP" >> {self.journal}')
        self.node = lab.node(name, acl=ACL, actions={
            "run": {"command": note, "lock_file": self.lock, "param.noop": "true|false",
                    "optional": "noop"},
            "patch": {"command": note, "exclusive": True}})

    def ran(self):
        return self.journal.read_text().split()

    def cron_gets_in(self):
        return is_free(self.lock)

    def info(self):
        return self.node.client().request("status")["info"]


def disable(admin, *words, reason="bad disk"):
    return admin.json("disable", "web01", "--reason", reason, *words)


@pytest.fixture
def parked(lab):
    parked = Parked(lab)
    disable(lab.admin()).check()
    return parked


def test_only_convergence_stays_off_until_anyone_enables(lab, parked):
    bob = lab.admin("bob")
    for words in ([], ["--dry-run"], ["--dry-run", "--in", "6d"]):
        refusal = bob.json("run", "web01", *words).result
        assert (refusal["outcome"], refusal["message"]) == ("held", "disabled by alice: bad disk")
    bob.run("run", "web01", "--noop").check()
    bob.run("do", "patch", "web01").check()
    bob.run("enable", "web01", "--dry-run").check()
    assert parked.ran() == ["runtrue", "patch"] and not parked.cron_gets_in()
    assert "bob ended the disable by alice" in bob.run("enable", "web01").check().stdout
    assert parked.cron_gets_in()
    bob.run("run", "web01").check()
    assert "not disabled" in bob.run("enable", "web01").check().stdout


def test_status_and_facts_tell_who_and_why(lab, parked):
    Parked(lab, "web02")
    admin = lab.admin()
    admin.run("hold", "@all", "--reason", "deploy", "--where", "disabled=false").check()
    rows = [line.split() for line in admin.run("status", "@all").check().stdout.splitlines()]
    assert [row[:2] for row in rows[1:3]] == [["web01", "disabled"], ["web02", "held"]]
    assert any(row[:4] == ["web01:", "disabled", "by", "alice"] and row[-2:] == ["bad", "disk"]
               for row in rows)
    assert parked.info()["disabled"] == "by alice: bad disk"
    facts = admin.json("facts", "@all", "--fact", "held", "--fact", "disabled").results
    assert {host: result["info"]["facts"] for host, result in facts.items()} == {
        "web01": {"held": "false", "disabled": "true"},
        "web02": {"held": "true", "disabled": "false"}}


def test_a_parked_node_blocks_no_deploy_and_stays_parked_through_it(lab, parked):
    other, bob = Parked(lab, "web02"), lab.admin("bob")
    bob.run("hold", "@all", "--reason", "deploy", "--", bob.program, "run", "@all").check(1)
    assert (parked.ran(), other.ran()) == ([], ["run"])
    assert not parked.cron_gets_in() and other.cron_gets_in() and "hold" not in parked.info()


def test_a_hold_outlasts_a_disable_too(lab):
    parked, alice, bob = Parked(lab), lab.admin(), lab.admin("bob")
    bob.run("hold", "web01", "--reason", "deploy").check()
    disable(alice).check()
    shown = alice.run("status", "web01").stdout
    assert "held by bob" in shown and "disabled by alice" in shown
    assert "by bob" in alice.json("run", "web01", "--noop").result["message"]
    alice.run("enable", "web01").check()
    assert not parked.cron_gets_in()
    bob.run("release", "web01").check()
    assert parked.cron_gets_in()


def test_it_waits_for_a_run_from_cron_and_turns_scheduled_runs_away(lab):
    parked, admin = Parked(lab), lab.admin()
    with parked.lock.open() as cron:
        fcntl.flock(cron, fcntl.LOCK_EX)
        scheduled = admin.json("run", "web01", "--in", "1ms").summary["job"]
        waiting = admin.spawn("disable", "web01", "--reason", "bad disk")
        assert admin.json("show", scheduled, "--follow").result["outcome"] == "held"
        wait_until(lambda: "does not stop runs from cron yet" in str(parked.info().get("trouble")))
        wait_until(lambda: "waiting for the node to be quiet" in waiting.stderr)
        assert waiting.status is None
    waiting.check()
    assert not parked.cron_gets_in() and not parked.ran() and "trouble" not in parked.info()


def test_its_caller_may_change_it_and_another_may_not(lab, parked):
    assert "left_ms" not in parked.info()["disable"]
    refusal = disable(lab.admin("bob"), "--for", "1s").check(1).result
    assert (refusal["outcome"], refusal["message"]) == ("held", "disabled by alice: bad disk")
    keepers = parked.node.keepers()
    disable(lab.admin(), "--for", "400d", reason="awaiting parts").check()
    parked.node.restart()
    changed = parked.info()["disable"]
    assert changed["reason"] == "awaiting parts" and changed["left_ms"] > 399 * 86400000
    assert parked.node.keepers() == keepers
    parked.node.client().request("disable", job=job_id(), reason="done", expires_after_ms=1)
    wait_until(parked.cron_gets_in, "the disable to expire")
    lab.admin().run("run", "web01").check()


def test_a_late_copy_does_not_disable_again(lab, parked):
    job, client = parked.info()["disable"]["job"], parked.node.client()
    lab.admin().run("cancel", job, "web01").check()
    assert client.request("disable", job=job, reason="bad disk")["outcome"] == "failed"
    assert parked.cron_gets_in()


def test_the_id_of_a_renewal_stands_for_the_disable_until_that_ends(lab, parked):
    first, job, admin = parked.info()["disable"]["job"], job_id(), lab.admin()

    def renew(**members):
        return parked.node.client().request("disable", job=job, reason="no parts", **members)

    assert renew(dry_run=True)["outcome"] == "ok"
    assert parked.node.client().request("show", job=job)["missing"]
    assert renew()["outcome"] == "ok" and first in parked.node.audit()[-1]["message"]
    assert renew()["outcome"] == "ok"
    parked.node.restart()
    assert admin.json("show", job, "web01").result["message"] == "disabled"
    parked.node.set_acl(ACL + "[allow carol]\nwho = carol\ngroups = all\nactions = run\n")
    wait_until(lambda: parked.node.client("carol").request("ping")["outcome"] == "ok")
    assert lab.admin("carol").json("cancel", job, "web01").result["outcome"] == "denied"
    assert "ended the disable" in admin.run("cancel", job, "web01").check().stdout
    assert renew()["outcome"] == "failed" and parked.cron_gets_in()
    disable(admin).check()
    assert first in admin.run("cancel", job, "web01").check().stdout
    assert not parked.cron_gets_in()


def test_the_id_of_a_renewal_can_start_no_job(parked):
    job, client = job_id(), parked.node.client()
    assert client.request("disable", job=job, reason="no parts")["outcome"] == "ok"
    assert client.start(job=job, params={"noop": "true"})["outcome"] == "invalid"
    assert parked.node.runs() == [] and client.request("show", job=job)["message"] == "disabled"


@pytest.mark.isolated
def test_it_outlasts_the_listener_its_keeper_a_reboot_and_its_callers_certificate(
        lab, parked, sandbox):
    node = parked.node
    node.kill()
    assert not parked.cron_gets_in()
    [keeper] = node.start().keepers()
    os.kill(keeper, signal.SIGKILL)
    wait_until(lambda: set(node.keepers()) - {keeper} and not parked.cron_gets_in(), "a keeper")
    node.kill(runs=True)
    sandbox.new_boot_id()
    lab.ca.revoke(lab.identity("alice"))
    bob = node.start().client("bob")
    wait_until(lambda: not parked.cron_gets_in(), "the lock")
    assert bob.start()["outcome"] == "held"
    assert bob.start(params={"noop": "true"})["outcome"] == "ok"
    assert "left_ms" not in bob.request("status")["info"]["disable"]


def test_a_lock_that_cannot_be_taken_fails_a_new_disable_but_ends_no_standing_one(lab, parked):
    parked.node.kill(runs=True)
    parked.lock.unlink()
    parked.lock.symlink_to("elsewhere")
    parked.node.start()
    wait_until(lambda: "cannot open the lock" in str(parked.info().get("trouble")))
    admin = lab.admin()
    assert admin.json("run", "web01").result["outcome"] == "held"
    admin.run("enable", "web01").check()
    assert disable(admin).result["outcome"] == "busy" and "disable" not in parked.info()


def test_the_permission_must_be_named(lab):
    node, admin = lab.node(), lab.admin()
    assert "it must be named" in disable(admin).check(1).result["message"]
    assert admin.json("enable", "web01").result["outcome"] == "denied"
    assert node.roused("--explain", "alice", "disable").status == 1
    node.set_acl(ACL + "[deny all]\nwho = alice\nactions = *\n")
    assert disable(admin).result["outcome"] == "denied"


def test_a_sites_own_action_keeps_its_name_and_grants_nothing_more(lab):
    acl = ALLOW_ALICE.replace("= *\n", "= *, disable\n", 1)
    lab.node(acl=acl, actions={"disable": "echo mine", "audit": "echo mine too"})
    admin = lab.admin()
    for name in ("disable", "audit"):
        assert "mine" in admin.run("do", name, "web01").check().stdout
    for refused in (disable(admin), admin.json("log", "web01")):
        assert "an action has that name" in refused.check(1).result["message"]


def test_a_wrong_command_line_is_refused(lab):
    node = FakeNode(lab, "web01", [lambda _: [reply("result", outcome="ok")]])
    admin = lab.admin(inventory=node.line)
    assert "--reason" in admin.run("disable", "web01").check(2).stderr
    assert "1s or more" in disable(admin, "--for", "0").check(2).stderr
    assert "rouse disable" in admin.run("hold", "web01", "--for", "8d").check(2).stderr
    assert not node.requests
