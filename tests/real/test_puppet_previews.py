"""Previews, applies and failures, with a real puppetserver and three real agents."""

import re

import pytest

from harness import write
from harness.previews import ACL
from harness.puppet import SLOW

WEB = [f"web{n:02}.example.test" for n in (1, 2, 3)]
MANIFEST = """\
file {{ '{dir}/motd': content => "new greeting\\n" }}
file {{ '{dir}/name': content => "${{trusted[certname]}}\\n", notify => Exec['reload'] }}
file {{ '{dir}/key': content => Sensitive('hunter2') }}
file {{ '{dir}/quiet': content => 'hunter3', show_diff => false }}
exec {{ 'reload': command => '/bin/true', refreshonly => true }}
"""


@pytest.fixture
def admin(lab, puppet):
    return lab.admin(identity=puppet.agent("alice", pp_auth_role="operator").identity)


@pytest.fixture
def configure(puppet):
    """Adds a line to an agent's puppet.conf for this test."""
    saved = {}

    def add(name, line):
        path = puppet.agent(name).confdir / "puppet.conf"
        write(path, f"{saved.setdefault(path, path.read_text())}{line}\n")

    yield add
    for path, text in saved.items():
        write(path, text)


def rouse(admin, *arguments):
    return admin.run(*arguments, timeout=SLOW)


def brief(result):
    return [(each["resource"].rpartition("/")[2].rstrip("]"), each.get("property"), each["status"])
            for each in result["events"]]


def test_preview_apply_and_a_change_that_nobody_reviewed(lab, puppet, admin, configure):
    configure(WEB[0], "show_diff = true")
    etc = lab.directory("etc")  # each node sees a directory of its own there
    for name in WEB:
        for file in ("motd", "name", "key", "quiet"):
            own = lab.write(f"{name[:5]}/{file}", "old text\n").parent
        puppet.agent(name).node(lab, acl=ACL, wrapper=[
            "unshare", "--mount", "sh", "-c", f'mount --bind {own} {etc} && exec "$@"', "-"])
    lab.write("web03/motd", "edited by hand\n")
    manifest = MANIFEST.format(dir=etc)
    puppet.manifest(manifest)

    shown = rouse(admin, "run", "@all", "--noop", "--diff", "--detailed-exit").check(3)
    view = re.sub(r"\w.*'{sha256}.{8}'.*'{sha256}.{8}'", "SUMS",
                  re.sub("  +", "  ", shown.stdout.replace(str(etc), "")))
    assert view == """\
web[01-03].example.test: ok: 4 resources pending

File[/name] content  web[01-03].example.test, each its own; for example web01.example.test:
  -old text
  +web01.example.test
File[/key] content  web[01-03].example.test
  current_value [redacted], should be [redacted]
File[/quiet] content  web[01-03].example.test
  SUMS
Exec[reload] would restart  web[01-03].example.test
File[/motd] content  web[01-02].example.test
  -old text
  +new greeting
File[/motd] content  web03.example.test
  -edited by hand
  +new greeting
"""
    assert "12 changes and 3 restarts pending" in shown.stderr
    preview = admin.json("show", "last")
    result = preview.results[WEB[0]]
    assert brief(result) == [*((file, "content", "pending") for file in
                               ("motd", "name", "key", "quiet")),
                             ("Exec[reload", "refresh", "pending")]
    assert (result["events"][0]["line"], result["events"][0]["file"][-7:]) == (1, "site.pp")
    assert "hunter" not in preview.stdout + shown.stdout
    report = (puppet.agent(WEB[0]).vardir / "state/last_run_report.yaml").read_text()
    assert f"\njob_id: {result['job']}\n" in report

    # Although its puppet.conf asks for diffs, this job does not.
    applied = rouse(admin, "apply", result["job"], WEB[0], "--json").check()
    assert applied.result["outcome"] == "changed" and "old text" not in applied.stdout
    assert brief(applied.result)[-1] == ("Exec[reload", "refresh", "changed")

    puppet.manifest(manifest + f"file {{ '{etc}/surprise': content => '' }}")
    stopped = rouse(admin, "apply", result["job"], *WEB[1:], "--canary", 1, "--json").check(1)
    assert stopped.outcomes == {WEB[1]: "failed", WEB[2]: "skipped"}
    assert stopped.results[WEB[1]]["message"] == f"not in the preview: File[{etc}/surprise]"
    assert (lab.dir / "web03/motd").read_text() == "edited by hand\n"


def test_failures_are_named_once_with_their_cause(lab, puppet, admin):
    for name in WEB:
        puppet.agent(name).node(lab, acl=ACL)
    puppet.manifest("nonesuch()")
    shown = rouse(admin, "run", "@all").check(1)
    assert shown.stdout.count("Unknown function") == shown.stderr.count("Unknown function") == 1
    assert "Catalog failed  web[01-03].example.test\n    Unknown function: 'nonesuch'" in (
        shown.stdout)

    puppet.manifest(f"""
        file {{ '{lab.dir}/after': content => '', require => Exec['migrate'] }}
        file {{ '{lab.dir}/untagged': content => '', tag => 'later' }}
        exec {{ 'migrate': command => '/bin/sh -c "echo table is locked; exit 1"' }}
        exec {{ 'secret': command => Sensitive('/bin/sh -c "echo hunter2; exit 1"') }}""")
    shown = rouse(admin, "run", WEB[0], "--skip-tag", "later").check(1)
    view = shown.stdout.partition("\nExec[migrate] failed  site.pp:4  ")[2]
    assert view.index("\n    table is locked\n") < view.index("/after] skipped")
    assert "untagged" not in view and "hunter2" not in admin.json("show", "last").stdout


def test_no_false_success(lab, puppet, admin, configure):
    agent = puppet.agent(WEB[0])
    agent.node(lab, acl=ACL)

    def run(*flags):
        return rouse(admin, "run", WEB[0], "--json", *flags).result

    def last_run():
        return admin.json("status", WEB[0]).result["info"]["last_run"]["outcome"]

    (lab.dir / "loop").symlink_to("loop")
    puppet.manifest(f"tidy {{ '{lab.dir}/loop/x': recurse => true }}")
    result = run()
    assert (result["outcome"], result["exit_code"]) == ("failed", 0)
    assert result["message"] == f"Tidy[{lab.dir}/loop/x] failed"

    puppet.manifest(f"file {{ '{lab.dir}/mark': content => '' }}")
    agent.puppet("agent", "--test", "--noop").check()
    assert last_run() == "failed"

    configure(WEB[0], "noop = true")
    result = run()
    assert (result["outcome"], last_run()) == ("held", "failed")
    assert "--no-noop" in result["message"] and brief(result) == [("mark", "ensure", "pending")]
    assert (run("--no-noop")["outcome"], last_run()) == ("changed", "changed")
