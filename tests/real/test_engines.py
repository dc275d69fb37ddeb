"""conf/engines/ with Debian's CFEngine and Ansible."""

import re
from pathlib import Path

from harness import TOP, is_free, write, write_script
from harness.engines import engine_node
from harness.previews import ACL, events_of

INPUTS = Path("/var/lib/cfengine3/inputs")
LOCK = Path("/run/rouse-run.lock")
POLICY = """\
body common control {{ bundlesequence => {{ "main" }}; }}
bundle agent main {{
  files:
    "{dir}/motd" create => "true", content => "{text}";
  commands:
    broken::
      "/bin/false";
}}
"""
UPDATE = """\
body common control {{ bundlesequence => {{ "update" }}; }}
body copy_from hub {{ source => "{dir}/hub.cf"; compare => "digest"; }}
bundle agent update {{
  files:
    "$(sys.inputdir)/promises.cf" copy_from => hub;
}}
"""
PLAYBOOK = """\
- hosts: {hosts}
  gather_facts: false
  tasks:
    - copy: {{dest: {dir}/motd, content: {text}}}
      tags: motd
    - fail:
      tags: [never, broken]
"""


def outcome(node, **params):
    return node.client().start(params=params)["outcome"]


def test_cfengine(lab, sandbox):
    motd = lab.dir / "motd"
    write(INPUTS / "update.cf", UPDATE.format(dir=lab.dir))
    hub = lab.write("hub.cf", POLICY.format(dir=lab.dir, text="one"))
    node = engine_node(lab, "cfengine")
    first = node.client().start()
    assert (first["outcome"], motd.read_text()) == ("changed", "one")
    assert "Created file" in first.stdout and "verbose" not in first.stdout
    assert outcome(node) == "ok"

    motd.write_text("drifted")
    assert (outcome(node, noop="true"), motd.read_text()) == ("ok", "drifted")
    assert (outcome(node), motd.read_text()) == ("changed", "one")
    assert outcome(node, tag="broken") == "failed"
    assert outcome(node, environment="x") == "invalid"

    hub.write_text("no policy")
    assert outcome(node) == "failed"
    hub.unlink()
    write(INPUTS / "promises.cf", POLICY.format(dir=lab.dir, text="stale"))
    assert (outcome(node), motd.read_text()) == ("failed", "one")


EVENTFUL_POLICY = """\
body common control {{ bundlesequence => {{ "main" }}; }}
bundle edit_line add {{ insert_lines: "a line"; }}
bundle agent inner {{ files: "{dir}/it's" create => "true", edit_line => add, handle => "h"; }}
bundle agent main {{
  methods: "inner";
  commands:
    broken::
      "/bin/false";
  reports: "hello";
}}
"""


def test_cfengine_gives_events_for_repaired_and_failed_promises(lab, sandbox):
    write(INPUTS / "promises.cf", EVENTFUL_POLICY.format(dir=lab.dir))
    node = engine_node(lab, "cfengine", {"update.cf promises": "promises"})
    admin, name = lab.admin(), f"files[{lab.dir}/it's]"
    [pending] = admin.json("run", node.name, "--noop").check().result["events"]
    assert (pending["resource"], pending["status"], pending["line"]) == (name, "pending", 3)
    [changed] = admin.json("apply", "last").check().result["events"]
    assert (changed["resource"], changed["status"]) == (name, "changed")
    assert changed["message"].startswith("Created file") and changed["file"].endswith("promises.cf")
    assert admin.json("run", node.name).check().result["events"] == []
    [failed] = admin.json("run", node.name, "--tag", "broken").check(1).result["events"]
    assert (failed["resource"], failed["status"]) == ("commands[/bin/false]", "failed")
    assert "returned 1" in failed["message"]


def advice(word):
    """The manual's line that takes the lock for this program."""
    return re.search(rf"(?m)^.*flock .*{word}.*", (TOP / "docs/engines.md").read_text())[0]


def spy(lab, path):
    """An engine that notes whether the lock is taken, and leaves a daemon behind."""
    write_script(path, f"flock -n {LOCK} true || echo locked >> {lab.dir}/seen\n"
                       "sleep 600 >/dev/null 2>&1 &")


def test_the_advised_cron_line_leaves_no_lock_to_a_daemon(lab, sandbox):
    spy(lab, sandbox.tmpfs("/usr/local/sbin") / "ansible-playbook")
    command = advice("ansible").partition(" root ")[2]
    lab.run(["sh", "-c", f"PATH=/usr/local/sbin:$PATH; {command}"]).check()
    assert (lab.dir / "seen").read_text() == "locked\n" and is_free(LOCK)


def test_the_advised_exec_command_covers_both_agents(lab, sandbox):
    spy(lab, lab.dir / "agent")
    command = advice("cf_agent").replace("$(sys.cf_agent)", f'\\"{lab.dir}/agent\\"')
    write(INPUTS / "promises.cf", POLICY.format(dir=lab.dir, text="x")
          + f"body executor control {{\n{command}\n}}\n")
    lab.run(["cf-execd", "--once", "--no-fork"]).check()
    assert (lab.dir / "seen").read_text() == "locked\n" * 2 and is_free(LOCK)


def test_ansible_playbook(lab, sandbox):
    motd, playbook = lab.dir / "motd", Path("/etc/ansible/local.yml")
    write(playbook, PLAYBOOK.format(hosts="all", dir=lab.dir, text="one"))
    node = engine_node(lab, "ansible")
    assert (outcome(node, noop="true"), motd.exists()) == ("ok", False)
    assert (outcome(node), motd.read_text()) == ("changed", "one")
    assert outcome(node, tag="motd,broken", skip_tag="broken") == "ok"
    assert outcome(node, tag="broken") == "failed"
    write(playbook, PLAYBOOK.format(hosts="elsewhere", dir=lab.dir, text="one"))
    assert "ran no task" in node.client().start().stderr


EVENTFUL_PLAYBOOK = """\
- hosts: all
  gather_facts: false
  tasks:
    - {{name: motd, copy: {{dest: {dir}/motd, content: "new\\n"}}, diff: true, notify: reload}}
    - {{name: key, copy: {{dest: {dir}/key, content: hunter2}}, no_log: true}}
    - {{name: quiet, copy: {{dest: {dir}/quiet, content: hunter3}}, diff: false}}
    - {{name: dirs, file: {{path: "{dir}/{{{{ item }}}}", state: directory}}, loop: [., a]}}
    - {{name: unwanted, fail: , when: false}}
    - {{name: tolerated, fail: , ignore_errors: true}}
    - {{shell: "echo table is locked >&2; exit 1"}}
  handlers:
    - {{name: reload, debug: , changed_when: true}}
"""


def test_ansible_gives_events_for_its_tasks_and_diffs_only_when_asked(lab, sandbox):
    for name in ("motd", "key", "quiet"):
        lab.write(name, "old text\n")
    write(Path("/etc/ansible/local.yml"), EVENTFUL_PLAYBOOK.format(dir=lab.dir))
    write(Path("/etc/ansible/ansible.cfg"), "[diff]\nalways = true\n")
    client = engine_node(lab, "ansible", acl=ACL).client()

    def brief(reply):
        return [(each["resource"][5:-1], each.get("property"), each["status"])
                for each in events_of(reply)]

    preview = client.start(params={"noop": "true"}, diff=True)
    tasks = [("motd", None), ("key", None), ("quiet", None), ("dirs", "a")]
    assert brief(preview) == [*((*task, "pending") for task in tasks),
                              ("shell at local.yml:10", None, "skipped"),
                              ("reload", "refresh", "pending")]
    motd = events_of(preview)[0]
    assert motd["diff"].startswith("@@ -1 +1 @@\n-old text\n+new\n") and motd["line"] == 4
    assert "hunter" not in str(preview.lines)

    run = client.start()
    assert brief(run) == [*((*task, "changed") for task in tasks),
                          ("shell at local.yml:10", None, "failed")]
    assert events_of(run)[-1]["message"].endswith("\ntable is locked")
    assert "old text" not in str(run.lines)


def test_ansible_pull(lab, sandbox):
    motd, repository = lab.dir / "motd", lab.directory("repository")
    git = ["git", "-C", repository, "-c", "user.name=x", "-c", "user.email=x@example.com"]
    lab.run([*git, "init", "-b", "next"]).check()
    for branch in ("next", "main"):
        write(repository / "local.yml", PLAYBOOK.format(hosts="all", dir=lab.dir, text=branch))
        for words in (["checkout", "-B", branch], ["add", "."], ["commit", "-m", branch]):
            lab.run([*git, *words]).check()
    node = engine_node(lab, "ansible-pull",
                       {"https://git.example.com/site.git": f"file://{repository}"})
    assert (outcome(node, environment="next"), motd.read_text()) == ("changed", "next")
    # The checkout goes back to main, which is no change to the node.
    motd.write_text("main")
    back = node.client().start()
    assert (back["outcome"], motd.read_text(), events_of(back)) == ("ok", "main", [])
    assert "event_counts" in back
    assert outcome(node, environment="missing") == "failed"
