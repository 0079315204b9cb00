import pytest

from tests.support.records import agent, write_records
from tests.support.runs import call, configure, measured, picked, row, run, span

USAGE = {"prompt_tokens": 1000, "completion_tokens": 100}
PRICES = {"mine": {"input": 100, "output": 1000}}


def paid(*turns, **extras):
    """It costs $0.20."""
    return run(*turns, model="mine", usage=USAGE, **extras)


def test_failed_runs_count_in_the_cost_of_a_success():
    configure(prices=PRICES)
    found = measured(*(paid(success=number > 0) for number in range(5)), paid(), run(success=True))
    assert (found["cost"].value, found["cost_per_success"].value) == pytest.approx((0.2, 1.25 * 0.2))
    assert measured(paid(success=False))["cost_per_success"].undefined == "no run succeeded"


def test_each_model_call_has_its_own_price_and_an_unknown_one_is_not_free():
    configure(prices={**PRICES, "cheap": {"input": 10, "output": 0, "cached": 1}})
    spans = [
        {"id": "1", "model": "mine", "tokens": {"input": 1000, "output": 100}},
        {"id": "2", "model": "cheap", "tokens": {"input": 3000, "cached": 2000}},
    ]
    assert picked(run(kappaloop={"spans": spans}), "cost", "input_tokens", "output_tokens") == (
        pytest.approx(0.212),
        4000,
        100,
    )
    spans[1]["model"] = "github_copilot/unlisted"
    assert "no price is known" in row(run(kappaloop={"spans": spans}))["missing"]["cost"]
    assert picked(run(metadata={"cost": 0.5}), "cost", "input_tokens") == (0.5, None)


def test_prices_come_from_the_list_or_from_flags(cli):
    from kappaloop.judges.gateway import litellm

    listed = litellm.model_cost["gpt-4o"]
    write_records(run(trace_id=name, model=name, usage=USAGE) for name in ("gpt-4o", "openai/gpt-4o"))

    def costs(*flags):
        return [each["cost"] for each in cli("metrics runs.jsonl --json", *flags).json["traces"]]

    assert costs() == pytest.approx([1000 * listed["input_cost_per_token"] + 100 * listed["output_cost_per_token"]] * 2)
    assert costs("--price 100,1000 --price gpt-4o=1000,0") == pytest.approx([1, 0.2])


def test_escalations_and_fallbacks_are_on_the_agents_side_of_the_comparison():
    configure(prices=PRICES, metrics={"human": {"cost": 4, "steps": 10, "fallback_cost": 1, "escalation_rate": 0.1}})
    found = measured(paid(call("f")), paid(call("escalate")), paid(metadata={"fallback": True}), paid())
    assert list(found.traces["cost_vs_human"]) == pytest.approx([0.05, 1.05, 0.3, 0.05])
    assert list(found.traces["steps_vs_human"]) == pytest.approx([0.1, 1.1, 1, 0])
    assert found.report.as_json()["summary"]["escalation_rate"]["minus_human"]["value"] == pytest.approx(0.15)


@pytest.mark.parametrize(("name", "flag"), [("escalation_rate", "escalated"), ("fallback_rate", "fallback")])
def test_a_flag_that_is_only_logged_when_true_is_a_rate_of_all_runs(name, flag):
    assert measured(run(), run(), run(), run(metadata={flag: True}))[name].value == 0.25
    assert measured(run(), run())[name].value is None
    configure(metrics={"escalation_tools": [], "fallback_tools": []})
    assert measured(run(), run())[name].value == 0


def test_interventions_are_over_reviewed_actions_and_rubber_stamps_are_named():
    def reviewed(*overridden, seconds):
        return run(metadata={"reviews": [{"overridden": each, "seconds": seconds} for each in overridden]})

    careful = measured(reviewed(True, seconds=30), reviewed(False, False, False, seconds=20), run())
    assert (careful["intervention_rate"].value, careful.report.summary.warnings) == (0.25, [])
    first, second = measured(reviewed(False, False, seconds=2)).report.summary.warnings
    assert ("None of 2 reviewed" in first, "2 s or less" in second) == (True, True)


def test_facts_are_found_under_other_keys_and_bad_ones_are_named():
    configure(metrics={"keys": {"duration_seconds": "timing.total", "outcomes": "done"}})
    metadata = {"timing": {"total": "3.5"}, "done": ["a", "b", "x"], "expected_outcomes": ["a", "b"], "cost": "low"}
    found = row(run(metadata=metadata))
    assert (found["duration"], found["task_completion"]) == (3.5, 0.8)
    assert found["missing"]["cost"] == "metadata.cost is not a number from 0 up"


@pytest.mark.parametrize(
    ("given", "completion"), [('["a", "b"]', 1), ("['a', 'b']", 1), ("[]", 0), ("a", 2 / 3), ('["a", "b', None)]
)
def test_a_list_written_as_text_is_read(given, completion):
    assert row(run(metadata={"expected_outcomes": ["a", "b"], "outcomes": given}))["task_completion"] == completion


COUNTED = span("1", "model", 0, 2, name="a", model="mine", tokens={"input": 1000, "output": 100})


@pytest.mark.parametrize(
    ("record", "cost"),
    [
        (run({**agent("Wait."), "usage": USAGE}, model="mine"), None),
        (run(kappaloop={"spans": [COUNTED, span("2", "model", 3, 4)]}), None),
        (run(kappaloop={"spans": [COUNTED, span("2", "model", 3, 4)]}, metadata={"cost": 7}), 7),
        (run(kappaloop={"spans": [COUNTED, span("2", "model", 3, 4, status="error")]}), 0.2),
        (run(kappaloop={"spans": [COUNTED, span("twin", "model", 0, 1, name="b")]}), 0.2),
    ],
)
def test_some_model_calls_tokens_are_not_the_runs_cost(record, cost):
    configure(prices=PRICES)
    assert row(record)["cost"] == cost


def test_a_number_too_large_to_add_up_is_missing():
    configure(prices=PRICES)
    huge = run(model="mine", usage={**USAGE, "prompt_tokens": 10**400}, metadata={"duration_seconds": 1e308})
    found = measured(huge, huge, paid())
    assert [found[name].value for name in ("cost", "input_tokens", "duration")] == [0.2, 1000, None]
