"""The stock `package` action with Debian's build of dnf and rpm, in a scratch root."""

import pytest

from harness import write

ACL = "[allow alice]\nwho = alice\ngroups = all\nactions = package\n"
SPEC = """\
Name: {name}
Version: {version}
Release: 1
Summary: x
License: x
BuildArch: noarch
{extra}
%description
x
%install
mkdir -p %{{buildroot}}/opt
printf {version} > %{{buildroot}}/opt/{name}
%files
/opt/{name}
"""


class Fedora:
    def __init__(self, lab, sandbox):
        self.lab, self.root = lab, sandbox.scratch_root()
        self.archive = lab.directory("archive")
        (self.root / "etc/debian_version").unlink()
        write(self.root / "etc/dnf/vars/releasever", "1")
        self.add_source("here", self.archive)
        self.client = lab.node(acl=ACL, listener={"stock_actions": "package"},
                               wrapper=["chroot", self.root]).client()

    def add_source(self, name, path):
        write(self.root / f"etc/yum.repos.d/{name}.repo",
              f"[{name}]\nname=x\nbaseurl=file://{path}\ngpgcheck=0\nskip_if_unavailable=1\n")

    def publish(self, name, version, extra=""):
        spec = self.lab.write("x.spec", SPEC.format(name=name, version=version, extra=extra))
        self.lab.run(["rpmbuild", "-bb", "--define", f"_rpmdir {self.archive}",
                      "--define", f"_tmppath {self.lab.dir}", spec]).check()
        self.lab.run(["createrepo_c", self.archive]).check()

    def do(self, op, name="demo"):
        outcome = self.client.start("package", params={"op": op, "name": name})["outcome"]
        path = self.root / "opt/demo"
        return outcome, path.read_text() if path.exists() else None


@pytest.fixture
def fedora(lab, sandbox):
    made = Fedora(lab, sandbox)
    made.publish("demo", "1", "Provides: virtual")
    return made


def test_install_upgrade_and_remove(fedora):
    assert [fedora.do(op) for op in ("upgrade", "install", "upgrade")] == [
        ("ok", None), ("changed", "1"), ("ok", "1")]
    fedora.publish("demo", "2")
    assert [fedora.do(op) for op in ("install", "upgrade")] == [("ok", "1"), ("changed", "2")]
    fedora.add_source("dead", "/nowhere")
    assert fedora.do("upgrade") == ("failed", "2")
    assert [fedora.do("remove"), fedora.do("remove")] == [("changed", None), ("ok", None)]


def test_only_the_named_package_is_touched(fedora):
    for name in ("demo.noarch", "demo-1", "virtual"):
        assert fedora.do("install", name) == ("failed", None), name
    fedora.publish("user", "1", "Requires: demo")
    assert fedora.do("install", "user") == ("changed", "1")
    assert fedora.do("remove") == ("failed", "1")
    assert fedora.do("remove", "user.noarch") == ("failed", "1")
    assert fedora.do("remove", "user") == ("changed", "1")
