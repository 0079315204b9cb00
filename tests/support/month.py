"""A month of stored runs whose daily rates are known by construction."""

import json
from datetime import timedelta
from pathlib import Path

from kappaloop.core.period import DAY, milliseconds
from kappaloop.monitoring.incidents import Incident
from kappaloop.store.store import open_store
from tests.support.model_server import says, score
from tests.support.records import record, write, write_records
from tests.support.runs import START
from tests.support.study import number_of

FIRST_DAY = milliseconds(START)


def day_of_runs(day, *, successes=18, count=20, version="v1", **extras):
    """Day 0 is 1 March 2026. A run starts each hour, takes a second more than the last, and every fourth is `eu`."""
    return [
        record(
            f"t{100 * day + number}",
            started_at=(START + timedelta(days=day, hours=number)).isoformat(),
            success=number < successes,
            agent_version=version,
            metadata={"region": "us" if number % 4 else "eu", "duration_seconds": number + 1},
        )
        | extras
        for number in range(count)
    ]


def month_of_runs():
    """v1 succeeds in 0.9 for 27 days, less day 10, which has no logs. Then v2 succeeds in 0.6 for 3 days."""
    before = [run for day in range(27) if day != 10 for run in day_of_runs(day)]
    return before + [run for day in range(27, 30) for run in day_of_runs(day, successes=12, version="v2")]


def load(cli, runs=None, *, expect=0):
    return cli("metrics --json", write_records(runs or month_of_runs()), expect=expect)


def lay_out(*panels, **keys):
    write("dashboard.yaml", json.dumps({"panels": panels, **keys}))


def calibrate_judge(cli, server):
    """Nine days in which a trusted judge passes 114 of 180 runs, 6 of them wrongly. Of 3 more runs it scores none."""
    runs = [run for day in range(9) for run in day_of_runs(day, successes=12)]
    rows = [f"{run['id']},plan_quality,by-construction,{5 if run['success'] else 1}\n" for run in runs[:140]]
    write("labels.csv", "trace_id,judge,annotator,score\n" + "".join(rows))
    write_records([*runs, *day_of_runs(9, count=1), *day_of_runs(10, count=2, plan=None)])

    def answer(request):
        day, number = divmod(number_of(request), 100)
        return says("No.") if day == 9 else score(5 if number < 12 + (day < 6) else 1)

    server.answer = answer
    cli("sweep runs.jsonl --judge plan_quality --model openai/judge --api-base", server.url, expect=3)
    cli("labels import labels.csv")
    return cli("calibrate --json").json["judges"][0]


def remember(*records):
    with open_store(Path(".kappaloop/store.db")) as store:
        store.monitor_records.put(*records)


def incident(number, **fields):
    usual = {"rule": "success drifts", "kind": "agent", "severity": "warning", "description": "", "runbook": ""}
    times = {"began_at": FIRST_DAY + 27 * DAY, "fired_at": FIRST_DAY + 29 * DAY}
    return Incident(**{"number": number, "finding": "It fell.", **usual, **times, **fields})
