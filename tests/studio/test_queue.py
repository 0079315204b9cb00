import numpy as np

from tests.support.accounts import chosen
from tests.support.records import record, write_records
from tests.support.study import scoring, write_study


def test_unsure_runs_are_labelled_in_their_own_project(as_team_server, accounts, server, sweep, cli):
    scores = np.resize([1, 5, 5, 1, 5, 3, 1, 5, 1, 5], 80).tolist()
    write_study([each if each != 3 else 1 + 4 * (at % 20 < 10) for at, each in enumerate(scores[:60])])
    server.answer = scoring(scores)
    sweep("--judge plan_quality")
    cli("labels import labels.csv")
    cli("calibrate --human-budget 0.15")
    write_records(record(f"t{number}") for number in range(60, 80))
    cli("sweep runs.jsonl --calibration calibration --api-base", server.url)

    cli("queue --json").shows(waiting=2)
    project = cli("labels push --queue --json").json["project"]
    for task, level in zip(accounts[0].tasks(project), (5, 1), strict=True):
        accounts[0].annotate(task, chosen(plan_quality=level))
    cli("labels pull --json").shows(imported=2)
    decided = {case["trace_id"]: case["passed"] for case in cli("queue --json").json["cases"]}
    assert {decided["t65"], decided["t75"]} == {True, False}
    assert cli("calibrate --json").json["judges"][0]["n"] == 60
