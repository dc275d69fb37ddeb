"""Records as each released format wrote them. They must open in every later release, so these
texts never change: a new format gets a new case."""

from harness import job_id, write

ENDED, WAITING, HOLD, RETRY, DISABLE, RENEWAL = (
    f"20260301-140509-9f3a6c1d2e4{digit}" for digit in "123456")
YEAR_2100 = 4102444800000
ASKED = ('"type":"job","format":1,"accepted_at":1772373909000,"local":false,"caller":"alice",'
         '"role":"","serial":"01","address":"192.0.2.7"')
RUN = '"params":{},"values":{},"explicit":false,"reboots":false,"action":"run"'
RESULT = '{"type":"result","outcome":"changed","exit_code":2,"duration_ms":8412}'
FORMAT_1 = {
    f"jobs/{ENDED}": [f'{{{ASKED},"job":"{ENDED}",{RUN}}}',
                      f'{{"type":"run","run":"{ENDED}.0badcafe","boot_id":"earlier"}}', RESULT],
    f"runs/{ENDED}.0badcafe": [
        '{"type":"run","format":1,"action":"run","exclusive":true,"boot_id":"earlier",'
        '"started_at":1772373909001,"kill_after_ms":5000}',
        '{"type":"keeper","pid":811,"seen":4000}', '{"type":"child","pid":812,"seen":4001}',
        r'{"type":"output","stream":"stdout","data":"repaired\n"}',
        '{"type":"output","stream":"stderr","base64":"/wA="}', RESULT],
    f"open/{WAITING}": [f'{{{ASKED},"job":"{WAITING}",{RUN},"due_at":1772373969000}}'],
    f"open/{HOLD}": [f'{{{ASKED},"job":"{HOLD}","action":"hold","reason":"deploy"}}',
                     f'{{"type":"expiry","at":{YEAR_2100},"steady_ms":5,"boot_id":"earlier"}}'],
    "ledger": [f'{{"format":1,"last_run":{{"outcome":"changed","job":"{ENDED}",'
               '"ended_at":1772373917000}}'],
}

ASKED_2 = ('"type":"job","format":2,"accepted_at":1772373909000,"local":false,"caller":"alice",'
           f'"role":"","serial":"01","issuer":"PCkEip/1Qw0=","cert_expires_at":{YEAR_2100},'
           '"address":"192.0.2.7","boot_id":"earlier"')
MEND = ('"kind":"action","action":"mend","params":{"name":"motd"},"values":{"name":"motd"},'
        '"rule":"acl.conf:1 [allow admins]","diff":true')
RUN_2 = ('{"type":"run","format":2,"boot_id":"earlier","action":"mend","exclusive":false,'
         '"started_at":1772373909001,"kill_after_ms":5000}')
RESULT_2 = ('{"type":"result","outcome":"changed","exit_code":2,"duration_ms":3,"event_counts":'
            '{"changed":1,"pending":0,"failed":0,"skipped":0,"restarts":0,"pending_restarts":0}}')
FORMAT_2 = {
    f"jobs/{ENDED}": [
        f'{{{ASKED_2},"job":"{ENDED}",{MEND},"reason":"why","where":["cpus=*"],'
        '"pace":{"hosts":"4","parallel":"1","check":"1"}}',
        f'{{"type":"run","run":"{ENDED}.0badcafe","boot_id":"earlier"}}', RESULT_2,
        '{"type":"note","gates":"failed"}', f'{{"type":"note","retried_as":"{RETRY}"}}'],
    f"runs/{ENDED}.0badcafe": [
        RUN_2, '{"type":"keeper","pid":811,"seen":4000}', '{"type":"child","pid":812,"seen":4001}',
        '{"type":"output","stream":"stdout"}\t' r'a "b" \\\n',
        '{"type":"output","stream":"stderr"}\t\xff\t\r' r'\0',
        '{"type":"events","events":[{"resource":"File[/etc/motd]","property":"content",'
        '"status":"changed","message":"mended"}]}', RESULT_2],
    f"jobs/{RETRY}": [f'{{{ASKED_2},"job":"{RETRY}",{MEND},"retry_of":["{ENDED}"]}}',
                      f'{{"type":"run","run":"{RETRY}.0badcafe","boot_id":"earlier"}}', RESULT_2],
    f"runs/{RETRY}.0badcafe": [RUN_2, '{"type":"output","stream":"stdout"}\tlanded late'],
    f"open/{WAITING}": [
        '{"type":"job","format":2,"accepted_at":1772373909000,"local":true,"caller":"root",'
        f'"role":"","serial":"","address":"","boot_id":"earlier","job":"{WAITING}",{MEND},'
        f'"due_at":{YEAR_2100},"due_steady_ms":5}}'],
    f"open/{DISABLE}": [
        f'{{{ASKED_2},"job":"{DISABLE}","kind":"disable","action":"disable","reason":"disk"}}',
        '{"type":"expiry","boot_id":"earlier","at":1772373969000,"steady_ms":5,"reason":"disk"}',
        '{"type":"expiry","boot_id":"earlier","at":4925973909000,"steady_ms":6,"reason":"parts"}'],
    f"jobs/{RENEWAL}": [f'{{{ASKED_2},"job":"{RENEWAL}","kind":"tombstone","hold":"{DISABLE}"}}',
                        '{"type":"result","outcome":"ok"}'],
}
RUNTIME_2 = {f"runs/{RETRY}.0badcafe": [
    f'{{"type":"part","offset":{len(RUN_2) + 1}}}',
    '{"type":"output","stream":"stdout"}\tfrom memory', RESULT_2]}


def store(directory, files):
    for name, lines in files.items():
        write(directory / name, "".join(f"{line}\n" for line in lines).encode("latin-1"), 0o600)


def test_a_nodes_state_in_format_1(lab):
    node = lab.node(start=False)
    store(node.state_dir, FORMAT_1)
    client = node.start().client()
    ended = client.request("show", job=ENDED)
    assert (ended["outcome"], ended.stdout, ended.output("stderr")) == (
        "changed", "repaired\n", b"\xff\0")
    status = client.request("status")["info"]
    assert (status["hold"]["reason"], status["waiting"], status["last_run"]["job"]) == (
        "deploy", 1, ENDED)
    assert client.request("release", holds=[HOLD])["outcome"] == "ok"
    assert client.request("show", job=WAITING, wait=True)["outcome"] == "ok"
    assert node.runs() == [WAITING]


def test_a_nodes_state_in_format_2(lab):
    node = lab.node(start=False, actions={"mend": {"command": "false", "param.name": r"\w+"}},
                    acl="[allow admins]\nwho = alice\ngroups = all\nactions = *, diff, disable\n")
    store(node.state_dir, FORMAT_2)
    node.runtime_dir.mkdir(0o700)
    store(node.runtime_dir, RUNTIME_2)
    client = node.start().client()

    ended = client.request("show", job=ENDED)
    assert ended.lines[0].items() >= {
        "caller": "alice", "action": "mend", "params": {"name": "motd"}, "reason": "why",
        "diff": True, "where": ["cpus=*"], "gates": "failed",
        "pace": {"hosts": "4", "parallel": "1", "check": "1"}}.items()
    assert (ended.stdout, ended.output("stderr")) == ('a "b" \\\n', b"\xff\t\r\0")
    assert ended.lines[-2]["events"] == [{"resource": "File[/etc/motd]", "property": "content",
                                          "status": "changed", "message": "mended"}]
    assert (ended["outcome"], ended["event_counts"]["changed"]) == ("changed", 1)
    assert client.request("show", job=RETRY).stdout == "from memory"
    again = client.start("mend", params={"name": "motd"}, diff=True, retry_of=[ENDED])
    assert (again["outcome"], again["retried_as"]) == ("ok", RETRY)

    status = client.request("status")["info"]
    assert status["disabled"] == "by alice: parts" and status["disable"]["job"] == DISABLE
    assert [(job["job"], job["due_ms"] > 86400000) for job in status["queue"]] == [(WAITING, True)]
    assert client.start()["outcome"] == "held"
    client.request("cancel", job=RENEWAL)
    assert client.start()["outcome"] == "ok"


def test_a_horizon_in_format_2(lab):
    node = lab.node(start=False)
    newest = '"format":2,"since_at":4133980800000,"created_at":4133980860000'
    for until, outcome in ((1772373969000, "ok"), (YEAR_2100, "invalid")):
        store(node.state_dir, {"horizon": [
            f'{{{newest},"earlier":[{{"since_at":1772373909000,"created_at":{until}}}]}}']})
        assert node.restart().client().start(job=job_id())["outcome"] == outcome
