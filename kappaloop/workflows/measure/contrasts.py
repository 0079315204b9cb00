"""Hold versions of the agent against a baseline on every metric, and find the clear differences."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from kappaloop.calibration.bias import holm
from kappaloop.core.notes import NO_VALUE
from kappaloop.core.probe import SIGNIFICANCE
from kappaloop.metrics.columns import Column, Columns
from kappaloop.metrics.differences import Change, Entries, change_between

# The keys whose values are versions of the agent, of which one can be the better.
VERSION_KEYS = ("agent_version", "model")
MOST_COMPARED = 8
_MOST_ERRORS = 0.1
_MOST_PART_GAP = 0.1


class Difference(NamedTuple):
    """A clear difference between a version and the baseline. `p_adjusted` allows for all the tests that were made."""

    version: str
    metric: str
    is_better: bool
    p_adjusted: float

    @property
    def word(self) -> str:
        return "better" if self.is_better else "worse"


@dataclass(frozen=True)
class Contrast:
    """The `others` against the `baseline`. `tested` lists each version and metric that there was enough of to test.

    `unlike_parts` names, for a version, the scorecard's parts that it lacks more or less often than the baseline.
    """

    baseline: str
    others: list[str]
    tested: list[tuple[str, str]] = field(default_factory=list)
    differences: list[Difference] = field(default_factory=list)
    unlike_parts: dict[str, list[str]] = field(default_factory=dict)

    def as_json(self) -> dict[str, Any]:
        return {
            "baseline": self.baseline,
            "versions": self.others,
            "tests": len(self.tested),
            "differences": [each._asdict() for each in self.differences],
            "unlike_parts": self.unlike_parts,
        }


def contrast_of(splits: Mapping[str, Columns], untrusted: Collection[str]) -> Contrast | None:
    """Test each version against the first, on all but the `untrusted` metrics. Of many, only the last are taken.

    The splits must number their groups alike. None if there are not two versions.
    """
    names = [name for name in splits if name != NO_VALUE][-MOST_COMPARED:]
    if len(names) < 2:
        return None
    contrast = Contrast(names[0], names[1:])
    old = splits[contrast.baseline]
    changes = dict[tuple[str, str], Change]()
    for version in contrast.others:
        new = splits[version]
        gaps = _part_gaps(old, new) if old.of["score"].runs and new.of["score"].runs else {}
        if unlike := [part for part, gap in gaps.items() if gap > _MOST_PART_GAP]:
            contrast.unlike_parts[version] = unlike
        for metric in old.of:
            # Even a few runs that lack a part move the score, by up to their share.
            margin = sum(gaps.values()) if metric == "score" else 0
            is_comparable = metric not in untrusted and not (metric == "score" and unlike)
            if is_comparable and (change := _change(old.of[metric], new.of[metric], margin)):
                changes[version, metric] = change
    contrast.tested.extend(changes)
    adjusted = holm([change.p_value for change in changes.values()]) if changes else []
    for ((version, metric), change), p_adjusted in zip(changes.items(), adjusted, strict=True):
        if p_adjusted < SIGNIFICANCE:
            is_better = change.is_rise == (old.of[metric].definition.better == "higher")
            contrast.differences.append(Difference(version, metric, is_better, p_adjusted))
    return contrast


def _part_gaps(old: Columns, new: Columns) -> dict[str, float]:
    """For each part of the score, how far the two differ in the share of runs that lack it."""
    return {
        part: abs(new.missing_parts[part] / new.runs - old.missing_parts[part] / old.runs)
        for part in old.missing_parts | new.missing_parts
    }


def _change(old: Column, new: Column, margin: float) -> Change | None:
    """Test one metric. A change counts only if the figures that are shown differ that way, by more than `margin`."""
    if any(not side.runs or side.errors > _MOST_ERRORS * (side.runs + side.errors) for side in (old, new)):
        return None  # The runs in error could be the bad ones.
    change = change_between(Entries(*old.arrays), Entries(*new.arrays), old.definition.quantile)
    if change is None or change.p_value >= SIGNIFICANCE:
        return change
    rise = (new.estimate().value or 0) - (old.estimate().value or 0)
    return change if (rise if change.is_rise else -rise) > margin else change._replace(p_value=1.0)
