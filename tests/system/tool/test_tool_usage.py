"""The command line, rouse.conf, help and completion. No node is contacted."""

import re

import pytest

from harness import TOP, write
from harness.fake import FakeNode, reply
from harness.terminal import Terminal

INVENTORY = "[web]\nweb[01:12] address=127.0.0.1 port=1\n[db]\ndb1 address=127.0.0.1 port=1\n"


@pytest.fixture
def admin(lab):
    return lab.admin(inventory=INVENTORY)


@pytest.fixture
def echo(lab):
    node = FakeNode(lab, "web01", [lambda _: [reply("result", outcome="ok")]])
    return lab.admin(inventory=node.line), node.requests


@pytest.mark.parametrize("words, complaint", [
    ("rnu db1", 'did you mean "run"'),
    ("run db1 --paralel 3", 'did you mean "--parallel"'),
    ("run db1 -noop", 'did you mean "--noop"'),
    ("ping db1 --noop", 'does not apply to "ping"'),
    ("run db1 --noop=no", "takes no value"),
    ("run db1 --reason --dry-run", "--reason needs a value"),
    ("run @web --reason -x web01", "--reason needs a value"),
    ("run db1 --parallel 0", "more than 0"),
    ("run db1 --timeout soon", "not a time"),
    ("run db1 --where os", "fact=value"),
    ("run db1 --where load1>4%", "> needs a plain number"),
    ("run db1 --json --stream", "choose one"),
    ("run db1 --batch-wait 5", "needs --batch"),
    ("run db1 --quorum 2", "more hosts than"),
    ("run db1 --no-wait --canary 1", "needs the results"),
    ("run db1 --in 5m --max-fail 0", "needs the results"),
    ("do reboot db1 --splay 1m --wait-back", "needs the results"),
    ("run @web --no-wait", "--splay"),
    ("run @web --splay 0", "window of 10"),
    ("run @web --in 5m", "--yes"),
    ("run", "no targets"),
    ("run @wbe", "web"),
    ("run db1 -x db1", ""),
    ("run @all -x db", 'did you mean "@db"'),
    ("run db1 --outdir rouse.conf", "rouse.conf"),
    ("do @web", "name of an action"),
    ("do service op=a op=b db1", "given twice"),
    ("hold db1", "needs --reason"),
    ("hold db1 --reason x --", "no command follows"),
    ("hold db1 --extend -- true", "no command"),
    ("show last", "no last job"),
    ("show yesterday", "neither a job id"),
    ("cancel 20260301-140509-9f3a6c1d2e4b", "name its targets"),
    ("push-crl absent.pem db1", "absent.pem"),
    ("doctor @web", "exactly one host"),
])
def test_bad_usage_sends_nothing(admin, words, complaint):
    done = admin.run(*words.split()).check(2)
    assert complaint in done.stderr and done.stderr.startswith("rouse: ") and not done.stdout
    assert not (admin.state_dir / "jobs").exists()


@pytest.mark.parametrize("words, in_vain", [
    ("@web -x wbe01", ["wbe01"]), ("@web -x @db -x web01 -x db1", ["@db", "db1"]),
    ("@web -x web01,wbe02,wbe03", ["wbe[02-03]"]), ("@web!wbe01", ["wbe01"]),
    ("@web -x web01:2", ["web01:2"]), ("@web -x web01:1", []), ("@all -x @db -x db1", []),
    ("web01 db1 -x @web", [])])
def test_an_exclusion_that_removes_nothing_says_so(admin, words, in_vain):
    assert admin.run("list", *words.split()).check().stderr.splitlines() == [
        f'rouse: warning: leaving out "{text}" removed no host' for text in in_vain]


def test_flags_and_parameters_stand_anywhere(echo):
    admin, requests = echo
    admin.run("--reason=why not", "do", "web=a=b", "fix", "--where", "os!=x*", "web01", "empty=",
              "-yp3", "odd=$(id) \n-x").check()
    admin.run("run", "--tag", "a", "web01", "-t", "b,c", "--noop", "--until-stable", "3",
              "--skip-tag=d", "--environment", "e", "--in", "1m", "--splay", "500ms").check()
    assert [{**request, "job": 0} for request in requests] == [
        {"v": 1, "op": "start", "job": 0, "action": "fix", "reason": "why not", "where": ["os!=x*"],
         "params": {"web": "a=b", "empty": "", "odd": "$(id) \n-x"}},
        {"v": 1, "op": "start", "job": 0, "action": "run", "until_stable": 3, "wait": False,
         "delay_ms": 60000, "splay_ms": 500,
         "params": {"noop": "true", "tag": "a,b,c", "skip_tag": "d", "environment": "e"}}]


def test_what_must_not_leave_is_refused(echo):
    admin, requests = echo
    assert "4096" in admin.run("do", "fix", "x=" + "y" * 5000, "web01").check(2).stderr
    assert "private key" in admin.run("push-crl", admin.identity.key, "web01").check(2).stderr
    for other in (admin.conf, admin.identity.cert):
        assert "as a CRL" in admin.run("push-crl", other, "web01", "--dry-run").check(2).stderr
    assert "ROUSE_HOLD" in admin.run("run", "web01", env={"ROUSE_HOLD": "x"}).check(2).stderr
    admin.configure(trigger={"state_dir": admin.conf / "state"})
    assert "cannot record" in admin.run("run", "web01").check(2).stderr
    assert requests == []
    admin.run("ping", "web01").check()  # a read needs no record


@pytest.mark.parametrize("words", [
    "--version", "--help", "help run", "whoami", "whoami --json", "list web01"])
def test_output_that_cannot_be_written_is_a_failure(echo, words):
    with open("/dev/full", "w") as full:
        assert "cannot write" in echo[0].run(*words.split(), stdout=full).check(1).stderr


def test_every_command_has_help_whose_examples_parse(admin):
    overview = admin.run("--help").check().stdout
    commands = re.findall(r"^  ([a-z-]+) ", overview.split("Targets:")[0], re.M)
    assert {"run", "hold", "kick", "push-crl"} < set(commands)
    manual = admin.run("__manual").check().stdout
    assert admin.lab.run(["scdoc"], input=manual).check().stdout.startswith(".")
    for command in commands:
        text = admin.run(command, "--help").check().stdout
        assert max(map(len, text.splitlines())) < 80 and f"*rouse {command}*" in manual
        for example in text.split("Examples:\n")[1].splitlines():
            words = example.split(" -- ")[0].split()[1:]
            assert words[0] == command
            admin.run(*words, "--version").check()
    assert re.match(r"rouse \d.*mbedTLS \d+\.\d+", admin.run("--version").stdout)


def test_the_facts_in_the_help_exist(lab):
    lab.node()
    admin = lab.admin()
    named = set(re.findall(r"--(?:fact|where) ([a-z]\w*)", "".join(
        admin.run("help", command).stdout for command in ("facts", "ping"))))
    assert len(named) > 1 and named <= set(admin.json("facts", "web01").result["info"]["facts"])


def test_which_file_is_read(lab, admin):
    def domain_in(path, domain):
        return write(path, f"[trigger]\ndomain = {domain}\n")

    def listed(*words, **env):
        return admin.run(*words, "list", "x", env={"ROUSE_CONFIG": "", **env}).check().stdout

    domain_in(admin.home / ".config/rouse/rouse.conf", "home")
    named, flagged = domain_in(lab.dir / "a.conf", "env"), domain_in(lab.dir / "b.conf", "flag")
    assert listed() == "x.home\n"
    assert listed(ROUSE_CONFIG=str(named)) == "x.env\n"
    assert listed("-c", flagged, ROUSE_CONFIG=str(named)) == "x.flag\n"
    write(named, "[trigger]\n\nparalel = 3\n")
    assert 'a.conf:3: unknown key "paralel"' in admin.run("-c", named, "list", "x").check(2).stderr
    write(named, "[trigger]\nmax_fail = some\n")
    assert "a.conf:2: max_fail" in admin.run("-c", named, "list", "x").check(2).stderr


def test_the_admins_own_identity_comes_before_puppets(lab):
    admin = lab.admin(tls={"cert": None, "key": None})
    carol = lab.identity("carol")
    write(admin.home / ".config/rouse/cert.pem", carol.cert.read_bytes())
    assert ".config/rouse/key.pem" in admin.run("whoami").check(2).stderr
    write(admin.home / ".config/rouse/key.pem", carol.key.read_bytes(), 0o600)
    assert admin.run("whoami").check().stdout.startswith("carol\n")
    assert admin.json("whoami").lines[0]["name"] == "carol"


def test_completion_knows_commands_flags_groups_and_jobs(admin):
    def offered(line):
        return admin.run("__complete", *line.split(" ")).check().stdout.split()

    job = admin.json("do", "flush", "db1").summary["job"]
    assert offered("re") == ["retry", "resume", "release"]
    assert offered("run --no") == ["--noop", "--no-noop", "--no-wait"]
    assert offered("ping --no") == []
    assert offered("run --canary 1 @") == ["@all", "@db", "@web"]
    assert offered("run -x web1") == ["web10", "web11", "web12"]
    assert offered("kick -c w") == ["web"] and offered("run --reason ") == []
    assert offered("show ") == ["last", job] and offered("show last d") == ["db1"]
    assert offered("cancel --by bob d") == ["db1"]
    assert offered("do f") == ["flush"] and offered("-c ") == [":files"]


@pytest.mark.parametrize("shell, setup", [
    ("bash --norc --noprofile", "source {}/rouse.bash"),
    ("zsh -f", "fpath=({} $fpath); autoload compinit; compinit -u -D")], ids=["bash", "zsh"])
def test_completion_in_a_real_shell(admin, shell, setup):
    terminal = Terminal(admin, shell)
    terminal.type(setup.format(TOP / "trigger/completion") + "; echo set$((1+1))")
    terminal.wait_for("set2")
    terminal.type("rouse stat", "Tab")
    terminal.type("--js", "Tab")
    terminal.type("@w", "Tab")
    terminal.wait_for("rouse status --json @web")
