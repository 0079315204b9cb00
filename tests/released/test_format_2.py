"""The last release before process metrics wrote these files, from six runs whose labels are known by construction."""

import sqlite3
from contextlib import closing
from pathlib import Path

from kappaloop import CalibratedJudge, history
from kappaloop.workflows.saved_judge.file import read_calibration
from tests.support.records import trace

RELEASED = Path(__file__).with_name("format_2")


def test_its_store_opens_whole_and_its_runs_enter_the_history(cli):
    with closing(sqlite3.connect("old.db")) as connection:
        connection.executescript((RELEASED / "store.sql").read_text())
    (judge,) = cli("calibrate --store old.db --json").json["judges"]
    assert (judge["n"], judge["threshold"], [probe["n"] for probe in judge["probes"]]) == (6, 4, [2] * 4)
    assert list(history("judge.plan_quality", store="old.db").daily["value"]) == [1, 0, 1, 0, 1, 0]


def test_its_calibration_file_loads_unedited_and_judges(server):
    assert not read_calibration(RELEASED / "calibration.json").edited
    judge = CalibratedJudge.load(RELEASED / "calibration.json", api_base=server.url, allow_untrusted=True)
    assert (judge.threshold, judge(trace()).passed) == (4, True)
