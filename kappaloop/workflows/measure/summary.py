"""Summarise the runs' metrics, overall and split by a key such as the agent's version."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from kappaloop.core.errors import InputError, suggest
from kappaloop.core.garbage import rare_collections
from kappaloop.core.measurement import FAILED, Definition, Measured, Unit
from kappaloop.core.notes import NO_VALUE
from kappaloop.core.period import ALL_TIME, Period
from kappaloop.core.progress import OnStatus
from kappaloop.core.trace import Trace
from kappaloop.metrics.columns import Columns
from kappaloop.metrics.measuring import Measurer, facets_of
from kappaloop.metrics.summary import Summary
from kappaloop.store.store import Store, open_store, open_store_if_any
from kappaloop.traces.pairing import natural_order
from kappaloop.workflows.measure.contrasts import VERSION_KEYS, Contrast, contrast_of
from kappaloop.workflows.measure.run import LOOKALIKE, Scoring, measuring, saved
from kappaloop.workflows.measure.timeline import measure_swept
from kappaloop.workflows.measure.verdicts import metrics_of
from kappaloop.workflows.saved_judge.saved import SavedJudge
from kappaloop.workflows.workspace import Workspace

MOST_SPLITS = 200
_DEFAULT_KEY = "agent_version"
_EXAMPLES_KEPT = 10
_LOOKALIKES = (
    "Runs with the same id, version and start time as an earlier run, but different content: {:,}. "
    "Each is counted as a separate run."
)
_UNMEASURED = (
    "Runs that were only swept may be left out, because the store is read-only. "
    "Run `kappaloop metrics` with a connection that can write."
)

_Run = TypeVar("_Run", Trace, Measured)
Row = dict[str, Any]
Sink = Callable[[Row], None]


@dataclass(frozen=True, kw_only=True)
class MetricsReport:
    """The metrics of a set of runs, as `kappaloop metrics` reports them.

    `splits` has a summary for each value of the key `by`. `flagged` lists the first runs with a flagged action.
    `contrast` compares the splits, if they are versions of the agent.
    """

    summary: Summary
    by: str | None
    splits: dict[str, Summary]
    judges: dict[str, SavedJudge]
    flagged: dict[str, list[str]]
    notes: list[str]
    contrast: Contrast | None = None

    @property
    def failures(self) -> list[str]:
        """A message for each way in which one of the user's own metrics failed."""
        return [
            f"{name}: {reason}. Runs: {count:,}."
            for name, figure in self.summary.figures.items()
            for reason, count in figure.missing.items()
            if reason.startswith(FAILED)
        ]

    def as_json(self) -> dict[str, Any]:
        return {
            "summary": self.summary.as_json(),
            "by": self.by,
            "splits": {value: summary.as_json() for value, summary in self.splits.items()},
            "comparison": self.contrast and self.contrast.as_json(),
            "judges": [
                {
                    "name": name,
                    "model": judge.rule.variant,
                    "fingerprint": judge.fingerprint,
                    "trust": judge.standing.status,
                    "uses": judge.standing.uses,
                }
                for name, judge in self.judges.items()
            ],
            "notes": self.notes,
        }


@rare_collections()
def report_on_traces(
    workspace: Workspace,
    measurer: Measurer,
    traces: Iterable[Trace],
    *,
    by: str | None = None,
    save: bool = False,
    sink: Sink | None = None,
    on_status: OnStatus = lambda text: None,
) -> MetricsReport:
    """Measure and summarise traces. `save` also stores the measurements, and `sink` is called with each run's row."""
    with open_store_if_any(workspace.store_path) as store:
        scoring = Scoring.of(workspace, store, measurer.definitions, is_fresh=True)
    with (
        measuring(measurer, _splittable(traces, facets_of, by), on_status) as runs,
        open_store(workspace.store_path, create=save) if save or store else nullcontext() as store,
    ):
        runs = saved(runs, measurer, store) if store and save else runs
        report = _report(workspace, scoring, scoring.apply(runs, store), by, sink)
    return replace(report, notes=[*report.notes, *measurer.context.notes])


def report_on_store(
    workspace: Workspace,
    store: Store,
    *,
    by: str | None = None,
    period: Period = ALL_TIME,
    sink: Sink | None = None,
    on_status: OnStatus = lambda text: None,
) -> MetricsReport | None:
    """Summarise the stored runs, after measuring any that were only swept. Return None if there is none."""
    is_behind = store.for_derived_rows().is_read_only and next(store.unmeasured_traces(), None) is not None
    if not is_behind:
        measure_swept(workspace, store, on_status)
    if not (definitions := store.measurements.definitions()):
        return None
    scoring = Scoring.of(workspace, store, definitions)
    if is_behind:
        scoring.notes.append(_UNMEASURED)
    runs = _splittable(store.measurements.within(period), lambda run: run.facets, by)
    return _report(workspace, scoring, scoring.apply(runs, store), by, sink)


def _splittable(runs: Iterable[_Run], facets: Callable[[_Run], dict[str, str]], by: str | None) -> Iterator[_Run]:
    """Pass the runs through, and refuse a key `by` that no run has or that has too many values.

    The check happens as the runs are read, which is before any of them is stored.
    """
    keys = set[str]()
    values = set[str]()
    for run in runs:
        if by:
            run_facets = facets(run)
            keys.update(run_facets)
            values.add(run_facets.get(by, NO_VALUE))
            if len(values) > MOST_SPLITS:
                raise InputError(f"{by!r} has more than {MOST_SPLITS} values. Split by a key with fewer.")
        yield run
    if by and values and by not in keys:
        fix = suggest(by, sorted(keys)) if keys else "Add it to the traces' `metadata`."
        raise InputError(f"No run has the key {by!r}. {fix}")


def row_of(run: Measured, definitions: Mapping[str, Definition], by: str | None = None) -> Row:
    """Return a run as one flat record, with its value for the key `by`."""
    units = {name: definition.unit for name, definition in definitions.items() if not definition.summary_only}
    row = {
        "id": run.id,
        "group": run.group,
        "agent_version": run.agent_version,
        "started_at": run.started_at and run.started_at.isoformat(),
        "tool_names": run.tool_names,
        **{name: _typed(run.number(name), unit) for name, unit in units.items()},
        "finish_reason": run.finish_reason,
        "flagged_actions": run.flagged_actions,
        "missing_parts": run.missing_parts,
        "broken_floors": run.broken_floors,
        "missing": {name: run.missing[name] for name in units if name in run.missing},
    }
    if by and by not in ("group", "agent_version", "success"):
        column = f"metadata.{by}" if by in row or by in definitions else by
        row[column] = run.facets.get(by)
    return row


def _typed(number: float | None, unit: Unit) -> bool | int | float | None:
    if number is None:
        return None
    if unit == "flag":
        return bool(number)
    return int(number) if unit == "count" else float(number)


def _report(
    workspace: Workspace, scoring: Scoring, runs: Iterable[Measured], by: str | None, sink: Sink | None
) -> MetricsReport:
    whole = Columns(scoring.definitions)
    splits = dict[str, Columns]()
    lookalikes = 0
    key = by or _DEFAULT_KEY
    flagged = dict[str, list[str]]()
    is_split = True
    for run in runs:
        whole.add(run)
        lookalikes += LOOKALIKE in run.key
        value = run.facets.get(key, NO_VALUE)
        if is_split and value not in splits:
            # Only the default key can have too many values here, and the report then goes without splits.
            is_split = len(splits) < MOST_SPLITS
            splits[value] = Columns(scoring.definitions, whole.groups)
        if is_split:
            splits[value].add(run)
        if run.flagged_actions and len(flagged) < _EXAMPLES_KEPT:
            flagged[run.id] = run.flagged_actions
        if sink:
            sink(row_of(run, scoring.definitions, by))
    if not by and not (is_split and len(splits) > 1):
        splits = {}
    # A judge that has seen none of these runs would only add an empty row.
    judges = {name: judge for name, judge in scoring.judges.items() if _is_relevant(name, whole, scoring)}
    left_out = [judge for judge in scoring.judges.values() if judge.metric not in judges]
    for judge in left_out:
        for name in metrics_of(judge):
            for columns in (whole, *splits.values()):
                del columns.of[name]
    notes = list(scoring.notes)
    notes += [str(judge.why_not("compare")) for judge in judges.values() if judge.has_changed]
    if lookalikes:
        notes.append(_LOOKALIKES.format(lookalikes))
    splits = {value: splits[value] for value in sorted(splits, key=natural_order)}
    untrusted = [name for name in whole.of if not scoring.can_compare(name)]
    return MetricsReport(
        summary=_summary(workspace, whole, judges),
        by=key if splits else None,
        splits={value: _summary(workspace, columns, judges) for value, columns in splits.items()},
        judges=judges,
        flagged=flagged,
        notes=notes,
        contrast=contrast_of(splits, untrusted) if key in VERSION_KEYS else None,
    )


def _is_relevant(name: str, whole: Columns, scoring: Scoring) -> bool:
    """Tell whether a judge gave a score or an error on any of these runs, or is part of the overall score."""
    is_part = scoring.judges[name] in scoring.judges_behind("score")
    return bool(whole.of[name].runs or whole.of[name].errors) or is_part


def _summary(workspace: Workspace, columns: Columns, judges: Mapping[str, SavedJudge]) -> Summary:
    corrected = {
        name: judge.corrected_pass_rate(columns.of[name])
        for name, judge in judges.items()
        if judge.calibration and not (judge.is_edited or judge.has_changed)
    }
    return replace(Summary.of(columns, workspace.config.metrics), corrected=corrected)
