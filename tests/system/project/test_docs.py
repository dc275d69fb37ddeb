"""Runs the examples in the README and the manual. docs/testing.md states the rules."""

import re
import shutil

import pytest

from harness import ADDRESS, ROUSE, ROUSE_CA, ROUSED, TOP, free_port, ini, write, write_script

PAGES = [TOP / "README.md", *sorted(TOP.glob("docs/*.md"))]
FENCE = re.compile(r"(?ms)^(?P<exempt><!-- not run: [^\n]+ -->\n)? *```(?P<kind>\w*)\n"
                   r"(?P<text>.*?)^ *```$")
OURS = re.compile(r"(sudo +)?(rouse|roused|rouse-ca|puppetrun)( |$)")
FLEET = {"web": 40, "db": 2, "cache": 2}
ALLOW_ALL = """\
[allow alice]
who = alice
groups = all
actions = *, shell, resource, package, reboot, logs, package-info, health, disable, audit, diff
param.environment = *
"""
RUN = {"command": "/bin/true", "optional": "noop, ignoreschedules, tag, skip_tag, environment",
       "param.noop": "true|false", "param.ignoreschedules": "true|false", "param.tag": ".+",
       "param.skip_tag": ".+", "param.environment": ".+"}


def blocks(page, *kinds):
    """Each example of these kinds, with the number of its first line."""
    text = page.read_text()
    return [(text.count("\n", 0, found.start("text")) + 1, found["kind"], found["text"])
            for found in FENCE.finditer(text) if found["kind"] in kinds and not found["exempt"]]


def commands(page):
    """Each command of ours, and the text of its block."""
    found = []
    for _, kind, text in blocks(page, "sh", "console"):
        lines = re.sub(r"\\\n|(?<=\|)\n", " ", text).splitlines()
        if kind == "console":
            lines = [line[2:] for line in lines if line.startswith("$ ")]
        found += [(line.removeprefix("sudo "), text) for line in lines if OURS.match(line)]
    return found


def sections(text):
    return {kind.lower() for kind in re.findall(r"(?m)^\s*\[(\w+)[] ]", text)}


def with_own_certificates(text, identity):
    files = identity.tls()
    text = re.sub(r"(?m)^(ca|cert|key|crl) *=.*\n|^\[tls\].*\n", "", text)
    return text + ini({"tls": files})


def load(lab, text):
    """Has the program that this file is for read it."""
    path = lab.dir / "example.conf"
    # --check tries the broker, and no example's host is to be contacted.
    text = re.sub(r"(?<=://)[\w.]+\.example\.com(:\d+)?", f"{ADDRESS}:{free_port()}", text)
    if sections(text) & {"allow", "deny", "team", "puppetrunner"}:
        return lab.run([ROUSED, "--check-acl", write(path, text)])
    if "trigger" in sections(text):
        write(path, with_own_certificates(text, lab.identity("alice")))
        return lab.run([ROUSE, "-c", path, "list", "-i", lab.write("hosts", "web01\n"), "@all"])
    if not sections(text) & {"listener", "tls", "puppet", "action"}:
        return lab.admin(inventory=text).run("list", "@all")
    node = lab.node(start=False)
    stock = f"[listener]\nstock_dir = {node.sections['listener']['stock_dir']}\n"
    text = text.replace("[listener]", stock) if "[listener]" in text else stock + text
    text = re.sub(r"(?m)^acl *=.*", f"acl = {node.acl}", text)
    write(node.conf, with_own_certificates(text, node.identity))
    return node.roused("--check")


@pytest.mark.parametrize("text", [pytest.param(text, id=f"{page.name}:{line}") for page in PAGES
                                  for line, _, text in blocks(page, "ini")])
def test_each_file_loads(lab, text):
    load(lab, text).check()


@pytest.mark.parametrize("text", [
    "[allow x]\nwho = a\ngroups = all\naction = run\n", "[trigger]\nprot = 1\n",
    "[listener]\ngroup = web\n", "[tls]\ncerts = x\n", "[web]\nweb[01:\n"])
def test_a_wrong_file_would_be_noticed(lab, text):
    load(lab, text).check(2)


def harmless_actions():
    """The stock actions and those in the manual, with their parameters but not their commands."""
    texts = [text for page in PAGES for _, _, text in blocks(page, "ini")]
    texts += [path.read_text() for path in TOP.glob("conf/actions/*.conf")]
    actions = {}
    for name, body in re.findall(r"(?ms)^\[action ([\w-]+)\](.*?)(?=^\[|\Z)", "\n".join(texts)):
        keys = re.findall(r"(?m)^(param\.\w+|default\.\w+|optional|needs_reason) *= *(.*)",
                          re.sub(r",\n", ",", body))
        actions[name] = {**dict(keys), "command": "/bin/true"}
    actions["reboot"]["command"] = "/bin/false"  # or --wait-back would wait for a new boot id
    return {**actions, "run": RUN}


@pytest.fixture(scope="module")
def fleet(module_lab):
    actions = harmless_actions()
    for group, count in FLEET.items():
        module_lab.nodes([f"{group}{number:02}.example.com" for number in range(1, count + 1)],
                         groups=[group, "prod"], acl=ALLOW_ALL, actions=actions)
    return module_lab


@pytest.fixture
def follow(lab, sandbox, fleet):
    """Runs a command as a reader would, in a throwaway root, and says what was wrong with it."""
    root = sandbox.scratch_root()
    home, programs = lab.directory("home"), lab.directory("bin")
    tls = {key: shutil.copy(path, home) for key, path in fleet.identity("alice").tls().items()}
    write(home / "rouse.conf", ini({"tls": tls, "trigger": {
        "inventory": write(home / "inventory", fleet.inventory()), "domain": "example.com"}}))
    node = lab.node(acl=ALLOW_ALL, actions=harmless_actions(), groups=["web"])
    write_script(programs / "roused", f'exec {ROUSED} -c {node.conf} "$@"')
    for name, program in (("rouse", ROUSE), ("puppetrun", ROUSE), ("rouse-ca", ROUSE_CA)):
        (programs / name).symlink_to(program)

    def run(command, shown=""):
        command = re.sub(r"--batch-wait \w+", "--batch-wait 1ms", command)
        script = f"PATH={programs}:$PATH; cd\n{command}\nexit $PIPESTATUS"
        process = lab.run(["chroot", root, "bash", "-c", script],
                          env={"HOME": str(home), "ROUSE_CONFIG": str(home / "rouse.conf")})
        refused = "invalid" in process.stdout + process.stderr and "invalid" not in shown
        # A host may fail, and the command under a hold may not be installed.
        fine = (0,) if command.startswith("rouse-ca") else (0, 1, 125, 127)
        understood = process.status in fine or "nothing to retry" in process.stderr
        return None if understood and not refused else repr(process)

    return run


@pytest.mark.xdist_group("docs")
@pytest.mark.parametrize("page", filter(commands, PAGES), ids=lambda page: page.name)
def test_each_command_is_understood(follow, page):
    wrong = [problem for command, shown in commands(page) if (problem := follow(command, shown))]
    assert not wrong, "\n".join(wrong)


@pytest.mark.xdist_group("docs")
def test_a_wrong_command_would_be_noticed(follow):
    assert not follow("rouse do service name=nscd op=restart db01 | cat")
    assert follow("rouse do service name=nscd op=bounce db01")
    assert follow("rouse run db01 --paralel 2 | cat")


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", FENCE.sub("", page.read_text()))
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_link_leads_somewhere(page):
    prose = re.sub(r"`[^`]*`", "", FENCE.sub("", page.read_text()))
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), link
