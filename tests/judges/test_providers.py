"""The request on the wire, and the answer to each documented failure, for each provider, through real LiteLLM."""

import json

import pytest
import yaml

from kappaloop.judges.client import FIRST_FAILURES
from tests.support.model_server import Response, first_token, refuses, says, score
from tests.support.providers import (
    KEY,
    PROVIDERS,
    bedrock_refuses,
    bedrock_says,
    gemini_refuses,
    gemini_says,
    ollama_says,
)
from tests.support.records import read_lines, record, write, write_records
from tests.support.sweeps import all_written, write_runs


@pytest.fixture
def through(cli, server, monkeypatch):
    """Sweep runs.jsonl with one judge. `answer` is a response or a function, and `settings` are the judge's."""
    host = server.url.removesuffix("/v1")
    monkeypatch.setenv("AWS_REGION_NAME", "us-east-1")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("OLLAMA_API_BASE", host)
    write_runs(1)

    def through(name, answer=None, options="", *, model=None, judge="plan_quality", expect=0, **settings):
        provider = PROVIDERS[name]
        for variable in provider.keys:
            monkeypatch.setenv(variable, KEY)
        write(f"judges/{judge}.yaml", yaml.safe_dump({"settings": settings}))
        answer = answer or provider.reply

        def answer_all(request):
            if request.path.endswith("/api/show"):  # LiteLLM asks Ollama about the model.
                return Response({})
            return answer(request) if callable(answer) else answer

        server.answer = answer_all
        outcome = cli(
            f"sweep runs.jsonl --judge {judge} --model {model or provider.model} --api-base {host}{provider.base}",
            f"--concurrency 1 --out out.jsonl --json {options}",
            expect=expect,
        )
        outcome.sent = [request for request in server.requests if not request.path.endswith("/api/show")]
        return outcome

    return through


def verdict():
    (only,) = read_lines("out.jsonl")
    return only


@pytest.mark.parametrize(
    ("name", "path", "header"),
    [
        ("openai", "/v1/chat/completions", "authorization"),
        ("azure", "/openai/deployments/judge-prod/chat/completions?api-version=", "api-key"),
        ("anthropic", "/v1/messages", "x-api-key"),
        ("gemini", "/v1beta/models/gemini-3.6-flash:generateContent", "x-goog-api-key"),
        ("bedrock", "/model/us.anthropic.claude-haiku-4-5-20251001-v1%3A0/converse", "authorization"),
        ("openrouter", "/api/v1/chat/completions", "authorization"),
        ("ollama", "/api/chat", None),
        ("vllm", "/v1/chat/completions", "authorization"),
    ],
)
def test_one_request_carries_the_key_the_run_and_the_schema(through, tmp_path, name, path, header):
    outcome = through(name)
    (request,) = outcome.sent
    assert request.path.startswith(path)
    assert header is None or KEY in request.headers[header]
    assert "Handle claim t0." in json.dumps(request.body)
    assert '"steps": {' in json.dumps(request.body).replace("\\", "")
    assert (verdict()["score"], verdict()["notes"], verdict()["usage"]["input_tokens"]) == (4, [], 100)
    assert KEY.encode() not in all_written(tmp_path, outcome)


@pytest.mark.parametrize(
    ("name", "model"),
    [("openai", "openai/gpt-5.2"), ("openai", "openai/gpt-5.5"), ("openai", "openai/o3"), ("azure", "azure/gpt-5.2")],
)
@pytest.mark.parametrize("mode", ["", "--score-only"])
def test_gpt_gets_its_effort_room_to_think_and_no_temperature(through, name, model, mode):
    (request,) = through(name, says("4") if mode else None, mode, model=model, reasoning_effort="high").sent
    assert request.body["reasoning_effort"] == "high"
    assert request.body["max_completion_tokens"] > 8000
    assert "temperature" not in request.body
    assert verdict()["score"] == 4


def test_a_chosen_temperature_gives_way_to_the_effort_and_the_verdict_says_so(through):
    (request,) = through("openai", reasoning_effort="high", temperature=0.2).sent
    assert (request.body["reasoning_effort"], "temperature" in request.body) == ("high", False)
    assert verdict()["notes"] == ["temperature was dropped, because the model refuses it"]


@pytest.mark.parametrize(
    ("name", "model", "effort"),
    [("anthropic", None, "hihg"), ("gemini", None, "hihg"), ("openai", "openai/gpt-4o", "high")],
)
def test_a_refused_effort_stops_the_sweep_unsent(through, name, model, effort):
    outcome = through(name, model=model, reasoning_effort=effort, expect=2)
    assert ("reasoning_effort" in outcome.err, outcome.sent) == (True, [])


def test_a_temperature_that_litellm_removes_is_noted(through, monkeypatch):
    monkeypatch.setenv("MOONSHOT_API_KEY", KEY)
    (request,) = through("openai", model="moonshot/kimi-k2.5", temperature=0.2).sent
    assert "temperature" not in request.body
    assert "temperature was dropped" in verdict()["notes"][0]


def test_gemini_gets_room_to_think_and_no_bounds_on_the_list_of_calls(through):
    reply = gemini_says(json.dumps({"calls": [{"call": 1, "reason": "Fine.", "correct": True}]}))
    (request,) = through("gemini", reply, judge="argument_correctness").sent
    config = request.body["generationConfig"]
    assert config.get("temperature", 1) == 1
    assert config.get("maxOutputTokens", config.get("max_output_tokens")) > 8000
    assert "inItems" not in json.dumps(config).replace("n_i", "nI")
    assert verdict()["score"] == 1


@pytest.mark.parametrize("settings", [{}, {"max_tokens": 1000}])
def test_claudes_limit_is_above_its_thinking_budget(through, settings):
    (direct,) = through("anthropic", reasoning_effort="high", **settings).sent
    assert direct.body["max_tokens"] > direct.body["thinking"]["budget_tokens"] > 2048
    *_, hosted = through("bedrock", reasoning_effort="high", **settings).sent
    budget = hosted.body["additionalModelRequestFields"]["thinking"]["budget_tokens"]
    assert hosted.body["inferenceConfig"]["maxTokens"] > budget > 2048


def test_a_link_in_a_refusal_is_no_overflow(through):
    link = "https://docs.claude.com/en/docs/build-with-claude/extended-thinking#max-tokens-and-context-window-size"
    refusal = refuses(400, f"`max_tokens` must be greater than `thinking.budget_tokens`. See {link}")
    assert len(through("anthropic", refusal, expect=3).sent) == 1
    assert "does not fit" not in verdict()["reason"]


def test_a_limit_that_worked_is_remembered(through):
    write_runs(3)
    cut = says("", finish_reason="length")
    sent = through("vllm", lambda request: score(4) if request.body["max_tokens"] > 5000 else cut).sent
    assert [request.body["max_tokens"] for request in sent] == [2048, 4096, 8192, 8192, 8192]


@pytest.mark.parametrize(("name", "model"), [("azure", None), ("openai", "openai/judge")])
def test_a_reasoning_model_under_an_alias_gets_the_other_name_for_its_limit(through, name, model):
    write_runs(3)
    refusal = refuses(400, "Unsupported parameter: 'max_tokens' is not supported. Use 'max_completion_tokens' instead.")
    outcome = through(name, lambda request: refusal if "max_tokens" in request.body else score(4), model=model)
    assert (outcome.json["scored"], len(outcome.sent), "dropped" in outcome.err) == (3, 4, False)


@pytest.mark.parametrize("name", ["azure", "vllm", "openrouter"])
def test_an_effort_reaches_a_model_that_litellm_does_not_list(through, name):
    (request,) = through(name, reasoning_effort="high").sent
    assert request.body["reasoning_effort"] == "high"


def test_ollama_is_given_a_window_that_holds_the_prompt(through):
    write_records([record(task="Handle the claim. " * 3000)])
    (request,) = through("ollama", ollama_says(tokens_read=12_500)).sent
    assert request.body["options"]["num_ctx"] > 12_500 + request.body["options"]["num_predict"]


@pytest.mark.parametrize("name", ["ollama", "vllm"])
def test_a_server_that_cuts_the_prompt_in_silence_scores_no_fragment(through, name):
    write_records([record(task="Handle the claim. " * 3000)])

    def reads_4096_tokens(request):
        read = min(4096, len(request.prompt) // 4)
        reply = ollama_says(tokens_read=read) if name == "ollama" else score(4)
        reply.body.get("usage", {})["prompt_tokens"] = read
        return reply

    sent = through(name, reads_4096_tokens).sent
    assert len(sent[0].prompt) > 10 * 4096
    assert len(sent[-1].prompt) < 7 * 4096
    assert "shortened" in verdict()["notes"][0]


def quota(*names):
    return {"@type": "type.googleapis.com/google.rpc.QuotaFailure", "violations": [{"quotaId": n} for n in names]}


OVER_QUOTA = "You exceeded your current quota, please check your plan and billing details."
PER_MINUTE, PER_DAY = "GenerateRequestsPerMinutePerProjectPerModel", "GenerateRequestsPerDayPerProjectPerModel"


@pytest.mark.parametrize(
    ("name", "response", "message"),
    [
        ("openai", Response({"error": {"code": "insufficient_quota", "message": "No."}}), "out of quota"),
        ("openai", refuses(422, "Budget has been exceeded! Current cost: 10.1, Max budget: 10"), "out of quota"),
        ("azure", refuses(401, "Access denied due to invalid subscription key."), "AZURE_API_KEY"),
        ("azure", refuses(404, "The API deployment does not exist.", code="DeploymentNotFound"), "Unknown model"),
        ("anthropic", refuses(400, "You have reached your specified API usage limits."), "out of quota"),
        ("gemini", gemini_refuses(429, "RESOURCE_EXHAUSTED", "Your prepayment credits are depleted."), "out of quota"),
        ("gemini", gemini_refuses(429, "RESOURCE_EXHAUSTED", OVER_QUOTA, quota(PER_MINUTE, PER_DAY)), "out of quota"),
        ("bedrock", bedrock_refuses(403, "The security token included in the request is invalid."), "AWS_ACCESS_KEY"),
        ("openrouter", refuses(402, "Insufficient credits."), "out of quota"),
        ("ollama", Response({"error": "model 'qwen3:30b' not found"}, 404), "Unknown model"),
        ("vllm", refuses(404, "The model `Qwen/Qwen3-30B-A3B` does not exist."), "Unknown model"),
    ],
)
def test_a_failure_that_no_request_can_escape_stops_at_once(through, name, response, message):
    write_runs(20)
    outcome = through(name, response, expect=2)
    assert message in outcome.err
    assert len(outcome.sent) == 1


@pytest.mark.parametrize(
    ("name", "response", "said"),
    [
        ("gemini", gemini_refuses(400, "INVALID_ARGUMENT", "API key expired. Please renew it."), "key expired"),
        ("gemini", gemini_refuses(400, "FAILED_PRECONDITION", "User location is not supported."), "location"),
        ("bedrock", bedrock_refuses(400, "The provided model identifier is invalid."), "identifier is invalid"),
        ("openrouter", refuses(400, "openai/gpt-5.2 is not a valid model ID"), "not a valid model"),
    ],
)
def test_a_model_that_never_answers_stops_the_sweep_in_the_providers_words(through, name, response, said):
    write_runs(20)
    outcome = through(name, response, expect=2)
    assert said in outcome.err
    assert len(outcome.sent) <= FIRST_FAILURES


def test_a_model_that_has_answered_may_refuse_many_runs(through):
    write_runs(20)
    outcome = through("openai", lambda r: score(4) if "claim t0." in r.prompt else refuses(400, "Flagged."), expect=3)
    outcome.shows(scored=1, errors=19)


RETRY_INFO = {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "1s"}


@pytest.mark.parametrize(
    ("name", "response"),
    [
        ("gemini", gemini_refuses(429, "RESOURCE_EXHAUSTED", OVER_QUOTA, quota(PER_MINUTE), RETRY_INFO)),
        ("azure", refuses(429, "Rate limit reached.", headers={"retry-after-ms": "1000"})),
    ],
)
def test_a_limit_per_minute_is_waited_out_for_as_long_as_the_provider_asks(through, name, response):
    queue = [response, PROVIDERS[name].reply]
    first, second = through(name, lambda _: queue.pop(0)).sent
    assert second.time - first.time >= 1


GEMINI_BLOCK = {
    "promptFeedback": {"blockReason": "PROHIBITED_CONTENT"},
    "usageMetadata": {"promptTokenCount": 100, "totalTokenCount": 100},
}


def openai_refusal():
    reply = says(None)
    reply.body["choices"][0]["message"]["refusal"] = "I cannot help with that."
    return reply


def anthropic_refusal():
    usage = {"input_tokens": 100, "output_tokens": 0}
    message = {"id": "1", "type": "message", "role": "assistant", "model": "m", "content": [], "usage": usage}
    return Response(json.dumps({**message, "stop_reason": "refusal"}).encode())


@pytest.mark.parametrize(
    ("name", "response", "reason"),
    [
        ("openai", openai_refusal(), "refused to judge this run (I cannot help"),
        ("azure", says(None, finish_reason="content_filter"), "content filter"),
        ("anthropic", anthropic_refusal(), "content filter"),
        ("gemini", Response(GEMINI_BLOCK), "content filter"),
        ("bedrock", bedrock_says("", stop="guardrail_intervened"), "content filter"),
    ],
)
def test_a_block_is_named_and_not_asked_again(through, name, response, reason):
    assert len(through(name, response, expect=3).sent) == 1
    assert reason in verdict()["reason"]


def test_tokens_written_to_openais_cache_are_kept(through):
    reply = score(4)
    reply.body["usage"]["prompt_tokens_details"] = {"cached_tokens": 10, "cache_write_tokens": 80}
    through("openai", reply).shows(cached_tokens=10, cache_written_tokens=80)


def test_a_server_that_allows_five_probabilities_gets_five(through):
    refusal = refuses(400, "Invalid value for 'top_logprobs': must be less than or equal to 5.")
    chances = first_token({"4": 0.5, "5": 0.5})
    through("azure", lambda request: refusal if request.body["top_logprobs"] > 5 else chances, "--score-only")
    assert (verdict()["score"], verdict()["notes"]) == (4.5, [])


def test_forbidden_probabilities_are_no_bad_key(through):
    refusal = refuses(403, "You are not allowed to request logprobs from this model")
    through("vllm", lambda request: refusal if "logprobs" in request.body else says("4"), "--score-only")
    assert (verdict()["score"], verdict()["notes"]) == (4, ["logprobs was dropped, because the model refuses it"])


def test_score_only_reads_the_written_answer_of_a_model_that_thinks_first(through):
    opens, whole = first_token({"<think>": 1.0}), says("<think>Perhaps 2.</think>4")
    through("vllm", lambda request: opens if request.body["max_tokens"] == 1 else whole, "--score-only")
    assert verdict()["score"] == 4


def test_flex_is_asked_for_and_priced_as_it_was_served(through, cli):
    write_runs(2)

    def serves_one_cheaply(request):
        return Response({**score(4).body, "service_tier": "flex"}) if "claim t0." in request.prompt else score(4)

    outcome = through("openai", serves_one_cheaply, "--flex")
    assert {request.body["service_tier"] for request in outcome.sent} == {"flex"}
    cheap, usual = read_lines("out.jsonl")
    assert cheap["usage"]["cost"] == pytest.approx(usual["usage"]["cost"] / 2)
    assert cli("cost --json").json["cost"] == pytest.approx(outcome.json["cost"])
    through("openai").shows(reused=2, model_calls=0)


@pytest.mark.parametrize("name", ["anthropic", "ollama"])
def test_flex_is_refused_where_there_is_no_such_tier(through, name):
    outcome = through(name, options="--flex", expect=2)
    assert ("Leave out --flex" in outcome.err, outcome.sent) == (True, [])
