"""conf/inventory/puppetdb, against a mock of PuppetDB's query API."""

import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from harness import ADDRESS, TOP, free_port, write

SOURCE = ["-i", TOP / "conf/inventory/puppetdb"]
CLASSES = {"web1.example.com": ["Main", "Role::Web"], "db1.example.com": ["Main", "Role::Db"],
           "new.example.com": [], "odd name\x1b": ["Role::Web"]}
FAILED = 'nodes { latest_report_status = "failed" }'
ANSWERS = {
    FAILED: [{"certname": name} for name in ("web01", "db1.example.com", "web01")],
    "facts[name] {}": [{"name": "os"}],
    "nodes { false }": [],
    "nodes[certname] {}": [{"certname": name} for name in CLASSES],
    'resources[certname, title] { type = "Class" }':
        [{"certname": name, "title": title} for name in CLASSES for title in CLASSES[name]],
}


class PuppetDB(BaseHTTPRequestHandler):
    def do_POST(self):
        query = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["query"]
        if self.path != "/pdb/query/v4" or query not in ANSWERS:
            return self.send_error(400, explain="PQL parse error\x1b")
        if self.headers["X-Authentication"] not in (None, "right"):
            return self.send_error(403)
        if not self.headers["X-Authentication"] and not self.connection.getpeercert():
            return self.send_error(401)
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(ANSWERS[query]).encode())


@pytest.fixture
def url(lab):
    identity = lab.ca.issue("puppetdb", "node", sans=[ADDRESS])
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(identity.cert, identity.key)
    context.load_verify_locations(identity.ca)
    context.verify_mode = ssl.CERT_OPTIONAL
    with HTTPServer((ADDRESS, free_port()), PuppetDB) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        yield f"https://{ADDRESS}:{server.server_port}"
        server.shutdown()


@pytest.fixture
def admin(lab, url):
    admin = lab.admin(trigger={"query_program": SOURCE[1]})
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


@pytest.mark.isolated
def test_the_agents_ca_and_the_users_token_are_the_defaults(lab, url):
    admin = lab.admin(env={"PUPPETDB_URL": url}, trigger={"query_program": SOURCE[1]})
    assert "CERTIFICATE_VERIFY_FAILED" in admin.run("list", "--query", FAILED).check(2).stderr
    agent_ca = write(Path("/etc/puppetlabs/puppet/ssl/certs/ca.pem"), admin.identity.ca.read_text())
    lab.cleanup.callback(agent_ca.unlink)
    assert "401" in admin.run("list", "--query", FAILED).check(2).stderr
    write(admin.home / ".puppetlabs/token", "right\n")
    admin.run("list", "--query", FAILED).check()


def test_a_query_goes_wherever_targets_go(lab, admin):
    lab.node("web01", actions={"greet": "echo hello"})
    assert admin.run("list", "a", "--query", FAILED).check().stdout.split() == [
        "a", "db1.example.com", "web01"]
    query = ["--query", FAILED, "-x", "db1.example.com"]
    for command in (["do", "greet"], ["show", "last"], ["whoami"]):
        assert admin.json(*command, *query).outcomes == {"web01": "ok"}
    admin.run("doctor", *query).check()


def test_the_domain_does_not_change_a_certname(admin):
    admin.configure(trigger={"domain": "example.com"})
    last = json.loads(admin.run("list", "--json", "--query", FAILED).check().stdout.split()[-1])
    assert (last["host"], last["certname"]) == ("web01.example.com", "web01")


@pytest.mark.parametrize("query, cause", [
    ("nodes {", "PQL parse error\\x1b"), ("facts[name] {}", "must give certname"),
    ("nodes { false }", "selects no host"), ("[oops", "neither PQL nor JSON")])
def test_a_wrong_query_is_explained(admin, query, cause):
    assert cause in admin.run("list", "--query", query).check(2).stderr


def test_a_wrapper_that_drops_the_query_does_not_select_every_host(lab, admin):
    admin.configure(trigger={"query_program": lab.script("wrapper", f"exec {SOURCE[1]}")})
    assert 'must pass on "$@"' in admin.run("list", "--query", FAILED).check(2).stderr
