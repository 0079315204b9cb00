"""Hiding parts of a trace before its text goes to a model or an annotator."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, TypeVar

from kappaloop.core.matching import Span, find_spans
from kappaloop.core.trace import Plan, Step, Tool, ToolCall, Trace

Part = TypeVar("Part", Trace, Tool, Plan, Step, ToolCall)


class Redactor:
    """Replaces each match with [redacted N]. Use one for each trace.

    Equal values get the same number, so that a reader can still tell whether a call used the right one.
    A pattern that takes too long raises InputError.
    """

    def __init__(self, patterns: Iterable[str]) -> None:
        self._patterns = list(patterns)
        self._numbers: dict[str, int] = {}

    def text(self, text: str) -> str:
        return self._hider([text])(text) if self._patterns else text

    def value(self, value: Any) -> Any:
        """JSON data with its keys, texts and numbers redacted."""
        return _Rewriter(self.text).value(value)

    def trace(self, trace: Trace) -> Trace:
        """The trace with everything that a judge or an annotator can see redacted."""
        if not self._patterns:
            return trace
        # The texts are gathered first, because matching them in one request is much quicker.
        texts: dict[str, str] = {}
        _Rewriter(lambda text: texts.setdefault(text, text)).trace(trace)
        return _Rewriter(self._hider(list(texts))).trace(trace)

    def _hider(self, texts: list[str]) -> Callable[[str], str]:
        # Every pattern reads the original, so that one cannot break up another's match and expose the rest.
        matches = find_spans(self._patterns, texts)
        return lambda text: self._hide(text, matches[text])

    def _hide(self, text: str, matches: list[Span]) -> str:
        spans: list[list[int]] = []
        for start, end in matches:
            if spans and start < spans[-1][1]:
                spans[-1][1] = max(spans[-1][1], end)
            else:
                spans.append([start, end])
        pieces = []
        done = 0
        for start, end in spans:
            number = self._numbers.setdefault(text[start:end], len(self._numbers) + 1)
            pieces.append(f"{text[done:start]}[redacted {number}]")
            done = end
        return "".join(pieces) + text[done:]


class _Rewriter:
    """Changes each text of a trace that a judge or an annotator can see."""

    def __init__(self, change: Callable[[str], str]) -> None:
        self._change = change

    def trace(self, trace: Trace) -> Trace:
        return replace(
            self._fields(trace, "task", "instructions"),
            tools=tuple(self._fields(tool, "name", "description", "parameters") for tool in trace.tools),
            plan=trace.plan and self._fields(trace.plan, "text"),
            steps=tuple(
                replace(self._fields(step, "agent", "reasoning", "text"), calls=self._calls(step.calls))
                for step in trace.steps
            ),
            reference=trace.reference and self._calls(trace.reference),
            revisions=tuple(self._fields(plan, "text") for plan in trace.revisions),
            # Last, so that it changes no number in what other judges see.
            expected=self.value(trace.expected),
        )

    def _calls(self, calls: Iterable[ToolCall]) -> tuple[ToolCall, ...]:
        return tuple(self._fields(call, "name", "arguments", "result") for call in calls)

    def _fields(self, part: Part, *names: str) -> Part:
        return replace(part, **{name: self.value(getattr(part, name)) for name in names})

    def value(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self.value(key): self.value(inner) for key, inner in value.items()}
        if isinstance(value, list | tuple):
            return [self.value(inner) for inner in value]
        if value is None or isinstance(value, bool):
            return value
        # An account number is often logged as a number.
        changed = self._change(str(value))
        return value if changed == str(value) else changed
