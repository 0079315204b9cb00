"""People's marks on steps, from files, sheets and corrections."""

import csv
from pathlib import Path

import pandas as pd
import pytest

from kappaloop import Project
from tests.support.model_server import says
from tests.support.records import agent, record, result, user, write, write_records
from tests.support.study import stored_labels

# The agent's steps 1, 2 and 4 are the messages 2, 5 and 7.
MESSAGES = [
    {"role": "system", "content": "Be brief."},
    user("Handle the claim."),
    agent(None, ("c", "get_claim", {"id": 7})),
    result("c", "open"),
    agent(""),
    agent("Shall I close it?"),
    user("No."),
    agent("It is closed."),
]


@pytest.fixture(autouse=True)
def _swept(sweep, server):
    write_records([record("a", messages=MESSAGES), {"id": "b", "input": "Hello?", "output": "Go away."}])
    server.answer = lambda _: says({"reason": "Sound.", "wrong": [], "decisive": None})
    sweep("--judge step_correctness")


def table(columns, *rows):
    lines = [f"judge,annotator,trace_id,{columns}", *(f"step_correctness,first,{row}" for row in rows)]
    return write("labels.csv", "\n".join(lines))


def stored():
    return {each.trace_id: (each.passed, each.wrong_steps, each.decisive_step) for each in stored_labels()}


@pytest.mark.parametrize(
    ("columns", "rows", "label"),
    [
        ("score,wrong_steps,decisive_step", ['a,fail,"4, 2",4.0'], (False, (2, 4), 4)),
        ("score,wrong_steps,decisive_step", ["a,,2,4"], (False, (2, 4), 4)),
        ("wrong_steps,decisive_step", ["a,Steps 1 and 2,#4"], (False, (1, 2, 4), 4)),
        ("wrong_steps", ["a,2 - 4"], (False, (2, 4), None)),
        ("wrong_messages", ["a,2-5"], (False, (1, 2), None)),
        ("score,wrong_steps,decisive_step", ["a,pass,None,-"], (True, (), None)),
        ("wrong_steps", ["a,[1]"], (False, (1,), None)),
        ("score,wrong_steps", ["a,fail,"], (False, (), None)),
        ("score,wrong_steps", ["a,correct,[]"], (True, (), None)),
        ("wrong_messages,decisive_message", ["a,2 7,5"], (False, (1, 2, 4), 2)),
        ("step,score,decisive_step", ["a,4,fail,4", "a,1,pass,", "a,2,0,"], (False, (2, 4), 4)),
        ("step,score", ["a,1,1", "a,2,1", "a,4,1", "a,4,1"], (True, (), None)),
        ("step,score", ["a,1,1", "a,2,1", "a,4,cannot tell"], None),
    ],
)
def test_steps_are_named_by_number_by_message_or_row_by_row(cli, columns, rows, label):
    cli("labels import", table(columns, *rows))
    assert stored() == ({"a": label} if label else {})


@pytest.mark.parametrize(
    ("columns", "rows", "problem"),
    [
        ("wrong_steps", ["a,3"], "line 2, column 'wrong_steps': '3' names no step of the agent's. In this run those"),
        ("wrong_steps", ["b,1", "a,1 5"], "line 3, column 'wrong_steps': '1 5' names no step"),
        ("wrong_steps", ["a,2-3"], "'2-3' names no step"),
        ("wrong_steps", ["a,4-2"], "'4-2' is not a list of numbers"),
        ("wrong_steps", ["a,02-Apr"], "'02-Apr' is not a list of numbers"),
        ("wrong_steps", ["a,call 1"], "'call 1' is not a list of numbers"),
        ("score,decisive_step", ["a,pass,2"], "column 'decisive_step': a trace with a wrong step cannot pass"),
        ("decisive_step,decisive_message", ["a,1,7"], "only one step can be decisive, not 1, 4"),
        ("wrong_messages", ["a,4"], "Counting from 0, those are 2, 5, 7"),
        ("wrong_messages", ["b,1"], "the positions of this run's messages are not known"),
        ("step,score", ["a,3,fail"], "line 2, column 'step': '3' names no step"),
        ("step,score", ["a,1,fail", "a,1,pass"], "line 3, column 'score': first labels step 1 differently"),
        ("step,score", ["a,1,fail", "a,,pass"], "this labels the whole run, and line 2 one of its steps"),
    ],
)
def test_a_bad_mark_names_its_row_and_stores_nothing(cli, columns, rows, problem):
    assert problem in " ".join(cli("labels import", table(columns, *rows), expect=2).err.split())
    assert stored() == {}


@pytest.mark.parametrize(("column", "is_noted"), [("decisive_step", True), ("wrong_steps", False)])
def test_decisive_steps_alone_are_said_to_leave_the_others_correct(cli, column, is_noted):
    notes = cli("labels import --json", table(column, "a,2")).json["notes"]
    assert ("all other steps as correct" in str(notes)) == is_noted


def test_marks_are_corrected_saved_and_listed(cli):
    cli("labels import", table("wrong_steps", "a,1"))
    corrected = cli("labels set a --annotator first --wrong-steps 2,4 --decisive-step 2 --json")
    corrected.shows(before="fail (steps 1)", now="fail (steps 2 4, decisive 2)", changed=True)
    assert "has `unit: step`" in cli("labels set a --annotator first --wrong-calls 1", expect=2).err
    cli("labels save saved.jsonl")
    Path(".kappaloop").rename("old")
    cli("labels import saved.jsonl")
    assert (False, (2, 4), 2) in [(each.passed, each.wrong_steps, each.decisive_step) for each in stored_labels()]


def test_the_frame_of_labels_holds_the_marks_that_a_frame_brought():
    given = pd.DataFrame({"trace_id": ["a", "b"], "wrong_steps": [[2, 4], [1]], "decisive_step": [4, None]})
    Project().import_labels(given.assign(judge="step_correctness", annotator="first"))
    labels = Project().labels().sort_values("trace_id")
    assert labels.wrong_steps.tolist() == [[2, 4], [1]]
    assert labels.decisive_step.fillna(0).tolist() == [4, 0]


def test_an_adjudicator_reads_what_each_person_marked(cli):
    cli("sample --size 2")
    cli("labels import", table("wrong_steps,decisive_step", "a,2,4"))
    cli("labels set a --annotator second --score pass --blind")
    cli("labels export rulings.csv --adjudicate")
    assert "fail; wrong steps: 2, 4; decisive step: 4" in Path("rulings.csv").read_text(encoding="utf-8")


def test_a_sheet_numbers_the_steps_and_takes_marks(cli):
    cli("sample --size 2")
    cli("labels export sheet.csv --annotator first")
    with Path("sheet.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert any(row["part"].startswith("Step 4") and row["text"] == "It is closed." for row in rows)
    next(row for row in rows if row["trace_id"] == "a").update(wrong_steps="2", decisive_step="4")
    with Path("sheet.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
    cli("labels import sheet.csv")
    assert stored() == {"a": (False, (2, 4), 4)}
