"""A stored trace that is replaced by a new reading of its record, or by another run."""

import csv
from dataclasses import replace
from pathlib import Path

import pytest

from kappaloop import Project, load_traces
from kappaloop.core.lessons import Lessons, Teaching
from kappaloop.core.trace import Plan
from kappaloop.store.location import DEFAULT_STORE
from kappaloop.store.store import open_store
from tests.support.records import record, write, write_records

JUDGES = {"plan_quality", "plan_adherence", "reasoning_coherence", "argument_correctness"}


def with_a_cut_plan(trace):
    return replace(trace, plan=Plan(text="1. Read the claim"))


def with_a_doubled_call(trace):
    return replace(trace, steps=(trace.steps[0], *trace.steps))


@pytest.fixture
def labelled(cli, server):
    """Store and label a misreading of runs.jsonl, as an earlier release could have."""

    def labelled(misread, *, knows_record=True):
        trace = misread(load_traces(write_records([record("a")]))[0])
        trace = trace if knows_record else replace(trace, record_hash=None)
        Project(api_base=server.url).sweep([trace], models="openai/judge")
        cli("sample --size 1")
        cli("labels export sheet.csv")
        with Path("sheet.csv").open(encoding="utf-8-sig", newline="") as file:
            rows = [
                row | {"score": "pass", "annotator": "script"} if row["judge"] else row for row in csv.DictReader(file)
            ]
        with Path("sheet.csv").open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
        cli("labels import sheet.csv --json").shows(imported=4)
        return trace

    return labelled


def counting():
    return set(Project().labels().judge)


@pytest.mark.parametrize("knows_record", [True, False])
@pytest.mark.parametrize(
    ("misread", "set_aside"),
    [(with_a_cut_plan, {"plan_quality", "plan_adherence"}), (with_a_doubled_call, {"argument_correctness"})],
)
def test_a_new_reading_keeps_the_labels_that_still_hold(cli, sweep, labelled, misread, set_aside, knows_record):
    labelled(misread, knows_record=knows_record)
    assert "A likely cause is an upgrade" in " ".join(sweep(expect=2).err.split())
    counts = {
        "new_readings": 1,
        "different_runs": 0,
        "labels_kept": 4 - len(set_aside),
        "labels_set_aside": len(set_aside),
    }
    sweep("--replace --dry-run").shows(replaced=counts)
    assert counting() == JUDGES
    sweep("--replace").shows(replaced=counts)
    assert counting() == JUDGES - set_aside
    assert set(Project().labels()["sample"]) == {1}
    # The sheet still finds its trace, and its answers about the old reading stay aside.
    cli("labels import sheet.csv")
    assert counting() == JUDGES - set_aside
    with open_store(DEFAULT_STORE) as store:
        assert len(store.answers()) == 4


@pytest.mark.parametrize("knows_record", [True, False])
@pytest.mark.parametrize("other", [{"output": "closed"}, {"arguments": [{"id": 8}]}, {"arguments": [{"id": 7}] * 2}])
def test_another_run_takes_over_no_label(sweep, labelled, other, knows_record):
    labelled(lambda trace: trace, knows_record=knows_record)
    write_records([record("a", **other)])
    assert ("upgrade" in sweep(expect=2).err) != knows_record
    sweep("--replace").shows(replaced={"new_readings": 0, "different_runs": 1, "labels_kept": 0, "labels_set_aside": 4})
    assert counting() == set()


def test_a_judge_that_learnt_from_a_run_still_has_under_its_new_reading(sweep, labelled):
    old = labelled(with_a_cut_plan)
    with open_store(DEFAULT_STORE) as store:
        store.put_teaching(Teaching(judge="reasoning_coherence", lessons=Lessons(id="l1"), seen=(old.hash,)))
    sweep("--replace")
    with open_store(DEFAULT_STORE) as store:
        assert set(store.teachings()["l1"].seen) == {old.hash, load_traces("runs.jsonl")[0].hash}


def test_calibration_says_which_runs_the_sample_no_longer_covers(cli, sweep, server):
    first, *others = load_traces(write_records(record(name) for name in "abc"))
    Project(api_base=server.url).sweep([with_a_cut_plan(first), *others], judges="plan_quality", models="openai/judge")
    cli("sample --size 3")
    rows = "".join(f"{name},plan_quality,5,script\n" for name in "abc")
    cli("labels import", write("labels.csv", f"trace_id,judge,score,annotator\n{rows}"))
    sweep("--judge plan_quality --replace")
    notes = cli("calibrate --json", expect=None).json["judges"][0]["notes"]
    assert "Runs that these figures do not cover, as they were read anew (run `kappaloop sample --new`): 1." in notes
