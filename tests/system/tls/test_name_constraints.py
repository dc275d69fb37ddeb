"""A CA that is limited to some names vouches for no others, whether or not that is critical."""

import pytest

from harness import ADDRESS
from harness.openssl import bundle, root_ca

ACL = "[allow all]\nwho = *\ngroups = all\nactions = run\n"
LAB = "permitted;DNS:.lab.test"
NET = "IP:192.0.2.0/255.255.255.0"


class Site:
    """A root, and below it a CA with these constraints that both ends have in their `ca`."""

    def __init__(self, lab, constraints):
        self.lab, self.root = lab, root_ca(lab)
        self.limited = self.root.sub_ca("Limited", nameConstraints=constraints)
        self.ca = lab.write("trust/ca.pem", bundle(self.limited, self.root))
        self.crl = lab.write("trust/crl.pem", self.limited.crl() + self.root.crl())

    def identity(self, holder, *sent):
        return holder.identity(self.ca, self.crl, *sent)

    def ping(self, node=None, admin=None, name="web01"):
        node = self.lab.node(identity=node or self.identity(self.root.issue(name)), acl=ACL)
        return self.lab.admin(
            identity=admin or self.identity(self.root.issue("alice")),
            inventory=f"node certname={name} address={ADDRESS} port={node.port}\n",
        ).json("ping", "node").result


@pytest.mark.parametrize("constraints, name, sans, allowed", [
    (LAB, "db.lab.test", None, True),
    (LAB, "db.prod.test", None, False),
    ("critical," + LAB, "db.lab.test", "DNS:DB.Lab.Test.", True),
    ("critical," + LAB, "db.prod.test", "DNS:db.prod.test", False),
    (LAB, "db.lab.test", "DNS:db.lab.test,DNS:db.prod.test", False),
    (LAB, "lab.test", None, False),
    ("permitted;DNS:lab.test", "lab.test", None, True),
    ("permitted;DNS:lab.test", "db.xlab.test", None, False),
    ("permitted;DNS:prod.test,permitted;DNS:lab.test", "db.lab.test", "DNS:*.lab.test", True),
    ("excluded;DNS:prod.test", "db.lab.test", None, True),
    ("excluded;DNS:prod.test", "db.prod.test", "DNS:db.prod.test.", False),
    ("excluded;DNS:db.lab.test", "db.lab.test", "DNS:*.lab.test", False),
    ("permitted;" + NET, "192.0.2.7", "IP:192.0.2.7", True),
    ("permitted;" + NET, "198.51.100.7", "IP:198.51.100.7", False),
    ("excluded;" + NET, "192.0.2.7", "IP:::ffff:192.0.2.7", False),
    ("excluded;" + NET, "192.0.2.7", None, False),
])
def test_a_nodes_names(lab, constraints, name, sans, allowed):
    site = Site(lab, constraints)
    holder = site.limited.issue(name, **({"subjectAltName": sans} if sans else {}))
    result = site.ping(node=site.identity(holder), name=name)
    assert result["outcome"] == ("ok" if allowed else "untrusted")
    assert allowed or '"Limited", which may not vouch' in result["message"]


@pytest.mark.parametrize("name, allowed", [
    ("bob.lab.test", True), ("bob.prod.test", False), ("alice", False)])
def test_a_callers_name_is_its_cn_whatever_its_sans(lab, name, allowed):
    site = Site(lab, LAB)
    holder = site.limited.issue(name, subjectAltName="DNS:bob.lab.test")
    result = site.ping(admin=site.identity(holder))
    assert result["outcome"] == ("ok" if allowed else "untrusted")
    assert allowed or "name constraints" in result["message"]


def test_constraints_reach_through_a_ca_that_is_sent_along(lab):
    site = Site(lab, LAB)
    below = site.limited.sub_ca("Below")
    site.crl.write_bytes(site.crl.read_bytes() + below.crl())
    result = site.ping(node=site.identity(below.issue("db.prod.test"), below), name="db.prod.test")
    assert result["outcome"] == "untrusted" and "name constraints" in result["message"]


@pytest.mark.parametrize("constraints", [
    "permitted;email:lab.test", f"critical,{LAB},excluded;URI:.prod.test"])
def test_other_kinds_are_refused(lab, constraints):
    site = Site(lab, constraints)
    result = site.ping(node=site.identity(site.limited.issue("db.lab.test")), name="db.lab.test")
    assert result["outcome"] == "untrusted" and "cannot enforce" in result["message"]


def test_a_ca_with_critical_constraints_cannot_be_sent_along(lab):
    site = Site(lab, "critical," + LAB)
    identity = site.identity(site.limited.issue("db.lab.test"), site.limited)
    checked = lab.node(identity=identity, start=False).roused("--check").check(2)
    assert "move it to the ca file of both ends" in checked.stderr
