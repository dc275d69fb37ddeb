"""The limits that take long to reach: every deadline at once, and the most requests in hand."""

import select
import ssl

from harness import job_id, wait_until
from harness.intruder import client_hello, descriptors, knock

SERVED_MAX = 2000


def has_ended(plain):
    poll = select.poll()
    poll.register(plain, select.POLLRDHUP)
    return bool(poll.poll(0))


def test_every_phase_has_a_deadline_but_waiting_for_a_run(lab):
    gate = lab.gate()
    node = lab.node(actions={
        "wait": gate.command,
        "talk": {"command": "/bin/sh -c 'yes | head -c 16000000'", "max_output": "16M"}})
    client, hello = node.client(), client_hello()
    follower = client.send("start", action="wait")
    client.send("start", action="wait").close()
    with knock(node) as silent, knock(node, say=hello[:9]) as dribbler, \
            knock(node, say=hello) as halfway, client.connect() as mute, \
            client.send("crl", size=10) as upload, client.send("start", action="talk"):
        assert not any(map(has_ended, (silent, dribbler, halfway, mute.tls, upload.tls)))
        node.wait_log("it sent nothing in time")
        dribbler.sendall(hello[9:12])
        node.wait_log("the handshake did not finish in time", 2)
        node.wait_log(": its request did not come in time")
        node.wait_log("the rest of its request did not come in time")
        node.wait_log("it stopped reading its replies")
        wait_until(lambda: all(map(has_ended, (silent, dribbler, halfway, mute.tls, upload.tls))))
    gate.open()
    assert follower.finish()["outcome"] == "ok"


def test_past_the_most_requests_in_hand_the_answer_is_busy(lab):
    gate = lab.gate()
    node = lab.node(actions={"wait": gate.command})
    client, job = node.client(), job_id()
    client.context.maximum_version = ssl.TLSVersion.TLSv1_2
    followers = [client.send("start", action="wait", job=job)]
    gate.wait()
    session = followers[0].tls.session
    for _ in range(SERVED_MAX - 1):
        followers.append(client.connect(session).send({"op": "show", "job": job, "wait": True}))
    followers[-1].read_until("accepted")
    reply = client.request("ping")
    assert reply["outcome"] == "busy" and "too many requests" in reply["message"]
    gate.open()
    assert {follower.finish()["outcome"] for follower in followers} == {"ok"}
    wait_until(lambda: len(descriptors(node.front)) < 16, "the followers to leave")
    assert client.request("ping")["outcome"] == "ok"
