"""A scripted judge that answers with the example set's own labels."""

from functools import cache
from pathlib import Path

from kappaloop.examples.example_set import example_runs
from kappaloop.judges.definitions import Catalogue
from kappaloop.prompts.rendering import render
from kappaloop.prompts.transcript import Transcript
from tests.support.model_server import approves, calls, score
from tests.support.native import read_trace


def oracle():
    answers = _answers()
    return lambda request: answers.get(request.prompt) or approves(request)


@cache
def _answers():
    judge_named = cache(lambda name: Catalogue(Path()).judge(name, "openai/judge", defaults={}, overrides={}))
    answers = {}
    for run in example_runs():
        trace = read_trace(run.record, place="example")
        verdicts = [number not in run.wrong_calls for number in range(1, len(trace.calls) + 1)]
        for name, label in run.labels.items():
            judge = judge_named(name)
            transcript = Transcript(trace, judge.rubric.sees, max_chars=judge.settings.max_trace_chars)
            for order in ("original", "swapped"):
                prompt = render(judge, trace, transcript, order)[-1]["content"]
                answers[prompt] = calls(*verdicts) if judge.rubric.unit == "call" else score(label)
    return answers
