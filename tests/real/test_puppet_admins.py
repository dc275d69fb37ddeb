"""Giving an admin a certificate and taking it back, with a real Puppet CA."""

import re
from datetime import datetime

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization

from harness import wait_until, write


def test_a_revocation_makes_a_fresh_crl_that_can_be_pushed(lab, puppet):
    agent = puppet.agent("web01.example.test")
    leaver = puppet.agent("leaver")
    agent.node(lab, acl="[allow x]\nwho = alice, leaver\ngroups = all\nactions = crl\n")
    admin = lab.admin(identity=puppet.agent("alice", pp_auth_role="operator").identity)
    gone = lab.admin(identity=leaver.identity)
    assert gone.json("ping", agent.name).outcomes == {agent.name: "ok"}
    before = x509.load_pem_x509_crl(puppet.crl.read_bytes())
    puppet.revoke(leaver, refresh=False)
    after = x509.load_pem_x509_crl(puppet.crl.read_bytes())
    assert after.last_update > before.last_update
    assert (after.next_update - after.last_update).days >= 5 * 365
    assert admin.json("push-crl", puppet.crl, agent.name).outcomes == {agent.name: "changed"}
    assert "revoked" in gone.json("ping", agent.name).result["message"]


def test_an_admin_without_puppet_enrols_and_is_let_in(lab, puppet):
    agent = puppet.agent("web01.example.test")
    agent.node(lab, acl="[allow x]\nwho = manual-carol, dave\ngroups = all\nactions = run\n")
    ca_file = lab.run(["puppet", "config", "print", "cacert", "--config", puppet.conf]).check()
    ca_sum = lab.run(["sha256sum", ca_file.stdout.strip()]).check().stdout.split()[0]
    no_files = dict.fromkeys(agent.identity.tls())
    carol, dave, impostor = (lab.admin(name, tls=no_files) for name in ("carol", "dave", "eve"))

    def enrol(admin, name):
        return admin.spawn("enrol", name, "--server", "puppet", "--fingerprint", ca_sum)

    waiting = enrol(carol, "manual-carol")
    wait_until(lambda: "waiting" in waiting.stderr or waiting.status is not None)
    shown = re.search(r"manual-carol +\(SHA256\) +(\S{95})", waiting.stderr)
    assert shown and shown[1] in puppet.ca("list").stdout
    assert "a request for manual-carol already" in enrol(impostor, "manual-carol").check(1).stderr
    puppet.ca("sign", "--certname", "manual-carol")
    waiting.check()
    enrol(dave, "dave").check()
    assert "a certificate for dave already" in enrol(impostor, "dave").check(1).stderr
    for admin, name in ((carol, "manual-carol"), (dave, "dave")):
        assert admin.json("whoami", agent.name).check().result["info"]["caller"] == name

    puppet.ca("revoke", "--certname", "dave")
    assert "revoked" in enrol(dave, "dave").check(1).stderr
    enrol(carol, "manual-carol").check()
    assert (carol.home / ".config/rouse/crl.pem").read_bytes() == puppet.crl.read_bytes()


def test_the_manuals_recovery_from_an_expired_crl_needs_no_run(lab, puppet):
    def outcome():
        return admin.json("ping", agent.name).result["outcome"]

    agent = puppet.agent("web01.example.test")
    agent.node(lab)
    admin = lab.admin(identity=puppet.agent("alice", pp_auth_role="operator").identity)
    signers, roots = re.findall(rb"(?s)-----BEGIN.*?END X509 CRL-----\n", puppet.crl.read_bytes())
    key = serialization.load_pem_private_key((puppet.dir / "ca/ca_key.pem").read_bytes(), None)
    expired = x509.CertificateRevocationListBuilder(
        x509.load_pem_x509_crl(signers).issuer, datetime(2020, 1, 1), datetime(2021, 1, 1))
    write(agent.identity.crl,
          expired.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM) + roots)
    wait_until(lambda: outcome() == "untrusted", "the node to refuse")
    agent.identity.crl.unlink()
    agent.puppet("ssl", "bootstrap").check()
    wait_until(lambda: outcome() == "ok", "the node to take the new CRL")
