"""A trace as an annotator reads it: what the judges see, whole, with the same step and call numbers."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from kappaloop.annotation.assignments import Assignment
from kappaloop.core.label import Label
from kappaloop.core.redaction import Redactor
from kappaloop.core.rubric import Level
from kappaloop.core.trace import Trace

_LONGEST_ONE_LINE_JSON = 100
# Neither a workbook nor PostgreSQL, which a team's Label Studio may use, can hold these characters.
_UNSTORABLE = dict.fromkeys([*range(9), 11, 12, *range(14, 32), 0xFFFE, 0xFFFF], "\N{REPLACEMENT CHARACTER}")


class Passage(NamedTuple):
    heading: str
    text: str


@dataclass(frozen=True)
class Page:
    """Everything that an annotator is shown about one trace. It is built without any verdict."""

    assignment: Assignment
    brief: list[Passage]
    tools: list[Passage]
    steps: list[Passage]
    dispute: list[Passage]
    call_count: int


def page_of(
    assignment: Assignment, trace: Trace, redact: Sequence[str], procedures: Mapping[str, str] | None = None
) -> Page:
    redactor = Redactor(redact)
    trace = redactor.trace(trace)
    dispute = [_passage(f"An earlier answer on {each.judge}", said(each, redactor)) for each in assignment.disputed]
    asked = {name: text for name, text in (procedures or {}).items() if name in assignment.asks}
    brief = [
        *(_passage(f"Procedure for {name}", redactor.text(text)) for name, text in asked.items()),
        *brief_of(trace),
    ]
    return Page(assignment, brief, tools_of(trace), list(steps_of(trace)), dispute, len(trace.calls))


def brief_of(trace: Trace) -> list[Passage]:
    brief = [_passage("System prompt", trace.instructions)] if trace.instructions else []
    brief.append(_passage("Task", trace.task or "(not recorded)"))
    if trace.plan:
        brief.append(_passage(f"Plan, made at step {trace.plan.step}" if trace.plan.step else "Plan", trace.plan.text))
    return brief + [_passage(f"Plan, revised at step {plan.step}", plan.text) for plan in trace.revisions]


def tools_of(trace: Trace) -> list[Passage]:
    return [
        _passage(
            f"Tool {tool.name}", f"{tool.description}\n{'' if tool.parameters is None else _json(tool.parameters)}"
        )
        for tool in trace.tools
    ]


def level_title(level: Level) -> str:
    return level.name or str(level.score)


def steps_of(trace: Trace) -> Iterator[Passage]:
    for number, step, calls in trace.numbered_steps():
        speaker = " ".join(filter(None, ["agent" if step.role == "assistant" else step.role, step.agent]))
        if step.reasoning:
            yield _passage(f"Step {number}, {speaker} thinks", step.reasoning)
        if step.text or not (step.reasoning or step.calls):
            yield _passage(f"Step {number}, {speaker}", step.text or "(nothing)")
        for index, call in calls:
            yield _passage(f"Step {number}, call {index}: {call.name}", _json(call.arguments))
        for index, call in calls:
            result = "(none recorded)" if call.result is None else call.result
            yield _passage(f"Result of call {index}{' (error)' if call.failed else ''}", result)


def said(label: Label, redactor: Redactor) -> str:
    answer = str(label.level) if label.level is not None else "pass" if label.passed else "fail"
    wrong = f"; wrong calls: {', '.join(map(str, label.wrong_calls))}" if label.wrong_calls else ""
    return f"{answer}{wrong}\n{redactor.text(label.comment)}"


def _json(value: Any) -> str:
    if isinstance(value, str):
        return value
    line = json.dumps(value, ensure_ascii=False)
    return line if len(line) <= _LONGEST_ONE_LINE_JSON else json.dumps(value, ensure_ascii=False, indent=2)


def _passage(heading: str, text: str) -> Passage:
    return Passage(*(part.translate(_UNSTORABLE).encode(errors="replace").decode().strip() for part in (heading, text)))
