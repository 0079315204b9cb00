"""Fetch annotators' answers from Label Studio."""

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
    """Make the store's answers match those in every pushed project.

    Deleting an annotation removes its labels, since that is how an answer is withdrawn. Deleting a task or a
    project does not. If a project of the newest sample is gone, the others are pulled before the error is raised.
    """
    with open_store(workspace.store_path, write=True) as store:
        forms = [form for form in store.forms() if form.project is not None and not form.retired]
        if not forms:
            raise InputError("Nothing has been pushed from this store. Run `kappaloop labels push` first.")
        tasks: list[Task] = []
        missing_projects: list[Form] = []
        with connect(studio_address(workspace)) as studio:
            accounts = studio.accounts()
            for form in forms:
                on_status(f"Pulling project {form.project}")
                number = studio.find_project(form)
                if number is None:
                    missing_projects.append(form)
                    continue
                store.put_form(replace(form, accounts={**form.accounts, **accounts}))
                tasks += parse_export(studio.export(number), where=f"The export of project {number}")
        intake = answers_in(tasks, workspace, store)
        result = merge_answers(store, intake, complete_tasks={task_origin(task) for task in tasks})
    # Deleting the projects of earlier samples is ordinary tidying, so it is no error.
    newest_sample = max(form.sample for form in forms)
    if missing_newest := [form for form in missing_projects if form.sample == newest_sample and not form.restored]:
        raise project_is_gone(missing_newest[0], studio.url)
    return result
