"""The ACL, as callers of real listeners meet it, and as --explain and --check describe it."""

import pytest

from harness import ROUSED, job_id

ACL = """\
[team ops]
members = Alice, @night-shift, pp_auth_role=operator
[team night-shift]
members = bob

[allow ops]
who               = @ops
groups            = all
actions           = *, wipe
param.environment = *

[allow deploys]
who        = ci.example.com
groups     = web, cache
actions    = run, svc
param.name = nginx, varnish
param.op   = reload

[allow contractors]
who     = *.contractor.example.com
groups  = all
actions = *

[deny contractors]
who    = *.contractor.example.com
groups = db

[allow preview]
who               = dev
groups            = web
actions           = run
param.noop        = yes
param.tag         = app, web_*
param.environment = feature_*

[deny spare-sshd]
who        = bob
actions    = svc
param.name = sshd

[allow monitor]
who     = nagios
groups  = all
actions = status
"""
CONTRACTOR = "eve.eu.contractor.example.com"
NOTE = 'echo "$ROUSE_JOB" >> "${0%/*}/ran"'


def make_node(lab, name, groups, acl=ACL, **options):
    node = lab.node(name, groups=groups, acl=acl, start=False, **options)
    note = node.script("note", NOTE)
    node.configure(actions={
        "run": {"command": note, "param.noop": "true|false", "param.tag": "[a-zA-Z_,]+",
                "param.environment": "[a-z_]+", "optional": "noop, tag, environment"},
        "svc": {"command": f"{note} {{op}} {{name}}", "param.name": "[a-z]+(,[a-z]+)*",
                "param.op": "reload|stop", "default.op": "reload"},
        "wipe": {"command": note, "explicit": True},
    })
    return node.start()


def has_run(node, job):
    return (node.dir / "ran").exists() and job in (node.dir / "ran").read_text().split()


def outcome(node, caller, action="run", source=None, **params):
    """Also asserts that the action ran if, and only if, the node says so."""
    job = job_id()
    reply = node.client(caller).connect(source=source).send(
        {"op": "start", "action": action, "params": params, "job": job}).finish()
    assert has_run(node, job) == (reply["outcome"] == "ok"), reply
    return reply["outcome"]


@pytest.fixture(scope="module")
def fleet(module_lab):
    return {"web": make_node(module_lab, "web01", ["Web", "prod"]),
            "db": make_node(module_lab, "db01", ["db"])}


@pytest.mark.parametrize("caller, where, request_, line", [
    ("alice", "db", "run", 6),
    ("ALICE", "web", "run", 6),
    ("alice2", "web", "run", None),
    ("bob", "db", "run", 6),
    ("@ops", "web", "run", None),
    ("pp_auth_role=operator", "web", "run", None),
    ("ci.example.com", "web", "run", 12),
    ("ci.example.com", "db", "run", None),
    ("ci.example.com.evil.org", "web", "run", None),
    ("ci.example.com", "web", "svc name=nginx", 12),
    ("ci.example.com", "web", "svc name=nginx,varnish op=reload", 12),
    ("ci.example.com", "web", "svc name=nginx,sshd", None),
    ("ci.example.com", "web", "svc name=nginx op=stop", None),
    ("ci.example.com", "web", "run environment=production", None),
    ("alice", "web", "run environment=production", 6),
    (CONTRACTOR, "web", "svc name=sshd", 19),
    (CONTRACTOR, "db", "run", -24),
    ("contractor.example.com", "web", "run", None),
    (CONTRACTOR, "web", "wipe", None),
    ("alice", "web", "wipe", 6),
    ("dev", "web", "run noop=true tag=App,web_x", 28),
    ("dev", "web", "run noop=on tag=app environment=feature_x", 28),
    ("dev", "web", "run noop=true tag=app environment=production", None),
    ("dev", "web", "run noop=true tag=app,db", None),
    ("dev", "web", "run noop=true", None),
    ("dev", "web", "run tag=app", None),
    ("bob", "web", "svc name=cron", 6),
    ("bob", "web", "svc name=sshd", -36),
    ("bob", "web", "svc name=cron,sshd", -36),
    ("nagios", "web", "run", None),
])
def test_the_listener_explain_and_the_audit_log_agree(fleet, caller, where, request_, line):
    """`line` is that of the deciding rule: negative for a deny, None for the default."""
    node, allowed = fleet[where], line is not None and line > 0
    action, *words = request_.split()
    params = dict(word.split("=") for word in words)
    assert outcome(node, caller, action, **params) == ("ok" if allowed else "denied")

    decision = [entry for entry in node.audit() if entry["event"] == "decision"][-1]
    explained = node.roused("--explain", caller, action, *words).check(0 if allowed else 1).stdout
    assert explained.startswith("allow: " if allowed else "deny: ")
    if line:
        assert f"{node.acl}:{abs(line)} [" in explained
        assert decision["rule"] in explained
        assert decision["decision"] == ("allow" if allowed else "deny")
    else:
        assert "no rule allows" in explained


def test_only_the_guarded_role_and_the_common_name_count(fleet, module_lab):
    issue = module_lab.ca.issue
    assert outcome(fleet["db"], issue("carol", pp_auth_role="operator")) == "ok"
    assert outcome(fleet["db"], issue("carol", pp_auth_role="operators")) == "denied"
    assert outcome(fleet["db"], issue("carol", pp_role="operator")) == "denied"
    assert outcome(fleet["db"], issue("carol", sans=["alice"])) == "denied"
    assert outcome(fleet["db"], issue(CONTRACTOR, pp_auth_role="operator")) == "denied"


def test_a_refusal_says_what_would_be_allowed(fleet):
    client = fleet["web"].client("ci.example.com")
    assert "name = nginx, varnish" in client.start("svc", params={"name": "sshd"})["message"]
    assert "param.environment" in client.start(params={"environment": "x"})["message"]
    assert "must be named" in fleet["web"].client(CONTRACTOR).start("wipe")["message"]


def test_only_the_allowed_learn_whether_an_action_exists(fleet):
    assert outcome(fleet["web"], "alice", "svcs") == "invalid"
    assert outcome(fleet["web"], "dev", "svcs") == "denied"
    assert outcome(fleet["web"], "alice", "svc", name="?") == "invalid"
    assert outcome(fleet["web"], "dev", "svc", name="?") == "denied"


@pytest.mark.parametrize("caller, where, looks, facts", [
    ("alice", "db", "ok", "ok"),
    ("nagios", "db", "ok", "denied"),
    ("dev", "web", "ok", "denied"),
    ("dev", "db", "denied", "denied"),
    (CONTRACTOR, "web", "ok", "ok"),
    (CONTRACTOR, "db", "denied", "denied"),
    ("mallory", "web", "denied", "denied"),
])
def test_whoever_is_allowed_anything_may_look(fleet, caller, where, looks, facts):
    client = fleet[where].client(caller)
    for op in ("ping", "status", "actions"):
        reply = client.request(op)
        assert (reply["outcome"], "info" in reply) == (looks, looks == "ok")
    assert client.request("facts")["outcome"] == facts


def test_each_caller_is_shown_its_own_actions(fleet):
    def listing(caller):
        info = fleet["web"].client(caller).request("actions")["info"]
        return {action["name"]: {param["name"]: param.get("allowed") for param in action["params"]}
                for action in info["actions"]}, info["also"]

    actions, also = listing("alice")
    assert ([*actions], also) == (["run", "svc", "wipe"], ["facts", "hold", "release-any", "crl"])
    assert [*listing(CONTRACTOR)[0]] == ["run", "svc"]
    assert listing("ci.example.com") == ({"run": {"noop": None, "tag": None, "environment": []},
                                          "svc": {"name": ["nginx", "varnish"], "op": ["reload"]}},
                                         [])
    assert listing("nagios") == ({}, [])


def test_an_action_that_a_deny_always_refuses_is_not_listed(lab):
    node = make_node(lab, "web01", [], "[allow a]\nwho = alice\ngroups = all\nactions = *, wipe\n"
                                       "[deny b]\nparam.name = sshd\n")
    listed = node.client().request("actions")["info"]["actions"]
    assert [action["name"] for action in listed] == ["svc"]
    assert outcome(node, "alice", "svc", name="cron") == "ok"
    assert outcome(node, "alice", "wipe") == "denied"


def test_reading_and_cancelling_need_the_jobs_own_permission(lab):
    gate = lab.gate()
    program = lab.script("svc", f"echo secret; {gate.command}")
    node = lab.node(groups=["web"], acl=ACL, actions={
        "svc": {"command": program, "param.name": "[a-z]+"}})
    jobs = {name: node.client().start("svc", params={"name": name}, wait=False)["job"]
            for name in ("nginx", "sshd")}
    gate.wait(2)
    for caller in ("ci.example.com", "bob", "nagios", "mallory"):
        for op in ("show", "cancel"):
            reply = node.client(caller).request(op, job=jobs["sshd"])
            assert (reply["outcome"], len(reply.lines)) == ("denied", 1)
    deployer = node.client("ci.example.com")
    assert deployer.request("show", job=jobs["nginx"])["outcome"] == "running"
    assert deployer.request("cancel", job=jobs["nginx"])["outcome"] == "cancelled"
    gate.open()
    spared = node.client().request("show", job=jobs["sshd"], wait=True)
    assert (spared["outcome"], spared.stdout) == ("ok", "secret\n")


def test_a_waiting_job_is_judged_again(lab):
    gate = lab.gate()
    node = lab.node(acl=ACL, actions={
        "slow": {"command": lab.script("slow", gate.command), "concurrency": 1}})
    jobs = [node.client(name).start("slow", wait=False)["job"] for name in ("bob", "bob", "alice")]
    gate.wait()
    node.set_acl(ACL + "[deny gone]\nwho = bob\n")
    node.wait_log("reloaded")
    gate.open()
    assert [node.client().request("show", job=job, wait=True)["outcome"] for job in jobs] == [
        "ok", "denied", "ok"]
    assert len(gate.arrivals()) == 2


@pytest.mark.parametrize("line", [b"not json\n", b'{"v":9}\n', b'{"v":1,"op":"ping","x":1}\n'])
def test_a_caller_that_no_rule_names_is_refused_unparsed(fleet, line):
    node = fleet["web"]
    assert node.client("dev").connect().send(line).finish()["outcome"] == "invalid"
    assert node.client("mallory").connect().send(line).finish()["outcome"] == "denied"


def test_a_stranger_is_audited_without_its_request(lab):
    node = lab.node()
    assert node.client("mallory").start(reason="unread")["outcome"] == "denied"
    [entry] = node.audit()
    assert (entry["caller"], entry["decision"], entry["rule"]) == ("mallory", "deny", "default")
    assert not {"op", "action", "reason"} & {*entry}


def test_a_classic_file_grants_only_run(lab):
    node = make_node(lab, "web01", [], """\
[fileserver]
    allow *
[puppetrunner]
    allow puppet.example.com, *.admin.example.com, 127.9.*
    deny guest.admin.example.com
""")
    assert outcome(node, "Puppet.example.com", noop="true") == "ok"
    assert outcome(node, "a.b.admin.example.com") == "ok"
    assert outcome(node, "guest.admin.example.com") == "denied"
    assert outcome(node, "web02.example.com") == "denied"
    assert outcome(node, "web02.example.com", source="127.9.0.1") == "ok"
    assert outcome(node, "guest.admin.example.com", source="127.9.0.1") == "denied"
    assert outcome(node, "puppet.example.com", environment="test") == "denied"
    assert outcome(node, "puppet.example.com", "svc", name="cron") == "denied"
    client = node.client("puppet.example.com")
    assert [client.request(op)["outcome"] for op in ("ping", "facts")] == ["ok", "denied"]
    assert ":4 allow 127.9.*" in node.roused(
        "--explain", "x", "run", "--from", "127.9.0.1").check(0).stdout
    node.roused("--explain", "x", "run", "--from", "127.8.0.1").check(1)


def test_explain_asks_about_other_nodes_and_roles(fleet):
    def explain(*words):
        return fleet["db"].roused("--explain", *words)

    explain("ci.example.com", "run", "--groups", "prod, cache").check(0)
    explain("ci.example.com", "run", "--groups", "prod").check(1)
    explain("carol", "run", "--role", "operator").check(0)
    explain("nagios", "ping").check(0)
    explain("nagios", "hold").check(1)
    assert "no action" in explain(CONTRACTOR, "other", "--groups", "web").check(0).stderr
    explain(CONTRACTOR, "reboot", "--groups", "web").check(1)
    assert "must match" in explain("alice", "svc", "name=?").check(1).stdout
    assert "name=value" in explain("alice", "svc", "name").check(2).stderr
    assert "needs a caller and an action" in explain("alice").check(2).stderr


def allow(who="alice", actions="run", more=""):
    return f"[allow a]\nwho = {who}\ngroups = all\nactions = {actions}\n{more}"


@pytest.mark.parametrize("acl, warning", [
    (allow("*"), ':1: "*" also matches ordinary nodes'),
    (allow("*.example.com"), ':1: "*.example.com" also matches ordinary nodes'),
    (allow("pp_auth_role=web"), ':1: "pp_auth_role=web" also matches ordinary nodes'),
    ("[puppetrunner]\nallow *.example.com\n", ':2: "*.example.com" also matches ordinary nodes'),
    (allow(actions="svcs"), ':1: this node has no action "svcs" (did you mean "svc"?)'),
    (allow(actions="svc", more="param.nmae = x"), ':5: no action of this rule has a parameter'),
    (allow() + "[deny d]\nparam.name = SSHD", ":6: no action of this rule takes name=SSHD"),
    ("# nothing yet\n", ": nobody is allowed anything"),
    (allow("*.admin.example.com, pp_auth_role=ops", "svc, hold, status", "param.name = a, b*"),
     None),
])
def test_check_warns(lab, acl, warning):
    node = lab.node(acl=acl, start=False,
                    identity=lab.ca.issue("web01.example.com", "both", pp_auth_role="web"),
                    actions={"svc": {"command": "true {name}", "param.name": "[a-z]+"}})
    warnings = node.roused("--check").check(0).stderr
    assert f"warning: {node.acl}{warning}" in warnings if warning else warnings == ""


def test_check_acl_needs_no_configuration(lab):
    good = lab.write("good.conf", ACL)
    assert lab.run([ROUSED, "--check-acl", good]).check(0).stdout == f"{good}: ok\n"
    bad = lab.write("bad.conf", allow() + "[deny b]\naction = run\n")
    assert lab.run([ROUSED, "--check-acl", bad]).check(2).stderr == (
        f'{bad}:6: unknown key "action" (did you mean "actions"?)\n')
    assert "No such file" in lab.run([ROUSED, "--check-acl", "absent"]).check(2).stderr


@pytest.mark.parametrize("narrowing, warns", [
    ("param.noop = yes\nparam.environment = feature_*", True),
    ("param.noop = yes", False), ("param.environment = feature_*", False)])
def test_a_preview_of_a_callers_branch_is_called_root(lab, narrowing, warns):
    acl = lab.write("acl", f"[allow a]\nwho = a\ngroups = all\nactions = run\n{narrowing}\n")
    assert ("is root here" in lab.run([ROUSED, "--check-acl", acl]).check().stderr) == warns
