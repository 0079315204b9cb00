"""Requests carried out by Ray actors. They hold no state, so a lost one costs a retry."""

import asyncio
import os
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from importlib.metadata import version
from typing import Any, NamedTuple

from kappaloop.core.errors import KappaloopError
from kappaloop.judges.connections import Connection
from kappaloop.judges.exchange import Failure, Line, ModelFacts, Reply, Request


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

    async def send(self, target: ModelAddress, request: Request) -> Reply | Failure:
        return await self._endpoint(target).send(request)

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


class Pool:
    """Gives each request to the least busy worker that is up."""

    def __init__(self, workers: list[Any]) -> None:
        self.workers = workers
        self._busy = Counter[Any]()
        self._restarting = dict[Any, asyncio.Future[Any]]()

    async def send(self, target: ModelAddress, request: Request) -> Reply | Failure:
        import ray

        while not (up := [each for each in self.workers if each not in self._restarting]):
            await asyncio.wait(list(self._restarting.values()), return_when=asyncio.FIRST_COMPLETED)
        worker = min(up, key=self._busy.__getitem__)
        self._busy[worker] += 1
        call = worker.send.remote(target, request)
        try:
            outcome: Reply | Failure = await call
        except ray.exceptions.RayError as error:
            if worker not in self._restarting:
                self._restarting[worker] = asyncio.ensure_future(self._readmit(worker, target))
            return Failure("server", f"a Ray worker was lost: {type(error).__name__}", may_be_billed=True)
        except asyncio.CancelledError:
            if ray.is_initialized():
                ray.cancel(call)
            raise
        finally:
            self._busy[worker] -= 1
        return outcome

    async def _readmit(self, worker: Any, target: ModelAddress) -> None:
        import ray

        # With no cluster left, the next requests fail at once, which is better than waiting for ever.
        with suppress(ray.exceptions.RayError):
            await worker.connect.options(max_task_retries=-1).remote(target)
        del self._restarting[worker]
