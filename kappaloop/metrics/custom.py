"""A user's own metric: a function from a trace to a number, or to None where it does not apply."""

import inspect
import pkgutil
import re
import sys
from collections.abc import Callable, Mapping
from contextlib import redirect_stdout, suppress
from datetime import date, timedelta
from functools import partial
from importlib.machinery import PathFinder
from numbers import Number
from pathlib import Path
from types import CodeType
from typing import Any

from kappaloop.core.digest import digest
from kappaloop.core.errors import InputError
from kappaloop.core.measurement import FAILED, Definition, Direction
from kappaloop.core.trace import Trace
from kappaloop.metrics.catalogue import Metric
from kappaloop.metrics.facts import LARGEST, MissingError
from kappaloop.metrics.run import RunFacts

OwnFunction = Callable[[Trace], float | bool | None]


def own_metric(name: str, function: OwnFunction, better: Direction = "higher") -> Metric:
    """Make a metric of a user's function.

    Its version is a hash of the function's source, so values from before an edit are not pooled with later ones.
    """

    def compute(run: RunFacts) -> float:
        try:
            with redirect_stdout(sys.stderr):  # Standard output may be for JSON.
                value: Any = function(run.trace)
        except Exception as error:  # A user's function can raise anything.
            raise MissingError(f"{FAILED} with {type(error).__name__}: {str(error)[:100]}") from error
        if value is None:
            raise MissingError("the function returned None")
        with suppress(OverflowError, TypeError, ValueError):
            if hasattr(value, "__float__") and not getattr(value, "ndim", False) and abs(float(value)) < LARGEST:
                return float(value)
        raise MissingError(f"{FAILED}: it returned a {type(value).__name__} that is no number, or is too large")

    return Metric(name, compute, Definition("Your own", "number", better, digest(_described(function, []))[:8]), ())


def _described(value: Any, seen: list[object]) -> object:
    """A function's source, with the constants, helpers and bound arguments that it uses, the same in any process."""
    if isinstance(value, str | bytes | Number | re.Pattern | date | timedelta | None):
        return repr(value)
    if any(value is each for each in seen):
        return None
    inner = partial(_described, seen=[*seen, value])
    if isinstance(value, partial):
        return inner([value.func, value.args, value.keywords])
    if isinstance(value, Mapping | set | frozenset):
        return sorted(map(inner, value.items() if isinstance(value, Mapping) else value), key=repr)
    if isinstance(value, list | tuple):
        return list(map(inner, value))
    if inspect.ismethod(value):
        return inner([value.__func__, getattr(value.__self__, "__dict__", None)])
    if not inspect.isfunction(value):
        call = getattr(value, "__wrapped__", value.__call__) if callable(value) else None
        return inner(call) if inspect.ismethod(call) or inspect.isfunction(call) else type(value).__name__
    source = value.__qualname__
    with suppress(OSError):
        source = inspect.getsource(value)
    # Following other modules' functions would lead all through the libraries.
    used = {name: value.__globals__[name] for name in _names_in(value.__code__) & value.__globals__.keys()}
    used = {name: x for name, x in used.items() if not callable(x) or getattr(x, "__module__", "") == value.__module__}
    return inner([source, used, inspect.getclosurevars(value).nonlocals, value.__defaults__, value.__kwdefaults__])


def _names_in(code: CodeType) -> set[str]:
    return set(code.co_names).union(*(_names_in(each) for each in code.co_consts if isinstance(each, CodeType)))


def imported(name: str, reference: str, root: Path) -> OwnFunction:
    """Import the function that `reference` names as module:function. The module may lie in the project's folder."""
    target = reference.replace(".py:", ":")
    _refuse_namesake(name, target.partition(":")[0], [*sys.path, str(root.absolute())])
    sys.path.append(str(root.absolute()))
    try:
        with redirect_stdout(sys.stderr):
            function: OwnFunction = pkgutil.resolve_name(target)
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


def _refuse_namesake(name: str, module: str, places: list[str]) -> None:
    """Refuse a module whose name has already been imported from another file.

    Python keeps one module per name, so a second project in one program would be given the first project's module.
    """
    parts = module.split(".")
    for depth, part in enumerate(parts, 1):
        if not (spec := PathFinder.find_spec(part, places)):
            return
        loaded = getattr(sys.modules.get(".".join(parts[:depth])), "__file__", None)
        if loaded and spec.origin and Path(loaded).resolve() != Path(spec.origin).resolve():
            raise InputError(
                f"metrics.custom.{name}: {part!r} is already imported from {loaded}, not {spec.origin}. "
                "Rename one of them, or measure each project in a process of its own."
            )
        places = list(spec.submodule_search_locations or [])
