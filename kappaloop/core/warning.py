"""Warnings through Python's own channel."""

import inspect
import os
import warnings
from pathlib import Path

_PACKAGE_FOLDER = f"{Path(__file__).parents[1]}{os.sep}"


class InputWarning(UserWarning):
    """Something that the user should check, met where no command or result is at hand to say it."""


def warn_caller(note: str, category: type[Warning] = InputWarning) -> None:
    """Issue a warning that points at the user's own line."""
    frames = inspect.stack(context=0)
    levels = (level for level, frame in enumerate(frames, start=1) if not frame.filename.startswith(_PACKAGE_FOLDER))
    warnings.warn(note, category, stacklevel=next(levels, 1))
