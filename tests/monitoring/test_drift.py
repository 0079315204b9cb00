"""The drift test, against SciPy and by simulation."""

import numpy as np
import pytest
from scipy import stats

from kappaloop.core.measurement import Definition, Value
from kappaloop.core.period import DAY
from kappaloop.monitoring.drift import Baseline, Detector
from kappaloop.monitoring.incidents import Course, State
from kappaloop.monitoring.judge_drift import Anchor, JudgeAnswer, Shape, compare_answers, compare_traffic
from kappaloop.monitoring.readings import read_window
from kappaloop.monitoring.rules import Rule
from kappaloop.monitoring.scan import scan
from kappaloop.monitoring.series import Point, Series

SHARE = Definition("", "share", "higher")
# Scores of 1 to 5 on a scale from 0 to 1. Four in five pass, and their standard deviation is 0.31.
STEADY = np.array([0.08, 0.07, 0.05, 0.30, 0.50])
_WORST = np.array([0.4, 0.35, 0.25, 0, 0])
LEVELS = np.linspace(0, 1, 5)


def scores(rng, count, drop=0.0):
    share = drop / (LEVELS @ (STEADY - _WORST))
    return rng.choice(LEVELS, count, p=(1 - share) * STEADY + share * _WORST)


def series_of(*parts, group=lambda at: None):
    """A hundred points a day."""
    values = enumerate(np.concatenate(parts).tolist())
    return Series(SHARE, [Point(at * DAY // 100, "", group(at), Value(x)) for at, x in values])


def monitor_fires(series, windows):
    return bool(incidents_of(series, windows))


def incidents_of(series, windows):
    rule = Rule(name="r", type="drift", metric="m", baseline="10d")
    course = Course(rule, "agent", State(key="r", basis=""), [], needed=rule.needed)
    for day in range(10, 10 + windows):
        course.take(read_window(rule, course, series, day * DAY, ()), 0)
    return course.incidents


def rate(alarms, case):
    print(f"\n{case}: {np.mean(alarms):.3f} of {len(alarms)}")
    return np.mean(alarms)


def test_the_step_test_is_scipys_pooled_t_test():
    rng = np.random.default_rng(0)
    before, after = scores(rng, 300), scores(rng, 80, 0.05)
    expected = stats.ttest_ind(before, after, alternative="greater").pvalue
    assert Detector().step(Baseline.of(before), after).p_value == pytest.approx(expected)
    assert Detector(better="lower").step(Baseline.of(before), after).p_value == pytest.approx(1 - expected)


@pytest.mark.parametrize("baseline", [100, 1000])
@pytest.mark.slow
def test_steady_data_raises_a_false_alarm_in_at_most_2_percent_of_30_window_runs(baseline):
    rng = np.random.default_rng(baseline)
    alarms = [scan(series_of(scores(rng, baseline + 3000)), Detector(), baseline=baseline).drifted for _ in range(300)]
    assert None not in alarms
    assert rate(alarms, f"False alarms, baseline of {baseline}") <= 0.02


@pytest.mark.slow
def test_the_monitors_rolling_baseline_and_trend_keep_that_rate():
    rng = np.random.default_rng(1)
    alarms = [monitor_fires(series_of(scores(rng, 4000)), 30) for _ in range(100)]
    assert rate(alarms, "False alarms, monitor") <= 0.02


@pytest.mark.slow
def test_a_drop_of_011_is_found_within_four_windows_nine_times_in_ten():
    rng = np.random.default_rng(2)
    drops = [series_of(scores(rng, 1000), scores(rng, 400, 0.11)) for _ in range(400)]
    assert rate([scan(each, Detector(), baseline=1000).drifted for each in drops], "Found") >= 0.87
    assert rate([monitor_fires(each, 4) for each in drops], "Found, monitor") >= 0.87


def test_a_lasting_drop_is_seldom_taken_for_a_recovery():
    rng = np.random.default_rng(7)
    found = [incidents_of(series_of(scores(rng, 1000), scores(rng, 3000, 0.11)), 30) for _ in range(100)]
    assert rate([not each[0].is_open for each in found if each], "False recoveries") <= 0.1


def test_a_change_is_found_within_the_usual_baseline_at_the_very_end_and_in_thin_days():
    rng = np.random.default_rng(8)
    assert scan(series_of(scores(rng, 200), scores(rng, 1800, 0.3)), Detector()).drifted
    assert scan(series_of(scores(rng, 30_000), scores(rng, 300, 0.3)), Detector(), is_timed=False).drifted
    thin = [Point((12 + at // 9) * DAY, "", None, Value(0)) for at in range(45)]
    assert scan(Series(SHARE, [*series_of(np.ones(1200)).points, *thin]), Detector()).drifted


def test_the_order_of_rows_at_one_time_changes_nothing():
    rng = np.random.default_rng(9)
    points = [Point(build, "", None, Value(x)) for build in range(10) for x in sorted(scores(rng, 500), reverse=True)]
    assert scan(Series(SHARE, points), Detector(), is_timed=False).drifted is False


def test_the_plain_z_score_raises_many_false_alarms():
    rng, plain = np.random.default_rng(3), Detector(method="z-score")
    alarms = [scan(series_of(scores(rng, 3100)), plain, baseline=100).drifted for _ in range(50)]
    assert rate(alarms, "False alarms, z-score") > 0.3


def test_a_slow_trend_that_the_rolling_baseline_would_follow_is_found():
    rng = np.random.default_rng(4)
    days = [rng.normal(0.8 - 0.003 * day, 0.1, 100) for day in range(40)]
    assert monitor_fires(series_of(*days), 30)
    assert scan(series_of(*days[:24]), Detector(), baseline=1500).kind == "trend"


def test_only_the_bad_direction_counts_and_a_constant_baseline_can_collapse():
    assert scan(series_of(np.ones(200), np.zeros(200)), Detector()).drifted
    assert scan(series_of(np.zeros(200), np.ones(200)), Detector()).drifted is False
    assert scan(series_of(np.full(400, 0.1)), Detector()).drifted is False


def test_runs_of_one_group_count_as_one_point():
    found = scan(series_of(np.ones(200), np.zeros(200), group=lambda at: f"g{at // 4}"), Detector())
    assert (found.drifted, found.reason) == (None, "A baseline takes 100 independent points, and this one has 50.")


def test_a_noisy_judge_is_not_a_changed_one():
    rng = np.random.default_rng(5)

    def changed(shift):
        quality = rng.normal(0.7, 0.2, 100)
        old, new = (
            [JudgeAnswer(x, x >= 0.6) for x in (quality + rng.normal(by, 0.1, 100)).tolist()] for by in (0, shift)
        )
        return compare_answers([Anchor("", "", q >= 0.6, a) for q, a in zip(quality, old, strict=True)], new).changed

    assert rate([changed(0) for _ in range(500)], "False alarms, judge") <= 0.004
    assert rate([changed(0.1) for _ in range(100)], "Found, judge") >= 0.95


def test_traffic_differs_by_length_or_by_tools():
    rng = np.random.default_rng(6)

    def shapes(length=1000, tools=("read",)):
        return [Shape(int(x), 2, tools) for x in rng.lognormal(np.log(length), 0.5, 100)]

    assert not any(compare_traffic(shapes(), shapes()).changed for _ in range(100))
    assert "characters" in compare_traffic(shapes(), shapes(length=2500)).text
    assert "call 'pay'" in compare_traffic(shapes(), shapes(tools=("read", "pay"))).text
    assert compare_traffic(shapes(), shapes()[:5]).changed is None
