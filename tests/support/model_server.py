"""A scripted server on loopback that speaks OpenAI's and Anthropic's formats. Its replies measure no model."""

import json
import math
import re
import sys
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Request:
    body: dict
    headers: dict
    time: float
    path: str = ""

    @property
    def prompt(self):
        content = self.body["messages"][-1]["content"]
        return content if isinstance(content, str) else "".join(block["text"] for block in content)

    @property
    def schema(self):
        """The reply's schema, in whichever way it was asked for."""
        body = self.body
        if "tools" in body:
            return body["tools"][0]["input_schema"]
        if "response_format" in body:
            return body["response_format"]["json_schema"]["schema"]
        return (body.get("output_format") or body["output_config"]["format"])["schema"]


@dataclass
class Response:
    """A `body` of bytes goes out as it is."""

    body: dict | bytes
    status: int = 200
    headers: dict = field(default_factory=dict)


def says(content, *, finish_reason="stop", logprobs=None):
    text = json.dumps(content) if isinstance(content, dict) else content
    choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": finish_reason}
    usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
    body = {"id": "1", "object": "chat.completion", "created": 1, "usage": usage}
    return Response({**body, "choices": [{**choice, "logprobs": logprobs}]})


def score(level):
    return says({"reason": "See step 1.", "score": level})


def calls(*verdicts):
    return says({"calls": [{"call": n, "reason": "Step 1.", "correct": ok} for n, ok in enumerate(verdicts, 1)]})


def wrong_steps(*numbers, decisive=None):
    wrong = [{"step": number, "reason": f"Fault {number}."} for number in numbers]
    return says({"reason": "The run was read.", "wrong": wrong, "decisive": decisive})


def first_token(chances):
    top = [{"token": token, "logprob": math.log(chance), "bytes": None} for token, chance in chances.items()]
    return says(top[0]["token"], finish_reason="length", logprobs={"content": [{**top[0], "top_logprobs": top}]})


def refuses(status, message, *, code=None, headers=None):
    return Response({"error": {"message": message, "type": code or "error", "code": code}}, status, headers or {})


def approves(request):
    """Give the best verdict in whichever form the request asks for."""
    return says(filled(request.schema, request.prompt, max))


def steps_asked(prompt):
    return [int(number) for number in re.search(r"which are the agent's: (.*)\.", prompt)[1].split(",")]


def filled(schema, prompt, choose):
    """A verdict that fits the schema. `choose` picks from the allowed scores, and from false and true for calls."""
    wanted = schema["properties"]
    if "calls" in wanted:
        first, last = map(int, re.search(r"one entry for each call, from (\d+) to (\d+)", prompt).groups())
        numbers = range(first, last + 1)
        return {"calls": [{"call": n, "reason": "Step 1.", "correct": choose([False, True])} for n in numbers]}
    if "wrong" in wanted:
        wrong = [] if choose([False, True]) else steps_asked(prompt)[:1]
        return {"reason": "Read.", "wrong": [{"step": n, "reason": "Unsound."} for n in wrong], "decisive": None}
    if "score" in wanted:
        return {"reason": "See step 1.", "score": choose(wanted["score"]["enum"])}
    if "kinds" in wanted:
        return {"kinds": [{"name": "scripted_kind", "description": "The agent did something wrong."}]}
    if "kind" in wanted:
        return {"reason": "Read.", "kind": choose(wanted["kind"]["enum"])}
    if "winner" in wanted:
        return {"winner": "tie"}
    return {name: filled(part, prompt, choose) for name, part in wanted.items()}


def _as_anthropic(request, body):
    if "error" in body:
        return {"type": "error", **body}
    (choice,), usage = body["choices"], body["usage"]
    text, is_cut = choice["message"]["content"], choice["finish_reason"] == "length"
    block = {"type": "text", "text": text}
    if "tools" in request.body:
        block = {"type": "tool_use", "id": "t", "name": request.body["tools"][0]["name"], "input": json.loads(text)}
    counts = {"input_tokens": usage["prompt_tokens"], "output_tokens": usage["completion_tokens"]}
    head = {"id": "1", "type": "message", "role": "assistant", "stop_reason": "max_tokens" if is_cut else "end_turn"}
    return {**head, "content": [block], "usage": counts | usage.get("of_anthropic", {})}


class ModelServer(ThreadingHTTPServer):
    """`answer` maps a request to a response. `requests` records all that arrived."""

    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.requests = []
        self.answer = approves
        self.released = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def hang(self):
        """Answer only once the test is over."""
        self.released.wait()
        return refuses(500, "Too late.")

    def shutdown(self):
        self.released.set()
        super().shutdown()

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):  # Clients give up, or are killed.
            super().handle_error(request, client_address)

    def reply(self, *responses):
        """Give these responses in turn, and the last one from then on."""
        queue = list(responses)
        self.answer = lambda request: queue.pop(0) if len(queue) > 1 else queue[0]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(body, headers, time.monotonic(), self.path)
        self.server.requests.append(request)
        response = self.server.answer(request)
        payload = response.body
        if isinstance(payload, dict):
            content = _as_anthropic(request, payload) if self.path.endswith("/messages") else payload
            payload = json.dumps({"model": body.get("model"), **content}).encode()
        self.send_response(response.status)
        for name, value in {
            "Content-Type": "application/json",
            "Content-Length": len(payload),
            **response.headers,
        }.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(payload)

    def log_message(self, *_):
        pass
