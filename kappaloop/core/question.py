"""The wording that labels were given under."""

from dataclasses import dataclass
from typing import ClassVar, Self

from kappaloop.core.rubric import Level, Rubric


@dataclass(frozen=True, kw_only=True)
class Question:
    """What a rubric's `version` stands for. It is kept with restored labels, whose judge may ask otherwise by now."""

    KIND: ClassVar[str] = "question"

    version: str
    question: str
    levels: tuple[Level, ...]
    unit: str

    @classmethod
    def of(cls, rubric: Rubric) -> Self:
        return cls(version=rubric.version, question=rubric.question, levels=tuple(rubric.best_first), unit=rubric.unit)

    @property
    def key(self) -> str:
        return self.version
