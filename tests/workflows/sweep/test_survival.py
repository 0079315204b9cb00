"""Sweeps that meet faults, signals and one another."""

import itertools
import json
import random
import signal
import sqlite3
import threading
import time
from collections import Counter
from contextlib import closing

import pytest

from kappaloop.judges import client
from tests.support.model_server import Response, refuses, says
from tests.support.sweeps import by_prompt, stall_after, start_sweep, verdicts_in, write_runs

LONG_WAIT = 180
# Calls that two sweeps may both make, at a concurrency of 4 and with 4 verdicts to a trace. A sweep claims a batch of
# traces only when it has a free slot, and a batch needs at most max(concurrency, verdicts to a trace) calls. When the
# first sweep finds nothing left to claim, it has a free slot, so at most 3 of its own calls are open. The other has at
# most 3 open, and a batch of 4. All the rest is stored, and neither asks for that again.
MOST_PAID_TWICE = 3 + 3 + 4


def stored_rows():
    with closing(sqlite3.connect(".kappaloop/store.db")) as connection:
        return connection.execute("SELECT count(*) FROM verdicts").fetchone()[0]


def clean_verdicts(server, sweep, options=""):
    server.answer = by_prompt
    sweep(options, "--store clean.db --out clean.jsonl")
    server.requests.clear()
    return verdicts_in("clean.jsonl")


@pytest.mark.parametrize("mode", ["", "--fused"])
def test_when_three_calls_in_ten_fail_each_verdict_is_right_or_a_named_error(server, sweep, cli, mode):
    write_runs(100 if mode else 40)
    right, tries, met = clean_verdicts(server, sweep, mode), Counter(), Counter()
    faults = {
        "429": lambda: refuses(429, "Slow down."),
        "500": lambda: refuses(500, "Something broke."),
        "hang": server.hang,
        "garbage": lambda: says('Sure! {"score": high'),
        "garbage on the wire": lambda: Response(b"<html>Bad gateway"),
        # Each of these holds a score, which must not be taken.
        "cut off": lambda: says('{"reason": "x", "score": 1}', finish_reason="length"),
        "cut off on the wire": lambda: Response(
            b'{"choices": [{"message": {"content": "1"', 200, {"Content-Length": 99}
        ),
    }

    def flaky(request):
        tries[request.prompt] += 1
        luck = random.Random(f"{request.prompt} {tries[request.prompt]}")
        is_doomed = "claim t7." in request.prompt
        if luck.random() >= 0.3 and not is_doomed:
            return by_prompt(request)
        met[fault := luck.choice(["500", "garbage"] if is_doomed else list(faults))] += 1
        return faults[fault]()

    server.answer = flaky
    outcome = sweep(mode, "--timeout 1.5 --concurrency 16 --out out.jsonl", expect=3)
    assert met.keys() == faults.keys()
    assert met.total() >= 0.25 * len(server.requests)
    found = verdicts_in("out.jsonl")
    errors = [each for each in found if each["status"] == "error"]
    assert [each for each in found if each not in right] == errors
    assert len(found) == len(right) == stored_rows()
    assert 4 <= len(errors) == outcome.json["errors"] < 0.15 * len(found)
    assert all(each["score"] is None and ("reply" in each["reason"] or "request" in each["reason"]) for each in errors)

    server.answer = by_prompt
    asked_again = {each["trace_id"] for each in errors} if mode else errors
    assert sweep(mode, "--out out.jsonl").json["model_calls"] == len(asked_again)
    assert (verdicts_in("out.jsonl"), stored_rows()) == (right, len(right))


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_a_stop_half_way_loses_only_the_calls_in_flight(server, sweep, stop):
    write_runs(20)
    right, full = clean_verdicts(server, sweep), stall_after(server, 40, stalled=5)
    with start_sweep(server, "--concurrency 6") as process:
        assert full.wait(LONG_WAIT)
        process.send_signal(stop)
        err = process.communicate(timeout=LONG_WAIT)[1]
    if stop == signal.SIGINT:
        assert (process.returncode, "Traceback" in err, "run the same command" in err) == (130, False, True)
    assert 35 <= sweep("--out out.jsonl").json["reused"] < 80
    assert verdicts_in("out.jsonl") == right
    assert 5 <= len(server.requests) - 80 <= 6


@pytest.mark.parametrize("kind", ["sqlite", "postgresql"])
@pytest.mark.slow
def test_two_sweeps_on_one_store_share_the_work(server, sweep, request, kind):
    store = request.getfixturevalue("database") if kind == "postgresql" else "shared.db"
    write_runs(50)
    right, both_ask = clean_verdicts(server, sweep), threading.Event()

    def answer(_):
        if len(server.requests) > 4:  # More than one sweep has in flight.
            both_ask.set()
        both_ask.wait(LONG_WAIT)
        time.sleep(0.02)
        return by_prompt(_)

    server.answer = answer
    processes = [start_sweep(server, f"--concurrency 4 --store {store} --out {name}.jsonl") for name in "ab"]
    results = [json.loads(process.communicate(timeout=LONG_WAIT)[0]) for process in processes]
    assert verdicts_in("a.jsonl") == verdicts_in("b.jsonl") == right
    assert all(result["model_calls"] > 0 for result in results)
    assert len(server.requests) <= 200 + MOST_PAID_TWICE


@pytest.mark.slow
def test_two_sweeps_reach_the_most_that_is_paid_twice_when_the_replies_come_in_the_worst_order(server, sweep):
    """Requests are numbered as they arrive.

    1 to 5: the early sweep asks about t0, gets one reply, and so claims t1.
    6 to 9: the late sweep asks about t2, and gets one reply.
    10 to 16: through that one slot it asks for the 7 verdicts that t0 and t1 lack.
    17 to 22: the early sweep gets its replies, asks for the rest of t1, and then for the 3 that t2 lacks.
    """
    write_runs(3)
    right, numbers = clean_verdicts(server, sweep), itertools.count(1)
    held_until = dict.fromkeys([1, 2, 3, 5], 16) | dict.fromkeys([6, 7, 8], 22)
    arrived = {number: threading.Event() for number in (5, 16, 22)}

    def answer(request):
        if (number := next(numbers)) in arrived:
            arrived[number].set()
        if number in held_until:
            arrived[held_until[number]].wait(LONG_WAIT)
        return by_prompt(request)

    server.answer = answer
    early = start_sweep(server, "--concurrency 4 --out a.jsonl")
    assert arrived[5].wait(LONG_WAIT)
    late = start_sweep(server, "--concurrency 4 --out b.jsonl")
    calls = [json.loads(process.communicate(timeout=LONG_WAIT)[0])["model_calls"] for process in (early, late)]
    assert verdicts_in("a.jsonl") == verdicts_in("b.jsonl") == right
    assert calls == [8 + 3, 4 + 7]
    assert len(server.requests) == 12 + MOST_PAID_TWICE


def test_a_finished_sweep_runs_again_without_litellm(server, sweep, monkeypatch):
    write_runs(3)
    sweep()
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    out, imports = start_sweep(server, "--engine ray --max-cost 1").communicate(timeout=LONG_WAIT)
    assert (json.loads(out)["reused"], len(server.requests)) == (12, 12)
    loaded = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert loaded & {"sqlalchemy", "litellm", "ray", "numpy", "alembic"} == {"sqlalchemy"}


def test_a_server_that_goes_away_stops_the_sweep_and_what_it_said_is_kept(server, sweep, monkeypatch):
    monkeypatch.setattr(client, "UNREACHABLE_IN_A_ROW", 3)
    write_runs(50)

    def answer_once(request):
        server.shutdown()
        server.socket.close()
        return by_prompt(request)

    server.answer = answer_once
    assert "Cannot reach" in sweep("--concurrency 1", expect=2).err
    assert stored_rows() == 3


def test_a_bad_record_at_the_end_stops_a_stream_before_any_call(server, sweep, tmp_path):
    write_runs(300)
    with (tmp_path / "runs.jsonl").open("a") as file:
        file.write("{broken\n")
    assert "line 301" in sweep(expect=2).err
    assert (server.requests, [path.name for path in tmp_path.iterdir()]) == ([], ["runs.jsonl"])


def test_a_reason_with_half_a_character_is_stored_and_read_back(server, sweep):
    write_runs(1)
    server.reply(says('{"reason": "odd \\ud800 \\u0000 text", "score": 4}'))
    sweep("--judge plan_quality --out out.jsonl").shows(scored=1)
    assert verdicts_in("out.jsonl")[0]["reason"].endswith("text")
