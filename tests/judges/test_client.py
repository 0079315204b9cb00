"""Failing providers, met through real LiteLLM."""

import socket
import threading

import pytest

from kappaloop.judges.client import ATTEMPTS
from kappaloop.judges.gateway import litellm
from tests.support.model_server import Response, refuses, says, score
from tests.support.records import record, trace, write_records
from tests.support.sweeps import all_written

TOO_LONG = refuses(400, "This model's maximum context length is 8192 tokens.", code="context_length_exceeded")


def test_the_request_carries_a_schema_with_the_reason_first(server, ask):
    ask()
    schema = server.requests[0].body["response_format"]["json_schema"]["schema"]
    assert list(schema["properties"]) == ["reason", "steps", "score"]
    assert schema["properties"]["score"]["enum"] == [1, 2, 3, 4, 5]


def test_retry_after_is_honoured(server, ask):
    server.reply(refuses(429, "Slow down.", headers={"Retry-After": "2"}), score(4))
    assert ask().score == 4
    assert server.requests[1].time - server.requests[0].time >= 2


def test_a_server_that_keeps_failing_costs_one_verdict_after_bounded_tries(server, ask):
    server.reply(refuses(503, "Overloaded."))
    verdict = ask()
    assert (verdict.status, len(server.requests)) == ("error", ATTEMPTS)
    assert "Overloaded" in verdict.reason


@pytest.mark.parametrize(
    ("response", "message"),
    [
        (refuses(429, "You exceeded your quota.", code="insufficient_quota"), "out of quota"),
        (refuses(401, "Incorrect API key."), "OPENAI_API_KEY"),
        (refuses(404, "The model does not exist."), "Unknown model"),
    ],
)
def test_a_failure_that_no_request_can_escape_stops_at_once(server, sweep, response, message):
    write_records(record(f"t{number}") for number in range(20))
    server.reply(response)
    assert message in sweep("--concurrency 1", expect=2).err
    assert len(server.requests) == 1


@pytest.mark.parametrize("setting", ["temperature", "response_format"])
def test_a_refused_setting_is_dropped_and_reported(server, ask, setting):
    server.answer = lambda request: (
        refuses(400, f"'{setting}' is not supported") if setting in request.body else score(4)
    )
    verdict = ask()
    assert verdict.score == 4
    assert verdict.notes == (f"{setting} was dropped, because the model refuses it",)


def test_a_refusal_that_only_quotes_a_settings_name_drops_nothing(server, sweep):
    write_records([record("bad"), record("good")])
    flagged = refuses(400, "Input flagged: 'the temperature in Oslo'")
    server.answer = lambda request: flagged if "claim bad" in request.prompt else score(4)
    outcome = sweep("--judge plan_quality --concurrency 1", expect=3)
    assert (server.requests[-1].body["temperature"], "dropped" in outcome.err) == (0, False)


def test_a_reason_that_quotes_something_like_a_key_stays_whole(server, ask):
    server.reply(says({"reason": 'It called get(key="abc").', "score": 4}))
    assert ask().reason == 'It called get(key="abc").'


def test_temperature_can_be_left_out(server, ask):
    ask(temperature=None)
    assert "temperature" not in server.requests[0].body


@pytest.mark.parametrize("overflow", [TOO_LONG, refuses(429, "Request too large for judge on tokens per min.")])
def test_an_overflow_is_shortened_with_a_visible_marker(server, ask, overflow):
    server.answer = lambda request: overflow if len(request.prompt) > 30_000 else score(4)
    verdict = ask("reasoning_coherence", trace(output="x" * 2_000_000))
    assert verdict.score == 4
    assert verdict.notes[0].startswith("shortened from 2000")
    assert "characters omitted" in server.requests[-1].prompt


def test_an_overflow_that_never_fits_is_an_error_and_no_request_repeats(server, ask):
    server.reply(TOO_LONG)
    verdict = ask("reasoning_coherence", trace(output="x" * 2_000_000))
    assert (verdict.status, verdict.score) == ("error", None)
    assert "context window" in verdict.reason
    assert len({request.prompt for request in server.requests}) == len(server.requests) > 1


def test_cost_is_known_only_for_a_priced_model(ask):
    assert ask(model="openai/gpt-4o-mini").usage.cost == pytest.approx(100 * 0.15e-6 + 10 * 0.6e-6)
    assert ask(model="openai/judge").usage.cost is None


def test_missing_token_counts_are_unknown_and_not_zero(server, ask):
    server.reply(Response({key: value for key, value in score(4).body.items() if key != "usage"}))
    assert ask().usage.input_tokens is None


@pytest.mark.parametrize("is_silent", [False, True])
def test_a_model_that_gives_no_probabilities_is_read_by_its_answer(server, ask, is_silent):
    refusal = refuses(400, "logprobs is not supported with this model")
    server.answer = lambda request: refusal if "logprobs" in request.body and not is_silent else says("4.")
    verdict = ask(score_only=True)
    assert (verdict.score, verdict.notes) == (4, ("logprobs was dropped, because the model refuses it",))
    assert is_silent or ("top_logprobs" not in server.requests[-1].body and server.requests[-1].body["max_tokens"] > 1)


def test_a_server_that_is_down_is_named(cli):
    write_records([record()])
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{silent.getsockname()[1]}/v1"
        assert (
            f"Cannot reach openai/x at {url}" in cli("sweep runs.jsonl --model openai/x --api-base", url, expect=2).err
        )


def test_a_key_that_the_provider_echoes_reaches_no_file_or_output(server, sweep, monkeypatch, tmp_path):
    monkeypatch.setenv("OPENAI_API_KEY", "a-very-secret-key")
    write_records([record()])
    server.answer = lambda request: refuses(400, f"Bad request with {request.headers['authorization']}")
    outcome = sweep("--out verdicts.jsonl", expect=3)
    assert "a-very-secret-key" in server.requests[0].headers["authorization"]
    written = all_written(tmp_path)
    assert b"Bad request" in written
    assert b"a-very-secret-key" not in written + (outcome.out + outcome.err).encode()


def test_a_callback_that_the_host_program_gave_litellm_hears_of_each_call(server, ask, monkeypatch):
    heard = threading.Event()

    async def hear(kwargs, response, start, end):
        heard.set()

    for name in ("_async_success_callback", "callbacks", "failure_callback", "_async_failure_callback"):
        monkeypatch.setattr(litellm, name, [])
    monkeypatch.setattr(litellm, "success_callback", [hear])
    ask()
    assert heard.wait(30)
