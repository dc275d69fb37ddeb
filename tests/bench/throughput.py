"""How fast one host's output reaches the admin's disk."""

import filecmp
import random
from functools import partial
from pathlib import Path

from harness import Lab

from .fleet import Rouse
from .measure import MIB, RELEASE, ROUSE, Bench, race, say, table

SIZE = 15 * MIB
GAIN = 3
LINE = b"Notice: /Stage[main]/Example/File[/etc/example]/content: content changed\n"


def fetch(fleet: Rouse, kind: str, original: Path) -> float:
    saved = fleet.dir / "saved"
    seconds = fleet.rouse("do", kind, "--outdir", saved,
                          inventory=fleet.inventory(1)).time()
    if not filecmp.cmp(original, saved / "h0.stdout", shallow=False):
        raise RuntimeError(f"the {kind} output was altered on its way")
    return seconds


def run(bench: Bench, _parts: list[str]) -> None:
    say(f"one host printing {SIZE // MIB} MiB")
    with Lab(bench.parent) as lab:
        files = {"text": lab.write("text", (LINE * (SIZE // len(LINE) + 1))[:SIZE]),
                 "binary": lab.write("binary", random.Random(0).randbytes(SIZE))}
        actions = {kind: {"command": f"/bin/cat {path}", "max_output": "16M"}
                   for kind, path in files.items()}
        fleets = {name: Rouse(lab, 1, released=name == RELEASE, actions=actions)
                  for name in bench.versions}
        seconds = race({f"{name} {kind}": partial(fetch, fleet, kind, path)
                        for name, fleet in fleets.items() for kind, path in files.items()},
                       bench.rounds)
    table("Output from one host", ["", *files],
          [[name, *(f"{SIZE / MIB / seconds[f'{name} {kind}']:.0f} MiB/s" for kind in files)]
           for name in fleets])
    for kind in files if RELEASE in fleets else ():
        gain = seconds[f"{RELEASE} {kind}"] / seconds[f"{ROUSE} {kind}"]
        bench.judge(f"Output from one host, {kind}", f"{GAIN} times the release's",
                    f"{gain:.1f} times", gain >= GAIN)
