"""Defining a judge in code."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from kappaloop.core.arguments import OneOrMore, PathLike, checks_arguments, several
from kappaloop.core.errors import InputError, excerpt
from kappaloop.core.units import UnitName
from kappaloop.files.cells import identifier
from kappaloop.files.documents import validate
from kappaloop.files.text import read_text
from kappaloop.judges.defining import JudgeDefinition, default_template, is_judge_name, is_template_text
from kappaloop.judges.definitions import BUILTIN_JUDGES


@checks_arguments
def define_judge(
    name: str,
    question: str,
    *,
    levels: Mapping[Any, Any] | Sequence[Any] | None = None,
    pass_level: int | None = None,
    template: PathLike | None = None,
    unit: UnitName = "trace",
    sees: OneOrMore[str] = ("task", "tools", "steps"),
    requires: OneOrMore[str] | None = None,
    settings: Mapping[str, Any] | None = None,
    reworded_from: OneOrMore[str] = (),
    metadata: OneOrMore[str] = (),
) -> JudgeDefinition:
    """Define a judge to pass to `Project.sweep`, which also saves it as judges/<name>.yaml.

    With only a question, it scores 1 for yes and 0 for no. So word the question such that yes is good.

    The keywords are [the keys of a judge's file](config.md#a-judge). The names of the four default judges are taken.

    Args:
        levels: a description for each score. Higher is better.
        pass_level: the lowest level that passes. Default: the first one above the middle.
        template: Jinja text, or the path of a file that holds it. prompts/ is not searched.
        unit: "call" asks the question about each tool call, and "step" about each of the agent's steps.
        sees: the parts of a run that the judge is shown, of "task", "tools", "steps", "plan", "revisions" and
            "expected", which is the expected answer.
        requires: what a run must have for the question to apply, of "plan", "steps", "calls", "procedure" and
            "expected". Default: steps, and a plan or an expected answer if the judge sees it.
        settings: as in a judge's file, such as {"max_tokens": 512}.
        reworded_from: earlier wordings of this same question, so that the labels given to them still count.
        metadata: the keys of a run's metadata that the judge is shown.

    Example:
        polite = define_judge("polite", question="Was the agent polite?")
    """
    if not is_judge_name(identifier(name)):
        raise InputError(f"define_judge(): {name!r} cannot name a judge. Use up to 64 letters, digits and _.")
    if identifier(name) in BUILTIN_JUDGES:
        raise InputError(
            f"define_judge(): {name!r} is a built-in judge, which this would replace. Choose another name, or to "
            f"adjust the built-in one, put the keys that change in judges/{identifier(name)}.yaml."
        )
    if requires is None:
        requires = [part for part in ("plan", "steps", "expected") if part == "steps" or part in several(sees)]
    given = {
        "name": identifier(name),
        "question": question,
        "levels": levels,
        "pass_level": pass_level,
        "template": _template_text(template, unit),
        "unit": unit,
        "sees": several(sees),
        "requires": several(requires),
        "settings": settings or {},
        "reworded_from": several(reworded_from),
        "metadata": several(metadata),
    }
    return validate(JudgeDefinition, given, where="define_judge()")


def _template_text(template: PathLike | None, unit: str) -> str:
    if template is None:
        return default_template(unit)
    if isinstance(template, str) and is_template_text(template):
        return template.strip()
    if not os.path.isfile(template):  # noqa: PTH113 (Path.is_file raises if the text is too long for a name.)
        raise InputError(
            f"define_judge(): `template` is Jinja text that shows the run with {{{{ trace }}}}, or the path of a file. "
            f"{excerpt(str(template))} is neither."
        )
    text = read_text(Path(template)).strip()
    if not is_template_text(text):
        raise InputError(f"{template} never shows the run. Start it with {{{{ trace }}}}.")
    return text
