"""The page on metrics, from their meanings and docstrings."""

from collections.abc import Iterator
from itertools import groupby

from docs.generate.markdown import prose, table
from docs.generate.source import details
from kappaloop.metrics.catalogue import METRICS
from kappaloop.workflows.measure.meanings import MEANINGS, meaning_of


def metrics_page() -> Iterator[str]:
    yield from ("# Metrics", details("metrics.catalogue"))
    shown = {"kappaloop.metrics.catalogue"}
    for layer, group in groupby(METRICS, key=lambda metric: metric.definition.layer):
        metrics = list(group)
        yield f"## {layer}"
        rows = ([f"`{each.name}`", meaning_of(each.name), each.definition.better] for each in metrics)
        yield table(["Metric", "Meaning", "Better"], rows)
        exact = {each.name: " ".join(each.compute.__doc__.split()) for each in metrics if each.compute.__doc__}
        yield prose("\n".join(f"- `{name}`: {text}" for name, text in exact.items()))
        for module in dict.fromkeys(metric.compute.__module__ for metric in metrics):
            if module not in shown:
                shown.add(module)
                yield details(module.removeprefix("kappaloop."))
    others = [name for name in MEANINGS if name not in {metric.name for metric in METRICS}]
    others += ["judge.NAME", "judge.NAME.score", "judge.NAME.unsure"]
    yield "## Judges and the scorecard"
    yield table(["Metric", "Meaning"], ([f"`{name}`", meaning_of(name)] for name in others))
    yield details("metrics.scorecard")
