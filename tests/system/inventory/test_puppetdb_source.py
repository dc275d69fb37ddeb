"""conf/inventory/puppetdb, against a mock of PuppetDB's query API."""

import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from harness import ADDRESS, TOP, free_port, write

SOURCE = ["-i", TOP / "conf/inventory/puppetdb"]
CLASSES = {"web1.example.com": ["Main", "Role::Web"], "db1.example.com": ["Main", "Role::Db"],
           "new.example.com": [], "odd name\x1b": ["Role::Web"]}
ANSWERS = {
    "nodes[certname] {}": [{"certname": name} for name in CLASSES],
    'resources[certname, title] { type = "Class" }':
        [{"certname": name, "title": title} for name in CLASSES for title in CLASSES[name]],
}


class PuppetDB(BaseHTTPRequestHandler):
    def do_POST(self):
        query = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["query"]
        if self.path != "/pdb/query/v4" or query not in ANSWERS:
            return self.send_error(400)
        if self.headers["X-Authentication"] not in (None, "right"):
            return self.send_error(403)
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(ANSWERS[query]).encode())


@pytest.fixture
def url(lab):
    identity = lab.ca.issue("puppetdb", "node", sans=[ADDRESS])
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(identity.cert, identity.key)
    context.load_verify_locations(identity.ca)
    context.verify_mode = ssl.CERT_REQUIRED
    with HTTPServer((ADDRESS, free_port()), PuppetDB) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        yield f"https://{ADDRESS}:{server.server_port}"
        server.shutdown()


@pytest.fixture
def admin(lab, url):
    admin = lab.admin()
    write(admin.home / ".puppetlabs/client-tools/puppetdb.conf", json.dumps({"puppetdb": {
        "server_urls": [f"https://{ADDRESS}:{free_port()}", url], "cacert": str(admin.identity.ca),
        "cert": str(admin.identity.cert), "key": str(admin.identity.key)}}))
    return admin


def test_classes_are_groups_and_a_dead_server_is_passed_over(admin):
    everyone = admin.run("list", *SOURCE, "@all").check()
    assert everyone.stdout.split() == ["db1.example.com", "new.example.com", "web1.example.com"]
    assert "leaving out 'odd name\\x1b'" in everyone.stderr
    assert admin.run("list", *SOURCE, "@role::web").check().stdout == "web1.example.com\n"


def test_the_server_is_verified(lab, admin):
    env = {"PUPPETDB_CACERT": str(lab.other_ca().issue("x").ca)}
    refused = admin.run("list", *SOURCE, "@all", env=env).check(2)
    assert "CERTIFICATE_VERIFY_FAILED" in refused.stderr


@pytest.mark.parametrize("token, status", [("right", 0), ("wrong", 2)])
def test_a_token_is_sent(lab, admin, token, status):
    env = {"PUPPETDB_TOKEN_FILE": str(lab.write("token", token + "\n"))}
    admin.run("list", *SOURCE, "@all", env=env).check(status)
