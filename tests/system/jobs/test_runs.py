"""One run on a node: what it inherits, what becomes of its output, and how it is ended."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

from harness import alive, is_free, job_id, kill, wait_until


def pids_in(path, count):
    def listed():
        pids = [int(pid) for pid in path.read_text().split()] if path.exists() else []
        return pids if len(pids) == count else None

    return wait_until(listed, f"{count} pids in {path}")


def stubborn_family(path):
    """A child that ignores TERM, one in another session, and an orphan with no environment."""
    return f"""
        sh -c 'trap "" TERM; echo $$ >> {path}; while :; do sleep 1; done' &
        setsid sh -c 'echo $$ >> {path}; exec sleep 300' &
        (env -i /bin/sh -c 'echo $$ >> {path}; exec sleep 300' &)
        echo $$ >> {path}
        exec sleep 300"""


@pytest.mark.parametrize("script, keys, outcome, code", [
    ("exit 0", {}, "ok", 0),
    ("exit 2", {}, "failed", 2),
    ("exit 2", {"changed_exit": 2}, "changed", 2),
    ("exit 3", {"success_exit": [0, 3]}, "ok", 3),
    ("exit 0", {"success_exit": 3}, "failed", 0),
    ("kill -KILL $$", {"success_exit": [0, 137]}, "failed", None),
])
def test_the_exit_decides_the_outcome(lab, script, keys, outcome, code):
    node = lab.node(actions={"try": {"command": lab.script("try", script), **keys}})
    result = node.client().start("try")
    assert (result["outcome"], result.get("exit_code")) == (outcome, code)


def test_a_program_that_cannot_start_is_named(lab):
    node = lab.node(actions={"gone": {"command": "/nonexistent/tool"},
                             "lost": {"command": "true", "directory": "/nonexistent"}})
    gone, lost = node.client().start("gone"), node.client().start("lost")
    assert gone["outcome"] == lost["outcome"] == "failed"
    assert "/nonexistent/tool: No such file" in gone["message"] and "exit_code" not in gone
    assert "directory" in lost["message"]


def test_a_run_inherits_nothing(lab):
    def spoil():
        os.umask(0o077)
        signal.signal(signal.SIGUSR2, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGALRM})

    node = lab.node(start=False, env={"SECRET": "x", "NOTIFY_SOCKET": "/nonexistent"}, actions={
        "env": {"command": "env", "env.Colour": "deep blue", "param.log-level": "[a-z]+"},
        "state": {"command": "grep -E ^(Umask|SigBlk|SigIgn) /proc/self/status"},
        "files": {"command": "ls -l /proc/self/fd/"},
        "where": {"command": "pwd", "directory": "/usr"}})
    with open(os.devnull) as leaked:
        client = node.start(preexec_fn=spoil, pass_fds=[leaked.fileno()]).client()
    job = job_id()
    reply = client.start("env", job=job, reason="why", params={"log-level": "debug"})
    env = dict(line.split("=", 1) for line in reply.stdout.splitlines())
    assert {name for name in env if not name.startswith("ROUSE_")} == {
        "PATH", "LANG", "SHELL", "HOME", "USER", "LOGNAME", "Colour"}
    assert env.items() >= {"ROUSE_JOB": job, "ROUSE_CALLER": "alice", "ROUSE_ACTION": "env",
                           "ROUSE_REASON": "why", "ROUSE_PARAM_LOG_LEVEL": "debug",
                           "Colour": "deep blue"}.items()
    assert [int(word, 16) for word in client.start("state").stdout.split()[1::2]] == [0x22, 0, 0]
    files = [line.split()[-1] for line in client.start("files").stdout.splitlines()[1:]]
    assert [file.split(":")[0] for file in files[:3]] == ["/dev/null", "pipe", "pipe"]
    assert len(files) == 4  # the fourth is the directory that ls is reading
    assert client.start("where").stdout == "/usr\n"


@pytest.mark.isolated
def test_an_action_runs_as_its_user_with_that_users_groups(lab, sandbox):
    with open("/etc/group", "a") as groups:
        groups.write("helpers:x:4242:root,daemon\n")
    node = lab.node(actions={"who": {"command": "sh -c 'id -u; id -G; echo $HOME'",
                                     "user": "daemon"}})
    assert node.client().start("who").stdout == "1\n1 4242\n/usr/sbin\n"


@pytest.mark.isolated
def test_a_listener_without_root_runs_actions_as_itself_only(lab):
    node = lab.node(as_user="daemon", actions={"me": {"command": "id -un"},
                                               "boss": {"command": "id -un", "user": "root"}})
    assert node.client().start("me").stdout == "daemon\n"
    refused = node.client().start("boss")
    assert refused["outcome"] == "failed" and "not root" in refused["message"]


def test_output_arrives_while_the_run_goes_on(lab):
    gate = lab.gate()
    node = lab.node(actions={"talk": f"echo first; {gate.command}; echo second >&2"})
    call = node.client().send("start", action="talk")
    first = call.read_until("output")
    assert (first["stream"], first["data"]) == ("stdout", "first\n")
    gate.open()
    assert call.finish().stderr == "second\n"
    rest = node.client().request("show", job=first["job"], **{"from": first["next"]})
    assert (rest.stdout, rest.stderr, rest["outcome"]) == ("", "second\n", "ok")


@pytest.mark.parametrize("content", [bytes(range(256)) * 1000, "é€😀".encode() * 30000, b"\xe2\x82"],
                         ids=["binary", "text", "half a character"])
def test_output_is_kept_exactly(lab, content):
    node = lab.node(actions={"dump": {"command": f"cat {lab.write('content', content)}"}})
    reply = node.client().start("dump")
    assert reply.output() == content and "truncated" not in reply


@pytest.mark.parametrize("script", [
    "echo a; echo b >&2", "echo a; sleep 0.1; echo b", "head -c 3900 /dev/zero | tr '\\0' a",
    "head -c 3800 /dev/zero | tr '\\0' a", "head -c 300 /dev/zero"])
def test_short_output_is_the_same_live_as_from_the_record(lab, script):
    def output(reply):
        return [line for line in reply.lines if line["type"] == "output"]

    client, job = lab.node(actions={"say": script}).client(), job_id()
    live = output(client.start("say", job=job))
    assert live and live == output(client.request("show", job=job))
    assert live[1:] == output(client.request("show", job=job, **{"from": live[0]["next"]}))


def test_past_the_cap_the_tail_follows_a_mark(lab):
    node = lab.node(actions={"count": {"command": "seq 500000", "max_output": "10K"}})
    whole = subprocess.run(["seq", "500000"], capture_output=True, check=True).stdout
    reply = node.client().start("count")
    cut = len(whole) - 10240 - 65536
    mark = f"\n[rouse: {cut} bytes of output cut here]\n".encode()
    assert reply.output() == whole[:10240] + mark + whole[-65536:]
    assert (reply["outcome"], reply["truncated"]) == ("ok", True)


def test_a_reader_that_stalls_blocks_no_run(lab):
    node = lab.node(actions={"flood": {"command": "sh -c 'yes a-line-of-text | head -c 10000000'",
                                       "max_output": "16M"}})
    stalled = node.client().send("start", action="flood")
    wait_until(lambda: any(line["event"] == "result" for line in node.audit()), "the result")
    assert node.client().request("ping")["outcome"] == "ok"
    assert len(stalled.finish().output()) == 10000000


@pytest.mark.parametrize("ending", ["timeout", "cancelled"])
def test_an_ended_run_leaves_nothing_behind(lab, ending):
    listed = lab.dir / "pids"
    node = lab.node(actions={"hang": {
        "command": lab.script("hang", stubborn_family(listed)), "kill_after": "200ms",
        "timeout": "2s" if ending == "timeout" else "5m"}})
    bystander = lab.spawn(["sleep", "300"])
    call = node.client().send("start", action="hang")
    job = call.read_until("accepted")["job"]
    pids = pids_in(listed, 4)
    if ending == "cancelled":
        assert node.client().request("cancel", job=job)["outcome"] == "cancelled"
    assert call.finish()["outcome"] == ending
    assert not any(Path(f"/proc/{pid}").exists() and alive(pid) for pid in pids)
    assert bystander.status is None


def test_term_comes_first_and_a_clean_exit_after_it_is_no_success(lab):
    gate = lab.gate()
    node = lab.node(actions={"polite": {"kill_after": "5m", "command": lab.script(
        "polite", f"trap 'echo tidied; exit 0' TERM; {gate.command}")}})
    job = node.client().start("polite", wait=False)["job"]
    gate.wait()
    assert node.client().request("cancel", job=job)["outcome"] == "cancelled"
    assert node.client().request("show", job=job).stdout == "tidied\n"


def test_a_daemon_left_behind_lives_and_the_job_ends(lab):
    gate, listed = lab.gate(), lab.dir / "pids"
    node = lab.node(actions={"launch": f"""
        setsid sh -c '{gate.command}; echo still here; echo $$ > {listed}; exec sleep 300' &"""})
    assert node.client().start("launch")["outcome"] == "ok"
    gate.open()
    [daemon] = pids_in(listed, 1)  # so writing to the run's old stdout did not kill it
    os.kill(daemon, signal.SIGKILL)
    wait_until(lambda: not node.keepers(), "the keeper to go")


def test_a_dead_keepers_family_is_ended_before_the_next_run(lab):
    listed = lab.dir / "pids"
    script = lab.script("run", f"""
        if [ -e {listed} ]; then
            for pid in $(cat {listed}); do cut -d ' ' -f 3 /proc/$pid/stat; done | grep -v Z
            exit 0
        fi
        {stubborn_family(listed)}""")
    node = lab.node(actions={"run": {"command": script, "kill_after": "200ms"}})
    first = node.client().send("start", action="run")
    pids_in(listed, 4)
    second = node.client().send("start", action="run")
    assert second.read_until("accepted")["state"] == "waiting"
    os.kill(node.keepers()[0], signal.SIGKILL)
    assert first.finish()["outcome"] == "interrupted"
    survivors = second.finish()
    assert (survivors["outcome"], survivors.stdout) == ("ok", "")


DRIBBLE = """\
import fcntl, os, termios
for _ in range(200000):
    os.write(1, b"x")
    while any(fcntl.ioctl(1, termios.FIONREAD, bytes(4))):
        os.sched_yield()
os.write(1, b"end")
"""


def test_a_run_that_writes_byte_by_byte_does_not_outgrow_the_tool(lab):
    script = lab.write("dribble.py", DRIBBLE)
    lab.node(actions={"run": {"command": f"python3 {script}", "max_output": "16M"}})
    result = lab.admin().json("run", "@all").result
    assert (result["outcome"], result["stdout"][-4:]) == ("ok", "xend")


def test_no_run_starts_while_a_twice_orphaned_one_lives(lab):
    gate = lab.gate()
    script = lab.script("run", f"trap '' TERM; {gate.command}")
    node = lab.node(actions={"run": {"command": script, "kill_after": "10m"}})
    first = node.client().send("start", action="run")
    [orphan] = gate.wait()
    second = node.client().send("start", action="run")
    second.read_until("accepted")
    for deaths in (1, 2):
        kill(*wait_until(node.keepers, "a keeper"))
        wait_until(lambda: node.log().count("ending what it started") == deaths
                   or len(gate.arrivals()) > 1, "the listener to notice")
        assert alive(orphan) and gate.arrivals() == [orphan]
    gate.open()
    assert [first.finish()["outcome"], second.finish()["outcome"]] == ["interrupted", "ok"]


def test_cron_stays_out_while_an_orphaned_run_is_being_ended(lab):
    gate, lock, told = lab.gate(), lab.write("engine.lock", ""), lab.dir / "told"
    script = lab.script("run", f"trap ': > {told}' TERM; sleep 600 & wait; {gate.command}")
    node = lab.node(actions={"run": {"command": script, "kill_after": "10m", "lock_file": lock}})
    running = node.client().send("start", action="run")
    wait_until(lambda: any(found.name == "sleep" for found in lab.processes()), "the run")
    kill(*node.keepers())
    gate.wait()
    assert told.exists() and not is_free(lock)
    gate.open()
    assert running.finish()["outcome"] == "interrupted" and is_free(lock)


@pytest.mark.parametrize("name", ["roused", "roused-front", "rouse-keeper", "rouse-hold"])
def test_a_process_is_not_spared_for_its_name(lab, name):
    listed = lab.dir / "pids"
    impostor = lab.script(name, f"echo $$ >> {listed}; sleep 600 & echo $! >> {listed}; wait")
    client = lab.node(actions={"run": f"setsid {impostor} & wait"}).client()
    job = client.start(wait=False)["job"]
    pids = pids_in(listed, 2)
    assert Path(f"/proc/{pids[0]}/comm").read_text() == f"{name}\n"
    assert client.request("cancel", job=job)["outcome"] == "cancelled"
    assert not any(map(alive, pids))
