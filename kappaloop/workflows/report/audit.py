"""An audit of judges, for use from Python and for the report."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import partial
from typing import Self

import pandas as pd

from kappaloop.calibration.slices import threshold_curve
from kappaloop.core.arguments import OneOrMore, checks_arguments, several
from kappaloop.core.errors import KappaloopError
from kappaloop.display.links import AddressOf
from kappaloop.display.notebook import html_of
from kappaloop.store.store import open_store
from kappaloop.workflows.calibrate.assessment import Assessment, CalibrationReport
from kappaloop.workflows.calibrate.views import print_calibration
from kappaloop.workflows.held_out import Ledger
from kappaloop.workflows.measure.summary import MetricsReport, report_on_store
from kappaloop.workflows.report.disagreements import Disagreement, worst_disagreements
from kappaloop.workflows.report.frames import AuditRow, frame_of, picked, summary_row
from kappaloop.workflows.report.markdown import markdown_of
from kappaloop.workflows.workspace import Workspace

DEFAULT_TITLE = "Judge audit"
DEFAULT_DISAGREEMENTS = 6
_NOT_ON_RECORD = (
    "The store is read-only, so it keeps no record that these disagreements were shown. "
    "Before you edit a judge, make this report from the store itself."
)


@dataclass(frozen=True, repr=False)
class Audit:
    """How well some judges agree with people, and whether they can be trusted.

    Each table is a DataFrame whose first columns are `judge` and `model`. One with no rows has only those. An estimate
    `x` fills the columns `x`, `x_low` and `x_high`, or leaves them NaN and gives its reason in `x_undefined`.

    Example:
        found = audit()
        found.judges[["judge", "trust", "kappa", "kappa_low"]]
        Path("report.html").write_text(found.to_html(), encoding="utf-8")
    """

    report: CalibrationReport
    worst: dict[tuple[str, str | None], list[Disagreement]] = field(default_factory=dict)
    metrics: MetricsReport | None = None
    _: KW_ONLY
    is_revealed: bool = False
    # An audit that nobody reads the disagreements of spends no labels.
    on_shown: Callable[[], None] | None = field(default=None, compare=False)
    # With this, the page's counts link to their runs.
    address_of: AddressOf | None = field(default=None, compare=False)

    @classmethod
    def of_store(
        cls,
        report: CalibrationReport,
        project: Workspace,
        disagreements: int = DEFAULT_DISAGREEMENTS,
        *,
        reveal: bool = False,
    ) -> Self:
        """Add to a report what only the store has: the worst disagreements, and the process metrics.

        The disagreements are from the development half of the labels, unless you `reveal` the rest.
        """
        notes = list(report.notes)
        metrics = None
        worst = {}
        shown = defaultdict[str, set[str]](set)
        with open_store(project.store_path) as store:
            redact = project.redactions(store.current_judges())
            ledger = Ledger(store, store.trace_entries())
            for choice in report.choices:
                labelled = {each for rival in choice.rivals for each in rival.judged.latest_labels}
                judges = filter(None, (rival.judged.judge for rival in choice.rivals))
                among = labelled if reveal else labelled.intersection(*map(ledger.development, judges))
                for rival in choice.rivals:
                    worst[rival.key] = worst_disagreements(rival, store, redact, disagreements, among=among)
                    if worst[rival.key]:
                        shown[choice.name] |= among
            if shown and store.is_read_only:
                notes.append(_NOT_ON_RECORD)
            try:
                metrics = report_on_store(project, store)
            except KappaloopError as error:  # The audit is what shows why a scorecard's judge is not trusted.
                if not report.assessments:
                    raise
                notes.append(f"The process metrics are left out. {error}")
        if metrics and not disagreements:
            metrics = replace(metrics, flagged={})
        on_shown = partial(_note_shown, project, shown, is_reveal=reveal) if shown else None
        return cls(replace(report, notes=notes), worst, metrics, is_revealed=reveal and bool(shown), on_shown=on_shown)

    @property
    def judges(self) -> pd.DataFrame:
        """A row per judge and model."""
        return self._frame(lambda each: [summary_row(each)])

    @property
    def thresholds(self) -> pd.DataFrame:
        """For each possible threshold, kappa and the shares of true passes (TPR) and true fails (TNR) that it finds."""
        return self._frame(lambda each: threshold_curve(each.judged.observations))

    @property
    def slices(self) -> pd.DataFrame:
        """A row for each slice of each judge's labels."""
        return self._frame(lambda each: map(picked, each.slices))

    @property
    def agent_versions(self) -> pd.DataFrame:
        """A row for each judge and agent version."""
        return self._frame(lambda each: ({**picked(one), "assumption": one.pass_rate.note} for one in each.versions))

    @property
    def probes(self) -> pd.DataFrame:
        """A row for each probe of each judge."""
        names = ("n", "effect", "changed", "flip_rate", "p_value", "p_adjusted", "outcome")
        return self._frame(
            lambda each: (
                {"probe": one.name, **picked(one, *names), **picked(one.left_out)} for one in each.evidence.probes
            )
        )

    @property
    def comparisons(self) -> pd.DataFrame:
        """A row for each baseline and candidate that a judge compared."""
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
        """The runs on which the judge and people differ most, as the report shows them.

        Once you have read them, a new version of the judge is certified on the other half of the labels.
        """
        if self.on_shown:
            self.on_shown()
        return self._frame(
            lambda each: (
                picked(one, "trace_id", "score", "judge_passed", "reason")
                | {"answers": dict(one.answers)}
                | picked(one, "judge_marked", "people_marked")
                for one in self.worst.get(each.key, [])
            )
        )

    @checks_arguments
    def to_html(self, *, title: str = DEFAULT_TITLE, notes: OneOrMore[str] = ()) -> str:
        """The report as one page that runs no script and fetches nothing."""
        from kappaloop.workflows.report.page import page_of, page_of_metrics

        if self.metrics and not self.report.assessments:
            return page_of_metrics(self.metrics, title=title, notes=several(notes), address_of=self.address_of)
        if self.on_shown:
            self.on_shown()
        return page_of(
            self.report,
            self.worst,
            title=title,
            notes=several(notes),
            metrics=self.metrics,
            is_revealed=self.is_revealed,
            address_of=self.address_of,
        )

    @checks_arguments
    def to_markdown(self, *, title: str = DEFAULT_TITLE, notes: OneOrMore[str] = ()) -> str:
        """The report as Markdown."""
        return markdown_of(self.report, title=title, notes=several(notes), metrics=self.metrics)

    def __repr__(self) -> str:
        return f"Audit({', '.join(f'{e.judged.name}: {e.standing.word}' for e in self.report.assessments)})"

    def _repr_html_(self) -> str:
        return html_of(partial(print_calibration, verbose=True), self.report)

    def _frame(self, rows_of: Callable[[Assessment], Iterable[AuditRow]]) -> pd.DataFrame:
        return frame_of(self.report.assessments, rows_of)


def _note_shown(project: Workspace, shown: Mapping[str, Collection[str]], *, is_reveal: bool) -> None:
    with open_store(project.store_path) as store:
        ledger = Ledger(store, store.trace_entries())
        for name, trace_ids in shown.items():
            ledger.note_shown(name, trace_ids, is_reveal=is_reveal)


def default_title(report: CalibrationReport) -> str:
    """A report with no judge holds only the agent's process metrics."""
    return DEFAULT_TITLE if report.assessments else "Agent runs"
