"""A loopback relay in front of a real server, which can lose a reply."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx

_PASSED_ON = ("Authorization", "X-API-Key", "Accept", "Content-Type", "Content-Encoding")


class Relay(ThreadingHTTPServer):
    """A request for which `fault` gives a status, or "cut", reaches the server, but its reply is lost.

    One for which `refusal` gives either does not reach the server. `requests` has each one's method and path.
    """

    def __init__(self, target):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url, self.target = f"http://127.0.0.1:{self.server_port}", target
        self.fault = self.refusal = lambda method, path: None
        self.requests = []
        self.client = httpx.Client(trust_env=False, timeout=120)
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()


class _Handler(BaseHTTPRequestHandler):
    def relay(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append((self.command, self.path))
        if refusal := self.server.refusal(self.command, self.path):
            return self.answer(refusal, b"Refused", "text/plain")
        headers = {name: self.headers[name] for name in _PASSED_ON if name in self.headers}
        address = self.server.target + self.path
        reply = self.server.client.request(self.command, address, content=body, headers=headers)
        status = self.server.fault(self.command, self.path) or reply.status_code
        self.answer(status, reply.content, reply.headers.get("Content-Type", "text/plain"))

    def answer(self, status, content, kind):
        if status != "cut":
            self.send_response(status)
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = relay

    def log_message(self, *_):
        pass
