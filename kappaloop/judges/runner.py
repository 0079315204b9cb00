"""Running many jobs at once, from synchronous or asynchronous code."""

import asyncio
import os
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from functools import cache
from itertools import islice
from typing import TYPE_CHECKING

from kappaloop.core.errors import InputError
from kappaloop.core.verdict import Verdict
from kappaloop.judges.evaluation import Job, evaluate
from kappaloop.prompts.rendering import lists_levels

if TYPE_CHECKING:
    from kappaloop.judges.client import ModelClient

DEFAULT_CONCURRENCY = 8


class Runner:
    """Obtains verdicts. LiteLLM is not imported until a job needs a model."""

    def __init__(self, *, api_base: str | None = None) -> None:
        self._api_base = api_base
        self._clients: dict[str, ModelClient] = {}
        self._connecting = threading.Lock()

    def check(self, jobs: Iterable[Job]) -> None:
        """Raise what would stop these jobs, such as a missing key, before any of them is paid for."""
        kinds = {(job.judge.fingerprint, job.order): job for job in jobs if not job.why_not_applicable}
        for job in kinds.values():
            if job.reverses_levels and not lists_levels(job.judge):
                raise InputError(
                    f"The template of {job.judge.name} does not use `levels`, so --swap could not reverse them. "
                    "List them with {% for level in levels %}."
                )
            job.prompt(job.transcript(1000))
        for job in kinds.values():
            self._client(job.judge.model)

    def submit(self, job: Job) -> Future[Verdict]:
        if reason := job.why_not_applicable:
            settled: Future[Verdict] = Future()
            settled.set_result(job.verdict("not_applicable", reason=reason))
            return settled
        return asyncio.run_coroutine_threadsafe(evaluate(job, self._client(job.judge.model)), _loop(os.getpid()))

    def run(self, jobs: Iterable[Job], *, concurrency: int = DEFAULT_CONCURRENCY) -> Iterator[Verdict]:
        """Yield verdicts as they arrive. A job starts only once an earlier verdict has been taken."""
        if concurrency < 1:
            raise InputError(f"Concurrency must be 1 or more, not {concurrency}.")
        waiting = iter(jobs)
        running: set[Future[Verdict]] = set()
        try:
            while running := running | {self.submit(job) for job in islice(waiting, concurrency - len(running))}:
                finished, running = wait(running, return_when=FIRST_COMPLETED)
                # Verdicts that were paid for go out before a failure stops the run.
                for future in sorted(finished, key=lambda future: future.exception() is not None):
                    yield future.result()
        finally:
            for future in running:
                future.cancel()

    def _client(self, model: str) -> "ModelClient":
        with self._connecting:
            if model not in self._clients:
                from kappaloop.judges.client import ModelClient

                self._clients[model] = ModelClient(model, api_base=self._api_base)
            return self._clients[model]


@cache
def _loop(process_id: int) -> asyncio.AbstractEventLoop:
    """The event loop that makes every request of this process.

    It has a thread of its own, so callers may already be inside a loop, as in a notebook. It lasts,
    because LiteLLM's connections are tied to the loop that opened them.
    """
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name=f"kappaloop-requests-{process_id}", daemon=True).start()
    return loop
