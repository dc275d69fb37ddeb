"""What a roll-out did, as its nodes saw it."""

from typing import Any

from .lab import Lab


class Journal:
    """One file to which every node's action adds "+name" as it begins and "-name" as it ends.
    Hooks may add words of their own."""

    def __init__(self, lab: Lab) -> None:
        self.path = lab.write("journal", "", 0o666)

    def action(self, name: str, body: str = "true", **keys: Any) -> dict[str, Any]:
        script = f"exec 3>>{self.path}; echo +{name} >&3; ({body}); s=$?; echo -{name} >&3; exit $s"
        return {"command": f"/bin/sh -c '{script}'", **keys}

    def hooks(self) -> list[str]:
        """Flags for hooks that add "before:HOST" and "after:HOST:OUTCOME"."""
        return ["--before", f"echo before:$ROUSE_HOST >>{self.path}",
                "--after", f"echo after:$ROUSE_HOST:$ROUSE_OUTCOME >>{self.path}"]

    def entries(self) -> list[str]:
        return self.path.read_text().split()

    def began(self) -> list[str]:
        return [entry[1:] for entry in self.entries() if entry[0] == "+"]

    def peak(self) -> int:
        now = most = 0
        for entry in self.entries():
            now += {"+": 1, "-": -1}.get(entry[0], 0)
            most = max(most, now)
        return most

    def clear(self) -> None:
        self.path.write_text("")
