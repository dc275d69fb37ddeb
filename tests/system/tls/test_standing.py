"""Whether a caller who was recorded earlier still counts as trusted: Good, Revoked or Unknown."""

import dataclasses
import signal

import pytest

from harness import ADDRESS, BUILD, Client, free_port, kill, wait_until, write
from harness.basics import copy_roused
from harness.processes import descendants


class Driver:
    """tests/harness/standings.c, with its own copies of the CAs' files."""

    def __init__(self, lab, *cas, serials=0, crl=None):
        home = lab.directory("driver")
        self.ca, self.crl, self.port = home / "ca.pem", home / "crl.pem", free_port()
        self.install(*cas)
        self.identity = cas[0].issue("web01", "node")
        copy_roused(home)
        program = write(home / "standings", (BUILD / "tests/standings").read_bytes(), 0o755)
        self.process = lab.spawn(
            [program, f"{ADDRESS}:{self.port}", self.ca, self.identity.cert, self.identity.key,
             crl or self.crl, home, serials], env=lab.sanitizer_env(to_stderr=True))
        wait_until(self.lines, "the driver to start")

    def install(self, *cas):
        write(self.ca, b"".join(ca.cert.read_bytes() for ca in cas))
        write(self.crl, b"".join(ca.crl.read_bytes() for ca in cas))

    def lines(self):
        return [line.strip() for line in self.process.stdout.split("\n")[:-1]]

    def call(self, identity):
        """Returns the first line in which that caller appears."""
        count = len(self.lines()[-1])
        identity = dataclasses.replace(identity, ca=self.identity.ca)
        with Client(ADDRESS, self.port, "web01", identity).connect():
            return wait_until(lambda: [line for line in self.lines() if len(line) > count])[0]

    def expect(self, wanted, after):
        """Waits for the answers that follow the first, unknown, ones."""
        seen = len(self.lines())
        after()
        wait_until(lambda: len(self.lines()) > seen + 1 and self.lines()[-1] == wanted,
                   f"the standings {wanted[:20]}")
        assert set(self.lines()[seen]) == {"U"}

    def reload(self, wanted):
        self.expect(wanted, lambda: self.process.signal(signal.SIGHUP))

    def stop(self):
        self.process.signal(signal.SIGTERM)
        self.process.check(0)


def test_a_serial_is_revoked_only_by_its_own_ca(lab):
    other = lab.other_ca()
    alice, bob, carol = lab.identity("alice"), lab.identity("bob"), other.issue("carol")
    driver = Driver(lab, lab.ca, other)
    assert [driver.call(who) for who in (alice, bob, carol)] == ["G", "GG", "GGG"]
    lab.ca.revoke(bob, carol)
    driver.install(lab.ca, other)
    driver.reload("GRG")
    wait_until(lambda: len(descendants(driver.process.pid)) == 1, "the old front to end")
    [front] = descendants(driver.process.pid)
    driver.expect("GRG", lambda: kill(front.pid))
    driver.stop()


@pytest.mark.parametrize("crl", [None, "none"])
def test_removing_a_ca_revokes_its_callers(lab, crl):
    namesake = lab.other_ca(lab.ca.name)
    driver = Driver(lab, lab.ca, namesake, crl=crl)
    driver.call(lab.identity("alice"))
    driver.call(namesake.issue("bob"))
    driver.install(lab.ca)
    driver.reload("GR")
    driver.stop()


@pytest.mark.parametrize("in_bundle", [True, False], ids=["in the bundle", "sent by the caller"])
def test_a_caller_falls_with_its_intermediate(lab, in_bundle):
    middle = lab.other_ca("Middle CA", parent=lab.ca)
    callers = [lab.identity("alice"), middle.issue("bob"), middle.issue("carol")]
    for each in callers[1:]:
        write(each.cert, each.cert.read_bytes() + middle.cert.read_bytes())
    driver = Driver(lab, lab.ca)

    def install():
        driver.install(lab.ca, middle)
        write(driver.ca, (middle if in_bundle else lab.ca).cert.read_bytes())

    driver.call(callers[0])
    install()
    driver.reload("G")
    assert [driver.call(each) for each in callers[1:]] == ["GG", "GGG"]
    middle.revoke(callers[1])
    install()
    driver.reload("GRG")
    lab.ca.revoke(middle)
    install()
    driver.reload("GRR")
    driver.stop()


@pytest.mark.parametrize("damage", ["removed", "garbled", "expired"])
def test_nothing_is_known_while_the_crl_is_unusable(lab, damage):
    driver = Driver(lab, lab.ca)
    driver.call(lab.identity("alice"))
    if damage == "removed":
        driver.crl.unlink()
    elif damage == "garbled":
        write(driver.crl, "nonsense\n")
    else:
        lab.ca.write_crl(driver.crl, days=(-9, -1))
    seen = len(driver.lines())
    driver.reload("U")
    wait_until(lambda: len(driver.lines()) >= seen + 3, "the new front's answer")
    assert set(driver.lines()[seen:]) == {"U"}
    lab.ca.write_crl(driver.crl)
    driver.process.signal(signal.SIGHUP)
    wait_until(lambda: driver.lines()[-1] == "G", "the mended CRL")
    driver.stop()


def test_thousands_of_serials_without_an_issuer_are_judged_by_every_crl(lab):
    other = lab.other_ca()
    driver = Driver(lab, lab.ca, other, serials=5000)
    wait_until(lambda: driver.lines()[-1] == "G" * 5000, "the first answers")
    lab.ca.revoked.update([2, 0x80, 4999])
    other.revoked.add(0x100)
    for ca in (lab.ca, other):
        ca.write_crl()
    driver.install(lab.ca, other)
    revoked = lab.ca.revoked | other.revoked
    driver.reload("".join("GR"[serial in revoked] for serial in range(1, 5001)))
    driver.stop()
