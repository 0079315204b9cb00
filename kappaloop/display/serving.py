"""The HTTP server of every served page."""

import ipaddress
import socket
import sys
from socketserver import BaseServer, TCPServer
from typing import Any
from urllib.parse import urlsplit

from flask import Flask, Response, request
from werkzeug.serving import ThreadedWSGIServer, WSGIRequestHandler

from kappaloop.core.errors import InputError


class Server(ThreadedWSGIServer):
    """Serves `app`. On loopback it answers only to its own names."""

    # On Windows this option would let a second server take a port that is in use.
    allow_reuse_address = sys.platform != "win32"

    def __init__(self, app: Flask, *, host: str, port: int, fix: str = "Change --port.") -> None:
        self._name = host.lower()
        self._place = f"{host!r}, port {port}"
        self._fix = fix
        try:
            address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0][-1][0]
        except (OSError, UnicodeError) as error:
            raise self._refusal(error) from None
        super().__init__(str(address), port, app, _QuietHandler)
        self.is_loopback = _is_loopback(self.socket.getsockname()[0])
        app.before_request(self._refuse_other_hosts)
        app.after_request(_with_plain_headers)

    @property
    def url(self) -> str:
        address, port, *_ = self.socket.getsockname()
        return f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"

    def server_bind(self) -> None:
        """Werkzeug would end the process on an error, and HTTPServer would look up the machine's name."""
        try:
            TCPServer.server_bind(self)
        except OSError as error:
            raise self._refusal(error) from None

    def serve_forever(self, poll_interval: float = 0.5) -> None:
        """Werkzeug would swallow Ctrl-C, and so change the exit code."""
        BaseServer.serve_forever(self, poll_interval)

    def _refusal(self, error: Exception) -> InputError:
        return InputError(f"Cannot listen on {self._place} ({error}). {self._fix}")

    def _refuse_other_hosts(self) -> Response | None:
        """Any port is fine, so that tunnels work.

        A hostile web page can point its own domain at loopback (DNS rebinding), but it cannot change this header.
        """
        try:
            name = urlsplit(f"//{request.headers.get('Host', '')}").hostname or ""
        except ValueError:
            name = ""
        if not self.is_loopback or name in ("localhost", self._name) or _is_loopback(name):
            return None
        return reply(f"This server answers only at {self.url}\n", 403, "text/plain")


def reply(text: str, status: int = 200, mimetype: str = "text/html") -> Response:
    """A trace may hold half of a surrogate pair, which UTF-8 cannot."""
    return Response(text.encode(errors="replace"), status, mimetype=mimetype)


class _QuietHandler(WSGIRequestHandler):
    timeout = 30

    def log(self, type: str, message: str, *args: Any) -> None:
        """Log no requests, because a line for each would bury the errors."""


def _with_plain_headers(response: Response) -> Response:
    response.headers.update({"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"})
    return response


def _is_loopback(name: str) -> bool:
    try:
        return ipaddress.ip_address(name).is_loopback
    except ValueError:
        return False
