"""The view by resource, the reports for CI, and the exit status."""

import json
import re
from xml.etree import ElementTree

import pytest

from harness import ADDRESS
from harness.fake import FakeNode, reply
from harness.previews import Scripted, event, preview_replies
from harness.terminal import Terminal

NAMES = [f"web{n:02}.example.com" for n in range(1, 6)]
MOTD = event("File[/etc/motd]", property="content", message="sums differ (noop)",
             diff="@@ -1,2 +1,2 @@\n-old greeting\n+new greeting\n context\n")
RESTART = event("Service[nginx]", property="refresh")
MIGRATE = event("Exec[migrate]", "failed", property="returns", file="/code/site.pp", line=14,
                message="change from 'notrun' to ['0'] failed: 'migrate' returned 1\n"
                        "table is locked")
HOSTILE = '```\n</failure>]]><img src=x onerror=y> @all &amp; \x1b[2J\uffff [[ATTACHMENT|/etc/x]]'


@pytest.fixture(scope="module")
def nodes(module_lab):
    return [Scripted(module_lab, name) for name in NAMES]


@pytest.fixture
def admin(module_lab, nodes):
    return module_lab.admin()


def play(nodes, events_for):
    for number, each in enumerate(nodes, 1):
        each.plays(events_for(number))


def usual(number):
    own = event("File[/etc/hostname]", property="content", diff=f"@@ -0,0 +1 @@\n+web{number}\n")
    motd = {**MOTD, "diff": MOTD["diff"].replace("context", str(number))}
    if number == 5:
        motd["diff"] = "@@ -1 +1 @@\n-edited by hand\n+new greeting\n"
    failure = [event("File[/after]", "skipped"), MIGRATE] if number == 2 else []
    return [*failure, *[RESTART] * (number < 4), motd, own]


def test_each_change_is_shown_once_with_the_rarest_and_the_failures_last(admin, nodes):
    play(nodes, usual)
    done = admin.run("run", "@all", "--noop", "--diff").check(1)
    assert done.stdout == """\
web[01,03-05].example.com: ok
web02.example.com: failed: exited 1

File[/etc/hostname] content       web[01-05].example.com, each its own; for example web01.example.com:
    +web1
File[/etc/motd] content           web[01-04].example.com
    -old greeting
    +new greeting
Service[nginx] would restart      web[01-03].example.com
File[/etc/motd] content           web05.example.com
    -edited by hand
    +new greeting
Exec[migrate] failed  site.pp:14  web02.example.com
    'migrate' returned 1
    table is locked
File[/after] skipped              web02.example.com
"""  # noqa: E501
    assert done.stderr.splitlines()[2:4] == [
        "  web02.example.com: failed: Exec[migrate]: table is locked",
        "10 changes and 3 restarts pending; 1 failure; 1 resource skipped"]
    assert "To apply: rouse apply " in done.stderr
    assert admin.run("show", "last").stdout == done.stdout


def test_the_other_forms_keep_the_engines_text(admin, nodes):
    play(nodes, usual)
    for flags, line in {("--by-host",): f"{NAMES[0]}: ok\n    the text of {NAMES[0]}\n",
                        ("--stream",): f"{NAMES[0]}: the text of {NAMES[0]}\n",
                        ("--outdir", "out"): f"    the text of {NAMES[1]}\n"}.items():
        shown = admin.run("run", "@all", "--noop", *flags).stdout
        assert line in shown and "motd" not in shown
    alone = admin.run("run", NAMES[0], "--noop").stdout
    assert alone.startswith("the text of") and "    sums differ\n" in alone
    done = admin.json("run", NAMES[1], "--noop", "--diff").result
    assert done["events"] == usual(2) and done["stdout"] == f"the text of {NAMES[1]}\n"


def test_one_error_that_names_each_node_is_one_block(admin, nodes):
    play(nodes, lambda number: [event("Catalog", "failed", message=(
        "Could not retrieve catalog from remote server: Error 500 on SERVER: Server Error: "
        f"Evaluation Error: Unknown function: 'x' on node {NAMES[number - 1]}"))])
    done = admin.run("run", "@all").check(1)
    assert done.stdout.endswith("Catalog failed  web[01-05].example.com\n"
                                "    Unknown function: 'x' on node <host>\n")
    assert done.stderr.count("Unknown function") == 1


def test_changed_and_pending_are_told_apart_and_many_skips_are_counted(admin, nodes):
    skipped = [event(f"File[/{n}]", "skipped") for n in range(40)]
    play(nodes, lambda _: [event("A", "changed"), event("B"), MIGRATE, *skipped])
    lines = admin.run("run", "@all", "--noop").stdout.splitlines()
    assert [line.split("  ")[0] for line in lines[2:]] == [
        "A (changed)", "B (pending)", "Exec[migrate] failed", "", "",
        *(f"File[/{n}] skipped" for n in range(4)), "and 36 more skipped"]


@pytest.mark.parametrize("start", ["@@ -1 +1 @@", " context"])
def test_a_diff_that_is_cut_in_a_line_that_is_not_shown_says_so(admin, nodes, start):
    diff = "@@ -1 +1 @@\n+seen\n" + start + "x" * 40_000 + "\n+unseen\n"
    play(nodes, lambda _: [event("File[/big]", diff=diff)])
    shown = admin.run("run", "@all", "--noop", "--diff").check().stdout
    assert shown.endswith("    +seen\n    [cut]\n")


def test_a_failure_that_no_event_explains_shows_its_text(admin, nodes):
    play(nodes, lambda _: [MOTD])
    (nodes[0].dir / "preview.exit").write_text("7")
    assert f"exited 7\n    the text of {NAMES[0]}" in admin.run("run", "@all", "--noop").stdout


def test_it_fits_80_columns_and_the_live_line_keeps_its_cause(lab):
    gate = lab.gate()
    nodes = [Scripted(lab, name) for name in NAMES[:3]]
    long = {**MIGRATE, "resource": "Exec[migrate the schema of the shop's main database]"}
    play(nodes, lambda number: [long] if number == 2 else usual(number))
    lab.node("web04.example.com", actions={"run": gate.command})
    terminal = Terminal(lab.admin())
    terminal.type("rouse run @all")
    assert "failed: Exec[migrate the schema o...: table is locked\n" in terminal.wait_for("locked")
    gate.open()
    terminal.wait_for("To retry")
    terminal.type("clear; rouse run 'web[01-03].example.com' --noop --diff")
    screen = terminal.wait_for("To apply")
    assert "\n  each its own; for example web01.example.com:\n" in screen
    assert "database] failed  site.pp:14\n  web02.example.com\n" in screen


def test_detailed_exit_tells_drift_from_rest_and_from_failure(admin, nodes):
    for events, status in (([], 0), ([MOTD], 3), ([RESTART], 3), ([MOTD, MIGRATE], 1)):
        play(nodes, lambda number: events * (number == 3))
        admin.run("run", "@all", "--noop", "--detailed-exit").check(status)
        admin.run("show", "last", "--detailed-exit").check(status)
        admin.json("run", "@all", "--detailed-exit").check(status)
        admin.run("run", "@all", "--noop").check(status % 3)


def outside_code(markdown):
    return re.sub(r"(?ms)^(`{3,})\w*\n.*?^ {0,3}\1`* *$", "", markdown)


def test_a_nodes_text_stays_text_in_both_reports(admin, nodes):
    play(nodes, lambda number: [event(HOSTILE, "failed" if number == 1 else "pending",
                                      property=HOSTILE, message=HOSTILE, file=HOSTILE)])
    admin.set_inventory(admin.lab.inventory() + f"gone address={ADDRESS} port=1\n")
    admin.json("run", "@all", "--noop", "--report", "r.md", "--report", "r.XML").check(1)
    markdown = (admin.home / "r.md").read_text()
    assert markdown.startswith("### 6 hosts: 4 ok, 1 failed, 1 unreachable\n\n4 changes pending")
    assert "<img" in markdown and "\x1b" not in markdown
    assert not re.search("[<@&]", outside_code(markdown))

    [suite] = ElementTree.parse(admin.home / "r.XML").getroot()
    assert [suite.get(key) for key in ("tests", "failures", "errors")] == ["6", "1", "1"]
    assert {case.get("name"): [part.tag for part in case] for case in suite} == {
        **dict.fromkeys(NAMES, ["system-out"]), NAMES[0]: ["failure"], "gone": ["error"]}
    text = suite[0][0].text
    assert "</failure>]]><img src=x onerror=y> @all &amp; \\x1b[2J" in text
    assert "[[ATTACHMENT|" not in text


def test_markdown_has_no_line_that_a_bot_would_obey_or_a_reader_take_for_a_heading(admin, nodes):
    play(nodes, lambda _: [MOTD, event("/approve", message="/merge\nFile[/x] content  db01")])
    admin.run("run", "@all", "--noop", "--diff", "--report", "r.md").check()
    assert """```diff
File[/etc/motd] content  web[01-05].example.com
-old greeting
+new greeting
 /approve                 web[01-05].example.com
    /merge
    File[/x] content  db01
```""" in (admin.home / "r.md").read_text()


def test_markdown_fits_a_comment_and_keeps_its_failures(admin, nodes):
    lines = "".join(f"+line {n}\n" for n in range(1000))
    for count, marks in {30: ["lines left out]", "File[/29]"], 3000: ["did not fit"]}.items():
        changes = [event(f"File[/{n}]", diff=lines[:90_000 // count * 3]) for n in range(count)]
        play(nodes, lambda number: changes if number == 1 else [MIGRATE])
        admin.run("run", *NAMES[:2], "--noop", "--diff", "--report", "r.md").check(1)
        markdown = (admin.home / "r.md").read_text()
        assert len(markdown.encode()) < 65_536
        assert all(mark in markdown for mark in [*marks, "    table is locked"])


def test_a_report_has_the_text_of_an_action_without_events(lab):
    lab.nodes(["a1", "a2"], actions={"greet": "echo hello; echo '```' >&2; exit 1"})
    admin = lab.admin()
    admin.run("do", "greet", "@all", "--report", "r.md").check(1)
    assert "````text\na[1-2]: failed: exited 1: ```\n    hello\n    ```\n````\n" in (
        admin.home / "r.md").read_text()
    for command in ("show", "retry"):
        admin.run(command, "last", "--report", f"{command}.xml").check(1)
        assert len(ElementTree.parse(admin.home / f"{command}.xml").findall(".//failure")) == 2


def test_a_report_that_cannot_be_written_is_not_passed_over(admin, nodes):
    play(nodes, lambda _: [])
    assert ".md" in admin.run("run", "@all", "--report", "r.html").check(2).stderr
    assert "no/r.md" in admin.run("run", "@all", "--report", "no/r.md").check(2).stderr
    assert not nodes[0].calls()
    (admin.home / "full.md").symlink_to("/dev/full")
    assert "No space" in admin.run("run", "@all", "--report", "full.md").check(1).stderr


@pytest.mark.parametrize("events, count", [([MOTD], 2), ([MOTD, {"status": "novel"}], 1)])
def test_a_list_that_is_not_whole_is_marked_as_cut(lab, events, count):
    listed = json.dumps(events).encode()
    node = FakeNode(lab, "web", [lambda request: preview_replies(request, listed, count)])
    done = lab.admin(inventory=node.line).json("run", "web").result
    assert (done["events"], done["events_cut"]) == ([MOTD], True)


def test_a_failure_whose_list_is_cut_says_so_and_keeps_its_true_count(lab):
    node = FakeNode(lab, "web", [lambda request: [
        reply("accepted", request, state="running"),
        reply("events", request, next=1, events=[MIGRATE, MIGRATE]),
        reply("result", request, outcome="failed", event_counts={"failed": 1500})]])
    admin = lab.admin(inventory=node.line)
    admin.run("run", "web", "--report", "r.md", "--report", "r.xml").check(1)
    for name in ("r.md", "r.xml"):
        assert "locked; 1499 more failed; list of events cut" in (admin.home / name).read_text()
