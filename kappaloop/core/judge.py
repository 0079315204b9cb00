"""A judge is data: a rubric, a template, a model and settings."""

import re
from functools import cached_property
from typing import Literal

from pydantic import Field, field_validator

from kappaloop.core.digest import digest
from kappaloop.core.lessons import Lessons
from kappaloop.core.rubric import Frozen, Rubric, Text
from kappaloop.core.verdict import Verdict

LOCAL_PREFIX = "local/"
# A model of which there are only replies in a file, and which no request can reach.
RECORDED_PREFIX = "recorded/"

# What code adds to a template: the text around it, how a long run is shortened or split, and the reply's schema.
# Calibrations rest on that, so a change needs a new number, and the earlier ones keep working as they did.
PromptFormat = Literal[1, 2]
PROMPT_FORMAT: PromptFormat = 2
ModelDefault = Literal["temperature", "max_tokens"]
MODEL_DEFAULTS: tuple[ModelDefault, ...] = ("temperature", "max_tokens")


class Settings(Frozen):
    """How a judge is asked. Every field is part of its fingerprint."""

    temperature: float | None = Field(default=0.0, ge=0)
    """The model's temperature. `null` leaves it out of the request. Default: 0, or none for a model that thinks."""
    max_tokens: int = Field(default=2048, ge=16)
    """The most tokens in a reply. It is doubled, at most twice, when a reply is cut off. Default: 2,048, or 16,384
    for a model that thinks."""
    reasoning_effort: Text | None = None
    """How hard the model thinks, such as `medium`. It is never dropped: if the model refuses it, the sweep stops."""
    max_trace_chars: int = Field(default=200_000, ge=500)
    """A trace with more characters than this is shortened. Default: 200,000, or 12,000 for a local model."""
    score_only: bool = False
    """Ask for one token and no reason, and score the mean level under its probabilities. Levels must lie from 0 to
    9, and a judge of steps refuses it."""
    reference: bool = False
    """Show the judge each trace's reference calls."""
    procedure: Text | None = None
    """The text of a procedure to hold runs against. Annotators of a sample see it too, and those of pairs do not."""
    redact: tuple[str, ...] = ()
    """Regular expressions whose matches are hidden from models and annotators. They are tried on each text, and on
    each key and value of a call's arguments. A judge's own add to the project's. One that takes over about five
    seconds on a trace stops the command."""

    @field_validator("redact")
    @classmethod
    def _check_patterns(cls, patterns: tuple[str, ...]) -> tuple[str, ...]:
        for pattern in patterns:
            # In double quotes, YAML turns \b into a backspace, and the pattern would then hide nothing.
            if "\b" in pattern:
                raise ValueError(f"{pattern!r} holds a backspace. Write the pattern in single quotes")
            try:
                re.compile(pattern)
            except re.error as error:
                raise ValueError(f"{pattern!r} is not a regular expression ({error}). Correct it") from None
        return tuple(sorted(set(patterns)))


class Question(Frozen):
    """One judge's part of a fused prompt."""

    name: str
    rubric: Rubric
    template: str
    lessons: Lessons | None = None


class PlanFinder(Frozen):
    """The model and the prompt that point out a plan where no rule finds one."""

    model: str
    template: str


class Judge(Frozen):
    """Everything that decides a verdict, apart from the trace.

    `fused` lists the questions that are put in one call, its own among them. `model_defaults` names the settings that
    nobody chose, and that therefore follow what the model needs.
    """

    name: str
    rubric: Rubric
    template: str
    model: str
    settings: Settings = Settings()
    prompt_format: PromptFormat = 1
    model_defaults: tuple[ModelDefault, ...] = Field(default=(), exclude_if=lambda names: not names)
    fused: tuple[Question, ...] = ()
    lessons: Lessons | None = None
    plan_finder: PlanFinder | None = Field(default=None, exclude_if=lambda finder: finder is None)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the whole judge. The endpoint and the key are no part of it."""
        # Leaving defaults out keeps stored fingerprints valid when a setting is added.
        return digest(self.model_dump(mode="json", exclude_defaults=True))

    @cached_property
    def wording(self) -> str:
        """A hash of all that people write to steer the judge. Its model and its other settings are no part of it."""
        written = self.model_dump(mode="json", exclude_defaults=True, include={"rubric", "template", "lessons"})
        return digest([written, self.settings.procedure])

    @cached_property
    def fused_judges(self) -> "tuple[Judge, ...]":
        """A judge for each fused question, as it would be asked alone."""
        shared = {name: getattr(self, name) for name in ("model", "settings", "prompt_format", "model_defaults")}
        return tuple(Judge(**dict(each), **shared) for each in self.fused)

    def changed(self, **fields: object) -> "Judge":
        """A copy with these fields changed. Unlike `model_copy`, it does not carry over the cached fingerprint."""
        return Judge.model_validate({name: getattr(self, name) for name in Judge.model_fields} | fields)

    @property
    def variant(self) -> str:
        """What tells this judge from others of its name. A later sweep of a variant takes the earlier one's place."""
        return f"{self.model} (fused)" if self.fused else self.model

    @property
    def rubric_threshold(self) -> float:
        """The rubric's own pass rule as a threshold. A fine-grained score passes if it rounds to a pass."""
        level = self.rubric.pass_level
        below = max(each for each in self.rubric.scale if each < level)
        return (below + level) / 2 if self.settings.score_only else float(level)

    def passes_rubric(self, verdict: Verdict) -> bool:
        """Whether the verdict passes by the rubric's own rule, with no calibration. False where there is no score."""
        if (marks := verdict.marks).answered:
            return not marks.wrong
        return verdict.score is not None and verdict.score >= self.rubric_threshold

    @property
    def is_local(self) -> bool:
        """Whether the model runs in this process."""
        return self.model.startswith(LOCAL_PREFIX)
