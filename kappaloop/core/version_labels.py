"""What people said of one agent version's runs, set against what the judge said of them."""

from collections.abc import Iterable
from dataclasses import dataclass

# With fewer labels of its own, a version does not count as confirmed by people.
FEWEST_TO_CONFIRM = 20
USUAL_TO_CONFIRM = 40
NAME_THE_VERSION = (
    "Set their `agent_version`, or make a copy that has one: `kappaloop traces RUNS --as-version NAME --out FILE`."
)


@dataclass(frozen=True, kw_only=True)
class Outcomes:
    """How many labelled runs people passed and failed.

    The counts are of independent labels from a uniform sample. Weighted or grouped labels are worth fewer.
    """

    passes: float
    fails: float


@dataclass(frozen=True, kw_only=True)
class VersionLabels:
    """One random sample of the runs of one agent version. `agent_version` is None for runs that name none.

    The judge scored `runs` and passed the share `judge_pass_rate` of them, and `labels` of them have a label. A
    sample that `is_fresh` was drawn for this version alone, and has no part in the judge's threshold or trust.
    """

    agent_version: str | None
    is_fresh: bool = False
    labels: int
    runs: int
    judge_pass_rate: float
    where_judge_fails: Outcomes
    where_judge_passes: Outcomes


def labels_on(version: str | None, samples: Iterable[VersionLabels]) -> list[VersionLabels]:
    """The samples of this version. Runs that name no version could be from any, so they have none."""
    return [sample for sample in samples if version and sample.agent_version == version]


def label_count(version: str | None, samples: Iterable[VersionLabels]) -> int:
    """How many of this version's runs have a label."""
    return sum(sample.labels for sample in labels_on(version, samples))


def is_confirmed(version: str | None, samples: Iterable[VersionLabels]) -> bool:
    """Whether people have labelled enough of this version's runs."""
    return label_count(version, samples) >= FEWEST_TO_CONFIRM


def with_fresh(known: Iterable[VersionLabels], fresh: Iterable[VersionLabels]) -> tuple[VersionLabels, ...]:
    """Add fresh samples to the known ones. Of two fresh samples of a version, the one with more labels stays."""
    merged = {(sample.is_fresh, sample.agent_version): sample for sample in known}
    for sample in fresh:
        earlier = merged.get((True, sample.agent_version))
        if sample.is_fresh and (earlier is None or sample.labels >= earlier.labels):
            merged[True, sample.agent_version] = sample
    return tuple(sorted(merged.values(), key=lambda sample: (sample.is_fresh, sample.agent_version or "")))
