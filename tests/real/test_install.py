"""meson install from a clone of a git URL, under a prefix of the user's choosing."""

import re

import pytest

from harness import TOP, ini, wait_until, write

pytestmark = pytest.mark.xdist_group("install")  # they share one build
LONG = 900


@pytest.fixture(scope="module")
def prefix(module_lab):
    """Takes the working tree as it is, so that changes are tested before they are committed."""
    prefix = module_lab.dir / "opt/usr/rouse"
    module_lab.run(["bash", "-euo", "pipefail", "-c", """
        mkdir origin
        git -c "safe.directory=$1" -C "$1" ls-files -z --cached --others --exclude-standard |
            tar -c -C "$1" --null -T - --ignore-failed-read | tar -x --no-same-owner -C origin
        git -C origin init -q
        git -C origin add -A
        git -C origin -c user.name=test -c user.email=test@example.com commit -qm all
        git clone -q "file://$PWD/origin" clone
        meson setup build clone --prefix "$2" --buildtype plain -Dtests=disabled -Dman=enabled
        meson install -C build
        """, "-", TOP, prefix], timeout=LONG, env={"HOME": str(module_lab.dir)}).check()
    return prefix


@pytest.fixture
def configuration(prefix):
    """The shipped roused.conf, put back afterwards."""
    path = prefix / "etc/rouse/roused.conf"
    shipped = path.read_text()
    yield path
    write(path, shipped)


def test_as_shipped_it_denies_everyone_until_there_is_a_rule(lab, prefix, configuration):
    tls = lab.ca.issue("localhost", "node").tls()
    write(configuration, configuration.read_text() + ini({"tls": tls}))
    listener = lab.spawn([prefix / "sbin/roused"])
    wait_until(lambda: "listening on" in listener.stderr or listener.status is not None)
    admin = lab.admin(inventory="localhost\n")

    def ask(*arguments):
        return lab.run([prefix / "bin/rouse", *arguments, "--json", "localhost"], env=admin.env)

    assert ask("ping").result["outcome"] == "denied"
    acl = prefix / "etc/rouse/acl.conf"
    write(acl, re.sub(r"(?m)^# (?=\[|\w+ +=)", "", acl.read_text()))
    wait_until(lambda: ask("ping").status == 0, "the example rule to take effect")
    assert "service" in ask("actions").stdout
    assert "alice" in (prefix / "var/log/rouse/audit.log").read_text()


def test_installing_again_keeps_the_configuration(module_lab, configuration):
    write(configuration, "# mine\n")
    module_lab.run(["meson", "install", "-C", "build"], timeout=LONG).check()
    assert configuration.read_text() == "# mine\n"


def test_service_files_and_engines_name_the_installed_programs(lab, prefix):
    share = prefix / "share/rouse"
    assert f"= {prefix}/sbin/roused\n" in (share / "service/rouse.xinetd").read_text()
    assert f"= {share}/engines/chef " in (share / "engines/chef.conf").read_text()
    units = lab.run(["systemd-analyze", "verify", "--man=no", "--recursive-errors=no",
                     *prefix.glob("lib/systemd/system/*")]).check()
    assert "roused" not in units.stderr
    rotation = lab.run(["logrotate", "--debug", share / "service/roused.logrotate"]).check()
    assert f"considering log {prefix}/var/log/rouse/audit.log" in rotation.stderr


@pytest.mark.parametrize("page, fact", [
    ("rouse.1", "--max-fail"), ("puppetrun.1", "--ignoreschedules"), ("rouse-ca.1", "--san"),
    ("roused.8", "--explain"), ("roused.conf.5", "idle_exit"), ("rouse.conf.5", "inventory"),
    ("rouse-acl.5", "[allow "), ("rouse-actions.5", "ROUSE_CALLER"),
    ("rouse-inventory.5", ":children"),
])
def test_man_pages_render_without_warnings(lab, prefix, page, fact):
    path = prefix / f"share/man/man{page[-1]}/{page}"
    shown = lab.run(["groff", "-k", "-t", "-man", "-ww", "-rLL=200n", "-Tascii", "-P-cbou", path])
    assert fact in shown.check().stdout and shown.stderr == ""
