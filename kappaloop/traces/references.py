"""A side file with the calls of a correct run, or the expected answer, for each task."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from kappaloop.core.errors import InputError, excerpt
from kappaloop.core.trace import Trace
from kappaloop.files.documents import read_yaml
from kappaloop.traces.expected import EXPECTED_KEYS, expected_in
from kappaloop.traces.objects import as_json
from kappaloop.traces.records import read_records
from kappaloop.traces.run import clean_id, read_reference
from kappaloop.traces.sources import find_sources
from kappaloop.traces.values import Json, first, name_in

ReferenceSource = str | os.PathLike[str] | Mapping[str, Any]

# The fields of a trace that the file supplies, and what each is called.
_FIELDS = {"reference": "reference", "expected": "expected answer"}
_TASK_KEYS = ("task", "task_id", "group", "id", "trace_id", "question", "input")
_FORMS = (
    'expected {"task": ..., "reference": [calls]} or {"task": ..., "expected": answer}, '
    'or tasks mapped to calls or to {"expected": answer}'
)


class References:
    """The calls of a correct run and the expected answer for each task, read from a side file or a mapping.

    A task is named by a trace's id, its group, or the text of its request.
    """

    def __init__(self, source: ReferenceSource) -> None:
        self._given: dict[str, Json] = {name: {} for name in _FIELDS}
        self.used = False
        first_blank = None
        for place, record in _records(source):
            if isinstance(record, InputError):
                raise record
            try:
                for task, entry in _entries(record):
                    if not self._add(task, entry):
                        first_blank = first_blank or f"{place}: {_FORMS}; found {excerpt(entry)}."
            except InputError as error:
                raise InputError(f"{place}: {error}") from None
        # Among answers, a task with nothing is an empty cell. Anywhere else a key is misspelt.
        if first_blank and not self._given["expected"]:
            raise InputError(first_blank)
        if not any(self._given.values()) and not isinstance(source, Mapping):
            raise InputError(f"{source} is empty: it holds no reference. Check the export.")

    def supply(self, trace: Trace) -> Trace:
        """The trace with its task's reference and expected answer added. It keeps those that it has of its own."""
        added = {}
        for name, by_task in self._given.items():
            # The answer to the first request of joined turns is not the answer that the last one should end on.
            request = None if name == "expected" and len(trace.turn_ids) > 1 else trace.task
            keys = [_key(each) for each in (trace.id, trace.group, request) if each]
            if (value := first(by_task, *keys)) is not None:
                self.used = True
                if getattr(trace, name) is None:
                    added[name] = value
        return replace(trace, **added) if added else trace

    def _add(self, task: str, entry: Json) -> bool:
        """Take what the entry gives for its task, and tell whether it gave anything."""
        if not isinstance(listed := entry.get("reference"), list | None):
            raise InputError(f"{_FORMS}; found {excerpt(entry)}.")
        values = {"reference": None if listed is None else read_reference(listed), "expected": expected_in(entry)}
        given = {name: value for name, value in values.items() if value is not None}
        for name, value in given.items():
            if self._given[name].setdefault(_key(task), value) != value:
                raise InputError(f"the task {excerpt(task)} already has another {_FIELDS[name]}. Keep one.")
        return bool(given)


def _records(source: ReferenceSource) -> Iterator[tuple[str, Any]]:
    if isinstance(source, Mapping):
        yield "references", as_json(source)
    elif Path(source).suffix.lower() in (".yaml", ".yml"):
        yield str(source), as_json(read_yaml(Path(source), texts=EXPECTED_KEYS))
    elif Path(source).suffix.lower() in (".xlsx", ".xls"):
        raise InputError(f'{source}: references are not read from a workbook. Save the sheet as "CSV UTF-8".')
    else:
        for each in find_sources(source):
            yield from read_records(each)


def _entries(record: Any) -> list[tuple[str, Json]]:
    if isinstance(record, list):
        return [entry for item in record for entry in _entries(item)]
    if isinstance(record, dict):
        if task := name_in(first(record, *_TASK_KEYS)):
            return [(task, record)]
        if all(isinstance(value, list | dict) for value in record.values()):
            return [(task, {"reference": each} if isinstance(each, list) else each) for task, each in record.items()]
    raise InputError(f"{_FORMS}; found {excerpt(record)}.")


def _key(name: str) -> str:
    return " ".join(clean_id(name).split())
