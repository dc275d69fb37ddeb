"""A request that the node was slow to accept does not start once its caller has left."""

import os
import signal
import socket
import time

import pytest

from harness import job_id, wait_until, write


def outcome(node, job):
    def ended():
        reply = node.client().request("show", job=job, wait=True)
        return not reply.get("missing") and reply["outcome"]

    return wait_until(ended, "the job to end")


@pytest.mark.parametrize("leaves", [True, False], ids=["leaves", "stays"])
def test_while_its_facts_are_gathered(lab, leaves):
    node, job = lab.node(start=False), job_id()
    write(node.dir / "facts.d/slow", "#!/bin/sh\nsleep 1.2; echo tier=web\n", 0o755)
    with node.start().client().send("start", action="run", job=job, where=["tier=web"]) as call:
        if leaves:
            call.tls.shutdown(socket.SHUT_WR)
        assert (outcome(node, job), node.runs()) == (("skipped", []) if leaves else ("ok", [job]))


def test_while_the_warden_is_held_up(lab):
    node, job = lab.node(), job_id()
    os.kill(node.warden, signal.SIGSTOP)
    with node.client().send("start", action="run", job=job) as call:
        call.tls.shutdown(socket.SHUT_WR)
        time.sleep(1.5)
        os.kill(node.warden, signal.SIGCONT)
        assert (outcome(node, job), node.runs()) == ("skipped", [])
