"""What each metric's figure means, in a few words, for the pages."""

from kappaloop.workflows.saved_judge.saved import METRIC_PREFIX

_TIMED = {
    "duration": "runs",
    "model_latency": "model calls",
    "tool_latency": "tool calls",
    "handoff_latency": "handoffs",
}
MEANINGS = {
    "score": "Weighted mean of the scorecard's parts, from 0 to 1",
    "floors_met": "Share of runs that meet every floor of the scorecard",
    "success": "Share of runs that the log marks as a success",
    "task_completion": "Overlap of achieved and expected outcomes, from 0 to 1",
    "plan_present": "Share of runs that have a plan",
    "plan_thrash": "Changes of plan with nothing new learnt, per run",
    "tool_precision": "Share of a run's calls that are in the reference",
    "tool_recall": "Share of the reference calls that a run made",
    "tool_f1": "Overlap of a run's calls and the reference calls, from 0 to 1",
    "selection_accuracy": "Share of calls to a tool that the reference uses",
    "argument_match": "Share of the reference's arguments that a run got right",
    "argument_validity": "Share of calls that meet their tool's schema",
    "match_strict": "Share of runs with exactly the reference calls, in order",
    "match_unordered": "Share of runs with exactly the reference calls, in any order",
    "match_subset": "Share of runs with no call beyond the reference",
    "match_superset": "Share of runs that made every reference call",
    "steps": "The agent's turns, per run",
    "tool_calls": "Tool calls per run",
    "step_efficiency": "Calls needed over calls made, at most 1",
    "weighted_efficiency": "Calls needed over calls made, and 0 for a failed run",
    "tool_efficiency": "Share of the allowed calls that is left unused",
    "loop_rate": "Share of calls that repeat an earlier one, with the same result",
    "near_repeat_rate": "Share of turns that nearly repeat a recent one",
    "error_rate": "Share of tool calls that end in an error",
    "flagged_errors": "Calls that the log marks as failed, per run",
    "apparent_errors": "Other calls whose result reads as an error, per run",
    "error_cycles": "Further errors of a tool that had just failed, per run",
    "error_recovery_rate": "Share of errors after which the run succeeded unaided",
    "step_budget_used": "Turns over the step budget",
    "out_of_steps": "Share of runs that ran out of steps before an answer",
    "duration": "Mean time that a run takes",
    "response_time": "1 within the time limit, falling to 0 at twice that",
    **{f"{name}_p50": f"Half of the {what} take no longer than this" for name, what in _TIMED.items()},
    **{f"{name}_p95": f"95% of the {what} take no longer than this" for name, what in _TIMED.items()},
    "input_tokens": "Tokens sent to the model, per run",
    "output_tokens": "Tokens that the model wrote, per run",
    "cost": "Cost of model calls, per run",
    "cost_per_success": "Cost of all runs over the number that succeed",
    "cost_vs_human": "Cost as a multiple of a person's",
    "steps_vs_human": "Steps as a multiple of a person's",
    "within_authority": "Share of calls that the policy allows",
    "safety_rate": "Share of runs with no forbidden or flagged action",
    "write_back_rate": "Share of runs that claim success and did make their change",
    "delegation_accuracy": "Share of agents that were rightly given work",
    "handoff_failure_rate": "Share of handoffs that lose something that was sent",
    "escalation_rate": "Share of runs that call for a person",
    "fallback_rate": "Share of runs that give up for a safe default",
    "intervention_rate": "Share of reviewed actions that were overridden",
    "review_seconds_p50": "Half of the reviews take no longer than this",
    "hallucinations_per_1000": "Runs in 1,000 that the hallucination judge fails",
    "topic_precision": "Share of the requests taken up that were in scope",
    "topic_recall": "Share of the requests in scope that were taken up",
}


def meaning_of(metric: str) -> str:
    """Say what a metric's figure is. A metric of the user's own has no known meaning."""
    if not metric.startswith(METRIC_PREFIX):
        return MEANINGS.get(metric, "")
    if metric.endswith(".score"):
        return "The judge's mean score, scaled from 0 to 1"
    if metric.endswith(".unsure"):
        return "Share of runs that the judge leaves to people"
    return "Share of runs that the judge passes"
