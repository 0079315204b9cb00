import asyncio
import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup

from kappaloop import (
    InputError,
    PanelOptions,
    Project,
    ThresholdRule,
    UntrustedJudgeError,
    define_judge,
    load_traces,
    measure,
)
from tests.support.chats import MODEL, chat, chats, labels_of, tells_politeness
from tests.support.model_server import says, score
from tests.support.records import trace, write

RUNS = chats(60)
POLITE = define_judge("polite", question="Was the agent polite?")


@pytest.fixture
def project(server):
    server.answer = tells_politeness
    return Project(".", api_base=server.url)


@pytest.fixture
def swept(project):
    project.sweep(RUNS, judges=POLITE, models=MODEL)
    return project


@pytest.fixture
def calibrated(swept):
    swept.import_labels(labels_of(RUNS))
    swept.calibrate()
    return swept


def test_the_main_job_works_in_a_new_folder_inside_a_running_event_loop(server):
    server.answer = tells_politeness

    async def cell():
        project = Project("new/folder", api_base=server.url)
        swept = project.sweep(RUNS, judges=[POLITE, "plan_quality"], models=[MODEL], swap=True)
        assert (swept.scored, swept.not_applicable, swept.errors, swept.model_calls) == (120, 120, 0, 120)
        assert project.import_labels(labels_of(RUNS)).imported == 60
        judges = project.calibrate().judges.set_index("judge")
        assert (judges.loc["polite", "kappa"], judges.loc["polite", "trust"]) == (1, "trusted")
        assert project.judge("polite")(chat(1, polite=False)).passed is False
        return project.check(chats(60, rude_every=10, prefix="new"), min_pass_rate=0.5).result

    assert asyncio.run(cell()) == "pass"
    assert [path.name for path in Path().iterdir()] == ["new"]


def test_python_and_the_commands_give_the_same_results_on_the_same_files(server, calibrated, cli):
    from_python = Path("calibration/polite.json").read_text()
    RUNS.to_json("runs.jsonl", orient="records", lines=True)
    swept = cli("sweep runs.jsonl --judge polite --json --model", MODEL, "--api-base", server.url).json
    assert (swept["reused"], swept["model_calls"]) == (60, 0)
    assert (
        cli("calibrate --json").json["judges"]
        == json.loads(json.dumps(calibrated.calibrate().report.as_json()))["judges"]
    )
    assert Path("calibration/polite.json").read_text() == from_python
    checked = cli("check runs.jsonl --min-pass-rate 0.9 --json", expect=1).json
    assert checked == json.loads(json.dumps(calibrated.check("runs.jsonl", min_pass_rate=0.9).as_json()))


def test_verdicts_has_one_row_for_each_trace_and_absence_is_no_score(server, project):
    assert list(project.verdicts().columns[:6]) == ["trace_id", "judge", "model", "status", "score", "reason"]
    server.answer = lambda request: says("???") if "Broken" in request.prompt else score(4)
    traces = [trace("b", task="Same"), trace("a", task="Same"), trace("c", task="Broken"), trace("d", plan=None)]
    with pytest.warns(UserWarning, match="The sweep is incomplete: 4 of 8 scored") as caught:
        swept = project.sweep(traces, judges="plan_quality", models=MODEL, swap=True)
    assert caught[0].filename == __file__
    assert swept.verdicts["trace_id"].tolist() == list("bbaaccdd")
    found = project.verdicts().set_index("trace_id").sort_index()
    assert found["status"].tolist() == ["scored", "scored", "error", "not_applicable"]
    np.testing.assert_array_equal(found["score"], [4, 4, np.nan, np.nan])
    assert len(project.verdicts(every_order=True)) == 8


def test_a_sweep_with_a_calibration_file_says_pass_or_fail(calibrated):
    runs = chats(4, prefix="new")
    swept = calibrated.sweep(runs, calibrations="calibration")
    assert swept.verdicts["passed"].tolist() == runs["polite"].tolist()


def test_a_dry_run_calls_no_model_and_writes_nothing(server, project):
    prices = {MODEL: {"input": 1, "output": 2}}
    estimate = project.sweep(RUNS, judges=POLITE, models=MODEL, dry_run=True, prices=prices)
    assert estimate.expected_calls == 60
    assert estimate.expected_cost > 0
    assert (server.requests, list(Path().iterdir())) == ([], [])


def test_the_config_supplies_what_is_not_given_and_its_field_map_reaches_the_judge(server):
    server.answer = tells_politeness
    fields = "traces: {fields: {id: run, messages: log.turns}}"
    write("kappaloop.yaml", f"models: [{MODEL}]\napi_base: {server.url}\n{fields}")
    records = [{"run": row.id, "log": {"turns": row.messages}} for row in RUNS.itertuples()]
    project = Project()
    assert project.sweep(records, judges=POLITE).scored == 60
    project.import_labels(labels_of(RUNS))
    project.calibrate()
    judge = project.judge(POLITE)
    assert [judge(record).passed for record in records[:2]] == [False, True]


def test_a_project_stays_in_its_folder_when_the_working_directory_changes(swept, monkeypatch):
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    assert len(swept.verdicts()) == 60


def test_a_sample_comes_back_as_labels_through_a_frame(swept):
    asked = swept.sample(20, seed=1).to_frame()
    asked["score"] = asked["trace_id"].map(RUNS.set_index("id")["polite"]).astype(int)
    assert swept.import_labels(asked, annotator="Script").imported == 20
    labels = swept.labels()
    assert sorted(labels["trace_id"]) == sorted(asked["trace_id"])
    assert set(zip(labels["annotator"], labels["sample"], strict=True)) == {("script", 1)}
    status = swept.label_status().to_frame()
    assert status[["judge", "labelled", "drawn"]].to_numpy().tolist() == [["polite", 20, 20]]


def test_a_sample_goes_out_as_a_sheet(swept):
    drawn = swept.sample(5)
    assert swept.export_labels("sheet.csv").exported == 5
    assert POLITE.question in Path("sheet.csv").read_text(encoding="utf-8-sig")
    assert len(drawn.trace_ids) == 5


@pytest.mark.parametrize(
    "reshape",
    [
        lambda frame: frame.astype({"score": float}),
        lambda frame: frame.astype({"score": "Int64", "judge": "category", "trace_id": "string"}),
        lambda frame: frame.assign(score=frame["score"].map({True: "Yes", False: " no "})),
        lambda frame: frame.set_index(["trace_id", "judge"]),
        lambda frame: frame.rename(columns={"trace_id": "Trace ID", "score": "Score"}).assign(extra=[{"a": 1}] * 60),
        lambda frame: frame.set_axis([7] * 60).iloc[::-1],
    ],
)
def test_a_frame_in_any_usual_shape_gives_the_same_labels_as_a_file(swept, reshape):
    labels_of(RUNS).to_csv("labels.csv", index=False)
    swept.import_labels(Path("labels.csv"))
    from_file = swept.calibrate().judges
    assert swept.import_labels(reshape(labels_of(RUNS))).unknown_traces == 0
    assert len(swept.labels()) == 60
    pd.testing.assert_frame_equal(swept.calibrate().judges, from_file)


@pytest.mark.parametrize("empty", [None, np.nan, pd.NA])
def test_an_empty_cell_is_no_label(swept, empty):
    labels = labels_of(RUNS[:3]).assign(score=pd.Series([1, empty, 0], dtype=object))
    imported = swept.import_labels(labels)
    assert (imported.imported, imported.blank) == (2, 1)


def test_a_bad_row_is_named_by_its_index_and_stores_nothing(swept):
    labels = labels_of(RUNS[10:13]).assign(score=[1, 7, 0])
    with pytest.raises(InputError, match="The DataFrame, row 11, column 'score'"):
        swept.import_labels(labels)
    with pytest.raises(InputError, match=r"no column 'trace_id'. Did you mean 'trace'\?"):
        swept.import_labels(labels.rename(columns={"trace_id": "trace"}))
    with pytest.raises(InputError, match='pass annotator="NAME"'):
        swept.import_labels(labels.drop(columns="annotator"))
    assert swept.labels().empty


def test_a_report_is_written_and_changes_no_calibration_file(calibrated):
    before = Path("calibration/polite.json").read_bytes()
    calibrated.report(notes="From a script.", rule=ThresholdRule(false_pass_cost=5, false_fail_cost=1))
    calibrated.report("audit.md", title="Manners")
    assert "From a script." in Path("report.html").read_text()
    assert Path("audit.md").read_text().startswith("## Manners")
    assert Path("calibration/polite.json").read_bytes() == before
    with pytest.raises(InputError, match=r"end the name 'store.db' with \.html or \.md"):
        calibrated.report(".kappaloop/store.db")


def test_a_judge_is_refused_until_it_is_trusted(swept):
    with pytest.raises(InputError, match=r"'polite' is not calibrated.*project\.calibrate\(\)"):
        swept.judge("polite")
    swept.import_labels(labels_of(RUNS[:6]))
    swept.calibrate()
    with pytest.raises(UntrustedJudgeError, match="allow_untrusted=True"):
        swept.judge("polite")
    with pytest.raises(UntrustedJudgeError, match="allow_untrusted=True"):
        swept.check(RUNS, min_pass_rate=0.5)
    assert swept.judge("polite", allow_untrusted=True).trust == "needs_more_labels"


def test_a_judge_whose_model_the_monitor_found_changed_is_refused(server, calibrated, cli):
    write("monitor.yaml", "rules: [{name: judge, type: drift, judge: polite}]")
    server.answer = lambda request: score(0)
    cli("monitor --api-base", server.url)
    with pytest.raises(UntrustedJudgeError, match="its model has changed"):
        calibrated.judge("polite")


def test_a_panel_takes_its_options_and_loads_as_one_judge(server, swept):
    swept.sweep(RUNS, judges=POLITE, models="openai/other")
    swept.import_labels(labels_of(RUNS))
    audit = swept.calibrate(panel=PanelOptions(human_budget=0.2))
    assert audit.judges["model"].tolist() == [MODEL, "openai/other", "vote", "panel", "escalation"]
    judge = pickle.loads(pickle.dumps(swept.judge(POLITE)))
    # Its members are never wrong, so it leaves nothing to people and is a plain panel.
    assert (judge.model, judge(chat(1, polite=True)).passed) == ("panel", True)


def test_only_a_passed_check_is_true(calibrated):
    checks = [calibrated.check(RUNS, min_pass_rate=bar) for bar in (0.1, 0.5, 0.9)]
    assert [(each.result, bool(each)) for each in checks] == [("pass", True), ("inconclusive", False), ("fail", False)]
    assert checks[2].to_frame()["result"].tolist() == ["fail"]
    assert 'failures="1"' in checks[2].to_junit()
    assert "Release gate: fail" in checks[2].to_markdown()


def test_a_check_compares_with_baseline_runs(calibrated):
    good = chats(60, rude_every=60, prefix="good")
    assert calibrated.check(RUNS, baseline_traces=good, max_drop=0.1, judges=POLITE).result == "fail"
    assert calibrated.check(good, baseline_traces=RUNS).result == "pass"
    assert calibrated.check(RUNS, at_most={"steps": 0.5}).result == "fail"


def test_results_show_as_text_and_as_html_with_advice_for_python(swept):
    drawn = swept.sample(5)
    assert 'Next: project.push_labels(), or project.export_labels("sheet.xlsx")' in repr(drawn)
    page = BeautifulSoup(swept.sweep(RUNS, judges=POLITE, models=MODEL)._repr_html_(), "html.parser")
    assert [cell.text for cell in page.select("td")] == ["polite", "0.50", "60 of 60 scored"]


def test_users_text_stays_text_in_a_notebook(swept):
    swept.import_labels(labels_of(RUNS).assign(annotator="<img src=x onerror=alert(1)>"))
    page = BeautifulSoup(swept.label_status()._repr_html_(), "html.parser")
    assert "<img src=x" in page.text
    assert page.find("img") is None


def test_records_that_were_skipped_are_a_warning(project):
    records = [{"id": "good", "messages": chat(1, polite=True)}, {"id": "bad", "messages": 3}]
    with pytest.raises(InputError, match="item 2"):
        project.sweep(records, judges=POLITE, models=MODEL)
    with pytest.warns(UserWarning, match="Bad records skipped: 1"):
        assert project.sweep(records, judges=POLITE, models=MODEL, skip_bad=True).scored == 1


def test_a_sweep_that_takes_the_groups_away_says_so(project):
    grouped = RUNS.assign(group=[number // 6 for number in range(60)])
    project.sweep(grouped, judges=POLITE, models=MODEL)
    with pytest.warns(UserWarning, match="10 traces were stored with a group"):
        assert "makes intervals too narrow" in repr(project.sweep(RUNS[:10], judges=POLITE, models=MODEL))
    assert project.sweep(grouped, judges=POLITE, models=MODEL).lost_groups == 0


def test_ids_come_from_an_index_a_row_or_the_field_map(server):
    runs = RUNS[:2].assign(group="g")
    for shape in (runs.set_index(["group", "id"]), runs.set_index("id")["messages"]):
        assert [each.id for each in load_traces(shape)] == ["run-0", "run-1"]
    assert load_traces(runs.iloc[1]) == load_traces(runs)[1:]
    assert measure(runs).traces["id"].tolist() == ["run-0", "run-1"]
    server.answer = tells_politeness
    project = Project(api_base=server.url, fields={"id": "run"})
    swept = project.sweep(runs.rename(columns={"id": "run"}), judges=POLITE, models=MODEL)
    assert swept.verdicts["trace_id"].tolist() == ["run-0", "run-1"]


def test_a_label_has_both_its_score_and_whether_it_passes(swept):
    swept.import_labels(labels_of(RUNS[:4]).assign(score=[0, 1, "fail", "pass"]))
    labels = swept.labels().sort_values("trace_id")
    assert labels[["score", "passed"]].to_numpy().tolist() == [[0, False], [1, True]] * 2
