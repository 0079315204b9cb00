"""A side file with the calls of a correct run for each task."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from kappaloop.core.errors import InputError, excerpt
from kappaloop.core.trace import ToolCall, Trace
from kappaloop.files.documents import read_yaml
from kappaloop.traces.objects import as_json
from kappaloop.traces.records import read_records
from kappaloop.traces.run import clean_id, read_reference
from kappaloop.traces.sources import find_sources
from kappaloop.traces.values import first, name_in

ReferenceSource = str | os.PathLike[str] | Mapping[str, Any]


class References:
    """The calls of a correct run for each task, read from a side file or a mapping.

    A task is named by a trace's id, its group, or the text of its request.
    """

    def __init__(self, source: ReferenceSource) -> None:
        self._calls: dict[str, tuple[ToolCall, ...]] = {}
        self.used = False
        for place, record in _records(source):
            if isinstance(record, InputError):
                raise record
            try:
                for task, listed in _entries(record):
                    calls = read_reference(listed)
                    if self._calls.setdefault(_key(task), calls) != calls:
                        raise InputError(f"the task {excerpt(task)} already has another reference. Keep one.")
            except InputError as error:
                raise InputError(f"{place}: {error}") from None
        if not self._calls and not isinstance(source, Mapping):
            raise InputError(f"{source} is empty: it holds no reference. Check the export.")

    def supply(self, trace: Trace) -> Trace:
        """The trace with its task's reference added. A trace that has a reference of its own keeps it."""
        for name in filter(None, (trace.id, trace.group, trace.task)):
            if (calls := self._calls.get(_key(name))) is not None:
                self.used = True
                return replace(trace, reference=calls) if trace.reference is None else trace
        return trace


def _records(source: ReferenceSource) -> Iterator[tuple[str, Any]]:
    if isinstance(source, Mapping):
        yield "references", as_json(source)
    elif Path(source).suffix.lower() in (".yaml", ".yml"):
        yield str(source), as_json(read_yaml(Path(source)))
    else:
        for each in find_sources(source):
            yield from read_records(each)


def _entries(record: Any) -> list[tuple[str, list[Any]]]:
    if isinstance(record, list):
        return [entry for item in record for entry in _entries(item)]
    if isinstance(record, dict):
        task = name_in(first(record, "task", "task_id", "group", "id"))
        entries = [(task, record.get("reference"))] if task else list(record.items())
        if all(isinstance(listed, list) for _, listed in entries):
            return entries  # type: ignore[return-value]
    raise InputError(
        f'expected {{"task": ..., "reference": [calls]}}, or tasks mapped to calls; found {excerpt(record)}.'
    )


def _key(name: str) -> str:
    return " ".join(clean_id(name).split())
