"""The spans of one trace in order of time, and which of them repeat another."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import pairwise

from kappaloop.core.span import Span, SpanKind
from kappaloop.traces.spans.layers import hand_down
from kappaloop.traces.spans.plan_spans import hand_down_plan
from kappaloop.traces.spans.record import SpanRecord
from kappaloop.traces.spans.twins import find_twins
from kappaloop.traces.spans.waiting import signature

_ASIDE = ("evaluator", "guardrail")


class SpanTree:
    """The spans of one trace, ordered by parent and by time.

    Building it gives each span with no agent that of its parent, removes tokens that are counted on another span,
    and gives each model call what only another span of it recorded.
    """

    def __init__(self, records: Iterable[SpanRecord]) -> None:
        by_id = {record.id: record for record in records}
        self.parents: dict[str, SpanRecord] = {}
        self.from_the_top = self._walk(by_id)
        self._aside: dict[str, str] = {}
        starts: dict[str, int] = {}
        for span in self.from_the_top:
            parent = self.parents.get(span.id)
            span.agent = span.agent or (parent.agent if parent else None)
            if aside := (parent and self._aside.get(parent.id)) or (span.kind in _ASIDE and span.kind):
                self._aside[span.id] = aside
            starts[span.id] = span.start or (starts[parent.id] if parent else 0)
        # The sort is stable, so a parent stays before a child that starts with it.
        self.in_time = sorted(self.from_the_top, key=lambda span: starts[span.id])
        self._count_tokens_once()
        # The model and plan spans that another span stands for.
        self._repeats: set[str] = set()
        self._find_repeats(by_id)

    def own(self, spans: Sequence[SpanRecord]) -> list[SpanRecord]:
        """Those of the spans that are the agent's work, and not that of an evaluator or a guardrail."""
        return [span for span in spans if span.id not in self._aside]

    def actions(self) -> list[SpanRecord]:
        """The agent's model calls and tool calls in order, each once however many layers traced it."""
        inner_calls = self._repeated_calls()
        replies = set()
        actions = []
        for span in self.own(self.in_time):
            is_reply = span.kind == "model" or (span.kind == "plan" and bool(span.outputs))
            if is_reply and span.id not in self._repeats:
                if span.outputs and span.response_id and _reply(span) in replies:
                    continue
                replies.add(_reply(span))
                actions.append(span)
            elif span.call and span.id not in inner_calls:
                actions.append(span)
        return actions

    def inside(self, kind: SpanKind, *, through: tuple[SpanKind, ...]) -> dict[str, SpanRecord]:
        """By id, the nearest span of this kind above each span, where only spans of the kinds `through` lie between."""
        around: dict[str, SpanRecord] = {}
        for span in self.from_the_top:
            parent = self.parents.get(span.id)
            if parent and parent.kind == kind:
                around[span.id] = parent
            elif parent and parent.kind in through and parent.id in around:
                around[span.id] = around[parent.id]
        return around

    def _find_repeats(self, by_id: dict[str, SpanRecord]) -> None:
        model_calls = [span for span in self.in_time if span.kind == "model"]
        if _overlap(model_calls):
            self._merge_twins(by_id, find_twins(span.kept() for span in model_calls if span.tokens))
        for outer, *inner in self._calls_inside("model", through=("other",)):
            hand_down(outer, inner)
        wrappers = self._above(lambda span: span.kind == "model" and bool(span.outputs), through_tools=False)
        self._repeats |= wrappers
        if _overlap(apart := [span for span in model_calls if span.id not in self._repeats]):
            self._merge_twins(by_id, find_twins(map(SpanRecord.kept, apart), lambda span: _exchange(by_id[span.id])))
        for plan, *inner in self._calls_inside("plan", through=("other", "agent", "model")):
            hand_down_plan(plan, inner)
            self._repeats.add(plan.id)

    def _merge_twins(self, by_id: dict[str, SpanRecord], twins: Iterable[tuple[Span, Span]]) -> None:
        for inner, outer in twins:
            twin = by_id[inner.id]
            kept = by_id[outer.id]
            kept.inputs = kept.inputs or twin.inputs
            kept.outputs = kept.outputs or twin.outputs
            kept.tokens = kept.tokens or twin.tokens
            twin.tokens = None
            self._repeats.add(twin.id)

    def _calls_inside(self, kind: SpanKind, *, through: tuple[SpanKind, ...]) -> list[list[SpanRecord]]:
        """Each span of this kind that has model calls inside it, followed by those. Outer spans come first."""
        around = self.inside(kind, through=through)
        groups: dict[str, list[SpanRecord]] = {}
        for span in self.from_the_top:
            if span.kind == "model" and span.id in around and span.id not in self._repeats:
                groups.setdefault(around[span.id].id, [around[span.id]]).append(span)
        return list(groups.values())

    def _walk(self, by_id: dict[str, SpanRecord]) -> list[SpanRecord]:
        def rank(span: SpanRecord) -> tuple[int, str, int, str]:
            # With no time at all, the order of the file is the only one there is.
            return span.start or 0, span.order, span.end or 0, span.id if span.start else ""

        ranked = sorted(by_id.values(), key=rank)
        children = defaultdict(list)
        for span in ranked:
            children[span.parent].append(span)
        walked: dict[str, SpanRecord] = {}
        # After the roots, what is left is in a cycle of parents.
        for root in [*(span for span in ranked if span.parent not in by_id), *ranked]:
            waiting = [root]
            while waiting:
                if (span := waiting.pop()).id not in walked:
                    walked[span.id] = span
                    below = [child for child in reversed(children[span.id]) if child.id not in walked]
                    self.parents.update((child.id, span) for child in below)
                    waiting += below
        return list(walked.values())

    def _above(self, wanted: Callable[[SpanRecord], bool], *, through_tools: bool) -> set[str]:
        """The ids of the spans that have a wanted one somewhere below them."""
        found: set[str] = set()
        for span in reversed(self.from_the_top):
            passes_up = through_tools or span.kind not in ("tool", "agent")
            if passes_up and (span.id in found or wanted(span)) and (parent := self.parents.get(span.id)):
                found.add(parent.id)
        return found

    def _count_tokens_once(self) -> None:
        totals = self._above(lambda span: span.tokens is not None, through_tools=True)
        # Some tracers hang a tool under the model call that asked for it. That call's tokens are its own.
        wrappers = self._above(lambda span: span.tokens is not None, through_tools=False)
        replies = set()
        for span in self.in_time:
            is_repeat = span.id in (wrappers if span.kind == "model" else totals)
            reply = span.response_id and span.tokens and (span.response_id, span.tokens.input, span.tokens.output)
            if is_repeat or reply in replies or self._aside.get(span.id) == "evaluator":
                span.tokens = None
            elif reply:
                replies.add(reply)

    def _repeated_calls(self) -> set[str]:
        """The ids of tool spans that lie inside another span for the same call.

        That happens when both a framework and its MCP client trace it. The outer call takes any arguments or result
        that it lacks from the inner one.
        """
        around: dict[str, SpanRecord | None] = {}
        repeated = set()
        for span in self.from_the_top:
            parent = self.parents.get(span.id)
            outer = around[parent.id] if parent else None
            around[span.id] = span if span.call else outer if span.kind == "other" else None
            if span.call and outer and outer.call and outer.call.name == span.call.name:
                given = (outer.call.arguments, span.call.arguments)
                if None in given or given[0] == given[1]:
                    outer.call.arguments = given[1] if given[0] is None else given[0]
                    outer.call.result = outer.call.result or span.call.result
                    repeated.add(span.id)
        return repeated


def _overlap(spans: list[SpanRecord]) -> bool:
    """Whether a span, of those in order of time, starts before the last has ended. Twins are sought only then."""
    timed = [(span.start, span.end) for span in spans if span.start and span.end]
    return any(start <= end for (_, end), (start, _) in pairwise(timed))


def _exchange(span: SpanRecord) -> Hashable:
    """The end of a model call's request, and its reply, without the ids that a tracer may leave out."""
    said = tuple((m.text.strip(), *map(signature, m.calls)) for m in span.outputs if m.text or m.calls)
    return said and (said, span.inputs[-1].text.strip() if span.inputs else None)


def _reply(span: SpanRecord) -> object:
    """A key that is equal for spans that record the same reply.

    Two tracers on one call give sibling spans with the same reply. Mock servers reuse ids, so content counts too.
    """
    said = tuple((m.text, tuple((call.id, call.name) for call in m.calls)) for m in span.outputs)
    return span.response_id, len(span.inputs), said
