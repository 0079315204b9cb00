from contextlib import ExitStack
from functools import cache
from importlib import import_module

import pytest

from kappaloop.platforms import base
from tests.support.relay import Relay

# The tests of one platform stay in one process, so that its server starts once.
PLATFORMS = [
    pytest.param(name, marks=[pytest.mark.slow, pytest.mark.xdist_group(name)])
    for name in ("langfuse", "langsmith", "mlflow", "phoenix")
]


def pytest_generate_tests(metafunc):
    """A module that names a PLATFORM, or several, tests those, and any other tests them all."""
    if "scheme" in metafunc.fixturenames:
        wanted = getattr(metafunc.module, "PLATFORM", None)
        metafunc.parametrize("scheme", [each for each in PLATFORMS if not wanted or each.values[0] in wanted])


@pytest.fixture(scope="package")
def host_of():
    with ExitStack() as servers:
        yield cache(lambda scheme: servers.enter_context(import_module(f"tests.support.platforms.{scheme}").running()))


@pytest.fixture
def host(host_of, scheme):
    return host_of(scheme)


@pytest.fixture
def relay(host):
    with Relay(host.url) as running:
        yield running
        running.shutdown()


@pytest.fixture
def address(scheme, host, relay, monkeypatch):
    """An empty project, which kappaloop reaches through the relay, two traces to a page and with no wait."""
    for name, value in host.environment(relay.url).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(import_module(f"kappaloop.platforms.{scheme}").PLATFORM, "page_size", 2)
    monkeypatch.setattr(base, "WAITS_IF_LIMITED", (0, 0))
    monkeypatch.setattr(base, "WAITS_IF_DOWN", (0,))
    return host.new_project()


@pytest.fixture
def on_platform(cli, address):
    """Run a command on the project, with --json."""

    def on_platform(command, *options, query="", expect=0):
        return cli(command, repr(f"{address}?{query}" if query else address), *options, "--json", expect=expect)

    return on_platform


@pytest.fixture
def sweep(on_platform, server):
    def sweep(*options, judges="--judge plan_quality --model openai/judge", **more):
        return on_platform("sweep", judges, f"--api-base {server.url}", *options, **more)

    return sweep
