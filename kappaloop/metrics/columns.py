"""Many runs' metrics, held as compact columns."""

import sys
from array import array
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from kappaloop.core.arrays import Floats
from kappaloop.core.estimate import Estimate
from kappaloop.core.measurement import JUDGES_LAYER, Definition, Measured, Value, is_error
from kappaloop.metrics.intervals import Groups, mean_of, quantile_of


@dataclass
class Column:
    """One metric's values, and the reasons of the runs that have none. A quantile has an entry for each sample.

    A judge's metric also keeps each entry's agent version, on which its corrected pass rate depends.
    """

    definition: Definition
    runs: int = 0
    missing: Counter[str] = field(default_factory=Counter)
    versions: list[str | None] = field(default_factory=list)
    _entries: "array[float]" = field(default_factory=lambda: array("d"))

    @property
    def errors(self) -> int:
        return sum(count for reason, count in self.missing.items() if is_error(reason))

    def add(self, value: Value | None, reason: str | None, group: int, agent_version: str | None = None) -> None:
        if value is None:
            self.missing[reason or "it was not measured"] += 1
            return
        self.runs += 1
        if self.definition.layer == JUDGES_LAYER:
            self.versions.append(agent_version and sys.intern(agent_version))
        if self.definition.quantile is None:
            self._entries.extend((value.total, value.over, group))
        else:
            self._entries.extend([each for sample in value.samples for each in (sample, 1, group)])

    @property
    def arrays(self) -> tuple[Floats, Floats, Groups]:
        """Three arrays: each entry's total, what that total is divided by, and the entry's group."""
        totals, overs, groups = np.array(self._entries).reshape(-1, 3).T
        return totals, overs, groups.astype(np.intp)

    def estimate(self) -> Estimate:
        if not self.runs:
            return Estimate(undefined=self.missing.most_common(1)[0][0] if self.missing else "there is no run")
        totals, overs, groups = self.arrays
        if self.definition.quantile is not None:
            return quantile_of(totals, groups, self.definition.quantile)
        # A user's metric states no range.
        is_share = self.definition.layer == "Your own" and totals.min() >= 0 and totals.max() <= 1
        return mean_of(totals, overs, groups, ceiling=1 if is_share else self.definition.ceiling)


class Columns:
    """A column for each metric, and the other counts that a summary of many runs needs.

    `groups` numbers the named groups. A run with none gets a negative number of its own. Sets of runs that are to
    be compared share it.
    """

    def __init__(self, definitions: Mapping[str, Definition], groups: dict[str, int] | None = None) -> None:
        self.of = {name: Column(each) for name, each in definitions.items()}
        self.runs = self.calls = 0
        self.groups = {} if groups is None else groups
        self.finish_reasons = Counter[str]()
        self.missing_parts = Counter[str]()
        self.broken_floors = Counter[str]()
        # Failures and successes of each task under each agent version.
        self.trials = defaultdict[tuple[str, str | None], list[int]](lambda: [0, 0])

    def add(self, run: Measured) -> None:
        self.runs += 1
        self.calls += len(run.tool_names)
        group = self.groups.setdefault(run.group, len(self.groups)) if run.group else -self.runs
        version = run.agent_version
        for name, column in self.of.items():
            column.add(run.values.get(name), run.missing.get(name), group, version)
        self.finish_reasons[run.finish_reason] += 1
        self.missing_parts.update(run.missing_parts)
        self.broken_floors.update(run.broken_floors)
        if run.group and (succeeded := run.number("success")) is not None:
            self.trials[run.group, version][int(succeeded)] += 1
