"""One real Label Studio for these tests. The first run installs it, which takes minutes."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support.accounts import Account
from tests.support.browser import Tab
from tests.support.ports import free_port


@dataclass
class Studio:
    folder: Path
    url: str
    invite_url: str

    @property
    def credentials(self):
        return json.loads((self.folder / ".kappaloop/studio/credentials.json").read_text())


@pytest.fixture(scope="session")
def studio(tmp_path_factory):
    folder = tmp_path_factory.mktemp("studio")
    # Label Studio would obey the last two, and must never be shown a model's key.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("LABEL_STUDIO_")}
    environment |= {"OPENAI_API_KEY": "unused-key", "PORT": "1", "HOST": "http://127.0.0.1:1"}

    def run(*options):
        command = [sys.executable, "-m", "kappaloop", "studio", "--json", *options]
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    try:
        started = run("--port", str(free_port()))
        yield Studio(folder, started["url"], started["invite_url"])
    finally:
        run("--stop")


@pytest.fixture(scope="session")
def accounts(studio):
    first, second = (Account(studio.url, studio.invite_url, f"{name}@example.com") for name in ("first", "second"))
    yield first, second
    first.close()
    second.close()


@pytest.fixture
def as_team_server(studio, monkeypatch):
    """Reach the server from the test's own empty folder, as a team reaches its own."""
    monkeypatch.setenv("LABEL_STUDIO_URL", studio.url)
    monkeypatch.setenv("LABEL_STUDIO_API_KEY", studio.credentials["token"])


@pytest.fixture
def tab_of(studio, browser):
    return lambda account: Tab(browser, studio.url, account.email)
