"""What every page of the site shares: the project, the frame and the menu."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from flask import Response, request

from kappaloop.display.html import templates_of
from kappaloop.display.serving import reply
from kappaloop.store.store import Store, open_store
from kappaloop.workflows.browse.drawing import STYLE
from kappaloop.workflows.view.address import address
from kappaloop.workflows.workspace import Workspace

TEMPLATES = templates_of(__package__)
TEMPLATES.globals |= {"run_style": STYLE, "request": request}


@dataclass(frozen=True)
class Site:
    """The project is loaded anew for each page, so that a new redaction or calibration applies at once."""

    workspace: Callable[[], Workspace]
    reveal: bool

    @contextmanager
    def opened(self) -> Iterator[tuple[Workspace, Store]]:
        workspace = self.workspace()
        with open_store(workspace.store_path) as store:
            yield workspace, store


def page(template: str, status: int = 200, **values: Any) -> Response:
    """`to` gives a template the address of another page, with this one's filters."""
    return reply(TEMPLATES.get_template(template).render(to=partial(address, query=request.args), **values), status)


def with_menu(whole_page: str) -> Response:
    """Serve a page that can also stand alone as a file."""
    return reply(whole_page.replace("<body>", f"<body>{TEMPLATES.get_template('menu.html').render()}", 1))
