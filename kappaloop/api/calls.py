"""What every call from Python has in common."""

import inspect
import os
import warnings
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import ParamSpec, TypeVar

from kappaloop.core.arguments import checks_arguments
from kappaloop.core.errors import KappaloopError
from kappaloop.display.python_words import in_python_words

_PACKAGE_FOLDER = f"{Path(__file__).parents[1]}{os.sep}"

_Parameters = ParamSpec("_Parameters")
_Returned = TypeVar("_Returned")


def python_call(function: Callable[_Parameters, _Returned]) -> Callable[_Parameters, _Returned]:
    """Check a function's arguments, and make its errors name keywords and methods in place of flags and commands."""

    @wraps(function)
    def reworded(*positional: _Parameters.args, **named: _Parameters.kwargs) -> _Returned:
        try:
            return function(*positional, **named)
        except KappaloopError as error:
            error.args = (in_python_words(str(error)),)
            raise

    return checks_arguments(reworded)


def warn(note: str) -> None:
    """Issue a warning that points at the user's own line."""
    frames = inspect.stack(context=0)
    levels = (level for level, frame in enumerate(frames, start=1) if not frame.filename.startswith(_PACKAGE_FOLDER))
    warnings.warn(in_python_words(note), stacklevel=next(levels, 1))
