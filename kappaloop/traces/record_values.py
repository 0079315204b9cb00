"""Values that a log keeps beside each run, such as a reviewer's mark."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from kappaloop.core.errors import InputError
from kappaloop.traces.fields import FieldMap, look_up
from kappaloop.traces.reader import Found, RecordReader
from kappaloop.traces.records import read_records
from kappaloop.traces.run import LoggedRun
from kappaloop.traces.sources import find_sources


def values_in_records(
    path: Path, paths: Sequence[str], *, fields: FieldMap, format: str | None = None
) -> Iterator[tuple[str, str, list[Any]]]:
    """Yield each run's place, its id, and the value or None at each of the `paths`, which are as in the field map."""
    reader = _ValueReader(format, fields, paths)

    def found() -> Iterator[Found]:
        for source in find_sources(path):
            for place, record in read_records(source):
                yield from reader.read(source.name, place, record)
        yield from reader.finish()

    for each in found():
        if isinstance(each, InputError):
            raise each
        place, _, trace = each
        yield place, trace.id, reader.values[place, trace.id]


class _ValueReader(RecordReader):
    def __init__(self, format: str | None, fields: FieldMap, paths: Sequence[str]) -> None:
        super().__init__(format, fields)
        self._value_paths = paths
        self.values: dict[tuple[str, str], list[Any]] = {}

    def _build(self, place: str, run: LoggedRun) -> Found:
        found = super()._build(place, run)
        if not isinstance(found, InputError):
            self.values[place, found[2].id] = [look_up([*run.sources, run.facts], path) for path in self._value_paths]
        return found
