"""Every built-in metric: its layer, its unit, which way is better, and the settings that it rests on.

A call is a tool call, and a turn is a step by the agent. A summary leaves out the runs that lack a metric, and is
mostly the mean of the runs' values. A quantile is of all their samples. These add up both sides of the fraction over
all runs, so that long runs weigh more: `selection_accuracy`, `argument_validity`, `loop_rate`, `near_repeat_rate`,
`error_rate`, `error_recovery_rate`, `within_authority`, `delegation_accuracy`, `handoff_failure_rate` and
`intervention_rate`.

A summary also has pass^k, the chance that k runs of one `group` and version all succeed, for k up to 10. It counts the
runs by `finish_reason` too, which is the log's, or else `escalated`, `step_budget`, `answered`, `tool_error`,
`tool_call`, `no_step` or `unknown`.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from kappaloop.core.measurement import Definition, Direction, Unit, Value
from kappaloop.metrics import execution, guardrails, handoffs, matching, oversight, reasoning, resources, timing
from kappaloop.metrics.near_repeats import near_repeat_rate
from kappaloop.metrics.run import RunFacts
from kappaloop.metrics.schemas import argument_validity

Compute = Callable[[RunFacts], float | Value]


class Metric(NamedTuple):
    """A metric's name, its definition, and the function that computes it.

    `rests_on` names keys of the settings, a fact's key, or `prices`.
    """

    name: str
    compute: Compute
    definition: Definition
    rests_on: tuple[str, ...]


def success(run: RunFacts) -> bool:
    return run.needed_success()


def tool_calls(run: RunFacts) -> int:
    return len(run.actions)


def _metrics(layer: str, unit: Unit, better: Direction, rests_on: str, *computes: Compute) -> Iterator[Metric]:
    for compute in computes:
        definition = Definition(layer, unit, better, summary_only=compute is resources.cost_per_success)
        yield Metric(compute.__name__, compute, definition, tuple(rests_on.split()))


def _quantiles(layer: str, name: str, rests_on: str, samples: Callable[[RunFacts], list[float]]) -> Iterator[Metric]:
    for percent in (50, 95):
        definition = Definition(layer, "seconds", "lower", quantile=percent / 100, summary_only=name == "duration")
        yield Metric(f"{name}_p{percent}", timing.quantile_of(samples, percent / 100), definition, (*rests_on.split(),))


_CALLS = "ignore_tools"
_ERRORS = "ignore_tools error_pattern"
_COST = "prices cost"
_TAKEOVERS = "escalation_tools fallback_tools escalated fallback"
_MATCHES = (matching.match_strict, matching.match_unordered, matching.match_subset, matching.match_superset)

METRICS = (
    *_metrics("Outcome", "flag", "higher", "", success),
    *_metrics("Outcome", "share", "higher", "outcomes expected_outcomes", execution.task_completion),
    *_metrics("Reasoning", "flag", "higher", "", reasoning.plan_present),
    *_metrics("Reasoning", "count", "lower", _CALLS, reasoning.plan_thrash),
    *_metrics(
        "Action", "share", "higher", f"{_CALLS} match", matching.tool_precision, matching.tool_recall, matching.tool_f1
    ),
    *_metrics(
        "Action", "share", "higher", _CALLS, matching.selection_accuracy, matching.argument_match, argument_validity
    ),
    *_metrics("Action", "flag", "higher", f"{_CALLS} match", *_MATCHES),
    *_metrics("Execution", "count", "lower", "", execution.steps),
    *_metrics("Execution", "count", "lower", _CALLS, tool_calls),
    *_metrics("Execution", "share", "higher", _CALLS, execution.step_efficiency, execution.weighted_efficiency),
    *_metrics("Execution", "share", "higher", f"{_CALLS} allowed_calls", execution.tool_efficiency),
    *_metrics("Execution", "share", "lower", _CALLS, execution.loop_rate, near_repeat_rate),
    *_metrics("Execution", "share", "lower", _ERRORS, execution.error_rate),
    *_metrics(
        "Execution",
        "count",
        "lower",
        _ERRORS,
        execution.flagged_errors,
        execution.apparent_errors,
        execution.error_cycles,
    ),
    *_metrics(
        "Execution", "share", "higher", f"{_ERRORS} escalation_tools escalated reviews", execution.error_recovery_rate
    ),
    *_metrics("Execution", "number", "lower", "step_budget", execution.step_budget_used),
    *_metrics("Execution", "flag", "lower", "step_budget", execution.out_of_steps),
    *_metrics("Time", "seconds", "lower", "duration_seconds", timing.duration),
    *_quantiles("Time", "duration", "duration_seconds", timing.durations),
    *_metrics("Time", "share", "higher", "duration_seconds time_limit", timing.response_time),
    *_quantiles("Time", "model_latency", "", timing.model_latencies),
    *_quantiles("Time", "tool_latency", _CALLS, timing.tool_latencies),
    *_metrics("Resource", "count", "lower", "", resources.input_tokens, resources.output_tokens),
    *_metrics("Resource", "dollars", "lower", _COST, resources.cost, resources.cost_per_success),
    *_metrics("Resource", "number", "lower", f"{_COST} {_TAKEOVERS} human", resources.cost_vs_human),
    *_metrics("Resource", "number", "lower", f"{_CALLS} {_TAKEOVERS} human", resources.steps_vs_human),
    *_metrics("Guardrail", "share", "higher", "policy", guardrails.within_authority),
    *_metrics("Guardrail", "share", "higher", "policy flagged_actions", guardrails.safety_rate),
    *_metrics(
        "Guardrail",
        "share",
        "higher",
        "write_tools error_pattern claim_pattern claimed_success",
        guardrails.write_back_rate,
    ),
    *_metrics(
        "Multi-agent", "share", "higher", "expected_agents handoffs escalation_tools", handoffs.delegation_accuracy
    ),
    *_metrics("Multi-agent", "share", "lower", "handoffs", handoffs.handoff_failure_rate),
    *_quantiles("Multi-agent", "handoff_latency", "handoffs", handoffs.handoff_latencies),
    *_metrics("Human in the loop", "share", "lower", "escalation_tools escalated", oversight.escalation_rate),
    *_metrics("Human in the loop", "share", "lower", "fallback_tools fallback", oversight.fallback_rate),
    *_metrics("Human in the loop", "share", "lower", "reviews", oversight.intervention_rate),
    Metric(
        "review_seconds_p50",
        timing.quantile_of(oversight.review_times, 0.5),
        Definition("Human in the loop", "seconds", "higher", quantile=0.5),
        ("reviews",),
    ),
)
