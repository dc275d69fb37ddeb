"""A real agent that no connection can reach, converged through nats-server with Puppet's own
certificates. The agent's namespace has only loopback, and a gateway on it that leads out."""

import ctypes
import os
import socket
from concurrent.futures import ThreadPoolExecutor

from harness import ADDRESS, ROUSE, wait_until
from harness.broker import Broker, wait_connected
from harness.wires import Tap

NODE_ADDRESS = "127.0.0.2"
CLONE_NEWNET = 0x40000000
FIREWALL = f"""
table inet firewall {{
  chain input {{
    type filter hook input priority 0; policy drop;
    ip daddr {ADDRESS} accept
    tcp flags & (syn | ack) != syn accept
  }}
}}
"""
ACL = "[allow ops]\nwho = alice\ngroups = all\nactions = *\n"


class Outpost:
    """A network namespace in which every inbound connection is dropped."""

    def __init__(self, lab):
        self.lab = lab
        holder = lab.spawn(["unshare", "--net", "sh", "-c",
                            "ip link set lo up && nft -f - && echo ready && exec sleep infinity"],
                           input=FIREWALL)
        wait_until(lambda: holder.stdout or holder.status is not None, "the namespace")
        assert holder.stdout == "ready\n", holder
        self.path = f"/proc/{holder.pid}/ns/net"
        self.enter = ["nsenter", f"--net={self.path}"]

    def let_out_to(self, port):
        """From inside, that port of ADDRESS leads to the same one outside."""
        def listen():
            with open(self.path) as namespace:
                assert ctypes.CDLL(None).setns(namespace.fileno(), CLONE_NEWNET) == 0
            return socket.create_server((ADDRESS, port))

        with ThreadPoolExecutor(1) as thread:
            Tap(self.lab, (ADDRESS, port), listener=thread.submit(listen).result())


def test_an_agent_behind_a_firewall_is_converged(lab, puppet):
    agent = puppet.agent("web01.example.test")
    alice = puppet.agent("alice", pp_auth_role="operator")
    broker = Broker(lab, ca_dir=puppet.dir / "ca", identity=puppet.agent("localhost").identity)
    broker.admins, broker.urls = ["alice"], [f"nats://localhost:{broker.servers[0].port}"]
    broker.apply()

    outpost = Outpost(lab)
    outpost.let_out_to(8140)
    outpost.let_out_to(broker.servers[0].port)
    node = agent.node(lab, acl=ACL, address=NODE_ADDRESS, wrapper=outpost.enter, start=False)
    node.configure(sections={"broker": {"url": broker.urls}})
    wait_connected(node.start())
    assert os.readlink(f"/proc/{node.warden}/ns/net") == os.readlink(outpost.path)

    admin = broker.admin(identity=alice.identity)
    knocked = lab.run([*outpost.enter, ROUSE, "ping", agent.name, "--via", "direct", "--json",
                       "--connect-timeout", "500ms"], env=admin.env)
    assert "timed out after 500ms connecting" in knocked.result["message"]

    puppet.manifest(f'file {{ "{lab.dir}/motd": content => "through the broker" }}')
    assert admin.json("run", "@online", timeout=300).outcomes == {agent.name: "changed"}
    assert (lab.dir / "motd").read_text() == "through the broker"
