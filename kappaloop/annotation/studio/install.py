"""Label Studio's own environment. It pins libraries that LiteLLM cannot share."""

import subprocess
import sys
from collections import deque
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from kappaloop.core.errors import StudioError

# Exact, because the form's styles depend on this version's class names.
VERSION = "1.23.2"
# On 3.14, the NumPy that it allows has no wheel, and its django-environ imports a function that is gone.
_PYTHONS = ("3.13", "3.12", "3.11")


def installed_python(on_status: Callable[[str], None]) -> Path:
    """The interpreter that has Label Studio, which is installed on first use and shared by all projects."""
    folder = user_cache_path("kappaloop", ensure_exists=True) / f"label-studio-{VERSION}"
    python = folder / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")
    finished = folder / "installed"
    on_status("Looking for Label Studio")
    with FileLock(f"{folder}.lock"):
        if not (finished.exists() and _can_run_it([str(python)])):
            _run([*_suitable_python(), "-m", "venv", "--clear", str(folder)], on_status)
            _run([str(python), "-I", "-m", "pip", "install", "--no-input", f"label-studio=={VERSION}"], on_status)
            finished.touch()
    return python


def _suitable_python() -> list[str]:
    """The command for our own interpreter if Label Studio runs on it, or else for an older one on the PATH."""
    others = (["py", f"-{each}"] if sys.platform == "win32" else [f"python{each}"] for each in _PYTHONS)
    if found := next(filter(_can_run_it, [[sys.executable], *others]), None):
        return found
    raise StudioError(
        f"Label Studio {VERSION} needs Python {_PYTHONS[-1]} to {_PYTHONS[0]}, and none is on the PATH. Install one "
        f"beside yours (for example with `uv python install {_PYTHONS[0]}`), then run `kappaloop studio` again. "
        "Or use a server of your own, with LABEL_STUDIO_URL and LABEL_STUDIO_API_KEY."
    )


def _can_run_it(python: list[str]) -> bool:
    # The program is asked, since a version manager also puts the names of inactive versions on the PATH.
    ask = [*python, "-I", "-c", "import sys; print(*sys.version_info[:2], sep='.')"]
    try:
        return subprocess.run(ask, capture_output=True, text=True, errors="replace").stdout.strip() in _PYTHONS
    except OSError:
        return False


def _run(command: list[str], on_status: Callable[[str], None]) -> None:
    last_lines = deque[str](maxlen=3)
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace"
    ) as process:
        for line in filter(None, map(str.strip, process.stdout or ())):
            last_lines.append(line[:300])
            # Other lines name the package index, whose address can hold a password.
            if line.startswith(("Collecting ", "Installing ")):
                on_status(f"Installing Label Studio, once, in a few minutes: {' '.join(line.split()[:2])}")
    if process.returncode:
        raise StudioError(
            f"Label Studio could not be installed: {' '.join(last_lines)} "
            "Check that pip works here, then run `kappaloop studio` again."
        )
