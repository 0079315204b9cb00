"""Warnings for a caller in Python."""

import inspect
import os
import warnings
from pathlib import Path

from kappaloop.core.python_words import in_python_words

_PACKAGE_FOLDER = f"{Path(__file__).parents[1]}{os.sep}"


def warn(note: str) -> None:
    """Issue a warning that points at the user's own line."""
    frames = inspect.stack(context=0)
    levels = (level for level, frame in enumerate(frames, start=1) if not frame.filename.startswith(_PACKAGE_FOLDER))
    warnings.warn(in_python_words(note), stacklevel=next(levels, 1))
