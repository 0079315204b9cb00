"""Fetching annotators' answers from Label Studio."""

from dataclasses import replace

from kappaloop.annotation.studio.answers import task_origin
from kappaloop.annotation.studio.client import connect
from kappaloop.annotation.studio.exports import Task, parse_export
from kappaloop.core.errors import InputError
from kappaloop.core.form import Form
from kappaloop.core.progress import OnStatus
from kappaloop.store.store import open_store
from kappaloop.workflows.label.intake import answers_in
from kappaloop.workflows.label.merging import Imported, merge_answers
from kappaloop.workflows.label.push import project_is_gone
from kappaloop.workflows.label.studio import studio_address
from kappaloop.workflows.workspace import Workspace


def pull(workspace: Workspace, *, on_status: OnStatus = lambda text: None) -> Imported:
    """Make the store's answers match every pushed project's.

    A deleted annotation takes its labels along, since that is how an answer is withdrawn. A deleted task or
    project does not. If the newest project is gone, the others are pulled before that is raised.
    """
    with open_store(workspace.store_path) as store:
        forms = [form for form in store.forms() if form.project is not None and not form.retired]
        if not forms:
            raise InputError("Nothing has been pushed from this store. Run `kappaloop labels push` first.")
        tasks: list[Task] = []
        gone: list[Form] = []
        with connect(studio_address(workspace)) as studio:
            accounts = studio.accounts()
            for form in forms:
                on_status(f"Pulling project {form.project}")
                if (number := studio.find_project(form)) is None:
                    gone.append(form)
                    continue
                store.put_form(replace(form, accounts={**form.accounts, **accounts}))
                tasks += parse_export(studio.export(number), where=f"The export of project {number}")
        intake = answers_in(tasks, workspace, store)
        result = merge_answers(store, intake, complete_tasks={task_origin(task) for task in tasks})
    # Deleting the projects of earlier samples is ordinary tidying.
    newest = max(form.sample for form in forms)
    if missed := [form for form in gone if form.sample == newest]:
        raise project_is_gone(missed[0], studio.url)
    return result
