"""The spans of one trace in order of time, and which of them repeat another."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from kappaloop.traces.spans.record import SpanRecord
from kappaloop.traces.spans.twins import find_twins

_ASIDE = ("evaluator", "guardrail")


class SpanTree:
    """The spans of one trace, ordered by parent and by time.

    Building it gives each span with no agent that of its parent, and removes tokens that are counted on another span.
    """

    def __init__(self, records: Iterable[SpanRecord]) -> None:
        by_id = {record.id: record for record in records}
        self._parents: dict[str, SpanRecord] = {}
        self.from_the_top = self._walk(by_id)
        self._aside: dict[str, str] = {}
        starts: dict[str, int] = {}
        for span in self.from_the_top:
            parent = self._parents.get(span.id)
            span.agent = span.agent or (parent.agent if parent else None)
            if aside := (parent and self._aside.get(parent.id)) or (span.kind in _ASIDE and span.kind):
                self._aside[span.id] = aside
            starts[span.id] = span.start or (starts[parent.id] if parent else 0)
        # The sort is stable, so a parent stays before a child that starts with it.
        self.in_time = sorted(self.from_the_top, key=lambda span: starts[span.id])
        self._count_tokens_once()
        self._twins: set[str] = set()
        for inner, outer in find_twins(span.kept() for span in self.in_time if span.tokens):
            twin = by_id[inner.id]
            kept = by_id[outer.id]
            kept.inputs = kept.inputs or twin.inputs
            kept.outputs = kept.outputs or twin.outputs
            twin.tokens = None
            self._twins.add(twin.id)

    def own(self, spans: Sequence[SpanRecord]) -> list[SpanRecord]:
        """Those of the spans that are the agent's work, and not that of an evaluator or a guardrail."""
        return [span for span in spans if span.id not in self._aside]

    def actions(self) -> list[SpanRecord]:
        """The agent's model calls and tool calls in order, each once however many layers traced it."""
        wrappers = self._above(lambda span: span.kind == "model" and bool(span.outputs), through_tools=False)
        inner_calls = self._repeated_calls()
        replies = set()
        actions = []
        for span in self.own(self.in_time):
            if span.kind == "model" and span.id not in wrappers and span.id not in self._twins:
                if span.outputs and span.response_id and _reply(span) in replies:
                    continue
                replies.add(_reply(span))
                actions.append(span)
            elif span.call and span.id not in inner_calls:
                actions.append(span)
        return actions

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
                    self._parents.update((child.id, span) for child in below)
                    waiting += below
        return list(walked.values())

    def _above(self, wanted: Callable[[SpanRecord], bool], *, through_tools: bool) -> set[str]:
        """The ids of the spans that have a wanted one somewhere below them."""
        found: set[str] = set()
        for span in reversed(self.from_the_top):
            passes_up = through_tools or span.kind not in ("tool", "agent")
            if passes_up and (span.id in found or wanted(span)) and (parent := self._parents.get(span.id)):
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
            parent = self._parents.get(span.id)
            outer = around[parent.id] if parent else None
            around[span.id] = span if span.call else outer if span.kind == "other" else None
            if span.call and outer and outer.call and outer.call.name == span.call.name:
                given = (outer.call.arguments, span.call.arguments)
                if None in given or given[0] == given[1]:
                    outer.call.arguments = given[1] if given[0] is None else given[0]
                    outer.call.result = outer.call.result or span.call.result
                    repeated.add(span.id)
        return repeated


def _reply(span: SpanRecord) -> object:
    """A key that is equal for spans that record the same reply.

    Two tracers on one call give sibling spans with the same reply. Mock servers reuse ids, so content counts too.
    """
    said = tuple((m.text, tuple((call.id, call.name) for call in m.calls)) for m in span.outputs)
    return span.response_id, len(span.inputs), said
