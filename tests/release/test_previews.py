"""Events between this version and the last release, in both directions."""

from harness import ALLOW_ALICE
from harness.basics import RELEASED_ROUSE, RELEASED_ROUSED
from harness.previews import Scripted, event


def test_the_released_tool_shows_the_text_of_a_node_that_sends_events(lab):
    Scripted(lab, "new").plays([event(f"File[/{n}]", message="x" * 100) for n in range(1000)])
    admin = lab.admin()
    admin.program = RELEASED_ROUSE
    assert admin.run("run", "new", "--noop").check().stdout == "the text of new\nnew: ok\n"
    assert admin.json("run", "new").check().result["outcome"] == "changed"


def test_a_released_node_shows_its_text_and_says_what_it_lacks(lab):
    Scripted(lab, "new").plays([event("File[/etc/motd]")])
    old = lab.node("old", start=False, acl=ALLOW_ALICE, actions={"run": {
        "command": "/bin/echo would repair", "param.noop": "true", "optional": "noop"}})
    old.program = RELEASED_ROUSED
    old.start()
    admin = lab.admin()
    assert admin.run("run", "@all", "--noop").check().stdout == (
        "new: ok\nold: ok\n    would repair\n\nFile[/etc/motd]  new\n")
    applied = admin.json("apply", "last").check(1)
    assert applied.outcomes == {"new": "changed", "old": "skipped"}
    assert "newer listener" in applied.results["old"]["message"]
    for flag, outcome in {"--diff": "ok", "--no-noop": "invalid"}.items():
        result = admin.json("run", "old", flag).result
        assert (result["outcome"], result["message"]) == (outcome, f"{flag} needs a newer listener")


def test_the_released_tool_does_not_retry_an_apply_without_its_preview(lab):
    node = Scripted(lab, "new")
    node.plays([event("File[/etc/motd]")], run=[event("File[/etc/motd]", "failed")])
    admin = lab.admin()
    admin.run("run", "new", "--noop").check()
    job = admin.json("apply", "last").check(1).summary["job"]
    admin.program = RELEASED_ROUSE
    assert "a newer rouse" in admin.run("retry", job).check(2).stderr
    assert node.calls() == ["preview", "run"]
