"""What only some questions show of a run: its expected answer, and the metadata that they name.

These are no part of the trace's hash, so that adding them outdates no other judge's verdicts. The verdicts of a judge
that sees them have a hash of them in their key.
"""

import json
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple, Self

from pydantic import TypeAdapter

from kappaloop.core.digest import digest
from kappaloop.core.redaction import Redactor
from kappaloop.core.rubric import Rubric
from kappaloop.core.trace import Trace

_NOT_RECORDED = "(not recorded)"
_ANY: TypeAdapter[Any] = TypeAdapter(Any)


class KeyedRun(NamedTuple):
    """All of a trace that the key of a verdict can rest on, without its text."""

    hash: str
    expected: str | None = None
    metadata: Mapping[str, Any] | None = None

    @classmethod
    def of(cls, trace: Trace) -> Self:
        return cls(trace.hash, trace.expected, trace.metadata)


def extra_passages(rubric: Rubric, run: Trace | KeyedRun) -> list[tuple[str, str]]:
    """The heading and the text of each extra that this question shows. They have yet to be redacted."""
    expected = [("Expected answer", expected_text(run))] if "expected" in rubric.sees else []
    return [*expected, *((f"Metadata: {key}", text) for key, text in metadata_texts(run, rubric.metadata).items())]


def expected_text(run: Trace | KeyedRun) -> str:
    return run.expected or _NOT_RECORDED


def metadata_texts(run: Trace | KeyedRun, keys: Iterable[str]) -> dict[str, str]:
    values = {key: (run.metadata or {}).get(key) for key in keys}
    return {key: _NOT_RECORDED if value is None else _text(_as_stored(value)) for key, value in values.items()}


def extras_hash(rubric: Rubric, *runs: Trace | KeyedRun) -> str | None:
    """A hash of the extras that the question shows of these runs, or None if it shows none."""
    return digest([extra_passages(rubric, run) for run in runs]) if rubric.has_extras else None


def with_extras(run_hash: str, extras_hash: str | None) -> str:
    """The `trace_hash` of a key. Whatever it holds is joined by +, and the hash of the verdict's own trace is last."""
    return f"{extras_hash}+{run_hash}" if extras_hash else run_hash


def judged_hash(rubric: Rubric, run: Trace | KeyedRun) -> str:
    """The `trace_hash` in the key of a verdict on this run. For most questions it is the run's own hash."""
    return with_extras(run.hash, extras_hash(rubric, run))


def redacted_for(rubric: Rubric, trace: Trace, redactor: Redactor) -> Trace:
    """The trace with all that the question shows of it redacted, its metadata included."""
    redacted = redactor.trace(trace)
    metadata = {key: redactor.text(text) for key, text in metadata_texts(trace, rubric.metadata).items()}
    return replace(redacted, metadata=metadata) if metadata else redacted


def _as_stored(value: Any) -> Any:
    """A value as the store gives it back, so that a stored trace has the key that it was swept under."""
    return json.loads(json.dumps(_ANY.dump_python(value), default=str))


def _text(value: Any) -> str:
    # Not JSON, whose escapes could keep a redaction pattern from matching.
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_text(value[key])}" for key in sorted(value)) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_text, value)) + "]"
    return value if isinstance(value, str) else json.dumps(value)
