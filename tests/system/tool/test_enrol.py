"""rouse enrol against a stand-in for Puppet's CA. tests/real has it against the real one."""

import hashlib
import http.client
import ssl

import pytest
from cryptography.hazmat.primitives import serialization

from harness import ADDRESS, wait_until
from harness.terminal import Terminal
from harness.wires import serve


class Server:
    """`.files` is what a GET finds below the API's root; `.raw` replaces a whole response."""

    def __init__(self, lab, identity=None, autosign=True):
        self.ca, self.autosign, self.raw, self.puts = lab.ca, autosign, {}, []
        self.files = {"certificate/ca": lab.ca.cert.read_bytes(),
                      "certificate_revocation_list/ca": lab.ca.crl.read_bytes()}
        self.sum = hashlib.sha256(self.files["certificate/ca"]).hexdigest()
        identity = identity or lab.ca.issue("puppet", "node", sans=[ADDRESS])
        self.context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.context.load_cert_chain(identity.cert, identity.key)
        self.address = f"{ADDRESS}:{serve(lab, self.answer)}"

    def answer(self, client):
        with self.context.wrap_socket(client, server_side=True) as peer, \
                peer.makefile("rb") as incoming:
            method, path, _ = incoming.readline().decode().split() or [None, "", None]
            path = path.removeprefix("/puppet-ca/v1/")
            headers = http.client.parse_headers(incoming)
            if method == "PUT":
                self.files[path] = incoming.read(int(headers["Content-Length"]))
                self.puts.append(self.files[path])
            body = self.files.get(path, b"Not found")
            if method == "PUT" and self.autosign:
                self.sign(path.split("/")[1])
            peer.sendall(self.raw.get((method, path)) or
                         b"HTTP/1.1 %d -\r\nContent-Length: %d\r\n\r\n%s"
                         % (404 if body == b"Not found" else 200, len(body), body))

    def sign(self, name):
        request = f"certificate_request/{name}"
        self.files[f"certificate/{name}"] = self.ca.sign_request(self.files[request])
        del self.files[request]

    def words(self, *more, name="alice"):
        return ["enrol", name, "--server", self.address, "--fingerprint", self.sum, *more]


@pytest.fixture
def laptop(lab):
    return lab.admin(tls=dict.fromkeys(("ca", "cert", "key", "crl")))


def stored(admin):
    return {path.name: path for path in admin.home.glob(".config/rouse/*")}


def test_an_enrolled_admin_needs_no_tls_settings(lab, laptop):
    server = Server(lab)
    lab.node()
    laptop.run(*server.words()).check()
    files = stored(laptop)
    assert sorted(files) == ["ca.pem", "cert.pem", "crl.pem", "key.pem"]
    assert files["key.pem"].stat().st_mode & 0o777 == 0o600
    key = serialization.load_pem_private_key(files["key.pem"].read_bytes(), None)
    assert key.curve.name == "secp256r1" and b"PRIVATE" not in server.puts[0]
    laptop.run("run", "web01").check()


def test_the_files_go_where_the_configuration_names(lab):
    paths = {part: lab.dir / f"secrets/{part}" for part in ("ca", "cert", "key")}
    admin = lab.admin(tls={**paths, "crl": "none"})
    lab.node()
    admin.run(*Server(lab).words()).check()
    assert sorted(lab.dir.glob("secrets/*")) == sorted(paths.values()) and not stored(admin)
    admin.run("ping", "web01").check()


def test_a_fingerprint_may_be_pasted_in_any_usual_form(lab, laptop):
    server = Server(lab)
    colons = bytes.fromhex(server.sum).hex(":").upper()
    for form in (colons, f"(SHA256) {colons}", f"SHA256:{server.sum}\r"):
        laptop.run(*server.words("--fingerprint", form)).check()
    for form in ("", server.sum[:-1], server.sum[:-1] + "g", server.sum + "00"):
        assert "64 hexadecimal" in laptop.run(*server.words("--fingerprint", form)).check(2).stderr


def test_no_ca_is_trusted_without_its_fingerprint(lab, laptop):
    server = Server(lab)
    unasked = laptop.run("enrol", "alice", "--server", server.address).check(1)
    assert bytes.fromhex(server.sum).hex(":").upper() in unasked.stderr
    server.files["certificate/ca"] += lab.other_ca().cert.read_bytes()
    assert "not the one given" in laptop.run(*server.words()).check(1).stderr
    assert not stored(laptop) and not server.puts


def test_a_person_confirms_the_fingerprint(lab, laptop):
    server, terminal = Server(lab), Terminal(laptop)
    for answer, outcome in (("n", "nothing was stored"), ("y", "enrolled as alice")):
        assert not stored(laptop)
        terminal.type(f"clear; rouse enrol alice --server {server.address}")
        wait_until(lambda: terminal.screen().rstrip().endswith("[y/N]"))
        terminal.type(answer)
        terminal.wait_for(outcome)


@pytest.mark.parametrize("fault", ["unknown CA", "is for", "revoked"])
def test_a_server_that_only_has_a_copy_of_the_ca_file_gets_no_request(lab, laptop, fault):
    ca = lab.other_ca() if fault == "unknown CA" else lab.ca
    identity = ca.issue("puppet", "node", sans=["web01" if fault == "is for" else ADDRESS])
    if fault == "revoked":
        ca.revoke(identity)
    server = Server(lab, identity)
    assert fault in laptop.run(*server.words()).check(1).stderr and not server.puts


def test_the_same_command_goes_on_with_the_same_request(lab, laptop):
    server = Server(lab, autosign=False)
    assert "not signed yet" in laptop.run(*server.words("--no-wait")).check(1).stderr
    assert sorted(stored(laptop)) == ["ca.pem", "crl.pem", "key.pem.pending"]
    assert "not signed yet" in laptop.run(*server.words("--timeout", "10ms")).check(1).stderr
    waiting = laptop.spawn("enrol", "alice", "--server", server.address)
    wait_until(lambda: "waiting" in waiting.stderr)
    server.raw["GET", "certificate/alice"] = b"HTTP/1.1 503 -\r\n\r\nrestarting"
    wait_until(lambda: "restarting; still waiting" in waiting.stderr)
    server.sign("alice")
    server.raw.clear()
    waiting.check()
    assert len(server.puts) == 1 and "key.pem.pending" not in stored(laptop)


def test_a_request_that_is_turned_down_ends_the_wait(lab, laptop):
    server = Server(lab, autosign=False)
    waiting = laptop.spawn(*server.words())
    wait_until(lambda: "waiting" in waiting.stderr)
    del server.files["certificate_request/alice"]
    assert "removed from the CA" in waiting.check(1).stderr


def test_enrolling_again_replaces_only_the_crl_and_only_with_a_newer(lab, laptop):
    server = Server(lab)
    laptop.run(*server.words()).check()
    before = {name: path.read_bytes() for name, path in stored(laptop).items()}
    newer = server.files["certificate_revocation_list/ca"] = lab.ca.write_crl().read_bytes()
    laptop.run(*server.words()).check()
    assert "is for alice, not for bob" in laptop.run(*server.words(name="bob")).check(1).stderr
    for crl, cause in ((before["crl.pem"], "older"), (lab.other_ca().crl.read_bytes(), "missing"),
                       (newer[:100], "cannot read")):
        server.files["certificate_revocation_list/ca"] = crl
        assert cause in laptop.run(*server.words()).check(1).stderr
    assert {name: path.read_bytes() for name, path in stored(laptop).items()} == {
        **before, "crl.pem": newer}


def test_a_bad_response_is_explained_and_stores_no_certificate(lab, laptop):
    server = Server(lab)
    foreign = lab.identity("alice").cert.read_bytes()
    for response, cause in (
            (b"SSH-2.0\r\n\r\n", "not HTTP"), (b"HTTP/1.1 200 OK\r\n", "no whole HTTP response"),
            (b"HTTP/1.1 200 OK\r\ncontent-length: 9\r\n\r\nabc", "3 bytes of a response"),
            (b"HTTP/1.1 403 No\r\n\r\nForbidden \x1b[2J\nmore", "403: Forbidden \\x1b[2J\n"),
            (b"HTTP/1.1 200 OK\r\n\r\nrubbish", "the certificate that the CA issued"),
            (b"HTTP/1.1 200 OK\r\n\r\n" + foreign, "with another key")):
        server.raw["GET", "certificate/alice"] = response
        assert cause in laptop.run(*server.words()).check(1).stderr
    assert "cert.pem" not in stored(laptop)


def test_a_wrong_command_line_is_refused(laptop):
    for name in ("Alice", "../ca", "ca", "a b", "a" * 65):
        laptop.run("enrol", name, "--server", f"{ADDRESS}:1").check(2)
    assert "--server" in laptop.run("enrol", "alice").check(2).stderr
    assert "refused" in laptop.run("enrol", "alice", "--server", f"{ADDRESS}:1").check(1).stderr
    assert not stored(laptop)
