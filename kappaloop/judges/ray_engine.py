"""Starting or joining a Ray cluster, and putting workers on it.

Workers only carry out requests, which is where the processor's time goes. Prompts, limits and the store stay
in this process, and so work as they do without Ray.
"""

import logging
import os
import re
import site
import socket
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, redirect_stdout
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

from kappaloop.core.errors import InputError, KappaloopError, ModelAccessError
from kappaloop.judges.connections import Connection
from kappaloop.judges.exchange import Line
from kappaloop.judges.ray_workers import ModelAddress, Pool, RayLine, Worker

_START_SECONDS = 300
# Ray reads these as it loads and starts: no usage reports, and no advice in place of our messages.
_QUIET = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_USAGE_STATS_REPORT_URL": "", "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0"}
# The first keeps a cluster's servers on loopback on every system, whatever its name says.
_PRIVATE = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_AUTH_MODE": "token"}
_HOMES = ("HOME", "USERPROFILE")


class RayEngine:
    """An engine that sends requests through Ray workers.

    It joins the cluster at `address`, or starts one on this machine, once a model is needed.
    """

    def __init__(self, *, address: str | None = None, workers: int | None = None, most_workers: int) -> None:
        self._address = address or os.environ.get("RAY_ADDRESS")
        self._wanted = workers
        self._most = most_workers
        self._homes: dict[str, str] = {}
        self._pool = Pool([])
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def connect(self, model: str, connection: Connection) -> Line:
        if not self._pool.workers:
            self._start()
        facts = self._of_all("facts", model)[0]
        prefix = f"{facts.provider.upper()}_"
        variables = {
            name: value for name, value in os.environ.items() if name.startswith(prefix) or name in connection.variables
        }
        target = ModelAddress(model, connection, self._homes | variables)
        return RayLine(self._pool, target, facts, *self._of_all("connect", target)[0])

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
        worker = ray.remote(num_cpus=0, max_restarts=-1, scheduling_strategy="SPREAD")(Worker)
        # Each call can have a message that waits for it, and another that cancels it.
        self._pool.workers += [worker.options(max_concurrency=2 * self._most + 1).remote() for _ in range(count)]
        if other := set(self._of_all("version")) - {own := version("kappaloop")}:
            raise InputError(f"A Ray worker has kappaloop {other.pop()}. Install {own} on every node.")

    @contextmanager
    def _local_cluster(self) -> Iterator[dict[str, Any]]:
        """Set up a temporary home for a cluster on this machine, and yield the options to start it with.

        Even with usage reports off, Ray asks clouds' metadata addresses, unless its home has a
        ray_bootstrap_config.yaml.
        """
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


def _check_listening(address: str) -> None:
    """Fail quickly if nothing listens at the address, where Ray would keep trying for many minutes."""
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
