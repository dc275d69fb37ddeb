"""Finding the agent's files in each layout. tests/real/ compares the answers with Puppet's."""

import os
import shutil
from pathlib import Path

import pytest

from harness import write, write_script
from harness.puppet_paths import probe, settings

pytestmark = pytest.mark.isolated


@pytest.fixture
def debian(sandbox):
    sandbox.tmpfs("/opt")
    for path in ("/etc/puppet", "/var/lib/puppet", "/var/cache/puppet"):
        sandbox.tmpfs(path)
    shutil.rmtree("/etc/puppetlabs", ignore_errors=True)


def test_the_vendors_program_brings_the_vendors_paths(lab, debian):
    write(Path("/etc/puppet/puppet.conf"), "certname = debian")
    assert settings(probe(lab))["hostcert"] == "/var/lib/puppet/ssl/certs/debian.pem"
    write(Path("/etc/puppetlabs/puppet/puppet.conf"), "certname = vendor")
    write_script(Path("/opt/puppetlabs/bin/puppet"), "exit 1")
    found = settings(probe(lab))
    assert found["hostprivkey"] == "/etc/puppetlabs/puppet/ssl/private_keys/vendor.pem"
    assert found["agent_disabled_lockfile"] == (
        "/opt/puppetlabs/puppet/cache/state/agent_disabled.lock")
    assert found["lastrunfile"] == "/opt/puppetlabs/puppet/public/last_run_summary.yaml"


def test_fedoras_package_has_debians_program_and_paths_of_its_own(lab, debian, sandbox):
    sandbox.overlay("/usr")
    write_script(Path("/usr/bin/puppet"), "exit 1")
    write(Path("/usr/share/ruby/vendor_ruby/puppet.rb"), "")
    write(Path("/etc/puppet/puppet.conf"), "certname = fedora")
    found = settings(probe(lab))
    assert found["hostcert"] == "/etc/puppet/ssl/certs/fedora.pem"
    assert found["agent_catalog_run_lockfile"] == "/var/lib/puppet/state/agent_catalog_run.lock"
    assert found["lastrunfile"] == "/var/lib/puppet/public/last_run_summary.yaml"
    home = lab.directory("home")
    assert settings(probe(lab, home=home))["lastrunfile"].startswith(f"{home}/.puppetlabs/")


def test_the_summary_of_puppet_6(lab, debian):
    old = write(Path("/var/cache/puppet/state/last_run_summary.yaml"), "")
    assert settings(probe(lab))["lastrunfile"] == str(old)
    Path("/var/cache/puppet/public").mkdir()
    assert settings(probe(lab))["lastrunfile"] == "/var/cache/puppet/public/last_run_summary.yaml"


def test_a_user_borrows_the_system_identity_only_without_one(lab, debian):
    home = lab.directory("home")
    found = settings(probe(lab, home=home))
    assert found["hostcert"] == "/var/lib/puppet/ssl/certs/web01.pem"
    assert found["agent_catalog_run_lockfile"].startswith(f"{home}/.puppet/")
    write(home / ".puppet/etc/ssl/certs/ca.pem", "")
    assert settings(probe(lab, home=home))["hostcert"] == f"{home}/.puppet/etc/ssl/certs/web01.pem"


@pytest.mark.parametrize("hostname, oldest_first, certname", [
    ("Web01", [], "web01"),
    ("web01", ["web01.example.com", "web011.example.com", "ca"], "web01.example.com"),
    ("web01", ["web01.example.com", "web01"], "web01.example.com"),
    ("web01", ["web01.old.example", "web01.new.example"], "web01.new.example"),
    ("web01.a.example", ["web01.a.example", "web01.b.example"], "web01.a.example"),
    ("web01", ["db01.example.com"], "web01"),
])
def test_the_certname_comes_from_the_host_name_and_ssldir(lab, debian, hostname, oldest_first,
                                                          certname):
    for age, name in enumerate(oldest_first):
        os.utime(write(Path(f"/var/lib/puppet/ssl/certs/{name}.pem"), ""), (age + 1, age + 1))
    assert settings(probe(lab, hostname=hostname))["certname"] == certname


def test_a_file_saved_on_windows(lab):
    conf = lab.write("conf/puppet.conf", "\ufeff[agent]\r\n\tcertname = web07 \r\n")
    assert settings(probe(lab, conf.parent))["certname"] == "web07"


@pytest.mark.parametrize("text, cause", [
    ("[main]\nssldir /srv/ssl", "puppet.conf:2: expected"),
    ("hostcrl = $nowhere/crl.pem", "puppet.conf:1: hostcrl depends on $nowhere"),
    ("ssldir = $certdir/x", "refers to itself"),
])
def test_what_cannot_be_understood_is_an_error(lab, text, cause):
    assert cause in probe(lab, lab.write("conf/puppet.conf", text).parent).check(1).stderr
