"""Nodes that give chosen events: through $ROUSE_EVENTS, or through a stand-in for Puppet."""

import json
from typing import Any, Iterable, Iterator, Mapping

from .basics import ini, write, write_script
from .client import Reply
from .fake import Request, reply
from .lab import Lab
from .node import Node

Event = dict[str, Any]

ACL = """\
[allow alice]
who               = alice
groups            = all
actions           = *, diff, enforce
param.environment = *
[allow bob]
who     = bob
groups  = all
actions = *
"""
# It plays the files that a test has left in the node's directory.
RUN = """\
cd {dir}
mode=${{ROUSE_PARAM_NOOP:+preview}}
mode=${{mode:-run}}
echo "$mode ${{ROUSE_PARAM_TAG-}} ${{ROUSE_PARAM_ENVIRONMENT-}}" >> calls
echo "the text of {name}"
cat $mode.events >> "$ROUSE_EVENTS"
exit "$(cat $mode.exit)"
"""


def event(resource: str, status: str = "pending", **members: Any) -> Event:
    return {"resource": resource, "status": status, **members}


def events_of(answer: Reply) -> list[Event]:
    return [each for line in answer.lines if line["type"] == "events" for each in line["events"]]


def preview_replies(request: Request, events: bytes, count: int) -> Iterator[Event | bytes]:
    """For a FakeNode: a list of events as JSON, and a result that counts so many as pending."""
    yield reply("accepted", request, state="running")
    yield b'{"v":1,"type":"events","job":"%s","next":1,"events":%s}\n' % (
        request["job"].encode(), events)
    yield reply("result", request, outcome="ok", noop=True, event_counts={"pending": count})


class Scripted:
    """A node whose `run` reports what .plays() was last told. `.calls()` lists its runs."""

    def __init__(self, lab: Lab, name: str) -> None:
        self.dir = lab.directory(f"{name}.plays")
        script = write_script(self.dir / "run", RUN.format(dir=self.dir, name=name))
        self.node = lab.node(name, acl=ACL, actions={"run": {
            "command": script, "changed_exit": 2, "optional": "noop, tag, environment",
            "param.noop": "true", "param.tag": ".+", "param.environment": ".+"}})
        self.plays([])

    def plays(self, preview: Iterable[Event], run: Iterable[Event] | None = None) -> None:
        """Unless it is given, the run changes what the preview had pending."""
        preview = list(preview)
        run = [{**each, "status": each["status"].replace("pending", "changed")}
               for each in preview] if run is None else list(run)
        for mode, events in {"preview": preview, "run": run}.items():
            statuses = {each["status"] for each in events}
            write(self.dir / f"{mode}.events", "\n" + "\n".join(map(json.dumps, events)))
            write(self.dir / f"{mode}.exit",
                  "1" if "failed" in statuses else "2" if "changed" in statuses else "0")
        write(self.dir / "calls", "")

    def calls(self) -> list[str]:
        return [line.strip() for line in (self.dir / "calls").read_text().splitlines()]


AGENT = """\
cd {dir}
printf '%s\\n' "$@" > arguments
job=$(sed -n 's/^--job-id=//p' arguments)
cp summary var/public/new && mv var/public/new var/public/last_run_summary.yaml
[ ! -e report ] || sed "s/^job_id: JOB/job_id: $job/" report > var/state/last_run_report.yaml
exit "$(cat exit)"
"""


def path_of(resource: str) -> str:
    return f"/Stage[main]/Main/{resource}"


def status(resource: str, *events: Mapping[str, Any], **members: Any) -> dict[str, Any]:
    """One of a report's resource_statuses."""
    return {"file": "/code/site.pp", "line": 7, "resource": resource,
            "containment_path": ["Stage[main]", "Main", resource], **members,
            "events": list(events)}


def log(source: str, message: str, level: str = "notice") -> dict[str, Any]:
    return {"level": level, "message": message, "source": source, "file": "/code/site.pp",
            "line": 7}


class StandIn:
    """A node whose Puppet only leaves the summary and the report that .plays() was last told."""

    def __init__(self, lab: Lab, name: str = "web01", puppet_conf: Mapping[str, str] = {},
                 **options: Any) -> None:
        self.lab, self.dir = lab, lab.directory(f"{name}.puppet")
        for folder in ("public", "state"):
            (self.dir / "var" / folder).mkdir(parents=True)
        write(self.dir / "puppet.conf", ini({"main": {
            "vardir": self.dir / "var", "publicdir": self.dir / "var/public", **puppet_conf}}))
        self.program = write_script(self.dir / "puppet", AGENT.format(dir=self.dir))
        self.report = self.dir / "report"
        self.plays()
        self.node: Node = lab.node(name, acl=ACL, actions={"run": None}, sections={
            "puppet": {"program": self.program, "confdir": self.dir}}, **options)

    def plays(self, statuses: Iterable[Mapping[str, Any]] = (),
              logs: Iterable[Mapping[str, Any]] = (), *, verdict: str = "unchanged",
              noop: bool = False, exit_code: int = 0, out_of_sync: int = 0) -> None:
        write(self.dir / "exit", str(exit_code))
        write(self.dir / "summary", f"---\nresources:\n  changed: 0\n  failed: 0\n"
              f"  out_of_sync: {out_of_sync}\ntime:\n  catalog_application: 0.1\n")
        write(self.report, "".join([
            "--- !ruby/object:Puppet::Transaction::Report\n",
            f"status: {verdict}\nnoop: {json.dumps(noop)}\nlogs:\n",
            *(f"- {json.dumps(each)}\n" for each in logs), "resource_statuses:\n",
            *(f"  r{n}: {json.dumps(each)}\n" for n, each in enumerate(statuses)),
            "job_id: JOB\n"]))

    def arguments(self) -> list[str]:
        return (self.dir / "arguments").read_text().splitlines()

    def cron(self) -> None:
        """A run that the listener did not start."""
        self.lab.run([self.program])
