"""One run, whole, with what judges and people said of it."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from difflib import SequenceMatcher
from functools import cached_property
from typing import Any, Literal, NamedTuple

from kappaloop.core.errors import InputError, excerpt
from kappaloop.core.label import Label
from kappaloop.core.redaction import Redactor
from kappaloop.core.trace import ToolCall, Trace
from kappaloop.core.units import CALLS, STEPS, JudgedUnit
from kappaloop.store.store import Store, TraceEntry
from kappaloop.store.tags import tags_on
from kappaloop.workflows.browse.judges import Bench, Opinion, judge_as_json, opinions_on
from kappaloop.workflows.browse.labels import LabelShelf, label_as_json
from kappaloop.workflows.browse.listing import NO_TRACES
from kappaloop.workflows.swept import JudgedTraces
from kappaloop.workflows.workspace import Workspace


class Mark(NamedTuple):
    """What one model or one annotator said of a step or a call, on the question of this `judge`."""

    kind: Literal["wrong", "decisive", "cited"]
    judge: str
    model: str | None = None
    annotator: str | None = None
    reason: str = ""


@dataclass(frozen=True, kw_only=True)
class ShownRun:
    """All its text is redacted. `facts` are its metadata, with its own version, model, group and the like."""

    trace: Trace
    facts: Mapping[str, Any]
    procedures: Mapping[str, str]
    opinions: Sequence[Opinion]
    labels: Sequence[Label]
    tags: Sequence[str] = ()
    held_back: int | None = None
    notes: Sequence[str] = ()

    def marks_on(self, unit: JudgedUnit, number: int) -> list[Mark]:
        return self._marks.get((unit, number), [])

    def as_json(self) -> dict[str, Any]:
        trace = self.trace
        document = {
            "id": trace.id,
            "metadata": self.facts,
            "instructions": trace.instructions,
            "task": trace.task,
            "tools": list(map(asdict, trace.tools)),
            "plan": trace.plan and asdict(trace.plan),
            "revisions": list(map(asdict, trace.revisions)),
            "reference": trace.reference and list(map(_call_as_json, trace.reference)),
            "expected": trace.expected,
            "steps": list(self._steps_as_json()),
            "verdicts": [opinion.as_json() for opinion in self.opinions],
            "labels": list(map(label_as_json, self.labels)),
            "judges": [judge_as_json(opinion.judge) for opinion in self.opinions],
            "held_back": self.held_back,
            "notes": self.notes,
        }
        # A log may hold NaN, for which JSON has no number.
        return dict(json.loads(json.dumps(document), parse_constant=str))

    def _steps_as_json(self) -> Iterator[dict[str, Any]]:
        def marks(unit: JudgedUnit, number: int) -> list[dict[str, Any]]:
            return [mark._asdict() for mark in self.marks_on(unit, number)]

        for number, step, calls in self.trace.numbered_steps():
            yield {
                "step": number,
                **{name: getattr(step, name) for name in ("role", "agent", "reasoning", "text")},
                "calls": [
                    {"call": index, **_call_as_json(call), "marks": marks(CALLS, index)} for index, call in calls
                ],
                "marks": marks(STEPS, number),
            }

    @cached_property
    def _marks(self) -> dict[tuple[JudgedUnit, int], list[Mark]]:
        marks: dict[tuple[JudgedUnit, int], list[Mark]] = {}
        by_judges = [_judges_marks(opinion, self.trace) for opinion in self.opinions]
        for said in (*by_judges, *map(_annotators_marks, self.labels)):
            for place, mark in said.items():
                marks.setdefault(place, []).append(mark)
        return marks


def read_run(
    workspace: Workspace, store: Store, trace_id: str, *, with_labels: bool = True, reveal: bool = False
) -> ShownRun:
    """Load a run with every current judge's verdict. Any labels that it gives are entered in the ledger as shown."""
    trace_id = trace_id.encode(errors="replace").decode()
    trace = JudgedTraces(store).get(trace_id)
    if trace is None:
        raise InputError(_unknown_id(store, trace_id))
    bench = Bench.of(workspace, store)
    (opinions,) = opinions_on([TraceEntry(trace.id, trace.hash, trace.group, len(trace.calls))], bench.judges, store)
    shelf = LabelShelf(workspace, store, bench, reveal=reveal) if with_labels else None
    shown = redacted_run(trace, opinions, shelf.on_run(trace.id) if shelf else [], bench.redact)
    tags = [Redactor(bench.redact).text(tag) for tag in tags_on(store, trace.id)]
    return replace(
        shown,
        tags=tags,
        held_back=shelf.held_back if shelf else None,
        notes=[*bench.notes, *(shelf.notes if shelf else ())],
    )


def redacted_run(trace: Trace, opinions: Sequence[Opinion], labels: Sequence[Label], redact: Sequence[str]) -> ShownRun:
    own = {name: getattr(trace, name) for name in ("agent_version", "model", "group", "session", "success")}
    own["started_at"] = trace.started_at and trace.started_at.isoformat()
    procedures = {opinion.judge.name: opinion.judge.judge.settings.procedure for opinion in opinions}
    redactor = Redactor(redact)
    return ShownRun(
        # First, so that hidden values have the numbers that the judges saw.
        trace=redactor.trace(trace),
        facts=redactor.value({**trace.metadata, **{name: value for name, value in own.items() if value is not None}}),
        opinions=[opinion.redacted(redactor) for opinion in opinions],
        labels=[replace(label, comment=redactor.text(label.comment)) for label in labels],
        procedures={name: redactor.text(text) for name, text in procedures.items() if text},
    )


def _judges_marks(opinion: Opinion, trace: Trace) -> dict[tuple[JudgedUnit, int], Mark]:
    verdict = opinion.verdict
    wrong = Mark("wrong", opinion.judge.name, model=opinion.judge.rule.variant)
    marks: dict[tuple[JudgedUnit, int], Mark] = {
        (STEPS, step): wrong._replace(kind="cited") for step in opinion.steps_cited_in(trace)
    }
    marks |= {(CALLS, each.call): wrong._replace(reason=each.reason) for each in verdict.calls if not each.correct}
    marks |= {(STEPS, each.step): wrong._replace(reason=each.reason) for each in verdict.steps if not each.correct}
    if step := verdict.decisive_step:
        marks[STEPS, step] = marks.get((STEPS, step), wrong)._replace(kind="decisive")
    return marks


def _annotators_marks(label: Label) -> dict[tuple[JudgedUnit, int], Mark]:
    wrong = Mark("wrong", label.judge, annotator=label.annotator)
    marks: dict[tuple[JudgedUnit, int], Mark] = {(CALLS, call): wrong for call in label.wrong_calls}
    marks |= {(STEPS, step): wrong for step in label.wrong_steps}
    if label.decisive_step:
        marks[STEPS, label.decisive_step] = wrong._replace(kind="decisive")
    return marks


def _call_as_json(call: ToolCall) -> dict[str, Any]:
    return {name: getattr(call, name) for name in ("name", "arguments", "result", "failed")}


def _unknown_id(store: Store, given: str) -> str:
    matcher = SequenceMatcher(b=given.casefold())
    nearest, likeness = None, -1.0
    for entry in store.stream_entries():
        matcher.set_seq1(entry.id.casefold())
        if matcher.quick_ratio() > likeness and (ratio := matcher.ratio()) > likeness:
            nearest, likeness = entry.id, ratio
    if nearest is None:
        return NO_TRACES
    return f"The store has no run with the id {excerpt(given)}. Did you mean {nearest!r}? `kappaloop runs` lists them."
