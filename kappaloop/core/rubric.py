"""The question that a judge and an annotator both answer."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, field_validator, model_validator

from kappaloop.core.digest import digest
from kappaloop.core.trace import Trace
from kappaloop.core.units import CALLS, STEPS, UNITS, JudgedUnit, UnitName

Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
TracePart = Literal["task", "tools", "steps", "plan", "revisions", "expected", "metadata"]


class Frozen(BaseModel):
    """Base of the types that users write by hand: immutable, and a misspelt key is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Level(Frozen):
    """One point on a rubric's scale."""

    score: int
    """Its number. Higher is better."""
    name: Text | None = None
    """A word that may stand for the score in a label, such as `correct`."""
    description: Text
    """What earns it. The judge and annotators read the same text."""

    @field_validator("name", mode="before")
    @classmethod
    def _restore_yes_and_no(cls, name: object) -> object:
        # YAML reads a bare yes or no as a boolean.
        return ("yes" if name else "no") if isinstance(name, bool) else name


class Rubric(Frozen):
    """A question with described levels. Higher is better, and `pass_level` or above passes."""

    question: Text
    """What the judge and the annotator answer."""
    levels: tuple[Level, ...] = Field(min_length=2, max_length=11)
    """The scale, from 2 to 11 levels. It may also be written as a description under each score. Default: 1 for yes
    and 0 for no."""
    pass_level: int
    """The lowest level that passes. Default: the first above the middle, such as 4 of 1 to 5."""
    unit: UnitName = "trace"
    """What the question is asked of. With `call` or `step`, each tool call or agent step is put on the level 0 or 1,
    and a run passes only if all are on 1."""
    sees: tuple[TracePart, ...] = Field(default=("task", "tools", "steps"), min_length=1)
    """The parts of a trace that the judge is shown. `revisions` needs `plan`, and metadata has its own key."""
    requires: tuple[Literal["plan", "steps", "calls", "procedure", "expected"], ...] = ("steps",)
    """A trace that lacks one of these is not applicable. Default: `steps`, and `expected` if the judge sees it."""
    metadata: tuple[Text, ...] = Field(default=(), exclude_if=lambda keys: not keys)
    """The keys of a trace's metadata that the judge is shown."""

    @model_validator(mode="after")
    def _check_scale(self) -> Self:
        names = [level.name.casefold() for level in self.levels if level.name]
        if len(set(self.scale)) < len(self.levels) or len(set(names)) < len(names):
            raise ValueError("each level needs a score and a name of its own")
        if self.pass_level not in self.scale[1:]:
            raise ValueError(f"pass_level must be one of {list(self.scale[1:])}, so that a trace can fail")
        if self.judged.is_marked and (self.scale != (0, 1) or "steps" not in self.sees):
            raise ValueError(f"a rubric with `unit: {self.unit}` has the levels 0 and 1, and sees the steps")
        if "revisions" in self.sees and "plan" not in self.sees:
            raise ValueError("a rubric that sees the `revisions` must see the `plan` too")
        if "expected" in self.requires and "expected" not in self.sees:
            raise ValueError("a rubric that requires the `expected` answer must see it too")
        if "metadata" in self.sees:
            raise ValueError("take `metadata` out of `sees`, and list the keys to show, as in `metadata: [tier]`")
        return self

    @property
    def judged(self) -> JudgedUnit:
        """What the question is asked of."""
        return UNITS[self.unit]

    @property
    def shown(self) -> tuple[TracePart, ...]:
        """Every part of a trace that the question shows."""
        return (*self.sees, "metadata") if self.metadata else self.sees

    @property
    def has_extras(self) -> bool:
        """Whether the verdict rests on something that the trace's hash leaves out."""
        return "expected" in self.sees or bool(self.metadata)

    @property
    def scale(self) -> tuple[int, ...]:
        """The levels' scores, lowest first."""
        return tuple(sorted(level.score for level in self.levels))

    @property
    def best_first(self) -> list[Level]:
        """The levels in the order in which judges and annotators read them."""
        return sorted(self.levels, key=lambda level: -level.score)

    @property
    def version(self) -> str:
        """A hash of the wording that an annotator reads."""
        levels = sorted((level.score, level.name, level.description) for level in self.levels)
        return digest([self.question, levels, self.unit])

    def why_not_applicable(self, trace: Trace, procedure: str | None = None) -> str | None:
        """What the trace lacks for this question, if anything. With no `procedure`, the system prompt is one."""
        is_about_calls = "calls" in self.requires or self.judged is CALLS
        # A chat log with no words is all there was. Spans with none come from tracing that left them out.
        if trace.spans and not trace.has_text and not (is_about_calls and trace.calls):
            return _why_missing(trace, "The trace has no captured text.", "message content")
        if is_about_calls and trace.spans and any(call.span_id and call.arguments is None for call in trace.calls):
            return _why_missing(trace, "A call's arguments were not captured.", "tool content")
        if "plan" in self.requires and trace.plan is None:
            return "The trace has no plan."
        if is_about_calls and not trace.calls:
            return "The trace has no tool call."
        if ("steps" in self.requires or self.judged is STEPS) and not STEPS.markable(trace):
            return "The trace has no step by the agent."
        if "expected" in self.requires and not (trace.expected or "").strip():
            return "The trace has no expected answer."
        if "procedure" in self.requires and not (procedure or trace.instructions):
            return "The trace has no system prompt, and no procedure was given."
        return None

    def level_named(self, name: str) -> int | None:
        """The score of the level with this name, in any letter case."""
        wanted = name.casefold()
        return next((lv.score for lv in self.levels if lv.name and lv.name.casefold() == wanted), None)

    def nearest_level(self, score: float) -> int:
        """Round a fine-grained score to the scale; a score half way goes up."""
        return min(self.scale, key=lambda level: (abs(level - score), -level))


def _why_missing(trace: Trace, lack: str, content: str) -> str:
    kinds = {doubt.kind for doubt in trace.doubts}
    if "unread_content" in kinds:
        return "The log has content in a form that is not read. `kappaloop traces` says where."
    if "cut_span" in kinds:
        return f"{lack} A span dropped attributes, so raise the limits in your tracing."
    return f"{lack} Turn on the recording of {content} in your tracing, or ask for it in the export."
