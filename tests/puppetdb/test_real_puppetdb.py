"""--query and the puppetdb source against Debian's own PuppetDB and PostgreSQL."""

import datetime
import json
import shutil
import urllib.request
import uuid
from pathlib import Path

import pytest

from harness import ADDRESS, TOP, Lab, free_port, ini, wait_until

SLOW = 600
PROGRAM = TOP / "conf/inventory/puppetdb"
NODES = {  # family, memory, class, how the last run ended
    "web1.example.test": ("Debian", 4, "Role::Web", "unchanged"),
    "web2.example.test": ("RedHat", 16, "Role::Web", "failed"),
    "db1": ("Debian", 64, "Role::Db", "failed"),
    "gone.example.test": ("Debian", 4, "Role::Web", "failed"),
}

pytestmark = pytest.mark.xdist_group("puppetdb")


def start_postgresql(lab):
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
    data, port = lab.directory("postgresql"), free_port()
    shutil.chown(data, "postgres", "postgres")
    owner = {"user": "postgres", "group": "postgres"}
    lab.run([programs / "initdb", "-D", data, "-A", "trust", "-E", "UTF8", "--no-sync"],
            timeout=SLOW, **owner).check()
    lab.spawn([programs / "postgres", "-D", data, "-h", ADDRESS, "-p", port, "-k", data, "-F"],
              **owner)
    psql = [programs / "psql", "-h", ADDRESS, "-p", port, "-U", "postgres"]
    wait_until(lambda: lab.run([*psql, "-c", "select 1"]).status == 0, "PostgreSQL", SLOW)
    lab.run([*psql, "-c", "create user puppetdb", "-c", "create database puppetdb owner puppetdb",
             "-c", r"\c puppetdb", "-c", "create extension pg_trgm"]).check()
    return port


def start_puppetdb(lab, database_port):
    identity = lab.ca.issue("puppetdb", "node", sans=[ADDRESS])
    plain, secure = free_port(), free_port()
    settings = lab.write("conf.d/site.ini", ini({
        "global": {"vardir": lab.directory("var")},
        "puppetdb": {"disable-update-checking": "true"},
        "database": {"subname": f"//{ADDRESS}:{database_port}/puppetdb", "username": "puppetdb",
                     "password": "unused"},
        "jetty": {"host": ADDRESS, "port": plain, "ssl-host": ADDRESS, "ssl-port": secure,
                  "ssl-cert": identity.cert, "ssl-key": identity.key, "ssl-ca-cert": identity.ca,
                  "ssl-protocols": "TLSv1.2"}})).parent
    shutil.copy("/etc/puppetdb/conf.d/auth.conf", settings)
    starts = lab.write("starts", "0")
    server = lab.spawn([
        "java", "-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData",
        f"-Djava.io.tmpdir={lab.directory('java')}", "-cp", "/usr/share/puppetdb/puppetdb.jar",
        "clojure.main", "-m", "puppetlabs.puppetdb.core", "services", "--config", settings,
        "--bootstrap-config", "/etc/puppetdb/bootstrap.cfg", "--restart-file", starts])

    def ready():
        assert server.status is None, f"PuppetDB did not start: {server!r}"
        return starts.read_text().strip() == "1"

    wait_until(ready, "PuppetDB", SLOW)
    return f"http://{ADDRESS}:{plain}", f"https://{ADDRESS}:{secure}"


def submit(url, command, version, certname, /, **payload):
    now = datetime.datetime.now(datetime.timezone.utc).isoformat()
    request = urllib.request.Request(
        f"{url}/pdb/cmd/v1?command={command}&version={version}&certname={certname}"
        "&secondsToWaitForCompletion=120",
        json.dumps({"certname": certname, "producer_timestamp": now, **payload}).encode(),
        {"Content-Type": "application/json", "Accept": "application/json"})
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
        answer = json.load(response)
    assert answer["processed"] and not answer.get("error"), answer


def add_node(url, name, family, memory, role, status):
    now = datetime.datetime.now(datetime.timezone.utc).isoformat()
    origin = {"environment": "production", "producer": "puppet"}
    run = {**origin, "transaction_uuid": str(uuid.uuid4()), "catalog_uuid": str(uuid.uuid4()),
           "code_id": None}
    submit(url, "replace_facts", 5, name, **origin,
           values={"os": {"family": family}, "memory_gb": memory})
    submit(url, "replace_catalog", 9, name, **run, version="1", edges=[], resources=[
        {"type": "Class", "title": role, "exported": False, "tags": [], "parameters": {}}])
    submit(url, "store_report", 8, name, **run, puppet_version="7.23.0", report_format=12,
           configuration_version="1", start_time=now, end_time=now, resources=[], metrics=[],
           logs=[], noop=False, noop_pending=False, corrective_change=False, status=status,
           cached_catalog_status="not_used")


@pytest.fixture(scope="module")
def admin():
    with Lab() as lab:
        plain, secure = start_puppetdb(lab, start_postgresql(lab))
        for name, details in NODES.items():
            add_node(plain, name, *details)
        submit(plain, "deactivate_node", 3, "gone.example.test")
        admin = lab.admin(trigger={"inventory": PROGRAM, "query_program": PROGRAM,
                                   "inventory_timeout": "2m"})
        admin.env.update(PUPPETDB_URL=secure, PUPPETDB_CACERT=str(admin.identity.ca),
                         PUPPETDB_CERT=str(admin.identity.cert),
                         PUPPETDB_KEY=str(admin.identity.key))
        yield admin


@pytest.mark.parametrize("arguments, hosts", [
    (["@all"], "db1 web1 web2"),
    (["@role::web"], "web1 web2"),
    (["--query", 'nodes[certname] { latest_report_status = "failed" }'], "db1 web2"),
    (["--query", 'nodes { latest_report_status = "failed" }', "-x", "@role::db"], "web2"),
    (["--query", 'inventory[certname] { facts.os.family = "Debian" }'], "db1 web1"),
    (["--query", "inventory[certname] { facts.memory_gb > 8 }"], "db1 web2"),
    (["--query", 'facts { certname ~ "^web1" }'], "web1"),
    (["--query", '["from", "nodes", ["=", "certname", "db1"]]'], "db1"),
])
def test_hosts_are_found(admin, arguments, hosts):
    listed = admin.run("list", *arguments, timeout=SLOW).check().stdout
    assert listed.replace(".example.test", "").split() == hosts.split()


@pytest.mark.parametrize("query, cause", [
    ("nodes[certname] { nonsense", "PQL parse error"),
    ('nodes[certname] { colour = "red" }', "'colour' is not a queryable object"),
    ("facts[name] {}", "must give certname"),
    ('nodes[certname] { certname = "nobody" }', "selects no host"),
])
def test_a_wrong_query_is_explained(admin, query, cause):
    assert cause in admin.run("list", "--query", query, timeout=SLOW).check(2).stderr
