"""Runs with a word of their own in every field, so that a search of a store's bytes tells whose text it holds."""

import json
import re
from pathlib import Path

from sqlalchemy import select

from kappaloop.store import tables
from kappaloop.store.location import locate
from kappaloop.store.store import open_store
from tests.support.model_server import filled, says
from tests.support.records import record, write, write_records

STORE = ".kappaloop/store.db"


def word(number):
    return f"zq{number:03}qz"


def run(number, **extras):
    """Runs come two to a task, a day apart. Every fourth is of the customer acme."""
    own = word(number)
    facts = {
        "group": f"task-{number // 2}",
        "started_at": f"2026-01-{1 + number % 28:02}T00:00:00Z",
        "metadata": {"customer": "other" if number % 4 else "acme", "account": own},
    }
    return record(own, task=f"Refund {own}.", arguments=({"id": own},), output=f"Found {own}.", **facts | extras)


def quoting(request):
    """A judge whose reason quotes the run."""
    words = sorted(set(re.findall(r"zq\d+qz", request.prompt)))
    if "plan" in request.schema["properties"]:
        return says({"plan": re.search(r"I mean to .*?\.", request.prompt)[0]})
    pick = sum(int(each[2:5]) for each in words)
    verdict = filled(request.schema, request.prompt, lambda options: options[pick % len(options)])
    return says(verdict | {"reason": " ".join(words)})


def write_runs(count):
    write_records(map(run, range(count)))


def write_labels(numbers):
    rows = (f"{word(n)},plan_quality,by-construction,{2 if n % 3 else 5},About {word(n)}.\n" for n in numbers)
    return write("labels.csv", "trace_id,judge,annotator,score,comment\n" + "".join(rows))


def bytes_of(folder=".kappaloop"):
    return b"".join(path.read_bytes() for path in Path(folder).rglob("*") if path.is_file())


def numbers_in(content):
    return {int(each) for each in re.findall(rb"zq(\d+)qz", content)}


def opened(location=STORE):
    return open_store(locate(location, Path()))


def rows_of(location=STORE):
    with opened(location) as store, store.engine.connect() as connection:
        return {
            name: sorted(json.dumps(list(row)) for row in connection.execute(select(table)))
            for name, table in tables.metadata.tables.items()
        }
