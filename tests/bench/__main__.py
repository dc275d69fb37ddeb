"""Times rouse beside its peers, and prints Markdown for docs/performance.md."""

import argparse
import platform
import re
import subprocess
import sys
import time
from pathlib import Path

from harness import ROUSE, isolate
from harness.basics import RELEASED_ROUSE

from . import abuse, broker, growth, idle, scale, speed, throughput
from .measure import ROUNDS, Bench, cores, say, table

# Parts that share their daemons are run together.
RUNNERS = {("speed", "delay"): speed.run, ("scale", "output"): scale.run, ("idle",): idle.run,
           ("abuse",): abuse.run, ("broker",): broker.run,
           ("throughput",): throughput.run, ("growth",): growth.run}
PARTS = [part for parts in RUNNERS for part in parts]
PACKAGES = ["openssh-server", "pdsh", "clustershell", "nagios-nrpe-server", "cfengine3",
            "nats-server"]


def output(*argv: str | Path) -> str:
    return subprocess.run(argv, capture_output=True, text=True, check=True).stdout.strip()


def describe(bench: Bench) -> None:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    filesystem = output("df", "--output=fstype", bench.parent).split()[-1]
    table("Measured on", ["", ""], [
        ["Machine", f"{cores()} cores of {model[1] if model else platform.machine()}, "
                    f"Linux {platform.release().split('-')[0]}, records on {filesystem}"],
        *([name, " ".join(output(program, "--version").split())]
          for name, program in zip(bench.versions, (ROUSE, RELEASED_ROUSE))),
        ["Peers", output("dpkg-query", "-W", "-f", "${Package} ${source:Upstream-Version}, ",
                         *PACKAGES).rstrip(",")]])


def main() -> None:
    parser = argparse.ArgumentParser("./dev bench", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART",
                        help=f"any of {', '.join(PARTS)}; by default all")
    parser.add_argument("--rounds", type=int, default=ROUNDS, metavar="N",
                        help="how many samples make a median, at least (default: %(default)s)")
    parser.add_argument("--dir", type=Path, default=Path("/tmp"),
                        help="where the listeners keep their records: a real disk with 4 GB free "
                             "(default: %(default)s)")
    parser.add_argument("--listeners", type=int, default=2000, metavar="N",
                        help="how many there are in the part broker (default: %(default)s)")
    parser.add_argument("--no-release", dest="release", action="store_false",
                        help="leave out the last release, which is built from the git history")
    options = parser.parse_args()
    if unknown := sorted(set(options.parts) - set(PARTS)):
        parser.error(f"no part \"{unknown[0]}\": choose from {', '.join(PARTS)}")
    if min(options.rounds, options.listeners) < 1 or not options.dir.is_dir():
        parser.error("--rounds and --listeners must be 1 or more, and --dir a directory")
    isolate.enter()
    if isolate.obstacle():
        sys.exit(f"the benchmark needs root and private namespaces: {isolate.obstacle()}")

    began = time.monotonic()
    bench = Bench(options.dir.resolve(), options.rounds, options.release, options.listeners)
    describe(bench)
    for parts, run in RUNNERS.items():
        if chosen := [part for part in parts if part in (options.parts or PARTS)]:
            run(bench, chosen)
    if bench.targets:
        table("Targets", ["Measure", "Target", "Found", ""], bench.targets)
    say(f"done in {time.monotonic() - began:.0f} s")


main()
