"""Annotators see the expected answer and metadata that a question's judge sees."""

import csv
import json
from pathlib import Path

import pytest

from kappaloop import define_judge
from kappaloop.annotation.assignments import Assignment
from kappaloop.annotation.reading import page_of
from kappaloop.annotation.studio.task_data import extras_field, pair_task_data, task_data
from kappaloop.core.sample import Item, Member
from tests.support.model_server import says
from tests.support.records import record, trace, write, write_records

EXTRAS = {"expected": "Refund to 555-0100", "metadata": {"tier": "gold 555-0100", "other": "unnamed"}}


@pytest.fixture
def swept_with(sweep, server):
    write("judges/fair.yaml", "question: Fair?\nsees: [task, steps, expected]\nmetadata: [tier]")
    write("judges/polite.yaml", "question: Polite?")
    write("kappaloop.yaml", "settings: {redact: ['555-\\d+']}")
    server.answer = lambda _: says({"reason": "Fine.", "score": 1})

    def swept_with(**changed):
        write_records([record("a", **EXTRAS | changed)])
        sweep("--judge fair --judge polite")

    swept_with()
    return swept_with


def exported(cli, name):
    cli(f"labels export {name} --annotator first")
    with Path(name).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def asked(rows):
    return [row["judge"] for row in rows if row["judge"]]


def test_a_sheet_has_them_redacted_beside_their_question_alone(cli, swept_with):
    cli("sample --size 1")
    rows = exported(cli, "sheet.csv")
    question = next(index for index, row in enumerate(rows) if row["judge"] == "fair")
    shown = [(row["part"], row["text"]) for row in rows[question - 2 : question]]
    assert shown == [("Expected answer", "Refund to [redacted 1]"), ("Metadata: tier", "gold [redacted 1]")]
    assert not any(text in str(rows) for text in ("555-0100", "unnamed"))
    cli("labels set a --judge fair --annotator first --score pass")
    rest = str(exported(cli, "rest.csv"))
    assert not any(text in rest for text in ("Refund", "gold"))


@pytest.mark.parametrize("judge", ["fair", "polite"])
def test_a_task_holds_them_only_if_it_asks_their_question(judge):
    fair = define_judge("fair", question="Fair?", sees=["steps", "expected"], metadata=["tier"])
    rubrics = {"fair": fair.rubric, "polite": define_judge("polite", question="Polite?").rubric}
    item = Item(key="k", member=Member(trace_id="t1", trace_hash="", stratum=0, asks=()), sample=1, round=1)
    run, redact = trace(**EXTRAS), [r"555-\d+"]
    page = page_of(Assignment(item, (judge,)), run, redact, rubrics=rubrics)
    for data in task_data("key", page, rubrics), pair_task_data("key", "k", {judge: rubrics[judge]}, run, run, redact):
        found = [text for text in ("Refund to", "gold", "555-0100", "unnamed") if text in json.dumps(data)]
        assert found == (["Refund to", "gold"] if judge == "fair" else [])


def test_a_sheet_asks_first_what_is_answered_without_them(cli, swept_with):
    assert "expected answer is shown for fair, after the other" in str(cli("sample --size 1 --json").json["notes"])
    last = [row["judge"] or row["part"] for row in exported(cli, "sheet.csv")[-5:]]
    assert last == ["polite", "Stop", "Expected answer", "Metadata: tier", "fair"]


@pytest.mark.parametrize("asks", [("fair",), ("fair", "polite")])
def test_a_form_folds_them_if_it_asks_a_question_that_goes_without(asks):
    fair = define_judge("fair", question="Fair?", sees=["steps", "expected"])
    rubrics = {"fair": fair.rubric, "polite": define_judge("polite", question="Polite?").rubric}
    item = Item(key="k", member=Member(trace_id="t1", trace_hash="", stratum=0, asks=()), sample=1, round=1)
    run = trace(**EXTRAS)
    single = task_data("key", page_of(Assignment(item, asks), run, [], rubrics=rubrics), rubrics)
    pair = pair_task_data("key", "k", {name: rubrics[name] for name in asks}, run, run, [])
    for shown in single[extras_field("fair")][0], pair["brief"][-1], pair["other_brief"][-1]:
        assert (shown["heading"], "folded" in shown) == ("Expected answer", "polite" in asks)


def test_a_sheet_from_before_a_change_leaves_its_question_open(cli, swept_with):
    cli("sample --size 1")
    rows = [row | {"score": "pass" if row["judge"] else ""} for row in exported(cli, "old.csv")]
    with Path("old.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
    swept_with(expected="No refund")
    cli("labels import old.csv --json").shows(imported=2)
    assert asked(exported(cli, "new.csv")) == ["fair"]


def test_a_correction_renews_a_label_and_the_same_file_does_not(cli, swept_with):
    cli("sample --size 1")
    write("labels.csv", "trace_id,judge,annotator,score\na,fair,first,pass")
    cli("labels import labels.csv")
    assert asked(exported(cli, "1.csv")) == ["polite"]
    swept_with(expected="No refund")
    cli("labels import labels.csv --json").shows(imported=0)
    fair = next(each for each in cli("labels status --json").json["judges"] if each["name"] == "fair")
    assert fair["labelled"] == 0
    assert "the expected answer or metadata has changed" in str(fair["notes"])
    assert asked(exported(cli, "2.csv")) == ["polite", "fair"]
    cli("labels set a --judge fair --annotator first --score pass --blind --json").shows(changed=True)
    assert asked(exported(cli, "3.csv")) == ["polite"]
