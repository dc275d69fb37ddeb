"""The tool against nodes that misbehave or lose the connection: one host's outcome at most."""

import base64
import itertools
import os
import signal
import time

import pytest

from harness import ADDRESS, job_id, wait_until
from harness.fake import FakeNode, reply
from harness.wires import Tap


def accepted(request, **members):
    return reply("accepted", request, state="running", **members)


def output(request, data, after, stream="stdout"):
    return reply("output", request, stream=stream, next=after,
                 base64=base64.b64encode(data).decode())


def succeed(request):
    return [accepted(request), reply("result", request, outcome="ok", exit_code=0)]


def drop(_):
    return []


def fleet(lab, **scripts):
    nodes = {name: FakeNode(lab, name, each) for name, each in scripts.items()}
    return lab.admin(inventory="".join(node.line for node in nodes.values())), nodes


def endless(request):
    line = (f'{{"v":1,"type":"output","job":"{request["job"]}","stream":"stdout","next":1,'
            f'"data":"{"x" * 200_000}"}}\n').encode()
    return itertools.chain([accepted(request)], itertools.repeat(line, 1000))


@pytest.mark.parametrize("script, cause", [
    (lambda _: [b"HTTP/1.1 400 Bad Request\r\n"], "malformed"),
    (lambda _: [b"x" * 300_000, None], "line"),
    (lambda _: [reply("result", job=job_id(), outcome="ok")], "another job"),
    (lambda request: [reply("result", request, outcome="splendid")], "splendid"),
    (lambda request: [reply("result", request, outcome="ok", v=2)], "version"),
    (lambda request: [accepted(request), reply("result", outcome="ok")], "may have run"),
    (lambda _: [reply("pace", parallel="0")], "not asked for"),
    (endless, "MiB"),
])
def test_a_bad_reply_costs_one_host(lab, script, cause):
    admin, _ = fleet(lab, good=[succeed], bad=[script])
    done = admin.json("run", "bad", "good").check(1)
    assert done.outcomes == {"good": "ok", "bad": "unknown"}
    assert cause in done.results["bad"]["message"]
    assert len(done.results["bad"]["stdout"]) <= 16 << 20


def test_silence_and_endless_hanging_up_end_at_the_timeout(lab):
    admin, _ = fleet(lab, mute=[lambda _: [None]], rude=[drop],
                     slow=[lambda request: [accepted(request), b'{"v":1,', None]])
    done = admin.json("run", "@all", "--timeout", "2").check(1)
    assert done.outcomes == {"mute": "unknown", "rude": "unknown", "slow": "running"}


def test_what_a_newer_node_adds_is_ignored(lab):
    admin, _ = fleet(lab, new=[lambda request: [reply("novelty", x=[1]), *succeed(request)]])
    assert admin.json("run", "new").check().result["outcome"] == "ok"


def test_it_resends_before_accepted_and_resumes_after(lab):
    admin, nodes = fleet(lab, flaky=[
        drop,
        lambda request: [accepted(request), output(request, b"one\n", 40), b'{"v":1,"ty'],
        lambda _: [reply("result", outcome="busy", message="restarting")],
        lambda request: [accepted(request), output(request, b"two\n", 80),
                         reply("result", request, outcome="changed")]])
    result = admin.json("run", "flaky").check().result
    assert (result["outcome"], result["stdout"]) == ("changed", "one\ntwo\n")
    first, second, *rest = nodes["flaky"].requests
    assert second.pop("resent_after_ms") >= 0 and second == first
    assert rest == [{"v": 1, "op": "show", "job": first["job"], "wait": True, "from": 40}] * 2


def test_after_a_resend_only_a_word_about_the_job_says_that_it_did_not_run(lab):
    def refuse(_):
        return [reply("result", outcome="denied")]

    admin, _ = fleet(lab, plain=[refuse], vague=[drop, refuse],
                     sure=[drop, lambda request: [reply("result", request, outcome="held")]])
    assert admin.json("run", "@all").outcomes == {
        "plain": "denied", "vague": "unknown", "sure": "held"}


def test_a_lost_record_is_interrupted_only_if_it_was_volatile(lab):
    def lost(_):
        return [reply("result", outcome="unknown", missing=True)]

    admin, _ = fleet(lab, memory=[lambda request: [accepted(request, volatile=True)], lost],
                     disk=[lambda request: [accepted(request)], lost],
                     later=[lambda request: [accepted(request, volatile=True),
                                             reply("result", request, outcome="started")], lost])
    assert admin.json("run", "@all").outcomes == {
        "memory": "interrupted", "disk": "unknown", "later": "started"}
    assert admin.json("show", "last").outcomes == {
        "memory": "interrupted", "disk": "unknown", "later": "interrupted"}


def test_an_accepted_job_that_someone_else_settled_is_not_skipped(lab):
    def barred(request):
        return [reply("result", request, outcome="skipped")]

    admin, _ = fleet(lab, memory=[lambda request: [accepted(request, volatile=True)], barred],
                     disk=[lambda request: [accepted(request)], barred])
    assert admin.json("run", "@all").outcomes == {"memory": "interrupted", "disk": "unknown"}


def test_a_canary_that_was_not_waited_for_has_not_succeeded(lab):
    def going(request):
        return [accepted(request), reply("result", request, outcome="started")]

    admin, nodes = fleet(lab, db1=[going], db2=[going])
    done = admin.json("do", "reboot", "@all", "--canary", "1").check(1)
    assert done.outcomes == {"db1": "started", "db2": "skipped"} and not nodes["db2"].requests
    assert "not waited for" in done.results["db2"]["message"]


def test_a_job_that_began_where_there_is_no_pace_is_not_called_refused(lab):
    def paced(_):
        wait_until(lambda: nodes["free"].requests)
        return [reply("pace", parallel="1", reboots=True)]

    admin, nodes = fleet(lab, free=[succeed], paced=[paced])
    done = admin.json("do", "reboot", "@all").check(1)
    assert done.outcomes == admin.json("show", "last").outcomes == {
        "free": "ok", "paced": "skipped"}
    assert "--wait-back" in done.stderr
    assert [request["op"] for request in nodes["paced"].requests] == ["start", "show"]


def test_a_read_is_tried_a_few_times(lab):
    admin, nodes = fleet(lab, flaky=[drop, lambda _: [reply("result", outcome="ok")]], rude=[drop])
    assert admin.json("ping", "@all").outcomes == {"flaky": "ok", "rude": "unknown"}
    assert len(nodes["rude"].requests) == 4


def test_wait_back_needs_another_boot(lab):
    def going(request):
        return [accepted(request, boot_id="a"),
                reply("result", request, outcome="started", boot_id="a")]

    def says(outcome, boot):
        return lambda request: [reply("result", request, outcome=outcome, boot_id=boot)]

    admin, _ = fleet(lab, back=[going, says("running", "a"), drop, says("ok", "b")],
                     refused=[going, says("failed", "a")], stuck=[going, says("ok", "a")])
    assert admin.json("do", "reboot", "back", "refused", "--wait-back").outcomes == {
        "back": "ok", "refused": "failed"}
    assert admin.json("do", "reboot", "stuck", "--wait-back", "--timeout", "2").outcomes == {
        "stuck": "timeout"}


def test_a_reboot_that_may_still_come_is_not_retried(lab):
    def going(request):
        return [accepted(request, boot_id="a"), reply("result", request, outcome="started")]

    admin, nodes = fleet(lab, slow=[going], gone=[going, drop])
    admin.run("do", "reboot", "@all", "--wait-back", "--timeout", "2").check(1)
    assert "not retrying gone,slow" in admin.run("retry", "last").check(1).stderr
    assert admin.json("show", "last").outcomes == {"slow": "running", "gone": "timeout"}
    for node in nodes.values():
        assert [request["op"] for request in node.requests].count("start") == 1


def test_a_reboot_that_ends_after_its_timeout_says_both(lab):
    said = {"outcome": "started", "boot_id": "a"}
    admin, _ = fleet(lab, late=[lambda request: [accepted(request, boot_id="a"),
                                                 reply("result", request, **said)]])
    done = admin.json("do", "reboot", "late", "--wait-back", "--timeout", "2")
    assert done.result["outcome"] == "timeout"
    assert "late: running: first reported as timeout" in admin.run("show", "last").stdout
    said.update(outcome="ok", boot_id="b")
    for _ in ("from the node", "from the record"):
        assert admin.run("show", "last").check().stdout == (
            "late: ok: first reported as timeout; the node came back later\n")


NASTY = "\x1b]0;owned\x07\x9b2J\r\x7f\u202e"


def nasty(request):
    if "job" not in request:
        thing = {"name": NASTY, "description": NASTY, "caller": NASTY, "reason": NASTY,
                 "outcome": NASTY, "pattern": NASTY, "params": [{"name": NASTY}, 7]}
        return [reply("result", outcome="ok", message=NASTY, info={
            "state": NASTY, "version": NASTY, "groups": [NASTY, 1], "hold": thing, "caller": NASTY,
            "last_run": thing, "facts": {NASTY: NASTY, "os": NASTY}, "actions": [thing, None]})]
    return [reply("accepted", request, state="waiting", message=NASTY),
            output(request, NASTY.encode() + b"\0\xff\xe2\x82", 1, "stderr"),
            output(request, b"\xac", 2, "stderr"),
            reply("result", request, outcome="failed", message=NASTY)]


@pytest.mark.parametrize("words", [
    "run a", "run a b", "run a b --stream", "run a b --json", "status a b", "facts a b",
    "facts a --fact os", "actions a", "whoami a", "status a --json"])
def test_control_characters_are_shown_and_never_obeyed(lab, words):
    admin, _ = fleet(lab, a=[nasty], b=[nasty])
    done = admin.run(*words.split())
    shown = (done.stdout_path.read_bytes() + done.stderr_path.read_bytes()).decode()
    assert "owned" in shown and shown.replace("\n", "").isprintable()


def test_a_nodes_queue_and_trouble_are_bounded_and_escaped(lab):
    text = NASTY + "\n" + "x" * 1500
    job = {"job": text, "action": text, "caller": text, "due_ms": 2 ** 62}
    admin, _ = fleet(lab, a=[lambda _: [reply("result", outcome="ok", info={
        "now_at": int(time.time() * 1000), "waiting": 99, "queue": [7, *[job] * 30],
        "trouble": [None, *[text] * 30]})]])
    status, doctor = (admin.run(command, "a").check().stdout for command in ("status", "doctor"))
    assert "and 83 more" in status and "and 14 more" in status and len(status) < 10_000
    assert status.count("warning: ") == 16 and doctor.count("owned") == 16
    assert (status + doctor).replace("\n", "").isprintable()


def test_a_table_shows_the_nodes_message_below(lab):
    def partly(_):
        return [reply("result", outcome="ok", message="rack.sh exited 1", info={"facts": {}})]

    admin, _ = fleet(lab, web1=[partly], web2=[partly])
    assert admin.run("facts", "@all", "--fact", "rack").check().stdout.endswith(
        "web2  -\n\nweb[1-2]: rack.sh exited 1\n")


def test_json_and_outdir_carry_any_bytes(lab):
    admin, _ = fleet(lab, a=[nasty])
    done = admin.json("run", "a", "--outdir", "out")
    assert done.result["stderr"] == NASTY + "\0\ufffd€"
    assert (admin.home / "out/a.stderr").read_bytes() == NASTY.encode() + b"\0\xff\xe2\x82\xac"


def test_puppet_runs_fold_despite_their_routine_lines(lab):
    def puppet(name):
        text = (f"Info: Caching catalog for {name}\nNotice: /File[motd]: changed\n"
                f"Notice: Applied catalog in 0.{name} seconds\n").encode()
        return [lambda request: [accepted(request), output(request, text, 1), reply(
            "result", request, outcome="changed", resources={"changed": 1, "failed": 0})]]

    admin, _ = fleet(lab, web1=puppet("web1"), web2=puppet("web2"))
    assert admin.run("run", "@all").check().stdout == (
        "web[1-2]: changed: 1 resource changed\n    Notice: /File[motd]: changed\n")
    assert "web2: Info: Caching catalog for web2\n" in admin.run("run", "@all", "--stream").stdout


def test_output_beyond_the_memory_budget_arrives_whole(lab):
    texts = []

    def talk(request):
        text = os.urandom(300_000).hex().encode()
        texts.append(text)
        pieces = [output(request, text[at:at + 30_000], at + 1) for at in range(0, 600_000, 30_000)]
        return [accepted(request), *pieces, reply("result", request, outcome="ok")]

    node = FakeNode(lab, "many", [talk])
    admin = lab.admin(inventory=node.line.replace("many", "n[1:16] certname=many"))
    blocks = admin.run("run", "@all", "--parallel", "16").check().stdout.splitlines()
    assert sorted(line.strip().encode() for line in blocks[1::2]) == sorted(texts)


@pytest.mark.parametrize("later", [
    lambda _: [reply("result", outcome="unknown", missing=True)],
    lambda request: [accepted(request), reply("result", request, outcome="failed")]])
def test_fetching_output_never_changes_a_final_outcome(lab, later):
    def loud(request):
        return [accepted(request, volatile=True), output(request, b"x" * 20_000, 1),
                reply("result", request, outcome="ok")]

    admin, _ = fleet(lab, web1=[loud, later])
    admin.run("run", "web1").check()
    shown = admin.json("show", "last").result
    assert (shown["outcome"], shown["truncated"]) == ("ok", True)
    assert "nothing to retry" in admin.run("retry", "last").check(2).stderr


def test_a_resend_counts_the_time_that_its_connection_took(lab):
    class SlowTap(Tap):
        def connect(self, client):
            time.sleep(len(self.downloads) - 1)
            return super().connect(client)

    node = FakeNode(lab, "web1", [drop, succeed])
    tap = SlowTap(lab, (ADDRESS, node.port))
    lab.admin(inventory=f"web1 address={ADDRESS} port={tap.port}").run("run", "web1").check()
    assert node.requests[1]["resent_after_ms"] >= 1000


def test_an_interrupted_look_does_not_call_the_job_skipped(lab):
    admin, nodes = fleet(lab, web1=[lambda _: [None]], web2=[lambda _: [None]])
    look = admin.spawn("show", job_id(), "@all", "--parallel", "1", "--json")
    wait_until(lambda: nodes["web1"].requests)
    look.signal(signal.SIGINT)
    assert look.check(130).summary["counts"] == {"unknown": 2}


def test_members_of_a_newer_node_are_passed_on_but_cannot_pose_as_the_tools(lab):
    admin, _ = fleet(lab, a=[lambda request: [accepted(request), reply(
        "result", request, outcome="ok", novel={"x": [1]}, host="b", stdout="forged", n=7,
        provisional=True)]])
    for tool in (admin.json("run", "a"), admin.json("show", "last")):
        assert tool.check().result["novel"] == {"x": [1]} and tool.result["host"] == "a"
        assert "forged" not in tool.stdout and not {"n", "provisional"} & tool.result.keys()
