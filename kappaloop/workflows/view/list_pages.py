"""The list of runs, a page at a time, and the step from one of its runs to the next."""

from dataclasses import replace
from itertools import islice

from flask import Response, redirect, request
from werkzeug.wrappers import Response as Redirect

from kappaloop.core.period import milliseconds
from kappaloop.display.text import one_line
from kappaloop.store.store import Store
from kappaloop.workflows.browse.judges import belief_in
from kappaloop.workflows.browse.listing import Listing
from kappaloop.workflows.dashboard.page import when
from kappaloop.workflows.view.address import SHOWS, address, filter_in
from kappaloop.workflows.view.site import Site, page
from kappaloop.workflows.workspace import Workspace

PAGE_SIZE = 50


def runs(site: Site) -> Response:
    """A page starts at an id and counts no further, so that it costs the same in a store of any size."""
    after, before = request.args.get("after"), request.args.get("before")
    with site.opened() as (workspace, store):
        listing = _listing(site, workspace, store)
        found = list(islice(listing.runs(after=after, before=before), PAGE_SIZE + 1))
        notes = listing.notes
    has_more = len(found) > PAGE_SIZE
    shown = found[:PAGE_SIZE][:: -1 if before else 1]
    return page(
        "runs.html",
        title="Runs",
        runs=shown,
        has_previous=bool(shown and (has_more if before else after)),
        has_next=bool(shown and (before or has_more)),
        judges=listing.judges,
        names=[(name, name) for name in listing.names],
        belief=belief_in,
        notes=notes,
        shows=SHOWS,
        milliseconds=milliseconds,
        one_line=one_line,
        when=when,
    )


def neighbour(site: Site) -> Redirect:
    """Go to the list's run after or before an id. Past either end is the list itself."""
    query = request.args
    with site.opened() as (workspace, store):
        run = next(_listing(site, workspace, store).runs(after=query.get("after"), before=query.get("before")), None)
    return redirect(address("/run", query, id=run.id) if run else address("/", query))


def _listing(site: Site, workspace: Workspace, store: Store) -> Listing:
    beside = request.args.get("beside")
    wanted = replace(filter_in(request.args), same_task_as=store.trace(beside) if beside else None)
    return Listing(workspace, store, wanted, reveal=site.reveal and wanted.needs_labels)
