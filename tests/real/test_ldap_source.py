"""conf/inventory/ldap, against a real slapd."""

import socket

from harness import ADDRESS, TOP, free_port, wait_until

SOURCE = ["-i", TOP / "conf/inventory/ldap"]
BASE = "dc=example,dc=com"
# Only what the source reads of Puppet's schema, under the arc that is reserved for examples.
CONFIG = """\
include /etc/ldap/schema/core.schema
attributetype ( 1.3.6.1.4.1.32473.1 NAME 'puppetClass' SUP name )
attributetype ( 1.3.6.1.4.1.32473.2 NAME 'parentNode' SUP name SINGLE-VALUE )
objectclass ( 1.3.6.1.4.1.32473.3 NAME 'puppetClient' AUXILIARY MAY ( puppetClass $ parentNode ) )
moduleload /usr/lib/ldap/back_mdb
sizelimit {sizelimit}
database mdb
suffix {base}
directory {directory}
rootdn cn=admin,{base}
rootpw secret
"""


def node(name, *lines):
    return "\n".join([f"dn: cn={name},{BASE}", "objectClass: device", "objectClass: puppetClient",
                      f"cn: {name}", *lines, "", ""])


def serve(lab, entries, sizelimit="size.prtotal=unlimited"):
    """Starts slapd, and gives an admin whose environment points at it."""
    directory, port = lab.directory("slapd"), free_port()
    config = lab.write("slapd.conf",
                       CONFIG.format(base=BASE, directory=directory, sizelimit=sizelimit))
    top = f"dn: {BASE}\nobjectClass: organization\nobjectClass: dcObject\no: x\ndc: example\n\n"
    lab.run(["slapadd", "-q", "-f", config], input=top + "".join(entries)).check()
    lab.spawn(["slapd", "-d", "0", "-f", config, "-h", f"ldap://{ADDRESS}:{port}"])

    def listening():
        with socket.socket() as probe:
            return probe.connect_ex((ADDRESS, port)) == 0

    wait_until(listening, "slapd")
    return lab.admin(env={"LDAPURI": f"ldap://{ADDRESS}:{port}", "LDAPBASE": BASE})


def test_classes_are_groups_and_are_inherited(lab):
    long_name = "a" * 60 + ".far-too-long-for-one-line-of-ldif.example.com"
    admin = serve(lab, [
        node("default", "puppetClass: base"),
        node("basenode", "puppetClass: base"),
        node("webnode", "parentNode: basenode", "puppetClass: role::web"),
        node("Web1.example.com", "parentNode: webnode", "puppetClass:: Y2Fmw6k="),
        node(long_name, "parentNode: basenode", "cn: alias"),
        node("loose.example.com"),
        node("no host"),
    ])
    for target, hosts in {"@all": [long_name, "loose.example.com", "web1.example.com"],
                          "@base": [long_name, "web1.example.com"],
                          "@role::web&@caf\u00e9": ["web1.example.com"]}.items():
        assert admin.run("list", *SOURCE, target).check().stdout.split() == hosts


def test_a_search_cut_short_fails_until_the_caller_logs_in(lab):
    admin = serve(lab, [node(f"n{i}.example.com") for i in range(1200)], sizelimit="600")
    assert "Size limit exceeded" in admin.run("list", *SOURCE, "@all").check(2).stderr
    env = {"LDAP_BIND_DN": f"cn=admin,{BASE}",
           "LDAP_PASSWORD_FILE": str(lab.write("password", "secret", 0o600))}
    assert len(admin.run("list", *SOURCE, "@all", env=env).check().stdout.split()) == 1200
    admin.run("list", *SOURCE, "@all", env={**env, "LDAP_STARTTLS": "yes"}).check(2)


def test_a_loop_of_parents_fails(lab):
    admin = serve(lab, [node("a.x", "parentNode: b.x"), node("b.x", "parentNode: a.x")])
    assert "form a loop" in admin.run("list", *SOURCE, "@all").check(2).stderr
