"""Anthropic's wire format, met through real LiteLLM."""

import os.path
import time

import pytest

from tests.support.model_server import approves, refuses, says
from tests.support.records import record, write_records
from tests.support.sweeps import all_written, by_prompt, verdicts_in, write_runs

KEY = "a-very-secret-key"  # LiteLLM would hide one that looks real, and so hide a fault of ours.
CLAUDE = "anthropic/claude-sonnet-4-5"


@pytest.fixture
def claude(cli, server, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    base = server.url.removesuffix("/v1")
    return lambda options="", model=CLAUDE, expect=0: cli(
        f"sweep runs.jsonl --model {model} --api-base {base} --json {options}", expect=expect
    )


def cached_prefixes(request):
    """The user's text up to each marker."""
    blocks = request.body["messages"][-1]["content"]
    return ["".join(b["text"] for b in blocks[: n + 1]) for n, block in enumerate(blocks) if "cache_control" in block]


@pytest.mark.parametrize("model", [CLAUDE, "anthropic/own-model"])
@pytest.mark.parametrize("mode", ["", "--fused"])
def test_both_formats_carry_the_same_prompts_and_give_the_same_verdicts(server, sweep, claude, model, mode):
    write_runs(4)
    server.answer = by_prompt
    sweep(mode, "--out openai.jsonl")
    assert not any("cache_control" in str(request.body) for request in server.requests)
    claude(f"{mode} --out anthropic.jsonl", model)
    assert server.requests[-1].headers["x-api-key"] == KEY
    one, other = ([{**v, "fingerprint": ""} for v in verdicts_in(f"{name}.jsonl")] for name in ("openai", "anthropic"))
    assert one == other
    assert len({each["score"] for each in one}) > 1


def test_a_trace_is_marked_only_if_it_is_sent_again_and_is_written_once(server, claude):
    run = record()
    write_records([{**run, "messages": [{"role": "system", "content": "Be brief."}, *run["messages"]]}])
    server.answer = lambda request: time.sleep(0.3) or approves(request)
    claude()
    assert all(cached_prefixes(request)[0] == "<task>\nSystem: Be brief." for request in server.requests)
    first, second = (request for request in server.requests if len(cached_prefixes(request)) == 2)
    assert cached_prefixes(first) == cached_prefixes(second)
    assert os.path.commonprefix([first.prompt, second.prompt]).startswith(cached_prefixes(first)[1] + "\n</steps>")  # noqa: RUF071
    assert first.schema == second.schema
    assert second.time - first.time >= 0.3


def test_cached_tokens_are_stored_apart_and_repriced(server, claude, cli):
    write_runs(1)
    reply = says({"reason": "Fine.", "score": 4})
    reply.body["usage"]["of_anthropic"] = {"cache_read_input_tokens": 1000, "cache_creation_input_tokens": 200}
    server.reply(reply)
    swept = claude("--judge plan_quality")
    swept.shows(input_tokens=1300, cached_tokens=1000, cache_written_tokens=200)
    assert cli("cost --json").json["cost"] == pytest.approx(swept.json["cost"])  # LiteLLM's own sum
    assert cli("cost --json --price 10,100,1,20").json["cost"] == pytest.approx((1000 + 1000 + 1000 + 4000) / 1e6)


def test_score_only_works_without_probabilities(server, claude):
    write_runs(1)
    server.reply(says("4"))
    claude("--judge plan_quality --score-only --out out.jsonl").shows(scored=1, model_calls=1)
    assert verdicts_in("out.jsonl")[0]["notes"] == ["logprobs was dropped, because the model refuses it"]


def test_overload_a_cut_off_reply_and_an_overflow_are_survived(server, claude):
    write_records([record(output="x" * 50_000)])
    overflow = refuses(400, "prompt is too long: 300000 tokens > 200000 maximum")
    server.reply(refuses(529, "Overloaded"), overflow, says('{"sco', finish_reason="length"), says({"score": 4}))
    claude("--judge reasoning_coherence --out out.jsonl").shows(scored=1, model_calls=4)
    assert verdicts_in("out.jsonl")[0]["notes"][0].startswith("shortened")


@pytest.mark.parametrize(
    ("status", "message", "code", "requests"),
    [
        (401, "invalid x-api-key", 2, 1),
        (400, "Your credit balance is too low", 2, 1),
        (400, "Odd", 3, 4),
        (200, "", 3, 12),
    ],
)
def test_a_key_that_is_echoed_reaches_no_file_log_or_error(
    server, claude, tmp_path, caplog, status, message, code, requests
):
    write_runs(1)
    server.reply(says(f"Your key is {KEY}") if status == 200 else refuses(status, f"{message} {KEY}"))
    outcome = claude("--concurrency 1 --out out.jsonl", expect=code)
    assert len(server.requests) == requests
    written = all_written(tmp_path, outcome) + caplog.text.encode()
    assert b"[ANTHROPIC_API_KEY]" in written
    assert KEY.encode() not in written
