"""The tool's job records and a CA's directory, as each released format wrote them. They must open
in every later release, so these texts never change: a new format gets a new case."""

from datetime import datetime
from string import Template

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from harness import ADDRESS, ROUSE_CA, write
from harness.fake import FakeNode, reply
from harness.wires import Socks

ENDED, KILLED, HOLD, GUARDED, GATED = (f"20260301-14050{digit}-9f3a6c1d2e4b" for digit in "12345")
# $address, $port and $proxy are those of the test's node. A blank line ends a line of the record.
JOBS_1 = {
    ENDED: r"""
        {"command":"run","request":{"v":1,"op":"start","reason":"why","where":["os=debian"],
        "action":"run","params":{"tag":"motd"},"until_stable":3,"job":"$job"},
        "flags":{"canary":"1","max-fail":"10%","parallel":"2","batch":"4","batch-wait":"10ms"},
        "targets":"web[1-5]","v":1,"job":"$job","created_at":1772373901714,"hosts":5,
        "boot_id":"earlier"}

        {"type":"host","port":1,"name":"web1","address":"127.0.0.1"}

        {"type":"host","port":$port,"name":"web2","address":"far","certname":"node",
        "proxy":"$proxy"}

        {"type":"host","port":$port,"name":"web3","address":"$address","certname":"node"}

        {"type":"host","port":1,"name":"web4","address":"127.0.0.1"}

        {"type":"host","port":$port,"name":"web5","address":"$address","certname":"node"}

        {"type":"sent","n":0}

        {"type":"accepted","n":0}

        {"type":"result","n":0,"outcome":"changed","exit_code":2,"duration_ms":8412,
        "truncated":true,"message":"","resources":{"changed":3,"failed":0,"pending":1},"passes":2,
        "volatile":true,"stdout":{"data":"repaired\n"},"stderr":{"base64":"/wA="}}

        {"type":"sent","n":1}

        {"type":"sent","n":2}

        {"type":"sent","n":3}

        {"type":"result","n":1,"outcome":"running","exit_code":null,"duration_ms":60000,
        "truncated":false,"message":"still under way after 1m"}

        {"type":"result","n":2,"outcome":"ok","exit_code":0,"duration_ms":6,"truncated":false,
        "message":"","output_on_node":true}

        {"type":"result","n":3,"outcome":"unmatched","exit_code":null,"duration_ms":2,
        "truncated":false,"message":""}

        {"type":"result","n":4,"outcome":"skipped","exit_code":null,"duration_ms":0,
        "truncated":false,"message":"too many hosts failed"}

        {"type":"end"}

        {"type":"result","n":1,"outcome":"failed","exit_code":4,"duration_ms":61000,
        "truncated":false,"message":"no space"}""",
    KILLED: """
        {"command":"do","request":{"v":1,"op":"start","action":"reboot","job":"$job"},
        "flags":{"wait-back":"","quorum":"2"},"targets":"db[1-4]","v":1,"job":"$job",
        "created_at":1772373902000,"hosts":4,"boot_id":"earlier"}

        {"type":"host","port":$port,"name":"db1","address":"$address","certname":"node"}

        {"type":"host","port":$port,"name":"db2","address":"$address","certname":"node"}

        {"type":"host","port":$port,"name":"db3","address":"$address","certname":"node"}

        {"type":"host","port":$port,"name":"db4","address":"$address","certname":"node"}

        {"type":"sent","n":0}

        {"type":"sent","n":1}

        {"type":"sent","n":2}

        {"type":"sent","n":3}

        {"type":"unsent","n":3}

        {"type":"accepted","n":0}

        {"type":"volatile","n":1}

        {"type":"accepted","n":2}

        {"type":"result","n":2,"outcome":"timeout","exit_code":null,"duration_ms":900000,
        "truncated":false,"message":"not back from its reboot after 15m","provisional":true}""",
    HOLD: """
        {"command":"hold","request":{"v":1,"op":"hold","reason":"deploy","for_ms":1800000,
        "job":"$job"},"flags":{},"targets":"node","v":1,"job":"$job","created_at":1772373903000,
        "hosts":1,"boot_id":"earlier"}

        {"type":"host","port":$port,"name":"node","address":"$address"}

        {"type":"sent","n":0}

        {"type":"result","n":0,"outcome":"ok","exit_code":null,"duration_ms":3,"truncated":false,
        "message":"the node is quiet"}

        {"type":"end"}""",
    GUARDED: """
        {"command":"hold","request":{"v":1,"op":"hold","reason":"deploy","for_ms":1800000,
        "job":"$job"},"flags":{},"with_command":true,"targets":"node","v":1,"job":"$job",
        "created_at":1772373904000,"hosts":1,"boot_id":"earlier"}

        {"type":"host","port":$port,"name":"node","address":"$address"}

        {"type":"sent","n":0}""",
}

JOBS_2 = {
    GATED: """
        {"v":2,"job":"$job","created_at":1772373905000,"boot_id":"earlier","command":"do",
        "flags":{"max-fail":"0","before":"echo before >>hooks","after":"echo after >>hooks",
        "check":"healthy port=80"},"directory":"$directory","targets":"web[1-2]","hosts":2,
        "request":{"v":1,"op":"start","reason":"why","where":["cpus=*"],"job":"$job",
        "action":"mend","params":{"name":"motd"},"diff":true,
        "pace":{"hosts":"2","parallel":"1","max_fail":"0","before":"1","after":"1","check":"1"}}}

        {"type":"host","port":1,"name":"web1","address":"127.0.0.1"}

        {"type":"host","port":$port,"name":"web2","address":"$address","certname":"node",
        "via":"direct"}

        {"type":"sent","n":0}

        {"type":"accepted","n":0}

        {"type":"result","n":0,"outcome":"changed","exit_code":2,"duration_ms":3,"truncated":false,
        "message":"","event_counts":{"changed":1,"pending":0,"failed":0,"skipped":0,"restarts":0,
        "pending_restarts":0},"events":[{"resource":"File[/etc/motd]","property":"content",
        "status":"changed","message":"mended"}]}

        {"type":"sent","n":1}

        {"type":"accepted","n":1}

        {"type":"result","n":1,"outcome":"failed","exit_code":1,"duration_ms":3,"truncated":false,
        "message":""}

        {"type":"end"}""",
}

LEDGER_1 = """\
{
 "v": 1,
 "crl_number": 3,
 "certificates": [
  {
   "name": "web01",
   "serial": "44D17CC654F6441A6A2FCF67D248FFC9",
   "usage": "node+admin",
   "alt_names": [
    "web01",
    "192.0.2.7"
   ],
   "expires_at": 4102444800000
  },
  {
   "name": "alice",
   "serial": "7ADED14090FA329C5BF3D457B04B0416",
   "usage": "admin",
   "role": "operator",
   "alt_names": [],
   "expires_at": 4102444800000,
   "revoked_at": 1704067200810
  },
  {
   "name": "db01",
   "serial": "4C82BFBFBDBFC3243E7241AB885049EE",
   "usage": "node",
   "alt_names": [
    "db01"
   ],
   "expires_at": 1704067200000
  }
 ],
 "crl_days": 90
}
"""


def answer(request):
    if request["op"] == "release" or request.get("dry_run"):
        return [reply("result", outcome="ok")]
    if request["job"] == KILLED:
        return [reply("result", request, outcome="skipped") if request.get("settle")
                else reply("result", outcome="unknown", missing=True)]
    return [reply("output", request, stream="stdout", data="fetched\n", next=1),
            reply("result", request, outcome="ok")]


def store_jobs(lab, jobs):
    node = FakeNode(lab, "node", [answer])
    proxy = Socks(lab, "far", (ADDRESS, node.port))
    admin = lab.admin(inventory=node.line)
    for job, text in jobs.items():
        text = Template(text).substitute(job=job, address=ADDRESS, port=node.port, proxy=proxy.url,
                                         directory=lab.dir)
        lines = ["".join(map(str.strip, line.splitlines())) for line in text.split("\n\n")]
        write(admin.state_dir / "jobs" / job, "".join(f"{line}\n" for line in lines), 0o600)
    return admin, node.requests


@pytest.fixture
def jobs_1(lab):
    return store_jobs(lab, JOBS_1)


def test_jobs_in_format_1_are_listed(jobs_1):
    ended, *others = jobs_1[0].json("jobs").check().lines
    assert ended == {
        "type": "job", "job": ENDED, "created_at": 1772373901714, "command": "run",
        "targets": "web[1-5]", "hosts": 5, "action": "run", "params": {"tag": "motd"},
        "where": ["os=debian"], "reason": "why", "active": False,
        "counts": {"ok": 1, "changed": 1, "unmatched": 1, "failed": 1, "skipped": 1}}
    assert [(line["job"], line["counts"]) for line in others] == [
        (KILLED, {"timeout": 1, "unknown": 3}), (HOLD, {"ok": 1}), (GUARDED, {"unknown": 1})]


def test_an_ended_job_in_format_1_is_shown_whole(jobs_1):
    admin, requests = jobs_1
    results = admin.json("show", ENDED, "--outdir", "out").check(1).results
    assert results["web1"].items() >= {
        "outcome": "changed", "exit_code": 2, "duration_ms": 8412, "truncated": True, "passes": 2,
        "resources": {"changed": 3, "failed": 0, "pending": 1}, "volatile": True,
        "stdout": "repaired\n"}.items()
    assert (admin.home / "out/web1.stderr").read_bytes() == b"\xff\0"
    assert (results["web2"]["outcome"], results["web2"]["message"]) == ("failed", "no space")
    assert results["web3"]["stdout"] == "fetched\n"
    assert results["web5"]["outcome"] == "skipped" and len(requests) == 2  # nobody has resumed it


def test_a_job_in_format_1_is_retried_as_it_was_asked(jobs_1):
    admin, requests = jobs_1
    again = admin.json("retry", ENDED).check()
    assert again.outcomes == {"web2": "ok", "web5": "ok"}
    assert "--max-fail 10% --parallel 2 --batch 4 --batch-wait 10ms" in again.stderr
    assert [request["op"] for request in requests] == ["show", "start", "start"]
    assert requests[1].items() >= {
        "op": "start", "action": "run", "params": {"tag": "motd"}, "until_stable": 3,
        "reason": "why", "where": ["os=debian"]}.items()


def test_a_job_in_format_1_that_was_cut_short_is_settled(jobs_1):
    admin, requests = jobs_1
    assert admin.json("show", KILLED).outcomes == {
        "db1": "unknown", "db2": "interrupted", "db3": "timeout", "db4": "skipped"}
    assert [request.get("settle", False) for request in requests].count(True) == 1
    assert len(requests) == 4
    assert "do reboot --wait-back --quorum" in admin.run("retry", KILLED, "--dry-run").stderr


def test_holds_in_format_1_are_released(jobs_1):
    admin, requests = jobs_1
    admin.run("release", "node").check()
    assert requests[0]["holds"] == [HOLD, GUARDED]


def test_a_job_in_format_2_keeps_its_events_and_its_gates(lab):
    admin, requests = store_jobs(lab, JOBS_2)
    shown = admin.json("show", GATED).check(1).results["web1"]
    assert shown["event_counts"]["changed"] == 1 and shown["events"] == [
        {"resource": "File[/etc/motd]", "property": "content", "status": "changed",
         "message": "mended"}]
    again = admin.json("retry", GATED).check()
    assert again.outcomes == {"web2": "ok"}
    assert "as: do mend name=motd --diff --where 'cpus=*' --max-fail 0 " in again.stderr
    assert (lab.dir / "hooks").read_text() == "before\nafter\n"
    assert [(request["action"], request["params"]) for request in requests
            if request["op"] == "start" and not request.get("dry_run")] == [
        ("mend", {"name": "motd"}), ("healthy", {"port": "80"})]


def make_issuer(directory):
    """ca.key in SEC1, and ca.pem with the extensions that format 1 gave it."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "rouse CA 2024-01-01 5D1C")])
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 0x405D1C7A0E9B3F42D68C21E07F4A9B6C,
                                datetime(2024, 1, 1), datetime(2100, 1, 1))
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(x509.KeyUsage(*[False] * 5, True, True, False, False), critical=True)
        .add_extension(x509.SubjectKeyIdentifier(bytes(range(20))), critical=False)
        .sign(key, hashes.SHA256()))
    pem = serialization.Encoding.PEM
    write(directory / "ca.pem", certificate.public_bytes(pem))
    write(directory / "ca.key", key.private_bytes(
        pem, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()), 0o600)
    return certificate


def test_a_ca_in_format_1(lab):
    def ca(*words):
        return lab.run([ROUSE_CA, *words])

    home = lab.write("rouse-ca/ledger.json", LEDGER_1).parent
    issuer = make_issuer(home)
    assert "valid certificate already" in ca("issue", "--node", "web01").check(1).stderr
    ca("issue", "--admin", "bob").check()
    lab.run(["openssl", "verify", "-CAfile", home / "ca.pem", "bob.pem"]).check()
    ca("revoke", "web01").check()

    web01, alice, db01, _ = ca("list", "--json").check().lines
    assert (web01["usage"], web01["alt_names"]) == ("node+admin", ["web01", "192.0.2.7"])
    assert (alice["role"], alice["state"], db01["state"]) == ("operator", "revoked", "expired")
    crl = x509.load_pem_x509_crl((home / "crl.pem").read_bytes())
    assert crl.is_signature_valid(issuer.public_key())
    assert crl.extensions.get_extension_for_class(x509.CRLNumber).value.crl_number == 4
    assert (crl.next_update - crl.last_update).days == 90
    revoked = {f"{entry.serial_number:X}": entry.revocation_date for entry in crl}
    assert revoked.keys() == {"44D17CC654F6441A6A2FCF67D248FFC9", alice["serial"]}
    assert revoked["7ADED14090FA329C5BF3D457B04B0416"] == datetime(2024, 1, 1)
