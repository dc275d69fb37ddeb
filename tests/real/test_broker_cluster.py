"""Three nats-servers that are killed in turn, behind stand-ins that mistreat messages."""

import itertools
from collections import Counter

from harness import wait_until
from harness.broker import Broker, meddle, mishaps

NODES, JOBS = 50, 10


def test_of_500_triggers_none_is_doubled_lost_or_falsely_successful(lab):
    broker, tally, ran = Broker(lab, 3, flags=["-V"]), Counter(), lab.write("ran", "")
    meddle(broker, mishaps(0.02, 7, tally))
    nodes = broker.nodes([f"web{number:02}" for number in range(NODES)], actions={"work": {
        "command": lab.script("work", f"""
            echo "$ROUSE_JOB $ROUSE_TEST_NAME" >> {ran}
            for part in 1 2 3; do echo "tangerine $1 $part"; sleep 0.05; done
            test $1 != fail""").as_posix() + " {word}", "param.word": "[a-z]+"}}, start=False)
    for node in nodes:
        node.sections["action work"]["env.ROUSE_TEST_NAME"] = node.name
        node.configure()
        node.launch()
    admin, servers = broker.admin(), itertools.cycle(broker.servers)
    wait_until(lambda: len(admin.run("list", "@online").stdout.split()) > NODES // 2, "the nodes")

    expected = []
    for number in range(JOBS):
        word = "fail" if number % 5 == 4 else "quince"
        job = admin.spawn("do", "work", f"word={word}", "@all", "--json", "--parallel", 25,
                          "--keep-trying", "2m")
        wait_until(lambda: len(ran.read_text().splitlines()) > len(expected) + 5, "it to begin")
        (server := next(servers)).kill()
        server.start()
        results = job.wait(180).results
        assert {host: (result["outcome"], result.get("stdout")) for host, result in results.items()
                } == {node.name: ("failed" if word == "fail" else "ok",
                                  "".join(f"tangerine {word} {part}\n" for part in (1, 2, 3)))
                      for node in nodes}
        expected += [f"{job.summary['job']} {node.name}" for node in nodes]

    assert sorted(ran.read_text().splitlines()) == sorted(expected) and len(expected) == 500
    assert min(tally[fate] for fate in ("dropped", "doubled", "corrupted")) >= 20, tally
    traces = "".join(server.log() for server in broker.servers)
    assert "MSG_PAYLOAD" in traces and "tangerine" not in traces and "quince" not in traces
    print(dict(tally))
