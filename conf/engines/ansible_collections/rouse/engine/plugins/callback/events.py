"""Ansible's default output, and an event in $ROUSE_EVENTS for each task that changed or failed.

Diffs are neither printed nor reported unless the caller asked for them, whatever a task says.
"""

import json
import os
import re
from typing import Any

from ansible.playbook.handler import Handler  # type: ignore
from ansible.plugins.callback import default  # type: ignore

DOCUMENTATION = default.DOCUMENTATION  # Ansible finds a plugin's options in it
WITH_DIFFS = os.environ.get("ROUSE_DIFF") == "true"
# More than rouse keeps, so that it marks the cut.
TEXT_MAX = 40_000
OUTPUT_TAIL = 3_000


def failure_text(values: dict[str, Any]) -> str:
    output = values.get("stderr") or values.get("module_stderr") or values.get("stdout") or ""
    message = values.get("msg") or values.get("censored", "")
    return f"{message}\n{str(output)[-OUTPUT_TAIL:]}".strip()


class CallbackModule(default.CallbackModule):  # type: ignore
    CALLBACK_NAME = "rouse.engine.events"
    in_playbook = False

    def append(self, line: str) -> None:
        if self.in_playbook:
            with open(os.environ.get("ROUSE_EVENTS", os.devnull), "a", encoding="utf-8",
                      errors="replace") as events:
                events.write(line + "\n")

    def report(self, result: Any, status: str, message: str = "", is_item: bool = False) -> None:
        task, values = result._task, result._result
        file, _, line = (task.get_path() or "").rpartition(":")
        name = task.get_name() + ("" if task.name else f" at {os.path.basename(file)}:{line}")
        event = {"resource": f"Task[{name}]", "status": status, "message": message, "file": file}
        if isinstance(task, Handler):
            event["property"] = "refresh"
        elif is_item:
            event["property"] = str(self._get_item_label(values))
        if WITH_DIFFS and task.diff and values.get("diff") and status != "failed":
            # The heading names a temporary file, which differs on every host.
            event["diff"] = re.sub(r"(?m)^--- before.*\n\+\+\+ after.*\n", "",
                                   self._get_diff(values["diff"]))
        texts = {key: text[:TEXT_MAX].replace("\0", " ") for key, text in event.items() if text}
        self.append(json.dumps({**texts, "line": int(line) if line.isdigit() else 0},
                               ensure_ascii=False))

    def report_change(self, result: Any, is_item: bool = False) -> None:
        if result._result.get("changed"):
            self.report(result, "pending" if result._task.check_mode else "changed", "", is_item)

    def report_failure(self, result: Any, is_item: bool = False) -> None:
        if result._task.ignore_errors:
            self.report_change(result, is_item)
        else:
            self.report(result, "failed", failure_text(result._result), is_item)

    def report_skip(self, result: Any, is_item: bool = False) -> None:
        """Only a task that cannot be previewed. One whose condition is false is no news."""
        if result._task.check_mode and "msg" in result._result:
            self.report(result, "skipped", str(result._result["msg"]), is_item)

    @staticmethod
    def has_items(result: Any) -> bool:
        return bool(result._task.loop and "results" in result._result)

    def v2_playbook_on_start(self, playbook: Any) -> None:
        # ansible-pull's checkout is an ad hoc task, and no change to the node.
        self.in_playbook = playbook._file_name != "__adhoc_playbook__"
        self.append("")  # so that a run with no events still has its list
        super().v2_playbook_on_start(playbook)

    def v2_on_file_diff(self, result: Any) -> None:
        if WITH_DIFFS:
            super().v2_on_file_diff(result)

    def v2_runner_on_ok(self, result: Any) -> None:
        if not self.has_items(result):
            self.report_change(result)
        super().v2_runner_on_ok(result)

    def v2_runner_on_failed(self, result: Any, ignore_errors: bool = False) -> None:
        if not self.has_items(result):
            self.report_failure(result)
        super().v2_runner_on_failed(result, ignore_errors)

    def v2_runner_on_skipped(self, result: Any) -> None:
        if not self.has_items(result):
            self.report_skip(result)
        super().v2_runner_on_skipped(result)

    def v2_runner_item_on_ok(self, result: Any) -> None:
        self.report_change(result, is_item=True)
        super().v2_runner_item_on_ok(result)

    def v2_runner_item_on_failed(self, result: Any) -> None:
        self.report_failure(result, is_item=True)
        super().v2_runner_item_on_failed(result)

    def v2_runner_item_on_skipped(self, result: Any) -> None:
        self.report_skip(result, is_item=True)
        super().v2_runner_item_on_skipped(result)
