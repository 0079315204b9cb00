"""One reading of some input, and the count of what it found and left out."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from typing import Any

from kappaloop.core.errors import InputError, excerpt
from kappaloop.core.trace import Trace
from kappaloop.files.documents import validate
from kappaloop.platforms.address import Address, is_address
from kappaloop.traces.checks import DoubtTally
from kappaloop.traces.fields import FieldMap
from kappaloop.traces.objects import as_json, frame_rows, is_frame, is_one_record, series_as_frame
from kappaloop.traces.pulling import Pulls
from kappaloop.traces.reader import Found, RecordReader
from kappaloop.traces.records import read_records
from kappaloop.traces.references import References, ReferenceSource
from kappaloop.traces.repeats import DistinctRuns, Repeats
from kappaloop.traces.sessions.gathering import Sessions
from kappaloop.traces.sources import find_sources

_PROBLEMS_KEPT = 20
_RECORDS_BETWEEN_UPDATES = 200


class Loader:
    """Reads traces from files, platforms and objects. Its counts and `notes` are complete once the stream has ended.

    With `reused_ids`, different runs may share an id. With `keep_repeats`, even a copy of a run is kept. With
    `join_sessions`, the turns of each session come as one run, after the traces that have no session.
    """

    def __init__(
        self,
        *,
        format: str | None = None,
        fields: Mapping[str, str] | FieldMap | None = None,
        references: ReferenceSource | None = None,
        skip_bad: bool = False,
        reused_ids: bool = False,
        keep_repeats: bool = False,
        join_sessions: bool = False,
        pulls: Pulls | None = None,
    ) -> None:
        self.pulls = pulls or Pulls()
        self._fields = validate(FieldMap, fields or {}, where="fields")
        self._reader = RecordReader(format, self._fields)
        self._references = None if references is None else References(references)
        self._skip_bad = skip_bad
        self._reused_ids = reused_ids
        self._keep_repeats = keep_repeats
        self.joins_sessions = join_sessions
        self._session_notes: list[str] = []
        self._problems: list[str] = []
        self.formats = Counter[str]()
        self.doubts = DoubtTally()
        self.skipped = self.repeated = 0

    def stream(
        self, inputs: Iterable[Any], *, held: bool = False, on_status: Callable[[str], None] = lambda text: None
    ) -> Iterator[Trace]:
        """Yield the traces of each input. `held` says that the caller keeps them, which makes finding repeats free."""
        repeats = DistinctRuns() if self._reused_ids else Repeats(held=held)
        read = self._found(inputs, on_status)
        for found in self._joined(read, on_status) if self.joins_sessions else read:
            if isinstance(found, InputError):
                self._skip(found)
                continue
            place, format, trace = found
            trace = self._supplied(trace)
            try:
                is_new = self._keep_repeats or repeats.is_new(trace, place)
            except InputError as clash:
                self._skip(clash)
                continue
            if is_new:
                self.formats[format] += 1
                self._count_doubts(place, trace)
                yield trace
            else:
                self.repeated += 1
        if self.skipped and not self.formats:
            raise InputError(f"No record could be read. The first of {self.skipped:,}: {self._problems[0]}")
        if self._reader.taken and not self.formats:
            raise InputError("The input holds records, but none with a conversation or a span. Check the export.")

    @property
    def notes(self) -> list[str]:
        """What a user should know about traces that are missing, incomplete or perhaps misread."""
        unmapped = self._reader.unmapped
        notes = [f"No trace has `{path}`, which the field map gives for {key}." for key, path in unmapped.items()]
        if self._references and not self._references.used:
            notes.append("No task in the references matches a trace's id, group or request.")
        notes += self._reader.left_out_notes
        notes += self.pulls.notes
        if self.joins_sessions and self.pulls.has_period_or_limit:
            notes.append("A conversation that crosses the edge of the period or the limit lacks the turns beyond it.")
        notes += [*self._session_notes, *self.doubts.warnings()]
        if self.skipped:
            unnamed = self.skipped - len(self._problems)
            more = [f"... and {unnamed:,} more."] if unnamed else []
            notes.append("\n  ".join([f"Bad records skipped: {self.skipped:,}.", *self._problems, *more]))
        return notes

    def _supplied(self, trace: Trace) -> Trace:
        return self._references.supply(trace) if self._references else trace

    def _count_doubts(self, place: str, trace: Trace) -> None:
        if trace.doubts:
            self.doubts.add(trace.doubts, f"{place} (id {excerpt(trace.id)})")

    def _joined(self, read: Iterable[Found], on_status: Callable[[str], None]) -> Iterator[Found]:
        with closing(Sessions()) as sessions:
            for found in read:
                if isinstance(found, InputError) or not (found[2].session or "").strip():
                    yield found
                    continue
                place, format, turn = found
                if sessions.add(place, format, replace(self._supplied(turn), doubts=())):
                    self._count_doubts(place, turn)
                else:
                    self.repeated += 1
            for joined in sessions.joined(on_status):
                self._session_notes = sessions.notes
                if not isinstance(joined, InputError):
                    self.pulls.place_on_last_turn(joined[2])
                yield joined

    def _skip(self, error: InputError) -> None:
        if not self._skip_bad:
            raise error
        self.skipped += 1
        if len(self._problems) < _PROBLEMS_KEPT:
            self._problems.append(str(error))

    def _found(self, inputs: Iterable[Any], on_status: Callable[[str], None]) -> Iterator[Found]:
        for number, given in enumerate(inputs, start=1):
            locations = given if isinstance(given, list | tuple) and given else [given]
            if all(isinstance(each, str | os.PathLike) for each in locations):
                for location in locations:
                    if is_address(location):
                        yield from self.pulls.read(Address.parse(location), self._reader, on_status)
                    else:
                        yield from self._from_files(location, on_status)
            else:
                yield from self._from_objects(f"argument {number}", given)
        yield from self._reader.finish(on_status)

    def _from_files(self, location: str | os.PathLike[str], on_status: Callable[[str], None]) -> Iterator[Found]:
        for source in find_sources(location):
            before = self._reader.taken
            for number, (place, record) in enumerate(read_records(source, text_columns=[self._fields.expected])):
                if number % _RECORDS_BETWEEN_UPDATES == 0:
                    on_status(f"Reading {place}")
                yield from self._reader.read(source.name, place, record)
            if self._reader.taken == before:
                yield InputError(f"{source.name} is empty: it holds no trace. Check the export.")

    def _from_objects(self, name: str, given: Any) -> Iterator[Found]:
        for place, item in _placed_objects(name, given):
            if isinstance(item, Trace):
                yield place, "native", item
                continue
            try:
                record = as_json(item)
            except InputError as error:
                record = InputError(f"{place}: {error}")
            yield from self._reader.read(name, place, record)


def _placed_objects(name: str, given: Any) -> Iterable[tuple[str, Any]]:
    if isinstance(given, bytes) or given is None:
        raise InputError(f"{name}: expected a path, a dict, a list or a DataFrame, not {excerpt(given)}.")
    given = series_as_frame(given)
    if is_one_record(given):
        return [(name, given)]
    word, items = ("row", frame_rows(given)) if is_frame(given) else ("item", given)
    return ((f"{name}, {word} {number}", item) for number, item in enumerate(items, start=1))
