"""Time a pull from real Phoenix and MLflow servers against each platform's bare client, and measure its memory.

    python benchmarks/platforms.py [--traces 5000] [--pairs 3] [--platform phoenix] [--data FOLDER]

Each server gets the same runs over OTLP, in its own tracer's attributes. The bare client fetches them with their
spans in one ordinary call, and reads nothing. Each side runs in a fresh process and is timed after its imports, and
the sides take turns to go first. Times are medians, and memory is the peak of the whole process. Loading a server
takes longer than the rest, so --data keeps its database for the next run. The result is a Markdown table.
"""

import argparse
import json
import os
import resource
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

from kappaloop import iter_traces

SCHEMES = ("phoenix", "mlflow")
TOOLS = ("find_order", "track_parcel")
SPANS_PER_TRACE = 2 * len(TOOLS) + 2
TRACES_PER_REQUEST = 100
POLICY = "Answer from the order system only, and never promise a date that the carrier has not given. " * 10
# The largest resident size comes in bytes on macOS, and in kilobytes elsewhere.
UNITS_PER_MEGABYTE = 2**20 if sys.platform == "darwin" else 2**10


def spans_of_run(number: int) -> Iterator[tuple[str, str, Any, Any]]:
    """The name, kind, input and output of each span of a run, with the root last."""
    order = {"order": f"A{number}"}
    said: list[Any] = [{"role": "system", "content": POLICY}, {"role": "user", "content": f"Where is order A{number}?"}]
    for tool in TOOLS:
        call = {
            "id": f"{tool}-{number}",
            "type": "function",
            "function": {"name": tool, "arguments": json.dumps(order)},
        }
        thought = "Plan:\n1. Look up the order.\n2. Track it." if tool == TOOLS[0] else "Now the parcel."
        reply = {"role": "assistant", "content": thought, "tool_calls": [call]}
        result = order | {"history": [{"day": day, "place": f"depot {number + day}"} for day in range(12)]}
        yield "chat", "LLM", said, reply
        yield tool, "TOOL", order, result
        said = [*said, reply, {"role": "tool", "tool_call_id": call["id"], "content": json.dumps(result)}]
    answer = f"Order A{number} is at depot {number + 11}."
    yield "chat", "LLM", said, {"role": "assistant", "content": answer}
    yield "support", "AGENT", {"messages": said[1:2]}, answer


def attributes(scheme: str, kind: str, given: Any, returned: Any) -> dict[str, Any]:
    from openinference.instrumentation import get_llm_attributes

    messages = get_llm_attributes(input_messages=given, output_messages=[returned]) if kind == "LLM" else {}
    if kind == "LLM":
        given, returned = {"messages": given}, {"choices": [{"message": returned}]}
    if scheme == "phoenix":
        values = {"input.value": json.dumps(given), "output.value": json.dumps(returned)}
        return {"openinference.span.kind": kind, **values, **messages}
    values = {"mlflow.spanType": kind, "mlflow.spanInputs": given, "mlflow.spanOutputs": returned}
    return {key: json.dumps(value) for key, value in values.items()}


def otlp_request(scheme: str, numbers: range) -> bytes:
    from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
    from opentelemetry.trace import set_span_in_context

    provider, recorded = TracerProvider(shutdown_on_exit=False), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(recorded))
    tracer = provider.get_tracer("benchmark")
    for number in numbers:
        *children, root = ((name, attributes(scheme, *rest)) for name, *rest in spans_of_run(number))
        with tracer.start_span(root[0], attributes=root[1]) as parent:
            for name, values in children:
                tracer.start_span(name, set_span_in_context(parent), attributes=values).end()
    return encode_spans(recorded.get_finished_spans()).SerializeToString()


def load(scheme: str, host: Any, traces: int) -> str:
    """Fill a new project, and return its id."""
    import httpx

    host.new_project()
    project = host.project if scheme == "phoenix" else host.experiment
    headers = {"x-project-name": host.name} if scheme == "phoenix" else {"x-mlflow-experiment-id": project}
    headers["Content-Type"] = "application/x-protobuf"
    for first in range(0, traces, TRACES_PER_REQUEST):
        print(f"{scheme}: loading trace {first + 1:,} of {traces:,}", file=sys.stderr)
        numbers = range(first, min(traces, first + TRACES_PER_REQUEST))
        request = otlp_request(scheme, numbers)
        httpx.post(
            f"{host.url}/v1/traces", content=request, headers=headers, timeout=600, trust_env=False
        ).raise_for_status()
        # Phoenix answers at once, and stores the spans later.
        while scheme == "phoenix" and not is_stored_in_phoenix(host, numbers[-1]):
            time.sleep(0.5)
    return str(project)


def is_stored_in_phoenix(host: Any, number: int) -> bool:
    newest = host.client.spans.get_spans(project_identifier=host.project, parent_id="null", limit=1, timeout=120)
    return f"order A{number}?" in str(newest)


def with_kappaloop(scheme: str, project: str, traces: int) -> None:
    calls = [len(trace.calls) for trace in iter_traces(f"{scheme}://{project}?limit={traces}")]
    assert calls == [len(TOOLS)] * traces


def with_bare_client(scheme: str, project: str, traces: int) -> None:
    if scheme == "phoenix":
        from phoenix.client import Client

        spans = len(Client().spans.get_spans(project_identifier=project, limit=sys.maxsize, timeout=120))
    else:
        import mlflow

        spans = sum(len(each.data.spans) for each in mlflow.search_traces(locations=[project], return_type="list"))
    assert spans == SPANS_PER_TRACE * traces


def timed(scheme: str, environment: dict[str, str], pull: Callable[[], None]) -> tuple[float, float]:
    os.environ.update(environment)
    import_module(f"kappaloop.platforms.{scheme}")
    start = time.perf_counter()
    pull()
    return time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / UNITS_PER_MEGABYTE


def compare(scheme: str, host: Any, project: str, traces: int, pairs: int) -> None:
    def measure(side: Callable[[str, str, int], None], count: int) -> tuple[float, float]:
        # A process that is spawned would inherit this one's peak of memory.
        with ProcessPoolExecutor(1, get_context("forkserver")) as pool:
            pull = partial(side, scheme, project, count)
            seconds, peak = pool.submit(timed, scheme, host.environment(host.url), pull).result()
        print(f"{scheme}: {count:,} traces {side.__name__.replace('_', ' ')}, {seconds:.1f} s", file=sys.stderr)
        return seconds, peak

    _, peak_of_a_fifth = measure(with_kappaloop, traces // 5)  # This also warms the server up.
    results = []
    for number in range(pairs):
        sides = (with_bare_client, with_kappaloop) if number % 2 else (with_kappaloop, with_bare_client)
        taken = {side: measure(side, traces) for side in sides}
        (ours, peak), (theirs, their_peak) = taken[with_kappaloop], taken[with_bare_client]
        results.append((ours, theirs, ours / theirs, peak, their_peak))
    ours, theirs, ratio, peak, their_peak = map(median, zip(*results, strict=True))
    ratios = sorted(each[2] for each in results)
    times = f"{ours:.1f} s | {theirs:.1f} s | {ratio:.2f} ({ratios[0]:.2f} to {ratios[-1]:.2f})"
    print(f"| {scheme} | {times} | {peak_of_a_fifth:.0f} MB | {peak:.0f} MB | {their_peak:.0f} MB |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--traces", type=int, default=5000)
    parser.add_argument("--pairs", type=int, default=3)
    parser.add_argument("--platform", choices=SCHEMES, action="append", help="both, unless one is named")
    parser.add_argument("--data", type=Path, help="a folder to keep the loaded databases in, and to take them from")
    given = parser.parse_args()
    memory = f"Memory at {given.traces // 5:,} | At {given.traces:,} | Bare client's"
    print(f"| Platform | Pull | Bare client | Ratio (range) | {memory} |\n{'|---' * 7}|", flush=True)
    with TemporaryDirectory() as temporary:
        for scheme in given.platform or SCHEMES:
            folder = Path(given.data or temporary, f"{scheme}-{given.traces}").resolve()
            folder.mkdir(parents=True, exist_ok=True)
            print(f"{scheme}: starting the server", file=sys.stderr)
            with import_module(f"tests.support.platforms.{scheme}").running(folder) as host:
                if not (loaded := folder / "loaded-project.txt").exists():
                    loaded.write_text(load(scheme, host, given.traces))
                compare(scheme, host, loaded.read_text(), given.traces, given.pairs)


if __name__ == "__main__":
    main()
