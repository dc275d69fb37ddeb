"""The stock `resource` action with real Puppet, in a throwaway /etc."""

from pathlib import Path

import pytest

from harness import write, write_script

ACL = "[allow alice]\nwho = alice\ngroups = all\nactions = *, resource\n"


@pytest.fixture
def apply(lab, sandbox):
    client = lab.node(acl=ACL, listener={"stock_actions": "resource"}).client()
    return lambda **params: client.start("resource", params=params)


def test_outcomes_are_truthful_and_values_stay_values(lab, apply):
    write(Path("/etc/puppet/puppet.conf"), "[main]\nnoop = true\n")
    path, planted = lab.dir / "motd", lab.dir / "planted"
    content = f"\\', }} file {{ '{planted}': content => \"$facts ${{x}} `id` \u00e9 \\"
    motd = {"type": "file", "name": str(path), "ensure": "file", "content": content, "mode": "0640"}
    assert apply(**motd)["outcome"] == "changed"
    assert (path.read_text(), path.stat().st_mode & 0o777) == (content, 0o640)
    assert not planted.exists()
    assert apply(**motd)["outcome"] == "ok"
    assert apply(**motd, owner="no-such-user")["outcome"] == "failed"
    assert not list(Path("/run").glob("rouse-resource.*"))


def test_a_user_and_a_service(lab, apply):
    assert apply(type="user", name="demo", ensure="present", shell="/bin/false")[
        "outcome"] == "changed"
    assert Path("/etc/passwd").read_text().endswith(":/home/demo:/bin/false\n")
    write_script(Path("/etc/init.d/demo"), f"cd {lab.dir}; [ $1 != start ] || touch up; test -e up")
    assert apply(type="service", name="demo", ensure="running")["outcome"] == "changed"
    assert (lab.dir / "up").exists()


def test_what_is_not_on_the_list_is_refused(lab, apply):
    (lab.dir / "link").symlink_to(lab.dir)
    target = write(lab.dir / "target", "kept")
    for params in ({"type": "exec", "name": "/bin/true"},
                   {"type": "service", "name": "x", "provider": "base"},
                   {"type": "file", "name": str(target), "ensure": "/etc/shadow"},
                   {"type": "file", "name": str(target), "ensure": "file", "mode": "4755"}):
        assert apply(**params)["outcome"] == "invalid", params
    for cause, params in {
        'no "content" here': {"type": "group", "name": "x", "ensure": "present", "content": "x"},
        "needs ensure=": {"type": "file", "name": str(target), "mode": "0600"},
        "at least one": {"type": "service", "name": "x"},
        "without .service": {"type": "service", "name": "x.service", "ensure": "stopped"},
        "named exactly": {"type": "package", "name": "no-such-package-", "ensure": "present"},
        "is a directory": {"type": "file", "name": str(lab.dir), "ensure": "absent"},
    }.items():
        assert cause in apply(**params).stderr, params
    for name in ("link/target", "./target", "/target", "target/", "ca/../target"):
        reply = apply(type="file", name=f"{lab.dir}/{name}", ensure="absent")
        assert f'write "{target}"' in reply.stderr, name
    assert target.read_text() == "kept"


def test_it_respects_a_hold(lab, apply):
    lab.admin().run("hold", "web01", "--reason", "deploy").check()
    assert apply(type="file", name=str(lab.dir / "new"), ensure="file")["outcome"] == "held"
