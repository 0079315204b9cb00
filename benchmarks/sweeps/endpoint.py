"""An OpenAI-compatible endpoint on loopback that fills in whatever schema it is sent. It measures no model."""

import asyncio
import json
import multiprocessing
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import httpx
from aiohttp import web

_LENGTHS = {"plan": 4, "verdicts": 8, "calls": 8}  # Lists with an item for each step of the plan, or each call.


@dataclass(frozen=True)
class Endpoint:
    url: str

    def reset(self, latency: float = 0.0) -> dict[str, Any]:
        """Start counting afresh. Returns the `calls`, their `characters` and the `seconds` that they spanned."""
        return httpx.post(f"{self.url}/reset", json={"latency": latency}, trust_env=False).json()


@contextmanager
def serving() -> Iterator[Endpoint]:
    with socket.create_server(("127.0.0.1", 0), backlog=1024) as listening:
        process = multiprocessing.Process(target=_serve, args=(listening,), daemon=True)
        process.start()
        try:
            yield Endpoint(f"http://127.0.0.1:{listening.getsockname()[1]}/v1")
        finally:
            process.kill()


def _example(schema: dict[str, Any], definitions: dict[str, Any], name: str = "", position: int = 1) -> Any:
    if "$ref" in schema:
        schema = definitions[schema["$ref"].rpartition("/")[2]]
    schema = schema.get("anyOf", [schema])[0]
    if "enum" in schema:
        return schema["enum"][-1]
    if schema["type"] == "object":
        return {key: _example(part, definitions, key, position) for key, part in schema["properties"].items()}
    if schema["type"] == "array":
        length = schema.get("minItems") or _LENGTHS.get(name, 3)
        return [_example(schema["items"], definitions, name, index + 1) for index in range(length)]
    simple = {"integer": position, "number": 0.75, "boolean": True}
    return simple.get(schema["type"], "Each step rests on the result that came before it.")


def _serve(listening: socket.socket) -> None:
    state: dict[str, Any] = {"latency": 0.0, "calls": 0, "characters": 0, "seconds": 0.0, "start": None}

    async def reset(request: web.Request) -> web.Response:
        counted = web.json_response(state)
        state.update(await request.json(), calls=0, characters=0, seconds=0.0, start=None)
        return counted

    async def complete(request: web.Request) -> web.Response:
        state["start"] = state["start"] or time.monotonic()
        body = await request.json()
        contents = [message["content"] for message in body["messages"]]
        size = sum(len(each) if isinstance(each, str) else sum(len(p["text"]) for p in each) for each in contents)
        schema = body.get("response_format", {}).get("json_schema", {}).get("schema")
        reply = _example(schema, schema.get("$defs", {})) if schema else {"reason": "It holds together.", "score": 7}
        choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": json.dumps(reply)}}
        if body.get("logprobs"):
            token = {"token": "7", "logprob": -0.2, "bytes": None}
            choice["logprobs"] = {"content": [token | {"top_logprobs": [token]}]}
        usage = {"prompt_tokens": size // 4, "completion_tokens": 40, "total_tokens": size // 4 + 40}
        await asyncio.sleep(state["latency"])
        state.update(calls=state["calls"] + 1, characters=state["characters"] + size)
        state["seconds"] = time.monotonic() - state["start"]
        head = {"id": "1", "object": "chat.completion", "created": 1, "model": body["model"]}
        return web.json_response(head | {"choices": [choice], "usage": usage})

    application = web.Application()
    application.add_routes([web.post("/v1/chat/completions", complete), web.post("/v1/reset", reset)])
    web.run_app(application, sock=listening, backlog=1024, access_log=None, print=None)
