"""Dirichlet draws of a table's cell shares. Every interval in the package comes from these."""

from collections import defaultdict
from collections.abc import Callable
from itertools import pairwise

import numpy as np
from scipy import sparse
from scipy.special import ndtri, stdtrit

from kappaloop.calibration.design import Design
from kappaloop.core.arrays import Floats, Integers
from kappaloop.core.estimate import Estimate

DRAWS = 4000
# Prior mass per stratum, spread evenly over the cells. Half an item per cell would swamp a 5x5 table.
_PRIOR_MASS = 2.0
STRATUM_PRIOR_MASS = 0.4
_VALUES_AT_ONCE = 2_000_000
# Gamma draws of a smaller shape can all round to zero.
_LEAST_WORTH = 0.05


def observed_shares(cells: Integers, cell_count: int, design: Design) -> Floats:
    """The weighted share of items in each cell."""
    return np.bincount(cells, design.weights, minlength=cell_count) / float(design.weights.sum())


def unit_worth(design: Design) -> float:
    """The share of an observation that each independent unit counts for: 1, or less where groups are few.

    On G groups the Bayesian bootstrap has (G - 1) / (G + 1) of the unbiased variance, and takes that variance
    as known. This makes up for both, to about the width of Student's interval. Unequal groups count as
    fewer (Kish, 1965).
    """
    if design.groups is None:
        return 1.0
    sizes = np.bincount(design.groups)
    groups = max(2.0, sizes.sum() ** 2 / (sizes**2).sum())
    return max(_LEAST_WORTH, float((groups - 1) / (groups + 1) * (ndtri(0.975) / stdtrit(groups - 1, 0.975)) ** 2))


def worth_of_few_groups(design: Design) -> float:
    """What to divide a variance by, if it was estimated from groups. It fades to 1 as they shrink to single items."""
    return float(unit_worth(design) ** (1 - design.independent_units / len(design.weights)))


def draw(
    statistic: Callable[[Floats], Floats],
    cells: Integers,
    cell_count: int,
    design: Design,
    *,
    rng: np.random.Generator,
    by_stratum: bool = False,
    prior: Floats | None = None,
    worth: float | None = None,
) -> Floats:
    """Draw `statistic` of the population's cell shares, given each item's cell.

    This is the Bayesian bootstrap (Rubin, 1981) with a prior. Each independent unit, an item or a
    group, gets a Gamma(`worth`) weight, by default the design's `unit_worth`. For plain items that is
    exactly Dirichlet(counts + prior). Strata are drawn apart and combined by their total weights, unless
    `by_stratum` asks for them apart. `prior` replaces the even prior with each cell's own mass.
    Strata with no item have only the prior.
    """
    strata_count = int(design.strata.max()) + 1
    totals = np.bincount(design.strata, design.weights)
    weights = design.weights * (np.bincount(design.strata) / totals)[design.strata]
    columns = design.strata * cell_count + cells
    shape = strata_count * cell_count
    # Equal units share one draw, so the cost does not grow with their number.
    if design.groups is None:
        kinds, sizes = np.unique(columns + 1j * weights, return_counts=True)
        units = sparse.csr_array((kinds.imag, (np.arange(len(kinds)), kinds.real.astype(int))), (len(kinds), shape))
        group_size = np.ones(strata_count)
    else:
        groups = sparse.csr_array((weights, (design.groups, columns)), (design.independent_units, shape))
        units, sizes = _distinct_rows(groups)
        present = np.unique(design.groups * strata_count + design.strata) % strata_count
        group_size = np.bincount(design.strata) / np.bincount(present)
    worth = unit_worth(design) if worth is None else worth
    item_weight = np.ones(strata_count)
    if by_stratum:
        # An item that was not drawn would have weighed as much as the heaviest that was.
        item_weight = np.array([weights[design.strata == stratum].max() for stratum in range(strata_count)])
    # The prior counts in whole groups, or it would vanish beside large ones. But the even prior pulls as well as
    # widens, so its unit is drawn: from one item, as if groups did not matter, up to a group.
    unit_varies = prior is None and design.groups is not None
    if prior is None:
        prior = np.full(cell_count, (STRATUM_PRIOR_MASS if design.is_stratified else _PRIOR_MASS) / cell_count)

    batch = max(1, _VALUES_AT_ONCE // max(shape, len(sizes)))
    results = []
    for start in range(0, DRAWS, batch):
        count = min(batch, DRAWS - start)
        mass = rng.standard_gamma(worth * sizes, (count, len(sizes))) @ units
        mass = mass.reshape(count, strata_count, cell_count)
        unit_size = 1 + (group_size - 1) * (rng.random((count, 1)) if unit_varies else 1)
        mass += rng.standard_gamma(worth * prior, mass.shape) * (unit_size * item_weight)[..., None]
        shares = mass / mass.sum(axis=2, keepdims=True)
        if not by_stratum:
            shares = np.einsum("dsc,s->dc", shares, totals / totals.sum())
            if design.unseen:
                shares += design.unseen * (rng.dirichlet(prior, count) - shares)
        results.append(statistic(shares))
    return np.concatenate(results)


def summarise(
    value: float, draws: Floats, *, n: int, method: str, note: str | None = None, tail: float = 0.025
) -> Estimate:
    """Pair a value with the central 95% of its draws, stretched if need be to hold the value."""
    low, high = np.nanquantile(draws, [tail, 1 - tail])
    value = float(value)
    return Estimate(
        value=value, low=min(float(low), value), high=max(float(high), value), n=n, method=method, note=note
    )


def _distinct_rows(matrix: sparse.csr_array) -> tuple[sparse.csr_array, Integers]:
    """Each distinct row once, with its number of copies, in an order that depends only on the contents."""
    copies = defaultdict(list)
    for row, (start, end) in enumerate(pairwise(matrix.indptr.tolist())):
        copies[matrix.indices[start:end].tobytes(), matrix.data[start:end].tobytes()].append(row)
    kinds = [copies[contents] for contents in sorted(copies)]
    return matrix[[rows[0] for rows in kinds]], np.array([len(rows) for rows in kinds])
