"""The labelling form, built from the rubrics."""

from collections.abc import Callable, Mapping, Sequence
from importlib.resources import files
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from kappaloop.annotation.reading import level_title
from kappaloop.annotation.shown_extras import in_asking_order
from kappaloop.annotation.studio.hotkeys import CANNOT_TELL, NO_HOTKEY, answer_keys
from kappaloop.annotation.studio.marks import Marking, markings, topic_of
from kappaloop.annotation.studio.task_data import SECOND_RUN, extras_field
from kappaloop.core.rubric import Level, Rubric

COMMENT = "comment"
# Every control must name something in the task that it is about.
_SUBJECT = "show_steps"
_RULING = "People disagreed on this run. Your answer is a ruling: it wins over theirs."


def answer_control(judge: str) -> str:
    """The name of the control that holds the answer to a judge's question.

    It has a prefix, because exports mix up a control and a data field that have the same name.
    """
    return f"answer_{judge}"


def label_config(key: str, rubrics: Mapping[str, Rubric], *, adjudication: bool) -> str:
    """The form's XML. It uses only tags that show their text literally and fetch nothing."""
    rubrics = in_asking_order(rubrics)
    root, page = _page(key)
    run, form = _view(page, "kl-trace"), _view(page, "kl-form")
    if adjudication:
        _add_passages(_view(run, "kl-dispute"), "dispute")
        _add_text(_view(form, "kl-notice"), _RULING)
    _add_run(run, "", markings(rubrics))
    _add_questions(form, rubrics, lambda rubric: rubric.best_first)
    return _xml(root)


def pair_config(key: str, rubrics: Mapping[str, Rubric]) -> str:
    """The form for two runs side by side."""
    root, page = _page(key, "kl-pair")
    for title, prefix in (("Run A", ""), ("Run B", SECOND_RUN)):
        run = _view(page, "kl-trace")
        SubElement(_view(run, "kl-title"), "Header", value=title)
        _add_run(run, prefix, [])
    _add_questions(_view(page, "kl-form"), rubrics, lambda rubric: rubric.levels)
    return _xml(root)


def _page(key: str, *classes: str) -> tuple[Element, Element]:
    root = Element("View", className=f"kl-{key}")
    SubElement(root, "Style").text = files(__package__).joinpath("form.css").read_text(encoding="utf-8")
    # This tag takes the focus when a run opens, so the run starts at its top, and Page Down scrolls it.
    SubElement(_view(root, "kl-top"), "Paragraphs", name=_SUBJECT, value="$questions", nameKey="value", textKey="value")
    return root, _view(root, " ".join(["kl-page", *classes]))


def _add_run(parent: Element, prefix: str, marked: Sequence[Marking]) -> None:
    _add_passages(parent, f"{prefix}brief")
    _add_passages(
        SubElement(SubElement(_view(parent, "kl-tools"), "Collapse"), "Panel", value="Tools"), f"{prefix}tools"
    )
    steps = _view(parent, "kl-steps")
    _add_passages(steps, f"{prefix}steps")
    for marking in marked:
        choice = "single" if marking.is_single else "multiple"
        _add_choices(_view(steps, "kl-boxes"), marking.control, choice=choice, value=f"${marking.field}")


def _add_passages(parent: Element, field: str) -> None:
    each = f"${field}[{{{{idx}}}}]"
    passage = _view(SubElement(parent, "Repeater", on=f"${field}"), "kl-passage", style="order: {{idx}}")
    SubElement(passage, "Header", value=f"{each}.heading", size="4")
    _view(SubElement(passage, "Repeater", on=f"{each}.code"), "kl-code")
    for look in ("folded", "clipped"):
        button = _view(SubElement(passage, "Repeater", on=f"{each}.{look}"), f"kl-button kl-{look}")
        SubElement(SubElement(button, "Collapse"), "Panel", value=f"{each}.{look}[0]")
    SubElement(passage, "Header", value=f"{each}.text", size="5")


def _add_questions(form: Element, rubrics: Mapping[str, Rubric], listed: Callable[[Rubric], Sequence[Level]]) -> None:
    # A form cannot test a task's data, but it can test a hidden control that the data preselects.
    _add_choices(_view(form, "kl-hidden"), "shown", choice="multiple", value="$questions")
    keys = answer_keys(rubrics)
    for judge, rubric in rubrics.items():
        question = _view(form, "kl-question", **_when("shown", judge))
        _add_question(question, judge, rubric, listed(rubric), keys[judge])
        if rubric.judged.is_marked:
            _add_checks(question, judge, rubric)
    # With one row, Enter adds the comment to the answers. Until then only Submit would keep it.
    comment = {"placeholder": "Comment (optional)", "rows": "1", "maxSubmissions": "1", "editable": "true"}
    SubElement(_view(form, "kl-comment"), "TextArea", comment, name=COMMENT, toName=_SUBJECT)


def _add_question(
    parent: Element, judge: str, rubric: Rubric, levels: Sequence[Level], keys: Mapping[str, str]
) -> None:
    unit = rubric.judged
    hint = f" Answer {level_title(rubric.best_first[-1])} if any {unit.name} is." if unit.is_marked else ""
    hint += " If one did most to make the run fail, tick it as decisive." if unit.has_decisive else ""
    SubElement(parent, "Header", value=_literal(rubric.question + hint))
    if rubric.has_extras:
        _add_passages(parent, extras_field(judge))
    required = _required("Answer every question, or choose Cannot tell.")
    choices = _add_choices(parent, answer_control(judge), choice="single-radio", **required)
    options = {str(level.score): f"{level_title(level)}: {level.description}" for level in levels}
    for alias, text in {**options, CANNOT_TELL: "Cannot tell"}.items():
        SubElement(choices, "Choice", value=_literal(text), alias=alias, hotkey=keys.get(alias, NO_HOTKEY))


def _add_checks(question: Element, judge: str, rubric: Rubric) -> None:
    """Warn, and refuse to submit, while the worst answer has no tick or the best has one."""
    unit, topic = rubric.judged.name, topic_of(judge)
    worst, best = (SubElement(question, "View", _when(answer_control(judge), str(score))) for score in rubric.scale)
    for marking in markings({judge: rubric}):
        worst = SubElement(worst, "View", visibleWhen="choice-unselected", whenTagName=marking.control)
        ticked = SubElement(best, "View", visibleWhen="choice-selected", whenTagName=marking.control)
        ticked_as = "decisive for" if marking.is_single else "failing on"
        problem = f"A {unit} is ticked as {ticked_as} {topic}. Clear its box, or change the answer."
        _add_refusal(ticked, f"check_ticked_{marking.control}", problem)
    _add_refusal(worst, f"check_unticked_{judge}", f"Tick the box under each {unit} that fails on {topic}.")


def _add_refusal(parent: Element, name: str, problem: str) -> None:
    """Label Studio's only check is that a control is filled in, so the warning comes with one that cannot be."""
    warning = _view(parent, "kl-notice")
    _add_text(warning, problem)
    SubElement(_view(warning, "kl-hidden"), "TextArea", _required(problem), name=name, toName=_SUBJECT)


def _view(parent: Element, classes: str, **attributes: str) -> Element:
    return SubElement(parent, "View", attributes, className=classes)


def _add_text(parent: Element, text: str) -> None:
    SubElement(parent, "Header", value=_literal(text), size="5")


def _add_choices(parent: Element, name: str, **attributes: str) -> Element:
    return SubElement(parent, "Choices", attributes, name=name, toName=_SUBJECT)


def _required(message: str) -> dict[str, str]:
    return {"required": "true", "requiredMessage": message}


def _when(control: str, choice: str) -> dict[str, str]:
    return {"visibleWhen": "choice-selected", "whenTagName": control, "whenChoiceValue": choice}


def _literal(text: str) -> str:
    """Put text on one line, and replace each $ with a look-alike.

    Label Studio reads $ as the start of a field's name, and has no escape for it.
    """
    return " ".join(text.split()).replace("$", "\N{FULLWIDTH DOLLAR SIGN}")


def _xml(root: Element) -> str:
    indent(root)
    return tostring(root, encoding="unicode")
