"""Deleting forgotten runs' tasks from Label Studio."""

from dataclasses import dataclass, field

from kappaloop.annotation.studio.client import connect
from kappaloop.annotation.studio.erasing import delete_tasks, scrub_server
from kappaloop.core.errors import InputError, StudioError
from kappaloop.core.progress import OnStatus
from kappaloop.store.scrubbing import mark_erased, tasks_to_delete
from kappaloop.store.store import Store
from kappaloop.workflows.label.studio import studio_address
from kappaloop.workflows.workspace import Workspace

_STILL_THERE = "Label Studio may still have tasks of forgotten runs."
_IF_GONE = "If that server is gone for good, add --without-studio."


@dataclass
class TasksDeleted:
    """`unfinished` says what kept tasks from being deleted, and how to finish."""

    count: int = 0
    unfinished: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def delete_waiting_tasks(
    workspace: Workspace, store: Store, *, without_studio: bool, on_status: OnStatus
) -> TasksDeleted:
    """Delete the tasks that wait for it, from this `forget` or an earlier one. Those out of reach go on waiting."""
    result = TasksDeleted()
    waiting = tasks_to_delete(store)
    forms = [form for form in store.forms() if form.key in waiting]
    if not forms:
        return result
    done = []
    try:
        if without_studio:
            done = forms
            urls = ", ".join(dict.fromkeys(form.url for form in forms))
            result.notes.append(f"Any tasks of these runs stay in Label Studio at {urls}, and will not be tried again.")
        else:
            address = studio_address(workspace)
            with connect(address) as studio:
                for form in forms:
                    on_status("Looking for the runs' tasks")
                    project = studio.find_project(form)
                    if project is None and form.url != studio.url:
                        result.unfinished.append(
                            f"{_STILL_THERE} One project was pushed to {form.url}. Set LABEL_STUDIO_URL and "
                            f"LABEL_STUDIO_API_KEY for that server, and run this again. {_IF_GONE}"
                        )
                        continue
                    result.count += delete_tasks(studio, project, waiting[form.key], on_status) if project else 0
                    done.append(form)
            if done and not address.is_local:
                result.notes.append(
                    f"Label Studio at {address.url} keeps a full copy of a project from each pull, in the folder "
                    "`export` of its data. Have its administrator delete those, and vacuum its database."
                )
        on_status("Rewriting Label Studio's files")
        scrub_server(workspace.studio_folder)
    except (InputError, StudioError) as error:
        result.unfinished.append(f"{_STILL_THERE} {error} Running this again then finishes the job. {_IF_GONE}")
        return result
    for form in done:
        mark_erased(store, form.key, waiting[form.key])
    return result
