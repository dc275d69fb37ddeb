"""New TLS files and pushed CRLs replace the front; broken ones never open the door."""

import base64
import contextlib
import errno
import os
import shutil
import signal
import ssl
from pathlib import Path

import pytest

from harness import alive, kill, wait_until, write
from harness.disk import Disk
from harness.saboteur import Call, Saboteur, no_descriptors

REPLACED = "a new front is in service"
BOTH = "[allow both]\nwho = alice, bob\ngroups = all\nactions = *\n"


def outcome_for(node, who):
    """None if it does not get as far as an answer."""
    try:
        return node.client(who).request("ping")["outcome"]
    except OSError:
        return None


def admitted(node, who="alice"):
    return outcome_for(node, who) == "ok"


def push(node, crl):
    connection = node.client().send("crl", size=len(crl))
    assert connection.read()["type"] == "continue"
    for at in range(0, len(crl), 32768):
        connection.send({"base64": base64.b64encode(crl[at:at + 32768]).decode()})
    return connection.finish()


@pytest.fixture
def node(lab):
    return lab.node(acl=BOTH)


def test_revoking_a_caller_ends_its_connections_and_sessions(lab, node):
    bob = node.client("bob")
    bob.context.maximum_version = ssl.TLSVersion.TLSv1_2
    with bob.connect() as first, bob.connect(first.tls.session) as waiting:
        assert waiting.tls.session_reused
        old = node.front
        lab.ca.revoke(lab.identity("bob"))
        node.wait_log(REPLACED)
        with pytest.raises(OSError):
            waiting.send({"op": "start", "action": "run"}).finish()
        with pytest.raises(ssl.SSLError, match="REVOKED"):
            bob.connect(first.tls.session)
    wait_until(lambda: not alive(old), "the old front to end")
    assert admitted(node) and node.runs() == []


def test_a_follower_is_cut_off_and_its_run_is_not(lab):
    gate = lab.gate()
    node = lab.node(actions={"wait": gate.command})
    with node.client().send("start", action="wait") as follower:
        job = follower.read_until("accepted")["job"]
        gate.wait()
        lab.ca.write_crl()
        with pytest.raises(OSError):
            follower.finish()
    gate.open()
    assert node.client().request("show", job=job, wait=True)["outcome"] == "ok"


def test_rewriting_the_same_files_replaces_nothing(lab, node):
    front = node.front
    for path in node.identity.tls().values():
        write(path, path.read_bytes(), path.stat().st_mode)
    node.set_acl("[allow carol]\nwho = carol\ngroups = all\nactions = *\n")
    wait_until(lambda: admitted(node, "carol"), "the reload")
    assert node.fronts() == [front] and REPLACED not in node.log()


@pytest.mark.parametrize("damage", ["removed", "emptied", "garbled", "a fifo"])
def test_without_a_crl_everyone_is_refused_until_it_is_mended(lab, node, damage):
    if damage in ("removed", "a fifo"):
        lab.ca.crl.unlink()
    else:
        write(lab.ca.crl, b"" if damage == "emptied" else lab.ca.crl.read_bytes()[:-60])
    if damage == "a fifo":
        os.mkfifo(lab.ca.crl)
    node.wait_log(REPLACED)
    assert not admitted(node)
    assert any("ERROR" in line and str(lab.ca.crl) in line for line in node.log().splitlines())
    assert node.roused("--check").status == 2
    assert not admitted(node.restart())
    lab.ca.write_crl()
    wait_until(lambda: admitted(node), "the mended CRL")
    assert node.roused("--check").status == 0


@pytest.mark.parametrize("damage", ["ca", "cert", "key", "another key", "no key"])
def test_broken_files_leave_the_last_good_ones_under_the_new_crl(lab, node, damage):
    alice = node.client()
    bob = node.client("bob")
    if damage == "no key":
        node.identity.key.unlink()
    elif damage == "another key":
        write(node.identity.key, lab.identity("alice").key.read_bytes(), 0o600)
    else:
        write(getattr(node.identity, damage), "nonsense\n", 0o600)
    node.wait_log("the last good CA, certificate and key stay in force")
    assert bob.request("ping")["outcome"] == "ok"
    lab.ca.revoke(lab.identity("bob"))
    node.wait_log(REPLACED)
    with pytest.raises(ssl.SSLError):
        bob.request("ping")
    kill(node.front)
    assert alice.request("ping")["outcome"] == "ok"


@pytest.mark.parametrize("name", ["ca", "cert", "key", "crl"])
def test_a_file_that_anyone_could_change_counts_as_broken(lab, name):
    node = lab.node(start=False)
    node.roused("--check").check(0)
    path = getattr(node.identity, name)
    path.chmod(0o666)
    assert f"anyone can write {path}" in node.roused("--check").check(2).stderr
    if name == "crl":
        assert not admitted(node.start())


def test_the_files_may_belong_to_puppet_and_to_no_other_user(lab, sandbox):
    accounts = Path("/etc/passwd")
    others = [line for line in accounts.read_text().splitlines() if not line.startswith("puppet:")]
    write(accounts, "\n".join([*others, "puppet:x:4242:4242::/:/bin/false\n"]))
    node = lab.node(start=False)
    os.chown(lab.ca.cert, 4242, 4242)
    node.roused("--check").check(0)
    os.chown(lab.ca.cert, 4243, 4243)
    assert "belongs to user 4243" in node.roused("--check").check(2).stderr


def test_a_renewed_certificate_is_taken_up_and_no_connection_is_refused(lab, node):
    renewed = lab.ca.issue("web01", "node")

    def serial():
        with contextlib.suppress(ssl.SSLError, ConnectionResetError, BrokenPipeError):
            with node.client().connect() as connection:
                return int(connection.tls.getpeercert()["serialNumber"], 16)

    assert serial() == node.identity.serial
    write(node.identity.cert, renewed.cert.read_bytes())
    write(node.identity.key, renewed.key.read_bytes(), 0o600)
    wait_until(lambda: serial() == renewed.serial, "the new certificate")


def test_a_pushed_crl_is_in_force_at_once_and_outlasts_an_older_one(lab, node):
    older = lab.ca.crl.read_bytes()
    newer = lab.ca.revoke(lab.identity("bob"), path=lab.dir / "newer.pem").read_bytes()
    assert admitted(node, "bob")
    assert push(node, newer)["outcome"] == "changed"
    assert not admitted(node, "bob")
    assert push(node, newer)["outcome"] == "ok"
    assert push(node, older)["outcome"] == "invalid"

    write(lab.ca.crl, b"\n" + older)  # as Puppet would
    node.wait_log(REPLACED, 2)
    assert admitted(node) and not admitted(node, "bob")
    node.restart()
    assert admitted(node) and not admitted(node, "bob")

    lab.ca.revoked.clear()
    lab.ca.write_crl()
    wait_until(lambda: admitted(node, "bob"), "the newest CRL to win")


def test_a_pushed_crl_that_the_node_has_already_is_kept_too(lab, node):
    older = lab.ca.crl.read_bytes()
    newer = lab.ca.revoke(lab.identity("bob")).read_bytes()
    wait_until(lambda: not admitted(node, "bob"), "the reload")
    assert push(node, newer)["outcome"] == "ok"
    front = node.front
    assert push(node, newer)["outcome"] == "ok" and node.front == front
    node.stop()
    write(lab.ca.crl, older)
    assert admitted(node.start()) and not admitted(node, "bob")


def test_a_damaged_pushed_crl_lets_nobody_back_in(lab, node):
    newer = lab.ca.revoke(lab.identity("bob"), path=lab.dir / "newer.pem").read_bytes()
    assert push(node, newer)["outcome"] == "changed"
    kept = write(node.state_dir / "pushed-crl.pem", newer[:200])
    assert not admitted(node.restart(), "bob") and not admitted(node)
    assert f"{kept}: cannot read the CRL" in node.log()
    kept.unlink()
    assert admitted(node.restart())


def test_a_long_crl_arrives_whole(lab, node):
    lab.ca.revoked.update(range(1, 20000))
    crl = lab.ca.revoke(lab.identity("bob"), path=lab.dir / "long.pem").read_bytes()
    assert push(node, crl)["outcome"] == "changed"
    assert admitted(node) and not admitted(node, "bob")


def test_a_forged_crl_is_neither_taken_nor_believed_from_the_disk(lab, node):
    forger = lab.other_ca(lab.ca.name)
    for _ in range(3):
        forged = forger.revoke(lab.identity("alice")).read_bytes()
    for crl in (forged, b"nonsense"):
        assert push(node, crl)["outcome"] == "invalid"
    assert not (node.state_dir / "pushed-crl.pem").exists()
    write(node.state_dir / "pushed-crl.pem", forged)
    assert admitted(node.restart())


def test_pushing_a_crl_again_moves_it_from_memory_to_the_disk(lab, sandbox):
    node = lab.node(start=False)
    disk = sandbox.tmpfs(node.state_dir)
    node.start()
    ballast = sandbox.fill(disk)
    crl = lab.ca.revoke(lab.identity("bob"), path=lab.dir / "1.pem").read_bytes()
    assert push(node, crl)["outcome"] == "changed"
    reply = push(node, crl)
    assert reply["outcome"] == "ok" and "until a reboot" in reply["message"]
    ballast.unlink()
    reply = push(node, crl)
    assert reply["outcome"] == "ok" and "until a reboot" not in reply["message"]
    node.stop()
    shutil.rmtree(node.runtime_dir)
    assert admitted(node.start()) and not admitted(node, "bob")


def test_with_the_disk_full_a_pushed_crl_is_kept_in_memory(lab, sandbox):
    node = lab.node(start=False)
    disk = sandbox.tmpfs(node.state_dir)
    node.start()
    ballast = sandbox.fill(disk)
    bob = lab.identity("bob")
    reply = push(node, lab.ca.revoke(bob, path=lab.dir / "1.pem").read_bytes())
    assert reply["outcome"] == "changed" and "until a reboot" in reply["message"]
    with pytest.raises(ssl.SSLError):
        node.client(bob).request("ping")
    ballast.unlink()
    reply = push(node, lab.ca.write_crl(lab.dir / "2.pem").read_bytes())
    assert reply["outcome"] == "changed" and "until a reboot" not in reply["message"]
    assert not (node.runtime_dir / "pushed-crl.pem").exists()


def revoke_bob(lab):
    return lab.ca.revoke(lab.identity("bob"), path=lab.dir / "newer.pem").read_bytes()


@pytest.mark.parametrize("damage", ["a fifo", "a dangling link", "open to all", "unreadable"])
def test_only_a_missing_pushed_crl_counts_as_none(lab, damage):
    saboteur = Saboteur(lab)
    node = lab.node(acl=BOTH, env=saboteur.env)
    assert push(node, revoke_bob(lab))["outcome"] == "changed"
    kept = node.state_dir / "pushed-crl.pem"
    crl = kept.read_bytes()
    with contextlib.ExitStack() as fault:
        if damage == "unreadable":
            fault.enter_context(saboteur.failing(kept, errno.EIO))
        elif damage == "open to all":
            kept.chmod(0o666)
        else:
            kept.unlink()
            os.mkfifo(kept) if damage == "a fifo" else kept.symlink_to("nowhere")
        node.process.signal(signal.SIGHUP)
        node.wait_log(REPLACED, 2)
        assert not admitted(node, "bob") and not admitted(node)
        assert f"ERROR: {kept}: " in node.log()
    if damage != "unreadable":
        write(kept, crl)
    wait_until(lambda: admitted(node), "the node to try again by itself")
    assert not admitted(node, "bob")


def test_an_old_crl_in_runtime_dir_undoes_nothing(lab, node):
    older = lab.ca.crl.read_bytes()
    assert push(node, revoke_bob(lab))["outcome"] == "changed"
    write(node.runtime_dir / "pushed-crl.pem", older)
    assert admitted(node.restart()) and not admitted(node, "bob")
    write(node.runtime_dir / "pushed-crl.pem", b"")
    assert not admitted(node.restart())


def test_a_runtime_dir_that_another_account_made_is_never_used(lab, sandbox):
    node = lab.node(acl=BOTH, start=False)
    disk = sandbox.tmpfs(node.state_dir)
    assert push(node.start(), revoke_bob(lab))["outcome"] == "changed"
    node.stop()
    planted = write(node.runtime_dir / "pushed-crl.pem", "nonsense\n")
    for path in (planted, node.runtime_dir):
        os.chown(path, 4242, 4242)
    assert admitted(node.start()) and not admitted(node, "bob")
    assert f"{node.runtime_dir} belongs to user 4242" in node.log()
    sandbox.fill(disk)
    assert push(node, lab.ca.write_crl(lab.dir / "3.pem").read_bytes())["outcome"] == "busy"
    assert planted.read_text() == "nonsense\n"
    node.stop()
    sandbox.read_only(disk)
    assert "roused --request will not work" in node.start().log()
    assert not (node.runtime_dir / "control").exists()


@pytest.mark.parametrize("fault", ["EIO", "no descriptors", "no pids"])
def test_a_crl_that_comes_during_a_fault_shuts_all_out_until_it_passes(lab, fault):
    saboteur = Saboteur(lab)
    node = lab.node(acl=BOTH, env=saboteur.env)
    assert push(node, lab.ca.write_crl(lab.dir / "1.pem").read_bytes())["outcome"] == "changed"
    old = node.front
    with {"EIO": saboteur.failing(lab.ca.crl, errno.EIO), "no descriptors": no_descriptors(node),
          "no pids": saboteur.no_pids()}[fault]:
        lab.ca.revoke(lab.identity("bob"))
        wait_until(lambda: not alive(old), "the front with the old CRL to end")
        assert not node.fronts() or not admitted(node, "bob")
    wait_until(lambda: outcome_for(node, "alice"), "the node to try again by itself")
    with pytest.raises(ssl.SSLError):
        node.client("bob").request("ping")


def test_a_certificate_that_could_not_be_read_is_taken_up_later(lab):
    saboteur = Saboteur(lab)
    node = lab.node(env=saboteur.env)
    renewed = lab.ca.issue("web01", "node")
    with saboteur.failing(node.identity.cert, errno.EIO, Call.READ):
        write(node.identity.cert, renewed.cert.read_bytes())
        write(node.identity.key, renewed.key.read_bytes(), 0o600)
        node.wait_log("the last good CA, certificate and key stay in force")
        assert admitted(node)
    node.wait_log(REPLACED)
    with node.client().connect() as connection:
        assert int(connection.tls.getpeercert()["serialNumber"], 16) == renewed.serial


def test_with_the_disk_frozen_it_starts_and_takes_a_crl(lab, sandbox):
    disk = Disk(sandbox)
    # LeakSanitizer stops every thread at exit, which one that waits for the disk cannot obey.
    node = lab.node(acl=BOTH, listener={"state_dir": disk.path / "state"},
                    env={"LSAN_OPTIONS": "detect_leaks=0"})
    node.stop()
    with disk.frozen():
        assert admitted(node.start(), "bob")
        reply = push(node, revoke_bob(lab))
        assert reply["outcome"] == "changed" and "has stalled" in reply["message"]
        assert admitted(node) and not admitted(node, "bob")
        node.roused("--request", "run").check(0)
        # A thread that waits for the disk keeps the process from being reaped, but no more.
        node.process.signal(signal.SIGTERM)
        wait_until(lambda: not alive(node.warden), "the listener to stop")
        with pytest.raises(ConnectionRefusedError):
            node.client().connect()
    node.process.check(0)
    assert admitted(node.start()) and not admitted(node, "bob")
