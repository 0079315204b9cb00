"""Loading traces from files and from Python objects."""

import os
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

from pydantic_core import to_json

from kappaloop.core.errors import InputError, excerpt
from kappaloop.core.trace import Tool, Trace
from kappaloop.files.documents import validate
from kappaloop.traces.fields import FieldMap
from kappaloop.traces.objects import as_json, frame_rows, is_frame, is_one_record
from kappaloop.traces.reader import Found, RecordReader
from kappaloop.traces.records import read_records
from kappaloop.traces.references import References, ReferenceSource
from kappaloop.traces.sources import find_sources

_PROBLEMS_KEPT = 20


def load_traces(
    *paths: Any,
    limit: int | None = None,
    format: str | None = None,
    fields: Mapping[str, str] | None = None,
    references: ReferenceSource | None = None,
    skip_bad: bool = False,
) -> list[Trace]:
    """Read traces in any known format, up to `limit` of them. A trace that appears twice counts once.

    Each argument is a file, folder, glob or URL, "-" for standard input, a dict, a list of messages or of records,
    or a DataFrame. `fields` is a field map, and `references` a side file or a mapping from tasks to calls. With
    `skip_bad`, records that cannot be read are counted in a warning.

    Raises:
        InputError: a record cannot be read, a file holds none, or two different traces share an id.
    """
    loader = Loader(format=format, fields=fields, references=references, skip_bad=skip_bad)
    traces = loader.load(paths, limit=limit)
    loader.warn()
    return traces


def iter_traces(
    *paths: Any,
    format: str | None = None,
    fields: Mapping[str, str] | None = None,
    references: ReferenceSource | None = None,
    skip_bad: bool = False,
) -> Iterator[Trace]:
    """Like `load_traces`, one trace at a time. Spans are held until the input ends, as more may follow."""
    loader = Loader(format=format, fields=fields, references=references, skip_bad=skip_bad)
    yield from loader.stream(paths)
    loader.warn()


class Loader:
    """One reading of some input, and the count of what it found and left out."""

    def __init__(
        self,
        *,
        format: str | None = None,
        fields: Mapping[str, str] | FieldMap | None = None,
        references: ReferenceSource | None = None,
        skip_bad: bool = False,
    ) -> None:
        self._reader = RecordReader(format, validate(FieldMap, fields or {}, where="fields"))
        self._references = None if references is None else References(references)
        self._skip_bad = skip_bad
        self.formats = Counter[str]()
        self.problems: list[str] = []
        self.skipped = self.repeated = 0

    def load(self, inputs: Iterable[Any], *, limit: int | None = None) -> list[Trace]:
        return list(islice(self.stream(inputs, held=True), limit))

    def stream(self, inputs: Iterable[Any], *, held: bool = False) -> Iterator[Trace]:
        """If the caller keeps the traces anyway (`held`), repeated ids are checked against those, at no cost."""
        seen: dict[str, tuple[Trace | int, str]] = {}
        fingerprint = _Fingerprints().of
        for found in self._found(inputs):
            if isinstance(found, InputError):
                self._skip(found)
                continue
            place, format, trace = found
            trace = self._references.supply(trace) if self._references else trace
            if trace.id not in seen:
                seen[trace.id] = (trace if held else fingerprint(trace), place)
                self.formats[format] += 1
                yield trace
            elif _is_same(seen[trace.id][0], trace, fingerprint):
                self.repeated += 1
            else:
                used = f"the id {trace.id!r} is already used by a different trace ({seen[trace.id][1]})"
                self._skip(
                    InputError(f"{place}: {used}. Give each run its own id, and put what they share in `group`.")
                )
        if self.skipped and not seen:
            raise InputError(f"No record could be read. The first of {self.skipped:,}: {self.problems[0]}")
        if self._reader.taken and not seen:
            raise InputError("The input holds records, but none with a conversation or a span. Check the export.")

    @property
    def notes(self) -> list[str]:
        """What a user should know about traces that are missing or incomplete."""
        notes = [
            f"No trace has `{path}`, which the field map gives for {key}."
            for key, path in self._reader.unmapped.items()
        ]
        if self._references and not self._references.used:
            notes.append("No task in the references matches a trace's id, group or request.")
        notes += [f"Traces left out because {reason}: {count:,}." for reason, count in self._reader.left_out.items()]
        if self.skipped:
            more = [f"... and {self.skipped - len(self.problems):,} more."] if self.skipped > len(self.problems) else []
            notes.append("\n  ".join([f"Bad records skipped: {self.skipped:,}.", *self.problems, *more]))
        return notes

    def warn(self) -> None:
        for note in self.notes:
            warnings.warn(note, stacklevel=3)

    def _skip(self, error: InputError) -> None:
        if not self._skip_bad:
            raise error
        self.skipped += 1
        self.problems += [str(error)] if len(self.problems) < _PROBLEMS_KEPT else []

    def _found(self, inputs: Iterable[Any]) -> Iterator[Found]:
        for number, given in enumerate(inputs, start=1):
            if isinstance(given, list | tuple) and given and all(isinstance(each, str | os.PathLike) for each in given):
                for each in given:
                    yield from self._from_files(each)
            elif isinstance(given, str | os.PathLike):
                yield from self._from_files(given)
            else:
                yield from self._from_objects(f"argument {number}", given)
        yield from self._reader.finish()

    def _from_files(self, location: str | os.PathLike[str]) -> Iterator[Found]:
        for source in find_sources(location):
            before = self._reader.taken
            for place, record in read_records(source):
                yield from self._reader.read(source.name, place, record)
            if self._reader.taken == before:
                yield InputError(f"{source.name} is empty: it holds no trace. Check the export.")

    def _from_objects(self, name: str, given: Any) -> Iterator[Found]:
        is_one = is_one_record(given)
        if isinstance(given, bytes) or given is None:
            raise InputError(f"{name}: expected a path, a dict, a list or a DataFrame, not {excerpt(given)}.")
        word = "row" if is_frame(given) else "item"
        for number, item in enumerate(frame_rows(given) if word == "row" else [given] if is_one else given, start=1):
            place = name if is_one else f"{name}, {word} {number}"
            if isinstance(item, Trace):
                yield place, "native", item
                continue
            try:
                record = as_json(item)
            except InputError as error:
                record = InputError(f"{place}: {error}")
            yield from self._reader.read(name, place, record)


def _is_same(first: Trace | int, trace: Trace, fingerprint: Callable[[Trace], int]) -> bool:
    return first.hash == trace.hash if isinstance(first, Trace) else first == fingerprint(trace)


class _Fingerprints:
    """Covers what `Trace.hash` does in a fraction of the time, but only holds within one process."""

    def __init__(self) -> None:
        # By identity, since runs share their tools. Holding each tuple keeps its id from being reused.
        self._tools: dict[int, tuple[int, tuple[Tool, ...]]] = {}

    def of(self, trace: Trace) -> int:
        if id(trace.tools) not in self._tools:
            self._tools = self._tools if len(self._tools) < 64 else {}
            self._tools[id(trace.tools)] = (hash(to_json(trace.tools)), trace.tools)
        plan = trace.plan and (trace.plan.text, trace.plan.step)
        seen: list[Any] = [trace.task, trace.instructions, plan, self._tools[id(trace.tools)][0]]
        arguments = [trace.reference and [[call.name, call.arguments] for call in trace.reference]]
        for step in trace.steps:
            seen += step.role, step.agent, step.text, step.reasoning
            for call in step.calls:
                seen += call.name, call.result, call.failed
                arguments.append(call.arguments)
        return hash((*seen, to_json(arguments)))
