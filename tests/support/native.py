"""The native record: an OpenAI chat log with optional extras."""

from typing import Any

from kappaloop.core.errors import InputError
from kappaloop.core.trace import Trace
from kappaloop.traces.objects import as_json
from kappaloop.traces.reader import RecordReader


def read_trace(raw: Any, *, place: str) -> Trace:
    """Read one record, or a bare list of messages. `place` starts every error message."""
    reader = RecordReader("native")
    for found in (*reader.read(place, place, as_json(raw)), *reader.finish()):
        if isinstance(found, InputError):
            raise found
        return found[2]
    raise InputError(f"{place} is empty: it holds no trace.")
