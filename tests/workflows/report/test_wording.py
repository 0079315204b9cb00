"""What the report says of several models, of a pass/fail judge, and of runs that were only swept."""

import json
from pathlib import Path

from kappaloop import audit, audit_table
from kappaloop.workflows.calibrate.facts import advice_on, comparison_of
from kappaloop.workflows.report.overview import overview_of
from tests.support.model_server import score
from tests.support.records import record, write, write_records
from tests.support.study import number_of, write_study


def test_a_judge_has_one_row_which_names_the_saved_model_and_knows_of_a_better_one(cli, server, sweep):
    levels = [5, 1] * 30
    write_study(levels)
    server.answer = lambda request: score(levels[number_of(request)] if request.body["model"] == "gpt-4o" else 5)
    sweep("--judge plan_quality --model openai/gpt-4o", model="openai/unpriced")
    cli("labels import labels.csv")
    cli("calibrate --model openai/unpriced")
    found = audit(disagreements=0)
    overview = overview_of(found.report)
    (row,) = overview.cells
    assert overview.conclusion == "The judge cannot be used yet."
    assert row["Judge"] == ["plan_quality", "openai/unpriced", "in calibration/"]
    assert row["What to do next"] == ["openai/gpt-4o ranks above it (trusted). To switch, run `kappaloop calibrate`."]
    models = found.to_html().partition("Models compared")[2].partition("</section>")[0]
    assert ("openai/gpt-4o" in models, ">unknown<" in models) == (True, True)

    cli("calibrate")
    (choice,) = audit(disagreements=0).report.choices
    assert {each.model: advice_on(each, choice).partition(".")[0] for each in choice.rivals} == {
        "openai/gpt-4o": "Use this judge",
        "openai/unpriced": "Nothing for this model, as openai/gpt-4o ranks above it (trusted)",
    }


def test_no_model_is_best_at_chance():
    write("t.csv", "human,a,b\n" + "".join(f"{n % 2},{n // 2 % 2},{n // 4 % 2}\n" for n in range(40)))
    (choice,) = audit_table("t.csv", human="human", scores=["a", "b"], pass_at=1).report.choices
    assert "none is shown to agree with people more than chance" in comparison_of(choice)


def test_a_pass_or_fail_judge_has_passed_and_no_threshold(cli, server, sweep):
    write_records(record(f"t{n}", expected="Paid.") for n in range(12))
    rows = [f"t{n},answer_correctness,by-construction,{n % 2}\n" for n in range(12)]
    write("labels.csv", "trace_id,judge,annotator,score\n" + "".join(rows))
    server.answer = lambda request: score(number_of(request) % 2)
    sweep("--judge answer_correctness --out v.jsonl")
    assert [json.loads(line)["passed"] for line in Path("v.jsonl").read_text().splitlines()] == [False, True] * 6
    cli("labels import labels.csv")
    body = audit().to_html().partition("<body>")[2]
    assert [text for text in ("hreshold", "no tuning", "full scale") if text in body] == []
    assert "Confusion matrix" in body


def test_runs_that_were_only_swept_count_even_in_a_read_only_store(cli, sweep, monkeypatch):
    cli("metrics", write_records(record(f"t{n}") for n in range(3)))
    write_records(record(f"t{n}") for n in range(5))
    sweep("--judge plan_quality")
    with monkeypatch.context() as patch:  # Root may write whatever a file's mode is.
        patch.setattr("kappaloop.store.database.is_read_only", lambda path: True)
        assert audit().metrics.summary.runs == 5
    assert audit().metrics.summary.runs == 5
