"""Fitting a panel from the rival judges for one question, measuring it beside them, and choosing among them all."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from kappaloop.calibration.evidence import Fitted, Observations, deflate, measure
from kappaloop.calibration.panel_fit import Bounds, InputScores
from kappaloop.calibration.panel_trial import HeldOut, PanelRequirements, PanelTrial, stage_prices, try_panel
from kappaloop.calibration.sufficiency import labels_lacking
from kappaloop.calibration.trust import decide
from kappaloop.calibration.voting import apply_panel
from kappaloop.core.arrays import Flags, Floats
from kappaloop.core.errors import InputError, suggest
from kappaloop.core.evidence import Evidence
from kappaloop.core.panel import ESCALATION, PANEL, Escalation, Panel
from kappaloop.core.verdict import Tally, Verdict
from kappaloop.workflows.calibrate.assessment import Assessment, Choice, JudgeScores, PanelFacts, assess, choose
from kappaloop.workflows.calibrate.options import AuditOptions, PanelOptions

MOST_INPUTS = 50
# The share of the items that an opinion must score to join a panel.
_LEAST_COVERED = 0.8
_POPULATION_KEPT = 5000
# A process metric must cover more: a rate counts a run that lacks an input as an error, and no retry can supply one.
_LEAST_COVERED_BY_SIGNAL = 0.95


@dataclass(frozen=True, kw_only=True)
class PanelInputs:
    """The columns of scores that a panel could combine, for the items of `base`, which also has the labels.

    A column is either a judge's opinion or a process metric. `prices` has an entry for every opinion, which is None if
    its price is unknown.

    `singles` are the opinions that are also rivals by themselves. `swapped` has an opinion's scores with the rubric in
    the other order. For an opinion that is a single's other order or repeat, `rival_of` names that single.
    """

    base: JudgeScores
    columns: Mapping[str, Floats]
    prices: Mapping[str, float | None]
    singles: Mapping[str, Assessment]
    swapped: Mapping[str, Floats] = field(default_factory=dict)
    rival_of: Mapping[str, str] = field(default_factory=dict)


def with_panel(
    question: str, panel_inputs: PanelInputs, options: PanelOptions, audit_options: AuditOptions
) -> tuple[list[Assessment], Choice]:
    """Fit a panel, measure it beside the single judges, and choose the best of them all.

    If no panel can be fitted, the rivals are returned as they are, and the choice says why.
    """
    rivals = list(panel_inputs.singles.values())
    search = PanelSearch(panel_inputs, options, audit_options)
    outcome = search.trial(question)
    if isinstance(outcome, str):
        return rivals, replace(choose(question, rivals), lack=f"{outcome} Each judge keeps its plain threshold.")
    # The key None stands for the panel, as it does in `outcome.winner`.
    assessed = dict[str | None, Assessment](panel_inputs.singles.items())
    assessed[None] = search.assess_panel(outcome)
    best = _after_choosing(assessed[outcome.winner], outcome.winner_kappa)
    assessed[outcome.winner] = best
    listed = list(assessed.values())
    if _has_position_bias(best):
        return listed, replace(choose(question, listed), note="The panel has position bias, so it is not chosen.")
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
        if name in search.left_out and not _has_position_bias(single)
    ]
    outsider = choose(question, outsiders).best
    if outsider and outsider.merit > best.merit and options.max_price is None:
        best = outsider
        note = "It scores too few of the items to join the panel, and does better alone."
    return listed, replace(choose(question, listed), best=best, note=note)


class PanelSearch:
    """The search for the best panel for one question.

    `left_out` names the opinions that score too few of the items to join it.
    """

    def __init__(self, panel_inputs: PanelInputs, options: PanelOptions, audit_options: AuditOptions) -> None:
        if len(panel_inputs.prices) > MOST_INPUTS:
            raise InputError(
                f"A panel takes at most {MOST_INPUTS} sets of scores, not {len(panel_inputs.prices)}. Name fewer."
            )
        self._panel_inputs = panel_inputs
        self._options = options
        self._bar = audit_options.kappa_bar
        self._seed = audit_options.seed
        self._on_status = audit_options.on_status
        has_score = {name: ~np.isnan(scores) for name, scores in panel_inputs.columns.items()}
        self._is_scored = np.any([has_score[name] for name in panel_inputs.prices], axis=0)
        # The zeros only mark the items that some opinion scored. A panel's own scores replace them later.
        self._population = replace(panel_inputs.base.observations, scores=np.where(self._is_scored, 0.0, np.nan))
        eligible = self._population.eligible

        def covers_enough(name: str) -> bool:
            least_share = _LEAST_COVERED if name in panel_inputs.prices else _LEAST_COVERED_BY_SIGNAL
            return bool(has_score[name][eligible].sum() >= least_share * len(eligible))

        kept = [name for name in panel_inputs.columns if covers_enough(name)]
        self.left_out = [name for name in panel_inputs.prices if name not in kept]
        prices = {name: panel_inputs.prices[name] for name in kept if name in panel_inputs.prices}
        self._in_dollars = None not in prices.values() and any(prices.values())
        if options.max_price is not None and None in prices.values():
            unknown = next(name for name, price in prices.items() if price is None)
            raise InputError(
                f"--max-price needs every price, and {unknown} has none. See --price, and `prices` in the config."
            )
        prices_or_calls = {name: (price or 0) if self._in_dollars else 1.0 for name, price in prices.items()}
        self._inputs = InputScores({name: panel_inputs.columns[name] for name in kept}, prices_or_calls)
        self._labelled, self._design = self._population.sample(~np.isnan(self._population.human))

    def trial(self, question: str) -> PanelTrial | str:
        """Fit a panel and cross-validate it against the single judges, or return the reason why none can be fitted."""
        human = self._population.human[self._labelled] == 1
        options = self._options
        inputs = self._inputs
        if options.cheap and options.cheap not in inputs.prices:
            raise InputError(
                f"--cheap: no model or column that the panel can use is named {options.cheap!r}. "
                f"{suggest(options.cheap, inputs.prices)}"
            )
        rarer_labels = min(human.sum(), (~human).sum())
        if lack := labels_lacking("A panel", len(human), rarer_labels, self._design.independent_units):
            return lack
        price_limit = math.inf if options.max_price is None or not self._in_dollars else options.max_price
        bounds = Bounds(members=options.max_members or math.inf, price=price_limit)
        eligible = self._population.eligible
        if inputs.prices and not any(bounds.admit([name], inputs) for name in inputs.prices):
            raise InputError(
                f"--max-price: the cheapest model or column costs {min(inputs.prices.values()):.4g} per 1,000."
            )
        singles = [
            name
            for name, single in self._panel_inputs.singles.items()
            if name in inputs.prices and not _has_position_bias(single)
        ]
        cheapest = min(singles, key=inputs.prices.__getitem__, default=None) if self._in_dollars else None
        rng = np.random.default_rng(self._seed)
        requirements = PanelRequirements(
            population=inputs[rng.permutation(eligible)[:_POPULATION_KEPT]],
            singles=sorted((name for name in singles if bounds.admit([name], inputs)), key=inputs.prices.__getitem__),
            bounds=bounds,
            in_dollars=self._in_dollars,
            goal=options.goal,
            cheap=options.cheap or cheapest,
        )

        def on_fold(done: int, total: int) -> None:
            self._on_status(f"Fitting a panel for {question}: fold {done + 1} of {total}")

        outcome = try_panel(inputs[self._labelled], human, self._design, requirements, rng=rng, on_fold=on_fold)
        return (
            outcome or "No panel was fitted, because no model or column within the limits varies on the labelled items."
        )

    def assess_panel(self, outcome: PanelTrial) -> Assessment:
        """Measure the panel that decides every run itself."""
        price = self._inputs.price_of(outcome.panel.names)
        facts = PanelFacts(panel=outcome.panel, in_dollars=self._in_dollars, offers=outcome.offers)
        return self._assessed(PANEL, facts, outcome.held_out, price)

    def assess_escalation(self, outcome: PanelTrial, panel: Panel, held_out: HeldOut) -> Assessment:
        """Measure the panel that leaves the runs it is unsure of to people.

        Kappa and trust rest on the runs that it decides. Error rates and the pass rate cover all runs, and count an
        unsure one as a pass or a fail according to which side of the threshold it is on.
        """
        ruling = apply_panel(panel, self._inputs.columns)
        eligible = self._population.eligible
        eligible = eligible[~np.isnan(ruling.probability[eligible])]
        price = float(np.take(stage_prices(panel, self._inputs), ruling.stage[eligible]).mean())
        on_all_runs = self._assessed(
            ESCALATION, PanelFacts(panel=panel, in_dollars=self._in_dollars), held_out._replace(kappa=None), price
        )
        on_decided_runs = self._where_sure(on_all_runs.judged.observations, ruling.is_sure, held_out)
        escalation = Escalation(
            goal=str(self._options.goal),
            kappa_if_forced=on_all_runs.evidence.kappa,
            automated=float(ruling.is_sure[eligible].mean()),
            by_first_stage=float((ruling.stage[eligible] == 0).mean()) if len(panel.stages) > 1 else None,
            curve=outcome.curve,
        )
        kappa = replace(on_decided_runs.kappa, note=f"on the {escalation.automated:.0%} of runs that it decides")
        facts = PanelFacts(panel=panel, in_dollars=self._in_dollars, escalation=escalation)
        return replace(
            on_all_runs,
            judged=replace(on_all_runs.judged, panel=facts),
            evidence=replace(on_all_runs.evidence, kappa=kappa, kappa_in_sample=on_decided_runs.kappa_in_sample),
            decision=decide(
                replace(on_decided_runs, position_bias=on_all_runs.evidence.position_bias), kappa_bar=self._bar
            ),
        )

    def _where_sure(self, observations: Observations, is_sure: Flags, held_out: HeldOut) -> Evidence:
        """Measure the panel on only the runs that it is sure of.

        With coarse scores, the cross-validation fits can be sure of other runs than the final fit is. So kappa is
        measured on both sets of runs, and its interval spans both results.
        """
        assert observations.fitted is not None
        observations = replace(
            observations, fitted=observations.fitted._replace(held_out_kappa=held_out.kappa), swapped=None
        )

        def measured_on(sure: Flags) -> Evidence:
            scores = np.where(sure, observations.scores, np.nan)
            return measure(replace(observations, scores=scores), rng=np.random.default_rng(self._seed))

        is_sure_in_folds = is_sure.copy()
        is_sure_in_folds[self._labelled] = held_out.is_sure
        evidence = measured_on(is_sure_in_folds)
        kappa = evidence.kappa
        final_kappa = measured_on(is_sure).kappa_in_sample
        ends = [end for end in (kappa.low, kappa.high, final_kappa.low, final_kappa.high) if end is not None]
        if kappa.value is not None:
            kappa = replace(kappa, low=min(ends), high=max(ends))
        return replace(evidence, kappa=kappa, kappa_in_sample=final_kappa)

    def _assessed(self, title: str, facts: PanelFacts, held_out: HeldOut, price: float) -> Assessment:
        base = self._panel_inputs.base
        observations = self._observations(facts.panel, held_out)
        is_scored = ~np.isnan(observations.scores)
        # Scores from a table come with no verdicts.
        verdicts = [
            _with_score(verdict, score)
            for verdict, score in zip(base.verdicts, observations.scores.tolist(), strict=False)
        ]
        tally = Tally.of(verdicts) if verdicts else Tally(scored=int(is_scored.sum()), errors=int((~is_scored).sum()))
        judged = JudgeScores(
            name=base.name if base.judge else title,
            variant=title if base.judge else None,
            panel=facts,
            observations=observations,
            verdicts=verdicts,
            tally=tally,
            cost_per_1000=price if self._in_dollars else None,
            notes=self._notes(facts.panel, is_scored),
            sample=base.sample,
            slices=base.slices,
            versions=base.versions,
            labels=base.labels,
        )
        return assess([judged], kappa_bar=self._bar, seed=self._seed)[0]

    def _notes(self, panel: Panel, is_scored: Flags) -> tuple[str, ...]:
        base = self._panel_inputs.base
        notes = [note for note in base.notes if note not in base.notes_on_unscored]
        opinions = [self._inputs.columns[name] for name in panel.names if name in self._inputs.prices]
        lacks_a_member = np.any([np.isnan(scores) for scores in opinions], axis=0)
        if incomplete := (lacks_a_member & is_scored).sum():
            notes.append(f"Items scored without some member: {incomplete}.")
        if self.left_out:
            notes.append(f"Left out for scoring under {_LEAST_COVERED:.0%} of the items: {', '.join(self.left_out)}.")
        for title in dict.fromkeys(self._panel_inputs.rival_of.get(name, name) for name in panel.names):
            if member := self._panel_inputs.singles.get(title):
                notes += [f"Its member {member.title}: {finding.text}" for finding in member.decision.findings]
        return tuple(notes)

    def _observations(self, panel: Panel, held_out: HeldOut) -> Observations:
        """Score every item with the panel.

        A labelled item gets its score from a fit that never saw it, so that no figure flatters the panel.
        """
        columns = self._inputs.columns
        swapped = self._panel_inputs.swapped
        final_scores = np.where(self._is_scored, apply_panel(panel, columns).probability, np.nan)
        scores = final_scores.copy()
        scores[self._labelled] = held_out.probability
        swapped_members = [swapped[name] for name in panel.names if name in swapped]
        other_order = apply_panel(panel, {**columns, **swapped}).probability
        return replace(
            self._population,
            scores=scores,
            fitted=Fitted(panel.threshold, final_scores, held_out.kappa),
            at_pass_level=scores >= 0.5,
            pass_level=None,
            grades=None,
            repeated=None,
            swapped=np.where(np.isnan(swapped_members).any(axis=0), np.nan, other_order) if swapped_members else None,
        )


def _with_score(verdict: Verdict, score: float) -> Verdict:
    """Put the panel's score, which is NaN if it has none, in place of the score in one judge's verdict."""
    if not math.isnan(score):
        return replace(verdict, score=score, status="scored")
    if verdict.score is None:
        return verdict  # It already says why there is no score.
    return replace(verdict, score=None, status="error")


def _after_choosing(winner: Assessment, kappa: float) -> Assessment:
    """Lower the winner's kappa to `kappa`, which allows for the choosing, and decide on trust again.

    The best of several looks better than it is, because it won partly by luck.
    """
    if winner.evidence.kappa.value is None or kappa >= winner.evidence.kappa.value:
        return winner
    method = "nested cross-fitted kappa of the choice, Dirichlet interval lowered by its optimism"
    evidence = replace(winner.evidence, kappa=replace(deflate(winner.evidence.kappa, kappa), method=method))
    return replace(winner, evidence=evidence, decision=decide(evidence, kappa_bar=winner.decision.kappa_bar))


def _has_position_bias(assessment: Assessment) -> bool:
    return any(finding.kind in ("rubric_order", "first_slot") for finding in assessment.decision.findings)
