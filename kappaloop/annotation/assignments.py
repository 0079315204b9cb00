"""What people are still to be asked about a sample."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import groupby

from kappaloop.annotation.consensus import consensus, one_each
from kappaloop.core.label import Answer, Label
from kappaloop.core.sample import Item, Sample


@dataclass(frozen=True)
class Assignment:
    """A trace with the judges whose questions are open. `disputed` has the labels that an adjudicator settles."""

    item: Item
    asks: tuple[str, ...]
    disputed: tuple[Label, ...] = ()

    def without(self, judges: Iterable[str]) -> "Assignment":
        gone = set(judges)
        asks = tuple(judge for judge in self.asks if judge not in gone)
        return Assignment(self.item, asks, tuple(label for label in self.disputed if label.judge in asks))


def unlabelled(sample: Sample, answers: Iterable[Answer]) -> list[Assignment]:
    """The sample's questions that have no label yet."""
    return _with_fewer_than(1, sample.items, _labels(sample, answers))


def second_opinions(sample: Sample, answers: Iterable[Answer]) -> list[Assignment]:
    """The questions with fewer than two labels, in the share of each round that is labelled twice."""
    rounds = [list(items) for _, items in groupby(sample.items, key=lambda item: item.round)]
    chosen = [item for items in rounds for item in items[: math.ceil(round(sample.twice * len(items), 6))]]
    return _with_fewer_than(2, chosen, _labels(sample, answers))


def disputes(sample: Sample, answers: Iterable[Answer]) -> list[Assignment]:
    """The questions on which annotators disagree about pass or fail, and nobody has ruled."""
    labels = _labels(sample, answers)
    found = []
    for item in sample.items:
        given = {judge: labels.get((item.member.trace_id, judge)) for judge in item.member.asks}
        split = {
            judge: each for judge, each in given.items() if each and consensus(each, sample.rubrics[judge]).disputed
        }
        if split:
            found.append(Assignment(item, tuple(split), tuple(label for each in split.values() for label in each)))
    return found


def _labels(sample: Sample, answers: Iterable[Answer]) -> Mapping[tuple[str, str], list[Label]]:
    labels = defaultdict(list)
    for answer in one_each(answer for answer in answers if answer.sample == sample.number):
        if isinstance(answer, Label):
            labels[answer.trace_id, answer.judge].append(answer)
    return labels


def _with_fewer_than(
    count: int, items: Iterable[Item], labels: Mapping[tuple[str, str], list[Label]]
) -> list[Assignment]:
    assignments = (
        Assignment(item, tuple(j for j in item.member.asks if len(labels.get((item.member.trace_id, j), ())) < count))
        for item in items
    )
    return [assignment for assignment in assignments if assignment.asks]
