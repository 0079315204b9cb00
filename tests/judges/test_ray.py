"""Sweeps on real Ray clusters, which keep to loopback."""

import asyncio
import itertools
import json
import os
import secrets
import select
import socket
import subprocess
import sys
import tempfile
import threading
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from kappaloop.core.verdict import Usage
from kappaloop.judges.exchange import Reply
from kappaloop.judges.ray_workers import Pool, Worker
from tests.support.model_server import refuses
from tests.support.ports import free_port
from tests.support.records import REPOSITORY
from tests.support.sweeps import all_written, by_prompt, start_sweep, verdicts_in, write_runs

pytestmark = pytest.mark.slow

KEY = "a-very-secret-key"
LONG_WAIT = 300


@pytest.fixture(autouse=True)
def _nothing_leaves(monkeypatch):
    """A request to any other host would come to this proxy."""
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        for name in ("http_proxy", "https_proxy"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{proxy.getsockname()[1]}")
        monkeypatch.setenv("no_proxy", "127.0.0.1,localhost,::1")
        yield
        assert select.select([proxy], [], [], 0)[0] == []


@pytest.fixture
def ray_folder(monkeypatch):
    """Where Ray logs. Its sockets need a shorter path than pytest gives."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        monkeypatch.setenv("RAY_TMPDIR", folder)
        yield Path(folder)


@pytest.fixture
def cluster(ray_folder, monkeypatch):
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    monkeypatch.setenv("RAY_AUTH_MODE", "token")
    monkeypatch.setenv("RAY_AUTH_TOKEN", secrets.token_hex())
    (ray_folder / "ray_bootstrap_config.yaml").write_text("{}")  # Or Ray would ask which cloud it is on.
    no_reports = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_USAGE_STATS_REPORT_URL": ""}  # It even reports being off.
    environment = {**os.environ, **no_reports, "HOME": str(ray_folder)}
    command, pipe = [sys.executable, "-P", REPOSITORY / "tests/support/ray_cluster.py"], subprocess.PIPE
    with subprocess.Popen(command, env=environment, stdin=pipe, stdout=pipe, text=True) as process:
        yield process


def test_a_cluster_that_loses_a_node_gives_the_same_verdicts(server, sweep, cluster, database, ray_folder, monkeypatch):
    write_runs(20)
    server.answer = by_prompt
    sweep("--out default.jsonl")
    server.requests.clear()
    numbers, full, lost = itertools.count(1), threading.Event(), threading.Event()

    def answer(request):
        """After thirty replies, hold every call in flight until one is made again, because its node died."""
        if (number := next(numbers)) == 30 + 6:
            full.set()
        if number > 30 + 6:
            lost.set()
        if number > 30:
            lost.wait(LONG_WAIT)
        return by_prompt(request)

    server.answer, address = answer, cluster.stdout.readline().strip()
    monkeypatch.setenv("OPENAI_API_KEY", KEY)  # The nodes started without it.
    process = start_sweep(
        server, f"--engine ray --ray-address {address} --concurrency 6 --store {database} --out ray.jsonl"
    )
    while not full.wait(1):
        assert process.poll() is None, process.communicate()
    print(file=cluster.stdin, flush=True)
    assert cluster.stdout.readline() == "killed\n"
    out, err = process.communicate(timeout=LONG_WAIT)
    assert process.returncode == 0, err
    assert verdicts_in("ray.jsonl") == verdicts_in("default.jsonl")
    assert 80 < len(server.requests) <= 80 + 6
    assert json.loads(out)["scored"] == 80
    assert {request.headers["authorization"] for request in server.requests} == {f"Bearer {KEY}"}
    assert KEY.encode() not in all_written(ray_folder)


def test_a_local_cluster_keeps_to_loopback_and_the_limits_and_a_plain_sweep_resumes(
    server, sweep, ray_folder, tmp_path, monkeypatch
):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    write_runs(10)
    listening, started = set(), []

    def answer(request):
        if len(server.requests) > 1:
            return by_prompt(request)
        started.extend(psutil.Process(process.pid).children(recursive=True))
        listening.update(c.laddr.ip for each in started for c in each.net_connections() if c.status == "LISTEN")
        return refuses(400, f"Bad request with {request.headers['authorization']}")

    server.answer = answer
    with start_sweep(server, "--engine ray --workers 1 --price 0,100 --max-cost 0.22 --rpm 600") as process:
        out, err = process.communicate(timeout=LONG_WAIT)
    assert process.returncode == 3, err
    # Each call holds $0.2048 and costs $0.001, so sixteen fit beside the one that was refused.
    assert [json.loads(out)[key] for key in ("scored", "errors", "unfinished")] == [16, 1, 23]
    assert server.requests[-1].time - server.requests[1].time >= 14 * 0.1
    assert listening
    assert listening <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    assert psutil.wait_procs(started, timeout=60)[1] == []
    assert KEY.encode() not in all_written(ray_folder) + all_written(tmp_path) + (out + err).encode()
    sweep().shows(scored=40, reused=16)


@pytest.mark.parametrize("address", ["127.0.0.1:{port}", "127.0.0.1"])
def test_an_address_with_no_cluster_is_refused(sweep, address):
    write_runs(1)
    assert "Check --ray-address" in sweep("--engine ray --ray-address", address.format(port=free_port()), expect=2).err


class InThisProcess:
    """A worker whose methods are called as an actor's are. `messages` has the name of each one called."""

    def __init__(self, send):
        self.messages = []
        self._worker = Worker()
        self._worker._endpoint = lambda target: SimpleNamespace(send=send)

    def __getattr__(self, method):
        def remote(*arguments):
            self.messages.append(method)
            return asyncio.ensure_future(getattr(self._worker, method)(*arguments))

        return SimpleNamespace(remote=remote)


def test_requests_travel_together_but_none_waits_for_a_slower_one_and_each_can_be_cancelled(monkeypatch):
    monkeypatch.setattr("ray.is_initialized", lambda: True)
    monkeypatch.setattr("kappaloop.judges.ray_workers.make_collections_rare", lambda: None)

    async def exchange():
        was_cancelled = asyncio.Event()

        async def send(request):
            try:
                await asyncio.sleep(3600 if request == "hangs" else 0)
            except asyncio.CancelledError:
                was_cancelled.set()
                raise
            return Reply(request, Usage())

        worker = InThisProcess(send)
        pool = Pool([worker])
        hanging, *quick = (asyncio.ensure_future(pool.send(None, each)) for each in ("hangs", "a", "b"))
        replies = await asyncio.gather(*quick)
        hanging.cancel()
        await was_cancelled.wait()
        return [reply.text for reply in replies], worker.messages

    assert asyncio.run(asyncio.wait_for(exchange(), 60)) == (["a", "b"], ["send", "collect", "cancel"])
