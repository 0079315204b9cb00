import json
import shutil
from pathlib import Path

import pytest

from kappaloop import CalibratedJudge
from tests.support.model_server import filled, says, score
from tests.support.records import read_lines, record, trace, write, write_records
from tests.support.study import number_of, write_study

JUDGES = ["plan_quality", "plan_adherence", "reasoning_coherence", "argument_correctness"]


def answer(**changes):
    """The best verdicts, but for these judges'."""
    return lambda request: says(filled(request.schema, request.prompt, max) | changes)


def test_one_call_shows_the_run_once_and_gives_each_judge_its_own_verdict(server, sweep):
    write_records([record()])
    server.answer = answer(plan_quality={"score": 2, "reason": "Thin."}, plan_adherence={"score": 3})
    sweep("--fused --out out.jsonl").shows(scored=4, model_calls=1, input_tokens=100)
    lines = read_lines("out.jsonl")
    assert [(line["judge"], line["score"]) for line in lines] == list(zip(JUDGES, [2, 3, 5, 1], strict=True))
    assert [line["usage"]["input_tokens"] for line in lines] == [25] * 4
    prompt = server.requests[0].prompt
    assert (prompt.count("<steps>"), prompt.count("<plan>")) == (1, 1)
    assert "# plan_quality\nAnswer this one as if you had not seen the steps." in prompt


def test_fused_verdicts_have_fingerprints_that_cover_the_other_questions(sweep):
    write_records([record()])
    sweep()
    sweep("--fused").shows(reused=0)
    sweep("--fused", *(f"--judge {name}" for name in reversed(JUDGES))).shows(reused=4)
    sweep("--fused --judge plan_quality --judge plan_adherence").shows(reused=0)
    write("prompts/plan_adherence.j2", "{{ plan }} {{ steps }} Was it followed?")
    sweep("--fused").shows(reused=0, model_calls=1)
    sweep().shows(reused=3)


def test_a_question_that_does_not_apply_is_not_asked(server, sweep):
    write_records([record("a", plan=None), record("b", plan=None, arguments=())])
    sweep("--fused --swap").shows(scored=6, not_applicable=10, model_calls=4)
    assert {tuple(request.schema["properties"]) for request in server.requests} == {tuple(JUDGES[2:]), (JUDGES[2],)}
    assert not any("<plan>" in request.prompt for request in server.requests)


def test_one_bad_answer_costs_one_verdict_and_is_retried_with_the_same_prompt(server, sweep):
    write_records([record()])
    server.answer = answer(plan_adherence={"score": 42})
    sweep("--fused", expect=3).shows(scored=3, errors=1, model_calls=3)
    server.answer = answer(plan_quality={"score": 1})
    outcome = sweep("--fused")
    assert [judge["mean_score"] for judge in outcome.json["judges"]] == [5, 5, 5, 1]
    assert server.requests[-1].body == server.requests[0].body


def test_a_score_that_names_no_judge_is_given_to_none(server, sweep):
    write_records([record()])
    server.reply(score(5))
    sweep("--fused", expect=3).shows(scored=0, errors=4)


def test_any_judges_redaction_covers_the_whole_prompt(server, sweep):
    write_records([record(output="card 4242")])
    write("judges/plan_quality.yaml", r"settings: {redact: ['\d{4}']}")
    sweep("--fused")
    assert "4242" not in server.requests[0].prompt


@pytest.mark.parametrize(("options", "message"), [("--score-only", "one token"), ("", "`temperature`")])
def test_judges_that_cannot_share_a_call_are_refused(sweep, options, message):
    write_records([record()])
    write("judges/plan_adherence.yaml", "settings: {temperature: 1}")
    assert message in sweep("--fused", options, expect=2).err


def study(server, sweep, cli, *, fused_errs_on=(), apart_errs_on=()):
    levels = [5, 2] * 30
    write_study(levels)

    def judge(request):
        number, is_fused = number_of(request), "plan_quality" in request.schema["properties"]
        level = 7 - levels[number] if number in (fused_errs_on if is_fused else apart_errs_on) else levels[number]
        return answer(plan_quality={"score": level})(request) if is_fused else score(level)

    server.answer = judge
    sweep("--judge plan_quality --price 1,1")
    sweep("--fused --price 1,1")
    cli("labels import labels.csv")
    return cli("calibrate --judge plan_quality --verbose --json")


def test_calibration_shows_what_the_saving_costs_in_agreement(server, sweep, cli):
    outcome = study(server, sweep, cli, fused_errs_on=range(18))
    apart, fused = outcome.json["judges"]
    assert [(each["model"], each["fused"]) for each in (apart, fused)] == [
        ("openai/judge", False),
        ("openai/judge", True),
    ]
    assert fused["cost_per_1000"] == pytest.approx(apart["cost_per_1000"] / 4, rel=0.02)
    change = fused["kappa_change_by_fusing"]
    assert change["value"] == pytest.approx(0.4 - 1)
    assert change["low"] < change["value"] < change["high"] < 0
    assert "Effect of sharing a call lowers agreement" in " ".join(outcome.err.split())
    assert outcome.json["choices"][0]["best"] == "openai/judge"
    assert "openai/judge (fused)" in cli("report --format md").out
    for flag, is_fused in (("--fused", True), ("--no-fused", False)):
        cli("calibrate --judge plan_quality", flag)
        assert bool(json.loads(Path("calibration/plan_quality.json").read_text())["members"][0]["fused"]) == is_fused


def test_a_fused_calibration_sends_the_request_that_was_calibrated(server, sweep, cli):
    study(server, sweep, cli, apart_errs_on=range(18))
    swept = next(request.body for request in reversed(server.requests) if number_of(request) == 1)
    shutil.rmtree(".kappaloop")
    judge = CalibratedJudge.load("calibration/plan_quality.json", api_base=server.url)
    assert judge(trace("t1")).passed is False
    assert server.requests[-1].body == swept
    assert [verdict.passed for verdict in judge.sweep([trace("t0"), trace("t1")])] == [True, False]


def test_probe_and_compare_work_on_fused_judges(server, sweep, asking):
    write_records(record(name, group="same") for name in "ab")
    sweep("--fused")
    server.requests.clear()
    assert len(asking("probe").json["judges"]) == 4
    assert all("reasoning_coherence" in request.schema["properties"] for request in server.requests)
    sweep()
    compared = asking("compare --trials").json
    assert (len(compared["judges"]), compared["model_calls"]) == (8, 8)
