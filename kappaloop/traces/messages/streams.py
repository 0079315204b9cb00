"""A streamed response, put together from its chunks."""

from collections import defaultdict
from typing import Any

from kappaloop.core.errors import InputError
from kappaloop.traces.values import Json, decoded, mapping, mappings


def joined_stream(response: Any) -> Any:
    """Put a response together from a list of chunks or from server-sent events. Any other comes back as it is."""
    if isinstance(response, str) and response.lstrip().startswith(("data:", "event:")):
        response = [decoded(line.removeprefix("data:")) for line in response.split("\n") if line.startswith("data:")]
    chunks = mappings(response)
    if any("choices" in chunk for chunk in chunks):
        return _chat_completion(chunks)
    if finals := [chunk["response"] for chunk in chunks if "response" in chunk]:  # The Responses API ends on the whole.
        return finals[-1]
    if any(chunk.get("type") == "message_start" for chunk in chunks):
        raise InputError("the response is a stream of Anthropic's events. Log the final message in its place.")
    return response


def _chat_completion(chunks: list[Json]) -> Json:
    texts: defaultdict[str, list[str]] = defaultdict(list)
    fragments: defaultdict[int, list[Json]] = defaultdict(list)
    for choice in (choice for chunk in chunks for choice in mappings(chunk.get("choices")) if not choice.get("index")):
        delta = mapping(choice.get("delta"))
        for key in ("content", "reasoning_content", "refusal"):
            texts[key].append(delta.get(key) or "")
        for call in mappings(delta.get("tool_calls")):
            fragments[call.get("index") or 0].append({"id": call.get("id")} | mapping(call.get("function")))
    calls = [
        {
            "id": next(filter(None, (piece["id"] for piece in pieces)), None),
            "name": next(filter(None, (piece.get("name") for piece in pieces)), None),
            "arguments": "".join(piece.get("arguments") or "" for piece in pieces),
        }
        for _, pieces in sorted(fragments.items())
    ]
    message = {"role": "assistant", "tool_calls": calls, **{key: "".join(each) for key, each in texts.items()}}
    known = {key: chunk[key] for chunk in chunks for key in ("id", "model", "usage") if chunk.get(key)}
    return known | {"choices": [{"message": message}]}
