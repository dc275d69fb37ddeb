"""Seeded ranges and inventories must mean to rouse what they mean to the tools they are for."""

import json
import random
import shutil

import pytest
import yaml
from ClusterShell.NodeSet import NodeSet
from ClusterShell.NodeUtils import GroupResolverConfig

from harness import ADDRESS, free_port, write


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


def yaml_inventory(rng):
    """Objects that are used twice become anchors and aliases."""
    shared = [{"ansible_host": f"192.0.2.{n}", "ports": [n]} for n in range(2)]
    groups = {}
    for name in (f"g{number}" for number in range(rng.randint(3, 7))):
        hosts = {host_line(rng).split("#")[0].split()[0].strip("'"): rng.choice([None, *shared])
                 for _ in range(rng.randint(1, 3))}
        children = {child: rng.choice([None, groups[child]])
                    for child in rng.sample(sorted(groups), min(len(groups), rng.randint(0, 2)))}
        groups[name] = {"hosts": hosts, "children": children or None, "vars": {"a": {"b": 1}}}
    top = rng.choice([groups, {"all": {"hosts": "loose", "children": groups}}])
    return sorted(groups), yaml.safe_dump(top, default_flow_style=rng.choice([False, None]))


@pytest.mark.parametrize("seed", range(6))
def test_yaml_agrees_with_ansible(lab, seed):
    rng = random.Random(seed)
    groups, text = yaml_inventory(rng)
    admin = lab.admin(inventory=text)
    listing = lab.run(["ansible-inventory", "-i", admin.inventory, "--list"])
    dump = json.loads(listing.check().stdout)
    for group in ["all", *groups]:
        assert listed(admin, f"@{group}") == sorted(members(dump, group)), f"{group} of\n{text}"
    for host in map(json.loads, admin.run("list", "--json", "@all").stdout.splitlines()):
        theirs = dump["_meta"]["hostvars"].get(host["host"], {}).get("ansible_host", host["host"])
        assert host["address"] == theirs, text

    pattern = "@{},!@{}".format(*rng.sample(groups, 2))
    answer = lab.run(["ansible", "-i", admin.inventory, "--list-hosts", pattern.replace("@", "")])
    theirs = [line.strip() for line in answer.check().stdout.splitlines()[1:]]
    assert listed(admin, pattern, "last") == sorted([*theirs, "last"]), f"{pattern} of\n{text}"


def test_genders_agrees_with_nodeattr(lab):
    admin = lab.admin(trigger={"inventory": "genders"})
    for seed in range(25):
        rng = random.Random(seed)
        lines, attributes = ["# generated", "spare"], []
        for number in range(rng.randint(1, 5)):
            first = rng.randint(0, 12)
            nodes = rng.choice([f"n{first}", f"n[{first}-{first + 3}]", f"n{first},db[1-2,7]",
                                f"w[{first:02}-{first + 2:02}]"])
            these = rng.sample([f"a{number}", f"b{number}", f"rack{number}={first}"], 2)
            lines.append(nodes + rng.choice([" ", "\t", "   "]) + ",".join(these)
                         + rng.choice(["", " # note", "#x"]))
            attributes += [*these, these[0].split("=")[0]]
        path = write(admin.home / "genders", "\n".join(lines) + "\n")
        for attribute in ["-A", *attributes]:
            theirs = lab.run(["nodeattr", "-f", path, "-n", attribute]).check().stdout.split()
            group = "all" if attribute == "-A" else attribute.replace("=", ":")
            assert listed(admin, f"@{group}") == sorted(theirs), f"{group} of {lines}"


def definitions(rng, prefix, earlier, operators=",,&!^"):
    """Groups that are made of ranges and of the groups before them."""
    groups = {}
    for number in range(rng.randint(2, 4)):
        operands = [f"n{bracket(rng)}", f"n{bracket(rng)}", *earlier, *(f"@{g}" for g in groups)]
        if number > 1:
            operands.append(f"@{prefix}[0-1]")
        groups[f"{prefix}{number}"] = rng.choice(operands) + "".join(
            rng.choice(operators) + rng.choice(operands) for _ in range(rng.randint(0, 3))
        ) + f",{prefix}x{number}"
    return groups


@pytest.mark.parametrize("seed", range(6))
def test_groups_agree_with_nodeset(lab, seed):
    rng = random.Random(seed)
    # For @racks:*, nodeset joins the definitions as text, so that one's "&" cuts the others too.
    racks = definitions(rng, "r", [], ",")
    roles = definitions(rng, "o", ["@racks:r0", "@racks:*"])
    flat = definitions(rng, "f", ["@roles:o1"])
    lab.write("conf/groups.d/cluster.yaml", yaml.safe_dump({
        "roles": roles, "racks": {name: [text, "listed1"] for name, text in racks.items()}}))
    lab.write("conf/groups.d/local.cfg", "".join(f"{name}: {flat[name]}\n" for name in flat))
    shutil.copy("/etc/clustershell/groups.conf", lab.dir / "conf")
    admin = lab.admin(trigger={"inventory": lab.dir / "conf/groups.d"})
    groups = [*flat, *(f"racks:{name}" for name in racks), *(f"roles:{name}" for name in roles)]
    resolver = GroupResolverConfig([str(lab.dir / "conf/groups.conf")])
    for group in groups:
        assert listed(admin, f"@{group}") == sorted(NodeSet(f"@{group}", resolver=resolver)), group
    theirs = lab.run(["nodeset", "--groupsconf", lab.dir / "conf/groups.conf", "-e", "@f1"])
    assert listed(admin, "@f1") == sorted(theirs.check().stdout.split())
