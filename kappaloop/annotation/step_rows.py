"""Tables with a row for each step: one person's rows on a run make one label."""

from dataclasses import dataclass, field, replace

from kappaloop.annotation.marking import BadAnswerError, numbers_in
from kappaloop.core.errors import excerpt
from kappaloop.core.label import Answer, Label
from kappaloop.core.trace import Trace
from kappaloop.core.units import STEPS


@dataclass
class StepRows:
    """One person's answer on each step of a run. `first_row` is the index of the first of them in the table."""

    first_row: int
    steps: tuple[int, ...]
    answers: dict[int, Answer] = field(default_factory=dict)

    def add(self, cell: str, answer: Answer, trace: Trace) -> None:
        numbers = numbers_in(cell, "step", STEPS, trace)
        if len(numbers) != 1:
            raise BadAnswerError("step", f"{excerpt(cell)} is not one step. Write a row for each.")
        (step,) = numbers
        if self.answers.setdefault(step, answer).said != answer.said:
            raise BadAnswerError("score", f"{answer.annotator} labels step {step} differently further up. Keep one.")
        if len({each.decisive_step for each in self._labels().values()} - {None}) > 1:
            raise BadAnswerError("decisive_step", "an earlier row names another decisive step. Keep one.")

    def label(self) -> Label | None:
        """A fail if any step is wrong, and a pass if every step is right. Otherwise it is not known."""
        labels = self._labels()
        failed = {step: each for step, each in labels.items() if not each.passed}
        if not (failed or set(labels) == set(self.steps)):
            return None
        return replace(
            next(iter((failed or labels).values())),
            wrong_steps=tuple(sorted(set(failed).union(*(each.wrong_steps for each in failed.values())))),
            decisive_step=next(filter(None, (each.decisive_step for each in failed.values())), None),
            comment="\n".join(f"Step {step}: {each.comment}" for step, each in labels.items() if each.comment),
        )

    def _labels(self) -> dict[int, Label]:
        return {step: each for step, each in sorted(self.answers.items()) if isinstance(each, Label)}
