"""A hold, as one node keeps it."""

import fcntl
import os
import re
import signal

import pytest

from harness import is_free, job_id, wait_until, write

ACL = """\
[allow everyone]
who     = alice, bob
groups  = all
actions = run, hold, now, after
[allow boss]
who     = carol
groups  = all
actions = release-any
"""


class Held:
    """A node whose engine has a lock file, as cron would share it."""

    def __init__(self, lab):
        self.gate, self.lock = lab.gate(), lab.write("engine.lock", "")
        self.node = lab.node(acl=ACL, actions={
            "run": {"command": lab.script("run", self.gate.command), "lock_file": self.lock},
            "now": {"command": "true"}, "after": {"command": "true", "exclusive": True}})
        self.client, self.job = self.node.client(), job_id()

    def ask(self, for_ms=600000, **members):
        return self.client.send("hold", job=self.job, reason="deploy", for_ms=for_ms, **members)

    def cron_gets_in(self):
        return is_free(self.lock)


@pytest.fixture
def held(lab):
    held = Held(lab)
    held.gate.open()
    assert held.ask().finish()["outcome"] == "ok"
    return held


def test_a_hold_keeps_runs_out_until_it_is_released(held):
    refusal = held.node.client("bob").start()
    assert refusal["outcome"] == "held" and {"alice", "deploy"} <= set(refusal["hold"].values())
    assert [held.client.start(name)["outcome"] for name in ("now", "after")] == ["ok", "held"]
    status = held.client.request("status")["info"]
    assert (status["state"], status["hold"]["job"]) == ("held", held.job)
    assert not held.cron_gets_in() and not held.gate.arrivals()
    assert held.client.request("release", holds=[held.job])["outcome"] == "ok"
    assert held.cron_gets_in() and held.client.start()["outcome"] == "ok"


def test_a_hold_waits_for_the_run_under_way_and_turns_the_queue_away(lab):
    held = Held(lab)
    running, queued = (held.client.send("start", action="run") for _ in range(2))
    states = {call.read_until("accepted")["state"]: call for call in (running, queued)}
    held.gate.wait()
    hold = held.ask()
    assert states["waiting"].finish()["outcome"] == "held"
    assert held.client.request("show", job=held.job)["outcome"] == "running"
    held.gate.open()
    assert (hold.finish()["outcome"], states["running"].finish()["outcome"]) == ("ok", "ok")


def test_a_hold_that_expires_while_cron_runs_has_failed(lab):
    held = Held(lab)
    with held.lock.open() as cron:
        fcntl.flock(cron, fcntl.LOCK_EX)
        result = held.ask(for_ms=300).finish()
    assert result["outcome"] == "failed" and "before the node was quiet" in result["message"]


def test_only_the_holders_own_jobs_pass(held):
    assert held.client.start(hold=held.job)["outcome"] == "ok"
    assert held.client.start(hold=job_id())["outcome"] == "held"
    assert held.node.client("bob").start(hold=held.job)["outcome"] == "held"
    assert len(held.gate.arrivals()) == 1 and not held.cron_gets_in()


def test_a_hold_belongs_to_its_job(held):
    bob, carol = held.node.client("bob"), held.node.client("carol")
    for rival in (held.client, bob):
        assert rival.request("hold", job=job_id(), reason="mine", for_ms=1000)["outcome"] == "held"
    assert held.client.request("release", holds=[job_id()])["outcome"] == "held"
    assert bob.request("release", holds=[held.job])["outcome"] == "held"
    assert bob.request("release", force=True)["outcome"] == "denied"
    assert bob.request("cancel", job=held.job)["outcome"] == "denied"
    assert not held.cron_gets_in()
    assert carol.request("release", force=True)["outcome"] == "ok"
    assert held.ask(renew=True).finish()["outcome"] == "failed"
    assert held.ask().finish()["outcome"] == "failed"  # a late copy does not take it again
    assert held.cron_gets_in()


def test_a_dry_run_sees_the_hold_that_a_scheduled_job_would_meet(held):
    soon, late = (held.client.start(dry_run=True, delay_ms=ms) for ms in (60000, 3600000))
    assert (soon["outcome"], late["outcome"]) == ("held", "ok")
    assert held.client.start(dry_run=True, splay_ms=3600000)["outcome"] == "held"
    assert re.fullmatch(r"by alice for another \d+m: deploy", soon["message"])


def test_a_scheduled_job_outlasts_the_hold(held):
    job = held.client.start(wait=False, delay_ms=1)["job"]
    wait_until(lambda: "hold" in held.client.request("show", job=job)["message"], "its turn")
    held.client.request("cancel", job=held.job)
    assert held.client.request("show", job=job, wait=True)["outcome"] == "ok"


def test_a_hold_outlives_the_listener_and_its_own_keeper(held):
    held.node.kill()
    assert not held.cron_gets_in()
    assert held.node.start().client().start()["outcome"] == "held"
    [keeper] = held.node.keepers()
    os.kill(keeper, signal.SIGKILL)
    wait_until(lambda: set(held.node.keepers()) - {keeper}, "another keeper")
    assert held.ask(renew=True).finish()["outcome"] == "ok" and not held.cron_gets_in()


@pytest.mark.isolated
def test_a_hold_outlives_a_reboot(held, sandbox):
    held.node.kill(runs=True)
    sandbox.new_boot_id()
    assert held.node.start().client().start()["outcome"] == "held"
    wait_until(lambda: not held.cron_gets_in(), "the lock")


@pytest.mark.isolated
def test_after_a_reboot_the_keepers_pid_is_a_strangers(lab, sandbox):
    stranger = lab.spawn(["sleep", "60"])  # it starts as soon after its boot as daemons do
    held = Held(lab)
    held.ask().finish()
    held.node.kill(runs=True)
    record, = (held.node.state_dir / "runs").iterdir()
    record.write_text(re.sub(r'"pid":\d+', f'"pid":{stranger.pid}', record.read_text()))
    with (held.node.state_dir / "open" / held.job).open("a") as job:
        job.write('{"type":"cancel"}\n')
    sandbox.new_boot_id()
    client = held.node.start().client()
    wait_until(lambda: "hold" not in client.request("status")["info"], "the hold to end")
    assert stranger.status is None
    stranger.signal(signal.SIGKILL)


@pytest.mark.parametrize("engine_is_broken", [True, False])
def test_a_hold_is_not_quiet_while_the_engines_lock_is_unknown(lab, engine_is_broken):
    held = Held(lab)
    held.node.stop()
    held.node.configure(actions={"run": None})
    text = f"[action run]\ncommand = true\nlock_file = {held.lock}\n"
    engine = write(held.node.dir / "actions.d/engine.conf", text)
    held.node.start()
    assert held.ask().finish()["outcome"] == "ok"
    held.node.kill(runs=True)
    broken = write(engine if engine_is_broken else engine.with_name("other.conf"), text + "oops\n")
    held.node.start()
    if engine_is_broken:
        with pytest.raises(AssertionError, match="in vain"):
            wait_until(lambda: held.client.request("show", job=held.job)["outcome"] == "ok",
                       timeout=1)
        write(broken, text)
    assert held.ask(renew=True).finish()["outcome"] == "ok" and not held.cron_gets_in()


def test_a_renewal_moves_the_expiry(held):
    held.ask(for_ms=7200000, renew=True).finish()
    assert held.node.restart().client().request("status")["info"]["hold"]["left_ms"] > 3600000
    held.ask(for_ms=1, renew=True).finish()
    wait_until(held.cron_gets_in, "the hold to expire")
    assert held.client.start()["outcome"] == "ok"


def test_a_hold_expires_even_without_the_listener(lab):
    held = Held(lab)
    held.ask(for_ms=1500).finish()
    held.node.kill()
    wait_until(lambda: not held.node.keepers(), "the hold's keeper to go")
    assert held.cron_gets_in()
    held.gate.open()
    assert held.node.start().client().start()["outcome"] == "ok"


@pytest.mark.parametrize("words", ["", "{lock_file}"])
def test_cron_stays_out_when_a_hold_ends_before_its_canary(lab, words):
    gate, lock, hold = lab.gate(), lab.write("engine.lock", ""), job_id()
    client = lab.node(actions={"run": {"command": f"{lab.script('run', gate.command)} {words}",
                                       "lock_file": lock}}).client()
    assert client.request("hold", job=hold, reason="deploy", for_ms=600000)["outcome"] == "ok"
    canary = client.send("start", action="run", hold=hold)
    gate.wait()
    assert client.request("release", holds=[hold])["outcome"] == "ok"
    assert not is_free(lock)
    gate.open()
    assert canary.finish()["outcome"] == "ok"
    assert is_free(lock)


def test_a_hold_lends_only_the_lock_that_it_has(lab):
    shared, own, hold = lab.dir / "engine.lock", lab.dir / "own.lock", job_id()
    client = lab.node(actions={
        "run": {"command": "echo {lock_file}", "lock_file": shared},
        "other": {"command": "echo {lock_file}", "lock_file": own, "exclusive": True}}).client()
    client.request("hold", job=hold, reason="deploy", for_ms=600000)
    assert client.start("run", hold=hold).stdout.endswith("/spare.lock\n")
    assert client.start("other", hold=hold).stdout == f"{own}\n"
