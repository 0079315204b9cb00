"""The task that fills the form for one trace or pair."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from kappaloop.annotation.reading import Page, Part, Passage, brief_parts, earlier_answers, step_parts, tools_of
from kappaloop.annotation.studio.hotkeys import NO_HOTKEY
from kappaloop.annotation.studio.marks import boxes
from kappaloop.core.redaction import Redactor
from kappaloop.core.rubric import Rubric
from kappaloop.core.trace import Trace

SECOND_RUN = "other_"
_LINE_LENGTH = 90
_MOST_LINES_OF_OPEN_BACKGROUND = 6
_MOST_LINES_OF_WHOLE_RESULT = 80


def task_data(key: str, page: Page, rubrics: Mapping[str, Rubric]) -> dict[str, Any]:
    """All that Label Studio is given about a trace. Every account there can read all of it."""
    asks, trace = page.assignment.asks, page.trace
    steps = list(step_parts(trace))
    return {
        **_questions(key, page.assignment.item.key, asks),
        **_run(trace, page.procedures, steps),
        **({"dispute": _shown(map(Part, earlier_answers(page, rubrics)))} if page.disputed else {}),
        **boxes(rubrics, asks, steps),
        # A new round may join a project from an earlier release, whose form lists the calls under the question.
        "calls": [{"value": str(number), "hotkey": NO_HOTKEY} for number in range(1, len(trace.calls) + 1)],
    }


def pair_task_data(
    key: str, item: str, asks: Sequence[str], first: Trace, second: Trace, redact: Sequence[str]
) -> dict[str, Any]:
    """All that Label Studio is given about a pair. It holds no id and no agent version."""
    redactor = Redactor(redact)
    data = _questions(key, item, asks)
    for prefix, trace in (("", redactor.trace(first)), (SECOND_RUN, redactor.trace(second))):
        data |= {prefix + name: shown for name, shown in _run(trace, {}, step_parts(trace)).items()}
    return data


def _questions(key: str, item: str, asks: Sequence[str]) -> dict[str, Any]:
    shown = [{"value": judge, "selected": True, "hotkey": NO_HOTKEY} for judge in asks]
    return {"item": item, "form": key, "asks": " ".join(asks), "questions": shown}


def _run(trace: Trace, procedures: Mapping[str, str], steps: Iterable[Part]) -> dict[str, Any]:
    tools = tools_of(trace) or [Passage("Tools", "No tool schemas were recorded.")]
    return {"brief": _shown(brief_parts(trace, procedures)), "tools": _shown(map(Part, tools)), "steps": _shown(steps)}


def _shown(parts: Iterable[Part]) -> list[dict[str, Any]]:
    return [{**part.passage._asdict(), **_looks(part)} for part in parts]


def _looks(part: Part) -> dict[str, list[str]]:
    """How the form shows a part. It cannot test a field, but it can repeat over a list of one.

    `code` sets the text in fixed width. `folded` hides it behind a button, and `clipped` hides all but its start.
    """
    text = part.passage.text
    lines = sum(1 + len(line) // _LINE_LENGTH for line in text.splitlines())
    button = [f"Show all {len(text):,} characters"]
    if part.kind == "background" and lines > _MOST_LINES_OF_OPEN_BACKGROUND:
        return {"folded": button}
    if part.kind == "result" and lines > _MOST_LINES_OF_WHOLE_RESULT:
        return {"code": [""], "clipped": button}
    return {"code": [""]} if part.kind in {"call", "result"} else {}
