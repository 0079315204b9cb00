"""Reading and writing traces, judges, verdicts, answers, samples, forms, pairs and probes."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import cache
from typing import Any, NamedTuple, Self, TypeVar, get_args

from pydantic import TypeAdapter
from sqlalchemy import Column, Engine, Select, Table, bindparam, func, select

from kappaloop.core.errors import InputError
from kappaloop.core.form import Form
from kappaloop.core.judge import Judge
from kappaloop.core.label import Abstention, Answer, AnswerKey, Label
from kappaloop.core.lessons import Teaching
from kappaloop.core.pair import Pair, PairSide
from kappaloop.core.probe import ProbeName, ProbeTrials
from kappaloop.core.sample import Sample
from kappaloop.core.trace import Trace
from kappaloop.core.verdict import Verdict, VerdictKey
from kappaloop.files.spool import batches
from kappaloop.store import tables
from kappaloop.store.database import open_database, refuse_read_only, store_exists
from kappaloop.store.dialects import in_byte_order, insert_into, put_rows
from kappaloop.store.location import Location
from kappaloop.store.measurements import Measurements
from kappaloop.store.monitor_records import MonitorRecords
from kappaloop.store.records import Records
from kappaloop.store.rows import read_row, select_bodies

_Value = TypeVar("_Value")
_TRACE = TypeAdapter(Trace)
_VERDICT = TypeAdapter(Verdict)
_JUDGE = TypeAdapter(Judge)
_SAMPLE = TypeAdapter(Sample)
_FORM = TypeAdapter(Form)
_PAIR = TypeAdapter(Pair)
_PROBE = TypeAdapter(ProbeTrials)
_TEACHING = TypeAdapter(Teaching)
_ANSWERS: dict[str, TypeAdapter[Any]] = {"label": TypeAdapter(Label), "abstention": TypeAdapter(Abstention)}
_ROWS_AT_ONCE = 500
_TRACES_AT_ONCE = 64


class TraceEntry(NamedTuple):
    """A stored trace without its text."""

    id: str
    hash: str
    group: str | None
    call_count: int

    @property
    def unit(self) -> str:
        """The trace's group, or its hash if it has none. Traces with the same unit stay on the same side of a split."""
        return self.group or self.hash


class TraceRow(NamedTuple):
    """A trace as it is stored."""

    entry: TraceEntry
    body: str

    @classmethod
    def of(cls, trace: Trace) -> Self:
        return cls(TraceEntry(trace.id, trace.hash, trace.group, len(trace.calls)), _dump(_TRACE, trace))


class Store:
    """A project's database. Each write is one transaction, except that traces are written in batches."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._dialect = engine.dialect.name

    @property
    def is_read_only(self) -> bool:
        """Whether every write would be refused. A command that only reads then skips its own bookkeeping."""
        return bool(self._engine.get_execution_options().get("read_only"))

    def for_derived_rows(self) -> "Store":
        """Where to put rows that can be worked out again. For a read-only file they last only while it is open."""
        return Store(self._engine.get_execution_options().get("snapshot", self._engine))

    def put_traces(self, traces: Iterable[Trace]) -> None:
        self.put_trace_rows(map(TraceRow.of, traces))

    def put_trace_rows(self, rows: Iterable[TraceRow]) -> None:
        """Store traces in several transactions, so that a large sweep does not lock others out."""
        names = tables.traces.c.keys()
        for batch in batches(rows, _TRACES_AT_ONCE):
            self._put(tables.traces, [dict(zip(names, (*row.entry, row.body, None), strict=True)) for row in batch])

    def trace_hashes(self, ids: Iterable[str]) -> dict[str, str]:
        """The hash of each of these traces that is stored, by id."""
        columns = tables.traces.c
        with self._engine.connect() as connection:
            queries = (
                select(columns.id, columns.hash).where(columns.id.in_(each)) for each in batches(ids, _ROWS_AT_ONCE)
            )
            return {row.id: row.hash for query in queries for row in connection.execute(query)}

    def count_grouped(self, ids: Sequence[str]) -> int:
        """How many of these traces are stored with a group."""
        columns = tables.traces.c
        query = select(columns.id).where(columns.id.in_(ids), columns.group_name.is_not(None))
        with self._engine.connect() as connection:
            return len(connection.execute(query).all())

    def trace_entries(self) -> list[TraceEntry]:
        return list(self.stream_entries())

    def stream_entries(
        self,
        *,
        ids: Iterable[str] | None = None,
        holding: Iterable[str] = (),
        after: str | None = None,
        before: str | None = None,
    ) -> Iterator[TraceEntry]:
        """The entries in order of id, of all traces or of those with these `ids`.

        `holding` is a quick first sieve: it passes every trace that has all these values, and some that do not.
        They start `after` an id, or else go backwards from `before` one.
        """
        columns = tables.traces.c
        query = select(columns.id, columns.hash, columns.group_name, columns.call_count)
        query = query.where(*(columns.body.contains(json.dumps(value)[1:-1], autoescape=True) for value in holding))
        order = in_byte_order(columns.id, self._dialect)
        query = query.where(order < before) if before else query.where(order > after) if after else query
        query = query.order_by(order.desc() if before else order).execution_options(yield_per=_ROWS_AT_ONCE)
        in_order = sorted(ids or (), reverse=bool(before))
        parts = (query.where(columns.id.in_(each)) for each in batches(in_order, _ROWS_AT_ONCE))
        with self._engine.connect() as connection:
            for part in [query] if ids is None else parts:
                with connection.execute(part) as rows:
                    yield from (TraceEntry(*row) for row in rows)

    def trace(self, trace_id: str) -> Trace | None:
        return next(self._read(_TRACE, tables.traces, tables.traces.c.id == trace_id), None)

    def traces(self) -> Iterator[Trace]:
        """Every trace in order of id, read one at a time."""
        return self._read(_TRACE, tables.traces, order_by=tables.traces.c.id)

    def unmeasured_traces(self) -> Iterator[Trace]:
        """The traces that have not been through `mark_measured` since they were stored or changed."""
        return self._read(_TRACE, tables.traces, tables.traces.c.measured.is_(None))

    def mark_measured(self, ids: Iterable[str]) -> None:
        table = tables.traces
        for batch in batches(ids, _ROWS_AT_ONCE):
            with self._engine.begin() as connection:
                connection.execute(table.update().where(table.c.id.in_(batch)).values(measured=True))

    def put_judges(self, judges: Sequence[Judge]) -> None:
        """Record that these are the judges most recently swept, in this order."""
        with self._engine.connect() as connection:
            first_number = 1 + (connection.scalar(select(func.max(tables.judges.c.sweep_number))) or 0)
        # Each has a number of its own, or their order would be that in which the models first answered.
        rows = (
            {"fingerprint": judge.fingerprint, "sweep_number": number, "body": _dump(_JUDGE, judge)}
            for number, judge in enumerate(judges, start=first_number)
        )
        self._put(tables.judges, rows)

    def judges(self) -> list[Judge]:
        """Every version of every judge, in the order in which they were last swept."""
        return list(self._read(_JUDGE, tables.judges, order_by=tables.judges.c.sweep_number))

    def current_judges(self) -> list[Judge]:
        """For each judge name and variant, the version that was swept last."""
        return list({(judge.name, judge.variant): judge for judge in self.judges()}.values())

    def put_teaching(self, teaching: Teaching) -> None:
        self._put(tables.teachings, [{"key": teaching.lessons.id, "body": _dump(_TEACHING, teaching)}])

    def teachings(self) -> dict[str, Teaching]:
        return {each.lessons.id: each for each in self._read(_TEACHING, tables.teachings)}

    def put_verdicts(self, verdicts: Iterable[Verdict]) -> None:
        names = tables.verdicts.c.keys()
        rows = [dict(zip(names, (*each.key, each.status, _dump(_VERDICT, each)), strict=True)) for each in verdicts]
        self._put(tables.verdicts, rows)

    def verdicts(self, judges: Iterable[Judge]) -> dict[VerdictKey, Verdict]:
        return {verdict.key: verdict for judge in judges for verdict in self.verdicts_of(judge)}

    def verdicts_of(self, judge: Judge) -> Iterator[Verdict]:
        table = tables.verdicts
        return self._read(_VERDICT, table, table.c.fingerprint == judge.fingerprint)

    def find_verdicts(self, keys: Iterable[VerdictKey]) -> dict[VerdictKey, Verdict]:
        found = self._look_up(keys, "body")
        return {key: read_row(self._engine, tables.verdicts, row, _VERDICT.validate_python) for key, row in found}

    def settled(self, keys: Iterable[VerdictKey]) -> set[VerdictKey]:
        """Those of the keys that have a stored verdict other than an error."""
        return {key for key, row in self._look_up(keys, "status") if row.status != "error"}

    def claim(self, work: str, trace_hashes: Sequence[str]) -> set[str]:
        """Take up these traces for some work. Returns those that no other sweep had."""
        # Row by row, because SQLite has RETURNING only from 3.35.
        statement = insert_into(tables.claims, self._dialect).on_conflict_do_nothing()
        statement = statement.execution_options(preserve_rowcount=True)
        with self._engine.begin() as connection:
            rows = ({"work": work, "trace_hash": each} for each in sorted(trace_hashes))
            return {row["trace_hash"] for row in rows if connection.execute(statement, row).rowcount}

    def release_claims(self, work: str) -> None:
        """Release every claim on this work, whoever made it. That also clears those of a sweep that was killed."""
        with self._engine.begin() as connection:
            connection.execute(tables.claims.delete().where(tables.claims.c.work == work))

    def put_answers(self, answers: Iterable[Answer], *, remove: Sequence[AnswerKey] = ()) -> None:
        table = tables.answers
        kinds = (("label" if isinstance(answer, Label) else "abstention", answer) for answer in answers)
        rows = ({**each.key._asdict(), "kind": kind, "body": _dump(_ANSWERS[kind], each)} for kind, each in kinds)
        with self._engine.begin() as connection:
            if remove:
                deletion = table.delete().where(*(column == bindparam(column.name) for column in table.primary_key))
                connection.execute(deletion, [key._asdict() for key in remove])
            put_rows(connection, table, rows)

    def answers(self) -> list[Answer]:
        table = tables.answers
        return [
            answer for kind, adapter in _ANSWERS.items() for answer in self._read(adapter, table, table.c.kind == kind)
        ]

    def put_sample(self, sample: Sample) -> None:
        self._put(tables.samples, [{"number": sample.number, "body": _dump(_SAMPLE, sample)}])

    def samples(self) -> list[Sample]:
        """Every sample, oldest first."""
        return list(self._read(_SAMPLE, tables.samples, order_by=tables.samples.c.number))

    def has_version_samples(self) -> bool:
        """Whether any sample is of one agent version. This reads none of them, as each lists its whole population."""
        table = tables.samples
        query = select(table.c.number).where(table.c.body.contains('"agent_version": "', autoescape=True))
        with self._engine.connect() as connection:
            return connection.scalar(query) is not None

    def put_form(self, form: Form) -> None:
        self._put(tables.forms, [{"key": form.key, "body": _dump(_FORM, form)}])

    def forms(self) -> list[Form]:
        return list(self._read(_FORM, tables.forms))

    def put_pairs(self, pairs: Iterable[Pair]) -> None:
        self._put(tables.pairs, ({"key": pair.key, "body": _dump(_PAIR, pair)} for pair in pairs))

    def pairs(self) -> list[Pair]:
        """Every pair in order of key, which is as good as a shuffle."""
        return list(self._read(_PAIR, tables.pairs, order_by=tables.pairs.c.key))

    def current_pairs(self) -> list[Pair]:
        """The pairs in which neither trace has since been replaced."""
        pairs = self.pairs()
        current = {
            PairSide(trace_id=entry.id, trace_hash=entry.hash) for entry in (self.trace_entries() if pairs else ())
        }
        return [pair for pair in pairs if {pair.baseline, pair.candidate} <= current]

    def put_probes(self, judge: Judge, probes: Iterable[ProbeTrials]) -> None:
        rows = ({"fingerprint": judge.fingerprint, "name": each.name, "body": _dump(_PROBE, each)} for each in probes)
        self._put(tables.probes, rows)

    def probes(self, judge: Judge) -> list[ProbeTrials]:
        found = self._read(_PROBE, tables.probes, tables.probes.c.fingerprint == judge.fingerprint)
        return sorted(found, key=lambda probe: get_args(ProbeName).index(probe.name))

    @property
    def measurements(self) -> Measurements:
        return Measurements(self._engine)

    @property
    def monitor_records(self) -> MonitorRecords:
        return MonitorRecords(self._engine, tables.monitor_records)

    @property
    def ledger(self) -> Records:
        return Records(self._engine, tables.ledger)

    @property
    def engine(self) -> Engine:
        """For the modules of the store that change several tables in one transaction."""
        return self._engine

    def _put(self, table: Table, rows: Iterable[dict[str, Any]]) -> None:
        with self._engine.begin() as connection:
            put_rows(connection, table, rows)

    def _read(
        self, adapter: TypeAdapter[_Value], table: Table, *conditions: Any, order_by: Column[Any] | None = None
    ) -> Iterator[_Value]:
        # SQLite keeps the order of writing. PostgreSQL keeps none, so there the key decides.
        order = [*([] if order_by is None else [order_by]), *(() if self._dialect == "sqlite" else table.primary_key)]
        query = select_bodies(table, self._dialect).where(*conditions)
        query = query.order_by(*(in_byte_order(each, self._dialect) for each in order))
        with self._engine.connect() as connection:
            for row in connection.execute(query.execution_options(yield_per=_TRACES_AT_ONCE)):
                yield read_row(self._engine, table, row, adapter.validate_python)

    def _look_up(self, keys: Iterable[VerdictKey], column: str) -> Iterator[tuple[VerdictKey, Any]]:
        wanted = set(keys)
        query = _lookup(column, self._dialect)
        fingerprints = list({key.fingerprint for key in wanted})
        with self._engine.connect() as connection:
            for hashes in batches({key.trace_hash for key in wanted}, _ROWS_AT_ONCE):
                rows: Any = connection.execute(query, {"fingerprints": fingerprints, "hashes": hashes}).all()
                yield from ((key, row) for row in rows if (key := VerdictKey(*row[:-1])) in wanted)


@contextmanager
def open_store(path: Location, *, create: bool = False, write: bool = False) -> Iterator[Store]:
    """Open the store, migrating it if an earlier release wrote it. To `create` or `write`, it must not be read-only."""
    if not create and not store_exists(path):
        raise InputError(f"There is no store at {path}. Run `kappaloop sweep` first, or point --store at one.")
    with open_database(path) as engine:
        if create or write:
            refuse_read_only(engine)
        yield Store(engine)


@contextmanager
def open_store_if_any(location: Location) -> Iterator[Store | None]:
    with open_database(location) if store_exists(location) else nullcontext() as engine:
        yield Store(engine) if engine else None


@cache
def _lookup(column: str, dialect: str) -> Select[Any]:
    table = tables.verdicts
    query = select_bodies(table, dialect) if column == "body" else select(*table.primary_key, table.c[column])
    return query.where(
        table.c.fingerprint.in_(bindparam("fingerprints", expanding=True)),
        table.c.trace_hash.in_(bindparam("hashes", expanding=True)),
    )


def _dump(adapter: TypeAdapter[Any], value: object) -> str:
    # The json module keeps NaN and odd characters as they are, which keeps hashes true.
    return json.dumps(adapter.dump_python(value), default=str, check_circular=False)
