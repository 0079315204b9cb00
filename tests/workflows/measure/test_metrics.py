import csv
import json
from pathlib import Path

import pytest

from kappaloop import load_traces, measure
from tests.support.model_server import score
from tests.support.records import record, write, write_records
from tests.support.runs import call, configure, run
from tests.support.study import number_of, scoring, write_study


def test_tau_bench_gives_the_figures_that_its_authors_publish(cli, public_data):
    summary = cli("metrics --json", public_data / "tau_bench" / "traces.jsonl.gz").json["summary"]
    assert (summary["traces"], summary["calls"], summary["success"]["value"]) == (200, 1164, 0.42)
    assert [round(each["value"], 3) for each in summary["pass_k"].values()] == [0.420, 0.273, 0.220, 0.200]
    assert (summary["loop_rate"]["missing"], summary["plan_present"]["value"]) == ({"the run has no tool call": 18}, 0)


@pytest.mark.parametrize(
    ("path", "loop_rate"),
    [
        ("inspect/guess_number.eval", 0.8),
        ("openai_chat/sweagent_marshmallow_history.json", 0),
        ("anthropic/pydanticai_parallel.json", 0),
    ],
)
def test_a_real_loop_is_told_from_a_rerun_and_from_parallel_calls(cli, public_data, path, loop_rate):
    assert cli("metrics --json", public_data / "trace_formats" / path).json["traces"][0]["loop_rate"] == loop_rate


def test_every_public_format_is_measured_as_its_manifest_says(cli, public_data):
    folder = public_data / "trace_formats"
    for entry in json.loads((folder / "MANIFEST.json").read_text()):
        rows = cli("metrics --json --no-save", folder / entry["path"]).json["traces"]
        assert sum(len(each["tool_names"]) for each in rows) == entry["n_tool_calls"]
        assert (sum(each["input_tokens"] or 0 for each in rows) or None) == entry["input_tokens"]
        for each in rows:
            absent = {name for name, value in each.items() if value is None}
            assert absent - {"group", "agent_version", "started_at"} == set(each["missing"])
    assert not Path(".kappaloop").exists()


def versions():
    return write_records(
        run(
            *[call("f")] * (1 + n % 2),
            trace_id=f"r{n}",
            agent_version=f"v{9 + n % 2}",
            group="task",
            success=n < 5,
            metadata={"tier": n // 4},
        )
        for n in range(8)
    )


def test_the_summary_splits_by_version_or_any_key(cli):
    found = cli("metrics --json", versions()).json
    assert [(name, each["loop_rate"]["value"]) for name, each in found["splits"].items()] == [("v9", 0), ("v10", 0.5)]
    assert list(found["summary"]["pass_k"]) == ["1", "2", "3", "4"]
    by_tier = cli("metrics --json --by tier").json["splits"]
    assert {name: each["success"]["value"] for name, each in by_tier.items()} == {"0": 1, "1": 0.25}
    assert "Did you mean 'tier'" in cli("metrics runs.jsonl --by tire", expect=2).err
    assert list(measure(load_traces("runs.jsonl")).splits.xs("steps", level="metric")["value"]) == [2, 3]


@pytest.mark.parametrize("where", ["sqlite", "postgres"])
def test_the_store_keeps_each_run_once_and_gives_the_same_summary(cli, request, where):
    store = f"--store {request.getfixturevalue('database') if where == 'postgres' else 'other.db'}"
    references = write("references.yaml", "task: [f]")
    cli("metrics", versions(), store)
    fresh = cli("metrics runs.jsonl --json --reference-file", references, store).json
    stored = cli("metrics --json", store).json
    assert sorted(stored["traces"], key=lambda each: each["id"]) == fresh["traces"]
    assert [stored["summary"]["tool_f1"][end] for end in ("low", "high")] == pytest.approx(
        [fresh["summary"]["tool_f1"][end] for end in ("low", "high")]
    )


def test_values_from_other_settings_are_not_pooled(cli):
    for name, flags in (("old", "--match name"), ("new", "")):
        cli("metrics", write_records([run(call("f", x=1), trace_id=name, expected=[call("f", x=2)])]), flags)
    summary = cli("metrics --json").json["summary"]
    assert (summary["tool_f1"]["value"], summary["tool_f1"]["runs"], summary["loop_rate"]["runs"]) == (0, 1, 2)
    assert "other settings" in next(iter(summary["tool_f1"]["missing"]))


def test_an_emptied_setting_is_another_setting(cli):
    for name, settings in (("old", {}), ("new", {"escalation_tools": []})):
        configure(metrics=settings)
        cli("metrics", write_records([run(call("escalate"), trace_id=name)]))
    assert cli("metrics --json").json["summary"]["escalation_rate"]["runs"] == 1


@pytest.mark.parametrize("flags", ["", "--policy p.yaml --match name --price 1,2"])
def test_a_note_says_what_changed_since_the_measuring(cli, flags):
    settings = {} if flags else {"policy": "p.yaml"}
    configure(metrics=settings)
    write("p.yaml", "tools: {f: allow}")
    cli("metrics", versions(), flags)
    assert cli("metrics --json").json["notes"] == []
    write("p.yaml", "tools: {f: deny}")
    configure(metrics={**settings, "allowed_calls": 3})
    (note,) = cli("metrics --json").json["notes"]
    assert ("p.yaml" in note, "metrics.allowed_calls" in note) == (True, True)
    assert cli("metrics runs.jsonl --json", flags).json["notes"] == cli("metrics --json").json["notes"] == []


@pytest.mark.parametrize("days", [("quiet", "noisy"), ("noisy", "quiet")])
def test_a_daily_job_gives_the_rates_of_one_measuring(cli, days):
    signals = {"flagged_actions": 1, "escalated": True, "fallback": True}
    write_records([run(trace_id=f"q{n}") for n in range(9)], "quiet")
    write_records([run(metadata=signals)], "noisy")
    for day in days:
        cli("metrics", day)
    summary = cli("metrics --json").json["summary"]
    assert [summary[name]["value"] for name in ("safety_rate", "escalation_rate", "fallback_rate")] == [0.9, 0.1, 0.1]


def test_runs_that_share_an_id_all_count_and_a_copy_does_not(cli):
    timed = {"started_at": "2026-03-01T00:00:00Z"}
    others = [{"agent_version": "v2"}, timed, {**timed, "success": True}, {"metadata": {"trial": 2}}, {"answer": "No."}]
    write_records([run(), *(run(**each) for each in others)] * 2)
    for command in ("metrics runs.jsonl", "metrics runs.jsonl", "metrics"):
        found = cli(command, "--json").json
        assert (found["summary"]["traces"], "but different content: 2." in found["notes"][0]) == (6, True)
    assert "already used" in cli("traces runs.jsonl", expect=2).err
    assert len(measure(load_traces([run()]) * 2).traces) == 1


def test_a_misspelt_split_stores_nothing_and_the_csv_has_the_key(cli):
    cli("metrics --by tire", versions(), expect=2)
    assert not Path(".kappaloop").exists()
    cli("metrics runs.jsonl --by tier --out m.csv")
    assert [each["tier"] for each in csv.DictReader(Path("m.csv").read_text().splitlines())] == [*"00001111"]
    (found,) = cli("metrics --json --by steps", write_records([run(metadata={"steps": "few"})])).json["traces"]
    assert (found["steps"], found["metadata.steps"]) == (1, "few")


def test_measure_takes_prices():
    traces = load_traces([run(usage={"prompt_tokens": 1000, "completion_tokens": 100})])
    assert measure(traces, prices={"*": {"input": 100, "output": 1000}})["cost"].value == 0.2


def test_a_bad_record_stops_it_before_anything_is_stored(cli):
    write("runs.jsonl", json.dumps(run()) + "\n{broken\n")
    assert "line 2" in cli("metrics runs.jsonl", expect=2).err
    assert "No run has been measured" in cli("metrics", expect=2).err
    assert cli("metrics runs.jsonl --skip-bad --json").json["skipped_records"] == 1


def test_the_csv_has_blanks_for_absence_and_no_formula(cli):
    cli("metrics --out m.csv", write_records([run(call("f"), trace_id="=1+1")]))
    (found,) = csv.DictReader(Path("m.csv").read_text().splitlines())
    assert (found["id"], found["loop_rate"], found["tool_f1"], found["tool_names"]) == ("'=1+1", "0.0", "", '["f"]')
    assert "would overwrite" in cli("metrics m.csv --out m.csv", expect=2).err


def test_a_users_metric_is_one_function_and_its_failures_are_counted(cli):
    write("my_metrics.py", "def share(trace):\n    return None if trace.id == 'r0' else 1 / (len(trace.calls) - 1)\n")
    configure(metrics={"custom": {"mine": "my_metrics:share"}}, scorecard={"mine": 1})
    outcome = cli("metrics --json", versions(), expect=3)
    found = outcome.json["summary"]
    assert (found["mine"]["value"], found["score"]["runs"], list(found["mine"]["missing"].values())) == (1, 4, [3, 1])
    assert "ZeroDivisionError" in outcome.err
    configure(metrics={"custom": {"mine": "my_metrics:absent"}})
    assert "metrics.custom.mine" in cli("metrics runs.jsonl", expect=2).err


def calibrated(cli, server, sweep, count):
    levels = [5, 5, 5, 2] * (count // 4)
    write_study(levels)
    server.answer = scoring(levels)
    sweep("--judge plan_quality")
    cli("labels import labels.csv")
    cli("calibrate")


def test_a_calibrated_judge_joins_the_scorecard_in_one_version_only(cli, server, sweep):
    calibrated(cli, server, sweep, 60)
    configure(scorecard={"judge.plan_quality": 1, "plan_present": 1})
    server.reply(score(1))
    write_records([record("t99")], "new.jsonl")
    cli(f"sweep runs.jsonl new.jsonl --judge plan_quality --model openai/other --api-base {server.url}")
    found = cli("metrics runs.jsonl new.jsonl --json").json
    judged = found["summary"]["judge.plan_quality"]
    assert (judged["value"], judged["runs"], found["judges"][0]["model"]) == (0.75, 60, "openai/judge")
    assert found["summary"]["corrected_pass_rates"]["judge.plan_quality"]["value"] == pytest.approx(0.75, abs=0.001)
    assert [(each["score"], each["missing_parts"]) for each in found["traces"][-2:]] == [
        (0.5, []),
        (None, ["judge.plan_quality"]),
    ]


def test_the_scorecard_refuses_a_judge_that_is_not_trusted(cli, server, sweep):
    calibrated(cli, server, sweep, 8)
    cli("metrics runs.jsonl")
    configure(scorecard={"judge.plan_quality": 1})
    assert "not trusted" in cli("metrics runs.jsonl", expect=2).err
    assert "metrics are left out" in cli("report --format md").out
    configure(scorecard={"judge.plan_quality": {"weight": 1, "allow_untrusted": True}})
    assert cli("metrics --json").json["summary"]["score"]["value"] == 0.75


def test_hallucinations_per_1000_and_topic_precision_and_recall(cli, server, sweep):
    topics = [4, 4, 4, 1, 2, 2, 3, 3]
    write_records(record(f"t{n}", system="Help with claims only.") for n in range(8))
    server.answer = lambda r: score(topics[number_of(r)] if "its topics" in r.prompt else 5 - 3 * (number_of(r) == 0))
    sweep("--judge hallucination --judge topic_adherence")
    found = cli("metrics runs.jsonl --json").json
    names = ("hallucinations_per_1000", "topic_precision", "topic_recall")
    assert [found["summary"][name]["value"] for name in names] == [125, 3 / 4, 3 / 5]
    assert {each["trust"] for each in found["judges"]} == {"uncalibrated"}


def test_the_report_shows_the_stored_metrics_with_or_without_judges(cli, server, sweep, browser):
    hostile = "<img src=x onerror=alert(1)>"
    write_records([run(call(hostile), agent_version=name, trace_id=name) for name in ("v1", hostile)], "m.jsonl")
    cli("metrics m.jsonl --out alone.html --policy", write("p.yaml", "tools: {f: allow}"))
    cli("report --out first.html")
    calibrated(cli, server, sweep, 8)
    cli("report")
    page = browser.new_page(viewport={"width": 390, "height": 800})
    for name in ("alone.html", "first.html", "report.html"):
        page.goto(Path(name).absolute().as_uri())
        assert f"Call 1: {hostile} is denied" in page.inner_text("#metrics")
        assert (page.locator("img").count(), page.locator("#overview").count()) == (0, name == "report.html")
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
    markdown = cli("report --format md").out
    assert ("| safety_rate | 0.000 [" in markdown, "is denied" in markdown) == (True, False)
