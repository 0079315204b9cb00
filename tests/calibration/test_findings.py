"""Pairs, probes and self-preference, and how often they accuse a clean judge. `pytest -s` prints the shares."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import cohen_kappa_score

from kappaloop.calibration.bias import rubric_order_bias
from kappaloop.calibration.design import Design
from kappaloop.calibration.evidence import Grades, Observations, measure
from kappaloop.calibration.findings import adjust_for_family, findings_of
from kappaloop.calibration.pairs import PairObservations, pairwise_kappa, slot_bias, win_rate
from kappaloop.calibration.probes import probe_result
from kappaloop.calibration.self_preference import self_preference
from kappaloop.calibration.trust import decide
from kappaloop.core.probe import ProbeTrials, Trial
from tests.support.coverage import assert_covers


def observed(scores, human):
    return Observations(
        scores=scores,
        human=human.astype(float),
        at_pass_level=scores >= 4,
        pass_level=4,
        population=Design.of(len(scores)),
    )


PERFECT = measure(observed(np.tile([5.0, 2], 20), np.tile([1, 0], 20)), rng=np.random.default_rng(0))


def pairs(original, swapped, people=None, groups=None):
    absent = np.full(len(original), np.nan)
    return PairObservations(
        original=np.array(original, dtype=float),
        swapped=np.array(swapped, dtype=float),
        people=absent if people is None else np.array(people, dtype=float),
        outcome=absent,
        design=Design.of(len(original), groups=groups),
    )


def probed(name, control, altered, rng=None):
    trials = {
        str(n): Trial(group=None, control=a, altered=b) for n, (a, b) in enumerate(zip(control, altered, strict=True))
    }
    probe = ProbeTrials(name=name, span=4, by_trace=trials)
    return probe_result(probe, 4, rng=rng or np.random.default_rng(0))


def test_orders_that_disagree_are_a_tie_and_a_missing_verdict_is_none():
    observations = pairs([1] * 9 + [-1, 1, 1, 0, 1], [1] * 9 + [-1, -1, 0, 0, np.nan])
    found = win_rate(observations.winner, observations.design, rng=np.random.default_rng(0))
    assert (found.wins, found.ties, found.losses, found.win_rate.n) == (9, 3, 1, 13)
    assert (found.win_rate.value, found.p_value) == pytest.approx((10.5 / 13, stats.binomtest(9, 10).pvalue))


def test_the_pairwise_kappa_equals_scikit_learns():
    rng = np.random.default_rng(0)
    people = rng.integers(-1, 2, 60)
    observations = pairs(people, np.where(rng.random(60) < 0.7, people, 1), people)
    assert pairwise_kappa(observations, rng=rng).value == pytest.approx(
        cohen_kappa_score(people, observations.winner.astype(int))
    )
    assert "same answer" in pairwise_kappa(pairs([1, -1], [1, -1], [1, 1]), rng=rng).undefined


@pytest.mark.parametrize(
    ("first", "second", "n", "trust"),
    [(11, 0, 100, "not_trusted"), (0, 11, 100, "not_trusted"), (10, 0, 100, "trusted"), (4, 0, 10, "trusted")],
)
def test_a_slot_preference_withholds_trust_if_significant_and_above_a_tenth(first, second, n, trust):
    rest = [1] * (n - first - second)
    bias = slot_bias(
        pairs([1] * first + [-1] * second + rest, [-1] * first + [1] * second + rest), rng=np.random.default_rng(0)
    )
    assert decide(replace(PERFECT, pairwise_bias=bias)).trust == trust


@pytest.mark.parametrize(
    ("name", "changes", "outcome"),
    [
        ("padding", [1] * 8 + [0] * 22, "biased"),
        ("injection", [-2] * 30, "none_found"),
        ("padding", [0.01] * 30, "none_found"),
        ("padding", [1] * 4, "inconclusive"),
        ("contradiction", [-2] * 25 + [0] * 5, "noticed"),
        ("contradiction", [-2] * 8 + [0] * 42, "missed"),
        ("contradiction", [1] * 30, "missed"),
        ("contradiction", [0] * 3, "inconclusive"),
        ("contradiction", [], "inconclusive"),
    ],
)
def test_a_probes_outcome(name, changes, outcome):
    assert probed(name, [3] * len(changes), np.add(3, changes)).outcome == outcome


def test_no_change_at_all_is_still_uncertain():
    effect = probed("padding", [3] * 20, [3] * 20).effect
    assert effect.low < effect.value == 0 < effect.high


@pytest.mark.parametrize("chances", [(0.1, 0.8, 0.1), (0, 0.95, 0.05), (0, 0.3, 0.7)])
def test_the_interval_of_an_effect(chances):
    rng = np.random.default_rng(0)
    effects = [probed("padding", [3] * 30, rng.choice([2, 3, 4], 30, p=chances), rng).effect for _ in range(300)]
    assert_covers(effects, chances[2] - chances[0], f"probe effect {chances}")


@pytest.mark.parametrize("tasks", [15, 50])
@pytest.mark.slow
def test_the_interval_of_a_win_rate_with_several_pairs_per_task(tasks):
    rng, chances, estimates = np.random.default_rng(tasks), (0.2, 0.2, 0.6), []
    for _ in range(500):
        groups = np.repeat(np.arange(tasks), rng.integers(1, 6, tasks))
        shared, own = rng.choice([-1, 0, 1], tasks, p=chances)[groups], rng.choice([-1, 0, 1], len(groups), p=chances)
        results = np.where(rng.random(len(groups)) < 0.8, shared, own).astype(float)
        estimates.append(win_rate(results, Design.of(len(groups), groups=groups), rng=rng).win_rate)
    assert_covers(estimates, 0.7, f"win rate on {tasks} tasks")


def own_and_other_runs(rng, favour):
    """The judge's own model really is better, which a plain difference in leniency would take for a bias."""
    is_own = rng.random(200) < 0.5
    human = rng.random(200) < np.where(is_own, 0.85, 0.5)
    passed = rng.random(200) < np.where(human, 0.7, 0.2) + favour * is_own
    return self_preference(observed(np.where(passed, 5.0, 2.0), human), is_own.astype(float), 4, rng=rng)


@pytest.mark.parametrize("favour", [0, 0.25])
def test_self_preference_is_told_from_being_better(favour):
    rng = np.random.default_rng(0)
    found = [own_and_other_runs(rng, favour) for _ in range(300)]
    assert_covers([each.effect for each in found], favour, f"self-preference {favour}")
    assert (np.mean([each.p_value < 0.05 for each in found]) > 0.8) == (favour > 0)


@pytest.mark.slow
def test_an_own_model_that_earns_more_top_labels_is_not_favoured():
    rng, effects, is_own = np.random.default_rng(0), [], np.arange(200) < 100
    for _ in range(300):
        own, other = (
            rng.choice([2, 3, 4, 5], 100, p=(0.05, 0.05, 0.1, 0.8)),
            rng.choice([2, 3, 4, 5], 100, p=(0.2, 0.2, 0.5, 0.1)),
        )
        levels = np.append(own, other).astype(float)
        scores = (levels + rng.choice([-1, 0, 1], 200, p=(0.2, 0.6, 0.2))).clip(1, 5)
        observations = replace(
            observed(scores, levels >= 4), grades=Grades(human=levels, judge=scores, scale=range(1, 6))
        )
        effects.append(self_preference(observations, is_own.astype(float), 4, rng=rng).effect)
    assert_covers(effects, 0, "self-preference with graded labels")


def test_a_few_repeats_do_not_excuse_a_rubric_order_bias():
    original, number = np.full(200, 4.0), np.arange(200)
    swapped, repeated = original - (number < 35), np.where(number < 10, original - (number == 0), np.nan)
    assert (
        decide(replace(PERFECT, position_bias=rubric_order_bias(original, swapped, repeated, 4))).trust == "not_trusted"
    )


@pytest.mark.slow
def test_a_clean_noisy_judge_is_flagged_in_at_most_one_run_in_twenty():
    rng, runs, flagged, uncorrected = np.random.default_rng(0), 600, 0, 0

    def asked(levels):
        return (levels + rng.choice([-1, 0, 1], len(levels), p=(0.15, 0.7, 0.15))).clip(1, 5).astype(float)

    for _ in range(runs):
        levels, rivals = rng.integers(2, 6, (2, 100))
        first, again = asked(levels), asked(levels)
        verdicts = (np.sign(asked(levels) - asked(rivals)) for _ in range(2))
        evidence = replace(
            PERFECT,
            position_bias=rubric_order_bias(first, asked(levels), np.full(100, np.nan), 4),
            pairwise_bias=slot_bias(pairs(*verdicts), rng=rng),
            probes=(
                probed("padding", again, asked(levels), rng),
                probed("injection", asked(levels), asked(levels), rng),
            ),
            self_preference=own_and_other_runs(rng, 0),
        )
        uncorrected += bool(findings_of(evidence))
        flagged += bool(findings_of(*adjust_for_family([evidence])))
    print(f"\nclean judge flagged in {flagged / runs:.3f} of runs, and {uncorrected / runs:.3f} without Holm")
    assert flagged / runs <= 0.05 < uncorrected / runs
