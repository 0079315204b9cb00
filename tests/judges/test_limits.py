"""How fast requests go out. Each test bounds times from below only, so a slow machine cannot fail it."""

import asyncio
import threading
import time
from email.utils import formatdate

import pytest

from kappaloop.core.verdict import Usage
from kappaloop.judges import deadline, executor
from kappaloop.judges.client import RATE_LIMITED_ATTEMPTS
from kappaloop.judges.exchange import Failure, Reply
from kappaloop.judges.throttle import Throttle
from tests.support.model_server import approves, refuses, score
from tests.support.records import write
from tests.support.sweeps import write_runs

REPLY, REFUSAL = Reply("", Usage(input_tokens=100, output_tokens=10)), Failure("rate_limit", "Slow down")


def seconds_taken(run):
    start = time.monotonic()
    run()
    return time.monotonic() - start


@pytest.mark.parametrize(("limit", "seconds_each"), [("rpm: 300", 0.2), ("tpm: 33000", 110 / 550)])
@pytest.mark.parametrize("as_flag", [True, False])
def test_requests_and_tokens_per_minute_are_capped(server, sweep, limit, seconds_each, as_flag):
    write_runs(3)
    sweep("--store warm-up.db --limit 1")
    if not as_flag:
        write("kappaloop.yaml", limit)
    assert seconds_taken(lambda: sweep(f"--{limit.replace(':', '')}" if as_flag else "")) >= 11 * seconds_each * 0.9


def test_concurrency_falls_to_what_the_server_takes_and_no_verdict_is_lost(server, sweep):
    write_runs(30)
    slots = threading.BoundedSemaphore(2)

    def answer(request):
        if not slots.acquire(blocking=False):
            return refuses(429, "Too many at once.", headers={"Retry-After": "0.01"})
        time.sleep(0.08)
        slots.release()
        return approves(request)

    server.answer = answer
    sweep("--concurrency 32").shows(scored=120)
    assert len(server.requests) < 2 * 120  # With 32 at once throughout, most requests would be refused.


def test_the_window_halves_once_for_a_burst_of_refusals_and_grows_back():
    async def admitted(throttle):
        tickets = []
        with pytest.raises(TimeoutError):  # noqa: PT012
            while True:
                tickets.append(await asyncio.wait_for(throttle.enter(100), 0.5))
        return tickets

    async def windows():
        throttle, sizes = Throttle(), []
        for ticket in [await throttle.enter(100) for _ in range(16)]:
            throttle.leave(ticket, REFUSAL)
        for _ in range(3):
            sizes.append(len(tickets := await admitted(throttle)))
            for ticket in tickets:
                throttle.leave(ticket, REPLY)
        return sizes

    assert asyncio.run(windows()) == [8, 8, 9]


@pytest.mark.parametrize(("latency", "is_staggered"), [(None, False), (1e-6, False), (5.0, True)])
def test_calls_are_staggered_only_once_replies_are_known_to_be_slow(latency, is_staggered):
    async def starts_at_once():
        throttle = Throttle()
        if latency:
            ticket = await throttle.enter(1)
            throttle.leave(ticket._replace(start=ticket.start - latency), REPLY)
        calls = [asyncio.ensure_future(throttle.enter(1)) for _ in range(50)]
        await asyncio.sleep(0)
        started = sum(call.done() for call in calls)
        await asyncio.gather(*calls)
        return started

    assert (asyncio.run(starts_at_once()) < 50) == is_staggered


def test_retry_after_holds_back_the_other_requests_too():
    async def wait():
        throttle = Throttle()
        throttle.leave(await throttle.enter(100), Failure("server", "Overloaded", retry_after=0.5))
        await throttle.enter(100)

    assert seconds_taken(lambda: asyncio.run(wait())) >= 0.5


def test_retry_after_may_be_a_date(server, ask):
    def answer(_):
        later = {"Retry-After": formatdate(time.time() + 2, usegmt=True)}
        return refuses(429, "Slow down.", headers=later) if len(server.requests) == 1 else score(4)

    server.answer = answer
    assert ask().score == 4
    assert server.requests[1].time - server.requests[0].time >= 1


def test_a_rate_limit_that_never_ends_is_an_error_after_bounded_tries(server, ask):
    server.reply(refuses(429, "Check your plan and billing. Quota: RequestsPerMinute."))
    assert (ask().status, len(server.requests)) == ("error", RATE_LIMITED_ATTEMPTS)


def test_a_hang_is_given_up_long_before_the_timeout_once_replies_are_known_to_be_quick(server, sweep, monkeypatch):
    monkeypatch.setattr(deadline, "LEAST_SECONDS", 0.3)
    write_runs(4)
    server.answer = lambda request: server.hang() if len(server.requests) == 14 else approves(request)
    sweep("--concurrency 1 --timeout 100000").shows(scored=16)
    assert server.requests[13].prompt == server.requests[14].prompt


@pytest.mark.parametrize("option", ["--rpm 0", "--tpm -5", "--timeout nan", "--max-cost -1", "--workers 2"])
def test_a_limit_that_makes_no_sense_is_refused(sweep, option):
    write_runs(1)
    assert option.split()[0] in sweep(option, expect=2).err


@pytest.mark.parametrize(("model", "takes_a_thread"), [("openai/judge", False), ("litellm_proxy/judge", True)])
def test_a_call_is_set_up_in_a_thread_only_if_that_could_block(ask, monkeypatch, model, takes_a_thread):
    recognised = []
    only_computes = executor._only_computes
    monkeypatch.setattr(
        executor, "_only_computes", lambda work: recognised.append(only_computes(work)) or recognised[-1]
    )
    assert ask(model=model).status == "scored"
    assert any(recognised) != takes_a_thread
