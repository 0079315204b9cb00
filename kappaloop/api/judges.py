"""Defining a judge in code, and keeping it in the project like one that was written in YAML."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import yaml

from kappaloop.core.arguments import OneOrMore, PathLike, checks_arguments, several
from kappaloop.core.digest import digest
from kappaloop.core.errors import InputError, excerpt
from kappaloop.files.cells import identifier
from kappaloop.files.documents import read_yaml, validate
from kappaloop.files.text import read_text, write_text
from kappaloop.judges.defining import JudgeDefinition, default_template, is_judge_name, is_template_text
from kappaloop.judges.definitions import Catalogue

_HEADER = "# Written by define_judge, which will replace it unless you edit it. Checksum: "


@checks_arguments
def define_judge(
    name: str,
    question: str,
    *,
    levels: Mapping[Any, Any] | Sequence[Any] | None = None,
    pass_level: int | None = None,
    template: PathLike | None = None,
    unit: Literal["trace", "call"] = "trace",
    sees: OneOrMore[str] = ("task", "tools", "steps"),
    requires: OneOrMore[str] = ("steps",),
    settings: Mapping[str, Any] | None = None,
) -> JudgeDefinition:
    """Define a judge to pass to `Project.sweep`, which also saves it as judges/<name>.yaml.

    With only a question, it scores 1 for yes and 0 for no. So word the question such that yes is good.

    Args:
        levels: a description for each score. Higher is better.
        pass_level: the lowest level that passes. Default: the first one above the middle.
        template: Jinja text, or the path of a file that holds it.
        unit: "call" asks the question about each tool call.
        sees: the parts of a run that the judge is shown, of "task", "plan", "tools" and "steps".
        requires: what a run must have for the question to apply, of "plan", "steps", "calls" and "procedure".
        settings: as in a judge's file, such as {"max_tokens": 512}.

    Example:
        polite = define_judge("polite", question="Was the agent polite?")
    """
    if not is_judge_name(identifier(name)):
        raise InputError(f"define_judge(): {name!r} cannot name a judge. Use up to 64 letters, digits and _.")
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
    }
    return validate(JudgeDefinition, given, where="define_judge()")


def save_definition(root: Path, definition: JudgeDefinition) -> None:
    """Write a judge that was defined in code to judges/. A file that a person wrote or edited is never replaced."""
    assert definition.name is not None
    catalogue = Catalogue(root)
    existing = catalogue.file_of(definition.name)
    if existing and not _is_unedited(existing):
        if not _says_the_same(catalogue, Catalogue(root, [definition]), definition.name):
            raise InputError(
                f"{existing} was written or edited by hand, and defines {definition.name} differently. "
                f"To use that file, pass judges=[{definition.name!r}]. To use your definition, delete the file or "
                "choose another name."
            )
        return
    # Every key is written, so that a judge with a built-in one's name inherits nothing from it.
    keys = definition.model_dump(mode="json", exclude={"settings"}, exclude_none=True)
    keys["settings"] = definition.settings.model_dump(mode="json", exclude_unset=True)
    body = yaml.dump(keys, Dumper=_BlockDumper, sort_keys=False, allow_unicode=True, width=120)
    write_text(existing or root / "judges" / f"{definition.name}.yaml", f"{_HEADER}{digest(keys)}\n{body}")


def _says_the_same(one: Catalogue, other: Catalogue, name: str) -> bool:
    first, second = (each.judge(name, "any/model", defaults={}, overrides={}) for each in (one, other))
    return first == second


def _is_unedited(path: Path) -> bool:
    first_line, *others = read_text(path).splitlines() or [""]
    has_own_comment = any(line.startswith("#") for line in others)
    return first_line == _HEADER + digest(read_yaml(path)) and not has_own_comment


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


class _BlockDumper(yaml.SafeDumper):
    """Writes a template line by line, as a person would."""

    def represent_scalar(self, tag: str, value: Any, style: str | None = None) -> yaml.ScalarNode:
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)
