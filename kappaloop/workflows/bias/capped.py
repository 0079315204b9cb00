"""Obtaining verdicts until the cap on cost is reached, and going on with those that there are."""

from collections.abc import Sequence

from kappaloop.core.judge import Judge
from kappaloop.core.trace import Trace
from kappaloop.core.verdict import Verdict, VerdictKey
from kappaloop.judges.budget import OverBudgetError
from kappaloop.judges.job import Job
from kappaloop.store.store import open_store
from kappaloop.workflows.sweep.judging import CallOptions, Judging
from kappaloop.workflows.workspace import Workspace


class CappedJudging:
    """Judging that the cap on cost ends without an error. `stopped` then says why."""

    def __init__(self, workspace: Workspace, call_options: CallOptions, judges: Sequence[Judge]) -> None:
        self._store_path = workspace.store_path
        self.judging = Judging(workspace, call_options, judges)
        self.stopped: str | None = None

    def obtain(
        self, jobs: Sequence[Job], *, traces: Sequence[Trace] = (), make_current: Sequence[Judge] = ()
    ) -> dict[VerdictKey, Verdict]:
        """Return the verdicts of the jobs, leaving out those that the cap left no room for."""
        try:
            verdicts = self.judging.obtain(jobs, traces=traces, make_current=make_current)
        except OverBudgetError as error:
            self.stopped = str(error)
            with open_store(self._store_path) as store:
                stored = store.find_verdicts([job.key for job in jobs])
            verdicts = [job.adopt(stored[job.key]) for job in jobs if job.key in stored]
        return {verdict.key: verdict for verdict in verdicts}

    def with_plans(self, jobs: Sequence[Job]) -> list[Job] | None:
        """The jobs with the plans that a model finds for them, or None if the cap ends that search."""
        try:
            return self.judging.with_plans(jobs)
        except OverBudgetError as error:
            self.stopped = str(error)
            return None
