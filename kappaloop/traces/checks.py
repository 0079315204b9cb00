"""Holding each reading against its log, whatever the format, so that nothing is lost or doubled in silence."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from kappaloop.core.doubt import Doubt, DoubtKind
from kappaloop.core.errors import excerpt
from kappaloop.core.span import Span, Tokens
from kappaloop.traces.messages.conversation import Conversation, call_key
from kappaloop.traces.messages.message import Message
from kappaloop.traces.values import Json, decoded

_OWN_READER = "Convert the log with a reader of your own (--format module:function)."
# What each kind of doubt is, and what follows from it.
_WARNINGS: dict[DoubtKind, tuple[str, str]] = {
    "stray_result": (
        "a tool's result that answers no call",
        "Judges see it as a step of its own. Its call may be missing, or be written in a form that is not read.",
    ),
    "unasked_call": (
        "a tool's span that no reply of the model asked for",
        "It counts as a call. If the reply has that call under another name, it counts twice.",
    ),
    "repeated_id": (
        "one id on two calls",
        "Both count, and results go to them in order. Check that the log did not record one call twice.",
    ),
    "cut_span": (
        "a span that dropped attributes or events",
        "A reply or a result may be missing or cut. Where the agent runs, raise OTEL_ATTRIBUTE_COUNT_LIMIT, "
        "OTEL_SPAN_EVENT_COUNT_LIMIT and OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT.",
    ),
    "call_as_text": (
        "text that looks like a call, and was not read as one",
        "It is malformed, or nothing shows that it was run. Judges see it as text, and metrics do not count it.",
    ),
    "unread_calls": ("no call, though the log seems to hold some", _OWN_READER),
    "unread_content": ("content in the log that was not read", _OWN_READER),
    "unread_tokens": ("no tokens, though the log seems to count some", "They are left out of tokens and costs."),
    "token_total": (
        "tokens that do not add up to the log's own total",
        "Tokens and costs are those that the model calls give as input and output.",
    ),
    "unknown_role": (
        "an unknown role, which was taken for an agent's name",
        "If it is no agent, change it to system, user or tool.",
    ),
}
# A key with something under it, or a type, in the log's JSON, which may itself be inside a string. Each pattern starts
# with fixed letters, which makes the search many times quicker.
_CALL_ENDING = rb'([_-]?(?:[cC]all|[uU]se|[iI]nvocation|[rR]equest)s?)\\*"(?:: ?[\[{] ?[^\]}]|[,}])'
_LOGGED_CALLS = {
    "tool": re.compile(rb'ool(?<=[".][tT]ool)' + _CALL_ENDING),
    "function": re.compile(rb'unction(?<=[".][fF]unction)' + _CALL_ENDING),
}
_LOGGED_TOKENS = re.compile(
    rb'ken(?:(?<=input_token)|(?<=prompt_token)|(?<=inputToken)|(?<=promptToken))(s|Count|_count)": ?"?[1-9]'
)
_RAW_MESSAGES = ('[{"role"', '[{"parts"')
_TEXT_KEY = re.compile(r"input|output|prompt|message|content|completion|text|request|response|query|question|answer")
_NO_TEXT_KEY = re.compile(r"exception|error|status|http|url|db\.|description|user_agent|schema|tools|template")
_ARGUMENT_KEY = re.compile(r"(arguments|args|inputs?|input\.value|params|payload)$")
_NOT_CAPTURED = re.compile(r"redacted|^n/a$|^none$|^null$|not specified", re.IGNORECASE)


def find_doubts(
    conversation: Conversation,
    spans: Sequence[Span],
    *,
    sources: Sequence[Json],
    logged: bytes,
    stated_tokens: Tokens | None,
    cut_spans: Sequence[str],
) -> tuple[Doubt, ...]:
    """The first doubt of each kind about a run. `logged` is its `sources` as JSON."""
    found: dict[DoubtKind, str] = {}
    has_calls = False
    for number, turn in enumerate(conversation.turns, start=1):
        if turn.calls:
            has_calls = True
        elif turn.role == "tool":
            found.setdefault("stray_result", f"step {number}")
        elif turn.has_unread_call:
            found.setdefault("call_as_text", f"step {number}")
        if turn.has_unknown_role:
            found.setdefault("unknown_role", f"{excerpt(turn.agent)} in step {number}")
    if conversation.repeated_ids:
        found |= _repeated_id(conversation.turns, conversation.repeated_ids)
    if not has_calls and "call_as_text" not in found:
        found |= _unread_calls(logged, conversation)
    if spans and (counts := [span.tokens for span in spans if span.tokens]):
        found |= _token_gap(counts, stated_tokens)
    elif match := _LOGGED_TOKENS.search(logged):
        key = logged[logged.rfind(b'"', 0, match.start()) + 1 : match.end(1)]
        found["unread_tokens"] = f"under {excerpt(key.decode(errors='replace'))}"
    if spans:
        found |= _doubts_of_spans(conversation, sources)
    if cut_spans:
        found["cut_span"] = f"the span {excerpt(cut_spans[0])}"
    return tuple([Doubt(kind, example) for kind, example in found.items()]) if found else ()


class DoubtTally:
    """Counts the traces with each kind of doubt, and keeps the first example of each."""

    def __init__(self) -> None:
        self.counts = Counter[DoubtKind]()
        self.examples: dict[DoubtKind, str] = {}

    def add(self, doubts: Sequence[Doubt], place: str) -> None:
        for doubt in doubts:
            self.counts[doubt.kind] += 1
            self.examples.setdefault(doubt.kind, f"{place}, {doubt.example}")

    def warnings(self) -> Iterator[str]:
        for kind, count in self.counts.most_common():
            what, consequence = _WARNINGS[kind]
            yield f"Traces with {what}: {count:,}. For example: {self.examples[kind]}. {consequence}"


def _doubts_of_spans(conversation: Conversation, sources: Sequence[Json]) -> dict[DoubtKind, str]:
    found: dict[DoubtKind, str] = {}
    turns = conversation.turns
    calls = [(number, call) for number, turn in enumerate(turns, start=1) for call in turn.calls]
    if unasked := [f"{excerpt(call.name)} in step {number}" for number, call in calls if call.is_unasked]:
        found["unasked_call"] = unasked[0]
    if lack_arguments := {call.name for _, call in calls if call.arguments is None and call.span_id}:
        found |= _unread_arguments(sources, lack_arguments)
    if any(text.startswith(_RAW_MESSAGES) for text in (conversation.task, *(turn.text for turn in turns))):
        found["cut_span"] = "messages whose JSON breaks off"
    if not (conversation.task or any(turn.text or turn.reasoning for turn in turns)):
        found |= _unread_text(sources, turns)
    return found


def _repeated_id(turns: Sequence[Message], repeated_ids: set[str]) -> dict[DoubtKind, str]:
    """An id on two calls of one turn, or on the same call and result in two turns. Real runs do reuse ids."""
    earlier = set[object]()
    for number, turn in enumerate(turns, start=1):
        ids = set[str]()
        for call in turn.calls:
            if call.id in repeated_ids and (key := call_key(call)):
                if call.id in ids or (key, call.result) in earlier:
                    return {"repeated_id": f"{excerpt(call.id)} in step {number}"}
                ids.add(call.id)
                earlier.add((key, call.result))
    return {}


def _unread_calls(logged: bytes, conversation: Conversation) -> dict[DoubtKind, str]:
    for word, pattern in _LOGGED_CALLS.items():
        # The calls of a session's earlier turns are put into the task as text.
        if (match := pattern.search(logged)) and "\nagent called " not in conversation.task:
            return {"unread_calls": f"under {excerpt(word + match[1].decode())}"}
    return {}


def _token_gap(counts: Sequence[Tokens], stated: Tokens | None) -> dict[DoubtKind, str]:
    read = sum((each.input or 0) + (each.output or 0) for each in counts)
    total = read + sum(each.unexplained or 0 for each in counts)
    if stated and total == read:
        total = (stated.input or 0) + (stated.output or 0)
    return {} if total == read else {"token_total": f"{read:,} against {total:,}"}


def _unread_text(sources: Sequence[Json], turns: Sequence[Message]) -> dict[DoubtKind, str]:
    of_calls = [[call.arguments, call.result] for turn in turns for call in turn.calls]
    read = {value for _, value in _leaves(of_calls)}
    for path, value in _leaves(list(sources)):
        is_words = isinstance(value, str) and len(value.split()) > 1 and not _NOT_CAPTURED.search(value[:40])
        if is_words and value not in read and _TEXT_KEY.search(path.lower()) and not _NO_TEXT_KEY.search(path.lower()):
            return {"unread_content": f"under {excerpt(path)}"}
    return {}


def _unread_arguments(sources: Sequence[Json], tools: set[str]) -> dict[DoubtKind, str]:
    for source in sources:
        is_of_tool = any(isinstance(value, str) and value in tools for value in source.values())
        for key, value in source.items() if is_of_tool else ():
            if _ARGUMENT_KEY.search(key.lower()) and decoded(value) and not _NOT_CAPTURED.search(str(value)[:40]):
                return {"unread_content": f"under {excerpt(key)}"}
    return {}


def _leaves(value: Any) -> Iterator[tuple[str, Any]]:
    """Each plain value with its path, also from inside strings of JSON."""
    waiting = [("", value)]
    while waiting:
        path, value = waiting.pop()
        if isinstance(inner := decoded(value), dict):
            waiting += [(f"{path}.{key}".lstrip(".")[-200:], each) for key, each in reversed(inner.items())]
        elif isinstance(inner, list):
            waiting += [(path, each) for each in reversed(inner)]
        else:
            yield path, value
