"""Commands that change the samples at the same time."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

from kappaloop.store.store import Store, open_store
from kappaloop.workflows.label.sample import draw_round
from kappaloop.workflows.workspace import Workspace
from tests.support.study import write_study


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.slow)])
def location(request):
    return request.getfixturevalue("database") if request.param == "postgres" else "own.db"


def test_two_draws_at_once_give_two_rounds(sweep, location, monkeypatch):
    write_study([None] * 12)
    sweep(f"--judge plan_quality --store {location}")
    workspace = Workspace.at(Path(), store=location)
    both_have_read, put_sample = threading.Barrier(2), Store.put_sample

    def put_as_late_as_possible(store, sample):
        with suppress(threading.BrokenBarrierError):
            both_have_read.wait(timeout=1)
        put_sample(store, sample)

    monkeypatch.setattr(Store, "put_sample", put_as_late_as_possible)
    with ThreadPoolExecutor() as pool:
        drawn = list(pool.map(lambda _: draw_round(workspace, size=4), range(2)))
    assert sorted(each.sample.rounds for each in drawn) == [(4,), (4, 8)]
    with open_store(workspace.store_path) as store:
        assert [sample.rounds for sample in store.samples()] == [(4, 8)]
