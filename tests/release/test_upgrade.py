"""The last release's programs leave their work behind, and this version's take it over."""

import pytest

from harness import ALLOW_ALICE, ROUSE, ROUSE_CA, ROUSED, Identity, is_free, wait_until
from harness.basics import RELEASED_ROUSE, RELEASED_ROUSE_CA, RELEASED_ROUSED

ACL = ALLOW_ALICE.replace("= alice", "= alice, bob, carol").replace("= *\n", "= *, crl, hold\n", 1)


class Site:
    """One node and its admins, all on the last release until .upgrade()."""

    def __init__(self, lab):
        self.lab, self.gate, self.lock = lab, lab.gate(), lab.write("engine.lock", "")
        self.notes = lab.write("notes", "")
        note = f"echo $ROUSE_JOB >> {self.notes}"
        self.crl = lab.write("node-crl.pem", lab.ca.crl.read_bytes())
        self.node = lab.node(start=False, acl=ACL, tls={"crl": self.crl}, actions={
            "run": {"command": lab.script("run", note), "lock_file": self.lock},
            "quick": f"{note}; echo done",
            "slow": f"{note}; echo before; {self.gate.command}; echo after"})
        self.node.program = RELEASED_ROUSED
        self.node.start()
        self.admins = self.alice, self.bob, self.carol = [
            lab.admin(name) for name in ("alice", "bob", "carol")]
        for admin in self.admins:
            admin.program = RELEASED_ROUSE

    def upgrade(self):
        self.node.program = ROUSED
        self.node.restart()
        for admin in self.admins:
            admin.program = ROUSE

    def ran(self):
        return self.notes.read_text().split()


@pytest.fixture
def site(lab):
    return Site(lab)


def job_of(process):
    return process.check(0).summary["job"]


def test_jobs_a_hold_and_a_pushed_crl_outlast_an_upgrade(lab, site):
    alice = site.alice
    alice.run("push-crl", lab.ca.revoke(site.bob.identity), "web01").check(0)
    ended = job_of(alice.json("do", "quick", "web01"))
    running = job_of(alice.json("do", "slow", "web01", "--no-wait"))
    site.gate.wait()
    delayed = job_of(alice.json("do", "quick", "web01", "--in", "1h"))
    hold = job_of(alice.json("hold", "web01", "--reason", "deploy"))
    site.upgrade()

    assert site.bob.json("ping", "web01").result["outcome"] == "untrusted"
    status = alice.json("status", "web01").result["info"]
    assert [job["job"] for job in status["running"]] == [running]
    assert [job["job"] for job in status["queue"]] == [delayed]
    assert 3_300_000 < status["queue"][0]["due_ms"] <= 3_600_000
    assert (status["hold"]["job"], status["hold"]["reason"]) == (hold, "deploy")
    assert site.carol.json("run", "web01").result["outcome"] == "held" and not is_free(site.lock)
    assert all(job in alice.run("jobs").check(0).stdout for job in (ended, running, delayed, hold))

    assert alice.json("show", ended).result["stdout"] == "done\n"
    assert site.node.client().start("quick", job=ended).stdout == "done\n"
    site.gate.open()
    result = alice.json("show", running, "--follow").result
    assert (result["outcome"], result["stdout"]) == ("ok", "before\nafter\n")
    assert alice.json("cancel", delayed).result["outcome"] == "cancelled"
    alice.run("release", "web01").check(0)
    wait_until(lambda: is_free(site.lock), "the old keeper to let go")
    retried = job_of(alice.json("retry", delayed, "--in", "0"))
    assert alice.json("show", retried, "--follow").result["outcome"] == "ok"
    assert site.ran() == [ended, running, retried]


def test_a_delayed_job_and_a_queued_one_run_once_after_an_upgrade(site):
    site.node.configure(actions={"slow": {"command": site.node.dir / "slow.sh", "concurrency": 1}})
    client = site.node.restart().client()
    running, queued = (client.start("slow", wait=False)["job"] for _ in range(2))
    site.gate.wait()
    delayed = client.start("quick", wait=False, delay_ms=2000)["job"]
    site.upgrade()
    site.gate.open()
    for job in (running, queued, delayed):
        assert client.request("show", job=job, wait=True)["outcome"] == "ok"
    assert sorted(site.ran()) == sorted([running, queued, delayed])


def test_a_run_of_the_last_release_can_be_cancelled(site):
    running = job_of(site.alice.json("do", "slow", "web01", "--no-wait"))
    site.gate.wait()
    site.upgrade()
    assert site.alice.json("cancel", running).result["outcome"] == "cancelled"
    wait_until(lambda: not site.node.keepers(), "the old keeper to end")


def test_a_ca_of_the_last_release_goes_on_issuing_and_revoking(lab):
    def ca(program, *words):
        return lab.run([program, *words]).check(0)

    def identity(name):
        return Identity(name, lab.dir / f"{name}.pem", lab.dir / f"{name}.key",
                        lab.dir / "rouse-ca/ca.pem", lab.dir / "rouse-ca/crl.pem")

    def outcome(name):
        return lab.admin(name, identity=identity(name)).json("ping", "web01").result["outcome"]

    for words in ("init", "issue --node web01", "issue --admin bob", "issue --admin carol",
                  "revoke carol"):
        ca(RELEASED_ROUSE_CA, *words.split())
    assert ca(ROUSE_CA, "list").stdout == ca(RELEASED_ROUSE_CA, "list").stdout
    lab.node(identity=identity("web01"), acl=ACL)
    assert outcome("bob") == "ok"
    ca(ROUSE_CA, "issue", "--admin", "alice")
    ca(ROUSE_CA, "revoke", "bob")
    wait_until(lambda: outcome("bob") == "untrusted", "the revocation")
    assert (outcome("alice"), outcome("carol")) == ("ok", "untrusted")


def test_a_comparison_says_which_hosts_need_a_newer_listener(lab, site):
    lab.node("web02")
    done = lab.admin("alice").json("run", "web01", "web02", "--where", "cpus>0")
    assert done.outcomes == {"web01": "invalid", "web02": "ok"} and site.ran() == []
    assert "needs a newer listener" in done.stdout


def test_new_commands_work_on_a_released_node_or_say_that_they_need_a_newer(site):
    site.bob.run("do", "quick", "web01").check()
    site.bob.run("do", "quick", "web01", "--in", "1h").check()
    site.bob.run("hold", "web01", "--reason", "deploy").check()
    alice = site.alice
    alice.program = ROUSE
    for words in (["log"], ["disable", "--reason", "bad disk"], ["enable"]):
        assert "needs a newer listener" in alice.json(*words, "web01").check(1).result["message"]
    assert "cancelled 2 jobs" in alice.run("cancel", "--by", "bob", "web01").check().stdout
    site.node.set_acl(ACL.replace("crl, hold", "audit, disable"))
    site.upgrade()
    assert [(line["op"], line["action"], line["outcome"])
            for line in alice.json("log", "web01", "--by", "bob").check().lines[:-2]] == [
        ("start", "quick", "ok"), ("start", "quick", "cancelled"), ("hold", "hold", "ok")]
    alice.run("disable", "web01", "--reason", "bad disk").check()
    site.bob.program = RELEASED_ROUSE
    assert "disabled: by alice: bad disk" in site.bob.run("status", "web01").check().stdout
