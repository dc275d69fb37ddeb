"""Pacing and output, against real listeners and as the nodes see it."""

import collections
import os
import resource
import signal
import subprocess

import pytest

from harness import wait_until
from harness.journal import Journal
from harness.terminal import Terminal

DENY_ALL = "[allow bob]\nwho = bob\ngroups = all\nactions = *\n"


def start_all(nodes):
    for node in nodes:
        node.launch()
    return [node.wait_ready() for node in nodes]


def test_two_hundred_listeners(lab):
    journal, gate = Journal(lab), lab.gate()
    names = [f"web{number:03}" for number in range(1, 201)]
    dead, hung, denied, failing = names[20::40], names[10:12], names[25::50], names[30::60]
    start_all([node for node in [
        lab.node(name, start=False, groups=["web"], **({"acl": DENY_ALL} if name in denied else {}),
                 actions={"run": journal.action(
                     name, "echo full >&2; exit 3" if name in failing else gate.command)})
        for name in names] if node.name not in dead])
    for node in lab.all_nodes:
        if node.name in hung:
            os.kill(node.front, signal.SIGSTOP)
    admin = lab.admin()

    canary = admin.json("run", failing[0], "@web", "--canary", "1").check(1)
    assert journal.began() == [failing[0]]
    assert canary.summary["counts"] == {"failed": 1, "skipped": 199}
    assert not any(node.audit() for node in lab.all_nodes if node.name != failing[0])

    journal.clear()
    rollout = admin.spawn("run", "--json", "@web", "--parallel", "8", "--connect-timeout", "5")
    gate.wait(8)
    gate.open()
    rollout.check(1)
    for node in lab.all_nodes:
        if node.name in hung:
            os.kill(node.front, signal.SIGCONT)
    assert journal.peak() == 8
    assert rollout.outcomes == {
        **dict.fromkeys(names, "ok"), **dict.fromkeys(dead + hung, "unreachable"),
        **dict.fromkeys(denied, "denied"), **dict.fromkeys(failing, "failed")}
    assert rollout.summary["counts"] == collections.Counter(rollout.outcomes.values())
    assert sorted(journal.began()) == sorted({*names} - {*dead, *hung, *denied})


def test_a_rolling_reboot_waits_for_each_node_to_be_back(lab, sandbox):
    journal = Journal(lab)
    nodes = start_all([lab.node(name, start=False, actions={
        "reboot": journal.action(name, reboots=True, parallel=1, max_fail=0)})
        for name in ("db1", "db2")])
    rollout = lab.admin().spawn("do", "reboot", "@all", "--wait-back", "--json")
    for done, node in enumerate(nodes):
        wait_until(lambda: f"-{node.name}" in journal.entries())
        node.kill(runs=True)
        assert len(journal.began()) == done + 1 and len(rollout.results) == done
        sandbox.new_boot_id()
        node.start()
    assert rollout.check().summary["counts"] == {"ok": 2} and journal.began() == ["db1", "db2"]


def paced_fleet(lab):
    journal = Journal(lab)
    start_all([lab.node(name, start=False, actions={
        "reboot": journal.action(name, reboots=True, parallel=1, max_fail=0),
        "upgrade": journal.action(name, parallel=2)}) for name in ("db1", "db2", "db3")])
    return lab.admin(trigger={"parallel": 5}), journal


def test_a_pace_that_nothing_would_keep_is_refused(lab):
    admin, journal = paced_fleet(lab)
    for words, remedy in [
            ("reboot", "add --wait-back"), ("reboot --max-fail 1 --quorum 2", "add --wait-back"),
            ("reboot --canary 1", "add --wait-back"), ("reboot --no-wait", "--wait-back instead"),
            ("upgrade --no-wait", "wait for the results"),
            ("upgrade --in 1ms", "2 hosts at a time"),
            ("upgrade --splay 0", "all 3 would go at once")]:
        done = admin.run("do", *words.split(), "@all").check(2)
        assert remedy in done.stderr and "--splay" in done.stderr and not done.stdout
    assert admin.json("do", "reboot", "@all").check(2).summary["counts"] == {"skipped": 3}
    assert admin.json("jobs").lines == [] and journal.began() == []


@pytest.mark.parametrize("words, count", [
    ("reboot db1", 1), ("reboot @all --yes", 3), ("reboot @all --parallel 3", 3),
    ("upgrade db1 db2 --no-wait", 2), ("upgrade @all --splay 1ms", 3)])
def test_a_pace_may_be_given_up_on_purpose(lab, words, count):
    admin, journal = paced_fleet(lab)
    assert admin.json("do", *words.split()).check().summary["counts"] == {"started": count}
    wait_until(lambda: len(journal.entries()) == 2 * count)


@pytest.fixture(scope="module")
def shared(module_lab):
    lab = module_lab
    journal, gate = Journal(lab), lab.gate()
    for number in range(1, 13):
        name = f"web{number:02}"
        odd = "echo no space >&2; exit 3" if number == 3 else "echo fine; echo done"
        lab.node(name, start=False, groups=["web"], actions={
            "run": journal.action(name), "odd": journal.action(name, odd),
            "slow": journal.action(name, gate.command),
            "first-slow": journal.action(name, gate.command if number == 1 else "true"),
            "risky": journal.action(name, odd, parallel=1, max_fail=0),
            "loud": "seq 30000", "live": f"echo early; {gate.command}; echo late"})
    start_all(lab.all_nodes)
    return lab, journal, gate


@pytest.fixture
def fleet(shared):
    lab, journal, gate = shared
    journal.clear()
    gate.close()
    yield lab.admin(), journal, gate
    gate.open()
    wait_until(lambda: len(journal.entries()) == 2 * len(journal.began()), "the runs to end")


def test_one_slow_host_never_idles_the_window(fleet):
    admin, journal, gate = fleet
    rollout = admin.spawn("do", "first-slow", "@web", "--parallel", "2", "--json")
    wait_until(lambda: len(rollout.results) == 11)
    gate.open()
    assert rollout.check().summary["counts"] == {"ok": 12} and journal.peak() == 2


def test_a_batch_ends_before_the_next_begins(fleet):
    admin, journal, _ = fleet
    admin.run("run", "@web", "--canary", "1", "--batch", "50%", "--batch-wait", "10ms").check()
    stages = [(int(entry[-2:]) + 4) // 6 for entry in journal.entries()]
    assert stages == [0] * 2 + [1] * 12 + [2] * 10


def test_max_fail_stops_launching_and_shows_the_failure(fleet):
    admin, journal, _ = fleet
    done = admin.run("do", "odd", "@web", "-p", "1", "--max-fail", "0").check(1)
    assert journal.began() == ["web01", "web02", "web03"]
    assert "    no space\n" in done.stdout and "web[04-12]: skipped" in done.stdout
    tolerant = admin.json("do", "odd", "@web", "-p", "1", "--max-fail", "1").check(1)
    assert tolerant.summary["counts"] == {"ok": 11, "failed": 1}


def test_only_a_flag_overrides_an_actions_pace(fleet):
    admin, journal, _ = fleet
    admin.configure(trigger={"parallel": 12, "max_fail": 5})
    paced = admin.json("do", "risky", "@web").check(1)
    assert paced.summary["counts"] == {"ok": 2, "failed": 1, "skipped": 9}
    assert journal.peak() == 1 and admin.json("show", "last").outcomes == paced.outcomes
    journal.clear()
    assert admin.json("do", "risky", "@web", "--max-fail", "1").summary["counts"]["ok"] == 11
    assert journal.peak() == 1


def test_quorum_and_dry_run_start_nothing(fleet):
    admin, journal, _ = fleet
    targets = ["web[01-03]", "127.0.0.1:1"]
    assert admin.json("run", *targets, "--quorum", "100%").check(1).summary["counts"] == {
        "skipped": 3, "unreachable": 1}
    assert admin.json("run", *targets, "--dry-run").summary["counts"] == {"ok": 3, "unreachable": 1}
    assert admin.json("do", "absent", "web01", "--dry-run").result["outcome"] == "invalid"
    assert admin.json("run", "@web", "--where", "kernel=none").check(1).summary["counts"] == {
        "unmatched": 12}
    assert journal.began() == []
    assert admin.json("run", *targets, "--quorum", "75%").summary["counts"] == {
        "ok": 3, "unreachable": 1}


def test_the_window_fits_the_descriptor_limit(fleet):
    admin, _, _ = fleet
    many = "".join(f"n{node.name}-[1:8] address={node.address} port={node.port} "
                   f"certname={node.name}\n" for node in admin.lab.all_nodes)
    admin.set_inventory(many)
    done = admin.json("ping", "@all",
                      preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64)))
    assert done.check().summary["counts"] == {"ok": 96}


def test_the_first_ctrl_c_stops_launching_and_waits(fleet):
    admin, journal, gate = fleet
    rollout = admin.spawn("do", "slow", "@web", "-p", "3", "--json")
    wait_until(lambda: len(journal.began()) == 3)
    os.killpg(rollout.pid, signal.SIGINT)
    wait_until(lambda: "cancel" in rollout.stderr)
    gate.open()
    assert rollout.check(130).summary["counts"] == {"ok": 3, "skipped": 9}
    assert f"show {rollout.summary['job']} --follow" in rollout.stderr


@pytest.mark.parametrize("signals, status", [
    ([signal.SIGINT, signal.SIGINT], 130), ([signal.SIGTERM], 143), ([signal.SIGHUP], 129)])
def test_leaving_at_once_keeps_the_job(fleet, signals, status):
    admin, journal, gate = fleet
    rollout = admin.spawn("do", "slow", "@web", "-p", "2", "--json")
    wait_until(lambda: len(journal.began()) == 2)
    for number in signals:
        rollout.signal(number)
        wait_until(lambda: rollout.stderr or rollout.status)
    assert rollout.check(status).summary["counts"]["skipped"] == 10
    assert {rollout.outcomes["web01"], rollout.outcomes["web02"]} <= {"running", "unknown"}
    gate.open()
    assert admin.json("show", "last", "--follow").summary["counts"] == {"ok": 2, "skipped": 10}


def test_a_closed_pipe_loses_nothing_and_a_stuck_one_yields_to_term(fleet):
    admin, _, _ = fleet
    closed = admin.spawn("do", "loud", "@web", "--stream", "-p", "2", stdout=subprocess.PIPE)
    closed.popen.stdout.readline()
    closed.popen.stdout.close()
    closed.check()
    assert admin.json("jobs").lines[-1]["counts"] == {"ok": 12}
    stuck = admin.spawn("do", "loud", "@web", "--stream", stdout=subprocess.PIPE)
    stuck.popen.stdout.readline()
    stuck.signal(signal.SIGTERM)
    stuck.check(143).popen.stdout.close()
    with open("/dev/full", "w") as full:
        assert "cannot write" in admin.run("ping", "web01", stdout=full).check(1).stderr


def test_like_hosts_fold_and_the_odd_one_comes_last(fleet):
    admin, _, _ = fleet
    done = admin.run("do", "odd", "@web").check(1)
    folded, fine, _, odd, cause = done.stdout.splitlines()
    assert (folded, fine, cause) == ("web[01-02,04-12]: ok", "    fine", "    no space")
    assert odd.startswith("web03: failed") and "3" in odd[6:]
    assert len(admin.run("list", folded.split(":")[0]).stdout.split()) == 11
    start, counts, failure, advice = done.stderr.splitlines()
    assert start == f"rouse: job {advice.split()[-1]} on 12 hosts"
    assert counts.endswith(": 11 ok, 1 failed") and failure.endswith(": no space")
    assert admin.run(*advice.split()[3:], "--json").outcomes == {"web03": "failed"}


def test_stream_feeds_dshbak_and_outdir_saves(fleet):
    admin, _, _ = fleet
    done = admin.run("do", "odd", "@web", "--stream", "--outdir", "saved/here").check(1)
    grouped = admin.lab.run(["dshbak", "-c"], input=done.stdout).check().stdout
    assert [line for line in grouped.splitlines() if "--" not in line] == [
        "web[01-02,04-12]", "fine", "done"]
    assert "web03: no space\n" in done.stderr
    assert (admin.home / "saved/here/web01.stdout").read_text() == "fine\ndone\n"
    assert (admin.home / "saved/here/web03.stderr").read_text() == "no space\n"


def test_one_host_shows_its_output_live(fleet):
    admin, _, gate = fleet
    job = admin.spawn("do", "live", "web01")
    wait_until(lambda: job.stdout == "early\n")
    gate.open()
    assert job.check().stdout == "early\nlate\nweb01: ok\n"


def test_status_facts_actions_and_whoami(fleet):
    admin, _, _ = fleet
    admin.run("run", "web01").check()
    heading, row, dead = admin.run("status", "web01", "127.0.0.1:1").check(1).stdout.splitlines()
    assert row.split()[:3] == ["web01", "idle", "ok"] and "web" in row.split()[-1]
    assert heading.index("STATE") == row.index("idle") == dead.index("unreachable")
    assert os.uname().release in admin.run("facts", "web01").check().stdout
    assert admin.run("facts", "web01", "--fact", "Kernel", "--fact", "nil").stdout.split() == [
        "HOST", "Kernel", "nil", "web01",
        admin.json("facts", "web01").result["info"]["facts"]["kernel"], "-"]
    assert "--parallel 1 --max-fail 0" in admin.run("actions", "@web").check().stdout
    assert admin.run("whoami", "@web").check().stdout == "web[01-12]: ok\n    alice\n"


def test_on_a_terminal_it_asks_first_and_shows_progress(fleet):
    admin, journal, gate = fleet
    terminal = Terminal(admin)
    terminal.type("rouse do first-slow @web; echo status=$?")
    terminal.wait_for("on 12 hosts: web[01-12]")
    terminal.type("n")
    terminal.wait_for("status=2")
    assert journal.began() == []
    terminal.type("clear; rouse do first-slow @web 127.0.0.1:1")
    terminal.wait_for("on 13 hosts")
    terminal.type("y")
    screen = terminal.wait_for("slowest: web01")
    assert "127.0.0.1:1: unreachable" in screen and "\x1b[" in terminal.screen(colours=True)
    terminal.wait_for("12/13")
    gate.open()
    assert "slowest" not in terminal.wait_for("12 ok, 1 unreachable")
    terminal.type("clear; NO_COLOR=1 rouse do odd @web --yes")
    terminal.wait_for("11 ok, 1 failed")
    assert "\x1b[" not in terminal.screen(colours=True)


def test_kick_keeps_its_habits(fleet):
    admin, journal, _ = fleet
    puppetrun = admin.home / "puppetrun"
    puppetrun.symlink_to(admin.run("--version").argv[0])

    def kick(*words):
        return admin.lab.run([puppetrun, *words], env=admin.env)

    assert kick("--test", "-c", "web").check().stdout.count("\n") == 12 and not journal.began()
    assert "warning" not in kick("-f", "--all").check().stderr
    assert journal.began() == sorted(journal.began()) and journal.peak() == 1
    quiet = kick("-p", "10", "--host", "web01", "--host", "web02", "--json").check()
    assert set(quiet.outcomes.values()) == {"started"} and not quiet.stderr
    assert "warning: starting 12 runs" in kick("--class", "web").check().stderr
    assert "webserver" in kick("-dPnf", "-t", "webserver", "127.0.0.1:1").check(3).stderr
    admin.run("run", "@web").check()  # queues behind the runs that were not waited for
