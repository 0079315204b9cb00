from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from kappaloop import Estimate
from kappaloop.calibration.bias import holm, rubric_order_bias, sign_test
from kappaloop.calibration.design import Design
from kappaloop.calibration.evidence import Observations, measure
from kappaloop.calibration.findings import adjust_for_family
from kappaloop.calibration.trust import decide

SCORES = np.array([5.0, 2.0] * 20)
PERFECT = measure(
    Observations(
        scores=SCORES,
        human=(SCORES == 5).astype(float),
        at_pass_level=SCORES >= 4,
        pass_level=4,
        population=Design.of(40),
        swapped=SCORES,
    ),
    rng=np.random.default_rng(0),
)


def with_bias(**changes):
    return replace(PERFECT, position_bias=replace(PERFECT.position_bias, **changes))


@given(st.integers(0, 200), st.integers(1, 200))
def test_the_sign_test_equals_scipys(positive, negative):
    assert sign_test(positive, negative) == pytest.approx(stats.binomtest(positive, positive + negative).pvalue)


def test_holm_steps_down():
    assert holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])


def test_the_shift_has_scipys_t_interval_and_leaves_out_missing_scores():
    rng = np.random.default_rng(0)
    original, swapped = rng.integers(1, 6, (2, 30)).astype(float)
    swapped[0] = np.nan
    bias = rubric_order_bias(original, swapped, np.full(30, np.nan), 4)
    assert (bias.n, bias.noise_flip_rate) == (29, None)
    assert (bias.shift.low, bias.shift.high) == pytest.approx(
        stats.ttest_rel(swapped[1:], original[1:]).confidence_interval()
    )


@pytest.mark.parametrize(
    ("low", "high", "fails", "trust"),
    [
        (0.6, 0.9, 10, "trusted"),
        (0.6, 0.9, 9, "needs_more_labels"),
        (0.599, 0.9, 10, "needs_more_labels"),
        (0.2, 0.6, 10, "needs_more_labels"),
        (0.2, 0.599, 10, "not_trusted"),
    ],
)
def test_trust_follows_the_interval_and_not_the_point(low, high, fails, trust):
    kappa = Estimate(value=(low + high) / 2, low=low, high=high)
    assert decide(replace(PERFECT, kappa=kappa, human_fails=fails)).trust == trust


@pytest.mark.parametrize(
    ("p", "flips", "noise", "trust"),
    [
        (0.01, 0.2, None, "not_trusted"),
        (0.01, 0.2, 0.1, "trusted"),
        (0.06, 0.2, 0, "trusted"),
        (0.01, 0.1, 0, "trusted"),
    ],
)
def test_bias_withholds_trust_only_if_significant_and_beyond_noise(p, flips, noise, trust):
    assert decide(with_bias(p_adjusted=p, flip_rate=flips, noise_flip_rate=noise)).trust == trust


def test_judges_calibrated_together_are_one_family():
    family = adjust_for_family([with_bias(p_value=0.03), replace(PERFECT, position_bias=None), with_bias(p_value=0.5)])
    assert [each.position_bias and each.position_bias.p_adjusted for each in family] == [0.06, None, 0.5]
