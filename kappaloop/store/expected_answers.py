"""Keeping a stored run's expected answer when the run comes again without it."""

import json
from collections.abc import Sequence
from dataclasses import replace

from sqlalchemy import select

from kappaloop.core.trace import Trace
from kappaloop.files.spool import batches
from kappaloop.store import tables
from kappaloop.store.store import Store

_IDS_AT_ONCE = 500


def with_stored_answers(store: Store | None, traces: Sequence[Trace]) -> list[Trace]:
    """The traces, each with the expected answer that is stored for the same run if it brings none.

    The answer is no part of a trace's hash, so nothing else would notice that a side file was left out.
    """
    if not store:
        return list(traces)
    lacking = {trace.id: trace for trace in traces if trace.expected is None}
    columns = tables.traces.c
    query = select(columns.id, columns.hash, columns.body).where(columns.body.contains('"expected": "'))
    answers = {}
    with store.engine.connect() as connection:
        for ids in batches(lacking, _IDS_AT_ONCE):
            for row in connection.execute(query.where(columns.id.in_(ids))):
                stored, new = json.loads(row.body), lacking[row.id]
                if row.hash == new.hash or (new.record_hash and stored.get("record_hash") == new.record_hash):
                    answers[row.id] = stored.get("expected")
    return [replace(trace, expected=answers[trace.id]) if trace.id in answers else trace for trace in traces]
