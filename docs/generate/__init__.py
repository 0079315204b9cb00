"""The pages of docs/reference/, from the help texts, docstrings and field descriptions in the code."""

from pathlib import Path

from docs.generate.commands import commands_page
from docs.generate.config import config_page
from docs.generate.metrics import metrics_page
from docs.generate.python import python_page

FOLDER = Path(__file__).parent.with_name("reference")


def pages() -> dict[str, str]:
    """The text of each page, by its file's name."""
    found = {"commands": commands_page(), "config": config_page(), "metrics": metrics_page(), "python": python_page()}
    header = "<!-- `make docs` writes this page from the code. Edit the help text or the docstring. -->"
    return {f"{name}.md": "\n\n".join(filter(None, [header, *blocks])) + "\n" for name, blocks in found.items()}
