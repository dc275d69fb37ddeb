"""The harness's own promises, on which every other test's verdict rests."""

import errno
import os
import signal
import sys
import time
from pathlib import Path

import pytest

from harness import TOP, Lab, alive, descendants, isolate, wait_until
from harness.disk import Disk
from harness.processes import entry
from harness.saboteur import Saboteur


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
    assert not any(map(os.path.exists, ["/dev/log", "/run/systemd/system", "/run/dbus"]))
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


def test_a_frozen_disk_blocks_writers_and_thaws_when_the_test_fails(lab, sandbox):
    disk = Disk(sandbox)
    with pytest.raises(KeyError), disk.frozen():
        writer = lab.spawn(["touch", disk.path / "file"])
        wait_until(lambda: entry(writer.pid).state == "D", "the writer to block")
        assert not (disk.path / "file").exists()
        raise KeyError
    writer.check(0)


FREEZER = """
import os
from harness import Lab, Sandbox
from harness.disk import Disk
disk = Disk(Sandbox(Lab()))
with disk.frozen():
    print(os.minor(disk.path.stat().st_dev), flush=True)
    (disk.path / "file").touch()
"""


@pytest.mark.isolated
def test_a_disk_is_thawed_and_detached_when_its_test_is_killed(lab):
    # The machine's /etc and /var are thrown away once more, and overlays stack only two deep.
    uncover = "; ".join(f"mount --bind {isolate.PRIVATE}/machine{path} {path}"
                        for path in isolate.THROWAWAY)
    test = lab.spawn(["unshare", "--mount", "sh", "-ec", f'{uncover}; exec "$@"', "-",
                      sys.executable, "-B", isolate.__file__, sys.executable, "-Bc", FREEZER],
                     cwd=TOP / "tests")
    wait_until(lambda: test.stdout or test.status is not None, "the freeze")
    backing = Path(f"/sys/dev/block/7:{int(test.stdout)}/loop/backing_file")
    image = backing.read_text()
    wait_until(lambda: "D" in (found.state for found in descendants(test.pid)), "it to block")
    os.killpg(test.pid, signal.SIGKILL)
    wait_until(lambda: not lab.processes(), "its processes to end")
    wait_until(lambda: lab.run(["cat", backing]).stdout != image, "the device to be detached")


def test_a_saboteur_acts_on_its_own_processes_for_as_long_as_it_is_told(lab):
    saboteur, file = Saboteur(lab), lab.write("file", "text")

    def python(code, env=saboteur.env):
        ended = lab.run([sys.executable, "-ISc", f"import os, time; print({code})"], env=env)
        return ended.stdout.strip() or ended.stderr.splitlines()[-1]

    saboteur.set_clock(-86400)
    assert float(python("time.time()")) < time.time() - 86400 < float(python("time.time()", {}))
    with saboteur.failing(file, errno.EIO):
        assert "Input/output error" in python(f"open('{file}').read()")
    with saboteur.no_pids():
        assert "BlockingIOError" in python("os.fork()")
    assert python(f"open('{file}').read()") == "text" and saboteur.failures == 2
