"""What annotators said about traces."""

import re
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, Self

PLATFORM_ORIGIN = "platform"
_SAMPLE_IN_ORIGIN = re.compile(rf"^(file|ruling|correction|{PLATFORM_ORIGIN}) \d+/")


class AnswerKey(NamedTuple):
    """What identifies an answer in the store. An answer replaces a stored one with the same key."""

    judge: str
    trace_id: str
    trace_hash: str
    origin: str


@dataclass(frozen=True, kw_only=True)
class BaseAnswer:
    """One person's response to one judge's question. It is tied to the trace's content.

    `origin` tells one person's responses from another's, even if `annotator` is learnt later.
    `sample` is set if the response was given to a recorded sample. `seconds` is the time spent on the
    whole trace. An `adjudicated` response settles a disagreement. With `of_pair`, the id and hash are a pair's.
    A `queued` response enters no estimate: a judge was unsure of its trace, or someone picked that on a platform.
    One that `is_correction` takes the place of the earlier ones with its voice, which stay on record. If its giver
    `saw_verdict`, it is not blind, and no decision on a judge rests on it. `revised_at` is when it replaced another
    answer with its key, so that of two stores' versions the later is known. Saving names a pair's runs in `pair_of`.
    """

    trace_id: str
    trace_hash: str
    judge: str
    annotator: str
    origin: str
    source: Literal["import", "label_studio"] = "import"
    comment: str = ""
    sample: int | None = None
    sample_round: int | None = None
    seconds: float | None = None
    updated_at: float | None = None
    adjudicated: bool = False
    of_pair: bool = False
    queued: bool = False
    is_correction: bool = False
    saw_verdict: bool = False
    revised_at: float | None = field(default=None, compare=False)
    pair_of: tuple[str, ...] = field(default=(), compare=False)

    @property
    def key(self) -> AnswerKey:
        return AnswerKey(self.judge, self.trace_id, self.trace_hash, self.origin)

    @property
    def voice(self) -> tuple[object, ...]:
        """Who answered which question about which trace. Of the answers with the same voice, only one can count."""
        return self.judge, self.trace_id, self.trace_hash, self.sample, self.annotator, self.adjudicated

    def in_sample(self, number: int | None, sample_round: int | None = None) -> Self:
        """The same answer, under another sample's number."""
        origin = _SAMPLE_IN_ORIGIN.sub(rf"\1 {number or 0}/", self.origin)
        return replace(self, sample=number, sample_round=sample_round, origin=origin)


@dataclass(frozen=True, kw_only=True)
class Label(BaseAnswer):
    """An answer on the rubric's scale. It outlives any model or template.

    A graded label has `level`; a plain pass or fail has `passed`. `scale` is the rubric's scale when
    the label was given: a level means nothing on another. A label that `is_repeat` joined its sample when a file
    was imported again, so nobody gave it for that sample. `decisive_step` is one of the `wrong_steps`. A fail that
    marks no call or step is a label of the run only. `extras_key` stands for the expected answer and metadata that
    its question showed.
    """

    rubric_version: str
    scale: tuple[int, ...]
    level: int | None = None
    passed: bool | None = None
    wrong_calls: tuple[int, ...] = ()
    wrong_steps: tuple[int, ...] = ()
    decisive_step: int | None = None
    is_repeat: bool = False
    extras_key: str | None = None

    @property
    def content(self) -> "Label":
        """What was said, whichever sample it counts for."""
        return replace(self, origin="", sample=None, sample_round=None, is_repeat=False, rubric_version="")

    @property
    def said(self) -> str:
        """The answer in a few words."""
        score = ("pass" if self.passed else "fail") if self.level is None else str(self.level)
        marks = {"calls": self.wrong_calls, "steps": self.wrong_steps, "decisive": [self.decisive_step]}
        listed = [f"{name} {' '.join(map(str, numbers))}" for name, numbers in marks.items() if any(numbers)]
        return f"{score} ({', '.join(listed)})" if listed else score

    def passes(self, pass_level: int) -> bool:
        return bool(self.passed) if self.level is None else self.level >= pass_level

    def as_pass_or_fail(self, pass_level: int) -> "Label":
        return replace(self, level=None, passed=self.passes(pass_level))


@dataclass(frozen=True, kw_only=True)
class Abstention(BaseAnswer):
    """A trace that someone saw and did not score. It is counted, and enters no estimate."""

    why: Literal["skipped", "cannot_tell", "withdrawn"]

    @property
    def said(self) -> str:
        return self.why.replace("_", " ")


Answer = Label | Abstention
