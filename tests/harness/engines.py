"""A listener whose `run` is one of the files in conf/engines/, as an admin would install it."""

import shutil
from typing import Any, Mapping

from .basics import TOP, write
from .lab import Lab
from .node import Node


def engine_node(lab: Lab, engine: str, edits: Mapping[str, str] = {}, **options: Any) -> Node:
    """`edits` replaces text in the copy, such as a repository's URL."""
    installed = shutil.copytree(TOP / "conf/engines", lab.dir / "engines")
    for path in (installed, *installed.iterdir()):
        path.chmod(path.stat().st_mode & 0o755)
    text = (installed / f"{engine}.conf").read_text()
    for old, new in {"/usr/share/rouse/engines": str(installed), **edits}.items():
        assert old in text, f"{engine}.conf has no {old}"
        text = text.replace(old, new)
    node = lab.node(start=False, actions={"run": None}, **options)
    write(node.dir / "actions.d/run.conf", text)
    return node.start()
