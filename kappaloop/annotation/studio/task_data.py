"""The task that fills the form for one trace or pair."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import Any

from kappaloop.annotation.reading import (
    Page,
    Part,
    Passage,
    brief_parts,
    earlier_answers,
    extra_kind,
    extras_of,
    step_parts,
    tools_of,
)
from kappaloop.annotation.shown_extras import in_asking_order
from kappaloop.annotation.studio.hotkeys import NO_HOTKEY
from kappaloop.annotation.studio.marks import boxes
from kappaloop.core.digest import digest
from kappaloop.core.redaction import Redactor
from kappaloop.core.rubric import Rubric
from kappaloop.core.trace import Trace

SECOND_RUN = "other_"
_LINE_LENGTH = 90
_MOST_LINES_OF_OPEN_BACKGROUND = 6
_MOST_LINES_OF_WHOLE_RESULT = 80


def extras_field(judge: str) -> str:
    """The field with the extras that a judge's question shows. Its name must be ASCII, which a judge's need not be."""
    return f"extras_{digest(judge)[:8]}"


def extras_key_field(judge: str) -> str:
    return f"{extras_field(judge)}_key"


def task_data(key: str, page: Page, rubrics: Mapping[str, Rubric]) -> dict[str, Any]:
    """All that Label Studio is given about a trace. Every account there can read all of it."""
    asks, trace = page.assignment.asks, page.trace
    steps = list(step_parts(trace))
    return {
        **_questions(key, page.assignment.item.key, asks),
        **_run(trace, page.procedures, steps),
        **({"dispute": _shown(map(Part, earlier_answers(page, rubrics)))} if page.disputed else {}),
        **boxes(in_asking_order(rubrics), asks, steps),
        **{
            extras_field(judge): _shown(page.extras_for(judge))
            for judge, rubric in rubrics.items()
            if rubric.has_extras
        },
        **{extras_key_field(judge): shown for judge, shown in page.extras_keys.items()},
        # A new round may join a project from an earlier release, whose form lists the calls under the question.
        "calls": [{"value": str(number), "hotkey": NO_HOTKEY} for number in range(1, len(trace.calls) + 1)],
    }


def pair_task_data(
    key: str, item: str, asks: Mapping[str, Rubric], first: Trace, second: Trace, redact: Sequence[str]
) -> dict[str, Any]:
    """All that Label Studio is given about a pair. It holds no id and no agent version.

    `asks` has each judge's own rubric, which says what it sees.
    """
    redactor = Redactor(redact)
    data = _questions(key, item, list(asks))
    for prefix, trace in (("", first), (SECOND_RUN, second)):
        redacted = redactor.trace(trace)
        run = _run(redacted, {}, step_parts(redacted))
        extras = [extras_of(trace, rubric, redactor) for rubric in asks.values()]
        run["brief"] += _shown(Part(each, extra_kind(each, extras)) for each in dict.fromkeys(chain(*extras)))
        data |= {prefix + name: shown for name, shown in run.items()}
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
    if part.kind == "spoiler":
        return {"folded": ["Answer the other questions first, then open this"]}
    if part.kind == "background" and lines > _MOST_LINES_OF_OPEN_BACKGROUND:
        return {"folded": button}
    if part.kind == "result" and lines > _MOST_LINES_OF_WHOLE_RESULT:
        return {"code": [""], "clipped": button}
    return {"code": [""]} if part.kind in {"call", "result"} else {}
