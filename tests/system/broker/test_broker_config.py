"""rouse broker-config, judged by what a real nats-server then allows."""

import pytest

from harness import ADDRESS, ROUSE, ROUSE_CA, Identity, wait_until, write
from harness.broker import Broker, secure, wait_connected


def gets_in(broker, identity):
    try:
        return broker.client(identity).flush() == []
    except OSError:
        return False


def violations(client, *lines):
    for line in lines:
        client.send(line, b"x" if line.startswith("PUB") else None)
    return sum("Permissions Violation" in line for line in client.flush())


def test_a_node_can_neither_read_nor_answer_for_another(lab):
    broker = Broker(lab)
    spy = broker.admit(lab.ca.issue("web01.example.com", "both"))
    broker.node("web01")
    client = broker.client(spy)
    own = ["SUB rouse.to-node.web01~example~com.*.* 1", "SUB rouse.roll-call.all.*.* 2",
           "PUB rouse.to-admin.web01~example~com.alice.1"]
    others = ["SUB rouse.to-node.web01.*.* 3", "SUB > 4", "SUB rouse.to-node.*.*.* 5",
              "SUB rouse.to-admin.*.alice.* 6", "PUB rouse.to-admin.web01.alice.1",
              "PUB rouse.to-node.web01.alice.1", "PUB rouse.to-node.web01.web01~example~com.1",
              "PUB rouse.roll-call.all.alice.1", "PUB $SYS.REQ.ACCOUNT.PING.CONNZ"]
    assert violations(client, *own) == 0
    assert violations(client, *others) == len(others)
    broker.admin().run("run", "web01").check()
    assert client.flush() == []


def test_an_admin_cannot_pass_for_another(lab):
    broker = Broker(lab)
    client = broker.client(broker.admin("bob").identity)
    assert violations(client, "SUB rouse.to-admin.*.bob.* 1", "PUB rouse.to-node.web01.bob.1") == 0
    assert violations(client, "SUB rouse.to-admin.*.alice.* 2", "SUB rouse.to-node.web01.*.* 3",
                      "PUB rouse.to-node.web01.alice.1", "PUB rouse.to-admin.web01.alice.1") == 4


def test_only_certificates_in_force_get_in(lab):
    broker, issue = Broker(lab), lab.ca.issue
    good = [issue("web01", "both"), issue("no-san", "both", sans=[]), issue("Upper", "both"),
            issue('Doe, "Jo" +1\\'), issue("puppet1", "both", sans=["puppet", "puppet1"]),
            issue("bob", organization="Example, Inc."), issue("zoë", organization="Société")]
    revoked = issue("web01", "both")  # its name has been issued again
    bad = [revoked, issue("expired", "both", days=(-9, -1)), issue("server-only", "node"),
           issue("impostor", "both", sans=["web01", "impostor"]),
           lab.other_ca().issue("foreign", "both")]
    for identity in good + bad:
        broker.admit(identity)
    write(lab.ca.dir / "signed/damaged.pem", "-----BEGIN CERTIFICATE-----\n")
    lab.ca.revoke(revoked)
    notes = broker.apply().stderr
    assert "nodes: 4, admins: 4;" in notes
    assert "left out as revoked: 1, as expired: 1, for other reasons: 4" in notes
    assert 'take "impostor" for "web01"' in notes and "not for a client" in notes
    assert [identity.name for identity in good if not gets_in(broker, identity)] == []
    assert [identity.name for identity in (*bad, issue("web01", "both"))
            if gets_in(broker, identity)] == []


def test_a_name_that_looks_like_a_subject_takes_nothing_from_its_owner(lab):
    broker = Broker(lab)
    twin = broker.admit(lab.ca.issue("cn=alice", "both", sans=["CN=alice"]))
    lower = broker.admit(lab.ca.issue("cn=alice", "both"))
    broker.admit(lab.ca.issue("web01", "both"))
    by_uri = broker.admit(lab.ca.issue("by-uri", "both", sans=["web01#"]))
    broker.apply()
    assert not gets_in(broker, twin) and not gets_in(broker, by_uri)
    assert violations(broker.client(lower), "PUB rouse.to-node.web01.cn%3dalice.1") == 1
    for _ in range(8):  # the server would choose between two users at random
        assert violations(broker.client(lab.identity("alice")), "PUB rouse.to-node.a.alice.1") == 0


def test_a_good_certificate_lets_in_no_other_with_its_key(lab):
    broker = Broker(lab)

    def issue(name, **options):
        return broker.admit(lab.ca.issue(name, "both", **options))

    issue("web01")
    impostor, cleaned = issue("a", sans=["web01", "a"]), issue("b", sans=["web01", "b"])
    renamed, renewed = issue("web01"), issue("web02")
    for name, old in (("a", impostor), ("b", cleaned), ("c", renamed)):
        issue(name, key_of=old)
    current = issue("web02", key_of=renewed)
    lab.ca.revoke(cleaned, renamed, renewed)
    assert broker.apply().stderr.count("a new key") == 3
    assert [gets_in(broker, each) for each in (impostor, cleaned, renamed)] == [False] * 3
    assert gets_in(broker, current)


def test_a_reload_puts_out_a_revoked_node_and_keeps_the_rest(lab):
    broker = Broker(lab)
    kept, revoked = broker.nodes(["web01", "web02"])
    lab.ca.revoke(revoked.identity)
    broker.apply()
    revoked.wait_log("no connection to the broker")
    assert broker.admin().json("ping", "@all").outcomes == {"web01": "ok", "web02": "unreachable"}
    assert "no connection" not in kept.log()


def test_a_nodes_certificate_cannot_join_the_cluster(lab):
    broker = Broker(lab, 2)
    node = broker.node(broker={"url": broker.urls[0]})
    across = broker.admin(broker={"url": broker.urls[1]})
    wait_until(lambda: across.run("ping", "web01").status == 0, "the cluster to form")
    identity = Identity("web01", node.identity.cert, node.identity.key,
                        broker.tls_dir / "cluster-ca.pem", lab.ca.crl)
    with pytest.raises(OSError, match="(?i)bad certificate|unknown ca|certificate required|reset"):
        with secure((ADDRESS, broker.servers[0].cluster_port), identity, greets=False)[1] as tls:
            tls.recv(1)


def test_rouse_ca_issues_all_that_is_needed(lab):
    home, out = lab.dir / "rouse-ca", lab.directory("certs")
    lab.run([ROUSE_CA, "init"]).check()

    def issue(name, *flags):
        lab.run([ROUSE_CA, "issue", name, "--out", out, *flags]).check()
        return Identity(name, out / f"{name}.pem", out / f"{name}.key", home / "ca.pem",
                        home / "crl.pem")

    broker = Broker(lab, ca_dir=home, identity=issue("broker", "--node", "--san", ADDRESS))
    web01, web02 = issue("web01", "--dual-use"), issue("web02", "--dual-use")
    admin = broker.admin(identity=issue("alice", "--admin"))
    lab.run([ROUSE_CA, "revoke", "web02"]).check()
    assert "nodes: 1, admins: 1; left out as revoked: 1" in broker.apply().stderr
    wait_connected(lab.node(identity=web01, sections={"broker": {"url": broker.urls}}))
    admin.run("run", "web01").check()
    assert not gets_in(broker, web02)


def test_what_would_shut_everyone_out_is_refused(lab):
    def refusal(*arguments):
        refused = lab.run([ROUSE, "broker-config", *arguments]).check(2)
        assert refused.stdout == ""
        return refused.stderr

    node = lab.ca.issue("web01", "both")
    assert "usage:" in refusal()
    assert "not a CA's directory" in refusal(lab.dir)
    assert "signed" in refusal(lab.ca.dir)
    assert "name a certificate with --admin" in refusal(lab.ca.dir, node.cert)
    assert 'in force for "bob"' in refusal(lab.ca.dir, node.cert, "--admin", "bob")
    assert "HOST:PORT" in refusal(lab.ca.dir, node.cert, "--route", 'a"b')
    lab.run([ROUSE, "broker-config", lab.ca.dir, node.cert, "--admin", "web01"]).check()
    lab.ca.write_crl(days=(-9, -1))
    assert "cannot be checked for revocation" in refusal(lab.ca.dir, node.cert, "--admin", "web01")
