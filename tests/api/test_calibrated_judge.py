import asyncio
import json
import multiprocessing
import pickle
import shutil
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pandas as pd
import pytest

from kappaloop import CalibratedJudge, InputError, Project, UntrustedJudgeError
from tests.support.chats import chat
from tests.support.model_server import says, score
from tests.support.records import record, trace, write, write_records
from tests.support.study import number_of, scoring, write_study

FILE = Path("calibration/plan_quality.json")
LEVELS = [5, 2] * 20
# One false fail and one false pass in twenty of each.
SCORES = [2, 5, *LEVELS[2:]]


@pytest.fixture
def judge(server, cli, sweep):
    write_study(LEVELS)
    server.answer = scoring(SCORES)
    sweep("--judge plan_quality")
    cli("labels import labels.csv")
    cli("calibrate")
    shutil.rmtree(".kappaloop")
    return CalibratedJudge.load(FILE, api_base=server.url)


def test_the_file_alone_sends_the_request_that_was_calibrated(server, judge):
    write("prompts/plan_quality.j2", "{{ trace }} A later edit.")
    swept = next(request.body for request in server.requests if number_of(request) == 2)
    assert CalibratedJudge.load(FILE, api_base=server.url)(trace("t2")).passed is True
    assert server.requests[-1].body == swept


def test_absence_neither_passes_nor_fails(server, judge):
    server.reply(score(2), says("???"))
    verdicts = [judge(trace()), judge(trace()), judge(trace(plan=None))]
    assert [(v.status, v.passed) for v in verdicts] == [("scored", False), ("error", None), ("not_applicable", None)]


def test_every_way_of_calling_works_inside_a_running_event_loop(judge):
    async def cell():
        return [judge(trace("t2")), await judge.acall(trace("t3")), *judge.sweep([trace("t5"), trace("t4")])]

    for _ in range(2):
        assert [verdict.passed for verdict in asyncio.run(cell())] == [True, False, False, True]


def test_the_pass_rate_is_corrected_and_states_its_assumption(server, judge):
    server.answer = scoring([5] * 30 + [2] * 10)
    verdicts = judge.sweep(trace(f"t{number}") for number in range(40))
    rate = judge.pass_rate(verdicts)
    assert rate.value == pytest.approx(0.5 + (0.75 - 0.5) * (1 + 18 / 21) / 2)
    assert "a judge errs differently on each agent version" in str(rate)

    server.reply(says("???"))
    with_errors = judge.pass_rate([*verdicts, *judge.sweep(trace(f"t{number}") for number in range(10))])
    assert with_errors.low == pytest.approx(rate.low * 0.8)
    assert "10 in error" in with_errors.note
    assert judge.pass_rate([judge(trace(plan=None))]).value is None


def test_another_judges_verdicts_are_refused(judge, ask):
    with pytest.raises(InputError, match="own verdicts"):
        judge.pass_rate([ask(subject=trace("t1"), model="openai/other")])


def test_an_untrusted_judge_loads_only_on_request(cli, sweep):
    write_study(LEVELS)
    sweep("--judge plan_quality")
    cli("labels import labels.csv")
    cli("calibrate")
    with pytest.raises(UntrustedJudgeError, match=r"not_trusted.*allow_untrusted=True"):
        CalibratedJudge.load(FILE)
    assert CalibratedJudge.load(FILE, allow_untrusted=True).trust == "not_trusted"


def test_an_edit_is_noticed_and_reformatting_is_not_one(judge):
    content = json.loads(FILE.read_text())
    FILE.write_text(json.dumps(content, sort_keys=True).replace('"threshold": 4.0', '"threshold": 4'))
    assert CalibratedJudge.load(FILE).threshold == 4
    content["evidence"]["threshold"] = 1
    FILE.write_text(json.dumps(content))
    with pytest.raises(UntrustedJudgeError, match="edited"):
        CalibratedJudge.load(FILE)


@pytest.mark.parametrize(
    ("content", "message"),
    [("{", "not valid JSON"), ("[]", "not a calibration file"), ('{"format_version": 99}', "Upgrade kappaloop")],
)
def test_another_kind_of_file_is_refused(content, message):
    with pytest.raises(InputError, match=message):
        CalibratedJudge.load(write("file.json", content))


def test_a_judge_takes_any_one_run_that_load_traces_reads(judge):
    run = record("t2")
    write_records([run], "one.jsonl")
    shapes = [run, [run], pd.DataFrame([run]), "one.jsonl", Path("one.jsonl"), iter([run])]
    assert {judge(shape).trace_hash for shape in shapes} == {trace("t2").hash}
    assert asyncio.run(judge.acall(run)).passed
    assert judge(chat(1, polite=True)).status == "not_applicable"
    with pytest.raises(InputError, match=r"several runs.*judge\.sweep"):
        judge([run, record("t3")])
    with pytest.raises(InputError, match="no run"):
        judge([])


def test_a_sweep_of_records_keeps_their_order_and_their_repeats(judge):
    verdicts = judge.sweep(pd.DataFrame([record("t3"), record("t2"), record("t3")]))
    assert [(each.trace_id, each.passed) for each in verdicts] == [("t3", False), ("t2", True), ("t3", False)]


def test_turns_are_joined_on_request_and_where_the_project_joins_them(server, judge):
    turns = [record(f"t{n}", session="chat", started_at=f"2026-03-01T09:0{n}:00Z") for n in (2, 3)]
    write("kappaloop.yaml", "traces: {join_sessions: true}")
    asked = CalibratedJudge.load(FILE, api_base=server.url, join_sessions=True)
    configured = Project(api_base=server.url).judge("plan_quality")
    judged = [[verdict.trace_id for verdict in each.sweep(turns)] for each in (judge, asked, configured)]
    assert judged == [["t2", "t3"], ["chat"], ["chat"]]


def test_a_judge_that_has_been_used_can_go_to_another_process(judge, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-secret-key")
    here = judge(trace("t2"))
    assert b"sk-secret-key" not in pickle.dumps(judge)
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as pool:
        assert pool.submit(judge, trace("t2")).result() == here
