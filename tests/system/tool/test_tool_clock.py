"""The admin host's clock is set back, or the tool is suspended."""

import os
import signal
import socket
import time

import pytest

from harness import ADDRESS, free_port, wait_until
from harness.saboteur import Saboteur


@pytest.mark.parametrize("from_older_rouse", [False, True])
def test_last_is_the_job_started_last_after_the_clock_is_set_back(lab, from_older_rouse):
    lab.node()
    saboteur = Saboteur(lab)
    admin, started = lab.admin(env=saboteur.env), []
    for ahead_s in (3600, 0, 1800, -600):
        saboteur.set_clock(ahead_s)
        started.append(admin.json("run", "web01").check().summary["job"])
        if from_older_rouse and len(started) == 1:
            (admin.state_dir / "jobs/.order").unlink(missing_ok=True)
        assert admin.json("show", "last").summary["job"] == started[-1]
    assert [line["job"] for line in admin.json("jobs").lines] == started


def test_a_damaged_order_file_loses_no_job(lab):
    lab.node()
    admin = lab.admin()
    started = [admin.json("run", "web01").summary["job"] for _ in range(2)]
    order = admin.state_dir / "jobs/.order"
    order.write_bytes(b"\xff rubbish\n\n" + order.read_bytes()[:60])
    started.append(admin.json("run", "web01").summary["job"])
    assert [line["job"] for line in admin.json("jobs").lines] == started


def connections_to(node):
    with open("/proc/net/tcp") as table:
        return sum(line.split()[2].endswith(f":{node.port:04X}") and line.split()[3] == "01"
                   for line in table)


def test_a_suspended_tool_blames_no_healthy_host(lab):
    nodes, mute = lab.nodes(["web1", "web2", "web3"]), free_port()
    lab.cleanup.enter_context(socket.create_server((ADDRESS, mute)))
    admin = lab.admin(inventory=lab.inventory() + f"mute address={ADDRESS} port={mute}\n")
    fronts = [node.front for node in nodes]
    for front in fronts:
        os.kill(front, signal.SIGSTOP)  # so that the tool is caught in its handshakes
    tool = admin.spawn("run", "@all", "--json", "--max-fail", "0", "--connect-timeout", "2s")
    wait_until(lambda: all(map(connections_to, nodes)))
    os.killpg(tool.pid, signal.SIGSTOP)
    for front in fronts:
        os.kill(front, signal.SIGCONT)
    time.sleep(2.2)  # the suspension itself
    os.killpg(tool.pid, signal.SIGCONT)
    assert tool.wait().outcomes == {"web1": "ok", "web2": "ok", "web3": "ok", "mute": "unreachable"}
    assert [len(node.runs()) for node in nodes] == [1, 1, 1]
