"""The pass rate of runs that calibration did not see, and its change between two agent versions.

A judge's error rates change with the agent. So labels on other versions only give a wide guess, which a version's own
labels then narrow. docs/methods.md has the main formulas.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.special import betaincinv

from kappaloop.calibration.design import Design
from kappaloop.calibration.posterior import worth_of_few_groups
from kappaloop.core.arrays import Flags, Floats, Integers
from kappaloop.core.estimate import Estimate
from kappaloop.core.version_labels import Outcomes, VersionLabels, is_confirmed, labels_on

_Z = 1.96
# How far a useless judge's errors move one version's pass rate, as a variance. It was set on public data.
_VERSION_VARIANCE = 0.02
# The passes, and as many fails, that are added under each verdict. A small sample would be pulled too far by more.
_CALIBRATION_PRIOR = 0.5
_FRESH_PRIOR = 0.25
# A judge that looks nearly perfect would let the carried rate, which is biased, outweigh a version's own labels.
_LEAST_DOUBT_IN_A_BLEND = 0.12
_SURPRISING_Z = 3
_CARRIED = "carried over from other runs' labels; wide, as a judge errs differently on each agent version"
_MOVED = "the judge's own rate differs from that on the sampled runs, so these may be another agent's or other traffic"


class Share(NamedTuple):
    """A share or a change in one, with its variance. `runs` is the number that it was measured on."""

    value: float
    variance: float
    runs: int = 0

    @classmethod
    def of(cls, passed: Flags, groups: Integers) -> Self:
        """The share of runs that the judge passes. Runs with the same number in `groups` are not independent."""
        share = float(passed.mean())
        residuals = np.bincount(np.unique(groups, return_inverse=True)[1], passed - share)
        spread = max(0.5, float(residuals @ residuals)) / worth_of_few_groups(Design.of(len(passed), groups=groups))
        return cls(share, spread / len(passed) ** 2, len(passed))

    @classmethod
    def of_changes(cls, changes: Floats) -> Self:
        """The mean of independent tasks' changes in the judge's pass rate."""
        residuals = changes - changes.mean()
        return cls(float(changes.mean()), max(1.0, float(residuals @ residuals)) / len(changes) ** 2, len(changes))

    def with_more(self, runs: int) -> "Share":
        """The same share, had it been measured on so many more runs."""
        return Share(self.value, self.variance * self.runs / (self.runs + runs), self.runs + runs)


@dataclass(frozen=True)
class _Link:
    """How often people pass a run that the judge fails, and one that it passes, in some samples taken together."""

    samples: Sequence[VersionLabels]
    rates: tuple[float, float]
    variances: tuple[float, float]

    @classmethod
    def of(cls, samples: Sequence[VersionLabels], prior: float) -> Self:
        rates = []
        variances = []
        for side in ([each.where_judge_fails for each in samples], [each.where_judge_passes for each in samples]):
            passes = prior + sum(each.passes for each in side)
            total = passes + prior + sum(each.fails for each in side)
            rates.append(passes / total)
            variances.append(rates[-1] * (1 - rates[-1]) / (total + 1))
        return cls(samples, (rates[0], rates[1]), (variances[0], variances[1]))

    @property
    def judge_pass_rate(self) -> float:
        return sum(each.labels * each.judge_pass_rate for each in self.samples) / sum(e.labels for e in self.samples)

    @property
    def gap(self) -> float:
        """How much more often people pass a run if the judge does."""
        return self.rates[1] - self.rates[0]

    @property
    def slope(self) -> float:
        """How far people's rate moves between versions for each point that the judge's does."""
        return (1 + self.gap) / 2

    @property
    def doubt(self) -> float:
        """(1 - J) squared, where J = TPR + TNR - 1. It is 0 for a perfect judge, and 1 for a useless one."""
        judge = self.judge_pass_rate
        people = self.at(judge).value
        youden = self.gap * judge * (1 - judge) / (people * (1 - people))
        return (1 - max(0.0, youden)) ** 2

    def at(self, judge_pass_rate: float) -> Share:
        """People's pass rate, where the judge has this one and errs as it did in the samples."""
        weights = np.array([1 - judge_pass_rate, judge_pass_rate])
        return Share(float(weights @ self.rates), float(weights**2 @ self.variances))

    def is_surprised_by(self, judged: Share) -> bool:
        """Whether the judge passes a share of these runs that chance does not explain, if they are like the sampled."""
        sampled_runs = max(sample.runs for sample in self.samples)
        pooled = (judged.value * judged.runs + self.judge_pass_rate * sampled_runs) / (judged.runs + sampled_runs)
        # Groups are taken to matter as much in both sets of runs.
        of_one_run = max(pooled * (1 - pooled), judged.variance * judged.runs)
        noise = math.sqrt(of_one_run * (1 / judged.runs + 1 / sampled_runs))
        return abs(judged.value - self.judge_pass_rate) > _SURPRISING_Z * noise

    def on_the_same_version(self, judged: Share) -> Share:
        """People's pass rate on runs that name the samples' version.

        A name does not prove that the agent is the same, so a surprising shift in the judge's rate is allowed for.
        """
        rate = self.at(judged.value)
        shift = judged.value - self.judge_pass_rate if self.is_surprised_by(judged) else 0.0
        return Share(_clip(rate.value + (self.slope - self.gap) * shift, 0), rate.variance + self.doubt * shift**2)

    def carried(self, judge_pass_rate: float, *, least_doubt: float = 0.0) -> Share:
        """People's pass rate on another version, on which the judge has this one and may err differently."""
        known = self.at(self.judge_pass_rate)
        shift = judge_pass_rate - self.judge_pass_rate
        by_version = dict[str | None, int]()
        for each in self.samples:
            by_version[each.agent_version] = by_version.get(each.agent_version, 0) + each.labels
        # Labels that are spread over versions average those versions' quirks out.
        versions = sum(by_version.values()) ** 2 / sum(count**2 for count in by_version.values())
        allowance = max(self.doubt, least_doubt) * (_VERSION_VARIANCE * (1 + 1 / versions) + shift**2)
        return Share(_clip(known.value + self.slope * shift, 0), known.variance + allowance)


def pass_rate_of(version: str | None, judged: Share, samples: Sequence[VersionLabels]) -> Estimate:
    """The share of one version's runs that people would pass, where the judge passes the share `judged`.

    Labels on the version itself and on the others are blended, each by its precision.
    """
    own = labels_on(version, samples)
    others = [sample for sample in samples if sample not in own]
    carried = None
    if _has_both_outcomes(others):
        link = _Link.of(others, _CALIBRATION_PRIOR)
        carried = link.carried(judged.value, least_doubt=_LEAST_DOUBT_IN_A_BLEND if own else 0.0)
        carried = carried._replace(variance=carried.variance + link.slope**2 * judged.variance)
    if own:
        return _blended(_Link.of(own, _FRESH_PRIOR), carried, judged)
    if carried is None:
        return Estimate(
            n=judged.runs, undefined="calibration lacked passes or fails, so the judge's errors are unknown"
        )
    return replace(_normal(carried, least=0), n=judged.runs, method="carried rate", note=_CARRIED)


def pass_rate_of_runs(
    passed: Flags, groups: Integers, versions: Sequence[str | None], samples: Sequence[VersionLabels]
) -> Estimate:
    """The share of these runs that people would pass, from the judge's verdict on each.

    Runs of several versions get the weighted mean of the versions' intervals, which holds however their errors relate.
    """
    if not len(passed):
        return Estimate(undefined="no trace was scored")
    labelled = {sample.agent_version for sample in samples}
    kinds = [version if version in labelled else None for version in versions]
    parts = []
    for version in dict.fromkeys(kinds):
        inside = np.array([kind == version for kind in kinds])
        parts.append(pass_rate_of(version, Share.of(passed[inside], groups[inside]), samples))
    if len(parts) == 1:
        return parts[0]
    if lacking := next((part for part in parts if part.value is None), None):
        return replace(lacking, n=len(passed))
    ends = np.array([[part.value, part.low, part.high] for part in parts], dtype=float)
    value, low, high = np.average(ends, axis=0, weights=[part.n for part in parts]).tolist()
    note = "from each agent version's own labels"
    if None in kinds:
        note += " where it has any, and else carried over"
    return Estimate(value=value, low=low, high=high, n=len(passed), method="mean over agent versions", note=note)


def confirmed_change(
    version: str, baseline: str | None, change: Share, *, baseline_rate: float, samples: Sequence[VersionLabels]
) -> Estimate:
    """The change in people's pass rate from the baseline to a version that has labels of its own.

    `change` is the change in the judge's pass rate, from `baseline_rate`. It is blended with the change that the
    labels show.
    """
    own = _Link.of(labels_on(version, samples), _FRESH_PRIOR)
    others = [sample for sample in samples if sample not in own.samples]
    link = _Link.of(others or own.samples, _CALIBRATION_PRIOR)
    was = Share(baseline_rate, 0, change.runs)
    now = was._replace(value=_clip(baseline_rate + change.value, 0))
    allowance = link.doubt * (2 * _VERSION_VARIANCE + change.value**2)
    blend = Share(link.slope * change.value, link.slope**2 * change.variance + allowance)
    if others:
        new = own.on_the_same_version(now)
        if is_confirmed(baseline, samples):
            of_baseline = labels_on(baseline, samples)
            prior = _FRESH_PRIOR if all(sample.is_fresh for sample in of_baseline) else _CALIBRATION_PRIOR
            old = _Link.of(of_baseline, prior).on_the_same_version(was)
            covariance = 0.0
        else:
            old = link.carried(baseline_rate)
            # Both ways to the change then rest on the same guess about the baseline.
            covariance = link.doubt * _VERSION_VARIANCE
        blend = _blend(Share(new.value - old.value, new.variance + old.variance), blend, covariance)
        blend = blend._replace(variance=blend.variance + link.gap**2 * change.variance)
    return replace(_normal(blend, least=-1), n=change.runs, note=_note_on(own, now))


def foreseen_labels(
    version: str, count: int, judged: Share, rate: float, samples: Sequence[VersionLabels]
) -> VersionLabels:
    """What `count` more labels on a version would be, if people pass the share `rate` of its runs."""
    link = _Link.of(labels_on(version, samples) or samples, _FRESH_PRIOR)
    shift = rate - link.at(judged.value).value
    sides = [
        Outcomes(passes=count * share * _clip(each + shift, 0), fails=count * share * (1 - _clip(each + shift, 0)))
        for share, each in zip((1 - judged.value, judged.value), link.rates, strict=True)
    ]
    return VersionLabels(
        agent_version=version,
        labels=count,
        runs=judged.runs,
        judge_pass_rate=judged.value,
        where_judge_fails=sides[0],
        where_judge_passes=sides[1],
    )


def _blended(own: _Link, carried: Share | None, judged: Share) -> Estimate:
    rate = own.on_the_same_version(judged)
    if carried:
        rate = _blend(rate, carried)
    value = min(max(rate.value, 1e-6), 1 - 1e-6)
    size = max(0.5, value * (1 - value) / (rate.variance + own.gap**2 * judged.variance) - 1)
    low, high = betaincinv(size * value, size * (1 - value), [0.025, 0.975]).tolist()
    passes, fails = _outcomes(own.samples)
    return Estimate(
        value=value,
        low=min(low, value) if passes else 0.0,
        high=max(high, value) if fails else 1.0,
        n=judged.runs,
        method="own labels by verdict, blended with the carried rate" if carried else "own labels by verdict",
        note=_note_on(own, judged),
    )


def _blend(own: Share, guess: Share, covariance: float = 0.0) -> Share:
    """The weighted mean, with the least variance, of an estimate from a version's own labels and of a guess.

    Where they differ by more than their variances explain, it is the guess that is taken to be off.
    """
    guess = guess._replace(variance=max(guess.variance, (own.value - guess.value) ** 2 - own.variance))
    weight = (guess.variance - covariance) / (own.variance + guess.variance - 2 * covariance)
    variance = weight * (own.variance - covariance) + covariance
    return Share(weight * own.value + (1 - weight) * guess.value, variance)


def _normal(share: Share, *, least: float) -> Estimate:
    reach = _Z * math.sqrt(share.variance)
    value, low, high = (_clip(share.value + step, least) for step in (0, -reach, reach))
    return Estimate(value=value, low=low, high=high)


def _clip(value: float, least: float) -> float:
    return float(min(1.0, max(least, value)))


def _outcomes(samples: Sequence[VersionLabels]) -> tuple[float, float]:
    sides = [side for sample in samples for side in (sample.where_judge_fails, sample.where_judge_passes)]
    return sum(side.passes for side in sides), sum(side.fails for side in sides)


def _has_both_outcomes(samples: Sequence[VersionLabels]) -> bool:
    return all(_outcomes(samples))


def _note_on(own: _Link, judged: Share) -> str:
    note = f"from {sum(sample.labels for sample in own.samples):,} labels on this agent version"
    return f"{note}; {_MOVED}" if own.is_surprised_by(judged) else note
