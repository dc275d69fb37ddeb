"""The job record, and show, cancel, retry and push-crl, against real listeners."""

import os
import shlex
import shutil
import time

import pytest

from harness import ALLOW_ALICE, job_id, wait_until


def fleet(lab, count, body):
    """Nodes whose run leaves a line in .runs() and then does `body`."""
    script = lab.script("converge", f'echo "$ROUSE_JOB" >> "$1/runs"; {body}')
    nodes = [lab.node(f"web{number}", start=False, groups=["web"])
             for number in range(1, count + 1)]
    for node in nodes:
        node.configure(actions={"run": {"command": f"{script} {node.var}"}})
        node.launch()
    return [node.wait_ready() for node in nodes]


def test_after_kill_9_show_settles_and_retry_runs_nothing_twice(lab):
    gate = lab.gate()
    nodes, admin = fleet(lab, 4, gate.command), lab.admin()
    rollout = admin.spawn("run", "@web", "-p", "2")
    gate.wait(2)
    assert admin.json("jobs").lines[0]["active"]
    assert "still being rolled out" in admin.run("retry", "last").check(2).stderr
    assert admin.json("show", "last").summary["counts"] == {"running": 4}
    rollout.popen.kill()
    wait_until(lambda: not admin.json("jobs").lines[0]["active"])
    first = admin.json("jobs").lines[0]
    assert first["counts"] == {"unknown": 2, "skipped": 2}

    nodes[0].stop()
    assert admin.json("show", "last").check(1).outcomes == {
        "web1": "unknown", "web2": "running", "web3": "skipped", "web4": "skipped"}
    again = admin.spawn("retry", "last", "--json")
    gate.wait(3)
    assert "running" not in admin.json("status", "web4").result["info"]["state"]
    gate.open()
    assert again.check(1).outcomes == {"web3": "ok", "web4": "ok"}
    assert "not retrying web[1-2]" in again.stderr
    nodes[0].start()
    assert admin.json("show", first["job"], "--follow").summary["counts"] == {"ok": 2, "skipped": 2}
    assert [len(node.runs()) for node in nodes] == [1] * 4


def test_a_request_that_never_arrived_is_settled_and_then_cannot_start(lab):
    (node,), admin = fleet(lab, 1, "true"), lab.admin()
    real = admin.json("run", "web1").check().summary["job"]
    lost = job_id()
    start = (admin.state_dir / "jobs" / real).read_text().replace(real, lost).splitlines()[:3]
    (admin.state_dir / "jobs" / lost).write_text("\n".join(start) + "\n")
    assert lab.admin().json("show", lost, "web1").result["outcome"] == "unknown"
    assert admin.json("show", lost).result["outcome"] == "skipped"
    assert node.client().start("run", job=lost)["outcome"] == "skipped"
    assert node.runs() == [real]


def test_a_job_that_the_node_accepted_and_lost_is_never_called_skipped(lab):
    (node,), admin = fleet(lab, 1, "true"), lab.admin()
    admin.run("run", "web1", "--no-wait").check()
    wait_until(lambda: node.runs() and not node.keepers())
    node.stop()
    shutil.rmtree(node.state_dir)
    node.start()
    assert admin.json("show", "last").result["outcome"] == "unknown"
    admin.run("retry", "last").check(1)
    assert admin.json("cancel", "last").result["outcome"] == "unknown"
    assert admin.json("show", "last").result["outcome"] == "unknown"
    admin.run("retry", "last").check(1)
    assert len(node.runs()) == 1


def test_a_job_outlives_a_restart_of_the_listener(lab):
    gate = lab.gate()
    (node,), admin = fleet(lab, 1, f"echo before; {gate.command}; echo after"), lab.admin()
    job = admin.spawn("run", "web1")
    wait_until(lambda: "before" in job.stdout)
    node.kill()
    gate.open()
    node.start()
    assert job.check().stdout == "before\nafter\nweb1: ok\n" and len(node.runs()) == 1


def test_show_has_small_output_at_hand_and_fetches_the_rest(lab):
    nodes, admin = fleet(lab, 2, 'case $1 in *web1*) echo hi;; *) seq 20000;; esac'), lab.admin()
    first = admin.json("run", "@web").check().results
    nodes[0].stop()
    assert admin.json("show", "last").check().results == first
    nodes[1].stop()
    offline = admin.json("show", "last", "web2").check().result
    assert (offline["outcome"], offline["truncated"]) == ("ok", True)


def test_saved_output_gives_way_only_to_that_of_another_run(lab):
    quiet = lab.dir / "quiet"
    (node,), admin = fleet(lab, 1, f"test -e {quiet} || seq 20000"), lab.admin()
    saved = admin.home / "out/web1.stdout"
    job = admin.json("run", "web1", "--outdir", "out").check()
    for words in ("--dry-run", "--where kernel=none", "--in 1h"):
        admin.run("run", "web1", "--outdir", "out", *words.split())
        assert saved.read_text() == job.result["stdout"] != "", words
    admin.run("run", "web1", "--outdir", "other", "--dry-run").check()
    assert not (admin.home / "other").exists()
    node.stop()
    for words in (["run", "web1"], ["show", job.summary["job"]]):
        admin.run(*words, "--outdir", "out")
        assert saved.read_text() == job.result["stdout"], words
    node.start()
    quiet.touch()
    admin.run("run", "web1", "--outdir", "out").check()
    assert saved.read_text() == ""


def test_a_timeout_leaves_the_run_and_cancel_ends_it(lab):
    gate = lab.gate()
    fleet(lab, 3, gate.command)
    admin = lab.admin()
    job = admin.json("run", "@web", "--no-wait").check().summary["job"]
    gate.wait(3)
    assert admin.json("show", "last", "web1", "-f", "--timeout", "1").result["outcome"] == "running"
    assert admin.json("cancel", "last", "web1").outcomes == {"web1": "cancelled"}
    assert lab.admin("bob").json("cancel", job, "web2").outcomes == {"web2": "denied"}
    assert lab.admin().json("cancel", job, "web3").outcomes == {"web3": "cancelled"}
    gate.open()
    assert admin.json("show", "last", "--follow").outcomes == {
        "web1": "cancelled", "web2": "ok", "web3": "cancelled"}


def test_cancel_stops_a_roll_out_under_way(lab):
    gate = lab.gate()
    nodes, admin = fleet(lab, 3, gate.command), lab.admin()
    rollout = admin.spawn("run", "@web", "--json", "--canary", "1")
    gate.wait()
    follower = admin.spawn("show", "last", "--follow", "--json")
    wait_until(lambda: "waiting for the roll-out" in follower.stderr)
    assert admin.json("cancel", "last").summary["counts"] == {"cancelled": 3}
    assert follower.check(1).outcomes == rollout.check(1).outcomes
    assert [len(node.runs()) for node in nodes] == [1, 0, 0]


def test_following_a_roll_out_ends_at_the_timeout(lab):
    gate = lab.gate()
    fleet(lab, 2, gate.command)
    admin = lab.admin()
    admin.spawn("run", "@web", "-p", "1")
    gate.wait()
    follower = admin.json("show", "last", "--follow", "--timeout", "1", timeout=20)
    assert follower.check(1).summary["counts"] == {"running": 2}


def test_x_leaves_hosts_out_of_a_job_as_it_does_out_of_targets(lab):
    admin = lab.admin(inventory="[web]\nweb[1:3].example.com address=127.0.0.1\n[spare]\n")
    job = admin.json("run", "web[1-3].example.com:1").summary["job"]
    assert "would not leave out" in admin.run("retry", job, "-x", "web1").check(2).stderr
    assert set(admin.json("retry", job, "-x", "web[1-2].example.com", "-x", "@spare").results) == {
        "web3.example.com:1"}
    shown = admin.json("show", job, "-x", "@spare")
    assert len(shown.results) == 3 and "removed no host" in shown.stderr
    assert "@web" in admin.run("retry", job, "-x", "web").check(2).stderr
    assert "every host" in admin.run("retry", job, "-x", "@web").check(2).stderr


def test_the_advice_to_retry_finds_the_same_hosts(lab):
    fleet(lab, 1, "false")
    job = lab.admin().json("run", "web1").summary["job"]
    elsewhere, hosts = lab.admin(inventory="web1 address=127.0.0.1 port=1"), lab.dir / "my hosts"
    hosts.write_text(lab.inventory())
    advice = elsewhere.run("show", job, "web1", "-i", hosts).check(1).stderr.splitlines()[-1]
    assert elsewhere.run(*shlex.split(advice)[3:], "--json").outcomes == {"web1": "failed"}


def test_retry_without_a_record_takes_the_nodes_word_with_care(lab):
    broken = lab.write("broken", "")
    nodes = lab.nodes(["web1", "web2"], actions={"fix": {
        "command": f"/bin/sh -c 'echo $0; ! test -e {broken}' {{what}}", "param.what": "[a-z]+"}})
    job = lab.admin().json("do", "fix", "what=cache", "web1").check(1).summary["job"]
    broken.unlink()
    elsewhere = lab.admin()
    assert "what=cache" in elsewhere.run("retry", job, "web1", "web2").check(2).stderr
    assert not any(line.get("action") == "fix" for line in nodes[1].audit())
    again = elsewhere.json("retry", job, "web1").check()
    assert again.result["stdout"] == "cache\n" and again.summary["job"] != job
    assert "nothing to retry" in elsewhere.run("retry", "last").check(2).stderr
    assert elsewhere.json("retry", job, "@all", "--yes").check().summary["counts"] == {"ok": 2}


@pytest.mark.parametrize("flags, defaults", [
    ("--quorum 2", {}), ("--quorum 50%", {}), ("--canary 1 --batch-wait 1ms", {}),
    ("", {"quorum": 2, "canary": 1})])
def test_hosts_that_succeeded_count_towards_a_retrys_canary_and_quorum(lab, flags, defaults):
    nodes, admin = fleet(lab, 4, "true"), lab.admin(trigger=defaults)
    for node in nodes[2:]:
        node.stop()
    admin.run("run", "@web", *flags.split()).check(1)
    assert "more hosts than" in admin.run("retry", "last", "--quorum", "3").check(2).stderr
    assert admin.json("retry", "last").summary["counts"] == {"unreachable": 2}
    nodes[3].start()
    assert admin.json("retry", "last").outcomes == {"web3": "unreachable", "web4": "ok"}
    nodes[2].start()
    assert admin.json("retry", "last").check().outcomes == {"web3": "ok"}


@pytest.mark.parametrize("flags", ["--quorum 3", "--canary 1"])
def test_a_canary_or_quorum_that_was_not_met_still_binds_a_retry(lab, flags):
    nodes, admin = fleet(lab, 3, "true"), lab.admin()
    nodes[0].stop()
    admin.run("run", "@web", *flags.split()).check(1)
    assert admin.json("retry", "last").summary["counts"] == {"unreachable": 1, "skipped": 2}
    assert admin.json("retry", "last", "-x", "web1").check().summary["counts"] == {"ok": 2}


def test_a_retry_says_what_it_repeats_and_need_not_wait(lab):
    lab.nodes(["web1", "web2"], actions={
        "fix": {"command": "/bin/false {what}", "param.what": ".+"}})
    admin = lab.admin()
    job = admin.json("do", "fix", "what=the cache", "@all", "--where", "kernel!=x", "--canary", "1",
                     "--max-fail", "0", "-p", "2").check(1).summary["job"]
    again = admin.json("retry", "last", "--no-wait").check()
    assert again.summary["counts"] == {"started": 2}
    assert again.stderr == (f"rouse: retrying job {job} on 2 hosts: web[1-2]\n"
                            "rouse: as: do fix what='the cache' --where 'kernel!=x' --parallel 2\n")
    assert "needs the results" in admin.run("retry", job, "--no-wait", "--canary", "1").stderr


def test_a_recalled_window_is_no_leave_to_drop_an_actions_pace(lab):
    lab.nodes(["web1", "web2"], actions={"fix": {"command": "/bin/false", "parallel": 1}})
    admin = lab.admin()
    admin.run("do", "fix", "@all", "--parallel", "1").check(1)
    assert "would go at once" in admin.run("retry", "last", "--no-wait").check(2).stderr
    admin.run("retry", "last", "--no-wait", "--parallel", "2").check()


def test_status_gives_the_id_that_cancels_a_waiting_job(lab):
    fleet(lab, 2, "true")
    job = lab.admin().json("run", "@web", "--in", "150m").check().summary["job"]
    admin = lab.admin()
    assert admin.run("status", "@web").check().stdout.endswith(
        f"\nweb[1-2]: 1 waiting\n    {job}  run by alice, due in 2h\n")
    assert admin.json("cancel", job, "@web").summary["counts"] == {"cancelled": 2}
    assert job not in admin.run("status", "@web").check().stdout


def test_inside_a_run_a_queued_job_is_not_waited_for(lab):
    gate = lab.gate()
    fleet(lab, 1, gate.command)
    admin = lab.admin()
    admin.run("run", "web1", "--no-wait").check()
    gate.wait()
    inside = {"ROUSE_JOB": job_id()}
    assert admin.json("run", "web1", env=inside).check().result["outcome"] == "started"
    gate.open()
    admin.run("show", "last", "--follow").check()
    wait_until(lambda: admin.json("status", "web1").result["info"]["state"] == "idle")
    assert admin.json("run", "web1", env=inside).check().result["outcome"] == "ok"


def test_last_is_the_newest_and_old_records_go(lab):
    admin = lab.admin()
    jobs = [admin.json("run", "127.0.0.1:1").summary["job"] for _ in range(5)]
    assert [line["job"] for line in admin.json("jobs").lines] == jobs
    assert admin.json("show", "last").summary["job"] == jobs[-1]
    long_ago = time.time() - 31 * 86400
    for name in (jobs[0], ".pruned"):
        os.utime(admin.state_dir / "jobs" / name, (long_ago, long_ago))
    jobs.append(admin.json("run", "127.0.0.1:1").summary["job"])
    assert [line["job"] for line in admin.json("jobs").lines] == jobs[1:]
    assert (admin.state_dir / "jobs" / jobs[1]).stat().st_mode & 0o777 == 0o600


def test_push_crl_revokes_on_nodes_that_allow_it(lab):
    own = lab.write("crl.pem", lab.ca.crl.read_bytes())
    acl = ALLOW_ALICE.replace("= alice", "= alice, bob").replace("= *\n", "= *, crl\n", 1)
    lab.node("web1", acl=acl, tls={"crl": own})
    lab.node("web2", acl=acl.replace("*, crl", "run"), tls={"crl": own})
    alice, bob = lab.admin(), lab.admin("bob")
    lab.ca.revoke(bob.identity)
    assert alice.json("push-crl", lab.ca.crl, "@all").outcomes == {
        "web1": "changed", "web2": "denied"}
    assert bob.json("ping", "@all").outcomes == {"web1": "untrusted", "web2": "ok"}
    assert alice.json("push-crl", lab.ca.crl, "web1").result["outcome"] == "ok"
    padded = lab.write("padded", b"a comment\n" * 20_000 + lab.ca.crl.read_bytes())
    assert alice.json("push-crl", padded, "web1").outcomes == {"web1": "ok"}
    assert alice.json("push-crl", lab.other_ca().crl, "web1").outcomes == {"web1": "invalid"}


def test_jobs_takes_a_count_and_shows_conditions(lab):
    admin = lab.admin()
    jobs = [admin.json("run", "127.0.0.1:1").summary["job"] for _ in range(21)]
    admin.run("run", "127.0.0.1:1", "--where", "groups=standby", "--where", "os!=deb*",
              "--reason", "failover")
    assert len(admin.json("jobs").lines) == 20
    everything = admin.json("jobs", "99").lines
    assert [line["job"] for line in everything[:-1]] == jobs and "where" not in everything[0]
    assert everything[-1]["where"] == ["groups=standby", "os!=deb*"]
    assert admin.run("jobs", "1").stdout.splitlines()[1:] == [
        "    run 127.0.0.1:1 --where groups=standby --where 'os!=deb*' (failover)"]
    for wrong in (["0"], ["last"], ["1", "2"]):
        assert "only a count" in admin.run("jobs", *wrong).check(2).stderr
