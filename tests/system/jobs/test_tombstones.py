"""A cancel that arrives before its job leaves a tombstone, so that the job never starts."""

import pytest

from harness import job_id, wait_until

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


@pytest.mark.parametrize("order", [("mallory", "bob"), ("bob", "mallory")])
@pytest.mark.parametrize("members", [{"op": "cancel"}, {"op": "show", "settle": True}])
def test_each_caller_who_settles_an_id_counts(lab, order, members):
    node, job = lab.node(acl=ACL, actions={"other": "true"}), job_id()
    said = {node.client(by).request(**members, job=job)["outcome"] for by in order}
    assert said == {node.restart().client().start(job=job)["outcome"]} and node.runs() == []
