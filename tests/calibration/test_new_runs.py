"""The pass rate of new runs, and a confirmed change: against a case worked by hand, and by simulation."""

from dataclasses import replace

import numpy as np
import pytest

from kappaloop.calibration.design import Design
from kappaloop.calibration.evidence import Observations, measure
from kappaloop.calibration.new_runs import Share, confirmed_change, pass_rate_of, pass_rate_of_runs
from kappaloop.calibration.version_labels import count_labels, labels_by_version, labels_in
from kappaloop.core.version_labels import with_fresh
from tests.support.coverage import assert_covers


def sample(version, labels, passes, *, judge_pass_rate, runs=500, is_fresh=False):
    """`labels` and `passes` count the runs that the judge fails, and then those that it passes."""
    passed = np.repeat([False, True], labels)
    human = np.concatenate([np.arange(count) < passing for count, passing in zip(labels, passes, strict=True)])
    judged = np.arange(runs) < judge_pass_rate * runs
    return count_labels(version, judged, passed, human, Design.of(len(human)), is_fresh=is_fresh)


OLD = sample("old", (60, 140), (12, 124), judge_pass_rate=0.7)
FRESH = sample("new", (16, 24), (4, 19), judge_pass_rate=0.6, is_fresh=True)
JUDGED = Share(0.6, 0.00048, 500)


def ends(estimate):
    return pytest.approx((estimate.value, estimate.low, estimate.high), abs=0.001)


def width(estimate):
    return estimate.high - estimate.low


def test_the_worked_case():
    assert ends(pass_rate_of("new", JUDGED, [OLD])) == (0.596, 0.433, 0.758)
    assert ends(pass_rate_of("new", JUDGED, [OLD, FRESH])) == (0.582, 0.479, 0.682)
    change = confirmed_change("new", "old", Share(-0.1, 0.0009, 500), baseline_rate=0.7, samples=[OLD, FRESH])
    assert ends(change) == (-0.096, -0.206, 0.014)


def test_only_runs_that_name_a_labelled_version_go_without_the_allowance():
    judged = Share(0.7, 0.00042, 500)
    named, unnamed, other = (pass_rate_of(name, judged, [OLD]) for name in ("old", None, "new"))
    assert width(named) < 0.5 * width(other)
    assert unnamed == other == pass_rate_of(None, judged, [replace(OLD, agent_version=None)])


def test_labels_spread_over_versions_narrow_the_allowance():
    halves = [sample(name, (30, 70), (6, 62), judge_pass_rate=0.7) for name in "ab"]
    assert width(pass_rate_of("new", JUDGED, halves)) < 0.95 * width(pass_rate_of("new", JUDGED, [OLD]))


def test_a_labelled_name_on_runs_that_are_judged_far_worse_is_doubted():
    # If TPR and TNR hold, people pass 0.22 of these runs. Carrying the rate under each verdict over gives 0.47.
    found = pass_rate_of("old", Share(0.4, 0.00048, 500), [OLD])
    assert (found.low < 0.25, "another agent's" in found.note) == (True, True)
    change = confirmed_change("new", "old", Share(-0.4, 0.0009, 500), baseline_rate=0.7, samples=[OLD, FRESH])
    assert (change.value < -0.3, "another agent's" in change.note) == (True, True)


def test_the_interval_reaches_the_end_that_no_fresh_label_speaks_against():
    all_pass, none_pass = (sample("new", (16, 24), passes, judge_pass_rate=0.6) for passes in ((16, 24), (0, 0)))
    assert pass_rate_of("new", JUDGED, [OLD, all_pass]).high == 1
    assert pass_rate_of("new", JUDGED, [OLD, none_pass]).low == 0


def test_labels_of_one_kind_carry_nothing_over():
    assert pass_rate_of("new", JUDGED, [sample("old", (5, 45), (5, 45), judge_pass_rate=0.9)]).value is None


def test_runs_of_several_versions_are_each_corrected_by_their_own_labels():
    passed, versions = np.tile(np.arange(500) < 300, 2), ["new"] * 500 + ["unseen"] * 500
    both = pass_rate_of_runs(passed, np.arange(1000), versions, [OLD, FRESH])
    parts = [pass_rate_of(name, JUDGED, [OLD, FRESH]) for name in ("new", "unseen")]
    assert (both.n, both.low) == (1000, pytest.approx((parts[0].low + parts[1].low) / 2))


def test_the_larger_fresh_sample_of_a_version_stays():
    smaller = replace(FRESH, labels=10)
    assert with_fresh([OLD, FRESH], [smaller]) == with_fresh([OLD, smaller], [FRESH]) == (OLD, FRESH)


@pytest.mark.parametrize("is_stratified", [False, True])
def test_an_older_files_figures_give_the_rate_that_its_labels_would(is_stratified):
    rng = np.random.default_rng(0)
    human = rng.random(4000) < 0.8
    scores = np.clip(np.round(2 + 2 * human + rng.normal(0, 0.8, 4000)), 1, 5)
    is_labelled = rng.random(4000) < np.where(is_stratified & (scores < 4), 0.3, 0.05)
    seen = Observations(
        scores=scores,
        human=np.where(is_labelled, human, np.nan),
        at_pass_level=scores >= 4,
        pass_level=4,
        population=Design.of(4000),
        strata=(scores < 4).astype(int) if is_stratified else None,
    )
    evidence = measure(seen, rng=rng)
    rebuilt, counted = (
        pass_rate_of(None, JUDGED, samples)
        for samples in (labels_in(evidence), labels_by_version(seen, (), evidence.threshold))
    )
    assert (rebuilt.value, rebuilt.low) == pytest.approx((counted.value, counted.low), abs=0.01)


def version(name, rate, labels, rng):
    """500 runs of an agent on which the judge has error rates of its own, and a sample of them."""
    tpr, tnr = rng.uniform(0.8, 0.97), rng.uniform(0.5, 0.9)
    human = rng.random(500) < rate
    passed = rng.random(500) < np.where(human, tpr, 1 - tnr)
    labelled = [count_labels(name, passed, passed[:labels], human[:labels], Design.of(labels))] if labels else []
    return Share.of(passed, np.arange(500)), labelled


def rates_of_a_worse_version(fresh):
    rng, estimates = np.random.default_rng(fresh), []
    for _ in range(1000):
        (_, old), (judged, new) = version("old", 0.8, 200, rng), version("new", 0.65, fresh, rng)
        estimates.append(pass_rate_of("new", judged, old + new))
    return estimates


@pytest.mark.slow
@pytest.mark.parametrize("fresh", [40, 80])
def test_the_rate_covers_where_the_judge_errs_differently_on_each_version(fresh):
    assert_covers(rates_of_a_worse_version(fresh), 0.65, f"pass rate of a new version, {fresh} fresh labels")


@pytest.mark.slow
@pytest.mark.parametrize(("fresh", "coverage"), [(0, 0.88), (20, 0.917)])
def test_with_fewer_labels_it_falls_as_short_as_the_manual_says(fresh, coverage):
    covered = [each.low <= 0.65 <= each.high for each in rates_of_a_worse_version(fresh)]
    assert np.mean(covered) == pytest.approx(coverage, abs=0.01)


def test_fresh_labels_that_contradict_the_carried_rate_overrule_it():
    all_fail = sample("new", (16, 24), (0, 6), judge_pass_rate=0.6, is_fresh=True)
    alone, blended = (pass_rate_of("new", JUDGED, samples) for samples in ([all_fail], [OLD, all_fail]))
    assert blended.value == pytest.approx(alone.value, abs=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("baseline_labels", [0, 40, 200])
def test_the_confirmed_change_covers(baseline_labels):
    rng, estimates = np.random.default_rng(baseline_labels), []
    for _ in range(1000):
        _, first = version("first", 0.7, 200, rng)
        (was, old), (now, new) = version("old", 0.75, baseline_labels, rng), version("new", 0.65, 40, rng)
        change = Share(now.value - was.value, now.variance + was.variance, 500)
        estimates.append(confirmed_change("new", "old", change, baseline_rate=was.value, samples=first + old + new))
    assert_covers(estimates, -0.1, f"confirmed change, {baseline_labels} labels on the baseline")
