"""Taking an admin's certificate back as docs/certificates.md says, with a real Puppet CA."""

from cryptography import x509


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
