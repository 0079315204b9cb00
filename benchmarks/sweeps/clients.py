"""Clients, in a process and an environment of their own.

For each line of standard input, such as "160 Phoenix", that client judges so many runs. It prints the seconds and
processor seconds that it took.
"""

import asyncio
import gc
import io
import json
import os
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, chdir, redirect_stderr, redirect_stdout
from functools import cache
from pathlib import Path
from typing import Any

from workload import MODEL, QUESTIONS, one_line_prompt, run, write_runs

CONCURRENCY = 64
WORKERS = 2
_IDLE_SECONDS = 1.0
Work = Callable[[], object]


def kappaloop(count: int, *options: str) -> Work:
    """The whole command: reading the file, creating the store and storing every verdict."""
    from kappaloop.cli.app import app

    write_runs(runs := Path("runs.jsonl"), count)
    command = f"sweep {runs} --model openai/{MODEL} --concurrency {CONCURRENCY} --json".split()

    def work() -> None:
        with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()):
            app([*command, *options], standalone_mode=False)
        assert json.loads(out.getvalue())["scored"] == count * len(QUESTIONS)

    return work


def kappaloop_on_ray(count: int, *, fused: bool = False) -> Work:
    """What `sweep --engine ray --workers 2` does, on a cluster that the warm-up started, as it loads the others."""
    from kappaloop import iter_traces
    from kappaloop.core.garbage import rare_collections
    from kappaloop.judges.fusion import fuse
    from kappaloop.workflows.sweep.judging import CallOptions
    from kappaloop.workflows.sweep.questions import Questions
    from kappaloop.workflows.sweep.run import sweep
    from kappaloop.workflows.workspace import Workspace

    write_runs(runs := Path("runs.jsonl"), count)

    @rare_collections()
    def work() -> None:
        workspace = Workspace.at(Path())
        judges = workspace.judges((), [f"openai/{MODEL}"])
        questions = Questions.of_judges(fuse(judges) if fused else judges)
        options = CallOptions(concurrency=CONCURRENCY, engine=_cluster())
        assert sweep(workspace, iter_traces(runs), questions, options).tally.scored == count * len(QUESTIONS)

    return work


@cache
def _cluster() -> Any:
    from kappaloop.judges.ray_engine import RayEngine

    return _UNTIL_THE_END.enter_context(RayEngine(workers=WORKERS, most_workers=CONCURRENCY))


def bare_litellm(count: int, *, rare_collections: bool = False) -> Work:
    import litellm

    if rare_collections:
        gc.set_threshold(50_000)  # As `kappaloop sweep` does.

    fields = {"reason": {"type": "string"}, "score": {"type": "integer"}}
    schema = {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}
    form = {"type": "json_schema", "json_schema": {"name": "verdict", "strict": True, "schema": schema}}
    prompts = iter([one_line_prompt(q, json.dumps(run(number))) for number in range(count) for q in QUESTIONS])

    async def ask_in_turn() -> None:
        for prompt in prompts:
            messages = [{"role": "user", "content": prompt}]
            response = await litellm.acompletion(f"openai/{MODEL}", messages, response_format=form, temperature=0)
            assert "score" in json.loads(response.choices[0].message.content)

    async def ask_all() -> None:
        await asyncio.gather(*(ask_in_turn() for _ in range(CONCURRENCY)))

    return lambda: _LOOP.run_until_complete(ask_all())


def phoenix(count: int) -> Work:
    import pandas as pd
    from phoenix.evals import LLM, async_evaluate_dataframe, create_classifier

    llm = LLM(provider="openai", model=MODEL, initial_per_second_request_rate=100_000)  # Lifts its limiter.
    names = [question.replace(" ", "_") for question in QUESTIONS]
    judges = [
        create_classifier(
            name=name, prompt_template=one_line_prompt(name, "{run}"), llm=llm, choices={"good": 1, "bad": 0}
        )
        for name in names
    ]
    table = pd.DataFrame({"run": [json.dumps(run(number)) for number in range(count)]})

    def work() -> None:
        judging = async_evaluate_dataframe(
            dataframe=table, evaluators=judges, concurrency=CONCURRENCY, hide_tqdm_bar=True
        )
        assert asyncio.run(judging)[[f"{name}_score" for name in names]].notna().all(axis=None)

    return work


def deepeval(count: int) -> Work:
    from deepeval import evaluate, metrics
    from deepeval.evaluate import AsyncConfig, DisplayConfig
    from deepeval.models import OpenAIModel
    from deepeval.test_case import LLMTestCase, SingleTurnParams, ToolCall

    def case(number: int) -> LLMTestCase:
        each = run(number)
        steps, ends = each["steps"], {"input": each["task"], "output": each["answer"]}
        made = LLMTestCase(
            input=each["task"],
            actual_output=each["answer"],
            context=[step["thought"] for step in steps],
            tools_called=[ToolCall(name=s["tool"], input_parameters=s["arguments"], output=s["result"]) for s in steps],
        )
        spans = [{"name": "planner", "type": "llm", "output": each["plan"]}] + [
            {
                "name": s["tool"],
                "type": "tool",
                "reasoning": s["thought"],
                "input": s["arguments"],
                "output": s["result"],
            }
            for s in steps
        ]
        made._trace_dict = {"name": "agent", "type": "agent", **ends, "children": spans}  # As its tracer would set.
        return made

    model, cases = OpenAIModel(model=MODEL, base_url=os.environ["OPENAI_BASE_URL"]), list(map(case, range(count)))
    shown = [SingleTurnParams[name] for name in ("INPUT", "CONTEXT", "TOOLS_CALLED", "ACTUAL_OUTPUT")]
    checks = ["See whether each thought follows from the results before it.", "Mark contradictions down."]
    judges = [
        metrics.PlanQualityMetric(model=model),
        metrics.PlanAdherenceMetric(model=model),
        metrics.GEval(name="Coherence", model=model, evaluation_params=shown, evaluation_steps=checks),
        metrics.ArgumentCorrectnessMetric(model=model),
    ]
    quiet = DisplayConfig(show_indicator=False, print_results=False, inspect_after_run=False)

    def work() -> None:
        with redirect_stdout(io.StringIO()):
            done = evaluate(cases, judges, async_config=AsyncConfig(max_concurrent=CONCURRENCY), display_config=quiet)
        assert sum(m.score is not None for each in done.test_results for m in each.metrics_data) == 4 * count

    return work


CLIENTS: dict[str, Callable[[int], Work]] = {
    "kappaloop": kappaloop,
    "kappaloop --fused": lambda count: kappaloop(count, "--fused"),
    "kappaloop, two workers": kappaloop_on_ray,
    "kappaloop --fused, two workers": lambda count: kappaloop_on_ray(count, fused=True),
    "bare LiteLLM": bare_litellm,
    "bare LiteLLM, collector tuned": lambda count: bare_litellm(count, rare_collections=True),
    "Phoenix": phoenix,
    "DeepEval": deepeval,
}
_LOOP = asyncio.new_event_loop()
_UNTIL_THE_END = ExitStack()


def cpu_seconds() -> float:
    """The processor time of this process, and of its cluster if it has one."""
    if "ray" not in sys.modules:
        return time.process_time()
    import psutil

    return time.process_time() + sum(sum(each.cpu_times()[:2]) for each in psutil.Process().children(recursive=True))


def main() -> None:
    for line in sys.stdin:
        count, name = line.strip().split(maxsplit=1)
        with tempfile.TemporaryDirectory(dir=".") as folder, chdir(folder), redirect_stdout(sys.stderr):
            work = CLIENTS[name](int(count))
            cpu_start = cpu_seconds()
            start = time.perf_counter()
            work()
            seconds = time.perf_counter() - start
            _LOOP.run_until_complete(asyncio.sleep(_IDLE_SECONDS))  # LiteLLM logs a call after it has returned.
            print(json.dumps({"seconds": seconds, "cpu": cpu_seconds() - cpu_start}), file=sys.__stdout__, flush=True)


if __name__ == "__main__":
    with _UNTIL_THE_END:
        main()
