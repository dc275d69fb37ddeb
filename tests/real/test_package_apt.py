"""The stock `package` and `package-info` with real apt and dpkg, in a scratch root."""

import fcntl
import shutil

import pytest

from harness import write

ACL = "[allow alice]\nwho = alice\ngroups = all\nactions = package, package-info\n"


class Debian:
    """A node that has no packages, and one source: what publish() has built."""

    def __init__(self, lab, sandbox):
        self.lab, self.root = lab, sandbox.scratch_root()
        self.archive = lab.directory("archive")
        for emptied in ("etc/apt", "var/lib/apt/lists", "var/lib/dpkg"):
            shutil.rmtree(self.root / emptied)
        for path in ("etc/apt/apt.conf.d", "etc/apt/preferences.d", "var/lib/apt/lists/partial",
                     "var/lib/dpkg/updates", "var/lib/dpkg/info"):
            (self.root / path).mkdir(parents=True)
        write(self.root / "var/lib/dpkg/status", "")
        self.sources = write(self.root / "etc/apt/sources.list",
                             f"deb [trusted=yes] copy:{self.archive} ./\n")
        self.index = {}
        self.client = lab.node(acl=ACL, listener={"stock_actions": "package, package-info"},
                               wrapper=["chroot", self.root]).client()

    def publish(self, name, version, *fields, architecture="all"):
        tree = self.lab.directory("package")
        control = "\n".join([f"Package: {name}", f"Version: {version}",
                             f"Architecture: {architecture}",
                             "Maintainer: x <x@example.com>", "Description: x", *fields, ""])
        name += "" if architecture == "all" else f"-{architecture}"
        write(tree / "DEBIAN/control", control)
        write(tree / "DEBIAN/conffiles", f"/etc/{name}.conf\n")
        write(tree / f"etc/{name}.conf", version)
        write(tree / f"opt/{name}", version)
        deb = self.archive / f"{name}_{version}.deb"
        self.lab.run(["dpkg-deb", "--build", "-Znone", tree, deb]).check()
        digest = self.lab.run(["sha256sum", deb]).check().stdout.split()[0]
        self.index[name] = (f"{control}Filename: ./{deb.name}\nSize: {deb.stat().st_size}\n"
                            f"SHA256: {digest}\n")
        write(self.archive / "Packages", "\n".join(self.index.values()))

    def send(self, op, name):
        return self.client.send("start", action="package", params={"op": op, "name": name})

    def send_until_it_waits(self, op, name):
        job = self.send(op, name)
        while "waiting for" not in job.read_until("output").get("data", "").lower():
            pass
        return job

    def do(self, op, name="demo"):
        return self.send(op, name).finish()

    def info(self, name="demo"):
        reply = self.client.start("package-info", params={"name": name})
        return reply.stdout.strip() if reply["outcome"] == "ok" else reply["outcome"]

    def version(self, name="demo"):
        path = self.root / "opt" / name
        return path.read_text() if path.exists() else None


@pytest.fixture
def debian(lab, sandbox):
    made = Debian(lab, sandbox)
    made.publish("demo", "1", "Provides: virtual")
    return made


def test_install_upgrade_and_remove(debian):
    def steps(*ops):
        return [(debian.do(op)["outcome"], debian.version()) for op in ops]

    assert steps("upgrade", "remove", "install", "upgrade") == [
        ("ok", None), ("ok", None), ("changed", "1"), ("ok", "1")]
    # An edited conffile is what makes dpkg ask a question.
    edited = write(debian.root / "etc/demo.conf", "edited")
    debian.publish("demo", "2")
    assert steps("install", "upgrade", "remove", "remove") == [
        ("ok", "1"), ("changed", "2"), ("changed", None), ("ok", None)]
    assert edited.read_text() == "edited"


def test_only_the_exact_name_is_taken(debian):
    debian.publish("g++", "1")
    for name in ("demo+", "dem.", "de.+", "virtual", "demo-", "demo=1", "demo:all", "demo/x", "d*"):
        assert debian.do("install", name)["outcome"] in ("failed", "invalid"), name
    assert debian.version() is None
    assert debian.do("install", "g++")["outcome"] == "changed"


def test_no_other_package_is_removed(debian):
    debian.publish("user", "1", "Depends: demo")
    debian.publish("rival", "1", "Conflicts: demo")
    assert debian.do("install", "user")["outcome"] == "changed"
    assert "would also change: user" in debian.do("remove").stderr
    assert debian.do("install", "rival")["outcome"] == "failed"
    assert (debian.version(), debian.version("user")) == ("1", "1")


def test_a_dead_source_leaves_an_upgrade_in_doubt(debian):
    write(debian.sources, debian.sources.read_text() + "deb [trusted=yes] copy:/nowhere ./\n")
    assert debian.do("install")["outcome"] == "changed"
    assert "not every source could be asked" in debian.do("upgrade").stderr


@pytest.mark.parametrize("lock", ["var/lib/dpkg/lock-frontend", "var/lib/apt/lists/lock"])
def test_it_waits_for_the_lock(debian, lock):
    with open(debian.root / lock, "w") as held:
        fcntl.lockf(held, fcntl.LOCK_EX)
        job = debian.send_until_it_waits("install", "demo")
        assert debian.version() is None
    assert job.finish()["outcome"] == "changed"


def test_what_the_holder_of_the_lock_installs_is_not_removed(lab, debian):
    debian.publish("user", "1", "Depends: demo")
    assert debian.do("install")["outcome"] == "changed"
    with open(debian.root / "var/lib/dpkg/lock-frontend", "w") as held:
        fcntl.lockf(held, fcntl.LOCK_EX)
        job = debian.send_until_it_waits("remove", "demo")
        lab.run(["chroot", debian.root, "dpkg", "--install", debian.archive / "user_1.deb"],
                env={"DPKG_FRONTEND_LOCKED": "1"}).check()
    assert "would also change: user" in job.finish().stderr
    assert (debian.version(), debian.version("user")) == ("1", "1")


def test_package_info_reads_the_lists_that_the_node_has(lab, debian):
    update = ["chroot", debian.root, "apt-get", "update"]
    lab.run(update).check()
    assert debian.info() == "demo: not installed, candidate 1"
    debian.do("install")
    debian.publish("demo", "2")
    assert debian.info() == "demo: installed 1, candidate 1"
    lab.run(update).check()
    assert (debian.info(), debian.version()) == ("demo: installed 1, candidate 2", "1")
    assert [debian.info(name) for name in ("virtual", "de.o", "demo:all")] == ["failed"] * 3


def test_each_architecture_has_one_name(lab, debian):
    native = lab.run(["dpkg", "--print-architecture"]).stdout.strip()
    lab.run(["chroot", debian.root, "dpkg", "--add-architecture", "mips"]).check()
    for architecture in (native, "mips"):
        debian.publish("lib", "1", "Multi-Arch: same", architecture=architecture)
    debian.publish("game", "1", architecture="mips")

    def step(op, name):
        outcome = debian.do(op, name)["outcome"]
        return outcome, debian.version(f"lib-{native}"), debian.version("lib-mips")

    assert step("install", "lib:mips") == ("changed", None, "1")
    assert debian.info("lib") == "lib: not installed, candidate 1; also has lib:mips"
    assert step("upgrade", "lib") == step("remove", "lib") == ("ok", None, "1")
    assert step("install", "lib") == ("changed", "1", "1")
    for name in (f"lib:{native}", "lib:any", "lib:native", "lib:all"):
        assert step("remove", name) == ("failed", "1", "1"), name
    assert step("remove", "lib") == ("changed", None, "1")
    assert debian.info("lib:mips") == "lib:mips: installed 1, candidate 1"
    assert step("remove", "lib:mips") == ("changed", None, None)

    assert "write game:mips" in debian.do("install", "game").stderr
    assert debian.do("install", "game:mips")["outcome"] == "changed"
    assert "write game:mips" in debian.do("upgrade", "game").stderr
    assert debian.do("install", "demo:mips")["outcome"] == "failed"
