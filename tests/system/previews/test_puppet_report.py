"""Runs judged by Puppet's report, with a stand-in. tests/real/ has the same from real Puppet."""

import json
import os

import pytest

from harness import wait_until, write
from harness.previews import StandIn, event, events_of, log, path_of, status

PENDING = {"property": "content", "status": "noop", "message": "differs (noop)"}
PLACE = {"file": "/code/site.pp", "line": 7}


@pytest.fixture
def agent(lab):
    return StandIn(lab)


def last_run(node):
    return node.client().request("status")["info"].get("last_run", {}).get("outcome")


def test_the_command_line_keeps_diffs_to_the_job_that_asked(agent):
    job = agent.node.client().start()["job"]
    assert {f"--job-id={job}", "--no-show_diff"} <= {*agent.arguments()}
    assert not {"--show_diff", "--no-noop", "--logdest=console"} & {*agent.arguments()}
    agent.node.client().start(diff=True, enforce=True)
    assert {"--show_diff", "--no-noop", "--logdest=console"} <= {*agent.arguments()}
    assert "--no-show_diff" not in agent.arguments()
    assert agent.node.client("bob").start(enforce=True)["outcome"] == "denied"


def test_no_noop_is_only_for_puppet(lab):
    node = lab.node(acl="[allow a]\nwho = alice\ngroups = all\nactions = run, enforce\n")
    done = lab.admin().json("run", node.name, "--no-noop").result
    assert done["outcome"] == "invalid" and "Puppet" in done["message"] and not node.runs()
    assert "contradict" in lab.admin().run("run", node.name, "--no-noop", "--noop").check(2).stderr


def test_the_log_fills_in_what_the_resources_lack(agent):
    odd = "Exec[a/b [c]]"
    agent.plays([
        status("File[/a]", PENDING), status("Augeas[x]", {**PENDING, "property": "returns"}),
        status("Service[s]"), status("File[/audited]", {**PENDING, "status": "audit"}),
        status(odd, {"property": "returns", "status": "failure", "message": "change from x"}),
        status("File[/after]", skipped=True), status("File[/untagged]", skipped=True),
    ], [
        log(path_of("File[/a]/content"), "\n--- /a\t1\n+++ /tmp/x\t2\n@@ -1 +1 @@\n-a\n+b\n"),
        log("Augeas[x](provider=augeas)", "\n+c\n"),
        log(path_of("Service[s]"), "Would have triggered 'refresh' from 1 event"),
        log("Class[Main]", "Would have triggered 'refresh' from 2 events"),
        log(path_of(f"{odd}/returns"), "BYTES"), log(path_of(f"{odd}/returns"), "locked"),
        log(path_of(f"{odd}/returns"), "change from x", "err"),
        log(path_of("File[/after]"), "Skipping because of failed dependencies", "warning"),
    ], verdict="failed", exit_code=4)
    write(agent.report, agent.report.read_text().replace('"BYTES"', "!binary Y2Fm6QA="))
    done = agent.node.client().start(diff=True)
    assert (done["outcome"], done["message"]) == ("failed", f"{odd} failed")
    assert events_of(done) == [{**each, **PLACE} for each in [
        event("File[/a]", property="content", message="differs (noop)",
              diff="@@ -1 +1 @@\n-a\n+b\n"),
        event("Augeas[x]", property="returns", message="differs (noop)", diff="+c\n"),
        event(odd, "failed", property="returns", message="change from x\ncaf\ufffd \nlocked"),
        event("File[/after]", "skipped"), event("Service[s]", property="refresh")]]


def test_puppet_8_names_unchanged_resources_only_in_the_log(agent):
    names = ["Service[s]", "Exec[a]/b [c]]", "Exec[grep ']' /Users/x]", "My::Type[[/A[]"]
    agent.plays(logs=[
        *(log(f"/Stage[main]/Web::Site/Web::Vhost[a/b]/{name}", "Would have triggered 'refresh'")
          for name in names),
        *(log(source, "Would have triggered 'refresh'")
          for source in ("Web::Vhost[a/b]", "Stage[main]", "/srv/[dir]")),
        log("/File[/var/lib/puppet/lib]", "Failed to fetch plugins", "err"),
        log(path_of("Tidy[/x]"), "Failed to generate", "err")], verdict="failed")
    assert events_of(agent.node.client().start()) == [{**each, **PLACE} for each in [
        *(event(name, property="refresh") for name in names),
        event("Tidy[/x]", "failed", message="Failed to generate")]]


def test_a_report_that_says_failed_outweighs_exit_0(agent):
    agent.plays(verdict="failed")
    done = agent.node.client().start()
    assert (done["outcome"], done["exit_code"]) == ("failed", 0) and "report" in done["message"]


def test_another_runs_report_gives_no_events(agent):
    agent.plays([status("File[/a]", PENDING)], verdict="failed")
    write(agent.report, agent.report.read_text().replace("JOB", "other"))
    done = agent.node.client().start()
    assert (done["outcome"], done["events_cut"], events_of(done)) == ("ok", True, [])
    assert "another run" in done["message"]


def test_an_old_report_is_not_read(agent):
    agent.plays([status("File[/a]", PENDING)], verdict="failed")
    agent.cron()
    agent.report.unlink()
    os.utime(agent.dir / "var/state/last_run_report.yaml", (1, 1))
    done = agent.node.client().start()
    assert done["outcome"] == "ok" and not {"event_counts", "events_cut", "message"} & {*done}


def test_a_damaged_report_is_no_success(agent):
    for text, cause in {"": "empty", "status: 'unch": "line 1", "a: " + "[" * 200: "deeply",
                        "- a list": "no status"}.items():
        write(agent.report, text)
        done = agent.node.client().start()
        assert done["outcome"] == "failed" and cause in done["message"]


def test_twenty_thousand_resources_are_all_listed(lab, agent):
    agent.plays([status(f"File[/{n}]", PENDING) for n in range(20_000)], noop=True)
    done = lab.admin().json("run", "web01", "--noop").check().result
    assert len(done["events"]) == done["event_counts"]["pending"] == 20_000
    assert "events_cut" not in done


def test_past_the_limit_the_list_is_cut_but_has_its_failures_and_true_counts(agent):
    agent.plays([status("F", *[{"status": "noop"}] * 60_000, file=None),
                 status("Exec[last]", {"status": "failure"})], verdict="failed")
    done = agent.node.client().start()
    assert done["events_cut"] and done["event_counts"]["pending"] == 60_000
    assert len(events_of(done)) == 49_001 and events_of(done)[-1]["resource"] == "Exec[last]"


@pytest.mark.parametrize("has_report", [True, False])
def test_noop_in_puppet_conf_is_held_and_no_convergence(lab, has_report):
    agent = StandIn(lab, puppet_conf={} if has_report else {"noop": "true"})

    def run(pending, noop=True, **members):
        agent.plays([status("File[/a]", PENDING)] * pending, noop=noop, out_of_sync=pending)
        if not has_report:
            agent.report.unlink()
        return agent.node.client().start(**members)

    held = run(1)
    assert held["outcome"] == "held" and "noop = true" in held["message"]
    assert "--no-noop" in held["message"]
    assert [run(1, params={"noop": "true"})["outcome"], run(0)["outcome"]] == ["ok", "ok"]
    assert last_run(agent.node) is None
    agent.node.stop()
    assert "last_success_at" not in json.loads((agent.node.state_dir / "ledger").read_text())
    # A resource with its own noop => true is pending in every run, and holds nothing up.
    agent.node.start()
    assert run(1, noop=False, enforce=True)["outcome"] == last_run(agent.node) == "ok"


def test_a_noop_run_by_hand_hides_no_failure_even_one_that_nobody_asked_about(agent):
    node = agent.node
    assert node.client().start()["outcome"] == "ok"
    ours = node.state_dir / "ledger"
    agent.plays(verdict="failed")
    agent.cron()
    wait_until(lambda: ours.exists() and '"outcome":"failed"' in ours.read_text(), "the ledger")
    agent.plays(noop=True)
    agent.cron()
    assert last_run(node.restart()) == "failed"
    assert node.client().request("facts")["info"]["facts"]["last_run"] == "failed"
    agent.plays()
    agent.cron()
    assert last_run(node) == "ok"
