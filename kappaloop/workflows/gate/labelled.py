"""What people's labels add to a judge's pass rate in the gate, and how many more would settle an open result."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kappaloop.calibration.new_runs import Share, confirmed_change, foreseen_labels, pass_rate_of
from kappaloop.core.estimate import Estimate
from kappaloop.core.version_labels import (
    FEWEST_TO_CONFIRM,
    NAME_THE_VERSION,
    VersionLabels,
    is_confirmed,
    label_count,
    labels_on,
)
from kappaloop.metrics.columns import Column
from kappaloop.monitoring.gate import More, more_until

IsSettled = Callable[[Estimate], bool]
# Stands in for the name that runs with none would be given before they were labelled.
_ANY_NAME = "\0"


class Confirmation(NamedTuple):
    """Whether people have labelled the agent version under test, and if not, `why_not`.

    `to_label` is the version on which more labels would help most. It is None if the runs need a name first.
    """

    why_not: str | None
    to_label: str | None


def confirmation_of(
    judge: str,
    samples: Sequence[VersionLabels],
    versions: Collection[str | None],
    baseline: Collection[str | None] = (),
) -> Confirmation:
    """Tell whether the labels confirm runs of these `versions`, or with a `baseline` their change from it."""
    names = sorted(filter(None, set(versions)))
    if not names or None in versions:
        return Confirmation(f"Runs name no agent version, so no labels belong to them. {NAME_THE_VERSION}", None)
    if shared := [name for name in names if name in baseline]:
        problem = f"The baseline is also named {shared[0]}, so labels cannot tell the two apart."
        return Confirmation(f"{problem} Give these runs an `agent_version` of their own.", None)
    if baseline and len(names) > 1:
        return Confirmation("The runs are of several agent versions. Name one with --agent-version.", None)
    for name in names:
        if not is_confirmed(name, samples):
            count = label_count(name, samples)
            labels = f"only {count} labels, where it takes {FEWEST_TO_CONFIRM}," if count else "no labels"
            return Confirmation(f"{judge} has {labels} on the agent version {name}.", name)
    return Confirmation(None, min(filter(None, [*names, _only(baseline)]), key=lambda name: label_count(name, samples)))


def more_for_rate(column: Column, rate: Estimate, samples: Sequence[VersionLabels], is_settled: IsSettled) -> More:
    """How many more traces or labels would settle a corrected pass rate, if it holds."""
    judged = _share_of(column)
    version = _only(column.versions) or _ANY_NAME

    def settles(traces: int, labels: int) -> bool:
        grown = judged.with_more(traces)
        foreseen = _foreseen(version, labels, grown, rate.value or 0, samples)
        return foreseen is not None and is_settled(pass_rate_of(version, grown, [*samples, *foreseen]))

    return more_until(settles, judged.runs)


@dataclass(frozen=True, kw_only=True)
class LabelledChange:
    """A judge's pass rate on a version that people have labelled, against its rate on the baseline.

    `runs` counts the version's scored runs. The `change` counts tasks instead, if the sides are compared in pairs.
    """

    version: str
    baseline: str | None
    change: Share
    baseline_rate: float
    runs: int
    samples: Sequence[VersionLabels]

    @classmethod
    def of(
        cls,
        new: Column,
        old: Column,
        shared_tasks: Mapping[str, tuple[float, float]] | None,
        samples: Sequence[VersionLabels],
    ) -> "LabelledChange":
        """`shared_tasks` has each task's new and old pass rate, if the two sides are compared in pairs."""
        now = _share_of(new)
        if shared_tasks:
            new_rates, old_rates = np.array(list(shared_tasks.values())).T
            change = Share.of_changes(new_rates - old_rates)
            baseline_rate = float(old_rates.mean())
        else:
            was = _share_of(old)
            change = Share(now.value - was.value, now.variance + was.variance, now.runs)
            baseline_rate = was.value
        version = _only(new.versions) or ""
        return cls(
            version=version,
            baseline=_only(old.versions),
            change=change,
            baseline_rate=baseline_rate,
            runs=now.runs,
            samples=samples,
        )

    @property
    def has_labelled_baseline(self) -> bool:
        return is_confirmed(self.baseline, self.samples)

    def estimate(self) -> Estimate:
        return confirmed_change(
            self.version, self.baseline, self.change, baseline_rate=self.baseline_rate, samples=self.samples
        )

    def more(self, is_settled: IsSettled) -> More:
        """How many more traces and labels would settle the change, if it holds.

        The labels are for the side that has fewer, or if that is not enough, for each side.
        """
        baseline = self.baseline or _ANY_NAME
        old = Share(self.baseline_rate, 0, self.runs)
        new = old._replace(value=self.baseline_rate + self.change.value)
        old_rate = pass_rate_of(self.baseline, old, self.samples).value or 0
        new_rate = old_rate + (self.estimate().value or 0)

        def settles(traces: int, labels: int, baseline_labels: int = 0) -> bool:
            of_new = _foreseen(self.version, labels, new.with_more(traces), new_rate, self.samples)
            of_old = _foreseen(baseline, baseline_labels, old.with_more(traces), old_rate, self.samples)
            if of_new is None or of_old is None:
                return False
            change = self.change.with_more(round(traces * self.change.runs / self.runs))
            samples = [*self.samples, *of_new, *of_old]
            return is_settled(
                confirmed_change(self.version, baseline, change, baseline_rate=old.value, samples=samples)
            )

        to_baseline = label_count(self.baseline, self.samples) < label_count(self.version, self.samples)
        alone = more_until(lambda _, labels: settles(0, 0, labels) if to_baseline else settles(0, labels), old.runs)
        if alone.labels:
            return More(labels=alone.labels)
        on_both = more_until(lambda traces, labels: settles(traces, labels, labels), self.runs)
        return on_both._replace(on_each_side=True)


def _foreseen(
    version: str, labels: int, judged: Share, rate: float, samples: Sequence[VersionLabels]
) -> list[VersionLabels] | None:
    """The sample that so many more labels would be, or None if the version has too few runs for them."""
    if not labels:
        return []
    own = labels_on(version, samples)
    unlabelled = max([judged.runs, *(each.runs for each in own)]) - sum(each.labels for each in own)
    return [foreseen_labels(version, labels, judged, rate, samples)] if labels <= unlabelled else None


def _share_of(column: Column) -> Share:
    passed, _, groups = column.arrays
    return Share.of(passed > 0, groups)


def _only(versions: Collection[str | None]) -> str | None:
    """The one version that all these runs name, if there is one."""
    return next(iter(versions)) if len(set(versions)) == 1 else None
