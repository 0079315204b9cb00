"""What the metrics say of versions of the agent."""

from pathlib import Path

from kappaloop.metrics.catalogue import METRICS
from kappaloop.workflows.measure.meanings import meaning_of
from tests.support.records import record, write_records


def version(name, successes, count=60, *, logs_outcomes=True):
    def outcomes(number):
        achieved = {"outcomes": ["paid"] if number < successes else [], "expected_outcomes": ["paid"]}
        return {"success": number < successes, "metadata": {**achieved, "flagged_actions": 0}}

    silent = {"metadata": {"flagged_actions": 0}}
    return [
        record(f"{name}-{number}", agent_version=name, **(outcomes(number) if logs_outcomes else silent))
        for number in range(count)
    ]


def compared(cli, *versions):
    found = cli("metrics --json --out m.html", write_records([run for each in versions for run in each])).json
    return found["comparison"], Path("m.html").read_text()


def test_five_versions_keep_every_metric_and_only_clear_differences_are_marked(cli):
    # Alone, 39 against 27 of 60 would have p = 0.03.
    successes = {"v1": 39, "v2": 58, "v3": 27, "v4": 40, "v5": 10}
    comparison, page = compared(cli, *(version(name, count) for name, count in successes.items()))
    marks = {each["version"]: each["is_better"] for each in comparison["differences"] if each["metric"] == "success"}
    assert marks == {"v2": True, "v5": False}
    assert "Against v1, v2 is clearly better on success" in page
    assert "v3 and v4 are not clearly better or worse." in page
    assert page.count('data-column="v5 (60)"') == page.count('data-column="All runs [95%]"') > 6
    assert page.count('class="marked') == len(comparison["differences"])


def test_a_version_that_stops_logging_outcomes_does_not_lead(cli):
    comparison, page = compared(cli, version("v1", 20), version("v2", 0, logs_outcomes=False))
    assert (comparison["differences"], comparison["unlike_parts"]) == ([], {"v2": ["task_completion"]})
    assert "rest on different parts, so do not compare them: task_completion is missing in 60 of 60" in page
    assert "not comparable" in page
    assert "0 of 60 runs; in 60, " in page


def test_one_version_opens_with_its_success_rate(cli):
    comparison, page = compared(cli, version("v1", 15))
    assert comparison is None
    assert "The agent succeeded in 25% of 60 runs with an outcome, and the true rate is likely from 15% to 38%." in page


def test_every_metric_is_explained():
    assert [metric.name for metric in METRICS if not meaning_of(metric.name)] == []
