"""Work that one agent passes to another.

Handoffs come from the metadata's `handoffs`, handoff spans, `transfer_to_...` calls or the agents' names, in that
order. The expected agents are `expected_agents`, or else the reference's transfers.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator
from typing import Any

from kappaloop.core.measurement import Value
from kappaloop.core.trace import Step
from kappaloop.metrics.facts import Handoff, MissingError
from kappaloop.metrics.run import RunFacts, is_among
from kappaloop.metrics.timing import model_calls

_TRANSFER = "transfer_to_"
_WORD = re.compile(r"(?<![a-z0-9])(-?)[$€£]?(\d+(?:\.\d+)?)(?![a-z0-9])|([a-z0-9]+|[^\W_])")
_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3}\b)")


def delegation_accuracy(run: RunFacts) -> Value:
    """How well the agents that were handed work match the expected ones, as a share.

    A delegation that was due and never made counts against it, as a wrong one does.
    """
    listed = run.fact("expected_agents")
    if listed is None and not (listed := _transfers(run, [call.name for call in run.trace.reference or ()])):
        raise MissingError("the run has no metadata.expected_agents, and no transfer in its reference")
    expected = {_plain(str(name)) for name in listed}
    actual = set(map(_plain, _receivers(run)))
    if not (expected or actual):
        raise MissingError("no delegation was expected, and there was none")
    return Value(len(expected & actual), max(len(expected), len(actual)))


def handoff_latencies(run: RunFacts) -> list[float]:
    """The seconds that each handoff took.

    Unless the log gives them, they run from the last thing that another agent finished to each receiver's first model
    call.
    """
    if logged := [each.seconds for each in run.fact("handoffs") or () if each.seconds is not None]:
        return logged
    calls = run.once(model_calls)
    work = [*calls, *(span for span in run.spans if span.kind == "tool")]
    finished = sorted((span.ended_at, span.agent) for span in work if span.ended_at and span.agent)
    first_calls = {
        agent: start
        for start, agent in sorted(((s.started_at, s.agent) for s in calls if s.started_at and s.agent), reverse=True)
    }
    gaps = []
    for agent, start in first_calls.items():
        before = bisect_right(finished, start, key=lambda entry: entry[0])
        if before and finished[before - 1][1] != agent:
            gaps.append((start - finished[before - 1][0]).total_seconds())
    if not gaps:
        raise MissingError("the run has no handoff with times")
    return gaps


def handoff_failure_rate(run: RunFacts) -> Value:
    """The share of handoffs whose receiver's input lacks a field that was sent.

    Without `handoffs` in the metadata, what was sent is the arguments of the call before another agent's briefing, and
    each value must appear in that briefing word for word.
    """
    handoffs = [each for each in run.fact("handoffs") or _briefings(run) if _is_comparable(each)]
    if not handoffs:
        raise MissingError("the run has no handoff with both what was sent and what was received")
    return Value(sum(map(_lost_a_field, handoffs)), len(handoffs))


def _receivers(run: RunFacts) -> list[str]:
    """The agents that were handed work, from the most reliable kind of record that the run has."""
    if (logged := run.fact("handoffs")) is not None:
        return [each.to for each in logged]
    if marked := [span.to_agent for span in run.spans if span.kind == "handoff" and span.to_agent]:
        return marked
    speakers = list(dict.fromkeys(step.agent for step in run.turns if step.agent))
    known = [each.name for each in (*run.trace.calls, *(run.trace.reference or ()))] + [t.name for t in run.trace.tools]
    if not (speakers or _transfers(run, known)):
        raise MissingError("the run records no handoff, and names no agent")
    return _transfers(run, [action.call.name for action in run.all_actions]) or speakers[1:]


def _transfers(run: RunFacts, tools: list[str]) -> list[str]:
    to_agents = [name for name in tools if not is_among(name, run.settings.escalation_tools)]
    return [name.removeprefix(_TRANSFER) for name in to_agents if name.startswith(_TRANSFER)]


def _plain(name: str) -> str:
    """An agent's name as lower-case letters and digits, for comparing.

    The Agents SDK names the tool for "Refund Agent" transfer_to_refund_agent.
    """
    return re.sub(r"[\W_]+", "", name.casefold())


def _briefings(run: RunFacts) -> Iterator[Handoff]:
    """Infer handoffs from the steps.

    Where a turn with one call is followed by messages to another agent, the call's arguments are what was sent, and the
    messages are what was received.
    """
    sender: Step | None = None
    brief: list[Step] = []
    for step in run.trace.steps:
        if step.role != "assistant":
            brief.append(step)
            continue
        if sender and step.agent and step.agent != sender.agent and len(sender.calls) == 1:
            texts = [each.text for each in brief if each.agent == step.agent]
            sent = sender.calls[0].arguments
            if texts and isinstance(sent, dict):
                yield Handoff(to=step.agent, sent=sent, received="\n".join(texts))
        sender = step
        brief = []


def _is_comparable(handoff: Handoff) -> bool:
    """Whether what was sent can be compared with what was received.

    A list cannot be compared with a text. It only names the fields, and a text that has their values need not have
    their names.
    """
    if isinstance(handoff.sent, list) and isinstance(handoff.received, str):
        return False
    return bool(handoff.sent) and handoff.received is not None


def _lost_a_field(handoff: Handoff) -> bool:
    sent = handoff.sent or {}
    received = handoff.received
    if isinstance(received, str):
        text = _words(received) + _words(_THOUSANDS.sub("", received))
        return any(words not in text for words in map(_words, _texts(sent)) if words.strip())
    return not _fields(sent) <= _fields(received or {})


def _words(text: str) -> str:
    """A text's words and numbers, normalised for searching.

    Each has a space on both sides, so that 30 is not found in 300. Other scripts may use no spaces, so each of their
    characters counts as a word.
    """
    words = (
        word or sign + (number.rstrip("0").rstrip(".") if "." in number else number)
        for sign, number, word in _WORD.findall(text.casefold())
    )
    return " ".join(["", *words, ""])


def _fields(payload: dict[str, Any] | list[str], prefix: str = "") -> set[str]:
    """The paths of the payload's fields that are not empty."""
    if isinstance(payload, list):
        return set(payload)
    held = {f"{prefix}{key}": value for key, value in payload.items() if value not in (None, "", [], {})}
    nested = (_fields(value, f"{path}.") for path, value in held.items() if isinstance(value, dict))
    return set(held).union(*nested)


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
    elif value is not None and not isinstance(value, bool):
        yield str(value)
