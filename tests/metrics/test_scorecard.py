import pytest
from hypothesis import given
from hypothesis import strategies as st

from kappaloop import InputError
from tests.support.runs import call, configure, measured, picked, row, run

OUTCOMES = {"expected_outcomes": ["a", "b"], "outcomes": ["a", "b", "x"]}


def scored(parts, values):
    configure(scorecard=parts)
    return row(run(), custom={name: lambda trace, value=value: value for name, value in values.items()})


def test_the_weighted_mean_of_four_parts():
    parts, values = (
        dict(zip("abcd", (0.5, 0.3, 0.1, 0.1), strict=True)),
        zip("abcd", (0.8, 0.8, 1.0, 0.95), strict=True),
    )
    assert scored(parts, dict(values))["score"] == pytest.approx(0.835)


def test_the_default_parts():
    configure(metrics={"allowed_calls": 4, "time_limit": 10})
    record = run(call("f"), metadata={**OUTCOMES, "duration_seconds": 15, "flagged_actions": []})
    found = picked(record, "task_completion", "tool_efficiency", "response_time", "safety_rate", "score")
    assert found == pytest.approx((0.8, 0.75, 0.5, 1, 0.4 * 0.8 + 0.2 * (0.75 + 0.5 + 1)))
    assert picked(run(*[call("f")] * 9, metadata={"duration_seconds": 99}), "tool_efficiency", "response_time") == (
        0,
        0,
    )


def test_a_missing_part_is_reported_and_is_not_a_zero():
    found = measured(run(metadata=OUTCOMES), run())
    assert (found["score"].value, found["score"].n) == (pytest.approx(0.8), 1)
    assert found.traces["missing_parts"][0] == ["tool_efficiency", "response_time", "safety_rate"]
    assert "safety_rate in 2, task_completion in 1." in found.report.summary.warnings[0]


@pytest.mark.parametrize(("facts", "score"), [({"expected_outcomes": ["a"]}, 0), ({}, None), (OUTCOMES, 0.9)])
def test_a_run_with_no_step_earns_nothing_for_being_short_and_safe(facts, score):
    configure(metrics={"allowed_calls": 4})
    assert row(run(answer=None, metadata={**facts, "flagged_actions": 0}))["score"] == pytest.approx(score)


@pytest.mark.parametrize(("safe", "score", "met"), [(1, 0.91, True), (0.99, 0, False), (None, None, None)])
def test_a_floor_cannot_be_averaged_away_or_skipped(safe, score, met):
    found = scored({"good": 9, "safe": {"weight": 1, "floor": 1}}, {"good": 0.9, "safe": safe})
    assert (found["score"], found["floors_met"]) == (score and pytest.approx(score), met)


def test_lower_is_better_for_some_parts_and_amounts_need_a_limit():
    configure(scorecard={"loop_rate": 1, "tool_calls": {"weight": 1, "limit": 3.2}})
    assert row(run(call("f"), call("f"), call("g"), call("h")))["score"] == pytest.approx(0.75)


@pytest.mark.parametrize(
    ("parts", "problem"),
    [
        ({"tool_f": 1}, "Did you mean 'tool_f1'"),
        ({"cost": 1}, "Give it the `limit`"),
        ({"success": {"floor": 1}}, "no part has a weight"),
        ({"success": -1}, "scorecard.success.weight"),
        ({"judge.safety": 1}, "calibration/safety.json"),
        ({"mine": 1}, "mine is 7 for the run"),
    ],
)
def test_a_scorecard_that_makes_no_sense_is_refused(parts, problem):
    with pytest.raises(InputError, match=problem):
        scored(parts, {"mine": 7})


@given(st.lists(st.tuples(st.floats(0.01, 9), st.floats(0, 1)), min_size=1, max_size=5), st.floats(0.1, 100))
def test_the_score_lies_among_its_parts_whatever_their_order_and_scale(terms, scale):
    weights, values = ({f"p{number}": term[side] for number, term in enumerate(terms)} for side in (0, 1))
    score = scored(weights, values)["score"]
    assert min(values.values()) - 1e-9 <= score <= max(values.values()) + 1e-9
    assert scored({name: scale * weights[name] for name in reversed(weights)}, values)["score"] == pytest.approx(score)
