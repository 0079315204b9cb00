"""Write the starter files of a new project."""

import os
from pathlib import Path

from kappaloop.files.text import read_text, write_text

_STARTER = Path(__file__).with_name("starter")
# Each file's name in a project, mapped to its name in starter/. Some differ, because packaging tools tend to skip
# folders whose names start with a dot.
_FILES = {name: name for name in ("kappaloop.yaml", "judges/answer_honesty.yaml", "prompts/answer_honesty.j2")}
_WORKFLOW_FILES = {
    "monitor.yaml": "monitor.yaml",
    ".github/workflows/kappaloop-gate.yml": "actions/gate.yml",
    ".github/workflows/kappaloop-daily.yml": "actions/daily.yml",
}


def scaffold(root: Path, *, workflows: bool = False) -> dict[Path, bool]:
    """Write the starter files that `root` lacks, and tell for each whether it is new."""
    files = _FILES | _WORKFLOW_FILES if workflows else _FILES
    is_new = {name: not os.path.lexists(root / name) for name in files}
    for name, starter_name in files.items():
        if is_new[name]:
            write_text(root / name, read_text(_STARTER / starter_name))
    return {root / name: new for name, new in is_new.items()}
