"""The node's side: when there is an uplink, how it finds the broker, and what it may do."""

import errno
import os
import platform
import pwd
import socket
from pathlib import Path

import pytest

from harness import ADDRESS, ALLOW_ALICE, free_port, intruder, kill, wait_until, write
from harness.broker import CONNECTED, Broker, uplinks, wait_connected
from harness.wires import HttpProxy, Socks


def test_it_exists_only_with_a_broker_section(lab):
    broker = Broker(lab)
    node = lab.node(identity=broker.admit(lab.ca.issue("web01", "both")))
    broker.apply()
    assert uplinks(node) == []
    assert "broker" not in node.client().request("status")["info"]
    node.configure(sections={"broker": {"url": broker.urls}})
    wait_connected(node)
    broker.admin().run("ping", "web01").check()
    del node.sections["broker"]
    node.configure()
    wait_until(lambda: not uplinks(node), "the uplink to end")
    assert broker.admin().json("ping", "web01").result["outcome"] == "unreachable"
    lab.admin().run("ping", "web01").check()


def test_a_broker_that_is_down_shows_and_does_no_harm(lab):
    broker, metrics, port = Broker(lab), lab.dir / "rouse.prom", free_port()
    node = broker.node(port=port, listener={"listen": f"{ADDRESS}:{port}", "metrics_file": metrics})

    def await_metric(value):
        wait_until(lambda: metrics.exists() and f"rouse_broker_connected {value}\n"
                   in metrics.read_text(), "the metric")

    await_metric(1)
    assert f"accepts this node: {broker.urls[0]}" in node.roused("--check").check().stdout
    state = node.client().request("status")["info"]["broker"]
    assert (state["connected"], state["server"]) == (True, broker.urls[0])

    broker.servers[0].kill()
    await_metric(0)
    assert "no connection to its broker" in lab.admin().run("status", "web01").check().stdout
    assert "warning: no connection to the broker" in node.roused("--check").check().stderr
    lab.admin().run("run", "web01").check()


def test_an_uplink_that_dies_is_replaced(lab):
    broker = Broker(lab)
    node = broker.node()
    kill(*uplinks(node))
    node.wait_log(CONNECTED, 2)
    broker.admin().run("ping", "web01").check()


@pytest.mark.parametrize("keys, complaint", [
    ({"proxy": "http://proxy"}, "needs a url"),
    ({"url": "https://broker"}, "nats://HOST:PORT"),
    ({"url": "nats://broker:0"}, "nats://HOST:PORT"),
    ({"url": "nats://me:secret@broker"}, "takes no login"),
    ({"url": [ADDRESS] * 17}, "more than 16"),
    ({"url": ADDRESS, "proxy": "ftp://proxy"}, "socks5://HOST:PORT or http://HOST:PORT"),
    ({"url": ADDRESS, "cert": "cert.pem"}, "both cert and key"),
    ({"url": ADDRESS, "ca": "missing.pem"}, "missing.pem"),
])
def test_a_wrong_section_is_refused(lab, keys, complaint):
    refusal = lab.node(start=False, sections={"broker": keys}).roused("--check").check(2).stderr
    assert complaint in refusal and "secret" not in refusal


def test_listen_none_needs_a_broker(lab):
    node = lab.node(start=False, listener={"listen": "none"})
    assert "needs a [broker] section" in node.roused("--check").check(2).stderr


def test_allow_from_must_name_the_broker(lab):
    broker = Broker(lab)
    node = broker.node(listener={"allow_from": "0.0.0.0/0, ::/0"})
    assert "add the word" in node.roused("--check").check().stderr
    assert broker.admin().json("run", "web01").result["outcome"] == "unreachable"
    node.wait_log("from broker:alice: allow_from does not have")

    node.configure(listener={"allow_from": "broker", "listen": node.endpoint})
    node.wait_log("a new front is in service")
    broker.admin().run("run", "web01").check()
    assert lab.admin().json("run", "web01").result["outcome"] == "unreachable"
    assert len(node.runs()) == 1


@pytest.mark.parametrize("rules, allowed", [
    ("allow alice", True), ("allow *", True), ("allow 0.0.0.0/0, ::/0", False),
    ("allow *\ndeny 192.0.2.0/24", False), ("allow alice\ndeny 192.0.2.0/24", True),
    ("allow alice\ndeny 192.0.2.7", False)])
def test_a_caller_with_no_address_is_in_no_network_but_those_denied(lab, rules, allowed):
    node = lab.node(start=False, acl=f"[puppetrunner]\n{rules}\n")
    assert node.roused("--explain", "alice", "run", "--from", "broker").status == (not allowed)


def test_the_acl_applies_unchanged(lab):
    broker = Broker(lab)
    node = broker.node(acl=f"[puppetrunner]\nallow {ADDRESS}\n")
    assert broker.admin().json("run", "web01").result["outcome"] == "denied"
    node.set_acl(ALLOW_ALICE)
    wait_until(lambda: broker.admin().run("run", "web01").status == 0, "the new ACL")
    assert broker.admin("bob").json("run", "web01").result["outcome"] == "denied"


@pytest.mark.parametrize("kind", [Socks, HttpProxy])
def test_both_programs_go_through_a_proxy(lab, kind):
    broker = Broker(lab, names=["broker.example.test"])
    port = broker.servers[0].port
    proxy = kind(lab, "broker.example.test", (ADDRESS, port), login="me:p@ss")
    keys = {"url": f"nats://broker.example.test:{port}",
            "proxy": proxy.url.replace("://", "://me:p%40ss@")}
    broker.node(broker=keys)
    broker.admin(broker=keys).run("ping", "web01").check()
    assert proxy.asked == ["broker.example.test"] * 2
    wrong = broker.admin(broker={**keys, "proxy": proxy.url.replace("://", "://me:no@")})
    assert "refused the user name or password" in wrong.json("ping", "web01").result["message"]


def test_addresses_are_remembered_for_when_dns_is_down_or_wrong(lab, sandbox):
    hosts = Path("/etc/hosts")
    usual = hosts.read_text()
    write(hosts, f"{usual}{ADDRESS} broker.example.test\n")
    broker = Broker(lab, names=["broker.example.test"])
    node = broker.node(broker={"url": f"broker.example.test:{broker.servers[0].port}"})
    remembered = node.state_dir / "broker-addresses"
    wait_until(remembered.exists, "the addresses to be kept")
    for text in (usual, f"{usual}127.0.0.9 broker.example.test\n"):
        write(hosts, text)
        wait_connected(node.restart())
    node.stop()
    assert remembered.read_text() == f"broker.example.test {ADDRESS}\n"
    remembered.unlink()
    write(hosts, usual)
    node.start().wait_log("cannot look up the broker's name")


def test_a_broker_that_has_moved_is_found_through_slow_dns(lab, sandbox):
    write(Path("/etc/resolv.conf"), "nameserver 127.0.0.1\noptions timeout:3 attempts:1\n")
    write(Path("/etc/nsswitch.conf"), "passwd: files\ngroup: files\nhosts: dns files\n")
    write(Path("/etc/hosts"), f"{ADDRESS} broker.example.test\n")
    broker = Broker(lab, names=["broker.example.test"])
    node = broker.node(broker={"url": f"broker.example.test:{broker.servers[0].port}"})
    remembered = node.state_dir / "broker-addresses"
    wait_until(remembered.exists, "the addresses to be kept")
    node.stop()
    write(remembered, "broker.example.test 127.0.0.9\n")
    with socket.socket(type=socket.SOCK_DGRAM) as silent:
        silent.bind(("127.0.0.1", 53))
        wait_connected(node.start())


def test_the_broker_may_have_a_ca_of_its_own(lab):
    own = lab.other_ca("Broker CA")
    broker = Broker(lab, ca_dir=own.dir, identity=own.issue("broker", "node", sans=[ADDRESS]))

    def files(name, role):
        identity = broker.admit(own.issue(name, role))
        return {"url": broker.urls, "ca": own.cert, "cert": identity.cert, "key": identity.key}

    admin, keys = broker.admin(broker=files("alice", "admin")), files("web01", "both")
    broker.apply()
    wait_connected(lab.node(sections={"broker": keys}))  # with a server-only certificate in [tls]
    admin.run("run", "web01").check()


def test_a_revoked_broker_is_refused_at_the_next_connection(lab):
    broker = Broker(lab)
    node = broker.node()
    lab.ca.revoke(broker.identity)
    node.wait_log("a new front is in service")
    assert "was revoked" in broker.admin().json("ping", "web01").result["message"]
    broker.servers[0].kill()
    broker.servers[0].start()
    node.wait_log("was revoked")
    assert node.log().count(CONNECTED) == 1


@pytest.mark.isolated
def test_it_cannot_have_root_start_lookups_without_end(lab):
    node = Broker(lab).node()
    [uplink] = uplinks(node)
    with intruder.ipc_of(uplink) as ipc:
        ipc.sendall(intruder.message(intruder.LOOK_UP) * 1000)
    node.wait_log("the uplink broke the rules")
    node.wait_log(CONNECTED, 2)


@pytest.mark.isolated
def test_it_is_confined_like_the_front(lab):
    node = Broker(lab).node(listener={"user": "daemon"})
    [uplink] = uplinks(node)
    status = intruder.status(uplink)
    assert status["Uid"].split() == [str(pwd.getpwnam("daemon").pw_uid)] * 4
    assert (int(status["CapBnd"], 16), status["NoNewPrivs"], status["Seccomp"]) == (0, "1", "2")
    assert os.listdir(f"/proc/{uplink}/root") == []
    if platform.machine() != "x86_64":
        return
    stream = socket.SOCK_STREAM | socket.SOCK_NONBLOCK | socket.SOCK_CLOEXEC
    assert intruder.inject(uplink, 41, socket.AF_INET, stream) > 0
    forbidden = {"openat": (257, -100, b"/"), "execve": (59, b"/bin/true"), "fork": (57,),
                 "local socket": (41, socket.AF_UNIX, stream), "bind": (49, -1), "kill": (62, 0, 0),
                 "datagram socket": (41, socket.AF_INET, socket.SOCK_DGRAM), "listen": (50, -1),
                 "another protocol": (41, socket.AF_INET, stream, socket.IPPROTO_UDP),
                 "accept4": (288, -1), "shutdown": (48, -1, 1), "recvmsg": (47, -1)}
    assert {name: intruder.inject(uplink, *words) for name, words in forbidden.items()
            } == dict.fromkeys(forbidden, -errno.EPERM)
