"""The roused package under a real systemd, in a virtual machine whose only network is one port
forwarded from loopback. The tests share the machine, and each leaves it in working order."""

import pytest
from debian_root import DebianRoot

from harness import ADDRESS, Sandbox, free_port, ini, isolate, wait_until

SLOW = 900  # the processor is emulated
NETWORK = "[Match]\nType=ether\n[Network]\nAddress=10.0.2.15/24\n"
# Installs the package while there are no certificates, and then does as it says.
FIRST_BOOT = """\
[Unit]
ConditionPathExists=!/opt/install.log
After=network.target
[Service]
ExecStart=/bin/sh -c 'exec >/opt/install.log 2>&1; dpkg -i /opt/roused.deb; echo dpkg=$$?; \
systemctl show -p ActiveState roused; cp /opt/etc/* /etc/rouse; systemctl start roused'
[Install]
WantedBy=multi-user.target
"""
ACL = "[allow alice]\nwho = alice\ngroups = all\nactions = *, shell, reboot\n"
CONFIGURATION = ini({
    "listener": {"stock_actions": "service, shell, reboot", "idle_exit": "5s"},
    "tls": {"ca": "ca.pem", "crl": "crl.pem", "cert": "cert.pem", "key": "key.pem"},
    "action run": {"command": "/bin/sh -c 'systemctl restart roused && echo restarted; exit 2'",
                   "changed_exit": 2},
})


class Machine:
    def __init__(self, lab):
        port = free_port()
        self.admin = lab.admin(inventory=f"vm address={ADDRESS} port={port}\n",
                               trigger={"connect_timeout": "60s"})
        root = self._furnish(lab)
        self.qemu = lab.spawn([
            "qemu-system-x86_64", "-accel", "tcg", "-m", "1024", "-nodefaults", "-display", "none",
            "-serial", "stdio", "-device", "virtio-rng-pci",
            "-kernel", root.path / "vmlinuz", "-initrd", root.path / "initrd.img",
            "-append", "root=/dev/vda rw console=ttyS0 systemd.journald.forward_to_console=1 "
                       "systemd.mask=serial-getty@ttyS0.service",
            "-drive", f"file={self._disk(lab, root)},format=raw,if=virtio",
            "-nic", f"user,model=virtio-net-pci,restrict=on,hostfwd=tcp:{ADDRESS}:{port}-:8139"])
        self.wait_console("listening on", 1)

    def _furnish(self, lab):
        root = DebianRoot(lab, Sandbox(lab))
        root.install("systemd-sysv udev dbus cron linux-image-cloud-amd64 /opt/roused.deb")
        root.make_upgrade()
        for path in lab.ca.issue("vm", "node").tls().values():
            root.write(f"/opt/etc/{path.name}", path.read_bytes(), 0o600)
        root.write("/opt/etc/roused.conf", CONFIGURATION)
        root.write("/opt/etc/acl.conf", ACL)
        root.write("/etc/systemd/network/wired.network", NETWORK)
        root.write("/etc/systemd/system/first-boot.service", FIRST_BOOT)
        root.run("dpkg --purge roused; systemctl enable systemd-networkd first-boot; "
                 "rm -r /usr/sbin/policy-rc.d /var/cache/apt /var/lib/apt/lists")
        return root

    def _disk(self, lab, root):
        bare = lab.directory("bare")  # the root without what is mounted in it
        isolate.mount(root.path, bare, flags=isolate.MS_BIND)
        lab.cleanup.callback(isolate.unmount, bare)
        lab.run(["mke2fs", "-t", "ext4", "-d", bare, lab.dir / "disk", "1G"], timeout=SLOW).check()
        return lab.dir / "disk"

    def wait_console(self, text, count):
        def seen():
            assert self.qemu.status is None, self.qemu
            return self.qemu.stdout.count(text) >= count

        wait_until(seen, f"{text!r} on the console", SLOW)

    def rouse(self, *arguments):
        return self.admin.json(*arguments, "vm", timeout=SLOW).result

    def shell(self, command):
        result = self.rouse("do", "shell", f"command={command}", "--reason", "test")
        assert result["outcome"] in ("ok", "changed"), result
        return result["stdout"].strip()

    def main_pid(self, unit):
        return int(self.shell(f"systemctl show --value -p MainPID {unit}"))

    def reboot(self):
        before = self.shell("cat /proc/sys/kernel/random/boot_id")
        result = self.rouse("do", "reboot", "--wait-back", "--reason", "test", "--timeout", SLOW)
        assert result["outcome"] == "ok", result
        assert self.shell("cat /proc/sys/kernel/random/boot_id") != before


pytestmark = pytest.mark.xdist_group("vm")


@pytest.fixture(scope="module")
def vm(module_lab):
    return Machine(module_lab)


def test_installing_without_certificates_fails_nothing(vm):
    log = vm.shell("cat /opt/install.log")
    assert "dpkg=0" in log and "ActiveState=inactive" in log and "systemctl start roused" in log


def test_the_listener_is_shielded_from_the_oom_killer_and_runs_are_not(vm):
    scores = vm.shell(f"cat /proc/{vm.main_pid('roused')}/oom_score_adj /proc/self/oom_score_adj")
    assert scores.split() == ["-1000", "0"]


def test_a_run_that_restarts_the_service_still_reports(vm):
    before = vm.main_pid("roused")
    result = vm.rouse("run")
    assert (result["outcome"], result["stdout"]) == ("changed", "restarted\n")
    assert vm.main_pid("roused") != before


def test_a_reload_keeps_the_process(vm):
    before = vm.main_pid("roused")
    vm.shell("systemctl reload roused")
    assert vm.main_pid("roused") == before


def test_the_service_action_drives_systemd(vm):
    def cron(op):
        return vm.rouse("do", "service", "name=cron", f"op={op}")["outcome"]

    before = vm.main_pid("cron")
    assert cron("restart") == "changed" and vm.main_pid("cron") not in (0, before)
    assert cron("status") == "ok"
    assert cron("stop") == "changed" and vm.main_pid("cron") == 0
    assert cron("try-restart") == "ok" and vm.main_pid("cron") == 0
    assert cron("restart") == "changed" and vm.main_pid("cron") != 0
    assert vm.rouse("do", "service", "name=absent", "op=restart")["outcome"] == "failed"
    assert vm.rouse("do", "service", "name=absent", "op=try-restart")["outcome"] == "ok"


def test_an_upgrade_keeps_a_run_that_is_under_way(vm):
    before = vm.main_pid("roused")
    waiting = vm.admin.spawn(
        "do", "--json", "shell", "--reason", "test", "vm",
        "command=touch /run/waiting; until [ -e /run/go ]; do sleep 1; done; echo survived")
    vm.shell("until [ -e /run/waiting ]; do sleep 1; done; dpkg -i /opt/newer.deb")
    assert vm.main_pid("roused") != before
    assert vm.shell("dpkg-query -W -f '${Version}' roused; touch /run/go").endswith("+1")
    assert waiting.wait(SLOW).check().result["stdout"] == "survived\n"


def test_reboot_waits_until_the_node_is_back(vm):
    vm.reboot()


def test_behind_its_socket_it_idles_out_but_recovers_a_waiting_job_at_boot(vm):
    vm.shell("systemctl enable roused.socket")
    job = vm.rouse("do", "shell", "command=echo recovered >/dev/console", "--reason", "test",
                   "--in", "150s")["job"]
    vm.rouse("do", "reboot", "--reason", "test")
    # Nobody calls the node, so only the start at boot can have found the job.
    vm.wait_console("recovered\r\n", 1)
    exits = vm.qemu.stdout.count("roused.service: Deactivated successfully")
    vm.wait_console("roused.service: Deactivated successfully", exits + 1)
    assert vm.rouse("show", job)["outcome"] == "ok"
