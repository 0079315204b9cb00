"""What the stand-ins for hosted platforms share."""

import threading
from contextlib import contextmanager

from flask import Flask, abort, make_response
from werkzeug.serving import WSGIRequestHandler, make_server


class StandIn:
    """`interruptions` are replies that the next requests get. New scores are `unlisted` while it `is_behind`."""

    def __init__(self):
        self.app = Flask(__name__)
        self.app.before_request(lambda: self.interruptions.pop(0) if self.interruptions else None)
        self.reset()

    def reset(self):
        self.interruptions, self.is_behind, self.unlisted = [], False, set()

    def catch_up(self):
        self.is_behind, self.unlisted = False, set()

    @contextmanager
    def serving(self):
        server = make_server("127.0.0.1", 0, self.app, threaded=True, request_handler=_Quiet)
        self.url = f"http://127.0.0.1:{server.port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield self
        finally:
            server.shutdown()


class _Quiet(WSGIRequestHandler):
    def log(self, *_):
        pass


def require(condition, message, status=400):
    if not condition:
        abort(make_response({"message": message}, status))


def page_of(rows, size, cursor):
    """A page, and the cursor of the next if there is one."""
    start = int(cursor or 0)
    return rows[start : start + size], str(start + size) if start + size < len(rows) else None
