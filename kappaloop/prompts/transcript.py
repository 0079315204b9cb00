"""A trace as the text that a judge reads: numbered, fenced, and shortened in plain sight."""

import json
import re
from collections.abc import Sequence
from itertools import groupby
from typing import Any

from kappaloop.core.extras import expected_text, metadata_texts
from kappaloop.core.judge import PromptFormat
from kappaloop.core.rubric import TracePart
from kappaloop.core.trace import Trace
from kappaloop.prompts.even_shortening import shorten_evenly
from kappaloop.prompts.lines import Entry, Line, gap
from kappaloop.prompts.shortening import Focus, fit_steps, shorten

# Our own fences, and the <|...|> control tokens of chat templates.
_MARKUP = re.compile(r"<(?=\s{0,20}/?\s{0,20}(?:task|tools|steps|plan|reference|procedure)\b|[|\uff5c])", re.I)
# These tags are ones that `_MARKUP` already keeps a trace from forging.
_TAGS = {"revisions": "plan-revisions", "expected": "reference-answer", "metadata": "task-metadata"}


class Transcript:
    """The parts of a trace that a rubric sees, within `max_chars` where that can be done.

    The task and every call always stay, plans stay whole, and each cut is marked in place. What goes first depends on
    `prompt_format`. From format 2, `focus` is a range of call numbers: the steps end with the one that holds the last
    of them, their arguments stay whole, and other calls may go. `judged_steps` is a range of step numbers: those
    steps stay whole if they fit in half of `max_chars`, and any other may go. `metadata` names the keys to show.
    """

    def __init__(
        self,
        trace: Trace,
        sees: Sequence[TracePart],
        *,
        max_chars: int,
        prompt_format: PromptFormat = 1,
        focus: range | None = None,
        judged_steps: range | None = None,
        metadata: Sequence[str] = (),
    ) -> None:
        focus = focus if focus and prompt_format > 1 else None
        self._entries = _step_entries(trace, focus[-1] if focus else None) if "steps" in sees else []
        revisions = [plan for plan in trace.revisions if not focus or (plan.step or 0) <= len(self._entries)]
        fixed: dict[TracePart, list[Line]] = {
            "task": _task_lines(trace, with_follow_ups="steps" not in sees),
            "tools": _tool_lines(trace),
            "plan": [Line("plan", "  ", _as_data(trace.plan.text if trace.plan else "(no plan)"))],
            "revisions": [Line("plan", f"From step {plan.step}: ", _as_data(plan.text)) for plan in revisions],
            "expected": [Line("expected", "  ", _as_data(expected_text(trace)))] if "expected" in sees else [],
            "metadata": [
                Line("task", f"{_name(key)}: ", _as_data(text)) for key, text in metadata_texts(trace, metadata).items()
            ],
        }
        sees = [*sees, "metadata"] if metadata else sees
        self._sees = [part for part in sees if part != "revisions" or revisions]
        self._fixed = {part: lines for part, lines in fixed.items() if part in sees}
        fixed_lines = [line for lines in self._fixed.values() for line in lines]
        self.length = full_length = sum(line.length for line in [*fixed_lines, *self._step_lines()])
        if full_length > max_chars and prompt_format == 1 and not judged_steps:
            self.length = shorten_evenly(fixed_lines, self._entries, max_chars)
        elif full_length > max_chars:
            fences = sum(len(_wrap(_TAGS.get(part, part), [])) + 1 for part in self._sees)
            plan_steps = {plan.step for plan in [trace.plan, *revisions] if plan and plan.step}
            if judged_steps:
                fit_steps(self._entries[judged_steps.start - 1 : judged_steps.stop - 1], max_chars // 2)
            in_focus = Focus(focus or range(0), judged_steps or range(0))
            shorten(fixed_lines, self._entries, max_chars - fences, plan_steps=plan_steps, focus=in_focus)
            self.length = sum(line.length for line in [*fixed_lines, *self._step_lines()])
        self.shortened_from = full_length if self.length < full_length else None

    def parts(self, *, until_call: int | None = None) -> dict[TracePart, str]:
        """Each part in its fence, but for revisions where there are none.

        With `until_call`, the steps end as that call is made.
        """
        # The order is fixed, with the parts that most judges share first, so that prefix caches hit.
        order: tuple[TracePart, ...] = ("task", "tools", "steps", "plan", "revisions", "metadata", "expected")
        return {
            part: _wrap(_TAGS.get(part, part), self._render(part, until_call)) for part in order if part in self._sees
        }

    def _render(self, part: TracePart, until_call: int | None) -> list[str]:
        rendered = []
        for line in self._step_lines() if part == "steps" else self._fixed[part]:
            rendered.append(line.head + line.text)
            if line.kind == "arguments" and line.call == until_call:
                break
        return rendered

    def _step_lines(self) -> list[Line]:
        lines = []
        for is_dropped, group in groupby(self._entries, key=lambda entry: entry.is_dropped):
            entries = list(group)
            if is_dropped:
                lines.append(Line("turn", gap(entries[0].number, entries[-1].number)))
            else:
                lines += [line for entry in entries for line in entry.lines]
        return lines


def step_lengths(trace: Trace) -> list[int]:
    """The characters that each step takes in a transcript, with its calls and their results."""
    return [sum(line.length for line in entry.lines) for entry in _step_entries(trace, None)]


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


def _task_lines(trace: Trace, *, with_follow_ups: bool) -> list[Line]:
    lines = [Line("brief", "System: ", _as_data(trace.instructions))] if trace.instructions else []
    requests = [trace.task or "(not recorded)"]
    if with_follow_ups and trace.plan and trace.plan.step:
        # What the user said before the plan is part of the task that the plan had to meet.
        requests += [step.text for step in trace.steps[: trace.plan.step] if step.role == "user"]
    return lines + [Line("task", "User: ", _as_data(request)) for request in requests]


def _tool_lines(trace: Trace) -> list[Line]:
    lines = []
    for tool in trace.tools:
        schema = "" if tool.parameters is None else compact_json(tool.parameters)
        lines.append(Line("brief", f"{_name(tool.name)}: ", _as_data(f"{tool.description} {schema}")))
    return lines or [Line("brief", "No tool schemas were recorded. Work from the conversation.")]


def _step_entries(trace: Trace, last_call: int | None) -> list[Entry]:
    entries = []
    for number, step, calls in trace.numbered_steps():
        speaker: str = "agent" if step.role == "assistant" else step.role
        speaker += f" {_name(step.agent)}" if step.agent else ""
        entry = Entry(number, step)
        if step.reasoning:
            entry.lines.append(Line("turn", f"Step {number}, {speaker} thinks: ", _as_data(step.reasoning)))
        if step.text or not step.reasoning:
            entry.lines.append(Line("turn", f"Step {number}, {speaker}: ", _as_data(step.text)))
        for index, call in calls:
            arguments = call.arguments if isinstance(call.arguments, str) else compact_json(call.arguments)
            entry.lines.append(Line("arguments", f"Call {index}: {_name(call.name)} ", _as_data(arguments), index))
        # Results follow all of a turn's calls, because the agent made those calls without seeing any.
        for index, call in calls:
            result = "(none recorded)" if call.result is None else _as_data(call.result)
            head = f"Result {index}{' (error)' if call.failed else ''}: "
            entry.lines.append(Line("error" if call.failed else "result", head, result, index))
        entries.append(entry)
        if last_call is not None and calls and calls[-1][0] >= last_call:
            break
    return entries
