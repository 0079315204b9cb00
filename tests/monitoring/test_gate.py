"""The gate's statistics, by simulation."""

import numpy as np
import pytest
from scipy import stats

from kappaloop.calibration.design import Design
from kappaloop.calibration.new_runs import Share, pass_rate_of
from kappaloop.calibration.version_labels import count_labels
from kappaloop.core.measurement import JUDGES_LAYER, Definition, Value
from kappaloop.metrics.columns import Column
from kappaloop.metrics.intervals import paired_difference
from kappaloop.monitoring import gate
from kappaloop.workflows.gate.labelled import more_for_rate


def test_a_paired_difference_of_amounts_is_students():
    differences = np.random.default_rng(1).normal(1, 3, 400)
    found, expected = (
        paired_difference(differences, ceiling=None),
        stats.ttest_1samp(differences, 0).confidence_interval(),
    )
    assert (found.low, found.high) == pytest.approx(expected, abs=0.02)


def test_the_traces_and_labels_that_it_asks_for_settle_it():
    def labels_on(version, count):
        at = np.arange(count)
        passed = at % 5 > 0
        human = passed ^ np.isin(at % 20, (0, 1))
        return count_labels(version, passed, passed, human, Design.of(count))

    def decide(traces, labels):
        column = Column(Definition(JUDGES_LAYER, "flag", "higher"))
        for at in range(traces):
            column.add(Value(at % 5 > 0), None, at, "new")
        samples = [labels_on("old", 200), labels_on("new", labels)]
        rate = pass_rate_of("new", Share.of(column.arrays[0] > 0, np.arange(traces)), samples)
        more = more_for_rate(column, rate, samples, lambda foreseen: foreseen.low >= 0.76)
        return gate.against_bar(rate, 0.76, at_least=True), more

    result, more = decide(200, 40)
    assert (result, more.traces, more.labels) == ("inconclusive", None, None)
    assert decide(200 + more.both[0], 40 + more.both[1])[0] == "pass"
    assert decide(200 + more.both[0] // 3, 40 + more.both[1] // 3)[0] == "inconclusive"
