"""Which runs a reader asks for."""

import json
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from kappaloop.core.period import ALL_TIME, Period, milliseconds
from kappaloop.core.trace import Trace
from kappaloop.metrics.measuring import facets_of
from kappaloop.store.store import TraceEntry
from kappaloop.workflows.browse.judges import Opinion
from kappaloop.workflows.forget.selection import Selector


@dataclass(frozen=True, kw_only=True)
class RunFilter:
    """A run must meet every condition, and one verdict must meet all those on verdicts.

    `failed` with `errors` asks for either. `metadata` means what it does to `forget`. `same_task_as` takes the runs
    in that trace's group, or if it has none, those with its task. A `threshold` decides pass or fail in place of each
    judge's own rule. `pick_ids` is given a batch of ids, and returns those to keep.
    """

    judges: Sequence[str] = ()
    model: str | None = None
    failed: bool = False
    passed: bool = False
    errors: bool = False
    disagree: bool = False
    people_passed: bool | None = None
    same_task_as: Trace | None = None
    metadata: Selector | None = None
    period: Period = ALL_TIME
    text: str = ""
    tag: str = ""
    threshold: float | None = None
    longer_than: int | None = None
    up_to: int | None = None
    pick_ids: Callable[[Sequence[str]], Container[str]] | None = None

    @property
    def where(self) -> Mapping[str, str]:
        return self.metadata.where if self.metadata else {}

    @property
    def needs_labels(self) -> bool:
        return self.disagree or self.people_passed is not None

    @property
    def needs_verdict(self) -> bool:
        return bool(self.judges or self.model or self.failed or self.passed or self.errors or self.needs_labels)

    @property
    def needs_trace(self) -> bool:
        has_bounds = self.period != ALL_TIME or (self.longer_than, self.up_to) != (None, None)
        return has_bounds or bool(self.where or self.text or self.same_task_as)

    def takes_opinion(self, opinion: Opinion) -> bool:
        if self.disagree and not opinion.is_disagreement:
            return False
        if self.people_passed not in (None, opinion.people_passed):
            return False
        asked_for = {"fail": self.failed, "pass": self.passed, "error": self.errors}
        return asked_for.get(opinion.outcome, False) or not any(asked_for.values())

    def takes_entry(self, entry: TraceEntry) -> bool:
        return self.same_task_as is None or entry.group == self.same_task_as.group

    def takes_metadata(self, trace: Trace) -> bool:
        if self.same_task_as and not trace.group and trace.task != self.same_task_as.task:
            return False
        return not self.where or self.where.items() <= facets_of(trace).items()

    def takes_length(self, trace: Trace) -> bool:
        is_too_short = self.longer_than is not None and trace.length <= self.longer_than
        return not is_too_short and (self.up_to is None or trace.length <= self.up_to)

    def takes_time(self, trace: Trace) -> bool:
        if trace.started_at is None:
            return self.period == ALL_TIME
        since, until = self.period
        started = milliseconds(trace.started_at)
        return (not since or milliseconds(since) <= started) and (not until or started < milliseconds(until))

    def takes_text(self, trace: Trace, opinions: Iterable[Opinion]) -> bool:
        wanted = self.text.casefold()
        return any(wanted in text.casefold() for text in _searched(trace, opinions))


def _searched(trace: Trace, opinions: Iterable[Opinion]) -> Iterator[str]:
    """The system prompt and the tools' descriptions are left out, since every run would match them."""
    yield from (trace.id, trace.task, trace.plan.text if trace.plan else "")
    for step in trace.steps:
        yield from (step.text, step.reasoning)
    for call in trace.calls:
        yield from (call.name, arguments_text(call.arguments), call.result or "")
    for verdict in (opinion.verdict for opinion in opinions):
        yield verdict.reason
        yield from (each.reason for each in verdict.calls)
        yield from (each.reason for each in verdict.steps)


def tag_from(text: str) -> str:
    """Tags that differ only in case or spacing are one."""
    return " ".join(text.casefold().split())


def arguments_text(arguments: object) -> str:
    return arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
