"""Thresholds by cost and by guarantee. `pytest -s` prints the simulated shares."""

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy.stats import norm
from sklearn.metrics import confusion_matrix

from kappaloop import ThresholdRule
from kappaloop.calibration.design import Design
from kappaloop.calibration.evidence import Observations, measure
from kappaloop.calibration.threshold import Costs, fit_threshold
from kappaloop.calibration.threshold_rules import Labelled, guaranteed_threshold
from kappaloop.calibration.trust import decide
from tests.support.coverage import TARGET, kappa_of

BOUND = 0.1


def measured(scores, human, rng=None, strata=None, **rule):
    scores = np.array(scores, dtype=float)
    observations = Observations(
        scores=scores,
        human=np.array(human, dtype=float),
        at_pass_level=scores >= 4,
        pass_level=None,
        population=Design.of(len(scores)),
        strata=strata,
    )
    return measure(observations, rule=ThresholdRule(**rule), rng=rng or np.random.default_rng(0))


@given(
    st.lists(st.tuples(st.sampled_from([0, 0.25, 1, 2, 5]), st.booleans(), st.integers(1, 5)), min_size=2, max_size=20),
    st.sampled_from([(1, 1), (10, 1), (1, 4), (1e6, 2e6)]),
)
def test_no_threshold_is_cheaper_than_the_chosen_one(items, prices):
    scores, human, weights = np.array(items, dtype=float).T
    assume(len(set(scores)) > 1 and len(set(human)) > 1)

    def cost_at(threshold):
        _, false_pass, false_fail, _ = confusion_matrix(human == 1, scores >= threshold, sample_weight=weights).ravel()
        return prices[0] * false_pass + prices[1] * false_fail

    chosen = fit_threshold(scores, human == 1, weights, costs=Costs(*prices))
    assert cost_at(chosen) == pytest.approx(min(map(cost_at, [*np.unique(scores), np.inf])))


def test_a_dear_false_pass_raises_the_threshold_and_says_what_that_gives_up():
    scores, human = [5] * 30 + [4] * 30 + [2] * 30, [1] * 55 + [0] * 35
    found = measured(scores, human, false_pass_cost=20, false_fail_cost=1)
    choice = found.threshold_choice
    assert (found.threshold, choice.best_kappa_threshold, choice.tpr_given_up) == (5, 3, pytest.approx(25 / 55))
    assert (choice.cost, choice.cost_at_best_kappa) == pytest.approx((25 / 90, 100 / 90))


def test_failing_everything_covers_scores_that_no_label_has():
    found = measured(
        [3, 3, 2, 2] * 10 + [5] * 9, [1, 0, 1, 0] * 10 + [np.nan] * 9, false_pass_cost=9, false_fail_cost=1
    )
    assert (found.raw_pass_rate, "cheapest to fail every trace" in found.threshold_choice.statement) == (0, True)


@pytest.mark.parametrize(
    ("bound", "false_passes", "fails"), [(0.1, 0, 29), (0.1, 1, 46), (0.1, 2, 61), (0.05, 0, 59), (0.05, 2, 124)]
)
def test_the_fails_that_a_guarantee_needs(bound, false_passes, fails):
    def with_fails(count):
        scores = [5] * (40 + false_passes) + [1] * (count - false_passes)
        return measured(scores, [1] * 40 + [0] * count, max_false_pass=bound)

    assert (decide(with_fails(fails)).trust, decide(with_fails(fails - 1)).trust) == ("trusted", "needs_more_labels")


def test_too_few_fails_say_how_many_more_labels():
    decision = decide(measured([5] * 80 + [1] * 20, [1] * 80 + [0] * 20, max_false_pass=BOUND))
    assert (decision.more_labels, "needs 29 labelled fails, and there are 20" in decision.reason) == (45, True)


def test_a_judge_that_gives_many_fails_its_top_score_can_get_no_guarantee():
    found = measured([5] * 440 + [1] * 160, [1] * 400 + [0] * 200, max_false_pass=BOUND)
    assert (found.kappa.low > 0.6, decide(found).trust) == (True, "not_trusted")
    assert "40 of 200" in decide(found).reason


def test_a_stratified_sample_gets_no_guarantee():
    scores, human = np.repeat([5, 1], [400, 50]), np.repeat([1, np.nan, 0], [50, 350, 50])
    decision = decide(measured(scores, human, strata=(scores == 5).astype(int), max_false_pass=BOUND))
    assert (decision.trust, "--new --uniform" in decision.next_step) == ("needs_more_labels", True)


@pytest.mark.parametrize("n", [150, 300, 1000])
@pytest.mark.parametrize("kind", ["continuous", "five levels", "grouped"])
@pytest.mark.slow
def test_the_guarantee_is_violated_at_most_one_time_in_twenty(kind, n):
    rng, runs, violated, naive, given = np.random.default_rng(n), 4000, 0, 0, 0
    # At 4 or above, the judge with five levels passes just over the bound: the hardest case.
    edges = np.array([-1, 0, norm.isf(BOUND + 0.005), 2.5])
    for _ in range(runs):
        groups = np.repeat(np.arange(n), rng.integers(1, 6, n) if kind == "grouped" else 1)
        human = (rng.random(n) < 0.8)[groups]
        scores = 2.5 * human + 0.9 * rng.normal(size=n)[groups] + np.sqrt(0.19) * rng.normal(size=len(groups))
        if kind == "five levels":
            scores = np.searchsorted(edges, scores) + 1.0
        found = guaranteed_threshold(
            BOUND, Labelled(scores, human, Design.of(len(scores), groups=groups), scores), rng=rng
        )

        def false_pass_rate(threshold):
            return norm.sf(
                np.append(-np.inf, [*edges, np.inf])[int(threshold) - 1] if kind == "five levels" else threshold
            )

        given += isinstance(found, float)
        violated += isinstance(found, float) and false_pass_rate(found) > BOUND
        cut = np.quantile(scores[~human], 1 - BOUND, method="higher")
        naive += false_pass_rate(cut + (kind == "five levels")) > BOUND
    print(f"\n{kind}, n={n}: given {given / runs:.2f}, violated {violated / runs:.3f}, naive {naive / runs:.2f}")
    assert given / runs > 0.4
    assert violated / runs <= 0.05 < naive / runs


@pytest.mark.parametrize("rule", [{"max_false_pass": BOUND}, {"false_pass_cost": 5, "false_fail_cost": 1}], ids=str)
@pytest.mark.usefixtures("fewer_draws")
def test_the_kappa_interval_holds_at_these_thresholds_too(rule):
    rng, held = np.random.default_rng(0), []
    for _ in range(200):
        human = rng.random(250) < 0.8
        found = measured(rng.normal(2.5 * human), human, rng, **rule)
        truth = kappa_of(0.8, norm.sf(found.threshold - 2.5), norm.cdf(found.threshold))
        held.append(found.kappa.low <= truth <= found.kappa.high)
    print(f"\nkappa under {rule}: covers {np.mean(held):.3f}")
    assert np.mean(held) >= TARGET
