"""Judging pairs of runs in both orders."""

from dataclasses import asdict, dataclass, replace
from typing import Any

from kappaloop.calibration.findings import adjust_tests, first_slot
from kappaloop.core.notes import counted
from kappaloop.core.verdict import Order, Usage, Verdict
from kappaloop.judges.pair_job import PairJob
from kappaloop.store.store import open_store
from kappaloop.traces.pairing import pair_runs
from kappaloop.workflows.bias.selection import JudgesAndTraces
from kappaloop.workflows.calibrate.pairs import Comparison, JudgedPairs
from kappaloop.workflows.calibrate.trace_facts import facts_of
from kappaloop.workflows.sweep.judging import CallOptions, Judging
from kappaloop.workflows.workspace import Workspace

_BOTH_ORDERS: tuple[Order, ...] = ("original", "swapped")


@dataclass(frozen=True)
class Compared:
    """The result of `kappaloop compare`. `pairs` counts the pairs of runs, and `errors` holds the failed verdicts."""

    comparisons: list[Comparison]
    pairs: int
    errors: list[Verdict]
    usage: Usage
    notes: list[str]

    def as_json(self) -> dict[str, Any]:
        judges = [
            {**each.as_json(), "findings": [asdict(finding) for finding in first_slot(each.bias)]}
            for each in self.comparisons
        ]
        return {"judges": judges, "pairs": self.pairs, **asdict(self.usage), "notes": self.notes}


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
    traces = [run for match in matches for run in (match.baseline, match.candidate)]
    jobs = [
        PairJob(judge, match.candidate, order, baseline=match.baseline)
        for match in matches
        for judge in selection.judges
        for order in _BOTH_ORDERS
    ]
    judging = Judging(workspace, call_options, selection.judges)
    obtained = judging.obtain(jobs, traces=traces, make_current=selection.unswept)
    with open_store(workspace.store_path) as store:
        store.put_pairs(pairs)
    verdicts = {verdict.key: verdict for verdict in obtained}
    facts = facts_of(traces)
    in_stored_order = sorted(pairs, key=lambda pair: pair.key)
    comparisons = [
        comparison
        for judge in selection.judges
        for comparison in JudgedPairs.of(judge, in_stored_order, verdicts, [], facts).comparisons(seed=seed)
    ]
    # Each further test is another chance of a false alarm, so the p-values are adjusted together.
    adjusted = adjust_tests([each.bias for each in comparisons])
    matched_by_text = sum(not match.baseline.group for match in matches)
    counts = {
        "Runs with no partner": len(selection.traces) - 2 * len(all_matches),
        "Pairs matched by the text of their task, for want of a `group`": matched_by_text,
        "Verdicts for which the runs were shortened": sum(verdict.was_shortened for verdict in obtained),
    }
    return Compared(
        [replace(each, bias=bias) for each, bias in zip(comparisons, adjusted, strict=True)],
        len(pairs),
        [verdict for verdict in obtained if verdict.status == "error"],
        judging.usage,
        [*counted(counts), *selection.notes],
    )
