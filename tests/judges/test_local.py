"""The real local model, which is downloaded on first use."""

import re
from importlib.util import find_spec
from pathlib import Path

import pytest

from kappaloop import CalibratedJudge, load_traces
from kappaloop.examples.recording import ABOUT_THE_RECORDING, RECORDED_MODEL
from kappaloop.judges import local
from kappaloop.workflows.start.demo import TINY_MODEL
from tests.support.records import read_lines, record, write_records

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not find_spec("mistralrs"), reason="the `local` extra is not installed"),
]


def test_the_demo_runs_on_the_local_model_and_the_recording_and_ends_with_a_gate(cli, monkeypatch):
    outcome = cli("demo --limit 2 --json")
    swept = outcome.json["sweep"]
    assert (swept["scored"], swept["errors"], swept["cost"]) == (4, 0, 0)
    assert swept["input_tokens"] > 4 * 100
    assert [each["model"] for each in outcome.json["judges"] if each["trust"] == "trusted"] == [RECORDED_MODEL] * 4
    assert (outcome.json["check"]["result"], outcome.json["check"]["model_calls"]) == ("fail", 0)
    assert "CalibratedJudge.load" in outcome.err
    for output in (outcome.err, outcome.out, Path(outcome.json["file"]).read_text()):
        assert ABOUT_THE_RECORDING in output

    monkeypatch.chdir("kappaloop-demo")
    assert "Release gate: fail" in cli(re.search(r"kappaloop (check .*)", outcome.err)[1], expect=1).out
    Path("calibration/plan_quality.json").unlink()
    cli("calibrate --judge plan_quality --model", TINY_MODEL, expect=None)
    judge = CalibratedJudge.load("calibration/plan_quality.json", allow_untrusted=True)
    planned = [trace for trace in load_traces("example-runs.jsonl") if trace.plan][:2]
    scores = [verdict.score for verdict in judge.sweep(planned)]
    assert scores[0] != scores[1]
    assert sum(scores) / 2 == pytest.approx(swept["judges"][0]["mean_score"], abs=1e-3)


def test_a_written_verdict_keeps_to_the_schema(cli):
    write_records([record()])
    cli("sweep runs.jsonl --judge plan_quality --out out.jsonl --model", TINY_MODEL)
    (verdict,) = read_lines("out.jsonl")
    assert verdict["score"] in {1, 2, 3, 4, 5}
    assert verdict["usage"]["output_tokens"] > 5


def test_the_model_is_loaded_afresh_to_free_its_cache_and_scores_the_same(cli, monkeypatch):
    write_records([record()])
    command = f"sweep runs.jsonl --judge plan_quality --score-only --repeats 2 --out out.jsonl --model {TINY_MODEL}"
    model = local._model(TINY_MODEL.removeprefix("local/"))
    monkeypatch.setattr(local, "TOKENS_BETWEEN_LOADS", 1)
    cli(command)
    first, second = read_lines("out.jsonl")
    assert first["score"] == pytest.approx(second["score"], abs=1e-3)
    assert model._tokens_held < 1.5 * first["usage"]["input_tokens"]


def test_a_folder_without_a_model_is_named(cli):
    write_records([record()])
    Path("empty").mkdir()
    assert "empty has no config.json" in cli("sweep runs.jsonl --model local/empty", expect=2).err
