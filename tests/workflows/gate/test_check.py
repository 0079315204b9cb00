import json
from pathlib import Path
from xml.etree import ElementTree

import pytest

from kappaloop import CalibratedJudge
from tests.support.model_server import says
from tests.support.production import calibrate, judging, runs
from tests.support.records import trace, write, write_records
from tests.support.runs import call, configure, run

FILE = Path("calibration/plan_quality.json")


@pytest.fixture
def check(cli):
    def check(records, options, expect):
        write_records(records)
        return cli("check runs.jsonl --json", options, expect=expect)

    return check


@pytest.fixture
def calibrated(cli, server):
    calibrate(cli, server, good=30, bad=30, wrong=1)


def test_the_corrected_rate_passes_fails_or_says_what_would_settle_it(calibrated, check):
    found = check(runs("a", 36, 4), f"--calibration {FILE} --min-pass-rate 0.6", 0).json
    assert (found["result"], found["model_calls"]) == ("pass", 40)
    assert found["pass_rate"]["value"] == pytest.approx(0.5 + (0.9 - 0.5) * (1 + 28 / 31) / 2)

    (failed,) = check(runs("b", 8, 22), "--min-pass-rate 0.6", 1).json["checks"]
    assert {name[-2:] for name in failed["examples"]} == {"q2"}

    open_question = check(runs("a", 36, 4), "--min-pass-rate 0.8", 3)
    open_question.shows(result="inconclusive", model_calls=0)
    assert "more traces" in " ".join(open_question.err.split())
    check(runs("a", 36, 4), "--min-pass-rate 0.8 --on-inconclusive pass", 0).shows(result="inconclusive")
    check(runs("a", 36, 4), "--min-pass-rate 0.8 --on-inconclusive fail", 1)
    raw = check(runs("a", 36, 4), "--min-pass-rate 0.75 --raw", 0).json
    assert (raw["pass_rate"]["value"], raw["corrected"]) == (0.9, False)
    assert "raw" in raw["checks"][0]["label"]


def test_thin_evidence_never_passes(calibrated, check, server):
    for planless in (runs("a", 20, 0, plan=None), runs("b", 20, 0, plan=None) + runs("c", 15, 0)):
        found = check(planless, "--min-pass-rate 0.1 --on-inconclusive pass", 3).json["checks"][0]
        assert found["not_applicable"] == 20
    assert "a gate takes 10" in check(runs("d", 9, 0), "--min-pass-rate 0.1", 3).json["checks"][0]["reason"]
    server.answer = lambda request: says("???") if "claim e-" in request.prompt else judging()(request)
    assert check(runs("c", 15, 0) + runs("e", 3, 0), "--min-pass-rate 0.1", 3).json["checks"][0]["errors"] == 3


def test_an_edited_calibration_is_refused_before_any_call(calibrated, check, server):
    content, asked = json.loads(FILE.read_text()), len(server.requests)
    FILE.write_text(json.dumps({**content, "notes": ["edited"]}))
    for options in ("--min-pass-rate 0.1", "--min judge.plan_quality=0.1"):
        assert "--allow-untrusted" in check(runs("a", 12, 0), options, 2).err
    assert len(server.requests) == asked
    assert "not trusted (edited)" in check(runs("a", 12, 0), "--min-pass-rate 0.1 --allow-untrusted", 0).err


def test_a_sweep_says_when_its_calibration_was_edited(calibrated, cli):
    write_records(runs("a", 2, 0))
    assert "edited" not in cli("sweep runs.jsonl --calibration calibration").err
    FILE.write_text(json.dumps({**json.loads(FILE.read_text()), "notes": ["changed"]}))
    assert f"{FILE} is not trusted (edited)" in cli("sweep runs.jsonl --calibration calibration").err


def test_shared_tasks_are_compared_in_pairs(calibrated, check, cli):
    def version(name, passes):
        made = (runs(f"{name}{task}", task < passes, task >= passes, agent_version=name) for task in range(40))
        return [each | {"group": f"task{task}"} for task, (each,) in enumerate(made)]

    (found,) = check(version("v1", 25) + version("v2", 15), "--baseline v1", 1).json["checks"]
    assert "paired" in found["label"]
    assert found["estimate"]["value"] == -0.25

    write_records(version("v1", 25), "old.jsonl")
    check(version("v3", 33), "--baseline-file old.jsonl", 0)
    assert "'v1'" in check(version("v3", 33), "--baseline v1", 2).err
    cli("sweep old.jsonl --calibration calibration")
    check(version("v3", 33), "--baseline v1", 0)


def on_tasks(name, count, *, good=True, first=0, **extras):
    made = (runs(f"{name}{task}", good, not good, **extras)[0] for task in range(first, first + count))
    return [each | {"group": f"task{task}"} for task, each in enumerate(made, start=first)]


def test_nothing_hides_a_regression_from_the_baseline(calibrated, check, cli, server):
    write_records(on_tasks("old", 40, agent_version="old"), "old.jsonl")
    worse, against = on_tasks("a", 25) + on_tasks("b", 15, good=False, first=25), "--baseline-file old.jsonl"
    cli("metrics old.jsonl")
    assert "In the baseline" in check(worse, "--baseline old --on-inconclusive pass", 3).err
    check(worse, f"{against} --max-drop error_rate=0.5", 1)
    check(worse, f"{against} --max-drop error_rate=0.5 --no-judges", 0)
    check(worse, "--min-pass-rate 0.95 --min judge.plan_quality=0.1", 1)

    assert "compared on the 25 tasks" in " ".join(check(worse[:25], f"{against} --max-drop 0.2", 0).err.split())
    planless = worse[:25] + on_tasks("c", 15, first=25, plan=None)
    (found,) = check(planless, f"{against} --max-drop 0.2 --on-inconclusive pass", 3).json["checks"]
    assert "40 in the baseline, and applies to 25 here" in found["reason"]

    server.answer = lambda request: says("???") if "claim e" in request.prompt else judging()(request)
    (found,) = check(on_tasks("a", 36) + on_tasks("e", 4, first=36), f"{against} --max-drop 0.15", 3).json["checks"]
    assert found["estimate"]["low"] < -0.15


def test_skipped_records_are_in_the_summary(cli):
    write_records([*(run(call("a"), trace_id=f"r{n}", success=True) for n in range(20)), {"messages": 7}])
    cli("check runs.jsonl --min success=0.5 --skip-bad --summary out.md --junit out.xml")
    assert all("in no figure: 1" in Path(name).read_text() for name in ("out.md", "out.xml"))


def test_metrics_and_floors_need_no_judge(check):
    loops = [run(call("a"), call("a"), trace_id=f"r{n}", success=n > 1) for n in range(60)]
    check(loops, "--min success=0.8", 0).shows(pass_rate=None, model_calls=0)
    results = [each["result"] for each in check(loops, "--min success=0.8 --max loop_rate=0.1", 1).json["checks"]]
    assert results == ["pass", "fail"]
    assert "no reference" in check(loops, "--min tool_f1=0.1", 3).json["checks"][0]["reason"]

    write("policy.yaml", "tools: {a: allow}")
    configure(metrics={"policy": "policy.yaml"}, scorecard={"success": 1, "safety_rate": {"floor": 1}})
    check(loops, "--min score=0.5", 0)
    broken = check([*loops, run(call("b"), trace_id="rogue", success=True)], "--min score=0.5", 1).json["checks"][0]
    assert (broken["metric"], broken["examples"]) == ("floors_met", ["rogue"])


def test_a_rise_in_an_amount_fails_against_the_baseline(check):
    def version(name, calls):
        turns = ([call("a", n=at) for at in range(calls + n % 3)] for n in range(30))
        return [run(*each, trace_id=f"{name}{n}", agent_version=name, group=f"g{n}") for n, each in enumerate(turns)]

    check(version("v1", 2) + version("v2", 4), "--baseline v1 --max-drop tool_calls=1", 1)
    check(version("v1", 4) + version("v2", 2), "--baseline v1 --max-drop tool_calls=1", 0)


def test_the_reports_hold_each_check_and_ids_stay_text(check):
    records = [run(call("a"), trace_id=f"<b>@all|\x01{n}", success=False) for n in range(12)]
    check(records, "--min success=0.9 --min tool_f1=0.5 --max loop_rate=0.5 --junit out.xml --summary out.md", 1)
    suite = ElementTree.parse("out.xml").find("testsuite")
    assert [suite.get(key) for key in ("tests", "failures", "errors")] == ["3", "1", "1"]
    assert [case[0].tag for case in suite] == ["failure", "error", "system-out"]
    summary = Path("out.md").read_text()
    assert summary.startswith("## Release gate: fail")
    assert r"\<b\>@&#8203;all\|" in summary


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "nothing to check"),
        ("--baseline v1 --no-judges", "Name a metric: --max-drop"),
        ("--min sucess=0.5", "Did you mean 'success'"),
        ("--min success=80", "from 0 to 1"),
        ("--min success", "a metric and a number"),
        ("--max-drop 0.1", "--baseline"),
        ("--min-pass-rate 0.5", "no calibrated judge"),
        ("--min success=0.5 --junit runs.jsonl", "--junit would overwrite"),
    ],
)
def test_a_gate_that_makes_no_sense_is_refused(check, options, message):
    assert message in check(runs("a", 1, 0), options, 2).err


def test_assert_passes_fails_with_the_judges_reason(calibrated, server):
    judge = CalibratedJudge.load(FILE, api_base=server.url)
    assert judge.assert_passes(trace("a-q5")).score == 5
    with pytest.raises(AssertionError, match=r"failed a-q2 with 2, where 4 passes: See step 1"):
        judge.assert_passes(trace("a-q2"))
    with pytest.raises(AssertionError, match="not_applicable"):
        judge.assert_passes(trace("a-q5", plan=None))
