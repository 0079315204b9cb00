"""Giving each failed run its kind, and counting the kinds."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Any

from kappaloop.core.failure_kinds import OTHER
from kappaloop.core.progress import OnStatus
from kappaloop.core.verdict import Usage
from kappaloop.judges.budget import OverBudgetError
from kappaloop.judges.kind_sorting import Sorter
from kappaloop.store.store import Store
from kappaloop.workflows.browse.judges import Bench
from kappaloop.workflows.kinds.change import Change, SortedRun, change_in, in_order, versions_to_compare
from kappaloop.workflows.kinds.failures import Assignment, JudgedRun, assignments_in, judged_runs, stored_answers
from kappaloop.workflows.kinds.listed import KindList
from kappaloop.workflows.sweep.judging import CallOptions, Judging, lacking
from kappaloop.workflows.workspace import Workspace

_RUNS_BETWEEN_STATUSES = 500


@dataclass(frozen=True, kw_only=True)
class Survey:
    """The judged runs, by the `judges` named. `version_of` is by run, and `compared` is a baseline and a candidate."""

    judges: Sequence[str]
    runs: Sequence[JudgedRun]
    version_of: Mapping[str, str]
    compared: tuple[str, str] | None
    redact: Sequence[str]
    notes: Sequence[str]

    @property
    def failed(self) -> list[JudgedRun]:
        return [run for run in self.runs if run.outcome == "failed"]


@dataclass(frozen=True, kw_only=True)
class Sorted:
    """Each failed run is `assigned`, has one of the `errors`, has `no_reason`, or was `not_asked`."""

    listed: KindList
    survey: Survey
    assigned: Mapping[str, Assignment]
    errors: Mapping[str, str]
    no_reason: int
    not_asked: int
    changes: Mapping[str, Change]
    usage: Usage
    stopped: str | None

    @property
    def is_complete(self) -> bool:
        return not (self.errors or self.not_asked)

    @property
    def undecided(self) -> int:
        return sum(run.outcome == "undecided" for run in self.survey.runs)

    def by_kind(self) -> dict[str, list[str]]:
        """The ids of each kind's runs, with the commonest kind first and "other" last."""
        runs: dict[str, list[str]] = {kind: [] for kind in (*self.listed.kinds, OTHER)}
        for run, assignment in self.assigned.items():
            runs[assignment.kind].append(run)
        return dict(sorted(runs.items(), key=lambda item: (item[0] == OTHER, -len(item[1]))))

    def as_json(self) -> dict[str, Any]:
        version_of = self.survey.version_of
        baseline, candidate = self.survey.compared or (None, None)
        kinds = [
            {
                "name": kind,
                "description": self.listed.kinds.get(kind),
                "count": len(runs),
                "by_version": Counter(version_of[run] for run in runs if run in version_of),
                "change": asdict(self.changes[kind]) if self.changes else None,
                "runs": [{"id": run, "reason": self.assigned[run].reason} for run in runs],
            }
            for kind, runs in self.by_kind().items()
        ]
        return {
            "model": self.listed.model,
            "calibrated": False,
            "judges": self.survey.judges,
            "judged": len(self.survey.runs),
            "failed": len(self.survey.failed),
            "undecided": self.undecided,
            "errors": [{"id": run, "reason": reason} for run, reason in self.errors.items()],
            "no_reason": self.no_reason,
            "not_asked": self.not_asked,
            "baseline": baseline,
            "candidate": candidate,
            "kinds": kinds,
            "model_calls": self.usage.model_calls,
            "cost": self.usage.cost,
            "stopped": self.stopped,
            "notes": self.survey.notes,
        }


def survey_runs(
    workspace: Workspace,
    store: Store,
    listed: KindList,
    *,
    baseline: str | None = None,
    candidate: str | None = None,
    on_status: OnStatus = lambda text: None,
) -> Survey:
    """Find the failed runs and the versions. Bad input is refused here, before anything is paid for."""
    on_status("Reading the verdicts")
    bench = Bench.of(workspace, store)
    runs = list(judged_runs(store, bench, listed.judges))
    judged = {run.entry.id for run in runs}
    version_of: dict[str, str] = {}
    starts: dict[str, list[datetime]] = {}
    for number, trace in enumerate(store.traces()):
        if number % _RUNS_BETWEEN_STATUSES == 0:
            on_status(f"Reading the agent's versions: {number:,} runs")
        if trace.agent_version and trace.id in judged:
            version_of[trace.id] = trace.agent_version
            starts.setdefault(trace.agent_version, []).extend(filter(None, [trace.started_at]))
    return Survey(
        judges=list(dict.fromkeys(judge.name for judge in bench.deciding(listed.judges))),
        runs=runs,
        version_of=version_of,
        compared=versions_to_compare(in_order(starts), baseline, candidate),
        redact=bench.redact,
        notes=bench.notes,
    )


def sort_failures(workspace: Workspace, store: Store, listed: KindList, survey: Survey, options: CallOptions) -> Sorted:
    """Ask for the kinds that the store lacks under this list, as far as the cap on cost allows."""
    sorter = Sorter(listed.model, listed.kinds)
    explained = [run for run in survey.failed if run.reasons]
    judging = Judging(workspace, options, [sorter.judge])
    stopped = None
    if pending := lacking(store, [run.job(sorter) for run in explained]):
        try:
            judging.obtain(pending)
        except OverBudgetError as error:
            stopped = str(error)
    answers = stored_answers(store, sorter, explained)
    assigned = assignments_in(answers, sorter, survey.redact)
    return Sorted(
        listed=listed,
        survey=survey,
        assigned=assigned,
        errors={run: answer.reason for run, answer in answers.items() if answer.status == "error"},
        no_reason=len(survey.failed) - len(explained),
        not_asked=len(explained) - len(answers),
        changes=_changes(survey, assigned, sorter.names),
        usage=judging.usage,
        stopped=stopped,
    )


def _changes(survey: Survey, assigned: Mapping[str, Assignment], kinds: Sequence[str]) -> dict[str, Change]:
    if not survey.compared:
        return {}
    runs = defaultdict[str | None, list[SortedRun]](list)
    for entry, outcome, _ in survey.runs:
        kind = assigned[entry.id].kind if entry.id in assigned else None
        runs[survey.version_of.get(entry.id)].append(SortedRun(entry.unit, kind, not kind and outcome != "passed"))
    baseline, candidate = survey.compared
    return {kind: change_in(kind, runs[baseline], runs[candidate]) for kind in kinds}
