"""A request that the node was slow to accept does not start once its caller has left."""

import os
import signal
import socket
import struct
import time

import pytest

from harness import job_id, wait_until, write


def outcome(node, job):
    def ended():
        reply = node.client().request("show", job=job, wait=True)
        return not reply.get("missing") and reply["outcome"]

    return wait_until(ended, "the job to end")


def half_close(call):
    call.tls.shutdown(socket.SHUT_WR)


def reset(call):
    call.tls.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    call.close()


@pytest.mark.parametrize("leave", [half_close, reset, None])
def test_while_its_facts_are_gathered(lab, leave):
    node, job = lab.node(start=False), job_id()
    write(node.dir / "facts.d/slow",
          f"#!/bin/sh\n: >{node.dir}/gathering; sleep 1.5; echo tier=web\n", 0o755)
    with node.start().client().send("start", action="run", job=job, where=["tier=web"]) as call:
        wait_until((node.dir / "gathering").exists, "the facts to be gathered")
        if leave:
            leave(call)
        assert (outcome(node, job), node.runs()) == (("skipped", []) if leave else ("ok", [job]))


@pytest.mark.parametrize("earlier_calls", [0, 1])
def test_while_the_warden_is_held_up(lab, earlier_calls):
    node, job = lab.node(), job_id()
    for _ in range(earlier_calls):
        node.client().request("ping")
    # The worst order: once the front has passed the request on, it runs only when the warden rests.
    core = [min(os.sched_getaffinity(0))]
    for thread in [node.front, *map(int, os.listdir(f"/proc/{node.warden}/task"))]:
        os.sched_setaffinity(thread, core)
    os.sched_setscheduler(node.front, os.SCHED_IDLE, os.sched_param(0))
    os.kill(node.warden, signal.SIGSTOP)
    with node.client().send("start", action="run", job=job) as call:
        half_close(call)
        time.sleep(1.5)
        os.kill(node.warden, signal.SIGCONT)
        assert (outcome(node, job), node.runs()) == ("skipped", [])
