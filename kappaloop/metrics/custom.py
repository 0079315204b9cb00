"""A user's own metric: a function from a trace to a number, or to None where it does not apply."""

import inspect
import math
import pkgutil
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from kappaloop.core.digest import digest
from kappaloop.core.errors import InputError
from kappaloop.core.measurement import Definition, Direction
from kappaloop.core.trace import Trace
from kappaloop.metrics.catalogue import Metric
from kappaloop.metrics.facts import MissingError
from kappaloop.metrics.run import Run

OwnFunction = Callable[[Trace], float | bool | None]
FAILED = "the function failed"


def own_metric(name: str, function: OwnFunction, better: Direction = "higher") -> Metric:
    """Its version follows its source, so values from before an edit are not pooled with later ones."""

    def compute(run: Run) -> float:
        try:
            value: Any = function(run.trace)
        except Exception as error:  # A user's function can raise anything.
            raise MissingError(f"{FAILED} with {type(error).__name__}: {str(error)[:100]}") from error
        if value is None:
            raise MissingError("the function returned None")
        if not hasattr(value, "__float__") or getattr(value, "ndim", False) or not math.isfinite(value):
            raise MissingError(f"{FAILED}: it returned a {type(value).__name__} that is no finite number")
        return float(value)

    source = name
    with suppress(OSError, TypeError):
        source = inspect.getsource(function)
    return Metric(name, compute, Definition("Your own", "number", better, digest(source)[:8]), ())


def imported(name: str, reference: str, root: Path) -> OwnFunction:
    """The module may lie in the project's folder."""
    sys.path.append(str(root.absolute()))
    try:
        function: OwnFunction = pkgutil.resolve_name(reference.replace(".py:", ":"))
    except Exception as error:  # Importing runs the user's code.
        raise InputError(
            f"metrics.custom.{name}: {reference!r} cannot be imported ({type(error).__name__}: {error}). "
            "Write module:function, for a module in the project's folder or on PYTHONPATH."
        ) from None
    finally:
        sys.path.remove(str(root.absolute()))
    if not callable(function):
        raise InputError(f"metrics.custom.{name}: {reference!r} is not a function. Write module:function.")
    return function
