"""The harness's own promises, on which every other test's verdict rests."""

import errno
import os
from pathlib import Path

import pytest

from harness import Lab, alive, isolate, wait_until


def test_closing_a_lab_ends_its_orphans_and_spares_another_labs_process(lab):
    spared = lab.spawn(["sleep", "600"])
    with Lab() as inner:
        orphan = int(inner.run(["sh", "-c", "setsid sleep 600 & echo $!"]).stdout)
        assert alive(orphan)
    assert not alive(orphan)
    assert spared.status is None


@pytest.mark.parametrize("script", [
    "echo '==7==ERROR: AddressSanitizer: heap-use-after-free' >&2",
    "echo 'acl.c:3:9: runtime error: signed integer overflow' >&2",
    "log=${ASAN_OPTIONS#*=}; echo '==7==ERROR: LeakSanitizer: leaks' > ${log%%:*}.7",
    "ulimit -c 0; kill -SEGV $$",
])
def test_a_sanitizer_report_or_crash_fails_the_test(script):
    with pytest.raises(AssertionError, match="Sanitizer|runtime error|crashed"):
        with Lab() as inner:
            inner.run(["sh", "-c", script])


def test_a_gate_holds_a_script_until_it_opens(lab):
    gate = lab.gate()
    script = lab.spawn(["sh", "-c", f"{gate.command}; echo through"])
    assert gate.wait() == [script.pid]
    assert script.stdout == ""
    gate.open()
    wait_until(lambda: script.stdout == "through\n")


def test_the_sandbox_has_only_loopback_and_none_of_the_machines_sockets(sandbox):
    assert os.listdir("/sys/class/net") == ["lo"]
    assert not any(map(os.path.exists, ["/dev/log", "/run/systemd", "/run/dbus"]))
    assert "EC2" in Path("/etc/facter/facter.conf").read_text()


def test_changes_to_etc_and_a_scratch_root_stay_in_the_sandbox(lab, sandbox):
    Path("/etc/rouse-test").write_text("changed")
    assert not (isolate.PRIVATE / "machine/etc/rouse-test").exists()
    root = sandbox.scratch_root()
    lab.run(["chroot", root, "touch", "/usr/rouse-test"]).check()
    assert (root / "usr/rouse-test").exists() and not Path("/usr/rouse-test").exists()


def test_the_sandbox_fakes_a_full_disk_and_a_reboot(lab, sandbox):
    disk = sandbox.tmpfs(lab.dir / "disk", "64k")
    sandbox.fill(disk)
    with pytest.raises(OSError) as refusal:
        (disk / "more").write_text("x")
    assert refusal.value.errno == errno.ENOSPC
    boot_id = sandbox.new_boot_id()
    assert lab.run(["cat", "/proc/sys/kernel/random/boot_id"]).stdout.strip() == boot_id
