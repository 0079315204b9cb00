"""Fitting a panel, an escalation or a vote from the rival judges for one question, and measuring it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from kappaloop.calibration.evidence import Fitted, Observations, measure
from kappaloop.calibration.panel_fit import Bounds, InputScores
from kappaloop.calibration.panel_trial import HeldOut, PanelRequirements, PanelTrial, stage_prices, try_panel
from kappaloop.calibration.sufficiency import labels_lacking
from kappaloop.calibration.trust import decide
from kappaloop.calibration.vote import DEFAULT_SHARE_RIGHT, try_vote
from kappaloop.calibration.voting import apply_panel
from kappaloop.core.arrays import Flags, Floats
from kappaloop.core.errors import InputError, suggest
from kappaloop.core.evidence import Evidence
from kappaloop.core.panel import ESCALATION, PANEL, VOTE, Escalation, Panel
from kappaloop.core.threshold_rule import Shortfall
from kappaloop.core.verdict import Tally, Verdict
from kappaloop.workflows.calibrate.assessment import Assessment, JudgeScores, PanelFacts, assess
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
        price_limit = math.inf if options.max_price is None or not self._in_dollars else options.max_price
        self._bounds = Bounds(members=options.max_members or math.inf, price=price_limit)
        self._sound_singles = [
            name
            for name, single in panel_inputs.singles.items()
            if name in prices and not single.decision.has_position_bias
        ]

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
        bounds = self._bounds
        eligible = self._population.eligible
        if inputs.prices and not any(bounds.admit([name], inputs) for name in inputs.prices):
            raise InputError(
                f"--max-price: the cheapest model or column costs {min(inputs.prices.values()):.4g} per 1,000."
            )
        singles = self._sound_singles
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
        for_rates = ("position_bias", "error_share", "tpr", "tnr", "youden_floor")
        of_all_runs = {name: getattr(on_all_runs.evidence, name) for name in for_rates}
        return replace(
            on_all_runs,
            judged=replace(on_all_runs.judged, panel=facts),
            evidence=replace(on_all_runs.evidence, kappa=kappa, kappa_in_sample=on_decided_runs.kappa_in_sample),
            decision=decide(replace(on_decided_runs, **of_all_runs), kappa_bar=self._bar),
        )

    def assess_vote(self) -> Assessment | Shortfall:
        """Measure the vote that decides where its members agree, or say why it earns no guarantee.

        Kappa, trust and the rates cover all runs, and count an undecided one for the side with more votes.
        """
        share_right = self._options.share_right or DEFAULT_SHARE_RIGHT
        vote = try_vote(
            self._inputs[self._labelled],
            self._population.human[self._labelled] == 1,
            self._design,
            voters=self._sound_singles,
            bounds=self._bounds,
            share_right=share_right,
            rng=np.random.default_rng(self._seed),
        )
        if isinstance(vote, Shortfall):
            return vote
        facts = PanelFacts(panel=vote.panel, in_dollars=self._in_dollars)
        measured = self._assessed(VOTE, facts, vote.held_out, self._inputs.price_of(vote.panel.names))
        evidence = replace(measured.evidence, share_right=share_right)
        decision = decide(evidence, kappa_bar=self._bar)
        if "decide_when_sure" not in decision.uses:
            return Shortfall(reason=decision.reason, next_step=decision.next_step)
        weighing = "" if self._design.groups is None else ", with every group weighing the same"
        is_sure = apply_panel(vote.panel, self._inputs.columns).is_sure
        escalation = Escalation(
            goal=(
                f"with 95% confidence, {100 * share_right:g}% of its decisions right{weighing} "
                f"({vote.right} of {vote.tested} were, on labels that did not set it up)"
            ),
            kappa_if_forced=evidence.kappa,
            automated=float(is_sure[measured.judged.observations.eligible].mean()),
            by_first_stage=None,
            curve=(),
        )
        judged = replace(measured.judged, panel=replace(facts, escalation=escalation))
        return replace(measured, judged=judged, evidence=evidence, decision=decision)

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
        return replace(evidence, kappa=kappa, kappa_in_sample=final_kappa, attempt=self._panel_inputs.base.attempt)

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
            sample_version=base.sample_version,
            version_samples=base.version_samples,
            slices=base.slices,
            versions=base.versions,
            labels=base.labels,
            corrected_labels=base.corrected_labels,
            attempt=base.attempt,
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
            marking=None,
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
