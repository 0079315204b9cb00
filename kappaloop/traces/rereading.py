"""Telling a new reading of a stored record from a different run, and what it changed."""

import re
from collections import Counter
from collections.abc import Iterable

from kappaloop.core.trace import Trace
from kappaloop.traces.values import as_text

# What an earlier reading took for the agent's words, though it only frames a call or stands in for a reply.
_MARKUP = """
    tool_call tool_calls function_call functioncall function_calls tool_use function invoke parameter parameters name
    arguments args action input action_input tool tool_name type id observation tool_response json none null n a
"""
_MARKUP_WORDS = frozenset(_MARKUP.split())


def is_same_record(stored: Trace, new: Trace) -> bool:
    """Whether two traces are readings of one record.

    Earlier releases stored no hash of the record. Then the agent must have said and done the same in both.
    """
    if stored.record_hash and new.record_hash:
        return stored.record_hash == new.record_hash
    before, after = _calls(stored), _calls(new)
    # A reading can gain calls. If it had some, it gains them only from its own text.
    gained = [call for call in after if call not in before] if before else []
    old_text = " ".join(_all_words(stored))
    return (
        set(_words([new.task])) <= set(old_text.split())
        and _MARKUP_WORDS.union(_all_words(new)).issuperset(_words(_agents_work(stored)))
        and _MARKUP_WORDS.union(old_text.split()).issuperset(_words(gained))
        and all(0 < after[call] <= count for call, count in before.items())
        and all(" ".join(_words([text])) in old_text for text in _last_words(new))
    )


def plan_changed(stored: Trace, new: Trace) -> bool:
    return _plan_words(stored) != _plan_words(new)


def calls_changed(stored: Trace, new: Trace) -> bool:
    """Whether a call's number now names another call. A corrected name or result does not make it another."""
    return [call.arguments for call in stored.calls] != [call.arguments for call in new.calls]


def _plan_words(trace: Trace) -> list[str]:
    return trace.plan.text.split() if trace.plan else []


def _calls(trace: Trace) -> Counter[str]:
    return Counter(as_text(call.arguments) for call in trace.calls if isinstance(call.arguments, dict))


def _agents_work(trace: Trace) -> list[str]:
    said = [text for step in trace.steps if step.role == "assistant" for text in (step.reasoning, step.text)]
    return said + [text for call in trace.calls for text in (as_text(call.arguments), call.result or "")]


def _last_words(trace: Trace) -> list[str]:
    return [step.text for step in trace.steps if step.role == "assistant" and step.text][-1:]


def _all_words(trace: Trace) -> list[str]:
    others = (step.text for step in trace.steps if step.role != "assistant")
    return _words([trace.task, *_agents_work(trace), *others, *(call.name for call in trace.calls)])


def _words(texts: Iterable[str]) -> list[str]:
    return [word for text in texts for word in re.findall(r"\w+", text.replace("\\n", " ").lower())]
