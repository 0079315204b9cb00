"""The store's verdicts and labels as DataFrames."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import pandas as pd

from kappaloop.annotation.consensus import one_each
from kappaloop.core.extras import KeyedRun, judged_hash
from kappaloop.core.judge import Judge
from kappaloop.core.label import Answer, Label
from kappaloop.core.rubric import Rubric
from kappaloop.core.verdict import Order, Verdict, VerdictKey
from kappaloop.store.store import Store

_VERDICT_COLUMNS = [
    *("trace_id", "judge", "model", "status", "score", "reason"),
    *("passed", "cited_steps", "wrong_calls", "notes", "order", "repeat", "plan_source"),
    *("wrong_steps", "decisive_step", "decisive_agent"),
]
_LABEL_COLUMNS = [
    *("trace_id", "judge", "annotator", "status", "score", "passed"),
    *("wrong_calls", "comment", "adjudicated", "sample", "queued"),
    *("wrong_steps", "decisive_step"),
]


def stored_verdicts(store: Store, judges: Sequence[Judge], *, every_order: bool) -> Iterator[Verdict]:
    """Each judge's verdicts on each stored trace. Those on pairs, and on traces that a probe altered, are left out."""
    entries = store.trace_entries()
    runs = {entry.id: KeyedRun(entry.hash) for entry in entries}
    if any(judge.rubric.has_extras for judge in judges):
        runs |= {trace.id: KeyedRun.of(trace) for trace in store.traces()}
    for judge in judges:
        by_key = store.verdicts([judge])
        askings: list[tuple[Order, int]] = [("original", 0)]
        if every_order:
            askings = sorted({(key.order, key.repeat) for key in by_key})
        for entry in entries:
            trace_hash = judged_hash(judge.rubric, runs[entry.id])
            for order, repeat in askings:
                if verdict := by_key.get(VerdictKey(judge.fingerprint, trace_hash, order, repeat)):
                    # Equal traces share a verdict, which has the id of the first.
                    yield replace(verdict, trace_id=entry.id, model=judge.variant)


def verdict_frame(verdicts: Iterable[Verdict]) -> pd.DataFrame:
    """A row for each verdict. A missing score is NaN, and a missing decision is NA."""
    rows = [
        {
            **vars(verdict),
            "cited_steps": list(verdict.cited_steps),
            "wrong_calls": list(verdict.marks.wrong) if verdict.calls else [],
            "wrong_steps": list(verdict.marks.wrong) if verdict.steps else [],
            "notes": list(verdict.notes),
        }
        for verdict in verdicts
    ]
    return pd.DataFrame(rows, columns=_VERDICT_COLUMNS).astype(
        {"score": float, "passed": "boolean", "decisive_step": "Int64"}
    )


def label_frame(store: Store | None) -> pd.DataFrame:
    """A row for each stored answer that counts. `status` tells a label from a skip."""
    rows = []
    if store:
        rubrics = {judge.name: judge.rubric for judge in store.current_judges()}
        # A label of a trace that has since been replaced says nothing about the new one.
        current = {(entry.id, entry.hash) for entry in store.trace_entries()}
        answers = one_each(answer for answer in store.answers() if (answer.trace_id, answer.trace_hash) in current)
        rows = [{**vars(answer), **_outcome(answer, rubrics.get(answer.judge))} for answer in answers]
    frame = pd.DataFrame(rows, columns=_LABEL_COLUMNS)
    return frame.astype({"score": float, "passed": "boolean", "sample": "Int64", "decisive_step": "Int64"})


def _outcome(answer: Answer, rubric: Rubric | None) -> dict[str, object]:
    """A label is given as a level, or as pass or fail. This fills in the other where the rubric settles it."""
    if not isinstance(answer, Label):
        return {"status": answer.why, "wrong_calls": [], "wrong_steps": []}
    score = answer.level
    passed = answer.passed
    if rubric and rubric.scale == answer.scale:
        passed = answer.passes(rubric.pass_level)
        if len(rubric.scale) == 2:
            score = rubric.scale[passed]
    marks = {"wrong_calls": list(answer.wrong_calls), "wrong_steps": list(answer.wrong_steps)}
    return {"status": "labelled", "score": score, "passed": passed, **marks}
