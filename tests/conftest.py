"""Puts every pytest process that runs tests into isolation, and offers the fixtures."""

import collections
import os
import sys

import pytest

pytest.register_assert_rewrite("harness")

from harness import Lab, Sandbox, isolate  # noqa: E402
from harness.puppet import Site  # noqa: E402

ALWAYS_ISOLATED = {"real", "machine", "package", "puppetdb"}


def pytest_configure(config):
    runs_tests = not config.getoption("numprocesses", None) and not config.option.collectonly
    if runs_tests and isolate.REAPER not in os.environ:
        config.pluginmanager.getplugin("capturemanager").stop_global_capturing()
        isolate.enter()


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_setupnodes(specs):
    for spec in specs:
        spec.python = f"{sys.executable} '{isolate.__file__}' {sys.executable}"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if {"sandbox", "puppet"} & {*item.fixturenames} or item.path.parent.name in ALWAYS_ISOLATED:
            item.add_marker("isolated")
        if "puppet" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group("puppet"))  # one server serves them all


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    if item.get_closest_marker("isolated") and isolate.obstacle():
        pytest.skip(f"needs root and private namespaces: {isolate.obstacle()}")


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item, call):
    report = (yield).get_result()
    if report.failed and call.when == "call":
        for name, value in item.funcargs.items():
            if isinstance(value, Lab):
                report.sections.append((f"processes of {name}", value.transcript()))


def pytest_terminal_summary(terminalreporter):
    """Adds up the numbers that tests gave to `record_property`."""
    totals = collections.Counter()
    for verdict in ("passed", "failed"):
        for report in terminalreporter.getreports(verdict):
            totals.update(dict(report.user_properties))
    if totals:
        terminalreporter.line(", ".join(f"{name}: {n}" for name, n in sorted(totals.items())))


@pytest.fixture
def lab():
    with Lab() as made:
        yield made


@pytest.fixture(scope="module")
def module_lab():
    """For nodes that the tests of one file share."""
    with Lab() as made:
        yield made


@pytest.fixture
def sandbox(lab):
    return Sandbox(lab)


@pytest.fixture(scope="session")
def puppet():
    with Lab() as made:
        yield Site(made)
