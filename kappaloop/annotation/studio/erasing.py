"""Deleting tasks from Label Studio, and the copies of them that its server keeps."""

import sqlite3
from collections.abc import Callable, Container
from contextlib import closing
from pathlib import Path

from kappaloop.annotation.studio.client import Studio
from kappaloop.core.errors import StudioError

_LOCK_WAIT_SECONDS = 30


def delete_tasks(studio: Studio, project: int, items: Container[str], on_status: Callable[[str], None]) -> int:
    """Delete these items' tasks, with their annotations and drafts, and return how many there were."""
    # Listed first, since a deletion shifts the pages.
    tasks = [task for task, data, *_ in studio.task_fields(project) if str(data.get("item")) in items]
    for done, task in enumerate(tasks):
        on_status(f"Deleting tasks from project {project}: {done:,} of {len(tasks):,}")
        studio.delete_task(task)
    return len(tasks)


def scrub_server(folder: Path) -> None:
    """Take deleted tasks out of the files of the project's own server, which may be running."""
    data = folder / "data"
    # It logs every export, and so every pull, as a full copy of the project, and never reads these again.
    for copy in data.glob("export/project-*.json"):
        copy.unlink(missing_ok=True)
    database = data / "label_studio.sqlite3"
    if not database.exists():
        return
    try:
        with closing(sqlite3.connect(database, timeout=_LOCK_WAIT_SECONDS)) as connection:
            connection.execute("VACUUM")
    except sqlite3.Error as error:
        raise StudioError(f"{database} could not be rewritten ({error}). Check the disk, and run this again.") from None
