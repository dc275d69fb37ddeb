"""What a caller with few rights can make a node store."""

import pytest

from harness import ALLOW_ALICE, job_id

ACL = ALLOW_ALICE + "[allow monitor]\nwho = mallory\ngroups = all\nactions = facts\n"
REQUESTS = 200


def ask_often(node, request):
    """The outcomes. The session is resumed, which keeps it cheap."""
    client, session, outcomes = node.client("mallory"), None, set()
    for _ in range(REQUESTS):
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
