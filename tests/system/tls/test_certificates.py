"""One table of certificates, made by OpenSSL, shown in both directions by three TLS libraries."""

import functools
import os
import re
import socket
import ssl
import subprocess
from dataclasses import dataclass, field

import pytest

from harness import ADDRESS, ROUSE, ROUSED, free_port, wait_until
from harness.openssl import Holder, bundle, root_ca

ROLE = "1.3.6.1.4.1.34380.1.3.13"
PSS = ["-sigopt", "rsa_padding_mode:pss", "-sigopt", "rsa_pss_saltlen:32"]
DEEP = tuple(f"deep {level}" for level in range(5, 0, -1))
NAME = "peer.example.com"
PING = '{"v":1,"op":"ping"}\n'
ACL = f"[allow peer]\nwho = {NAME}, pp_auth_role=operator\ngroups = all\nactions = *\n"
GNUTLS_LAX = "NORMAL:%VERIFY_ALLOW_BROKEN"
BAD, UNFIT, REVOKED, DATES, UNKNOWN_CA, NO_CRL = 42, 43, 44, 45, 48, 49  # TLS alerts
TOLD = {BAD: "name", UNFIT: "usage", REVOKED: "revoked", DATES: "expired", UNKNOWN_CA: "unknown CA",
        NO_CRL: "CRL on that side"}


@dataclass
class Case:
    cause: str = ""         # in the log or the message of the side that refuses; empty: accepted
    alert: int = 0          # what a refused caller is told
    by: str = "inside"      # the issuer
    sent: tuple = ()        # intermediates sent along
    names: tuple = (NAME,)
    make: dict = field(default_factory=dict)
    revoked: bool = False


BOTH_WAYS = {
    "good": Case(),
    "from the root": Case(by="root"),
    "name in capitals": Case(names=(NAME.upper(),)),
    "version 1": Case(make={"subjectKeyIdentifier": "none", "authorityKeyIdentifier": "none"}),
    "rsa": Case(make={"key": "rsa2048"}),
    "p384": Case(make={"key": "p384", "options": ["-md", "sha384"]}),
    "p521": Case(make={"key": "p521", "options": ["-md", "sha512"]}),
    "signed with pss": Case(by="rsa", make={"options": PSS}),
    "intermediate sent along": Case(by="outside", sent=("outside",)),
    "intermediate not sent": Case("unknown CA", UNKNOWN_CA, by="outside"),
    "self-signed": Case("self-signed", UNKNOWN_CA, by=""),
    "another ca": Case("unknown CA", UNKNOWN_CA, by="stranger", sent=("stranger",)),
    "another ca of our name": Case("unknown CA", UNKNOWN_CA, by="impostor", sent=("impostor",)),
    "leaf as ca": Case("unknown CA", UNKNOWN_CA, by="leaf", sent=("leaf",)),
    "expired": Case(r"expired on 20\d\d-", DATES, make={"days": (-9, -1)}),
    "not yet valid": Case("not valid until .* clock", DATES, make={"days": (1, 9)}),
    "revoked": Case("was revoked on", REVOKED, revoked=True),
    "revoked intermediate in the bundle":
        Case('"Revoked inside", which was revoked', REVOKED, by="revoked inside"),
    "revoked intermediate sent along":
        Case('"Revoked outside", which was revoked', REVOKED, by="revoked outside",
             sent=("revoked outside",)),
    "below a revoked intermediate":
        Case('"Revoked inside", which was revoked', REVOKED, by="below revoked"),
    "expired intermediate": Case('"Expired", which expired', DATES, by="expired"),
    "intermediate without a crl":
        Case('CRL of "Silent" is missing', NO_CRL, by="silent", sent=("silent",)),
    "wrong extended usage":
        Case("wrong usage", UNFIT, make={"extendedKeyUsage": "codeSigning"}),
    "key may not sign": Case("wrong usage", UNFIT, make={"keyUsage": "keyAgreement"}),
    "nul in the name": Case("NUL", BAD, names=(NAME + "\0.evil.example",)),
    "escape in the name": Case("control character", BAD, names=("\x1b[2J\n" + NAME,)),
    "two names": Case("two common names", BAD, names=(NAME, "other")),
    "two names, ours last": Case("two common names", BAD, names=("other", NAME)),
    "weak key": Case(r"weak key \(RSA, 1024", UNFIT, make={"key": "rsa1024"}),
    "weak hash": Case("weak hash", UNFIT, make={"options": ["-md", "sha1"]}),
    "weak intermediate": Case('"Weak", which has a weak key', UNFIT, by="weak",
                              sent=("weak",)),
    "signed with ed25519": Case("unknown CA|unsupported", 0, by="edwards"),
    "the longest chain": Case(by="deep 4", sent=DEEP[1:]),
    "a longer chain": Case("more than 5 certificates", UNFIT, by="deep 5", sent=DEEP),
    "a key that is slow to check":
        Case('"Slow" has an unusual key', UNFIT, by="slow", sent=("slow",)),
    "an own key that is slow to check":
        Case("an unusual key", UNFIT, make={"key": "huge exponent"}),
    "a slow key from another ca":
        Case("an unusual key", UNFIT, by="stranger", make={"key": "huge exponent"}),
    "unknown critical extension":
        Case("unsupported kind", UNFIT, make={"1.2.3.4": "critical,ASN1:NULL"}),
}
UNREADABLE = ("signed with ed25519", "unknown critical extension")
# In TLS 1.3 mbedTLS can send a readable alert only once the handshake is over. These end it early.
TOLD_ONLY_IN_TLS12 = ("a slow key from another ca", "unknown critical extension")
CALLERS = {
    **BOTH_WAYS,
    "for clients only": Case(make={"extendedKeyUsage": "clientAuth"}),
    "for servers only": Case("wrong usage", UNFIT, make={"extendedKeyUsage": "serverAuth"}),
    "no name": Case("no common name", BAD, names=(),
                    make={"subjectAltName": f"DNS:{NAME}"}),
    "by role": Case(names=("someone",), make={ROLE: "ASN1:UTF8:operator"}),
    "nul in the role": Case("NUL.* pp_auth_role", BAD,
                            make={ROLE: "DER:0c:0a:" + b"operator\0x".hex(":")}),
}


def with_sans(sans, cause=""):
    return Case(cause, make={"subjectAltName": sans})


NODES = {
    **BOTH_WAYS,
    "for servers only": Case(make={"extendedKeyUsage": "serverAuth"}),
    "for clients only": Case("wrong usage", make={"extendedKeyUsage": "clientAuth"}),
    "wrong name": Case(f"it is for other, not {NAME}", names=("other",)),
    "only a san": Case(names=(), make={"subjectAltName": f"DNS:x,DNS:{NAME.upper()}"}),
    "a san overrules the cn": with_sans("DNS:other,IP:192.0.2.1", "it is for other, 192.0.2.1"),
    "an e-mail san does not": with_sans("email:root@example.com"),
    "wildcard": with_sans("DNS:*.example.com"),
    "wildcard for two labels": with_sans("DNS:*.com", "wrong name"),
    "wildcard in a label": with_sans("DNS:pe*.example.com", "wrong name"),
    "wildcard in the cn": Case("wrong name", names=("*.example.com",)),
    "nul in a san": with_sans("DER:30:14:82:12:" + f"{NAME}\0x".encode().hex(":"), "wrong name"),
}


class World:
    """The CAs, a node and an admin that trust them, and a certificate for each case."""

    def __init__(self, lab):
        self.lab, self._made = lab, {}
        root = root_ca(lab)
        cas = self.cas = {
            "root": root, "rsa": root.sub_ca("RSA", key="rsa2048"),
            "weak": root.sub_ca("Weak", key="rsa1024"),
            "slow": root.sub_ca("Slow", key="huge exponent"),
            "expired": root.sub_ca("Expired", days=(-30, -1)),
            "stranger": root_ca(lab, "Stranger"), "impostor": root_ca(lab, "Inside"),
            "edwards": root_ca(lab, "Edwards", key="ed25519"),
            **{name: root.sub_ca(name.capitalize()) for name in
               ("inside", "outside", "silent", "revoked inside", "revoked outside")}}
        cas["below revoked"] = cas["revoked inside"].sub_ca("Below revoked")
        for name, parent in reversed([*zip(DEEP, (*DEEP[1:], "root"))]):
            cas[name] = cas[parent].sub_ca(name)
        cas["leaf"] = cas["inside"].issue("Leaf", basicConstraints="CA:FALSE")
        self.ca = lab.write("trust/ca.pem", bundle(*(cas[name] for name in (
            "inside", "rsa", "expired", "below revoked", "revoked inside", "root"))))
        self.revoked = cas["inside"].issue(NAME)
        revoked = {"root": (cas["revoked inside"], cas["revoked outside"]),
                   "inside": (self.revoked,)}
        self.crl = lab.write("trust/crl.pem", b"".join(
            ca.crl(*revoked.get(name, ())) for name, ca in cas.items()
            if name not in ("silent", "edwards")))
        self.admin = lab.admin(identity=self.good(NAME), trigger={"session_lifetime": 0})

    @functools.cached_property
    def node(self):
        return self.lab.node(identity=self.good("web01"), acl=ACL)

    def good(self, name, **options):
        return self.cas["inside"].issue(name, **options).identity(self.ca, self.crl)

    def identity(self, case):
        if id(case) not in self._made:
            holder = self.revoked if case.revoked else Holder(
                self.lab, case.names, self.cas.get(case.by), **case.make)
            self._made[id(case)] = holder.identity(self.ca, self.crl,
                                                   *(self.cas[name] for name in case.sent))
        return self._made[id(case)]

    def ping(self, port, name=NAME):
        self.admin.set_inventory(f"{name} address={ADDRESS} port={port}\n")
        return self.admin.spawn("ping", "--json", name)


@pytest.fixture(scope="module")
def world(module_lab):
    return World(module_lab)


pytestmark = pytest.mark.xdist_group("certificates")  # so that only one worker builds the world


def openssl_client(world, identity, *options):
    own = ["-cert", identity.cert, "-key", identity.key, "-cert_chain",
           chain_of(world, identity)] if identity else []
    return world.lab.run(
        ["openssl", "s_client", "-brief", "-ign_eof", "-connect", world.node.endpoint, "-CAfile",
         world.ca, "-verify_return_error", "-cipher", "DEFAULT:@SECLEVEL=0", *own, *options],
        input=PING)


def chain_of(world, identity):
    """The openssl command wants the intermediates in a file of their own, and not an empty one."""
    rest = identity.cert.read_text().partition("-----END CERTIFICATE-----\n")[2]
    return world.lab.write(f"{identity.serial}.chain", rest or bundle(world.cas["root"]))


def gnutls_client(world, identity, *options):
    priority = GNUTLS_LAX + (":-VERS-TLS1.3" if "-tls1_2" in options else "")
    own = ["--x509certfile", identity.cert, "--x509keyfile", identity.key] if identity else []
    return world.lab.run(
        ["gnutls-cli", "--x509cafile", world.ca, "--verify-hostname", "web01", "--priority",
         priority, *own, "--port", world.node.port, ADDRESS], input=PING)


def received_alert(client):
    said = client.stdout + client.stderr
    return int(re.search(r"(alert number |Received alert \[)(\d+)", said)[2])


@pytest.mark.parametrize("client", [openssl_client, gnutls_client])
@pytest.mark.parametrize("name", CALLERS)
def test_the_node_judges_a_caller(world, name, client):
    case = CALLERS[name]
    done = client(world, world.identity(case))
    assert ('"outcome":"ok"' in done.stdout) == (not case.cause)
    if name in TOLD_ONLY_IN_TLS12:
        done = client(world, world.identity(case), "-tls1_2")
    # GnuTLS sends no certificate rather than one whose key may not sign.
    if case.alert and (name, client) != ("key may not sign", gnutls_client):
        assert received_alert(done) == case.alert


@pytest.mark.parametrize("name", CALLERS)
def test_rouse_as_the_caller(world, lab, name):
    case = CALLERS[name]
    node = lab.node(identity=world.node.identity, acl=ACL)
    done = lab.admin(identity=world.identity(case)).json("run", "web01")
    if name in UNREADABLE:
        assert done.status == 2 and "cannot read the certificate" in done.stderr
    elif case.cause:
        assert done.outcomes == {"web01": "untrusted"} and done.status == 1
        assert re.search(f"the node refused .*{TOLD[case.alert]}", done.result["message"])
        wait_until(lambda: re.search(case.cause, node.log()), "the cause in the log")
    else:
        assert done.outcomes == {"web01": "ok"}
    assert len(node.runs()) == (0 if case.cause else 1)
    assert "\x1b" not in node.log() + done.stderr


@pytest.mark.parametrize("client", [openssl_client, gnutls_client])
def test_no_certificate(world, client):
    assert "outcome" not in client(world, None).stdout
    assert received_alert(client(world, None, "-tls1_2")) == 40


def test_the_node_logs_a_caller_without_a_certificate(world, lab):
    node = lab.node(identity=world.node.identity, acl=ACL)
    lab.run(["openssl", "s_client", "-ign_eof", "-connect", node.endpoint], input=PING)
    wait_until(lambda: "no certificate was presented" in node.log(), "the cause in the log")


def test_a_san_or_a_pp_role_makes_no_admin(world):
    identity = world.good("mallory", subjectAltName=f"DNS:{NAME},email:{NAME}",
                          **{"1.3.6.1.4.1.34380.1.1.13": "ASN1:UTF8:operator"})
    assert world.node.client(identity).start()["outcome"] == "denied"
    assert world.node.runs() == []


@pytest.mark.parametrize("options", [
    ["-tls1"], ["-tls1_1"], ["-tls1_2", "-cipher", "ECDHE-ECDSA-AES128-SHA256"],
    ["-tls1_2", "-cipher", "aNULL:eNULL:@SECLEVEL=0"]], ids=" ".join)
def test_old_protocols_and_ciphers_are_refused(world, options):
    done = openssl_client(world, world.admin.identity, *options)
    assert "outcome" not in done.stdout and "CONNECTION ESTABLISHED" not in done.stderr
    assert '"outcome":"ok"' in openssl_client(world, world.admin.identity, "-tls1_2").stdout


@pytest.mark.parametrize("name", ["rsa", "p384", "p521"])
def test_the_node_takes_every_kind_of_key_over_tls12(world, name):
    done = openssl_client(world, world.identity(CALLERS[name]), "-tls1_2")
    assert '"outcome":"ok"' in done.stdout


def has_tls13(lab, program):
    version = re.search(r"mbedTLS (\d)\.\d+\.\d+", lab.run([program, "--version"]).stdout)
    return version[1] != "2"


def test_the_node_speaks_tls13_if_its_library_does(world):
    done = openssl_client(world, world.admin.identity)
    assert ("TLSv1.3" in done.stderr) == has_tls13(world.lab, ROUSED)


def test_renegotiation_is_refused(world):
    process = world.lab.spawn(
        ["openssl", "s_client", "-tls1_2", "-connect", world.node.endpoint, "-cert",
         world.admin.identity.cert, "-key", world.admin.identity.key], stdin=subprocess.PIPE)
    with process.popen.stdin as keyboard:
        os.write(keyboard.fileno(), b"R\n")
        assert re.search("RENEGOTIATING.*no renegotiation", process.wait().stderr, re.S)


def openssl_server(world, identity, port, *options):
    return world.lab.spawn(
        ["openssl", "s_server", "-accept", f"{ADDRESS}:{port}", "-cert", identity.cert, "-key",
         identity.key, "-cert_chain", chain_of(world, identity), "-CAfile", world.ca, "-Verify", 5,
         "-verify_return_error", "-cipher", "DEFAULT:@SECLEVEL=0", *options],
        stdin=subprocess.PIPE), "ACCEPT"


def gnutls_server(world, identity, port):
    return world.lab.spawn(
        ["gnutls-serv", "--echo", "--debug", 1, "--port", port, "--x509certfile", identity.cert,
         "--x509keyfile", identity.key, "--x509cafile", world.ca, "--require-client-cert",
         "--verify-client-cert", "--priority", GNUTLS_LAX]), "done"


def ping_server(world, server, identity, *options, name=NAME):
    """Returns the tool's result if it refused, or else None once the server has the request."""
    port = free_port()
    process, ready = server(world, identity, port, *options)
    wait_until(lambda: ready in process.stdout + process.stderr, "the server")
    tool = world.ping(port, name)

    def has_request():
        return '"ping"' in process.stdout + process.stderr

    wait_until(lambda: has_request() or tool.status is not None, "a verdict")
    for each in (tool, process):
        each.popen.kill()
        each.wait()
    if process.popen.stdin:
        process.popen.stdin.close()
    return None if has_request() else tool.result


@pytest.mark.isolated  # gnutls-serv cannot be told where to listen
@pytest.mark.parametrize("server", [openssl_server, gnutls_server])
@pytest.mark.parametrize("name", NODES)
def test_the_tool_judges_a_node(world, name, server):
    case = NODES[name]
    refusal = ping_server(world, server, world.identity(case))
    if case.cause:
        assert refusal["outcome"] == "untrusted" and re.search(case.cause, refusal["message"])
    else:
        assert refusal is None


@pytest.mark.parametrize("name", [name for name in NODES if name not in UNREADABLE])
def test_roused_as_the_node_for_rouse(world, lab, name):
    case = NODES[name]
    result = world.ping(lab.node(identity=world.identity(case), acl=ACL).port).wait().result
    assert result["outcome"] == ("untrusted" if case.cause else "ok")
    assert re.search(case.cause, result["message"] or "")


@pytest.mark.parametrize("sans, target, accepted", [
    ("IP:192.0.2.7", "192.0.2.7", True),
    ("IP:192.0.2.7", "192.0.2.8", False),
    ("DNS:192.0.2.7", "192.0.2.7", False),
    ("IP:2001:db8::7", "2001:db8:0::7", True),
    ("IP:97.46.98.99", "a.bc", False),  # the same four bytes
    ("DNS:app1.", "app1.", True),
    ("DNS:app1.", "app1", True),
    ("DNS:app1", "app1.", True),
    ("DNS:app1.", "app2.", False),
    ("DNS:*.com.", "example.com.", False),
    ("DNS:*.example.com", "example.com", False),
    ("DNS:*.example.com", "a.b.example.com", False),
])
def test_rouse_matches_addresses_and_wildcards(world, lab, sans, target, accepted):
    node = lab.node(identity=world.good("node", subjectAltName=sans), acl=ACL)
    world.admin.set_inventory(f"node certname={target} address={ADDRESS} port={node.port}\n")
    assert world.admin.json("ping", "node").outcomes == {"node": "ok" if accepted else "untrusted"}


def test_a_common_name_may_end_in_a_dot(world, lab):
    node = lab.node(identity=world.good("app1."), acl=ACL)
    world.admin.set_inventory(f"node certname=app1. address={ADDRESS} port={node.port}\n")
    assert world.admin.json("ping", "node").outcomes == {"node": "ok"}


@pytest.mark.parametrize("options", [["-tls1"], ["-tls1_1"], ["-tls1_2", "-nocert"]], ids=" ".join)
def test_the_tool_refuses_old_protocols_and_anonymous_nodes(world, options):
    assert ping_server(world, openssl_server, world.good(NAME), *options)["outcome"] == "untrusted"
    assert ping_server(world, openssl_server, world.good(NAME), "-tls1_2") is None


@pytest.mark.parametrize("name", ["rsa", "p384", "p521"])
@pytest.mark.parametrize("options", [[], ["-tls1_2"]], ids=["newest", "tls12"])
def test_the_tool_can_use_every_kind_of_key(world, name, options):
    identity = world.identity(CALLERS[name])
    usual, world.admin = world.admin, world.lab.admin(identity=identity)
    try:
        assert ping_server(world, openssl_server, identity, *options) is None
    finally:
        world.admin = usual


def test_rouse_speaks_tls13_if_its_library_does(world):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(world.admin.identity.cert, world.admin.identity.key)
    with socket.create_server((ADDRESS, free_port())) as listener:
        listener.settimeout(60)
        tool = world.ping(listener.getsockname()[1])
        with context.wrap_socket(listener.accept()[0], server_side=True) as tls:
            assert (tls.version() == "TLSv1.3") == has_tls13(world.lab, ROUSE)
            assert b'"ping"' in tls.recv(4096)
            tls.sendall(b'{"v":1,"type":"result","outcome":"ok","info":{}}\n')
            assert tool.wait().result["outcome"] == "ok"
