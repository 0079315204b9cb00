"""How labelled items were chosen, and which of them move together."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kappaloop.core.arrays import Floats, Integers


@dataclass(frozen=True)
class Design:
    """How a sample was drawn: each item's stratum, weight and group.

    A weight is the number of items of the population that the item stands for. Items of one group, such as trials of
    one task, are not independent. `groups` is None when every item stands alone. `unseen` is the share of the
    population that lies in strata with no item.
    """

    strata: Integers
    weights: Floats
    groups: Integers | None
    unseen: float = 0.0

    @classmethod
    def of(
        cls,
        size: int,
        *,
        strata: ArrayLike | None = None,
        weights: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Describe `size` items. With no options they are a uniform sample of independent items."""
        group_codes = None if groups is None else codes(groups)
        return cls(
            strata=np.zeros(size, dtype=np.intp) if strata is None else codes(strata),
            weights=np.ones(size) if weights is None else np.asarray(weights, dtype=float),
            groups=None if group_codes is None or len(set(group_codes)) == size else group_codes,
        )

    def __getitem__(self, items: NDArray[Any]) -> "Design":
        groups = None if self.groups is None else self.groups[items]
        weights = self.weights[items]
        return Design.of(len(weights), strata=self.strata[items], weights=weights, groups=groups)

    def sampled(self, chosen: NDArray[Any]) -> "Design":
        """The design of a stratified sample from this population: each stratum's items share its weight."""
        sample = self[chosen]
        sizes = np.bincount(self.strata)
        counts = np.bincount(self.strata[chosen], minlength=len(sizes))
        weights = (sizes / np.maximum(counts, 1))[self.strata[chosen]]
        return replace(sample, weights=weights, unseen=float(sizes[counts == 0].sum() / max(sizes.sum(), 1)))

    def pooled(self) -> "Design":
        """The same weights without the strata, for a subset too small to fill them."""
        return Design(np.zeros_like(self.strata), self.weights, self.groups)

    @property
    def is_stratified(self) -> bool:
        return bool(self.strata.any())

    @property
    def is_uniform(self) -> bool:
        """Whether every item of the population had the same chance to be drawn."""
        return not self.unseen and not (len(self.weights) and np.ptp(self.weights))

    def one_per_group(self, rng: np.random.Generator) -> Integers:
        """The positions of some independent items: a random one of each group."""
        items = np.arange(len(self.weights))
        if self.groups is None:
            return items
        shuffled = rng.permutation(items)
        return shuffled[np.unique(self.groups[shuffled], return_index=True)[1]]

    @property
    def independent_units(self) -> int:
        return len(self.weights) if self.groups is None else int(self.groups.max()) + 1


def codes(values: ArrayLike) -> Integers:
    """Number distinct values 0, 1, 2... in sorted order."""
    return np.unique(np.asarray(values), return_inverse=True)[1].astype(np.intp)


def group_keys(groups: Sequence[str | None]) -> Integers:
    """Number the groups in sorted order. An item with no group is a group of its own."""
    numbers = {name: number for number, name in enumerate(sorted(set(filter(None, groups))))}
    return np.array([numbers[name] if name else -1 - index for index, name in enumerate(groups)], dtype=np.intp)
