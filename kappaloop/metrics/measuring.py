"""Every metric of one run."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import fields, replace
from datetime import UTC
from typing import Any

from kappaloop.core.digest import digest
from kappaloop.core.errors import InputError
from kappaloop.core.extras import KeyedRun
from kappaloop.core.measurement import Definition, Measured, Value
from kappaloop.core.period import milliseconds
from kappaloop.core.trace import Trace
from kappaloop.metrics.catalogue import METRICS, Compute, Metric
from kappaloop.metrics.execution import finish_reason
from kappaloop.metrics.facts import LARGEST, MissingError
from kappaloop.metrics.guardrails import flagged_actions
from kappaloop.metrics.run import SIGNALS, Context, RunFacts

LONGEST_FACET = 200
_TAKEN = {
    *("agent_version", "score", "floors_met", "traces", "calls", "pass_k", "warnings", "finish_reasons"),
    *("corrected_pass_rates", "hallucinations_per_1000", "topic_precision", "topic_recall"),
    *(each.name for each in fields(Measured)),
    *(each.name for each in METRICS),
}


class Measurer:
    """Computes every metric of a run.

    The context must have noticed all the runs before any is measured. `sources` has hashes of the config and the files
    that it was set up from.
    """

    def __init__(self, context: Context, own: Sequence[Metric], sources: Mapping[str, str]) -> None:
        if taken := [metric.name for metric in own if metric.name in _TAKEN or "." in metric.name]:
            raise InputError(f"The name {taken[0]!r} is built in, or holds a dot. Give your own metric another.")
        self.context = context
        self.sources = sources
        self._metrics = (*METRICS, *own)
        given = context.settings.model_dump(mode="json", exclude_unset=True) | {
            "prices": {model: price.model_dump() for model, price in context.prices.items()} or None,
            "policy": context.policy and context.policy.model_dump(mode="json"),
        }
        defaults = type(context.settings)().model_dump(mode="json")
        changed = {name: value for name, value in given.items() if value != defaults.get(name)}
        self.definitions = {each.name: _versioned(each, changed, context.settings.keys) for each in self._metrics}

    @property
    def implied(self) -> dict[str, tuple[str, float]]:
        """For each metric whose signal these runs record: a reason for lacking it, and the value that this implies.

        Once some runs are known to record the signal, any other run that lacks the metric for that reason has that
        value.
        """
        return {
            each.metric: (each.reason, each.quiet) for name, each in SIGNALS.items() if name in self.context.recorded
        }

    def measure(self, trace: Trace) -> Measured:
        run = RunFacts(_zoned(trace), self.context)
        measured = Measured(
            key=key_of(trace),
            id=trace.id,
            hash=trace.hash,
            keyed=KeyedRun.of(trace),
            group=trace.group,
            task=trace.group or digest(trace.task or trace.id),
            length=trace.length,
            started_at=trace.started_at,
            facets=facets_of(trace),
            finish_reason=finish_reason(run),
            tool_names=[action.call.name for action in run.all_actions],
        )
        for name, compute, *_ in self._metrics:
            try:
                measured.values[name] = _bounded(compute, run)
            except MissingError as reason:
                measured.missing[name] = str(reason)
        with suppress(MissingError):
            measured.flagged_actions = run.once(flagged_actions)
        return measured


def _zoned(trace: Trace) -> Trace:
    """The trace, with UTC given to every time that has no zone.

    The loader gives every time a zone, but a trace built in Python may mix times with and without.
    """

    def in_utc(each: Any, *names: str) -> Any:
        naive = {name: time for name in names if (time := getattr(each, name)) and not time.tzinfo}
        return replace(each, **{name: time.replace(tzinfo=UTC) for name, time in naive.items()}) if naive else each

    spans = tuple(in_utc(span, "started_at", "ended_at") for span in trace.spans)
    zoned: Trace = in_utc(trace, "started_at")
    return zoned if spans == trace.spans else replace(zoned, spans=spans)


def _bounded(compute: Compute, run: RunFacts) -> Value:
    with suppress(OverflowError):
        value = found if isinstance(found := compute(run), Value) else Value(found)
        if abs(value.total) < LARGEST and max(value.samples, default=0) < LARGEST:
            return value
    raise MissingError("the value is too large to be right")


def facets_of(trace: Trace) -> dict[str, str]:
    """The values that a summary can be split by: the trace's metadata, and a few of its own fields.

    Lists are left out, and the keys of nested objects are joined by dots.
    """
    own = {
        "agent_version": trace.agent_version,
        "model": trace.agent_model,
        "group": trace.group,
        "session": trace.session,
    }
    return _flat(trace.metadata) | _flat({**own, "success": trace.success})


def _flat(values: Mapping[str, Any], prefix: str = "") -> dict[str, str]:
    flat: dict[str, str] = {}
    for key, value in values.items():
        if isinstance(value, dict):
            flat |= _flat(value, f"{prefix}{key}.")
        elif isinstance(value, str | int | float) and value != "":
            flat[f"{prefix}{key}"] = (value if isinstance(value, str) else json.dumps(value))[:LONGEST_FACET]
    return flat


def key_of(trace: Trace) -> str:
    """A key that is the same whenever the same run is read.

    Logs reuse ids, so the run's start time tells it from the others. With no time, its content does, leaving out the
    reference, which may be added later.
    """
    if trace.started_at is not None:
        return digest([trace.id, trace.agent_version, milliseconds(trace.started_at)])
    bare = trace if trace.reference is None else replace(trace, reference=None)
    return digest([trace.id, trace.agent_version, bare.hash])


def _versioned(metric: Metric, changed: Mapping[str, Any], keys: Mapping[Any, str]) -> Definition:
    basis = {name: (changed.get(name), keys.get(name)) for name in metric.rests_on if name in changed or name in keys}
    return metric.definition._replace(version=digest(basis)[:8]) if basis else metric.definition
