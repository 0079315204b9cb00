"""The spans of MLflow, LangSmith, Langfuse and smolagents, in the shapes that each of them writes."""

import base64
import json
from dataclasses import dataclass

import pandas as pd
import pytest
from pydantic import BaseModel

from kappaloop import load_traces
from kappaloop.core.errors import InputError
from kappaloop.core.span import Tokens
from tests.support.records import agent, result, user
from tests.support.spans import agent_span, as_otlp, calls_of, logged_run, model_span, span, tool_span

ASK = agent(None, ("1", "get", {"n": 1}))
HISTORY = [user("Go."), ASK, result("1", "one")]
GOT = [("get", {"n": 1}, "one")]


def one(given, **options):
    (trace,) = load_traces(given, **options)
    return trace


def completion(message):
    return {"choices": [{"message": message}]}


def mlflow_span(name, start, kind, inputs, outputs, **more):
    values = {"spanType": kind, "spanInputs": inputs, "spanOutputs": outputs, "traceRequestId": "tr-1"} | more
    attributes = {f"mlflow.{key}": json.dumps(value) for key, value in values.items()}
    return span(f"s{start}", "s0" if start else None, start, **attributes) | {"name": name}


def mlflow_spans():
    usage = {"chat__tokenUsage": {"input_tokens": 9, "output_tokens": 1, "total_tokens": 10}, "llm__model": "small"}
    return [
        mlflow_span("clerk", 0, "AGENT", {"question": "Go."}, "Done."),
        mlflow_span("Completions", 1, "CHAT_MODEL", {"messages": HISTORY[:1]}, completion(ASK), **usage),
        mlflow_span("get", 3, "TOOL", {"n": 1}, "one"),
        mlflow_span("Completions", 5, "CHAT_MODEL", {"messages": HISTORY}, completion(agent("Done.")), **usage),
        mlflow_span("Embeddings", 7, "EMBEDDING", {"input": "Go."}, None, **usage),
    ]


def mlflow_trace(spans=None):
    metadata = {
        "mlflow.trace.session": "s1",
        "mlflow.modelId": "m-7",
        "mlflow.trace.tokenUsage": '{"input_tokens": 18, "output_tokens": 2, "total_tokens": 20}',
        "team": "claims",
    }
    info = {"trace_id": "tr-1", "trace_metadata": metadata, "tags": {"mlflow.traceName": "clerk", "api_key": "x"}}
    return {"info": info, "data": {"spans": mlflow_spans() if spans is None else spans}}


@dataclass
class MlflowTrace:
    """Like MLflow 2's, which can be iterated but is one record."""

    record: dict

    def to_dict(self):
        return self.record

    def __iter__(self):
        return iter(self.record.items())


@pytest.mark.parametrize(
    "shaped",
    [
        lambda trace: trace,
        MlflowTrace,
        lambda trace: [MlflowTrace(trace)],
        lambda trace: pd.DataFrame([{"trace_id": "tr-1", "trace": json.dumps(trace)}]),
        lambda trace: pd.DataFrame([trace["info"] | trace["data"] | {"request": {"messages": HISTORY[:1]}}]),
    ],
    ids=["dict", "object", "list", "frame", "frame without the trace"],
)
def test_an_mlflow_trace(shaped):
    trace = one(shaped(mlflow_trace()), format="mlflow")
    assert (trace.id, trace.session, trace.agent_version, trace.metadata) == ("tr-1", "s1", "m-7", {"team": "claims"})
    assert (trace.task, calls_of(trace), trace.steps[-1].text, trace.steps[-1].agent) == ("Go.", GOT, "Done.", "clerk")
    assert (trace.model, trace.tokens) == ("small", Tokens(input=18, output=2))
    assert trace == one(shaped(mlflow_trace()))


def test_mlflow_states_its_total_and_its_attributes_read_the_same_in_otlp():
    assert logged_run(mlflow_trace()).stated_tokens == Tokens(input=18, output=2)
    trace = one(as_otlp(mlflow_spans()))
    assert (trace.id, trace.hash, logged_run(*mlflow_spans()).format) == ("tr-1", one(mlflow_trace()).hash, "mlflow")


def test_an_id_in_base64_may_start_like_one_in_hex():
    encoded = "0x" + "A" * 20 + "=="
    assert one([tool_span("t", None, 0, "get", trace_id=encoded)]).id == base64.b64decode(encoded).hex()


def test_an_mlflow_trace_without_its_spans_is_refused():
    with pytest.raises(InputError, match="MLflow trace has no spans"):
        load_traces(mlflow_trace([]))


def test_mlflow_2_numbers_repeated_names_and_keeps_the_calls_of_a_stream_in_its_events():
    calls = [{"index": n, "id": str(n), "function": {"name": "get", "arguments": f'{{"n": {n}}}'}} for n in (1, 2)]
    chunk = {"object": "chat.completion.chunk", "choices": [{"delta": {"tool_calls": calls}}]}
    events = [{"name": "mlflow.chunk.item.0", "attributes": {"mlflow.chunk.value": json.dumps(chunk)}}]
    spans = [
        mlflow_span("Completions", 0, "CHAT_MODEL", {"messages": HISTORY[:1]}, "") | {"events": events},
        *(mlflow_span(f"get_{n}", n, "TOOL", {"n": n}, str(n)) for n in (1, 2)),
        *(mlflow_span(f"step_{n}", 2 + n, "TOOL", {}, "", spanFunctionName=f"step_{n}") for n in (1, 2)),
    ]
    trace = one({"info": {"request_id": "ab12", "request_metadata": {}}, "data": {"spans": spans}})
    assert (trace.id, calls_of(trace)[:2]) == ("ab12", [("get", {"n": 1}, "1"), ("get", {"n": 2}, "2")])
    assert [call.name for call in trace.calls[2:]] == ["step_1", "step_2"]


def test_mlflow_chat_messages_stand_in_for_a_functions_arguments_and_an_error_fails_its_call():
    model = mlflow_span("ask", 0, "LLM", {"q": "Go.", "top": 3}, "?", chat__messages=HISTORY[:2])
    failed = mlflow_span("get", 1, "TOOL", {"n": 1}, None) | {"status_code": "ERROR", "status_message": "timed out"}
    trace = one(mlflow_trace([model, failed]))
    assert (trace.task, calls_of(trace), trace.calls[0].failed) == ("Go.", [("get", {"n": 1}, "timed out")], True)


def queried_runs():
    def run(number, run_type, ancestors, **more):
        ids = {"id": f"r{number}", "parent_run_ids": ancestors, "is_root": not ancestors}
        return ids | {"run_type": run_type, "start_time": f"2026-12-01T00:00:0{number}Z", **more}

    usage = {"prompt_tokens": 9, "completion_tokens": 1, "prompt_token_details": {"raw": {"cache_read": 4}}}
    return [
        run(0, "CHAIN", [], thread_id="s1", metadata={"revision_id": "v7"}, **usage),
        run(1, "CHAIN", ["r0"]),
        run(2, "LLM", ["r0", "r1"], inputs={"messages": HISTORY[:1]}, outputs=completion(ASK), **usage),
        run(3, "TOOL", ["r0", "r1"], name="get", inputs={"n": 1}, status="ERROR", error_preview="timed out"),
    ]


class Page(BaseModel):
    """Like an SDK's, which holds its own items and goes on to the later ones when it is iterated."""

    items: list[dict]

    def iter_pages(self):
        raise NotImplementedError

    def __iter__(self):
        return iter(queried_runs())


@pytest.mark.parametrize("shaped", [list, lambda runs: {"items": runs}, lambda runs: Page(items=runs[:1])])
def test_a_langsmith_query(shaped):
    trace = one(shaped(queried_runs()))
    assert (trace.id, trace.session, trace.agent_version) == ("r0", "s1", "v7")
    assert (calls_of(trace), trace.calls[0].failed) == ([("get", {"n": 1}, "timed out")], True)
    assert trace.spans[-1].parent == "r1"
    assert trace.tokens == logged_run(*queried_runs()).stated_tokens == Tokens(input=9, output=1, cached=4)


def test_a_query_that_lacks_the_types_or_was_never_awaited_is_refused():
    with pytest.raises(InputError, match="RUN_TYPE"):
        load_traces([run | {"run_type": None} for run in queried_runs()])

    class Pending:
        def __aiter__(self):
            return self

    with pytest.raises(InputError, match="async for"):
        load_traces(Pending())


def observation(number, kind, name, **more):
    ids = {"id": f"o{number}", "traceId": "t1", "parentObservationId": "o0" if number else "elsewhere"}
    return ids | {"type": kind, "name": name, "startTime": f"2026-12-01T00:00:0{number}Z", **more}


@pytest.mark.parametrize("kind", ["TOOL", "SPAN"])
@pytest.mark.parametrize(
    "metadata",
    [
        {"attributes": {"gen_ai.tool.name": "get", "gen_ai.tool.call.id": "1"}},
        {"attributes": '{"ai.toolCall.name": "get"}'},
        {"attributes.openinference.span.kind": "TOOL", "attributes.tool.name": "get"},
    ],
)
def test_a_page_of_langfuse_observations_with_the_tools_name_in_the_metadata(kind, metadata):
    root = {"isRootObservation": True, "sessionId": "s1", "release": "v7", "metadata": {"team": "a", "scope.name": "x"}}
    page = [
        observation(0, "SPAN", "run", input=json.dumps(HISTORY[:1]), output="Done.", **root),
        observation(1, "GENERATION", "chat"),
        observation(2, kind, "tool call", input='{"n": 1}', output="one", metadata=metadata),
    ]
    trace = one({"data": page, "meta": {"cursor": None}})
    assert (trace.task, calls_of(trace), trace.steps[-1].text) == ("Go.", GOT, "Done.")
    assert (trace.session, trace.agent_version, trace.metadata) == ("s1", "v7", {"team": "a"})


def test_langfuse_metadata_gives_a_plan_span_and_a_reply_unless_it_was_cut():
    def reply(text):
        return {"attributes": {"ai.operationId": "ai.generateText.doGenerate", "ai.response.text": text}}

    plan = observation(0, "SPAN", "plan", output="1. Get it.", metadata={"attributes.gen_ai.operation.name": "plan"})
    replies = [observation(n, "GENERATION", "chat", metadata=reply(text)) for n, text in ((1, "x" * 200), (2, "Done."))]
    trace = one([plan, *(each | {"parentObservationId": None} for each in replies)])
    assert ([step.text for step in trace.steps], trace.spans[0].kind) == (["1. Get it.", "Done."], "plan")


PROMPT = {"role": "system", "content": "You are an expert assistant who can solve any task using code blobs."}
PLANNING = user("You are a world expert at analyzing a situation to derive facts. Here is your task: Go.")
RETRY = "\nNow let's retry: take care not to repeat previous errors!"


def smolagents_run(*turns, task="Go."):
    """The spans of steps that are given as (reply, what was observed)."""
    memory = [PROMPT, user(f"New task:\n{task}")]
    spans = [agent_span("CodeAgent.run")]
    for number, (reply, observed) in enumerate(turns, start=1):
        spans.append(span(f"Step {number}", "CodeAgent.run", 10 * number))
        spans.append(model_span(f"m{number}", f"Step {number}", 10 * number, memory, reply))
        said = [agent(reply["content"])] if reply["content"] else []
        memory = [*memory, *said, {"role": "tool-response", "content": observed}]
    return spans


def test_smolagents_code_actions_are_calls_and_its_prompts_are_no_steps():
    spans = smolagents_run(
        (agent("<code>\nprint(2)"), "Observation:\n2"),
        (agent("<code>\nprint(2)"), "Observation:\n2"),
        (agent("```py\n1 / 0\n```"), f"Call id: call_3\nError:\nZeroDivisionError{RETRY}"),
        (agent("<code>\nprint(get(n=1))"), "Observation:\nLogs: one"),
        (agent("It is one."), ""),
    )
    spans += [
        model_span("p", "CodeAgent.run", 1, [PLANNING], agent("1. Count.")),
        tool_span("t", "Step 4", 42, "get", {"n": 1}, "one"),
    ]
    trace = one(spans)
    assert (trace.instructions, trace.task) == (PROMPT["content"], "Go.")
    assert [step.role for step in trace.steps] == ["assistant"] * 6
    assert calls_of(trace) == [
        *[("python_interpreter", {"code": "print(2)"}, "2")] * 2,
        ("python_interpreter", {"code": "1 / 0"}, f"Error:\nZeroDivisionError{RETRY}"),
        ("get", {"n": 1}, "Logs: one"),
    ]
    assert [call.failed for call in trace.calls] == [False, False, True, False]


def test_a_smolagents_error_is_not_joined_to_the_observation_before_it():
    turns = [(ASK, "Observation:\none"), (agent(None, ("2", "put", {})), f"Error:\nNo such tool{RETRY}")]
    trace = one(smolagents_run(*turns, (agent("Done."), "")))
    assert [(call.result, call.failed) for call in trace.calls] == [
        ("one", False),
        (f"Error:\nNo such tool{RETRY}", True),
    ]


def test_a_users_own_words_are_not_taken_for_smolagents():
    asked = [{"role": "system", "content": "Be brief."}, user("New task:\nGo.")]
    assert one([model_span("m", None, 0, asked, agent("Done."))]).task == "New task:\nGo."


def test_real_smolagents_runs_have_the_users_question_and_only_a_managed_agents_task_as_a_prompt(public_data):
    folder = public_data / "trace_formats" / "openinference"
    alone, team = (one(folder / f"smolagents_{name}.json") for name in ("codeagent_flat", "deep_research.otlp"))
    assert (alone.task, team.task) == ("What is the population of Tokyo?", "what are the AI trends in 2025")
    assert [step.role for step in alone.steps] == ["assistant"] * 2
    prompts = [step.text for step in team.steps if step.role in ("system", "user")]
    assert [text.partition("\n")[0] for text in prompts] == ["You're a helpful agent named 'search_agent'."]
    assert team.calls[0].result.startswith("## Search Results")


def test_the_kind_that_phoenix_adds_hides_nothing_of_another_convention():
    vercel = {"ai.operationId": "ai.generateText.doGenerate", "ai.prompt.messages": json.dumps([user("Go.")])}
    spans = [
        span("chat", **vercel, ai__response__text="One moment.", openinference__span__kind="LLM"),
        tool_span(
            "execute_tool get", None, 2, "get", {"n": 1}, "one", openinference__span__kind="TOOL", tool__name="get"
        ),
    ]
    (trace,) = load_traces(spans)
    assert (trace.task, trace.steps[0].text) == ("Go.", "One moment.")
    assert [(call.name, call.arguments, call.result) for call in trace.calls] == GOT
