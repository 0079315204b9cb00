"""How long the run and its steps took."""

from collections.abc import Callable, Iterable

from kappaloop.core.measurement import Value
from kappaloop.core.span import Span
from kappaloop.metrics.facts import MissingError
from kappaloop.metrics.run import RunFacts

_LAYERS = ("model", "plan", "other")


def duration(run: RunFacts) -> float:
    """The run's length in seconds: as the log gives it, or else from the first start to the last end.

    It includes waiting for the user, but no evaluator's spans. A sum of spans would count nested and parallel work
    twice.
    """
    if (given := run.fact("duration_seconds")) is not None:
        return float(given)
    ends = [span.ended_at for span in run.spans if span.ended_at]
    starts = [span.started_at for span in run.spans if span.started_at]
    # Where messages have only the time of their end, the first of those stands in for the run's start, and is late.
    if ends and run.trace.started_at and not starts and run.trace.started_at < min(ends):
        starts = [run.trace.started_at]
    if not (starts and ends) or max(ends) < min(starts):
        raise MissingError("the run's start and end were not recorded")
    return (max(ends) - min(starts)).total_seconds()


def response_time(run: RunFacts) -> float:
    if run.settings.time_limit is None:
        raise MissingError("metrics.time_limit is not set")
    return within_limit(run.once(duration), run.settings.time_limit)


def within_limit(amount: float, limit: float) -> float:
    """Score an amount: 1 up to the limit, and then falling in a straight line to 0 at twice the limit."""
    return min(1.0, max(0.0, 2 - amount / limit))


def durations(run: RunFacts) -> list[float]:
    return [run.once(duration)]


def model_latencies(run: RunFacts) -> list[float]:
    return _seconds(run.once(model_calls), "model")


def tool_latencies(run: RunFacts) -> list[float]:
    called = {action.call.span_id for action in run.actions}
    return _seconds((span for span in run.spans if span.kind == "tool" and span.id in called), "tool")


def model_calls(run: RunFacts) -> list[Span]:
    """The spans of the run's model calls. Where several layers traced one call, only the innermost is kept.

    A plan span is a model call if it has tokens and no model call below it.
    """
    by_id = {span.id: span for span in run.spans}
    wrappers = set[str]()
    calls = [span for span in run.spans if span.kind == "model" or (span.kind == "plan" and span.tokens)]
    for span in calls:
        while (parent := by_id.get(span.parent or "")) and parent.kind in _LAYERS and parent.id not in wrappers:
            wrappers.add((span := parent).id)
    return [span for span in calls if span.id not in wrappers]


def quantile_of(samples: Callable[[RunFacts], list[float]], share: float) -> Callable[[RunFacts], Value]:
    """Make a metric that is a quantile of a run's samples. Between two samples it interpolates, as NumPy does."""

    def quantile(run: RunFacts) -> Value:
        ordered = sorted(run.once(samples))
        below, beyond = divmod(share * (len(ordered) - 1), 1)
        low = ordered[int(below)]
        high = ordered[min(int(below) + 1, len(ordered) - 1)]
        return Value(low + beyond * (high - low), samples=tuple(ordered))

    return quantile


def _seconds(spans: Iterable[Span], kind: str) -> list[float]:
    taken = [(span.ended_at - span.started_at).total_seconds() for span in spans if span.started_at and span.ended_at]
    if taken := [seconds for seconds in taken if seconds >= 0]:
        return taken
    raise MissingError(f"no {kind} call has both a start and an end")
