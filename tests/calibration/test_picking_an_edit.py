"""A simulation: someone tries 20 edits of a judge, all just under the bar, and keeps any that is trusted.

Whatever they pick by, they can do no better. benchmarks/hand_edits.py does the same through a store and its ledger.
"""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy.optimize import brentq

from kappaloop.calibration.agreement import cohen_kappa
from kappaloop.calibration.design import Design
from kappaloop.calibration.evidence import Observations, measure
from kappaloop.calibration.trust import decide
from tests.support.coverage import kappa_of

EDITS = 20
TEAMS = 2000


@cache
def kappa_of_table(*cells):
    human, judge = np.repeat([0, 0, 1, 1], cells), np.repeat([0, 1, 0, 1], cells)
    return cohen_kappa(human, judge, scale=(0, 1), rng=np.random.default_rng(0))


@pytest.mark.parametrize(("labels", "prevalence"), [(60, 0.5), (100, 0.5), (100, 0.8)])
def test_the_best_of_twenty_edits_is_seldom_trusted(fewer_draws, labels, prevalence):
    accuracy = brentq(lambda each: kappa_of(prevalence, each, each) - 0.595, 0.5, 1)
    rng = np.random.default_rng(0)
    scores = np.arange(labels) % 2.0
    perfect = Observations(
        scores=scores, human=scores, at_pass_level=scores == 1, pass_level=1, population=Design.of(labels)
    )
    sound = measure(perfect, rng=rng)
    trusted = without_stricter_tests = 0
    for passes in rng.binomial(labels, prevalence, TEAMS).tolist():
        fails = labels - passes
        # The edits err independently, which gives luck the most room.
        tables = zip(rng.binomial(fails, accuracy, EDITS), rng.binomial(passes, accuracy, EDITS), strict=True)
        kappas = [kappa_of_table(tn, fails - tn, passes - tp, tp) for tn, tp in tables]
        lucky = [
            replace(sound, kappa=kappa, human_passes=passes, human_fails=fails, attempt=attempt)
            for attempt, kappa in enumerate(kappas, start=1)
            if kappa.low > 0.5
        ]
        trusted += any(decide(each).trust == "trusted" for each in lucky)
        without_stricter_tests += any(decide(replace(each, attempt=1)).trust == "trusted" for each in lucky)
    print(f"\n{labels} labels, {prevalence} pass: {trusted / TEAMS}, against {without_stricter_tests / TEAMS}")
    assert trusted / TEAMS <= 0.05 < without_stricter_tests / TEAMS
