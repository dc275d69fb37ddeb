"""The packages, the README and ./dev on a Debian that has nothing else."""

import re

import pytest
from debian_root import DebianRoot

from harness import TOP, kill, wait_until


@pytest.fixture
def root(lab, sandbox):
    return DebianRoot(lab, sandbox)


def follow_the_readme(root):
    section = (TOP / "README.md").read_text().partition("\n## Without Puppet\n")[2]
    return root.run(re.search(r"(?s)```sh\n(.*?)```", section)[1])


def test_a_fresh_install_says_what_to_do_and_the_readme_leads_to_a_trigger(root):
    said = root.install("/opt/roused.deb /opt/rouse.deb").stdout
    assert "cannot serve yet" in said and "denies everyone" in said
    root.run("getent passwd rouse; puppetrun --help; rouse-ca --version")
    assert follow_the_readme(root).stdout.endswith("converged\nlocalhost: ok\n")
    assert '"caller":"alice"' in root.read("/var/log/rouse/audit.log")
    [front] = [found.pid for found in root.lab.processes() if found.name == "roused-front"]
    assert f"Uid:\t{root.run('id -u rouse').stdout.strip()}\t" in root.read(f"/proc/{front}/status")

    root.run("dpkg-deb -x /opt/roused.deb /opt/new; cp /opt/new/etc/rouse/acl.conf /etc/rouse")
    wait_until(lambda: "denied" in root.spawn("rouse ping localhost").wait().stdout,
               "the shipped ACL to deny")


def test_an_upgrade_keeps_configuration_and_jobs_and_a_purge_removes_them(root):
    root.install("/opt/roused.deb /opt/rouse.deb")
    follow_the_readme(root)
    configuration = root.read("/etc/rouse/roused.conf"), root.read("/etc/rouse/acl.conf")
    job = root.spawn("rouse show --json last").check().result["job"]

    root.make_upgrade()
    assert "denies everyone" not in root.install("/opt/newer.deb").stdout
    assert (root.read("/etc/rouse/roused.conf"), root.read("/etc/rouse/acl.conf")) == configuration
    kill(*(found.pid for found in root.lab.processes()))
    listener = root.spawn("exec roused")
    wait_until(lambda: "listening on" in listener.stderr)
    shown = root.run(f"rm -r ~/.local/state/rouse; rouse show --json {job} localhost")
    assert shown.result["stdout"] == "converged\n"
    kill(listener.pid)

    root.run("dpkg --purge roused rouse")
    assert not any(map(root.has, ["/var/lib/rouse", "/var/log/rouse", "/run/rouse",
                                  "/etc/rouse/acl.conf"]))


def test_demo_and_tests_pass_from_a_fresh_clone_for_a_user_with_sudo(lab, root):
    root.install("git sudo")
    root.run("useradd --create-home newcomer; echo 'newcomer ALL=NOPASSWD: ALL' >/etc/sudoers.d/n")
    lab.run(["git", "-c", "safe.directory=*", "-C", TOP, "bundle", "create",
             root.path / "opt/rouse.bundle", "HEAD"]).check()
    as_newcomer = "runuser -l newcomer -c"
    root.run(f"{as_newcomer} 'git clone -q /opt/rouse.bundle rouse'")
    demo = root.run(f"{as_newcomer} 'rouse/dev demo'").stdout
    assert re.search(r"(?s)changed.*\bok\b.*denied", demo)
    tests = root.run(f"{as_newcomer} 'rouse/dev test --strict'").stdout
    assert re.fullmatch(r"[1-9]\d* passed, 0 failed", tests.splitlines()[-1])
    assert root.run("find /home/newcomer ! -user newcomer ! -name 'pytest-*.xml'").stdout == ""
