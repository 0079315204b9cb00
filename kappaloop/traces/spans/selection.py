"""The traces in an export that are no run of the agent."""

from collections.abc import Sequence

from kappaloop.core.trace import Trace
from kappaloop.traces.spans.twins import find_twins


def not_runs(traces: Sequence[Trace]) -> list[str | None]:
    """As `reasons_not_runs`. But if that would leave nothing, all stay, and judges find them not applicable."""
    reasons = reasons_not_runs(traces)
    return [None] * len(traces) if all(reasons) else reasons


def reasons_not_runs(traces: Sequence[Trace]) -> list[str | None]:
    """For each trace, why it is no run of the agent, or None."""
    twins = {id(inner) for inner, _ in find_twins(span for trace in traces for span in trace.spans)}
    reasons: list[str | None] = []
    for trace in traces:
        own = [span for span in trace.spans if span.kind != "other"]
        # A service exports its health checks and HTTP requests along with its agent's runs.
        if trace.spans and not (own or trace.steps):
            reasons.append("no span is a model, tool or agent")
        elif len(own) == 1 and id(own[0]) in twins:
            reasons.append("they repeat one model call of another trace")
        else:
            reasons.append(None)
    return reasons
