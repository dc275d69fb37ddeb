"""A node whose wall clock is stepped."""

import time

import pytest

from harness import job_id, wait_until, write
from harness.saboteur import Saboteur

HOUR_S, DAY_S = 3600, 86400


@pytest.fixture
def saboteur(lab):
    return Saboteur(lab)


@pytest.fixture
def node(lab, saboteur):
    return lab.node(env=saboteur.env)


def test_a_clock_that_went_weeks_ahead_and_came_back_bars_no_new_job(saboteur, node):
    client = node.client()
    before = client.start()["job"]
    saboteur.set_clock(20 * DAY_S)
    astray = client.start()["job"]
    saboteur.set_clock(40 * DAY_S)
    record = node.state_dir / "jobs" / astray
    for is_pruned in (lambda: not record.stat().st_size, lambda: not record.exists()):
        node.restart().client().start()
        wait_until(is_pruned, "pruning")
    saboteur.set_clock(0)
    for _ in ("the same listener", "the next"):
        assert client.start(job=job_id(-2))["outcome"] == "ok"  # not in a forgotten id's second
        node.restart()

    for job, days in ((before, 0), (astray, 20)):
        saboteur.set_clock(days * DAY_S)
        client.start(job=job)
        assert node.runs().count(job) == 1


def test_a_horizon_in_format_1_that_bars_every_job_is_reported(lab, node):
    ahead_ms = int(time.time() + 20 * DAY_S) * 1000
    write(node.state_dir / "horizon", f'{{"format":1,"created_at":{ahead_ms}}}\n', 0o600)
    node.restart()
    assert lab.admin().json("run", "web01").result["outcome"] == "invalid"
    assert "horizon" in lab.admin().run("doctor", "web01").stdout


@pytest.mark.parametrize("step_s", [2 * HOUR_S, -2 * HOUR_S], ids=["ahead", "back"])
def test_a_delay_and_a_hold_do_not_follow_a_step_across_a_restart(lab, saboteur, node, step_s):
    node.configure(actions={"later": "true", "run": {"command": "true",
                                                     "lock_file": lab.dir / "engine.lock"}})
    client = node.restart().client()
    client.start("later", wait=False, delay_ms=HOUR_S * 1000)
    client.request("hold", job=job_id(), reason="deploy", for_ms=HOUR_S * 1000)
    saboteur.set_clock(step_s)
    for _ in ("the same listener", "the next"):
        status = client.request("status")["info"]
        assert status["waiting"] == 1
        for left_ms in (status["queue"][0]["due_ms"], status["hold"]["left_ms"]):
            assert HOUR_S - 300 < left_ms / 1000 <= HOUR_S
        node.restart()


def test_after_a_reboot_a_delay_goes_by_the_wall_clock(sandbox, saboteur, node):
    job = node.client().start(wait=False, delay_ms=HOUR_S * 1000)["job"]
    node.kill()
    sandbox.new_boot_id()
    saboteur.set_clock(2 * HOUR_S)
    assert node.start().client().request("show", job=job, wait=True)["outcome"] == "ok"


def test_a_job_whose_certificate_seems_expired_waits_for_the_clock(saboteur, node):
    client = node.client()
    call = client.send("start", action="run", delay_ms=1000)
    job = call.read_until("accepted")["job"]
    saboteur.set_clock(20 * 365 * DAY_S)
    assert "has expired" in call.read_until("state")["message"] and not node.runs()
    saboteur.set_clock(0)
    wait_until(lambda: node.runs() == [job], "it to run")
