"""Real agents against a real puppetserver, with only the certificates that Puppet issued."""

import json
import os
import signal

import pytest

from harness import ROUSED, job_id, wait_until

WEB = ["web01.example.test", "web02.example.test"]
ACL = """\
[allow operators]
who               = pp_auth_role=operator
groups            = web
actions           = *, disable
param.environment = *
[allow leavers]
who     = carol
groups  = all
actions = run
"""
SLOW = 300


def admin_as(lab, agent):
    """Like the nodes, it has no TLS settings, and finds the agent's files."""
    admin = lab.admin(agent.name, identity=agent.identity,
                      tls=dict.fromkeys(agent.identity.tls()))
    admin.sections["puppet"] = {"confdir": agent.confdir}
    admin.configure()
    return admin


@pytest.fixture
def alice(lab, puppet):
    return admin_as(lab, puppet.agent("alice", pp_auth_role="operator"))


@pytest.fixture
def agent(puppet):
    return puppet.agent(WEB[0])


@pytest.fixture
def node(lab, agent):
    return agent.node(lab, groups=["web"], acl=ACL,
                      actions={"after": {"command": "true", "exclusive": True}})


def run(admin, *arguments):
    return admin.json("run", *arguments, timeout=SLOW)


def cron(agent):
    return agent.spawn("agent", "--onetime", "--no-daemonize", "--verbose", "--detailed-exitcodes")


def gated(gate):
    return f"exec {{ 'wait': command => '{gate.command}', provider => shell, path => '/bin' }}"


def test_a_group_converges_and_then_rests(lab, puppet, alice):
    puppet.manifest(f'file {{ "{lab.dir}/${{trusted[hostname]}}": content => "hello" }}')
    for name in WEB:
        puppet.agent(name).node(lab, groups=["web"], acl=ACL)
    first = run(alice, "@web").check()
    assert first.outcomes == dict.fromkeys(WEB, "changed")
    assert first.results[WEB[0]]["resources"] == {"changed": 1, "failed": 0, "pending": 0}
    assert (lab.dir / "web01").read_text() == (lab.dir / "web02").read_text() == "hello"
    assert run(alice, "@web").check().outcomes == dict.fromkeys(WEB, "ok")


def test_noop_and_tags(lab, puppet, alice, node):
    puppet.manifest("\n".join(f"file {{ '{lab.dir}/{tag}': content => '', tag => '{tag}' }}"
                              for tag in ("red", "green", "blue")))

    def present():
        return {tag for tag in ("red", "green", "blue") if (lab.dir / tag).exists()}

    noop = run(alice, "@web", "--noop", "--ignoreschedules").result
    assert (noop["outcome"], noop["resources"], present()) == (
        "ok", {"changed": 0, "failed": 0, "pending": 3}, set())
    assert (run(alice, "@web", "--tag", "red").result["outcome"], present()) == ("changed", {"red"})
    stable = run(alice, "@web", "--skip-tag", "blue", "--until-stable", 3).result
    assert (stable["outcome"], stable["passes"], present()) == ("changed", 2, {"red", "green"})


def test_failures_are_failures_whatever_is_cached(lab, puppet, alice, node):
    mark = lab.dir / "mark"
    puppet.manifest(f"exec {{ '/bin/false': }} file {{ '{mark}': content => '' }}")
    result = run(alice, "@web").check(1).result
    assert (result["outcome"], result["resources"]) == (
        "failed", {"changed": 1, "failed": 1, "pending": 0})
    mark.unlink()
    # Left to itself, Puppet would now apply production, and then its cached catalog.
    assert run(alice, "@web", "--environment", "nonesuch").result["outcome"] == "failed"
    puppet.manifest("this is { not Puppet")
    result = run(alice, "@web").result
    assert result["outcome"] == "failed" and "Syntax error" in result["stderr"]
    assert not mark.exists()


def test_the_last_run_is_no_noop_and_fails_on_a_cached_catalog(puppet, alice, agent, node):
    def last_run():
        return node.client(alice.identity).request("status")["info"]["last_run"]["outcome"]

    puppet.manifest("")
    cron(agent).wait(SLOW).check(0)
    assert last_run() == "ok"
    puppet.manifest("this is { not Puppet")
    cron(agent).wait(SLOW).check(0)
    assert last_run() == "failed"
    puppet.manifest("")
    assert run(alice, "@web", "--noop").result["outcome"] == "ok"
    assert last_run() == "failed"


def test_an_environment_can_be_chosen(puppet, alice, node):
    puppet.manifest("")
    puppet.manifest("notify { 'from staging': }", "staging")
    assert "from staging" in run(alice, "@web", "--environment", "staging").result["stdout"]
    assert run(alice, "@web", "--environment", "../staging").result["outcome"] == "invalid"


def test_the_refused_run_nothing(lab, puppet, alice, node):
    puppet.manifest(f"file {{ '{lab.dir}/mark': content => '' }}")
    db = puppet.agent(WEB[1]).node(lab, groups=["db"], acl=ACL)
    carol = admin_as(lab, puppet.agent("carol"))
    assert run(alice, db.name).result["outcome"] == "denied"
    assert run(admin_as(lab, puppet.agent(WEB[1])), node.name).result["outcome"] == "denied"
    assert carol.json("ping", node.name).result["outcome"] == "ok"
    puppet.revoke(puppet.agent("carol"))
    node.wait_log("a new front is in service")
    result = run(carol, node.name).result
    assert result["outcome"] == "untrusted" and "revoked" in result["message"]
    assert not (lab.dir / "mark").exists()
    assert not [line for each in (node, db) for line in each.audit() if line["event"] == "result"]


def test_an_agent_stopped_by_term_has_not_succeeded(lab, puppet, alice, agent, node):
    gate = lab.gate()
    puppet.manifest(gated(gate))
    tool = alice.spawn("run", "--json", "@web")
    wait_until(gate.arrivals, "the exec", SLOW)
    os.kill(int(agent.run_lock.read_text()), signal.SIGTERM)
    result = tool.wait(SLOW).result
    assert (result["outcome"], result["exit_code"]) == ("interrupted", 0)


def test_a_run_that_restarts_the_listener_still_reports(lab, puppet, alice, node):
    restart = lab.script("restart", f"""
        kill {node.warden}
        setsid {ROUSED} -c {node.conf} < /dev/null > /dev/null 2>> {node.log_path} &""")
    puppet.manifest(f"exec {{ '{restart}': }}")
    assert run(alice, "@web").check().result["outcome"] == "changed"
    node.wait_log("listening on", 2)
    assert node.process.status == 0


def test_a_trigger_waits_for_a_run_from_cron_and_gets_its_own(lab, puppet, alice, agent, node):
    gate = lab.gate()
    puppet.manifest(gated(gate))
    crons = cron(agent)
    wait_until(gate.arrivals, "cron's run", SLOW)
    client = node.client(alice.identity)
    calls = [client.send("start", action=action) for action in ("run", "after")]
    assert all("Puppet run" in call.read_until("accepted")["message"] for call in calls)
    gate.open()
    assert [call.finish()["outcome"] for call in calls] == ["changed", "ok"]
    assert crons.check(2) and len(gate.arrivals()) == 2


def test_a_trigger_that_loses_the_race_for_the_lock_tries_again(lab, puppet, alice, agent, node):
    puppet.manifest("")
    # It takes the lock while our agent is still loading.
    rival = lab.spawn([lab.script("puppet-rival", "sleep 300")])
    call = node.client(alice.identity).send("start", action="run")
    wait_until(lambda: any('"child"' in path.read_text() for path in node.state_dir.glob("runs/*")))
    agent.run_lock.parent.mkdir(parents=True, exist_ok=True)
    agent.run_lock.write_text(str(rival.pid))
    while "already in progress" not in call.read_until("output").get("data", ""):
        pass
    wait_until(lambda: not any(found.name == "puppet" for found in lab.processes()), "its exit")
    rival.signal(signal.SIGKILL)
    rival.wait()
    assert call.finish()["outcome"] == "ok"


def test_a_hold_keeps_cron_out_and_lets_its_canary_in(lab, puppet, alice, agent, node):
    mark = lab.dir / "mark"
    puppet.manifest(f"file {{ '{mark}': content => '' }}")
    hold = alice.json("hold", "@web", "--reason", "deploying", "--for", "10m").check().result["job"]
    refused = cron(agent).wait(SLOW)
    assert refused.status == 1 and "deploying" in refused.stdout and not mark.exists()
    assert run(alice, "@web").result["outcome"] == "held"
    canary = alice.json("run", "@web", env={"ROUSE_HOLD": hold}, timeout=SLOW)
    assert canary.result["outcome"] == "changed" and agent.disabled_lock.exists()
    alice.run("release", "@web").check()
    assert not agent.disabled_lock.exists()


def test_a_disable_keeps_cron_out_through_a_hold_and_allows_a_preview(lab, puppet, alice, agent,
                                                                      node):
    mark = lab.dir / "mark"
    puppet.manifest(f"file {{ '{mark}': content => '' }}")
    try:
        alice.run("hold", "@web", "--reason", "deploying").check()
        alice.run("disable", "@web", "--reason", "bad disk").check()
        lock = agent.disabled_lock.stat().st_ino
        alice.run("release", "@web").check()
        refused = cron(agent).wait(SLOW)
        assert refused.status == 1 and "disabled through rouse by alice: bad disk" in refused.stdout
        assert run(alice, "@web").result["outcome"] == "held"
        assert run(alice, "@web", "--noop").result["resources"]["pending"] == 1
        alice.run("hold", "@web", "--reason", "deploying").check()
        alice.run("enable", "@web").check()
        assert agent.disabled_lock.stat().st_ino == lock and not mark.exists()
        alice.run("release", "@web").check()
        wait_until(lambda: not agent.disabled_lock.exists(), "Puppet to be enabled")
    finally:
        node.kill(runs=True)
        agent.disabled_lock.unlink(missing_ok=True)


def test_someone_elses_disable_is_held_and_never_removed(alice, agent, node):
    client, hold = node.client(alice.identity), job_id()
    agent.puppet("agent", "--disable", "swapping a disk").check()
    try:
        result = run(alice, "@web").result
        assert result["outcome"] == "held" and "swapping a disk" in result["message"]
        assert client.request("hold", job=hold, reason="deploy", for_ms=60000)["outcome"] == "ok"
        assert client.start(hold=hold)["outcome"] == "held"
        assert client.request("release", holds=[hold])["outcome"] == "ok"
        alice.run("disable", "@web", "--reason", "mine").check()
        alice.run("enable", "@web").check()
        assert "puppet agent --enable" in alice.json("enable", "@web").check(1).result["message"]
        assert alice.json("ping", "@web", "--where", "disabled=true").result["outcome"] == "ok"
        assert json.loads(agent.disabled_lock.read_text()) == {
            "disabled_message": "swapping a disk"}
    finally:
        agent.disabled_lock.unlink(missing_ok=True)


def test_an_exclusive_action_keeps_cron_out(lab, puppet, alice, agent):
    gate = lab.gate()
    puppet.manifest("")
    node = agent.node(lab, groups=["web"], acl=ACL, actions={
        "alone": {"command": lab.script("alone", gate.command), "exclusive": True}})
    call = node.client(alice.identity).send("start", action="alone")
    gate.wait()
    assert "already in progress" in cron(agent).wait(SLOW).stdout
    gate.open()
    assert call.finish()["outcome"] == "ok" and not agent.run_lock.exists()
