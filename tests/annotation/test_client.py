"""Enterprise's queued jobs, and redirects, on a loopback stand-in that has only those routes."""

import json
import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import jwt
import pytest

from kappaloop.annotation.studio import client
from kappaloop.annotation.studio.client import Address, connect
from kappaloop.core.errors import StudioError

LEGACY_TOKEN = "0" * 40
# This kind of token is sent in a request's body, to be exchanged.
PERSONAL_TOKEN = jwt.encode({"token_type": "refresh", "exp": 2**33}, "only-for-tests" * 3)
IMPORT, IMPORT_STATUS = "POST /api/projects/1/import", "GET /api/projects/1/imports/7/"
SNAPSHOT = "/api/projects/1/exports/9"


class StandIn(ThreadingHTTPServer):
    """Gives each route's `replies` in turn, and the last from then on. A tuple is a status and a location."""

    def __init__(self, replies):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url, self.replies, self.asked = f"http://127.0.0.1:{self.server_port}", replies, []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()


class _Handler(BaseHTTPRequestHandler):
    def answer(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        route = f"{self.command} {self.path.partition('?')[0]}"
        self.server.asked.append(route)
        replies = self.server.replies.get(route, [(404, "")])
        reply = replies.pop(0) if len(replies) > 1 else replies[0]
        (status, location), body = (reply, {}) if isinstance(reply, tuple) else ((200, ""), reply)
        self.send_response(status)
        self.send_header("Location", location)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    do_GET = do_POST = do_DELETE = answer

    def log_message(self, *_):
        pass


@pytest.fixture
def serve(monkeypatch):
    monkeypatch.setattr(client, "_POLL_SECONDS", 0)
    with ExitStack() as stack:

        def serve(replies):
            running = stack.enter_context(StandIn(replies))
            stack.callback(running.shutdown)
            return running

        yield serve


def ask(server, request, token=LEGACY_TOKEN):
    with connect(Address(server.url, token, is_local=True)) as studio:
        return request(studio)


def add_a_task(studio):
    studio.add_tasks(1, [{"item": "k1"}])


def export(studio):
    return studio.export(1)


def enterprise(*statuses):
    states = [{"status": status, "error": "telltale"} for status in statuses]
    return {
        "GET /api/version/": [{"edition": "Enterprise"}],
        IMPORT: [{"import": 7}],
        IMPORT_STATUS: list(states),
        "POST /api/projects/1/exports/": [{"id": 9, "status": "created"}],
        f"GET {SNAPSHOT}": list(states),
        f"GET {SNAPSHOT}/download": [[{"id": 1}]],
        f"DELETE {SNAPSHOT}": [{}],
    }


def test_a_queued_import_is_sent_once_and_awaited(serve):
    server = serve(enterprise("created", "in_progress", "completed"))
    ask(server, add_a_task)
    assert server.asked == [IMPORT, *[IMPORT_STATUS] * 3]


@pytest.mark.parametrize("deletion", [{}, (403, "")])
def test_a_snapshot_is_awaited_read_and_deleted_if_the_account_may(serve, deletion):
    server = serve(enterprise("in_progress", "completed") | {f"DELETE {SNAPSHOT}": [deletion]})
    assert ask(server, export) == [{"id": 1}]
    assert server.asked[-4:] == [*[f"GET {SNAPSHOT}"] * 2, f"GET {SNAPSHOT}/download", f"DELETE {SNAPSHOT}"]


@pytest.mark.parametrize(("request_", "job"), [(add_a_task, "import 7"), (export, "export 9")])
@pytest.mark.parametrize(("status", "said"), [("failed", "failed"), ("in_progress", "has not finished")])
def test_a_job_that_fails_or_never_ends_is_named(serve, monkeypatch, request_, job, status, said):
    monkeypatch.setattr(client, "_JOB_SECONDS", -1)
    server = serve(enterprise(status))
    with pytest.raises(StudioError, match=f"{said} {job}") as raised:
        ask(server, request_)
    assert "telltale" not in str(raised.value)
    assert (f"DELETE {SNAPSHOT}" in server.asked) == (request_ is export)


@pytest.mark.parametrize("status", [301, 302, 307, 308])
@pytest.mark.parametrize(
    ("token", "route"),
    [(LEGACY_TOKEN, IMPORT), (PERSONAL_TOKEN, "POST /api/token/refresh/")],
    ids=["legacy", "personal"],
)
def test_nothing_follows_a_redirect_to_another_origin(serve, status, token, route):
    other = serve({})
    server = serve({route: [(status, f"{other.url}/studio{route.split()[1]}?session=telltale")]})
    with pytest.raises(StudioError, match=f"redirects to {other.url}/studio, ") as raised:
        ask(server, add_a_task, token)
    assert (other.asked, "telltale" in str(raised.value)) == ([], False)


def test_a_read_is_not_sent_on_to_another_origin_either(serve):
    other = serve({})
    server = serve({"GET /api/invite": [(302, f"{other.url}/sign-in/telltale")]})
    with pytest.raises(StudioError, match=f"redirects to {other.url}, "):
        ask(server, lambda studio: studio.invite_link())
    assert other.asked == []


def test_a_redirect_within_the_server_is_followed_unless_it_would_drop_the_tasks(serve):
    server = serve({IMPORT: [(308, "/moved"), (302, "/moved")], "POST /moved": [{"task_count": 1}]})
    ask(server, add_a_task)
    with pytest.raises(StudioError, match="was not sent on"):
        ask(server, add_a_task)
    assert server.asked == [IMPORT, "POST /moved", IMPORT]


@pytest.mark.parametrize("location", ["/api/invite", "http://127.0.0.1:port"])
def test_an_endless_or_unreadable_redirect_gets_one_line(serve, location):
    with pytest.raises(StudioError, match="does not answer"):
        ask(serve({"GET /api/invite": [(302, location)]}), lambda studio: studio.invite_link())
