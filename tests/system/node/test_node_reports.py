"""What a node says about itself: status, facts, the audit log, metrics, and bad requests."""

import os
import platform
import socket
import stat

import pytest

from harness import job_id, wait_until, write_script


def test_status_tells_what_runs_and_what_ran_last(lab):
    gate = lab.gate()
    node = lab.node(groups=["Web", "prod"], actions={"run": f"{gate.command}; exit 1"})
    idle = node.client().request("status")["info"]
    assert (idle["state"], idle["groups"]) == ("idle", ["web", "prod"]) and "last_run" not in idle
    call = node.client().send("start", action="run")
    job = call.read_until("accepted")["job"]
    busy = node.client().request("status")["info"]
    assert (busy["state"], [run["job"] for run in busy["running"]]) == ("running", [job])
    gate.open()
    call.finish()
    last = node.restart().client().request("status")["info"]["last_run"]
    assert (last["outcome"], last["job"]) == ("failed", job)


def test_status_lists_what_waits(lab):
    client = lab.node().client()
    replies = [client.start(wait=False, delay_ms=3600000, splay_ms=60000) for _ in range(17)]
    info = client.request("status")["info"]
    assert info["waiting"] == 17
    assert [job["job"] for job in info["queue"]] == [reply["job"] for reply in replies[:16]]
    assert all((job["action"], job["caller"]) == ("run", "alice") and 0 < job["due_ms"] <= 3660000
               for job in info["queue"])
    assert len({reply.get("message") for reply in replies}) == 1  # or they would not be folded
    accepted = client.send("show", job=replies[0]["job"]).read_until("accepted")
    assert accepted["due_at"] > info["now_at"]


def test_a_noop_run_is_not_the_last_run(lab):
    node = lab.node(actions={"run": {"command": "sh -c '[ $ROUSE_PARAM_NOOP = true ]'",
                                     "param.noop": "true|false", "default.noop": "false"}})
    real = node.client().start()
    assert node.client().start(params={"noop": "true"})["outcome"] == "ok"
    last = node.client().request("status")["info"]["last_run"]
    assert (last["outcome"], last["job"]) == ("failed", real["job"])


def test_a_pace_says_whether_the_action_reboots(lab):
    node = lab.node(actions={"down": {"command": "true", "parallel": 1, "reboots": True},
                             "slow": {"command": "true", "parallel": "5%"}})
    down, slow = (node.client().send("start", action=name, ask_pace=True).read_until("pace")
                  for name in ("down", "slow"))
    assert (down["parallel"], down["reboots"], slow["parallel"]) == ("1", True, "5%")
    assert "reboots" not in slow


def test_built_in_facts_agree_with_the_system(lab):
    facts = lab.node().client().request("facts")["info"]["facts"]
    assert facts.items() >= {
        "hostname": socket.gethostname(), "kernel": platform.release(), "last_run": "never",
        "os": platform.freedesktop_os_release()["ID"],
        "memory_total_mb": str(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") >> 20),
        "disk_total_mb": str(os.statvfs("/").f_blocks * os.statvfs("/").f_frsize >> 20)}.items()
    assert int(facts["uptime_seconds"]) > 0 and float(facts["load1"]) >= 0


def test_a_bad_site_fact_costs_only_its_own_facts(lab):
    node = lab.node()
    for name, text in {"good": r"printf 'Rack = r7\r\n# note\nkernel=forged\n'",
                       "failing": "echo a=1; exit 1", "hanging": "echo b=1; sleep 300",
                       "endless": "yes c=1", "prose": "echo d=1; echo hello"}.items():
        write_script(node.dir / "facts.d" / name, text)
    reply = node.client().request("facts", names=["rack", "kernel", "a", "b", "c", "d"])
    assert reply["info"]["facts"] == {"rack": "r7", "kernel": platform.release()}
    assert all(f"no facts from {name}" in reply["message"]
               for name in ("failing", "hanging", "endless", "prose"))


@pytest.mark.parametrize("where, outcome", [
    (["rack=r7"], "ok"), (["rack=R*", "last_run=never"], "ok"), (["rack!=r8"], "ok"),
    (["rack=r8"], "unmatched"), (["rack=r7", "cpus=0"], "unmatched"), (["row!=1"], "unmatched"),
    (["rack"], "invalid"), (["groups=prod", "groups=w*", "groups=all", "groups!=db"], "ok"),
    (["groups!=web"], "unmatched"), (["groups=a*"], "unmatched"),
    (["used>9", "used<100", "used>=90", "used<=90.0", "USED>-1", "load1>=0"], "ok"),
    (["used>90"], "unmatched"), (["used<90"], "unmatched"), (["used<=89.99"], "unmatched"),
    (["row>1"], "unmatched"), (["rack=<r7>"], "unmatched"), (["rack>1", "cpus<1"], "unmatched"),
    (["rack>1"], "invalid"), (["used>90%"], "invalid"), (["used>1e1"], "invalid"),
])
def test_where_is_judged_on_the_node(lab, where, outcome):
    node = lab.node(groups=["web", "prod"])
    write_script(node.dir / "facts.d/rack", "echo rack=r7; echo used=90")
    assert node.client().start(where=where)["outcome"] == outcome
    assert len(node.runs()) == (outcome == "ok")


def test_a_node_whose_fact_script_fails_is_not_just_left_out(lab):
    node = lab.node()
    write_script(node.dir / "facts.d/rack", "exit 1")
    doubt = node.client().start(where=["rack=r7", "cpus!=0"])
    assert doubt["outcome"] == "busy" and "no facts from rack" in doubt["message"]
    assert node.client().start(where=["rack=r7", "cpus=0"])["outcome"] == "unmatched"
    assert node.runs() == []


def test_the_decision_is_audited_before_the_run_starts(lab):
    node = lab.node(start=False)
    log = node.state_dir / "audit.log"
    node.configure(actions={"peek": {"command": f"grep -c -e {{word}} {log}", "param.word": ".*"}})
    job = job_id()
    reply = node.start().client().start("peek", job=job, params={"word": job}, reason="naïve")
    node.client("mallory").start()
    assert reply.stdout == "1\n"
    allowed, result, denied = node.audit()
    common = {"caller": "alice", "address": node.address, "action": "peek", "job": job,
              "params": {"word": job}, "reason": "naïve", "rule": f"{node.acl}:1 [allow alice]"}
    assert allowed.items() >= {**common, "event": "decision", "decision": "allow"}.items()
    assert result.items() >= {**common, "event": "result", "outcome": "ok", "exit_code": 0}.items()
    assert denied.items() >= {"caller": "mallory", "decision": "deny", "rule": "default"}.items()
    assert allowed["serial"] == result["serial"] != denied["serial"]
    assert log.read_bytes().isascii() and stat.S_IMODE(log.stat().st_mode) == 0o600


def test_metrics_follow_events_and_survive_a_restart(lab):
    path = lab.directory("metrics") / "rouse.prom"
    node = lab.node(listener={"metrics_file": path}, actions={"fail": "exit 1"})

    def metrics():
        lines = path.read_text().splitlines() if path.exists() else []
        return dict(line.rsplit(" ", 1) for line in lines if not line.startswith("#"))

    node.client().start()
    node.client().start("fail")
    node.client("mallory").start()
    node.restart().client().request("hold", job=job_id(), reason="deploy", for_ms=60000)
    wait_until(lambda: metrics().get("rouse_held") == "1", "the hold to show")
    status = node.client().request("status")["info"]
    assert metrics().items() >= {
        'rouse_runs_total{action="run",outcome="ok"}': "1",
        'rouse_runs_total{action="run",outcome="failed"}': "0",
        'rouse_runs_total{action="fail",outcome="failed"}': "1",
        'rouse_refusals_total{outcome="denied"}': "1",
        "rouse_cert_expiry_timestamp_seconds": str(status["cert_expires_at"] // 1000),
        "rouse_crl_expiry_timestamp_seconds": str(status["crl_expires_at"] // 1000)}.items()
    assert int(metrics()["rouse_last_success_timestamp_seconds"]) <= status["now_at"] / 1000


def test_a_request_in_doubt_is_refused_with_its_cause(lab):
    node = lab.node()
    start = b'{"v":1,"op":"start","action":"run"'
    for line, cause in {
        b"run": "not JSON", b"[]": "not a JSON object", b'{"v":2,"op":"ping"}': "version 1",
        b'{"v":1,"op":"kick"}': '"kick"', b'{"v":1,"op":"start"}': 'needs "action"',
        start + b',"only_if":"x"}': '"only_if"', start + b',"action":"run"}': "duplicate",
        start + b',"job":"../x"}': "not a job id", start + b',"wait":"no"}': "true or false",
        start + b',"params":{"a":1}}': "string", start + b',"delay_ms":-1}': "from 0",
        start + b',"reason":"a\\nb"}': "one line", start + b',"reason":"\\u0000"}': "NUL",
        b"[" * 5000: "nested",
    }.items():
        result = node.client().connect().send(line + b"\n").finish()
        assert result["outcome"] == "invalid" and cause in result["message"], line
    assert node.runs() == []
    assert node.client().connect().send(start + b"}\r\n").finish()["outcome"] == "ok"


def test_systemd_is_told_when_the_listener_is_ready(lab):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(lab.dir / "notify"))
        manager.settimeout(60)
        node = lab.node(start=False, env={"NOTIFY_SOCKET": str(lab.dir / "notify")})
        node.launch()
        assert manager.recv(100) == b"READY=1"
        assert node.client().request("ping")["outcome"] == "ok"
        node.stop()
        assert manager.recv(100) == b"STOPPING=1"
