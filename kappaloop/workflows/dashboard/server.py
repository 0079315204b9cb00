"""Serve the dashboard's page and its Prometheus metrics. People bind it to open addresses, so it has no trace text."""

import sys
import threading
import time
from collections.abc import Callable

from flask import Flask, Response, request

from kappaloop.core.errors import KappaloopError
from kappaloop.display.serving import Server, reply
from kappaloop.display.text import printable
from kappaloop.workflows.dashboard import prometheus
from kappaloop.workflows.dashboard.page import page_of_dashboard, page_of_failure
from kappaloop.workflows.dashboard.read import Dashboard

_CACHE_SECONDS = 15


class DashboardServer(Server):
    """An HTTP server for the page at / and the metrics at /metrics.

    It calls `read` at once, so that a mistake is refused before it listens, and again when a request finds the last
    reading stale. `reading` holds the latest dashboard, or the error message if reading it failed.
    """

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
        self._refresh = refresh
        self._clock = clock
        self._lock = threading.Lock()
        self._replies = dict[str, Response]()
        self.reading: Dashboard | str = read()
        self._read_at = clock()
        app = Flask(__name__, static_folder=None)
        for path in ("/", "/metrics"):
            app.add_url_rule(path, path, self._reply)
        app.register_error_handler(
            404, lambda _: reply("There is the page at /, and there is /metrics.\n", 404, "text/plain")
        )
        super().__init__(app, host=host, port=port, fix="Change --port or --host.")

    def _reply(self) -> Response:
        path = request.path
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
            kept = self._replies[path]
            return Response(kept.data, kept.status, content_type=kept.content_type)

    def _rendered(self, path: str) -> Response:
        """Render the latest reading. After a failure no old number is served, so Prometheus marks the target down."""
        reading = self.reading
        if isinstance(reading, str):
            if path == "/":
                return reply(page_of_failure(reading, refresh=self._refresh), 503)
            return reply(reading, 503, "text/plain")
        if path == "/metrics":
            return Response(prometheus.exposition_of(reading), content_type=prometheus.CONTENT_TYPE)
        return reply(page_of_dashboard(reading, refresh=self._refresh))
