"""Serve the dashboard's page and its Prometheus metrics."""

import ipaddress
import socket
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from kappaloop.core.errors import InputError, KappaloopError
from kappaloop.display.text import printable
from kappaloop.workflows.dashboard import prometheus
from kappaloop.workflows.dashboard.page import page_of_dashboard, page_of_failure
from kappaloop.workflows.dashboard.read import Dashboard

_CACHE_SECONDS = 15
_HTML = "text/html; charset=utf-8"
_TEXT = "text/plain; charset=utf-8"


class _Reply(NamedTuple):
    status: HTTPStatus
    content_type: str
    body: bytes


class DashboardServer(ThreadingTCPServer):
    """An HTTP server for the page at / and the metrics at /metrics.

    It calls `read` at once, so that a mistake is refused before it listens, and again when a request finds the last
    reading stale. `reading` holds the latest dashboard, or the error message if reading it failed.
    """

    daemon_threads = True
    # On Windows this option would let a second server take a port that is in use.
    allow_reuse_address = sys.platform != "win32"

    def __init__(
        self,
        read: Callable[[], Dashboard],
        *,
        host: str,
        port: int,
        refresh: int,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._read = read
        self._host = host
        self._refresh = refresh
        self._clock = clock
        self._lock = threading.Lock()
        self._replies = dict[str, _Reply]()
        self.reading: Dashboard | str = read()
        self._read_at = clock()
        try:
            self.address_family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
            super().__init__(address, _Handler)  # type: ignore[arg-type]
        except (OSError, UnicodeError) as error:
            raise InputError(f"Cannot listen on {host!r}, port {port} ({error}). Change --port or --host.") from None
        self.is_loopback = _is_loopback(self.socket.getsockname()[0])

    @property
    def url(self) -> str:
        address, port, *_ = self.socket.getsockname()
        return f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"

    def reply_to(self, path: str, host: str) -> _Reply:
        """Answer a request for `path`, whose Host header is `host`."""
        if self.is_loopback and not self._is_own_host(host):
            return _Reply(HTTPStatus.FORBIDDEN, _TEXT, f"This server answers only at {self.url}\n".encode())
        if path not in ("/", "/metrics"):
            return _Reply(HTTPStatus.NOT_FOUND, _TEXT, b"There is the page at /, and there is /metrics.\n")
        with self._lock:  # Requests that come together share one reading.
            try:
                if self._clock() - self._read_at >= min(self._refresh or _CACHE_SECONDS, _CACHE_SECONDS):
                    self._replies.clear()
                    try:
                        self.reading = self._read()
                    finally:
                        self._read_at = self._clock()
                if path not in self._replies:
                    self._replies[path] = self._rendered(path)
            except Exception as error:
                # Only our own messages are known to hold no secret.
                is_ours = isinstance(error, KappaloopError)
                self.reading = str(error) if is_ours else f"{type(error).__name__}. Run without --serve to see more."
                print(f"Error: {printable(self.reading)}", file=sys.stderr)
                self._replies[path] = self._rendered(path)
            return self._replies[path]

    def _rendered(self, path: str) -> _Reply:
        """Render the latest reading. After a failure no old number is served, so Prometheus marks the target down."""
        reading = self.reading
        if isinstance(reading, str):
            is_page = path == "/"
            text = page_of_failure(reading, refresh=self._refresh) if is_page else reading
            return _Reply(HTTPStatus.SERVICE_UNAVAILABLE, _HTML if is_page else _TEXT, text.encode(errors="replace"))
        if path == "/metrics":
            return _Reply(HTTPStatus.OK, prometheus.CONTENT_TYPE, prometheus.exposition_of(reading))
        return _Reply(HTTPStatus.OK, _HTML, page_of_dashboard(reading, refresh=self._refresh).encode(errors="replace"))

    def _is_own_host(self, header: str) -> bool:
        """Tell whether a Host header names this server. Any port is fine, so that tunnels work.

        A hostile web page can point its own domain at loopback (DNS rebinding), but it cannot change this header.
        """
        try:
            name = urlsplit(f"//{header}").hostname or ""
        except ValueError:
            return False
        return name in ("localhost", self._host.lower()) or _is_loopback(name)


class _Handler(BaseHTTPRequestHandler):
    server: DashboardServer
    timeout = 30

    def do_GET(self) -> None:
        status, content_type, body = self.server.reply_to(self.path.partition("?")[0], self.headers.get("Host", ""))
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Cache-Control", "no-store")
        self.send_header("X-Content-Type-Options", "nosniff")
        with suppress(ConnectionError):  # The reader has gone.
            self.end_headers()
            self.wfile.write(body if self.command == "GET" else b"")

    do_HEAD = do_GET

    def log_message(self, format: str, *args: Any) -> None:
        """Log no requests, because a line for each scrape would bury the errors."""


def _is_loopback(name: str) -> bool:
    try:
        return ipaddress.ip_address(name).is_loopback
    except ValueError:
        return False
