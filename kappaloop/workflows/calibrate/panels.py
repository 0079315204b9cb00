"""Choosing among the rival judges for one question and the panels that they can form."""

from dataclasses import replace

from kappaloop.calibration.evidence import deflate
from kappaloop.calibration.panel_trial import PanelTrial
from kappaloop.calibration.trust import TRY_A_VOTE, decide
from kappaloop.core.threshold_rule import Shortfall
from kappaloop.workflows.calibrate.assessment import Assessment, Choice, choose
from kappaloop.workflows.calibrate.options import AuditOptions, PanelOptions
from kappaloop.workflows.calibrate.panel_search import PanelInputs, PanelSearch


def with_panel(question: str, panel_inputs: PanelInputs, options: PanelOptions, audit_options: AuditOptions) -> Choice:
    """Fit a panel and a vote, measure them beside the single judges, and choose the best of them all.

    If no panel can be fitted, the choice is among the single judges, and says why.
    """
    singles = panel_inputs.singles
    search = PanelSearch(panel_inputs, options, audit_options)
    outcome = search.trial(question)
    if isinstance(outcome, str):
        choice = choose(question, list(singles.values()))
        return replace(choice, lack=f"{outcome} Each judge keeps its plain threshold.")
    choice = _with_fitted_panel(question, panel_inputs, options, search, outcome)
    if len(singles) < 2 and not options.share_right:
        return choice
    vote = search.assess_vote()
    if isinstance(vote, Shortfall):
        return _without_vote(choice, vote, is_wanted=bool(options.share_right))
    choice = replace(choice, rivals=[*choice.rivals[: len(singles)], vote, *choice.rivals[len(singles) :]])
    choice = _with_next_step(choice, "Use the vote to decide single runs.")
    held = set(choice.lead.decision.uses)
    adds_a_use = "decide" not in held and held <= set(vote.decision.uses)
    # A file holds one judge, so the vote must take its place to be of use. A table gets every judge's decisions.
    is_for_a_file = panel_inputs.base.judge is not None
    if options.share_right or (is_for_a_file and adds_a_use and not options.goal):
        return replace(choice, best=vote, note="Where its members agree, it decides with a guaranteed share right.")
    if not is_for_a_file:
        return choice
    return replace(choice, note=f"{choice.note} To take the vote and its guarantee, pass --share-right 0.85.".strip())


def _with_fitted_panel(
    question: str, panel_inputs: PanelInputs, options: PanelOptions, search: PanelSearch, outcome: PanelTrial
) -> Choice:
    # The key None stands for the panel, as it does in `outcome.winner`.
    assessed = dict[str | None, Assessment](panel_inputs.singles.items())
    assessed[None] = search.assess_panel(outcome)
    best = _after_choosing(assessed[outcome.winner], outcome.winner_kappa)
    assessed[outcome.winner] = best
    listed = list(assessed.values())
    if best.decision.has_position_bias:
        single = choose(question, [each for each in listed if each is not best]).best
        return replace(choose(question, listed), best=single, note="The panel has position bias, so it is not chosen.")
    note = (
        "It was chosen on labels that were not used to fit it, "
        "and its kappa allows for the luck in picking the best of several."
    )
    if outcome.escalating and outcome.escalating_held_out:
        best = search.assess_escalation(outcome, outcome.escalating, outcome.escalating_held_out)
        listed.append(best)
        note = "Its kappa covers only the runs that it decides without people."
    outsiders = [
        single
        for name, single in panel_inputs.singles.items()
        if name in search.left_out and not single.decision.has_position_bias
    ]
    outsider = choose(question, outsiders).best
    if outsider and outsider.merit > best.merit and options.max_price is None:
        best = outsider
        note = "It scores too few of the items to join the panel, and does better alone."
    return replace(choose(question, listed), best=best, note=note)


def _without_vote(choice: Choice, shortfall: Shortfall, *, is_wanted: bool) -> Choice:
    """Say why no vote decides when sure. That is no news where a judge decides every run, unless one was asked for."""
    choice = _with_next_step(choice, shortfall.next_step)
    if "decide" in choice.lead.decision.uses and not is_wanted:
        return choice
    return replace(choice, lack=f"No vote of the judges decides when sure. {shortfall.reason} {shortfall.next_step}")


def _with_next_step(choice: Choice, next_step: str) -> Choice:
    """Replace the advice to try a vote, now that one has been tried."""

    def advised(rival: Assessment) -> Assessment:
        if rival.decision.next_step != TRY_A_VOTE:
            return rival
        return replace(rival, decision=replace(rival.decision, next_step=next_step))

    return choice.with_each(advised)


def _after_choosing(winner: Assessment, kappa: float) -> Assessment:
    """Lower the winner's kappa to `kappa`, which allows for the choosing, and decide on trust again.

    The best of several looks better than it is, because it won partly by luck.
    """
    if winner.evidence.kappa.value is None or kappa >= winner.evidence.kappa.value:
        return winner
    method = "nested cross-fitted kappa of the choice, Dirichlet interval lowered by its optimism"
    evidence = replace(winner.evidence, kappa=replace(deflate(winner.evidence.kappa, kappa), method=method))
    return replace(winner, evidence=evidence, decision=decide(evidence, kappa_bar=winner.decision.kappa_bar))
