"""The gate's statistics, by simulation."""

import numpy as np
import pytest
from scipy import stats

from kappaloop.calibration.design import Design
from kappaloop.calibration.evidence import Observations, measure
from kappaloop.metrics.intervals import mean_of, paired_difference
from kappaloop.monitoring import gate
from kappaloop.workflows.saved_judge.rates import corrected_rate


def judged(rng, human):
    return rng.random(len(human)) < np.where(human, 0.9, 0.15)


def evidence_of(passed, human):
    seen = Observations(
        scores=1.0 * passed, human=1.0 * human, at_pass_level=passed, pass_level=0.5, population=Design.of(len(human))
    )
    return measure(seen, rng=np.random.default_rng(0))


def test_a_corrected_paired_change_covers_the_true_one():
    rng, covered = np.random.default_rng(0), []
    for _ in range(10):
        labels = rng.random(200) < 0.8
        evidence = evidence_of(judged(rng, labels), labels)
        for _ in range(30):
            ease = rng.random(200)
            differences = 1.0 * judged(rng, ease < 0.65) - judged(rng, ease < 0.85)
            change = gate.corrected_change(paired_difference(differences, ceiling=1), evidence)
            covered.append(change.low <= -0.2 <= change.high)
    assert np.mean(covered) >= 0.94


def test_a_paired_difference_of_amounts_is_students():
    differences = np.random.default_rng(1).normal(1, 3, 400)
    found, expected = (
        paired_difference(differences, ceiling=None),
        stats.ttest_1samp(differences, 0).confidence_interval(),
    )
    assert (found.low, found.high) == pytest.approx(expected, abs=0.02)


def test_the_traces_and_labels_that_it_asks_for_settle_it():
    def decide(traces, labels):
        human = np.arange(labels) % 5 > 0
        passed = np.where(human, np.cumsum(human) % 10 > 0, np.cumsum(~human) % 20 < 3)
        evidence, runs = evidence_of(passed, human), np.arange(traces) % 40 < 33
        raw = mean_of(1.0 * runs, np.ones(traces), np.arange(traces), ceiling=1)
        rate = corrected_rate(evidence, runs, np.arange(traces))
        return gate.against_bar(rate, 0.85, at_least=True), gate.more_for_corrected(raw, evidence, 0.85)

    result, more = decide(200, 200)
    assert (result, more.traces, more.labels) == ("inconclusive", None, None)
    assert decide(200 + more.both[0], 200 + more.both[1])[0] == "pass"
    assert decide(200 + more.both[0] // 3, 200 + more.both[1] // 3)[0] == "inconclusive"
