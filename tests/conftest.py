import json
import os
import shlex
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
import tenacity
from hypothesis import HealthCheck, settings
from playwright.sync_api import sync_playwright

from kappaloop.cli.app import main
from kappaloop.core.garbage import rare_collections
from kappaloop.judges import client
from kappaloop.judges.addresses import Addresses
from kappaloop.judges.definitions import Catalogue
from kappaloop.judges.job import Job
from kappaloop.judges.runner import Runner
from tests.support import postgres
from tests.support.model_server import ModelServer
from tests.support.records import REPOSITORY, trace

# A test that uses one of these is left to `make test-slow`. The last is that of the simulations.
SLOW_FIXTURES = {"browser", "postgres_server", "studio", "fewer_draws"}

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--all-draws", action="store_true", help="Simulate with as many draws as the product takes.")
    parser.addoption("--update-pinned", action="store_true", help="Write today's output to tests/pinned.")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if SLOW_FIXTURES.intersection(item.fixturenames):
            item.add_marker(pytest.mark.slow)
        # Tests run on two processes. Those that need Label Studio stay in one, so that it starts once.
        if "studio" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group("studio"))


@pytest.fixture(scope="session", autouse=True)
def _rare_collections():
    """With every library loaded, searches for garbage would take a sixth of the time."""
    with rare_collections():
        yield


@pytest.fixture(autouse=True)
def _isolated(tmp_path, monkeypatch):
    """An empty folder, no real key, and no wait between retries beyond what a server asks for."""
    monkeypatch.chdir(tmp_path)
    for name in [
        name
        for name in os.environ
        if name.endswith(("_API_KEY", "_API_BASE", "_BASE_URL", "_STUDIO_URL", "RAY_ADDRESS"))
    ]:
        monkeypatch.delenv(name)
    monkeypatch.setattr(client, "BACK_OFF", tenacity.wait_none())


@pytest.fixture(autouse=True)
def _forgets_its_modules(tmp_path):
    """A module that one test wrote and imported must not stand in for the next test's of that name."""
    before = set(sys.modules)
    yield
    for name in sys.modules.keys() - before:
        spec = getattr(sys.modules.get(name), "__spec__", None)
        if spec and spec.origin and Path(spec.origin).is_relative_to(tmp_path):
            del sys.modules[name]


@pytest.fixture
def fewer_draws(request, monkeypatch):
    """Draws take most of a simulation's time. Fewer make an interval's ends noisier, which does not help it cover."""
    if not request.config.getoption("--all-draws"):
        monkeypatch.setattr("kappaloop.calibration.posterior.DRAWS", 800)


@pytest.fixture
def server():
    with ModelServer() as running:
        yield running
        running.shutdown()


@pytest.fixture(scope="session")
def postgres_server():
    with postgres.running() as server:
        yield server


@pytest.fixture
def database(postgres_server):
    """The URL of an empty PostgreSQL database."""
    return postgres.new_database(postgres_server)


@pytest.fixture
def browser():
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if program is None:
        pytest.skip("Chromium is not on the PATH")
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    with sync_playwright() as playwright:
        running = playwright.chromium.launch(executable_path=program, chromium_sandbox=not is_root)
        yield running
        running.close()


@pytest.fixture
def public_data():
    folder = Path(os.environ.get("KAPPALOOP_PUBLIC_DATA", REPOSITORY.parent / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("the public data sets are absent; KAPPALOOP_PUBLIC_DATA names their folder")
    return folder


@pytest.fixture
def ask(server):
    """Judge one trace through LiteLLM and the loopback server."""

    def ask(name="plan_quality", subject=None, *, model="openai/judge", order="original", **overrides):
        judge = Catalogue(Path()).judge(name, model, defaults={}, overrides=overrides)
        return Runner(Addresses(api_base=server.url)).submit(Job(judge, subject or trace(), order)).result()

    return ask


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    def shows(self, **expected):
        """Assert these keys of the JSON."""
        assert {key: self.json[key] for key in expected} == expected


@pytest.fixture
def cli(capsys):
    """Run the command line. A string is split as a shell would; anything else is one argument."""

    def cli(*parts, expect=0):
        arguments = [word for part in parts for word in (shlex.split(part) if isinstance(part, str) else [str(part)])]
        capsys.readouterr()
        with pytest.raises(SystemExit) as stopped:
            main(arguments)
        outcome = Outcome(stopped.value.code or 0, *capsys.readouterr())
        assert expect in (None, outcome.code), outcome.out + outcome.err
        return outcome

    return cli


@pytest.fixture
def asking(cli, server):
    """Run compare or probe against the loopback server, with --json."""
    return lambda command, *options, expect=0: cli(command, *options, f"--api-base {server.url} --json", expect=expect)


@pytest.fixture
def sweep(cli, server):
    """Sweep runs.jsonl against the loopback server, with --json."""

    def sweep(*options, model="openai/judge", expect=0):
        return cli(f"sweep runs.jsonl --model {model} --api-base {server.url} --json", *options, expect=expect)

    return sweep
