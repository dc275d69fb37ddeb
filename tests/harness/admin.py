"""A user of the real rouse, with a home, a certificate and an inventory."""

from typing import TYPE_CHECKING, Any, Mapping

from .basics import PATIENCE, ROUSE, ini, write
from .pki import Identity
from .processes import Process

if TYPE_CHECKING:
    from .lab import Lab


class Admin:
    """Made by Lab.admin(). `trigger` and `tls` are keys of rouse.conf, over the harness's own;
    None leaves a key out. Unless `inventory` gives its text, the inventory lists every node that
    the lab has when a command starts, by address and under its groups."""

    def __init__(self, lab: "Lab", name: str, *, identity: Identity | None = None,
                 trigger: Mapping[str, Any] = {}, tls: Mapping[str, Any] = {},
                 inventory: str | None = None, env: Mapping[str, str] = {}) -> None:
        self.lab, self.name = lab, name
        self.identity = identity or lab.identity(name)
        self.program = ROUSE
        self.home = lab.directory(name)
        self.conf, self.inventory = self.home / "rouse.conf", self.home / "inventory"
        self.state_dir = self.home / "state"
        self.env = {"HOME": str(self.home), "ROUSE_CONFIG": str(self.conf), **env}
        self.sections: dict[str, dict[str, Any]] = {
            "trigger": {"inventory": self.inventory, "state_dir": self.state_dir},
            "tls": self.identity.tls(),
        }
        self.configure(trigger=trigger, tls=tls)
        self.set_inventory(inventory)

    def configure(self, *, trigger: Mapping[str, Any] = {}, tls: Mapping[str, Any] = {}) -> None:
        self.sections["trigger"].update(trigger)
        self.sections["tls"].update(tls)
        write(self.conf, ini(self.sections))

    def set_inventory(self, text: str | None) -> None:
        self._follows_lab = text is None
        write(self.inventory, self.lab.inventory() if text is None else text)

    def spawn(self, *arguments: Any, env: Mapping[str, str] = {}, **options: Any) -> Process:
        """Starts `rouse ARGUMENTS...`. Takes `input`, and what subprocess.Popen takes."""
        if self._follows_lab:
            self.set_inventory(None)
        return self.lab.spawn([self.program, *arguments], env={**self.env, **env},
                              **{"cwd": self.home, **options})

    def run(self, *arguments: Any, timeout: float = PATIENCE, **options: Any) -> Process:
        """The same, to its end. Any exit status will do: assert `.status`, or call .check()."""
        return self.spawn(*arguments, **options).wait(timeout)

    def json(self, command: str, *arguments: Any, **options: Any) -> Process:
        """The same with --json, for `.results`, `.result`, `.outcomes` and `.summary`."""
        return self.run(command, "--json", *arguments, **options)
