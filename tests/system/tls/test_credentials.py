"""Each end's own files: CRLs good and bad, keys in every form, and a CA's rotation."""

import os
import pty
import re
import ssl
import threading
from dataclasses import replace

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding

from harness import ALLOW_ALICE, ROUSE, job_id, wait_until, write
from harness.openssl import bundle, root_ca

MINUTE = 1 / 1440


class Pair:
    """A root, an intermediate, a node and two admins, with CRLs that revoke nobody."""

    def __init__(self, lab):
        self.lab, self.root = lab, root_ca(lab)
        self.ca = self.root.sub_ca("Issuing CA")
        self.web01, self.alice, self.bob = map(self.ca.issue, ("web01", "alice", "bob"))
        self.above = self.root.crl()
        self.good = self.ca.crl() + self.above

    def identity(self, holder, crl=None):
        home = self.lab.directory("trust")
        return holder.identity(write(home / "ca.pem", bundle(self.ca, self.root)),
                               write(home / "crl.pem", self.good if crl is None else crl))


@pytest.fixture(scope="module")
def pair(module_lab):
    return Pair(module_lab)


@pytest.mark.parametrize("setting, alice, bob", [
    ("chain", "untrusted", "untrusted"), ("leaf", "ok", "untrusted"), ("false", "ok", "ok")])
def test_both_ends_follow_puppets_certificate_revocation(lab, pair, setting, alice, bob):
    """There is a CRL from the issuing CA alone, which revokes Bob."""
    def with_puppets_trust(holder):
        identity = pair.identity(holder, pair.ca.crl(pair.bob))
        conf = write(identity.ca.parent / "puppet.conf",
                     f"localcacert = {identity.ca}\nhostcrl = {identity.crl}\n"
                     f"certificate_revocation = {setting}\n")
        return {"identity": identity, "tls": {"ca": None, "crl": None}}, {"confdir": conf.parent}

    options, puppet = with_puppets_trust(pair.web01)
    lab.node(acl=ALLOW_ALICE.replace("= alice", "= alice, bob"), sections={"puppet": puppet},
             **options)
    for holder, outcome in ((pair.alice, alice), (pair.bob, bob)):
        options, puppet = with_puppets_trust(holder)
        if setting == "chain":  # with half of the CRLs, rouse would not even ask
            options = {"identity": pair.identity(holder)}
        admin = lab.admin(**options)
        admin.sections["puppet"] = puppet
        admin.configure()
        assert admin.json("ping", "web01").outcomes == {"web01": outcome}


def der(*crls):
    return b"".join(x509.load_pem_x509_crl(crl).public_bytes(Encoding.DER) for crl in crls)


def altered(crl, old, new):
    assert old in der(crl)
    return der(crl).replace(old, new)


def as_pem(crl_der):
    return ssl.DER_cert_to_PEM_cert(crl_der).replace("CERTIFICATE", "X509 CRL").encode()


def serial(holder):
    return holder.serial.to_bytes(4, "big")


# Each takes the pair, and whom to revoke.
USABLE = {
    "pem": lambda p, x: p.ca.crl(x) + p.above,
    "der": lambda p, x: der(p.ca.crl(x), p.above),
    "50,000 long": lambda p, x: p.ca.crl(*range(1 << 28, (1 << 28) + 49999), x) + p.above,
    "the higher number wins": lambda p, x: (
        p.ca.crl(number=255, days=(-1, 9)) + p.ca.crl(x, number=256, days=(-2, 9)) +
        p.ca.crl(number=3) + p.above),
    "the later date wins": lambda p, x: p.ca.crl(days=(-9, -1)) + p.ca.crl(x) + p.above,
    "a newer forgery is passed over": lambda p, x: (
        root_ca(p.lab, "Issuing CA").crl(number=9) + p.ca.crl(x, number=1) + p.above),
    "two minutes early": lambda p, x: p.ca.crl(x, days=(2 * MINUTE, 9)) + p.above,
    "a minute late": lambda p, x: p.ca.crl(x, days=(-9, -MINUTE)) + p.above,
}
UNUSABLE = {
    "empty": (lambda p: b"", "empty"),
    "not a crl": (lambda p: bundle(p.ca), "BEGIN X509 CRL"),
    "cut short": (lambda p: p.good + p.ca.crl(number=2)[:-60], "cut short"),
    "a damaged block": (lambda p: p.good + p.above.replace(b"\nMI", b"\n*I"), "block 3"),
    "none for the issuer": (lambda p: p.above, 'CRL of "Issuing CA" is missing'),
    "none for the root": (lambda p: p.ca.crl(), 'CRL of "Root CA" is missing'),
    "expired": (lambda p: p.ca.crl(days=(-9, -6 * MINUTE)) + p.above, "expired on"),
    "from the future": (lambda p: p.ca.crl(days=(10 * MINUTE, 9)) + p.above, "check the clock"),
    "forged": (lambda p: root_ca(p.lab, "Issuing CA").crl() + p.above, "not signed by its key"),
    "altered": (lambda p: as_pem(altered(p.ca.crl(p.bob), serial(p.bob), b"\x7f123")) + p.above,
                "not signed by its key"),
    "weak hash": (lambda p: p.ca.crl(options=["-md", "sha1"]) + p.above, "weak hash"),
    "partial": (lambda p: p.ca.crl(issuingDistributionPoint="critical,onlyuser:TRUE") + p.above,
                "issuingDistributionPoint"),
}


@pytest.mark.parametrize("name", USABLE)
def test_a_usable_crl_refuses_only_the_revoked(lab, pair, name):
    crl = USABLE[name](pair, pair.bob)
    lab.node("web01", identity=pair.identity(pair.web01, crl))
    lab.node("bob", identity=pair.identity(pair.bob))
    assert lab.admin(identity=pair.identity(pair.alice, crl)).json("ping", "@all").outcomes == {
        "web01": "ok", "bob": "untrusted"}
    result = lab.admin(identity=pair.identity(pair.bob)).json("ping", "web01").result
    assert result["outcome"] == "untrusted" and "revoked" in result["message"]


@pytest.mark.parametrize("name", UNUSABLE)
def test_an_unusable_crl_refuses_everyone(lab, pair, name):
    make, cause = UNUSABLE[name]
    crl = make(pair)
    broken = lab.node("broken", identity=pair.identity(pair.web01, crl))
    sound = lab.node("web01", identity=pair.identity(pair.web01))
    done = lab.admin(identity=pair.identity(pair.alice, crl)).json("run", "web01")
    assert done.status != 0 and cause in done.stderr + done.stdout.replace('\\"', '"')

    result = lab.admin(identity=pair.identity(pair.alice), inventory=(
        f"web01 address={broken.address} port={broken.port}\n")).json("run", "web01").result
    assert result["outcome"] == "untrusted" and "the CRL on that side" in result["message"]
    assert ("clock" in result["message"]) == (name == "from the future")
    broken.wait_log(cause)
    checked = broken.roused("--check")
    assert cause in checked.stdout + checked.stderr
    assert broken.runs() == sound.runs() == []


def test_only_none_turns_revocation_off(lab, pair):
    lab.node(identity=pair.identity(pair.web01), tls={"crl": "none"})
    admin = lab.admin(identity=pair.identity(pair.alice), tls={"crl": "none"})
    assert admin.json("ping", "web01").outcomes == {"web01": "ok"}
    admin.configure(tls={"crl": "absent.pem"})
    assert "absent.pem" in admin.run("ping", "web01").check(2).stderr


def test_a_pushed_file_is_judged_list_by_list(lab, pair):
    lab.node(identity=pair.identity(pair.web01), acl=ALLOW_ALICE.replace("= *", "= *, crl", 1))
    admin = lab.admin(identity=pair.identity(pair.alice))
    newer, foreign = pair.ca.crl(pair.bob, days=(-0.5, 9)), root_ca(lab, "Foreign").crl()

    def push(crl):
        result = admin.json("push-crl", lab.write("offer.pem", crl), "web01").result
        return f"{result['outcome']}: {result['message']}"

    assert re.match("invalid: .*not signed", push(root_ca(lab, "Issuing CA").crl() + pair.above))
    assert re.match("invalid: .*not signed", push(newer + root_ca(lab, "Root CA").crl()))
    assert re.match("invalid: .*not from a CA of this node", push(foreign))
    assert re.match("changed: .*ignored 1", push(newer + pair.above + foreign))
    assert re.match("changed: .*Root CA", push(pair.root.crl(days=(-0.5, 9))))
    assert push(newer).startswith("ok")  # the second push did not displace the first
    assert re.match("invalid: .*older", push(pair.good))


def test_a_pushed_list_is_kept_while_the_configured_file_has_it_too(lab, pair):
    node = lab.node(identity=pair.identity(pair.web01))
    alice, bob = (lab.admin(identity=pair.identity(each)) for each in (pair.alice, pair.bob))
    newer = pair.ca.crl(pair.bob, days=(-0.5, 9))
    for pushed, configured in ((newer, newer + pair.above),
                               (pair.root.crl(days=(-0.5, 9)), pair.good)):
        result = alice.json("push-crl", lab.write("offer.pem", pushed), "web01").result
        assert result["outcome"] == "changed"
        write(node.identity.crl, configured)
        node.restart()
    assert "revoked" in bob.json("ping", "web01").result["message"]


SAVED_AS = {
    "crlf and a byte-order mark": lambda text: b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n"),
    "cr": lambda text: text.replace(b"\n", b"\r"),
    "utf-16": lambda text: text.decode().encode("utf-16"),
    "indented": lambda text: b"  " + text.replace(b"\n", b" \t\n  "),
    "no final newline": bytes.rstrip,
    "with remarks": lambda text: "0 Schlüssel\n".encode() + text + b"\n# the end",
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_files_as_people_save_them(lab, pair, form):
    def saved(holder):
        clean, home = pair.identity(holder, pair.ca.crl(pair.bob) + pair.above), lab.directory("as")
        return replace(clean, **{name: write(home / name, SAVED_AS[form](path.read_bytes()), 0o600)
                                 for name, path in clean.tls().items()})

    lab.node(identity=saved(pair.web01))
    assert lab.admin(identity=saved(pair.alice)).json("ping", "web01").outcomes == {"web01": "ok"}
    assert "revoked" in lab.admin(identity=saved(pair.bob)).json("ping", "web01").result["message"]


def converted(lab, identity, part, command):
    path = lab.directory("converted") / part
    lab.run(["openssl", *command.split(), "-in", getattr(identity, part), "-out", path]).check()
    return replace(identity, **{part: path})


@pytest.mark.parametrize("kind", ["p256", "rsa2048"])
@pytest.mark.parametrize("part, command", [
    ("key", "pkey -traditional"), ("key", "pkcs8 -topk8 -nocrypt"), ("key", "pkey -outform DER"),
    ("key", "pkcs8 -topk8 -nocrypt -outform DER"), ("cert", "x509 -outform DER"),
    ("cert", "x509 -text"), ("ca", "x509 -outform DER")])
def test_keys_and_certificates_in_every_form(lab, kind, part, command):
    identity = converted(lab, lab.ca.issue("alice", "both", key=kind), part, command)
    lab.node("alice", identity=identity)
    assert lab.admin(identity=identity).json("ping", "alice").outcomes == {"alice": "ok"}


def test_certificate_and_key_in_one_file(lab):
    parts = lab.ca.issue("alice", "both")
    both = lab.write("both.pem", parts.key.read_bytes() + parts.cert.read_bytes(), 0o600)
    lab.node("alice", identity=replace(parts, cert=both, key=both))
    admin = lab.admin(identity=replace(parts, cert=both, key=both))
    assert admin.json("ping", "alice").outcomes == {"alice": "ok"}


def with_passphrase(admin, passphrase):
    admin.set_inventory(None)
    ours, theirs = pty.openpty()
    with open(ours, "r+b", 0) as terminal, open(theirs) as stdin:
        process = admin.lab.spawn(["setsid", "-wc", ROUSE, "ping", "--json", "web01"],
                                  env=admin.env, stdin=stdin)
        os.set_blocking(ours, False)
        wait_until(terminal.read, "the prompt")
        terminal.write(f"{passphrase}\n".encode())
        return process.wait()


@pytest.mark.parametrize("command", [
    "pkey -aes256", "pkey -traditional -aes128", "pkcs8 -topk8 -outform DER",
    "pkcs8 -topk8 -v2 aes128 -v2prf hmacWithSHA1", "pkcs8 -topk8 -v2 aes192 -v2prf hmacWithSHA512"])
def test_an_encrypted_key(lab, command):
    identity = converted(lab, lab.identity("alice"), "key", f"{command} -passout pass:sesame")
    lab.node()
    admin = lab.admin(identity=identity)
    assert with_passphrase(admin, "sesame").outcomes == {"web01": "ok"}
    assert "wrong passphrase" in with_passphrase(admin, "barley").check(2).stderr
    assert "encrypted" in lab.node("x", identity=identity, start=False).roused(
        "--check").check(2).stderr


@pytest.mark.parametrize("change, cause", [
    (lambda own, other: replace(own, key=other.key), "does not match"),
    (lambda own, other: replace(own, key=own.cert), "not an RSA or ECDSA private key"),
    (lambda own, other: replace(own, cert=own.key), "BEGIN CERTIFICATE"),
    (lambda own, other: replace(own, ca=own.cert), "is not a CA certificate"),
    (lambda own, other: replace(own, ca=write(own.cert.with_name("ca"), (
        own.ca.read_bytes() + ssl.DER_cert_to_PEM_cert(b"\x30\x01\x00").encode()))),
     "certificate 2 is damaged"),
], ids=["mismatch", "cert as key", "key as cert", "leaf as ca", "half a bundle"])
def test_wrong_files_are_named(lab, change, cause):
    own = lab.ca.issue("alice", "both")
    own.cert.chmod(0o600)
    identity = change(own, lab.ca.issue("alice"))
    assert cause in lab.node(identity=identity, start=False).roused("--check").check(2).stderr
    assert cause in lab.admin(identity=identity).run("ping", "web01").check(2).stderr


def test_revoking_a_caller_ends_its_open_connection_but_not_its_job(lab):
    gate = lab.gate()
    node = lab.node(actions={"wait": gate.command})
    job = job_id()
    with node.client().send("start", action="wait", job=job) as connection:
        gate.wait()
        lab.ca.revoke(lab.identity("alice"))
        with pytest.raises((ConnectionError, ssl.SSLError)):
            connection.read_until("result")
    gate.open()
    assert node.client(lab.ca.issue("alice")).request("show", job=job, wait=True)["outcome"] == "ok"


@pytest.mark.parametrize("new_name", ["New CA", "Test CA"], ids=["new name", "same name"])
def test_a_ca_rotates_with_no_downtime(lab, new_name):
    """The steps of docs/certificates.md, while an admin keeps calling."""
    old, new = lab.ca, lab.other_ca(new_name)
    home = lab.directory("trust")
    ca, crl = home / "ca.pem", home / "crl.pem"

    def write_crls(*cas):
        write(crl, b"".join(each.crl.read_bytes() for each in cas))

    def write_cas(*cas):
        write(ca, b"".join(each.cert.read_bytes() for each in cas))

    def under(issuer, name, role="admin"):
        return replace(issuer.issue(name, role), ca=ca, crl=crl)

    def ping(admin):
        return admin.json("ping", "web01").result["outcome"]

    write_crls(old)
    write_cas(old)
    node = lab.node(identity=under(old, "web01", "node"))
    before, after = (lab.admin(identity=under(issuer, "alice")) for issuer in (old, new))
    before.set_inventory(lab.inventory())
    caller, outcomes, done = [before], [], threading.Event()

    def keep_calling():
        while not done.wait(0.01):
            outcomes.append(ping(caller[0]))

    def settle():
        seen = len(outcomes)
        wait_until(lambda: len(outcomes) > seen + 1, "two more calls")

    thread = threading.Thread(target=keep_calling)
    thread.start()
    try:
        assert ping(after) == "untrusted"
        write_crls(old, new)
        write_cas(old, new)
        wait_until(lambda: ping(after) == "ok", "the new CA to be trusted")
        renewed = new.issue("web01", "node")
        write(node.identity.key, renewed.key.read_bytes(), 0o600)
        settle()  # the key and the certificate do not match just now
        write(node.identity.cert, renewed.cert.read_bytes())
        only_new = lab.admin(identity=new.issue("alice"))
        wait_until(lambda: ping(only_new) == "ok", "the node's new certificate")
        after.set_inventory(lab.inventory())
        caller[0] = after
        settle()
        write_cas(new)
        settle()
        write_crls(new)
        wait_until(lambda: ping(before) == "untrusted", "the old CA to be dropped")
        settle()
    finally:
        done.set()
        thread.join()
    assert set(outcomes) == {"ok"}
