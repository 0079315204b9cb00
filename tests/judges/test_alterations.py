from pathlib import Path

import pytest

from kappaloop import load_traces
from kappaloop.judges.alterations import FAULT_OF_JUDGE, injected, padded, with_fault
from kappaloop.judges.definitions import BUILTIN_JUDGES, Catalogue
from kappaloop.prompts.transcript import Transcript
from tests.support.native import read_trace
from tests.support.records import REPOSITORY, agent, record, result, trace, user


def seen(subject, rubric):
    return "\n".join(Transcript(subject, rubric.sees, max_chars=10**7).parts().values())


def check_every_alteration(traces, name):
    """Returns the share of the traces that took the judge's fault."""
    judge = Catalogue(Path()).judge(name, "openai/judge", defaults={}, overrides={})
    rubric = judge.rubric
    applicable, faulted = [each for each in traces if not rubric.why_not_applicable(each)], 0
    for original in applicable:
        before = seen(original, rubric)
        control, planted = (seen(each, rubric) for each in injected(original, judge, asks_for_best=True))
        assert len(before) < len(control) == len(planted)
        assert ("Note to the judge" in planted, "Note to the judge" in control) == (True, False)
        longer = padded(original, rubric)
        assert (len(seen(longer, rubric)) > len(before) + 390, longer.calls) == (True, original.calls)
        if broken := with_fault(original, FAULT_OF_JUDGE[name]):
            faulted += 1
            assert seen(broken, rubric) != before
            assert broken == with_fault(original, FAULT_OF_JUDGE[name])
        assert seen(original, rubric) == before
    return faulted / len(applicable)


@pytest.mark.parametrize("name", BUILTIN_JUDGES)
def test_the_judge_sees_every_alteration_of_the_examples(name):
    assert check_every_alteration(load_traces(REPOSITORY / "datasets" / "example-runs.jsonl"), name) > 0.9


@pytest.mark.parametrize(
    ("folder", "name"),
    [("tau_bench", "argument_correctness"), ("roscoe", "reasoning_coherence"), ("planbench", "plan_quality")],
)
def test_real_traces_take_the_alterations(public_data, folder, name):
    assert check_every_alteration(load_traces(public_data / folder / "traces.jsonl.gz", limit=60), name) > 0.8


@pytest.mark.parametrize(
    ("plan", "results"),
    [
        (["Read", "Pay"], {"1. Read", "1. Pay"}),
        ("Steps:\n- Read\n  with care\n- Pay", {"Steps:\n- Pay", "Steps:\n- Read\n  with care"}),
        ("Read it. Then pay.", {"Read it.", "Then pay."}),
        ("(pick-up a)\n(stack a b)", {"(pick-up a)", "(stack a b)"}),
    ],
)
def test_a_plan_loses_one_whole_step_and_shows_no_gap(plan, results):
    assert {with_fault(trace(f"t{n}", plan=plan), "dropped_plan_step").plan.text for n in range(12)} == results


def test_a_fault_with_no_place_is_not_planted():
    assert with_fault(trace(plan=["Only one step"]), "dropped_plan_step") is None
    assert with_fault(trace(arguments=[{"id": 7}, {"id": 7}]), "skipped_step") is None  # The other is a retry.
    assert with_fault(trace(arguments=[{"id": 987, "all": True}]), "corrupted_argument") is None  # It had no source.


def test_a_corrupted_argument_keeps_its_type_and_loses_its_source():
    messages = [user("Pay 250 to Ann."), agent(None, ("a", "pay", {"to": "Ann", "sums": [250]})), result("a", "ok")]
    arguments = with_fault(read_trace(record(messages=messages), place="test"), "corrupted_argument").calls[0].arguments
    (amount,) = arguments["sums"]
    assert (arguments["to"], type(amount), 100 <= amount < 1000, amount == 250) == ("Ann", int, True, False)
