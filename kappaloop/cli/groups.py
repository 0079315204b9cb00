"""Groups of flags that several commands take."""

import inspect
from collections.abc import Callable, Iterator
from dataclasses import is_dataclass
from functools import wraps
from typing import Any


def with_flag_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Let a command take a dataclass as a parameter. Typer sees each of its fields as a flag of the command."""

    @wraps(command)
    def run(**flags: Any) -> None:
        _call(command, flags)

    parameters = list(_flags_of(command))
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def _flags_of(target: Callable[..., Any]) -> Iterator[inspect.Parameter]:
    for parameter in inspect.signature(target).parameters.values():
        if _is_group(parameter):
            yield from _flags_of(parameter.annotation)
        else:
            yield parameter.replace(kind=parameter.KEYWORD_ONLY)


def _call(target: Callable[..., Any], flags: dict[str, Any]) -> Any:
    arguments = {
        name: _call(parameter.annotation, flags) if _is_group(parameter) else flags[name]
        for name, parameter in inspect.signature(target).parameters.items()
    }
    return target(**arguments)


def _is_group(parameter: inspect.Parameter) -> bool:
    return is_dataclass(parameter.annotation)
