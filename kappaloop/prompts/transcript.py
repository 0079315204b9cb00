"""A trace as the text that a judge reads: numbered, fenced, and shortened in plain sight."""

import json
import re
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from kappaloop.core.judge import PromptFormat
from kappaloop.core.rubric import TracePart
from kappaloop.core.trace import Trace

# Our own fences, and the <|...|> control tokens of chat templates.
_MARKUP = re.compile(r"<(?=\s{0,20}/?\s{0,20}(?:task|tools|steps|plan|reference|procedure)\b|[|\uff5c])", re.I)
_SHORTEST_CUT = 60
_MARKER_LENGTH = 32
# When room is short, the task keeps the most text, and a call's arguments more than its result. A plan keeps all.
_WHOLE = 2**40
_ESSENTIAL = 8
_ARGUMENTS = 3
_ORDINARY = 1
# This tag is one that `_MARKUP` already keeps a trace from forging.
_TAGS = {"revisions": "plan-revisions"}


@dataclass(frozen=True)
class _Line:
    head: str
    text: str = ""
    priority: int = _ORDINARY
    call: int | None = None

    def length(self, cut: int) -> int:
        return len(self.head) + 1 + min(len(self.text), cut * self.priority + _MARKER_LENGTH)

    def render(self, cut: int) -> str:
        text = self.text
        keep = cut * self.priority
        if len(text) > keep + _MARKER_LENGTH:
            start = keep * 2 // 3
            end = len(text) - (keep - keep * 2 // 3)
            text = f"{text[:start]} [... {end - start} characters omitted ...] {text[end:]}"
        return self.head + text


@dataclass
class _Entry:
    """The lines of one step."""

    number: int
    has_calls: bool
    lines: list[_Line] = field(default_factory=list)


class Transcript:
    """The parts of a trace that a rubric sees, within `max_chars` where that can be done.

    Long texts lose their middles first. If that is not enough, steps without a tool call go, from the
    middle outwards. The task and every call always stay, plans stay whole, and each cut is marked in place.
    """

    def __init__(
        self,
        trace: Trace,
        sees: Sequence[TracePart],
        *,
        max_chars: int,
        prompt_format: PromptFormat = 1,
        focus: range | None = None,
    ) -> None:
        fixed: dict[TracePart, list[_Line]] = {
            "task": _task_lines(trace, with_follow_ups="steps" not in sees),
            "tools": _tool_lines(trace),
            "plan": [_Line("  ", _as_data(trace.plan.text if trace.plan else "(no plan)"), _WHOLE)],
            "revisions": [_Line(f"From step {plan.step}: ", _as_data(plan.text), _WHOLE) for plan in trace.revisions],
        }
        self._sees = [part for part in sees if part != "revisions" or trace.revisions]
        self._fixed = {part: lines for part, lines in fixed.items() if part in sees}
        self._entries = _step_entries(trace) if "steps" in sees else []
        self._dropped: set[int] = set()
        self._cut = longest = max((len(line.text) for line in self._lines()), default=0)
        self.length = full_length = self._length(longest)
        if full_length > max_chars:
            self._drop_steps(self._length(_SHORTEST_CUT) - max_chars)
            cuts = range(_SHORTEST_CUT, max(longest, _SHORTEST_CUT) + 1)
            self._cut = cuts[max(bisect_right(cuts, max_chars, key=self._length) - 1, 0)]
            self.length = self._length(self._cut)
        self.shortened_from = full_length if self.length < full_length else None

    def parts(self, *, until_call: int | None = None) -> dict[TracePart, str]:
        """Each part in its fence, but for revisions where there are none.

        With `until_call`, the steps end as that call is made.
        """
        # The order is fixed, with the parts that most judges share first, so that prefix caches hit.
        order: tuple[TracePart, ...] = ("task", "tools", "steps", "plan", "revisions")
        return {
            part: _wrap(_TAGS.get(part, part), self._render(part, until_call)) for part in order if part in self._sees
        }

    def _render(self, part: TracePart, until_call: int | None) -> list[str]:
        if part != "steps":
            return [line.render(self._cut) for line in self._fixed[part]]
        rendered: list[str] = []
        gap_start = None
        for entry in self._entries:
            if entry.number in self._dropped:
                gap_start = gap_start or entry.number
                if entry.number + 1 not in self._dropped:
                    rendered.append(f"[... steps {gap_start} to {entry.number} omitted ...]")
                    gap_start = None
                continue
            for line in entry.lines:
                rendered.append(line.render(self._cut))
                if until_call is not None and line.call == until_call:
                    return rendered
        return rendered

    def _lines(self) -> list[_Line]:
        kept = [entry.lines for entry in self._entries if entry.number not in self._dropped]
        return [line for lines in [*self._fixed.values(), *kept] for line in lines]

    def _length(self, cut: int) -> int:
        return sum(line.length(cut) for line in self._lines())

    def _drop_steps(self, excess: int) -> None:
        middle = len(self._entries) / 2
        spare = [entry for entry in self._entries[1:-1] if not entry.has_calls]
        for entry in sorted(spare, key=lambda entry: abs(entry.number - middle)):
            if excess <= 0:
                break
            self._dropped.add(entry.number)
            excess -= sum(line.length(_SHORTEST_CUT) for line in entry.lines)


def fence(tag: str, text: str) -> str:
    """Put text in a fence that it cannot close."""
    return _wrap(tag, [f"  {_as_data(text)}"])


def end_of_instructions(prompt: str) -> int:
    """The position in a prompt at which the agent's own instructions end, or 0 if it does not start with them.

    Many runs share those instructions. Text from a trace is indented, so it cannot pose as their end.
    """
    return prompt.index("\nUser: ") if prompt.startswith("<task>\nSystem: ") else 0


def end_of_shared_parts(prompt: str) -> int:
    """The position in a prompt at which the last of the task, the tools and the steps ends, or 0 if it has none."""
    return max(0, *(prompt.find(f"\n</{part}>") for part in ("task", "tools", "steps")))


def compact_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _wrap(tag: str, lines: list[str]) -> str:
    return "\n".join([f"<{tag}>", *lines, f"</{tag}>"])


def _as_data(text: str) -> str:
    """Escape a trace's text and indent its later lines, so that it cannot pose as a step, a call or a fence."""
    clean = _MARKUP.sub("&lt;", text.encode(errors="replace").decode())
    return "\n  ".join(clean.strip().splitlines())


def _name(text: str) -> str:
    return _as_data(" ".join(text.split())[:120])


def _task_lines(trace: Trace, *, with_follow_ups: bool) -> list[_Line]:
    lines = [_Line("System: ", _as_data(trace.instructions), _ARGUMENTS)] if trace.instructions else []
    requests = [trace.task or "(not recorded)"]
    if with_follow_ups and trace.plan and trace.plan.step:
        # What the user said before the plan is part of the task that the plan had to meet.
        requests += [step.text for step in trace.steps[: trace.plan.step] if step.role == "user"]
    return lines + [_Line("User: ", _as_data(request), _ESSENTIAL) for request in requests]


def _tool_lines(trace: Trace) -> list[_Line]:
    lines = []
    for tool in trace.tools:
        schema = "" if tool.parameters is None else compact_json(tool.parameters)
        lines.append(_Line(f"{_name(tool.name)}: ", _as_data(f"{tool.description} {schema}"), _ARGUMENTS))
    return lines or [_Line("No tool schemas were recorded. Work from the conversation.")]


def _step_entries(trace: Trace) -> list[_Entry]:
    entries = []
    for number, step, calls in trace.numbered_steps():
        speaker: str = "agent" if step.role == "assistant" else step.role
        speaker += f" {_name(step.agent)}" if step.agent else ""
        entry = _Entry(number, bool(step.calls))
        if step.reasoning:
            entry.lines.append(_Line(f"Step {number}, {speaker} thinks: ", _as_data(step.reasoning)))
        if step.text or not step.reasoning:
            entry.lines.append(_Line(f"Step {number}, {speaker}: ", _as_data(step.text)))
        for index, call in calls:
            arguments = call.arguments if isinstance(call.arguments, str) else compact_json(call.arguments)
            entry.lines.append(_Line(f"Call {index}: {_name(call.name)} ", _as_data(arguments), _ARGUMENTS, index))
        # Results follow all of a turn's calls, because the agent made those calls without seeing any.
        for index, call in calls:
            result = "(none recorded)" if call.result is None else _as_data(call.result)
            entry.lines.append(_Line(f"Result {index}{' (error)' if call.failed else ''}: ", result))
        entries.append(entry)
    return entries
