"""What a judge is good for, and whether the promises hold."""

import numpy as np
import pytest
from scipy import stats

from kappaloop.calibration.design import Design
from kappaloop.calibration.evidence import Observations, measure
from kappaloop.calibration.panel_fit import Bounds, InputScores
from kappaloop.calibration.trust import TRY_A_VOTE, decide
from kappaloop.calibration.vote import Vote, try_vote
from kappaloop.calibration.voting import apply_panel


def decision(scores, human):
    seen = Observations(
        scores=1.0 * scores,
        human=1.0 * human,
        at_pass_level=scores > 0,
        pass_level=None,
        population=Design.of(len(human)),
    )
    return decide(measure(seen, rng=np.random.default_rng(0)))


def from_counts(true_pass, false_fail, true_fail, false_pass):
    counts = [true_pass, false_fail, true_fail, false_pass]
    return decision(np.repeat([1, 0, 0, 1], counts), np.repeat([1, 1, 0, 0], counts))


@pytest.mark.parametrize(
    ("counts", "trust", "uses", "next_step"),
    [
        ((98, 2, 97, 3), "trusted", ("compare", "decide"), "Use this judge"),
        ((124, 12, 42, 22), "needs_more_labels", ("compare",), TRY_A_VOTE),
        ((43, 7, 43, 7), "needs_more_labels", ("compare",), "would earn trust"),
        ((290, 110, 290, 110), "not_trusted", ("compare",), TRY_A_VOTE),
        ((23, 7, 22, 8), "needs_more_labels", (), "would let it compare"),
        ((60, 40, 60, 40), "not_trusted", (), "stronger model"),
        ((190, 1, 9, 0), "needs_more_labels", (), "until 10 pass and 10 fail"),
        ((1, 3, 0, 3), "needs_more_labels", (), "until 10 pass and 10 fail"),
    ],
)
def test_each_judge_gets_its_uses_and_one_next_step(counts, trust, uses, next_step):
    found = from_counts(*counts)
    assert (found.trust, found.uses) == (trust, uses)
    assert next_step in found.next_step


@pytest.mark.slow
@pytest.mark.usefixtures("fewer_draws")
@pytest.mark.parametrize("is_fine", [False, True])
def test_a_judge_just_short_of_the_promise_seldom_earns_compare(is_fine):
    """Its best threshold has TPR + TNR - 1 = 0.29."""
    rng, granted = np.random.default_rng(0), []
    gap = 2 * stats.norm.ppf(0.645)
    for _ in range(400):
        human = rng.random(200) < 0.6
        scores = rng.normal(gap * human - gap / 2)
        granted.append("compare" in decision(scores if is_fine else scores > 0, human).uses)
    print(f"\ncompare is granted to {np.mean(granted):.3f} at J = 0.29, fine scores: {is_fine}")
    assert np.mean(granted) <= 0.03


def judges(count, size, noise, rng, *, passing=0.6):
    """Scores of judges that share some of their mistakes, and the labels."""
    human = rng.random(size) < passing
    shared = human + rng.normal(0, noise, size)
    columns = {name: shared + rng.normal(0, noise, size) for name in "abcde"[:count]}
    return InputScores(columns, dict.fromkeys(columns, 1.0)), human


def vote_of(inputs, human, *, design=None, bounds=None, rng=None):
    return try_vote(
        inputs,
        human,
        design or Design.of(len(human)),
        voters=list(inputs.columns),
        bounds=bounds or Bounds(),
        share_right=0.85,
        rng=rng or np.random.default_rng(0),
    )


def test_a_vote_takes_the_best_three_within_the_bounds_and_passes_an_exact_test():
    inputs, human = judges(5, 300, 0.33, np.random.default_rng(0))
    inputs.columns["a"][:] = np.random.default_rng(1).random(300)
    vote = vote_of(inputs, human)
    assert (len(vote.panel.names), "a" in vote.panel.names) == (3, False)
    assert stats.binomtest(vote.right, vote.tested, 0.85, alternative="greater").pvalue <= 0.05
    assert len(vote_of(inputs, human, bounds=Bounds(members=2)).panel.names) == 2
    assert "two sound judges" in vote_of(inputs, human, bounds=Bounds(members=1)).reason


def test_a_vote_is_refused_where_its_guarantee_would_be_empty():
    rng = np.random.default_rng(0)
    inputs, human = judges(3, 200, 0.1, rng)
    weighted = Design.of(200, strata=human, weights=1 + human)
    assert "kappaloop sample --new --uniform" in vote_of(inputs, human, design=weighted).next_step
    assert "commoner label" in vote_of(*judges(3, 200, 0.1, rng, passing=0.93)).reason
    assert "one of each group" in vote_of(inputs, human, design=Design.of(200, groups=np.arange(200) % 12)).reason


@pytest.mark.slow
@pytest.mark.parametrize("noise", [0.35, 0.42, 0.5, 0.6])
def test_a_false_guarantee_is_rare(noise):
    """The best three of five judges with fine scores are picked on the labels too, and some are just too weak."""
    rng, granted, false = np.random.default_rng(0), 0, 0
    population, truth = judges(5, 20_000, noise, rng)
    for _ in range(400):
        vote = vote_of(*judges(5, 200, noise, rng), rng=rng)
        if isinstance(vote, Vote):
            ruling = apply_panel(vote.panel, population.columns)
            granted += 1
            false += ((ruling.probability > 0.5) == truth)[ruling.is_sure].mean() < 0.85
    print(f"\nnoise {noise}: of 400 votes, {granted} got the guarantee, and {false} of them falsely")
    assert false <= 0.05 * 400
