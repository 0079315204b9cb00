"""What the judges said of the runs that a failed condition names."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from kappaloop.core.redaction import Redactor
from kappaloop.core.trace import Trace
from kappaloop.core.verdict import Verdict
from kappaloop.store.store import Store
from kappaloop.workflows.gate.conditions import Condition, ExampleReason
from kappaloop.workflows.measure.run import Scoring
from kappaloop.workflows.measure.verdicts import metrics_of
from kappaloop.workflows.saved_judge.rule import for_rates
from kappaloop.workflows.saved_judge.saved import SavedJudge
from kappaloop.workflows.workspace import Workspace


def with_reasons(
    condition: Condition, scoring: Scoring, traces: Iterable[Trace], workspace: Workspace, store: Store
) -> Condition:
    """Give a failed condition the redacted reasons of the judges that it rests on, for each of its examples."""
    judges = scoring.judges_behind(condition.metric)
    if condition.result != "fail" or not (judges and condition.examples):
        return condition
    # Runs in a gate may share an id, and the example is then the worst of them.
    worst: dict[tuple[str, str], Verdict] = {}
    for trace in (each for each in traces if each.id in condition.examples):
        for verdict in _explaining(condition.metric, judges, trace, store):
            key = trace.id, verdict.judge
            worst[key] = min(worst.get(key, verdict), verdict, key=lambda each: each.score or 0)
    members = [member for judge in scoring.judges.values() for member in judge.rule.members]
    patterns = workspace.redactions([*store.current_judges(), *members])
    reasons = [
        ExampleReason(run_id, judge.name, Redactor(patterns).text(worst[run_id, judge.name].reason))
        for run_id in dict.fromkeys(condition.examples)
        for judge in judges
        if (run_id, judge.name) in worst
    ]
    return replace(condition, reasons=reasons)


def _explaining(metric: str, judges: Sequence[SavedJudge], trace: Trace, store: Store) -> Iterator[Verdict]:
    """The verdicts behind a run's value. Among the parts of a scorecard, a judge that passes it explains nothing."""
    for judge in judges:
        verdict = judge.rule.decide(trace, store.find_verdicts(judge.rule.keys(trace).values()), trace)
        if verdict is None or for_rates(verdict).status != "scored":
            continue
        if metric in metrics_of(judge) or not judge.rule.leans_to_pass(verdict):
            yield verdict
