"""The traces on which a judge and the labels are furthest apart."""

from itertools import zip_longest

import numpy as np

from kappaloop.calibration.evidence import Observations
from kappaloop.core.arrays import Flags


def ranked_disagreements(observations: Observations, threshold: float, *, among: Flags) -> list[int]:
    """List the indices of the items that the judge got wrong, among those marked in `among`.

    False passes and false fails take turns, and each kind starts with the judge's most confident mistake.
    """
    labelled = observations.eligible[among[observations.eligible]]
    levels = np.nan_to_num(observations.grades.human) if observations.grades else np.zeros(len(observations.scores))
    judge_passed = observations.scores[labelled] >= threshold
    human_passed = observations.human[labelled] == 1
    false_passes = sorted(
        labelled[judge_passed & ~human_passed], key=lambda item: (-observations.scores[item], levels[item])
    )
    false_fails = sorted(
        labelled[~judge_passed & human_passed], key=lambda item: (observations.scores[item], -levels[item])
    )
    return [int(item) for pair in zip_longest(false_passes, false_fails) for item in pair if item is not None]
