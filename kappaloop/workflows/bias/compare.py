"""Judging pairs of runs in both orders."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from kappaloop.calibration.findings import adjust_tests, first_slot
from kappaloop.core.notes import counted
from kappaloop.core.trace import Trace
from kappaloop.core.verdict import Order, Usage, Verdict, VerdictKey
from kappaloop.files.spool import batches
from kappaloop.judges.pair_job import PairJob
from kappaloop.judges.runner import batch_size, progress_over_batches
from kappaloop.store.store import open_store, open_store_if_any
from kappaloop.traces.pairing import MatchedRuns, pair_runs
from kappaloop.workflows.bias.capped import CappedJudging
from kappaloop.workflows.bias.estimate import Estimator
from kappaloop.workflows.bias.selection import JudgesAndTraces
from kappaloop.workflows.calibrate.pairs import Comparison, JudgedPairs
from kappaloop.workflows.calibrate.trace_facts import facts_of
from kappaloop.workflows.sweep.costs import DryRun
from kappaloop.workflows.sweep.judging import CallOptions, lacking
from kappaloop.workflows.sweep.replacing import refuse_reused_ids
from kappaloop.workflows.sweep.survey import TRACES_AT_ONCE
from kappaloop.workflows.workspace import Workspace

_BOTH_ORDERS: tuple[Order, ...] = ("original", "swapped")


@dataclass(frozen=True)
class Compared:
    """The result of `kappaloop compare`. `pairs` counts the pairs of runs, and `errors` holds the failed verdicts.

    `stopped` says why the cap on cost ended it, if it did.
    """

    comparisons: list[Comparison]
    pairs: int
    errors: list[Verdict]
    usage: Usage
    notes: list[str]
    stopped: str | None = None

    def as_json(self) -> dict[str, Any]:
        judges = [
            {**each.as_json(), "findings": [asdict(finding) for finding in first_slot(each.bias)]}
            for each in self.comparisons
        ]
        return {
            "judges": judges,
            "pairs": self.pairs,
            **asdict(self.usage),
            "notes": self.notes,
            "stopped": self.stopped,
        }


def compare(
    workspace: Workspace,
    selection: JudgesAndTraces,
    call_options: CallOptions,
    *,
    baseline: str | None = None,
    candidate: str | None = None,
    trials: bool = False,
    limit: int | None = None,
    seed: int = 0,
) -> Compared:
    """Compare two agent versions, or trials of the same tasks, and store the pairs for calibration."""
    all_matches = pair_runs(selection.traces, baseline=baseline, candidate=candidate, trials=trials)
    matches = all_matches[:limit]
    pairs = [match.pair for match in matches]
    on_progress = progress_over_batches(call_options.on_progress, _count_lacking(workspace, selection, matches))
    capped = CappedJudging(workspace, replace(call_options, on_progress=on_progress), selection.judges)
    verdicts: dict[VerdictKey, Verdict] = {}
    for batch in batches(matches, batch_size(capped.judging.concurrency)):
        traces, jobs = _traces_and_jobs(selection, batch)
        verdicts |= capped.obtain(jobs, traces=traces, make_current=selection.unswept)
        with open_store(workspace.store_path) as store:
            store.put_pairs(match.pair for match in batch)
        if capped.stopped:
            break
    facts = facts_of(_runs(selection, matches))
    in_stored_order = sorted(pairs, key=lambda pair: pair.key)
    comparisons = [
        comparison
        for judge in selection.judges
        for comparison in JudgedPairs.of(judge, in_stored_order, verdicts, [], facts).comparisons(seed=seed)
    ]
    # Each further test is another chance of a false alarm, so the p-values are adjusted together.
    adjusted = adjust_tests([each.bias for each in comparisons])
    matched_by_text = sum(not match.has_group for match in matches)
    counts = {
        "Runs with no partner": len(selection.traces) - 2 * len(all_matches),
        "Pairs matched by the text of their task, for want of a `group`": matched_by_text,
        "Verdicts for which the runs were shortened": sum(verdict.was_shortened for verdict in verdicts.values()),
    }
    return Compared(
        [replace(each, bias=bias) for each, bias in zip(comparisons, adjusted, strict=True)],
        len(pairs),
        [verdict for verdict in verdicts.values() if verdict.status == "error"],
        capped.judging.usage,
        [*counted(counts), *selection.notes],
        capped.stopped,
    )


def estimate_compare(
    workspace: Workspace,
    selection: JudgesAndTraces,
    call_options: CallOptions,
    *,
    baseline: str | None = None,
    candidate: str | None = None,
    trials: bool = False,
    limit: int | None = None,
) -> DryRun:
    """Estimate what `compare` would cost."""
    matches = pair_runs(selection.traces, baseline=baseline, candidate=candidate, trials=trials)[:limit]
    done = 0
    with open_store_if_any(workspace.store_path) as store:
        estimator = Estimator(workspace, store, call_options, selection.judges)
        for batch in batches(matches, TRACES_AT_ONCE):
            traces, jobs = _traces_and_jobs(selection, batch)
            refuse_reused_ids(store, traces)
            estimator.add(jobs)
            done += len(jobs)
            call_options.on_progress(done, len(matches) * len(selection.judges) * len(_BOTH_ORDERS), Usage())
    return estimator.result(traces=2 * len(matches))


def _count_lacking(workspace: Workspace, selection: JudgesAndTraces, matches: Sequence[MatchedRuns]) -> int:
    """Count the verdicts to obtain. An id that the store has for another run is refused now, before any is paid for."""
    count = 0
    with open_store_if_any(workspace.store_path) as store:
        for batch in batches(matches, TRACES_AT_ONCE):
            traces, jobs = _traces_and_jobs(selection, batch)
            refuse_reused_ids(store, traces)
            count += len({job.key for job in lacking(store, jobs)})
    return count


def _traces_and_jobs(selection: JudgesAndTraces, matches: Sequence[MatchedRuns]) -> tuple[list[Trace], list[PairJob]]:
    traces = list(_runs(selection, matches))
    jobs = [
        PairJob(judge, candidate, order, baseline=baseline)
        for baseline, candidate in batches(traces, 2)
        for judge in selection.judges
        for order in _BOTH_ORDERS
    ]
    return traces, jobs


def _runs(selection: JudgesAndTraces, matches: Sequence[MatchedRuns]) -> Iterator[Trace]:
    """Each pair's baseline, and then its candidate."""
    return (selection.traces[position] for match in matches for position in (match.baseline, match.candidate))
