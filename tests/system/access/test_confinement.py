"""The front's confinement, shown from outside, and the warden's distrust of it."""

import base64
import errno
import json
import os
import platform
import pwd
import re
import signal
import struct
from pathlib import Path

import pytest

from harness import ROUSED, Lab, alive, intruder, kill, wait_until, write
from harness.basics import ROUSED_FRONT, copy_roused
from harness.intruder import (ACTIONS, CALLER, CREDIT, CRL, DATA, DROPPED, PING, READY, REPLY,
                              REQUEST, STANDING, START, call, inject, message, pack, status)

pytestmark = pytest.mark.isolated
NO_CAPABILITIES = "0000000000000000"
# A crl request stays open, waiting for its lines.
UPLOAD = call(b"alice", pack(op=CRL, size=100))
on_x86_64 = pytest.mark.skipif(platform.machine() != "x86_64", reason="injects x86_64 calls")


@pytest.fixture(scope="module")
def node():
    with Lab() as lab:
        yield lab.node(listener={"user": "daemon"})


def serves(node):
    return node.client().request("ping")["outcome"] == "ok"


def test_the_front_has_its_own_user_and_no_privileges(node):
    front, user = status(node.front), pwd.getpwnam("daemon")
    assert front["Uid"].split() == [str(user.pw_uid)] * 4
    assert front["Gid"].split() == [str(user.pw_gid)] * 4
    assert front["Groups"] == ""
    for kind in ("CapInh", "CapPrm", "CapEff", "CapBnd", "CapAmb"):
        assert front[kind] == NO_CAPABILITIES
    assert (front["NoNewPrivs"], front["Seccomp"]) == ("1", "2")
    assert status(node.warden)["CapEff"] != NO_CAPABILITIES


def test_the_front_cannot_be_dumped_or_traced_by_its_own_user(node):
    assert "Max core file size 0 0" in " ".join(
        Path(f"/proc/{node.front}/limits").read_text().split())
    spy = node.lab.run(["cat", f"/proc/{node.front}/maps"], user="daemon", group="daemon")
    assert "Permission denied" in spy.stderr


def test_the_front_lives_in_an_empty_directory_that_cannot_be_filled(node):
    root = Path(f"/proc/{node.front}/root")
    assert os.listdir(root) == []
    assert root.samefile(f"/proc/{node.front}/cwd")
    with pytest.raises(FileNotFoundError):
        (root / "planted").touch()


def test_the_front_has_nothing_of_the_wardens(lab):
    with lab.write("left-open", "").open() as stray:
        node = lab.node(start=False, env={"SECRET": "of the warden"})
        node.start(pass_fds=[os.dup2(stray.fileno(), 200)])
        os.close(200)
    assert b"SECRET" not in Path(f"/proc/{node.front}/environ").read_bytes()
    held = intruder.descriptors(node.front)
    if intruder.is_sanitized(node.front):
        del held[2]
    assert all(name.startswith(("socket:", "pipe:", "anon_inode:", "/dev/null"))
               for name in held.values()), held


def test_the_key_is_in_the_front_alone(node):
    lines = node.identity.key.read_bytes().splitlines()[1:-1]
    scalar = base64.b64decode(b"".join(lines))[7:39]
    assert serves(node)
    assert intruder.memory_holds(node.front, scalar, scalar[::-1])  # mbedTLS has used both orders
    assert not intruder.memory_holds(node.front, lines[0])
    assert not intruder.memory_holds(node.warden, lines[0], scalar, scalar[::-1])


SOMEWHERE = struct.pack("=H", 2) + struct.pack("!H4B8x", 9, 127, 0, 0, 1)
FORBIDDEN = {
    "open": (2, b"/"), "openat": (257, -100, b"/"), "stat": (4, b"/", b""),
    "execve": (59, b"/bin/true"), "execveat": (322, -100, b"/bin/true"),
    "fork": (57,), "clone": (56,), "clone3": (435,), "unshare": (272, 0), "ptrace": (101, 2),
    "socket": (41, 2, 1), "connect": (42, intruder.FD_FIRST_SOCKET, SOMEWHERE, 16),
    "sendto an address": (44, intruder.FD_FIRST_SOCKET, b"x", 1, 0, SOMEWHERE, 16),
    "sendmsg": (46, intruder.FD_IPC), "stop listening": (48, intruder.FD_FIRST_SOCKET, 0),
    "setsockopt": (54, intruder.FD_FIRST_SOCKET, 1, 15, b"", 4),
    "mmap code": (9, 0, 4096, 7, 0x22, -1), "mprotect code": (10, 0, 0, 4),
    "kill": (62, 0, 0), "ioctl": (16, 0), "io_uring_setup": (425,), "bpf": (321,),
    "x32 getpid": (0x40000000 + 39,),
}


@on_x86_64
def test_the_filter_refuses_files_programs_and_connections(node):
    front = node.front
    assert inject(front, 39) == front  # getpid
    assert inject(front, 9, 0, 4096, 3, 0x22, -1) > 0  # mmap, for data
    results = {name: inject(front, *words) for name, words in FORBIDDEN.items()}
    assert results == dict.fromkeys(FORBIDDEN, -errno.EPERM)
    assert serves(node) and node.front == front


def test_without_root_the_filter_still_holds(lab):
    node = lab.node(as_user="nobody")
    front = status(node.front)
    assert (front["NoNewPrivs"], front["Seccomp"], front["CapEff"]) == ("1", "2", NO_CAPABILITIES)
    assert serves(node)


def test_an_unknown_user_stops_the_start(lab):
    node = lab.node(start=False, listener={"user": "nosuchuser"})
    node.launch()
    assert node.process.wait().status != 0
    assert "nosuchuser" in node.log() and "listening on" not in node.log()


def test_the_root_is_empty_on_a_full_disk_too(lab, sandbox):
    node = lab.node(start=False)
    sandbox.fill(sandbox.tmpfs(node.state_dir))
    sandbox.read_only(Path("/dev/shm"))
    node.start()
    assert os.listdir(f"/proc/{node.front}/root") == []
    assert serves(node)


def test_a_front_starts_without_proc(lab):
    node = lab.node(wrapper=["unshare", "--mount", "sh", "-c",
                             'mount -t tmpfs none /proc && exec "$@"', "sh"], start=False)
    if b"__asan_init" in ROUSED.read_bytes():
        node.wrapper = []  # the sanitizer itself needs /proc
    node.start()
    kill(node.front)
    assert serves(node)


@pytest.mark.parametrize("change", ["replaced", "removed"])
def test_a_front_starts_after_the_programs_were_changed_on_disk(lab, change):
    node = lab.node(start=False)
    node.program = copy_roused(lab.dir)
    node.start()
    for name in ("roused", "roused-front"):
        lab.script(name, "exit 1") if change == "replaced" else (lab.dir / name).unlink()
    kill(first := node.front)
    assert serves(node) and node.front != first
    assert "the front has ended" in node.log()


def test_a_front_of_another_build_is_never_used(lab):
    node = lab.node(start=False)
    node.program = copy_roused(lab.dir)
    node.roused("--check").check(0)
    other, count = re.subn(rb"(\.\d+\+)[0-9a-f]{16}", rb"\g<1>" + b"x" * 16,
                           ROUSED_FRONT.read_bytes())
    assert count
    write(lab.dir / "roused-front", other, 0o755)
    assert "only a roused of the same build" in node.roused("--check").check(2).stderr
    node.launch()
    assert node.process.wait().status != 0 and "listening on" not in node.log()


def test_a_front_that_others_could_change_is_never_used(lab):
    node = lab.node(start=False)
    node.program = copy_roused(lab.dir)
    front = lab.dir / "roused-front"
    front.chmod(0o757)
    assert f"anyone can write {front}" in node.roused("--check").check(2).stderr
    front.chmod(0o755)
    os.chown(front, 4242, 4242)
    assert f"{front} belongs to user 4242" in node.roused("--version").check(2).stderr


def test_only_the_front_has_a_tls_library(node):
    assert "libmbed" in Path(f"/proc/{node.front}/maps").read_text()
    assert "libmbed" not in Path(f"/proc/{node.warden}/maps").read_text()
    assert b"mbedtls_" not in ROUSED.read_bytes()
    assert "(mbedTLS " in node.roused("--version").check(0).stdout


def test_nothing_is_parsed_for_a_caller_who_may_do_nothing_here(lab):
    node = lab.node(groups=["web"], acl="""
[allow here]\nwho = alice, carol\ngroups = all\nactions = *
[allow elsewhere]\nwho = bob\ngroups = db\nactions = *
[deny gone]\nwho = carol""")
    for who, outcome in {"alice": "invalid", "bob": "denied", "carol": "denied"}.items():
        with node.client(who).connect() as connection:
            connection.tls.sendall(b"not JSON\n")
            assert connection.finish()["outcome"] == outcome


def test_a_caller_who_was_let_in_before_is_judged_again(lab):
    def outcome(who):
        with node.client(who).connect() as connection:
            connection.tls.sendall(b"not JSON\n")
            return connection.finish()["outcome"]

    node = lab.node(acl="[allow a]\nwho = alice\ngroups = all\nactions = *")
    assert [outcome(who) for who in ("alice", "alice", "bob")] == ["invalid", "invalid", "denied"]
    node.set_acl("[allow b]\nwho = bob\ngroups = all\nactions = *")
    node.wait_log("reloaded")
    # Only a front that waits for the warden's word can answer a caller who sends nothing.
    with node.client("alice").connect() as connection:
        assert connection.finish()["outcome"] == "denied"
    assert [outcome(who) for who in ("alice", "bob")] == ["denied", "invalid"]


def test_the_front_ends_with_the_warden(lab):
    node = lab.node()
    front = node.front
    os.kill(front, signal.SIGSTOP)
    kill(node.warden)
    wait_until(lambda: not alive(front), "the front to end")
    node.process.wait()
    assert serves(node.restart())


MISDEEDS = {
    "noise": bytes(range(256)),
    "a message of the warden's": message(REPLY, 1, b"x"),
    "a second start": message(READY, caller=b"web01"),
    "a huge length": struct.pack("=IIQqq", REQUEST, 1, 1 << 40, 0, 0),
    "JSON": call(b"alice", b'{"v":1,"op":"ping"}'),
    "an unknown op": call(b"alice", pack(op=99)),
    "a text that is not UTF-8":
        call(b"alice", pack(op=START, action=b"run", params={b"x": b"\xff"})),
    "an escape in a name": message(CALLER, 1, caller=b"alice\x1b[2J"),
    "a long name": message(CALLER, 1, caller=b"a" * 256),
    "no address": message(CALLER, 1, caller=b"alice", address=b"here"),
    "an id twice": UPLOAD * 2,
    "two requests": UPLOAD + message(REQUEST, 1, pack(op=PING)),
    "data for nothing": message(CALLER, 1, caller=b"alice") + message(DATA, 1, b"x"),
    "credit for nothing": UPLOAD + message(CREDIT, 1, b"", 9999),
    "a standing for nobody": message(STANDING, number=1),
}


@pytest.mark.parametrize("misdeed", MISDEEDS)
def test_a_front_that_breaks_the_rules_is_replaced(lab, misdeed):
    node = lab.node()
    with intruder.ipc_of(front := node.front) as ipc:
        ipc.sendall(MISDEEDS[misdeed])
        wait_until(lambda: not alive(front), "the front to be killed")
    node.wait_log("the front broke the rules")
    assert serves(node)


def ask_as(ipc, caller, **request):
    ipc.sendall(call(caller, pack(**request)))
    with ipc.makefile("rb") as reader:
        text = b""
        while (header := struct.unpack("=IIQqq", reader.read(32)))[0] != intruder.END:
            text += reader.read(header[2])[:-1]
        reader.read(header[2])
    return json.loads(text.splitlines()[-1])


def test_a_front_can_pose_as_a_caller_but_gains_nothing_that_nobody_has(lab):
    node = lab.node(actions={"wipe": {"command": "/bin/true", "explicit": True}})
    os.kill(node.front, signal.SIGSTOP)
    with intruder.ipc_of(node.front) as ipc:
        assert ask_as(ipc, b"alice", op=START, action=b"run")["outcome"] == "ok"
        assert ask_as(ipc, b"alice", op=START, action=b"wipe")["outcome"] == "denied"
        assert ask_as(ipc, b"local", op=START, action=b"run")["outcome"] == "denied"
        assert ask_as(ipc, b"alice", op=START, action=b"../run")["outcome"] == "invalid"
        assert ask_as(ipc, b"alice", op=PING, action=b"run")["outcome"] == "invalid"
        ipc.sendall(message(DATA, 77, b"for nobody"))
        assert ask_as(ipc, b"alice", op=PING)["outcome"] == "ok"
    assert len(node.runs()) == 1


def test_a_front_cannot_flood_or_forge_the_log(lab):
    node = lab.node()
    os.kill(node.front, signal.SIGSTOP)
    with intruder.ipc_of(node.front) as ipc:
        ipc.sendall(message(DROPPED, body=b"x\nroused: forged \x1b[2J", caller=b"") * 5000)
        assert ask_as(ipc, b"alice", op=PING)["outcome"] == "ok"
    assert 0 < node.log().count("forged") < 120
    assert "\nroused: forged" not in node.log() and "\x1b" not in node.log()


def test_a_front_that_never_reads_is_no_longer_heard(lab):
    node = lab.node(actions={"long": {"command": "/bin/true", "description": "x" * 900}})
    os.kill(node.front, signal.SIGSTOP)
    with intruder.ipc_of(node.front) as ipc, pytest.raises(TimeoutError):
        ipc.settimeout(1)
        for first in range(1, 100_000, 100):
            ipc.sendall(b"".join(call(b"alice", pack(op=ACTIONS), first + n) for n in range(100)))
    if not intruder.is_sanitized(node.warden):
        assert intruder.anonymous_kib(node.warden) < 16 * 1024
    node.roused("--request", "run").check(0)
    kill(node.front)
    assert serves(node)


def test_reloads_and_runs_may_look_up_users_at_once(lab, sandbox):
    users = "".join(f"u{n}:x:{20000 + n}:{20000 + n}::/:/bin/false\n" for n in range(20000))
    sandbox.bind(lab.write("passwd", Path("/etc/passwd").read_text() + users), "/etc/passwd")
    node = lab.node(listener={"user": "u19000"}, actions={
        f"a{n}": {"command": "true", "user": "u19999"} for n in range(5)})
    front = node.front
    for _ in range(15):
        os.kill(node.warden, signal.SIGHUP)
        assert node.client().start("a0")["outcome"] == "ok"
    assert node.fronts() == [front] and "ERROR" not in node.log()
