"""A disk that stalls or crawls, or a file that never opens, does not stop the listener."""

import os
import time

import pytest

from harness import alive, is_free, job_id, wait_until
from harness.disk import Disk
from harness.saboteur import Saboteur

PING_S, EMERGENCY_S = 1, 5


class Stalling:
    """A node with these of its paths on a disk that can be frozen."""

    def __init__(self, lab, sandbox, *settings):
        self.sandbox, self.disk, self.gate = sandbox, Disk(sandbox), lab.gate()
        self.notes, self.lock = lab.write("notes", ""), lab.write("engine.lock", "")
        self.memory = sandbox.tmpfs(lab.dir / "memory", "16m")
        note = f"echo $ROUSE_JOB >> {self.notes}"
        chatter = f"echo $$ > {lab.dir}/chatter; while :; do echo more; sleep 0.05; done"
        self.node = lab.node(
            listener={"runtime_dir": self.memory / "r", "audit_log": lab.dir / "audit.log",
                      **{setting: self.disk.path / setting for setting in settings}},
            actions={"mend": f"{note}; echo mended",
                     "run": {"command": lab.script("run", f"{note}; {self.gate.command}"),
                             "lock_file": self.lock},
                     "chatter": {"command": lab.script("chatter.sh", chatter), "timeout": "3s"}})
        self.client, self.frozen = self.node.client(), self.disk.frozen

    def ran(self):
        return self.notes.read_text().split()

    def wait_for_the_disk(self):
        """Until records go to it again, by when what was stuck on it has been done."""
        def is_back():
            reply = self.client.start("mend")
            return reply["outcome"] == "ok" and "volatile" not in reply

        wait_until(is_back, "records to go back to the disk")

    def reboot(self):
        self.node.kill(runs=True)
        self.sandbox.tmpfs(self.memory, "16m")
        self.sandbox.new_boot_id()
        self.node.start()

    def wait_until_idle(self):
        wait_until(lambda: not (info := self.client.request("status")["info"])["waiting"]
                   and not info["running"], "the queue to empty")


def seconds_to_ping(client):
    """The best of three, since a loaded machine can delay any one."""
    def once():
        began = time.monotonic()
        assert client.request("ping")["outcome"] == "ok"
        return time.monotonic() - began

    return min(once() for _ in range(3))


@pytest.mark.parametrize("setting", ["state_dir", "audit_log", "metrics_file"])
def test_pings_and_emergency_actions_are_answered_and_recorded_elsewhere(lab, sandbox, setting):
    site = Stalling(lab, sandbox, setting)
    client, before, job = site.client, job_id(), job_id()
    client.start("mend", job=before)
    with site.frozen():
        began = time.monotonic()
        mending = client.send("start", action="mend", job=job)
        assert seconds_to_ping(client) < PING_S
        reply = mending.finish()
        assert time.monotonic() - began < EMERGENCY_S
        assert (reply["outcome"], reply.stdout) == ("ok", "mended\n")
        assert reply.get("volatile", False) == (setting == "state_dir")
        log = site.memory / "r/audit.log" if setting == "audit_log" else lab.dir / "audit.log"
        wait_until(lambda: [line["event"] for line in site.node.audit(log)
                            if line.get("job") == job] == ["decision", "result"], "the audit")
        for resent in (before, job):
            assert client.start("mend", job=resent).stdout == "mended\n"
        assert client.request("status")["outcome"] == "ok"
    site.wait_for_the_disk()
    site.node.restart()
    assert client.start("mend", job=job).stdout == "mended\n"
    site.reboot()
    site.wait_until_idle()
    assert (site.ran().count(before), site.ran().count(job)) == (1, 1)


def test_a_listener_starts_on_a_stalled_disk(lab, sandbox):
    site = Stalling(lab, sandbox, "state_dir", "audit_log")
    site.node.stop()
    with site.frozen():
        site.node.start()
        reply = site.client.start("mend")
        assert (reply["outcome"], reply["volatile"]) == ("ok", True)
    site.wait_for_the_disk()


def test_a_job_that_could_be_recorded_nowhere_does_not_run_at_the_thaw(lab, sandbox):
    site = Stalling(lab, sandbox, "state_dir", "runtime_dir")
    abandoned, refused = job_id(), job_id()
    with site.frozen():
        site.client.send("start", action="mend", job=abandoned).close()
        reply = site.client.start("mend", job=refused)
        assert reply["outcome"] == "busy" and str(site.disk.path) in reply["message"]
        assert seconds_to_ping(site.client) < PING_S
    site.wait_for_the_disk()
    site.reboot()
    site.wait_until_idle()
    assert not {abandoned, refused} & set(site.ran())


@pytest.mark.parametrize("ending", ["timeout", "cancelled"])
def test_a_run_is_ended_on_time_though_its_output_is_stuck(lab, sandbox, ending):
    site = Stalling(lab, sandbox, "state_dir", "audit_log")
    call = site.client.send("start", action="chatter")
    job = call.read_until("output")["job"]
    pid = int((lab.dir / "chatter").read_text())
    with site.frozen():
        assert alive(pid)
        if ending == "cancelled":
            site.client.send("cancel", job=job).close()
        wait_until(lambda: not alive(pid), "the run to be ended", 20)
        assert call.finish()["outcome"] == ending
    site.wait_for_the_disk()
    assert site.node.restart().client().request("show", job=job)["outcome"] == ending


def test_a_run_that_ends_during_a_stall_is_reported_and_the_next_never_runs_twice(lab, sandbox):
    site = Stalling(lab, sandbox, "state_dir")
    running = site.client.send("start", action="run")
    site.gate.wait()
    waiting = site.client.start(wait=False)["job"]
    with site.frozen():
        site.gate.open()
        assert running.finish()["outcome"] == "ok"
        assert site.client.start("mend")["outcome"] == "ok"
    outcome = site.client.request("show", job=waiting, wait=True)["outcome"]
    site.wait_for_the_disk()
    site.reboot()
    site.wait_until_idle()
    assert (outcome, site.ran().count(waiting)) in (("ok", 1), ("busy", 0))


def test_a_hold_is_renewed_and_released_during_a_stall(lab, sandbox):
    site = Stalling(lab, sandbox, "state_dir")
    hold = {"job": job_id(), "reason": "deploy", "for_ms": 600000}
    assert site.client.request("hold", **hold)["outcome"] == "ok"
    with site.frozen():
        assert site.client.request("hold", **hold, renew=True)["outcome"] == "ok"
        assert site.client.start()["outcome"] == "held"
        assert site.client.request("release", holds=[hold["job"]])["outcome"] == "ok"
        wait_until(lambda: is_free(site.lock), "the engine's lock")
    site.wait_for_the_disk()
    site.reboot()
    assert "hold" not in site.client.request("status")["info"]


def test_a_thousand_sharers_on_a_slow_disk_hold_nobody_up(lab):
    saboteur, gate = Saboteur(lab), lab.gate()
    node = lab.node(env=saboteur.env, actions={"run": gate.command, "mend": "true"})
    client, session, jobs = node.client(), None, []
    client.start(wait=False)
    gate.wait()
    for _ in range(1000):
        with client.connect(session) as connection:
            connection.send({"op": "start", "action": "run", "wait": False})
            jobs.append(connection.read_until("result")["job"])
            session = connection.tls.session
    saboteur.slow_syncs(25)
    before = saboteur.syncs
    gate.open()
    wait_until(lambda: saboteur.syncs > before + 4 or len(gate.arrivals()) > 1, "their turn")
    assert seconds_to_ping(client) < PING_S
    assert client.start("mend")["outcome"] == "ok"
    assert saboteur.syncs - before < EMERGENCY_S * 1000 / 25
    saboteur.slow_syncs(0)
    for job in (jobs[0], jobs[-1]):
        assert client.request("show", job=job, wait=True)["outcome"] == "ok"
    assert len(gate.arrivals()) == 2


@pytest.mark.parametrize("setting, outcome", [
    ("agent_disabled_lockfile", "held"), ("agent_catalog_run_lockfile", None),
    ("lastrunfile", "failed")])
def test_a_fifo_in_place_of_one_of_puppets_files_hangs_nothing(lab, setting, outcome):
    paths = {"vardir": lab.dir / "puppet", "statedir": lab.dir / "puppet",
             "publicdir": lab.dir / "puppet", setting: lab.dir / "puppet/fifo"}
    conf = lab.write("puppet/puppet.conf",
                     "[main]\n" + "".join(f"{key} = {path}\n" for key, path in paths.items()))
    node = lab.node(actions={"run": None, "mend": "true"}, sections={"puppet": {
        "program": lab.script("agent", "exit 1"), "confdir": conf.parent}})
    os.mkfifo(paths[setting])
    client = node.client()
    assert ("disabled" in client.request("status")["info"]) == (outcome == "held")
    run = client.send("start", action="run")
    assert client.start("mend")["outcome"] == "ok"
    if outcome:
        assert run.finish()["outcome"] == outcome


def test_a_waiting_job_starts_though_each_sync_counts_as_a_stall(lab):
    saboteur, gate = Saboteur(lab), lab.gate()
    client = lab.node(env=saboteur.env, actions={"run": gate.command}).client()
    client.start(wait=False)
    gate.wait()
    waiting = client.start(wait=False)["job"]
    saboteur.slow_syncs(2200)
    gate.open()
    assert client.request("show", job=waiting, wait=True)["outcome"] == "ok"
    saboteur.slow_syncs(0)
    assert len(gate.arrivals()) == 2


def test_a_log_file_on_the_stalled_disk_holds_nothing_up(lab, sandbox):
    disk = Disk(sandbox)
    log = disk.path / "log"
    node = lab.node(start=False, listener={"state_dir": disk.path / "state"},
                    wrapper=["sh", "-c", f'exec "$@" 2>>{log}', "sh"])
    node.launch()
    wait_until(lambda: log.exists() and "listening" in log.read_text())
    with disk.frozen():
        assert node.client().request("cancel", job=job_id())["outcome"] in ("cancelled", "unknown")
        assert node.client().request("ping")["outcome"] == "ok"
    wait_until(lambda: "it has stalled" in log.read_text(), "the line that was held up")


def test_memory_is_pruned_while_the_disk_stays_stalled(lab, sandbox):
    site = Stalling(lab, sandbox, "state_dir")
    site.node.configure(listener={"keep_for": "1s"})
    site.node.restart()
    site.client.start("mend")
    time.sleep(1.1)  # so that pruning gets stuck on that job's record
    with site.frozen():
        for _ in ("before pruning is stuck", "after"):
            record = site.memory / "r/jobs" / site.client.start("mend")["job"]
            wait_until(lambda: site.client.start("mend") and not record.stat().st_size
                       or time.sleep(0.2), "it to be pruned", 20)
