"""A listener's files: checking and reloading them, who may own them, and hostile parameters."""

import os
import pwd
import re
import signal

import pytest

from harness import ALLOW_ALICE, ROUSE, ROUSE_CA, ROUSED, job_id, wait_until, write, write_script

ALLOW_BOB = ALLOW_ALICE.replace("alice", "bob")
GREET = "[action greet]\ncommand = echo {}\n"


def outcome(node, caller="alice", action="run"):
    return node.client(caller).start(action)["outcome"]


def troubles(node, caller="alice"):
    return node.client(caller).request("status")["info"].get("trouble", [])


def wait_for(node, wanted, caller="alice", action="run"):
    wait_until(lambda: outcome(node, caller, action) == wanted, f"{caller} to get {wanted}")


@pytest.mark.parametrize("text, line, message", [
    ("[listener]\ngroup = web", 2, 'unknown key "group" (did you mean "groups"?)'),
    ("[listner]", 1, 'unknown section [listner] (did you mean "listener"?)'),
    ("[listener]\ngroups = a\nGroups = b", 3, "already set on line 2"),
    ("[listener]\ngroups = web prod", 2, 'a comma is missing after "web"'),
    ("[listener]\nlisten = example.com", 2, "example.com"),
    ("[listener]\nlisten =", 2, "listen is empty"),
    ("[listener]\nallow_from =", 2, "allow_from is empty"),
    ("[listener]\nallow_from = 10.0.0.0/33", 2, "not an address or a network"),
    ("[listener]\n\nstock_actions = teleport", 3, 'no stock action "teleport"'),
    ("[action x]\ncommand = true\ntimeout = soon", 3, '"soon" is not a time'),
    ("[action x]\ncommand = true\nmax_output = 17M", 3, "at most 16777216 bytes"),
    ("[action x]\ncommand = echo {y}", 2, "{y} needs a param.y"),
])
def test_check_names_the_line_and_nothing_starts(lab, text, line, message):
    conf = lab.write("roused.conf", text)
    for mode in (["--check"], []):
        stderr = lab.run([ROUSED, "-c", conf, *mode]).check(2).stderr
        assert f"{conf}:{line}: " in stderr and message in stderr


def test_check_covers_every_file(lab):
    node = lab.node(start=False, listener={"stock_actions": "service, shell"},
                    acl="[allow a]\nwho = alice\ngroups = all\nactions = *, shell\n")
    checked = node.roused("--check").check(0)
    assert (checked.stdout, checked.stderr) == (f"{node.conf}: ok\n", "")

    extra = write(node.dir / "actions.d/extra.conf", "\n[action service]\ncommand = true\n")
    assert f"{extra}:2: [action service] is already at" in node.roused("--check").check(2).stderr
    extra.rename(extra.with_suffix(".conf.dpkg-old"))
    node.roused("--check").check(0)

    node.set_acl("[allow a]\nwho = @nobody\ngroups = all\nactions = run\n")
    assert f"{node.acl}:2: there is no [team nobody]" in node.roused("--check").check(2).stderr
    node.acl.unlink()
    assert f"{node.acl}: No such file" in node.roused("--check").check(2).stderr


@pytest.mark.parametrize("action, status, message", [
    ({"command": "/no/such/program"}, 0, "cannot run /no/such/program"),
    ({"command": "sh /no/such/script"}, 0, "/no/such/script: No such file"),
    ({"command": "sh -c 'echo {x}'", "param.x": ".*"}, 0, "becomes part of a shell script"),
    ({"command": "true", "user": "no-such-user"}, 2, 'no user "no-such-user"'),
])
def test_check_looks_at_what_an_action_would_run(lab, action, status, message):
    node = lab.node(start=False, actions={"x": action})
    assert message in node.roused("--check").check(status).stderr


@pytest.mark.parametrize("setting, warning", [
    ("command = true && false", '2: no shell runs the command, so "&" is plain text'),
    ("command = ps | wc", '"|" is plain'), ("command = true 2>/dev/null", '">" is plain'),
    ("command = true; false", '";" is plain'), ("command = true ; false", '2: " ;" starts a'),
    ("command = true\nuser = no-such-user", 'no user "no-such-user"'),
    ("command = sh -c 'ps | wc; true' \"a>b\" # note; more", ""),
    ("; note\ncommand = find / -exec true \\;\ntimeout = 1s ; note", ""),
])
def test_a_command_that_seems_meant_for_a_shell_draws_a_warning(lab, setting, warning):
    path = lab.write("a.conf", f"[action x]\n{setting}\n")
    stderr = lab.run([ROUSED, "--check-actions", path]).check(0).stderr
    assert warning in stderr and bool(stderr) == bool(warning)


def test_check_actions_needs_no_configuration(lab):
    lab.run([ROUSED, "--check-actions", lab.write("a.conf", GREET.format("hi"))]).check(0)
    bad = lab.write("b.conf", GREET.format("hi") + "[listener]\n")
    assert lab.run([ROUSED, "--check-actions", bad]).check(2).stderr.startswith(
        f"{bad}:3: only [action NAME] sections")


def in_place(path, text):
    path.write_text(text)


def by_deleting(path, text):
    path.unlink()
    path.write_text(text)


def by_new_link(path, text):
    target = write(path.with_name(f"version-{path.stat().st_ino}") / "file", text)
    path.with_name("link").symlink_to(target)
    path.with_name("link").replace(path)


@pytest.mark.parametrize("save", [in_place, write, by_deleting, by_new_link])
def test_changes_take_effect_however_they_are_saved(lab, save):
    node = lab.node(start=False)
    extra = write(node.dir / "actions.d/greet.conf", GREET.format("first"))
    node.start()
    # Twice, since a watch that dies with the first inode passes once.
    for name, other, acl in (("bob", "alice", ALLOW_BOB), ("alice", "bob", ALLOW_ALICE)):
        save(node.acl, acl)
        wait_for(node, "ok", name)
        assert outcome(node, other) == "denied"
        save(extra, GREET.format(name))
        wait_until(lambda: node.client(name).start("greet").stdout == f"{name}\n", "the action")
        save(node.conf, node.conf.read_text() + f"[action for-{name}]\ncommand = true\n")
        wait_for(node, "ok", name, f"for-{name}")


def test_a_swapped_link_to_a_directory_is_followed(lab):
    current = lab.dir / "current"
    current.symlink_to(lab.write("v1/acl.conf", ALLOW_ALICE).parent)
    node = lab.node(listener={"acl": current / "acl.conf"})
    assert outcome(node, "bob") == "denied"
    (lab.dir / "next").symlink_to(lab.write("v2/acl.conf", ALLOW_BOB).parent)
    (lab.dir / "next").replace(current)
    wait_for(node, "ok", "bob")
    (lab.dir / "v2/acl.conf").write_text(ALLOW_ALICE)
    wait_for(node, "denied", "bob")


def test_actions_come_and_go_with_their_files(lab):
    node = lab.node()
    assert outcome(node, action="greet") == "invalid"
    extra = write(node.dir / "actions.d/greet.conf", GREET.format("hi"))
    wait_for(node, "ok", action="greet")
    extra.unlink()
    wait_for(node, "invalid", action="greet")


def test_a_change_of_groups_or_sighup_disturbs_no_run(lab):
    gate = lab.gate()
    node = lab.node(groups=["web"], acl=ALLOW_ALICE + ALLOW_BOB.replace("= all", "= db"),
                    actions={"slow": f"{gate.command}; echo done"})
    following = node.client().send("start", action="slow")
    gate.wait()
    node.process.signal(signal.SIGHUP)
    node.wait_log("reloaded")
    assert outcome(node, "bob") == "denied"
    node.configure(listener={"groups": "db"}, actions={"slow": None})
    wait_for(node, "ok", "bob")
    gate.open()
    reply = following.finish()
    assert (reply["outcome"], reply.stdout) == ("ok", "done\n")


@pytest.mark.parametrize("spoil, logged", [
    (lambda acl: acl.unlink(), "No such file"),
    (lambda acl: write(acl, ALLOW_ALICE + "[deny x]\nwho = a b\n"), "acl.conf:7: "),
    (lambda acl: acl.chmod(0o666), "anyone can write"),
], ids=["missing", "broken", "writable"])
def test_a_bad_acl_refuses_everyone_until_it_is_mended(lab, spoil, logged):
    def refuses_everyone():
        reply = node.client().start()
        assert (reply["outcome"], node.client().request("ping")["outcome"]) == ("denied", "denied")
        assert "missing or broken" in reply["message"]

    node = lab.node()
    spoil(node.acl)
    node.wait_log("refusing everyone")
    assert re.search(f"ERROR.*{logged}", node.log())
    refuses_everyone()
    node.restart()
    refuses_everyone()
    assert node.runs() == []
    node.set_acl(ALLOW_ALICE)
    wait_for(node, "ok")


@pytest.mark.parametrize("name", ["roused.conf", "actions.d/greet.conf"])
def test_another_broken_file_leaves_the_last_good_one(lab, name):
    node = lab.node(start=False)
    write(node.dir / "actions.d/greet.conf", GREET.format("hi"))
    node.start()
    path = node.dir / name
    better = path.read_text() + "[action new]\ncommand = true\n"
    write(path, better + "comand = false\n")
    node.wait_log("reloaded in part")
    assert re.search(rf"ERROR.*{path}:\d+: unknown key", node.log())
    assert [outcome(node, action=name) for name in ("greet", "new")] == ["ok", "invalid"]
    assert troubles(node) == ["the configuration is broken; the last good one is in force"]
    node.set_acl(ALLOW_BOB)  # a dismissal must not wait for an unrelated repair
    wait_for(node, "denied")
    write(path, better)
    wait_for(node, "ok", "bob", "new")
    assert troubles(node, "bob") == []


def test_a_broken_key_shows_in_the_status_and_the_metrics(lab):
    metrics = lab.directory("metrics") / "rouse.prom"
    node = lab.node(listener={"metrics_file": metrics})
    for key, value in ((lab.write("bad.key", "junk", 0o600), 0), (node.identity.key, 1)):
        node.configure(tls={"key": key})
        wait_until(lambda: metrics.exists() and f"\nrouse_config_ok {value}" in metrics.read_text())
        assert ["TLS files" in text for text in troubles(node)] == [True] * (1 - value)


def test_a_start_leaves_out_a_broken_drop_in_and_all_that_it_might_govern(lab):
    node = lab.node(start=False, acl=ALLOW_ALICE.replace("= *", "= *, hold", 1),
                    actions={"sound": "true"})
    extra = write(node.dir / "actions.d/greet.conf",
                  "[action half]\ncommand = true\n" + GREET.format("{typo}"))
    client = node.start().client()
    assert re.search(rf"ERROR.*{extra}:4: ", node.log())
    assert [outcome(node, action=name) for name in ("sound", "half", "run")] == [
        "ok", "invalid", "busy"]
    assert client.request("hold", job=job_id(), reason="x", for_ms=1000)["outcome"] == "busy"
    assert troubles(node) == ["a broken file in actions.d is left out"]
    node.roused("--request", "sound").check(0)
    node.roused("--check").check(2)
    write(extra, GREET.format("hi"))
    wait_for(node, "ok")
    assert troubles(node) == []


def test_a_run_is_busy_while_the_engines_own_drop_in_is_left_out(lab):
    node = lab.node(start=False, acl=ALLOW_ALICE.replace("= *", "= *, hold", 1),
                    actions={"run": None})
    write(node.dir / "actions.d/engine.conf", "[action run]\ncommand = true\noops\n")
    client = node.start().client()
    run, other = client.start(), client.start("other")
    assert (run["outcome"], other["outcome"]) == ("busy", "invalid")
    assert "actions.d" in run["message"] and "actions.d" in other["message"]


def test_a_node_that_is_not_meant_is_unmatched_whatever_it_left_out(lab):
    node = lab.node(start=False, acl=ALLOW_ALICE.replace("= *", "= *, hold", 1))
    write(node.dir / "actions.d/broken.conf", "oops\n")
    client = node.start().client()
    hold = client.request("hold", job=job_id(), reason="x", for_ms=1000, where=["cpus=0"])
    assert (client.start(where=["cpus=0"])["outcome"], hold["outcome"]) == ("unmatched",) * 2


@pytest.mark.parametrize("name", ["state_dir", "above the configuration", "above the key"])
def test_trouble_ends_when_a_directory_is_mended(lab, name):
    node = lab.node(start=False)
    extra = lab.write("far/away/greet.conf", GREET.format("hi"))
    (node.dir / "actions.d").mkdir()
    (node.dir / "actions.d/greet.conf").symlink_to(extra)
    key = lab.write("keys/private/node.key", node.identity.key.read_bytes(), 0o600)
    node.configure(tls={"key": key})
    node.start()
    directory = {"state_dir": node.state_dir, "above the configuration": extra.parents[1],
                 "above the key": key.parents[1]}[name]
    mode = directory.stat().st_mode
    open_to_all(directory)
    node.process.signal(signal.SIGHUP)
    wait_until(lambda: troubles(node), "the trouble")
    directory.chmod(mode)
    wait_until(lambda: not troubles(node), "the trouble to end")


def test_an_accepted_job_waits_for_its_broken_drop_in(lab):
    gate = lab.gate()
    node = lab.node(start=False)
    text = f"[action one]\ncommand = {lab.script('one', gate.command)}\nconcurrency = 1\n"
    extra = write(node.dir / "actions.d/one.conf", text)
    node.start()
    jobs = [node.client().start("one", wait=False)["job"] for _ in range(2)]
    node.stop()
    write(extra, text + "oops\n")
    client = node.start().client()
    gate.open()
    assert client.request("show", job=jobs[0], wait=True)["outcome"] == "ok"
    assert "to be mended" in client.request("show", job=jobs[1])["message"]
    write(extra, text)
    assert client.request("show", job=jobs[1], wait=True)["outcome"] == "ok"


def give_away(path):
    os.chown(path, pwd.getpwnam("nobody").pw_uid, -1, follow_symlinks=False)


def share_with_group(path):
    os.chown(path, -1, pwd.getpwnam("nobody").pw_gid)
    path.chmod(path.stat().st_mode | 0o020)


def open_to_all(path):
    path.chmod(path.stat().st_mode | 0o002)


@pytest.mark.isolated
@pytest.mark.parametrize("loosen, cause", [
    (give_away, "{} belongs to user"), (share_with_group, r"group \d+ can write {}$"),
    (open_to_all, "anyone can write {}$")])
def test_what_another_user_could_change_fails_the_check(lab, loosen, cause):
    node = lab.node(start=False)
    program = lab.script("bin/real", "true")
    (node.dir / "linked").symlink_to(program)
    extra = write(node.dir / "actions.d/x.conf", "[action x]\ncommand = ../linked\n")
    for path in (node.conf, node.acl, node.dir, extra, extra.parent, program, program.parent):
        before = path.stat()
        loosen(path)
        stderr = node.roused("--check").check(2).stderr
        assert re.search("because " + cause.format(rf"\S*/{path.name}"), stderr, re.M)
        os.chown(path, before.st_uid, before.st_gid)
        path.chmod(before.st_mode)
    node.roused("--check").check(0)


def test_a_writable_configuration_is_not_served(lab):
    node = lab.node(start=False)
    open_to_all(node.conf)
    assert f"anyone can write {node.conf}" in node.roused().check(2).stderr


@pytest.mark.parametrize("command", [
    "{}", "sh -e {}", "bash -o pipefail {}", "env A=b sh {}", "sh tool"])
def test_a_program_is_examined_again_before_each_run(lab, command):
    tool = write_script(lab.dir / "bin/tool", "echo ran")
    node = lab.node(actions={"x": {"command": command.format(tool), "directory": tool.parent}})
    assert node.client().start("x").stdout == "ran\n"
    open_to_all(tool)
    reply = node.client().start("x")
    assert (reply["outcome"], reply.stdout) == ("failed", "")
    assert f"anyone can write {tool}" in reply["message"]
    node.process.signal(signal.SIGHUP)
    node.wait_log("this action will not run")
    tool.chmod(0o755)
    assert node.client().start("x").stdout == "ran\n"


@pytest.mark.isolated
def test_a_program_may_belong_to_the_user_that_runs_it(lab):
    tool = lab.script("tool", "id -un")
    give_away(tool)
    node = lab.node(actions={"own": {"command": tool, "user": "nobody"}, "root": {"command": tool}})
    assert node.client().start("own").stdout == "nobody\n"
    reply = node.client().start("root")
    assert (reply["outcome"], reply.stdout) == ("failed", "")


@pytest.mark.parametrize("program", [ROUSED, ROUSE, ROUSE_CA], ids=lambda path: path.name)
def test_binaries_are_hardened(lab, program):
    elf = lab.run(["readelf", "--wide", "--segments", "--dynamic", "--dyn-syms", program]).check()
    assert re.search(r"\(FLAGS_1\).* NOW.* PIE", elf.stdout)
    assert re.search(r"GNU_STACK .* RW  0x", elf.stdout)
    assert "GNU_RELRO" in elf.stdout and "__stack_chk_fail" in elf.stdout
    assert "TEXTREL" not in elf.stdout


SHOW = "printf '%s\\0' \"$@\""
INERT = ["a; rm canary", "$(rm canary)", "`rm canary`", "a && rm canary", "a | b > canary", "*",
         "../../etc/shadow", "{other}", "{value}", "${HOME} $HOME ~", "a  b", "'\"\\", "%s%n", "",
         " -rf", "naïve", "x" * 4096]


@pytest.fixture(scope="module")
def echo(module_lab):
    show = module_lab.script("show", SHOW)
    module_lab.write("canary", "alive")
    common = {"param.other": ".*", "default.other": "o", "directory": module_lab.dir}
    return module_lab.node(actions={
        "loose": {"command": f"{show} {{value}} {{other}}", "param.value": ".*", **common},
        "joined": {"command": f"{show} --x={{value}}", "param.value": ".*", **common},
        "strict": {"command": f"{show} {{value}}", "param.value": "[a-z]+|ok", **common}})


@pytest.mark.parametrize("value", INERT, ids=lambda value: value[:20])
def test_a_hostile_value_is_one_inert_argument_or_refused(echo, value):
    reply = echo.client().start("loose", params={"value": value})
    assert (reply["outcome"], reply.stdout) == ("ok", f"{value}\0o\0")
    assert (echo.lab.dir / "canary").read_text() == "alive"
    reply = echo.client().start("strict", params={"value": f"ok{value}!"})
    assert (reply["outcome"], len(reply.lines)) == ("invalid", 1)
    assert re.match(r"value is .* must match \[a-z\]\+\|ok$", reply["message"])


@pytest.mark.parametrize("value, message", [
    ("ok\nrm canary", "value contains a control character; it must match .*"),
    ("ok\n", "value contains a control character"),
    ("\x1b[2J", "value contains a control character"),
    ("\u202egnp.exe", "value contains a control character"),
    ("ok\0rm", "NUL"),
    ("-rf", 'value may not start with "-"'),
    ("--", 'value may not start with "-"'),
    ("x" * 4097, "value is longer than 4096 bytes; it must match .*"),
    ("x" * 2**20, "longer than"),
    (["a", "b"], "expected a string"),
], ids=lambda value: ascii(value)[:20])
def test_no_pattern_admits_these(echo, value, message):
    reply = echo.client().start("loose", params={"value": value})
    assert (reply["outcome"], len(reply.lines)) == ("invalid", 1)
    assert message in reply["message"]


def test_a_dash_is_harmless_inside_a_word(echo):
    assert echo.client().start("joined", params={"value": "-rf x"}).stdout == "--x=-rf x\0"


def test_missing_unknown_and_repeated_parameters_are_named(echo):
    client = echo.client()
    assert client.start("strict")["message"] == "value is required, and must match [a-z]+|ok"
    assert 'no parameter "path" on this node; it takes value, other' in client.start(
        "strict", params={"value": "a", "path": "b"})["message"]
    twice = b'{"v":1,"op":"start","action":"loose","params":{"value":"a","value":"b"}}\n'
    reply = client.connect().send(twice).finish()
    assert reply["outcome"] == "invalid" and "duplicate" in reply["message"]
