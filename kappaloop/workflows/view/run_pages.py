"""The pages of one run, of two side by side, and of the prompt that a judge was sent."""

from flask import Response, request
from markupsafe import Markup
from werkzeug.datastructures import MultiDict

from kappaloop.core.errors import InputError
from kappaloop.display.text import interval
from kappaloop.judges.job import Job
from kappaloop.store.store import Store
from kappaloop.workflows.browse.drawing import drawing_of
from kappaloop.workflows.browse.judges import Bench
from kappaloop.workflows.browse.run import ShownRun, read_run
from kappaloop.workflows.kinds.failures import Assignment, kinds_of
from kappaloop.workflows.swept import JudgedTraces
from kappaloop.workflows.view.address import address, filter_in
from kappaloop.workflows.view.conclusions import pair_conclusion, run_conclusion
from kappaloop.workflows.view.site import TEMPLATES, Site, page
from kappaloop.workflows.workspace import Workspace


def run(site: Site) -> Response:
    with site.opened() as (workspace, store):
        shown = _read(site, workspace, store, request.args.get("id", ""))
        panel = TEMPLATES.get_template("labelling.html").render(
            run=shown,
            kind=_kind_of(workspace, store, shown.trace.id),
            rubrics={opinion.judge.name: opinion.judge.judge.rubric for opinion in shown.opinions},
            is_read_only=store.is_read_only,
            to=lambda path, **changes: address(path, request.args, id=shown.trace.id, **changes),
        )
    trace = shown.trace
    return page(
        "run.html",
        title=trace.id,
        run=shown,
        conclusion=run_conclusion(shown),
        drawing=drawing_of(shown, beside_verdict=_beliefs(shown), extra=Markup(panel)),
        same_task=address("/", MultiDict(), beside=trace.id, labels=request.args.get("labels")),
    )


def pair(site: Site) -> Response:
    with site.opened() as (workspace, store):
        shown = [_read(site, workspace, store, request.args.get(name, "")) for name in ("beside", "id")]
    sides = [
        (each, run_conclusion(each), drawing_of(each, anchor=anchor, beside_verdict=_beliefs(each)))
        for each, anchor in zip(shown, ("left", "right"), strict=True)
    ]
    return page("pair.html", title="Two runs", conclusion=pair_conclusion(*shown), sides=sides)


def prompt(site: Site) -> Response:
    """Build a judge's first request on a run again, by the code that sent it."""
    trace_id, version = request.args.get("id", ""), request.args.get("of")
    with site.opened() as (workspace, store):
        bench = Bench.of(workspace, store)
        members = (member for saved in bench.judges for member in saved.rule.members)
        judge = next((each for each in members if each.fingerprint == version), None)
        trace = JudgedTraces(store).get(trace_id) if judge and judge.plan_finder else store.trace(trace_id)
    if judge is None or trace is None:
        raise InputError("The store has no such run or version of a judge. Open the prompt from a run's page.")
    hides_more = set(bench.redact) != set(judge.settings.redact)
    if hides_more:
        judge = judge.changed(settings=judge.settings.model_copy(update={"redact": tuple(bench.redact)}))
    job = Job(judge, trace).redacted()
    prompts = [job.prompt(text, part) for part, text in job.transcripts()] if job.needs_model else []
    title = f"The prompt of {judge.name}"
    return page("prompt.html", title=title, trace_id=trace_id, job=job, prompts=prompts, hides_more=hides_more)


def _read(site: Site, workspace: Workspace, store: Store, trace_id: str) -> ShownRun:
    """Showing labels spends them, so they wait until the reader has asked for some."""
    is_asked = site.reveal or bool(request.args.get("labels")) or filter_in(request.args).needs_labels
    return read_run(workspace, store, trace_id, with_labels=is_asked, reveal=site.reveal)


def _kind_of(workspace: Workspace, store: Store, trace_id: str) -> Assignment | None:
    """A list of kinds that is out of date must not keep a run from being read. `kappaloop kinds` names its fault."""
    try:
        return kinds_of(workspace, store, [trace_id]).get(trace_id)
    except InputError:
        return None


def _beliefs(run: ShownRun) -> dict[str, Markup]:
    template = TEMPLATES.get_template("belief.html")
    return {
        each.judge.fingerprint: Markup(template.render(opinion=each, trace_id=run.trace.id, interval=interval))
        for each in run.opinions
    }
