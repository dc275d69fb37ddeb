"""Sessions that the tool stores: resuming one is exactly as strict as a full handshake."""

import json
import os
import pty
import shutil
import signal
import stat
import termios
import time

import pytest
from cryptography.hazmat.primitives import serialization

from harness import ROUSE, wait_until, write
from harness.wires import Tap, programs_resume

# Otherwise there is no session to test; test_reaching.py checks that none is stored.
__test__ = programs_resume()

DAY = 86400
# They make the node's certificate so large that its presence shows in the size of a handshake.
PADDING = [f"{number:050}.example.com" for number in range(60)]
CERTIFICATE_SIZE = 3000
# How long past its date a CRL is still good.
CRL_GRACE = 300


class Pair:
    """A node and an admin, each with a CA file and a CRL of its own, and a tap between them."""

    def __init__(self, lab, node_days=(-1, 365), admin_days=(-1, 365), node_crl_days=(-1, 365),
                 admin_crl_days=(-1, 365), listener={}, trigger={}):
        self.lab = lab
        self.node_tls, self.admin_tls = self.copies(node_crl_days), self.copies(admin_crl_days)
        identity = lab.ca.issue("web01", "node", sans=["web01", *PADDING], days=node_days)
        self.node = lab.node("web01", identity=identity, tls=self.node_tls, listener=listener)
        self.tap = Tap(lab, (self.node.address, self.node.port))
        self.place = f"address={self.tap.address} port={self.tap.port}"
        self.admin = lab.admin(identity=lab.ca.issue("alice", days=admin_days), trigger=trigger,
                               tls=self.admin_tls, inventory=f"web01 {self.place}\n")
        self.store = self.admin.state_dir / "sessions"

    def copies(self, crl_days):
        home = self.lab.directory("trust")
        return {"ca": write(home / "ca.pem", self.lab.ca.cert.read_bytes()),
                "crl": self.lab.ca.write_crl(home / "crl.pem", crl_days)}

    def contact(self, command="ping"):
        """ "full" or "resumed" after a success, and otherwise the outcome."""
        self.result = self.admin.json(command, "web01").result
        if self.result["outcome"] != "ok":
            return self.result["outcome"]
        return "full" if self.tap.downloads[-1] > CERTIFICATE_SIZE else "resumed"

    def warm(self):
        assert [self.contact(), self.contact()] == ["full", "resumed"]
        return self

    def change_node(self, change):
        front = self.node.front
        change()
        os.kill(self.node.warden, signal.SIGHUP)
        wait_until(lambda: front not in self.node.fronts(), "the old front to go")

    def files(self):
        return list(self.store.glob("*.session"))


@pytest.fixture
def pair(lab):
    return Pair(lab).warm()


def test_a_resumed_caller_is_the_same_caller_under_the_current_acl(pair):
    assert pair.contact("run") == "resumed"
    callers = {(line["caller"], int(line["serial"], 16))
               for line in pair.node.audit() if "serial" in line}
    assert callers == {("alice", pair.admin.identity.serial)}

    pair.node.set_acl("[allow bob]\nwho = bob\ngroups = all\nactions = *\n")
    os.kill(pair.node.warden, signal.SIGHUP)
    wait_until(lambda: pair.contact() == "denied", "the new ACL")
    assert pair.contact("run") == "denied"
    assert pair.tap.downloads[-1] < CERTIFICATE_SIZE
    assert len(pair.node.runs()) == 1


def test_another_certificate_does_not_inherit_the_session(lab, pair):
    pair.admin.configure(tls={"cert": lab.identity("bob").cert, "key": lab.identity("bob").key})
    assert pair.contact("run") == "denied"
    pair.admin.configure(tls={"cert": pair.admin.identity.cert, "key": pair.admin.identity.key})
    assert pair.contact("run") == "resumed"


def swap_ca(lab, files):
    other = lab.other_ca()
    write(files["crl"], other.crl.read_bytes())
    write(files["ca"], other.cert.read_bytes())


@pytest.mark.parametrize("change", ["revoked", "new CA", "broken CRL"])
def test_the_node_refuses_a_session_after(lab, pair, change):
    pair.change_node({
        "revoked": lambda: lab.ca.revoke(pair.admin.identity, path=pair.node_tls["crl"]),
        "new CA": lambda: swap_ca(lab, pair.node_tls),
        "broken CRL": lambda: write(pair.node_tls["crl"], "rubbish\n"),
    }[change])
    assert pair.contact("run") == "untrusted"
    assert pair.node.runs() == []
    assert pair.files() == []


@pytest.mark.parametrize("change, cause", [
    ("revoked", "revoked"), ("new CA", "unknown CA"), ("new name", "web02")])
def test_the_tool_refuses_a_session_after(lab, pair, change, cause):
    {"revoked": lambda: lab.ca.revoke(pair.node.identity, path=pair.admin_tls["crl"]),
     "new CA": lambda: swap_ca(lab, pair.admin_tls),
     "new name": lambda: pair.admin.set_inventory(f"web01 certname=web02 {pair.place}\n"),
     }[change]()
    assert pair.contact("run") == "untrusted"
    assert cause in pair.result["message"]
    assert pair.node.runs() == []


LAPSES = {
    "admin's certificate": (lambda s: {"admin_days": (-1, s / DAY)}, "untrusted"),
    "node's certificate": (lambda s: {"node_days": (-1, s / DAY)}, "untrusted"),
    "admin's CRL": (lambda s: {"admin_crl_days": (-1, (s - CRL_GRACE) / DAY)}, "untrusted"),
    "node's CRL": (lambda s: {"node_crl_days": (-1, (s - CRL_GRACE) / DAY)}, "untrusted"),
    "admin's lifetime": (lambda s: {"trigger": {"session_lifetime": s}}, "full"),
    "node's lifetime": (lambda s: {"listener": {"session_lifetime": s}}, "full"),
}


def short_lived(lab, options):
    """A pair that resumed in time, and when its session is sure to have lapsed."""
    for seconds in (2, 6, 20, 60):
        pair = Pair(lab, **options(seconds))
        if [pair.contact(), pair.contact()] == ["full", "resumed"]:
            return pair, time.time() + seconds
    raise AssertionError("never resumed")


def test_a_session_ends_with_whatever_lapses_first(lab):
    """In one test, so that they share the wait. What the tool's own file says of the end is
    erased: neither end may lean on it."""
    pairs = {name: short_lived(lab, options) for name, (options, _) in LAPSES.items()}
    found = {}
    for name, (pair, lapsed_at) in pairs.items():
        [path] = pair.files()
        write(path, json.dumps({**json.loads(path.read_text()), "expires_at": 1 << 50}), 0o600)
        wait_until(lambda: time.time() > lapsed_at, f"the {name} to lapse")
        found[name] = pair.contact("run")
        assert len(pair.node.runs()) == (found[name] == "full")
    assert found == {name: expected for name, (_, expected) in LAPSES.items()}


def test_another_node_at_the_same_address_is_checked_in_full(lab, pair):
    other = lab.node("web02")
    pair.tap.target = (other.address, other.port)
    assert pair.contact("run") == "untrusted"
    assert other.runs() == []


def test_a_restarted_node_costs_one_full_handshake(pair):
    pair.node.restart()
    pair.warm()


@pytest.mark.parametrize("side", ["trigger", "listener"])
def test_either_end_can_turn_it_off(lab, side):
    pair = Pair(lab, **{side: {"session_lifetime": 0}})
    assert [pair.contact(), pair.contact()] == ["full", "full"]


def test_turning_it_off_removes_what_was_stored(pair):
    pair.admin.configure(trigger={"session_lifetime": 0})
    assert pair.contact() == "full"
    assert pair.files() == []


def test_sessions_are_private_or_not_used(pair):
    [path] = pair.files()
    assert (stat.S_IMODE(pair.store.stat().st_mode), stat.S_IMODE(path.stat().st_mode)) == (
        0o700, 0o600)
    path.chmod(0o640)
    pair.warm()

    pair.store.chmod(0o750)
    assert pair.contact() == "full"
    path.unlink()
    assert pair.contact() == "full"
    assert pair.files() == []


@pytest.mark.parametrize("damage", [
    lambda record: "",
    lambda record: json.dumps(record)[:-20],
    lambda record: json.dumps({**record, "v": 2}),
    lambda record: json.dumps({**record, "node": "another"}),
    lambda record: json.dumps({**record, "credentials": "0" * 64}),
    lambda record: json.dumps({**record, "made_at": record["made_at"] + DAY * 1000}),
    lambda record: json.dumps({**record, "base64": record["base64"][:-40] + "A" * 40}),
], ids=["empty", "torn", "version", "node", "credentials", "future", "secret"])
def test_a_doubtful_file_is_replaced(pair, damage):
    [path] = pair.files()
    write(path, damage(json.loads(path.read_text())), 0o600)
    pair.warm()


def test_old_sessions_are_pruned(pair):
    [path] = pair.files()
    old = shutil.copy(path, pair.store / "0.session")
    for aged in (old, pair.store / ".pruned"):
        os.utime(aged, (time.time() - DAY,) * 2)
    assert pair.contact() == "resumed"
    assert pair.files() == [path]


def with_passphrase(pair, typed):
    """Pings on a terminal. Gives the process and what the terminal showed."""
    master, terminal = pty.openpty()
    with open(master, "r+b", buffering=0) as screen, open(terminal):
        process = pair.lab.spawn(["setsid", "--ctty", "--wait", ROUSE, "ping", "--json", "web01"],
                                 env=pair.admin.env, stdin=terminal, start_new_session=False)
        shown = b""
        while not shown.endswith(b": "):
            shown += screen.read(1000)
        screen.write(typed)
        process.wait()
        assert termios.tcgetattr(terminal)[3] & termios.ECHO
        os.set_blocking(master, False)
        return process, (shown + (screen.read(1000) or b"")).decode()


def test_a_key_with_a_passphrase_is_asked_for_each_time_and_keeps_no_session(lab):
    pair = Pair(lab)
    path = pair.admin.identity.key
    write(path, serialization.load_pem_private_key(path.read_bytes(), None).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL,
        serialization.BestAvailableEncryption(b"open sesame")), 0o600)
    process, shown = with_passphrase(pair, b"open sesame\n")
    assert process.outcomes == {"web01": "ok"}
    assert f"Passphrase for {path}" in shown and "sesame" not in shown
    assert pair.files() == []

    assert "passphrase" in with_passphrase(pair, b"wrong\n")[0].check(2).stderr
    assert with_passphrase(pair, b"\x03")[0].status in (-signal.SIGINT, 130)
    assert "no terminal" in pair.admin.run("ping", "web01").check(2).stderr
    assert len(pair.tap.downloads) == 1
