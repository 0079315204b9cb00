"""One judge's definition, as a user writes it in YAML or in Python."""

import re
from collections.abc import Mapping
from typing import Any, NoReturn

from pydantic import Field, field_validator, model_validator

from kappaloop.core.errors import InputError
from kappaloop.core.judge import Judge, Settings
from kappaloop.core.rubric import Level, Rubric, Text
from kappaloop.core.units import RUN, UNITS
from kappaloop.files.text import read_text
from kappaloop.prompts.rendering import BUILTIN_TEMPLATES


class JudgeDefinition(Rubric):
    """A judge without a model: its rubric, its template and its own settings. Only the question must be given.

    Its file is `judges/NAME.yaml`. A file under a built-in judge's name inherits the keys that it leaves out. Of the
    judges that run only on request, a file with both `question` and `levels` inherits none.
    """

    name: str | None = None
    """The judge's name. In a file, it must be that of the file."""
    template: str | None = None
    """A file in prompts/, or the Jinja text itself. It runs in Jinja's sandbox, where an unknown variable is an
    error. `--swap` needs one that lists `levels`. Default: prompts/NAME.j2, or else the run, the question and the
    levels."""
    settings: Settings = Settings()
    """The judge's own settings, which beat the config's."""
    reworded_from: tuple[Text, ...] = ()
    """Earlier wordings of the question, whose labels still count."""
    earlier_levels: tuple[tuple[Level, ...], ...] = Field(default=(), exclude_if=lambda sets: not sets)
    """Earlier sets of levels that meant something else, word for word. Their labels count as pass or fail."""

    @field_validator("reworded_from", "metadata", mode="before")
    @classmethod
    def _allow_one_text(cls, given: Any) -> Any:
        return [given] if isinstance(given, str) else given

    @field_validator("earlier_levels", mode="before")
    @classmethod
    def _allow_descriptions_under_scores(cls, given: Any) -> Any:
        return list(map(_listed, given)) if isinstance(given, list | tuple) else given

    @model_validator(mode="before")
    @classmethod
    def _fill_in_defaults(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        levels = _listed(given.get("levels"))
        if levels is None:
            levels = UNITS.get(str(given.get("unit")), RUN).yes_or_no
        if not isinstance(levels, list | tuple) or len(levels) < 2 or any(isinstance(x, str | int) for x in levels):
            raise ValueError(
                "levels: give two or more, each with a score and a description, as in {1: 'Rude.', 2: 'Polite.'}"
            )
        pass_level = given.get("pass_level")
        sees = given.get("sees")
        return {
            **({"requires": ["steps", "expected"]} if isinstance(sees, list | tuple) and "expected" in sees else {}),
            **given,
            "levels": levels,
            "pass_level": _above_the_middle(levels) if pass_level is None else pass_level,
        }

    @property
    def rubric(self) -> Rubric:
        return Rubric(**{key: getattr(self, key) for key in Rubric.model_fields})

    @property
    def earlier_versions(self) -> dict[str, int]:
        """The version of each rubric that had `earlier_levels`, with the position of its levels in that list."""
        return {
            self.rubric.model_copy(update={"question": question, "levels": levels}).version: position
            for position, levels in enumerate(self.earlier_levels)
            for question in (self.question, *self.reworded_from)
        }

    @property
    def inline_template(self) -> str | None:
        """The template's text, if the definition holds it and does not name a file."""
        return self.template if self.template and is_template_text(self.template) else None

    def describes(self, judge: Judge) -> bool:
        """Whether a judge was built from this definition, and not from another of the same name."""
        return (judge.name, judge.rubric, judge.template) == (self.name, self.rubric, self.inline_template)

    def __call__(self, *arguments: object, **named: object) -> NoReturn:
        raise InputError(
            f"{self.name} is only a definition, with no model or threshold yet. Pass it to project.sweep(), "
            f"and after calibration call project.judge({self.name!r})."
        )

    def __repr__(self) -> str:
        scale = ", ".join(map(str, self.scale))
        return f"JudgeDefinition({self.name}: {self.question!r}, levels {scale}, passing from {self.pass_level})"


def is_template_text(template: str) -> bool:
    """Whether this is Jinja text, and not the name of a file."""
    return bool(re.search(r"\{[{%]|\n", template))


def is_judge_name(name: str) -> bool:
    return bool(re.fullmatch(r"\w{1,64}", name))


def default_template(unit: str) -> str:
    """The template of a judge that has none of its own: the run, the question and the levels."""
    return read_text(BUILTIN_TEMPLATES / "default" / f"{unit}.j2").strip()


def _listed(levels: Any) -> Any:
    """Levels as a list, if they were written as a description under each score."""
    if isinstance(levels, Mapping):
        return [{"score": score, "description": text} for score, text in levels.items()]
    return levels


def _above_the_middle(levels: Any) -> int:
    """The lowest score in the upper half of the scale, such as 4 of 1 to 5."""
    try:
        scores = sorted(int(level["score"]) for level in levels)
        return scores[(len(scores) + 1) // 2]
    except (TypeError, KeyError, ValueError, IndexError):
        return 0  # The levels are wrong, and checking them says how.
