"""rouse-ca, with OpenSSL as the judge of what it writes."""

import json
import os
import pty
import re
import shlex
import ssl
from datetime import datetime, timedelta

import pytest
from cryptography import x509

from harness import ROUSE_CA, Identity, wait_until


class Office:
    """A directory with a CA in ./rouse-ca, where rouse-ca and openssl are run."""

    def __init__(self, lab):
        self.lab, self.dir = lab, lab.directory("office")
        self.home = self.dir / "rouse-ca"

    def spawn(self, line, **options):
        return self.lab.spawn([ROUSE_CA, *shlex.split(line)], cwd=self.dir, **options)

    def __call__(self, line, status=0, **options):
        return self.spawn(line, **options).check(status)

    def openssl(self, line):
        return self.lab.run(["openssl", *shlex.split(line)], cwd=self.dir)

    def verify(self, name, options=""):
        done = self.openssl("verify -x509_strict -check_ss_sig -auth_level 2 -crl_check_all "
                            f"-CAfile rouse-ca/ca.pem -CRLfile rouse-ca/crl.pem {options} "
                            f"{name}.pem")
        return "OK" if done.status == 0 else done.stderr

    def certificate(self, name):
        return x509.load_pem_x509_certificate((self.dir / f"{name}.pem").read_bytes())

    def crl(self):
        return x509.load_pem_x509_crl((self.home / "crl.pem").read_bytes())

    def states(self):
        return [(line["name"], line["state"]) for line in self("list --json").lines]

    def files(self):
        return {path: path.read_bytes() for path in self.dir.rglob("*") if path.is_file()}

    def request(self, options, key="ec -pkeyopt ec_paramgen_curve:P-256"):
        self.openssl(f"req -new -newkey {key} -nodes -keyout r.key -out r.csr {options}").check()

    def identity(self, name):
        return Identity(name, self.dir / f"{name}.pem", self.dir / f"{name}.key",
                        self.home / "ca.pem", self.home / "crl.pem")


@pytest.fixture
def ca(lab):
    office = Office(lab)
    office("init")
    return office


@pytest.mark.parametrize("flags, server, client", [
    ("--node", True, False), ("--admin", False, True), ("--dual-use", True, True)])
def test_a_certificate_serves_only_its_purpose(ca, flags, server, client):
    ca(f"issue {flags} Web01.example.com")
    assert (ca.verify("web01.example.com", "-purpose sslserver") == "OK") == server
    assert (ca.verify("web01.example.com", "-purpose sslclient") == "OK") == client
    assert ca.certificate("web01.example.com").public_key().curve.name == "secp256r1"


def test_names_addresses_and_role(ca):
    ca("issue --node db01 --san 192.0.2.7,2001:db8::7 --san *.db.example.com --role operator")
    for good in ("hostname db01", "hostname a.db.example.com", "ip 192.0.2.7", "ip 2001:db8::7"):
        assert ca.verify("db01", f"-verify_{good}") == "OK"
    assert "mismatch" in ca.verify("db01", "-verify_ip 192.0.2.8")
    role = ca.certificate("db01").extensions.get_extension_for_oid(
        x509.ObjectIdentifier("1.3.6.1.4.1.34380.1.3.13"))
    assert role.value.value == b"\x0c\x08operator"
    assert re.search(r"db01 +node +valid .* role=operator  san=192.0.2.7", ca("list").stdout)


def test_rsa_and_dates_past_2049(lab):
    ca = Office(lab)
    ca("init --rsa 2048 --days 20000 --name 'Größe, CA'")
    assert "as the CA is" in ca("issue --admin alice --rsa 2048 --days 30000").stdout
    ca("issue --admin bob --days 3")
    assert ca.verify("alice") == ca.verify("bob") == "OK"
    assert ca.certificate("alice").public_key().key_size == 2048
    assert ca.certificate("alice").not_valid_after == ca.certificate("rouse-ca/ca").not_valid_after
    assert (ca.certificate("bob").not_valid_after - datetime.utcnow()).days == 2


@pytest.mark.parametrize("umask", [0, 0o077])
def test_keys_are_private_whatever_the_umask(lab, umask):
    ca = Office(lab)
    for line in ("init", "issue --admin alice", "issue --admin alice --force", "request bob"):
        ca(line, umask=umask)
    for path in ca.files():
        assert path.stat().st_mode & 0o777 == (0o600 if path.suffix == ".key" else 0o644), path


def test_revoking(ca):
    ca("issue --admin alice bob carol")
    old_crl = (ca.home / "crl.pem").read_bytes()
    assert "rouse push-crl rouse-ca/crl.pem" in ca("revoke BOB").stdout
    assert "revoked" in ca.verify("bob") and ca.verify("alice") == "OK"
    (ca.home / "crl.pem").write_bytes(old_crl)
    ca("revoke --serial " + ca.certificate("carol").serial_number.to_bytes(16, "big").hex(":"))
    assert "revoked" in ca.verify("carol") and "revoked" in ca.verify("bob")
    assert ca.states() == [("alice", "valid"), ("bob", "revoked"), ("carol", "revoked")]
    assert "already revoked" in ca("revoke bob").stdout
    assert ca.crl().extensions.get_extension_for_class(x509.CRLNumber).value.crl_number == 4


def test_revoking_a_name_takes_its_renewals_too(ca):
    ca("issue --admin alice")
    assert "stays valid" in ca("issue --admin alice --force").stdout
    ca("revoke alice")
    ca("issue --admin alice --out new")
    assert ca.states() == [("alice", "revoked"), ("alice", "revoked"), ("alice", "valid")]


def test_a_renewal_keeps_names_and_role_and_says_what_it_drops(ca):
    def renew(line):
        said = ca(f"{line} --force").stdout
        newest = ca("list --json").lines[-1]
        return (newest["alt_names"][1:], newest.get("role"),
                re.findall(r"(?m)^db01: ((?:keeps|drops) .*)", said))

    ca("issue --dual-use db01 --san 192.0.2.7,db --role store")
    ca("request db01 --out new")
    for line in ("issue --dual-use web01 db01", "sign --dual-use new/db01.csr"):
        assert renew(line) == (["192.0.2.7", "db"], "store",
                               ["keeps san=192.0.2.7 san=db role=store"])
        assert ca.verify("db01", "-verify_ip 192.0.2.7") == "OK"
        assert "store" in ca.openssl("x509 -in db01.pem -noout -text").stdout
    assert renew("issue --node db01 --san db --role cache") == (
        ["db"], "cache", ["keeps san=db", "drops san=192.0.2.7 role=store usage=admin"])
    assert renew("issue --node db01 --no-role") == (
        ["db"], None, ["keeps san=db", "drops role=cache"])
    ca("revoke db01")
    assert renew("issue --node db01") == ([], None, ["drops san=db"])


def test_a_crl_lasts_as_long_as_the_ca_unless_asked(ca):
    assert ca.crl().next_update == ca.certificate("rouse-ca/ca").not_valid_after
    ca("crl --days 30")
    ca("issue --admin alice")
    ca("revoke alice")
    assert ca.crl().next_update - ca.crl().last_update == timedelta(days=30)


def test_crl_numbers_stay_positive(ca):
    ledger = ca.home / "ledger.json"
    ledger.write_text(json.dumps({**json.loads(ledger.read_text()), "crl_number": 127}))
    ca("crl")
    assert ca.crl().extensions.get_extension_for_class(x509.CRLNumber).value.crl_number == 128


def test_request_and_sign(ca):
    ca("request web03 --san 192.0.2.13")
    assert "verify OK" in ca.openssl("req -verify -noout -in web03.csr").stderr
    assert "asks to be web03, 192.0.2.13" in ca("sign --node web03.csr", 1).stderr
    ca("sign --node web03.csr --accept-sans")
    assert ca.verify("web03", "-verify_ip 192.0.2.13") == "OK"
    ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(ca.dir / "web03.pem",
                                                            ca.dir / "web03.key")
    ca("sign --node web03.csr --san www --force")
    assert "mismatch" in ca.verify("web03", "-verify_ip 192.0.2.13")
    assert ca.verify("web03", "-verify_hostname www") == "OK"


@pytest.mark.parametrize("form", ["", "-outform DER", "-newhdr"])
def test_a_request_gets_no_powers_by_asking(ca, form):
    ca.request(f"-subj /O=Root/CN=Bob {form} -addext basicConstraints=CA:TRUE -addext "
               "subjectAltName=DNS:alice -addext 1.3.6.1.4.1.34380.1.3.13=ASN1:UTF8:operator")
    ca("sign --admin r.csr")
    assert ca.verify("bob", "-purpose sslclient") == "OK"
    text = ca.openssl("x509 -in bob.pem -noout -text").stdout
    assert "Subject: CN = bob\n" in text
    assert not re.search("CA:TRUE|alice|operator", text)


@pytest.mark.parametrize("subject, key, cause", [
    ("/CN=bob", "rsa:1024", "key is weak"),
    ("/CN=bob", "ec -pkeyopt ec_paramgen_curve:secp256k1", "key is weak"),
    ("/CN=bob", "ed25519", "not RSA or ECDSA"),
    ("/CN=bob/CN=alice", None, "two common names"),
    ("/O=bob", None, "no common name"),
    (r"'/CN=..\/bob'", None, "will not do"),
    ("'/CN=bob\x1b[2J'", None, "control character"),
])
def test_bad_requests(ca, subject, key, cause):
    ca.request(f"-subj {subject}", *filter(None, [key]))
    assert cause in ca("sign --admin r.csr", 1).stderr
    assert ca.states() == []


def test_an_altered_request_is_refused(ca):
    ca.request("-subj /CN=carol -outform DER")
    (ca.dir / "x.csr").write_bytes((ca.dir / "r.csr").read_bytes().replace(b"carol", b"alice"))
    assert "signature is wrong" in ca("sign --admin x.csr", 1).stderr
    ca("sign --admin r.csr")
    assert ca.states() == [("carol", "valid")]


@pytest.mark.parametrize("line, status, cause", [
    ("init", 1, "never replaced"),
    ("issue --admin carol alice --out elsewhere", 1, '"alice" has a valid certificate already'),
    ("issue --admin carol bob", 1, "bob.key exists already"),
    ("issue --admin carol Carol", 1, "named twice"),
    ("issue --admin ca --out rouse-ca --force", 1, "a CA's own files"),
    ("request ca --out rouse-ca --force", 1, "a CA's own files"),
    ("request bob", 1, "bob.key exists already"),
    ("sign --admin alice.pem", 1, "alice.pem: cannot read the request"),
    ("revoke alice alcie", 1, 'did you mean "alice"'),
    ("revoke --serial 01", 1, "no certificate with serial"),
    ("-d nowhere list", 1, "no CA in nowhere"),
    ("", 2, "give a command"),
    ("isue", 2, 'did you mean "issue"'),
    ("issue --nod x", 2, 'did you mean "--node"'),
    ("issue x", 2, "--node"),
    ("issue --admin carol --node h", 2, "a command each"),
    ("sign --node --admin bob.csr", 2, "--dual-use"),
    ("issue --admin x --role a --no-role", 2, "either"),
    ("issue --node", 2, "NAME"),
    ("issue --node ../x", 2, "will not do"),
    ("issue --node a@b", 2, "will not do"),
    ("issue --node x --san *.com", 2, "not a host name"),
    ("issue --node x y --san z", 2, "one certificate at a time"),
    ("issue --admin x --san z", 2, "for nodes"),
    ("issue --node x --days 0", 2, "--days"),
    ("issue --node x --rsa 1024", 2, "2048"),
    ("issue --node x --role --force", 2, "needs a value"),
    ("issue --node x --days", 2, "needs a value"),
    ("issue --node=x", 2, "takes no value"),
    ("--days 3 crl", 2, "belongs after the command"),
    ("list -x", 2, 'unknown option "-x"'),
    ("-d=nowhere list", 1, "no CA in nowhere"),
    ("list --dir=nowhere", 1, "no CA in nowhere"),
    ("revoke -- --force", 1, 'no certificate to "--force"'),
    ("list --force", 2, "does not go with"),
    ("list alice", 2, "unexpected"),
    ("revoke", 2, "say whom"),
])
def test_a_refusal_changes_nothing(ca, line, status, cause):
    ca("issue --admin alice")
    ca("request bob")
    before = ca.files()
    assert cause in ca(line, status).stderr
    assert ca.files() == before


def test_a_time_zone_with_leap_seconds_shifts_no_date(ca):
    zone = "/usr/share/zoneinfo/right/Asia/Tokyo"
    assert os.path.exists(zone)
    before = datetime.utcnow().replace(microsecond=0)
    ca("crl", env={"TZ": zone})
    crl = x509.load_pem_x509_crl((ca.home / "crl.pem").read_bytes())
    assert before <= crl.last_update <= datetime.utcnow()


@pytest.mark.parametrize("old, new, cause", [
    ('"v": 1', '"v": 2', "newer rouse-ca"),
    ('"revoked_at": ', '"revoked_at": -', "entry 1 is damaged"),
    ('"revoked_at": ', '"revoked_at": 99999', "entry 1 is damaged"),
    ('"crl_number"', '"crl_days": "30", "crl_number"', "damaged"),
    ("]\n}", "", "damaged"),
])
def test_a_damaged_ledger_makes_no_crl(ca, old, new, cause):
    ca("issue --admin alice")
    ca("revoke alice")
    ledger = ca.home / "ledger.json"
    ledger.write_text(ledger.read_text().replace(old, new))
    assert cause in ca("crl", 1).stderr
    assert len(ca.crl()) == 1


def test_concurrent_commands_lose_nothing(ca):
    old = [f"old{number}" for number in range(6)]
    ca("issue --admin " + " ".join(old))
    rivals = [ca.spawn(f"issue --admin same --out {name}") for name in old]
    for process in [ca.spawn(line) for name in old
                    for line in (f"revoke {name}", f"issue --node {name}.example.com")]:
        process.check()
    assert sorted(process.wait().status for process in rivals) == [0, 1, 1, 1, 1, 1]
    assert len(ca.states()) == 13 and len(ca.crl()) == 6


def test_the_directory_can_be_named_three_ways(lab):
    ca = Office(lab)
    ca("-d deep/down init")
    ca("issue --dir=deep/down --admin alice")
    assert "alice" in ca("list", env={"ROUSE_CA_DIR": "deep/down"}).stdout


@pytest.mark.parametrize("typed, status", [("sesame", 0), ("barley", 1)])
def test_the_ca_key_may_have_a_passphrase(ca, lab, typed, status):
    ca.openssl("pkey -in rouse-ca/ca.key -aes256 -passout pass:sesame -out sealed").check()
    (ca.dir / "sealed").replace(ca.home / "ca.key")
    assert "no terminal" in ca("crl", 1).stderr
    ours, theirs = pty.openpty()
    with open(ours, "r+b", 0) as terminal, open(theirs) as stdin:
        process = lab.spawn(["setsid", "-wc", ROUSE_CA, "crl"], cwd=ca.dir, stdin=stdin)
        os.set_blocking(ours, False)
        wait_until(terminal.read, "the prompt")
        terminal.write(f"{typed}\n".encode())
        assert ("wrong passphrase" in process.check(status).stderr) == bool(status)


def test_every_example_in_the_help_works(lab):
    ca = Office(lab)
    assert re.fullmatch(r"rouse-ca \S+ \(mbedTLS [\d.]+\)\n", ca("--version").stdout)
    commands = re.findall(r"^  (\w+)   ", ca("--help").stdout, re.M)
    assert commands == ["init", "issue", "request", "sign", "revoke", "crl", "list"]
    for command in commands:
        examples = re.findall(r"^  rouse-ca (.*)", ca(f"{command} --help").stdout, re.M)
        assert len(examples) >= 2
        for example in examples:
            ca(example.replace("/srv/", "srv/"), 1 if "--serial" in example else 0)


def test_its_certificates_run_a_fleet(ca, lab):
    ca("issue --node web01")
    ca("issue --admin alice")
    ca("issue --admin bob --role operator")
    lab.node(identity=ca.identity("web01"),
             acl="[allow x]\nwho = alice, pp_auth_role=operator\ngroups = all\nactions = *\n")
    alice, bob = (lab.admin(name, identity=ca.identity(name)) for name in ("alice", "bob"))
    assert bob.json("run", "web01").outcomes == {"web01": "ok"}
    ca("revoke bob")
    wait_until(lambda: bob.json("ping", "web01").result["outcome"] == "untrusted", "the revocation")
    assert alice.json("run", "web01").outcomes == {"web01": "ok"}
