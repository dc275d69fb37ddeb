"""conf/puppet/rouse with real `puppet apply`, in a throwaway /etc."""

import json
from pathlib import Path

import pytest

from harness import ADDRESS, ROUSED, TOP, Client, free_port, wait_until, write, write_script
from harness.broker import CONNECTED, Broker

CONFDIR = Path("/etc/rouse")
AWKWARD = "a, #2 \"b\" 'c' \\d"
INIT_SCRIPT = """\
case $1 in
start) {roused} -c /etc/rouse/roused.conf < /dev/null >> {dir}/log 2>&1 & echo $! > {dir}/pid ;;
status) kill -0 "$(cat {dir}/pid)" ;;
esac
"""
LSB_HEADER = ("### BEGIN INIT INFO\n# Provides: roused\n# Required-Start:\n# Required-Stop:\n"
              "# Default-Start: 2 3 4 5\n# Default-Stop: 0 1 6\n### END INIT INFO\n")


class Site:
    """The class's parameters, given as Hiera data."""

    def __init__(self, lab):
        self.lab, self.port = lab, free_port()
        tls = {key: str(path) for key, path in lab.ca.issue("web01", "node").tls().items()}
        self.parameters = {
            "program": str(ROUSED), "manage_package": False, "manage_service": False,
            "groups": ["web"], "stock_actions": [], "audit_log": str(lab.dir / "audit.log"),
            "settings": {"listener": {"listen": f"{ADDRESS}:{self.port}", "syslog": "none"},
                         "tls": tls},
            "acl": {"team ops": {"members": ["alice", "Bob Smith"]},
                    "allow ops": {"who": "@ops", "groups": "web", "actions": ["greet"],
                                  "param.whom": ["world", AWKWARD]}},
            "actions": {"greet": {"command": "/bin/echo hello {whom}", "param.whom": ".+",
                                  "success_exit": [0, 1], "explicit": True}},
        }

    def apply(self, *flags, **changes):
        data = {f"rouse::{key}": value for key, value in {**self.parameters, **changes}.items()}
        self.lab.write("hiera/data/common.yaml", json.dumps(data))
        hiera = self.lab.write("hiera/hiera.yaml", "version: 5\n")
        return self.lab.run(["puppet", "apply", "--detailed-exitcodes", "--color=false", *flags,
                             "--facts_terminus=memory", "--strict=error", "--strict_variables",
                             "--modulepath", TOP / "conf/puppet", "--hiera_config", hiera,
                             "-e", "include rouse"], timeout=180)

    def greet(self, caller, whom="world"):
        client = Client(ADDRESS, self.port, "web01", self.lab.identity(caller))
        return client.start("greet", params={"whom": whom})


@pytest.fixture
def site(lab, sandbox):
    return Site(lab)


def contents():
    return {path: path.read_text() for path in CONFDIR.rglob("*") if path.is_file()}


def test_it_brings_up_a_listener_and_is_idempotent(lab, site):
    write_script(Path("/etc/init.d/roused"),
                 LSB_HEADER + INIT_SCRIPT.format(roused=ROUSED, dir=lab.dir))
    stale = write(CONFDIR / "actions.d/stale.conf", "[action stale]\ncommand = /bin/true\n")
    site.apply(manage_service=True).check(2)
    wait_until(lambda: "listening on " in (lab.dir / "log").read_text(), "roused")
    assert site.greet("alice").stdout == "hello world\n"
    assert site.greet("mallory")["outcome"] == "denied"
    assert site.greet("Bob Smith", AWKWARD).stdout == f"hello {AWKWARD}\n"
    assert not stale.exists()
    site.apply(manage_service=True).check(0)


def test_it_has_a_node_dial_a_broker(lab, site):
    broker = Broker(lab)
    identity = broker.admit(lab.ca.issue("web01", "both"))
    tls = {key: str(path) for key, path in identity.tls().items()}
    changes = {"listen": "none", "broker": {"url": broker.urls},
               "settings": {"listener": {"syslog": "none"}, "tls": tls}}
    site.apply(**changes).check(2)  # although the broker is down
    broker.apply()
    listener = lab.spawn([ROUSED, "-c", CONFDIR / "roused.conf"])
    wait_until(lambda: CONNECTED in listener.stderr, "roused to connect")
    assert "listening on no port" in listener.stderr
    assert broker.admin().json("do", "greet", "whom=world", "web01").result["outcome"] == "ok"


def test_a_broken_file_never_replaces_a_good_one(site):
    site.apply().check(2)
    good = contents()
    refused = site.apply(acl={"allow ops": {"who": "@nobody", "groups": "all", "actions": "*"}},
                         actions={"greet": {"command": "/bin/echo {undeclared}"}}).check(4)
    assert "nobody" in refused.stderr and "undeclared" in refused.stderr
    assert "lisen" in site.apply(settings={"listener": {"lisen": "x"}}).check(4).stderr
    site.apply(acl={"allow ops": {"who": "alice\n[allow all]"}}).check(1)
    assert contents() == good


def test_it_installs_the_package_first(site):
    report = site.apply("--noop", manage_package=True).check(0).stdout
    assert report.index("Package[roused]/ensure") < report.index("File[/etc/rouse]/ensure")
