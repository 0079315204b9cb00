"""Running many jobs at once, from synchronous or asynchronous code."""

import asyncio
import os
import threading
import time
from collections.abc import Callable, Coroutine, Generator, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import closing
from functools import cache
from itertools import chain, islice
from queue import SimpleQueue
from typing import Any, TypeVar

from kappaloop.core.errors import InputError
from kappaloop.core.progress import OnProgress
from kappaloop.core.verdict import Usage, Verdict
from kappaloop.judges.addresses import Addresses
from kappaloop.judges.budget import Budget, OverBudgetError
from kappaloop.judges.bundles import Bundle, bundled
from kappaloop.judges.client import Ledger, ModelClient
from kappaloop.judges.connections import Connection
from kappaloop.judges.evaluation import evaluate
from kappaloop.judges.exchange import Engine, Line
from kappaloop.judges.executor import RequestExecutor
from kappaloop.judges.job import Job
from kappaloop.judges.limits import Limits
from kappaloop.prompts.rendering import Messages, lists_levels

_Result = TypeVar("_Result")
_Keep = Callable[[list[Verdict]], None]
_SMALLEST_BATCH = 256
_ROUNDS_IN_A_BATCH = 8
# So that a slow or locked store holds no request up for long.
_LONGEST_REST_SECONDS = 0.05
# Other threads may keep the loop busy for good.
_LONGEST_BUSY_SPELL_SECONDS = 0.5
# A call that is under way also has short rounds, so it takes several in a row to show that the loop is idle.
_IDLE_ROUND_SECONDS, _IDLE_ROUNDS = 0.0001, 4


class ThisProcess:
    """The default engine, which sends requests from this process."""

    def connect(self, model: str, connection: Connection) -> Line:
        from kappaloop.judges.endpoint import Endpoint

        return Endpoint(model, connection)


class Runner:
    """Obtains verdicts. LiteLLM is not imported, nor a cluster started, until a job needs a model."""

    def __init__(
        self, addresses: Addresses | None = None, *, limits: Limits | None = None, engine: Engine | None = None
    ) -> None:
        self._addresses = addresses or Addresses()
        self._limits = limits or Limits()
        self._engine = engine or ThisProcess()
        self._budget = None if self._limits.max_cost is None else Budget(self._limits.max_cost)
        self._clients: dict[str, ModelClient] = {}
        self._connecting = threading.Lock()

    def check(self, jobs: Iterable[Job]) -> None:
        """Raise what would stop these jobs, such as a missing key, before any of them is paid for."""
        kinds = {(job.judge.fingerprint, job.order): job for job in jobs if job.needs_model}.values()
        check_templates(kinds)
        for job in kinds:
            self._client(job.judge.model)

    def submit(self, job: Job) -> Future[Verdict]:
        if not job.needs_model:
            return _settled(job.verdict_without_model())
        client = self._client(job.judge.model)

        async def only() -> Verdict:
            return (await evaluate(Bundle((job,)), client))[0]

        return _start(only())

    def ask(self, model: str, messages: Messages, params: Mapping[str, Any]) -> tuple[str, Usage]:
        """Send one request that is not for a verdict, within the same limits.

        Raises what `ModelClient.complete` does.
        """
        ledger = Ledger()
        return _start(self._client(model).complete(messages, params, ledger)).result().text, ledger.usage

    def run(self, jobs: Sequence[Job], *, concurrency: int, on_progress: OnProgress) -> Iterator[Verdict]:
        """Yield verdicts as they arrive, and report each to `on_progress`."""
        arrivals = self._arrivals(bundled(jobs), concurrency, salvage=lambda verdicts: None)
        usage = Usage()
        for done, verdict in enumerate(chain.from_iterable(arrivals), start=1):
            usage += verdict.usage
            on_progress(done, len(jobs), usage)
            yield verdict

    def run_into(self, keep: _Keep, bundles: Iterable[Bundle], *, concurrency: int) -> str | None:
        """Hand verdicts to `keep` as they arrive. Returns why the cap on cost ended the run, if it did.

        A bundle starts only once an earlier one has been kept, so a killed process loses at most `concurrency`.
        Whatever stops the run, what has arrived is kept first, and so `keep` may see a verdict twice.
        """
        try:
            with closing(self._arrivals(bundles, concurrency, salvage=keep)) as arrivals:
                for verdicts in arrivals:
                    keep(verdicts)
        except OverBudgetError as error:
            return str(error)
        return None

    def _arrivals(
        self, bundles: Iterable[Bundle], concurrency: int, *, salvage: _Keep
    ) -> Generator[list[Verdict], None, None]:
        if concurrency < 1:
            raise InputError(f"Concurrency must be 1 or more, not {concurrency}.")
        waiting = iter(bundles)
        over_budget = None
        running = set[Future[list[Verdict]]]()
        finished = SimpleQueue[Future[list[Verdict]]]()
        resume = threading.Event()
        began, cpu_began = time.monotonic(), time.process_time()
        try:
            while True:
                for bundle in islice(waiting, 0 if over_budget else concurrency - len(running)):
                    running.add(future := self._begin(bundle))
                    future.add_done_callback(finished.put)
                resume.set()
                if not running:
                    break
                arrived = [finished.get()]
                if len(running) > 1 + finished.qsize():
                    # Where the model is what takes the time, a free slot should not wait for the others.
                    is_short_of_cpu = time.process_time() - cpu_began > (time.monotonic() - began) / 2
                    resume = _rest_the_loop(within=_LONGEST_BUSY_SPELL_SECONDS if is_short_of_cpu else 0)
                arrived += [finished.get() for _ in range(finished.qsize())]
                yield _verdicts_of(arrived)
                running.difference_update(arrived)
                for error in filter(None, (future.exception() for future in arrived)):
                    if not isinstance(error, OverBudgetError):
                        raise error
                    over_budget = error  # The calls in flight are within the cap, so they may finish.
        finally:
            resume.set()
            if paid_for := _verdicts_of([future for future in running if not future.cancel()]):
                salvage(paid_for)
        if over_budget:
            raise over_budget

    def _begin(self, bundle: Bundle) -> Future[list[Verdict]]:
        if not bundle.needs_model:
            return _settled([job.verdict_without_model() for job in bundle.jobs])
        return _start(evaluate(bundle, self._client(bundle.jobs[0].judge.model)))

    def _client(self, model: str) -> ModelClient:
        with self._connecting:
            if model not in self._clients:
                line = self._engine.connect(model, self._addresses.of(model))
                self._clients[model] = ModelClient(model, line, self._limits, self._budget)
            return self._clients[model]


def batch_size(concurrency: int) -> int:
    """How many traces to judge at a time. A batch ends with a wait for its slowest call, so it holds many rounds."""
    return max(_SMALLEST_BATCH, _ROUNDS_IN_A_BATCH * concurrency)


def progress_over_batches(on_progress: OnProgress, expected: int) -> OnProgress:
    """Join the progress of batches, each of which counts from zero, into one count of the `expected` verdicts."""
    in_earlier_batches = so_far = 0

    def show(done: int, total: int, usage: Usage) -> None:
        nonlocal in_earlier_batches, so_far
        if done == 0:
            in_earlier_batches = so_far
        so_far = in_earlier_batches + done
        if total:
            on_progress(so_far, max(expected, in_earlier_batches + total), usage)

    return show


def check_templates(jobs: Iterable[Job]) -> None:
    for job in jobs:
        if job.reverses_levels and not lists_levels(job.judge):
            raise InputError(
                f"The template of {job.judge.name} does not use `levels`, so --swap could not reverse them. "
                "List them with {% for level in levels %}."
            )
        job.prompt(job.transcript(1000))


def _verdicts_of(finished: Iterable[Future[list[Verdict]]]) -> list[Verdict]:
    return [verdict for future in finished if future.exception() is None for verdict in future.result()]


def _settled(result: _Result) -> Future[_Result]:
    future: Future[_Result] = Future()
    future.set_result(result)
    return future


def _start(work: Coroutine[Any, Any, _Result]) -> Future[_Result]:
    return asyncio.run_coroutine_threadsafe(work, _loop(os.getpid()))


def _rest_the_loop(*, within: float) -> threading.Event:
    """Give the event loop `within` seconds to run out of work, and have it rest until the returned event is set.

    Two threads that compute at once only spend time on taking turns. This way the verdicts of a busy spell are also
    stored together, and the calls that replace them go through each stage together, which takes less CPU.
    """
    loop = _loop(os.getpid())
    is_resting, resume = threading.Event(), threading.Event()
    deadline = loop.time() + within

    def rest_if_idle(round_began: float, idle_rounds: int) -> None:
        now = loop.time()
        idle_rounds = idle_rounds + 1 if now - round_began < _IDLE_ROUND_SECONDS else 0
        if idle_rounds < _IDLE_ROUNDS and now < deadline:
            loop.call_soon(rest_if_idle, now, idle_rounds)
        else:
            is_resting.set()
            resume.wait(_LONGEST_REST_SECONDS)

    loop.call_soon_threadsafe(rest_if_idle, loop.time(), 0)
    is_resting.wait()
    return resume


@cache
def _loop(process_id: int) -> asyncio.AbstractEventLoop:
    """The event loop that makes every request of this process.

    It has a thread of its own, so callers may already be inside a loop, as in a notebook. It lasts,
    because LiteLLM's connections are tied to the loop that opened them.
    """
    loop = asyncio.new_event_loop()
    loop.set_default_executor(RequestExecutor())
    threading.Thread(target=loop.run_forever, name=f"kappaloop-requests-{process_id}", daemon=True).start()
    return loop
