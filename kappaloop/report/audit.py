"""An audit of judges, for use from Python and for the report."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import pandas as pd

from kappaloop.calibration.slices import threshold_curve
from kappaloop.core.errors import KappaloopError
from kappaloop.core.evidence import DEFAULT_KAPPA_BAR
from kappaloop.core.threshold_rule import ThresholdRule
from kappaloop.report.frames import Row, frame_of, picked, summary_row
from kappaloop.report.markdown import markdown_of
from kappaloop.store.store import open_store
from kappaloop.workflows.assessment import Assessment, CalibrationReport
from kappaloop.workflows.calibrate import calibrate, outdated_files
from kappaloop.workflows.disagreements import Disagreement, worst_disagreements
from kappaloop.workflows.metrics_report import MetricsReport, report_on_store
from kappaloop.workflows.panel_options import PanelOptions
from kappaloop.workflows.project import Project
from kappaloop.workflows.table_calibration import calibrate_table

DEFAULT_TITLE = "Judge audit"
DEFAULT_DISAGREEMENTS = 6


@dataclass(frozen=True, repr=False)
class Audit:
    """What is known of some judges. Each table is a DataFrame whose first columns are `judge` and `model`.

    Example:
        found = audit()
        found.judges[["judge", "trust", "kappa", "kappa_low"]]
        Path("report.html").write_text(found.to_html(), encoding="utf-8")
    """

    report: CalibrationReport
    worst: dict[tuple[str, str | None], list[Disagreement]] = field(default_factory=dict)
    metrics: MetricsReport | None = None

    @classmethod
    def of_store(cls, report: CalibrationReport, project: Project, disagreements: int = DEFAULT_DISAGREEMENTS) -> Self:
        with open_store(project.store_path) as store:
            redact = project.redactions(store.current_judges())
            worst = {each.key: worst_disagreements(each, store, redact, disagreements) for each in report.assessments}
            notes, metrics = [*report.notes, *outdated_files(project, report)], None
            try:
                metrics = report_on_store(project, store)
            except KappaloopError as error:  # The audit is what shows why a scorecard's judge is not trusted.
                if not report.assessments:
                    raise
                notes.append(f"The process metrics are left out. {error}")
        if metrics and not disagreements:
            metrics = replace(metrics, flagged={})
        return cls(replace(report, notes=notes), worst, metrics)

    @property
    def judges(self) -> pd.DataFrame:
        """A row per judge and model."""
        return self._frame(lambda each: [summary_row(each)])

    @property
    def thresholds(self) -> pd.DataFrame:
        """Kappa, TPR and TNR against the threshold, on all the labels."""
        return self._frame(lambda each: threshold_curve(each.candidate.observations))

    @property
    def slices(self) -> pd.DataFrame:
        return self._frame(lambda each: map(picked, each.slices))

    @property
    def agent_versions(self) -> pd.DataFrame:
        return self._frame(lambda each: ({**picked(one), "assumption": one.pass_rate.note} for one in each.versions))

    @property
    def probes(self) -> pd.DataFrame:
        names = ("n", "effect", "changed", "flip_rate", "p_value", "p_adjusted", "outcome")
        return self._frame(
            lambda each: (
                {"probe": one.name, **picked(one, *names), **picked(one.left_out)} for one in each.evidence.probes
            )
        )

    @property
    def comparisons(self) -> pd.DataFrame:
        return self._frame(
            lambda each: (
                picked(one, "baseline", "candidate")
                | picked(one.tally)
                | picked(one.result)
                | picked(one.bias, "consistency", "first_slot_preference")
                for one in each.comparisons
            )
        )

    @property
    def disagreements(self) -> pd.DataFrame:
        """The worst ones, as the report shows them."""
        return self._frame(
            lambda each: (
                {**picked(one, "trace_id", "score", "judge_passed", "reason"), "answers": dict(one.answers)}
                for one in self.worst.get(each.key, [])
            )
        )

    def to_html(self, *, title: str = DEFAULT_TITLE, notes: Sequence[str] = ()) -> str:
        """One page that runs no script and fetches nothing."""
        from kappaloop.report.page.rendering import page_of, page_of_metrics

        if self.metrics and not self.report.assessments:
            return page_of_metrics(self.metrics, title=title, notes=notes)
        return page_of(self.report, self.worst, title=title, notes=notes, metrics=self.metrics)

    def to_markdown(self, *, title: str = DEFAULT_TITLE, notes: Sequence[str] = ()) -> str:
        return markdown_of(self.report, title=title, notes=notes, metrics=self.metrics)

    def __repr__(self) -> str:
        return f"Audit({', '.join(f'{e.candidate.name}: {e.decision.trust}' for e in self.report.assessments)})"

    def _frame(self, rows_of: Callable[[Assessment], Iterable[Row]]) -> pd.DataFrame:
        return frame_of(self.report.assessments, rows_of)


def audit(
    folder: str | os.PathLike[str] = ".",
    *,
    judges: str | Sequence[str] = (),
    models: str | Sequence[str] = (),
    slices: str | Sequence[str] = (),
    kappa_bar: float | None = None,
    rule: ThresholdRule | None = None,
    uniform: bool = False,
    disagreements: int = DEFAULT_DISAGREEMENTS,
    seed: int = 0,
    store: str | None = None,
    panel: bool = False,
) -> Audit:
    """Audit the judges in a project's store, as `kappaloop report` does. It calls no model and writes no file."""
    project = Project.at(Path(folder), store=store)
    report = calibrate(
        project,
        names=_several(judges),
        models=_several(models),
        kappa_bar=kappa_bar,
        seed=seed,
        uniform=uniform,
        rule=rule,
        slices=_several(slices),
        publish=False,
        panel=PanelOptions() if panel else None,
    )
    return Audit.of_store(report, project, disagreements)


def audit_table(
    path: str | os.PathLike[str],
    *,
    human: str | Sequence[str],
    scores: str | Sequence[str],
    pass_at: float,
    group: str | None = None,
    agent_version: str | None = None,
    slices: str | Sequence[str] = (),
    kappa_bar: float = DEFAULT_KAPPA_BAR,
    rule: ThresholdRule | None = None,
    seed: int = 0,
    panel: bool = False,
) -> Audit:
    """Audit scores that any tool made, as `kappaloop report --table` does. The arguments name columns."""
    return Audit(
        calibrate_table(
            Path(path),
            human=_several(human),
            scores=_several(scores),
            pass_at=pass_at,
            group=group,
            agent_version=agent_version,
            slices=_several(slices),
            kappa_bar=kappa_bar,
            rule=rule,
            seed=seed,
            panel=PanelOptions() if panel else None,
        )
    )


def _several(names: str | Sequence[str]) -> Sequence[str]:
    return [names] if isinstance(names, str) else names
