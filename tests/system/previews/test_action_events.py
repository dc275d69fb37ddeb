"""$ROUSE_EVENTS, the reader's confinement, and who gets diffs."""

import json
import os
import signal
from pathlib import Path

import pytest

from harness import ROUSED, job_id, wait_until
from harness.basics import copy_roused
from harness.previews import ACL, event, events_of

MOTD = event("File[/etc/motd]", "changed", property="content", message="new", diff="+secret\n",
             file="site.pp", line=3)
NO_COUNTS = dict.fromkeys(
    ["changed", "pending", "failed", "skipped", "restarts", "pending_restarts"], 0)


def reporting(lab, text, before="", **options):
    """A node whose `run` appends this text."""
    path = lab.write("events", text if isinstance(text, bytes) else text.encode())
    return lab.node(acl=ACL, actions={"run": f'{before}\ncat {path} >> "$ROUSE_EVENTS"'}, **options)


def test_an_action_that_reports_nothing_has_no_list_and_leaves_no_file(lab):
    node = lab.node(actions={"run": 'test -w "$ROUSE_EVENTS" && printf %s "$ROUSE_EVENTS"'})
    done = lab.admin().json("run", node.name).check().result
    assert not {"events", "event_counts", "events_cut"} & {*done}
    assert done["stdout"] and not Path(done["stdout"]).exists()


def test_events_are_stored_and_resumed_like_output(lab):
    many = [event(f"File[/{n}]", "changed", message="x" * 100) for n in range(1000)]
    node = reporting(lab, "\n".join(map(json.dumps, many)))
    first = node.client().start()
    assert events_of(first) == many and first["event_counts"] == {**NO_COUNTS, "changed": 1000}
    node.restart()
    line = next(line for line in first.lines if line["type"] == "events")
    rest = node.client().request("show", job=first["job"], **{"from": line["next"]})
    assert 0 < len(line["events"]) < 1000 and line["events"] + events_of(rest) == many


def test_a_file_as_people_save_it_reads_like_a_clean_one(lab):
    restart = event("Service[ssh]", "pending", property="refresh")
    text = f"\ufeff{json.dumps(restart)}\r\n\r\n  {json.dumps({**restart, 'novel': 1})} "
    done = reporting(lab, text).client().start()
    assert events_of(done) == [restart] * 2 and "events_cut" not in done
    assert done["event_counts"] == {**NO_COUNTS, "pending_restarts": 2}


def test_a_bad_line_is_named_and_the_rest_still_count(lab):
    good = json.dumps(event("A")).encode()
    node = reporting(lab, "")
    for line, cause in {b"done!": "not JSON", b'{"status":"failed"}': '"resource" must',
                        b'{"resource":"B","status":"ok"}': '"status" must be',
                        b'{"resource":"B","status":"failed","line":"3"}': "whole number",
                        "{}".encode("utf-16"): "UTF-8", b" " * (2 << 20): "longer than"}.items():
        lab.write("events", b"\n".join([good, line, good]))
        done = node.client().start()
        assert (done["outcome"], done["events_cut"], len(events_of(done))) == ("ok", True, 2)
        assert done["message"].startswith("$ROUSE_EVENTS: line 2: ") and cause in done["message"]


def test_the_longest_event_fits_a_reply(lab):
    huge = {**{name: "\x01" * 33_000 for name in ("resource", "property", "file", "diff")},
            "message": "é" * 5000, "status": "pending"}
    [given] = events_of(reporting(lab, json.dumps(huge)).client().start(diff=True))
    assert {name: len(text.encode()) for name, text in given.items() if text.endswith("[cut]")} == {
        "resource": 1024, "property": 1024, "file": 1024, "message": 4095, "diff": 32768}


def test_events_survive_a_timeout(lab):
    script = lab.script("slow", f"echo '{json.dumps(event('A'))}' >> $ROUSE_EVENTS; sleep 300")
    node = lab.node(actions={"run": {"command": script, "timeout": "500ms"}})
    done = node.client().start()
    assert (done["outcome"], events_of(done)) == ("timeout", [event("A")])


@pytest.mark.isolated
def test_an_action_of_another_user_reports_too(lab):
    script = lab.script("mine", f"echo '{json.dumps(event('A'))}' >> $ROUSE_EVENTS")
    node = lab.node(actions={"run": {"command": script, "user": "nobody"}})
    assert events_of(node.client().start()) == [event("A")]


def test_the_file_of_a_keeper_that_died_is_removed(lab):
    gate = lab.gate()
    node = lab.node(actions={"run": f'printf %s "$ROUSE_EVENTS" > {lab.dir}/path; {gate.command}'})
    call = node.client().send("start", action="run")
    gate.wait()
    path = Path((lab.dir / "path").read_text())
    assert path.stat().st_mode & 0o777 == 0o600
    os.kill(node.keepers()[0], signal.SIGKILL)
    assert call.finish()["outcome"] == "interrupted"
    wait_until(lambda: not path.exists(), "the file to go")


@pytest.mark.isolated
def test_the_reader_is_confined_and_its_death_cuts_the_list(lab):
    node = lab.node(actions={"run": 'truncate -s 500G "$ROUSE_EVENTS"'})  # all hole, and slow
    call = node.client().send("start", action="run")

    def confined():
        for found in lab.processes():
            if found.name == "rouse-events":
                status = Path(f"/proc/{found.pid}/status").read_text()
                return (found.pid, status) if "Seccomp:\t2" in status else None

    pid, status = wait_until(confined, "the reader")
    assert "Uid:\t0" not in status and "CapEff:\t0000000000000000" in status
    assert not os.listdir(f"/proc/{pid}/root")
    assert sorted(os.listdir(f"/proc/{pid}/fd")) == ["0", "1", "2"]
    os.kill(pid, signal.SIGKILL)
    done = call.finish()
    assert done["events_cut"] and "event_counts" not in done and "rouse-events" in done["message"]


def test_a_reader_that_talks_nonsense_is_not_believed(lab):
    node = reporting(lab, "\n", start=False)
    node.program = copy_roused(lab.directory("programs"))
    (node.program.parent / "rouse-events").write_bytes(Path("/bin/echo").read_bytes())
    done = node.start().client().start()
    assert (done["outcome"], done["events_cut"], events_of(done)) == ("ok", True, [])


def test_root_links_no_yaml(lab):
    assert "yaml" not in lab.run(["ldd", ROUSED]).check().stdout
    assert "yaml" in lab.run(["ldd", ROUSED.with_name("rouse-events")]).check().stdout


def test_diffs_are_dropped_unless_they_were_asked_for(lab):
    node = reporting(lab, json.dumps(MOTD), before='echo "diff=${ROUSE_DIFF-}"')
    plain = node.client().start()
    assert events_of(plain) == [{name: MOTD[name] for name in MOTD if name != "diff"}]
    assert not [path for path in node.var.rglob("*") if path.is_file()
                and b"secret" in path.read_bytes()]
    asked = node.client().start(diff=True)
    assert (events_of(asked), asked.stdout, plain.stdout) == ([MOTD], "diff=true\n", "diff=\n")


def test_diffs_need_their_permission_by_every_way(lab):
    gate = lab.gate()
    metrics = lab.dir / "metrics"
    node = reporting(lab, json.dumps(MOTD), before=gate.command, listener={"metrics_file": metrics})
    alice, bob = node.client(), node.client("bob")
    refused = bob.start(diff=True)
    assert refused["outcome"] == "denied" and '"diff"' in refused["message"]

    # Two wait behind a third, and would share a run if they asked for the same.
    calls = [client.send("start", action="run", **members)
             for client, members in ((alice, {}), (alice, {"diff": True}), (bob, {}))]
    for call in calls:
        call.read_until("accepted")
    gate.open()
    _, hers, his = (call.finish() for call in calls)
    assert events_of(hers) == [MOTD] and "secret" not in str(his.lines)

    assert events_of(alice.request("show", job=hers["job"])) == [MOTD]
    for reply in (bob.request("show", job=hers["job"]), bob.start(job=hers["job"])):
        assert reply["outcome"] == "denied" and len(reply.lines) == 1
    node.set_acl(ACL + "[allow auditors]\nwho = carol\ngroups = all\nactions = audit\n")
    carol = node.client("carol")
    wait_until(lambda: carol.request("show", job=his["job"])["outcome"] == "ok", "the new ACL")
    assert carol.request("show", job=hers["job"])["outcome"] == "denied"
    cancelled = bob.request("cancel", job=hers["job"])
    assert cancelled["outcome"] == "ok" and "secret" not in str(cancelled.lines)
    assert alice.start(job=hers["job"])["outcome"] == "invalid"
    wait_until(metrics.exists)
    assert "secret" not in metrics.read_text() + str(node.audit()) + node.log()
    assert any(line.get("diff") is True for line in node.audit())


def test_the_permission_is_asked_for_again_when_a_job_starts(lab):
    gate = lab.gate()
    node = reporting(lab, json.dumps(MOTD), before=gate.command)
    first = node.client().send("start", action="run")
    gate.wait()
    job = job_id()
    node.client().start(job=job, diff=True, wait=False)
    node.set_acl(ACL.replace("diff, ", ""))
    wait_until(lambda: node.client().start(diff=True, dry_run=True)["outcome"] == "denied")
    node.restart()
    gate.open()
    first.close()
    ended = wait_until(lambda: [line for line in node.audit()
                                if line["event"] == "result" and line["job"] == job])
    assert ended[0]["outcome"] == "denied" and len(gate.arrivals()) == 1


def test_a_star_grants_neither_permission_and_denies_both(lab):
    node = lab.node(acl=ACL + "[allow carol]\nwho = carol\ngroups = all\nactions = diff, enforce\n"
                              "[deny carol]\nwho = carol\nactions = *\n")
    for caller, status in {"alice": 0, "bob": 1, "carol": 1}.items():
        for permission in ("diff", "enforce"):
            node.roused("--explain", caller, permission).check(status)


def test_a_rule_for_a_sites_own_action_does_not_grant_the_permission(lab):
    node = lab.node(acl=ACL, actions={"diff": "echo compared"})
    assert node.client("bob").start("diff").stdout == "compared\n"
    assert node.client().start(diff=True)["outcome"] == "denied"
