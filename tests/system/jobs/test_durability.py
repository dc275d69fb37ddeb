"""A job runs at most once, and once accepted it is never lost."""

import json
import os
import shutil
import signal

import pytest

from harness import ALLOW_ALICE, ROUSED, alive, job_id, wait_until, write
from harness.basics import copy_roused

BOTH = ALLOW_ALICE.replace("= alice", "= alice, bob")


def gated_node(lab, **options):
    gate = lab.gate()
    node = lab.node(start=False, **options)
    node.configure(actions={"run": f"""
        echo $ROUSE_JOB >> {node.var}/runs; echo before; {gate.command}; echo after"""})
    return node.start(), gate


def test_an_id_runs_once_however_often_it_is_sent(lab):
    node, gate = gated_node(lab)
    job = job_id()
    calls = [node.client().send("start", action="run", job=job) for _ in range(3)]
    gate.wait()
    gate.open()
    replies = [call.finish() for call in calls] + [node.restart().client().start(job=job)]
    assert {(reply["outcome"], reply.stdout) for reply in replies} == {("ok", "before\nafter\n")}
    assert node.runs() == [job]


def test_an_id_is_bound_to_its_caller_and_request(lab):
    node, job = lab.node(acl=BOTH, actions={"other": "true"}), job_id()
    assert node.client().start(job=job)["outcome"] == "ok"
    stolen, altered = node.client("bob").start(job=job), node.client().start("other", job=job)
    assert (stolen["outcome"], altered["outcome"]) == ("denied", "invalid")
    assert "job" not in stolen and "job" not in altered
    assert node.client("bob").request("show", job=job)["outcome"] == "ok"
    assert node.runs() == [job]


@pytest.mark.parametrize("age_days, outcome", [
    (6, "ok"), (8, "invalid"), (-0.5, "ok"), (-2, "invalid")])
def test_an_id_that_may_have_been_forgotten_never_starts(lab, age_days, outcome):
    node = lab.node()
    assert node.client().start(job=job_id(age_days * 86400))["outcome"] == outcome
    assert len(node.runs()) == (outcome == "ok")


def test_a_settled_job_never_starts(lab):
    node, settled, cancelled, missing = lab.node(), job_id(), job_id(), job_id()
    client = node.client()
    assert client.request("show", job=missing)["missing"]
    assert client.request("show", job=settled, settle=True)["outcome"] == "skipped"
    assert client.request("cancel", job=cancelled)["outcome"] == "cancelled"
    node.restart()
    assert [client.start(job=job)["outcome"] for job in (settled, cancelled, missing)] == [
        "skipped", "cancelled", "ok"]
    assert node.runs() == [missing]


def test_a_refused_resend_bars_a_late_first_copy(lab):
    node, job, hold = lab.node(), job_id(), job_id()
    client = node.client()
    client.request("hold", job=hold, reason="deploy", for_ms=60000)
    resend = client.start(job=job, resent_after_ms=10)
    assert (resend["outcome"], resend["job"]) == ("held", job)
    client.request("release", holds=[hold])
    assert client.start(job=job)["outcome"] == "held"
    assert client.start(job=job_id(), resent_after_ms=2**50)["outcome"] == "unknown"
    assert node.runs() == []


def upgrade(node):
    os.replace(shutil.copy(ROUSED, node.dir / "roused.new"), node.program)
    node.restart()


@pytest.mark.parametrize("upset", [
    lambda node: os.kill(node.front, signal.SIGKILL),
    lambda node: (node.kill(), node.start()),
    upgrade,
], ids=["front killed", "both killed", "upgraded"])
def test_a_run_its_queue_and_the_tool_outlive_the_listener(lab, upset):
    node, gate = gated_node(lab)
    node.program = copy_roused(node.dir)
    tool = lab.admin().spawn("run", "--json", node.restart().name)
    gate.wait()
    queued = node.client().start(wait=False)["job"]
    delayed = node.client().start(wait=False, delay_ms=3600000)["job"]
    upset(node)
    assert node.client().request("status")["info"]["waiting"] == 2
    gate.open()
    assert tool.check().result["stdout"] == "before\nafter\n"
    assert node.client().request("show", job=queued, wait=True)["outcome"] == "ok"
    assert node.client().request("show", job=delayed)["outcome"] == "running"
    assert node.runs() == [tool.result["job"], queued]


def test_a_run_that_ends_while_the_listener_is_down_is_audited_when_it_is_back(lab):
    node, gate = gated_node(lab)
    job = node.client().start(wait=False)["job"]
    gate.wait()
    node.kill()
    gate.open()
    wait_until(lambda: not node.keepers(), "the run to end")
    assert node.start().client().request("show", job=job, wait=True)["outcome"] == "ok"
    assert [line["outcome"] for line in node.audit() if line["event"] == "result"] == ["ok"]


def test_a_run_of_an_earlier_listener_can_be_cancelled(lab):
    node, gate = gated_node(lab)
    job = node.client().start(wait=False)["job"]
    [script] = gate.wait()
    assert node.restart().client().request("cancel", job=job)["outcome"] == "cancelled"
    assert not alive(script)


def test_a_cancelled_run_spares_the_listener_that_it_restarted(lab):
    gate, node = lab.gate(), lab.node(start=False)
    node.configure(actions={"run": f"""
        kill $(cat {lab.dir}/warden)
        {ROUSED} -c {node.conf} 2>> {node.log_path} &
        {gate.command}"""})
    lab.write("warden", str(node.start().warden))
    job = job_id()
    node.client().send("start", action="run", job=job)
    node.wait_log("listening on", 2)
    gate.wait()
    assert node.client().request("cancel", job=job)["outcome"] == "cancelled"
    assert node.client().request("ping")["outcome"] == "ok"


@pytest.mark.isolated
def test_after_a_reboot_the_run_is_interrupted_and_the_queue_goes_on(lab, sandbox):
    node, gate = gated_node(lab)
    running = node.client().start(wait=False)["job"]
    gate.wait()
    queued = node.client().start(wait=False)["job"]
    node.kill(runs=True)
    sandbox.new_boot_id()
    gate.open()
    client = node.start().client()
    result = client.start(job=running)
    assert result["outcome"] == "interrupted" and "rebooted" in result["message"]
    assert client.request("show", job=queued, wait=True)["outcome"] == "ok"
    assert node.runs() == [running, queued]


@pytest.mark.isolated
def test_a_hole_that_a_power_cut_left_in_the_output_costs_only_its_line(lab, sandbox):
    node = lab.node(actions={"run": "echo lost; echo kept >&2"})
    job = node.client().start()["job"]
    node.stop()
    record, = (node.state_dir / "runs").iterdir()
    record.write_bytes(record.read_bytes().replace(b"lost", bytes(4)))
    sandbox.new_boot_id()
    shown = node.start().client().request("show", job=job)
    assert (shown["outcome"], shown.stdout, shown.output("stderr")) == ("ok", "", b"kept\n")


def test_term_to_a_keeper_as_at_shutdown_is_no_success(lab):
    gate = lab.gate()
    node = lab.node(actions={"run": f"trap 'exit 0' TERM; {gate.command}"})
    call = node.client().send("start", action="run")
    gate.wait()
    os.kill(node.keepers()[0], signal.SIGTERM)
    assert call.finish()["outcome"] == "interrupted"


def backdate(node, seconds):
    for path in [*node.state_dir.glob("jobs/*"), *node.state_dir.glob("runs/*")]:
        os.utime(path, (path.stat().st_mtime - seconds,) * 2)


@pytest.mark.parametrize("keys, age_s", [({"keep_for": "1h"}, 7200), ({"keep_size": "64K"}, 60)])
def test_pruning_forgets_results_but_not_that_they_ran(lab, keys, age_s):
    node = lab.node(start=False)
    node.configure(actions={"run": f"echo $ROUSE_JOB >> {node.var}/runs; seq 20000"})
    old = [node.start().client().start()["job"], node.client().start()["job"]]
    node.stop()
    backdate(node, age_s)
    node.configure(listener=keys)
    new = node.start().client().start()["job"]
    wait_until(lambda: node.client().request("show", job=old[0]).get("pruned"), "pruning")
    assert node.client().start(job=old[0])["outcome"] == "unknown"
    assert node.client().request("show", job=new).stdout.endswith("20000\n")
    assert node.runs() == [*old, new]


def test_a_forgotten_id_raises_the_horizon_which_bars_older_ones(lab):
    node = lab.node()
    ancient = write(node.state_dir / "jobs" / job_id(9 * 86400), "")
    node.client().start()
    wait_until(lambda: not ancient.exists(), "pruning")
    horizon = json.loads((node.state_dir / "horizon").read_text())
    # As if the clock had since been set back by eight days.
    horizon["created_at"] += 8 * 86400000
    write(node.state_dir / "horizon", json.dumps(horizon))
    assert node.client().start(job=job_id(2 * 86400))["outcome"] == "invalid"
    assert node.client().start(job=job_id(3600))["outcome"] == "ok"


def test_records_that_a_crash_tore_start_nothing_twice(lab):
    node = lab.node()
    waiting = node.client().start(wait=False, delay_ms=3600000)["job"]
    node.stop()
    with open(node.state_dir / "open" / waiting, "a") as record:
        record.write('{"type":"ru')
    unborn, future = job_id(), job_id()
    write(node.state_dir / "open" / unborn, '{"type":"job","form')
    write(node.state_dir / "open" / future, f'{{"type":"job","format":99,"job":"{future}"}}\n')
    client = node.start().client()
    assert client.request("cancel", job=waiting)["outcome"] == "cancelled"
    assert node.restart().client().request("show", job=waiting)["outcome"] == "cancelled"
    assert [client.start(job=job)["outcome"] for job in (unborn, future)] == ["ok", "unknown"]
    assert node.runs() == [unborn]


@pytest.mark.parametrize("text", ["", '{"type":"job","form'], ids=["empty", "half a line"])
def test_a_record_that_a_crash_left_unwritten_is_removed(lab, text):
    node, unknown, settled = lab.node(), job_id(), job_id()
    node.client().request("show", job=settled, settle=True)
    node.stop()
    for job in (unknown, settled):
        write(node.state_dir / "open" / job, text)
    client = node.start().client()
    wait_until(lambda: not os.listdir(node.state_dir / "open"), "the records to go")
    assert [client.start(job=job)["outcome"] for job in (unknown, settled)] == ["ok", "skipped"]
    assert node.runs() == [unknown]


def test_two_listeners_cannot_share_a_state_dir(lab):
    node = lab.node()
    rival = lab.node("web02", start=False, listener={"state_dir": node.state_dir})
    assert "own state_dir" in rival.roused().check(1).stderr
