"""The labelling form, built from the rubrics, and the task that fills it for one trace or pair."""

from collections.abc import Callable, Mapping, Sequence
from importlib.resources import files
from typing import Any
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from kappaloop.annotation.reading import Page, Passage, brief_of, level_title, steps_of, tools_of
from kappaloop.core.redaction import Redactor
from kappaloop.core.rubric import Level, Rubric
from kappaloop.core.trace import Trace

CANNOT_TELL = "cannot_tell"
COMMENT = "comment"
_SECOND_RUN = "other_"
# A row of the keyboard for each question.
_ROWS = ("1234567890", "qwertyuiop", "asdfghjkl", "zxcvbnm")
_HOTKEY_ROWS = [[f"{held}{key}" for key in row] for held in ("", "shift+") for row in _ROWS]
# Label Studio hands a free key to any choice that has none, even a hidden one.
_NO_HOTKEY = "f19"


def answer_control(judge: str) -> str:
    """The name of the control that holds the answer to a judge's question.

    It has a prefix, because exports mix up a control and a data field that have the same name.
    """
    return f"answer_{judge}"


def calls_control(judge: str) -> str:
    return f"wrong_calls_{judge}"


def label_config(key: str, rubrics: Mapping[str, Rubric], *, adjudication: bool) -> str:
    """The form's XML. It uses only tags that show their text literally and fetch nothing."""
    root, page = _page(key)
    trace = SubElement(page, "View", className="kl-trace")
    if adjudication:
        _add_passages(trace, "dispute")
    _add_run(trace)
    return _with_questions(root, page, rubrics, lambda rubric: rubric.best_first)


def pair_config(key: str, rubrics: Mapping[str, Rubric]) -> str:
    """The form for two runs side by side."""
    root, page = _page(key, "kl-pair")
    for title, prefix in (("Run A", ""), ("Run B", _SECOND_RUN)):
        run = SubElement(page, "View", className="kl-trace")
        SubElement(run, "Header", value=title)
        _add_run(run, prefix)
    return _with_questions(root, page, rubrics, lambda rubric: rubric.levels)


def task_data(key: str, page: Page) -> dict[str, Any]:
    """All that Label Studio is given about a trace. Every account there can read all of it."""
    return {
        **_questions(key, page.assignment.item.key, page.assignment.asks),
        **_run(page.brief, page.tools, page.steps),
        **({"dispute": _dialogue(page.dispute)} if page.dispute else {}),
        "calls": [{"value": str(number), "hotkey": _NO_HOTKEY} for number in range(1, page.call_count + 1)],
    }


def pair_task_data(
    key: str, item: str, asks: Sequence[str], first: Trace, second: Trace, redact: Sequence[str]
) -> dict[str, Any]:
    """All that Label Studio is given about a pair. It holds no id and no agent version."""
    redactor = Redactor(redact)
    data = _questions(key, item, asks)
    for prefix, trace in (("", redactor.trace(first)), (_SECOND_RUN, redactor.trace(second))):
        data |= _run(brief_of(trace), tools_of(trace), list(steps_of(trace)), prefix)
    return data


def _questions(key: str, item: str, asks: Sequence[str]) -> dict[str, Any]:
    shown = [{"value": judge, "selected": True, "hotkey": _NO_HOTKEY} for judge in asks]
    return {"item": item, "form": key, "asks": " ".join(asks), "questions": shown}


def _run(brief: list[Passage], tools: list[Passage], steps: list[Passage], prefix: str = "") -> dict[str, Any]:
    parts = {"brief": brief, "tools": tools or [Passage("Tools", "No tool schemas were recorded.")], "steps": steps}
    return {f"{prefix}{name}": _dialogue(passages) for name, passages in parts.items()}


def _page(key: str, *classes: str) -> tuple[Element, Element]:
    root = Element("View", className=f"kl-{key}")
    SubElement(root, "Style").text = files(__package__).joinpath("form.css").read_text(encoding="utf-8")
    return root, SubElement(root, "View", className=" ".join(["kl-page", *classes]))


def _add_run(parent: Element, prefix: str = "") -> None:
    _add_passages(parent, f"{prefix}brief")
    _add_passages(SubElement(SubElement(parent, "Collapse"), "Panel", value="Tools"), f"{prefix}tools")
    _add_passages(parent, f"{prefix}steps")


def _with_questions(
    root: Element, page: Element, rubrics: Mapping[str, Rubric], listed: Callable[[Rubric], Sequence[Level]]
) -> str:
    form = SubElement(page, "View", className="kl-form")
    # A form cannot test a task's data, but it can test a hidden control that the data preselects.
    hidden = SubElement(form, "View", className="kl-hidden")
    SubElement(hidden, "Choices", name="shown", toName="show_steps", choice="multiple", value="$questions")
    rows = list(_HOTKEY_ROWS)
    for judge, rubric in rubrics.items():
        row = next((row for row in rows if _hotkeys(rubric.scale, row)), [])
        rows = [other for other in rows if other is not row]
        _add_question(SubElement(form, "View", _when("shown", judge)), judge, rubric, listed(rubric), row)
    comment = {"placeholder": "Comment (optional)", "maxSubmissions": "1", "showSubmitButton": "false"}
    SubElement(form, "TextArea", comment, name=COMMENT, toName="show_steps", rows="2", editable="true")
    indent(root)
    return tostring(root, encoding="unicode")


def _dialogue(passages: Sequence[Passage]) -> list[dict[str, str]]:
    return [passage._asdict() for passage in passages]


def _add_passages(parent: Element, field: str) -> None:
    SubElement(parent, "Paragraphs", name=f"show_{field}", value=f"${field}", layout="dialogue", nameKey="heading")


def _add_question(parent: Element, judge: str, rubric: Rubric, levels: Sequence[Level], row: Sequence[str]) -> None:
    hint = f" Answer {level_title(rubric.best_first[-1])} if any call is." if rubric.unit == "call" else ""
    SubElement(parent, "Header", value=_literal(rubric.question + hint))
    choices = SubElement(parent, "Choices", name=answer_control(judge), toName="show_steps", choice="single-radio")
    choices.attrib |= {"required": "true", "requiredMessage": "Answer every question, or choose Cannot tell."}
    hotkeys = _hotkeys(rubric.scale, row)
    options = {str(level.score): f"{level_title(level)}: {level.description}" for level in levels}
    for alias, text in {**options, CANNOT_TELL: "Cannot tell"}.items():
        SubElement(choices, "Choice", value=_literal(text), alias=alias, hotkey=hotkeys.get(alias, _NO_HOTKEY))
    if rubric.unit == "call":
        wrong = SubElement(parent, "View", _when(answer_control(judge), "0"), className="kl-calls")
        SubElement(wrong, "Header", value="Which calls?")
        options = {"choice": "multiple", "showInline": "true", "value": "$calls"}
        SubElement(wrong, "Choices", options, name=calls_control(judge), toName="show_steps")


def _hotkeys(scale: Sequence[int], row: Sequence[str]) -> dict[str, str]:
    """Give each answer a hotkey from one row of the keyboard, or none if they do not fit the row.

    Keys run from the worst level to the best. On the row of digits, each level gets its own digit.
    """
    levels = list(map(str, scale))
    if row and row[0].isdigit():
        row = [*levels, *(key for key in reversed(row) if key not in levels)] if set(levels) < set(row) else []
    return dict(zip([*levels, CANNOT_TELL], row, strict=False)) if len(row) > len(levels) else {}


def _when(control: str, choice: str) -> dict[str, str]:
    return {"visibleWhen": "choice-selected", "whenTagName": control, "whenChoiceValue": choice}


def _literal(text: str) -> str:
    """Put text on one line, and replace each $ with a look-alike.

    Label Studio reads $ as the start of a field's name, and has no escape for it.
    """
    return " ".join(text.split()).replace("$", "\N{FULLWIDTH DOLLAR SIGN}")
