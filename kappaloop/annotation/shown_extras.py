"""Tying a label to the expected answer and metadata that stood beside its question.

Those are no part of a trace's hash, so a label keeps a hash of its own of them.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

from kappaloop.annotation.intake import Intake
from kappaloop.core.extras import extras_hash
from kappaloop.core.label import Answer, Label
from kappaloop.core.rubric import Rubric
from kappaloop.core.trace import Trace

EXTRAS_KEY = "extras_key"


def extras_key(rubric: Rubric, trace: Trace | None) -> str | None:
    """What stands for the extras that this question shows of the run. None if it shows none."""
    # The letter keeps a spreadsheet from reading the key as a number.
    return f"x{whole[:8]}" if trace and (whole := extras_hash(rubric, trace)) else None


def in_asking_order(rubrics: Mapping[str, Rubric]) -> dict[str, Rubric]:
    """The questions that show extras come last, so that the others are answered without them, as their judges do."""
    return dict(sorted(rubrics.items(), key=lambda each: ("expected" in each[1].sees, len(each[1].metadata))))


def still_valid(
    answers: Iterable[Answer], rubrics: Mapping[str, Rubric], read_trace: Callable[[str], Trace | None]
) -> list[Answer]:
    """The answers, without the labels that were given beside other extras than their run has now."""

    def is_outdated(label: Label) -> bool:
        rubric = rubrics.get(label.judge)
        trace = read_trace(label.trace_id) if rubric and label.extras_key else None
        if not (rubric and trace and trace.hash == label.trace_hash):
            return False
        return extras_key(rubric, trace) not in (None, label.extras_key)

    return [each for each in answers if not (isinstance(each, Label) and is_outdated(each))]


def keep_stored_keys(intake: Intake, stored: Sequence[Answer]) -> None:
    """Let a label that only repeats a stored one keep its key, or importing an old file again would renew it."""

    def content(label: Label) -> tuple[object, ...]:
        return label.judge, label.trace_id, label.trace_hash, label.annotator, label.adjudicated, label.said

    keys = {
        content(each): each.extras_key
        for each in stored
        if isinstance(each, Label) and each.extras_key and not each.is_correction
    }
    intake.answers = [
        replace(each, extras_key=keys.get(content(each), each.extras_key))
        if isinstance(each, Label) and each.key in intake.found_by_id
        else each
        for each in intake.answers
    ]
