"""An action is accepted, run and reported on a node where little else works."""

import contextlib
import json
import os
import pwd
import re
import socket
import subprocess
from pathlib import Path

import pytest

from harness import TOP, alive, isolate, job_id, wait_until

MEND = {"mend": "echo mended"}
CAP_SYS_RESOURCE = 24


def mend(lab, *words):
    """Through the real tool."""
    result = lab.admin().json("do", "mend", "web01", *words).check(0).result
    assert (result["outcome"], result["stdout"]) == ("ok", "mended\n")
    return result


def test_every_lookup_hangs(lab, sandbox):
    user = pwd.getpwnam("daemon")
    node = lab.node(start=False, actions={
        **MEND, "ids": {"command": "grep -E ^(Uid|Gid) /proc/self/status", "user": "daemon"},
        "bash": "#!/bin/bash\necho mended"})  # which looks its user up, unless it is told SHELL
    admin = lab.admin()
    lookups = [("passwd", "root"), ("group", "root"), ("hosts", "localhost")]
    for lookup in lookups:
        lab.run(["getent", *lookup]).check(0)

    # glibc opens this file for every lookup, and opening a FIFO that nobody writes never returns.
    os.unlink("/etc/nsswitch.conf")
    os.mkfifo("/etc/nsswitch.conf")
    # For whoever goes past NSS: a name server that never answers.
    dns = lab.cleanup.enter_context(socket.socket(socket.AF_INET, socket.SOCK_DGRAM))
    dns.bind(("127.0.0.1", 53))
    hung = [lab.spawn(["getent", *lookup]) for lookup in lookups]

    node.start()
    mend(lab)
    ids = admin.json("do", "ids", "web01").check(0).result["stdout"].split()
    assert ids == ["Uid:", *[str(user.pw_uid)] * 4, "Gid:", *[str(user.pw_gid)] * 4]
    assert admin.json("do", "bash", "web01").check(0).result["stdout"] == "mended\n"
    for command in ("ping", "status", "facts"):
        admin.json(command, "web01").check(0)
    node.roused("--request", "run").check(0)
    wait_until(node.runs, "the local request to run")
    node.configure(listener={"groups": "web"})
    node.wait_log("reloaded")
    mend(lab)

    with pytest.raises(BlockingIOError):
        dns.recv(512, socket.MSG_DONTWAIT)
    with pytest.raises(subprocess.TimeoutExpired):
        hung[0].popen.wait(0.5)
    assert [process.status for process in hung] == [None] * len(lookups)


class Disks:
    """A node whose state_dir and runtime_dir are each on a small filesystem of their own."""

    def __init__(self, lab, sandbox):
        self.sandbox, self.gate = sandbox, lab.gate()
        self.disk, self.memory = sandbox.tmpfs(lab.dir / "disk"), sandbox.tmpfs(lab.dir / "memory")
        self.ran = lab.write("ran", "")
        note = f'echo "$ROUSE_JOB" >> {self.ran}'
        self.node = lab.node(
            start=False, listener={"state_dir": self.disk / "s", "runtime_dir": self.memory / "r"},
            actions={"mend": f"{note}; echo mended", "run": {
                "command": lab.script("run", f"{note}; seq 3000; {self.gate.command}; seq 9000"),
                "param.pad": ".*", "optional": "pad"}})
        self.client = self.node.client()

    def spoil(self, how, path=None):
        path = path or self.disk
        if how == "read-only":
            self.sandbox.read_only(path)
            return
        self.sandbox.fill(path)
        if how == "out of inodes":
            status = os.statvfs(path)
            isolate.mount("none", path, flags=isolate.MS_REMOUNT,
                          options=f"nr_inodes={status.f_files - status.f_ffree}")

    def heal(self):
        isolate.mount("none", self.disk, flags=isolate.MS_BIND | isolate.MS_REMOUNT)
        isolate.mount("none", self.disk, flags=isolate.MS_REMOUNT, options="nr_inodes=1000")
        (self.disk / "ballast").unlink(missing_ok=True)

    def reboot(self):
        self.node.kill(runs=True)
        self.sandbox.tmpfs(self.memory)
        self.sandbox.new_boot_id()
        self.heal()
        self.node.start()

    def runs(self):
        return self.ran.read_text().split()

    def queue_behind_a_run(self):
        """The id and the connection of a job that waits."""
        self.client.start(wait=False)
        self.gate.wait()
        job = job_id()
        waiting = self.client.send("start", action="run", job=job)
        assert waiting.read_until("accepted")["state"] == "waiting"
        return job, waiting


@pytest.fixture
def disks(lab, sandbox):
    return Disks(lab, sandbox)


WHOLE_OUTPUT = "".join(f"{number}\n" for last in (3000, 9000) for number in range(1, last + 1))
FAULTS = ["full", "out of inodes", "read-only"]


@pytest.mark.parametrize("how", FAULTS)
@pytest.mark.parametrize("when", ["before the first start", "before a restart", "while serving"])
def test_the_disk_fails(lab, disks, how, when):
    node, client, old = disks.node, disks.client, job_id()
    if when != "before the first start":
        node.start()
        assert "volatile" not in client.start("mend", job=old)
    if when == "before a restart":
        node.stop()
    disks.spoil(how)
    if not node.running:
        node.start()

    job = job_id()
    reply = client.start("mend", job=job)
    assert (reply["outcome"], reply.stdout) == ("ok", "mended\n")
    assert reply["volatile"] and reply.lines[0]["volatile"]
    assert "lasts only until a reboot" in node.log()
    audited = node.audit(disks.disk / "s/audit.log") + node.audit(disks.memory / "r/audit.log")
    assert [line["event"] for line in audited if line["job"] == job] == ["decision", "result"]

    node.restart()
    for resent in disks.runs():
        assert client.start("mend", job=resent).stdout == "mended\n"
    assert disks.runs() == ([job] if when == "before the first start" else [old, job])
    shown = lab.admin().run("do", "mend", "web01").check(0)
    assert "reboot" in shown.stdout + shown.stderr


@pytest.mark.parametrize("how", FAULTS)
def test_records_go_back_to_a_disk_that_has_healed(disks, how):
    disks.spoil(how)
    disks.node.start()
    assert disks.client.start("mend")["volatile"]
    disks.heal()
    reply = disks.client.start("mend")
    assert reply["outcome"] == "ok" and "volatile" not in reply


@pytest.mark.parametrize("how", FAULTS)
def test_the_disk_fails_in_mid_run(disks, how):
    disks.node.start()
    job = job_id()
    running = disks.client.send("start", action="run", job=job)
    disks.gate.wait()
    disks.spoil(how)
    disks.gate.open()
    for reply in (running.finish(), disks.client.request("show", job=job)):
        assert (reply["outcome"], reply["volatile"], reply.stdout) == ("ok", True, WHOLE_OUTPUT)
    disks.reboot()
    disks.client.start(job=job)
    assert disks.runs() == [job]


@pytest.mark.parametrize("how", ["full", "out of inodes"])
def test_the_disk_fills_under_a_waiting_job(disks, how):
    disks.node.start()
    job, waiting = disks.queue_behind_a_run()
    disks.spoil(how)
    disks.gate.open()
    reply = waiting.finish()
    assert (reply["outcome"], reply["volatile"], reply.stdout) == ("ok", True, WHOLE_OUTPUT)
    disks.reboot()
    disks.client.start(job=job)
    assert disks.runs().count(job) == 1


@pytest.mark.parametrize("outcome", ["busy", "cancelled"])
@pytest.mark.parametrize("heals_first", [False, True])
def test_the_disk_turns_read_only_under_a_waiting_job(lab, disks, outcome, heals_first):
    """Its record says for good that it waits, so to run it now could be to run it twice."""
    disks.node.start()
    job, waiting = disks.queue_behind_a_run()
    disks.spoil("read-only")
    if outcome == "cancelled":
        disks.client.request("cancel", job=job)
    disks.gate.open()
    reply = waiting.finish()
    assert (reply["outcome"], reply["volatile"]) == (outcome, True)
    assert "may yet start after a reboot" in reply["message"]
    mend(lab)
    if heals_first:
        disks.heal()
    disks.node.restart()
    assert disks.client.start(job=job)["outcome"] == outcome and job not in disks.runs()
    disks.reboot()
    disks.client.start(job=job)
    assert disks.runs().count(job) == (not heals_first)


def test_a_hold_is_renewed_and_released_on_a_disk_that_turned_read_only(disks):
    disks.node.start()
    hold = {"job": job_id(), "reason": "deploy", "for_ms": 600000}
    assert disks.client.request("hold", **hold)["outcome"] == "ok"
    disks.spoil("read-only")
    assert disks.client.request("hold", **hold, renew=True)["outcome"] == "ok"
    assert disks.client.start()["outcome"] == "held"
    assert disks.client.request("release", holds=[hold["job"]])["outcome"] == "ok"
    disks.gate.open()
    assert disks.client.start()["outcome"] == "ok"


@pytest.mark.parametrize("how", FAULTS)
def test_nothing_runs_that_cannot_be_recorded_anywhere(lab, disks, how):
    disks.node.start()
    disks.spoil(how)
    disks.spoil(how, disks.memory)
    result = lab.admin().json("do", "mend", "web01").check(1).result
    assert result["outcome"] == "busy" and "no room to record" in result["message"]
    assert str(disks.disk) in result["message"] and str(disks.memory) in result["message"]
    assert disks.client.request("status")["outcome"] == "ok"
    disks.heal()
    disks.node.restart()
    assert disks.runs() == []
    mend(lab)


def test_a_disable_is_not_renewed_unless_that_can_be_recorded(disks):
    disks.node.set_acl("[allow alice]\nwho = alice\ngroups = all\nactions = disable\n")
    client = disks.node.start().client()
    assert client.request("disable", job=job_id(), reason="first")["outcome"] == "ok"
    for path in (disks.disk, disks.memory):
        disks.spoil("full", path)
    assert client.request("disable", job=job_id(), reason="second")["outcome"] == "busy"
    assert client.request("status")["info"]["disable"]["reason"] == "first"


def test_a_waiting_job_stays_cancelled_though_that_could_not_be_recorded(disks):
    disks.node.start()
    job, waiting = disks.queue_behind_a_run()
    with open(disks.disk / "s/open" / job, "ab") as record:  # to the very end of its last block
        record.write(b"\n" * (-record.tell() % os.statvfs(disks.disk).f_bsize))
    disks.spoil("full")
    disks.spoil("full", disks.memory)
    disks.client.request("cancel", job=job)
    assert waiting.finish()["outcome"] == "cancelled"
    disks.gate.open()
    disks.reboot()
    disks.client.start(job=job)
    assert job not in disks.runs()


def test_audit_lines_cannot_fill_the_runtime_directory(lab, disks):
    disks.spoil("read-only")
    disks.sandbox.tmpfs(disks.memory, "3m")
    disks.node.start()
    for _ in range(60):
        assert disks.client.start("mend", params={"x": "x" * 60000})["outcome"] == "invalid"
    job = mend(lab)["job"]
    assert disks.node.audit(disks.memory / "r/audit.log")[-1]["job"] == job


def read_all(syslog):
    lines = []
    with contextlib.suppress(BlockingIOError):
        while True:
            lines.append(syslog.recv(65536, socket.MSG_DONTWAIT).decode())
    return lines


def test_syslog_is_not_reading(lab):
    path = lab.dir / "log"
    syslog = lab.cleanup.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
    syslog.bind(str(path))
    node = lab.node(actions=MEND, listener={"syslog": path})
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
        with pytest.raises(BlockingIOError):
            for _ in range(100000):
                sender.sendto(b".", socket.MSG_DONTWAIT, str(path))
        unheard = mend(lab)["job"]
    assert set(read_all(syslog)) == {"."}
    assert [line["job"] for line in node.audit()] == [unheard] * 2

    mend(lab, "--reason", "nscd is wedged")
    heard = [line.partition(": ") for line in read_all(syslog)]
    assert {tag for tag, _, _ in heard} == {f"<86>roused[{node.warden}]"}  # authpriv.info
    assert [json.loads(text) for _, _, text in heard] == node.audit()[2:]
    assert node.audit()[2]["reason"] == "nscd is wedged"


@pytest.mark.parametrize("kind", ["pipe", "journal"])
def test_stderr_is_not_being_read(lab, kind):
    reader, writer = os.pipe() if kind == "pipe" else [end.detach() for end in socket.socketpair()]
    for end in (reader, writer):
        lab.cleanup.callback(os.close, end)
        os.set_blocking(end, False)
    with pytest.raises(BlockingIOError):
        for _ in range(100000):
            os.write(writer, b"." * 4096)
    os.set_blocking(writer, True)
    node = lab.node(start=False, actions=MEND)
    node.launch(stderr=writer)
    admin = lab.admin()
    wait_until(lambda: admin.json("ping", "web01").status == 0, "the listener")
    mend(lab)

    def read():
        with contextlib.suppress(BlockingIOError):
            return os.read(reader, 1 << 20)

    assert set(b"".join(iter(read, None))) == set(b".")
    node.configure()
    assert b"log lines were lost" in wait_until(read, "the log to go on")


def test_a_convergence_run_is_stuck(lab):
    gate = lab.gate()
    node = lab.node(actions={**MEND, "run": f"trap '' TERM; {gate.command}"})
    client = node.client()
    client.start(wait=False)
    [stuck] = gate.wait()
    assert client.start(wait=False)["message"] == "waiting for the run under way"
    mend(lab)
    assert alive(stuck) and gate.arrivals() == [stuck]


def test_every_core_is_saturated(lab):
    node = lab.node(start=False, actions=MEND)
    cores = sorted(os.sched_getaffinity(0))[:2]
    pinned = ["taskset", "--cpu-list", ",".join(map(str, cores))]
    node.wrapper = pinned
    node.start()
    hogs = [lab.spawn([*pinned, "timeout", "60", "sh", "-c", "echo; while :; do :; done"])
            for _ in range(2 * len(cores))]
    wait_until(lambda: all(hog.stdout for hog in hogs), "the hogs")
    mend(lab)
    assert [hog.status for hog in hogs] == [None] * len(hogs)


@pytest.mark.isolated
@pytest.mark.parametrize("directive", ["nocreate", "create", "copytruncate"])
def test_the_audit_file_survives_logrotate(lab, directive):
    log = lab.directory("log") / "audit.log"
    node = lab.node(actions=MEND, listener={"audit_log": log})
    shipped = (TOP / "conf/service/roused.logrotate").read_text()
    rules = lab.write("rotate.conf",
                      f"{directive}\n" + shipped.replace("/var/log/rouse/audit.log", str(log)))
    before = mend(lab)["job"]
    lab.run(["logrotate", "--force", "--state", lab.dir / "rotate.state", rules]).check(0)
    after = mend(lab)["job"]
    assert [line["job"] for line in node.audit(log.with_name("audit.log.1"))] == [before] * 2
    assert [line["job"] for line in node.audit(log)] == [after] * 2
    assert log.stat().st_mode & 0o777 == 0o600


def may_lower_oom_score():
    capabilities = re.search(r"CapEff:\s*(\w+)", Path("/proc/self/status").read_text())[1]
    return int(capabilities, 16) >> CAP_SYS_RESOURCE & 1


@pytest.mark.isolated
def test_the_listener_is_sheltered_from_the_oom_killer_and_its_runs_are_not(lab):
    """Without CAP_SYS_RESOURCE the kernel refuses, so there this shows only what is asked for."""
    trace = lab.dir / "trace"
    node = lab.node(start=False, actions={"score": {"command": "cat /proc/self/oom_score_adj"}})
    # LeakSanitizer cannot work under a tracer. -D keeps roused our own child.
    node.wrapper = ["strace", "-D", "-f", "-y", "-e", "trace=write", "-o", trace,
                    "-E", "LSAN_OPTIONS=detect_leaks=0"]
    node.start()
    score = int(node.client().start("score").stdout)
    asked = dict(re.findall(r'write\(\d+</proc/(\d+)/oom_score_adj>, "(.*?)"', trace.read_text()))
    assert asked[str(node.warden)] == "-1000"
    assert score >= 0
    if may_lower_oom_score():
        for pid in (node.warden, node.front):
            assert Path(f"/proc/{pid}/oom_score_adj").read_text() == "-1000\n"


def test_status_shows_a_disable_file_that_a_hold_could_not_remove(lab, sandbox):
    state = sandbox.tmpfs(lab.dir / "puppet-state")
    conf = lab.write("puppet/puppet.conf", f"[main]\nvardir = {state}\nstatedir = {state}\n")
    node = lab.node(actions={"run": None}, sections={"puppet": {
        "program": lab.script("agent", "exit 1"), "confdir": conf.parent}})
    client, job = node.client(), job_id()
    assert client.request("hold", job=job, reason="deploy", for_ms=60000)["outcome"] == "ok"
    sandbox.read_only(state)
    client.request("release", holds=[job])
    wait_until(lambda: "could not remove" in client.request("status")["info"].get("disabled", ""),
               "the leftover to show")
