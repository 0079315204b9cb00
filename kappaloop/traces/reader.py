"""From records of any format to traces."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from kappaloop.core.errors import InputError, excerpt
from kappaloop.core.trace import Trace
from kappaloop.traces.expected import expected_text, without_answer
from kappaloop.traces.fields import FieldMap, look_up, path_to_messages
from kappaloop.traces.formats.base import BAD_RECORD, WRAPPERS, WRAPPERS_IF_FILLED, Format, TraceFragment, placed
from kappaloop.traces.formats.registry import BUILTIN, formats_for
from kappaloop.traces.messages.lists import is_message
from kappaloop.traces.run import LoggedRun, build_trace
from kappaloop.traces.spans.selection import not_runs
from kappaloop.traces.values import Json, decoded

Placed = tuple[str, str, Trace]
Found = Placed | InputError


class RecordReader:
    """Turns records of any format into traces.

    It gives (place, format, trace), or the error of a bad record. Traces that are made of several records come from
    `finish`.
    """

    def __init__(self, format: str | None = None, fields: FieldMap | None = None) -> None:
        self._format = format
        self._formats = formats_for(format)
        self._paths = fields.paths if fields else {}
        self._messages_path = self._paths.pop("messages", None)
        self._parts: dict[tuple[Any, str], list[TraceFragment]] = {}
        self.mapped = Counter[str]()
        self.left_out = Counter[str]()
        self.taken = 0

    @property
    def unmapped(self) -> dict[str, str]:
        """The paths of the field map that no trace has."""
        return {key: path for key, path in self._paths.items() if not self.mapped[key]}

    @property
    def left_out_notes(self) -> list[str]:
        return [f"Traces left out because {reason}: {count:,}." for reason, count in self.left_out.items()]

    def read(self, source: str, place: str, record: Any) -> list[Found]:
        found: list[Found] = []
        self._read(source, place, record, self._formats, found)
        self.taken += record != []
        return found

    def read_whole(self, place: str, records: Iterable[Any]) -> list[Found]:
        """Read records that are known to be all of their trace, so that no span waits for the end of the input."""
        waiting, self._parts = self._parts, {}
        found = [each for record in records for each in self.read(place, place, record)]
        own, self._parts = self._parts, waiting
        return found + [each for (_, key), parts in own.items() for each in self._join(key, parts)]

    def finish(self, on_status: Callable[[str], None] = lambda text: None) -> Iterator[Found]:
        """Build and yield the traces that are made of several records.

        They come in order of their start, so that the order of the spans in the input plays no part.
        """
        built: list[Placed] = []
        for number, (join, key) in enumerate(keys := list(self._parts), start=1):
            on_status(f"Joining the spans of trace {number:,} of {len(keys):,}")
            # Letting go of each trace's spans as it is built keeps the peak of memory down.
            for result in self._join(key, self._parts.pop((join, key))):
                if isinstance(result, InputError):
                    yield result
                else:
                    built.append(result)
        left_out = not_runs([trace for _, _, trace in built])
        self.left_out.update(filter(None, left_out))
        yield from sorted((each for each, why in zip(built, left_out, strict=True) if not why), key=_start)

    def _join(self, key: str, parts: list[TraceFragment]) -> list[Found]:
        place = parts[0].place
        try:
            runs = list(parts[0].join(key, parts))
        except BAD_RECORD as error:
            return [placed(place, error)]
        return [run if isinstance(run, InputError) else self._build(run.place or place, run) for run in runs]

    def _read(self, source: str, place: str, record: Any, formats: tuple[Format, ...], found: list[Found]) -> None:
        if isinstance(record, str):  # A column of JSON, such as MLflow's `trace`.
            record = decoded(record)
        if isinstance(record, list):
            if not (record and is_message(record[0])):
                for number, item in enumerate(record, start=1):
                    self._read(source, f"{place}, item {number}", item, formats, found)
                return
            record = {"messages": record}
        if not isinstance(record, dict):
            found.append(record if isinstance(record, InputError) else self._unknown(place, excerpt(record)))
            return
        if self._messages_path and (listed := look_up([record], self._messages_path)) is not None:
            record = record | {"messages": listed}
        try:
            for format in formats:
                if format.recognises(record):
                    results = list(format.read(record))
                    break
            else:
                return self._unwrap(source, place, record, formats, found)
        except BAD_RECORD as error:
            found.append(placed(place, error))
            return
        for number, result in enumerate(results, start=1):
            if isinstance(result, LoggedRun):
                found.append(self._build(place, result))
            elif isinstance(result, TraceFragment):
                result.place = place
                self._parts.setdefault((result.join, source if result.key is None else result.key), []).append(result)
            else:
                self._read(source, f"{place}, item {number}" if len(results) > 1 else place, result, BUILTIN, found)

    def _unwrap(self, source: str, place: str, record: Json, formats: tuple[Format, ...], found: list[Found]) -> None:
        inner = [decoded(record.get(key)) for key in WRAPPERS]
        inner += filter(None, map(record.get, WRAPPERS_IF_FILLED))
        wrapped = [value for value in inner if isinstance(value, dict | list)]
        for value in wrapped:
            self._read(source, place, value, formats, found)
        if not wrapped:
            found.append(self._unknown(place, f"the keys {excerpt(list(record), 200)}", path_to_messages(record)))

    def _build(self, place: str, run: LoggedRun) -> Found:
        if self._paths:
            sources = [*run.sources, run.facts]
            mapped = {key: value for key, path in self._paths.items() if (value := look_up(sources, path)) is not None}
            self.mapped.update(mapped.keys())
            for key in mapped.keys() & {"plan", "reference"}:  # A span's attribute holds a list as its JSON.
                mapped[key] = decoded(mapped[key])
            if "expected" in mapped and isinstance(metadata := run.facts.get("metadata"), dict):
                answer = expected_text(mapped["expected"])
                mapped["metadata"] = without_answer(metadata, self._paths["expected"], answer)
            run.facts = run.facts | mapped
        try:
            return place, run.format, build_trace(run, place=place)
        except BAD_RECORD as error:
            return error if isinstance(error, InputError) else placed(place, error)

    def _unknown(self, place: str, seen: str, path: str | None = None) -> InputError:
        if self._format:
            return InputError(f"{place}: this is not in the format {self._format}; found {seen}. Leave out --format.")
        where = (
            f"There are messages under {excerpt(path)}. If they are the run, name that path"
            if path
            else "If the messages are under another key, name it"
        )
        return InputError(
            f"{place}: this is in no known format, such as a chat log with a `messages` list; found {seen}. "
            f"{where} under `traces: fields: messages:` in the config, or in Python with fields={{'messages': ...}}. "
            "Otherwise convert it with a reader of your own (--format module:function)."
        )


def _start(entry: Placed) -> tuple[float, str]:
    trace = entry[2]
    return (trace.started_at.timestamp(), trace.id) if trace.started_at else (0, "")
