"""Keeping a correction with the label that it corrects."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from kappaloop.core.digest import digest
from kappaloop.core.label import Answer, AnswerKey, Label


def beside(label: Answer, correction: Answer) -> Answer:
    """The correction, placed so that it takes this label's place."""
    placed = replace(correction.in_sample(label.sample, label.sample_round), queued=label.queued)
    return (
        replace(placed, is_repeat=label.is_repeat) if isinstance(placed, Label) and isinstance(label, Label) else placed
    )


def after_a_verdict(changed: Answer, stored: Mapping[AnswerKey, Answer], now: float) -> Answer:
    """A file's changed answer as a correction that is not blind. The same change always gives the same correction."""
    origin = f"correction {changed.sample or 0}/{digest([changed.annotator, changed.adjudicated, changed.said])[:12]}"
    correction = replace(changed, origin=origin, is_correction=True, saw_verdict=True)
    earlier = stored.get(correction.key)
    return replace(correction, updated_at=earlier.updated_at if earlier else now)


def following(
    incoming: Iterable[Answer], stored: Mapping[AnswerKey, Answer], *, found_by_id: Collection[AnswerKey]
) -> list[Answer]:
    """The corrections to store with these answers, which would otherwise bring a corrected label back.

    That happens when an annotator's name is learnt, and when an old file is imported after a new sample has drawn its
    traces.
    """
    corrections: dict[tuple[object, ...], list[Answer]] = {}
    for answer in stored.values():
        if answer.is_correction:
            corrections.setdefault(answer.voice, []).append(answer)
    corrected = {
        each.content: corrections[each.voice]
        for each in stored.values()
        if isinstance(each, Label) and not each.is_correction and each.voice in corrections
    }
    found: list[Answer] = []
    for answer in incoming:
        if earlier := stored.get(answer.key):
            if earlier.annotator != answer.annotator:
                found += (replace(each, annotator=answer.annotator) for each in corrections.get(earlier.voice, ()))
        elif isinstance(answer, Label) and answer.key in found_by_id:
            found += (beside(answer, each) for each in corrected.get(answer.content, ()))
    return found
