"""A node whose idea of Puppet's files may not be the agent's. The agent is a script."""

from pathlib import Path

import pytest

from harness import wait_until, write

pytestmark = pytest.mark.isolated

PATHS = {"agent_catalog_run_lockfile": "state/agent_catalog_run.lock",
         "agent_disabled_lockfile": "state/agent_disabled.lock",
         "lastrunfile": "public/last_run_summary.yaml",
         "lastrunreport": "state/last_run_report.yaml"}
DEBIAN = Path("/var/cache/puppet")


class Agent:
    """Answers `config print` with Debian's paths, unless .says() has others."""

    def __init__(self, lab):
        identity = lab.ca.issue("web01", "node")
        self.lab, self.identity = lab, identity
        self.files = {"localcacert": identity.ca, "hostcert": identity.cert,
                      "hostprivkey": identity.key, "hostcrl": identity.crl}
        self.conf, self.answer = lab.write("puppet/puppet.conf", ""), lab.write("answer", "")
        self.program = lab.script("agent", f"cat {self.answer}")
        self.configure()
        self.says()

    def configure(self, **settings):
        write(self.conf, "".join(f"{key} = {value}\n"
                                 for key, value in {**self.files, **settings}.items()))

    def says(self, **settings):
        paths = {**{name: DEBIAN / path for name, path in PATHS.items()}, **self.files, **settings}
        write(self.answer, "Warning: old\n" + "".join(f"{key} = {paths[key]}\n" for key in paths))

    def node(self, **options):
        return self.lab.node(**{
            "identity": self.identity, "tls": dict.fromkeys(self.identity.tls()),
            "actions": {"run": None},
            "sections": {"puppet": {"program": self.program, "confdir": self.conf.parent}},
            **options})


@pytest.fixture
def agent(lab, sandbox):
    sandbox.tmpfs(DEBIAN)
    return Agent(lab)


def test_check_is_quiet_where_the_paths_agree_however_they_are_spelt(lab, agent):
    (lab.dir / "link").symlink_to(DEBIAN)
    agent.configure(vardir=f"{lab.dir}/link/")
    assert agent.node(start=False).roused("--check").check().stderr == ""


@pytest.mark.parametrize("name", [*PATHS, "hostcert", "hostcrl"])
def test_check_gives_the_line_that_mends_a_path(lab, agent, name):
    theirs = lab.write("elsewhere", Path(agent.files.get(name, "/dev/null")).read_bytes())
    agent.configure(vardir=DEBIAN)
    agent.says(**{name: theirs})
    node = agent.node(start=False)
    check = node.roused("--check").check(2 if name.endswith("lockfile") else 0)
    assert f'put "{name} = {theirs}" in {agent.conf}\n' in check.stderr
    agent.configure(vardir=DEBIAN, **{name: theirs})
    assert node.roused("--check").check().stderr == ""


def test_an_agent_that_cannot_answer_is_a_warning_and_one_that_is_unused_is_not_asked(agent):
    write(agent.answer, "Error: no Ruby\n")
    assert 'it said "Error: no Ruby"' in agent.node(start=False).roused("--check").check().stderr
    own = agent.node(name="web02", start=False, identity=None, tls={"ca": agent.lab.write(
        "ca.pem", agent.identity.ca.read_bytes()), "crl": "none"}, actions={})
    assert "config print" not in own.roused("--check").check().stderr


@pytest.mark.parametrize("value, said", [("false", "no caller can be revoked"),
                                         ("leaf", "a revoked intermediate CA is trusted")])
def test_check_tells_of_puppets_revocation_setting(lab, agent, value, said):
    crl = {"hostcrl": lab.dir / "absent"} if value == "false" else {}
    agent.configure(vardir=DEBIAN, certificate_revocation=value, **crl)
    node = agent.node()
    assert f"certificate_revocation = {value}, so {said}" in node.roused("--check").check().stderr
    assert lab.admin().json("ping", "web01").outcomes == {"web01": "ok"}
    node.configure(tls={"crl": agent.identity.crl})
    assert node.roused("--check").check().stderr == ""


@pytest.mark.parametrize("settle", [
    lambda agent: agent.configure(vardir=DEBIAN),
    lambda agent: write(DEBIAN / "state/state.yaml", "")], ids=["setting", "first run"])
def test_no_hold_is_claimed_while_the_locks_are_a_guess(lab, agent, settle):
    def hold(*more):
        return admin.json("hold", "web01", "--reason", "deploy", *more).result

    node, admin = agent.node(), lab.admin()
    assert "holds are refused" in node.roused("--check").check().stderr
    for refusal in (hold("--dry-run"), hold()):
        assert refusal["outcome"] == "busy" and f"set vardir in {agent.conf}" in refusal["message"]
    assert not (DEBIAN / "state").exists()
    settle(agent)
    wait_until(lambda: hold()["outcome"] == "ok", "a hold")
    assert (DEBIAN / PATHS["agent_disabled_lockfile"]).exists()
