"""Count a sample's open disagreements, and name the command that gets them settled."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from kappaloop.annotation.assignments import disputes
from kappaloop.annotation.consensus import one_each
from kappaloop.core.label import Abstention, Answer
from kappaloop.core.sample import Sample
from kappaloop.store.store import TraceEntry


@dataclass(frozen=True, kw_only=True)
class OpenDisputes:
    """The questions of one sample on which annotators disagree, with no ruling.

    The `waiting` ones have been before no adjudicator. On the `undecided` ones, an adjudicator could not tell or took
    the ruling back. Label Studio holds those tasks as finished, so only a sheet can ask them again.
    """

    sample: int
    waiting: int
    undecided: int

    def advice(self) -> Iterator[str]:
        which = f"--adjudicate --sample {self.sample}"
        if self.waiting:
            yield f"Disagreements that wait for a ruling: {self.waiting}. To send them: kappaloop labels push {which}"
        if self.undecided:
            yield (
                f"Disagreements that the adjudicator left undecided: {self.undecided}. They count by the annotators' "
                f"own labels. To ask someone else: kappaloop labels export rulings.xlsx {which}"
            )


def open_disputes(
    samples: Sequence[Sample], answers: Sequence[Answer], entries: Sequence[TraceEntry]
) -> list[OpenDisputes]:
    """Count them for each sample that has any. A trace that was replaced cannot be shown, and is left out."""
    current = {(entry.id, entry.hash) for entry in entries}
    given_up = {
        (answer.sample, answer.trace_id, answer.judge)
        for answer in one_each(answer for answer in answers if answer.adjudicated)
        if isinstance(answer, Abstention) and answer.why != "skipped"
    }
    found = []
    for sample in samples:
        questions = {
            (sample.number, each.item.member.trace_id, judge)
            for each in disputes(sample, answers)
            if (each.item.member.trace_id, each.item.member.trace_hash) in current
            for judge in each.asks
        }
        if questions:
            undecided = len(questions & given_up)
            found.append(OpenDisputes(sample=sample.number, waiting=len(questions) - undecided, undecided=undecided))
    return found
