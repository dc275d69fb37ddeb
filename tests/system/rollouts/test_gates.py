"""--before, --after, --check and --confirm."""

import os
import signal

import pytest

from harness import alive, wait_until
from harness.fleet import Fleet
from harness.terminal import Terminal

CHECK = ["--check", "healthy"]


@pytest.fixture(scope="module")
def shared(module_lab):
    return Fleet(module_lab, 4, primaries=(4,))


@pytest.fixture
def fleet(shared):
    yield shared
    shared.reset()


def through(name, outcome="ok"):
    return [f"before:{name}", f"+{name}", f"-{name}", f"after:{name}:{outcome}"]


def test_a_host_keeps_its_slot_until_it_is_healthy_and_put_back(fleet):
    admin = fleet.lab.admin(trigger={"parallel": 20})
    fleet.mark("sick", "app1")
    rollout = admin.spawn("do", "bounce", "app[1-2]", *fleet.journal.hooks(), *CHECK)
    wait_until(lambda: len(fleet.checks()) >= 2)
    assert fleet.journal.entries() == through("app1")[:3]
    assert admin.json("show", "last", "app1").result["outcome"] == "running"
    fleet.mend()
    rollout.check()
    assert fleet.journal.entries() == through("app1") + through("app2")


def test_a_host_that_stays_sick_has_failed_for_everyone(fleet):
    alice, bob = fleet.lab.admin(), fleet.lab.admin("bob")
    fleet.mark("sick", "app2")
    done = alice.json("do", "bounce", "app[1-3]", *fleet.journal.hooks(), *CHECK,
                      "--check-for", "50ms", "--max-fail", "0").check(1)
    assert fleet.journal.entries() == through("app1") + through("app2", "failed")
    sick, job = done.results["app2"], done.summary["job"]
    assert sick["message"].startswith("--check did not pass within 50ms (failed: ")
    assert sick["stderr"] == "no answer\n"
    assert bob.json("show", job, "app[1-2]").outcomes == {"app1": "ok", "app2": "failed"}
    assert bob.json("resume", job, "app[1-3]", "--yes", "--no-gates").outcomes == done.outcomes

    fleet.mend()
    fleet.journal.clear()
    assert alice.json("retry", job).check().outcomes == {"app2": "ok", "app3": "ok"}
    assert fleet.journal.entries() == through("app2") + through("app3")


def test_a_failed_job_is_not_checked_and_a_failed_hook_fails_its_host(fleet):
    fleet.mark("broken", "app3")
    note = f"echo after:$ROUSE_HOST:$ROUSE_OUTCOME >>{fleet.journal.path}"
    done = fleet.lab.admin().json(
        "do", "bounce", "@app", *CHECK,
        "--before", '[ $ROUSE_HOST != app1 ] || { printf "no \\033[2Jsocket" >&2; exit 3; }',
        "--after", f"{note}; echo back; [ $ROUSE_HOST != app2 ]").check(1)
    assert fleet.journal.entries() == [
        "after:app1:failed", *through("app2")[1:], *through("app3", "failed")[1:],
        *through("app4")[1:]]
    assert done.outcomes == {"app1": "failed", "app2": "failed", "app3": "failed", "app4": "ok"}
    assert [done.results[name]["message"] for name in ("app1", "app2")] == [
        "--before exited 3", "--after exited 1"]
    assert done.results["app1"]["stderr"] == "no \x1b[2Jsocket"
    assert "rouse: app4: --after: back\n" in done.stderr and fleet.checks() == ["app2", "app4"]


def test_no_hook_runs_for_a_host_that_would_not_run_the_job_or_its_check(fleet):
    admin, hooks = fleet.lab.admin(), fleet.journal.hooks()
    fleet.nodes["app2"].stop()
    assert admin.json("do", "bounce", "app[2-4]", "--where", "groups=standby", *hooks).outcomes == {
        "app2": "unreachable", "app3": "ok", "app4": "unmatched"}
    assert admin.json("do", "absent", "app1", *hooks).result["outcome"] == "invalid"
    mistyped = admin.json("do", "bounce", "app1", "--check", "healthy prot=80", *hooks).result
    assert mistyped["outcome"] == "invalid" and mistyped["message"].startswith("--check: ")
    admin.run("do", "bounce", "app1", "--dry-run", *hooks, *CHECK).check()
    assert fleet.journal.entries() == through("app3")


def test_a_hook_gets_only_its_environment_and_ends_on_time_with_its_children(fleet):
    admin = fleet.lab.admin()
    hook = """echo "$# {host} $ROUSE_JOB $ROUSE_OUTCOME"; cat
              (trap '' TERM; exec sleep 600) & echo $! >pid; wait"""
    done = admin.json("do", "bounce", "app1", "--hook-timeout", "1s", "--before", hook,
                      env={"ROUSE_OUTCOME": "x"}, input="typed")
    assert done.result["message"] == "--before did not end within 1s"
    assert done.result["stderr"] == f"0 {{host}} {done.summary['job']} \n"
    wait_until(lambda: not alive(int((admin.home / "pid").read_text())))
    assert fleet.journal.entries() == []


def test_a_hook_may_be_loud_leave_a_daemon_and_call_rouse(fleet):
    admin = fleet.lab.admin()
    done = admin.json("do", "bounce", "app1", "--before", "seq 100000; sleep 600 &",
                      "--after", f"{admin.program} do healthy app2").check()
    assert done.stderr.count("\n") < 2000 and "--before: 100000\n" in done.stderr
    assert fleet.checks() == ["app2"]
    assert admin.json("show", "last").summary == done.summary


def test_ctrl_c_sees_the_host_under_way_through_its_gates(fleet):
    fleet.mark("slow", "app1")
    rollout = fleet.lab.admin().spawn("do", "bounce", "@app", *fleet.journal.hooks(), *CHECK)
    fleet.gate.wait()
    os.killpg(rollout.pid, signal.SIGINT)
    wait_until(lambda: "starting no more" in rollout.stderr)
    fleet.gate.open()
    rollout.check(130)
    assert fleet.journal.entries() == through("app1") and fleet.checks() == ["app1"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_after_runs_when_a_signal_comes_during_before(fleet, number):
    rollout = fleet.lab.admin().spawn("do", "bounce", "@app", *fleet.journal.hooks(),
                                      "--before", fleet.gate.command)
    (hook,) = fleet.gate.wait()
    os.killpg(rollout.pid, number)
    if number == signal.SIGINT:
        wait_until(lambda: "starting no more" in rollout.stderr)
        assert alive(hook)
        fleet.gate.open()
    rollout.check(128 + number)
    assert fleet.journal.entries() == ["after:app1:skipped"]


@pytest.mark.parametrize("how", ["slow", "sick"])
def test_a_host_that_was_left_half_way_is_finished_by_the_resume(fleet, how):
    admin = fleet.lab.admin()
    fleet.mark(how, "app1")
    rollout = admin.spawn("do", "bounce", "app[1-2]", "--before", "echo $ROUSE_HOST >>drained",
                          *fleet.journal.hooks()[2:], *CHECK)
    wait_until(lambda: fleet.gate.arrivals() or fleet.checks())
    (record,) = admin.state_dir.glob("jobs/2*")
    wait_until(lambda: '"accepted"' in record.read_text(), "rouse to hear that the job has begun")
    rollout.signal(signal.SIGHUP)
    rollout.check(129)
    assert fleet.journal.entries()[-1] == "after:app1:running"
    fleet.mend()
    fleet.gate.open()
    assert admin.json("resume", "last", cwd="/").check().summary["counts"] == {"ok": 2}
    assert fleet.journal.entries()[-4:] == ["after:app1:ok", *through("app2")[1:]]
    assert (admin.home / "drained").read_text() == "app1\napp2\n"


def test_a_second_admin_gives_the_gates_again_and_puts_back_only_who_was_left_out(fleet):
    alice, bob, hooks = fleet.lab.admin(), fleet.lab.admin("bob"), fleet.journal.hooks()
    fleet.mark("sick", "app2")
    rollout = alice.spawn("do", "bounce", "app[1-3]", *hooks, *CHECK)
    wait_until(lambda: "app2" in fleet.checks())
    rollout.popen.kill()
    job = alice.json("jobs").lines[-1]["job"]
    for node in fleet.nodes.values():
        assert not any(b"ROUSE_HOST" in path.read_bytes()
                       for path in node.state_dir.rglob("*") if path.is_file())

    for command in ("resume", "retry"):
        assert "give --before, --after, --check again" in bob.run(
            command, job, "app[1-3]", "--yes").check(2).stderr
    assert "give --check again" in bob.run("resume", job, "app[1-3]", "-y", *hooks).check(2).stderr
    assert bob.json("show", job, "app[1-2]").outcomes == {"app1": "ok", "app2": "running"}
    assert "rouse resume" in bob.run("retry", job, "app[1-3]", "-y", "--no-gates").check(2).stderr
    fleet.mend()
    bob.run("resume", job, "app[1-3]", "--yes", *hooks, *CHECK).check()
    assert fleet.journal.entries() == through("app1") + through("app2") + through("app3")
    assert alice.json("show", job).check().summary["counts"] == {"ok": 3}


def test_only_one_who_may_run_a_job_says_how_its_gates_went(fleet):
    node = fleet.nodes["app1"]
    job = node.client().start("bounce", pace={"parallel": "1", "check": "1"})["job"]
    assert node.client("carol").request("show", job=job, gates="passed")["outcome"] == "denied"
    assert node.client().request("show", job=job, gates="maybe")["outcome"] == "invalid"
    for gates in ("failed", "passed"):
        node.client("bob").request("show", job=job, gates=gates)
    node.restart()
    assert fleet.lab.admin().json("show", job, "app1").result["outcome"] == "failed"


def test_hooks_keep_to_a_pace_that_the_action_sets(lab):
    fleet = Fleet(lab, 3, parallel=1)
    lab.admin().run("do", "bounce", "@app", *fleet.journal.hooks()).check()
    assert fleet.journal.entries() == sum(map(through, fleet.names), [])
    fleet.journal.clear()
    lab.admin().run("do", "bounce", "@app", "--batch", "3", *fleet.journal.hooks()).check()
    kinds = [entry.split(":")[0] for entry in fleet.journal.entries()]
    assert fleet.journal.peak() == 1 and kinds.count("before") == kinds.count("after")
    assert sorted(fleet.journal.began()) == fleet.names


def test_gates_wait_for_a_reboot(lab, sandbox):
    fleet = Fleet(lab, 1, reboots=True)
    rollout = lab.admin().spawn("do", "bounce", "app1", *fleet.journal.hooks(), *CHECK)
    wait_until(lambda: "-app1" in fleet.journal.entries())
    fleet.nodes["app1"].kill(runs=True)
    assert not fleet.checks() and rollout.status is None
    sandbox.new_boot_id()
    fleet.nodes["app1"].start()
    rollout.check()
    assert fleet.journal.entries() == through("app1") and fleet.checks() == ["app1"]


def test_confirm_asks_after_the_canary_and_between_batches(fleet):
    admin = fleet.lab.admin()
    terminal = Terminal(admin)
    terminal.type("rouse do bounce @app --canary 1 --batch 2 --confirm --yes; echo status=$?")
    assert "So far: 1 ok" in terminal.wait_for("Go on with 2 more hosts?")
    assert fleet.journal.began() == ["app1"]
    terminal.type("y")
    terminal.wait_for("Go on with 1 more host?")
    terminal.type("n")
    assert "To resume:" in terminal.wait_for("status=1")
    assert sorted(fleet.journal.began()) == ["app1", "app2", "app3"]
    assert "needs a terminal" in admin.run("resume", "last").check(2).stderr
    assert admin.json("resume", "last", "--no-gates").check().summary["counts"] == {"ok": 4}


@pytest.mark.parametrize("words, complaint", [
    ("--before true --no-wait", "needs the results"), ("--check healthy --in 1", "the results"),
    ("--confirm", "needs --batch or --canary"), ("--confirm --canary 1", "needs a terminal"),
    ("--confirm --canary 1 --detach", "--detach leaves"), ("--check-for 1", "needs --check"),
    ("--hook-timeout 1", "needs --before or --after"), ("--check port=80", "no action"),
    ("--check healthy|app2", "not name=value"), ("--check healthy|x='y", "--check: "),
    ("--before=", "empty")])
def test_gates_that_cannot_work_are_refused(fleet, words, complaint):
    flags = [word.replace("|", " ") for word in words.split()]
    assert complaint in fleet.lab.admin().run("do", "bounce", "@app", *flags).check(2).stderr
    assert not fleet.journal.entries()
