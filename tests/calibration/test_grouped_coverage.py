"""Seeded simulations of items that come in groups of unequal size. `pytest -s` prints the shares."""

import numpy as np
import pytest
from scipy.stats import norm

from kappaloop.calibration.agreement import cohen_kappa
from kappaloop.calibration.design import Design
from kappaloop.calibration.evidence import Observations, measure
from kappaloop.calibration.new_runs import Share, pass_rate_of
from kappaloop.calibration.pass_rate import corrected_pass_rate
from kappaloop.calibration.posterior import draw, summarise
from kappaloop.calibration.version_labels import count_labels
from tests.support.coverage import TARGET, assert_covers, kappa_of

pytestmark = pytest.mark.usefixtures("fewer_draws")

FEW, MORE = 15, 50
PASSING, GAP = 0.8, 2.3


class Tasks:
    """Groups of geometric size. `shared` is the part of each hidden trait's variance that a group has in common."""

    def __init__(self, count, rng, *, mean_size=6, shared=0.6):
        self.groups = np.repeat(np.arange(count), rng.geometric(1 / mean_size, count))
        self.design = Design.of(len(self.groups), groups=self.groups)
        self.rng, self.shared = rng, shared

    def trait(self):
        """A standard normal value per item."""
        common, own = self.rng.normal(size=self.groups[-1] + 1), self.rng.normal(size=len(self.groups))
        return np.sqrt(self.shared) * common[self.groups] + np.sqrt(1 - self.shared) * own

    def judged(self, passing=PASSING, gap=GAP):
        """The labels and the scores. Both the outcome and the judge's error run in groups."""
        human = self.trait() < norm.ppf(passing)
        return human, gap * human + self.trait()


def true_kappa(threshold, gap=GAP):
    return kappa_of(PASSING, norm.sf(threshold - gap), norm.cdf(threshold))


@pytest.mark.parametrize("count", [FEW, MORE])
def test_the_reported_kappa_and_pass_rate_with_most_items_labelled(count):
    rng, held, pass_rates, runs = np.random.default_rng(count), [], [], 300
    for _ in range(runs):
        tasks = Tasks(count, rng)
        human, scores = tasks.judged()
        labels = np.where(rng.random(len(human)) < 0.7, human, np.nan)
        observations = Observations(
            scores=scores, human=labels, at_pass_level=scores > 1, pass_level=1, population=tasks.design
        )
        found = measure(observations, rng=rng)
        pass_rates.append(found.pass_rate)
        if found.kappa.value is not None:
            held.append(found.kappa.low <= true_kappa(found.threshold) <= found.kappa.high)
    print(f"\nfitted kappa, {count} groups: covers {np.mean(held):.3f} of {len(held)}")
    assert len(held) > 0.9 * runs
    assert np.mean(held) >= TARGET
    assert_covers(pass_rates, PASSING, f"pass rate, {count} groups")


@pytest.mark.parametrize("count", [FEW, MORE])
def test_the_kappa_of_a_strong_judge_in_large_loose_groups(count):
    """Here a prior counted in whole groups outweighs the judge's few errors."""
    rng, estimates, gap = np.random.default_rng(count), [], 3.5
    for _ in range(300):
        tasks = Tasks(count, rng, mean_size=20, shared=0.1)
        human, scores = tasks.judged(gap=gap)
        estimates.append(cohen_kappa(human, scores > gap / 2, scale=(0, 1), design=tasks.design, rng=rng))
    assert_covers(estimates, true_kappa(gap / 2, gap), f"kappa of a strong judge, {count} groups")


@pytest.mark.parametrize("count", [FEW, MORE])
@pytest.mark.parametrize(("version", "truth"), [("new", 0.6), ("old", 0.8)])
def test_the_pass_rate_of_new_runs(count, version, truth):
    rng, estimates = np.random.default_rng(count), []
    for _ in range(1000):
        old, new = Tasks(count, rng), Tasks(count, rng)
        human, scores = old.judged(0.8)
        known = count_labels("old", scores > GAP / 2, scores > GAP / 2, human, old.design)
        passed = new.judged(truth)[1] > GAP / 2
        estimates.append(pass_rate_of(version, Share.of(passed, new.design.groups), [known]))
    assert_covers(estimates, truth, f"pass rate of new runs of the {version} version, {count} groups")


@pytest.mark.parametrize("count", [FEW, MORE])
@pytest.mark.parametrize(("below", "above"), [(0.1, 0.3), (0.03, 0.83)])
def test_the_mean_of_a_preference(count, below, above):
    """`below` and `above` are the chances of -1 and of +1."""
    rng, estimates, values = np.random.default_rng(count), [], np.array([-1.0, 0.0, 1.0])
    for _ in range(500):
        tasks = Tasks(count, rng)
        cells = np.digitize(tasks.trait(), norm.ppf([below, 1 - above]))
        draws = draw(lambda shares: shares @ values, cells, len(values), tasks.design, rng=rng)
        estimates.append(summarise(values[cells].mean(), draws, n=len(cells), method="mean"))
    assert_covers(estimates, above - below, f"mean of {above - below:.1f}, {count} groups")


def test_ignoring_the_groups_covers_too_little():
    rng, kappas, pass_rates = np.random.default_rng(0), [], []
    for _ in range(200):
        human, scores = Tasks(MORE, rng).judged()
        kappas.append(cohen_kappa(human, scores > GAP / 2, scale=(0, 1), rng=rng))
        pass_rates.append(corrected_pass_rate(scores, np.arange(len(human)), human, rng=rng))
    for name, estimates, truth in [("kappa", kappas, true_kappa(GAP / 2)), ("pass rate", pass_rates, PASSING)]:
        share = np.mean([each.low <= truth <= each.high for each in estimates])
        print(f"\n{name}, groups ignored: covers {share:.3f}")
        assert share < 0.85
