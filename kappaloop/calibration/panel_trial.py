"""Fitting a panel and choosing between it and one judge, measured by doing all of that again without each fold."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from kappaloop.calibration.agreement import weighted_kappa_value
from kappaloop.calibration.design import Design
from kappaloop.calibration.escalation import Goal, Planner
from kappaloop.calibration.panel_fit import Bounds, Fitter, InputScores
from kappaloop.calibration.threshold import FOLDS, assign_folds, fit_threshold
from kappaloop.calibration.voting import apply_panel, log_odds, rule_on
from kappaloop.core.arrays import Flags, Floats
from kappaloop.core.panel import Offer, Panel, Stage, Tradeoff

_CURVE = tuple(Goal(human_budget=share / 20) for share in range(11))
# Few labels make one split noisy, and are quick to split again.
_ROUNDS_FOR_FEW = 3
_FEW = 500
_HEAD_START = 0.02


@dataclass(frozen=True, kw_only=True)
class PanelRequirements:
    """What a panel is fitted for: its bounds, the single inputs that it competes with, and any escalation goal.

    `singles` are the inputs that could be used alone. With a `goal`, `cheap` is the one that goes first. `population`
    is a sample of all runs, labelled or not.
    """

    population: InputScores
    singles: Sequence[str]
    bounds: Bounds = field(default_factory=Bounds)
    in_dollars: bool = False
    goal: Goal | None = None
    cheap: str | None = None


class HeldOut(NamedTuple):
    """A panel's result on each labelled item, from a fit that never saw the item's group.

    `probability` is shifted so that it can be compared with the final panel's threshold.
    """

    probability: Floats
    is_sure: Flags
    kappa: float | None


@dataclass(frozen=True, kw_only=True)
class PanelTrial:
    """A fitted panel, its held-out results, and whether it or a single input is the better choice.

    `winner` is that input, or None for the panel. `winner_kappa` allows for the choice having been made on these
    labels.
    """

    panel: Panel
    held_out: HeldOut
    winner: str | None
    winner_kappa: float
    offers: list[Offer]
    escalating: Panel | None = None
    escalating_held_out: HeldOut | None = None
    curve: tuple[Tradeoff, ...] = ()


@dataclass(frozen=True)
class _Learner:
    """All that is learnt from one set of labels."""

    fitter: Fitter
    brief: PanelRequirements

    def without(self, held: Flags) -> "_Learner":
        old = self.fitter
        return replace(self, fitter=Fitter(old.inputs[~held], old.human[~held], old.design[~held], old.strength))

    @cached_property
    def panel(self) -> Panel | None:
        return self.panel_of(self.fitter.members(self.brief.bounds)) if self.fitter.can_fit else None

    def panel_of(self, names: Sequence[str]) -> Panel | None:
        if not (names := list(filter(self.fitter.varies, names))):
            return None
        stage = self.fitter.stage(names)
        return Panel(stages=(stage,), threshold=Planner.of([log_odds(stage, self.brief.population.columns)]).threshold)

    def escalating(self, goals: Sequence[Goal]) -> Iterator[Panel]:
        if (panel := self.panel) is None:
            return
        cheap = self.brief.cheap
        inputs = self.fitter.inputs
        stages = list(panel.stages)
        is_usable = cheap and self.fitter.varies(cheap) and self.brief.bounds.admit([*{cheap, *panel.names}], inputs)
        if cheap and is_usable and {cheap} != inputs.prices.keys() & panel.names:
            stages.insert(0, self.fitter.stage([cheap]))
        odds = [log_odds(stage, self.brief.population.columns) for stage in stages]
        staged = Planner.of(odds)
        alone = Planner.of(odds[-1:])
        for goal in goals:
            found = _with_margins(stages, staged.margins(goal), panel.threshold)
            if self.brief.in_dollars and self._mean_price(found) > inputs.price_of(panel.names) + 1e-9:
                found = _with_margins(panel.stages, alone.margins(goal), panel.threshold)
            yield found

    def _mean_price(self, panel: Panel) -> float:
        ruling = apply_panel(panel, self.brief.population.columns)
        return float(np.take(stage_prices(panel, self.fitter.inputs), ruling.stage).mean())

    def decisions(self, name: str | None, inputs: InputScores) -> Floats:
        """The decisions on `inputs` of the single input `name`, or of the panel if that is None.

        Each is 1 for a pass, 0 for a fail and NaN for no score.
        """
        if name is None:
            return _decisions(self.panel, inputs)
        fitter = self.fitter
        scores = inputs.columns[name]
        known = ~np.isnan(own := fitter.inputs.columns[name])
        threshold = (
            fit_threshold(own[known], fitter.human[known], fitter.design.weights[known]) if known.any() else None
        )
        return np.where(np.isnan(scores), np.nan, scores >= (-math.inf if threshold is None else threshold))

    def winner(self, rng: np.random.Generator) -> str | None:
        """The single input that agrees best with held-out labels, or None if the panel does.

        A panel of one input whose odds rise with its score is just that judge. Any other panel gets a head start,
        because the best of several single inputs owes part of its lead to luck.
        """
        fitter = self.fitter
        options = [*self.brief.singles, None]
        if self.panel and len(self.panel.names) == 1 and self.panel.names[0] in options:
            (term,) = self.panel.stages[0].terms
            if term.log_odds[-1] >= term.log_odds[0]:
                return term.name
        made = np.full((len(options), len(fitter.human)), np.nan)
        for held in folds_of(fitter.design, rng):
            learner = self.without(held)
            inputs = fitter.inputs[held]
            made[:, held] = [learner.decisions(name, inputs) for name in options]
        kappas = [self.kappa(each) for each in made]
        kappas[-1] += _HEAD_START if self.panel else -math.inf
        return options[int(np.argmax(kappas))]

    def kappa(self, decisions: Floats) -> float:
        weights = self.fitter.design.weights * ~np.isnan(decisions)
        return weighted_kappa_value(self.fitter.human, decisions == 1, weights) or 0.0


def try_panel(
    inputs: InputScores,
    human: Flags,
    design: Design,
    brief: PanelRequirements,
    *,
    rng: np.random.Generator,
    on_fold: Callable[[int, int], None] = lambda done, total: None,
) -> PanelTrial | None:
    """Fit a panel, choose between it and the single inputs, and measure both steps on held-out labels.

    Returns None if no opinion within the bounds ever varies.
    """
    if not (fitter := Fitter(inputs, human, design)).can_fit:
        return None
    whole = _Learner(fitter.tuned(rng), brief)
    if (panel := whole.panel) is None:
        return None
    goals = [brief.goal, *_CURVE] if brief.goal else []
    rounds = _ROUNDS_FOR_FEW if len(human) < _FEW else 1
    chosen = np.full((rounds, len(human)), np.nan)
    # For the panel and then each goal: the log-odds from the threshold, whether it was sure, and the price.
    leads, sure, prices = (np.full((1 + len(goals), *chosen.shape), fill) for fill in (np.nan, 0.0, 0.0))
    for turn in range(rounds):
        for number, held in enumerate(folds_of(design, rng)):
            on_fold(turn * FOLDS + number, rounds * FOLDS)
            learner = whole.without(held)
            unseen = inputs[held]
            if learner.fitter.can_fit:
                learner = replace(learner, fitter=learner.fitter.tuned(rng))
            chosen[turn, held] = learner.decisions(learner.winner(rng), unseen)
            for at, fitted in enumerate(filter(None, [learner.panel, *learner.escalating(goals)])):
                odds = [log_odds(stage, unseen.columns) for stage in fitted.stages]
                ruling = rule_on(odds, [stage.margin for stage in fitted.stages], fitted.threshold)
                leads[at, turn, held] = np.choose(ruling.stage, odds) - logit(fitted.threshold)
                sure[at, turn, held] = ruling.is_sure
                prices[at, turn, held] = np.take(stage_prices(fitted, inputs), ruling.stage)

    def kappa_at(at: int) -> float:
        return float(np.mean([whole.kappa(each) for each in np.where(sure[at] == 1, leads[at] >= 0, np.nan)]))

    def held_out(at: int) -> HeldOut:
        return HeldOut(expit(leads[at, 0] + logit(panel.threshold)), sure[at, 0] == 1, kappa_at(at))

    def mean(values: Floats, at: int) -> float:
        return float(np.average(values[at], weights=design.weights * ~np.isnan(leads[at]) + 1e-300))

    return PanelTrial(
        panel=panel,
        held_out=held_out(0),
        winner=whole.winner(rng),
        winner_kappa=float(np.mean([whole.kappa(each) for each in chosen])),
        offers=_offers(whole, rng),
        escalating=next(whole.escalating(goals), None),
        escalating_held_out=held_out(1) if goals else None,
        curve=tuple(
            Tradeoff(automated=mean(sure, at), kappa=kappa_at(at), price=mean(prices, at))
            for at in range(2, len(leads))
        ),
    )


def _with_margins(stages: Sequence[Stage], margins: Sequence[float], threshold: float) -> Panel:
    """A panel of these stages and margins, without any stage that would decide nothing or that no run would reach."""
    kept = tuple(s.model_copy(update={"margin": m}) for s, m in zip(stages, margins, strict=True) if m < math.inf)
    return Panel(stages=kept if kept[0].margin else kept[:1], threshold=threshold)


def stage_prices(panel: Panel, inputs: InputScores) -> list[float]:
    """What a run costs if it ends at each stage."""
    return [inputs.price_of(panel.stages[0].names), inputs.price_of(panel.names)][: len(panel.stages)]


def _offers(whole: _Learner, rng: np.random.Generator) -> list[Offer]:
    """Each set of members that beats all cheaper ones, with its price and its held-out kappa.

    The sets are chosen on all the labels. Each is then fitted without the fold that it is tested on.
    """
    fitter = whole.fitter
    paths = [fitter.path(Bounds(), by_price=by_price) for by_price in (False, True)]
    starts = [path[:size] for path in paths for size in range(1, len(path) + 1)]
    sets = list(
        {frozenset(names): tuple(names) for names in [*([name] for name in fitter.inputs.prices), *starts]}.values()
    )
    made = np.full((len(sets), len(fitter.human)), np.nan)
    for held in folds_of(fitter.design, rng):
        learner = whole.without(held)
        unseen = fitter.inputs[held]
        made[:, held] = [_decisions(learner.panel_of(names), unseen) for names in sets]
    offers = [
        Offer(members=s, price=fitter.inputs.price_of(s), kappa=whole.kappa(d)) for s, d in zip(sets, made, strict=True)
    ]
    best: list[Offer] = []
    for offer in sorted(offers, key=lambda each: (each.price, -each.kappa)):
        if not best or offer.kappa >= best[-1].kappa + 0.001:
            best.append(offer)
    return best


def _decisions(panel: Panel | None, inputs: InputScores) -> Floats:
    """A panel's decision on each item: 1 for a pass, 0 for a fail and NaN for no score.

    With no panel, everything passes, so that a failure to fit counts against it.
    """
    if panel is None:
        return np.ones(len(next(iter(inputs.columns.values()))))
    chances = apply_panel(panel, inputs.columns).probability
    return np.where(np.isnan(chances), np.nan, chances >= panel.threshold)


def folds_of(design: Design, rng: np.random.Generator) -> Iterator[Flags]:
    """For each fold, which labels it holds out."""
    folds = assign_folds(design, rng=rng)
    return (folds == fold for fold in np.unique(folds))
