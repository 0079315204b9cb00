"""A calibrated judge and days of runs. A run's id ends in its quality, which the scripted judge reads."""

import random
import re
from datetime import UTC, datetime, timedelta

from tests.support.model_server import score
from tests.support.records import record, write, write_records

FIRST_DAY = datetime(2026, 3, 1, tzinfo=UTC)


def day(number):
    return f"{FIRST_DAY + timedelta(days=number):%Y-%m-%d}"


def runs(name, good, bad, *, on=None, **extras):
    qualities = [5] * good + [2] * bad
    random.Random(name).shuffle(qualities)
    return [
        record(f"{name}-{at}-q{quality}", **extras)
        | ({} if on is None else {"started_at": (FIRST_DAY + timedelta(days=on, seconds=at)).isoformat()})
        for at, quality in enumerate(qualities)
    ]


def judging(shift=0):
    return lambda request: score(max(1, int(re.search(r"-q(\d)\.", request.prompt)[1]) + shift))


def calibrate(cli, server, *, good=60, bad=40, wrong=2):
    """`wrong` labels of each kind differ from the judge."""
    server.answer = judging()
    write("kappaloop.yaml", f"api_base: {server.url}\n")
    write_records(records := runs("known", good, bad), "known.jsonl")
    ids = sorted((each["id"] for each in records), key=lambda name: name[-1])
    levels = [7 - int(name[-1]) if at < wrong or at >= len(ids) - wrong else name[-1] for at, name in enumerate(ids)]
    rows = "".join(f"{name},plan_quality,by-construction,{level}\n" for name, level in zip(ids, levels, strict=True))
    write("labels.csv", f"trace_id,judge,annotator,score\n{rows}")
    cli("sweep known.jsonl --judge plan_quality --model openai/judge")
    cli("labels import labels.csv")
    cli("calibrate")
