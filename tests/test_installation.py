"""The built package must hold its templates, static files, definitions, migrations and examples."""

import json
import os
import re
import subprocess
import sys
from contextlib import contextmanager

import httpx
import pytest
from bs4 import BeautifulSoup

from tests.support.records import REPOSITORY

pytestmark = pytest.mark.slow


def python(*arguments, **options):
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def files_in(package):
    return {path.relative_to(package) for path in package.rglob("[!.]*.*") if "__pycache__" not in path.parts}


@contextmanager
def viewer(program, **options):
    command = [sys.executable, program, "view", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            url = re.search(r"http://\S+", process.stdout.readline())[0]
            with httpx.Client(base_url=url, timeout=120, trust_env=False) as client:
                yield lambda address: client.get(address).raise_for_status().text
        finally:
            process.terminate()


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_and_the_viewer_run_from_an_installed_copy(server, tmp_path, source):
    offline = ["--no-deps", "--no-build-isolation", "--no-index", "--no-cache-dir"]
    if source == "wheel":
        python("-m", "pip", "wheel", *offline, REPOSITORY)
        (package,) = tmp_path.glob("*.whl")
    elif (REPOSITORY / ".git").exists():
        package = f"git+{REPOSITORY.as_uri()}"
    else:
        pytest.skip("this copy is not a git repository")
    python("-m", "pip", "install", *offline, "--no-compile", "--target", "site", package)
    if source == "wheel":  # A git URL installs the last commit, which may have other files.
        assert files_in(tmp_path / "site" / "kappaloop") == files_in(REPOSITORY / "kappaloop")
    env = {**os.environ, "PYTHONPATH": str(tmp_path / "site")}
    assert python("-c", "import kappaloop; print(kappaloop.__file__)", env=env).startswith(str(tmp_path))
    program = tmp_path / "site" / "bin" / "kappaloop"

    assert len(json.loads(python(program, "init", "--workflows", "--json", env=env))["created"]) == 6
    demo = ["demo", "--json", "--limit", 12, "--model", "openai/judge", "--api-base", server.url]
    report = json.loads(python(program, *demo, env=env))
    assert [judge["n"] > 0 for judge in report["judges"]] == [True] * 4

    with viewer(program, env=env, cwd="kappaloop-demo") as get:
        runs = BeautifulSoup(get("/"), "html.parser")
        assert len(runs.select("a.to-run")) == 12
        assert "See step 1." in get(runs.select_one("a.to-run")["href"])
        assert "keydown" in get(runs.select_one("script[src]")["src"])
        assert "<svg" in get("/report")
        assert ["<h1" in get(overview) for overview in ("/metrics", "/dashboard")] == [True, True]
