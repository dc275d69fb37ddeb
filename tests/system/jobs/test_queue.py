"""Whose turn it is: shared runs, order, bounds, others' locks, and runs that ask for runs."""

import fcntl
import time

import pytest

from harness import ALLOW_ALICE, ROUSE, ROUSED, job_id, wait_until


class Engine:
    """A convergence run that notes its tag and then waits at a gate."""

    def __init__(self, lab, actions={}, acl=ALLOW_ALICE, **keys):
        self.gate, self.notes = lab.gate(), lab.write("notes", "")
        script = lab.script("engine", f'echo "${{1:-all}}" >> {self.notes}; {self.gate.command}')
        self.node = lab.node(acl=acl, actions={**actions, "run": {
            "command": f"{script} {{tag}}", "param.tag": "[a-z]+", "optional": "tag", **keys}})
        self.client = self.node.client()

    def trigger(self, tag=None, caller="alice", **members):
        call = self.node.client(caller).send(
            "start", action="run", params={"tag": tag} if tag else {}, **members)
        call.job = call.read_until("accepted")["job"]
        return call

    def ran(self):
        return self.notes.read_text().split()


def outcomes(calls):
    return [call.finish()["outcome"] for call in calls]


def test_50_triggers_during_a_run_cause_exactly_one_more(lab):
    engine, admin = Engine(lab), lab.admin()
    first = engine.trigger()
    engine.gate.wait()
    tools = [admin.spawn("run", "--json", "web01") for _ in range(50)]
    wait_until(lambda: engine.client.request("status")["info"]["waiting"] == 50, "50 to wait")
    engine.gate.open()
    assert [tool.check().result["outcome"] for tool in tools] == ["ok"] * 50
    assert outcomes([first]) == ["ok"] and engine.ran() == ["all", "all"]


def test_different_triggers_queue_in_order_up_to_a_bound(lab):
    engine = Engine(lab, queue=3)
    calls = [engine.trigger(tag) for tag in ("first", "c", "a", "b", "c")]
    refused = engine.client.start(params={"tag": "d"})
    assert refused["outcome"] == "busy" and "queue" in refused["message"]
    engine.gate.open()
    assert outcomes(calls) == ["ok"] * 5
    assert engine.ran() == ["first", "c", "a", "b"]


def test_cancelling_detaches_one_job_and_the_last_ends_the_run(lab):
    engine = Engine(lab)
    first, one, other, unstarted = (engine.trigger(tag) for tag in ("first", "x", "x", "y"))
    engine.gate.wait()
    for call in (unstarted, first):
        assert engine.client.request("cancel", job=call.job)["outcome"] == "cancelled"
    engine.gate.wait(2)
    assert "goes on" in engine.client.request("cancel", job=one.job)["message"]
    assert engine.client.request("show", job=other.job)["outcome"] == "running"
    engine.client.request("cancel", job=other.job)
    assert outcomes([first, one, other, unstarted]) == ["cancelled"] * 4
    assert engine.ran() == ["first", "x"]


def test_the_acl_is_asked_again_when_a_waiting_job_starts(lab):
    engine = Engine(lab, acl=ALLOW_ALICE.replace("= alice", "= alice, bob"))
    calls = [engine.trigger(), engine.trigger("x", caller="bob"), engine.trigger("x"),
             engine.trigger("y", caller="bob")]
    engine.node.set_acl(ALLOW_ALICE)
    engine.node.wait_log("reloaded")
    engine.gate.open()
    assert outcomes(calls) == ["ok", "denied", "ok", "denied"]
    assert engine.ran() == ["all", "x"]


def test_only_exclusive_actions_wait_for_a_convergence_run(lab):
    engine = Engine(lab, actions={"now": {"command": "true"},
                                  "after": {"command": "true", "exclusive": True}})
    run = engine.trigger()
    after = engine.client.send("start", action="after")
    assert after.read_until("accepted")["message"] == "waiting for the run under way"
    assert engine.client.start("now")["outcome"] == "ok"
    engine.gate.open()
    assert outcomes([run, after]) == ["ok", "ok"]


def test_an_actions_concurrency_is_limited_and_its_jobs_share_nothing(lab):
    gate = lab.gate()
    node = lab.node(actions={"work": {"command": lab.script("work", gate.command),
                                      "concurrency": 2}})
    calls = [node.client().send("start", action="work") for _ in range(4)]
    states = sorted(call.read_until("accepted")["state"] for call in calls)
    assert states == ["running", "running", "waiting", "waiting"]
    gate.open()
    assert outcomes(calls) == ["ok"] * 4 and len(gate.arrivals()) == 4


def test_a_lock_file_is_shared_with_cron_both_ways(lab):
    lock = lab.write("engine.lock", "")
    engine = Engine(lab, lock_file=lock)
    with lock.open() as cron:
        fcntl.flock(cron, fcntl.LOCK_EX)
        calls = [engine.trigger(), engine.trigger()]
        assert str(lock) in calls[0].lines[0]["message"] and engine.ran() == []
        assert engine.client.request("status")["info"]["state"] == "running"
        fcntl.flock(cron, fcntl.LOCK_UN)
        engine.gate.wait()
        with pytest.raises(BlockingIOError):
            fcntl.flock(cron, fcntl.LOCK_EX | fcntl.LOCK_NB)
        engine.gate.open()
        assert outcomes(calls) == ["ok", "ok"] and engine.ran() == ["all"]
        fcntl.flock(cron, fcntl.LOCK_EX | fcntl.LOCK_NB)


def test_a_lock_that_never_frees_is_busy(lab):
    lock = lab.write("engine.lock", "")
    engine = Engine(lab, lock_file=lock, max_wait="300ms")
    with lock.open() as cron:
        fcntl.flock(cron, fcntl.LOCK_EX)
        result = engine.client.start()
    assert result["outcome"] == "busy" and str(lock) in result["message"] and engine.ran() == []


def test_an_engine_that_locks_for_itself_finds_the_lock_free(lab):
    node = lab.node(actions={"run": {"command": "flock -n {lock_file} echo got it",
                                     "lock_file": lab.dir / "own.lock"}})
    assert node.client().start().stdout == "got it\n"


def test_a_delayed_job_starts_no_sooner_and_blocks_no_other(lab):
    node = lab.node(actions={"run": "date +%s.%N"})
    client = node.client()
    distant = client.start(wait=False, delay_ms=3600000, splay_ms=1000)
    assert distant["outcome"] == "started"
    asked = time.time()
    assert float(client.start(delay_ms=400).stdout) >= asked + 0.39
    assert client.request("show", job=distant["job"])["outcome"] == "running"
    assert client.start(delay_ms=6 * 86400000, splay_ms=2 * 86400000)["outcome"] == "invalid"


def test_a_splay_spreads_jobs_over_its_span(lab):
    client = lab.node(actions={"later": {"command": "true"}}).client()
    for _ in range(8):
        client.start("later", wait=False, splay_ms=86400000)
    due = [job["due_ms"] for job in client.request("status")["info"]["queue"]]
    assert 3600000 < max(due) - min(due) and max(due) <= 86400000


def test_a_run_can_ask_for_its_own_next_and_a_minimum_interval_damps_the_loop(lab):
    node = lab.node(start=False)
    script = lab.script("again", f"""
        echo $ROUSE_CALLER >> {lab.dir}/callers
        {ROUSED} -c {node.conf} --request run --reason again""")
    node.configure(actions={"run": {"command": script, "min_interval": "1h"}})
    reply = node.start().client().start()
    assert reply["outcome"] == "ok"
    asked = reply.stdout.split()[1]
    for _ in range(2):  # a restart does not reset the interval
        waiting = node.client().request("show", job=asked)
        assert waiting["outcome"] == "running" and "min_interval" in waiting["message"]
        assert (waiting.lines[0]["caller"], waiting.lines[0]["reason"]) == ("local", "again")
        node.restart()
    assert (lab.dir / "callers").read_text() == "alice\n"


def test_a_local_request_needs_no_certificate_or_rule_but_a_real_action(lab):
    node = lab.node(acl="")
    node.roused("--request", "run", "--in", "100ms").check(0)
    wait_until(node.runs, "the run")
    assert "no action" in node.roused("--request", "walk").check(1).stderr
    assert "not a time" in node.roused("--request", "run", "--in", "soon").check(2).stderr
    node.stop()
    node.roused("--request", "run").check(2)
    assert len(node.runs()) == 1


def test_nodes_that_trigger_each_other_do_not_deadlock(lab):
    acl = ALLOW_ALICE.replace("= alice", "= alice, a, b")
    nodes = [lab.node(name, acl=acl, start=False, identity=lab.ca.issue(name, "both"))
             for name in "ab"]
    for node, other in zip(nodes, "ba"):
        tool = lab.admin(node.name, identity=node.identity)
        node.configure(actions={"run": f"""
            echo $ROUSE_CALLER >> {node.var}/runs
            [ $(wc -l < {node.var}/runs) -gt 1 ] || {ROUSE} -c {tool.conf} run {other}"""})
        node.start()
    assert lab.admin().json("run", "a").result["outcome"] == "ok"
    wait_until(lambda: nodes[0].runs() == ["alice", "b"], "a's second run")
    assert nodes[1].runs() == ["a"]


@pytest.mark.parametrize("codes, most, outcome, passes", [
    ([0], 3, "ok", 1),
    ([2, 2, 0], 3, "changed", 3),
    ([2, 2, 2, 0], 3, "failed", 3),
    ([2, 1, 0], 3, "failed", 2),
])
def test_until_stable(lab, codes, most, outcome, passes):
    plan = lab.write("plan", "".join(f"{code}\n" for code in codes))
    script = lab.script("step", f"code=$(head -1 {plan}); sed -i 1d {plan}; echo pass; exit $code")
    lab.node(actions={"run": {"command": script, "changed_exit": 2}})
    result = lab.admin().json("run", "web01", "--until-stable", most).result
    assert (result["outcome"], result["passes"]) == (outcome, passes)
    assert result["stdout"] == "pass\n" * passes


def test_until_stable_needs_an_engine_that_tells_of_changes(lab):
    node = lab.node()
    assert node.client().start(until_stable=2)["outcome"] == "invalid" and node.runs() == []


def test_a_dry_run_runs_and_records_nothing(lab):
    node, job = lab.node(), job_id()
    assert node.client().start(job=job, dry_run=True)["outcome"] == "ok"
    assert node.client().request("show", job=job)["missing"] and node.runs() == []
