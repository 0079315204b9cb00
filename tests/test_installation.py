"""The built package must hold its templates, definitions, migrations and examples."""

import json
import os
import subprocess
import sys

import pytest

from tests.support.records import REPOSITORY

pytestmark = pytest.mark.slow


def python(*arguments, **options):
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_runs_from_an_installed_copy(server, tmp_path, source):
    offline = ["--no-deps", "--no-build-isolation", "--no-index", "--no-cache-dir"]
    if source == "wheel":
        python("-m", "pip", "wheel", *offline, REPOSITORY)
        (package,) = tmp_path.glob("*.whl")
    elif (REPOSITORY / ".git").exists():
        package = f"git+{REPOSITORY.as_uri()}"
    else:
        pytest.skip("this copy is not a git repository")
    python("-m", "pip", "install", *offline, "--target", "site", package)
    env = {**os.environ, "PYTHONPATH": str(tmp_path / "site")}
    assert python("-c", "import kappaloop; print(kappaloop.__file__)", env=env).startswith(str(tmp_path))

    assert len(json.loads(python("-m", "kappaloop", "init", "--workflows", "--json", env=env))["created"]) == 6
    demo = ["demo", "--json", "--limit", 12, "--model", "openai/judge", "--api-base", server.url]
    report = json.loads(python("-m", "kappaloop", *demo, env=env))
    assert [judge["n"] > 0 for judge in report["judges"]] == [True] * 4
    assert json.loads(python("-m", "kappaloop", "dashboard", "--json", env=env, cwd="kappaloop-demo"))["runs"] == 12
