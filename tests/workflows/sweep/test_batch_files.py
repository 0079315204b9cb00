"""Sweeps through files of requests and replies."""

import json

import pytest

from kappaloop import InputError, Project
from tests.support.model_server import Request, says
from tests.support.records import read_lines, record, write, write_records
from tests.support.sweeps import by_prompt, verdicts_in, write_runs

MODEL = "openai/gpt-5.2"


@pytest.fixture
def offline(cli):
    """A sweep with no key and no address."""
    return lambda options, expect=0: cli(f"sweep runs.jsonl --model {MODEL} --json {options}", expect=expect)


def answered(request, reply=None):
    body = (reply or by_prompt(Request(request["body"], {}, 0))).body
    return {"custom_id": request["custom_id"], "response": {"status_code": 200, "body": body}, "error": None}


def answer_all():
    write_records(map(answered, reversed(read_lines("requests.jsonl"))), "replies.jsonl")


@pytest.mark.parametrize("mode", ["", "--fused", "--swap --repeats 2"])
def test_files_carry_the_same_requests_and_give_the_same_verdicts_as_a_live_sweep(offline, sweep, server, mode):
    write_records([record("a"), record("b", plan=None), record("c", arguments=[{"id": n} for n in range(90)])])
    server.answer = by_prompt
    sweep(mode, "--store live.db --out live.jsonl", model=MODEL)
    offline(f"{mode} --requests requests.jsonl").shows(requests=len(server.requests))
    lines = read_lines("requests.jsonl")
    assert len({line["custom_id"] for line in lines}) == len(lines)
    assert {(line["method"], line["url"]) for line in lines} == {("POST", "/v1/chat/completions")}
    written, sent = (
        sorted(json.dumps(body, sort_keys=True) for body in bodies)
        for bodies in ([line["body"] for line in lines], [request.body for request in server.requests])
    )
    assert written == sent
    answer_all()
    offline(f"{mode} --replies replies.jsonl --out files.jsonl").shows(model_calls=0, errors=0, unfinished=0)
    assert verdicts_in("files.jsonl") == verdicts_in("live.jsonl")
    offline(f"{mode} --requests requests.jsonl").shows(requests=0)
    sweep(mode, model=MODEL).shows(model_calls=0)


def test_an_id_says_nothing_of_its_trace_and_a_request_is_redacted(offline):
    write_records([record("customer-ann", task="Write to ann@example.com.")])
    write("judges/plan_quality.yaml", "settings: {redact: ['\\S+@example.com']}")
    offline("--judge plan_quality --requests requests.jsonl")
    (line,) = read_lines("requests.jsonl")
    assert int(line["custom_id"], 16)
    assert "ann" not in json.dumps(line).replace("Plann", "").replace("cannot", "")


def test_lines_that_cannot_be_used_are_counted_and_named_and_the_rest_is_asked_again(offline):
    write_runs(6)
    offline("--judge plan_quality --requests requests.jsonl")
    good, twice, stale, failed, unusable, _ = read_lines("requests.jsonl")
    expired = {"custom_id": failed["custom_id"], "response": None, "error": {"message": "The batch expired."}}
    lines = [answered(good), answered(twice), answered(twice), answered(stale), expired]
    lines += [answered(unusable, says("Fine.")), answered({**good, "custom_id": "request-1"})]
    write_records(lines, "replies.jsonl")
    write_records(record(f"t{n}", task="A new task." if n == 2 else None) for n in range(6))

    outcome = offline("--judge plan_quality --replies replies.jsonl", expect=3)
    outcome.shows(scored=2, errors=2, unfinished=2)
    named = {problem: place for problem, (place,) in outcome.json["replies"]["lines"].items()}
    for problem, line in {"repeated": 3, "stale": 4, "failed": 5, "unknown": 7}.items():
        assert (outcome.json["replies"][problem], f"line {line}" in named[problem]) == (1, True)
    assert "The batch expired" in outcome.err
    offline("--judge plan_quality --requests requests.jsonl").shows(requests=4)
    answer_all()
    offline("--judge plan_quality --replies replies.jsonl").shows(scored=6)


def test_a_run_with_a_part_missing_gets_no_verdict(offline):
    write_records([record(arguments=[{"id": n} for n in range(90)])])
    offline("--judge argument_correctness --requests requests.jsonl").shows(requests=3)
    write_records(map(answered, read_lines("requests.jsonl")[:2]), "replies.jsonl")
    outcome = offline("--judge argument_correctness --replies replies.jsonl", expect=3)
    assert (outcome.json["scored"], outcome.json["replies"]["incomplete"]) == (0, 2)


def test_the_parts_of_a_run_may_come_in_several_files_and_a_failed_one_leaves_the_others_paid_for(offline):
    write_records([record(arguments=[{"id": n} for n in range(90)])])
    offline("--judge argument_correctness --requests requests.jsonl")
    first, *others = read_lines("requests.jsonl")
    write_records(map(answered, others), "output.jsonl")
    write_records([{"custom_id": first["custom_id"], "error": {"error": {"message": "Expired."}}}], "errors.jsonl")
    command = "--judge argument_correctness --replies output.jsonl --replies errors.jsonl"
    offline(command, expect=3).shows(errors=1, input_tokens=200)
    write_records([answered(first)], "retry.jsonl")
    offline(f"{command} --replies retry.jsonl").shows(scored=1, input_tokens=300)


def test_a_good_retry_beats_an_unusable_reply_and_another_models_name_is_warned_of(offline):
    write_runs(1)
    offline("--judge plan_quality --requests requests.jsonl")
    (request,) = read_lines("requests.jsonl")
    retry = answered(request)
    retry["response"]["body"]["model"] = "Qwen/Qwen3-0.6B"
    write_records([answered(request, says("{", finish_reason="length")), retry], "replies.jsonl")
    outcome = offline("--judge plan_quality --replies replies.jsonl")
    assert (outcome.json["scored"], outcome.json["replies"]["repeated"]) == (1, 1)
    assert "name the model Qwen/Qwen3-0.6B" in outcome.err


def test_replies_are_priced_at_the_batch_rate(offline, sweep, cli):
    write_runs(1)
    live = sweep("--store live.db", model=MODEL).json["cost"]
    offline("--requests requests.jsonl")
    answer_all()
    offline("--replies replies.jsonl").shows(cost=pytest.approx(live / 2))
    cli("cost --json").shows(cost=pytest.approx(live / 2))


def test_the_wrong_file_is_refused_and_no_input_is_overwritten(offline):
    write_runs(1)
    offline("--requests requests.jsonl")
    assert "holds no reply" in offline("--replies requests.jsonl", expect=2).err
    assert "cannot go together" in offline("--requests a.jsonl --replies requests.jsonl", expect=2).err
    assert "cannot go together" in offline("--requests a.jsonl --max-cost 1", expect=2).err
    answer_all()
    assert "would overwrite" in offline("--requests replies.jsonl", expect=2).err
    offline("--requests runs.jsonl", expect=2)
    assert read_lines("runs.jsonl") == [record("t0")]


def test_python_writes_and_reads_the_same_files():
    write_runs(2)
    project = Project(".")
    with pytest.raises(InputError, match="would overwrite"):
        project.sweep("runs.jsonl", models=MODEL, requests="runs.jsonl")
    assert project.sweep("runs.jsonl", models=MODEL, requests="requests.jsonl").requests == 8
    answer_all()
    assert project.sweep("runs.jsonl", models=MODEL, replies="replies.jsonl").scored == 8


def test_an_empty_file_of_requests_comes_with_the_reason(offline, sweep):
    write_records([record("a"), record("b", plan=None), record("c", plan=None)])
    sweep("--judge plan_quality --limit 1", model=MODEL)
    written = offline("--judge plan_quality --requests requests.jsonl")
    written.shows(requests=0, reused=1, not_applicable=2)
    assert "already known, and need no request: 1." in written.err
    assert "plan_quality that are not applicable, and need no request: 2. The trace has no plan." in written.err
