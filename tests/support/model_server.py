"""A scripted OpenAI-compatible server on loopback. Its replies exercise the code and measure no model."""

import json
import math
import re
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Request:
    body: dict
    headers: dict
    time: float

    @property
    def prompt(self):
        return self.body["messages"][-1]["content"]


@dataclass
class Response:
    body: dict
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


def first_token(chances):
    top = [{"token": token, "logprob": math.log(chance), "bytes": None} for token, chance in chances.items()]
    return says(top[0]["token"], finish_reason="length", logprobs={"content": [{**top[0], "top_logprobs": top}]})


def refuses(status, message, *, code=None, headers=None):
    return Response({"error": {"message": message, "type": code or "error", "code": code}}, status, headers or {})


def approves(request):
    """Give the best verdict in whichever form the request asks for."""
    if count := re.search(r"one entry for each call, from 1 to (\d+)", request.prompt):
        return calls(*[True] * int(count[1]))
    wanted = request.body["response_format"]["json_schema"]["schema"]["properties"]
    return says({"winner": "tie"}) if "winner" in wanted else score(max(wanted["score"]["enum"]))


class ModelServer(ThreadingHTTPServer):
    """`answer` maps a request to a response. `requests` records all that arrived."""

    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.requests = []
        self.answer = approves
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def reply(self, *responses):
        """Give these responses in turn, and the last one from then on."""
        queue = list(responses)
        self.answer = lambda request: queue.pop(0) if len(queue) > 1 else queue[0]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = Request(body, {name.lower(): value for name, value in self.headers.items()}, time.monotonic())
        self.server.requests.append(request)
        response = self.server.answer(request)
        payload = json.dumps({"model": body["model"], **response.body}).encode()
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
