"""Send a sample's open questions to Label Studio."""

import secrets
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from kappaloop.annotation.assignments import second_opinions
from kappaloop.annotation.studio.client import Studio, connect
from kappaloop.annotation.studio.form import label_config
from kappaloop.annotation.studio.link import HOW_TO_START, labelling_link
from kappaloop.annotation.studio.overlap import ask_two_people
from kappaloop.annotation.studio.task_data import task_data
from kappaloop.annotation.studio.tasks import batches, questions_on_server
from kappaloop.core.errors import StudioError
from kappaloop.core.form import Form
from kappaloop.core.progress import OnStatus
from kappaloop.store.store import Store, open_store
from kappaloop.workflows.label.sheet import Handout
from kappaloop.workflows.label.studio import studio_address
from kappaloop.workflows.workspace import Workspace


@dataclass(frozen=True, kw_only=True)
class Pushed:
    """What a push did. `project` and `labelling_url` are None if there was nothing to push and no project yet."""

    pushed: int
    already_there: int
    project: int | None
    labelling_url: str | None
    notes: list[str]


@dataclass(frozen=True, kw_only=True)
class Shipment:
    """The questions to send to one Label Studio project, and how to build that project and its tasks.

    `kind` is the pattern for the project's form, and `config` builds its labelling page. `twice` has the keys of
    the items that need a second label. `questions` names the judges whose questions are open, by item key. `tasks`
    builds the tasks for the questions that the server lacks.
    """

    kind: Form
    config: Callable[[Form], str]
    twice: Collection[str]
    questions: Mapping[str, Sequence[str]]
    tasks: Callable[[Form, Mapping[str, tuple[str, ...]]], Iterable[dict[str, Any]]]


def push(
    workspace: Workspace,
    *,
    adjudicate: bool = False,
    new_project: bool = False,
    queue: bool = False,
    sample_number: int | None = None,
    on_status: OnStatus = lambda text: None,
) -> Pushed:
    """Push a sample's open questions. `adjudicate` pushes the disputed ones, and `queue` uses the queue."""
    with open_store(workspace.store_path, write=True) as store:
        handout = Handout(workspace, store, adjudicate=adjudicate, queue=queue, sample=sample_number)
        sample = handout.sample
        assignments = {each.item.key: each for each in handout.assignments}

        def tasks(form: Form, missing: Mapping[str, tuple[str, ...]]) -> Iterable[dict[str, Any]]:
            wanted = []
            for key, asks in missing.items():
                already_on_server = set(assignments[key].asks) - set(asks)
                wanted.append(assignments[key].without(already_on_server))
            return (task_data(form.key, page, sample.rubrics) for page in handout.pages(wanted))

        shipment = Shipment(
            kind=Form(key="", url="", sample=sample.number, adjudication=adjudicate),
            config=lambda form: label_config(form.key, sample.rubrics, adjudication=adjudicate),
            twice=() if adjudicate else {each.item.key for each in second_opinions(sample, store.answers())},
            questions={key: each.asks for key, each in assignments.items()},
            tasks=tasks,
        )
        pushed = ship(workspace, store, shipment, new_project=new_project, on_status=on_status)
        return replace(pushed, notes=[*pushed.notes, *handout.notes])


def ship(workspace: Workspace, store: Store, shipment: Shipment, *, new_project: bool, on_status: OnStatus) -> Pushed:
    """Add the tasks that the server lacks. The server is asked what it has, so an interrupted push can be run again."""
    form = next((form for form in store.forms() if form.purpose == shipment.kind.purpose and not form.retired), None)
    if form is None and not shipment.questions:
        return Pushed(pushed=0, already_there=0, project=None, labelling_url=None, notes=[])
    with connect(studio_address(workspace)) as studio:
        on_status("Opening the project")
        form, number = _open_project(store, studio, form, shipment, new_project)
        on_server, already_there = questions_on_server(studio, number)
        missing = {}
        for key, asks in shipment.questions.items():
            if lacking := tuple(judge for judge in asks if judge not in on_server.get(key, ())):
                missing[key] = lacking
        sent = 0
        for batch in batches(shipment.tasks(form, missing)):
            on_status(f"Pushing tasks: {sent} of {len(missing)}")
            studio.add_tasks(number, batch)
            sent += len(batch)
        if studio.task_count(number) > already_there + sent:
            # The server was still working on an interrupted push. Listing the tasks again deletes the duplicates.
            questions_on_server(studio, number)
        ask_two_people(studio, number, shipment.twice, on_status)
        link = labelling_link(studio.url, number)
    return Pushed(pushed=sent, already_there=already_there, project=number, labelling_url=link, notes=[HOW_TO_START])


def project_is_gone(form: Form, url: str) -> StudioError:
    """Build the error for a project that is not on the server at `url`."""
    where = "was deleted" if form.url == url else f"is not at {url}; it was pushed to {form.url}"
    flag = ""
    if form.pair_judges:
        flag = " --pairs"
    elif form.adjudication:
        flag = " --adjudicate"
    what = "the pairs" if form.pair_judges else f"sample {form.sample}"
    return StudioError(
        f"Label Studio project {form.project} {where}. The labels already pulled are kept. "
        f"To label the rest of {what} in a new project, run `kappaloop labels push --new-project{flag}`."
    )


def _open_project(
    store: Store, studio: Studio, form: Form | None, shipment: Shipment, new_project: bool
) -> tuple[Form, int]:
    """Find the form's project or create one, and return the stored form with the project's number.

    A project that has gone from the server is replaced only if `new_project` allows it.
    """
    number = studio.find_project(form) if form else None
    if form and form.project is not None and number is None:
        if not new_project:
            raise project_is_gone(form, studio.url)
        store.put_form(replace(form, retired=True))
        form = None
    if form is None:
        # Stored first, so that the project can be found if the reply to its creation is lost.
        form = replace(shipment.kind, key=f"f{secrets.token_hex(6)}", url=studio.url)
        store.put_form(form)
    if number is None:
        number = studio.create_project(form, shipment.config(form))
    form = replace(form, project=number, url=studio.url)
    store.put_form(form)
    return form, number
