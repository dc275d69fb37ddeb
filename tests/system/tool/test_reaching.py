"""The way to a node: names, addresses, proxies, retries and worker processes."""

import os
import signal
import socket
from pathlib import Path

import pytest

from harness import ADDRESS, alive, descendants, free_port, kill, wait_until, write
from harness.wires import Socks, Tap, black_hole, programs_resume


def add_hosts(text):
    write(Path("/etc/host.conf"), "multi on\n")
    write(Path("/etc/hosts"), Path("/etc/hosts").read_text() + text)


@pytest.fixture
def silent_dns(sandbox):
    write(Path("/etc/resolv.conf"), "nameserver 127.0.0.1\noptions timeout:30 attempts:5\n")
    write(Path("/etc/nsswitch.conf"), "passwd: files\ngroup: files\nhosts: files dns\n")
    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind(("127.0.0.1", 53))
        yield


def test_hundreds_of_hung_lookups_stall_no_other_host(lab, silent_dns):
    named, numeric = lab.nodes(["named", "numeric"])
    add_hosts(f"{named.address} named\n")
    admin = lab.admin(inventory=f"a[001:300].test\nnamed port={named.port}\n"
                                f"numeric address={numeric.address} port={numeric.port}\n")
    tool = admin.spawn("ping", "--json", "--connect-timeout", "5m", "--parallel", 400,
                       "a[001-300].test", "named", "numeric")
    wait_until(lambda: len(tool.results) >= 2, "two results")
    assert tool.outcomes == {"named": "ok", "numeric": "ok"}
    helpers = descendants(tool.pid)
    assert helpers
    kill(tool.pid)
    wait_until(lambda: not any(alive(helper.pid) for helper in helpers), "its helpers to go too")


def test_the_connect_timeout_covers_the_lookup(lab, silent_dns):
    result = lab.admin().json("ping", "--connect-timeout", "200ms", "hung.test").check(1).result
    assert result["outcome"] == "unreachable"
    assert "timed out after 200ms looking up" in result["message"]


def test_an_unknown_name_is_unreachable(lab, sandbox):
    write(Path("/etc/nsswitch.conf"), "hosts: files\n")
    result = lab.admin().json("ping", "nowhere.test").result
    assert result["outcome"] == "unreachable" and "cannot look up" in result["message"]


@pytest.mark.parametrize("dead, timeout", [(1, "10m"), (2, "6s")])
def test_dead_and_refusing_addresses_give_way_to_a_good_one(lab, sandbox, dead, timeout):
    add_hosts("".join(f"127.0.0.{number} web01\n" for number in range(2, 14)))
    port = free_port()
    order = [entry[4][0] for entry in socket.getaddrinfo("web01", port, type=socket.SOCK_STREAM)]
    for address in order[:dead]:
        black_hole(lab, address, port)
    lab.node("web01", address=order[-1], port=port)
    admin = lab.admin(inventory=f"web01 port={port}\n")
    assert admin.json("ping", "--connect-timeout", timeout, "web01").outcomes == {"web01": "ok"}


def test_each_failed_address_is_named(lab, sandbox):
    add_hosts("127.0.0.2 web01\n::1 web01\n")
    message = lab.admin().json("ping", f"web01:{free_port()}").result["message"]
    assert "127.0.0.2: Connection refused" in message and "::1: " in message


def test_the_connect_timeout_covers_connection_and_handshake(lab):
    dead = free_port()
    black_hole(lab, ADDRESS, dead)
    with socket.create_server((ADDRESS, free_port())) as mute:
        admin = lab.admin(inventory=f"dead address={ADDRESS} port={dead}\n"
                                    f"mute address={ADDRESS} port={mute.getsockname()[1]}\n")
        tool = admin.json("run", "--connect-timeout", "1s", "@all")
    assert tool.outcomes == {"dead": "unreachable", "mute": "unreachable"}
    assert "timed out after 1s connecting" in tool.results["dead"]["message"]
    assert "timed out after 1s in the TLS handshake" in tool.results["mute"]["message"]


@pytest.mark.parametrize("drops, outcome, runs", [(2, "ok", 1), (3, "unreachable", 0)])
def test_a_dropped_handshake_is_tried_twice_more(lab, drops, outcome, runs):
    node = lab.node()
    tap = Tap(lab, (node.address, node.port), drop=drops)
    admin = lab.admin(inventory=f"web01 address={tap.address} port={tap.port}\n")
    assert admin.json("run", "web01").outcomes == {"web01": outcome}
    assert (len(tap.downloads), len(node.runs())) == (3, runs)


def test_the_proxy_looks_up_the_name_and_tls_is_end_to_end(lab):
    node = lab.node("edge.test")
    proxy = Socks(lab, "edge.test", (node.address, node.port))
    admin = lab.admin(inventory=(
        f"edge.test port={node.port}\nlost.test port={node.port}\n"
        f"imposter address=edge.test port={node.port} proxy={proxy.url.replace('5:', '5h:', 1)}\n"
        f"direct certname=edge.test address={node.address} port={node.port} proxy=none\n"))
    tool = admin.json("ping", "--proxy", proxy.url, "@all")
    assert tool.outcomes == {"edge.test": "ok", "lost.test": "unreachable",
                             "imposter": "untrusted", "direct": "ok"}
    assert "cannot reach the node: host unreachable" in tool.results["lost.test"]["message"]
    assert sorted(proxy.asked) == ["edge.test", "edge.test", "lost.test"]


@pytest.mark.parametrize("login, cause", [
    ("al:p%40ss@", None), ("al:secret@", "refused the user name or password"),
    ("", "wants a login")])
def test_a_proxy_that_wants_a_login(lab, login, cause):
    node = lab.node("edge.test")
    proxy = Socks(lab, "edge.test", (node.address, node.port), login="al:p@ss")
    tool = lab.admin(inventory="").json("ping", "--proxy", proxy.url.replace("//", f"//{login}"),
                                        f"edge.test:{node.port}")
    assert tool.result["outcome"] == ("unreachable" if cause else "ok")
    assert (cause or "") in (tool.result["message"] or "") and "secret" not in tool.stdout


def test_a_bad_or_absent_proxy_never_means_a_direct_connection(lab):
    node = lab.node()
    admin = lab.admin()
    assert "SOCKS5" in admin.run("run", "--proxy", "http://localhost", "web01").check(2).stderr
    result = admin.json("run", "--proxy", f"socks5://{ADDRESS}:{free_port()}", "web01").result
    assert result["outcome"] == "unreachable" and "connect to the proxy" in result["message"]
    assert node.runs() == []


class Held:
    """Six nodes whose action waits at a gate, and an admin with two workers."""

    def __init__(self, lab):
        self.gate = lab.gate()
        self.nodes = lab.nodes([f"web{number}" for number in range(6)],
                               actions={"wait": f"{self.gate.command}; echo through"})
        self.admin = lab.admin(trigger={"workers": 2})

    def start(self, *names):
        """The tool, once every host is at the gate, and its workers."""
        names = names or [node.name for node in self.nodes]
        self.gate.close()
        arrived = len(self.gate.arrivals())
        self.tool = self.admin.spawn("do", "--json", "wait", *names)
        self.gate.wait(arrived + len(names))
        return [child.pid for child in descendants(self.tool.pid)]

    def finish(self):
        self.gate.open()
        return {(result["outcome"], result["stdout"])
                for result in self.tool.wait().results.values()}


def test_workers_start_only_for_several_full_handshakes(lab):
    held = Held(lab)
    for names, workers in ((["web0"], 0), ([], 2), ([], 0 if programs_resume() else 2)):
        assert len(held.start(*names)) == workers
        assert held.finish() == {("ok", "through\n")}
    assert len(list(held.admin.state_dir.glob("sessions/*.session"))) == 6 * programs_resume()


def test_a_large_job_shares_its_resumed_connections_among_workers(lab):
    node, trace = lab.node(), lab.dir / "trace"
    admin = lab.admin(trigger={"workers": 2}, inventory="".join(
        f"h{n} certname=web01 address={node.address} port={node.port}\n" for n in range(700)))
    admin.json("ping", "h0").check()
    tool = lab.run(["strace", "-f", "--seccomp-bpf", "-e", "prctl", "-o", trace, admin.program,
                    "ping", "--json", "@all"], env={**admin.env, "LSAN_OPTIONS": "detect_leaks=0"})
    assert tool.check().stdout.count('"outcome":"ok"') == 700
    assert "rouse-worker" in trace.read_text()


def test_a_dead_worker_costs_only_its_connections(lab):
    held = Held(lab)
    kill(held.start()[0])
    assert held.finish() == {("ok", "through\n")}
    assert len(held.tool.results) == len(held.gate.arrivals()) == 6


def test_workers_ignore_ctrl_c_and_die_with_the_tool(lab):
    held = Held(lab)
    workers = held.start()
    for pid in workers:
        status = Path(f"/proc/{pid}/status").read_text()
        assert int(status.split("SigIgn:")[1].split()[0], 16) >> (signal.SIGINT - 1) & 1
        os.kill(pid, signal.SIGSTOP)  # so that only the kernel can end it
    kill(held.tool.pid)
    wait_until(lambda: not any(map(alive, workers)), "the workers to go")


def test_every_connection_has_keepalive(lab):
    held = Held(lab)
    held.start("web0")
    wait_until(lambda: "keepalive" in lab.run(
        ["ss", "-tno", "dst", held.nodes[0].endpoint]).check().stdout, "a keepalive timer")


def test_large_output_crosses_the_workers_intact(lab):
    lab.nodes(["web1", "web2", "web3", "web4"], actions={"count": "seq 100000"})
    tool = lab.admin(trigger={"workers": 2}).json("do", "count", "@all").check()
    expected = "".join(f"{number}\n" for number in range(1, 100001))
    assert [result["stdout"] == expected for result in tool.results.values()] == [True] * 4


def test_live_hosts_that_are_dialled_in_a_rush_behind_dead_ones_are_all_reached(lab):
    node, port = lab.node(), free_port()
    black_hole(lab, ADDRESS, port)
    inventory = "".join([
        *(f"dead{n} address={ADDRESS} port={port}\n" for n in range(600)),
        *(f"live{n} certname=web01 address={node.address} port={node.port}\n" for n in range(300))])
    admin = lab.admin(inventory=inventory, trigger={"workers": 1})
    results = admin.json("ping", "@all", "--parallel", 900, "--connect-timeout", "8s").results
    assert {(host[:4], result["outcome"]) for host, result in results.items()} == {
        ("dead", "unreachable"), ("live", "ok")} and len(results) == 900
