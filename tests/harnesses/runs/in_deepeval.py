import io
import json
import re
import statistics
from contextlib import redirect_stdout
from pathlib import Path

from deepeval.evaluate import AsyncConfig, DisplayConfig
from deepeval.test_case import LLMTestCase, ToolCall
from recipe import evaluate_decided, judge

from runs import ANSWER, first_words, main


def case_of(task):
    if "unplanned" in task:  # A case may have no calls.
        return LLMTestCase(name=task, input=task, actual_output=ANSWER)
    call = ToolCall(name="get_claim", reasoning=first_words(task), input_parameters={"number": 7}, output="status open")
    return LLMTestCase(name=task, input=task, tools_called=[call], actual_output=ANSWER, expected_output="It is open.")


def passes_in_pytest(task):
    try:
        return judge.assert_passes(case_of(task)).passed
    except AssertionError:
        return False


def evaluated(tasks, *, run_async):
    folder = Path(f"results-{len(tasks)}-{run_async}")
    with redirect_stdout(io.StringIO()) as printed:
        done = evaluate_decided(
            list(map(case_of, tasks)),
            async_config=AsyncConfig(run_async=run_async),
            display_config=DisplayConfig(results_folder=str(folder), inspect_after_run=False),
        )
    print(printed.getvalue())
    reasons = dict(re.findall(r"^Undecided: (.*?): (.*)", printed.getvalue(), re.MULTILINE))
    found = {"results": dict.fromkeys(reasons), "reasons": reasons, "average": None}
    if done is None:
        return found
    for case in done.test_results:
        (metric,) = case.metrics_data
        assert (metric.name, metric.success, metric.score) == (judge.name, case.success, case.success)
        found["results"][case.name], reasons[case.name] = metric.score, metric.reason
    (saved,) = (json.loads(path.read_text()) for path in folder.glob("test_run_*.json"))
    pass_rate = saved["testPassed"] / (saved["testPassed"] + saved["testFailed"])
    assert [statistics.mean(each["scores"]) for each in saved["metricsScores"]] == [pass_rate]
    return found | {"average": pass_rate}


def evaluate(tasks):
    found = evaluated(tasks, run_async=True)
    assert evaluated(tasks, run_async=False) == found
    assert [task for task in tasks if passes_in_pytest(task)] == [task for task in tasks if found["results"][task]]
    return found


main(evaluate)
