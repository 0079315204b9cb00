"""Two stores' copies of one sample, made into one."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import accumulate

from kappaloop.core.sample import Member, Sample

Run = tuple[str, str]


def joined(one: Sample, other: Sample, current_hashes: Mapping[str, str]) -> Sample:
    """The sample with the members and rounds of both copies, whichever is given first.

    Rounds take members in a fixed order, so the longer draw holds the shorter, and is as valid.
    """
    if one == other:
        return one
    members = {member.as_drawn: member for member in one.members}
    for member in other.members:
        members[member.as_drawn] = _member(members.get(member.as_drawn, member), member, one, current_hashes)
    order, rounds = _queue_order(one, other) if one.is_queue else _draw_order(one, other)
    size = rounds[-1] if rounds else 0
    lost = max(0, *(len(each.members) + sum(each.forgotten) - len(order) for each in (one, other)))
    lost_drawn = min(lost, max(0, *(each.size + each.forgotten[0] - size for each in (one, other))))
    return replace(
        one,
        members=tuple(members[run] for run in order),
        rounds=rounds,
        turn=max(one.turn, other.turn),
        forgotten=(lost_drawn, lost - lost_drawn),
    )


def in_order(samples: Sequence[Sample]) -> list[Sample]:
    """Number the samples in a way that depends on them alone, and not on which store had which.

    Of those that were drawn under one number the largest comes last, since the newest is the one that counts.
    """
    numbered: list[Sample] = []
    for sample in sorted(
        samples, key=lambda s: (s.first_number, s.is_queue, s.agent_version or "", s.size, s.identity)
    ):
        number = max(sample.first_number, numbered[-1].number + 1 if numbered else 1)
        drawn_as = None if number == sample.first_number else sample.first_number
        numbered.append(replace(sample, number=number, drawn_as=drawn_as))
    return numbered


def _member(one: Member, other: Member, sample: Sample, current_hashes: Mapping[str, str]) -> Member:
    """Of two readings of a run, the one that this store holds stands, or else the one that replaced the drawn one."""
    if one == other:
        return one
    if (one.trace_hash, one.drawn_hash) != (other.trace_hash, other.drawn_hash):
        current = current_hashes.get(one.trace_id)
        return max(one, other, key=lambda each: (each.trace_hash == current, bool(each.drawn_hash), each.trace_hash))
    withdrawn = tuple(name for name in sample.rubrics if name in (*one.withdrawn, *other.withdrawn))
    asks = tuple(name for name in sample.rubrics if name in (*one.asks, *other.asks) and name not in withdrawn)
    return replace(one, asks=asks, withdrawn=withdrawn)


def _queue_order(one: Sample, other: Sample) -> tuple[list[Run], tuple[int, ...]]:
    """Each copy of a queue may have been given other runs. A run stays in the first round that had it."""
    rounds: dict[Run, int] = {}
    for item in (*one.items, *other.items):
        rounds[item.member.as_drawn] = min(item.round, rounds.get(item.member.as_drawn, item.round))
    numbers = list(rounds.values())
    sizes = (numbers.count(number + 1) for number in range(max(len(one.rounds), len(other.rounds))))
    return sorted(rounds, key=lambda run: (rounds[run], run)), tuple(accumulate(sizes))


def _draw_order(one: Sample, other: Sample) -> tuple[list[Run], tuple[int, ...]]:
    """The copies have one order of drawing, but each lacks the runs that its store forgot."""
    first, second = ([member.as_drawn for member in each.members] for each in (one, other))
    order = _interleaved(first, second)
    position = {run: at for at, run in enumerate(order)}

    def gaps(runs: Sequence[Run], rounds: Sequence[int]) -> list[range]:
        """Where each round can end: anywhere between its last run and the next."""
        places = [-1, *(position[run] for run in runs), len(order)]
        return [range(places[end] + 1, places[end + 1] + 1) for end in rounds]

    every = [*gaps(first, one.rounds), *gaps(second, other.rounds)]
    return order, tuple(sorted({max(each.start for each in every if each.start in gap) for gap in every}))


def _interleaved(first: Sequence[Run], second: Sequence[Run]) -> list[Run]:
    """All the runs of both. One that only one of them has stays behind the shared run that it followed."""
    in_both = set(first) & set(second)
    places: dict[Run, tuple[int, int]] = {}
    for runs in (first, second):
        shared = own = 0
        for run in runs:
            shared, own = (shared + 1, 0) if run in in_both else (shared, own + 1)
            places[run] = shared, own
    return sorted(places, key=lambda run: (places[run], run))
