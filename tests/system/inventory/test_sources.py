"""`rouse list` on targets and inventories that need files, pipes or programs."""

import json
import os
import signal

import pytest

from harness import TOP, alive, wait_until, write


@pytest.fixture
def admin(lab):
    return lab.admin(inventory="[web]\nweb[1:3]\n")


def listed(admin, *arguments, **options):
    return admin.run("list", *arguments, **options).check().stdout.split()


def refused(admin, *arguments, **options):
    process = admin.run("list", *arguments, **options).check(2)
    assert process.stdout == ""
    return process.stderr


def test_files_and_standard_input(lab, admin):
    path = lab.write("my hosts", "a[1-2]  # first\r\n@web\r\n".encode("utf-16"))
    assert listed(admin, f"^{path}", "-", "-x", "web2", input="b a1\n") == [
        "a1", "a2", "web1", "web3", "b"]
    assert listed(admin, f"@web&^{path}", "-x", "-", input="web1") == ["web2", "web3"]
    assert "only once" in refused(admin, "-", "-x", "-", input="a")
    assert "standard input:2: bad range" in refused(admin, "-", input="a\nb[2-1]\n")
    assert "No such file" in refused(admin, "a", "-x", "^missing")


def test_a_directory_of_dsh_groups_and_ansible_files(lab, admin):
    for name, text in {"db": "root@db1\ndb2\n", "cache": "c[1-2]\n", "db~": "stale\n",
                       "README": "Some words.\n", "group_vars/all": "x: 1\n",
                       "ssh.pem": "-----BEGIN PRIVATE KEY-----\n",
                       "more/site": "[prod:children]\ndb\ncache\n"}.items():
        lab.write(f"groups/{name}", text, 0o755)
    os.mkfifo(lab.dir / "groups/pipe")
    assert listed(admin, "-i", lab.dir / "groups", "@all") == ["c1", "c2", "db1", "db2"]
    assert listed(admin, "-i", lab.dir / "groups", "@prod!@cache") == ["db1", "db2"]
    (lab.dir / "groups/zloop").symlink_to(".")
    assert "directories deep" in refused(admin, "-i", lab.dir / "groups", "@all")


def test_a_prefix_says_which_format_a_file_has(lab, admin):
    path = write(admin.home / "nodes", "app[1-2] app,live\n")
    assert f"list:{path} or as genders:{path}" in refused(admin, "-i", path, "@all")
    assert listed(admin, "-i", "list:~/nodes", "@all") == ["app1", "app2", "app", "live"]
    admin.configure(trigger={"inventory": "genders:nodes"})
    assert listed(admin, "@live", cwd=lab.dir) == ["app1", "app2"]


def test_another_format_is_not_taken_for_a_list_of_targets(lab, admin):
    export = lab.write("export", "Name,Role\na1,web\n")
    assert "give it to -i" in refused(admin, f"^{export}")
    assert "^list:-" in refused(admin, "-", input="a1 web\na2 web\n")
    assert listed(admin, "^list:-", input="a1 web\na2 web\n") == ["a1", "web", "a2"]


def test_the_groups_directory_of_clustershell(lab, admin):
    for name, text in {"local.cfg": "live: @racks:r1\n", "cluster.yaml": "racks:\n  r1: n[1-2]\n",
                       "cluster.yaml.example": "racks:\n  r1: example[1-2]\n"}.items():
        lab.write(f"groups.d/{name}", text)
    assert listed(admin, "-i", lab.dir / "groups.d", "@live") == ["n1", "n2"]


def test_a_clustershell_group_sees_the_children_that_another_source_gives(lab, admin):
    site = lab.write("site.ini", "[prod:children]\nweb\n")
    groups = lab.write("local.cfg", "spare: w[1-4]!@prod\nweb: w[1-2]\n")
    for first, second in ((site, groups), (groups, site)):
        assert listed(admin, "-i", first, "-i", second, "@spare") == ["w3", "w4"]
    groups.write_text("web: w[1-4]!@prod\n")
    assert '"web" is defined by way of itself' in refused(admin, "-i", site, "-i", groups, "@web")


def test_groups_and_their_sizes(lab):
    admin = lab.admin(inventory="[r10]\nw[1:3]\n[r9]\nw1\nd1\n[none]\n[prod:children]\nr9\nr10\n")
    assert admin.run("list", "--groups").check().stdout == (
        "GROUP  HOSTS\n@all   4\n@none  0\n@prod  4\n@r9    2\n@r10   3\n")
    assert listed(admin, "--groups", "d1")[2:] == ["@all", "1", "@prod", "1", "@r9", "1"]
    lines = admin.run("list", "--groups", "--json", "-x", "@r9").check().stdout.splitlines()
    assert [json.loads(line) for line in lines] == [
        {"type": "group", "group": name, "hosts": 2} for name in ("all", "prod", "r10")]


def test_hundreds_of_exclusions_on_a_large_fleet(lab):
    admin = lab.admin(inventory="".join(f"[g{n}]\ng{n}n[1:200].x\n" for n in range(501)))
    assert len(listed(admin, "@all" + "".join(f"!@g{n}" for n in range(500)))) == 200


def test_the_signed_directory_of_a_puppet_ca(lab, admin):
    for name in ("b.example.com", "a.example.com", "alice@example.com"):
        lab.write(f"puppet-ca/signed/{name}.pem", "")
    lab.write("puppet-ca/ca_crt.pem", "")
    assert listed(admin, "-i", lab.dir / "puppet-ca/signed", "@all") == [
        "a.example.com", "b.example.com"]
    assert '"signed" directory' in refused(admin, "-i", lab.dir / "puppet-ca", "@all")


def test_sources_are_merged(lab, admin):
    program = lab.script("program", """[ "$*" = --list ] && cat && echo '{"web": ["web9"]}'""")
    names = lab.script("names", "echo n1 n2")
    sources = ["-i", admin.inventory, "-i", program, "-i", names]
    assert listed(admin, *sources, "@web", "-", input="x") == ["web1", "web2", "web3", "web9", "x"]
    assert listed(admin, *sources, "@ungrouped") == ["n1", "n2"]


@pytest.mark.parametrize("script, cause", [
    ("echo a; echo no database >&2; exit 3", "failed with exit status 3"),
    ("echo a; kill -KILL $$", "killed by signal 9"),
    ("""echo '{"a": ["b"'""", "bad JSON"),
    ("true", "selects no host"),
    ("head -c 70000000 /dev/zero", "printed more than"),
    ("#!/no/such/shell\n", "names no program"),
])
def test_a_failing_program_selects_nothing(lab, admin, script, cause):
    assert cause in refused(admin, "-i", lab.script("program", script), "@all")


def test_a_program_must_be_executable(lab, admin):
    assert "chmod +x" in refused(admin, "-i", lab.write("program", "#!/bin/sh\necho a\n"), "@all")


def test_a_program_may_leave_a_daemon_on_its_output(lab, admin):
    assert listed(admin, "-i", lab.script("program", "sleep 600 & echo a"), "@all") == ["a"]


def test_a_program_that_hangs_is_ended(lab, admin):
    admin.configure(trigger={"inventory_timeout": "200ms"})
    program = lab.script("program", "echo a; sleep 600")
    assert "did not finish within 200ms" in refused(admin, "-i", program, "@all")
    wait_until(lambda: not lab.processes(), "the end of the program")


def test_the_program_does_not_outlive_the_tool(lab, admin):
    gate = lab.gate()
    tool = admin.spawn("list", "-i", lab.script("program", gate.command), "@all")
    [program] = gate.wait()
    tool.signal(signal.SIGTERM)
    assert tool.wait().status != 0
    assert not alive(program)


def test_a_million_hosts(admin):
    names = listed(admin, "r[1-1000]n[001-1000]", "-x", "r[2-999]n[001-1000]")
    assert (len(names), names[0], names[-1]) == (2000, "r1n001", "r1000n1000")


def test_the_inventory_says_where_to_connect_and_whom_to_expect(lab):
    node = lab.node("edge.example.com")
    place = {"ansible_host": node.address, "port": node.port}
    admin = lab.admin(inventory=json.dumps({
        "dmz": {"hosts": ["edge", "other"], "vars": place},
        "_meta": {"hostvars": {"edge": {"certname": "edge.example.com"}}}}))
    assert admin.json("ping", "@dmz").outcomes == {"edge": "ok", "other": "untrusted"}


def test_yaml_node_files(lab, admin):
    lab.write("nodes/a.example.com.yaml", "classes: [base, '::role::web']\n")
    lab.write("nodes/b.example.com.yml",
              "--- !ruby/object:Puppet::Node\nclasses:\n  base:\n  ntp: {server: x}\n")
    lab.write("nodes/c.example.com.yaml", "")
    lab.write("nodes/e.example.com.yaml", "classes: null\n")
    lab.write("nodes/default.yaml", "classes: [base]\n")
    source = ["-i", TOP / "conf/inventory/yaml-nodes"]
    env = {"YAML_NODES": str(lab.dir / "nodes")}
    assert listed(admin, *source, "@role::web", env=env) == ["a.example.com"]
    assert listed(admin, *source, "@all!@base", env=env) == ["c.example.com", "e.example.com"]
    lab.write("nodes/d.yaml", "classes: base\n")
    broken = admin.run("list", *source, "@all", env=env).check().stderr
    assert "d.yaml: \"classes\" must be" in broken and "last good answer" in broken
