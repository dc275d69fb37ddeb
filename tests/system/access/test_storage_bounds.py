"""What a caller with few rights can make a node store."""

import pytest

from harness import ALLOW_ALICE, job_id

ACL = ALLOW_ALICE + "[allow monitor]\nwho = mallory\ngroups = all\nactions = facts\n"
REQUESTS = 200


def ask_often(node, request, who="mallory", times=REQUESTS):
    """The outcomes. The session is resumed, which keeps it cheap."""
    client, session, outcomes = node.client(who), None, set()
    for _ in range(times):
        with client.connect(session) as connection:
            outcomes.add(connection.send(request()).read_until("result")["outcome"])
            session = connection.tls.session
    return outcomes


def stored(node):
    return [path for path in node.var.rglob("*") if path.is_file()]


@pytest.mark.parametrize("members", [
    {"op": "start", "action": "run", "params": {f"p{n}": "x" * 4000 for n in range(15)}},
    {"op": "start", "action": "run", "params": {f"p{n}": "é" * 2000 for n in range(5)}},
    {"op": "start", "action": "run", "where": [f"f{n}={'x' * 1000}" for n in range(16)]},
    {"op": "facts", "names": [f"{'x' * 60}{n}" for n in range(900)]},
], ids=["params", "escapes", "where", "names"])
def test_long_requests_make_short_audit_lines(lab, members):
    node = lab.node(acl=ACL)
    ask_often(node, lambda: members)
    job = node.client().start(reason="honest")["job"]
    assert sum(path.stat().st_size for path in stored(node)) < REQUESTS * 5000
    assert any(line.get("caller") == "mallory" for line in node.audit())
    assert [line["event"] for line in node.audit() if line.get("job") == job] == [
        "decision", "result"]


@pytest.mark.parametrize("members", [{"op": "cancel"}, {"op": "show", "settle": True}],
                         ids=["cancel", "settle"])
def test_invented_ids_do_not_each_leave_a_file(lab, members):
    node = lab.node(acl=ACL)
    ask_often(node, lambda: {**members, "job": job_id()})
    assert len(stored(node)) < REQUESTS / 2
    job = job_id()
    assert node.client().request("cancel", job=job)["outcome"] == "cancelled"
    assert node.client().start(job=job)["outcome"] == "cancelled"


def test_past_its_quota_a_callers_refusals_are_counted_and_not_written(lab):
    node = lab.node(acl=ACL)
    longest = {"op": "start", "action": "run", "reason": "é" * 512,
               "params": {f"p{n}": "é" * 200 for n in range(8)}}
    assert ask_often(node, lambda: longest, times=500) == {"denied"}
    node.wait_log("mallory is past its quota of audit lines for refused requests")
    assert 2 << 20 <= sum(path.stat().st_size for path in stored(node)) < 2.1 * (1 << 20)
    node.client("mallory").request("facts")
    node.client().start("missing")
    assert [(line["caller"], line["outcome"]) for line in node.audit()[-2:]] == [
        ("mallory", "ok"), ("alice", "invalid")]


def test_even_an_admin_can_settle_only_so_many_invented_ids(lab):
    node = lab.node()
    assert ask_often(node, lambda: {"op": "cancel", "job": job_id()}, "alice", 1010) == {
        "cancelled", "unknown"}
    assert len(list((node.state_dir / "jobs").iterdir())) == 1001
    assert node.client().start()["outcome"] == "ok"


@pytest.mark.parametrize("actions, outcome", [
    ("facts", "ok"), ("run, hold", "ok"), ("release-any", "failed")])
def test_only_someone_who_could_release_a_hold_can_block_its_id(lab, actions, outcome):
    node, job = lab.node(acl=ACL.replace("= facts", f"= {actions}")), job_id()
    node.client("mallory").request("cancel", job=job)
    assert node.client().request("hold", job=job, reason="x", for_ms=9000)["outcome"] == outcome
