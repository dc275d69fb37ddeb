"""An executable source that is down or slow, and inventory values that cannot be used."""

import os
import time

import pytest


class Source:
    """Prints `.answer`, and then does what `.ending` says."""

    def __init__(self, lab):
        self.answer = lab.write("answer", '{"web": ["web1", "web2"]}')
        self.ending, self._runs = lab.write("ending", ""), lab.write("runs", "")
        self.path = lab.script("source",
                               f"echo >> {self._runs}; cat {self.answer}; . {self.ending}")
        os.utime(self.path, (0, 0))

    @property
    def runs(self):
        return len(self._runs.read_text())


@pytest.fixture
def source(lab):
    return Source(lab)


@pytest.fixture
def admin(lab, source):
    return lab.admin(trigger={"inventory": source.path})


def make_older(admin, seconds):
    [saved] = (admin.state_dir / "inventory").iterdir()
    os.utime(saved, (time.time() - seconds,) * 2)
    return saved


def test_a_named_host_needs_no_source_but_a_group_does(lab, source):
    lab.node("web01", groups=["web"], actions={"greet": "echo hello"})
    admin = lab.admin()
    site = lab.write("site", "[prod:children]\nrole_web\n")
    sources = ["-i", admin.inventory, "-i", source.path, "-i", site]
    source.ending.write_text("exit 1")
    done = admin.json("do", "greet", *sources, "web01")
    assert done.outcomes == {"web01": "ok"}
    assert "failed with exit status 1; going on without it" in done.stderr
    for targets in (["@web"], ["web01", "-x", "@web"], ["--groups"]):
        assert "failed with exit status 1" in admin.run("list", *sources, *targets).check(2).stderr


@pytest.mark.parametrize("ending, cause", [("exit 3", "exit status 3"), ("echo '{'", "bad JSON")])
def test_the_last_good_answer_stands_in_and_says_its_age(admin, source, ending, cause):
    admin.run("list", "@web").check()
    assert make_older(admin, 3 * 3600).stat().st_mode & 0o777 == 0o600
    source.answer.write_text('{"web": ["half"]}')
    source.ending.write_text(ending)
    for _ in range(2):
        listed = admin.run("list", "@web").check()
        assert listed.stdout.split() == ["web1", "web2"]
        assert cause in listed.stderr and "last good answer, which is 3h old" in listed.stderr
    source.ending.write_text("")
    mended = admin.run("list", "@web").check()
    assert (mended.stdout, mended.stderr) == ("half\n", "")


def test_a_named_host_does_not_wait_long_for_its_address(admin, source):
    source.answer.write_text("web1 address=192.0.2.1\n")
    admin.run("list", "web1").check()
    source.ending.write_text("sleep 600")
    listed = admin.run("list", "--json", "web1").check()
    assert '"192.0.2.1"' in listed.stdout and "did not finish within 2s" in listed.stderr


def test_an_answer_that_is_cut_short_or_another_sites_is_not_used(admin, source):
    source.answer.write_text("web1\nweb2\n")
    admin.run("list", "@all").check()
    source.ending.write_text("exit 1")
    admin.run("list", "@all", env={"PUPPETDB_URL": "https://other.test"}).check(2)
    admin.run("list", "@all").check()
    saved = make_older(admin, 0)
    saved.write_text(saved.read_text().removesuffix("web2\n"))
    admin.run("list", "@all").check(2)


@pytest.mark.parametrize("variable", ["AWS_PROFILE", "CLOUDSDK_CORE_PROJECT", "KUBECONFIG"])
def test_each_account_has_its_own_saved_answer(admin, source, variable):
    def listed(account, **others):
        return admin.run("list", "@all", env={variable: account, **others}).check().stdout.split()

    admin.configure(trigger={"inventory_cache": "1h"})
    assert listed("live") == ["web1", "web2"]
    source.answer.write_text("trial1\n")
    assert listed("trial") == ["trial1"]
    source.ending.write_text("exit 1")
    assert listed("live", SSH_TTY="/dev/pts/7") == ["web1", "web2"]
    admin.run("list", "@all", env={variable: "third"}).check(2)


@pytest.mark.parametrize("days, kept", [(89, 2), (91, 1)])
def test_answers_that_nothing_renews_are_removed(admin, days, kept):
    admin.run("list", "@all", env={"AWS_ACCESS_KEY_ID": "expired"}).check()
    saved = make_older(admin, days * 86400)
    admin.run("list", "@all").check()
    assert len(list(saved.parent.iterdir())) == kept


def test_the_cache_spares_a_slow_source(admin, source):
    def runs_after_listing():
        assert admin.run("list", "@web").check().stdout.split() == ["web1", "web2"]
        return source.runs

    assert [runs_after_listing(), runs_after_listing()] == [1, 2]
    admin.configure(trigger={"inventory_cache": "1h"})
    assert runs_after_listing() == 2
    make_older(admin, 3700)
    assert [runs_after_listing(), runs_after_listing()] == [3, 3]
    make_older(admin, -600)
    assert runs_after_listing() == 4
    make_older(admin, 10)
    source.path.touch()
    assert runs_after_listing() == 5


@pytest.mark.parametrize("value, cause", [
    ("rouse_address='{{ mgmt_ip }}'", '"{{ mgmt_ip }}" is a template'),
    ("port=ssh", '"ssh" is not a number'),
    ("rouse_proxy=http://a", "socks5://"),
])
def test_a_host_with_an_unusable_value_is_alone_unreachable(lab, value, cause):
    lab.nodes(["web01", "web02"], groups=["web"], actions={"greet": "echo hello"})
    admin = lab.admin(inventory=f"{lab.inventory()}\n[web]\nweb02 {value}\n")
    assert admin.run("list", "@web").check().stdout.split() == ["web01", "web02"]
    job = admin.json("do", "greet", "@web")
    assert job.outcomes == {"web01": "ok", "web02": "unreachable"}
    assert cause in job.stdout.replace('\\"', '"')
    assert admin.json("retry", "last", "--yes").outcomes == {"web02": "unreachable"}


def test_a_retry_follows_the_corrected_inventory(lab):
    lab.node("web01", actions={"greet": "echo hello"})
    admin = lab.admin(inventory="web01 ansible_host='{{ ip }}'\n")
    assert "web01 cannot be reached" in admin.run("list", "web01").check().stderr
    assert "is a template" in admin.run("doctor", "web01").check(1).stdout
    assert admin.json("do", "greet", "web01").outcomes == {"web01": "unreachable"}
    admin.set_inventory(lab.inventory())
    assert admin.json("retry", "last", "--yes").outcomes == {"web01": "ok"}
