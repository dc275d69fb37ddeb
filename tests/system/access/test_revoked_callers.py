"""Revoking a certificate ends the jobs that wait, and the hold that stands, in its name."""

import json
import time

import pytest

from harness import ALLOW_ALICE, is_free, job_id, wait_until, write
from harness.saboteur import Call, Saboteur

ACL = ALLOW_ALICE.replace("= alice", "= alice, bob").replace("= *\n", "= *, crl, hold\n", 1)
HOUR_MS = 3600000
WAYS = ["file", "push", "while down"]


class Site:
    """A node on which bob's key is about to be revoked."""

    def __init__(self, lab, **more):
        self.lab, self.gate, self.lock = lab, lab.gate(), lab.write("engine.lock", "")
        self.notes, self.crl = lab.write("notes", ""), lab.write("crl", lab.ca.crl.read_bytes())
        note = f"echo $ROUSE_JOB >> {self.notes}"
        self.node = lab.node(acl=ACL, tls={"crl": self.crl}, **more, actions={
            "note": note, "run": {"command": lab.script("run", f"{note}; {self.gate.command}"),
                                  "lock_file": self.lock}})
        self.alice, self.bob = self.node.client(), self.node.client("bob")

    def revoke_bob(self, way):
        if way == "while down" and self.node.running:
            self.node.stop()
        crl = self.lab.ca.revoke(self.lab.identity("bob"))
        if way == "push":
            self.lab.admin().run("push-crl", crl, "web01").check(0)
        else:
            write(self.crl, crl.read_bytes())
        if way == "while down":
            self.node.start()

    def ask(self, op, **members):
        """As alice, whose connection is cut too when the front is replaced."""
        def answer():
            try:
                return self.alice.request(op, **members)
            except OSError:
                return None

        return wait_until(answer, f"an answer to {op}")

    def assert_ended_unrun(self, job):
        wait_until(lambda: self.ask("show", job=job)["outcome"] != "running", "the job to end", 20)
        result = self.ask("show", job=job)
        assert result["outcome"] in ("denied", "untrusted") and "revoked" in result["message"]
        assert job not in self.ran()

    def assert_hold_ends(self):
        wait_until(lambda: "hold" not in self.ask("status")["info"], "the hold to end", 20)
        wait_until(lambda: is_free(self.lock), "the engine's lock")

    def ran(self):
        return self.notes.read_text().split()


@pytest.fixture
def site(lab):
    return Site(lab)


@pytest.mark.parametrize("way", WAYS)
def test_a_delayed_job_and_a_hold_end_and_nobody_elses_do(lab, site, way):
    renewed = site.node.client(lab.ca.issue("bob"))
    stolen, *others = (client.start("note", wait=False, delay_ms=HOUR_MS)["job"]
                       for client in (site.bob, renewed, site.alice))
    site.bob.request("hold", job=job_id(), reason="mine", for_ms=7 * 24 * HOUR_MS)
    assert not is_free(site.lock)
    site.revoke_bob(way)
    site.assert_ended_unrun(stolen)
    site.assert_hold_ends()
    assert {job["job"] for job in site.ask("status")["info"]["queue"]} == set(others)
    assert [line["caller"] for line in site.node.audit()
            if line["event"] == "result" and line["job"] == stolen] == ["bob"]
    site.node.restart()
    site.assert_ended_unrun(stolen)


@pytest.mark.parametrize("way", WAYS)
def test_a_queued_job_ends_and_the_run_that_it_shared_goes_ahead(site, way):
    first = site.alice.start(wait=False)["job"]
    site.gate.wait()
    stolen, honest = (client.start(wait=False)["job"] for client in (site.bob, site.alice))
    site.revoke_bob(way)
    site.assert_ended_unrun(stolen)
    site.gate.open()
    assert site.ask("show", job=honest, wait=True)["outcome"] == "ok"
    assert site.ran() == [first, honest]


def test_a_job_that_fell_due_while_the_node_was_down_does_not_start_with_it(site):
    stolen, honest = (client.start("note", wait=False, delay_ms=2000)["job"]
                      for client in (site.bob, site.alice))
    site.node.stop()
    time.sleep(2)
    site.revoke_bob("while down")
    assert site.ask("show", job=honest, wait=True)["outcome"] == "ok"
    site.assert_ended_unrun(stolen)


def test_a_waiting_job_does_not_start_while_the_crl_is_unusable(site):
    site.alice.start(wait=False)
    site.gate.wait()
    stolen = site.bob.start(wait=False)["job"]
    write(site.crl, "not a CRL\n")
    site.node.wait_log("ERROR")
    site.gate.open()
    wait_until(lambda: any(line["event"] == "result" for line in site.node.audit()), "its turn")
    site.revoke_bob("file")
    site.assert_ended_unrun(stolen)


def test_records_in_format_1_are_revoked_too(lab, site):
    """They have the certificate's serial number, and nothing about its issuer."""
    def store(caller, *lines, **members):
        job, number = job_id(), lab.identity(caller).serial
        header = {"type": "job", "format": 1, "job": job, "accepted_at": now, "local": False,
                  "caller": caller, "role": "", "address": "192.0.2.7",
                  "serial": number.to_bytes((number.bit_length() + 7) // 8, "big").hex().upper()}
        write(site.node.state_dir / "open" / job,
              "".join(f"{json.dumps(line)}\n" for line in ({**header, **members}, *lines)), 0o600)
        return job

    now = int(time.time() * 1000)
    site.node.stop()
    stolen, honest = (store(caller, action="note", params={}, values={}, explicit=False,
                            reboots=False, due_at=now - 1000) for caller in ("bob", "alice"))
    store("bob", {"type": "expiry", "at": now + HOUR_MS, "steady_ms": 5, "boot_id": "earlier"},
          action="hold", reason="mine")
    site.revoke_bob("while down")
    assert site.ask("show", job=honest, wait=True)["outcome"] == "ok"
    site.assert_ended_unrun(stolen)
    site.assert_hold_ends()


def test_a_job_that_could_not_fork_does_not_start_once_revoked(lab):
    saboteur = Saboteur(lab)
    site = Site(lab, env=saboteur.env)
    with saboteur.no_pids(Call.EXEC_FORK):
        job = site.bob.start("note", wait=False)["job"]
        saboteur.wait_for_failure()
        site.revoke_bob("file")
        site.node.wait_log("a new front is in service")
    site.assert_ended_unrun(job)


@pytest.mark.parametrize("way", ["file", "while down"])
def test_a_hold_goes_by_the_certificate_that_last_extended_it(lab, site, way):
    hold = {"job": job_id(), "reason": "deploy", "for_ms": HOUR_MS}
    assert site.node.client(lab.ca.issue("bob")).request("hold", **hold)["outcome"] == "ok"
    assert site.bob.request("hold", **hold, renew=True)["outcome"] == "ok"
    site.revoke_bob(way)
    wait_until(lambda: "hold" not in site.ask("status")["info"], "the hold to end")
