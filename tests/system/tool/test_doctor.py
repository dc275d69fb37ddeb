"""rouse doctor names the first step that fails, and how to mend it."""

import re
import socket
from pathlib import Path

import pytest

from harness import ADDRESS, free_port, wait_until, write
from harness.wires import Tap

LINE = re.compile(r"^(ok|warn|FAIL) +(.{17}) (.*)$", re.MULTILINE)


def steps(process):
    return [(verdict, label.strip(), text) for verdict, label, text in LINE.findall(process.stdout)]


def expect_failure(admin, label, cause, *arguments):
    process = admin.run("doctor", *(arguments or ["web01"])).check(1)
    *before, last = steps(process)
    assert last[:2] == ("FAIL", label) and cause in last[2], process
    assert "FAIL" not in [verdict for verdict, _, _ in before]
    assert "To mend it: " in process.stdout


def test_a_healthy_node_passes_every_step_and_runs_nothing(lab):
    node = lab.node(actions={"flush": "true"})
    found = steps(lab.admin().run("doctor", "web01").check())
    assert {verdict for verdict, _, _ in found} == {"ok"}
    assert list(dict.fromkeys(label for _, label, _ in found)) == [
        "configuration", "key", "CRL", "your certificate", "sessions", "name lookup", "connection",
        "node certificate", "node trusts you", "clock", "node's state", "ACL"]
    assert "flush" in found[-1][2]
    assert node.runs() == []


def test_a_report_that_cannot_be_written_is_a_failure(lab):
    lab.node()
    with open("/dev/full", "w") as full:
        assert "cannot write" in lab.admin().run("doctor", "web01", stdout=full).check(1).stderr


def test_it_warns_of_what_will_soon_hurt(lab):
    lab.node(identity=lab.ca.issue("web01", "node", days=(-1, 3)))
    admin = lab.admin(identity=lab.ca.issue("alice", days=(-1, 3)), tls={"crl": "none"})
    admin.identity.key.chmod(0o644)
    (admin.state_dir / "sessions").mkdir(parents=True, mode=0o755)
    found = steps(admin.run("doctor", "web01").check())
    assert [label for verdict, label, _ in found if verdict == "warn"] == [
        "key", "CRL", "your certificate", "sessions", "node's state"]


def identity_of(identity):
    return {"cert": identity.cert, "key": identity.key}


@pytest.mark.parametrize("tls, label, cause", [
    (lambda lab: {"colour": "red"}, "configuration", 'unknown key "colour"'),
    (lambda lab: {"ca": lab.dir / "gone"}, "CA", "No such file"),
    (lambda lab: {"key": lab.dir / "gone"}, "key", "No such file"),
    (lambda lab: {"key": lab.identity("bob").key}, "key", "certificate"),
    (lambda lab: {"crl": lab.write("bad", "rubbish")}, "CRL", "cannot read"),
    (lambda lab: {"crl": lab.ca.write_crl(lab.dir / "old", (-9, -1))}, "CRL", "expired"),
    (lambda lab: {"cert": lab.write("bad", "rubbish")}, "your certificate", "bad"),
    (lambda lab: identity_of(lab.ca.issue("alice", days=(-9, -1))), "your certificate", "expired"),
    (lambda lab: identity_of(lab.ca.issue("alice", "node")), "your certificate", "usage"),
])
def test_faults_on_the_admin_host(lab, tls, label, cause):
    admin = lab.admin(tls=tls(lab), inventory=f"web01 address={ADDRESS} port={free_port()}\n")
    expect_failure(admin, label, cause)


def test_an_unknown_name(lab, sandbox):
    write(Path("/etc/nsswitch.conf"), "hosts: files\n")
    expect_failure(lab.admin(), "name lookup", "cannot look up", "nowhere.test")


def test_faults_on_the_way(lab):
    node = lab.node(start=False)
    admin = lab.admin()
    expect_failure(admin, "connection", "Connection refused")
    with socket.create_server((node.address, node.port)):
        expect_failure(admin, "handshake", "timed out", "--connect-timeout", "1s", "web01")
    rude = Tap(lab, (node.address, node.port), drop=1)
    expect_failure(admin, "proxy", "connection", "--proxy",
                   f"socks5://{rude.address}:{rude.port}", "web01")


def test_a_node_with_another_name(lab):
    lab.node(identity=lab.ca.issue("web02", "node"))
    expect_failure(lab.admin(), "node certificate", "web02")


def test_a_node_that_has_revoked_the_admin(lab):
    old = lab.ca.write_crl(lab.dir / "old.pem")
    lab.ca.revoke(lab.identity("alice"))
    lab.node()
    expect_failure(lab.admin(tls={"crl": old}), "node trusts you", "revoked")


def test_an_admin_whom_the_acl_does_not_name(lab):
    lab.node()
    expect_failure(lab.admin("bob"), "ACL", "denied")


def test_a_broken_acl_is_to_be_mended_and_not_added_to(lab):
    node, admin = lab.node(), lab.admin()
    assert "Allow your name" in lab.admin("bob").run("doctor", "web01").stdout
    node.set_acl("[allow alice]\nwhom = alice\n")
    wait_until(lambda: admin.run("ping", "web01").status)
    advice = admin.run("doctor", "web01").check(1).stdout.splitlines()[-1]
    assert "roused --check" in advice and "Allow your name" not in advice


def test_a_file_that_is_not_in_force_is_a_warning(lab):
    node, admin = lab.node(), lab.admin()
    write(node.dir / "actions.d/x.conf", "[action x]\ncomand = /bin/true\n")
    wait_until(lambda: "trouble" in admin.json("status", "web01").result["info"])
    warnings = [text for verdict, _, text in steps(admin.run("doctor", "web01").check())
                if verdict == "warn"]
    assert "is broken" in warnings[0] and "roused --check" in warnings[1]
    assert f"web01: warning: {warnings[0]}\n" in admin.run("status", "web01").check().stdout
