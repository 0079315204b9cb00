import threading
from pathlib import Path

import pytest

from tests.support.model_server import approves, calls, refuses, says, score
from tests.support.records import agent, read_lines, record, user, write, write_records


def counts(outcome):
    return [outcome.json[key] for key in ("scored", "not_applicable", "errors", "model_calls")]


def test_judges_models_orders_and_repeats_multiply_and_a_second_run_is_free(server, sweep):
    write_records([record("a"), record("b")])
    options = "--model openai/second --swap --repeats 2 --out out.jsonl"
    first, lines = sweep(options), read_lines("out.jsonl")
    assert counts(first) == [64, 0, 0, 64]
    assert (first.json["input_tokens"], first.json["output_tokens"]) == (6400, 640)
    assert counts(sweep(options)) == [64, 0, 0, 0]
    assert len(server.requests) == 64
    assert read_lines("out.jsonl") == lines
    assert lines[0].keys() >= {"trace_id", "judge", "model", "status", "score", "reason"}


def test_requests_run_concurrently_up_to_the_limit(server, sweep):
    write_records(record(f"t{number}") for number in range(6))
    together, in_flight, peaks = threading.Barrier(3, timeout=60), set(), []

    def answer(request):
        in_flight.add(request.prompt)
        together.wait()
        peaks.append(len(in_flight))
        together.wait()
        in_flight.remove(request.prompt)
        return score(4)

    server.answer = answer
    assert counts(sweep("--judge plan_quality --concurrency 3")) == [6, 0, 0, 6]
    assert max(peaks) == 3


def test_traces_that_differ_only_in_arguments_get_their_own_verdicts(server, sweep):
    write_records([record("a", task="Same", arguments=[{"id": 7}]), record("b", task="Same", arguments=[{"id": 8}])])
    server.answer = lambda request: calls('"id":7' in request.prompt)
    assert counts(sweep("--judge argument_correctness --out out.jsonl")) == [2, 0, 0, 2]
    assert [(line["trace_id"], line["score"]) for line in read_lines("out.jsonl")] == [("a", 1), ("b", 0)]


def test_equal_traces_share_a_call_and_keep_their_ids(sweep):
    write_records([record("a", task="Same"), record("b", task="Same")])
    assert counts(sweep("--judge plan_quality --out out.jsonl")) == [2, 0, 0, 1]
    assert [line["trace_id"] for line in read_lines("out.jsonl")] == ["a", "b"]


def test_a_changed_template_or_mode_is_asked_again(sweep):
    write_records([record(reference=[])])
    write("procedure.txt", "Verify first.")
    for options in ("", "--reference", "--procedure procedure.txt"):
        assert sweep("--judge plan_quality", options).json["model_calls"] == 1
    write("prompts/plan_quality.j2", "{{ trace }} Is it good?")
    assert sweep("--judge plan_quality").json["model_calls"] == 1


def test_no_plan_and_no_call_are_counted_and_cost_nothing(sweep):
    text_only = {"id": "text", "messages": [user("Hi"), agent("Hello")], "reference": [{"name": "lookup"}]}
    write_records([record("planless", plan=None), text_only])
    outcome = sweep("--out out.jsonl")
    assert counts(outcome) == [3, 5, 0, 3]
    assert outcome.json["plan_presence"] == 0
    assert [judge["mean_score"] for judge in outcome.json["judges"]] == [None, None, 5, 1]
    assert {line["score"] for line in read_lines("out.jsonl") if line["status"] == "not_applicable"} == {None}


def test_one_bad_reply_costs_one_verdict_and_only_that_is_retried(server, sweep):
    write_records([record("first"), record("b"), record("c")])
    server.answer = lambda request: says("???") if "claim first" in request.prompt else score(4)
    assert counts(sweep("--judge plan_quality", expect=3))[:3] == [2, 0, 1]
    server.answer = approves
    assert counts(sweep("--judge plan_quality")) == [3, 0, 0, 1]


def test_a_mean_leaves_errors_out_and_says_how_many_were_scored(server, sweep):
    write_records([record("good", arguments=[{"id": n} for n in range(10)]), record("b"), record("c")])
    server.answer = lambda request: calls(False, *[True] * 9) if "claim good" in request.prompt else says("???")
    outcome = sweep("--judge argument_correctness", expect=3)
    assert outcome.json["judges"][0]["mean_score"] == 0.9
    assert "1 of 3 scored, 2 in error" in outcome.err


def test_verdicts_that_arrived_before_a_stop_are_kept(server, sweep):
    write_records(record(f"t{number}") for number in range(5))
    server.reply(score(4), score(4), refuses(429, "No quota.", code="insufficient_quota"))
    sweep("--judge plan_quality --concurrency 1", expect=2)
    server.answer = approves
    assert counts(sweep("--judge plan_quality")) == [5, 0, 0, 3]


def test_an_id_cannot_come_to_name_another_trace_unasked(sweep):
    write_records([record("a")])
    sweep()
    write_records([record("a", task="Something else")])
    assert "--replace" in sweep(expect=2).err
    assert counts(sweep("--replace")) == [4, 0, 0, 4]


def test_the_config_supplies_what_flags_do_not(server, cli):
    write_records([record("a"), record("b")])
    write("kappaloop.yaml", f"models: [openai/judge]\njudges: [plan_quality]\napi_base: {server.url}\nstore: own.db")
    assert counts(cli("sweep runs.jsonl --json --limit 1")) == [1, 0, 0, 1]
    assert counts(cli("sweep runs.jsonl --json --judge plan_adherence")) == [2, 0, 0, 2]
    assert Path("own.db").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("runs.jsonl --model openai/gpt-4o-mini", "Set the environment variable OPENAI_API_KEY"),
        ("runs.jsonl --model anthropic/claude-sonnet-4-5", "ANTHROPIC_API_KEY"),
        ("runs.jsonl --model nonesuch", "Unknown model 'nonesuch'"),
        ("runs.jsonl --model openai/x --judge plan_qualty", "Did you mean 'plan_quality'"),
        ("runs.jsonl --model openai/x --api-base localhost", "must be a URL"),
        ("runs.jsonl --model openai/x --out runs.jsonl", "would overwrite"),
        ("runs.jsonl --model openai/x --out runs.jsonl/out", "cannot be written"),
        ("runs.jsonl --model openai/x --concurrency 0", "--concurrency"),
        ("runs.jsonl", "No model is named"),
        ("absent.jsonl --model openai/x", "absent.jsonl: no such file"),
    ],
)
def test_bad_input_gets_a_message_and_writes_nothing(cli, tmp_path, arguments, message):
    write_records([record()])
    outcome = cli("sweep --json", arguments, expect=2)
    assert message in outcome.err
    assert outcome.out == ""
    assert [path.name for path in tmp_path.iterdir()] == ["runs.jsonl"]
