"""What the system tests stand on. They get a Lab from the `lab` fixture:

    def test_only_alice_may_greet(lab):
        node = lab.node("web01", groups=["web"], actions={"greet": "echo hello"})
        assert lab.admin().json("do", "greet", "@web").result["stdout"] == "hello\\n"
        assert lab.admin("bob").json("run", "web01").outcomes == {"web01": "denied"}
        assert node.client().start("greet")["outcome"] == "ok"
        assert node.runs() == []

    lab.py           Lab: nodes, admins, gates, any other process; ends them all
    node.py          Node: one roused, its files, processes, log and audit trail
    admin.py         Admin: runs rouse
    client.py        Client: speaks the protocol itself
    basics.py        the programs' paths, free ports, writing files, wait_until
    processes.py     Process: output, exit status and parsed --json; /proc
    pki.py           CA and Identity
    openssl.py       Holder: certificates and CRLs that are wrong in chosen ways
    sandbox.py       Sandbox: full disks, another boot id, a scratch root
    disk.py          Disk: a real filesystem that can be frozen
    saboteur.py      Saboteur: a stepped clock, slow or failing I/O, no pids or descriptors
    wires.py         Tap, Socks and black_hole: what lies between the tool and a node
    broker.py        Broker: nats-server, a client of it, and a stand-in that mistreats messages
    fake.py          FakeNode: a scripted node that misbehaves
    journal.py       Journal: what began and ended on which node, in order
    fleet.py         Fleet: nodes for roll-outs, which a test makes slow, broken or sick
    terminal.py      Terminal: an interactive shell in tmux
    engines.py       a node whose run is one of conf/engines/
    puppet.py        Site and Agent: a real puppetserver, for tests/real/
    previews.py      nodes that give chosen events: a script, or a stand-in for Puppet
    puppet_paths.py  where rouse looks for the Puppet agent's files
    intruder.py      a front that has been taken over, and a stranger on the port
    isolate.py       the namespaces that each pytest process lives in

ROUSE_BUILD names the build directory; the default is build/. ROUSE_ADMIN_BUILD names another for
rouse and rouse-ca.
"""

from .admin import Admin
from .basics import (ADDRESS, BUILD, PATIENCE, ROUSE, ROUSE_CA, ROUSED, TOP, free_port, ini,
                     wait_until, write, write_script)
from .client import Client, Connection, Reply, job_id
from .lab import Gate, Lab, is_free
from .node import ALLOW_ALICE, Node
from .pki import CA, Identity
from .processes import Process, alive, descendants, kill
from .sandbox import Sandbox

__all__ = [
    "ADDRESS", "ALLOW_ALICE", "BUILD", "CA", "PATIENCE", "ROUSE", "ROUSED", "ROUSE_CA", "TOP",
    "Admin", "Client", "Connection", "Gate", "Identity", "Lab", "Node", "Process", "Reply",
    "Sandbox", "alive", "descendants", "free_port", "ini", "is_free", "job_id", "kill",
    "wait_until", "write", "write_script",
]
