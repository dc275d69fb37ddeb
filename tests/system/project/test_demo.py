"""./dev demo, which checks each step's exit status by itself."""

import re

from harness import BUILD, TOP, wait_until


def demo(lab, *arguments):
    return lab.run([TOP / "tests/demo/demo", BUILD, *arguments],
                   env={"TMPDIR": str(lab.directory("tmp"))}).check()


def test_it_converges_denies_and_cleans_up(lab):
    shown = demo(lab).stdout
    _, first, second = shown.split("$ rouse run @all\n")
    assert "changed" in first and "created ntp.conf" in first
    assert re.search(r"(?s)\bok\b.*\$ rouse -c bob.conf run.*denied", second)
    assert list((lab.dir / "tmp").iterdir()) == []
    wait_until(lambda: not lab.processes(), "the demo's processes to end")


def test_keep_leaves_a_fleet_to_play_with_and_a_way_to_stop_it(lab):
    advice = demo(lab, "--keep").stdout.partition("To play with it:\n")[2]
    played = lab.run(["bash", "-c", advice]).check()
    assert "held" in played.stdout and "untrusted" in played.stdout
    assert list((lab.dir / "tmp").iterdir()) == []
    wait_until(lambda: not lab.processes(), "the demo's processes to end")


def test_it_converges_through_a_broker_too(lab):
    shown = demo(lab, "--broker").stdout
    assert "listening on no port" in shown and "created ntp.conf" in shown
    assert "$ rouse list @online\nweb01\n" in shown
    wait_until(lambda: not lab.processes(), "the demo's processes to end")
