"""An admin's interactive shell in a real terminal of 80 columns, by way of tmux."""

from typing import Mapping

from .admin import Admin
from .basics import ROUSE, wait_until
from .lab import PATH

PROMPT = "ready$"


class Terminal:
    def __init__(self, admin: Admin, shell: str = "bash --norc --noprofile",
                 env: Mapping[str, str] = {}) -> None:
        self._lab = admin.lab
        self._tmux = ["tmux", "-f", "/dev/null", "-S", admin.lab.directory("tmux") / "socket"]
        admin.run("--version")  # brings the inventory up to date
        self._lab.run([*self._tmux, "new-session", "-d", "-x", "80", "-y", "50",
                       f"PS1='{PROMPT} ' exec {shell}"], cwd=admin.home,
                      env={**admin.env, "PATH": f"{ROUSE.parent}:{PATH}", "SHELL": "/bin/sh",
                           **env}).check()
        self.wait_for(PROMPT)

    def press(self, *keys: str) -> None:
        """Keys as tmux names them: "C-c", "Tab", "Enter"."""
        self._lab.run([*self._tmux, "send-keys", *keys]).check()

    def type(self, text: str, then: str = "Enter") -> None:
        self.press("-l", "--", text)
        self.press(then)

    def hang_up(self) -> None:
        """As when the window is closed."""
        self._lab.run([*self._tmux, "kill-session"]).check()

    def screen(self, colours: bool = False) -> str:
        flags = "-pe" if colours else "-p"
        return self._lab.run([*self._tmux, "capture-pane", flags]).check().stdout

    def wait_for(self, text: str) -> str:
        """The screen, once it shows `text`."""
        return wait_until(lambda: shown if text in (shown := self.screen()) else None,
                          f"{text!r} on the screen")
