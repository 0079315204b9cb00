"""JSON values of uncertain shape: parsing them, and taking what is there."""

import ast
import json
import warnings
from typing import Any

from pydantic_core import from_json

from kappaloop.core.errors import InputError

# The fast parser's own limit, so that checking it costs nothing.
MAX_NESTING = 200
TOO_DEEP = f"nested more than {MAX_NESTING} levels deep. Flatten the value, or write it as text."
_LONGEST_REPR = 100_000

Json = dict[str, Any]


def parse_json(text: str) -> Any:
    """Parse JSON text. Raises JSONDecodeError for bad syntax, and InputError past a limit."""
    try:
        return from_json(text)
    except (ValueError, TypeError):
        pass
    # Logs cut in the middle of an emoji hold lone surrogates, which no request or database accepts.
    try:
        mended = json.dumps(json.loads(text), ensure_ascii=False).encode(errors="replace")
    except RecursionError:
        raise InputError(TOO_DEEP) from None
    except json.JSONDecodeError:
        raise
    except ValueError:
        raise InputError("a number is too long to read. Write it as text.") from None
    try:
        return from_json(mended)
    except ValueError:
        raise InputError(TOO_DEEP) from None


def decoded(value: Any) -> Any:
    """What a string of JSON holds, even if it was encoded twice. Anything else comes back as it is."""
    inner = value
    while isinstance(inner, str) and inner.lstrip().startswith(("{", "[", '"')):
        try:
            inner = parse_json(inner)
        except (ValueError, InputError):
            break
    return inner


def json_reply(text: str) -> Any:
    """The object or list that a model's whole reply is, bare or in a code fence. None if it is anything else."""
    text = text.strip()
    if text.startswith("```") and text.endswith("```"):
        text = text[3:-3].removeprefix("json").strip()
    return value if text.startswith(("{", "[")) and isinstance(value := decoded(text), dict | list) else None


def python_literal(value: Any) -> Any:
    """Read a dict in Python's notation. Only literals are parsed, so nothing in the text can run."""
    if not (isinstance(value, str) and value.startswith("{") and len(value) <= _LONGEST_REPR):
        return value
    try:
        with warnings.catch_warnings(action="ignore"):
            return parse_json(json.dumps(ast.literal_eval(value)))
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError, InputError):
        return value


def as_text(value: Any) -> str:
    return "" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def name_in(value: Any) -> str | None:
    """A name or an id, which logs write as text or as a whole number."""
    return str(value) if type(value) in (str, int) and value != "" else None


def mapping(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def mappings(value: Any) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def first(source: Json, *keys: str) -> Any:
    """The value under the first of these keys that has one."""
    for key in keys:
        if (value := source.get(key)) is not None:
            return value
    return None


def dotted(source: Json, depth: int = 3) -> Json:
    """The mapping, with what is nested in it also under dotted keys: {"a": {"b": 1}} gains "a.b"."""
    flat: Json = {}
    for key, value in source.items():
        if depth and isinstance(value, dict):
            flat.update((f"{key}.{inner}", item) for inner, item in dotted(value, depth - 1).items())
    return flat | source


def under(source: Json, prefix: str) -> Json:
    """The entries whose keys start with `prefix`, without it."""
    return {key.removeprefix(prefix): value for key, value in source.items() if key.startswith(prefix)}


def indexed(source: Json, prefix: str) -> list[Json]:
    """A list of objects that may have been flattened into keys such as prefix.0.role."""
    if listed := mappings(decoded(source.get(prefix))):
        return [dotted(item) for item in listed]
    items: dict[int, Json] = {}
    for key, value in under(source, f"{prefix}.").items():
        number, _, rest = key.partition(".")
        if number.isdecimal():
            items.setdefault(int(number), {})[rest] = value
    return [items[number] for number in sorted(items)]
