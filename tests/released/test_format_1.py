"""The first release wrote these files, from six runs whose scores and labels are known by construction."""

import sqlite3
from contextlib import closing
from pathlib import Path

from kappaloop import CalibratedJudge
from kappaloop.store.store import open_store
from kappaloop.workflows.saved_judge.file import read_calibration
from tests.support.records import trace

RELEASED = Path(__file__).with_name("format_1")


def test_its_store_opens_whole_and_takes_the_new_commands(cli, server, asking):
    with closing(sqlite3.connect("old.db")) as connection:
        connection.executescript((RELEASED / "store.sql").read_text())
    (judge,) = cli("calibrate --store old.db --json").json["judges"]
    assert (judge["n"], judge["sample"], judge["threshold"], judge["position_bias"]["n"]) == (6, 1, 4, 6)
    with open_store(Path("old.db")) as store:
        assert list(store.traces()) == [trace(f"t{number}") for number in range(6)]
    assert [probe["n"] for probe in asking("probe --store old.db").json["judges"][0]["probes"]] == [6] * 4


def test_its_calibration_file_loads_unedited_and_judges(server):
    assert not read_calibration(RELEASED / "calibration.json").edited
    judge = CalibratedJudge.load(RELEASED / "calibration.json", api_base=server.url, allow_untrusted=True)
    assert (judge.threshold, judge(trace()).passed, judge.evidence.pairwise_bias) == (4, True, None)
