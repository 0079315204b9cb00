"""Warnings for a caller in Python."""

from kappaloop.core.python_words import in_python_words
from kappaloop.core.warning import warn_caller


def warn(note: str) -> None:
    """Issue a warning that points at the user's own line."""
    warn_caller(in_python_words(note), UserWarning)
