"""The run's calls against the reference's, each used at most once.

Calls are matched one to one, on name and arguments, or with `--match name` on name alone.

Arguments are compared as JSON: 1 equals 1.0, and neither equals `true` or `"1"`. A reference call that leaves out
`arguments` takes any, whereas `arguments: {}` asks for a call with none.

An empty reference makes any call a 0 in `tool_precision`, `tool_f1`, `selection_accuracy` and `step_efficiency`, while
a run that rightly makes none is null in them. Their means therefore lean low where some tasks need no call.
`match_unordered` and `match_subset` credit such a run. Empty `expected_outcomes` and `expected_agents` lean the same
way.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from itertools import groupby
from typing import NamedTuple

from kappaloop.core.measurement import Value
from kappaloop.metrics.facts import MissingError
from kappaloop.metrics.run import RunFacts, hashable

MOST_PAIRINGS = 250_000


class _Call(NamedTuple):
    """A call as it is matched. With None for `arguments`, an expected call is met by any call of that name."""

    name: str
    arguments: Hashable


class _Sides(NamedTuple):
    made: list[_Call]
    expected: list[_Call]
    matched: int


def tool_precision(run: RunFacts) -> float:
    """Matched calls over the calls made."""
    sides: _Sides = run.once(_sides)
    return sides.matched / len(run.needed_actions())


def tool_recall(run: RunFacts) -> float:
    """Matched calls over the reference's calls."""
    sides: _Sides = run.once(_sides)
    if not sides.expected:
        raise MissingError("the reference has no call")
    return sides.matched / len(sides.expected)


def tool_f1(run: RunFacts) -> float:
    """Twice the matched calls, over the calls made plus the reference's."""
    made, expected, matched = run.once(_sides)
    if not (made or expected):
        raise MissingError("neither the run nor its reference has a call")
    return float(2 * matched / (len(made) + len(expected)))


def selection_accuracy(run: RunFacts) -> Value:
    wanted = {call.name for call in run.needed_reference()}
    actions = run.needed_actions()
    return Value(sum(action.call.name in wanted for action in actions), len(actions))


def match_strict(run: RunFacts) -> bool:
    """Whether the run made exactly the reference's calls, in the same order.

    The calls of one turn were made at once, so they may come in any order.
    """
    made, expected, _ = run.once(_sides)
    start = 0
    for _, turn in groupby(run.actions, key=lambda action: action.step):
        end = start + len(list(turn))
        if _matched(made[start:end], expected[start:end]) < end - start:
            return False
        start = end
    return start == len(expected)


def match_unordered(run: RunFacts) -> bool:
    return match_subset(run) and match_superset(run)


def match_subset(run: RunFacts) -> bool:
    sides: _Sides = run.once(_sides)
    return sides.matched == len(sides.made)


def match_superset(run: RunFacts) -> bool:
    sides: _Sides = run.once(_sides)
    return sides.matched == len(sides.expected)


def argument_match(run: RunFacts) -> float:
    """How well the calls' arguments match the reference's, from 0 to 1.

    A call gets partial credit for the arguments that it has right, and calls are paired in the way that gives the most
    credit.
    """
    expected = [_Call(c.name, hashable(c.arguments)) for c in run.needed_reference() if c.arguments is not None]
    if not expected:
        raise MissingError("the reference gives no arguments")
    made = Counter(_Call(action.call.name, action.arguments) for action in run.actions)
    run.need_arguments()
    # One minus the credit is a distance, so no pairing gains by parting two equal calls.
    equal = made & Counter(expected)
    left = defaultdict[str, tuple[list[Hashable], list[Hashable]]](lambda: ([], []))
    for side, calls in enumerate((made - equal, Counter(expected) - equal)):
        for call in calls.elements():
            left[call.name][side].append(call.arguments)
    if sum(len(ours) * len(theirs) for ours, theirs in left.values()) > MOST_PAIRINGS:
        raise MissingError(f"the calls that differ from the reference can be paired in over {MOST_PAIRINGS:,} ways")
    return (equal.total() + sum(_best_credit(*sides) for sides in left.values() if all(sides))) / len(expected)


def _sides(run: RunFacts) -> _Sides:
    by_name = run.settings.match == "name"
    expected = [
        _Call(c.name, None if by_name or c.arguments is None else hashable(c.arguments)) for c in run.needed_reference()
    ]
    if any(call.arguments is not None for call in expected):
        run.need_arguments()
    made = [_Call(action.call.name, action.arguments) for action in run.actions]
    return _Sides(made, expected, _matched(made, expected))


def _matched(made: Sequence[_Call], expected: Sequence[_Call]) -> int:
    """The largest number of calls made that can be paired with expected ones.

    An expected call that accepts any arguments is paired last, so that it never takes a call that another one needs.
    """
    spare = Counter(made)
    matched = 0
    for call in expected:
        if spare.get(call):
            spare[call] -= 1
            matched += 1
    if open_names := Counter(call.name for call in expected if call.arguments is None):
        matched += (open_names & Counter(call.name for call in spare.elements())).total()
    return matched


def _best_credit(made: Sequence[Hashable], expected: Sequence[Hashable]) -> float:
    ours, theirs = ([dict(each) if isinstance(each, frozenset) else {} for each in side] for side in (made, expected))
    credits = [[len(a.items() & b.items()) / (len(a.keys() | b.keys()) or 1) for b in theirs] for a in ours]
    if min(len(made), len(expected)) == 1:
        return max(map(max, credits))
    from scipy.optimize import linear_sum_assignment

    return sum(credits[row][column] for row, column in zip(*linear_sum_assignment(credits, maximize=True), strict=True))
