"""Lay out the runs' metrics as tables of text, which the terminal, the page and Markdown share."""

from collections import defaultdict
from collections.abc import Callable, Iterator

from kappaloop.core.estimate import Estimate
from kappaloop.core.measurement import JUDGES_LAYER
from kappaloop.display.links import Runs
from kappaloop.display.text import Grid, shown
from kappaloop.metrics.summary import Figure, Summary
from kappaloop.workflows.measure.summary import MetricsReport

# With more splits than this, a column for each would not fit.
_MOST_COLUMNS = 4


def headline_of(report: MetricsReport) -> str:
    summary = report.summary
    endings = ", ".join(f"{reason} {count:,}" for reason, count in list(summary.finish_reasons.items())[:8])
    headline = f"Runs: {summary.runs:,}. Tool calls: {summary.calls:,}."
    return f"{headline} How the runs ended: {endings}." if endings else headline


def remarks_on(report: MetricsReport) -> list[str]:
    return [*report.summary.warnings, *report.failures[:5], *report.notes]


def layer_grids(report: MetricsReport) -> list[Grid]:
    """Build a table for each layer of metrics that has a figure, and one of the runs with a flagged action.

    A few splits become extra columns. Many get a table of their own.
    """
    split_columns = report.splits if len(report.splits) <= _MOST_COLUMNS else {}
    layers = defaultdict[str, list[list[str]]](list)
    for layer, name, cell, count in _lines(report):
        layers[layer].append([name, cell(report.summary), count, *map(cell, split_columns.values())])
    headers = [
        "Metric",
        "All runs [95%]",
        "Runs",
        *(f"{value} ({split.runs:,})" for value, split in split_columns.items()),
    ]
    grids = [
        Grid(layer, headers, rows, _judges_note(report) if layer == JUDGES_LAYER else "")
        for layer, rows in layers.items()
    ]
    if report.splits and not split_columns:
        grids.append(_split_grid(report))
    if report.flagged:
        rows = [[run, "\n".join(actions[:3])] for run, actions in report.flagged.items()]
        runs = {(row, 0): Runs(id=run) for row, run in enumerate(report.flagged)}
        grids.append(Grid("The first flagged actions", ["Run", "Action"], rows, runs=runs))
    return grids


def absent_grid(report: MetricsReport) -> Grid:
    """Build the table of metrics that no run has, grouped by the commonest reason."""
    names = defaultdict[str, list[str]](list)
    for name, figure in report.summary.figures.items():
        if figure.estimate.undefined:
            names[figure.estimate.undefined].append(name)
    return Grid("Not measured", ["Metric", "Because"], [[", ".join(each), why] for why, each in names.items()])


def _lines(report: MetricsReport) -> Iterator[tuple[str, str, Callable[[Summary], str], str]]:
    """Yield each row's layer, its name, a function that fills its cell from a summary, and the runs behind it."""
    whole = report.summary
    for name, figure in whole.figures.items():
        if figure.estimate.value is None:
            continue
        layer = figure.definition.layer
        runs = f"{figure.runs:,}"
        caveat = " (parts missing)" if name == "score" and whole.missing_parts else _against_people(figure)
        yield layer, name + caveat, _cell_of(name), runs
        if name in whole.corrected:
            yield layer, f"{name}, corrected", _corrected_cell_of(name), runs
        if name == "success":
            for k, estimate in whole.pass_k.items():
                yield layer, f"{k} of {k} tries succeed (pass^{k})", _pass_k_cell_of(k), f"{estimate.n:,} tasks"


def _cell_of(name: str) -> Callable[[Summary], str]:
    return lambda summary: shown(summary.figures[name].estimate, summary.figures[name].definition.unit)


def _corrected_cell_of(name: str) -> Callable[[Summary], str]:
    return lambda summary: shown(summary.corrected.get(name, Estimate()))


def _pass_k_cell_of(k: int) -> Callable[[Summary], str]:
    return lambda summary: shown(summary.pass_k.get(k, Estimate()))


def _against_people(figure: Figure) -> str:
    return "" if figure.human is None else f" (people: {figure.human:.3f})"


def _judges_note(report: MetricsReport) -> str:
    named = "; ".join(
        f"{judge.name} on {judge.rule.variant}, {judge.standing.word}" for judge in report.judges.values()
    )
    return (
        "A row marked corrected estimates what people would say. It is wide for an agent version with no labels. "
        f"The other rows are the judge's own view. Judges: {named}."
    )


def _split_grid(report: MetricsReport) -> Grid:
    """Build a table with a row for each split, and a column for each of a few main metrics."""
    figures = report.summary.figures
    wanted = ("score", "success", "tool_f1", "step_efficiency", "loop_rate", "cost", "steps")
    names = [name for name in wanted if figures[name].estimate.value is not None][:_MOST_COLUMNS]
    rows = [
        [value, f"{split.runs:,}", *(_cell_of(name)(split) for name in names)] for value, split in report.splits.items()
    ]
    return Grid(f"By {report.by}", [str(report.by), "Runs", *names], rows, "--json has every metric for each.")
