"""A sample from which runs were forgotten."""

from bisect import bisect_left
from collections.abc import Container
from dataclasses import replace

from kappaloop.core.sample import Sample


def without_runs(sample: Sample, ids: Container[str]) -> Sample:
    """The sample without these runs. Every other run keeps its key, its round, its stratum and its place in line."""
    gone = [position for position, member in enumerate(sample.members) if member.trace_id in ids]
    drawn = bisect_left(gone, sample.size)
    return replace(
        sample,
        members=tuple(member for member in sample.members if member.trace_id not in ids),
        rounds=tuple(end - bisect_left(gone, end) for end in sample.rounds),
        forgotten=(sample.forgotten[0] + drawn, sample.forgotten[1] + len(gone) - drawn),
    )


def loss_notes(sample: Sample | None) -> list[str]:
    if sample is None or sample.is_queue or not any(sample.forgotten):
        return []
    return [loss_note(sample.number, *sample.forgotten)]


def loss_note(number: int, drawn: int, others: int) -> str:
    """What a sample is still good for, once it has lost so many drawn runs and others."""
    note = (
        f"Sample {number} is without {drawn + others:,} forgotten runs, {drawn:,} of them drawn, and stands only for "
        "the runs that remain."
    )
    if not drawn:
        return note
    return f"{note} If they were chosen for how they were labelled, it is biased: run `kappaloop sample --new`."
