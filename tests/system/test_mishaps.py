"""The promises at awkward moments: a second fault on top of a first, or two callers at odds."""

import fcntl

import pytest

from harness import alive, job_id, kill, wait_until

ACL = """\
[allow admins]
who     = alice, bob
groups  = all
actions = *
[allow monitor]
who     = mallory
groups  = all
actions = facts, other
"""


def is_free(path):
    with path.open() as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
    return True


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


def test_no_run_starts_while_a_twice_orphaned_one_lives(lab):
    gate = lab.gate()
    script = lab.script("run", f"trap '' TERM; {gate.command}")
    node = lab.node(actions={"run": {"command": script, "kill_after": "10m"}})
    first = node.client().send("start", action="run")
    [orphan] = gate.wait()
    second = node.client().send("start", action="run")
    second.read_until("accepted")
    for deaths in (1, 2):
        kill(*wait_until(node.keepers, "a keeper"))
        wait_until(lambda: node.log().count("ending what it started") == deaths
                   or len(gate.arrivals()) > 1, "the listener to notice")
        assert alive(orphan) and gate.arrivals() == [orphan]
    gate.open()
    assert [first.finish()["outcome"], second.finish()["outcome"]] == ["interrupted", "ok"]


def test_cron_stays_out_while_an_orphaned_run_is_being_ended(lab):
    gate, lock, told = lab.gate(), lab.write("engine.lock", ""), lab.dir / "told"
    script = lab.script("run", f"trap ': > {told}' TERM; sleep 600 & wait; {gate.command}")
    node = lab.node(actions={"run": {"command": script, "kill_after": "10m", "lock_file": lock}})
    running = node.client().send("start", action="run")
    wait_until(lambda: any(found.name == "sleep" for found in lab.processes()), "the run")
    kill(*node.keepers())
    gate.wait()
    assert told.exists() and not is_free(lock)
    gate.open()
    assert running.finish()["outcome"] == "interrupted" and is_free(lock)


@pytest.mark.parametrize("by, outcome", [("bob", "cancelled"), ("mallory", "ok")])
def test_a_cancel_that_overtakes_its_job_counts_if_the_acl_allows_it(lab, by, outcome):
    node, job = lab.node(acl=ACL), job_id()
    node.client(by).request("cancel", job=job)
    assert node.client().start(job=job)["outcome"] == outcome
    assert node.client().request("show", job=job)["outcome"] == outcome
    assert len(node.runs()) == (outcome == "ok")


@pytest.mark.parametrize("members", [
    {"dry_run": True}, {"params": {"x": "y"}}, {"params": {"x": "y"}, "resent_after_ms": 1}])
def test_a_request_that_starts_nothing_cannot_lift_anothers_cancel(lab, members):
    node = lab.node(acl=ACL.replace("= *", "= run"), actions={"other": "true"})
    job = job_id()
    assert node.client().request("cancel", job=job)["outcome"] == "cancelled"
    node.client("mallory").start("other", job=job, **members)
    assert node.client().start(job=job)["outcome"] == "cancelled"
    assert node.runs() == []


def test_cancels_of_jobs_that_never_came_are_pruned_too(lab):
    node = lab.node(listener={"keep_size": "64K"})
    client = node.client()

    def is_pruned(job):
        client.request("cancel", job=job_id())
        return client.request("show", job=job).get("pruned")

    first = job_id()
    client.request("cancel", job=first)
    wait_until(lambda: is_pruned(first), "the first to be pruned", 20)
    assert client.start(job=first)["outcome"] == "unknown" and node.runs() == []
