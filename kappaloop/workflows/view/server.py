"""The site's routes."""

import re
from collections.abc import Callable
from functools import partial

from flask import Flask, Response
from werkzeug.exceptions import HTTPException

from kappaloop.core.errors import KappaloopError
from kappaloop.display.serving import Server
from kappaloop.workflows.view import edits, guard, list_pages, overviews, run_pages
from kappaloop.workflows.view.site import Site, page
from kappaloop.workflows.workspace import Workspace

_LARGEST_FORM = 1_000_000
_PAGES = {
    "/": list_pages.runs,
    "/neighbour": list_pages.neighbour,
    "/run": run_pages.run,
    "/pair": run_pages.pair,
    "/prompt": run_pages.prompt,
    "/report": overviews.report,
    "/metrics": overviews.metrics,
    "/dashboard": overviews.dashboard,
}
_EDITS = {"/label": edits.correct_label, "/tag": edits.add_tag, "/untag": edits.take_off_tag}


def site_server(workspace: Callable[[], Workspace], *, port: int, reveal: bool = False) -> Server:
    """A server on loopback alone, since its pages have trace text and no password."""
    site = Site(workspace, reveal)
    with site.opened():  # A mistake is refused before it listens.
        pass
    app = Flask(__name__)
    app.config["MAX_CONTENT_LENGTH"] = _LARGEST_FORM
    for path, show in _PAGES.items():
        app.add_url_rule(path, path, partial(show, site))
    for path, edit in _EDITS.items():
        app.add_url_rule(path, path, partial(edit, site), methods=["POST"])
    app.register_error_handler(KappaloopError, lambda error: _problem(_in_a_forms_words(error), 400))
    app.register_error_handler(HTTPException, lambda error: _problem(error.description, error.code))
    server = Server(app, host="127.0.0.1", port=port)
    app.before_request(guard.refuse_other_sites)
    app.after_request(guard.with_policy)
    return server


def _in_a_forms_words(error: KappaloopError) -> str:
    """A message may open with a command's flag, where a page has a field of that name."""
    return re.sub(r"^--([a-z-]+)", lambda flag: flag[1].replace("-", " ").capitalize(), str(error))


def _problem(message: str, status: int) -> Response:
    return page("problem.html", status, title="That did not work", message=message)
