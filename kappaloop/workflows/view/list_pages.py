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
from kappaloop.workflows.calibrate.facts import KAPPA_SCALE
from kappaloop.workflows.dashboard.page import when
from kappaloop.workflows.kinds.picking import kind_names, picker_of
from kappaloop.workflows.view.address import SHOWS, address, filter_in
from kappaloop.workflows.view.conclusions import list_conclusion
from kappaloop.workflows.view.site import Site, page
from kappaloop.workflows.workspace import Workspace

PAGE_SIZE = 50
MOST_COUNTED = 1000


def runs(site: Site) -> Response:
    """A page starts at an id and its count stops early, so that it costs the same in a store of any size."""
    after, before = request.args.get("after"), request.args.get("before")
    with site.opened() as (workspace, store):
        listing = _listing(site, workspace, store)
        found = list(listing.runs(PAGE_SIZE + 1, most_counted=MOST_COUNTED))
        counts, notes = listing.counts, listing.notes
        if after or before:
            found = list(islice(listing.runs(after=after, before=before), PAGE_SIZE + 1))
    has_more = len(found) > PAGE_SIZE
    shown = found[:PAGE_SIZE][:: -1 if before else 1]
    return page(
        "runs.html",
        title="Runs",
        conclusion=list_conclusion(filter_in(request.args), counts, reveal=site.reveal),
        runs=shown,
        kinds=[(name, name) for name in kind_names(workspace)],
        kappa_scale=KAPPA_SCALE,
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
    beside, kind = request.args.get("beside"), request.args.get("kind")
    wanted = replace(
        filter_in(request.args),
        same_task_as=store.trace(beside) if beside else None,
        pick_ids=picker_of(workspace, store, kind) if kind else None,
    )
    return Listing(workspace, store, wanted, reveal=site.reveal and wanted.needs_labels)
