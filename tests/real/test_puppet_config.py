"""rouse reads puppet.conf itself, and must come to the same paths as `puppet config print`."""

import os
import re
from pathlib import Path

import pytest

from harness import write
from harness.puppet_paths import as_nobody, probe, settings

TANGLED = """\
# A comment, then a setting before any section.
vardir = /srv/var
[server]
certname = not-this-one
[main]
  certname = "main.example.com"
  ssldir = $vardir/ssl { owner = service, mode = 0771 }
  hostcrl = /srv/overridden.pem
  environment = staging
[agent]
certname='web01.example.com'
hostcrl = $confdir/$certname.crl
hostcrl = /srv/second.pem
privatekeydir = /srv/keys/ {group = service}
statedir = /srv/state # not a comment
[user]
ssldir = /srv/not-for-the-agent
[main]
localcacert = $codedir/../ca.pem
lastrunfile = $logdir/summary.yaml
"""


def compare(lab, *confdir, home=None):
    ours = settings(probe(lab, *confdir, home=home))
    theirs = lab.run([*as_nobody(home), "puppet", "config", "print", "--section", "agent", *ours,
                      *(f"--confdir={path}" for path in confdir)])
    assert {name: os.path.normpath(value) for name, value in ours.items()} == settings(theirs)


@pytest.mark.parametrize("text", ["certname = web01", TANGLED], ids=["defaults", "tangled"])
def test_as_root(lab, sandbox, text):
    write(Path("/etc/puppet/puppet.conf"), text)
    compare(lab)


def test_with_another_confdir(lab, sandbox):
    compare(lab, lab.write("conf/puppet.conf", "certname = web01\nssldir = $confdir/ssl").parent)


def test_as_a_user(lab, sandbox):
    home = lab.directory("home")
    write(home / ".puppet/etc/puppet.conf", "certname = alice")
    write(home / ".puppet/etc/ssl/certs/ca.pem", "")
    compare(lab, home=home)


@pytest.fixture
def enrolled(lab, sandbox):
    """A listener that has only Debian's agent and its files to go by."""
    identity, ssldir = lab.ca.issue("web01", "node"), Path("/var/lib/puppet/ssl")
    for name, source in {"certs/ca.pem": identity.ca, "certs/web01.pem": identity.cert,
                         "private_keys/web01.pem": identity.key, "crl.pem": identity.crl}.items():
        write(ssldir / name, source.read_bytes(), 0o640)
    write(Path("/etc/puppet/puppet.conf"), "certname = web01\n")
    return lab.node(start=False, identity=identity, tls=dict.fromkeys(identity.tls()),
                    actions={"run": None})


def test_check_notices_an_agent_with_other_defaults(lab, sandbox, enrolled):
    assert enrolled.roused("--check").check().stderr == ""
    repackaged = lab.script("puppet", 'exec /usr/bin/puppet "$@" --vardir=/var/lib/puppet')
    enrolled.configure(sections={"puppet": {"program": repackaged}})
    assert "agent_disabled_lockfile = /var/lib/puppet/state/agent_disabled.lock" in (
        enrolled.roused("--check").check(2).stderr)


def test_the_advice_for_a_group_with_another_member_outlasts_puppets_runs(lab, enrolled):
    lab.run(["gpasswd", "--add", "nobody", "puppet"]).check()
    lab.run(["puppet", "ssl", "show"]).check()
    refusal = enrolled.roused("--check").check(2).stderr
    with open("/etc/puppet/puppet.conf", "a") as conf:
        print(re.search(r'put "(.*)" in puppet.conf', refusal)[1], file=conf)
    lab.run(["puppet", "ssl", "show"]).check()
    enrolled.start()
    assert lab.admin().json("ping", "web01").outcomes == {"web01": "ok"}
