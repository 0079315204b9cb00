"""Thresholds for teams to whom a false pass and a false fail are not alike."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import bdtr, bdtrc

from kappaloop.calibration.design import Design
from kappaloop.calibration.threshold import Costs, cost_of_tables, cross_fitted_tables, fit_threshold, threshold_below
from kappaloop.core.arrays import Flags, Floats
from kappaloop.core.threshold_rule import Shortfall, ThresholdChoice, ThresholdRule

_RISK = 0.05
_MOST_FAILS_FORESEEN = 20_000


@dataclass(frozen=True)
class Labelled:
    """The labelled items, every score in the population that they come from, and the rubric's own threshold."""

    scores: Floats
    human: Flags
    design: Design
    all_scores: Floats
    prefer: float | None = None


def costs_of(rule: ThresholdRule) -> Costs | None:
    return Costs(rule.false_pass_cost, rule.false_fail_cost) if rule.false_pass_cost and rule.false_fail_cost else None


def choose_threshold(
    rule: ThresholdRule, labels: Labelled, *, best_kappa: float | None, rng: np.random.Generator
) -> tuple[float | None, ThresholdChoice]:
    """Choose the threshold by a rule that minimises cost or guarantees few false passes, and say what it achieves.

    `best_kappa` is the threshold with the best kappa, or None if the labels allow no threshold to be fitted.
    """
    choice = ThresholdChoice(kind=rule.kind, rule=rule, best_kappa_threshold=best_kappa, statement="")
    if costs := costs_of(rule):
        threshold, choice = _cheapest(costs, labels, choice, rng)
    else:
        threshold, choice = _guaranteed(rule.max_false_pass or 0.0, labels, choice, rng)
    if threshold is None or best_kappa is None or choice.shortfall:
        return threshold, choice
    scores = labels.scores[labels.human]
    weights = labels.design.weights[labels.human]
    given_up = np.average((scores >= best_kappa).astype(float) - (scores >= threshold), weights=weights)
    return threshold, replace(choice, tpr_given_up=float(given_up))


def guaranteed_threshold(bound: float, labels: Labelled, *, rng: np.random.Generator) -> float | Shortfall:
    """The laxest threshold that passes at most `bound` of failing items, with 95% confidence.

    This is Learn-then-Test (Angelopoulos et al., 2021) with exact binomial tests, from the strictest threshold
    down. It needs independent items drawn uniformly, so it takes one item of each group, whatever its label.
    """
    design = labels.design
    if not design.is_uniform:
        return Shortfall(
            reason="A guarantee needs a uniform sample, and these labels are a stratified one.",
            next_step=f"Run `kappaloop sample --new --uniform`, large enough for {_fails_needed(bound, 0)} fails.",
        )
    items = design.one_per_group(rng)
    fails = np.sort(labels.scores[items][~labels.human[items]])[::-1]
    tests_passed = int((bdtr(np.arange(len(fails)), len(fails), bound) <= _RISK).sum())
    values = np.unique(labels.all_scores)
    # The tests allow one false pass fewer than their number, so that fail must not pass.
    if tests_passed and fails[tests_passed - 1] < values[-1]:
        lowest_pass = int(np.searchsorted(values, fails[tests_passed - 1], side="right"))
        return threshold_below(values, lowest_pass, prefer=labels.prefer)
    at_top = int((fails == values[-1]).sum()) if len(fails) else 0
    return _shortfall(bound, at_top, len(fails), len(items), is_grouped=design.groups is not None)


def _guaranteed(
    bound: float, labels: Labelled, choice: ThresholdChoice, rng: np.random.Generator
) -> tuple[float | None, ThresholdChoice]:
    found = guaranteed_threshold(bound, labels, rng=rng)
    if not isinstance(found, Shortfall) and choice.best_kappa_threshold is None:
        found = Shortfall(reason="No threshold can be fitted to these labels.", next_step="Label more at random.")
    if isinstance(found, Shortfall):
        return choice.best_kappa_threshold, replace(choice, statement=f"No guarantee. {found.reason}", shortfall=found)
    counted = "" if labels.design.groups is None else ", with every group weighing the same"
    statement = f"With 95% confidence, the judge passes at most {100 * bound:g}% of failing traces{counted}."
    return found, replace(choice, statement=statement)


def _shortfall(bound: float, at_top: int, fails: int, items: int, *, is_grouped: bool) -> Shortfall:
    where = " from different groups" if is_grouped else ""
    bounding = f"Bounding false passes at {100 * bound:g}%"
    needed = _fails_needed(bound, at_top / max(fails, 1), beyond=fails)
    if needed is None:
        return Shortfall(
            reason=f"{bounding} is out of reach: {at_top} of {fails} labelled fails{where} got the top score.",
            next_step="Try a stronger model, finer scores (--score-only), or a higher --max-false-pass.",
            hopeless=bool(bdtrc(at_top - 1, fails, bound) <= _RISK),
        )
    reason = f"{bounding} needs {needed} labelled fails{where}, and there are {fails}."
    if fails == 0:
        return Shortfall(reason=reason, next_step=f"Label more traces at random, until {needed} fail.")
    more = math.ceil((needed - fails) * items / fails)
    step = f"Label about {more} more traces at random{', each from a new group' if is_grouped else ''}."
    return Shortfall(reason=reason, next_step=step, more_labels=more)


def _fails_needed(bound: float, rate_at_top: float, *, beyond: int = 0) -> int | None:
    """The fewest labelled fails that would give a guarantee, if that share of them kept getting the top score."""
    sizes = np.arange(beyond + 1, beyond + _MOST_FAILS_FORESEEN)
    enough = sizes[bdtr(np.ceil((rate_at_top * sizes).round(9)).astype(int), sizes, bound) <= _RISK]
    return int(enough[0]) if len(enough) else None


def _cheapest(
    costs: Costs, labels: Labelled, choice: ThresholdChoice, rng: np.random.Generator
) -> tuple[float | None, ThresholdChoice]:
    prices = f"a false pass costs {costs.false_pass:g} and a false fail {costs.false_fail:g}"
    if choice.best_kappa_threshold is None:
        return None, replace(choice, statement=f"These labels allow no threshold to be fitted, where {prices}.")
    scores = labels.scores
    human = labels.human
    design = labels.design
    threshold = fit_threshold(scores, human, design.weights, prefer=labels.prefer, costs=costs)
    seed = rng.integers(2**32)

    def cost_when_fitted_by(aim: Costs | None) -> float:
        same_folds = np.random.default_rng(seed)
        tables = cross_fitted_tables(scores, human, design, prefer=labels.prefer, costs=aim, rng=same_folds)
        return float(cost_of_tables(tables, costs).mean())

    cost = cost_when_fitted_by(costs)
    otherwise = cost_when_fitted_by(None)
    statement = f"Where {prices}, mistakes cost {cost:.3g} per trace, against {otherwise:.3g} at the best kappa."
    if threshold is not None and not scores.min() < threshold <= scores.max():
        fails_all = threshold > scores.max()
        threshold = math.floor(labels.all_scores.max()) + 1.0 if fails_all else float(labels.all_scores.min())
        statement += f" At these prices it is cheapest to {'fail' if fails_all else 'pass'} every trace."
    return threshold, replace(choice, statement=statement, cost=cost, cost_at_best_kappa=otherwise)
