"""Having two people label the tasks that kappaloop chose for it."""

from collections.abc import Callable, Collection

from kappaloop.annotation.studio.client import Studio


def ask_two_people(studio: Studio, project: int, items: Collection[str], on_status: Callable[[str], None]) -> None:
    """Keep the tasks of these items open until two people have answered. Doing it again changes nothing.

    Label Studio's own share cannot do this: it is dealt again at every import, first to the tasks that have an answer.
    """
    if not items:
        return
    studio.drop_own_share(project)
    lacking = [task for task in studio.task_overlaps(project) if task.item in items and task.overlap < 2]
    for done, task in enumerate(lacking):
        on_status(f"Setting tasks aside for a second person: {done} of {len(lacking)}")
        studio.set_overlap(task, 2)
