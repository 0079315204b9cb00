"""The answer that a run was expected to give."""

import math
from collections.abc import Iterable
from typing import Any

from kappaloop.files.cells import identifier
from kappaloop.traces.values import Json, as_text, decoded

EXPECTED_KEYS = ("expected", "expected_output", "expected_answer", "expected_response")
# Where a record has two of these, `answer` is the expected one.
OUTPUT_KEYS = ("actual_output", "output", "outputs", "response", "completion", "prediction", "answer")


def expected_text(value: Any) -> str | None:
    """An answer as text. 0, false and an empty list are answers; blank text and NaN are an empty cell."""
    if isinstance(value, float) and math.isnan(value):
        return None
    return as_text(value).strip() or None


def expected_in(record: Json, keys: tuple[str, ...] = EXPECTED_KEYS) -> str | None:
    """The answer under the first of these keys that has one."""
    if record.keys().isdisjoint(keys):
        return None
    return next(filter(None, (expected_text(record.get(key)) for key in keys)), None)


def with_empty_output(row: Json, columns: Iterable[str]) -> Json:
    """A table's row, with its output kept though the cell is empty, or the expected `answer` would be taken for it."""
    if not any(key.lower() == "answer" for key in row):
        return row
    return {name: None for column in columns if (name := identifier(str(column))) in OUTPUT_KEYS[:-1]} | row


def without_answer(metadata: Json, path: str, answer: str | None) -> Json:
    """The metadata without the entry that `path` ends in and `answer` came from, which slices would show."""
    kept = {}
    for key, value in metadata.items():
        if f".{path}".endswith(f".{key}") and expected_text(value) == answer:
            continue
        _, is_on_path, rest = f".{path}".partition(f".{key}.")
        if is_on_path and isinstance(inner := decoded(value), dict):
            kept[key] = without_answer(inner, rest, answer)
        elif not (is_on_path and isinstance(inner, list)):
            kept[key] = value
    return kept
