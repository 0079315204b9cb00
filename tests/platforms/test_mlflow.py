"""What is particular to MLflow."""

from datetime import UTC, datetime

import pytest

from kappaloop import PlatformError, load_traces
from tests.support.doc_examples import PLATFORMS, run_examples
from tests.support.platforms import Run
from tests.support.study import scoring, write_study

PLATFORM = "mlflow"


def test_an_experiment_is_found_by_its_id_too(host, address):
    ids = host.record(Run("A1"))
    assert [trace.id for trace in load_traces(f"mlflow://{host.experiment}")] == ids


def test_an_unknown_experiment_is_answered_with_the_known_ones(host, address):
    with pytest.raises(PlatformError, match=f"nothing of that name.*{host.name}"):
        load_traces("mlflow://suport")


def test_with_no_server_named_no_store_is_made(address, monkeypatch, cli, tmp_path):
    monkeypatch.delenv("MLFLOW_TRACKING_URI")
    assert "set MLFLOW_TRACKING_URI" in cli("traces mlflow://support", expect=2).err
    assert list(tmp_path.iterdir()) == []


def test_the_examples_in_the_manual_run(host, address, cli, server, monkeypatch):
    host.new_project("support")
    (trace_id,) = host.record(Run("A1"))
    host.label(trace_id, "good_plan", True, "first-labeller")
    assert run_examples(PLATFORMS, cli, server, monkeypatch) == 3
    assert len(host.verdicts(trace_id)) == 1


@pytest.mark.parametrize("judges", ["--calibration calibration", "--judge plan_quality --model openai/judge"])
def test_a_calibrated_judge_writes_by_its_threshold_and_names_its_uses(host, sweep, cli, server, judges):
    """People pass only what this judge scores 5, so its 4 is a fail, though the rubric would pass it."""
    write_study([5, 1] * 30)
    server.answer = scoring([5, 4] * 30)
    cli(f"sweep runs.jsonl --judge plan_quality --model openai/judge --api-base {server.url}")
    cli("labels import labels.csv")
    cli("calibrate")
    (trace_id,) = host.record(Run("claim t1"))
    sweep("--write-back", judges=judges)
    (seen,) = host.verdicts(trace_id)
    assert (seen.score, seen.metadata["outcome"]) == (4, "fail")
    assert (seen.metadata["standing"], seen.metadata["uses"]) == ("trusted", "compare, decide")


def test_a_running_trace_is_counted(host, on_platform):
    host.record(Run("A1"), Run("A2", is_running=True))
    assert "left for the next pull: 1." in " ".join(on_platform("traces").json["notes"])


def test_feedback_that_names_no_source_is_imported_only_when_it_is_named(host, sweep, on_platform):
    (trace_id,) = host.record(Run("A1"))
    sweep("--write-back")
    host.label(trace_id, "reasoning_coherence", 4, "first-labeller")
    host.override(trace_id, "plan_quality", 2)
    host.override(trace_id, "plan_quality", 3)
    assert "sent through the API, by end users or by programs: plan_quality (1)" in on_platform("labels import").err
    named = on_platform("labels import", "--human plan_quality=plan_quality")
    assert named.json["imported"] == 1
    assert "scores that --human does not name: reasoning_coherence (1)" in named.err
    assert "came after the judge's verdict" in named.err
    sweep("--write-back")
    assert sum("outcome" in (each.metadata or {}) for each in host.verdicts(trace_id)) == 1


def test_a_baseline_may_not_hold_the_traces_under_test(host, address, on_platform):
    host.record(Run("A1"), Run("A2"))
    between = datetime.now(UTC).isoformat()
    host.record(Run("A3"))

    def check(baseline, expect):
        options = f"--max-drop loop_rate=0.1 --baseline-file '{address}?{baseline}'"
        return on_platform("check", options, query=f"since={between}", expect=expect)

    assert "holds 1 of the 1 traces under test" in check("since=7d", 2).err
    assert check(f"until={between}", 3).json["traces"] == 1
