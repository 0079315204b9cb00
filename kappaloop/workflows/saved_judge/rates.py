"""The pass rate of new runs, from a calibrated judge's decisions on them."""

from collections.abc import Sequence

import numpy as np

from kappaloop.calibration.design import Design, group_keys
from kappaloop.calibration.pass_rate import transferred_pass_rate
from kappaloop.core.arrays import Flags, Integers
from kappaloop.core.estimate import Estimate
from kappaloop.core.evidence import Evidence


def corrected_rate(
    evidence: Evidence,
    passed: Sequence[bool] | Flags,
    groups: Sequence[str | None] | Integers,
    *,
    errors: int = 0,
    seed: int = 0,
) -> Estimate:
    """Estimate the share of runs that people would pass, allowing for the mistakes the judge made in calibration.

    `passed` has the judge's decision on each scored run, and `groups` that run's group, by name or by number. `errors`
    counts the runs that it failed to score.
    """
    if evidence.error_rates is None or evidence.tpr.value is None or evidence.tnr.value is None:
        return Estimate(undefined="calibration lacked passes or fails, so the error rates are unknown")
    return transferred_pass_rate(
        np.array(passed, dtype=bool),
        evidence.error_rates,
        tpr=evidence.tpr.value,
        tnr=evidence.tnr.value,
        errors=errors,
        design=Design.of(len(passed), groups=groups if isinstance(groups, np.ndarray) else group_keys(groups)),
        rng=np.random.default_rng(seed),
    )
