"""Lay out the runs' metrics as tables of text, which the terminal, the page and Markdown share."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from kappaloop.core.estimate import Estimate
from kappaloop.core.measurement import JUDGES_LAYER
from kappaloop.display.links import Runs
from kappaloop.display.text import Grid, shown
from kappaloop.metrics.summary import Figure, Summary
from kappaloop.workflows.measure.conclusion import warnings_on_parts
from kappaloop.workflows.measure.contrasts import MOST_COMPARED
from kappaloop.workflows.measure.meanings import meaning_of
from kappaloop.workflows.measure.summary import MetricsReport

_MOST_COLUMNS = 4
_ABOUT_TRIES = "Chance that so many tries at one task all succeed, among the tasks that were tried so often."
_OTHER_PARTS = "not comparable"
_TONES = {"better": "ok", "worse": "critical", _OTHER_PARTS: "warning"}


class _Line(NamedTuple):
    """A row of a layer's table. `cell` fills a cell from a summary. A row that is derived from a metric names none."""

    layer: str
    title: str
    meaning: str
    cell: Callable[[Summary], str]
    runs: str
    metric: str = ""


def headline_of(report: MetricsReport) -> str:
    summary = report.summary
    endings = ", ".join(f"{reason} {count:,}" for reason, count in list(summary.finish_reasons.items())[:8])
    headline = f"Runs: {summary.runs:,}. Tool calls: {summary.calls:,}."
    return f"{headline} How the runs ended: {endings}." if endings else headline


def remarks_on(report: MetricsReport) -> list[str]:
    return [*warnings_on_parts(report), *report.summary.warnings, *report.failures[:5], *report.notes]


def layer_grids(report: MetricsReport) -> list[Grid]:
    """Build a table for each layer of metrics that has a figure, and one of the runs with a flagged action.

    A few splits become extra columns. Many get a table of their own, and only the versions compared keep a column.
    """
    shown_splits = report.splits
    if len(report.splits) > MOST_COMPARED:
        compared = [report.contrast.baseline, *report.contrast.others] if report.contrast else []
        shown_splits = {name: report.splits[name] for name in compared}
    layers = defaultdict[str, list[_Line]](list)
    for line in _lines(report):
        layers[line.layer].append(line)
    grids = [_layer_grid(report, layer, lines, shown_splits) for layer, lines in layers.items()]
    if len(shown_splits) < len(report.splits):
        grids.append(_split_grid(report))
    if report.flagged:
        rows = [[run, "\n".join(actions[:3])] for run, actions in report.flagged.items()]
        runs = {(row, 0): Runs(id=run) for row, run in enumerate(report.flagged)}
        grids.append(Grid("The first flagged actions", ["Run", "Action"], rows, runs=runs))
    return grids


def _layer_grid(report: MetricsReport, layer: str, lines: Sequence[_Line], splits: Mapping[str, Summary]) -> Grid:
    headers = ["Metric", "All runs [95%]", "Runs", *(f"{value} ({split.runs:,})" for value, split in splits.items())]
    contrast = report.contrast
    marks = {(each.version, each.metric): each.word for each in contrast.differences} if contrast else {}
    marks |= {(version, "score"): _OTHER_PARTS for version in contrast.unlike_parts} if contrast else {}
    rows = []
    details = {}
    tones = {}
    for row, line in enumerate(lines):
        cells = [line.title, line.cell(report.summary), line.runs]
        details[row, 0] = line.meaning
        if line.metric:
            details[row, 1] = _coverage(report.summary, line.metric, report.summary)
        for column, (value, split) in enumerate(splits.items(), start=len(cells)):
            cells.append(line.cell(split))
            if line.metric:
                details[row, column] = _coverage(split, line.metric, report.summary)
            if mark := marks.get((value, line.metric)):
                cells[-1] += f" {mark}"
                tones[row, column] = _TONES[mark]
        rows.append(cells)
    note = _judges_note(report) if layer == JUDGES_LAYER else ""
    return Grid(layer, headers, rows, note, details=details, tones=tones)


def _coverage(summary: Summary, metric: str, whole: Summary) -> str:
    """Say how many runs a figure rests on and why, if that is not all of them, and which parts a score lacks."""
    figure = summary.figures[metric]
    lines = []
    if figure.missing:
        reason, count = next(iter(figure.missing.items()))
        lines.append(f"{figure.runs:,} of {summary.runs:,} runs; in {count:,}, {reason}")
    if metric == "score" and figure.runs:
        # A part that no run of the whole has is named once, in a warning.
        parts = {part: count for part, count in summary.missing_parts.items() if whole.missing_parts[part] < whole.runs}
        lacking = ", ".join(f"{part} in {count:,}" for part, count in parts.items())
        lines += [f"Lacks {lacking}"] if lacking else []
    return ". ".join(lines)


def absent_grid(report: MetricsReport) -> Grid:
    """Build the table of metrics that no run has, grouped by the commonest reason."""
    names = defaultdict[str, list[str]](list)
    for name, figure in report.summary.figures.items():
        if figure.estimate.undefined:
            names[figure.estimate.undefined].append(name)
    return Grid("Not measured", ["Metric", "Because"], [[", ".join(each), why] for why, each in names.items()])


def _lines(report: MetricsReport) -> Iterator[_Line]:
    whole = report.summary
    for name, figure in whole.figures.items():
        if figure.estimate.value is None:
            continue
        layer = figure.definition.layer
        runs = f"{figure.runs:,}"
        caveat = " (parts missing)" if name == "score" and whole.missing_parts else _against_people(figure)
        meaning = ". ".join(filter(None, [meaning_of(name), f"{figure.definition.better.title()} is better."]))
        yield _Line(layer, name + caveat, meaning, _cell_of(name), runs, name)
        if name in whole.corrected:
            meaning = "Share of runs that people would pass, going by their labels."
            yield _Line(layer, f"{name}, corrected", meaning, _corrected_cell_of(name), runs)
        if name == "success":
            for k, estimate in whole.pass_k.items():
                meaning = _ABOUT_TRIES if k == 1 else ""
                title = f"{k} of {k} tries succeed (pass^{k})"
                yield _Line(layer, title, meaning, _pass_k_cell_of(k), f"{estimate.n:,} tasks")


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
    wanted = ("score", "success", *report.judges, "tool_f1", "step_efficiency", "loop_rate", "cost", "steps")
    names = [name for name in wanted if figures[name].estimate.value is not None][:_MOST_COLUMNS]
    rows = [
        [value, f"{split.runs:,}", *(_cell_of(name)(split) for name in names)] for value, split in report.splits.items()
    ]
    return Grid(f"By {report.by}", [str(report.by), "Runs", *names], rows, "--json has every metric for each.")
