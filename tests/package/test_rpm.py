"""The RPMs that `./dev package` built, with Debian's dnf in a scratch copy of this machine.

The root has systemd installed and not running. rpm knows nothing of its libraries, so one empty
package provides what ours require.
"""

import json
import re

import pytest
from firewall.core.io.service import service_reader

from harness import TOP, wait_until, write, write_script

BUILT = TOP / "build-package"
LONG = 300
# As roused.service does: only the main process is stopped.
SYSTEMCTL = """\
echo "$*" >> /run/calls
case $1 in stop | try-restart)
    kill "$(cat /run/main.pid)"
    while grep -qs '^State:.[^Z]' "/proc/$(cat /run/main.pid)/status"; do sleep 0.05; done
esac
case $1 in start | try-restart)
    setsid roused </dev/null >/run/main.log 2>&1 &
    echo $! > /run/main.pid
    until grep -qs 'listening on' /run/main.log; do kill -0 $! || exit; sleep 0.05; done
    rm /run/main.log
esac
"""


def built(name):
    [path] = [path for path in BUILT.glob(f"{name}-[0-9]*.rpm") if ".src." not in path.name]
    return path


def build(lab, spec, into):
    top = lab.directory("rpmbuild")
    lab.run(["rpmbuild", "-bb", "--nodeps", "--define", f"_topdir {top}",
             "--define", f"_tmppath {top}", "--define", f"_rpmdir {into}",
             "--define", "_binary_payload w1.gzdio", write(top / "x.spec", spec)],
            timeout=LONG).check()


class Root:
    def __init__(self, lab, sandbox):
        self.lab, self.path = lab, sandbox.scratch_root()
        self.archive = lab.directory("archive")
        self.write("/etc/dnf/vars/releasever", "1")
        self.write("/etc/yum.repos.d/here.repo", f"[here]\nname=x\nbaseurl=file://{self.archive}\n"
                                                 "gpgcheck=0\nmetadata_expire=0\n")
        packages = [built("rouse"), built("roused")]
        needs = lab.run(["rpm", "--query", "--package", "--requires", *packages]).check().stdout
        provides = "".join(f"Provides: {need}\n" for need in set(needs.splitlines())
                           if not need.startswith(("rpmlib(", "config(")))
        build(lab, "Name: base\nVersion: 1\nRelease: 1\nSummary: x\nLicense: x\n"
                   f"{provides}%description\n%files\n", self.archive)
        for package in packages:
            write(self.archive / package.name, package.read_bytes())
        lab.run(["createrepo_c", self.archive]).check()

    def __truediv__(self, path):
        return self.path / path.lstrip("/")

    def write(self, path, text):
        return write(self / path, text)

    def spawn(self, script):
        return self.lab.spawn(["chroot", self.path, "bash", "-ec", f"cd; {script}"],
                              env={"HOME": "/root"})

    def run(self, script, status=0):
        return self.spawn(script).wait(LONG).check(status)

    def follow_the_readme(self):
        section = (self / "/usr/share/doc/rouse/README.md").read_text().partition("## Without")[2]
        return self.run(re.search(r"(?s)```sh\n(.*?)```", section)[1])

    def pretend_systemd_runs(self):
        (self / "/run/systemd/system").mkdir(parents=True)
        write_script(self / "/usr/bin/systemctl", SYSTEMCTL)

    def publish_upgrade(self):
        """The same spec under a later release, with the files that are already built."""
        spec = (TOP / "conf/rpm/rouse.spec").read_text().replace("1%{?dist}", "2")
        unpack = "".join(f"rpm2cpio {built(name)} | cpio -idu -D %{{buildroot}}\n"
                         for name in ("rouse", "roused"))
        steps = spec[spec.index("\n%prep\n"):spec.index("\n%pre ")]
        build(self.lab, spec.replace(steps, f"\n%install\nmkdir -p %{{buildroot}}\n{unpack}"),
              self.archive)
        self.lab.run(["createrepo_c", self.archive]).check()


@pytest.fixture
def root(lab, sandbox):
    return Root(lab, sandbox)


def test_a_fresh_install_and_the_readme_in_a_chroot(root):
    assert "denies everyone" in root.run("dnf -y install roused rouse").stdout
    root.run("getent passwd rouse; puppetrun --help; rpm --verify rouse roused")
    assert built("rouse").name.split("-")[1] in root.run("rouse --version").stdout.split()
    service = service_reader("rouse.xml", str(root / "/usr/lib/firewalld/services"))
    assert service.ports == [("8139", "tcp")]

    # As in a chroot of a running machine: systemctl says that it ignores the request, and succeeds.
    (root / "/run/systemd/system").mkdir(parents=True)
    root.run("systemctl start roused")
    assert root.follow_the_readme().stdout.endswith("converged\nlocalhost: ok\n")

    root.run("sed -i 's/= service$/= logs, health/' /etc/rouse/roused.conf;"
             "sed -i 's/^actions = run$/&, logs, health/' /etc/rouse/acl.conf")
    wait_until(lambda: root.spawn("rouse do health port=8139 localhost").wait().status == 0)
    assert "alice" in root.run("rouse do logs file=/var/log/rouse/audit.log localhost").stdout


def test_an_upgrade_during_a_run_and_then_removal(lab, root):
    root.pretend_systemd_runs()
    root.run("dnf -y install roused rouse")
    root.follow_the_readme()
    gate = lab.gate()
    slow = write_script(root / "/opt/slow", f"{gate.command}; echo finished")
    root.write("/etc/rouse/actions.d/logs.conf", f"[action logs]\ncommand = /opt/{slow.name}\n")
    root.run("sed -i 's/^actions = run$/actions = */' /etc/rouse/acl.conf")
    wait_until(lambda: "logs" in root.spawn("rouse actions localhost").wait().stdout)
    settings = {path: path.read_text() for path in (root / "/etc/rouse").glob("*.conf")}
    listener = (root / "/run/main.pid").read_text()

    job = root.spawn("rouse do logs --json localhost")
    gate.wait()
    root.publish_upgrade()
    assert "denies everyone" not in root.run("dnf -y upgrade").stdout
    assert root.run("rpm --query --queryformat '%{RELEASE}' roused").stdout == "2"
    assert (root / "/run/main.pid").read_text() != listener
    gate.open()
    assert (job.check().result["stdout"], len(gate.arrivals())) == ("finished\n", 1)
    assert {path: path.read_text() for path in settings} == settings
    assert "disable" not in (root / "/run/calls").read_text()

    root.run("dnf -y remove roused rouse")
    assert "disable roused.socket roused.service" in (root / "/run/calls").read_text()
    wait_until(lambda: not any(found.name.startswith("roused") for found in lab.processes()))
    assert not any((root / path).exists() for path in
                   ("/usr/sbin/roused", "/usr/libexec/rouse", "/usr/share/rouse", "/usr/bin/rouse"))
    acl = root / "/etc/rouse/acl.conf"
    assert acl.with_suffix(".conf.rpmsave").read_text() == settings[acl]
    assert (root / f"/var/lib/rouse/jobs/{job.result['job']}").exists()
    assert "alice" in (root / "/var/log/rouse/audit.log").read_text()


def test_the_puppet_module_installs_with_dnf_and_opens_the_firewall(lab, root):
    """firewall-cmd is a stand-in that remembers what was added."""
    write_script(root / "/usr/bin/firewall-cmd", """\
case $* in
*--query-*) grep -qxF -- "$(echo "$*" | sed s/query/add/)" /run/firewall ;;
*) echo "$*" >> /run/firewall ;;
esac""")
    tls = {key: str(path) for key, path in lab.ca.issue("web01", "node").tls().items()}
    files = json.dumps(tls, separators=(", ", " => "))
    manifest = root.write("/opt/site.pp", f"""
        Package {{ provider => dnf }}
        class {{ 'rouse': manage_service => false, firewalld_zone => 'work',
                          settings => {{ 'tls' => {files} }} }}""")
    apply = (f"puppet apply --detailed-exitcodes --facts_terminus=memory --strict=error "
             f"--modulepath {TOP}/conf/puppet /opt/{manifest.name}")
    root.run(apply, 2)
    root.run("rpm --query roused; roused --check")
    assert (root / "/run/firewall").read_text().splitlines() == [
        "--reload", "--zone=work --permanent --add-service=rouse",
        "--zone=work --add-service=rouse"]
    root.run(apply, 0)
