"""What a lead can change from a run's page."""

from flask import redirect, request
from werkzeug.wrappers import Response

from kappaloop.core.errors import InputError, excerpt
from kappaloop.core.redaction import Redactor
from kappaloop.store.tags import put_tag, remove_tag, tags_on
from kappaloop.workflows.browse.filters import tag_from
from kappaloop.workflows.browse.judges import Bench
from kappaloop.workflows.label.correcting import set_label
from kappaloop.workflows.view.address import address
from kappaloop.workflows.view.site import Site

_LONGEST_TAG = 60


def correct_label(site: Site) -> Response:
    """The page does not repeat the earlier answer, which may be held out."""
    form, trace_id = request.form, request.args.get("id", "")
    score = form.get("score", "")
    set_label(
        site.workspace(),
        trace_id,
        annotator=form.get("annotator", ""),
        judge=form.get("judge"),
        score=None if score == "withdraw" else score,
        withdraw=score == "withdraw",
        wrong_calls=form.get("wrong_calls", ""),
        wrong_steps=form.get("wrong_steps", ""),
        decisive_step=_number(form.get("decisive_step", "").strip()),
        comment=form.get("comment", ""),
        ruling="ruling" in form,
    )
    return redirect(address("/run", request.args, id=trace_id, saved="label"), 303)


def add_tag(site: Site) -> Response:
    tag, trace_id = tag_from(request.form.get("tag", "")), request.args.get("id", "")
    if not 0 < len(tag) <= _LONGEST_TAG:
        raise InputError(f"A tag has from 1 to {_LONGEST_TAG} characters.")
    with site.opened() as (_, store):
        trace = store.trace(trace_id)
        if trace is None:
            raise InputError(f"The store has no run with the id {excerpt(trace_id)}.")
        put_tag(store, trace, tag)
    return redirect(address("/run", request.args, id=trace_id), 303)


def take_off_tag(site: Site) -> Response:
    """The form has the tag as the page showed it, which is redacted."""
    trace_id = request.args.get("id", "")
    with site.opened() as (workspace, store):
        redact = Bench.of(workspace, store).redact
        for tag in tags_on(store, trace_id):
            if Redactor(redact).text(tag) == request.form.get("tag"):
                remove_tag(store, trace_id, tag)
    return redirect(address("/run", request.args, id=trace_id), 303)


def _number(text: str) -> int | None:
    try:
        return int(text) if text else None
    except ValueError:
        raise InputError(f"The decisive step is a step's number, and {excerpt(text)} is none.") from None
