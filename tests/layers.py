"""Checks that every #include points down: python3 tests/layers.py [TOP]

Each folder is a library. It may include itself, the libraries that its meson.build names, and what
those name in turn. BOUNDARIES hold whatever a meson.build says.
"""

import re
import sys
from pathlib import Path
from typing import Iterator

# All that may be included from below a folder. The longest folder that fits a file counts.
BOUNDARIES = {
    "common": ["common"],
    "certs": ["certs", "common"],
    "trigger": ["trigger", "common"],
    "listener": ["listener", "common"],
    "listener/ipc": ["listener/ipc", "common"],
    "listener/sandbox": ["listener/sandbox", "listener/ipc", "common/base"],
    "listener/events": ["listener/events", "listener/sandbox", "listener/ipc", "common/base",
                        "common/protocol"],
    "listener/confined": ["listener/confined", "listener/sandbox", "listener/ipc", "common"],
    "listener/uplink": ["listener/uplink", "listener/confined", "listener/sandbox", "listener/ipc",
                        "common"],
    "listener/front": ["listener/front", "listener/confined", "listener/sandbox", "listener/ipc",
                       "common"],
    "listener/root": ["listener/root", "listener/ipc", "common/base", "common/config",
                      "common/protocol"],
}
PARTS = [folder for folder in BOUNDARIES if "/" not in folder]
GENERATED = "build_settings.h"
INCLUDE = re.compile(r'\s*#\s*include\s*([<"])(.*?)[>"]')

Layers = dict[Path, set[Path]]


def read_layers(top: Path) -> Layers:
    """For each folder that has a meson.build, all the folders below it in the order of layers."""
    code = {path.parent.relative_to(top): re.sub(r"'[^'\n]*'|#.*", "", path.read_text())
            for part in PARTS for path in (top / part).rglob("meson.build")}
    homes = {name: folder for folder, text in code.items()
             for name in re.findall(r"^(\w+) *= *declare_dependency\(", text, re.MULTILINE)}
    below = {folder: {homes[word] for word in re.findall(r"\w+", text) if word in homes} - {folder}
             for folder, text in code.items()}
    for middle in below:
        for reached in below.values():
            if middle in reached:
                reached |= below[middle]
    return below


def objection(folder: Path, header: Path, layers: Layers) -> str | None:
    if ".." in header.parts or header.parts[0] not in PARTS:
        return "is not named from the top of a program or of common/"
    side = max((side for side in BOUNDARIES if folder.is_relative_to(side)), key=len)
    if not any(map(header.is_relative_to, BOUNDARIES[side])):
        return f"is out of bounds for {side}/"
    if header.parent not in {folder, *layers[folder]}:
        return f"is not in a library that {folder}/meson.build needs"
    return None


def check_file(top: Path, path: Path, layers: Layers) -> Iterator[str]:
    for number, line in enumerate((top / path).read_text().splitlines(), 1):
        if not (found := INCLUDE.match(line)) or found[2] == GENERATED:
            continue
        header = Path(found[2])
        if found[1] == "<" and not (top / header).exists():
            continue
        if reason := objection(path.parent, header, layers):
            yield f"{path}:{number}: {header} {reason}"


def check(top: Path) -> Iterator[str]:
    layers = read_layers(top)
    for folder in sorted(layers):
        if folder in layers[folder]:
            yield f"{folder}/meson.build: the libraries that it needs lead back to it"
    for part in PARTS:
        paths = sorted(path.relative_to(top) for path in (top / part).rglob("*.[ch]"))
        if not paths:
            yield f"{part}/: no C files"
        for folder in sorted({path.parent for path in paths} - set(layers)):
            yield f"{folder}/: no meson.build makes it a library"
        for path in paths:
            if path.parent in layers:
                yield from check_file(top, path, layers)


if __name__ == "__main__":
    faults = list(check(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parents[1]))
    sys.exit("\n".join(faults) or None)
