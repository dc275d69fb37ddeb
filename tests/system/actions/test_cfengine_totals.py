"""conf/engines/cfengine on the totals of both editions. The agent is a stand-in; tests/real/ has
the real Community one."""

from harness import write_script
from harness.engines import engine_node

BUNDLE = (" verbose: A: Promises not kept in 'main' = {}\n"
          " verbose: A: Promises repaired in 'main' = {}\n")
COMMUNITY = (" verbose: Logging total compliance, total 'Outcome of version 1 (agent-0): Promises "
             "observed to be kept 100.00%, Promises repaired 0.00%, Promises not repaired 0.00%'")
SHARES = "compliance: {}% kept, {}% repaired, {}% not kept (out of 688 events)."


def enterprise(*shares):
    return (f" verbose: Outcome of version 1 (agent-0): Promises observed - Total promise "
            f"{SHARES.format(*shares)} User promise {SHARES.format(100, 0, 0)} "
            f"CFEngine system {SHARES.format(100, 0, 0)}")


def test_outcomes(lab, sandbox):
    agent = sandbox.tmpfs("/usr/local/sbin") / "cf-agent"
    client = engine_node(lab, "cfengine").client()
    for not_kept, repaired, totals, outcome in [
        (0, 0, enterprise(100, 0, 0), "ok"),
        (0, 0, enterprise(90, 10, 0), "changed"),
        (0, 0, enterprise(90, 0, 10), "failed"),
        (0, 1, enterprise(100, 0, 0), "changed"),  # rounded away
        (1, 1, enterprise(100, 0, 0), "failed"),
        (0, 0, COMMUNITY, "ok"),
        (0, 1, COMMUNITY, "changed"),
        (1, 0, COMMUNITY, "failed"),
        (0, 0, "", "failed"),
    ]:
        write_script(agent, f"cat <<'END'\n{BUNDLE.format(not_kept, repaired)}{totals}\nEND")
        reply = client.start()
        assert reply["outcome"] == outcome, (not_kept, repaired, totals)
        assert "verbose" not in reply.stdout
