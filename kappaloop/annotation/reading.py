"""A trace as an annotator reads it: what the judges see, whole, with the same step and call numbers."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import takewhile
from textwrap import indent
from typing import Any, Literal, NamedTuple

from kappaloop.annotation.assignments import Assignment
from kappaloop.annotation.shown_extras import extras_key, in_asking_order
from kappaloop.core.extras import extra_passages
from kappaloop.core.label import Label
from kappaloop.core.redaction import Redactor
from kappaloop.core.rubric import Level, Rubric
from kappaloop.core.trace import Trace
from kappaloop.core.units import STEPS

_LONGEST_ONE_LINE_JSON = 100
# Neither a workbook nor PostgreSQL, which a team's Label Studio may use, can hold these characters.
_UNSTORABLE = dict.fromkeys([*range(9), 11, 12, *range(14, 32), 0xFFFE, 0xFFFF], "\N{REPLACEMENT CHARACTER}")


class Passage(NamedTuple):
    heading: str
    text: str


class Part(NamedTuple):
    """A passage with what it is, and the numbers of its call and step, so that a form can fold it or mark it."""

    passage: Passage
    kind: Literal["prose", "background", "call", "result", "spoiler"] = "prose"
    call: int | None = None
    step: int | None = None


@dataclass(frozen=True)
class Page:
    """Everything that an annotator is shown about one trace, redacted. It is built without any verdict.

    `extras` has, by judge, the expected answer and metadata that its question shows. `extras_keys` stand for them.
    """

    assignment: Assignment
    trace: Trace
    procedures: Mapping[str, str]
    disputed: list[Label]
    extras: Mapping[str, list[Passage]]
    extras_keys: Mapping[str, str]

    @property
    def brief(self) -> list[Passage]:
        return [part.passage for part in brief_parts(self.trace, self.procedures)]

    @property
    def tools(self) -> list[Passage]:
        return tools_of(self.trace)

    @property
    def steps(self) -> list[Passage]:
        return list(steps_of(self.trace))

    @property
    def dispute(self) -> list[Passage]:
        return [_passage(f"An earlier answer on {each.judge}", said(each, Redactor([]))) for each in self.disputed]

    def extras_for(self, judge: str) -> list[Part]:
        """What stands beside this judge's question. It is a spoiler if an earlier question goes without it."""
        asks = self.assignment.asks
        earlier = [self.extras.get(name, []) for name in takewhile(judge.__ne__, asks)]
        return [Part(each, extra_kind(each, earlier)) for each in self.extras.get(judge, ())]


def extra_kind(passage: Passage, of_questions: Iterable[Sequence[Passage]]) -> Literal["background", "spoiler"]:
    return "background" if all(passage in shown for shown in of_questions) else "spoiler"


def page_of(
    assignment: Assignment,
    trace: Trace,
    redact: Sequence[str],
    procedures: Mapping[str, str] | None = None,
    rubrics: Mapping[str, Rubric] | None = None,
) -> Page:
    redactor = Redactor(redact)
    redacted = redactor.trace(trace)
    disputed = [replace(each, comment=redactor.text(each.comment)) for each in assignment.disputed]
    asked = {name: redactor.text(text) for name, text in (procedures or {}).items() if name in assignment.asks}
    questions = {name: rubric for name, rubric in (rubrics or {}).items() if name in assignment.asks}
    extras = {name: extras_of(trace, rubric, redactor) for name, rubric in questions.items()}
    keys = {name: key for name, rubric in questions.items() if (key := extras_key(rubric, trace))}
    place = {name: index for index, name in enumerate(in_asking_order(questions)) if extras[name]}
    assignment = replace(assignment, asks=tuple(sorted(assignment.asks, key=lambda name: place.get(name, -1))))
    return Page(assignment, redacted, asked, disputed, extras, keys)


def extras_of(trace: Trace, rubric: Rubric, redactor: Redactor) -> list[Passage]:
    """The expected answer and metadata that this question shows of a trace that has yet to be redacted."""
    return [_passage(heading, redactor.text(text)) for heading, text in extra_passages(rubric, trace)]


def brief_parts(trace: Trace, procedures: Mapping[str, str]) -> list[Part]:
    """The task and the plan, then their background: later plans, which the steps repeat, and the agent's rules."""
    asked = [_passage("Task", trace.task or "(not recorded)")]
    if trace.plan:
        asked.append(_passage(f"Plan, made at step {trace.plan.step}" if trace.plan.step else "Plan", trace.plan.text))
    background = [_passage(f"Plan, revised at step {plan.step}", plan.text) for plan in trace.revisions]
    background += [_passage(f"Procedure for {name}", text) for name, text in procedures.items()]
    if trace.instructions:
        background.append(_passage("System prompt", trace.instructions))
    return [*map(Part, asked), *(Part(passage, "background") for passage in background)]


def brief_of(trace: Trace) -> list[Passage]:
    return [part.passage for part in brief_parts(trace, {})]


def tools_of(trace: Trace) -> list[Passage]:
    return [
        _passage(
            f"Tool {tool.name}", f"{tool.description}\n{'' if tool.parameters is None else readable(tool.parameters)}"
        )
        for tool in trace.tools
    ]


def level_title(level: Level) -> str:
    return level.name or str(level.score)


def step_parts(trace: Trace) -> Iterator[Part]:
    of_the_agent = set(STEPS.markable(trace))
    for number, step, calls in trace.numbered_steps():
        speaker = " ".join(filter(None, ["agent" if step.role == "assistant" else step.role, step.agent]))
        markable = number if number in of_the_agent else None
        if step.reasoning:
            yield Part(_passage(f"Step {number}, {speaker} thinks", step.reasoning), step=markable)
        if step.role == "tool":
            yield Part(_passage(f"Step {number}, {speaker}", readable(step.text) or "(nothing)"), "result")
        elif step.text or not (step.reasoning or step.calls):
            yield Part(_passage(f"Step {number}, {speaker}", step.text or "(nothing)"), step=markable)
        for index, call in calls:
            passage = _passage(f"Step {number}, call {index}: {call.name}", readable_arguments(call.arguments))
            yield Part(passage, "call", index, markable)
        for index, call in calls:
            result = "(none recorded)" if call.result is None else readable(call.result)
            yield Part(_passage(f"Result of call {index}{' (error)' if call.failed else ''}", result), "result")


def steps_of(trace: Trace) -> Iterator[Passage]:
    return (part.passage for part in step_parts(trace))


def earlier_answers(page: Page, rubrics: Mapping[str, Rubric]) -> Iterator[Passage]:
    """The answers to each disputed question, in the words of the question and its levels."""
    for judge in dict.fromkeys(label.judge for label in page.disputed):
        rubric = rubrics[judge]
        lines = [_in_words(label, rubric) for label in page.disputed if label.judge == judge]
        yield _passage(f"Earlier answers: {rubric.question}", "\n".join(lines))


def _in_words(label: Label, rubric: Rubric) -> str:
    score = int(bool(label.passed)) if rubric.judged.is_marked else label.level
    plain = "pass" if label.passed else "fail"
    answer = next((level_title(level) for level in rubric.levels if level.score == score), plain)
    comment = f". Comment: {label.comment}" if label.comment else ""
    return f"\N{BULLET} {answer}{_marked(label)}{comment}"


def said(label: Label, redactor: Redactor) -> str:
    answer = str(label.level) if label.level is not None else "pass" if label.passed else "fail"
    return f"{answer}{_marked(label)}\n{redactor.text(label.comment)}"


def _marked(label: Label) -> str:
    marks = {"wrong calls": label.wrong_calls, "wrong steps": label.wrong_steps, "decisive step": [label.decisive_step]}
    return "".join(f"; {name}: {', '.join(map(str, numbers))}" for name, numbers in marks.items() if any(numbers))


def readable_arguments(arguments: Any) -> str:
    """A call's arguments. If one has several lines, as code does, each is listed under its name, unescaped."""
    given = arguments if isinstance(arguments, dict) else {}
    if not any(isinstance(value, str) and "\n" in value for value in given.values()):
        return readable(arguments)
    return "\n".join(f"{name}:\n{indent(readable(value), '  ')}" for name, value in given.items())


def readable(value: Any) -> str:
    if isinstance(value, str):
        return _indented(value)
    line = json.dumps(value, ensure_ascii=False)
    return line if len(line) <= _LONGEST_ONE_LINE_JSON else json.dumps(value, ensure_ascii=False, indent=2)


def _indented(text: str) -> str:
    """Indent a long text that is JSON, unless that would lose a repeated key or a digit."""
    if len(text) > _LONGEST_ONE_LINE_JSON and text.lstrip().startswith(("{", "[")):
        with suppress(ValueError, ArithmeticError, RecursionError):
            indented = json.dumps(json.loads(text), ensure_ascii=False, indent=2)
            if _read_exactly(indented) == _read_exactly(text):
                return indented
    return text


def _read_exactly(text: str) -> object:
    return json.loads(text, parse_float=Decimal, parse_constant=str, object_pairs_hook=list)


def _passage(heading: str, text: str) -> Passage:
    return Passage(*(part.translate(_UNSTORABLE).encode(errors="replace").decode().strip() for part in (heading, text)))
