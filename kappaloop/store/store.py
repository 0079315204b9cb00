"""Reading and writing traces, judges, verdicts, answers, samples, forms, pairs and probes."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, get_args

from pydantic import TypeAdapter
from sqlalchemy import Connection, Engine, Table, bindparam, func, select
from sqlalchemy.dialects.sqlite import Insert, insert

from kappaloop.core.errors import InputError
from kappaloop.core.form import Form
from kappaloop.core.judge import Judge
from kappaloop.core.label import Abstention, Answer, AnswerKey, Label
from kappaloop.core.pair import Pair, Run
from kappaloop.core.probe import ProbeName, ProbeTrials
from kappaloop.core.sample import Sample
from kappaloop.core.trace import Trace
from kappaloop.core.verdict import Verdict, VerdictKey
from kappaloop.store import tables
from kappaloop.store.database import open_database

_TRACE, _VERDICT, _JUDGE = TypeAdapter(Trace), TypeAdapter(Verdict), TypeAdapter(Judge)
_SAMPLE, _FORM, _PAIR, _PROBE = TypeAdapter(Sample), TypeAdapter(Form), TypeAdapter(Pair), TypeAdapter(ProbeTrials)
_ANSWERS: dict[str, TypeAdapter[Any]] = {"label": TypeAdapter(Label), "abstention": TypeAdapter(Abstention)}
_ROWS_AT_ONCE = 500


class TraceEntry(NamedTuple):
    """A stored trace without its text."""

    id: str
    hash: str
    group: str | None
    call_count: int


class Store:
    """A project's database. Every write is one transaction."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def put_traces(self, traces: Iterable[Trace]) -> None:
        rows = (
            {
                "id": t.id,
                "hash": t.hash,
                "group_name": t.group,
                "call_count": len(t.calls),
                "body": _dump(_TRACE, t),
            }
            for t in traces
        )
        self._put(tables.traces, rows)

    def trace_entries(self) -> list[TraceEntry]:
        columns = tables.traces.c
        query = select(columns.id, columns.hash, columns.group_name, columns.call_count).order_by(columns.id)
        with self._engine.connect() as connection:
            return [TraceEntry(*row) for row in connection.execute(query)]

    def trace(self, trace_id: str) -> Trace | None:
        found = self._bodies(tables.traces, tables.traces.c.id == trace_id)
        return next(map(_TRACE.validate_python, found), None)

    def traces(self) -> Iterator[Trace]:
        """Every trace in order of id, read one at a time."""
        return map(_TRACE.validate_python, self._bodies(tables.traces, order_by=tables.traces.c.id))

    def put_judges(self, judges: Sequence[Judge]) -> None:
        """Record that these are the judges most recently swept."""
        with self._engine.connect() as connection:
            number = 1 + (connection.scalar(select(func.max(tables.judges.c.sweep_number))) or 0)
        rows = ({"fingerprint": j.fingerprint, "sweep_number": number, "body": _dump(_JUDGE, j)} for j in judges)
        self._put(tables.judges, rows)

    def current_judges(self) -> list[Judge]:
        """For each judge name and model, the version that was swept last."""
        swept = map(_JUDGE.validate_python, self._bodies(tables.judges, order_by=tables.judges.c.sweep_number))
        return list({(judge.name, judge.model): judge for judge in swept}.values())

    def put_verdict(self, verdict: Verdict) -> None:
        key = dict(zip(("fingerprint", "trace_hash", "shown_order", "repeat"), verdict.key, strict=True))
        self._put(tables.verdicts, [{**key, "status": verdict.status, "body": _dump(_VERDICT, verdict)}])

    def verdicts(self, judges: Iterable[Judge]) -> dict[VerdictKey, Verdict]:
        wanted = tables.verdicts.c.fingerprint.in_([judge.fingerprint for judge in judges])
        return {
            verdict.key: verdict for verdict in map(_VERDICT.validate_python, self._bodies(tables.verdicts, wanted))
        }

    def put_answers(self, answers: Iterable[Answer], *, remove: Sequence[AnswerKey] = ()) -> None:
        table = tables.answers
        kinds = (("label" if isinstance(answer, Label) else "abstention", answer) for answer in answers)
        rows = ({**each.key._asdict(), "kind": kind, "body": _dump(_ANSWERS[kind], each)} for kind, each in kinds)
        with self._engine.begin() as connection:
            if remove:
                deletion = table.delete().where(*(column == bindparam(column.name) for column in table.primary_key))
                connection.execute(deletion, [key._asdict() for key in remove])
            _put_rows(connection, table, rows)

    def answers(self) -> list[Answer]:
        table = tables.answers
        return [
            adapter.validate_python(body)
            for kind, adapter in _ANSWERS.items()
            for body in self._bodies(table, table.c.kind == kind)
        ]

    def put_sample(self, sample: Sample) -> None:
        self._put(tables.samples, [{"number": sample.number, "body": _dump(_SAMPLE, sample)}])

    def samples(self) -> list[Sample]:
        """Oldest first."""
        return list(map(_SAMPLE.validate_python, self._bodies(tables.samples, order_by=tables.samples.c.number)))

    def put_form(self, form: Form) -> None:
        self._put(tables.forms, [{"key": form.key, "body": _dump(_FORM, form)}])

    def forms(self) -> list[Form]:
        return list(map(_FORM.validate_python, self._bodies(tables.forms)))

    def put_pairs(self, pairs: Iterable[Pair]) -> None:
        self._put(tables.pairs, ({"key": pair.key, "body": _dump(_PAIR, pair)} for pair in pairs))

    def pairs(self) -> list[Pair]:
        """In order of key, which is as good as a shuffle."""
        return list(map(_PAIR.validate_python, self._bodies(tables.pairs, order_by=tables.pairs.c.key)))

    def current_pairs(self) -> list[Pair]:
        """Less those with a trace that has since been replaced."""
        pairs = self.pairs()
        current = {Run(trace_id=entry.id, trace_hash=entry.hash) for entry in (self.trace_entries() if pairs else ())}
        return [pair for pair in pairs if {pair.baseline, pair.candidate} <= current]

    def put_probes(self, judge: Judge, probes: Iterable[ProbeTrials]) -> None:
        rows = ({"fingerprint": judge.fingerprint, "name": each.name, "body": _dump(_PROBE, each)} for each in probes)
        self._put(tables.probes, rows)

    def probes(self, judge: Judge) -> list[ProbeTrials]:
        found = self._bodies(tables.probes, tables.probes.c.fingerprint == judge.fingerprint)
        return sorted(map(_PROBE.validate_python, found), key=lambda probe: get_args(ProbeName).index(probe.name))

    def _put(self, table: Table, rows: Iterable[dict[str, Any]]) -> None:
        with self._engine.begin() as connection:
            _put_rows(connection, table, rows)

    def _bodies(self, table: Table, *conditions: Any, order_by: Any = None) -> Iterator[Any]:
        with self._engine.connect() as connection:
            yield from map(json.loads, connection.scalars(select(table.c.body).where(*conditions).order_by(order_by)))


@contextmanager
def open_store(path: Path, *, create: bool = False) -> Iterator[Store]:
    """Open the store at `path`, migrating it if an earlier release wrote it."""
    if not create and not path.exists():
        raise InputError(f"There is no store at {path}. Run `kappaloop sweep` first, or point --store at one.")
    with open_database(path) as engine:
        yield Store(engine)


def _put_rows(connection: Connection, table: Table, rows: Iterable[dict[str, Any]]) -> None:
    remaining = iter(rows)
    while batch := list(islice(remaining, _ROWS_AT_ONCE)):
        connection.execute(_upsert(table), batch)


@cache
def _upsert(table: Table) -> Insert:
    statement = insert(table)
    return statement.on_conflict_do_update(
        index_elements=table.primary_key.columns,
        set_={column.name: statement.excluded[column.name] for column in table.columns if not column.primary_key},
        # When two sweeps race, the first real verdict stands. Only an error may be replaced.
        where=table.c.status == "error" if table is tables.verdicts else None,
    )


def _dump(adapter: TypeAdapter[Any], value: object) -> str:
    # The json module keeps NaN and odd characters as they are, which keeps hashes true.
    return json.dumps(adapter.dump_python(value), default=str)
