"""What a calibration file runs: one judge at its threshold, or a panel that may ask in stages."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from kappaloop.calibration.voting import apply_panel, contributions
from kappaloop.core.digest import digest
from kappaloop.core.judge import Judge
from kappaloop.core.measurement import PANEL_LACKS
from kappaloop.core.panel import ESCALATION, PANEL, Panel, Stage
from kappaloop.core.trace import Trace
from kappaloop.core.verdict import Order, Usage, Verdict, VerdictKey
from kappaloop.judges.job import Job

Verdicts = Mapping[VerdictKey, Verdict]
Obtain = Callable[[list[Job]], Iterable[Verdict]]
UNSURE = "the panel is unsure, so a person should decide"


@dataclass(frozen=True)
class DecisionRule:
    """With no `threshold`, a judge passes by its rubric's own rule."""

    members: tuple[Judge, ...]
    threshold: float | None = None
    panel: Panel | None = None

    @property
    def name(self) -> str:
        return self.members[0].name

    @property
    def variant(self) -> str:
        return self.members[0].variant if self.panel is None else ESCALATION if self.panel.escalates else PANEL

    @cached_property
    def fingerprint(self) -> str:
        prints = [judge.fingerprint for judge in self.members]
        return digest([prints, self.panel.model_dump(mode="json")]) if self.panel else prints[0]

    @property
    def needs_traces(self) -> bool:
        """Whether verdicts alone cannot decide."""
        return self.panel is not None and not self.panel.asked.keys() >= set(self.panel.names)

    def askings(self, stages: int | None = None) -> dict[str, tuple[Judge, Order, int]]:
        """Of the first so many stages, or of all."""
        if self.panel is None:
            return {self.variant: (self.members[0], "original", 0)}
        names = {name for stage in self.panel.stages[:stages] for name in stage.names}
        return {
            name: (self.members[a.member], a.order, a.repeat) for name, a in self.panel.asked.items() if name in names
        }

    def keys(self, trace_hash: str, stages: int | None = None) -> dict[str, VerdictKey]:
        return {name: VerdictKey(j.fingerprint, trace_hash, *how) for name, (j, *how) in self.askings(stages).items()}  # type: ignore[arg-type]

    def wanted(self, trace: Trace, verdicts: Verdicts) -> list[Job]:
        """What to ask next. A later stage is asked only if the first is not sure."""
        for stages in (1, None):
            jobs = (Job(judge, trace, order, repeat) for judge, order, repeat in self.askings(stages).values())
            if lacking := [job for job in jobs if job.key not in verdicts]:
                return lacking
            if self.decide(trace.hash, verdicts, trace):
                break
        return []

    def run(self, traces: Sequence[Trace], obtain: Obtain) -> list[Verdict]:
        verdicts = gather([self], traces, obtain)
        return [self.decided(trace, verdicts) for trace in traces]

    def decided(self, trace: Trace, verdicts: Verdicts) -> Verdict:
        """Once nothing more is wanted."""
        verdict = self.decide(trace.hash, verdicts, trace)
        assert verdict is not None
        return replace(verdict, trace_id=trace.id, group=trace.group)

    def decide(self, trace_hash: str, verdicts: Verdicts, trace: Trace | None = None) -> Verdict | None:
        """The verdict with `passed` set, or None if something that it needs has not been asked."""
        given = {name: verdicts[key] for name, key in self.keys(trace_hash).items() if key in verdicts}
        if self.panel is None:
            own = given.get(self.variant)
            return replace(own, passed=self.leans_to_pass(own)) if own and own.status == "scored" else own
        if not given.keys() >= self.askings(1).keys() or (self.needs_traces and trace is None):
            return None
        scores: dict[str, float | None] = {name: each.score for name, each in given.items()}
        if trace and self.needs_traces:
            from kappaloop.metrics.signals import signals_of

            scores |= signals_of(trace)
        columns = {name: np.array([scores.get(name)], dtype=float) for name in self.panel.names}
        (chance,), (at,), (is_sure,) = apply_panel(self.panel, columns)
        if not given.keys() >= (asked := self.askings(at + 1)).keys():
            return None
        verdict = self._combined({name: given[name] for name in asked}, self.panel.stages[at], columns, float(chance))
        return (
            replace(verdict, passed=None, notes=(*verdict.notes, UNSURE))
            if verdict.score is not None and not is_sure
            else verdict
        )

    def leans_to_pass(self, verdict: Verdict) -> bool:
        """Also where it is unsure. Rates count this, or they would leave out the hardest runs."""
        if self.threshold is None or verdict.score is None:
            return self.members[0].passes_rubric(verdict)
        return verdict.score >= self.threshold

    def _combined(
        self, given: Mapping[str, Verdict], stage: Stage, columns: Mapping[str, np.ndarray], chance: float
    ) -> Verdict:
        usage = sum((each.usage for each in given.values()), Usage())
        first = next(iter(given.values()))
        whose = {"trace_id": first.trace_id, "trace_hash": first.trace_hash, "group": first.group, "judge": self.name}
        blank = Verdict(**whose, model=self.variant, fingerprint=self.fingerprint, status="error", usage=usage)  # type: ignore[arg-type]
        voters = {name: given[name] for name in stage.names if name in given}
        if all(each.status == "not_applicable" for each in voters.values()):
            return replace(blank, status="not_applicable", reason=first.reason)
        absent = [term for term in stage.terms if np.isnan(columns[term.name][0])]
        blank = replace(blank, notes=tuple(f"{PANEL_LACKS}{term.name}" for term in absent))
        if np.isnan(chance) or all(each.score is None for each in voters.values()):
            causes = (f"{t.name}: {voters[t.name].reason if t.name in voters else 'no value'}" for t in absent)
            return replace(blank, reason=f"Too much of the panel is missing. {'; '.join(causes)}")
        passed = chance >= (self.threshold or 0)
        pushes = dict(zip(stage.names, contributions(stage, columns)[0] * (1 if passed else -1), strict=True))
        name = max((name for name, each in voters.items() if each.score is not None), key=pushes.__getitem__)
        votes = ", ".join(f"{each} {columns[each][0]:.3g}" for each in stage.names if not np.isnan(columns[each][0]))
        reason = f"The chance that a person would pass it is {chance:.2f} ({votes}). {name}: {voters[name].reason}"
        cited = {"cited_steps": voters[name].cited_steps, "calls": voters[name].calls}
        return replace(blank, status="scored", score=chance, passed=passed, reason=reason, **cited)  # type: ignore[arg-type]


def gather(rules: Sequence[DecisionRule], traces: Sequence[Trace], obtain: Obtain) -> Verdicts:
    """Ask stage by stage. Traces of equal content are asked about once."""
    verdicts: dict[VerdictKey, Verdict] = {}
    while jobs := {job.key: job for trace in traces for each in rules for job in each.wanted(trace, verdicts)}:
        verdicts |= {each.key: each for each in obtain(list(jobs.values()))}
    return verdicts


def for_rates(verdict: Verdict) -> Verdict:
    """A panel that lacks a member errs more often than calibration found, so a rate counts its verdict as an error."""
    return replace(verdict, status="error", score=None, passed=None) if lack_of(verdict) else verdict


def lack_of(verdict: Verdict) -> str | None:
    return next((note for note in verdict.notes if note.startswith(PANEL_LACKS)), None)
