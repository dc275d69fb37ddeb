"""The stock actions on a real listener. systemctl and reboot are recording stand-ins;
tests/real/ has a real daemon, real packages and real Puppet."""

import select
import socket
from pathlib import Path

import pytest

from harness import PATIENCE, TOP, wait_until, write, write_script

EVERYTHING = """\
[allow alice]
who     = alice
groups  = all
actions = *, health, package, reboot, resource, shell
"""
STOCK = ["service", "health", "package", "reboot", "resource", "shell"]

SYSTEMCTL = """\
case $1 in
show)
    case $2/$4 in
    *=Id/web.service) echo Id=nginx.service ;;
    *=Id/*) printf '%s\\n' "Id=$4" ;;
    *=LoadState/nginx.service | *=LoadState/*@*) echo LoadState=loaded ;;
    *=LoadState/*) echo LoadState=not-found ;;
    *=Type/*) echo "Type=$(cat type)" ;;
    *=ActiveState/nginx.service | *=ActiveState/*@* | *=ActiveState/*.timer)
        echo "ActiveState=$(cat state)" ;;
    *) echo ActiveState=inactive ;;
    esac ;;
*)
    printf '%s\\n' "$2 $4" >> calls
    if [ "$2" = stop ]; then echo inactive; else cat becomes; fi > state
    test ! -e refuses ;;
esac
"""


class Machine:
    """A node whose PATH has stand-ins. They run in .dir, and note what they did in "calls"."""

    def __init__(self, lab, sandbox):
        self.dir = lab.directory("machine")
        self.bin = sandbox.tmpfs("/usr/local/sbin")
        self.stand_in("reboot", "echo reboot >> calls")
        self.node = lab.node(acl=EVERYTHING, listener={"stock_actions": STOCK})

    def stand_in(self, name, script):
        write_script(self.bin / name, f"cd {self.dir}\n{script}")

    def do(self, action, **params):
        return self.node.client().start(action, params=params)

    def calls(self):
        path = self.dir / "calls"
        return path.read_text().splitlines() if path.exists() else []


@pytest.fixture
def machine(lab, sandbox):
    return Machine(lab, sandbox)


@pytest.fixture
def systemd(machine, sandbox):
    sandbox.tmpfs("/run/systemd")
    Path("/run/systemd/system").mkdir()
    machine.stand_in("systemctl", SYSTEMCTL)
    for name, value in {"state": "active", "becomes": "active", "type": "simple"}.items():
        write(machine.dir / name, value)
    return machine


@pytest.mark.parametrize("state, expected", [
    ("active", {"start": ("ok", None), "stop": ("changed", "stop"),
                "restart": ("changed", "restart"), "try-restart": ("changed", "try-restart"),
                "reload": ("changed", "reload"), "status": ("ok", None)}),
    ("failed", {"start": ("changed", "start"), "stop": ("ok", None),
                "restart": ("changed", "start"), "try-restart": ("ok", None),
                "reload": ("failed", None), "status": ("failed", None)}),
    ("deactivating", {"stop": ("changed", "stop"), "try-restart": ("ok", None),
                      "status": ("failed", None)}),
])
def test_service_under_systemd(systemd, state, expected):
    for op, (outcome, verb) in expected.items():
        write(systemd.dir / "state", state)
        write(systemd.dir / "calls", "")
        assert systemd.do("service", name="nginx", op=op)["outcome"] == outcome, op
        assert systemd.calls() == ([f"{verb} nginx.service"] if verb else []), op


def test_an_absent_service_is_fine_only_for_try_restart(systemd):
    assert systemd.do("service", name="php8.2-fpm", op="try-restart")["outcome"] == "ok"
    assert "there is no service" in systemd.do("service", name="php8.2-fpm", op="stop").stderr
    assert systemd.calls() == []


def test_a_restart_that_systemd_refuses_fails(systemd):
    write(systemd.dir / "refuses", "")
    assert systemd.do("service", name="nginx", op="restart")["outcome"] == "failed"


@pytest.mark.parametrize("kind, becomes, outcome", [
    ("simple", "failed", "failed"),
    ("simple", "inactive", "failed"),  # a condition of the unit is not met
    ("simple", "activating", "failed"),  # it crashed, and systemd is about to try again
    ("oneshot", "failed", "failed"),
    ("oneshot", "inactive", "changed"),
])
def test_a_service_must_be_up_whatever_systemctl_says(systemd, kind, becomes, outcome):
    write(systemd.dir / "type", kind)
    write(systemd.dir / "becomes", becomes)
    assert systemd.do("service", name="nginx", op="restart")["outcome"] == outcome


def test_no_other_spelling_gets_past_a_deny(systemd):
    systemd.node.set_acl(EVERYTHING + "[deny nginx]\nwho = *\nparam.name = nginx\n")
    wait_until(lambda: systemd.do("service", name="nginx", op="status")["outcome"] == "denied")
    for name in ("nginx.service", "nginx.socket", "web", "ngin*", "ngin?", "ngin\\x78",
                 "/etc/init.d/nginx", "../init.d/nginx", "nginx ", "systemd-reboot", "-nginx"):
        reply = systemd.do("service", name=name, op="restart")
        assert reply["outcome"] in ("invalid", "failed"), name
        assert "there is no service" not in reply.stderr, name
    assert systemd.calls() == []


def test_an_instance_is_named_as_systemd_escapes_it(lab, systemd):
    for text in ("a-b", ".a b", "é+"):
        name = "systemd-cryptsetup@" + lab.run(["systemd-escape", text]).check().stdout.strip()
        assert systemd.do("service", name=name, op="restart").stdout == f"{name}: restart done\n"
        assert systemd.calls()[-1] == f"restart {name}.service"


def test_no_needless_escape_is_a_second_name_for_an_instance(lab):
    texts = [f"a{chr(code)}" for code in range(1, 128)]
    escaped = lab.run(["systemd-escape", "--", *texts]).check().stdout.split()
    spelled = [f"a\\x{code:02x}" for code in range(128)]
    script = 'fail() { exit 1; }; . "$0"; for n; do (check_unit_spelling "x@$n") && say "$n"; done'
    taken = lab.run(["sh", "-c", f'. "${{0%/*}}/common.sh"; {script}',
                     TOP / "conf/actions/services.sh", *spelled]).stdout.split()
    assert taken == [name for name in escaped if "\\" in name]


def test_health_of_a_unit(systemd):
    assert systemd.do("health", unit="nginx").stdout == "nginx is running\n"
    assert systemd.do("health", unit="backup.timer")["outcome"] == "ok"
    assert "accepts no connection" in systemd.do("health", unit="nginx", port="1").stderr
    write(systemd.dir / "state", "activating")
    for unit, cause in {"nginx": "is starting", "nope": "no unit", "web": "alias",
                        "nginx.service": "without .service"}.items():
        reply = systemd.do("health", unit=unit)
        assert reply["outcome"] == "failed" and cause in reply.stderr, unit
    assert systemd.calls() == []


def test_health_asks_an_init_script_only_for_its_status(machine):
    for name in ("demo", "reboot"):
        write_script(Path("/etc/init.d") / name, f"echo {name} $1 >> {machine.dir}/calls")
    assert machine.do("health", unit="demo")["outcome"] == "ok"
    assert machine.do("health", unit="reboot")["outcome"] == "failed"
    assert machine.calls() == ["demo status"]


def test_emergency_actions_look_nobody_up_where_sh_is_bash(machine, sandbox):
    sandbox.bind("/bin/bash", Path("/bin/sh").resolve())
    write_script(Path("/etc/init.d/demo"), "true")
    client = machine.node.client()
    with socket.socket(socket.AF_UNIX) as nscd:
        nscd.bind(str(sandbox.tmpfs("/run/nscd") / "socket"))
        nscd.listen()
        assert machine.do("service", name="demo", op="restart")["outcome"] == "changed"
        assert client.start("shell", params={"command": "true"}, reason="x")["outcome"] == "ok"
        assert not select.select([nscd], [], [], 0)[0]
        client.send("start", action="shell", params={"command": "id"}, reason="x").close()
        assert select.select([nscd], [], [], PATIENCE)[0]


def test_reboot_answers_first_and_respects_a_hold(lab, machine):
    admin = lab.admin()
    admin.run("hold", "web01", "--reason", "deploy").check()
    assert machine.do("reboot")["outcome"] == "held"
    assert machine.calls() == []
    admin.run("release", "web01").check()
    assert machine.do("reboot")["outcome"] == "started"
    assert wait_until(machine.calls) == ["reboot"]


def test_the_dangerous_actions_must_be_named_in_the_acl(lab, machine):
    client = lab.node("web02", listener={"stock_actions": STOCK}).client()
    for action, params in {"reboot": {}, "shell": {"command": "true"},
                           "package": {"name": "no-such-package", "op": "remove"},
                           "resource": {"type": "group", "name": "x", "ensure": "absent"}}.items():
        assert client.start(action, params=params, reason="test")["outcome"] == "denied", action


def test_shell_needs_a_reason_and_is_audited_whole(lab):
    node = lab.node(acl=EVERYTHING, listener={"stock_actions": "shell"})
    params = {"command": f"echo $((6 * 7)) | cat; : {'x' * 3000}"}
    assert node.client().start("shell", params=params)["outcome"] == "invalid"
    assert node.client().start("shell", params=params, reason="outage").stdout == "42\n"
    assert any(line.get("params") == params and line.get("reason") == "outage"
               for line in node.audit())
