"""The tool tells which nodes have an old CRL, and gets a new one to them through their reloads."""

import calendar
import hashlib
import time

from cryptography import x509
from cryptography.hazmat.primitives import serialization

from harness import ADDRESS, ALLOW_ALICE
from harness.fake import FakeNode, reply
from harness.wires import Tap


def crl_of(ca, older_by_s=0):
    """As a node's status describes it."""
    key = ca.key.public_key().public_bytes(serialization.Encoding.DER,
                                           serialization.PublicFormat.SubjectPublicKeyInfo)
    issued = x509.load_pem_x509_crl(ca.crl.read_bytes()).last_update
    return {"ca_key": hashlib.sha256(key).hexdigest(),
            "issued_at": (calendar.timegm(issued.timetuple()) - older_by_s) * 1000}


def test_an_older_crl_of_any_shared_ca_is_pointed_out(lab):
    def node(name, *crls):
        return FakeNode(lab, name, [lambda _: [reply("result", outcome="ok", info={
            "now_at": int(time.time() * 1000), "crls": list(crls)})]]).line

    second, foreign = lab.other_ca(), lab.other_ca("Foreign CA")
    second.write_crl(days=(-300, 365))
    admin = lab.admin(
        tls={"ca": lab.write("cas.pem", lab.ca.cert.read_bytes() + second.cert.read_bytes()),
             "crl": lab.write("crls.pem", lab.ca.crl.read_bytes() + second.crl.read_bytes())},
        inventory=(node("same", crl_of(lab.ca), crl_of(second), crl_of(foreign, 999))
                   + node("newer", crl_of(lab.ca, -60)) + node("silent")
                   + node("old1", crl_of(lab.ca, 1), crl_of(second))
                   + node("old2", crl_of(lab.ca), crl_of(second, 1))))
    warned = [line.split(":")[0] for line in admin.run("status", "@all").check().stdout.splitlines()
              if "is older than yours" in line]
    assert warned == ["old1", "old2"]
    assert "is older than yours" in admin.run("doctor", "old2").check().stdout
    assert "is older than yours" not in admin.run("doctor", "same").check().stdout


def test_push_crl_outlasts_handshakes_that_reloads_cut(lab):
    node = lab.node(acl=ALLOW_ALICE.replace("= *\n", "= *, crl\n", 1),
                    tls={"crl": lab.write("crl.pem", lab.ca.crl.read_bytes())})
    tap = Tap(lab, (node.address, node.port), drop=7)
    admin = lab.admin(inventory=f"web01 address={ADDRESS} port={tap.port}\n")
    pushed = admin.json("push-crl", lab.ca.write_crl(), "web01", f"{ADDRESS}:1")
    assert pushed.outcomes == {"web01": "changed", f"{ADDRESS}:1": "unreachable"}


def test_push_crl_outlasts_uploads_that_reloads_cut(lab):
    node = FakeNode(lab, "web01", [*[lambda _: [reply("continue")]] * 5,
                                   lambda _: [reply("result", outcome="ok")]])
    pushed = lab.admin(inventory=node.line).json("push-crl", lab.ca.crl, "web01")
    assert pushed.outcomes == {"web01": "ok"}


def test_push_crl_reaches_nodes_that_are_reloading_the_same_list(lab):
    lab.nodes([f"web{number}" for number in range(4)],
              acl=ALLOW_ALICE.replace("= *\n", "= *, crl\n", 1))
    admin = lab.admin()
    for _ in range(3):
        crl = lab.ca.write_crl()
        for push in [admin.spawn("push-crl", crl, "@all") for _ in range(2)]:
            push.check()
