"""Brokers that lose, repeat, invent or garble messages; nodes that flood; and clones."""

import contextlib
import queue
import threading
from collections import Counter

import pytest

from harness import intruder, kill, wait_until
from harness.broker import (BUSY, DATA, KEEPALIVE, RESET, Broker, deliver, fake_server,
                            frame, meddle, mishaps, uplinks, wait_connected)

NOBODY = b"NATS/1.0 503\r\n\r\n"
TO_NODE = "MSG rouse.to-node.web01.{}.{:x} 0"
HALF_A_HELLO = b"\x16\x03\x01"


def scripted(lab):
    """A node, and its connection to a server that the test speaks for."""
    connections, done = queue.Queue(), threading.Event()
    lab.cleanup.callback(done.set)
    url = fake_server(lab, lambda peer: (connections.put(peer), done.wait()))
    node = lab.node(identity=lab.ca.issue("web01", "both"), sections={"broker": {"url": url}})
    return wait_connected(node), connections.get()


def answers(peer):
    """The kinds of frame that the node has sent, by the time it has read all that it was sent."""
    peer.send("PING")
    return [payload[5] for _, payload in peer.until("PONG") if payload]


def stays_small(pid):
    return intruder.is_sanitized(pid) or int(intruder.status(pid)["VmHWM"].split()[0]) < 64 << 10


@pytest.mark.parametrize("garbage, complaint", [
    (b"HELLO\r\n", "not of the NATS protocol"),
    (b"MSG a 1 -5\r\n", "malformed message"),
    (b"MSG a 1 99999999999999999999\r\n", "malformed message"),
    (b"MSG a 1 2\r\nabcdef\r\n", "not of the size it gave"),
    (b"x" * 100_000, "line that is too long"),
    (b"-ERR '\x1b[2J'\r\n", "the broker says '\\x1b[2J'"),
], ids=range(6))
def test_garbage_costs_a_reconnection(lab, garbage, complaint):
    node, peer = scripted(lab)
    uplink = uplinks(node)
    with contextlib.suppress(OSError):
        peer.tls.sendall(garbage)
    node.wait_log(complaint)
    lab.admin().run("ping", "web01").check()
    assert uplinks(node) == uplink


def test_what_is_too_large_or_not_a_frame_costs_at_most_its_stream(lab):
    node, peer = scripted(lab)
    peer.send(TO_NODE.format("alice", 1), frame(DATA, HALF_A_HELLO))
    peer.send(TO_NODE.format("alice", 1), bytes(8 << 20))
    for subject in ("rouse.to-node.web01.*.1", "rouse.to-node.web01.al%69ce.1", "other", "\0"):
        peer.send(f"MSG {subject} 0", frame(KEEPALIVE))
    assert answers(peer) == [RESET]
    assert node.log().count("the broker") == 1 and stays_small(*uplinks(node))


def test_streams_are_limited_for_each_sender_and_in_all(lab):
    node, peer = scripted(lab)
    for sender, refused in (("a", 2), ("b", 2), ("c", 130)):
        for number in range(1, 131):
            peer.send(TO_NODE.format(sender, number), frame(DATA, HALF_A_HELLO))
        assert answers(peer).count(BUSY) == refused
    lab.admin().run("ping", "web01").check()


def test_a_broker_that_pings_and_never_reads_is_left(lab):
    node, peer = scripted(lab)
    with pytest.raises(OSError):
        for _ in range(1000):
            peer.tls.sendall(b"PING\r\n" * 10_000)
    node.wait_log("has stopped reading")
    assert stays_small(*uplinks(node))


def test_no_job_is_doubled_or_lost_when_messages_are(lab):
    broker, tally = Broker(lab), Counter()
    meddle(broker, mishaps(0.04, 1, tally))
    nodes = broker.nodes([f"web{number}" for number in range(6)])
    admin = broker.admin()
    jobs = []
    while len(tally) < 3 or len(jobs) < 3:
        jobs.append(admin.json("run", "@all").check().summary["job"])
    assert [node.runs() for node in nodes] == [jobs] * len(nodes)


def test_a_replayed_stream_starts_nothing(lab):
    broker, heard, again = Broker(lab), [], []

    def meddling(receiver, line, payload):
        if receiver != "web01":
            return deliver(line, payload)
        heard.append(deliver(line, payload))
        return (again.pop() if again else b"") + heard[-1]

    meddle(broker, meddling)
    node, admin = broker.node(), broker.admin()
    admin.run("ping", "web01").check()
    heard.clear()
    admin.run("run", "web01").check()  # resumed, so that a replay needs no signature
    requests = len(node.audit())
    again.append(b"".join(heard).replace(b".alice.", b".mallory."))
    admin.run("ping", "web01").check()
    node.wait_log("from broker:mallory")
    assert len(node.runs()) == 1 and "mallory" not in str(node.audit()[requests:])


def test_nobody_there_is_not_believed_once_the_request_has_left(lab):
    broker, asked = Broker(lab), lab.dir / "asked"

    def meddling(receiver, line, payload):
        if receiver == "web01" or not asked.exists():
            return deliver(line, payload)
        return deliver(b"HMSG %s 1 16 16" % line.split()[1], NOBODY)

    meddle(broker, meddling)
    node = broker.node(start=False)
    node.script("facts.d/mark", f"touch {asked}")
    wait_connected(node.start())
    result = broker.admin().json("facts", "web01").check(1).result
    assert result["outcome"] == "unknown" and "not connected to the broker" in result["message"]
    assert broker.admin().json("facts", "web01").result["outcome"] == "unreachable"


def test_online_is_only_names_for_tls_to_prove(lab):
    broker = Broker(lab)

    def meddling(_receiver, line, payload):
        """Says that web01 is also db01, and two whose names are no host's."""
        if not line.startswith(b"MSG rouse.to-admin."):
            return deliver(line, payload)
        return b"".join(deliver(line.replace(b"web01", name), payload)
                        for name in (b"web01", b"db01", b"a%2fb", b"%1b%5b2J"))

    meddle(broker, meddling)
    broker.node()
    asked = broker.admin().json("ping", "@online")
    assert asked.outcomes == {"web01": "ok", "db01": "unreachable"}
    assert 'leaves out "a/b"' in asked.stderr and "\x1b" not in asked.stderr


@pytest.mark.parametrize("flood", [frame(KEEPALIVE, instance=1), bytes(30_000)],
                         ids=["idle", "big"])
def test_a_node_that_floods_spoils_only_its_own_outcome(lab, flood):
    broker = Broker(lab)
    identity = broker.admit(lab.ca.issue("noisy", "both"))
    broker.node(actions={"print": "head -c 500000 /dev/zero | tr '\\0' x"})
    noisy = broker.client(identity)
    noisy.send("SUB rouse.to-node.noisy.*.* 1")
    assert noisy.flush() == []
    job = broker.admin().spawn("do", "print", "noisy", "web01", "--json")
    subject = noisy.until("MSG")[-1][0].split()[1].replace("to-node", "to-admin")
    message = deliver(b"PUB %s %d" % (subject.encode(), len(flood)), flood)
    for _ in range(100):
        noisy.tls.sendall(message * (300_000 // len(message)))
    noisy.close()
    assert job.check(1).outcomes == {"noisy": "unreachable", "web01": "ok"}
    assert len(job.results["web01"]["stdout"]) == 500_000
    assert "Slow Consumer" not in broker.servers[0].log()


def test_of_two_clones_one_runs_the_job(lab):
    broker, gate = Broker(lab), lab.gate()
    clones = broker.nodes(["web01"] * 2, identity=lab.ca.issue("web01", "both"),
                          actions={"wait": gate.command})
    job = broker.admin(inventory="web01\n").spawn("do", "wait", "web01", "--json")
    wait_until(lambda: "more than one machine answers as web01" in job.stderr, "the warning")
    gate.open()
    assert job.check().result["outcome"] == "ok" and len(gate.arrivals()) == 1
    wait_until(lambda: any("another machine answers" in node.log() for node in clones))


@pytest.mark.parametrize("by_resume", [False, True])
def test_a_request_is_not_sent_again_to_a_clone(lab, by_resume):
    broker, gate, stopped, offered = Broker(lab), lab.gate(), threading.Event(), threading.Event()

    def meddling(receiver, line, payload):
        """The tool does not hear that the first has accepted the job."""
        opens_for_one = payload[5:10] == bytes(5) and any(payload[14:22])
        if receiver == "web01" and opens_for_one:
            offered.set()
        is_deaf = not stopped.is_set() and any(first.state_dir.glob("open/*"))
        return b"" if receiver == "alice" and is_deaf else deliver(line, payload)

    meddle(broker, meddling)
    first, second = broker.nodes(["web01"] * 2, identity=lab.ca.issue("web01", "both"),
                                 actions={"wait": gate.command}, start=False)
    wait_connected(first.start())
    admin = broker.admin(inventory="web01\n")
    job = admin.spawn("do", "wait", "web01", "--json")
    gate.wait()
    if by_resume:
        kill(job.pid)
    first.stop()
    stopped.set()
    wait_connected(second.start())
    if by_resume:
        job = admin.spawn("resume", "last", "--json")
    wait_until(lambda: offered.is_set() or len(gate.arrivals()) > 1,
               "the tool to call again, with only the clone there")
    first.start()
    gate.open()
    assert job.check().result["outcome"] == "ok" and len(gate.arrivals()) == 1
