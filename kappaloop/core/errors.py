"""Errors that a user can act on. Each message says what is wrong, where, and how to fix it."""

from collections.abc import Iterable
from difflib import get_close_matches


class KappaloopError(Exception):
    """Base of every error that kappaloop raises on purpose.

    A failure that concerns one trace is no exception, but a verdict with the status "error".
    """

    # The message with its commands and flags, kept when it is reworded for Python.
    for_terminal: str | None = None


class InputError(KappaloopError):
    """A file, option or argument cannot be used. That includes a misspelt keyword, and a value of the wrong type."""


class ModelAccessError(KappaloopError):
    """No call to this model can succeed: an unknown name, a bad key, no quota or no server."""


class StudioError(KappaloopError):
    """Label Studio cannot be installed, started or reached, or it refused a request."""


class PlatformError(KappaloopError):
    """A tracing platform cannot be used: its extra is missing, it cannot be reached, or it refused a request."""


class UntrustedJudgeError(KappaloopError):
    """A calibration file does not show that its judge can be trusted.

    The judge has not earned the use, or its file was edited. A `Project` also refuses a judge whose model the monitor
    found to have changed.
    """


def suggest(given: str, known: Iterable[str]) -> str:
    """Write the sentence that follows "unknown name": the nearest name, then the choices."""
    names = list(known)
    nearest = get_close_matches(given, names, n=1)
    guess = f"Did you mean {nearest[0]!r}? " if nearest else ""
    return f"{guess}Choose from: {', '.join(names[:30])}{', ...' if len(names) > 30 else ''}."


def excerpt(value: object, limit: int = 80) -> str:
    """Quote a value for a message, cut to a readable length."""
    text = repr(value)
    return text if len(text) <= limit else f"{text[:limit]}..."
