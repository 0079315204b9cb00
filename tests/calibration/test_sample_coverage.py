"""Seeded simulations of the shared, multi-round sample. `pytest -s` prints the figures."""

from collections import defaultdict

import numpy as np
import pytest
from scipy.stats import binom, binomtest

from kappaloop.annotation.sampling import draw_order, stratify
from kappaloop.calibration.annotators import human_baseline, krippendorff_alpha
from kappaloop.calibration.design import Design
from kappaloop.calibration.evidence import Observations, measure
from kappaloop.calibration.pass_rate import corrected_pass_rate
from kappaloop.files.table import read_table
from tests.support.coverage import TARGET, assert_covers, kappa_of

pytestmark = pytest.mark.usefixtures("fewer_draws")
SIZE, ROUNDS, RUNS = 2000, (80, 160), 400
# Per judge: the share that people pass, and how far apart it scores passes and fails.
JUDGES = {
    "plan, good": (0.8, 2.3),
    "plan, rare faults": (0.9, 2.3),
    "graded, strong": (0.9, 3.2),
    "fine, weak": (0.7, 1.0),
}


def population(rng):
    """Two judges apply only to the half with a plan. Faults of different kinds tend to come together."""
    shares, gaps = np.array(list(JUDGES.values())).T
    luck = np.where(rng.random((SIZE, 4)) < 0.3, rng.random((SIZE, 1)), rng.random((SIZE, 4)))
    human, has_plan = luck < shares, rng.random(SIZE) < 0.5
    scores = rng.normal(human * gaps) + 2.4
    scores[:, :3] = scores[:, :3].round().clip(1, 5)
    scores[~has_plan, :2] = np.nan
    scores[rng.random(scores.shape) < 0.02] = np.nan
    return scores, human, has_plan


def true_kappa(human, passed):
    return kappa_of(human.mean(), passed[human].mean(), 1 - passed[~human].mean())


def test_kappa_and_pass_rate_hold_for_every_judge_in_every_round():
    rng, held = np.random.default_rng(0), defaultdict(list)
    for _ in range(RUNS):
        scores, human, has_plan = population(rng)
        strata = stratify(scores, has_plan)
        position = np.argsort(draw_order(strata, 2 + 2 * has_plan, rng=rng))
        is_answered = rng.random(SIZE) > 0.05
        for drawn in ROUNDS:
            for name, score, truth in zip(JUDGES, scores.T, human.T, strict=True):
                observations = Observations(
                    scores=score,
                    human=np.where((position < drawn) & is_answered, truth, np.nan),
                    at_pass_level=score >= 4,
                    pass_level=4,
                    population=Design.of(SIZE),
                    strata=strata,
                )
                found, scored = measure(observations, rng=rng), ~np.isnan(score)
                truths = {
                    "kappa": true_kappa(truth[scored], score[scored] >= found.threshold),
                    "kappa_at_pass_level": true_kappa(truth[scored], score[scored] >= 4),
                    "pass_rate": truth[scored].mean(),
                }
                for figure, value in truths.items():
                    if (estimate := getattr(found, figure)).value is not None:
                        held[figure, name, drawn].append(estimate.low <= value <= estimate.high)
    for case, hits in sorted(held.items()):
        print(f"\n{case}: covers {np.mean(hits):.3f} of {len(hits)}", end="")
    assert len(held) == 3 * len(JUDGES) * len(ROUNDS)
    assert [case for case, hits in held.items() if np.mean(hits) < TARGET or len(hits) < 0.9 * RUNS] == []


def test_a_label_is_worth_nearly_two_with_the_best_public_judge(public_data):
    best, n, rng = "Gemini-3-Flash-Preview-Thinking", 200, np.random.default_rng(0)
    table = read_table(public_data / "agentprocessbench" / "steps.csv", ["human", best])
    scores, human = np.array(table.numbers(best)), np.array(table.numbers("human")) >= 0
    scores, human = scores[~np.isnan(scores)], human[~np.isnan(scores)]
    size, truth = len(scores), human.mean()
    strata = stratify(scores[:, None], np.zeros(size, dtype=bool))
    whole, estimates = Design.of(size, strata=strata), []
    for _ in range(1000):
        drawn = draw_order(strata, np.ones(size, dtype=int), rng=rng)[:n]
        estimates.append(corrected_pass_rate(scores, drawn, human[drawn], sample=whole.sampled(drawn), rng=rng))
    assert_covers(estimates, truth, "AgentProcessBench pass rate")

    wilson = [np.ptp(binomtest(passes, n).proportion_ci(method="wilson")) for passes in range(n + 1)]
    uniform_width = binom.pmf(range(n + 1), n, truth) @ wilson
    worth = (uniform_width / np.mean([each.high - each.low for each in estimates])) ** 2
    print(f"one label is worth {worth:.3f} uniform ones")
    assert worth >= 1.8


def test_strata_with_no_label_widen_the_pass_rate_and_withhold_kappa():
    scores, strata = np.repeat([1.0, 3.0, 5.0], 100), np.repeat([0, 1, 2], 100)
    human = np.where(strata < 2, (np.arange(300) % 10 == 0) ^ (strata == 1), np.nan)
    observations = Observations(
        scores=scores, human=human, at_pass_level=scores >= 4, pass_level=4, population=Design.of(300), strata=strata
    )
    found = measure(observations, rng=np.random.default_rng(0))
    assert "33% of the traces lie in strata that have no label" in found.kappa.undefined
    assert (found.pass_rate.low < 1 / 3, found.pass_rate.high > 2 / 3) == (True, True)


def test_the_intervals_of_agreement_between_people():
    """Three people and a judge err independently, and failures are over-sampled two to one."""
    n, rng, baselines, alphas = 50, np.random.default_rng(0), [], []
    for _ in range(500):
        truth = rng.random(n) < 2 / 3
        design = Design.of(n, weights=1 + truth)
        votes, judge = truth[:, None] ^ (rng.random((n, 3)) < 0.1), truth ^ (rng.random(n) < 0.05)
        baselines.append(human_baseline(votes[:, :2].tolist(), judge, design, rng=rng))
        alphas.append(krippendorff_alpha(votes.tolist(), design, rng=rng))
    truth = rng.random(2_000_000) < 0.8
    first, second, judge = truth ^ (rng.random((3, len(truth))) < [[0.1], [0.1], [0.05]])
    people = true_kappa(first, second)
    assert_covers([each.human_human for each in baselines], people, "between people")
    assert_covers([each.difference for each in baselines], true_kappa(first, judge) - people, "judge minus people")
    assert_covers(alphas, people, "alpha")
