import json

import pandas as pd
import pytest

from kappaloop import InputError, Project
from tests.support.records import record, write, write_records
from tests.support.study import stored_answers

BOTH = [("a", "plan_quality", "first", "4"), ("b", "plan_quality", "first", "fail")]
LINES = (
    '{"trace_id": "a", "judge": "plan_quality", "annotator": "first", "score": 4.0}\n\n'
    '{"Trace ID": "b", "judge": "plan_quality", "annotator": "First", "score": false, "comment": null}\n'
)


@pytest.fixture(autouse=True)
def _swept(sweep):
    write_records([record("a", review={"plan": "Good"}), record("b", review={"plan": "Bad"}), record("7")])
    sweep("--judge plan_quality")


def stored():
    return sorted((each.trace_id, each.judge, each.annotator, each.said) for each in stored_answers())


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("labels.jsonl", LINES, ""),
        ("labels.txt", LINES.replace("\n", "\r\n").encode("utf-16"), ""),
        ("labels.json", json.dumps([json.loads(line) for line in LINES.split("\n\n")], indent=2), ""),
        ("wide.csv", "trace_id,annotator,Plan Quality,notes\na,first,4,\nb,first,no,\n7,first,,\n", ""),
        (
            "wide.jsonl",
            '{"trace_id": "a", "plan_quality": 4}\n{"trace_id": "b", "plan_quality": "no"}',
            "--annotator first",
        ),
        (
            "own.csv",
            "Run;Question;By;Outcome\na;plan_quality;first;GOOD\nb;plan_quality;first;0.0\n",
            "--field trace_id=run --field judge=question --field annotator=by --field score=outcome "
            "--word good=4 --word 0=fail",
        ),
        (
            "nested.jsonl",
            '{"run": {"id": "a"}, "marks": [{"plan": 4}]}\n{"run": {"id": "b"}, "marks": [{"plan": "fail"}]}',
            "--field trace_id=run.id --human plan_quality=marks.0.plan --annotator first",
        ),
        (
            "runs.jsonl",
            None,
            "--from-traces --human plan_quality=review.plan --word Good=4 --word Bad=fail --annotator first",
        ),
    ],
)
def test_every_layout_gives_the_same_labels(cli, name, content, options):
    if content:
        write(name, content)
    cli("labels import", name, options, "--json").shows(imported=2)
    assert stored() == BOTH


def test_a_column_for_each_question_or_for_each_annotator(cli):
    write("wide.jsonl", '{"trace_id": 7, "plan_quality": 2, "argument_correctness": "no", "wrong_calls": [1]}')
    assert "as questions: argument_correctness, plan_quality." in cli("labels import wide.jsonl --annotator first").out
    write("raters.csv", "trace_id,rater 1,rater 2\na,5,3\n")
    cli("labels import raters.csv --human 'plan_quality=rater 1' --human 'plan_quality=rater 2'")
    assert stored() == [
        ("7", "argument_correctness", "first", "fail (calls 1)"),
        ("7", "plan_quality", "first", "2"),
        ("a", "plan_quality", "rater 1", "5"),
        ("a", "plan_quality", "rater 2", "3"),
    ]


def test_a_label_is_found_in_the_spans_of_a_run(cli, sweep):
    attributes = {"openinference.span.kind": "LLM", "input.value": "Hello?", "output.value": "Hello.", "review": "yes"}
    write_records([{"name": "chat", "context": {"trace_id": "ab12", "span_id": "01"}, "attributes": attributes}])
    sweep("--judge reasoning_coherence")
    cli("labels import runs.jsonl --from-traces --human reasoning_coherence=attributes.review --annotator first")
    assert stored() == [("ab12", "reasoning_coherence", "first", "pass")]


@pytest.mark.parametrize(
    ("name", "content", "options", "message"),
    [
        ("l.csv", "run,plan\na,4\n", "", "give them with --field FIELD=COLUMN or --human JUDGE=COLUMN"),
        (
            "l.csv",
            "trace_id,plan\na,4\nb,Great\n",
            "--human plan_quality=plan",
            "line 3, column 'plan': 'Great' is off",
        ),
        ("l.csv", "trace_id,plan\na,4\n", "--human plan_qualty=plan", "Did you mean 'plan_quality'?"),
        ("l.csv", "trace_id,plan\na,4\n", "--human plan", "as in --human plan_quality=rating"),
        ("l.csv", "trace_id,plan\na,4\n", "--field run=trace_id", "a label has no field 'run'"),
        ("l.csv", "trace_id,plan_quality\na,4\n", "--field comment=why", "no column"),
        ("l.csv", "trace_id,plan\na,4\n", "--word 1=pass --word 1.0=fail", "given twice"),
        ("l.jsonl", LINES + '{"trace_id": "7", "sco', "", "l.jsonl, line 4, column 19: not valid JSON"),
        ("l.jsonl", LINES.replace("4.0", '{"plan": 4}'), "", "l.jsonl, line 1, column 'score'"),
        ("l.jsonl", LINES + "4\n", "", "line 4: expected a JSON object"),
        ("l.jsonl", "# labels\n" + LINES, "", "line 1, column 1: not valid JSON (Expecting value). Repair or remove"),
        ("l.jsonl", "\n", "", "l.jsonl is empty"),
        ("runs.jsonl.gz", b"\x1f\x8b", "", "pass --from-traces"),
        ("runs.jsonl", None, "--from-traces", "Pass --human JUDGE=PATH"),
        ("runs.jsonl", None, "--from-traces --human plan_quality=review.plna", "no run has a value at 'review.plna'"),
        ("runs.jsonl", None, "--from-traces --human plan_quality=review.plan", "line 1, column 'review.plan': 'Good'"),
    ],
)
def test_a_layout_that_does_not_fit_is_refused_with_its_place(cli, name, content, options, message):
    if content:
        write(name, content)
    assert message in " ".join(cli("labels import", name, options, "--annotator first", expect=2).err.split())
    assert stored() == []


def test_a_data_frame_takes_the_same_mapping():
    project = Project()
    frame = pd.DataFrame({"plan": [1, 0]}, index=pd.Index(["a", "b"], name="run"))
    with pytest.raises(InputError, match=r'no column .trace_id.*fields=\{"FIELD": COLUMN\}'):
        project.import_labels(frame)
    mapping = {"fields": {"trace_id": "run"}, "annotator": "first", "words": {1: 4, 0: "fail"}}
    assert project.import_labels(frame, human={"plan_quality": "plan"}, **mapping).imported == 2
    assert project.import_labels(frame.rename(columns={"plan": "plan_quality"}), **mapping).already_stored == 2
    assert stored() == BOTH


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("wide.csv", "trace_id,annotator,plan_quality\na,rôle 1,4\n"),
        ("wide.jsonl", '{"trace_id": "a", "annotator": "rôle 1", "plan_quality": 4}\n'),
    ],
)
def test_a_file_in_windows_1252_is_warned_of(name, text):
    write(name, text.encode("cp1252"))
    with pytest.warns(UserWarning, match="was read as Windows-1252.*rôle 1"):
        Project().import_labels(name)
    assert stored() == [("a", "plan_quality", "rôle 1", "4")]


def test_a_label_on_one_turn_of_a_joined_run_is_refused_with_the_run_that_holds_it(cli, sweep):
    turns = [
        {"id": f"turn-{at}", "session": "chat", "input": f"Is claim {at} open?", "output": "Yes.", "review": "pass"}
        | {"started_at": f"2026-03-01T09:0{at}:00Z"}
        for at in (1, 2)
    ]
    write_records(turns)
    sweep("--judge reasoning_coherence --join-sessions")
    command = "labels import runs.jsonl --from-traces --human reasoning_coherence=review --annotator first"
    assert "'turn-1' is one turn of the run 'chat'" in cli(command, expect=2).err
    assert stored() == []

    sweep("--judge reasoning_coherence --no-join-sessions --store turns.db")
    cli(command, "--store turns.db --json").shows(imported=2)
