"""Checking the arguments of the exported functions against their type hints, with errors that name the fix."""

import errno
import inspect
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import date
from functools import cache, wraps
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, cast, get_args, get_origin

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    FiniteFloat,
    InstanceOf,
    TypeAdapter,
    ValidationError,
)

from kappaloop.core.errors import InputError, KappaloopError, excerpt, suggest
from kappaloop.core.python_words import in_python_words

_Checked = TypeVar("_Checked", bound=Callable[..., Any])
_Item = TypeVar("_Item")

_CONFIG = ConfigDict(arbitrary_types_allowed=True)
_RANGE_ERRORS = {"greater_than", "greater_than_equal", "less_than", "less_than_equal", "finite_number"}
# Keywords that people try in the wrong place.
_WHERE_IT_GOES = {
    "api_key": "Keys come from the environment, as in OPENAI_API_KEY.",
    **dict.fromkeys(["api_base", "fields", "store"], "Project(...) takes it."),
    **dict.fromkeys(["temperature", "max_tokens", "reasoning_effort"], "It goes in define_judge(settings={...})."),
}
_PLAIN_NAMES: dict[object, str] = {
    bool: "True or False",
    int: "a whole number",
    float: "a number",
    str: "a string",
    date: "a date",
    os.PathLike: "a path",
    Callable: "a function",
    Iterable: "a list",
    Mapping: "a dict",
}


def _iterable_as_list(value: Any) -> Any:
    """Let a set, a generator or a DataFrame's columns stand for a list. A model such as a judge is one value."""
    is_single = isinstance(value, str | bytes | BaseModel)
    return list(value) if isinstance(value, Iterable) and not is_single else value


OneOrMore = Annotated[_Item | Sequence[_Item], BeforeValidator(_iterable_as_list)]
PathLike = str | os.PathLike[str]
Count = Annotated[int, Field(ge=1)]
CountOrZero = Annotated[int, Field(ge=0)]
Positive = Annotated[FiniteFloat, Field(gt=0)]
NotNegative = Annotated[FiniteFloat, Field(ge=0)]
Share = Annotated[FiniteFloat, Field(ge=0, le=1)]


def several(given: object) -> list[Any]:
    """The values of a `OneOrMore` argument."""
    return list(given) if isinstance(given, list | tuple) else [given]


def checks_arguments(target: _Checked) -> _Checked:
    """Make a function raise InputError for a wrong argument. None stands for the default."""

    @wraps(target)
    def checked(*positional: Any, **named: Any) -> Any:
        __tracebackhide__ = True
        call = _checked_call(target, positional, named)
        try:
            return target(*call.args, **call.kwargs)
        except OSError as error:
            if error.errno != errno.ENAMETOOLONG:
                raise
            given = excerpt(Path(error.filename).name, 40)
            raise InputError(
                f"{given} is text, where a path was expected. Write it to a file, and pass that."
            ) from None

    @wraps(target)
    async def checked_coroutine(*positional: Any, **named: Any) -> Any:
        return await checked(*positional, **named)

    return cast(_Checked, checked_coroutine if inspect.iscoroutinefunction(target) else checked)


def python_call(target: _Checked) -> _Checked:
    """Check the arguments of a function or dataclass, and make its errors name keywords in place of flags."""
    if isinstance(target, type):
        target.__init__ = python_call(target.__init__)  # type: ignore[misc]
        return target

    @wraps(target)
    def reworded(*positional: Any, **named: Any) -> Any:
        try:
            return target(*positional, **named)
        except KappaloopError as error:
            error.for_terminal = error.for_terminal or str(error)
            error.args = (in_python_words(str(error)),)
            raise

    return cast(_Checked, checks_arguments(reworded))


def _checked_call(
    function: Callable[..., Any], positional: Sequence[Any], named: Mapping[str, Any]
) -> inspect.BoundArguments:
    signature, adapters = _rules_of(function)
    # An inherited method goes by the class that the caller knows.
    is_method = "self" in signature.parameters and positional
    full_name = f"{type(positional[0]).__name__}.{function.__name__}" if is_method else function.__qualname__
    title = full_name.removesuffix(".__init__").removesuffix(".__call__") + "()"
    try:
        call = signature.bind(*positional, **named)
    except TypeError as error:
        raise InputError(f"{title}: {_binding_problem(signature, named, error)}") from None
    for name, value in call.arguments.items():
        parameter = signature.parameters[name]
        if value is None and parameter.default is not parameter.empty:
            call.arguments[name] = parameter.default
        elif name in adapters and value is not parameter.default:
            try:
                call.arguments[name] = adapters[name].validate_python(value)
            except ValidationError as error:
                raise InputError(f"{title}: {_value_problem(parameter, error)}") from None
    return call


@cache
def _rules_of(function: Callable[..., Any]) -> tuple[inspect.Signature, dict[str, TypeAdapter[Any]]]:
    """The signature, and a validator for each parameter. They are built on first use, to keep imports quick."""
    signature = inspect.signature(function, eval_str=True)
    adapters = {}
    for name, parameter in signature.parameters.items():
        hint: Any = parameter.annotation
        if hint in (parameter.empty, Any):
            continue
        if get_origin(hint) is Iterable:  # Pydantic would check the items later, and raise its own error.
            hint = InstanceOf[Iterable]  # type: ignore[type-arg]
        if parameter.kind is parameter.VAR_POSITIONAL:
            hint = tuple[hint, ...]
        adapters[name] = TypeAdapter[Any](hint, config=None if _is_model(hint) else _CONFIG)
    return signature, adapters


def _is_model(hint: Any) -> bool:
    """A model has a config of its own, and Pydantic refuses a second."""
    kind = get_args(hint)[0] if get_origin(hint) is Annotated else hint
    return isinstance(kind, type) and issubclass(kind, BaseModel)


def _binding_problem(signature: inspect.Signature, named: Mapping[str, Any], error: TypeError) -> str:
    parameters = [each for each in signature.parameters.values() if each.name not in ("self", "cls")]
    by_name = [each.name for each in parameters if each.kind is not each.VAR_POSITIONAL]
    if unknown := [name for name in named if name not in by_name]:
        advice = _WHERE_IT_GOES.get(unknown[0]) or (suggest(unknown[0], by_name) if by_name else "It takes none.")
        return f"there is no argument {unknown[0]!r}. {advice}"
    if not parameters:
        return "it takes no argument."
    shown = [
        f"{each.name}=..." if each.kind is each.KEYWORD_ONLY else each.name
        for each in parameters
        if each.default is each.empty or each.kind is not each.KEYWORD_ONLY
    ]
    usage = f"Pass {', '.join(shown)}, and any other argument by name." if shown else "Pass each argument by name."
    return f"{error}. {usage}"


def _value_problem(parameter: inspect.Parameter, error: ValidationError) -> str:
    problems = error.errors()
    # In a list or a dict, the item that is wrong says more than the whole.
    problem = max(problems, key=lambda each: (each["type"] in _RANGE_ERRORS, len(each["loc"])))
    value = problem["input"]
    given = excerpt(value) if isinstance(value, str | int | float | None) else f"a {type(value).__name__}"
    if problem["type"] in _RANGE_ERRORS:
        return f"`{parameter.name}` {problem['msg'].removeprefix('Input ')}, not {given}."
    return f"`{parameter.name}` should be {_describe(parameter.annotation)}. Found {given}."


def _describe(hint: Any) -> str:
    kind = get_origin(hint) or hint
    parts = get_args(hint)
    if kind is Annotated:
        return _describe(parts[0])
    if kind in (Union, UnionType):
        return " or ".join(dict.fromkeys(_describe(part) for part in parts if part is not NoneType))
    if kind is Literal:
        return " or ".join(map(repr, parts))
    if kind is Sequence:
        return "a list" if parts[0] is Any else "a list of them"
    if kind is Mapping and parts[1] is not Any:
        return f"a dict in which each value is {_describe(parts[1])}"
    return _PLAIN_NAMES.get(kind, f"a {getattr(kind, '__name__', kind)}")
