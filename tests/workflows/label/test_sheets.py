"""Labelling with no server."""

import csv
from pathlib import Path

import openpyxl
import pytest

from tests.support.model_server import approves, says
from tests.support.records import record, write, write_records
from tests.support.study import stored_labels

FORMULA = '=HYPERLINK("a","b")'


@pytest.fixture(autouse=True)
def _sampled(sweep, server, cli):
    ids = ["=1+1", "007", "c", "d"]
    write_records(record(name, task=f"{FORMULA} {n} é\x1b\ud800", output="y" * 40_000) for n, name in enumerate(ids))
    server.answer = lambda r: approves(r) if "each call" in r.prompt else says({"reason": "telltale", "score": 2})
    sweep("--judge plan_quality --judge argument_correctness")
    cli("sample --size 4")


def read(name):
    if name.endswith(".csv"):
        with Path(name).open(encoding="utf-8-sig", newline="") as file:
            return list(csv.DictReader(file))
    header, *rows = openpyxl.load_workbook(name).active.values
    return [{column: cell or "" for column, cell in zip(header, row, strict=True)} for row in rows]


def fill(name, **answers):
    """Answer each judge's rows with the given cells, and save as a spreadsheet would."""
    rows = [{**row, **answers.get(row["judge"], {})} for row in read(name)]
    rows = [list(rows[0]), *(["7" if cell == "007" else cell for cell in row.values()] for row in rows)]
    if name.endswith(".csv"):
        with Path(name).open("w", encoding="utf-16", newline="") as file:
            csv.writer(file, delimiter=";").writerows(rows)
    else:
        workbook = openpyxl.Workbook()
        for row in rows:
            workbook.active.append(row)
        workbook.save(name)
    return Path(name)


@pytest.mark.parametrize("name", ["sheet.csv", "sheet.xlsx"])
def test_a_sheet_is_blind_whole_and_comes_back(cli, name):
    cli(f"labels export {name} --annotator First --json").shows(exported=4, skipped=0, questions=8)
    rows = read(name)
    assert "telltale" not in str(rows)
    assert {row["score"] for row in rows} == {""}
    assert sum(len(row["text"]) for row in rows if set(row["text"]) == {"y"}) == 4 * 40_000

    fill(name, plan_quality={"score": 4}, argument_correctness={"score": "Incorrect", "wrong_calls": 1})
    cli(f"labels import {name} --json").shows(imported=8, skipped=0)
    assert {(each.level, each.passed, each.wrong_calls, each.annotator, each.sample) for each in stored_labels()} == {
        (4, None, (), "first", 1),
        (None, False, (1,), "first", 1),
    }
    assert {each.trace_id for each in stored_labels()} == {"=1+1", "007", "c", "d"}


def test_a_trace_that_starts_with_an_equals_sign_stays_text(cli):
    cli("labels export sheet.xlsx")
    cli("labels export sheet.csv")
    cells = [cell for row in openpyxl.load_workbook("sheet.xlsx").active for cell in row if cell.value]
    assert {cell.data_type for cell in cells} == {"s"}
    assert sum(cell.value.startswith(FORMULA) for cell in cells) == 4
    assert [row["text"][:2] for row in read("sheet.csv") if FORMULA in row["text"]] == ["'="] * 4


def test_second_opinions_and_a_ruling_go_by_sheet_too(cli):
    def label(name, options, level):
        exported = cli(f"labels export {name}.csv --annotator {name} --json {options}").json["exported"]
        cli("labels import", fill(f"{name}.csv", plan_quality={"score": level}))
        return exported, cli("calibrate --judge plan_quality --json").json["judges"][0]["human_passes"]

    assert label("first", "", 5) == (4, 4)
    assert label("second", "--twice", 2) == (1, 3)
    assert label("third", "--adjudicate", 4) == (1, 4)
    assert "is disputed" in cli("labels export again.csv --adjudicate", expect=2).err


def test_an_old_samples_sheet_does_not_count_for_a_new_one(cli):
    cli("labels export sheet.csv --annotator first")
    cli("sample --new --size 4")
    cli("labels export new.csv --annotator first")
    cli("labels import", fill("new.csv", plan_quality={"score": 2}))
    cli("labels import --json", fill("sheet.csv", plan_quality={"score": 4})).shows(imported=4, changed=0, removed=0)
    assert {(each.sample, each.level) for each in stored_labels()} == {(1, 4), (2, 2)}
    for option in ("", "--uniform"):
        (judge,) = cli(f"calibrate --judge plan_quality --json {option}").json["judges"]
        assert (judge["human_fails"], judge["human_baseline"]) == (4, None)


def test_a_score_on_a_row_of_text_is_named(cli):
    cli("labels export sheet.csv --annotator first")
    assert (
        "line 2, column 'judge': this row has a score"
        in cli("labels import", fill("sheet.csv", **{"": {"score": 4}}), expect=2).err
    )


def test_a_file_is_never_overwritten_or_given_another_format(cli):
    write("sheet.csv", "answers")
    assert "may hold answers" in cli("labels export sheet.csv", expect=2).err
    assert ".xlsx or .csv" in cli("labels export sheet.ods", expect=2).err
    assert (Path("sheet.csv").read_text(), Path("sheet.ods").exists()) == ("answers", False)
