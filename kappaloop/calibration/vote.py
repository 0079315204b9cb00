"""A vote of two or three judges that decides where they agree, with a guaranteed share right.

It is a panel like any other that escalates. Its terms are fixed, and a test sets its margin.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import bdtrc, expit

from kappaloop.calibration.agreement import kappa_of_tables
from kappaloop.calibration.design import Design
from kappaloop.calibration.panel_fit import Bounds, InputScores
from kappaloop.calibration.panel_trial import HeldOut, folds_of
from kappaloop.calibration.threshold import tables_by_threshold, threshold_below
from kappaloop.calibration.voting import log_odds
from kappaloop.core.arrays import Flags, Floats, Integers
from kappaloop.core.panel import Panel, Stage, Term
from kappaloop.core.threshold_rule import Shortfall

DEFAULT_SHARE_RIGHT = 0.85
_MOST_VOTERS = 3
_RISK = 0.05
_USUAL_LABELS = 200
_MOST_LABELS_FORESEEN = 2000


@dataclass(frozen=True, kw_only=True)
class Vote:
    """A vote that earned its guarantee: it decided `tested` independent labels, and got `right` of them right."""

    panel: Panel
    held_out: HeldOut
    tested: int
    right: int


def try_vote(
    inputs: InputScores,
    human: Flags,
    design: Design,
    *,
    voters: Sequence[str],
    bounds: Bounds,
    share_right: float,
    rng: np.random.Generator,
) -> Vote | Shortfall:
    """Find the least lead in votes at which, with 95% confidence, `share_right` of the decisions match people.

    This is Learn-then-Test (Angelopoulos et al., 2021) with exact binomial tests, from a unanimous vote down. Each
    label is tested on voters and thresholds that were chosen without it.
    """
    if not design.is_uniform:
        return Shortfall(
            reason="Its guarantee needs a uniform sample, and these labels are a stratified one.",
            next_step=f"To decide when sure, label `kappaloop sample --new --uniform --size {_USUAL_LABELS}`.",
        )
    if (commoner := max(human.mean(), 1 - human.mean())) >= share_right:
        return Shortfall(
            reason=f"Always giving the commoner label is right {commoner:.0%} of the time, which meets the target.",
            next_step=f"To decide when sure, give --share-right a share above {commoner:.2f}.",
        )
    stage = _stage(inputs, human, voters, bounds)
    if stage is None:
        return Shortfall(
            reason="It takes two sound judges within the limits on members and price.",
            next_step="To decide when sure, sweep with another model, or raise those limits.",
        )
    leads = np.full(len(human), np.nan)
    for held in folds_of(design, rng):
        if fitted := _stage(inputs[~held], human[~held], voters, bounds):
            leads[held] = log_odds(fitted, inputs[held].columns)
    items = design.one_per_group(rng)
    is_right = ((leads > 0) == human)[items]
    vote = None
    for least_lead in range(len(stage.terms), 0, -1):
        # An absent voter shrinks the others' lead a little, so the margin lies between two whole leads.
        margin = least_lead - 0.5
        is_sure = np.abs(leads) >= margin
        tested = int(is_sure[items].sum())
        right = int((is_sure[items] & is_right).sum())
        if share_right**tested > _RISK and least_lead > 1:
            continue  # So few could not pass even if all were right. That is known without their labels.
        if not _shows(share_right, right, tested):
            break
        panel = Panel(stages=(stage.model_copy(update={"margin": margin}),), threshold=0.5, is_vote=True)
        vote = Vote(panel=panel, held_out=HeldOut(expit(leads), is_sure, None), tested=tested, right=right)
    return vote or _shortfall(share_right, right, tested, labels=len(human), is_grouped=design.groups is not None)


def _stage(inputs: InputScores, human: Flags, voters: Sequence[str], bounds: Bounds) -> Stage | None:
    """A vote of the judges that agree best with these labels. None with under two."""
    fitted = filter(None, (_voter(name, inputs.columns[name], human) for name in voters))
    terms: list[Term] = []
    for _, term in sorted(fitted, key=lambda each: -each[0]):
        if len(terms) < _MOST_VOTERS and bounds.admit([each.name for each in (term, *terms)], inputs):
            terms.append(term)
    if len(terms) < 2:
        return None
    # With no covariance, the voters that are present do not stand in for one that is absent.
    return Stage(intercept=0, terms=tuple(terms), covariance=np.eye(len(terms)).tolist())


def _voter(name: str, scores: Floats, human: Flags) -> tuple[float, Term] | None:
    """A judge's best kappa, and its vote at each score. None if its scores or their labels never vary.

    Thresholds within about a standard error of the best kappa are as good as each other. A judge abstains on the
    scores between them, since the labels cannot tell which side those are on.
    """
    known = ~np.isnan(scores)
    if len(set(scores[known])) < 2 or len(set(human[known])) < 2:
        return None
    values, tables = tables_by_threshold(scores[known], human[known], np.ones(known.sum()))
    kappas = kappa_of_tables(tables[1:-1], 1 - np.eye(2))
    near_best = 1 + np.flatnonzero(kappas >= kappas.max() - 1 / np.sqrt(known.sum()))
    fails_below, passes_from = (threshold_below(values, int(at), prefer=None) for at in near_best[[0, -1]])
    votes = {fails_below: 0, _just_below(passes_from): 0} if fails_below < passes_from else {}
    votes = {_just_below(fails_below): -1, **votes, passes_from: 1}
    return float(kappas.max()), Term(name=name, scores=tuple(votes), log_odds=tuple(votes.values()))


def _just_below(threshold: float) -> float:
    return threshold - 1e-9 * max(1.0, abs(threshold))


def _shows(share_right: float, right: int | Integers, tested: int | Integers) -> Flags:
    """Whether so many right decisions rule out a true share that is below the target."""
    return np.asarray(bdtrc(right - 1, tested, share_right) <= _RISK)


def _shortfall(share_right: float, right: int, tested: int, *, labels: int, is_grouped: bool) -> Shortfall:
    counted = ", taking one of each group," if is_grouped else ""
    reason = (
        f"Where they agree{counted} they are right on {right} of {tested} labels, "
        f"which does not show {100 * share_right:g}%."
    )
    sizes = np.arange(tested + 1, _MOST_LABELS_FORESEEN)
    enough = sizes[_shows(share_right, sizes * right // max(tested, 1), sizes)]
    if not len(enough):
        return Shortfall(reason=reason, next_step="To decide when sure, try stronger models, or a lower --share-right.")
    more = 10 * int(np.ceil(labels * (enough[0] / tested - 1) / 10))
    where = ", from new groups" if is_grouped else ""
    step = f"Label about {more} more traces at random{where}. If the vote holds, it would then decide when sure."
    return Shortfall(reason=reason, next_step=step, more_labels=more)
