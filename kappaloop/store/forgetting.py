"""Removing runs, and all that was derived from them, from every table in one transaction.

Rows are read as a stream. Of the runs that stay, nothing is held in memory but one sample at a time.
"""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from pydantic import TypeAdapter
from sqlalchemy import Column, Connection, Row, Table, select

from kappaloop.core.judge import Judge
from kappaloop.core.lessons import Teaching
from kappaloop.core.pair import Pair
from kappaloop.core.sample import Sample
from kappaloop.core.sample_loss import without_runs
from kappaloop.files.spool import batches
from kappaloop.store import tables
from kappaloop.store.forgotten import record_forgotten
from kappaloop.store.locks import alone
from kappaloop.store.rows import read_row, select_bodies
from kappaloop.store.scrubbing import begin_erasing, record_tasks
from kappaloop.store.store import Store

_ROWS_AT_ONCE = 500
_TRACES_AT_ONCE = 64
_JUDGE = TypeAdapter(Judge)
_PAIR = TypeAdapter(Pair)
_SAMPLE = TypeAdapter(Sample)
_TEACHING = TypeAdapter(Teaching)


@dataclass(frozen=True)
class Runs:
    """The runs to remove.

    All that is stored under one of the `ids` goes. Logs reuse ids, so `measurements` names its rows by key, and
    `namesakes` has the id and hash of each measured run whose id belongs to a stored trace that stays.
    """

    ids: set[str] = field(default_factory=set)
    namesakes: set[tuple[str, str]] = field(default_factory=set)
    measurements: set[str] = field(default_factory=set)

    def include(self, trace_id: str, trace_hash: str) -> bool:
        return trace_id in self.ids or (trace_id, trace_hash) in self.namesakes


class Twin(NamedTuple):
    """A run that stays, and has the content of one that goes."""

    id: str
    group: str | None


@dataclass
class Removal:
    """What goes with some runs.

    `hashes` are those of every content that the runs have had, and `twins` the runs that still have one of them.
    `samples` has, by number, how many drawn and undrawn runs each loses. `items` counts the drawn runs and pairs that
    may have a task in Label Studio.
    """

    counts: Counter[str] = field(default_factory=Counter)
    hashes: set[str] = field(default_factory=set)
    twins: dict[str, Twin] = field(default_factory=dict)
    samples: dict[int, tuple[int, int]] = field(default_factory=dict)
    items: int = 0


def preview(store: Store, runs: Runs) -> Removal:
    with store.engine.connect() as connection:
        return _Eraser(connection, runs, writes=False).erase(frozenset())


def erase(store: Store, runs: Runs, examples: Set[str]) -> Removal:
    """Remove the runs, and the worked examples with these texts. `scrub` then takes them out of the files."""
    with alone(store.engine, "samples"), store.engine.begin() as connection:
        begin_erasing(connection)
        record_forgotten(connection, runs.ids)
        return _Eraser(connection, runs, writes=True).erase(examples)


def ids_without_trace(store: Store) -> set[str]:
    """The ids that have a verdict, an answer or a place in a sample, and no stored trace. `check` leaves such ids."""
    with store.engine.connect() as connection:

        def named() -> Iterator[str]:
            yield from (body["trace_id"] for _, body in _bodies(connection, tables.verdicts))
            yield from (body["trace_id"] for _, body in _bodies(connection, tables.answers) if not body.get("of_pair"))
            for _, body in _bodies(connection, tables.samples, at_once=1):
                yield from (member["trace_id"] for member in body["members"])

        found = set[str]()
        for ids in map(set, batches(named(), _ROWS_AT_ONCE)):
            found |= ids - store.trace_hashes(ids).keys()
        return found


def conversations_with(store: Store, ids: Set[str]) -> dict[str, list[str]]:
    """The ids of the turns of each joined session that has one of these ids, or a turn with one."""
    table = tables.traces
    query = select_bodies(table, store.engine.dialect.name).where(table.c.body.contains('"turn_ids": ["'))
    with store.engine.connect() as connection:
        rows = connection.execute(query.execution_options(yield_per=_TRACES_AT_ONCE))
        turns = ((row.id, read_row(store.engine, table, row, dict).get("turn_ids", [])) for row in rows)
        return {session: own for session, own in turns if not ids.isdisjoint([session, *own])}


def example_runs(judge: Judge) -> set[str]:
    """The text of each worked example in a judge's prompt."""
    lessons = filter(None, [judge.lessons, *(question.lessons for question in judge.fused)])
    return {example.run for each in lessons for example in each.examples}


class _Eraser:
    """Goes through the tables. Unless it `writes`, it only counts, so that a preview cannot differ from the deed."""

    def __init__(self, connection: Connection, runs: Runs, *, writes: bool) -> None:
        self._connection = connection
        self._runs = runs
        self._writes = writes
        self._removal = Removal(hashes={trace_hash for _, trace_hash in runs.namesakes})
        self._groups = set[str]()

    def erase(self, examples: Set[str]) -> Removal:
        # These find the runs by id, and collect their hashes.
        self._traces()
        self._delete(tables.tags.c.trace_id, self._runs.ids)
        self._measurements()
        pairs = self._pairs()
        self._answers(pairs)
        self._tasks(self._samples(), pairs)
        self._collect_judged_hashes()
        self._find_twins()
        # These go by the hashes.
        self._verdicts()
        self._probes()
        self._delete(tables.claims.c.trace_hash, self._removal.hashes)
        self._lessons(examples)
        self._monitor_records()
        return self._removal

    def _traces(self) -> None:
        columns = tables.traces.c
        for trace_id, trace_hash, group in self._rows(columns.id, columns.hash, columns.group_name):
            if trace_id in self._runs.ids:
                self._count("traces", trace_hash)
                self._groups.update([group] if group else [])
        self._delete(columns.id, self._runs.ids)

    def _measurements(self) -> None:
        columns = tables.measurements.c
        for key, trace_hash in self._rows(columns.key, columns.trace_hash):
            if key in self._runs.measurements:
                self._count("measurements", trace_hash)
        self._delete(columns.key, self._runs.measurements)

    def _pairs(self) -> set[str]:
        keys = set[str]()
        for row, body in _bodies(self._connection, tables.pairs):
            pair = _PAIR.validate_python(body)
            sides = [(side.trace_id, side.trace_hash) for side in (pair.baseline, pair.candidate)]
            if hashes := [side[1] for side in sides if self._runs.include(*side)]:
                self._count("pairs", *hashes)
                keys.add(row.key)
        self._delete(tables.pairs.c.key, keys)
        return keys

    def _answers(self, pairs: Set[str]) -> None:
        def edit(row: Row[Any], body: Any) -> Any:
            # A restored answer can be about a pair that this store has not compared.
            is_of_pair = row.trace_id in pairs or any(each in self._runs.ids for each in body.get("pair_of", ()))
            if not is_of_pair and not self._runs.include(row.trace_id, row.trace_hash):
                return body
            self._count("abstentions" if "why" in body else "labels", row.trace_hash)
            return None

        self._edit(tables.answers, edit)

    def _samples(self) -> dict[int, list[str]]:
        """Returns the keys of the drawn runs that go, by the number of their sample."""
        keys = {}

        def edit(_: Row[Any], body: Any) -> Any:
            sample = _SAMPLE.validate_python(body)
            gone = [each for each in sample.members if self._runs.include(each.trace_id, each.trace_hash)]
            if not gone:
                return body
            ids = {each.trace_id for each in gone}
            self._removal.hashes.update(each.trace_hash for each in gone)
            drawn = keys[sample.number] = [item.key for item in sample.items if item.member.trace_id in ids]
            if not sample.is_queue:
                self._removal.samples[sample.number] = (len(drawn), len(gone) - len(drawn))
            return _SAMPLE.dump_python(without_runs(sample, ids))

        self._edit(tables.samples, edit, at_once=1)
        return keys

    def _tasks(self, drawn: Mapping[int, list[str]], pairs: Set[str]) -> None:
        items = set[str]()
        for row, form in list(_bodies(self._connection, tables.forms)):
            keys = pairs if form.get("pair_judges") else drawn.get(form["sample"], ())
            items.update(keys)
            if self._writes:
                record_tasks(self._connection, row.key, keys)
        self._removal.items = len(items)

    def _collect_judged_hashes(self) -> None:
        """Only a verdict knows the hash of a probe's altered copy, or of a run that was replaced."""
        for row, body in _bodies(self._connection, tables.verdicts):
            if body["trace_id"] in self._runs.ids:
                self._removal.hashes.add(_hashes_in(row.trace_hash)[-1])

    def _find_twins(self) -> None:
        hashes, twins = self._removal.hashes, self._removal.twins
        columns = tables.traces.c
        for trace_id, trace_hash, group in self._rows(columns.id, columns.hash, columns.group_name):
            if trace_id not in self._runs.ids:
                self._groups.discard(group)
                if trace_hash in hashes:
                    twins.setdefault(trace_hash, Twin(trace_id, group))
        columns = tables.measurements.c
        for key, trace_hash, text in self._rows(columns.key, columns.trace_hash, columns.body):
            if trace_hash in hashes and key not in self._runs.measurements:
                body = json.loads(text)
                twins.setdefault(trace_hash, Twin(body["id"], body["group"]))

    def _verdicts(self) -> None:
        """A verdict that a twin shares stays, under the twin's id."""
        columns = tables.verdicts.c
        hashes, twins = self._removal.hashes, self._removal.twins
        fingerprints, gone = set[str](), set[str]()
        for fingerprint, key in self._rows(columns.fingerprint, columns.trace_hash):
            if any(each in hashes and each not in twins for each in _hashes_in(key)):
                self._count("verdicts")
                fingerprints.add(fingerprint)
                gone.add(key)
        # The index starts with the fingerprint.
        self._delete(columns.trace_hash, gone, columns.fingerprint.in_(fingerprints))

        def hand_over(row: Row[Any], body: Any) -> Any:
            twin = twins.get(_hashes_in(row.trace_hash)[-1]) if body["trace_id"] in self._runs.ids else None
            if twin is None or row.trace_hash in gone:
                return body
            if body.get("extras_hash"):  # Its judge also saw metadata or an expected answer, which the twin may lack.
                self._count("verdicts")
                return None
            return body | {"trace_id": twin.id, "group": twin.group}

        if twins:
            self._edit(tables.verdicts, hand_over)

    def _probes(self) -> None:
        def edit(_: Row[Any], body: Any) -> Any:
            trials = {key: trial for key, trial in body["by_trace"].items() if key not in self._removal.hashes}
            self._removal.counts["probe_trials"] += len(body["by_trace"]) - len(trials)
            return body | {"by_trace": trials} if trials else None

        self._edit(tables.probes, edit)

    def _lessons(self, examples: Set[str]) -> None:
        """A version of a judge goes whole, since it would be another judge without its example.

        A teaching keeps the hashes that it has seen, so that a run that is swept again still cannot test its judge.
        """

        def edit_judge(_: Row[Any], body: Any) -> Any:
            return None if example_runs(_JUDGE.validate_python(body)) & examples else body

        def edit_teaching(_: Row[Any], body: Any) -> Any:
            teaching = _TEACHING.validate_python(body)
            kept = tuple(each for each in teaching.lessons.examples if each.run not in examples)
            lessons = teaching.lessons.model_copy(update={"examples": kept})
            edited = replace(teaching, lessons=lessons, seen=tuple(s for s in teaching.seen if s not in self._groups))
            return body if edited == teaching else _TEACHING.dump_python(edited)

        self._edit(tables.judges, edit_judge)
        self._edit(tables.teachings, edit_teaching)

    def _monitor_records(self) -> None:
        def edit(row: Row[Any], body: Any) -> Any:
            if row.kind == "watch":
                return body | {"anchors": [each for each in body["anchors"] if not self._runs.include(*each[:2])]}
            if row.kind == "incident":
                return body | {"examples": [each for each in body["examples"] if each not in self._runs.ids]}
            return body

        self._edit(tables.monitor_records, edit)

    def _count(self, what: str, *hashes: str) -> None:
        self._removal.counts[what] += 1
        self._removal.hashes.update(hashes)

    def _rows(self, *columns: Column[Any]) -> Iterable[Any]:
        return self._connection.execute(select(*columns).execution_options(yield_per=_ROWS_AT_ONCE))

    def _delete(self, column: Column[Any], values: Iterable[str], *conditions: Any) -> None:
        for batch in batches(values if self._writes else (), _ROWS_AT_ONCE):
            self._connection.execute(column.table.delete().where(*conditions, column.in_(batch)))

    def _edit(self, table: Table, edit: Callable[[Row[Any], Any], Any], *, at_once: int = _ROWS_AT_ONCE) -> None:
        """Replace each row's body by what `edit` makes of it, and delete the row if that is None."""
        for row, body in _bodies(self._connection, table, at_once=at_once):
            edited = edit(row, body)
            if self._writes and edited is not body and edited != body:
                change = table.delete() if edited is None else table.update().values(body=json.dumps(edited))
                self._connection.execute(change.where(*(key == getattr(row, key.name) for key in table.primary_key)))


def _bodies(connection: Connection, table: Table, *, at_once: int = _ROWS_AT_ONCE) -> Iterator[tuple[Row[Any], Any]]:
    query = select_bodies(table, connection.dialect.name).execution_options(yield_per=at_once)
    for row in connection.execute(query):
        yield row, read_row(connection.engine, table, row, dict)


def _hashes_in(key: str) -> list[str]:
    """The hashes in a verdict's key, such as both of a pair. The last is of the run whose id the verdict bears."""
    return key.split("+")
