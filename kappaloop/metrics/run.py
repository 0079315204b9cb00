"""A trace as the metrics see it, and what is known of the runs around it."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from kappaloop.core.price import Price
from kappaloop.core.span import Span
from kappaloop.core.trace import Step, ToolCall, Trace
from kappaloop.metrics.facts import MissingError, given_fact, read_fact
from kappaloop.metrics.policy import Policy
from kappaloop.metrics.settings import Fact, MetricSettings

_START_OF_RESULT = 300


class Signal(NamedTuple):
    """Something that logs often mark only where it happened. `tools` is the setting that names the tools for it.

    Until a run shows it, `metric` is missing for this `reason`. From then on a run without it has the value `quiet`.
    """

    tools: str
    metric: str
    reason: str
    quiet: float


SIGNALS: dict[Fact, Signal] = {
    "escalated": Signal(
        "escalation_tools", "escalation_rate", "no run records escalations; set metrics.escalation_tools", 0
    ),
    "fallback": Signal("fallback_tools", "fallback_rate", "no run records fallbacks; set metrics.fallback_tools", 0),
    "flagged_actions": Signal("", "safety_rate", "there is no policy file, and no run has metadata.flagged_actions", 1),
}


@dataclass(kw_only=True)
class Context:
    """The settings, and what `notice` has learnt from all the runs, such as the signals `recorded` in any."""

    settings: MetricSettings
    plan_in: Callable[[Step], str]
    price_of: Callable[[str], Price | None]
    prices: Mapping[str, Price] = field(default_factory=dict)
    policy: Policy | None = None
    group_sizes: Counter[str] = field(default_factory=Counter)
    shortest_success: dict[str, int] = field(default_factory=dict)
    recorded: set[Fact] = field(default_factory=set)
    keys_found: set[Fact] = field(default_factory=set)
    limits_found: dict[str, bool] = field(default_factory=dict)

    def notice(self, trace: Trace) -> None:
        settings = self.settings
        calls = trace.calls
        if trace.group:
            self.group_sizes[trace.group] += 1
            if trace.success:
                length = sum(not is_among(call.name, settings.ignore_tools) for call in calls)
                self.shortest_success[trace.group] = min(length, self.shortest_success.get(trace.group, length))
        names = {each.name for each in calls} | {each.name for each in trace.tools}
        for fact, (tools, *_) in SIGNALS.items():
            if fact not in self.recorded and (
                tools in settings.model_fields_set
                or given_fact(trace.metadata, settings.keys.get(fact, fact)) is not None
                or (tools and any(is_among(name, getattr(settings, tools)) for name in names))
            ):
                self.recorded.add(fact)
        self.keys_found |= {
            fact for fact, path in settings.keys.items() if given_fact(trace.metadata, path) is not None
        }
        for place, is_found in self.policy.limits_used(trace) if self.policy else ():
            self.limits_found[place] = is_found or self.limits_found.get(place, False)

    @property
    def notes(self) -> list[str]:
        """Warnings of likely typos in the settings or the policy, which would make runs look better than they are."""
        return [
            *(
                f"No run has metadata.{path}, which metrics.keys gives for {fact}. Check the spelling."
                for fact, path in self.settings.keys.items()
                if fact not in self.keys_found
            ),
            *(
                f"The policy has {place}, but no call or schema of the tool has that argument. Check the spelling."
                for place, is_found in self.limits_found.items()
                if not is_found
            ),
        ]


class Action(NamedTuple):
    """A tool call, with its `number` in the run and its step's. Equal calls have equal `arguments`.

    `erred` is true if the call is flagged as failed or its result reads as an error, and None with no result.
    """

    call: ToolCall
    number: int
    step: int
    agent: str | None
    arguments: Hashable
    erred: bool | None


class RunFacts:
    """Holds what several metrics need, so that it is worked out once."""

    def __init__(self, trace: Trace, context: Context) -> None:
        self.trace = trace
        self.context = context
        self.settings = context.settings
        self.turns = [step for step in trace.steps if step.role == "assistant"]
        looks_wrong = re.compile(self.settings.error_pattern, re.IGNORECASE).search
        self.all_actions = [
            Action(
                call,
                number,
                step_number,
                step.agent,
                hashable({} if call.arguments is None else call.arguments),
                call.failed or (None if call.result is None else bool(looks_wrong(call.result[:_START_OF_RESULT]))),
            )
            for step_number, step, calls in trace.numbered_steps()
            for number, call in calls
        ]
        self.actions = [each for each in self.all_actions if not is_among(each.call.name, self.settings.ignore_tools)]
        self._once: dict[Callable[[RunFacts], Any], Any] = {}

    def once(self, work: "Callable[[RunFacts], Any]") -> Any:
        if work not in self._once:
            self._once[work] = work(self)
        return self._once[work]

    def fact(self, name: Fact) -> Any:
        return read_fact(self.trace.metadata, name, self.settings.keys.get(name, name))

    def needed_fact(self, name: Fact) -> Any:
        if (value := self.fact(name)) is None:
            raise MissingError(f"the run has no metadata.{self.settings.keys.get(name, name)}")
        return value

    def needed_actions(self) -> list[Action]:
        if not self.actions:
            raise MissingError("the run has no tool call")
        return self.actions

    def need_signal(self, name: Fact) -> None:
        if name not in self.context.recorded:
            raise MissingError(SIGNALS[name].reason)

    def need_arguments(self) -> None:
        if self._lacks_arguments:
            raise MissingError("a call's arguments were not captured")

    def need_text(self) -> None:
        if self.trace.spans and not self.trace.has_text:
            raise MissingError("the run has no captured text")

    def needed_success(self) -> bool:
        if self.trace.success is None:
            raise MissingError("the run has no `success`")
        return self.trace.success

    def needed_reference(self) -> list[ToolCall]:
        if self.trace.reference is None:
            raise MissingError("the run has no reference")
        return [call for call in self.trace.reference if not is_among(call.name, self.settings.ignore_tools)]

    @cached_property
    def _lacks_arguments(self) -> bool:
        return bool(self.trace.spans) and any(a.call.span_id and a.call.arguments is None for a in self.actions)

    @cached_property
    def spans(self) -> list[Span]:
        """The trace's spans, without an evaluator's or those below it.

        An evaluator grades a run, and is no part of it.
        """
        below: dict[str | None, list[Span]] = {}
        for span in self.trace.spans:
            below.setdefault(span.parent, []).append(span)
        waiting = [span for span in self.trace.spans if span.kind == "evaluator"]
        aside = set()
        while waiting:
            aside.add((span := waiting.pop()).id)
            waiting += below.pop(span.id, [])
        return [span for span in self.trace.spans if span.id not in aside]


@lru_cache(maxsize=4096)
def is_among(name: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def hashable(value: Any) -> Hashable:
    """A hashable form of a JSON value, which is equal for equal JSON.

    The order of keys plays no part, 1 equals 1.0, and true is not 1.
    """
    if isinstance(value, dict):
        return frozenset([(key, hashable(item)) for key, item in value.items()])
    if isinstance(value, list | tuple):
        return tuple([hashable(item) for item in value])
    return (bool, value) if isinstance(value, bool) else value if value == value else float
