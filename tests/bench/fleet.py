"""What every contender has in common, and rouse itself."""

import os
import re
import shutil
import stat
from pathlib import Path
from typing import Any, Mapping, Sequence

from harness import BUILD, TOP, Lab, free_port, wait_until, write
from harness.basics import RELEASED_ROUSE, RELEASED_ROUSED

from .measure import Command, cores

FAN_OUT = 32
# A copy of mark.c's program, where every contender's user can reach it.
MARKER = "/run/marks/mark"
# The second byte of a loopback address: where daemons listen, and the slow ways to them, with the
# seconds that a round trip takes.
DIRECT, NEAR, FAR = 1, 2, 3
ROUND_TRIP_S = {NEAR: 0.05, FAR: 0.2}
TUN_DEVICE = os.makedev(10, 200)


def address(number: int, way: int = DIRECT) -> str:
    return f"127.{way}.{number // 250}.{number % 250 + 1}"


def open_slow_way(lab: Lab, way: int) -> None:
    """Until the lab ends. See delay.c."""
    if not os.path.exists("/dev/net/tun"):
        os.mkdir("/dev/net")
        os.mknod("/dev/net/tun", stat.S_IFCHR | 0o600, TUN_DEVICE)
    delay = lab.spawn([BUILD / "tests/bench/delay", way, int(ROUND_TRIP_S[way] * 1000)])
    settings = Path(f"/proc/sys/net/ipv4/conf/delay{way}")
    wait_until(lambda: settings.exists() or delay.status is not None, "the slow network")
    assert delay.status is None, delay
    (settings / "route_localnet").write_text("1")
    lab.run(["ip", "link", "set", settings.name, "up", "txqueuelen", 30000]).check()
    lab.run(["ip", "route", "add", f"127.{way}.0.0/16", "dev", settings.name, "table", "local",
             "src", "127.0.0.1"]).check()


def service_environment() -> dict[str, str]:
    unit = (TOP / "conf/service/roused.service").read_text()
    return dict(re.findall(r"^Environment=(\w+)=(\S*)$", unit, re.MULTILINE))


class Fleet:
    """One daemon for each host, each on its own address, with a file that only it touches."""

    def __init__(self, lab: Lab, name: str, size: int) -> None:
        self.lab, self.size, self.port = lab, size, free_port()
        # Real hosts share no disk. Without this, ext4 gives them one group of inodes, where each
        # new file waits on a scan of all that the others have just deleted. Elsewhere it fails.
        lab.run(["chattr", "+T", lab.dir])
        self.dir = lab.directory(name)
        lab.run(["chattr", "+T", self.dir])
        self.marks = Path("/run/marks", lab.dir.name, self.dir.name)
        self.marks.mkdir(parents=True)
        self.marks.chmod(0o777)
        write(Path(MARKER), (BUILD / "tests/bench/mark").read_bytes(), 0o755)

    def mark(self, number: int) -> Path:
        return self.marks / str(number)

    def command(self, argv: Sequence[Any], env: Mapping[str, str] = {}) -> Command:
        return Command(argv, self.dir / "output", {"HOME": str(self.dir), **env})

    def check_marks(self, hosts: int) -> None:
        found = os.listdir(self.marks)
        for name in found:
            os.unlink(self.marks / name)
        if sorted(map(int, found)) != list(range(hosts)):
            raise RuntimeError(f"{self.dir.name}: {len(found)} of {hosts} hosts ran the command:\n"
                               + (self.dir / "output").read_text(errors="replace")[-2000:])

    def time(self, command: Command, hosts: int) -> float:
        seconds = command.time()
        self.check_marks(hosts)
        return seconds


class Rouse(Fleet):
    """Listeners as shipped: started as root, so with a confined front, and with audit lines and
    records on the lab's disk. `aliases` further addresses lead to each of them. With `released`,
    they and the tool are the last release's."""

    def __init__(self, lab: Lab, size: int, key: str = "p256", aliases: int = 0, revoked: int = 0,
                 actions: Mapping[str, Any] = {}, released: bool = False,
                 admin_key: str | None = None) -> None:
        super().__init__(lab, f"rouse-{key}", size)
        self.is_released, self.addresses = released, size * (aliases + 1)
        ca = lab.other_ca(f"{key} CA", key=key)
        ca.revoke(*(ca.issue(f"gone{number}") for number in range(revoked)))
        self.nodes = []
        for number in range(size):
            places = [address(number + size * alias) for alias in range(aliases + 1)]
            self.nodes.append(lab.node(
                f"n{number}", start=False, address=places[0], port=self.port,
                identity=ca.issue(f"n{number}", "node"), env=service_environment(),
                listener={"listen": [f"{place}:{self.port}" for place in places]},
                actions={"mark": {"command": f"{MARKER} {self.mark(number)}"}, **actions}))
            if released:
                self.nodes[-1].program = RELEASED_ROUSED
        for at in range(0, size, FAN_OUT):
            for node in self.nodes[at:at + FAN_OUT]:
                node.launch()
            for node in self.nodes[at:at + FAN_OUT]:
                node.wait_ready()
        self.admin = lab.admin(identity=ca.issue("alice", key=admin_key or key), inventory="")
        if released:
            self.admin.program = RELEASED_ROUSE

    def inventory(self, hosts: int, way: int = DIRECT) -> Path:
        """Past the last address, further names stand for the same ones again."""
        return write(self.dir / f"inventory-{hosts}-{way}", "".join(
            f"h{number} certname=n{number % self.size} port={self.port} "
            f"address={address(number % self.addresses, way)}\n" for number in range(hosts)))

    def rouse(self, *words: Any, inventory: Path) -> Command:
        return self.command([self.admin.program, *words, "-i", inventory, "@all"], self.admin.env)

    def forget(self) -> None:
        shutil.rmtree(self.admin.state_dir / "sessions", ignore_errors=True)

    def marking(self, hosts: int, way: int = DIRECT) -> Command:
        return self.rouse("do", "mark", "--parallel", FAN_OUT, inventory=self.inventory(hosts, way))

    def repeat(self, hosts: int, way: int = DIRECT) -> float:
        return self.time(self.marking(hosts, way), hosts)

    def first(self, hosts: int, way: int = DIRECT) -> float:
        self.forget()
        return self.repeat(hosts, way)

    def floor(self, hosts: int, contact: str) -> float:
        """What floor.c measures with this fleet's keys, for "first" or "repeat" contact."""
        node, admin = self.nodes[0].identity, self.admin.identity
        command = self.command([
            BUILD / "tests/bench/floor", contact, hosts, min(hosts, cores()), admin.ca, admin.crl,
            admin.cert, admin.key, node.cert, node.key, node.name, self.marks, MARKER])
        self.time(command, hosts)
        return float(command.log.read_text().split()[-1])
