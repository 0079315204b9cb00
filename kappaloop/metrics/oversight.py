"""Where people, or a fallback, took over."""

from kappaloop.core.measurement import Value
from kappaloop.metrics.facts import MissingError
from kappaloop.metrics.run import RunFacts, is_among


def escalation_step(run: RunFacts) -> int | None:
    """The last step at which the agent called for a person. A flag in the metadata means the end of the run."""
    if (flagged := run.fact("escalated")) is False:
        return None
    steps = [action.step for action in run.all_actions if is_among(action.call.name, run.settings.escalation_tools)]
    return steps[-1] if steps else len(run.trace.steps) + 1 if flagged else None


def fell_back(run: RunFacts) -> bool:
    if (flagged := run.fact("fallback")) is not None:
        return bool(flagged)
    return any(is_among(action.call.name, run.settings.fallback_tools) for action in run.all_actions)


def was_overridden(run: RunFacts) -> bool:
    return any(review.overridden for review in run.fact("reviews") or ())


def escalation_rate(run: RunFacts) -> float:
    run.need_signal("escalated")
    return float(escalation_step(run) is not None)


def fallback_rate(run: RunFacts) -> float:
    run.need_signal("fallback")
    return float(fell_back(run))


def intervention_rate(run: RunFacts) -> Value:
    if not (reviews := run.needed_fact("reviews")):
        raise MissingError("no action was reviewed")
    return Value(sum(review.overridden for review in reviews), len(reviews))


def review_times(run: RunFacts) -> list[float]:
    if times := [review.seconds for review in run.needed_fact("reviews") if review.seconds is not None]:
        return times
    raise MissingError("no review has `seconds`")
