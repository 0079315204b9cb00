"""Sweeps beside bare LiteLLM, Phoenix and DeepEval, on one loopback endpoint.

python -m venv phoenix && phoenix/bin/pip install arize-phoenix-evals==3.9.4 openai
python -m venv deepeval && deepeval/bin/pip install deepeval==4.3.1
python benchmarks/sweeps/measure.py --phoenix phoenix/bin/python --deepeval deepeval/bin/python

A peer whose Python is not named is left out. The rows with two workers need the `ray` extra.

Each run has a plan and eight tool calls, and the endpoint fills in the reply's schema. The clients take turns, and each
is timed after a warm-up. kappaloop's figures include reading the file, creating the store and storing each verdict, and
with two workers the CPU of the whole cluster. LiteLLM and Phoenix get a one-line rubric, and store nothing. Characters
are those of the messages, without the schema.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from typing import NamedTuple

from clients import CONCURRENCY
from endpoint import Endpoint, serving
from workload import MODEL, QUESTIONS, write_runs

RUNS = {
    "bare LiteLLM, collector tuned": 160,
    "bare LiteLLM": 160,
    "kappaloop": 160,
    "DeepEval": 32,
    "Phoenix": 256,
    "kappaloop, two workers": 256,
    "kappaloop --fused, two workers": 768,
    "kappaloop --fused": 512,
}
# These share a process, so that only one cluster idles while the other clients take their turns.
SAME_PROCESS = {"kappaloop --fused, two workers": "kappaloop, two workers"}
RATIOS = [
    ("cpu_ms", "kappaloop", "bare LiteLLM"),
    ("cpu_ms", "kappaloop", "bare LiteLLM, collector tuned"),
    ("per_second", "kappaloop", "Phoenix"),
    ("per_second", "kappaloop --fused", "Phoenix"),
    ("per_second", "kappaloop, two workers", "Phoenix"),
    ("per_second", "kappaloop --fused, two workers", "Phoenix"),
    ("per_second", "kappaloop, two workers", "kappaloop"),
    ("per_second", "kappaloop --fused, two workers", "kappaloop --fused"),
    ("per_second", "kappaloop", "DeepEval"),
    ("characters", "kappaloop", "DeepEval"),
    ("characters", "kappaloop --fused", "DeepEval"),
]
WARM_UP_RUNS = 16
LATENCY = 2.0
ROUNDS_AT_LATENCY = 40
SIZES = (10_000, 100_000)
# No client reports on its use, or fetches anything.
OFFLINE = {
    "OPENAI_API_KEY": "no-key-needed",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_OFFLINE_MODE": "true",
    "LITELLM_MODE": "PRODUCTION",
    "DEEPEVAL_TELEMETRY_OPT_OUT": "YES",
    "DEEPEVAL_DISABLE_DOTENV": "1",
    "DEEPEVAL_NO_INSPECT_PROMPT": "1",
    "PHOENIX_TELEMETRY_ENABLED": "false",
    "DO_NOT_TRACK": "1",
}
_SWEEP = """import sys
from kappaloop.cli.app import app
app(sys.argv[1:], standalone_mode=False)
sys.exit(10 * ("litellm" in sys.modules))"""


class Speed(NamedTuple):
    calls: float
    characters: float
    cpu_ms: float
    per_second: float


class Swept(NamedTuple):
    seconds: float
    megabytes: float
    calls: int
    calls_per_second: float
    imported_litellm: bool


def start_client(python: str, folder: Path) -> subprocess.Popen[str]:
    command, env = [python, Path(__file__).with_name("clients.py").absolute()], {"DEEPEVAL_HOME": str(folder)}
    pipe = subprocess.PIPE
    return subprocess.Popen(command, cwd=folder, env=os.environ | env, stdin=pipe, stdout=pipe, text=True)


def speed(endpoint: Endpoint, client: subprocess.Popen[str], name: str, runs: int) -> Speed:
    endpoint.reset()
    print(runs, name, file=client.stdin, flush=True)
    took = json.loads(client.stdout.readline())
    observations, judgments = endpoint.reset(), runs * len(QUESTIONS)
    cpu_ms = 1000 * took["cpu"] / judgments
    return Speed(observations["calls"] / runs, observations["characters"] / runs, cpu_ms, judgments / took["seconds"])


def megabytes_of(resources: resource.struct_rusage) -> float:
    """The peak memory of a process that has ended."""
    return resources.ru_maxrss / (1024**2 if sys.platform == "darwin" else 1024)


def swept(endpoint: Endpoint, folder: Path, verdicts: int, latency: float = 0.0) -> Swept:
    """The command as a user runs it, start-up included. A second call with the same size is a rerun."""
    write_runs(runs := folder / f"{verdicts}.jsonl", verdicts // len(QUESTIONS))
    options = f"--store {verdicts}.db --model openai/{MODEL} --concurrency {CONCURRENCY} --json".split()
    endpoint.reset(latency)
    start = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, "-c", _SWEEP, "sweep", runs, *options], cwd=folder, stdout=subprocess.PIPE
    )
    result = json.load(process.stdout)
    _, status, resources = os.wait4(process.pid, 0)
    seconds, observations = time.perf_counter() - start, endpoint.reset()
    assert result["scored"] == verdicts
    megabytes = megabytes_of(resources)
    return Swept(
        seconds, megabytes, observations["calls"], observations["calls"] / (observations["seconds"] or 1), status != 0
    )


def beside_peers(endpoint: Endpoint, folder: Path, pythons: dict[str, str | None], rounds: int) -> None:
    """Clients take turns, so that a slow spell of the machine falls on all. Ratios are taken within a round."""
    names = [name for name in RUNS if pythons.get(name, sys.executable)]
    results: list[dict[str, Speed]] = []
    with ExitStack() as running:
        clients: dict[str, subprocess.Popen[str]] = {}
        for name in names:
            shared = clients.get(SAME_PROCESS.get(name, name))
            clients[name] = shared or running.enter_context(start_client(pythons.get(name) or sys.executable, folder))
            print(f"warming up {name}", file=sys.stderr)
            speed(endpoint, clients[name], name, WARM_UP_RUNS)
        for number in range(1, rounds + 1):
            print(f"round {number} of {rounds}", file=sys.stderr)
            results.append({name: speed(endpoint, client, name, RUNS[name]) for name, client in clients.items()})
    print("| Client | Calls per trace | Prompt characters per trace | CPU ms per judgment | Judgments/s |")
    print("|---|---|---|---|---|")
    for name in names:
        mid = Speed(*map(median, zip(*(each[name] for each in results), strict=True)))
        print(f"| {name} | {mid.calls:g} | {mid.characters:,.0f} | {mid.cpu_ms:.1f} | {mid.per_second:.1f} |")
    for measure, ours, peer in RATIOS:
        if not {ours, peer} <= set(names):
            continue
        ratios = sorted(getattr(each[ours], measure) / getattr(each[peer], measure) for each in results)
        print(f"{measure}, {ours} over {peer}: {median(ratios):.3f} ({ratios[0]:.3f} to {ratios[-1]:.3f})")


def at_latency(endpoint: Endpoint, folder: Path) -> None:
    rate = swept(endpoint, folder, ROUNDS_AT_LATENCY * CONCURRENCY, LATENCY).calls_per_second
    print(f"at {LATENCY:g} s latency: {rate:.1f} calls/s, {rate * LATENCY / CONCURRENCY:.1%} of the most possible")


def at_scale(endpoint: Endpoint, folder: Path, sizes: list[int]) -> None:
    firsts = []
    for size in sizes:
        first, again = swept(endpoint, folder, size), swept(endpoint, folder, size)
        firsts.append(first)
        print(
            f"{size:,} verdicts: {first.seconds:.1f} s and {first.megabytes:.0f} MB. Rerun: {again.seconds:.2f} s, "
            f"{first.seconds / again.seconds:.0f} times the rate, {again.megabytes:.0f} MB, {again.calls} calls, "
            f"LiteLLM imported: {again.imported_litellm}",
            flush=True,
        )
    small, large = firsts[0], firsts[-1]
    print(f"time {large.seconds / small.seconds:.2f} times, memory {large.megabytes / small.megabytes:.2f} times")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--phoenix", type=os.path.abspath, help="a Python that has Phoenix")
    parser.add_argument("--deepeval", type=os.path.abspath, help="a Python that has DeepEval")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--sizes", type=int, nargs="+", default=SIZES)
    parser.add_argument("--only", choices=["peers", "latency", "scale"])
    options = parser.parse_args()
    with serving() as endpoint, tempfile.TemporaryDirectory() as folder:
        os.environ.update(OFFLINE, OPENAI_BASE_URL=endpoint.url)
        if options.only in (None, "peers"):
            beside_peers(
                endpoint, Path(folder), {"Phoenix": options.phoenix, "DeepEval": options.deepeval}, options.rounds
            )
        if options.only in (None, "latency"):
            at_latency(endpoint, Path(folder))
        if options.only in (None, "scale"):
            at_scale(endpoint, Path(folder), options.sizes)


if __name__ == "__main__":
    main()
