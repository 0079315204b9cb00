import json
import threading
import time
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kappaloop.core.verdict import Usage
from tests.support.model_server import Response, approves, first_token, refuses, says, score
from tests.support.records import read_lines, record, write, write_records
from tests.support.study import write_study
from tests.support.sweeps import write_runs


def taking(response, **usage):
    return Response({**response.body, "usage": usage})


@pytest.mark.parametrize("mode", ["", "--fused", "--swap --repeats 2", "--score-only"])
def test_a_dry_run_counts_the_calls_of_the_real_one_and_leaves_no_trace(server, sweep, cli, tmp_path, mode):
    write_records(
        [
            record("a", arguments=[{"id": 1}, {"id": 2}]),
            record("b", plan=None),
            record("c"),
            record("d", task="Handle claim c."),
        ]
    )
    if mode == "--score-only":
        server.reply(first_token({"5": 0.5, "yes": 0.5}))
    estimate = cli("sweep runs.jsonl --model openai/gpt-4o-mini --dry-run --json", mode).json["estimate"]
    assert [path.name for path in tmp_path.iterdir()] == ["runs.jsonl"]
    assert estimate["model_calls"] == sweep(mode, model="openai/gpt-4o-mini").json["model_calls"]
    characters = sum(len(str(request.body["messages"])) for request in server.requests)
    assert characters / 5 < estimate["input_tokens"] < characters / 2.5
    assert estimate["cost"] == pytest.approx(estimate["input_tokens"] * 0.15e-6 + estimate["output_tokens"] * 0.6e-6)
    assert sweep(mode, "--dry-run", model="openai/gpt-4o-mini").json["estimate"]["model_calls"] == 0


def test_a_dry_run_gives_no_cost_without_a_price(sweep):
    write_runs(1)
    unpriced = sweep("--dry-run")
    assert (unpriced.json["estimate"]["cost"], "--price openai/judge=" in unpriced.err) == (None, True)
    assert sweep("--dry-run --price 1,2").json["estimate"]["cost"] > 0


@pytest.mark.parametrize("concurrency", [1, 32])
def test_the_cap_holds_though_every_reply_is_as_long_as_it_may_be(server, sweep, concurrency):
    write_runs(20)
    server.answer = lambda request: (
        time.sleep(0.05)
        or taking(
            approves(request), prompt_tokens=len(request.prompt) // 3, completion_tokens=request.body["max_tokens"]
        )
    )
    first = sweep(f"--price 1,100 --max-cost 2 --concurrency {concurrency} --out out.jsonl", expect=3)
    first.shows(scored=9, errors=0, unfinished=71, model_calls=9)
    assert len(server.requests) == len(read_lines("out.jsonl")) == 9
    assert 1.8 < first.json["cost"] <= 2
    assert "left of --max-cost 2" in first.json["stopped"]
    server.answer = approves
    sweep("--price 1,100 --max-cost 2").shows(scored=80, reused=9, unfinished=0, stopped=None)


def test_the_cap_lets_calls_overlap_and_gives_back_what_they_did_not_use(server, sweep):
    write_runs(21)
    pairs = threading.Barrier(2, timeout=60)

    def answer(request):
        if request is not server.requests[0]:  # The first call goes alone.
            pairs.wait()
        return approves(request)

    server.answer = answer
    sweep("--judge plan_quality --price 0,100 --max-cost 0.5").shows(scored=21, cost=pytest.approx(0.021))


def test_the_cap_holds_when_a_gateway_adds_a_long_prompt_of_its_own(server, sweep):
    write_runs(10)
    server.answer = lambda request: taking(approves(request), prompt_tokens=20_000, completion_tokens=0)
    assert 0.14 < sweep("--price 1,1 --max-cost 0.205", expect=3).json["cost"] <= 0.205


def test_a_call_that_the_provider_says_it_did_not_do_is_free(server, sweep):
    write_runs(1)
    server.reply(refuses(500, "Broken."), refuses(503, "Busy."), refuses(429, "Slow down."), score(4))
    sweep("--judge plan_quality --price 0,100 --max-cost 0.3").shows(scored=1, model_calls=4)


@pytest.mark.parametrize("fault", ["hang", "504", "dropped", "no counts", "garbage"])
def test_calls_of_unknown_cost_and_second_tries_count_against_the_cap(server, sweep, fault):
    write_runs(5)
    answers = {
        "hang": lambda _: server.hang(),
        "504": lambda _: refuses(504, "Gateway timeout."),
        "dropped": lambda _: Response(b"{", 200, {"Content-Length": 99}),
        "no counts": lambda request: taking(approves(request)),
        "garbage": lambda _: taking(says("???"), prompt_tokens=1, completion_tokens=2048),
    }
    sweep("--store warm-up.db --limit 1")
    server.requests.clear()
    server.answer = answers[fault]
    outcome = sweep("--price 0,100 --max-cost 0.5 --timeout 2 --concurrency 1", expect=3)
    assert outcome.json["model_calls"] == len(server.requests) == 2


def test_a_cap_refuses_a_model_with_no_price_until_one_is_given(server, sweep):
    write_runs(1)
    assert "--price openai/judge=INPUT,OUTPUT" in sweep("--max-cost 5", expect=2).err
    assert (server.requests, Path(".kappaloop").exists()) == ([], False)
    write("kappaloop.yaml", "prices:\n  openai/judge: {input: 2, output: 8}")
    sweep("--max-cost 5").shows(cost=pytest.approx(4 * (200 + 80) / 1e6))
    sweep("--max-cost 5", model="openai/gpt-4o-mini").shows(scored=4)


def test_a_cap_below_one_call_spends_nothing_and_displaces_no_judge(server, sweep, cli):
    write_runs(1)
    sweep("--price 1,1")
    sweep("--price 1,1 --max-cost 0 --max-trace-chars 999", expect=3).shows(model_calls=0, unfinished=4)
    assert cli("cost --json").json["model_calls"] == 4


def test_stored_tokens_are_repriced_with_no_call(server, sweep, cli):
    write_study([5, 2] * 5)
    sweep("--judge plan_quality").shows(cost=None)
    cli("cost --json").shows(cost=None, input_tokens=1000, output_tokens=100)
    cli("cost --json --price openai/judge=$3,15").shows(cost=pytest.approx(0.0045))
    write("kappaloop.yaml", "prices:\n  openai/judge: {input: 6, output: 30}")
    cli("cost --json").shows(cost=pytest.approx(0.009))
    cli("labels import labels.csv")
    assert cli("calibrate --json").json["judges"][0]["cost_per_1000"] == pytest.approx(0.9)
    assert len(server.requests) == 10


@pytest.mark.parametrize(
    ("price", "message"),
    [
        ("1,2", "whose price"),
        ("openai/jugde=1,2", "Did you mean 'openai/judge'"),
        *((f"openai/judge={rates}", "INPUT,OUTPUT") for rates in ("3", "a,b", "-1,2", "inf,1", "1,2,3,4,5", "")),
    ],
)
def test_a_price_that_cannot_be_read_is_refused(sweep, price, message):
    write_runs(1)
    assert message in sweep(f"--model openai/other --price {price}", expect=2).err


@given(st.integers(0, 9), st.none() | st.integers(0, 10**6), st.integers(1, 7))
def test_shares_add_up_to_the_whole(calls, tokens, count):
    whole = Usage(model_calls=calls, input_tokens=tokens, cached_tokens=tokens or 0, cost=tokens and tokens / 7)
    total = sum(whole.shares(count), Usage())
    assert json.dumps({**vars(total), "cost": 0}) == json.dumps({**vars(whole), "cost": 0})
    assert total.cost == pytest.approx(whole.cost)
