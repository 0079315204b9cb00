"""Python objects as JSON records: dicts, SDK objects and DataFrames."""

import dataclasses
import json
from collections.abc import AsyncIterable, Iterable, Iterator, Mapping
from datetime import date
from enum import Enum
from typing import Any

from kappaloop.core.errors import InputError
from kappaloop.files.frames import restore_whole_number, with_index_as_columns
from kappaloop.traces.expected import with_empty_output
from kappaloop.traces.values import TOO_DEEP, parse_json

_DUMP_METHODS = ("model_dump", "dict", "tolist", "to_dict")


def as_json(value: Any) -> Any:
    """A copy that holds only what a file could, so that both are read alike."""
    if hasattr(value, "_asdict"):  # A named tuple, such as LangGraph's StateSnapshot.
        value = value._asdict()
    try:
        return parse_json(json.dumps(value, ensure_ascii=False, default=_plain))
    except RecursionError:
        raise InputError(TOO_DEEP) from None
    except (TypeError, ValueError) as error:
        raise InputError(f"this cannot be read as JSON ({error}). Pass plain dicts and lists.") from None


def is_one_record(value: Any) -> bool:
    """Pydantic models and named tuples can be iterated, but they are no collection of records."""
    is_object = hasattr(type(value), "model_fields") or hasattr(value, "_asdict") or _dumps_itself(value)
    # An SDK's page of results goes on to the next pages when it is iterated.
    if hasattr(value, "iter_pages") and not isinstance(value, AsyncIterable):
        return False
    return is_object or isinstance(value, Mapping) or not isinstance(value, Iterable)


def is_frame(value: Any) -> bool:
    return hasattr(value, "itertuples")


def series_as_frame(value: Any) -> Any:
    """Turn a row of a DataFrame, or a column of conversations with ids in its index, back into a DataFrame.

    Anything else comes back as it is.
    """
    if not (hasattr(value, "to_frame") and hasattr(value, "iloc")):
        return value
    if any(value.index.names):
        return value.to_frame("messages") if all(isinstance(cell, list) for cell in value) else value
    # A column of runs holds no plain text or number. A row does, such as its id.
    is_row = any(isinstance(cell, str | int | float) for cell in value) and value.index.inferred_type == "string"
    return value.to_frame().T if is_row else value


def frame_rows(frame: Any) -> Iterator[dict[str, Any]]:
    """Each row without its empty cells. A named index is a column, as in Phoenix's export."""
    frame = with_index_as_columns(frame)
    for cells, empty in zip(frame.itertuples(index=False), frame.isna().itertuples(index=False), strict=True):
        filled = zip(frame.columns, cells, empty, strict=True)
        row = {str(name): restore_whole_number(cell) for name, cell, gap in filled if not gap}
        yield with_empty_output(row, frame.columns)


def _dumps_itself(value: Any) -> bool:
    """Whether this is a dataclass with a JSON form of its own, such as MLflow's Trace."""
    return dataclasses.is_dataclass(value) and hasattr(value, "to_dict")


def _otel_span(span: Any) -> dict[str, Any]:
    """A span of the OpenTelemetry SDK. Its own `to_json` rounds the times and does not say what was dropped."""
    return {
        "trace_id": span.context.trace_id,
        "span_id": span.context.span_id,
        "parent_span_id": span.parent and span.parent.span_id,
        "name": span.name,
        "start_time_unix_nano": span.start_time,
        "end_time_unix_nano": span.end_time,
        "status": {"code": span.status.status_code.name, "message": span.status.description},
        "attributes": span.attributes,
        "events": [{"name": e.name, "time_unix_nano": e.timestamp, "attributes": e.attributes} for e in span.events],
        "resource": {"attributes": span.resource.attributes},
        "dropped_attributes_count": span.dropped_attributes + sum(event.dropped_attributes for event in span.events),
        "dropped_events_count": span.dropped_events,
    }


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Iterator):
        return list(value)
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, date):
        return value.isoformat()
    if hasattr(value, "get_span_context") and hasattr(value, "dropped_attributes"):
        return _otel_span(value)
    if _dumps_itself(value):
        return value.to_dict()
    if isinstance(value, AsyncIterable) and not hasattr(value, "model_dump"):
        raise InputError("its results have not been fetched. Pass [each async for each in ...].")
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    method = next((name for name in _DUMP_METHODS if callable(getattr(value, name, None))), None)
    plain: Any = getattr(value, method)() if method else str(value)
    # LangSmith's RunTree leaves its children out of its dump.
    return plain | {"child_runs": value.child_runs} if method and getattr(value, "child_runs", None) else plain
