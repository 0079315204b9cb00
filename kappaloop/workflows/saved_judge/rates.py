"""The pass rate of new runs, from a calibrated judge's decisions on them."""

from collections.abc import Sequence

import numpy as np

from kappaloop.calibration.design import group_keys
from kappaloop.calibration.new_runs import pass_rate_of_runs
from kappaloop.core.arrays import Flags, Integers
from kappaloop.core.estimate import Estimate, widened_for_errors
from kappaloop.workflows.saved_judge.file import Calibration


def corrected_rate(
    calibration: Calibration,
    passed: Sequence[bool] | Flags,
    groups: Sequence[str | None] | Integers,
    versions: Sequence[str | None],
    *,
    errors: int = 0,
) -> Estimate:
    """Estimate the share of runs that people would pass.

    `passed` has the judge's decision on each scored run, `groups` that run's group, by name or by number, and
    `versions` its agent version. `errors` counts the runs that the judge failed to score.
    """
    numbers = groups if isinstance(groups, np.ndarray) else group_keys(groups)
    rate = pass_rate_of_runs(np.array(passed, dtype=bool), numbers, versions, calibration.version_labels)
    return widened_for_errors(rate, errors / max(len(passed) + errors, 1))
