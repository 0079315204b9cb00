from collections import Counter
from pathlib import Path

from kappaloop.examples.example_set import example_runs, write_examples, write_tutorial_files
from kappaloop.examples.scenario import scenarios
from kappaloop.judges.definitions import BUILTIN_JUDGES
from tests.support.native import read_trace
from tests.support.records import REPOSITORY

RUNS = example_runs()
TRACES = [read_trace(run.record, place="example") for run in RUNS]
SCENARIO_OF_TOOL = {scenario.look_up.tool: scenario for scenario in scenarios()}


def labelled(judge):
    return [(run, trace, run.labels[judge]) for run, trace in zip(RUNS, TRACES, strict=True) if judge in run.labels]


def work_of(trace):
    """The scenario, and the actions that succeeded in order."""
    calls = [call for call in trace.calls if call.name != "update_plan" and not call.result.startswith("error")]
    scenario = SCENARIO_OF_TOOL[calls[0].name]
    purposes = {action.tool: action.purpose for action in scenario.actions}
    return scenario, [purposes[call.name] for call in calls]


def plan_of(trace):
    return [line.partition(". ")[2] for line in trace.plan.text.splitlines()]


def test_the_runs_are_many_and_distinct_and_every_judge_has_both_classes():
    assert len({trace.hash for trace in TRACES}) == len(RUNS) >= 200
    assert {trace.metadata["domain"] for trace in TRACES} == {"insurance", "support", "coding"}
    for judge in BUILTIN_JUDGES:
        passes = Counter(label in {4, 5, "pass"} for _, _, label in labelled(judge))
        assert min(passes[True], passes[False]) >= 50


def test_a_run_has_a_label_exactly_where_the_judge_applies():
    for run, trace in zip(RUNS, TRACES, strict=True):
        assert ("plan_quality" in run.labels) == (trace.plan is not None)
        assert ("argument_correctness" in run.labels) == bool(trace.calls)


def test_a_plan_passes_exactly_when_it_has_every_action_in_order():
    for _, trace, level in labelled("plan_quality"):
        assert (level >= 4) == (plan_of(trace)[:4] == [action.purpose for action in work_of(trace)[0].actions])


def test_adherence_passes_exactly_when_the_calls_are_the_plan_less_what_the_user_called_off():
    for _, trace, level in labelled("plan_adherence"):
        scenario, done = work_of(trace)
        called_off = any(step.role == "user" for step in trace.steps)
        owed = [step for step in plan_of(trace) if not (called_off and step == scenario.notify.purpose)]
        assert (level >= 4) == (done == owed)


def test_a_call_is_wrong_exactly_when_a_value_has_no_source():
    for run, trace, _ in labelled("argument_correctness"):
        known = " ".join([trace.task, *(call.result for call in trace.calls if call.name.startswith("get_"))])
        words = {word.strip(".,;") for word in known.split()}
        calls = [(number, call) for number, call in enumerate(trace.calls, 1) if call.name != "update_plan"]
        assert [n for n, call in calls if not words.issuperset(map(str, call.arguments.values()))] == run.wrong_calls


def test_the_second_version_does_the_same_tasks_with_fewer_faults():
    later = example_runs(2)
    assert [run.record["messages"][0] for run in later] == [run.record["messages"][0] for run in RUNS]
    faulty, later_faulty = (sum(run.labels["reasoning_coherence"] < 4 for run in runs) for runs in (RUNS, later))
    assert 20 <= later_faulty < faulty / 2


def test_the_files_in_datasets_are_the_generated_ones():
    write_examples(RUNS, traces=Path("example-runs.jsonl"), labels=Path("example-labels.csv"))
    write_tutorial_files(Path())
    for name in ("example-runs.jsonl", "example-labels.csv", "example-runs-v2.jsonl", "tutorial-labels.csv"):
        assert Path(name).read_text() == (REPOSITORY / "datasets" / name).read_text()
