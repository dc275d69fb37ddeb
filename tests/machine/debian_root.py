"""A throwaway copy of the minimal Debian that `prepare` made."""

import shutil

from harness import TOP, write, write_script

LONG = 1800


class DebianRoot:
    def __init__(self, lab, sandbox):
        self.lab = lab
        self.path = sandbox.scratch_root(TOP / "build-machine/root")
        write_script(self.path / "usr/sbin/policy-rc.d", "exit 101")
        for name in ("rouse", "roused"):
            [package] = (TOP / "build-package").glob(f"{name}_*.deb")
            shutil.copy(package, self.path / f"opt/{name}.deb")

    def write(self, path, content, mode=0o644):
        return write(self.path / path.lstrip("/"), content, mode)

    def read(self, path):
        return (self.path / path.lstrip("/")).read_text()

    def has(self, path):
        return (self.path / path.lstrip("/")).exists()

    def spawn(self, script):
        return self.lab.spawn(["chroot", self.path, "bash", "-ec", f"cd; {script}"],
                              env={"HOME": "/root", "DEBIAN_FRONTEND": "noninteractive"})

    def run(self, script, status=0):
        return self.spawn(script).wait(LONG).check(status)

    def install(self, packages):
        return self.run(f"apt-get install -y --no-install-recommends {packages}")

    def make_upgrade(self):
        """/opt/newer.deb: the same roused under a later version."""
        self.run("dpkg-deb -R /opt/roused.deb /opt/newer; "
                 "sed -i '/^Version:/s/$/+1/' /opt/newer/DEBIAN/control; dpkg-deb -b /opt/newer")
