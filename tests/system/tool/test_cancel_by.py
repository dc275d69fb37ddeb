"""rouse cancel --by: clearing up after one caller."""

from harness import alive, job_id
from harness.fake import FakeNode, reply

ACL = """\
[allow admins]
who     = alice, bob
groups  = all
actions = *, disable
[allow helper]
who     = dave
groups  = all
actions = slow
"""


def status(node):
    return node.client().request("status")["info"]


def test_it_ends_all_of_that_callers_and_nothing_of_anothers(lab):
    gate = lab.gate()
    node = lab.node(acl=ACL, actions={"slow": {"command": lab.script("slow", gate.command),
                                               "concurrency": 1, "queue": 99, "share": False}})
    lab.node("web02", acl=ACL)
    alice, bob = node.client(), node.client("bob")
    bob.start("slow", wait=False)
    [running] = gate.wait()
    for _ in range(17):  # more than a status lists
        alice.start("slow", wait=False, delay_ms=3600000)
    waiting = [bob.start("slow", wait=False)["job"] for _ in range(20)]
    bob.request("hold", job=job_id(), reason="mine", for_ms=3600000)
    bob.request("disable", job=job_id(), reason="mine")
    admin = lab.admin()
    assert "would cancel at least" in admin.run("cancel", "--by", "bob", "@all", "--dry-run").stdout
    assert status(node)["waiting"] == 37

    done = admin.json("cancel", "--by", "Bob", "@all").check()
    assert done.outcomes == {"web01": "changed", "web02": "ok"}
    assert done.results["web01"]["message"] == "cancelled 23 jobs"
    left = status(node)
    assert (left["state"], left["waiting"]) == ("idle", 17) and not alive(running)
    assert gate.arrivals() == [running]
    assert {alice.request("show", job=job)["outcome"] for job in waiting} == {"cancelled"}


def test_what_you_may_not_cancel_stays_and_is_reported(lab):
    node = lab.node(acl=ACL, actions={"slow": "true"})
    for action in ("run", "slow"):
        node.client("bob").start(action, wait=False, delay_ms=3600000)
    result = lab.admin("dave").json("cancel", "--by", "bob", "web01").check(1).result
    assert result["outcome"] == "denied" and "1 of 2 not cancelled" in result["message"]
    assert [job["action"] for job in status(node)["queue"]] == ["run"]


def test_a_released_node_with_a_long_queue_is_no_success(lab):
    queue = [{"job": job_id(), "action": "run", "caller": "alice"} for _ in range(16)]
    node = FakeNode(lab, "web01", [
        lambda _: [reply("result", outcome="ok", info={"waiting": 17, "queue": queue})]])
    result = lab.admin(inventory=node.line).json("cancel", "--by", "bob", "web01").check(1).result
    assert "newer listener" in result["message"] and len(node.requests) == 1


def test_a_job_and_a_caller_do_not_go_together(lab):
    admin = lab.admin()
    assert "no job" in admin.run("cancel", "--by", "bob", job_id()).check(2).stderr
    assert "no targets" in admin.run("cancel", "--by", "bob").check(2).stderr
    assert "goes with --by" in admin.run("cancel", "last", "--dry-run").check(2).stderr
