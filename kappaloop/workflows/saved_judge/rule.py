"""What a calibration file runs: one judge at its threshold, or a panel that may ask in stages."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from kappaloop.calibration.voting import apply_panel, contributions
from kappaloop.core.digest import digest
from kappaloop.core.extras import KeyedRun, judged_hash
from kappaloop.core.judge import Judge
from kappaloop.core.measurement import PANEL_LACKS
from kappaloop.core.panel import Panel, Stage
from kappaloop.core.trace import Trace
from kappaloop.core.verdict import Order, Usage, Verdict, VerdictKey
from kappaloop.judges.job import Job
from kappaloop.judges.plan_search import after_searches, searches_for

Verdicts = Mapping[VerdictKey, Verdict]
Obtain = Callable[[list[Job]], Iterable[Verdict]]
UNSURE = "the panel is unsure, so a person should decide"


@dataclass(frozen=True)
class DecisionRule:
    """The rule that turns judges' verdicts on a run into one pass or fail.

    It is one judge at a `threshold`, or a `panel` of `members`. With no `threshold`, a judge passes a run by its
    rubric's own rule.
    """

    members: tuple[Judge, ...]
    threshold: float | None = None
    panel: Panel | None = None

    @property
    def name(self) -> str:
        return self.members[0].name

    @property
    def variant(self) -> str:
        """The name shown for its model: the judge's own, or a word for the kind of panel."""
        return self.panel.kind if self.panel else self.members[0].variant

    @cached_property
    def fingerprint(self) -> str:
        fingerprints = [judge.fingerprint for judge in self.members]
        if self.panel is None:
            return fingerprints[0]
        # Stores hold the fingerprints of panels from before there were votes.
        return digest([fingerprints, self.panel.model_dump(mode="json", exclude={"is_vote"})])

    @property
    def needs_traces(self) -> bool:
        """Whether deciding takes the trace as well as the verdicts, because the panel uses process metrics."""
        return self.panel is not None and not self.panel.asked.keys() >= set(self.panel.names)

    def askings(self, stages: int | None = None) -> dict[str, tuple[Judge, Order, int]]:
        """List what must be asked, as the judge, rubric order and repeat by the name of each opinion.

        `stages` limits this to the first so many stages of a panel.
        """
        if self.panel is None:
            return {self.variant: (self.members[0], "original", 0)}
        names = {name for stage in self.panel.stages[:stages] for name in stage.names}
        return {
            name: (self.members[asked.member], asked.order, asked.repeat)
            for name, asked in self.panel.asked.items()
            if name in names
        }

    def keys(self, run: Trace | KeyedRun, stages: int | None = None) -> dict[str, VerdictKey]:
        """Give the key under which the verdict of each of the `askings` on this trace is stored."""
        return {
            name: VerdictKey(judge.fingerprint, judged_hash(judge.rubric, run), order, repeat)
            for name, (judge, order, repeat) in self.askings(stages).items()
        }

    def wanted(self, trace: Trace, verdicts: Verdicts) -> list[Job]:
        """List the jobs to run next for this trace, or none if `verdicts` are enough to decide.

        A later stage is asked only if the first is not sure. A search for the plan comes before its judge.
        """
        for stages in (1, None):  # The first stage, then all of them.
            jobs = (Job(judge, trace, order, repeat) for judge, order, repeat in self.askings(stages).values())
            if lacking := [job for job in jobs if job.key not in verdicts]:
                searches = [search for search in searches_for(lacking) if search.key not in verdicts]
                return searches or [after_searches(job, verdicts) for job in lacking]
            if self.decide(trace, verdicts, trace):
                break
        return []

    def run(self, traces: Sequence[Trace], obtain: Obtain) -> list[Verdict]:
        """Decide each trace, calling `obtain` for the verdicts that this takes."""
        verdicts = gather([self], traces, obtain)
        return [self.decided(trace, verdicts) for trace in traces]

    def decided(self, trace: Trace, verdicts: Verdicts) -> Verdict:
        """Return the final verdict on a trace. Call it only once `wanted` returns no more jobs."""
        verdict = self.decide(trace, verdicts, trace)
        assert verdict is not None
        searches = searches_for(Job(judge, trace) for judge in self.members)
        usage = sum((verdicts[each.key].usage for each in searches if each.key in verdicts), verdict.usage)
        return replace(verdict, trace_id=trace.id, group=trace.group, agent_version=trace.agent_version, usage=usage)

    def decide(self, run: Trace | KeyedRun, verdicts: Verdicts, trace: Trace | None = None) -> Verdict | None:
        """Return the verdict with `passed` set, or None if something that it needs has not been asked yet.

        `passed` stays None if there is no score, or if the panel is unsure and leaves the run to a person.
        """
        given = {name: verdicts[key] for name, key in self.keys(run).items() if key in verdicts}
        if self.panel is None:
            verdict = given.get(self.variant)
            if verdict and verdict.status == "scored":
                return replace(verdict, passed=self.leans_to_pass(verdict))
            return verdict
        if not given.keys() >= self.askings(1).keys() or (self.needs_traces and trace is None):
            return None
        scores: dict[str, float | None] = {name: each.score for name, each in given.items()}
        if trace and self.needs_traces:
            from kappaloop.metrics.signals import signals_of

            scores |= signals_of(trace)
        columns = {name: np.array([scores.get(name)], dtype=float) for name in self.panel.names}
        (chance,), (stage_index,), (is_sure,) = apply_panel(self.panel, columns)
        needed = self.askings(stage_index + 1)
        if not given.keys() >= needed.keys():
            return None
        stage = self.panel.stages[stage_index]
        verdict = self._combined({name: given[name] for name in needed}, stage, columns, float(chance))
        if verdict.score is not None and not is_sure:
            return replace(verdict, passed=None, notes=(*verdict.notes, UNSURE))
        return verdict

    def leans_to_pass(self, verdict: Verdict) -> bool:
        """Whether the score is on the passing side, even if the panel is too unsure to decide.

        Pass rates count this and not `passed`. Otherwise they would leave out the hardest runs.
        """
        if self.threshold is None or verdict.score is None:
            return self.members[0].passes_rubric(verdict)
        return verdict.score >= self.threshold

    def _combined(
        self, given: Mapping[str, Verdict], stage: Stage, columns: Mapping[str, np.ndarray], chance: float
    ) -> Verdict:
        """Build the panel's verdict from its members'. `chance` is the probability that a person would pass the run."""
        usage = sum((each.usage for each in given.values()), Usage())
        first = next(iter(given.values()))
        blank = Verdict(
            trace_id=first.trace_id,
            trace_hash=first.trace_hash,
            extras_hash=first.extras_hash,
            group=first.group,
            judge=self.name,
            model=self.variant,
            fingerprint=self.fingerprint,
            status="error",
            usage=usage,
        )
        voters = {name: given[name] for name in stage.names if name in given}
        if all(each.status == "not_applicable" for each in voters.values()):
            return replace(blank, status="not_applicable", reason=first.reason)
        absent = [term.name for term in stage.terms if np.isnan(columns[term.name][0])]
        blank = replace(blank, notes=tuple(f"{PANEL_LACKS}{name}" for name in absent))
        if np.isnan(chance) or all(each.score is None for each in voters.values()):
            causes = (f"{name}: {voters[name].reason if name in voters else 'no value'}" for name in absent)
            return replace(blank, reason=f"Too much of the panel is missing. {'; '.join(causes)}")
        passed = chance >= (self.threshold or 0)
        # The verdict quotes the member that pushed hardest towards the decision.
        pushes = dict(zip(stage.names, contributions(stage, columns)[0] * (1 if passed else -1), strict=True))
        lead_name = max((name for name, each in voters.items() if each.score is not None), key=pushes.__getitem__)
        lead = voters[lead_name]
        votes = ", ".join(f"{name} {columns[name][0]:.3g}" for name in stage.names if not np.isnan(columns[name][0]))
        summary = f"The chance that a person would pass it is {chance:.2f}"
        if self.panel and self.panel.is_vote:
            summary = f"{(contributions(stage, columns) > 0).sum()} of {len(stage.terms)} judges pass it"
        return replace(
            blank,
            status="scored",
            score=chance,
            passed=passed,
            reason=f"{summary} ({votes}). {lead_name}: {lead.reason}",
            cited_steps=lead.cited_steps,
            calls=lead.calls,
            steps=lead.steps,
            decisive_step=lead.decisive_step,
            decisive_agent=lead.decisive_agent,
            plan_source=lead.plan_source,
        )


def gather(rules: Sequence[DecisionRule], traces: Sequence[Trace], obtain: Obtain) -> Verdicts:
    """Obtain every verdict that the rules need for these traces, one stage at a time.

    Traces with the same content are asked about once.
    """
    verdicts: dict[VerdictKey, Verdict] = {}
    while jobs := {job.key: job for trace in traces for rule in rules for job in rule.wanted(trace, verdicts)}:
        verdicts |= {verdict.key: verdict for verdict in obtain(list(jobs.values()))}
    return verdicts


def for_rates(verdict: Verdict) -> Verdict:
    """Return the verdict as a pass rate should count it: as an error, if the panel lacked a member.

    Such a panel is wrong more often than calibration found.
    """
    return replace(verdict, status="error", score=None, passed=None) if lack_of(verdict) else verdict


def lack_of(verdict: Verdict) -> str | None:
    """Return the verdict's first note that the panel lacked a member, if it has one."""
    return next((note for note in verdict.notes if note.startswith(PANEL_LACKS)), None)
