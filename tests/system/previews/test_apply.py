"""rouse apply: only where a preview found something, and held to what it listed."""

import json
import shutil
import signal

import pytest

from harness import wait_until, write
from harness.previews import Scripted, event

MOTD = event("File[/etc/motd]", property="content")
SURPRISE = [event("File[/etc/motd]", "changed"), event("User[eve]", "changed", property="ensure"),
            event("User[eve]", "changed", property="groups")]


@pytest.fixture(scope="module")
def fleet(module_lab):
    return [Scripted(module_lab, f"web{n}") for n in range(1, 5)]


@pytest.fixture
def nodes(fleet):
    for each in fleet:
        each.plays([MOTD])
    return fleet


@pytest.fixture
def admin(module_lab, nodes):
    return module_lab.admin()


def preview(admin, *flags):
    return admin.json("run", "@all", "--noop", *flags).summary["job"]


def test_it_runs_where_something_is_pending_with_the_same_request(admin, nodes):
    nodes[1].plays([])
    job = preview(admin, "--tag", "motd", "--environment", "next")
    done = admin.json("apply", job, "-x", "web4").check()
    assert done.outcomes == {"web1": "changed", "web3": "changed"}
    assert [each.calls()[1:] for each in nodes] == [["run motd next"], [], ["run motd next"], []]
    assert admin.json("apply", job, "web[2,4]", "--detailed-exit").check(3).outcomes == {
        "web4": "changed"}


def test_its_record_has_a_version_that_release_1_0_0_refuses(admin):
    previewed = preview(admin)
    applied = admin.json("apply", previewed).check().summary["job"]
    assert [json.loads((admin.state_dir / "jobs" / job).read_text().splitlines()[0])["v"]
            for job in (previewed, applied)] == [1, 2]


def test_a_canary_stops_a_change_that_nobody_reviewed(admin, nodes):
    for each in nodes:
        each.plays([MOTD], SURPRISE)
    preview(admin)
    done = admin.json("apply", "last", "--canary", 1).check(1)
    assert done.outcomes == {"web1": "failed", **dict.fromkeys(["web2", "web3", "web4"], "skipped")}
    assert done.results["web1"]["message"] == "not in the preview: User[eve]"
    shown = admin.run("show", "last").check(1)
    assert "web1: failed: not in the preview: User[eve]\n" in shown.stderr
    assert "To retry" not in shown.stderr and "User[eve] groups" in shown.stdout
    # On a second run the canary would find nothing left to change, and pass.
    for targets in ([], ["-x", "web1"]):
        assert "new preview" in admin.run("retry", "last", *targets).check(2).stderr
    assert [len(each.calls()) for each in nodes] == [2, 1, 1, 1]


def test_a_retry_is_held_to_the_same_preview(admin, nodes):
    nodes[0].plays([MOTD], [event("File[/etc/motd]", "failed")])
    preview(admin)
    admin.json("apply", "last", "--canary", 1).check(1)
    nodes[0].plays([MOTD])
    nodes[2].plays([MOTD], SURPRISE)
    assert admin.json("retry", "last").check(1).outcomes == {
        "web1": "changed", "web2": "changed", "web3": "failed", "web4": "changed"}


def test_a_resume_from_elsewhere_is_held_to_the_same_preview_and_so_are_the_gates(admin, nodes):
    preview(admin)
    job = admin.json("apply", "last", "--before", "[ $ROUSE_HOST = web1 ]", "--max-fail", "0",
                     "-p", "1").check(1).summary["job"]
    nodes[2].plays([MOTD], SURPRISE)
    elsewhere = admin.lab.admin()
    assert elsewhere.json("resume", job, "@all", "--yes", "--before", "true", "--after",
                          "echo $ROUSE_OUTCOME >>seen").check(1).outcomes == {
        "web1": "changed", "web2": "changed", "web3": "failed", "web4": "skipped"}
    assert (elsewhere.home / "seen").read_text() == "changed\nfailed\n"
    assert "new preview" in admin.lab.admin().run("resume", job, "@all", "-y").check(2).stderr


@pytest.mark.parametrize("flags", [[], ["--quorum", "1"]])
def test_hosts_whose_preview_is_of_no_use_are_reported_and_not_run(admin, nodes, flags):
    nodes[0].plays([MOTD, event("Exec[x]", "failed")])
    write(nodes[1].dir / "preview.events", '{"resource":"A","status":"pending"}\nnonsense')
    write(nodes[2].dir / "preview.events", "")
    preview(admin)
    done = admin.json("apply", "last", *flags).check(1)
    assert done.outcomes == {**dict.fromkeys(["web1", "web2", "web3"], "skipped"),
                             "web4": "changed"}
    for host, cause in {"web1": "(failed: exited 1)", "web2": "cut", "web3": "no events"}.items():
        assert cause in done.results[host]["message"]
        assert done.results[host]["cause"] == "no_preview"
    advice = admin.run("show", "last").check(1).stderr
    assert "make a new one" in advice and "To retry" not in advice
    assert admin.json("retry", "last").check(1).summary["counts"] == {"skipped": 3}
    assert [len(each.calls()) for each in nodes] == [1, 1, 1, 2]


def test_a_change_that_cannot_be_checked_is_no_success(admin, nodes):
    preview(admin)
    write(nodes[0].dir / "run.events", "")
    write(nodes[1].dir / "run.events", "nonsense")
    done = admin.json("apply", "last").check(1)
    assert [host for host, result in sorted(done.results.items())
            if result["outcome"] == "failed" and "cannot be checked" in result["message"]] == [
        "web1", "web2"]


def test_nothing_to_apply_is_a_success_with_a_report(admin, nodes):
    for each in nodes:
        each.plays([])
    job = preview(admin)
    done = admin.json("apply", job, "--report", "r.md", "--detailed-exit").check()
    assert done.summary["counts"] == {} and "nothing to apply" in done.stderr
    assert (admin.home / "r.md").read_text().startswith("### 0 hosts\n")
    assert admin.run("apply", "last").check().stdout == ""


def test_only_a_preview_can_be_applied_and_only_by_waiting(admin, nodes):
    admin.run("run", "@all").check()
    assert "not a preview" in admin.run("apply", "last").check(2).stderr
    preview(admin)
    assert "does not apply" in admin.run("apply", "last", "--no-wait").check(2).stderr
    admin.run("apply", "last", "--dry-run").check()
    assert [len(each.calls()) for each in nodes] == [2] * 4


def test_a_preview_from_another_machine_is_fetched_from_the_nodes(module_lab, admin, nodes):
    job = preview(admin, "--diff", "--tag", "motd")
    assert "no node gave you" in module_lab.admin("bob").run("apply", job, "@all").check(2).stderr
    elsewhere = module_lab.admin()
    assert "name its targets" in elsewhere.run("apply", job).check(2).stderr
    nodes[3].plays([MOTD], SURPRISE)
    assert elsewhere.json("apply", job, "@all").check(1).summary["counts"] == {
        "changed": 3, "failed": 1}
    assert nodes[0].calls()[1:] == ["run motd"]


def test_the_conditions_of_a_preview_from_another_machine_still_hold(module_lab, admin, nodes):
    job = preview(admin, "--where", "held=false")
    assert "--where held=false" in module_lab.admin().run("apply", job, "@all").check().stderr
    start = [line for line in nodes[0].node.audit() if line.get("op") == "start"][-1]
    assert start["where"] == ["held=false"] and start["job"] != job


def test_a_long_list_stays_on_the_node_and_is_missed_when_it_is_gone(lab):
    nodes = [Scripted(lab, name) for name in ("web1", "web2")]
    for each in nodes:
        each.plays([event(f"File[/{n}]", message="x" * 100) for n in range(1000)])
    admin = lab.admin()
    job = preview(admin)
    assert (admin.state_dir / "jobs" / job).stat().st_size < 5000
    for path in (nodes[1].node.state_dir / "runs").iterdir():
        path.unlink()
    shown = admin.json("show", job).results
    assert len(shown["web1"]["events"]) == 1000 and shown["web2"]["events_cut"]
    assert admin.json("apply", job).outcomes == {"web1": "changed", "web2": "skipped"}


def test_a_run_that_outlives_the_tool_is_checked_by_show(lab):
    gate = lab.gate()
    scripted = Scripted(lab, "web1")
    scripted.plays([MOTD], SURPRISE)
    admin = lab.admin()
    preview(admin)
    script = shutil.copy(scripted.dir / "run", scripted.dir / "plain")
    write(scripted.dir / "run", f"#!/bin/sh\n{gate.command}\nexec {script}\n", 0o755)
    tool = admin.spawn("apply", "last")
    gate.wait()
    tool.signal(signal.SIGKILL)
    wait_until(lambda: tool.status is not None)
    gate.open()
    done = admin.json("show", "last", "--follow").check(1).result
    assert (done["outcome"], done["cause"]) == ("failed", "unreviewed")
