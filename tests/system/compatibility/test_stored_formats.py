"""Records as each released format wrote them. They must open in every later release, so these
texts never change: a new format gets a new case."""

from harness import write

ENDED, WAITING, HOLD = (f"20260301-140509-9f3a6c1d2e4{digit}" for digit in "123")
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


def test_a_nodes_state_in_format_1(lab):
    node = lab.node(start=False)
    for name, lines in FORMAT_1.items():
        write(node.state_dir / name, "".join(f"{line}\n" for line in lines), 0o600)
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
