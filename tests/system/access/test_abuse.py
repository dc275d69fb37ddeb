"""Strangers on the port: the listener stays reachable, small and quiet."""

import contextlib
import select
import socket
import ssl
import threading

import pytest

from harness import intruder, job_id, wait_until
from harness.intruder import anonymous_kib, answers, client_hello, descriptors, knock, status

STRANGERS = ["127.0.9.1", "127.0.9.2", "127.0.9.3", "127.0.9.4"]
PENDING_MAX, PENDING_SOURCE_MAX = 1024, 512
REQUEST_MAX = 64 * 1024
# The front's /proc is root's alone.
looks_inside = pytest.mark.isolated


def serves(node, source=None):
    return node.client().connect(source=source).send({"op": "ping"}).finish()["outcome"] == "ok"


def closed(sockets):
    poll = select.poll()
    for plain in sockets:
        poll.register(plain, select.POLLRDHUP)
    ended = {fd for fd, _ in poll.poll(0)}
    return [plain for plain in sockets if plain.fileno() in ended]


@pytest.fixture
def crowd():
    """Sockets to close after the test."""
    sockets = []
    yield sockets
    for plain in sockets:
        plain.close()


@contextlib.contextmanager
def flood(node, sources, most=3000):
    """Begins handshakes from each source, and abandons them. Gives the sources that were refused.
    """
    hello, refused, stop = client_hello(), set(), threading.Event()

    def harass(source):
        for _ in range(most):
            with knock(node, source, hello) as plain:
                if not answers(plain):
                    refused.add(source)
                    stop.wait(0.01)
            if stop.is_set():
                return

    threads = [threading.Thread(target=harass, args=[source]) for source in sources]
    for thread in threads:
        thread.start()
    try:
        yield refused
    finally:
        stop.set()
        for thread in threads:
            thread.join()


@looks_inside
def test_an_admin_gets_through_5000_idlers_and_a_flood(lab, crowd):
    node = lab.node()
    hello = client_hello()
    for number in range(5000):
        crowd.append(knock(node, STRANGERS[number % 4], hello[:number % 3 * 9]))
    wait_until(lambda: len(closed(crowd)) >= 5000 - PENDING_MAX, "the crowd to be cut to size")
    with flood(node, STRANGERS):
        for _ in range(5):
            for plain in crowd[-300:]:
                with contextlib.suppress(ConnectionError):
                    plain.send(b"\x16")
            assert node.client().start()["outcome"] == "ok"
        assert len(descriptors(node.front)) < PENDING_MAX + 20
    assert len(node.runs()) == 5
    if not intruder.is_sanitized(node.front):
        assert int(status(node.front)["VmHWM"].split()[0]) < 64 * 1024
    assert len(node.log().splitlines()) < 100
    assert "dropped a connection from 127.0.9.1: too many connections" in node.log()


def test_one_source_crowds_out_only_itself(lab, crowd):
    node = lab.node()
    with node.client().connect() as patient:
        crowd += [knock(node, STRANGERS[0]) for _ in range(PENDING_SOURCE_MAX + 10)]
        wait_until(lambda: len(closed(crowd)) >= 10, "the surplus to go")
        assert closed(crowd) == crowd[:10]
        assert patient.send({"op": "ping"}).finish()["outcome"] == "ok"
    assert serves(node, STRANGERS[0])


def test_a_source_that_wastes_handshakes_is_refused_and_others_are_not(lab):
    node = lab.node(identity=lab.ca.issue("web01", "node", key="rsa2048"))
    with flood(node, STRANGERS[:1] * 2, most=20000) as refused:
        wait_until(lambda: refused, "the flood to be refused")
        assert serves(node)
    assert "too many failed handshakes" in node.log()


def test_an_honest_burst_from_one_address_all_gets_through(lab):
    node = lab.node()
    client, outcomes = node.client(), []
    threads = [threading.Thread(target=lambda: outcomes.append(client.request("ping")["outcome"]))
               for _ in range(200)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert outcomes == ["ok"] * 200


@looks_inside
def test_out_of_descriptors_it_neither_spins_nor_stops(lab, crowd):
    node = lab.node(wrapper=["prlimit", "--nofile=64:64"], listener={"user": "nobody"})
    crowd += [knock(node, STRANGERS[0]) for _ in range(100)]
    assert serves(node)
    assert "out of file descriptors" in node.log()

    # Now with nobody whom it could send away.
    for plain in crowd:
        plain.close()
    wait_until(lambda: len(descriptors(node.front)) < 16, "the crowd to leave")
    assert lab.run(["prlimit", "--pid", node.front, "--nofile=1:64"], user="nobody",
                   group="nogroup").status == 0
    with knock(node, say=client_hello()) as waiting:
        before = intruder.cpu_seconds(node.front)
        assert not select.select([waiting], [], [], 0.5)[0]
        assert intruder.cpu_seconds(node.front) - before < 0.1
        lab.run(["prlimit", "--pid", node.front, "--nofile=64:64"], user="nobody", group="nogroup")
        assert answers(waiting)


def test_allow_from_is_checked_before_tls(lab):
    node = lab.node(listener={"allow_from": "127.0.8.0/24, 2001:db8::/32"})
    assert serves(node, "127.0.8.200")
    with knock(node, "127.0.9.1", client_hello()) as plain:
        assert not answers(plain)
    node.wait_log("from 127.0.9.1: that address is not in allow_from")
    node.configure(listener={"allow_from": "127.0.9.1"})
    node.wait_log("a new front is in service")
    assert serves(node, "127.0.9.1")
    with pytest.raises(OSError):
        serves(node, "127.0.8.200")


def test_noise_does_not_drown_out_a_refused_certificate(lab):
    node = lab.node()
    for number in range(400):
        with knock(node, f"127.0.10.{number % 200 + 1}", b"GET / HTTP/1.0\r\n\r\n") as plain:
            assert not answers(plain)
    with pytest.raises(ssl.SSLError):
        node.client(lab.ca.issue("old", days=(-9, -1))).request("ping")
    node.wait_log("untrusted caller")
    assert 0 < node.log().count("does not speak TLS") < 120


def test_a_request_may_fill_its_limit_and_no_more(lab):
    client = lab.node().client()
    ping = b'{"v":1,"op":"ping"}'.ljust(REQUEST_MAX - 1)
    assert client.connect().send(ping + b"\n").finish()["outcome"] == "ok"
    reply = client.connect().send(ping + b" \n").finish()
    assert reply["outcome"] == "invalid" and "65536 bytes" in reply["message"]


def test_a_megabyte_of_request_still_gets_its_answer(lab):
    with lab.node().client().connect() as connection:
        connection.tls.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4096)
        assert connection.send(b"x" * (1 << 20) + b"\n").finish()["outcome"] == "invalid"


def test_only_the_first_line_is_a_request_and_a_half_close_gets_its_replies(lab):
    gate = lab.gate()
    node = lab.node(actions={"wait": f"{gate.command}; echo done"})
    connection = node.client().connect().send(
        b'{"v":1,"op":"start","action":"wait"}\n{"v":1,"op":"start","action":"run"}\n')
    socket.socket.shutdown(connection.tls, socket.SHUT_WR)
    gate.wait()
    gate.open()
    reply = connection.finish()
    assert (reply["outcome"], reply.stdout) == ("ok", "done\n")
    assert node.runs() == []


@looks_inside
def test_a_slow_reader_costs_little_memory_and_loses_nothing(lab):
    size = 16 << 20
    node = lab.node(actions={"talk": {"command": f"/bin/sh -c 'yes 123456 | head -c {size}'",
                                      "max_output": "16M"}})
    client, job = node.client(), job_id()
    slow = client.send("start", action="talk", job=job)
    slow.read_until("accepted")
    assert client.request("show", job=job, wait=True)["outcome"] == "ok"
    if not intruder.is_sanitized(node.front):
        assert anonymous_kib(node.warden) + anonymous_kib(node.front) < 4096
    assert slow.finish().output() == (b"123456\n" * (size // 7 + 1))[:size]


def waits_without_a_timer(pid):
    with open(f"/proc/{pid}/syscall") as call:
        return call.read().split()[4:5] in (["0xffffffff"], ["0xffffffffffffffff"])


@looks_inside
def test_idle_it_has_no_timer_and_gives_memory_back(lab, crowd):
    node = lab.node()
    assert serves(node)
    wait_until(lambda: waits_without_a_timer(node.front), "the front to rest")
    before = anonymous_kib(node.front)
    crowd += [knock(node, STRANGERS[number % 4], client_hello()[:20]) for number in range(400)]
    wait_until(lambda: anonymous_kib(node.front) > before + 1024, "the front to grow")
    for plain in crowd:
        plain.close()
    wait_until(lambda: len(descriptors(node.front)) < 16, "the crowd to leave")
    wait_until(lambda: waits_without_a_timer(node.front), "the front to rest")
    wait_until(lambda: waits_without_a_timer(node.warden), "the warden to rest")
    if not intruder.is_sanitized(node.front):
        assert anonymous_kib(node.front) < before + 128
