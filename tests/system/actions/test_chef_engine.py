"""conf/engines/ for Chef and Cinc. The client is a stand-in that prints Chef's closing lines."""

import pytest

from harness import ALLOW_ALICE, write_script
from harness.engines import engine_node

CLOSINGS = [
    ("Infra Phase complete, 0/12 resources updated in 03 seconds", 0, "ok"),
    ("Infra Phase complete, 10/12 resources updated in 03 seconds", 0, "changed"),
    ("Chef Infra Client finished, 1/12 resources updated in 01 minutes 03 seconds", 0, "changed"),
    ("Infra Phase complete, 2/12 resources would have been updated", 0, "ok"),
    ("Infra Phase failed. 1 resources updated in 03 seconds", 1, "failed"),
    ("    a command says, 0/1 resources updated in 01 seconds", 0, "failed"),
    ("Rebooting", 35, "changed"),
    ("Interrupted", 2, "failed"),
]


@pytest.mark.parametrize("engine", ["chef", "cinc"])
def test_outcomes_and_flags(lab, sandbox, engine):
    client = sandbox.tmpfs("/usr/local/sbin") / f"{engine}-client"
    node = engine_node(lab, engine)
    for line, status, outcome in CLOSINGS:
        # It takes its own lock, leaves a daemon on its output, and does not end its last line.
        write_script(client, f'echo "$*"; mkdir -p "${{2%/*}}"; flock -n "$2" true || exit 9\n'
                             f"sleep 600 & printf '{line}'; exit {status}")
        reply = node.client().start(params={"noop": "true"} if "would" in line else {})
        assert reply["outcome"] == outcome, line
        assert reply.stdout.startswith(
            f"--lockfile /var/{engine}/cache/{engine}-client-running.pid "
            f"{'--why-run ' * ('would' in line)}--once ")
        assert line in reply.stdout


def test_it_prints_diffs_only_for_a_job_that_asks_for_them(lab, sandbox):
    write_script(sandbox.tmpfs("/usr/local/sbin") / "chef-client", f"""\
case "$*" in *"--config-option diff_disabled=true"*) ;; *) echo "    +password=new" ;; esac
echo '{CLOSINGS[1][0]}'""")
    node = engine_node(lab, "chef", acl=ALLOW_ALICE.replace("= *\n", "= *, diff\n", 1))
    plain, with_diffs = node.client().start(), node.client().start(diff=True)
    assert plain["outcome"] == with_diffs["outcome"] == "changed"
    assert "password" not in plain.stdout and "+password=new" in with_diffs.stdout
