"""A moment of I/O errors, or without pids or descriptors, is waited out and costs nothing."""

import contextlib
import errno
import time

import pytest

from harness import ALLOW_ALICE, is_free, job_id, kill, wait_until, write
from harness.saboteur import Call, Saboteur, no_descriptors

ALLOW_BOB = ALLOW_ALICE.replace("alice", "bob")
# Nothing outside shows that a process has run out of descriptors, so that fault lasts this long.
MOMENT_S = 0.5
SHORTAGES = ["pids", "descriptors", "all descriptors but one", "all descriptors but three"]


class Short:
    """A node that can be left short of something."""

    def __init__(self, lab):
        self.saboteur, self.gate = Saboteur(lab), lab.gate()
        self.notes, self.lock = lab.write("notes", ""), lab.write("engine.lock", "")
        script = lab.script("run", f"echo $ROUSE_JOB >> {self.notes}; {self.gate.command}")
        self.node = lab.node(env=self.saboteur.env,
                             actions={"run": {"command": script, "lock_file": self.lock}})
        self.client = self.node.client()

    @contextlib.contextmanager
    def of(self, what):
        if what == "pids":
            fault = self.saboteur.no_pids()
        elif what == "the last pid":
            fault = self.saboteur.no_pids(Call.EXEC_FORK)
        else:
            fault = no_descriptors(self.node, {"one": 1, "three": 3}.get(what.split()[-1], 0))
        with fault:
            yield
            time.sleep(MOMENT_S)

    def ran(self):
        return self.notes.read_text().split()

    def outcome(self, job):
        return self.client.request("show", job=job, wait=True)["outcome"]


@pytest.fixture
def short(lab):
    return Short(lab)


@pytest.mark.parametrize("what", [*SHORTAGES, "the last pid"])
def test_a_scheduled_job_waits_for_the_shortage_to_pass(short, what):
    short.gate.open()
    job = short.client.start(wait=False, delay_ms=1000)["job"]
    with short.of(what):
        time.sleep(1)
    assert (short.outcome(job), short.ran()) == ("ok", [job])


@pytest.mark.parametrize("what", ["pids", "the last pid"])
def test_a_job_that_cannot_fork_has_not_failed(short, what):
    short.gate.open()
    with short.of(what):
        call = short.client.send("start", action="run")
        short.saboteur.wait_for_failure()
    assert (call.finish()["outcome"], len(short.ran())) == ("ok", 1)


@pytest.mark.parametrize("what", SHORTAGES)
def test_a_run_that_ends_during_a_shortage_keeps_its_result(short, what):
    first = short.client.start(wait=False)["job"]
    short.gate.wait()
    second = short.client.start(wait=False)["job"]
    with short.of(what):
        short.gate.open()
    assert [short.outcome(first), short.outcome(second)] == ["ok", "ok"]
    assert short.ran() == [first, second]


@pytest.mark.parametrize("what", SHORTAGES)
@pytest.mark.parametrize("event", ["its keeper dies", "the run before it ends"])
def test_a_hold_outlasts_a_shortage(short, what, event):
    hold = {"job": job_id(), "reason": "deploy", "for_ms": 3600000}
    if event == "its keeper dies":
        assert short.client.request("hold", **hold)["outcome"] == "ok"
    else:
        short.client.start(wait=False)
        short.gate.wait()
        assert short.client.request("hold", **hold, wait=False)["outcome"] == "started"
    keepers = short.node.keepers()
    with short.of(what):
        if event == "its keeper dies":
            kill(*keepers)
        short.gate.open()
    assert short.client.request("hold", **hold, renew=True)["outcome"] == "ok"
    wait_until(lambda: not is_free(short.lock), "the engine's lock to be taken")
    assert short.client.start()["outcome"] == "held"


def outcome(node, caller, action="run"):
    try:
        return node.client(caller).start(action, dry_run=True)["outcome"]
    except OSError:  # the front is being replaced
        return None


@pytest.mark.parametrize("error, call", [
    (errno.EIO, Call.OPEN), (errno.EIO, Call.READ), (errno.EMFILE, Call.OPEN)],
    ids=["EIO at open", "EIO at read", "EMFILE"])
def test_an_acl_that_cannot_be_read_refuses_everyone_and_is_tried_again(lab, error, call):
    saboteur = Saboteur(lab)
    node = lab.node(env=saboteur.env)
    with saboteur.failing(node.acl, error, call):
        node.set_acl(ALLOW_BOB)
        node.wait_log("ERROR")
        assert "ok" not in (outcome(node, "alice"), outcome(node, "bob"))
    wait_until(lambda: outcome(node, "bob") == "ok", "the ACL to be read again", 20)
    assert outcome(node, "alice") == "denied"


def test_an_acl_that_changes_while_there_are_no_descriptors_is_taken_up(short):
    with short.of("descriptors"):
        short.node.set_acl(ALLOW_BOB)
    wait_until(lambda: outcome(short.node, "bob") == "ok", "the ACL to be read again", 20)
    assert outcome(short.node, "alice") == "denied"


@pytest.mark.parametrize("name", ["roused.conf", "actions.d/greet.conf"])
def test_other_files_are_tried_again_too(lab, name):
    saboteur = Saboteur(lab)
    node = lab.node(env=saboteur.env)
    path = node.dir / name
    before = path.read_text() if path.exists() else ""
    with saboteur.failing(path, errno.EIO):
        write(path, f"{before}[action greet]\ncommand = true\n")
        node.wait_log("ERROR")
    wait_until(lambda: outcome(node, "alice", "greet") == "ok", "the file to be read again", 20)


@pytest.mark.parametrize("error", [errno.EIO, errno.EMFILE], ids=errno.errorcode.get)
def test_a_record_that_cannot_be_read_is_not_taken_for_no_record(lab, error):
    saboteur = Saboteur(lab)
    node, job = lab.node(env=saboteur.env), job_id()
    client = node.client()
    client.start(job=job)
    node.restart()
    with saboteur.failing(node.state_dir, error):
        resent = client.send("start", action="run", job=job)
        saboteur.wait_for_failure()
        time.sleep(MOMENT_S)
    resent.finish()
    assert client.request("show", job=job)["outcome"] == "ok" and node.runs() == [job]


def test_open_jobs_that_cannot_be_read_at_a_start_are_not_forgotten(lab):
    saboteur, gate = Saboteur(lab), lab.gate()
    node = lab.node(env=saboteur.env, actions={"run": gate.command, "mend": "true"})
    client = node.client()
    first = client.start(wait=False)["job"]
    gate.wait()
    later = client.start("mend", wait=False, delay_ms=300)["job"]
    node.stop()
    with saboteur.failing(node.state_dir / "open", errno.EIO):
        node.start()
        assert "cannot be read" in client.request("status")["info"]["trouble"][0]
        assert client.request("show", job=first)["outcome"] == "unknown"
        hold = {"job": job_id(), "reason": "deploy", "for_ms": 9000}
        assert client.request("hold", **hold)["outcome"] in ("busy", "unknown")
        second = client.start(wait=False)
        assert "earlier runs" in second["message"]
        assert client.start("mend")["outcome"] == "ok"
    wait_until(lambda: client.request("show", job=later)["outcome"] == "ok", "the delayed job")
    assert len(gate.arrivals()) == 1
    gate.open()
    for job in (first, second["job"]):
        assert client.request("show", job=job, wait=True)["outcome"] == "ok"
    assert len(gate.arrivals()) == 2


def test_a_short_max_wait_is_not_used_up_by_a_restart(lab):
    node = lab.node(actions={"run": {"command": "true", "max_wait": "0s"}})
    job = node.client().start(wait=False, delay_ms=300)["job"]
    node.stop()
    time.sleep(0.3)
    assert node.start().client().request("show", job=job, wait=True)["outcome"] == "ok"


def test_without_inotify_an_edited_acl_counts_while_the_configuration_is_broken(lab):
    node = lab.node(wrapper=["strace", "-D", "-o", "/dev/null", "-e", "trace=inotify_init1",
                             "-e", "inject=inotify_init1:error=EMFILE"],
                    env={"LSAN_OPTIONS": "detect_leaks=0"})
    node.wait_log("checked each second")
    write(node.conf, node.conf.read_text() + "nonsense\n")
    node.wait_log("last good configuration")
    node.set_acl(ALLOW_BOB)
    wait_until(lambda: outcome(node, "alice") == "denied", "the ACL to be read again", 20)
