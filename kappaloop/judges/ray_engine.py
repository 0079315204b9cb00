"""LiteLLM on the workers of a Ray cluster.

Workers only carry out requests, which is where the processor's time goes. They hold no state, so a lost one
costs a retry. Prompts, limits and the store stay in this process, and so work as they do without Ray.
"""

import asyncio
import logging
import os
import re
import site
import socket
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple, Self

from kappaloop.core.errors import InputError, KappaloopError, ModelAccessError
from kappaloop.judges.exchange import Failure, Line, ModelFacts, Reply, Request

_START_SECONDS = 300
# Ray reads these as it loads and starts: no usage reports, and no advice in place of our messages.
_QUIET = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_USAGE_STATS_REPORT_URL": "", "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0"}
# The first keeps a cluster's servers on loopback on every system, whatever its name says.
_PRIVATE = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_AUTH_MODE": "token"}
_HOMES = ("HOME", "USERPROFILE")


class _Target(NamedTuple):
    """Travels with each call, and not in Ray's runtime_env, which is logged."""

    model: str
    api_base: str | None
    variables: Mapping[str, str]


class _Worker:
    def __init__(self) -> None:
        self._endpoints: dict[tuple[str, str | None], Line] = {}

    def version(self) -> str:
        return version("kappaloop")

    def facts(self, model: str) -> ModelFacts | KappaloopError:
        from kappaloop.judges.endpoint import facts_of

        try:
            return facts_of(model)
        except KappaloopError as error:
            return error

    def connect(self, target: _Target) -> tuple[str, str] | KappaloopError:
        try:
            endpoint = self._endpoint(target)
        except KappaloopError as error:
            return error
        return endpoint.keys, endpoint.server

    async def send(self, target: _Target, request: Request) -> Reply | Failure:
        return await self._endpoint(target).send(request)

    def _endpoint(self, target: _Target) -> Line:
        if target[:2] not in self._endpoints:
            os.environ.update(target.variables)
            from kappaloop.judges.endpoint import Endpoint

            self._endpoints[target[:2]] = Endpoint(target.model, target.api_base)
        return self._endpoints[target[:2]]


class RayEngine:
    """Joins the cluster at `address`, or starts one on this machine, once a model is needed."""

    def __init__(self, *, address: str | None = None, workers: int | None = None, most_workers: int) -> None:
        self._address, self._wanted, self._most = address or os.environ.get("RAY_ADDRESS"), workers, most_workers
        self._homes: dict[str, str] = {}
        self._pool = _Pool([])
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def connect(self, model: str, api_base: str | None) -> Line:
        if not self._pool.workers:
            self._start()
        facts = self._of_all("facts", model)[0]
        prefix = f"{facts.provider.upper()}_"
        variables = {name: value for name, value in os.environ.items() if name.startswith(prefix)}
        target = _Target(model, api_base, self._homes | variables)
        return _RayLine(self._pool, target, facts, *self._of_all("connect", target)[0])

    def _start(self) -> None:
        with ExitStack() as starting:
            starting.enter_context(_environment(_QUIET if self._address else _QUIET | _PRIVATE))
            try:
                import ray
            except ImportError:
                raise InputError(
                    "--engine ray needs the `ray` extra. In a clone of kappaloop, run: pip install '.[ray]'"
                ) from None
            options = {} if self._address else starting.enter_context(self._local_cluster())
            self._cleanup.enter_context(redirect_stdout(sys.stderr))  # Ray reports a lost node where --json goes.
            self._cleanup.callback(ray.shutdown)
            try:
                if self._address:
                    _check_listening(self._address)
                ray.init(self._address or "local", logging_level=logging.ERROR, log_to_driver=False, **options)
            except (OSError, OverflowError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
                said = str(error).strip().partition("\n")[0].rstrip(".")
                if self._address:
                    raise InputError(f"Cannot join Ray at {self._address}: {said}. Check --ray-address.") from None
                raise InputError(f"Cannot start Ray: {said}. Run without --engine ray, or name a cluster.") from None
        count = self._wanted or max(1, min(self._most, int(ray.cluster_resources().get("CPU", 1))))
        # Workers reserve no processor, so that a lost node's can start again on the nodes that remain.
        worker = ray.remote(num_cpus=0, max_restarts=-1, scheduling_strategy="SPREAD")(_Worker)
        self._pool.workers += [worker.options(max_concurrency=self._most + 1).remote() for _ in range(count)]
        if other := set(self._of_all("version")) - {own := version("kappaloop")}:
            raise InputError(f"A Ray worker has kappaloop {other.pop()}. Install {own} on every node.")

    @contextmanager
    def _local_cluster(self) -> Iterator[dict[str, Any]]:
        """Even with usage reports off, Ray asks clouds' metadata addresses, unless its home has this file."""
        home = self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="kappaloop-ray-"))
        Path(home, "ray_bootstrap_config.yaml").write_text("{}\n", encoding="utf-8")
        self._homes = {name: os.environ[name] for name in _HOMES if name in os.environ}
        with _environment({**dict.fromkeys(_HOMES, home), "PYTHONUSERBASE": site.getuserbase()}):
            yield {"include_dashboard": False, "object_store_memory": 200 * 1024**2}

    def _of_all(self, method: str, *arguments: object) -> list[Any]:
        import ray

        calls = [
            getattr(worker, method).options(max_task_retries=2).remote(*arguments) for worker in self._pool.workers
        ]
        try:
            answers: list[Any] = ray.get(calls, timeout=None if method == "connect" else _START_SECONDS)
        except ray.exceptions.RayError as error:
            raise ModelAccessError(
                f"The Ray workers did not start: {str(error).strip().splitlines()[-1]}. "
                "Every node needs the same Python and kappaloop as this machine."
            ) from None
        for answer in answers:
            if isinstance(answer, KappaloopError):
                raise answer
        return answers


class _RayLine:
    def __init__(self, pool: "_Pool", target: _Target, facts: ModelFacts, keys: str, server: str) -> None:
        self._pool, self._target = pool, target
        self.facts, self.keys, self.server = facts, keys, server

    async def send(self, request: Request) -> Reply | Failure:
        return await self._pool.send(self._target, request)


class _Pool:
    """Gives each request to the least busy worker that is up."""

    def __init__(self, workers: list[Any]) -> None:
        self.workers = workers
        self._busy, self._restarting = Counter[Any](), dict[Any, asyncio.Future[Any]]()

    async def send(self, target: _Target, request: Request) -> Reply | Failure:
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

    async def _readmit(self, worker: Any, target: _Target) -> None:
        import ray

        # With no cluster left, the next requests fail at once, which is better than waiting for ever.
        with suppress(ray.exceptions.RayError):
            await worker.connect.options(max_task_retries=-1).remote(target)
        del self._restarting[worker]


def _check_listening(address: str) -> None:
    """Ray would keep trying for many minutes."""
    if found := re.fullmatch(r"(?:ray://)?\[?([^/]+?)\]?:(\d{1,5})", address):
        socket.create_connection((found[1], int(found[2])), timeout=10).close()
    elif address != "auto":
        raise ValueError("write the address as HOST:PORT")


@contextmanager
def _environment(variables: Mapping[str, str]) -> Iterator[None]:
    before = dict(os.environ)
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            os.environ.pop(name, None)
        os.environ.update({name: before[name] for name in variables if name in before})
