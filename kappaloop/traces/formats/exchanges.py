"""Logs of API calls, with a request and its response in each record. Calls that continue one another are one trace."""

import json
from collections.abc import Hashable, Iterator
from typing import Any

from kappaloop.traces.formats.base import Format, Part
from kappaloop.traces.formats.message_list import NAMES
from kappaloop.traces.messages.lists import is_message
from kappaloop.traces.messages.message import Message
from kappaloop.traces.messages.payloads import read_payload
from kappaloop.traces.run import Run
from kappaloop.traces.spans.assembly import assemble
from kappaloop.traces.spans.record import SpanRecord
from kappaloop.traces.values import Json, as_text, decoded, first, mapping, name_in

_REQUEST_KEYS = ("request", "request_body", "responses_create_params")
_KEYS = frozenset({*_REQUEST_KEYS, "response", "choices", "output"})


def _recognises(record: Json) -> bool:
    if _KEYS.isdisjoint(record):
        return False
    request, response = _sides(record)
    output = response.get("output")
    is_reply = "choices" in response or (isinstance(output, list) and bool(output) and is_message(output[0]))
    if request is record:
        return is_reply or ("messages" in record and response.get("type") == "message")
    return first(request, "messages", "input", "contents") is not None


def _sides(record: Json) -> tuple[Json, Json]:
    def body(side: Any) -> Json:
        return mapping(decoded(mapping(side := decoded(side)).get("body"))) or mapping(side)

    request, response = body(first(record, *_REQUEST_KEYS)), body(first(record, "response", "response_body"))
    return request or record, response or ({} if request else record)


def _read(record: Json) -> list[Part]:
    request, response = _sides(record)
    prompt = {key: value for key, value in request.items() if key not in _KEYS}
    has_prompt = first(prompt, "messages", "input", "contents") is not None
    asked = read_payload(prompt if has_prompt else None, "user", lenient=False)
    failure = response.get("error")
    answered = read_payload(None if failure else response, "assistant", lenient=False)
    # A rollout merges several calls into one response, whose usage may cover only the last.
    is_rollout = "output" in response and any(message.role == "tool" for message in answered.messages)
    span = SpanRecord(
        id="",
        kind="model",
        status="error" if failure else None,
        error=as_text(mapping(failure).get("message", failure)) or None,
        model=answered.model or asked.model,
        tokens=None if is_rollout else answered.tokens,
        response_id=name_in(response.get("id")),
        inputs=asked.messages,
        outputs=answered.messages,
        tools=asked.tools,
        source=record,
    )
    dialect = "openai_responses" if "output" in response else "anthropic" if "content" in response else asked.dialect
    previous = name_in(request.get("previous_response_id") or response.get("previous_response_id"))
    return [Part(_join, name_in(record.get("trace_id")) or "", (span, previous, dialect))]


def _join(key: str, parts: list[Part]) -> Iterator[Run]:
    for chain in [parts] if key else _chains(parts):
        spans = [part.value[0] for part in chain]
        for number, span in enumerate(spans, start=1):
            span.id = f"call-{number}"
        opening, closing = spans[0].source, spans[-1].source
        facts = closing | opening | {"id": key or first(opening, "id", "custom_id")}
        run = assemble(chain[0].value[2], spans, facts | {"success": closing.get("success")}, owns_history=True)
        run.place = chain[0].place
        yield run


def _chains(parts: list[Part]) -> list[list[Part]]:
    """A request continues the chain whose last reply it names, or whose whole conversation it repeats."""
    chains: list[list[Part]] = []
    ending_in: dict[Hashable, list[list[Part]]] = {}
    seen = set()
    for part in parts:
        span, previous, _ = part.value
        asked = _prefixes(span.inputs)
        whole = _prefixes([*span.inputs, *span.outputs])[-1:]
        if span.response_id and (span.response_id, *whole) in seen:
            continue
        seen.add((span.response_id, *whole))
        chain = next((ending_in[end].pop(0) for end in [previous, *reversed(asked)] if ending_in.get(end)), [])
        if not chain:
            chains.append(chain)
        chain.append(part)
        # A call that failed is continued by its retry.
        for end in (*whole, *filter(None, [span.response_id])):
            ending_in.setdefault(end, []).append(chain)
    return chains


def _prefixes(messages: list[Message]) -> list[int]:
    """A hash of the conversation up to each message, without what clients rewrite or trim from call to call."""
    hashes = [0]
    for message in messages:
        if message.role != "system":
            calls = json.dumps([(call.id, call.name, call.arguments) for call in message.calls], sort_keys=True)
            text = "" if message.calls or message.role == "tool" else message.text.strip()
            hashes.append(hash((hashes[-1], message.role, text, calls)))
    return hashes[1:]


EXCHANGES = Format(NAMES, _recognises, _read)
