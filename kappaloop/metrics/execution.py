"""Wasted steps, errors, and how the run ended."""

from collections.abc import Hashable

from kappaloop.core.measurement import Value
from kappaloop.metrics.facts import MissingError
from kappaloop.metrics.oversight import escalation_step, was_overridden
from kappaloop.metrics.run import Action, RunFacts, hashable

_LONGEST_REASON = 60


def step_efficiency(run: RunFacts) -> float:
    """The reference's calls over the calls made, at most 1.

    With no reference, the calls needed are those of the group's shortest successful run, among the runs read with it.
    """
    return min(1.0, _calls_needed(run) / len(run.needed_actions()))


def weighted_efficiency(run: RunFacts) -> float:
    """The calls needed as a share of the calls made, or 0 for a run that failed.

    A failed run counts only where a successful one would have had a value, or the mean would lean towards 0.
    """
    succeeded = run.needed_success()
    if not succeeded and run.context.group_sizes[run.trace.group or ""] > 1:
        return 0.0
    needed = _calls_needed(run)
    return succeeded * (min(1.0, needed / len(run.actions)) if run.actions else 1.0)


def _calls_needed(run: RunFacts) -> int:
    group = run.trace.group or ""
    if run.trace.reference is not None:
        return len(run.needed_reference())
    if run.context.group_sizes[group] < 2:
        raise MissingError("the run has no reference, and no other run shares its group")
    if group not in run.context.shortest_success:
        raise MissingError("the run has no reference, and no run of its group succeeded")
    return run.context.shortest_success[group]


def tool_efficiency(run: RunFacts) -> float:
    """One minus the calls over `allowed_calls`, and at least 0."""
    if (allowed := run.fact("allowed_calls") or run.settings.allowed_calls) is None:
        raise MissingError("metrics.allowed_calls is not set")
    return max(0.0, 1 - len(run.actions) / int(allowed))


def loop_rate(run: RunFacts) -> Value:
    """The share of calls that repeat an earlier call and get the same result.

    A repeated call with no output to compare is left out.
    """
    actions = run.needed_actions()
    run.need_arguments()
    outputs: dict[Hashable, set[str | None]] = {}
    loops = unknown = 0
    for action in actions:
        earlier = outputs.setdefault((action.call.name, action.arguments), set())
        result = action.call.result
        if result is not None and result in earlier:
            loops += 1
        elif earlier and (result is None or None in earlier):
            unknown += 1
        earlier.add(result)
    if unknown and not loops:
        raise MissingError("a call is repeated, and its output was not recorded")
    return Value(loops, len(actions) - unknown)


def flagged_errors(run: RunFacts) -> int:
    return sum(action.call.failed for action in _answered(run))


def apparent_errors(run: RunFacts) -> int:
    """The calls that the log does not mark as failed, and whose result fits `error_pattern`."""
    return sum(bool(action.erred) and not action.call.failed for action in _answered(run))


def error_rate(run: RunFacts) -> Value:
    """Flagged and apparent errors, over the calls that have a result."""
    answered = _answered(run)
    return Value(sum(bool(action.erred) for action in answered), len(answered))


def error_cycles(run: RunFacts) -> int:
    """The number of calls that failed when their tool had been failing since an earlier turn.

    Calls of one turn cannot be retries of each other.
    """
    failing_since: dict[str, int] = {}
    cycles = 0
    for action in _answered(run):
        if action.erred:
            cycles += failing_since.setdefault(action.call.name, action.step) < action.step
        else:
            failing_since.pop(action.call.name, None)
    return cycles


def error_recovery_rate(run: RunFacts) -> Value:
    """An error is recovered from if the run succeeded, with no later escalation and no overridden action."""
    errors = [action.step for action in _answered(run) if action.erred]
    if not errors:
        raise MissingError("the run has no error")
    alone = run.needed_success() and not was_overridden(run)
    helped_at = escalation_step(run) or 0
    return Value(sum(alone and step > helped_at for step in errors), len(errors))


def _answered(run: RunFacts) -> list[Action]:
    if answered := [action for action in run.needed_actions() if action.erred is not None]:
        return answered
    raise MissingError("no call's result was recorded")


def steps(run: RunFacts) -> int:
    run.need_text()
    return len(run.turns)


def step_budget_used(run: RunFacts) -> float:
    if run.settings.step_budget is None:
        raise MissingError("metrics.step_budget is not set")
    return steps(run) / run.settings.step_budget


def out_of_steps(run: RunFacts) -> bool:
    """Whether the run used up its step budget without answering.

    An answer in the last turn allowed is in time.
    """
    used = step_budget_used(run)
    return used > 1 or (used == 1 and bool(run.turns[-1].calls))


def finish_reason(run: RunFacts) -> str:
    try:
        if given := run.fact("finish_reason"):
            return str(given)[:_LONGEST_REASON]
        escalated = escalation_step(run)
        run.need_text()
    except MissingError:
        return "unknown"
    if not run.turns:
        return "no_step"
    if escalated:
        return "escalated"
    if run.settings.step_budget and out_of_steps(run):
        return "step_budget"
    if not run.turns[-1].calls:
        return "answered"
    return "tool_error" if run.all_actions[-1].erred else "tool_call"


def task_completion(run: RunFacts) -> float:
    """The F1 of the run's outcomes against the expected ones.

    A run that stopped before its first step achieved nothing, whether or not the log says so.
    """
    expected = set(map(hashable, run.needed_fact("expected_outcomes")))
    has_crashed = run.fact("outcomes") is None and not (run.turns or run.trace.success) and run.trace.has_text
    actual = set(map(hashable, () if has_crashed else run.needed_fact("outcomes")))
    if not (expected or actual):
        raise MissingError("no outcome was expected, and there was none")
    return 2 * len(expected & actual) / (len(expected) + len(actual))
