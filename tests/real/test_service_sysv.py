"""The stock `service` action on a real daemon, whose init script is in a throwaway /etc."""

from pathlib import Path

import pytest

from harness import alive, wait_until, write_script

INIT_SCRIPT = """\
. /lib/lsb/init-functions
ssd() {{ start-stop-daemon --quiet --pidfile {dir}/pid "$@"; }}
start() {{ ssd --start --background --make-pidfile --startas {dir}/daemon; }}
stop() {{ ssd --stop --retry 5 --remove-pidfile; }}
case $1 in
start | stop) $1 ;;
restart) stop; start ;;
reload) ssd --stop --signal HUP ;;
status) status_of_proc -p {dir}/pid {dir}/daemon demo ;;
esac
"""
DAEMON = """\
trap 'echo reload >> {dir}/events' HUP
env > {dir}/env
echo start >> {dir}/events
for i in $(seq 600); do sleep 1 & wait; done
"""


class Demo:
    def __init__(self, lab):
        self.dir = lab.directory("demo")
        (self.dir / "events").touch()
        write_script(self.dir / "daemon", DAEMON.format(dir=self.dir))
        write_script(Path("/etc/init.d/demo"), INIT_SCRIPT.format(dir=self.dir))
        self.client = lab.node(listener={"stock_actions": "service"}).client()

    def reply(self, op, name="demo"):
        return self.client.start("service", params={"name": name, "op": op})

    def outcomes(self, *ops):
        return [self.reply(op)["outcome"] for op in ops]

    def wait_events(self, *events):
        wait_until(lambda: (self.dir / "events").read_text().split() == [*events], str(events))
        return int((self.dir / "pid").read_text())


@pytest.fixture
def demo(lab, sandbox):
    return Demo(lab)


def test_the_life_of_a_daemon(demo):
    assert demo.outcomes("status", "stop", "try-restart", "reload") == [
        "failed", "ok", "ok", "failed"]
    assert demo.outcomes("restart", "start", "status") == ["changed", "ok", "ok"]
    first = demo.wait_events("start")
    assert alive(first)
    assert "ROUSE_" not in (demo.dir / "env").read_text()
    assert demo.outcomes("reload") == ["changed"]
    assert demo.wait_events("start", "reload") == first
    assert demo.outcomes("try-restart") == ["changed"]
    second = demo.wait_events("start", "reload", "start")
    assert alive(second) and not alive(first)
    assert demo.outcomes("stop") == ["changed"]
    assert not alive(second)


def test_a_script_that_claims_success_is_not_believed(demo):
    write_script(Path("/etc/init.d/demo"), '[ "$1" != status ] || exit 3')
    assert "demo is stopped after start" in demo.reply("start").stderr


def test_a_script_without_status(demo):
    write_script(Path("/etc/init.d/demo"),
                 f'[ "$1" != status ] || {{ echo Usage:; exit 3; }}; echo $1 >> {demo.dir}/did')
    assert demo.outcomes("try-restart", "restart") == ["failed", "changed"]
    assert (demo.dir / "did").read_text() == "restart\n"


def test_aliases_and_absent_services(demo):
    Path("/etc/init.d/alias").symlink_to("demo")
    assert 'write "demo"' in demo.reply("start", "alias").stderr
    assert demo.reply("try-restart", "absent")["outcome"] == "ok"
    assert demo.reply("restart", "absent")["outcome"] == "failed"
    assert demo.outcomes("status") == ["failed"]
