"""What commit 865bae6 offered and wrote. Its `--json` keys are held by tests/pinned, and by tests/studio.

The store has 24 runs whose labels are known by construction, and a finding that the judge's model has changed.
"""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from kappaloop import CalibratedJudge
from tests.support import surface
from tests.support.production import judging, runs
from tests.support.records import trace, write_records

RELEASED = Path(__file__).with_name("format_3")


@pytest.fixture
def released_project():
    shutil.copy(RELEASED / "kappaloop.yaml", "kappaloop.yaml")
    Path("calibration").mkdir()
    shutil.copy(RELEASED / "calibration.json", "calibration/plan_quality.json")
    with closing(sqlite3.connect("old.db")) as connection:
        connection.executescript((RELEASED / "store.sql").read_text())


def test_every_released_flag_is_still_there_with_its_default():
    today = surface.flags()
    for command, released in json.loads((RELEASED / "flags.json").read_text()).items():
        assert set(released) - set(today[command]) == set(), command
        assert not any("required" in flag for flag in set(today[command]) - set(released)), command


def test_every_released_signature_still_takes_the_same_calls():
    today = surface.signatures()
    for name, released in json.loads((RELEASED / "signatures.json").read_text()).items():
        assert name in today
        if released is not None:
            added = [parameter for parameter in today[name] if parameter not in released]
            assert [parameter for parameter in today[name] if parameter in released] == released, name
            assert all("keyword-only, default" in parameter for parameter in added), name


@pytest.mark.usefixtures("released_project")
def test_its_config_and_store_give_the_calibration_file_that_it_wrote(cli):
    (judge,) = cli("calibrate --json").json["judges"]
    written, released = (
        json.loads(path.read_text()) for path in (Path("calibration/plan_quality.json"), RELEASED / "calibration.json")
    )
    assert (judge["n"], judge["sample"], [probe["n"] for probe in judge["probes"]]) == (24, 1, [2] * 4)
    assert {each["key"] for each in judge["slices"]} >= {"region"}
    assert written["members"] == released["members"]
    assert written["evidence"]["confusion"] == released["evidence"]["confusion"]
    assert written["evidence"]["kappa"]["low"] == pytest.approx(released["evidence"]["kappa"]["low"])
    assert len(cli("metrics --json").json["traces"]) == 24


@pytest.mark.usefixtures("released_project")
def test_its_finding_that_the_judge_changed_still_stops_the_gate(cli, server):
    server.answer = judging()
    write_records(runs("new", 12, 0, on=2))
    assert [each["kind"] for each in cli("incidents list --json").json["incidents"]] == ["judge"]
    refused = cli(f"check runs.jsonl --min-pass-rate 0.1 --api-base {server.url}", expect=2)
    assert "its model has changed" in refused.err


def test_its_calibration_file_loads_as_trusted_and_judges(server):
    judge = CalibratedJudge.load(RELEASED / "calibration.json", api_base=server.url)
    assert (judge.threshold, judge(trace()).passed) == (4, True)
