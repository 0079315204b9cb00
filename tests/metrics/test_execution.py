from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kappaloop import measure
from kappaloop.core.span import Span
from kappaloop.core.trace import Trace
from kappaloop.metrics.near_repeats import is_near
from tests.support.records import agent, user
from tests.support.runs import START, call, configure, measured, picked, row, run, span

BUSY = "Error: busy"


def test_a_loop_needs_the_same_output():
    assert row(run(call("ls", "a"), call("ls", "b"), call("ls", "a"), call("ls", "a", all=True)))["loop_rate"] == 0.25
    assert row(run(call("ls", None), call("ls", None)))["loop_rate"] is None
    assert row(run(call("ls"), call("ls"), call("ls", None)))["loop_rate"] == 0.5


def test_with_no_reference_the_shortest_success_of_the_group_is_the_standard():
    def trial(calls, success, group="a"):
        return run(*(call("f", n=n) for n in range(calls)), group=group, success=success)

    runs = [trial(4, True), trial(2, True), trial(1, False), trial(3, True, "alone"), *[trial(2, False, "hard")] * 2]
    found = measured(*runs).traces.replace(np.nan, None)
    assert list(found["step_efficiency"]) == [0.5, 1, 1, None, None, None]
    assert list(found["weighted_efficiency"]) == [0.5, 1, 0, None, 0, 0]


@pytest.mark.parametrize(
    ("output", "is_error"),
    [
        ("Error: no seat", True),
        ("SQL Error: no such table", True),
        ("ValueError: bad", True),
        ("Error executing tool f: timeout", True),
        ("Traceback (most recent call last):\n", True),
        ('{"error": "denied"}', True),
        ('{"success":false}', True),
        ('{"id": 7, "status": "error"}', True),
        ("{'ok': False}", True),
        ("Failed to connect", True),
        ("Error 500", True),
        ("<tool_use_error>No such file</tool_use_error>", True),
        ('{"jobs": [{"status": "error"}]}', False),
        ('{"payment": 7, "status": "failed"}', False),
        ('{"success": true}', False),
        ('{"error": null, "rows": 3}', False),
        ('{"error": ""}', False),
        ("errors: 0", False),
        ("The standard error: 0.2", False),
        ("No error: all is well", False),
    ],
)
def test_results_that_read_as_errors_are_counted_apart_from_flagged_ones(output, is_error):
    flagged = {"role": "tool", "tool_call_id": "x", "content": "no", "is_error": True}
    record = run(call("f", output), agent(None, ("x", "g", {})), flagged, call("h", None))
    assert picked(record, "apparent_errors", "flagged_errors", "error_rate") == (is_error, 1, (1 + is_error) / 2)


def test_a_cycle_is_a_failed_retry_of_a_failed_tool():
    turns = [call("f", BUSY), call("g"), call("f", BUSY, n=1), call("f"), call("f", BUSY), [call("h", BUSY)] * 2]
    assert row(run(*turns))["error_cycles"] == 1


def test_recovery_is_over_errors_and_must_be_unaided():
    runs = [
        run(call("f", BUSY), call("f", BUSY), call("f"), success=True),
        run(call("f", BUSY), success=False),
        run(call("f", BUSY), call("escalate"), call("f", BUSY), success=True),
        run(call("f", BUSY), success=True, metadata={"reviews": [{"overridden": True}]}),
        run(call("f"), success=True),
        run(call("f", BUSY)),
    ]
    found = measured(*runs)
    assert list(found.traces.replace(np.nan, None)["error_recovery_rate"]) == [1, 0, 0.5, 0, None, None]
    assert found["error_recovery_rate"].value == 3 / 6


def test_near_repeats_look_back_ten_turns():
    first, again = (agent(f"I will look up the claim and then its policy {end}") for end in ("now", "next"))
    others = [agent(f"Item {n}") for n in range(10)]
    assert row(run(first, *others[:9], again, answer=None))["near_repeat_rate"] == 1 / 11
    assert row(run(first, *others, again, answer=None))["near_repeat_rate"] == 0
    assert row(run(*(call("get_reservation", reservation_id=n) for n in range(3))))["near_repeat_rate"] == 0
    assert (
        row(run(agent("我先查询订单然后再回复您"), agent("我先查询订单然后再答复您"), answer=None))["near_repeat_rate"]
        == 0.5
    )


@given(*[st.lists(st.integers(0, 1), min_size=1, max_size=12)] * 2)
def test_nearness_is_rouge_l_at_four_fifths(first, second):
    @cache
    def common(i, j):
        if not (i and j):
            return 0
        return common(i - 1, j - 1) + 1 if first[i - 1] == second[j - 1] else max(common(i - 1, j), common(i, j - 1))

    assert is_near(first, second) == (5 * 2 * common(len(first), len(second)) >= 4 * (len(first) + len(second)))


def test_thrash_is_replanning_with_nothing_new_between():
    def plan(*steps):
        return call("update_plan", plan=list(steps))

    assert row(run(plan("a"), plan("b"), plan("c"), call("f"), plan("d")))["plan_thrash"] == 2
    assert row(run(plan("a"), plan("a"), [plan("b"), call("f")], [plan("c"), call("f")], plan("d")))["plan_thrash"] == 2
    assert row(run(agent("Plan:\n1. Look\n2. Pay"), agent("Plan:\n1. Pay")))["plan_thrash"] == 1
    assert row(run(plan("a"), user("Do b instead."), plan("b")))["plan_thrash"] == 0
    assert picked(run(call("f")), "plan_present", "plan_thrash") == (False, None)


@pytest.mark.parametrize(
    ("record", "reason", "used"),
    [
        (run(call("f"), call("g")), "answered", 1),
        (run(call("f"), call("g"), call("h"), answer=None), "step_budget", 1),
        (run(call("f", BUSY), answer=None), "tool_error", 1 / 3),
        (run(call("submit"), answer=None), "tool_call", 1 / 3),
        (run(call("transfer_to_human_agents")), "escalated", 2 / 3),
        (run(metadata={"finish_reason": "timeout"}), "timeout", 1 / 3),
        (run(answer=None), "no_step", 0),
    ],
)
def test_the_step_budget_and_the_finish_reason(record, reason, used):
    configure(metrics={"step_budget": 3})
    assert picked(record, "finish_reason", "step_budget_used", "out_of_steps") == (
        reason,
        used,
        reason == "step_budget",
    )


def test_time_counts_parallel_nested_and_grading_work_rightly():
    calls = [{"id": n, "function": {"name": "f", "arguments": "{}"}, "span_id": n} for n in ("t1", "t2")]
    spans = [
        span("wrapper", "model", 0, 3),
        span("m1", "model", 0, 1, parent="wrapper"),
        span("t1", "tool", 3, 7),
        span("t2", "tool", 3, 9),
        span("m2", "model", 9, 12),
        span("grader", "evaluator", 12, 50),
        span("m3", "model", 12, 49, parent="grader"),
    ]
    configure(metrics={"time_limit": 8})
    record = run({"role": "assistant", "tool_calls": calls}, kappaloop={"spans": spans})
    names = ("duration", "response_time", "model_latency_p50", "model_latency_p95", "tool_latency_p50")
    assert picked(record, *names) == pytest.approx((12, 0.5, 2, 2.9, 5))


def test_end_times_alone_give_a_duration_only_with_the_start():
    answer = {"role": "assistant", "content": "Hi.", "timestamp": "2026-03-01T00:00:04Z"}
    assert picked(run(answer, answer=None), "duration", "model_latency_p50") == (None, None)
    assert row(run(answer, answer=None, started_at=START.isoformat()))["duration"] == 4


def test_a_time_with_no_zone_is_in_utc():
    spans = [span("1", "model", 0, 1), {**span("2", "model", 1, 2), "ended_at": "2026-03-01T00:00:05"}]
    assert row(run(kappaloop={"spans": spans}))["duration"] == 5
    built = Trace(id="a", spans=(Span(id="1", started_at=START, ended_at=START.replace(second=5, tzinfo=None)),))
    assert measure([built])["duration"].value == 5


def test_a_summary_pools_the_samples_of_a_quantile():
    rng = np.random.default_rng(0)
    times = [rng.exponential(size=count).round(3) for count in rng.integers(1, 9, 80)]
    runs = [run(kappaloop={"spans": [span(str(n), "model", 0, x) for n, x in enumerate(own)]}) for own in times]
    found = measured(*runs)["model_latency_p95"]
    assert found.low < found.value == pytest.approx(np.quantile(np.concatenate(times), 0.95))
