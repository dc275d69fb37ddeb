"""Seeded ranges and inventories must mean to rouse what they mean to ClusterShell and Ansible."""

import json
import random

import pytest
from ClusterShell.NodeSet import NodeSet

from harness import ADDRESS, free_port


def bracket(rng):
    items = []
    for _ in range(rng.randint(1, 3)):
        first = rng.choice([0, 1, 7, 95])
        last, width = first + rng.randint(0, 8), rng.choice([1, 1, 3, 4])
        items.append(rng.choice([f"{first:0{width}}", f"{first:0{width}}-{last:0{width}}",
                                 f"{first:0{width}}-{last:0{width}}/{rng.randint(1, 4)}"]))
    return f"[{','.join(items)}]"


def expression(rng):
    # No shape is the short form of another: rouse refuses to leave out one for the other.
    shapes = rng.sample(["n{}", "w{}.example.com", "r{}n{}", "r{}-{}x{}", "db7"], 2)

    def pattern():
        return rng.choice(shapes).format(bracket(rng), bracket(rng), bracket(rng))

    # The last name keeps the result from being empty, which is an error to rouse.
    return pattern() + "".join(rng.choice(",,&!") + pattern()
                               for _ in range(rng.randint(0, 3))) + ",last"


def listed(admin, *arguments):
    return sorted(admin.run("list", *arguments).check().stdout.split())


def test_ranges_agree_with_clustershell(lab):
    """Every case goes to the library behind nodeset, and some to the slow program itself."""
    admin = lab.admin(trigger={"inventory": None})
    for seed in range(300):
        target = expression(random.Random(seed))

        ours = listed(admin, target)
        assert ours == sorted(NodeSet(target)), target
        assert listed(admin, str(NodeSet(target))) == ours, target
        if seed < 10:
            assert sorted(lab.run(["nodeset", "-e", target]).check().stdout.split()) == ours


def test_folded_names_are_read_by_nodeset(lab):
    admin = lab.admin(inventory="[g]\nr[08:11]n[9:12].x\nr7n[098:101:3].x\ndb\n"
                                f"[g:vars]\naddress={ADDRESS}\nport={free_port()}\n")
    report = admin.run("ping", "@g").check(1)
    words = (report.stdout + report.stderr).replace(": ", " ").split()
    folded = next(word for word in words if "[08-11]" in word)
    assert sorted(lab.run(["nodeset", "-e", folded]).check().stdout.split()) == listed(admin, "@g")


def host_line(rng):
    first = rng.randint(0, 9)
    last = first + rng.randint(0, 4)
    name = rng.choice([f"h{first}", f"h{first}.example.com:2222", f"h[{first}:{last}]",
                       f"w[{first:02}:{last:02}:{rng.randint(1, 3)}].example.com",
                       f"db-[a:e:2][{first}:{last}]:22", f"n[:{first}]", f"'q{first}'",
                       f"192.0.2.[{first}:{last}]", f"[2001:db8::{first + 1}]:22"])
    extras = ["ansible_port=2222", "note='a # b'", 'json="{\\"a\\": [1, 2]}"', "x=a=b", "empty=",
              f"ansible_host=192.0.2.{last}", f"ansible_host=\"'via{last}'\""]
    return (rng.choice(["", "  ", "\t"]) + " ".join([name, *rng.sample(extras, rng.randint(0, 2))])
            + rng.choice(["", "", " # it's a note", "#x"]))


def inventory(rng):
    groups = [f"g{number}" for number in range(rng.randint(2, 7))]
    sections = []
    for at, group in enumerate(groups):
        for _ in range(rng.randint(1, 2)):
            sections.append([f"[{group}]" + rng.choice(["", " # tier"]),
                             *(host_line(rng) for _ in range(rng.randint(0, 3)))])
        if children := rng.sample(groups[at + 1:], min(rng.randint(0, 2), len(groups) - at - 1)):
            sections.append([f"[{group}:children]", *children, "; done"])
        if rng.random() < 0.6:
            sections.append([f"[{group}:vars]", f"ansible_host = \"via-{group}\"", "a = b c"])
    rng.shuffle(sections)
    loose = [host_line(rng) for _ in range(rng.randint(1, 3))]
    return groups, "\n".join(loose + [line for section in sections for line in [*section, ""]])


def members(tree, group):
    body = tree.get(group, {})
    return {*body.get("hosts", []),
            *(host for child in body.get("children", []) for host in members(tree, child))}


@pytest.mark.parametrize("seed", range(12))
def test_inventories_agree_with_ansible(lab, seed):
    rng = random.Random(seed)
    groups, text = inventory(rng)
    admin = lab.admin(inventory=text)
    dump = lab.run(["ansible-inventory", "-i", admin.inventory, "--list"]).check().stdout
    as_json = lab.write("inventory.json", dump)
    for group in ["all", "ungrouped", *groups]:
        theirs = sorted(members(json.loads(dump), group) | {"last"})
        assert listed(admin, f"@{group},last") == theirs, f"{group} of\n{text}"
        assert listed(admin, "-i", as_json, f"@{group},last") == theirs, f"{group} of\n{dump}"

    a, b = rng.sample(groups, 2)
    pattern = rng.choice([f"@all,!@{a}", f"@{a},@{b}", f"@{a},@ungrouped,&@{b}"])
    answer = lab.run(["ansible", "-i", admin.inventory, "--list-hosts", pattern.replace("@", "")])
    theirs = [line.strip() for line in answer.check().stdout.splitlines()[1:]]
    assert listed(admin, pattern, "last") == sorted([*theirs, "last"]), f"{pattern} of\n{text}"
