"""Small logs of the kinds that were once misread or refused, against their right results."""

import warnings

import pytest

from kappaloop import load_traces

FERRY = [("ferry_status", "On time")]
THREE_STEPS = "1. Read the order\n2. Change the day\n3. Confirm"


@pytest.fixture
def path_of(public_data):
    return lambda name: public_data / "failing_inputs" / name


@pytest.fixture
def read(path_of):
    def read(name):
        with warnings.catch_warnings(action="error"):
            (trace,) = load_traces(path_of(name))
        return trace

    return read


@pytest.mark.parametrize(
    ("name", "plan"),
    [
        (
            "plan-after-preamble.json",
            "1. **List the firms:**\n   - Search for van hire nearby.\n\n"
            "2. **Compare prices:**\n   - Take the lowest daily rate.",
        ),
        (
            "plan-step-headings.json",
            "### Step 1: Read the order\nFetch it by its number.\n\n### Step 2: Change the day\nPick Friday.\n\n"
            "### Step 3: Confirm\nTell the customer.",
        ),
        ("plan-note-under-item.json", "1. Read the order\nThis gives its present day.\n2. Change the day\n3. Confirm"),
        ("no-plan-phone-contract.json", None),
        ("no-plan-subscription-tool.json", None),
        ("plan-taskcreate.jsonl", "1. Write the exporter\n   Add export_csv\n2. Add a test\n   Cover an empty table"),
        ("plan-titled-heading.json", "1. Read the order\n2. Change the day"),
        ("plan-json-reply.json", "Read the order, then change its day to Friday."),
        ("plan-unlabelled-list.json", THREE_STEPS),
        ("pydantic-ai-messages.json", "1. Look up the loan\n2. Report the due date"),
        ("codex-session.jsonl", "1. Find its uses\n2. Rename them"),
    ],
)
def test_the_plan(read, name, plan):
    found = read(name).plan
    assert (found and found.text) == plan


@pytest.mark.parametrize(
    ("name", "calls", "steps", "tokens"),
    [
        ("langfuse-tool-span-title.json", FERRY, 2, (145, 20)),
        ("two-tracers-no-usage.json", FERRY, 2, (None, None)),
        ("adk-merged-span.json", [*FERRY, ("ferry_status", "Late")], 2, (160, 26)),
        ("transcript-repeats-a-call.jsonl", [("Bash", "3")], 2, (280, 65)),
        ("langfuse-additional-kwargs.json", FERRY, 2, (145, 20)),
        ("langfuse-poorer-inner-span.json", FERRY, 2, (145, 20)),
        ("mlflow-trace.json", FERRY, 2, (145, 20)),
        ("langsmith-query-runs.json", [("w", "rainy")], 2, (None, None)),
        ("camel-case-calls.json", FERRY, 2, (None, None)),
        ("calls-as-tagged-text.json", FERRY, 2, (None, None)),
        ("swe-agent-actions.json", [("ls", "a.py"), ("submit", "")], 2, (300, 25)),
        ("langfuse-vercel-tool-name.json", FERRY, 2, (145, 20)),
        ("results-by-name.json", [("tide", "1 metre"), ("wind", "20 knots")], 2, (None, None)),
        ("gemini-tool-use-tokens.json", [], 1, (102, 230)),
        ("pydantic-ai-messages.json", [("get_loan", '{"due": "4 May"}')], 2, (200, 30)),
        ("codex-session.jsonl", [("update_plan", "ok")], 2, (900, 50)),
        ("mini-swe-agent.json", [("bash", "a.py"), ("bash", "")], 2, (210, 30)),
        ("sharegpt.jsonl", FERRY, 2, (None, None)),
        ("vercel-ui-messages.json", FERRY, 2, (None, None)),
        ("runs.csv", FERRY, 2, (None, None)),
    ],
)
def test_the_calls_steps_and_tokens(read, name, calls, steps, tokens):
    trace = read(name)
    assert [(call.name, call.result or "") for call in trace.calls] == calls
    assert [step.role for step in trace.steps] == ["assistant"] * steps
    assert (trace.tokens.input, trace.tokens.output) == tokens


def test_a_codex_session_has_its_request_once(read):
    assert read("codex-session.jsonl").task == "Rename the function."


def test_an_mcp_error_is_a_failed_call(read):
    assert [call.failed for call in read("mcp-is-error.json").calls] == [True]


@pytest.mark.parametrize(
    ("name", "metric", "value"),
    [("two-tracers-no-usage.json", "loop_rate", 0), ("langfuse-vercel-tool-name.json", "finish_reason", "answered")],
)
def test_the_metrics(cli, path_of, name, metric, value):
    assert cli("metrics --json", path_of(name)).json["traces"][0][metric] == value


def test_dropped_attributes_are_warned_of(cli, path_of):
    assert "a span that dropped attributes or events: 1." in cli("traces", path_of("dropped-attributes.json")).out


def test_a_record_of_input_and_output_is_a_run_of_one_step():
    (trace,) = load_traces({"input": "Is it open?", "output": "Yes."})
    assert (trace.task, [step.text for step in trace.steps]) == ("Is it open?", ["Yes."])
