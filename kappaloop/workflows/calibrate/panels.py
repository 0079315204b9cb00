"""A panel of rivals for one question, measured beside them, and the choice among them all."""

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
from kappaloop.core.verdict import Tally
from kappaloop.workflows.calibrate.assessment import Assessment, Choice, JudgeScores, PanelFacts, assess, choose
from kappaloop.workflows.calibrate.options import AuditOptions, PanelOptions

MOST_INPUTS = 50
_LEAST_COVERED = 0.8
_POPULATION_KEPT = 5000
# A rate counts each run that lacks an input as an error, and no retry brings a process metric.
_LEAST_COVERED_BY_SIGNAL = 0.95


@dataclass(frozen=True, kw_only=True)
class PanelInputs:
    """Scores for the items of `base`, which has the labels. `prices` has every opinion's, or None if it is unknown.

    `singles` are the opinions that are rivals by themselves. `swapped` has opinions in the rubric's other order.
    `rival_of` names the single behind an opinion that is its other order or a repeat.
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
    """Where no panel can be fitted, the rivals stand as they are, and the choice says why."""
    rivals = list(panel_inputs.singles.values())
    work = PanelSearch(panel_inputs, options, audit_options)
    if isinstance(outcome := work.trial(question), str):
        return rivals, replace(choose(question, rivals), lack=f"{outcome} Each judge keeps its plain threshold.")
    assessed = dict[str | None, Assessment](panel_inputs.singles.items()) | {None: work.panel(outcome)}
    best = assessed[outcome.winner] = _after_choosing(assessed[outcome.winner], outcome.winner_kappa)
    listed = list(assessed.values())
    if _has_position_bias(best):
        return listed, replace(choose(question, listed), note="The panel has position bias, so it is not chosen.")
    note = "Cross-validation chose it, and its kappa includes the cost of choosing."
    if outcome.escalating and outcome.escalating_held_out:
        listed.append(best := work.escalation(outcome, outcome.escalating, outcome.escalating_held_out))
        note = "Its kappa is on the runs that it decides."
    apart = [
        each for name, each in panel_inputs.singles.items() if name in work.left_out and not _has_position_bias(each)
    ]
    if (outsider := choose(question, apart).best) and outsider.merit > best.merit and options.max_price is None:
        best = outsider
        note = "It scores too few of the items to join the panel, and does better alone."
    return listed, replace(choose(question, listed), best=best, note=note)


class PanelSearch:
    def __init__(self, panel_inputs: PanelInputs, options: PanelOptions, audit_options: AuditOptions) -> None:
        if len(panel_inputs.prices) > MOST_INPUTS:
            raise InputError(
                f"A panel takes at most {MOST_INPUTS} opinions, not {len(panel_inputs.prices)}. Name fewer."
            )
        self._panel_inputs = panel_inputs
        self._options = options
        self._bar = audit_options.kappa_bar
        self._seed = audit_options.seed
        self._on_status = audit_options.on_status
        known = {name: ~np.isnan(scores) for name, scores in panel_inputs.columns.items()}
        self._is_scored = np.any([known[name] for name in panel_inputs.prices], axis=0)
        self._population = replace(panel_inputs.base.observations, scores=np.where(self._is_scored, 0.0, np.nan))
        kept = [
            name
            for name, has in known.items()
            if has[self._population.eligible].sum()
            >= (_LEAST_COVERED if name in panel_inputs.prices else _LEAST_COVERED_BY_SIGNAL)
            * len(self._population.eligible)
        ]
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
        """Or why there can be none."""
        human = self._population.human[self._labelled] == 1
        options = self._options
        inputs = self._inputs
        if options.cheap and options.cheap not in inputs.prices:
            raise InputError(
                f"--cheap: no usable opinion is {options.cheap!r}. {suggest(options.cheap, inputs.prices)}"
            )
        if lack := labels_lacking(
            "A panel", len(human), min(human.sum(), (~human).sum()), self._design.independent_units
        ):
            return lack
        price = math.inf if options.max_price is None or not self._in_dollars else options.max_price
        bounds = Bounds(members=options.max_members or math.inf, price=price)
        eligible = self._population.eligible
        if inputs.prices and not any(bounds.admit([name], inputs) for name in inputs.prices):
            raise InputError(f"--max-price: the cheapest opinion costs {min(inputs.prices.values()):.4g} per 1,000.")
        singles = [
            n for n, each in self._panel_inputs.singles.items() if n in inputs.prices and not _has_position_bias(each)
        ]
        rng = np.random.default_rng(self._seed)
        brief = PanelRequirements(
            population=inputs[rng.permutation(eligible)[:_POPULATION_KEPT]],
            singles=sorted((name for name in singles if bounds.admit([name], inputs)), key=inputs.prices.__getitem__),
            bounds=bounds,
            in_dollars=self._in_dollars,
            goal=options.goal,
            cheap=options.cheap
            or (min(singles, key=inputs.prices.__getitem__, default=None) if self._in_dollars else None),
        )

        def on_fold(done: int, total: int) -> None:
            self._on_status(f"Fitting a panel for {question}: fold {done + 1} of {total}")

        outcome = try_panel(inputs[self._labelled], human, self._design, brief, rng=rng, on_fold=on_fold)
        return outcome or "No panel was fitted, because no opinion within the limits varies on the labels."

    def panel(self, outcome: PanelTrial) -> Assessment:
        price = self._inputs.price_of(outcome.panel.names)
        facts = PanelFacts(panel=outcome.panel, in_dollars=self._in_dollars, offers=outcome.offers)
        return self._assessed(PANEL, facts, outcome.held_out, price)

    def escalation(self, outcome: PanelTrial, panel: Panel, held_out: HeldOut) -> Assessment:
        """Trust rests on the runs that it decides. Error rates and the pass rate cover all, as each leans."""
        ruling = apply_panel(panel, self._inputs.columns)
        eligible = self._population.eligible
        eligible = eligible[~np.isnan(ruling.probability[eligible])]
        price = float(np.take(stage_prices(panel, self._inputs), ruling.stage[eligible]).mean())
        whole = self._assessed(
            ESCALATION, PanelFacts(panel=panel, in_dollars=self._in_dollars), held_out._replace(kappa=None), price
        )
        part = self._where_sure(whole.judged.observations, ruling.is_sure, held_out)
        escalation = Escalation(
            goal=str(self._options.goal),
            kappa_if_forced=whole.evidence.kappa,
            automated=float(ruling.is_sure[eligible].mean()),
            by_first_stage=float((ruling.stage[eligible] == 0).mean()) if len(panel.stages) > 1 else None,
            curve=outcome.curve,
        )
        kappa = replace(part.kappa, note=f"on the {escalation.automated:.0%} of runs that it decides")
        facts = PanelFacts(panel=panel, in_dollars=self._in_dollars, escalation=escalation)
        return replace(
            whole,
            judged=replace(whole.judged, panel=facts),
            evidence=replace(whole.evidence, kappa=kappa, kappa_in_sample=part.kappa_in_sample),
            decision=decide(replace(part, position_bias=whole.evidence.position_bias), kappa_bar=self._bar),
        )

    def _where_sure(self, observations: Observations, is_sure: Flags, held_out: HeldOut) -> Evidence:
        """On coarse scores the folds can be sure of other runs than the final fit is, so the interval spans both."""
        assert observations.fitted is not None
        observations = replace(
            observations, fitted=observations.fitted._replace(held_out_kappa=held_out.kappa), swapped=None
        )
        by_folds = is_sure.copy()
        by_folds[self._labelled] = held_out.is_sure
        found, final = (
            measure(
                replace(observations, scores=np.where(sure, observations.scores, np.nan)),
                rng=np.random.default_rng(self._seed),
            )
            for sure in (by_folds, is_sure)
        )
        kappa = found.kappa
        own = final.kappa_in_sample
        ends = [end for end in (kappa.low, kappa.high, own.low, own.high) if end is not None]
        if kappa.value is not None:
            kappa = replace(kappa, low=min(ends), high=max(ends))
        return replace(found, kappa=kappa, kappa_in_sample=own)

    def _assessed(self, title: str, facts: PanelFacts, held_out: HeldOut, price: float) -> Assessment:
        base = self._panel_inputs.base
        observations = self._observations(facts.panel, held_out)
        titles = dict.fromkeys(self._panel_inputs.rival_of.get(name, name) for name in facts.panel.names)
        is_scored = ~np.isnan(observations.scores)
        own = [self._panel_inputs.singles.get(title) for title in titles]
        verdicts = [
            replace(each, score=score, status="scored")
            if score == score
            else each
            if each.score is None
            else replace(each, score=None, status="error")
            for each, score in zip(base.verdicts, observations.scores.tolist(), strict=False)
        ]
        lacking = np.any(
            [np.isnan(self._inputs.columns[n]) for n in facts.panel.names if n in self._inputs.prices], axis=0
        )
        notes = [
            *(
                note
                for note in base.notes
                if not note.startswith(("Labelled traces left out because the", "Labelled rows"))
            ),
            *(f"Items scored without some member: {count}." for count in [(lacking & is_scored).sum()] if count),
            *[f"Left out for scoring under {_LEAST_COVERED:.0%} of the items: {', '.join(self.left_out)}."]
            * bool(self.left_out),
            *(f"Its member {a.title}: {finding.text}" for a in own if a for finding in a.decision.findings),
        ]
        judged = JudgeScores(
            name=base.name if base.judge else title,
            variant=title if base.judge else None,
            panel=facts,
            observations=observations,
            verdicts=verdicts,
            tally=Tally.of(verdicts)
            if verdicts
            else Tally(scored=int(is_scored.sum()), errors=int((~is_scored).sum())),
            cost_per_1000=price if self._in_dollars else None,
            notes=tuple(notes),
            **{name: getattr(base, name) for name in ("sample", "slices", "versions", "labels")},
        )
        return assess([judged], kappa_bar=self._bar, seed=self._seed)[0]

    def _observations(self, panel: Panel, held_out: HeldOut) -> Observations:
        """A labelled item has the score of the fit that never saw it, so that no figure flatters the panel."""
        columns = self._inputs.columns
        swapped = self._panel_inputs.swapped
        final = np.where(self._is_scored, apply_panel(panel, columns).probability, np.nan)
        scores = final.copy()
        scores[self._labelled] = held_out.probability
        turned = [swapped[name] for name in panel.names if name in swapped]
        other_order = apply_panel(panel, {**columns, **swapped}).probability
        return replace(
            self._population,
            scores=scores,
            fitted=Fitted(panel.threshold, final, held_out.kappa),
            at_pass_level=scores >= 0.5,
            pass_level=None,
            grades=None,
            repeated=None,
            swapped=np.where(np.isnan(turned).any(axis=0), np.nan, other_order) if turned else None,
        )


def _after_choosing(winner: Assessment, kappa: float) -> Assessment:
    """The best of several looks better than it is."""
    if winner.evidence.kappa.value is None or kappa >= winner.evidence.kappa.value:
        return winner
    method = "nested cross-fitted kappa of the choice, Dirichlet interval lowered by its optimism"
    evidence = replace(winner.evidence, kappa=replace(deflate(winner.evidence.kappa, kappa), method=method))
    return replace(winner, evidence=evidence, decision=decide(evidence, kappa_bar=winner.decision.kappa_bar))


def _has_position_bias(assessment: Assessment) -> bool:
    return any(finding.kind in ("rubric_order", "first_slot") for finding in assessment.decision.findings)
