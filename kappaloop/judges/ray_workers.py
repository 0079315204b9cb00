"""Requests carried out by Ray actors. They hold only the calls in flight, so a lost one costs a retry.

A message to an actor takes half as much processor time as the call itself. So requests that start together travel
together, and so do outcomes that are ready together. No outcome waits for a slower one.
"""

import asyncio
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib.metadata import version
from itertools import count
from typing import Any, NamedTuple

from kappaloop.core.errors import KappaloopError
from kappaloop.core.garbage import make_collections_rare
from kappaloop.judges.connections import Connection
from kappaloop.judges.exchange import Failure, Line, ModelFacts, Reply, Request
from kappaloop.judges.executor import RequestExecutor

# Long enough to gather the requests that take the place of one message's outcomes.
_GATHERING_SECONDS = 0.002

# By the number of each request. One that was cancelled has None.
Outcomes = dict[int, Reply | Failure | None]


class ModelAddress(NamedTuple):
    """What a worker needs to reach a model, including the variables that hold its keys.

    It travels with each call, and not in Ray's runtime_env, because that is logged.
    """

    model: str
    connection: Connection
    variables: Mapping[str, str]


class Worker:
    def __init__(self) -> None:
        self._endpoints: dict[str, Line] = {}
        self._calls: dict[int, asyncio.Future[Reply | Failure]] = {}
        self._executor = RequestExecutor()
        make_collections_rare()

    def version(self) -> str:
        return version("kappaloop")

    def facts(self, model: str) -> ModelFacts | KappaloopError:
        from kappaloop.judges.model_facts import facts_of

        try:
            return facts_of(model)
        except KappaloopError as error:
            return error

    def connect(self, target: ModelAddress) -> tuple[str, str] | KappaloopError:
        try:
            endpoint = self._endpoint(target)
        except KappaloopError as error:
            return error
        return endpoint.keys, endpoint.server

    async def send(self, requests: Mapping[int, tuple[ModelAddress, Request]]) -> Outcomes:
        """Start the numbered requests, and return the first outcomes. `collect` gives the others."""
        asyncio.get_running_loop().set_default_executor(self._executor)
        for number, (target, request) in requests.items():
            self._calls[number] = asyncio.ensure_future(self._endpoint(target).send(request))
        return await self.collect(list(requests))

    async def collect(self, numbers: Sequence[int]) -> Outcomes:
        """Wait for one of these calls, and return all that have ended. A worker that has restarted raises."""
        await asyncio.wait([self._calls[number] for number in numbers], return_when=asyncio.FIRST_COMPLETED)
        ended = {number: self._calls.pop(number) for number in numbers if self._calls[number].done()}
        return {number: None if call.cancelled() else call.result() for number, call in ended.items()}

    async def cancel(self, number: int) -> None:
        if call := self._calls.get(number):
            call.cancel()

    def _endpoint(self, target: ModelAddress) -> Line:
        if target.model not in self._endpoints:
            os.environ.update(target.variables)
            from kappaloop.judges.endpoint import Endpoint

            self._endpoints[target.model] = Endpoint(target.model, target.connection)
        return self._endpoints[target.model]


class RayLine:
    def __init__(self, pool: "Pool", target: ModelAddress, facts: ModelFacts, keys: str, server: str) -> None:
        self._pool = pool
        self._target = target
        self.facts = facts
        self.keys = keys
        self.server = server

    async def send(self, request: Request) -> Reply | Failure:
        return await self._pool.send(self._target, request)


class _Call(NamedTuple):
    target: ModelAddress
    request: Request
    outcome: asyncio.Future[Reply | Failure]


class Pool:
    """Gives each request to the least busy worker that is up."""

    def __init__(self, workers: list[Any]) -> None:
        self.workers = workers
        self._busy = Counter[Any]()
        self._restarting = dict[Any, asyncio.Future[Any]]()
        self._numbers = count()
        self._unsent = dict[Any, dict[int, _Call]]()
        self._deliveries = set[asyncio.Future[None]]()

    async def send(self, target: ModelAddress, request: Request) -> Reply | Failure:
        import ray

        while not (up := [each for each in self.workers if each not in self._restarting]):
            await asyncio.wait(list(self._restarting.values()), return_when=asyncio.FIRST_COMPLETED)
        worker = min(up, key=self._busy.__getitem__)
        if worker not in self._unsent:
            self._unsent[worker] = {}
            # The loop holds a task only weakly.
            self._deliveries.add(delivery := asyncio.ensure_future(self._deliver(worker)))
            delivery.add_done_callback(self._deliveries.discard)
        number = next(self._numbers)
        call = self._unsent[worker][number] = _Call(target, request, asyncio.get_running_loop().create_future())
        self._busy[worker] += 1
        try:
            return await call.outcome
        except asyncio.CancelledError:
            was_sent = self._unsent.get(worker, {}).pop(number, None) is None
            if was_sent and ray.is_initialized():
                worker.cancel.remote(number)
            raise
        finally:
            self._busy[worker] -= 1

    async def _deliver(self, worker: Any) -> None:
        """Send the requests that have gathered for a worker, and settle each call as its outcome comes back."""
        import ray

        await asyncio.sleep(_GATHERING_SECONDS)
        calls = self._unsent.pop(worker)
        requests = {number: (call.target, call.request) for number, call in calls.items()}
        try:
            # Once the cluster is shut down, a message would start another.
            while calls and ray.is_initialized():
                outcomes = await (worker.send.remote(requests) if requests else worker.collect.remote(list(calls)))
                requests = {}
                for number, outcome in outcomes.items():
                    _settle(calls.pop(number), outcome or _lost("cancelled"))
        except ray.exceptions.RayError as error:
            for call in calls.values():
                if worker not in self._restarting:
                    self._restarting[worker] = asyncio.ensure_future(self._readmit(worker, call.target))
                _settle(call, _lost(type(error).__name__))
        except Exception as error:  # Such as a request that cannot be pickled. Its caller must hear of it.
            for call in calls.values():
                if not call.outcome.done():
                    call.outcome.set_exception(error)

    async def _readmit(self, worker: Any, target: ModelAddress) -> None:
        import ray

        # With no cluster left, the next requests fail at once, which is better than waiting for ever.
        with suppress(ray.exceptions.RayError):
            await worker.connect.options(max_task_retries=-1).remote(target)
        del self._restarting[worker]


def _settle(call: _Call, outcome: Reply | Failure) -> None:
    if not call.outcome.done():  # It is, if the caller gave up.
        call.outcome.set_result(outcome)


def _lost(cause: str) -> Failure:
    return Failure("server", f"a Ray worker was lost: {cause}", may_be_billed=True)
