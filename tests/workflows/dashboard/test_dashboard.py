"""The dashboard's numbers."""

import json
from datetime import timedelta
from pathlib import Path

import pytest

from kappaloop.core.period import DAY, Period
from kappaloop.monitoring.incidents import State
from kappaloop.monitoring.judge_drift import DriftFinding, Watch
from kappaloop.store.measurements import Measurements
from kappaloop.workflows.saved_judge.saved import SavedJudge
from tests.support.month import FIRST_DAY, calibrate_judge, day_of_runs, incident, lay_out, load, remember
from tests.support.records import record, write
from tests.support.runs import START


@pytest.fixture
def shown(cli):
    return lambda *options: cli("dashboard --json", *options).json


def values(panel):
    return {part["name"]: part["value"] for part in panel["parts"]}


def test_with_no_config_it_shows_plan_presence_and_the_metrics_that_have_values(cli, shown):
    load(cli)
    found = shown()
    lines = {each["metric"]: each["parts"][0] for each in found["panels"] if each["type"] == "timeseries"}
    assert list(lines) == ["plan_present", "success", "loop_rate", "error_rate", "duration_p95"]
    assert (found["runs"], found["latest_run"], found["open_incidents"]) == (580, "2026-03-30T19:00:00+00:00", None)
    success = lines["success"]
    assert (success["value"], success["recent"]["value"]) == (pytest.approx((26 * 18 + 3 * 12) / 580), 0.6)
    assert [step["value"] for step in success["steps"]] == [0.9] * 10 + [None] + [0.9] * 16 + [0.6] * 3
    assert success["steps"][10]["undefined"] == "there is no run"
    assert [values(each) for each in found["panels"] if each["type"] == "bar"] == [{"v1": 0.9, "v2": 0.6}]
    assert "Windows end at the latest stored run, 2026-03-30 19:00 UTC" in Path(found["file"]).read_text()


def test_a_panel_has_the_figure_that_metrics_gives(cli, shown):
    summary = load(cli).json["summary"]
    lay_out(*({"type": "stat", "metric": name} for name in ("success", "duration_p95")))
    for panel in shown()["panels"]:
        assert all(panel["parts"][0][key] == summary[panel["metric"]][key] for key in ("value", "low", "high", "runs"))


def test_window_where_by_and_now_choose_the_runs(cli, shown):
    load(cli)
    lay_out(
        {"type": "stat", "metric": "success", "window": "2d"},
        {"type": "gauge", "metric": "success", "window": "2d", "where": {"region": "eu"}},
        {"type": "bar", "metric": "duration", "by": "region"},
        {"type": "timeseries", "metric": "success", "window": "1d", "step": "12h"},
    )
    stat, gauge, bar, line = shown("--now 2026-03-29")["panels"]
    assert [(each["parts"][0]["value"], each["parts"][0]["runs"]) for each in (stat, gauge)] == [(0.75, 40), (0.8, 10)]
    assert values(bar) == {"eu": 9, "us": 11}
    assert [(step["start"][:13], step["value"]) for step in line["parts"][0]["steps"]] == [
        ("2026-03-28T00", 1),
        ("2026-03-28T12", 0),
    ]
    assert "Windows end at 2026-03-29 00:00 UTC, as --now says" in Path("dashboard.html").read_text()
    assert shown("--now 0001-01-01")["runs"] == 0


@pytest.mark.parametrize(
    ("metric", "bounds", "level"),
    [
        ("success", {"warning": 0.6}, "ok"),
        ("success", {"warning": 0.7, "critical": 0.5}, "warning"),
        ("success", {"warning": 0.8, "critical": 0.7}, "critical"),
        ("duration", {"warning": 10, "critical": 11}, "warning"),
        ("duration", {"critical": "1.1e1"}, "ok"),
        ("loop_rate", {"critical": 0}, "ok"),
        ("cost", {"critical": 1}, None),
        ("success", {}, None),
    ],
)
def test_thresholds_lie_in_the_metrics_bad_direction(cli, shown, metric, bounds, level):
    load(cli, day_of_runs(0, successes=12))
    lay_out({"type": "stat", "metric": metric, **bounds})
    assert shown()["panels"][0]["level"] == level


def test_a_time_series_is_graded_on_its_last_step_and_not_on_a_version_that_is_gone(cli, shown):
    load(cli, [*day_of_runs(0, successes=0, version="v0"), *day_of_runs(3), *day_of_runs(4, successes=14)])
    lay_out({"type": "timeseries", "metric": "success", "by": "agent_version", "warning": 0.75, "critical": 0.5})
    assert shown()["panels"][0]["level"] == "warning"


def test_no_data_has_a_reason_and_a_misspelt_key_a_hint(cli, shown):
    load(cli, day_of_runs(0))
    lay_out({"type": "gauge", "metric": "tool_f1"}, {"type": "bar", "metric": "success", "where": {"regoin": "eu"}})
    unmeasured, unmatched = shown()["panels"]
    part = unmeasured["parts"][0]
    assert (part["value"], part["missing"]) == (None, {part["undefined"]: 20})
    assert (values(unmatched), "Did you mean 'region'?" in unmatched["notes"][0]) == ({None: None}, True)


def test_of_many_versions_the_latest_are_shown_and_the_others_counted(cli, shown):
    load(cli, [run for day in range(12) for run in day_of_runs(day, count=13 - day, version=f"v{day}")])
    lay_out({"type": "timeseries", "metric": "success", "by": "agent_version"})
    (panel,) = shown()["panels"]
    assert (list(values(panel)), "Of 12 values" in panel["notes"][0]) == ([f"v{day}" for day in range(6, 12)], True)


def test_runs_with_no_time_give_all_time_figures_until_one_has_a_time(cli, shown):
    load(cli, [record(f"u{number}", success=number < 3) for number in range(4)])
    lay_out({"type": "timeseries", "metric": "success"})
    write("monitor.yaml", "objectives: [{name: wins, indicator: success, target: 1, share: 0.5, min_runs: 1}]")
    for found in (shown(), shown("--now 2026-03-01")):
        (part,) = found["panels"][0]["parts"]
        assert (found["now"], part["value"], part["window"], part["steps"]) == (None, 0.75, "all", [])
        assert ("no time series" in found["notes"][0], found["objectives"][0]["met"]) == (True, None)
    load(cli, day_of_runs(0))
    found = shown()
    assert (values(found["panels"][0]), found["notes"][0][-16:]) == ({None: 0.9}, "have no time: 4.")


def test_only_the_longest_window_is_read(cli, shown, monkeypatch):
    load(cli)
    asked, within = [], Measurements.within
    monkeypatch.setattr(Measurements, "within", lambda self, period: asked.append(period) or within(self, period))
    lay_out({"type": "stat", "metric": "success", "window": "3d"}, window="1d")
    assert shown("--now 2026-03-31")["runs"] == 20
    assert asked == [Period(START + timedelta(days=27), START + timedelta(days=30))]


def test_objectives_show_their_budget_and_open_incidents_come_worst_first(cli, shown):
    load(cli)
    objective = {"indicator": "success", "target": 1, "share": 0.8}
    objectives = [{"name": "month", **objective}, {"name": "lately", "window": "3d", **objective}]
    write("monitor.yaml", json.dumps({"objectives": objectives}))
    remember(State(key="success drifts", basis=""))
    assert shown()["open_incidents"] == []
    remember(incident(1, severity="critical"), incident(2, resolved_at=FIRST_DAY), incident(3))
    found = shown()
    assert [each["budget_remaining"] for each in found["objectives"]] == pytest.approx([1 - 76 / 116, -1])
    assert [each["number"] for each in found["open_incidents"]] == [1, 3]


def test_a_judge_shows_its_trust_and_both_rates_until_its_file_or_its_model_changes(cli, shown, server):
    calibration = calibrate_judge(cli, server)
    expected = cli("metrics runs.jsonl --json").json["summary"]["corrected_pass_rates"]["judge.plan_quality"]
    lay_out({"type": "stat", "metric": "judge.plan_quality", "corrected": True})
    found = shown()
    (judge,) = found["judges"]
    assert (judge["standing"], judge["model"], judge["kappa"]) == ("trusted", "openai/judge", calibration["kappa"])
    raw, corrected = judge["raw_pass_rate"], judge["corrected_pass_rate"]
    assert (raw["value"], raw["runs"], raw["errors"], sum(raw["missing"].values())) == (114 / 180, 180, 1, 3)
    assert raw["value"] != corrected["value"] == expected["value"] == found["panels"][0]["parts"][0]["value"]

    watched = SavedJudge.load(Path("calibration/plan_quality.json"))
    watch = Watch(key=watched.fingerprint, basis=watched.calibration_id, anchors=[], shapes=[])
    watch.record(DriftFinding(True, "It changed."), FIRST_DAY + 8 * DAY, width=DAY)
    remember(watch)
    found = shown()
    (judge,) = found["judges"]
    assert (judge["standing"], judge["raw_pass_rate"]["missing"]["the judge had changed"]) == ("changed", 40)
    assert found["panels"][0]["notes"] == ["It rests on a judge that has changed."]

    watch.record(DriftFinding(False, "It is back."), FIRST_DAY + 10 * DAY, width=DAY)
    remember(watch)
    path = Path("calibration/plan_quality.json")
    path.write_text(path.read_text().replace('"kappa_bar": 0.6', '"kappa_bar": 0.1'))
    (judge,) = shown()["judges"]
    assert (judge["standing"], judge["kappa"]["value"], judge["corrected_pass_rate"]["value"]) == ("edited", None, None)


def test_a_figure_with_many_errors_is_never_ok(cli, shown):
    write("own.py", "def flaky(trace):\n    return 1 / (trace.id in ('t0', 't1'))\n")
    write("kappaloop.yaml", "metrics: {custom: {flaky: {function: 'own:flaky', better: higher}}}")
    load(cli, day_of_runs(0), expect=3)
    lay_out({"type": "stat", "metric": "flaky", "warning": 0.5})
    (part,) = shown()["panels"][0]["parts"]
    assert (part["value"], part["errors"], part["level"]) == (1, 18, None)
    assert "many errors" in Path("dashboard.html").read_text()


@pytest.mark.parametrize(
    ("panel", "words"),
    [
        ("type: pie, metric: success", ["panels.1.type", "'timeseries', 'bar', 'gauge' or 'stat'"]),
        ("type: stat, metric: sucess", ["panels.1.metric", "Did you mean 'success'?"]),
        ("type: stat, metric: success, warn: 1", ["panels.1.warn", "known keys: type, metric"]),
        ("type: stat, metric: success, window: 7", ["panels.1.window", "30m, 6h, 1d or 2w"]),
        ("type: stat, metric: success, warning: 90", ["panels.1.warning", "from 0 to 1"]),
        ("type: stat, metric: success, warning: yes", ["panels.1.warning", "number"]),
        ("type: stat, metric: cost, warning: 2, critical: 1", ["panels.1.critical", "above `warning`"]),
        ("type: stat, metric: success, corrected: true", ["panels.1.corrected", "only a judge's"]),
        ("type: stat, metric: success, step: 1d", ["panels.1", "only a timeseries"]),
        ("type: timeseries, metric: success, step: 1m", ["panels.1.step", "2 to 750 steps"]),
    ],
)
def test_a_mistake_in_the_yaml_is_named_and_nothing_is_written(cli, panel, words):
    load(cli, day_of_runs(0))
    write("dashboard.yaml", f"panels:\n  - {{{panel}}}\n")
    said = cli("dashboard", expect=2).err
    assert [each for each in ["dashboard.yaml", *words] if each not in said] == []
    assert not Path("dashboard.html").exists()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--now 03/04/2026", "such as 2026-01-31"),
        ("--port 80", "Add --serve"),
        ("--serve --out a.html", "writes no file"),
        ("--out dashboard.yaml", "end the name with .html"),
        ("--config absent.yaml", "no such file"),
        ("--monitor absent.yaml", "no such file"),
        ("--serve --port 0", "There is no store"),
    ],
)
def test_options_that_make_no_sense_are_refused(cli, options, words):
    assert words in cli("dashboard", options, expect=2).err


def test_a_run_dated_in_the_future_moves_no_window(cli):
    load(cli, [*day_of_runs(0), *day_of_runs(30_000, count=1)])
    found = cli("dashboard --json").json
    assert (found["runs"], "in the future" in found["notes"][0]) == (20, True)
