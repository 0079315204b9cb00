"""What the methods of a Project return: a workflow's result, which shows itself as its command would print it."""

from dataclasses import dataclass, fields
from typing import Any, ClassVar, Self

import pandas as pd

from kappaloop.core.arguments import checks_arguments
from kappaloop.display.notebook import View, html_of, text_of
from kappaloop.workflows.gate.result import GateResult
from kappaloop.workflows.gate.views import junit_of, markdown_of_check, print_check, print_estimate
from kappaloop.workflows.label import keeping_views
from kappaloop.workflows.label import views as label_views
from kappaloop.workflows.label.correcting import Corrected
from kappaloop.workflows.label.merging import Imported
from kappaloop.workflows.label.push import Pushed
from kappaloop.workflows.label.sample import SampleRound
from kappaloop.workflows.label.saving import Saved
from kappaloop.workflows.label.sheet import Exported
from kappaloop.workflows.label.status import LabelStatus
from kappaloop.workflows.label.studio import RunningStudio
from kappaloop.workflows.sweep.costs import DryRun
from kappaloop.workflows.sweep.result import RequestsWritten, SweepResult
from kappaloop.workflows.sweep.views import print_dry_run, print_requests, print_sweep


class Displayable:
    """Gives a result a repr and a notebook display, both from the function that prints it in the terminal."""

    _view: ClassVar[View]

    @classmethod
    def _from(cls, result: Any, **more_fields: Any) -> Self:
        return cls(**{field.name: getattr(result, field.name) for field in fields(result)}, **more_fields)

    def __repr__(self) -> str:
        return text_of(type(self)._view, self)

    def _repr_html_(self) -> str:
        return html_of(type(self)._view, self)


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class SweepSummary(Displayable, SweepResult):
    """What a sweep did. The counts of verdicts include those that were stored already."""

    _view = print_sweep

    verdicts: pd.DataFrame
    """A row for each verdict on its traces, in every order and repeat."""

    @property
    def scored(self) -> int:
        """How many verdicts have a score."""
        return self.tally.scored

    @property
    def not_applicable(self) -> int:
        """How many are on runs that the question does not apply to."""
        return self.tally.not_applicable

    @property
    def errors(self) -> int:
        """How many are errors."""
        return self.tally.errors

    @property
    def model_calls(self) -> int:
        """The calls that this sweep made."""
        return self.usage.model_calls

    @property
    def cost(self) -> float | None:
        """The dollars that this sweep spent, or None if a price is unknown."""
        return self.usage.cost


class SweepEstimate(Displayable, DryRun):
    """What a sweep would take."""

    _view = print_dry_run

    @property
    def expected_calls(self) -> int:
        """The model calls that it would make."""
        return self.estimate.usage.model_calls

    @property
    def expected_cost(self) -> float | None:
        """In dollars, or None if a price is unknown."""
        return self.estimate.usage.cost


class RequestFile(Displayable, RequestsWritten):
    """A batch file of the requests that a sweep lacks replies to. It has the `file`, and the number of `requests`."""

    _view = print_requests


class DrawnSample(Displayable, SampleRound):
    """The traces that people are to label."""

    _view = label_views.print_round

    @property
    def trace_ids(self) -> list[str]:
        """The ids of the traces drawn so far."""
        return [item.member.trace_id for item in self.sample.items]

    @checks_arguments
    def to_frame(self) -> pd.DataFrame:
        """A row for each question on each drawn trace. Add a `score` column, and `import_labels` reads it."""
        rows = [(item.member.trace_id, judge) for item in self.sample.items for judge in item.member.asks]
        return pd.DataFrame(rows, columns=["trace_id", "judge"])


class StudioAddress(Displayable, RunningStudio):
    """Where Label Studio runs, in `url`, and where annotators sign up, in `invite_url`."""

    _view = label_views.print_studio


class PushSummary(Displayable, Pushed):
    """How many tasks were `pushed` to Label Studio, and the `labelling_url` at which annotators find them."""

    _view = label_views.print_pushed


class ExportSummary(Displayable, Exported):
    """How many traces were `exported` to a sheet for annotators, with how many `questions`."""

    _view = label_views.print_exported


class ImportSummary(Displayable, Imported):
    """How many labels were `imported` or `skipped`, and why. It has [the command's keys](commands.md#labels-import)."""

    _view = keeping_views.print_intake


class SaveSummary(Displayable, Saved):
    """How many `labels` and `samples` were written to a file of saved labels."""

    _view = keeping_views.print_saved


class Correction(Displayable, Corrected):
    """One person's answer `before` it was set, and `now`."""

    _view = keeping_views.print_corrected


class LabellingProgress(Displayable, LabelStatus):
    """How far labelling has come for each judge, and how each annotator is doing."""

    _view = label_views.print_status

    @checks_arguments
    def to_frame(self) -> pd.DataFrame:
        """A row for each judge."""
        frame = pd.DataFrame(judge.as_json() for judge in self.judges)
        return frame.drop(columns=["pairs", "alpha", "promises", "versions"]).rename(columns={"name": "judge"})


class CheckEstimate(SweepEstimate):
    """What a check would take. It is false, so that a dry run left in `assert project.check(...)` passes no release."""

    _view = print_estimate

    def __bool__(self) -> bool:
        return False


class CheckResult(Displayable, GateResult):
    """The release gate's answer. `result` is "pass", "fail" or "inconclusive".

    It is true only if the command would exit 0, so `assert project.check(...)` blocks a release. `confirmed` says
    whether people labelled the version under test.
    """

    _view = print_check

    def __bool__(self) -> bool:
        return self.exit_code == 0

    @checks_arguments
    def to_frame(self) -> pd.DataFrame:
        """A row for each condition."""
        return pd.json_normalize([condition.as_json() for condition in self.conditions], sep="_")

    @checks_arguments
    def to_markdown(self) -> str:
        """A summary for a pull request."""
        return markdown_of_check(self)

    @checks_arguments
    def to_junit(self) -> str:
        """The conditions as a JUnit XML test report."""
        return junit_of(self)
