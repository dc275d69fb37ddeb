"""The stock `package` and `package-info` with Debian's build of dnf and rpm, in a scratch root."""

import pytest

from harness import write

ACL = "[allow alice]\nwho = alice\ngroups = all\nactions = package, package-info\n"
SPEC = """\
Name: {name}
Version: {version}
Release: 1
Summary: x
License: x
{extra}
%description
x
%install
mkdir -p %{{buildroot}}/opt
printf {version} > %{{buildroot}}/opt/{file}
%files
/opt/{file}
"""


class Fedora:
    def __init__(self, lab, sandbox):
        self.lab, self.root = lab, sandbox.scratch_root()
        self.archive = lab.directory("archive")
        (self.root / "etc/debian_version").unlink()
        write(self.root / "etc/dnf/vars/releasever", "1")
        self.add_source("here", self.archive)
        self.client = lab.node(acl=ACL, listener={"stock_actions": "package, package-info"},
                               wrapper=["chroot", self.root]).client()

    def add_source(self, name, path):
        write(self.root / f"etc/yum.repos.d/{name}.repo",
              f"[{name}]\nname=x\nbaseurl=file://{path}\ngpgcheck=0\nskip_if_unavailable=1\n")

    def publish(self, name, version, extra="", architecture="noarch"):
        file = name if architecture == "noarch" else f"{name}.{architecture}"
        spec = self.lab.write("x.spec",
                              SPEC.format(name=name, version=version, extra=extra, file=file))
        self.lab.run(["rpmbuild", "-bb", "--target", architecture,
                      "--define", f"_rpmdir {self.archive}",
                      "--define", f"_tmppath {self.lab.dir}", spec]).check()
        self.lab.run(["createrepo_c", self.archive]).check()

    def info(self, name="demo"):
        return self.client.start("package-info", params={"name": name}).stdout.strip()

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
    assert fedora.info() == "demo: installed 1-1, candidate 1-1"
    fedora.lab.run(["chroot", fedora.root, "dnf", "--refresh", "makecache"]).check()
    assert fedora.info() == "demo: installed 1-1, candidate 2-1"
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


def test_each_architecture_has_one_name(lab, sandbox):
    fedora = Fedora(lab, sandbox)
    for architecture in ("x86_64", "i686"):
        fedora.publish("lib", "1", architecture=architecture)

    def step(op, name):
        return fedora.do(op, name)[0], *sorted(p.suffix for p in fedora.root.glob("opt/lib.*"))

    assert step("install", "lib:i686") == ("changed", ".i686")
    assert step("install", "lib") == ("changed", ".i686", ".x86_64")
    assert step("remove", "lib:x86_64") == ("failed", ".i686", ".x86_64")
    assert step("remove", "lib") == ("changed", ".i686")
    assert step("remove", "lib") == ("ok", ".i686")
    assert step("remove", "lib:i686") == ("changed",)
