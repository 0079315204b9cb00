"""Fitting a panel: a ridge logistic regression on its inputs' scores, and the choice of those inputs."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from kappaloop.calibration.design import Design
from kappaloop.calibration.threshold import FOLDS, assign_folds
from kappaloop.core.arrays import Flags, Floats
from kappaloop.core.panel import Stage, Term

_MOST_LEVELS = 7
_QUANTILES = (0, 0.25, 0.5, 0.75, 1)
_STRENGTHS = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 100.0)
# An input stays if it raises the log-likelihood by this much for each degree of freedom: twice Akaike's bar.
_WORTH_A_PLACE = 2.0
_PLACES = 6


@dataclass(frozen=True)
class InputScores:
    """Each panel input's score for each item.

    `prices` has the price of every input that is a judge's opinion. The other inputs are process metrics, which are
    free.
    """

    columns: Mapping[str, Floats]
    prices: Mapping[str, float]

    def __getitem__(self, items: Any) -> Self:
        return replace(self, columns={name: values[items] for name, values in self.columns.items()})

    def price_of(self, names: Sequence[str]) -> float:
        return math.fsum(self.prices.get(name, 0) for name in set(names))


@dataclass(frozen=True, kw_only=True)
class Bounds:
    """Limits on the number of opinions in a panel, and on their total price."""

    members: float = math.inf
    price: float = math.inf

    def admit(self, names: Sequence[str], inputs: InputScores) -> bool:
        return (
            sum(name in inputs.prices for name in names) <= self.members
            and inputs.price_of(names) <= self.price + 1e-12
        )


class _Fit(NamedTuple):
    intercept: float
    coefficients: Floats
    features: Floats


@dataclass
class Fitter:
    """Fits panels to one set of labels, and chooses their inputs.

    `strength` is scikit-learn's C. Each input is modelled as straight lines between a few of its scores (its knots), so
    the steps of its scale need not be even.
    """

    inputs: InputScores
    human: Flags
    design: Design
    strength: float = 1.0
    _knots: dict[str, Floats] = field(init=False)
    _ramps: dict[str, Floats] = field(init=False)

    def __post_init__(self) -> None:
        self._weights = self.design.weights / self.design.weights.mean()
        self._knots = {name: knots for name, x in self.inputs.columns.items() if len(knots := _knots_of(x)) > 1}
        self._ramps = {name: np.nan_to_num(self._centred(name, self.inputs.columns[name])) for name in self._knots}

    @property
    def can_fit(self) -> bool:
        return bool(self.human.any() and not self.human.all() and self._knots.keys() & self.inputs.prices.keys())

    def varies(self, name: str) -> bool:
        return name in self._knots

    def tuned(self, rng: np.random.Generator) -> Self:
        """A copy with the `strength` that has the least held-out log-loss.

        The search starts from the simplest model, and stops once the loss gets worse.
        """
        features = np.hstack(list(self._ramps.values()))
        folds = assign_folds(self.design, rng=rng)
        losses: list[float] = []
        for strength in _STRENGTHS:
            odds = np.zeros(len(folds))
            for held in (folds == fold for fold in range(FOLDS)):
                fit = _regress(features[~held], self.human[~held], self._weights[~held], strength)
                odds[held] = fit.intercept + features[held] @ fit.coefficients
            losses.append(float(self._weights @ np.logaddexp(0, np.where(self.human, -odds, odds))))
            if len(losses) > 2 and min(losses[-2:]) > min(losses):
                break
        return replace(self, strength=_STRENGTHS[int(np.argmin(losses))])

    def stage(self, names: Sequence[str]) -> Stage:
        fit = self._fit(names)
        terms = []
        parts = []
        ends = np.cumsum([len(self._knots[name]) - 1 for name in names])
        for name, own in zip(names, np.split(fit.coefficients, ends[:-1]), strict=True):
            odds = self._centred(name, self._knots[name]) @ own
            scores = tuple(self._knots[name].tolist())
            terms.append(Term(name=name, scores=scores, log_odds=odds.round(_PLACES).tolist()))
            parts.append(self._ramps[name] @ own)
        covariance = np.atleast_2d(np.cov(parts, aweights=self._weights)).round(2 * _PLACES)
        return Stage(intercept=round(fit.intercept, _PLACES), terms=tuple(terms), covariance=covariance.tolist())

    def members(self, bounds: Bounds) -> list[str]:
        """The inputs of the best panel found within the bounds. Empty if no opinion is within them."""
        paths = [self.path(bounds, by_price=by_price) for by_price in (False, True)[: 1 + (bounds.price < math.inf)]]
        return min(filter(None, paths), key=self._loss, default=[])

    def path(self, bounds: Bounds, *, by_price: bool = False) -> list[str]:
        """Choose inputs by forward selection: start with an opinion, and stop when no further input adds enough."""
        chosen: list[str] = []
        while offers := dict(self._gains(chosen, bounds)):
            least = min((price for price in self.inputs.prices.values() if price), default=1) / 10
            costs = {name: max(self.inputs.prices.get(name, 0), least) if by_price else 1 for name in offers}
            chosen.append(max(offers, key=lambda name: offers[name] / costs[name]))
        return chosen

    def _gains(self, chosen: list[str], bounds: Bounds) -> Iterator[tuple[str, float]]:
        """What each further input would add to the log-likelihood, by Rao's score test, which needs no new fit."""
        fit = self._fit(chosen)
        chance = expit(fit.intercept + fit.features @ fit.coefficients)
        spread = self._weights * chance * (1 - chance)
        present = np.column_stack([np.ones(len(chance)), fit.features])
        inverse = np.linalg.pinv(
            (present.T * spread) @ present + np.diag([0, *[1 / self.strength] * len(fit.coefficients)])
        )
        for name, ramps in self._ramps.items():
            if (
                name in chosen
                or not (chosen or name in self.inputs.prices)
                or not bounds.admit([*chosen, name], self.inputs)
            ):
                continue
            slope = ramps.T @ (self._weights * (self.human - chance))
            overlap = (ramps.T * spread) @ present
            curvature = (ramps.T * spread) @ ramps - overlap @ inverse @ overlap.T
            damped = np.linalg.inv(curvature + np.eye(len(slope)) / self.strength)
            gain = float(slope @ damped @ slope) / 2
            if not chosen or gain > _WORTH_A_PLACE * np.trace(damped @ curvature) + 1e-9:
                yield name, gain

    def _loss(self, names: Sequence[str]) -> float:
        fit = self._fit(names)
        odds = fit.intercept + fit.features @ fit.coefficients
        misfit = self._weights @ np.logaddexp(0, np.where(self.human, -odds, odds))
        return float(misfit + fit.coefficients @ fit.coefficients / (2 * self.strength))

    def _fit(self, names: Sequence[str]) -> _Fit:
        features = np.hstack([np.empty((len(self.human), 0)), *(self._ramps[name] for name in names)])
        return _regress(features, self.human, self._weights, self.strength)

    def _centred(self, name: str, scores: Floats) -> Floats:
        knots = self._knots[name]
        known = ~np.isnan(self.inputs.columns[name])

        def ramps(values: Floats) -> Floats:
            return np.clip((values[:, None] - knots[:-1]) / np.diff(knots), 0, 1)

        mean: Floats = np.average(ramps(self.inputs.columns[name][known]), axis=0, weights=self._weights[known])
        return ramps(scores) - mean


def _regress(features: Floats, human: Flags, weights: Floats, strength: float) -> _Fit:
    if not features.size or human.all() or not human.any():
        passes, fails = (weights[side].sum() + 1e-3 for side in (human, ~human))
        return _Fit(math.log(passes / fails), np.zeros(features.shape[1]), features)
    model = LogisticRegression(C=strength, solver="newton-cholesky").fit(features, human, sample_weight=weights)
    return _Fit(float(model.intercept_[0]), model.coef_[0], features)


def _knots_of(scores: Floats) -> Floats:
    """The scores at which an input's effect on the log-odds may change its slope.

    On a coarse scale these are all its levels. On a fine one they are the two ends and the quartiles. Where a quartile
    falls on an end, the level next to that end is added, since "all correct" differs from "nearly all".
    """
    known = scores[~np.isnan(scores)]
    if len(levels := np.unique(known)) <= _MOST_LEVELS:
        return levels
    quartiles = np.quantile(known, _QUANTILES, method="nearest")
    return np.unique(
        [*quartiles, *levels[[1]][quartiles[:1] == quartiles[1]], *levels[[-2]][quartiles[-1:] == quartiles[-2]]]
    )
