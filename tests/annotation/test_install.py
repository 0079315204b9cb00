"""Which interpreter Label Studio is installed with. The install itself runs in tests/studio."""

import sys

import pytest

from kappaloop.annotation.studio import install
from kappaloop.core.errors import StudioError

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the stand-ins for interpreters are shell scripts")


def program(path, script):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return str(path)


@pytest.fixture
def commands(tmp_path, monkeypatch):
    """The commands that an install would run from Python 3.14, whose earlier install could not start."""
    folder = tmp_path / f"label-studio-{install.VERSION}"
    monkeypatch.setattr(sys, "executable", program(folder / "bin/python", "echo 3.14"))
    (folder / "installed").touch()
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setattr(install, "user_cache_path", lambda *_, **__: tmp_path)
    run = []
    monkeypatch.setattr(install, "_run", lambda command, on_status: run.append(command))
    return run


def test_an_older_interpreter_that_works_is_chosen(commands, tmp_path):
    program(tmp_path / "bin/python3.13", "echo 'this version is not active' >&2; exit 127")
    program(tmp_path / "bin/python3.12", "echo 3.12")
    install.installed_python(lambda text: None)
    assert commands[0][:4] == ["python3.12", "-m", "venv", "--clear"]


def test_without_one_it_refuses_before_installing(commands):
    with pytest.raises(StudioError, match=r"needs Python 3\.11 to 3\.13"):
        install.installed_python(lambda text: None)
    assert commands == []
