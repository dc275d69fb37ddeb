"""A few nodes for roll-outs, whose behaviour a test switches with files."""

from typing import Any

from .basics import wait_until
from .journal import Journal
from .lab import Lab
from .node import ALLOW_ALICE

ALLOW_BOTH = ALLOW_ALICE.replace("= alice", "= alice, bob")


class Fleet:
    """app1, app2 and so on in the group `app`; `primaries` are also in `primary`, and the others in
    `standby`. Their action `bounce` writes to .journal, and `healthy` does not. See .mark()."""

    def __init__(self, lab: Lab, count: int, primaries: tuple[int, ...] = (),
                 program: Any = None, **bounce: Any) -> None:
        self.lab, self.journal, self.gate = lab, Journal(lab), lab.gate()
        self._marks = lab.directory("marks")
        self.names = [f"app{number}" for number in range(1, count + 1)]
        self.nodes = {}
        for number, name in enumerate(self.names, 1):
            mark = f"test -e {self._marks}/{name}"
            body = f"if {mark}.slow; then {self.gate.command}; fi; ! {mark}.broken"
            self.nodes[name] = node = lab.node(
                name, start=False, acl=ALLOW_BOTH,
                groups=["app", "primary" if number in primaries else "standby"],
                actions={"bounce": self.journal.action(name, body, **bounce),
                         "healthy": f"echo {name} >>{self._marks}/checks; "
                                    f"if {mark}.sick; then echo no answer >&2; exit 7; fi"})
            node.program = program or node.program
            node.launch()
        for node in self.nodes.values():
            node.wait_ready()

    def mark(self, how: str, *names: str) -> None:
        """`slow`: bounce waits at .gate. `broken`: it fails. `sick`: `healthy` fails."""
        for name in names:
            (self._marks / f"{name}.{how}").touch()

    def mend(self) -> None:
        for path in self._marks.glob("*.*"):
            path.unlink()

    def checks(self) -> list[str]:
        """The hosts on which `healthy` has run, once for each time."""
        path = self._marks / "checks"
        return path.read_text().split() if path.exists() else []

    def reset(self) -> None:
        """For a fleet that several tests share."""
        self.gate.open()
        for node in self.nodes.values():
            if not node.running:
                node.start()
            wait_until(lambda: not node.keepers(), "the runs to end")
        self.gate.reset()
        self.mend()
        self.journal.clear()
        (self._marks / "checks").unlink(missing_ok=True)
