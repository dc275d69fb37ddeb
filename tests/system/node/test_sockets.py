"""Where the listener listens: its own sockets, a service manager's, and the control socket."""

import socket
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from harness import ADDRESS, Client, free_port, intruder, wait_until

REPLACED = "a new front is in service"
# Runs a program for which IPv6 does not exist, as after booting with ipv6.disable=1.
WITHOUT_IPV6 = """
import ctypes, errno, os, platform, socket, struct, sys
number = {"x86_64": 41, "aarch64": 198}[platform.machine()]
steps = [(0x20, 0, 0, 0), (0x15, 0, 3, number), (0x20, 0, 0, 16), (0x15, 0, 1, socket.AF_INET6),
         (0x06, 0, 0, 0x50000 | errno.EAFNOSUPPORT), (0x06, 0, 0, 0x7fff0000)]
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
assert ctypes.CDLL(None).prctl(22, 2, struct.pack("HP", len(steps), ctypes.addressof(code))) == 0
os.execv(sys.argv[1], sys.argv[1:])
"""


def answers_at(node, address, port=None):
    client = Client(address, port or node.port, node.name, node.lab.identity("alice"))
    try:
        return client.request("ping")["outcome"] == "ok"
    except ConnectionRefusedError:
        return False


@pytest.mark.isolated
def test_by_default_it_listens_on_every_address(lab):
    node = lab.node(listener={"listen": None}, port=8139)
    assert answers_at(node, "127.0.5.5") and answers_at(node, "::1")
    assert "listening on 0.0.0.0:8139\n" in node.log()
    assert "listening on [::]:8139\n" in node.log()


@pytest.mark.isolated
def test_without_ipv6_the_default_works_and_an_ipv6_address_is_an_error(lab):
    wrapper = [sys.executable, "-c", WITHOUT_IPV6]
    node = lab.node(listener={"listen": None}, port=8139, wrapper=wrapper)
    assert answers_at(node, "127.0.0.1") and not answers_at(node, "::1")
    other = lab.node("web02", address="::1", wrapper=wrapper, start=False)
    other.launch()
    assert other.process.wait().status != 0
    assert f"cannot listen on [::1]:{other.port}" in other.log()


@pytest.mark.isolated
def test_a_link_local_address_works_with_its_zone(lab):
    lab.run(["ip", "address", "add", "fe80::7/64", "dev", "lo", "nodad"]).check()
    lab.cleanup.callback(subprocess.run, ["ip", "address", "del", "fe80::7/64", "dev", "lo"])
    node = lab.node(address="fe80::7%lo", identity=lab.ca.issue("web01", "node",
                                                                sans=["web01", "fe80::7"]))
    assert f"listening on [fe80::7%lo]:{node.port}\n" in node.log()
    admin = lab.admin(inventory=f"web01 ansible_host=fe80::7%lo port={node.port}\n")
    for target in ("web01", node.endpoint, f"[fe80::7%1]:{node.port}"):
        assert admin.json("ping", target).outcomes == {target: "ok"}
    for listen, cause in (("fe80::7", "name its interface"), ("fe80::7%no0", "no such interface")):
        node.configure(listener={"listen": listen})
        assert cause in node.roused("--check").check(2).stderr


@pytest.mark.parametrize("listen", ["localhost", "127.0.0.1:0", "[::1", "127.0.0.1:http"])
def test_a_bad_address_is_named_with_its_line(lab, listen):
    check = lab.node(start=False, listener={"listen": listen}).roused("--check")
    assert check.status == 2 and "roused.conf:2:" in check.stderr and listen in check.stderr


def test_a_port_that_is_taken_stops_the_start(lab):
    second = lab.node("web02", port=lab.node().port, start=False)
    second.launch()
    assert second.process.wait().status != 0
    assert f"cannot listen on {second.endpoint}: Address already in use" in second.log()


@pytest.mark.isolated
def test_listen_changes_live_and_keeps_the_sockets_that_stay(lab):
    node, extra = lab.node(), free_port()
    kept = intruder.descriptors(node.front)[intruder.FD_FIRST_SOCKET]
    node.configure(listener={"listen": f"{node.endpoint}, [::1]:{extra}"})
    node.wait_log(f"listening on [::1]:{extra}")
    assert answers_at(node, "::1", extra) and answers_at(node, ADDRESS)
    assert kept in intruder.descriptors(node.front).values()

    with socket.create_server((ADDRESS, taken := free_port())):
        node.configure(listener={"listen": f"{ADDRESS}:{taken}"})
        node.wait_log(f"ERROR: cannot listen on {ADDRESS}:{taken}")
        assert answers_at(node, "::1", extra)
        node.configure(listener={"listen": f"*:{node.port}"})
        node.wait_log(REPLACED, 2)
    wait_until(lambda: len(node.fronts()) == 1, "the old front to end")
    assert answers_at(node, "127.0.5.5") and not answers_at(node, "::1", extra)


def test_the_control_socket_works_under_a_long_path_and_goes_with_the_listener(lab):
    state = lab.dir / ("long" * 30) / "state"
    node = lab.node(listener={"state_dir": state})
    assert stat.S_IMODE((state / "control").stat().st_mode) == 0o600
    node.roused("--request", "run").check(0)
    wait_until(node.runs, "the run")
    node.stop()
    assert not (state / "control").exists()
    refused = node.roused("--request", "run")
    assert refused.status != 0 and "no listener is running" in refused.stderr


@pytest.mark.isolated
def test_another_user_is_not_heard_even_through_an_open_socket(lab):
    node = lab.node()
    node.state_dir.chmod(0o755)
    (node.state_dir / "control").chmod(0o666)
    ask = [sys.executable, "-c", f"""
import socket
control = socket.socket(socket.AF_UNIX)
control.connect("{node.state_dir}/control")
control.sendall(b'{{"v":1,"op":"start","action":"run"}}\\n')
print(control.makefile().read())"""]
    assert "result" not in lab.run(ask, user="daemon").stdout
    assert node.runs() == []
    assert '"outcome":"ok"' in lab.run(ask).stdout


def test_with_a_read_only_state_directory_the_control_socket_moves(lab, sandbox):
    node = lab.node(start=False)
    node.state_dir.mkdir()
    sandbox.read_only(node.state_dir)
    node.start()
    assert (node.runtime_dir / "control").is_socket()
    node.roused("--request", "run").check(0)


def is_bound(port):
    return any(fields[1].endswith(f":{port:04X}") and fields[3] == "0A"
               for fields in map(str.split, Path("/proc/net/tcp").read_text().splitlines()))


SANITIZER_OPTIONS = ["--setenv=ASAN_OPTIONS", "--setenv=UBSAN_OPTIONS"]


def activate(node, *flags):
    node.wrapper = ["systemd-socket-activate", *flags, "--listen", node.endpoint]
    node.launch()
    wait_until(lambda: is_bound(node.port), "the socket")


def wardens(lab):
    return [found.pid for found in lab.processes() if found.name == "roused"]


def test_systemd_starts_it_and_it_exits_when_idle_but_not_during_a_handshake(lab):
    node = lab.node(start=False, listener={"idle_exit": "1s"})
    activate(node, *SANITIZER_OPTIONS)
    assert wardens(lab) == []
    with node.client().connect() as slow:
        assert node.client().start()["outcome"] == "ok"
        with pytest.raises(AssertionError, match="in vain"):
            node.process.wait(timeout=1.6)
        assert slow.send({"op": "ping"}).finish()["outcome"] == "ok"
    node.process.check(0)


def test_it_does_not_idle_out_on_files_that_it_could_not_start_with(lab):
    node = lab.node(start=False, listener={"idle_exit": "100ms"})
    activate(node, *SANITIZER_OPTIONS)
    with node.client().connect():
        node.configure(listener={"typo": "1"})
        node.wait_log("reloaded in part")
    with pytest.raises(AssertionError, match="in vain"):
        node.process.wait(timeout=1.5)
    assert node.client().start()["outcome"] == "ok"
    node.configure(listener={"typo": None})
    node.process.check(0)


def test_a_local_request_wakes_a_sleeping_listener(lab):
    node = lab.node(start=False)
    activate(node)
    node.roused("--request", "run").check(0)
    wait_until(node.runs, "the run")


def test_a_socket_of_the_wrong_kind_is_explained(lab):
    node = lab.node(start=False)
    activate(node, "--accept")
    with intruder.knock(node):
        node.wait_log("use Accept=no")
    node.kill()


@pytest.mark.isolated
def test_xinetd_starts_it_again_after_each_idle_exit(lab):
    node = lab.node(start=False, listener={"idle_exit": "500ms"})
    conf = lab.write("xinetd.conf", f"""
service rouse
{{
    type        = UNLISTED
    socket_type = stream
    protocol    = tcp
    flags       = IPv4
    bind        = {node.address}
    port        = {node.port}
    wait        = yes
    user        = root
    server      = {node.program}
    server_args = -c {node.conf}
}}
""")
    lab.spawn(["xinetd", "-dontfork", "-f", conf, "-filelog", lab.dir / "xinetd.log"])
    wait_until(lambda: is_bound(node.port), "the socket")
    for runs in (1, 2):
        assert node.client().start()["outcome"] == "ok"
        assert len(node.runs()) == runs
        wait_until(lambda: not wardens(lab), "the idle exit")
