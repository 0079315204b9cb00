"""Logs of API calls, with a request and its response in each record. Calls that continue one another are one trace."""

import json
from collections.abc import Hashable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from kappaloop.core.errors import InputError
from kappaloop.traces.formats.base import Format, TraceFragment
from kappaloop.traces.formats.message_list import NAMES
from kappaloop.traces.messages.lists import is_message
from kappaloop.traces.messages.message import Message
from kappaloop.traces.messages.payloads import read_payload
from kappaloop.traces.messages.streams import joined_stream
from kappaloop.traces.run import LoggedRun
from kappaloop.traces.spans.assembly import assemble
from kappaloop.traces.spans.record import SpanRecord
from kappaloop.traces.times import nanoseconds
from kappaloop.traces.values import Json, as_text, decoded, first, mapping, mappings, name_in

_REQUEST_KEYS = ("request", "request_body", "responses_create_params")
_PROMPT_KEYS = ("messages", "input", "contents")
_REPLY_KEYS = ("choices", "output")
_TELLING_KEYS = frozenset({*_REQUEST_KEYS, *_REPLY_KEYS, "response"})


class _Exchange(NamedTuple):
    span: SpanRecord
    previous: str | None
    dialect: str
    place: str = ""


def _sides(record: Json) -> tuple[Json, Any] | None:
    """The request and the response, if the record is an API call."""
    if _TELLING_KEYS.isdisjoint(record):
        return None
    request = _body(first(record, *_REQUEST_KEYS))
    response = _body(first(record, "response", "response_body"))
    if "messages" not in record and first(mapping(request), *_PROMPT_KEYS) is not None:
        return request, response
    # The request's keys are the record's own. A chat log that ends in a reply is complete, whatever lies beside it.
    listed = mappings(record.get("messages"))
    response = response if _is_reply(response) else {k: v for k, v in record.items() if k not in _PROMPT_KEYS}
    if not _is_reply(response) or (listed and listed[-1].get("role") == "assistant"):
        return None
    return record, response


def _body(side: Any) -> Any:
    side = decoded(side)
    return decoded(side["body"]) if "body" in mapping(side) else side


def _is_reply(response: Any) -> bool:
    choices, output = (mappings(mapping(response).get(key)) for key in _REPLY_KEYS)
    is_anthropic = mapping(response).get("type") == "message" and response.get("role") == "assistant"
    return is_anthropic or any("message" in choice for choice in choices) or any(map(is_message, output))


def _read(record: Json) -> list[TraceFragment]:
    request, reply = _sides(record) or ({}, None)
    reply = joined_stream(reply)
    response = mapping(reply)
    failure = mapping(reply).get("error")
    asked = read_payload(None if first(request, *_PROMPT_KEYS) is None else request, "user", lenient=False)
    answered = read_payload(None if failure else reply, "assistant", lenient=False)
    span = SpanRecord(
        id="",
        kind="model",
        status="error" if failure else None,
        error=as_text(mapping(failure).get("message", failure)) or None,
        model=answered.model or asked.model,
        tokens=answered.tokens,
        response_id=name_in(response.get("id")),
        inputs=asked.messages,
        outputs=answered.messages,
        tools=asked.tools,
        source=record,
    )
    with suppress(InputError):  # No API defines this key, so it may hold anything.
        span.end = nanoseconds(record.get("timestamp"))
    dialect = "openai_responses" if "output" in response else "anthropic" if "content" in response else asked.dialect
    previous = name_in(request.get("previous_response_id") or response.get("previous_response_id"))
    # A chat log with an id of its own is one run, even if another goes on from it.
    is_call_id = "messages" not in record or ("response" in record and record.get("id") == response.get("id"))
    own_id = None if is_call_id else record.get("id")
    return [TraceFragment(_join, name_in(own_id or record.get("trace_id")) or "", _Exchange(span, previous, dialect))]


def _join(key: str, parts: list[TraceFragment]) -> Iterator[LoggedRun]:
    exchanges: list[_Exchange] = _distinct([part.value._replace(place=part.place) for part in parts])
    if all(each.span.end for each in exchanges):
        exchanges.sort(key=lambda each: each.span.end or 0)
    chains = _chains(exchanges)
    # Without a trace id, each chain is a run. With one, they are the conversations of one run's agents.
    for chain in [exchanges if len(chains) > 1 else chains[0]] if key else chains:
        spans = [each.span for each in chain]
        for number, span in enumerate(spans, start=1):
            span.id = f"call-{number}"
            span.order = f"{number:09}"
        opening = spans[0].source
        closing = spans[-1].source
        facts = closing | opening | {"id": key or first(opening, "id", "custom_id"), "success": closing.get("success")}
        run = assemble(chain[0].dialect, spans, facts, owns_history=True)
        run.place = chain[0].place
        yield run


def _distinct(exchanges: list[_Exchange]) -> list[_Exchange]:
    """The exchanges, with each call only once. A call that was logged twice has the same response id and content."""
    keys = (
        (each.span.response_id or n, *_prefixes(each.span.inputs + each.span.outputs)[-1:])
        for n, each in enumerate(exchanges)
    )
    return list(dict(zip(keys, exchanges, strict=True)).values())


def _chains(exchanges: list[_Exchange]) -> list[list[_Exchange]]:
    """Group the exchanges into chains, each of which is one conversation.

    A request continues the chain whose last reply it names, or whose whole conversation it repeats.
    """
    chains: list[list[_Exchange]] = []
    ending_in: dict[Hashable, list[list[_Exchange]]] = {}
    for exchange in _earlier_turns_first(exchanges):
        span = exchange.span
        ends = [exchange.previous, *reversed(_prefixes(span.inputs))]
        chain = next((ending_in[end].pop() for end in ends if ending_in.get(end)), [])
        if not chain:
            chains.append(chain)
        chain.append(exchange)
        # A call that failed has no reply, so its retry continues it.
        for end in (*_prefixes(span.inputs + span.outputs)[-1:], *filter(None, [span.response_id])):
            ending_in.setdefault(end, []).append(chain)
    return chains


def _earlier_turns_first(exchanges: list[_Exchange]) -> Iterator[_Exchange]:
    """Order the exchanges so that each comes after the one that it continues.

    Logs can be written newest first, or by several workers.
    """
    known = {each.span.response_id for each in exchanges}
    following: dict[str | None, list[_Exchange]] = {}
    for each in sorted(exchanges, key=lambda each: sum(message.role == "assistant" for message in each.span.inputs)):
        following.setdefault(each.previous if each.previous in known else None, []).append(each)
    while following:
        waiting = following.pop(None if None in following else next(iter(following)))
        for each in waiting:
            yield each
            waiting += following.pop(each.span.response_id, []) if each.span.response_id else []


def _prefixes(messages: list[Message]) -> list[int]:
    """A hash of the conversation up to each message, without what clients rewrite or trim from call to call."""
    hashes = [0]
    for message in messages:
        if message.role != "system":
            calls = json.dumps([(call.id, call.name, call.arguments) for call in message.calls], sort_keys=True)
            text = "" if message.calls or message.role == "tool" else message.text.strip()
            hashes.append(hash((hashes[-1], message.role, text, calls)))
    return hashes[1:]


EXCHANGES = Format(NAMES, lambda record: _sides(record) is not None, _read)
