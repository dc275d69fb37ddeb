"""tests/layers.py, the step of `./dev lint` that keeps includes pointing down."""

import sys

import pytest

from harness import TOP, write

NEEDS = {
    "common/base": "", "common/config": "common_base", "common/tls": "common_config",
    "certs": "common_tls", "trigger/net": "common_tls", "trigger/cli": "trigger_net",
    "listener/ipc": "common_base", "listener/front": "listener_ipc, common_tls",
    "listener/root/store": "common_base", "listener/root/serve": "listener_root_store",
}


def lint(lab, folder, line, needs={}):
    for library, needed in {**NEEDS, **needs}.items():
        name = library.replace("/", "_")
        write(lab.dir / library / "a.h", "#include <stdio.h>\n")
        write(lab.dir / library / "meson.build",
              f"# Below trigger_cli.\nneeds = [{needed}]\n{name} = declare_dependency("
              f"dependencies: needs, link_with: static_library('{name}', 'trigger_cli.c'))\n")
    write(lab.dir / folder / "b.c", f"{line}\n")
    return lab.run([sys.executable, TOP / "tests/layers.py", lab.dir])


@pytest.mark.parametrize("header", ["trigger/cli/a.h", "trigger/net/a.h", "common/base/a.h"])
def test_an_include_may_point_down(lab, header):
    assert lint(lab, "trigger/cli", f'#include "{header}"').check(0).stderr == ""


@pytest.mark.parametrize("line", [
    '#include "trigger/cli/a.h"', "#include <trigger/cli/a.h>", ' #  include"trigger/cli/a.h"',
    '#include "../cli/a.h"', '#include "trigger/net/../cli/a.h"'])
def test_an_include_may_not_point_up_however_it_is_spelt(lab, line):
    assert lint(lab, "trigger/net", line).check(1).stderr.startswith("trigger/net/b.c:1: ")


@pytest.mark.parametrize("folder, other", [
    ("listener/front", "listener/root/store"), ("listener/ipc", "listener/root/store"),
    ("listener/root/serve", "listener/front"), ("listener/root/serve", "common/tls"),
    ("trigger/cli", "listener/ipc"), ("certs", "trigger/net"), ("common/tls", "listener/ipc")])
def test_no_meson_file_opens_a_boundary(lab, folder, other):
    found = lint(lab, folder, f'#include "{other}/a.h"', {folder: other.replace("/", "_")})
    assert f"{folder}/b.c:1: {other}/a.h is out of bounds" in found.check(1).stderr


def test_a_circle_of_libraries_is_refused(lab):
    assert "lead back" in lint(lab, "certs", "", {"trigger/net": "trigger_cli"}).check(1).stderr


def test_a_folder_that_is_no_library_is_refused(lab):
    assert "trigger/new/: no meson.build" in lint(lab, "trigger/new", "").check(1).stderr
