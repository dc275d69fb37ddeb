"""The tool, with nodes that it reaches through a real nats-server."""

import signal

import pytest

from harness import Lab, free_port, intruder, wait_until
from harness.basics import ADDRESS
from harness.broker import Broker, uplinks, wait_connected

WEB = ["web01.example.com", "web02.example.com"]
OUTPUT_SIZE = 900_000  # many times the credit of a stream
ACTIONS = {"print": f"head -c {OUTPUT_SIZE} /dev/zero | tr '\\0' x",
           "say": {"command": "/bin/echo heard {word}", "param.word": ".+"}}


@pytest.fixture(scope="module")
def broker():
    """With two nodes that dial it, and db01 that does not. It logs each connection."""
    with Lab() as lab:
        made = Broker(lab, flags=["-D"])
        made.nodes(WEB, groups=["web"], actions=ACTIONS)
        lab.node("db01", groups=["db"])
        yield made


def test_the_nodes_have_no_open_port(broker):
    listening = broker.lab.run(["ss", "-Hltnp"]).check().stdout
    assert [f"pid={node.front}," in listening for node in broker.lab.all_nodes] == [
        False, False, True]


@pytest.mark.parametrize("command", ["ping", "status", "facts", "actions", "whoami", "run"])
def test_each_command_works(broker, command):
    assert broker.admin().json(command, "@web").check().outcomes == dict.fromkeys(WEB, "ok")


def test_much_output_arrives_whole(broker):
    for result in broker.admin().json("do", "print", "@web").check().results.values():
        assert result["stdout"] == "x" * OUTPUT_SIZE


def test_one_job_mixes_both_ways_over_one_connection(broker):
    admin = broker.admin(trigger={"via": None},
                         inventory=broker.lab.inventory() + "[web:vars]\nvia=broker\n")
    before = broker.servers[0].log().count("Client connection created")
    job = admin.json("run", "@all").check()
    assert broker.servers[0].log().count("Client connection created") == before + 1
    assert [next(line["address"] for line in node.audit() if line.get("job") == job.summary["job"])
            for node in broker.lab.all_nodes] == ["broker:alice", "broker:alice", ADDRESS]


def test_the_flag_goes_before_the_inventory_and_that_before_the_file(broker):
    admin = broker.admin(inventory=broker.lab.inventory() + "[db:vars]\nvia=direct\n")
    assert set(admin.json("ping", "@all").outcomes.values()) == {"ok"}
    assert admin.json("ping", "db01", "--via", "broker").result["outcome"] == "unreachable"
    assert admin.json("ping", WEB[0], "--via", "direct").result["outcome"] == "unreachable"
    assert "neither broker nor direct" in admin.run("ping", "db01", "--via", "x").check(2).stderr


def test_a_job_is_revisited_the_way_that_it_went(broker):
    admin = broker.admin(trigger={"via": None})
    admin.json("run", WEB[0], "--via", "broker", "--in", "1h").check()
    assert admin.json("show", "last", WEB[0]).result["outcome"] == "running"
    assert admin.json("cancel", "last").result["outcome"] == "cancelled"


def test_a_hold_with_a_command(broker):
    held = broker.admin().run("hold", "@web", "--reason", "test", "--", broker.admin().program,
                              "status", "@web").check()
    assert held.stdout.count("held by alice") >= 1
    assert "held" not in broker.admin().run("status", "@web").check().stdout


def test_an_absent_node_is_unreachable_without_a_wait(broker):
    result = broker.admin().json("ping", "nosuch", "--connect-timeout", "1h").check(1).result
    assert (result["outcome"], result["message"]) == (
        "unreachable", "the node is not connected to the broker")


def test_keep_trying_picks_up_a_node_when_it_connects(lab):
    broker = Broker(lab)
    early, late = broker.node("web01"), broker.node("web02", start=False)
    job = broker.admin().spawn("run", "web02", "web01", "-p1", "--json", "--keep-trying", "1m")
    wait_until(early.runs, "the other node's turn")
    late.start()
    assert job.check().outcomes == {"web01": "ok", "web02": "ok"} and len(late.runs()) == 1


def test_online_is_those_that_are_connected(broker):
    admin = broker.admin(trigger={"via": None}, inventory=(
        f"[front]\nalias certname={WEB[0]}\nabsent\n"))
    assert admin.json("ping", "@online").check().outcomes == {"alias": "ok", WEB[1]: "ok"}
    assert admin.run("list", "@front!@online").check().stdout == "absent\n"
    admin.set_inventory("[online]\nour-own\n")
    assert admin.run("list", "@online").check().stdout == "our-own\n"


def test_without_a_broker_section_nothing_is_sent(broker):
    admin = broker.lab.admin()
    for arguments in (["--via", "broker", "db01"], ["@online"]):
        assert "needs a [broker] section" in admin.run("run", *arguments).check(2).stderr


def test_a_dead_server_in_the_list_is_passed_over(broker):
    dead = [f"nats://{ADDRESS}:{free_port()}" for _ in range(3)]
    broker.admin(broker={"url": [*dead, *broker.urls]}).run("ping", "@web").check()
    mixed = broker.admin(broker={"url": dead}, trigger={"via": None}, inventory=(
        broker.lab.inventory() + "[web:vars]\nvia=broker\n")).json("ping", "@all")
    assert mixed.outcomes == {**dict.fromkeys(WEB, "unreachable"), "db01": "ok"}
    assert dead[0] in mixed.results[WEB[0]]["message"]


def test_doctor_walks_this_way_too(broker):
    shown = broker.admin().run("doctor", WEB[0]).check().stdout
    assert "NATS " in shown and f"connected to the broker {broker.urls[0]}" in shown


def test_doctor_names_the_step_that_fails(broker):
    def failure(admin, host=WEB[0]):
        return admin.run("doctor", host, "--connect-timeout", "30s").check(1).stdout.partition(
            "FAIL")[2]

    lab, port = broker.lab, broker.servers[0].port
    stranger = lab.ca.issue("stranger")
    assert "not connected to the broker" in failure(broker.admin(), "nosuch")
    assert "nats-server runs there" in failure(
        broker.admin(broker={"url": f"{ADDRESS}:{free_port()}"}))
    assert "unknown CA" in failure(broker.admin(broker={"ca": lab.other_ca().cert}))
    assert "does not list" in failure(
        broker.admin(broker={"cert": stranger.cert, "key": stranger.key}))
    assert "Permissions Violation" in failure(broker.admin(identity=broker.members[WEB[1]]))
    if ADDRESS == "127.0.0.1":
        assert "wrong name" in failure(broker.admin(broker={"url": f"localhost:{port}"}))


def test_the_brokers_trace_holds_no_request_and_no_output(lab):
    broker = Broker(lab, flags=["-V"])
    broker.node(actions=ACTIONS)
    job = broker.admin().json("do", "say", "word=swordfish", "web01", "--reason", "marmalade")
    assert job.result["stdout"] == "heard swordfish\n"
    trace = broker.servers[0].log()
    assert "rouse.to-node.web01.alice." in trace and "MSG_PAYLOAD" in trace
    for secret in ("swordfish", "marmalade", "heard", job.summary["job"]):
        assert secret not in trace


def test_a_job_outlasts_its_broker(lab):
    broker, gate = Broker(lab), lab.gate()
    node = broker.node(actions={"wait": f"echo before; {gate.command}; echo after"})
    job = broker.admin().spawn("do", "wait", "web01", "--json")
    gate.wait()
    broker.servers[0].kill()
    node.wait_log("no connection to the broker")
    gate.open()
    broker.servers[0].start()
    assert job.check().result["stdout"] == "before\nafter\n"
    assert len(gate.arrivals()) == 1


def test_a_new_crl_replaces_the_front_but_not_the_connection(lab):
    broker = Broker(lab)
    node = broker.node(acl="[allow both]\nwho = alice, bob\ngroups = all\nactions = *\n")
    alice, bob = broker.admin(), broker.admin("bob")
    bob.run("ping", "web01").check()
    front, uplink = node.front, uplinks(node)
    lab.ca.revoked.update(range(1, 10_000))  # many times the credit of a stream
    crl = lab.ca.revoke(bob.identity, path=lab.dir / "newer.pem")
    alice.run("push-crl", crl, "web01").check()
    wait_until(lambda: node.fronts() not in ([], [front]) and len(node.fronts()) == 1)
    assert bob.json("ping", "web01").result["outcome"] == "untrusted"
    wait_until(lambda: [line for line in node.audit() if line.get("address") == "broker:bob"
                        and "revoked" in str(line)], "the audit line")
    alice.run("ping", "web01").check()
    assert uplinks(wait_connected(node)) == uplink
    assert node.log().count("connected to the broker") == 1


def test_a_node_hears_when_its_caller_has_gone(lab):
    broker, gate = Broker(lab), lab.gate()
    node = broker.node(actions={"wait": gate.command})
    [uplink] = uplinks(node)
    idle = len(intruder.descriptors(uplink))
    job = broker.admin().spawn("do", "wait", "web01")
    gate.wait()
    assert len(intruder.descriptors(uplink)) == idle + 1
    job.signal(signal.SIGKILL)
    wait_until(lambda: len(intruder.descriptors(uplink)) == idle, "the stream to end", timeout=20)
