"""Process metrics as tables of text, the same for the terminal, the page and Markdown."""

from collections import defaultdict
from collections.abc import Callable, Iterator

from kappaloop.core.estimate import Estimate
from kappaloop.display.text import Grid, shown
from kappaloop.metrics.summary import Figure, Summary
from kappaloop.workflows.measure.summary import MetricsReport
from kappaloop.workflows.measure.verdicts import LAYER

# Past this many values of the key, a column for each would not fit.
_MOST_COLUMNS = 4


def headline_of(report: MetricsReport) -> str:
    summary = report.summary
    endings = ", ".join(f"{reason} {count:,}" for reason, count in list(summary.finish_reasons.items())[:8])
    return f"Runs: {summary.runs:,}. Tool calls: {summary.calls:,}." + f" They ended: {endings}." * bool(endings)


def remarks_on(report: MetricsReport) -> list[str]:
    return [*report.summary.warnings, *report.failures[:5], *report.notes]


def layer_grids(report: MetricsReport) -> list[Grid]:
    """A table for each layer that has a figure, and one of the runs with a flagged action."""
    beside = report.splits if len(report.splits) <= _MOST_COLUMNS else {}
    layers = defaultdict[str, list[list[str]]](list)
    for layer, name, cell, runs in _lines(report):
        layers[layer].append([name, cell(report.summary), runs, *map(cell, beside.values())])
    headers = ["Metric", "All runs [95%]", "Runs", *(f"{value} ({each.runs:,})" for value, each in beside.items())]
    grids = [Grid(layer, headers, rows, _judges_note(report) * (layer == LAYER)) for layer, rows in layers.items()]
    if report.splits and not beside:
        grids.append(_split_grid(report))
    if report.flagged:
        rows = [[run, "\n".join(actions[:3])] for run, actions in report.flagged.items()]
        grids.append(Grid("The first flagged actions", ["Run", "Action"], rows))
    return grids


def absent_grid(report: MetricsReport) -> Grid:
    """The metrics that no run has, by their commonest reason."""
    names = defaultdict[str, list[str]](list)
    for name, figure in report.summary.figures.items():
        if figure.estimate.undefined:
            names[figure.estimate.undefined].append(name)
    return Grid("Not measured", ["Metric", "Because"], [[", ".join(each), why] for why, each in names.items()])


def _lines(report: MetricsReport) -> Iterator[tuple[str, str, Callable[[Summary], str], str]]:
    """Each row's layer, its name, how to fill it from a summary, and the runs behind it."""
    whole = report.summary
    for name, figure in whole.figures.items():
        if figure.estimate.value is None:
            continue
        layer = figure.definition.layer
        runs = f"{figure.runs:,}"
        caveat = " (parts missing)" if name == "score" and whole.missing_parts else _against_people(figure)
        yield layer, name + caveat, _cell_of(name), runs
        if name in whole.corrected:
            yield layer, f"{name}, corrected", _picking(lambda each: each.corrected, name), runs
        for k, estimate in whole.pass_k.items() if name == "success" else ():
            yield layer, f"pass^{k}", _picking(lambda each: each.pass_k, k), f"{estimate.n:,} tasks"


def _cell_of(name: str) -> Callable[[Summary], str]:
    return lambda summary: shown(summary.figures[name].estimate, summary.figures[name].definition.unit)


def _picking(estimates: Callable[[Summary], object], key: object) -> Callable[[Summary], str]:
    return lambda summary: shown(estimates(summary).get(key, Estimate()))  # type: ignore[attr-defined]


def _against_people(figure: Figure) -> str:
    return "" if figure.human is None else f" (people: {figure.human:.3f})"


def _judges_note(report: MetricsReport) -> str:
    named = "; ".join(
        f"{each.name} on {each.rule.variant}, {each.standing.replace('_', ' ')}" for each in report.judges.values()
    )
    return (
        f"Each is the judge's own view, unless it is corrected for the errors that calibration found. Judges: {named}."
    )


def _split_grid(report: MetricsReport) -> Grid:
    figures = report.summary.figures
    wanted = ("score", "success", "tool_f1", "step_efficiency", "loop_rate", "cost", "steps")
    names = [name for name in wanted if figures[name].estimate.value is not None][:_MOST_COLUMNS]
    rows = [
        [value, f"{each.runs:,}", *(_cell_of(name)(each) for name in names)] for value, each in report.splits.items()
    ]
    return Grid(f"By {report.by}", [str(report.by), "Runs", *names], rows, "--json has every metric for each.")
