"""Python environments for programs that must not share ours. Each is made once, and kept in the user's cache."""

import os
import subprocess
import sys

from filelock import FileLock
from platformdirs import user_cache_path
from uv import find_uv_bin

from kappaloop.core.digest import digest


def environment_with(name, *requirements):
    """The Python of an environment that holds these requirements."""
    folder = (
        user_cache_path("kappaloop", ensure_exists=True) / f"tests-{name}-{digest([sys.version, *requirements])[:8]}"
    )
    python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    with FileLock(f"{folder}.lock"):
        if not (folder / "complete").exists():
            _uv("venv", "--clear", "--python", sys.executable, folder)
            _uv("pip", "install", "--python", python, *requirements)
            (folder / "complete").touch()
    return python


def _uv(*arguments):
    done = subprocess.run([find_uv_bin(), *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
