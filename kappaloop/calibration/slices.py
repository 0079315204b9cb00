"""A calibrated judge's figures on parts of the population."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from kappaloop.calibration.agreement import cohen_kappa, kappa_of_tables
from kappaloop.calibration.evidence import Observations, labelled_pass_rate
from kappaloop.calibration.new_runs import Share, pass_rate_of
from kappaloop.calibration.threshold import tables_by_threshold
from kappaloop.core.arrays import Flags
from kappaloop.core.estimate import Estimate, widened_for_errors
from kappaloop.core.notes import NO_VALUE
from kappaloop.core.version_labels import FEWEST_TO_CONFIRM, VersionLabels, label_count

MOST_VALUES = 20
OTHER_VALUES = "(other)"
SMALL_SLICE_LABELS = 30
SMALL_SLICE_CLASS = 5
_TOO_UNLIKELY = 0.01
_MOST_CURVE_POINTS = 60


@dataclass(frozen=True, kw_only=True)
class Slice:
    """Kappa at the shipped threshold on the `scored` items whose `key` has this `value`, of which `n` have labels."""

    key: str
    value: str
    scored: int
    n: int
    kappa: Estimate
    small: bool


@dataclass(frozen=True, kw_only=True)
class VersionRate:
    """One agent version's corrected pass rate. Its note states the assumption.

    The interval allows for the `errors` all passing, or all failing. It is `confirmed` if its `n` labels are enough.
    """

    agent_version: str
    scored: int
    errors: int
    n: int
    pass_rate: Estimate
    raw_pass_rate: float | None
    confirmed: bool


def kappa_by_slice(
    observations: Observations, key: str, values: Sequence[str], threshold: float | None, *, rng: np.random.Generator
) -> list[Slice]:
    """Kappa for each value of `key`. Beyond the commonest values, the rest are taken together as "(other)"."""
    kept = {value for value, _ in Counter(sorted(values)).most_common(MOST_VALUES)}
    names = np.array([value if value in kept else OTHER_VALUES for value in values], dtype=object)
    labelled, design = observations.sample(~np.isnan(observations.human))
    slices = []
    for name in sorted(set(names[observations.eligible])):
        inside = names[labelled] == name
        items = labelled[inside]
        part = design[inside].pooled()
        human = observations.human[items] == 1
        n = len(items)
        if n == 0 or human.all() or not human.any():
            why = f"every label is a {'pass' if human[0] else 'fail'}" if n else "no label"
            kappa = Estimate(n=n, undefined=why)
        elif threshold is None or part.independent_units < 2:
            kappa = Estimate(n=n, undefined="no threshold" if threshold is None else "all the labels are in one group")
        else:
            kappa = cohen_kappa(human, observations.scores[items] >= threshold, scale=(0, 1), design=part, rng=rng)
        small = n < SMALL_SLICE_LABELS or min(human.sum(), (~human).sum()) < SMALL_SLICE_CLASS
        scored = int((names[observations.eligible] == name).sum())
        slices.append(Slice(key=key, value=name, scored=scored, n=n, kappa=kappa, small=bool(small)))
    return slices


def pass_rate_by_version(
    observations: Observations,
    versions: Sequence[str],
    threshold: float | None,
    samples: Sequence[VersionLabels],
    in_error: Flags | None = None,
    *,
    rng: np.random.Generator,
) -> list[VersionRate]:
    """The corrected pass rate of each agent version, from the labels on it and on the others in `samples`.

    A version that has all the labels, or a label on every run, has nothing to gain from the others.
    """
    names = np.array(versions, dtype=object)
    groups = observations.population.groups
    groups = np.arange(len(names)) if groups is None else groups
    samples = [replace(sample, agent_version=sample.agent_version or NO_VALUE) for sample in samples]
    rates = []
    for name in sorted(set(versions)):
        own = replace(observations, scores=np.where(names == name, observations.scores, np.nan))
        scored = ~np.isnan(own.scores)
        in_calibration = int((~np.isnan(own.human[own.eligible])).sum())
        n = max(in_calibration, label_count(name, samples))
        has_all_labels = in_calibration >= max(FEWEST_TO_CONFIRM, sum(sample.labels for sample in samples))
        passed = None if threshold is None or not scored.any() else own.scores[scored] >= threshold
        if has_all_labels or 0 < in_calibration == scored.sum():
            rate = labelled_pass_rate(own, rng=rng)
            passed = _within_frame(own, threshold)
        elif passed is None:
            rate = Estimate(undefined="there is no threshold" if scored.any() else "no trace was scored")
        else:
            rate = pass_rate_of(name, Share.of(passed, groups[scored]), samples)
        size, raw = (int(scored.sum()), None) if passed is None else (len(passed), float(passed.mean()))
        errors = 0 if in_error is None else int(in_error[names == name].sum())
        if errors:
            rate = widened_for_errors(rate, errors / (int(scored.sum()) + errors))
        rates.append(
            VersionRate(
                agent_version=name,
                scored=size,
                errors=errors,
                n=n,
                pass_rate=rate,
                raw_pass_rate=raw,
                confirmed=n >= FEWEST_TO_CONFIRM and name != NO_VALUE,
            )
        )
    return rates


def unsampled_versions(observations: Observations, versions: Sequence[str]) -> list[str]:
    """Versions with no label, that are too large for a random sample to have missed."""
    if observations.strata is not None or not versions:
        return []
    scored = np.flatnonzero(~np.isnan(observations.scores))
    labelled = [versions[item] for item in scored[~np.isnan(observations.human[scored])].tolist()]
    sizes = Counter(versions[item] for item in scored.tolist())
    with_labels = set(labelled)
    missed = {
        name: (1 - size / len(scored)) ** len(labelled) for name, size in sizes.items() if name not in with_labels
    }
    return sorted(name for name, chance in missed.items() if chance * len(sizes) < _TOO_UNLIKELY)


def threshold_curve(observations: Observations) -> list[dict[str, float]]:
    """Kappa, TPR and TNR on all the labels, with each score as the lowest that passes. Empty with one class."""
    labelled, design = observations.sample(~np.isnan(observations.human))
    human = observations.human[labelled] == 1
    if human.all() or not human.any():
        return []
    values, tables = tables_by_threshold(observations.scores[labelled], human, design.weights)
    kappas = kappa_of_tables(tables, 1 - np.eye(2))
    by_label = tables / tables.sum(axis=2, keepdims=True)
    spaced = np.linspace(0, len(values) - 1, _MOST_CURVE_POINTS).round().astype(int)
    return [
        {"threshold": values[at], "kappa": kappas[at], "tpr": by_label[at, 1, 1], "tnr": by_label[at, 0, 0]}
        for at in np.union1d(spaced, [kappas[:-1].argmax()])
    ]


def _within_frame(observations: Observations, threshold: float | None) -> Flags | None:
    return None if threshold is None else observations.scores[observations.eligible] >= threshold
