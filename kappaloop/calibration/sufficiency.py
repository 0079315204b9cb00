"""Whether there are labels enough to fit more than a threshold."""

import math

FEWEST_LABELS = 50
FEWEST_OF_A_KIND = 10
FEWEST_GROUPS = 10


def labels_lacking(work: str, labels: int, rarer: int, groups: int) -> str | None:
    """Say how many more labels `work` needs, or return None if there are enough.

    `rarer` is the number of passes or of fails, whichever is smaller.
    """
    if labels >= FEWEST_LABELS and rarer >= FEWEST_OF_A_KIND and groups >= FEWEST_GROUPS:
        return None
    needed = max(FEWEST_LABELS, labels * FEWEST_OF_A_KIND / max(rarer, 1), labels * FEWEST_GROUPS / max(groups, 1))
    return (
        f"{work} takes {FEWEST_LABELS} labels from {FEWEST_GROUPS} groups, with {FEWEST_OF_A_KIND} passes and "
        f"{FEWEST_OF_A_KIND} fails. There are {labels}: label about {10 * math.ceil((needed - labels) / 10)} more."
    )
