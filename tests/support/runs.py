"""Runs for the process metrics, whose values are known by construction."""

import json
from datetime import UTC, datetime, timedelta

from kappaloop import load_traces, measure
from tests.support.records import agent, result, user, write

START = datetime(2026, 3, 1, tzinfo=UTC)


def call(name, output="ok", **arguments):
    return name, arguments, output


def run(*turns, trace_id="r", answer="Here you are.", expected=None, **extras):
    """Each turn is a call, a list of calls made at once, or a message. An output of None is not recorded."""
    messages = [user("Do it.")]
    for number, turn in enumerate(turns):
        if isinstance(turn, dict):
            messages.append(turn)
            continue
        calls = {f"c{number}-{at}": each for at, each in enumerate(turn if isinstance(turn, list) else [turn])}
        messages.append(agent(None, *((key, name, arguments) for key, (name, arguments, _) in calls.items())))
        messages += [result(key, output) for key, (*_, output) in calls.items() if output is not None]
    if expected is not None:
        extras["reference"] = [e if isinstance(e, str) else {"name": e[0], "arguments": e[1]} for e in expected]
    return {"id": trace_id, "messages": messages + ([agent(answer)] if answer else []), **extras}


def span(span_id, kind, start, end, **fields):
    times = [(START + timedelta(seconds=each)).isoformat() for each in (start, end)]
    return {"id": span_id, "kind": kind, "started_at": times[0], "ended_at": times[1], **fields}


def configure(**config):
    write("kappaloop.yaml", json.dumps(config))


def measured(*records, **options):
    records = [{**record, "id": f"{record['id']}{number}"} for number, record in enumerate(records)]
    return measure(load_traces(records), **options)


def row(record, **options):
    """One run's metrics, with None for those that are missing."""
    (found,) = measured(record, **options).traces.to_dict("records")
    return {name: None if value != value else value for name, value in found.items()}


def picked(record, *names, **options):
    found = row(record, **options)
    return tuple(found[name] for name in names)
