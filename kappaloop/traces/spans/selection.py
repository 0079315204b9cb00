"""The traces in an export that are no run of the agent."""

from collections.abc import Sequence

from kappaloop.core.trace import Trace
from kappaloop.traces.spans.twins import find_twins


def not_runs(traces: Sequence[Trace]) -> list[str | None]:
    """For each trace, why it is left out as no run of the agent, or None.

    If that would leave nothing, all the traces stay, and judges find them not applicable.
    """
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
    return [None] * len(traces) if all(reasons) else reasons
