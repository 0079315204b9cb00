"""The advice on disagreements works when it is followed. The labels are known by construction."""

import re

import openpyxl
import pytest

from tests.support.records import write
from tests.support.study import write_study


@pytest.fixture(autouse=True)
def _two_disputes(cli, sweep):
    write_study([None] * 3)
    sweep("--judge plan_quality")
    cli("sample --size 3")
    give(cli, "t0,a,5,", "t0,b,1,", "t1,a,5,", "t1,b,1,", "t2,a,5,")


def give(cli, *rows):
    lines = "".join(f"plan_quality,{row}\n" for row in rows)
    cli("labels import", write("given.csv", f"judge,trace_id,annotator,score,adjudicated\n{lines}"))


def said(outcome):
    return " ".join((outcome.out + outcome.err).split())


def open_disputes(cli):
    return [tuple(each.values()) for each in cli("labels status --json").json["disputes"]]


def test_what_the_adjudicator_cannot_tell_goes_to_someone_else_by_sheet(cli):
    give(cli, "t0,c,cannot tell,yes")
    assert open_disputes(cli) == [(1, 1, 1)]
    give(cli, "t1,c,5,yes")
    advice = said(cli("labels status"))
    assert "push --adjudicate" not in advice
    cli(re.search(r"kappaloop (labels export .*? --sample \d)", advice)[1], "--annotator d")
    book = openpyxl.load_workbook("rulings.xlsx")
    header, *rows = book.active
    column = {cell.value: cell.column - 1 for cell in header}
    (question,) = (row for row in rows if row[column["judge"]].value)
    question[column["score"]].value = 1
    book.save("rulings.xlsx")
    cli("labels import rulings.xlsx")
    assert open_disputes(cli) == []


def test_the_advice_names_the_sample_when_a_newer_one_has_been_drawn(cli):
    cli("sample --new")
    assert "kappaloop labels push --adjudicate --sample 1" in said(cli("labels status"))
    assert "pass --sample 1" in said(cli("labels push --adjudicate"))
    assert "pass --sample 1" in said(cli("labels export rulings.csv --adjudicate", expect=2))
    cli("labels export rulings.csv --adjudicate --sample 1 --json").shows(exported=2)


def test_a_party_who_rules_is_named_and_a_third_person_is_not(cli):
    give(cli, "t0,c,5,yes")
    assert "took part" not in said(cli("labels status"))
    give(cli, "t1,b,1,yes")
    status = cli("labels status --json")
    assert [each["own_disputes"] for each in status.json["annotators"]] == [0, 1, 0]
    assert "b ruled on disagreements in which they took part: 1." in " ".join(status.err.split())
