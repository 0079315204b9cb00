"""Keeping a project's tasks free of duplicates, and sending new ones in pieces."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from kappaloop.annotation.studio.client import Studio

_TASKS_AT_ONCE = 2000
_BYTES_AT_ONCE = 20_000_000


def questions_on_server(studio: Studio, project: int) -> tuple[dict[str, set[str]], int]:
    """The questions that the project asks about each item, and its number of tasks.

    A task that only repeats others is deleted, unless somebody has worked on it.
    """
    held = defaultdict[str, set[str]](set)
    count = 0
    listed = [
        (not is_worked_on, task, str(data.get("item")), set(str(data.get("asks", "")).split()))
        for task, data, is_worked_on in studio.task_fields(project)
    ]
    for is_untouched, task, item, asks in sorted(listed, key=lambda entry: entry[:2]):
        if is_untouched and asks and asks <= held[item]:
            studio.delete_task(task)
        else:
            held[item] |= asks
            count += 1
    return held, count


def batches(tasks: Iterable[dict[str, Any]]) -> Iterator[list[dict[str, Any]]]:
    batch: list[dict[str, Any]] = []
    size = 0
    for task in tasks:
        length = len(json.dumps(task))
        if batch and (len(batch) == _TASKS_AT_ONCE or size + length > _BYTES_AT_ONCE):
            yield batch
            batch = []
            size = 0
        batch.append(task)
        size += length
    if batch:
        yield batch
