"""Nodes behind a bastion, through a real `ssh -D`."""

import os
from pathlib import Path

from harness import ADDRESS, free_port, wait_until, write


def bastion(lab):
    """Starts sshd and a tunnel to it. Gives the tunnel and its proxy's URL."""
    os.makedirs("/run/sshd", exist_ok=True)
    home, ssh_port, socks_port = lab.directory("ssh"), free_port(), free_port()
    write(Path("/etc/passwd"), Path("/etc/passwd").read_text() + "jump:*:61000:61000::/:/bin/sh\n")
    lab.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", home / "key"]).check()
    config = write(home / "sshd_config", (
        f"ListenAddress {ADDRESS}:{ssh_port}\nHostKey {home}/key\nPidFile none\n"
        f"AuthorizedKeysFile {home}/key.pub\nStrictModes no\n"))
    sshd = lab.spawn(["/usr/sbin/sshd", "-D", "-e", "-f", config])
    wait_until(lambda: "Server listening" in sshd.stderr, "sshd")
    known = write(home / "known_hosts", f"* {(home / 'key.pub').read_text()}")
    tunnel = lab.spawn(["ssh", "-v", "-F", "none", "-N", "-D", f"127.0.0.1:{socks_port}",
                        "-i", home / "key", "-p", ssh_port, "-o", f"UserKnownHostsFile={known}",
                        "-o", "BatchMode=yes", f"jump@{ADDRESS}"])
    wait_until(lambda: "Entering interactive session" in tunnel.stderr, "the tunnel")
    return tunnel, f"socks5://localhost:{socks_port}"


def test_a_group_behind_ssh(lab, sandbox):
    write(Path("/etc/hosts"), f"127.0.0.1 localhost\n{ADDRESS} edge1.test edge2.test\n")
    one, two = lab.nodes(["edge1.test", "edge2.test"])
    tunnel, url = bastion(lab)
    admin = lab.admin(inventory=(
        f"[dmz]\nedge1.test port={one.port}\nedge2.test address={two.address} port={two.port}\n"
        f"down address={ADDRESS} port={free_port()}\nimposter address=edge1.test port={one.port}\n"
        f"[dmz:vars]\nproxy={url}\n"))
    for _ in ("first contact", "resumed"):
        tool = admin.json("run", "@dmz")
        assert tool.outcomes == {"edge1.test": "ok", "edge2.test": "ok", "down": "unreachable",
                                 "imposter": "untrusted"}
        assert "proxy" in tool.results["down"]["message"]

    tunnel.popen.terminate()
    tunnel.wait()
    assert set(admin.json("run", "@dmz").outcomes.values()) == {"unreachable"}
    assert len(one.runs()) == len(two.runs()) == 2
